"""MSSRNet's equations against worked examples, and what it learns of a planted sentiment.

Eqs. 4 and 5, the decoder and its soft words, are in `tests/layers/test_decoding.py`.
"""

import math
from random import Random

import pytest
import torch
from torch import nn
from torch.testing import assert_close

from tests.toys import share_right, trained_on_moods
from xstyle.corpus.examples import END, PAD, UNKNOWN
from xstyle.layers.tensors import Texts
from xstyle.layers.transformer import Sequences
from xstyle.papers.mssrnet import AttentionPooling, Batch, Fusion, StyleCritic, wasserstein_terms
from xstyle.presets import UNAIDED
from xstyle.systems.model import Model
from xstyle.training.generator import Condition, Item
from xstyle.training.method import Step

POSTS = [("tea", "was", "quite", "odd", "today"), ("soup", "was", "good")]


def batch_of(method):
    """Two posts of style 0, bound for style 1."""
    ids = method.generator.ids
    real_targets = ids([("cake", "was", "so", "good"), ("tea", "was", "super")])
    return Batch(ids(POSTS), torch.tensor([0, 0]), torch.tensor([1, 1]), real_targets)


def always(output, *scores):
    """Make a linear layer give these scores, whatever it reads."""
    nn.init.zeros_(output.weight)
    output.bias.data = torch.tensor(scores)


def pooled(vectors, query):
    """Eq. 7, for one text without padding."""
    strengths = (vectors @ query).exp()
    return strengths @ vectors / strengths.sum()


def test_eqs_1_to_3_encode_style_and_content_apart_and_then_join_them(tiny):
    generator = tiny("mssrnet")[0].generator
    source, styles = generator.texts(POSTS[:1]), generator.style_generator
    embedded = generator.embedding.sequences(source)
    joined = torch.cat([styles.style_tokens.weight[None, 1:], embedded.vectors], dim=1)
    s_y = styles.encoder(Sequences(joined, torch.ones(1, 7, dtype=torch.bool))).vectors[:, 1:]
    c = generator.content_encoder(embedded).vectors
    w_c, w_s = generator.fusion.parameters()
    memory = generator.encode(source, Condition(torch.tensor([1])))
    assert_close(memory.post.vectors, c @ w_c.T + s_y @ w_s.T)
    assert (memory.history, memory.start) == (None, None)


def test_eq_3_worked_by_hand():
    fusion, mask = Fusion(2), torch.tensor([[True]])
    fusion.content.weight.data = torch.tensor([[1.0, 0], [0, 2]])
    fusion.style.weight.data = torch.tensor([[0.0, 1], [3, 0]])
    content, style = (Sequences(torch.tensor([[v]]), mask) for v in ([1.0, 2], [10.0, 20]))
    assert fusion(content, style).vectors.tolist() == [[[21, 34]]]


def test_eq_7_worked_by_hand():
    pooling = AttentionPooling(2)
    pooling.query.data = torch.tensor([math.log(3), 0])
    vectors = torch.tensor([[[1.0, 4.0], [0.0, 8.0], [9.0, 9.0]]])
    found = pooling(Sequences(vectors, torch.tensor([[True, True, False]])))
    assert found[0].tolist() == pytest.approx([0.75, 5])


def test_eqs_6_to_8_and_11_encode_pool_and_score_whatever_the_padding(tiny):
    model, method = tiny("mssrnet")
    for network in (method.teacher, method.critics.text):
        nn.init.normal_(network.pooling.query)
        states = network.encoder(network.embedding.sequences(model.generator.texts(POSTS[1:])))
        w, b = network.output.parameters()
        expected = w @ pooled(states.vectors[0], network.pooling.query) + b
        assert_close(network(model.generator.texts(POSTS))[1], expected)


def test_eqs_9_and_10_pool_a_perceptrons_outputs(sequences):
    critic, styles = StyleCritic(8, styles=3), sequences(4, 2)
    nn.init.normal_(critic.pooling.query)
    w_1, b_1, w_2, b_2 = critic.mlp.parameters()
    hidden = ((styles.vectors[1, :2] @ w_1.T + b_1).relu() @ w_2.T + b_2).relu()
    w, b = critic.output.parameters()
    assert_close(critic(styles)[1], w @ pooled(hidden, critic.pooling.query) + b)


