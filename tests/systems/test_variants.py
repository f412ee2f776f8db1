"""Each variant's wiring, told by which inputs can change which outputs."""

import pytest
import torch

from xstyle.systems.table import SYSTEMS

NO_SHORTCUT = {"aids.history_words": False}  # this aid reaches every variant's output alike


@pytest.fixture(scope="module")
def items(planted):
    """A request, the same with another history, and the same with another post."""

    def make(model):
        cases = [case for case in planted.cases("dev") if len(case.history) == 20]
        one = model.item(cases[0].request)
        other = next(model.item(case.request) for case in cases if case.voice != cases[0].voice)
        return one, one._replace(history=other.history), one._replace(source=other.source)

    return make


def memory_of(generator, item):
    source = generator.embed(generator.ids([item.source]))
    return generator.encode(source, [item], generator.read_context([item]))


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
    untrained, items, system, history_in_post, post_in_history, history_in_start, has_gate
):
    """None: the decoder has no such input at all."""
    model, _ = untrained(system, **NO_SHORTCUT)
    generator, asked = model.generator, items(model)
    usual, other_history, other_post = (memory_of(generator, item) for item in asked)
    assert differ(usual.post, other_history.post) == history_in_post
    assert differ(usual.history, other_post.history) == post_in_history
    assert differ(usual.start, other_history.start) == history_in_start
    assert any(".gate." in name for name in generator.state_dict()) == has_gate
    scores = generator.log_likelihood(asked[:2], [asked[0].source] * 2)
    assert differ(scores[0], scores[1]) == (system != "style-transformer")


@pytest.mark.parametrize("system", ["persona", "persona-c"])
def test_only_the_gate_can_shut_the_history_route(untrained, items, system):
    model, _ = untrained(system, **NO_SHORTCUT, **{"history.post_aware": False})
    for name, weight in model.generator.named_parameters():
        if name.endswith(".gate.linear.bias"):
            weight.data.fill_(100)
    asked = items(model)
    scores = model.generator.log_likelihood(asked[:2], [asked[0].source] * 2)
    assert differ(scores[0], scores[1]) == (system == "persona-c")


@pytest.mark.parametrize("posts", [5, 10, 15, 20])
def test_a_history_is_its_latest_posts(untrained, planted, posts):
    system = "persona" if posts == 20 else f"persona-history-{posts}"
    model, _ = untrained(system)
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
