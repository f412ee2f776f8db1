"""The exercises of notebooks 00 to 02."""

import numpy as np
from scipy.stats import mannwhitneyu

from xstyle.analysis.statistics import holm
from xstyle.exercises.tasks import Task

_Posts = list[tuple[int, str]]
_TIMELINE = [(1, "a"), (3, "b"), (4, "c"), (7, "d"), (9, "e")]


def _added(source: list[str], output: list[str]) -> set[str]:
    return set(np.setdiff1d(output, source).tolist())


def _latest(posts: _Posts, stop: int, limit: int) -> list[str]:
    return [text for _, text in posts[max(0, stop - limit) : stop]]


def _earlier(posts: _Posts, before: int) -> int:
    return int(np.searchsorted([time for time, _ in posts], before))


def _to_cover(counts: list[int], share: float) -> int:
    return int(np.searchsorted(np.cumsum(counts) / sum(counts), share)) + 1


def _delta(first: list[int], second: list[int]) -> float:
    return float(2 * mannwhitneyu(first, second).statistic / (len(first) * len(second)) - 1)


def _scaled_by_rank(p_values: list[float]) -> np.ndarray:
    ranks = np.argsort(np.argsort(p_values))
    return (np.array(p_values) * (len(p_values) - ranks)).clip(max=1)


TASKS = {
    "added_words": Task(
        [
            (["so", "good", "."], ["so", "so", "good", "lol", "!"]),
            (["tea", "and", "cake"], ["tea", "&", "cake"]),
            (["as", "it", "was"], ["as", "it", "was"]),
        ],
        _added,
        {
            "Those are the words that were removed.": lambda one, other: _added(other, one),
            "That includes the removed words too.": lambda one, other: set(one) ^ set(other),
        },
    ),
    "history": Task(
        [(_TIMELINE, 8, 2), (_TIMELINE, 4, 3), (_TIMELINE, 1, 2), (_TIMELINE, 10, 4)],
        lambda posts, before, limit: _latest(posts, _earlier(posts, before), limit),
        {
            "A post from that very moment may be the answer itself: use <, not <=.": (
                lambda posts, before, limit: _latest(posts, _earlier(posts, before + 1), limit)
            ),
            "Those are the earliest posts. Keep the latest.": (
                lambda posts, before, limit: [text for time, text in posts if time < before][:limit]
            ),
        },
    ),
    "words_to_cover": Task(
        [([1, 6, 3], 0.5), ([2, 1, 4, 1], 0.75), ([1, 1, 5, 3], 0.85), ([2, 2], 1.0)],
        lambda counts, share: _to_cover(sorted(counts, reverse=True), share),
        {
            "Take the commonest words first.": _to_cover,
            "One short: a place in a list is one less than a count.": (
                lambda counts, share: _to_cover(sorted(counts, reverse=True), share) - 1
            ),
        },
    ),
    "cliffs_delta": Task(
        [([3, 4, 5], [1, 2]), ([1, 2, 2], [2, 3]), ([0, 5, 9, 9], [1, 5, 6])],
        _delta,
        {
            "The sign is reversed.": lambda a, b: _delta(b, a),
            "That is P(a > b) alone.": lambda a, b: np.greater.outer(a, b).mean(),
            "A tie counts for neither side.": lambda a, b: 2 * np.greater.outer(a, b).mean() - 1,
        },
    ),
    "holm_adjusted": Task(
        [([0.01, 0.04, 0.03],), ([0.5, 0.001, 0.02, 0.6],), ([0.7, 0.8],)],
        holm,
        {
            "That is Bonferroni's correction. Holm's factor falls by one with each rank.": (
                lambda p: (np.array(p) * len(p)).clip(max=1)
            ),
            "Nearly. A larger p-value may not end below a smaller one's.": _scaled_by_rank,
            "Right values, but return them in the order given.": lambda p: np.sort(holm(p)),
        },
    ),
}