@pytest.mark.parametrize("share", [0, 1])
def test_eq_12_is_the_likelihood_of_a_text_given_its_noised_copy(tiny, share):
    model, method = tiny("mssrnet", **UNAIDED, **{"mssrnet.unknown_noise": share})
    items = [Item(("unseen",) * len(post) if share else post, 0) for post in POSTS]
    expected = -model.generator.log_likelihood(items, POSTS).mean()
    assert_close(method.self_loss(batch_of(method)), expected)


def test_eq_12_hides_a_tenth_of_the_words_and_no_mark(tiny):
    model, method = tiny("mssrnet", **UNAIDED)
    batch, read = Batch(*(torch.cat([part] * 200) for part in batch_of(method))), []
    with model.generator.embedding.register_forward_pre_hook(lambda _, ids: read.append(*ids)):
        method.self_loss(batch)
    is_changed = read[0] != batch.posts
    assert {*read[0][is_changed].tolist()} == {UNKNOWN}
    assert not {*batch.posts[is_changed].tolist()} & {PAD, END}
    assert is_changed.sum().item() / (200 * 8) == pytest.approx(0.1, abs=0.025)


def test_eq_13_and_the_penalty_of_a_linear_critic_worked_by_hand():
    weights, mask = torch.tensor([[0.0, 3.0], [0.0, 4.0]]), torch.ones(1, 2, dtype=torch.bool)
    real, fake = Sequences(torch.ones(1, 2, 2), mask), Sequences(torch.zeros(1, 2, 2), mask)
    terms = wasserstein_terms(
        lambda z: z.vectors.sum(dim=1) @ weights, real, fake, torch.tensor([1])
    )
    assert (float(terms.gap), float(terms.penalty)) == pytest.approx((14, (5 - 1) ** 2))


def test_the_penalty_is_taken_evenly_between_real_and_fake():
    """z^2 / 2 has the slope z. From 1 to 3, the mean of (z - 1)^2 is 4/3."""
    mask, styles = torch.ones(4000, 1, dtype=torch.bool), torch.zeros(4000, dtype=torch.long)
    real, fake = (Sequences(torch.full((4000, 1, 1), z), mask) for z in (1.0, 3.0))
    terms = wasserstein_terms(lambda z: z.vectors[:, 0] ** 2 / 2, real, fake, styles)
    assert terms.penalty.item() == pytest.approx(4 / 3, abs=0.06)


def test_in_eq_13_the_teacher_and_real_texts_are_real_and_the_generator_is_fake(tiny, aids):
    _, method = tiny("mssrnet", **aids)
    batch, critics = batch_of(method), method.critics
    taught = method.teacher.states(Texts.of(batch.posts))
    vectors = critics.style(taught) - critics.style(method.style_vectors(batch, batch.styles))
    texts = critics.text(Texts.of(batch.real_targets)) - critics.text(method.transfers(batch))
    style, text = method.critic_terms(batch)
    assert_close((style.gap, text.gap), (vectors[:, 0].mean(), texts[:, 1].mean()))


def test_the_critics_widen_the_gap_and_the_generator_raises_the_targets_score(tiny, monkeypatch):
    _, method = tiny("mssrnet")
    batch, totals = batch_of(method), []
    both = method.critic_terms(batch)
    method.critic_terms = lambda _: both
    monkeypatch.setattr(torch.Tensor, "backward", lambda loss: totals.append(loss))
    method.critic_step(Step(Random(0), 0.5))
    assert_close(totals, [sum(10 * terms.penalty - terms.gap for terms in both)])
    always(method.critics.style.output, 2.0, 3.0)
    always(method.critics.text.output, 5.0, 7.0)
    assert method.style_critic_loss(batch).item() == -3
    assert method.text_critic_loss(method.transfers(batch), batch).item() == -7


