"""Each variant's wiring, told by which inputs and layers can change which outputs."""

import pytest
import torch
from torch import nn

from xstyle.corpus.examples import Request
from xstyle.layers.tensors import select_rows
from xstyle.systems.table import SYSTEMS
from xstyle.training.generator import Item

POST, HISTORY = ("tea", "was", "quite", "odd"), (("soup", "was", "so", "good"), ("so", "odd"))
# A request, the same with another history, and the same with another post.
ASKED = [
    Item(POST, 1, HISTORY),
    Item(POST, 1, (("cake", "was", "super", "odd"), ("super", "tea"))),
    Item(("cake", "was", "rather", "good"), 1, HISTORY),
]
REQUEST = Request(" ".join(POST), "chat", tuple(map(" ".join, HISTORY)))
READERS = ("persona", "persona-s", "persona-t", "persona-c", "persona-no-bi-attention")


def memory_of(generator, item):
    return generator.encode(generator.texts([item.source]), generator.condition([item]))


def uses_history(generator):
    return differ(*generator.log_likelihood(ASKED[:2], [POST] * 2))


def differ(one, other):
    if one is None:
        return None
    one, other = (getattr(part, "vectors", part) for part in (one, other))
    return one.shape != other.shape or not torch.allclose(one, other, atol=1e-6)


@pytest.mark.parametrize(
    ("system", "history_in_post", "post_in_history", "history_in_start", "has_gate"),
    [
        ("persona", True, True, None, True),
        ("persona-s", True, None, None, False),
        ("persona-t", False, None, True, False),
        ("persona-c", True, True, None, False),
        ("persona-no-post-aware", False, True, None, True),
        ("persona-no-history-aware", True, False, None, True),
        ("persona-no-bi-attention", False, False, None, True),
        ("style-transformer", False, None, None, False),
    ],
)
def test_what_reaches_the_decoder(
    tiny, aids, system, history_in_post, post_in_history, history_in_start, has_gate
):
    """None: the decoder has no such input at all."""
    generator = tiny(system, **aids)[0].generator
    usual, other_history, other_post = (memory_of(generator, item) for item in ASKED)
    assert differ(usual.post, other_history.post) == history_in_post
    assert differ(usual.history, other_post.history) == post_in_history
    assert differ(usual.start, other_history.start) == history_in_start
    assert any(".gate." in name for name in generator.state_dict()) == has_gate
    assert uses_history(generator) == (system != "style-transformer")


@pytest.mark.parametrize("system", ["persona", "persona-c"])
def test_only_the_gate_can_shut_the_history_route(tiny, aids, system):
    generator = tiny(system, **aids, **{"history.post_aware": False})[0].generator
    for name, weight in generator.named_parameters():
        if name.endswith(".gate.linear.bias"):
            weight.data.fill_(100)
    assert uses_history(generator) == (system == "persona-c")


@pytest.mark.parametrize("system", READERS)
def test_a_history_reaches_the_output_only_through_its_encoder(tiny, aids, system):
    generator = tiny(system, **aids)[0].generator
    generator.history_encoder.register_forward_hook(lambda *call: torch.ones_like(call[2]))
    assert not uses_history(generator)
    one, other = generator.generate(ASKED[:2])
    assert one.script == other.script


def test_mssrnets_style_reaches_the_output_only_through_the_style_generator(tiny, aids):
    generator, items = tiny("mssrnet", **aids)[0].generator, [Item(POST, 0), Item(POST, 1)]
    assert differ(*generator.log_likelihood(items, [POST] * 2))
    first = torch.tensor([0, 0])
    generator.style_generator.register_forward_hook(lambda *call: select_rows(call[2], first))
    assert not differ(*generator.log_likelihood(items, [POST] * 2))


