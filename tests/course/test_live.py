from collections import Counter
from random import Random
from types import SimpleNamespace

import pytest

from xstyle.course import live
from xstyle.training.method import Step

pytestmark = pytest.mark.slow


def generator(write):
    """A stand-in whose rewrite of an item is `write(item)`."""

    def generate(items):
        return [SimpleNamespace(script=SimpleNamespace(words=write(item))) for item in items]

    return SimpleNamespace(history_posts=12, generate=generate)


def by_majority(item):
    words = list(item.source)
    for at in live.HABITS:
        words[at] = Counter(post[at] for post in item.history).most_common(1)[0][0]
    return tuple(words)


def test_the_references_can_be_read_from_the_history_and_not_from_the_source():
    reading, copying = map(live.scores, map(generator, (by_majority, lambda item: item.source)))
    assert reading["habits right"] > 0.97 and reading["follows history"] > 0.85
    assert reading["content kept"] == reading["well formed"] == 1
    assert copying["habits right"] < 0.25
    assert (copying["unchanged"], copying["follows history"]) == (1, 0)


@pytest.mark.parametrize(
    ("write", "content"),
    [(lambda item: (), 0), (lambda item: item.source[:3], 0.5), (lambda item: item.source * 2, 1)],
)
def test_a_rewrite_of_the_wrong_length_is_not_well_formed(write, content):
    scores = live.scores(generator(write))
    assert (scores["well formed"], scores["content kept"]) == (0, content)


def test_training_a_copy_leaves_the_original_alone():
    original = live.untrained()
    before = original.generator.embedding.words.clone()
    copy = live.copy_of(original)
    copy.warm_step(Step(Random(0), progress=0))
    assert original.generator.embedding.words.equal(before)
    assert not copy.generator.embedding.words.equal(before)


@pytest.mark.parametrize(("is_live", "pictures"), [(False, 1), (True, 3)])
def test_each_picture_replaces_the_one_before(shown, monkeypatch, is_live, pictures):
    cleared = []
    monkeypatch.setattr(live, "clear_output", lambda wait: cleared.append(len(shown)))
    monkeypatch.setattr(live, "is_live", lambda: is_live)
    monkeypatch.setattr(live, "_SECONDS_BETWEEN_PICTURES", 0)
    with live.Monitor(generator(by_majority), ["habits right"], every=2) as monitor:
        for step in range(5):
            monitor.record({"self": 1 / (1 + step)})
    assert cleared == list(range(0, 2 * pictures, 2))  # a figure and a table each time
    assert list(monitor.scores.index) == [0, 2, 4, 5]
