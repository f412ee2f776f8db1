"""Each author's training posts, in the order they were written."""

import bisect
import math
from collections import defaultdict
from collections.abc import Iterable

from xstyle.corpus.examples import Example

LONGEST_HISTORY = 20  # posts (persona paper, Sec. 5.1)


class Histories:
    """Look up what an author had posted in a style by a given moment."""

    def __init__(self, train: Iterable[Example]) -> None:
        timelines: dict[tuple[str, str], list[Example]] = defaultdict(list)
        for example in sorted(train, key=lambda example: example.end):
            if example.user is not None:
                timelines[example.user, example.style].append(example)
        self._timelines = dict(timelines)
        self._authors: dict[str, list[str]] = defaultdict(list)
        for user, style in sorted(timelines):
            self._authors[style].append(user)

    def authors(self, style: str) -> list[str]:
        """Everyone with a training post in this style, sorted."""
        return self._authors.get(style, [])

    def has(self, user: str, style: str) -> bool:
        return (user, style) in self._timelines

    def of(
        self, user: str, style: str, limit: int, before: float = math.inf
    ) -> tuple[Example, ...]:
        """The latest `limit` posts known to be strictly earlier than `before`, oldest first."""
        timeline = self._timelines.get((user, style), [])
        stop = bisect.bisect_left(timeline, before, key=lambda example: example.end)
        return tuple(timeline[max(0, stop - limit) : stop])