def test_eq_14_is_the_mean_squared_error_over_real_tokens(tiny):
    model, method = tiny("mssrnet")
    generator, errors = model.generator, []
    for text in (generator.texts([post]) for post in POSTS):
        s_y = generator.style_generator(generator.embedding.sequences(text), torch.tensor([0]))
        errors.append((s_y.vectors - method.teacher.states(text).vectors).flatten())
    assert_close(method.imitation_loss(batch_of(method)), torch.cat(errors).square().mean())


def test_eqs_15_and_16_worked_by_hand(tiny):
    _, method = tiny("mssrnet")
    always(method.teacher.output, math.log(3), 0.0)  # 3/4 for the texts' own style
    batch = batch_of(method)
    both = -(math.log(3 / 4) + math.log(1 / 4)) / 2
    assert method.style_polarity_loss(batch).item() == pytest.approx(both)
    loss = method.text_polarity_loss(method.transfers(batch), batch)
    assert loss.item() == pytest.approx(math.log(4))


def test_a_batch_asks_for_another_style_and_has_real_texts_of_it(tiny, toy):
    model, method = tiny("mssrnet", **{"train.batch": 12})
    batch, encode = method.batch(Random(0)), model.generator.profile.vocabulary.encode
    style_of = {(*encode(post.tokens), END): toy.styles.index(post.style) for post in toy.train}
    for ids, styles in ((batch.posts, batch.styles), (batch.real_targets, batch.targets)):
        assert [style_of[tuple(filter(None, row))] for row in ids.tolist()] == styles.tolist()
    assert (batch.styles != batch.targets).all()


@pytest.mark.slow
@pytest.mark.parametrize(
    ("system", "preset", "expected"),
    [
        ("mssrnet", "paper", "rrrrrcaaaaa"),
        ("mssrnet", "laptop", "rrrrrcaaaaa"),
        ("mssrnet-no-teacher", "laptop", "rrrrrcaaaaa"),
        ("mssrnet-no-critics", "laptop", "rrrrr"),
    ],
)
def test_a_round_follows_algorithm_1(untrained, system, preset, expected):
    _, method = untrained(system, preset, **{"model.width": 8, "aids.count_embeddings": False})
    taken = []
    for name in ("reconstruction_step", "critic_step", "adversarial_step"):
        setattr(method, name, lambda _, name=name: taken.append(name[0]) or {})
    method.adversarial_round(Step(Random(0), 0))
    assert "".join(taken) == expected


def test_the_ablations_take_out_what_they_name(tiny):
    def spread(system):
        method = tiny(system)[1]
        batch = batch_of(method)
        return method.style_vectors(batch, batch.styles).vectors.std(dim=1).max()

    def losses(system):
        return {*tiny(system)[1].reconstruction_step(Step(Random(0), 0))}

    assert spread("mssrnet-no-sequential") < 1e-6 < spread("mssrnet")
    assert losses("mssrnet-no-teacher") == {"self"}
    assert losses("mssrnet") == {"self", "imitation", "style polarity", "text polarity"}


@pytest.mark.slow
def test_preset_paper_builds_the_stated_sizes(untrained):
    model, method = untrained("mssrnet", "paper")
    generator = model.generator
    stacks = (generator.content_encoder, generator.decoder.decoder, method.teacher.encoder)
    assert [len(stack.layers) for stack in (*stacks, method.critics.text.encoder)] == [6, 6, 3, 1]
    assert generator.content_encoder.layers[0].feed_forward[1].weight.shape == (512, 256)
    assert method.optimiser.adam.defaults["betas"] == (0.5, 0.98)
    aids = {name: on for name, on in model.settings.flat().items() if name.startswith("aids.")}
    assert {name: on for name, on in aids.items() if on} == {"aids.author_run": 1}


@pytest.fixture(scope="module")
def model(moods):
    return trained_on_moods("mssrnet", moods)


@pytest.mark.slow
def test_it_learns_three_styles_and_keeps_the_rest(model, moods):
    assert share_right(Model.from_files(model.to_files()), moods) > 0.9
