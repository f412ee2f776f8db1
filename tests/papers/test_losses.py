"""Which weights each loss reaches, which each step moves, and that a subclass can change both."""

from copy import deepcopy
from random import Random

import pytest
import torch

from tests.trained import train_model
from xstyle.errors import InputError
from xstyle.layers.tensors import Texts
from xstyle.papers.mssrnet import CriticTerms
from xstyle.presets import PRESETS
from xstyle.systems import table
from xstyle.systems.table import method_class, name_of
from xstyle.training.loop import take_step
from xstyle.training.method import Step

PERSONA = {"embedding", "style_tokens", "post_encoder", "history_encoder", "bi_attention"}
PERSONA |= {"post_route", "history_route", "gate", "decoder"}
STYLE_GENERATOR = {"embedding", "style_generator"}
MSSRNET = STYLE_GENERATOR | {"content_encoder", "fusion", "post_route", "decoder"}
NO_CYCLE = """
from xstyle.papers.persona import Persona


class NoCycle(Persona):
    def cycle_loss(self, outputs, posts):
        return 0 * super().cycle_loss(outputs, posts)
"""


def weights_of(generator):
    """Each weight, with the name of its part of the network."""
    inner = ("post_route", "history_route", "gate", "embedding")
    for name, weight in generator.named_parameters():
        path = name.split(".")
        if path[0] == "decoder":
            yield next((part for part in path if part in inner), "decoder"), weight
        else:
            yield path[0].replace("no_history", "history_encoder"), weight


def all_weights(method):
    yield from weights_of(method.generator)
    critics = dict(method.critics.named_children()) if hasattr(method, "critics") else {}
    for name, network in (critics or {"classifier": method.discriminator}).items():
        yield from ((name, weight) for weight in network.parameters())


def reached(loss, weights):
    names, weights = zip(*weights, strict=True)
    gradients = torch.autograd.grad(loss, weights, allow_unused=True, retain_graph=True)
    pairs = zip(names, gradients, strict=True)
    return {name for name, gradient in pairs if gradient is not None and gradient.to_dense().any()}


def test_the_persona_losses_reach_their_own_weights(tiny, aids):
    model, method = tiny("persona", **aids)
    batch, weights = method.batch(Random(1)), list(all_weights(method))
    transfers = model.generator.soft_rewrite(Texts.of(batch.posts), batch.other)
    assert reached(method.classifier_loss(batch), weights) == {"classifier"}
    assert reached(method.self_loss(batch.posts, batch.own), weights) == PERSONA
    assert reached(method.style_loss(transfers, batch), weights) == PERSONA | {"classifier"}
    assert reached(method.cycle_loss(transfers, batch), weights) == PERSONA


@pytest.mark.parametrize("loss", ["style_loss", "cycle_loss"])
def test_a_loss_passes_through_the_soft_rewrite(tiny, aids, loss):
    """A twin writes the transfer, so the rewrite is the only way to its weights."""
    _, method = tiny("persona", **aids)
    twin = deepcopy(method)
    outward = twin.batch(Random(1))
    transfers = twin.generator.soft_rewrite(Texts.of(outward.posts), outward.other)
    value = getattr(method, loss)(transfers, method.batch(Random(1)))
    assert reached(value, weights_of(twin.generator)) == PERSONA


def test_mssrnets_losses_reach_their_own_weights(tiny, aids):
    _, method = tiny("mssrnet", **aids)
    batch, weights = method.batch(Random(1)), list(all_weights(method))
    transfers, (style, text) = method.transfers(batch), method.critic_terms(batch)
    for loss, expected in [
        (method.self_loss(batch), MSSRNET),
        (style.gap, {"style"}),
        (style.penalty, {"style"}),
        (text.gap, {"text"}),
        (text.penalty, {"text"}),
        (method.style_critic_loss(batch), STYLE_GENERATOR | {"style"}),
        (method.text_critic_loss(transfers, batch), MSSRNET | {"text"}),
        (method.imitation_loss(batch), STYLE_GENERATOR),
        (method.style_polarity_loss(batch), STYLE_GENERATOR | {"teacher"}),
        (method.text_polarity_loss(transfers, batch), MSSRNET | {"teacher"}),
    ]:
        assert reached(loss, weights) == expected