@pytest.mark.parametrize("system", [*READERS[:3], "mssrnet"])
def test_an_answer_does_not_depend_on_its_batch(tiny, aids, system):
    generator = tiny(system, **aids, **{"model.layers": 2})[0].generator
    items = [*ASKED, Item(POST * 2, 0, HISTORY[1:]), Item(("unseen",), 0), Item((), 1, ((),))]
    together, alone = generator.generate(items), [generator.generate([i])[0] for i in items]
    assert [draft.script for draft in together] == [draft.script for draft in alone]
    outputs = [draft.script.words for draft in alone]
    each = [generator.log_likelihood([i], [o]) for i, o in zip(items, outputs, strict=True)]
    assert not differ(generator.log_likelihood(items, outputs), torch.cat(each))


def test_a_post_that_is_in_many_histories_is_read_once(tiny):
    generator, read = tiny("persona")[0].generator, []
    generator.history_encoder.register_forward_hook(lambda *call: read.append(len(call[2])))
    generator.generate([*ASKED, Item(POST, 0, HISTORY[1:])])
    assert sum(read) == 4


def layers_of(model):
    """All but the teacher, which takes no part in rewriting, and plain lists."""
    return {
        name: layer
        for name, layer in model.generator.named_modules()
        if name and not name.startswith("teacher") and not isinstance(layer, nn.ModuleList)
    }


@pytest.mark.parametrize("system", [*READERS, "style-transformer", "mssrnet"])
def test_a_hook_on_any_layer_fires_during_transfer(tiny, aids, system):
    model, fired = tiny(system, **aids)[0], set()
    for name, layer in layers_of(model).items():
        layer.register_forward_hook(lambda *_, name=name: fired.add(name))
    model.transfer(REQUEST.text, REQUEST.target, REQUEST.history)
    assert fired == set(layers_of(model))


def disturbed(output):
    if isinstance(output, tuple):
        parts = list(map(disturbed, output))
        return output._make(parts) if hasattr(output, "_make") else tuple(parts)
    return output + torch.randn_like(output) if output.is_floating_point() else output


@pytest.mark.slow
@pytest.mark.parametrize("system", ["persona", "mssrnet"])
def test_a_hook_on_any_layer_changes_the_answer(tiny, aids, system):
    model, asked = tiny(system, **aids)[0], [REQUEST._replace(text="tea")]
    usual = model.rewrite(asked)
    for name, layer in layers_of(model).items():
        with layer.register_forward_hook(lambda *call: disturbed(call[2])):
            assert model.rewrite(asked) != usual, name
    assert model.rewrite(asked) == usual


@pytest.mark.parametrize("system", ["persona", "mssrnet"])
def test_a_hook_can_change_a_word_of_what_transfer_returns(tiny, system):
    model = tiny(system)[0]
    decoder, (word,) = model.generator.decoder, model.generator.profile.vocabulary.encode(["so"])
    decoder.pointer.bias.data.fill_(30)
    decoder.embedding.words.data *= 0.1  # so that position alone decides what is copied

    def write_at_the_third_step(_, inputs, scores):
        scores[..., word] += 100 * (inputs[1].step == 3)

    assert model.transfer(REQUEST.text, "chat") == "tea was quite odd"
    decoder.register_forward_hook(write_at_the_third_step)
    assert model.transfer(REQUEST.text, "chat") == "tea was so odd"


@pytest.mark.slow
@pytest.mark.parametrize("posts", [5, 10, 15, 20])
def test_a_history_is_its_latest_posts(untrained, planted, posts):
    system = "persona" if posts == 20 else f"persona-history-{posts}"
    model, _ = untrained(system, **{"aids.count_embeddings": False})
    request = next(case for case in planted.cases("dev") if len(case.history) == 20).request
    history = ("an earlier post", *request.history)

    def score(changed):
        edited = [*history[:changed], "something else entirely", *history[changed:][1:]]
        return model.log_likelihood([request._replace(history=tuple(edited))], [request.text])[0]

    usual = model.log_likelihood([request._replace(history=history)], [request.text])[0]
    assert score(20 - posts) == pytest.approx(usual, abs=1e-6)
    assert score(21 - posts) != pytest.approx(usual, abs=1e-6)


def test_no_two_systems_are_the_same():
    recipes = {(system.method, *sorted(system.variant.items())) for system in SYSTEMS.values()}
    assert len(recipes) == len(SYSTEMS)