@pytest.mark.parametrize(
    ("system", "step", "moved"),
    [
        ("persona", "warm_step", PERSONA),
        ("persona", "real_posts_step", {"classifier"}),
        ("persona", "classifier_step", {"classifier"}),
        ("persona", "generator_step", PERSONA),
        ("mssrnet", "teacher_step", {"teacher"}),
        ("mssrnet", "warm_step", MSSRNET),
        ("mssrnet", "reconstruction_step", MSSRNET),
        ("mssrnet", "critic_step", {"style", "text"}),
        ("mssrnet", "adversarial_step", MSSRNET),
    ],
)
def test_each_step_moves_only_its_own_network(tiny, aids, system, step, moved):
    """A loss may pass through the classifier, the teacher or a critic, which it must not train."""
    _, method = tiny(system, **aids)
    before = [(name, weight, weight.clone()) for name, weight in all_weights(method)]
    getattr(method, step)(Step(Random(1), 0.5))
    assert {name for name, now, then in before if not now.equal(then)} == moved


def without(method, loss):
    """A subclass of the method, in which that loss counts for nothing."""

    def nothing(self, *given):
        value = getattr(method, loss)(self, *given)
        is_pair = isinstance(value, tuple)
        return (
            [CriticTerms(0 * gap, 0 * penalty) for gap, penalty in value] if is_pair else 0 * value
        )

    return type("Without", (method,), {loss: nothing})


@pytest.mark.slow
@pytest.mark.parametrize("preset", PRESETS)
@pytest.mark.parametrize(
    ("system", "losses"),
    [
        ("persona", "classifier_loss self_loss style_loss cycle_loss"),
        (
            "mssrnet",
            "self_loss critic_terms style_critic_loss text_critic_loss imitation_loss "
            "style_polarity_loss text_polarity_loss",
        ),
    ],
    ids=["persona", "mssrnet"],
)
def test_overriding_a_loss_changes_the_generators_training(tiny, preset, system, losses):
    model, method = tiny(system, preset)

    def trained(kind):
        torch.manual_seed(0)
        generator = deepcopy(model.generator)
        adversarial = kind(generator, method.training_set, method.settings).phases()[-1]
        take_step(adversarial, generator, Random(1), 0.5)
        return torch.nn.utils.parameters_to_vector(generator.parameters())

    usual = trained(type(method))
    assert trained(type(method)).equal(usual)
    assert [n for n in losses.split() if trained(without(type(method), n)).equal(usual)] == []


@pytest.fixture
def own_file(tmp_path):
    yield tmp_path / "no_cycle.py"
    table.OWN.clear()


@pytest.mark.slow
@pytest.mark.parametrize("preset", ["laptop", "paper"])
def test_the_manuals_no_cycle_trains_as_a_cycle_weight_of_0_does(
    toy, tiny_settings, own_file, preset
):
    def weights(system):
        steps = {f"train.{name}": 1 for name in ("warm_steps", "critic_steps", "steps", "checks")}
        settings = tiny_settings(system, preset, **steps, **{"train.dev_cases": 2})
        trained = train_model(system, toy, settings, 0, progress=False)
        return torch.nn.utils.parameters_to_vector(trained.model.generator.parameters())

    own_file.write_text(NO_CYCLE)
    own = weights(name_of(own_file))
    assert own.equal(weights("persona-no-cycle-loss"))
    assert not own.equal(weights("persona"))


@pytest.mark.parametrize("module", ["persona", "mssrnet.method"])
def test_the_first_releases_import_gets_its_upgrade_step(own_file, module):
    own_file.write_text(NO_CYCLE.replace("papers.persona", f"systems.{module}"))
    with pytest.raises(InputError, match=r"no_cycle\.py imports .* xstyle\.papers\.persona"):
        method_class(name_of(own_file))
