"""Noise for single sentences: trade the spans that mark a style for another style's."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from functools import cache
from itertools import groupby, pairwise
from random import Random
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from xstyle.corpus.examples import Example
from xstyle.training.generator import Tokens
from xstyle.training.profile import Profile, by_style

_EDGE = ""  # stands before and after a post
_LONGEST_SPAN = 4
_LEAST_RATIO = 1.7  # of a word's rates in two styles, from which it may be a marker
_LEAST_PAIR_RATIO = 6.0  # likewise for two words that are no markers alone, such as "come back"
_PRIOR_USES = 5
_TRIES = 6  # spans drawn for a gap, of which the most similar is taken


class Usage(NamedTuple):
    """A style's posts, and how often they use each word and each pair."""

    posts: Sequence[Tokens]
    words: Counter[str]
    pairs: Counter[tuple[str, str]]

    @classmethod
    def of(cls, examples: Sequence[Example]) -> "Usage":
        posts = [example.tokens for example in examples]
        pairs = Counter(pair for post in posts for pair in pairwise((_EDGE, *post, _EDGE)))
        return cls(posts, Counter(word for post in posts for word in post), pairs)


class Contrast:
    """What marks the posts of one style against another's, and in which frames it stands."""

    def __init__(self, own: Usage, other: Usage, plain: frozenset[str]) -> None:
        posts, words, self.pairs = own
        _, their_words, their_pairs = other
        scale = their_words.total() / max(1, words.total())  # a rare style can miss the sample
        self._chances: dict[object, float] = {}
        for word in plain.intersection(words):
            ratio = (words[word] * scale + _PRIOR_USES) / (their_words[word] + _PRIOR_USES)
            if ratio > _LEAST_RATIO:
                self._chances[word] = (1 - 1 / ratio) ** 1.5
        for pair, uses in self.pairs.items():
            ratio = (uses * scale + _PRIOR_USES) / (their_pairs[pair] + _PRIOR_USES)
            is_free = ratio > _LEAST_PAIR_RATIO and plain.issuperset(pair)
            if is_free and max(self._chances.get(word, 0) for word in pair) < 0.5:
                self._chances[pair] = 1 - _LEAST_PAIR_RATIO / ratio / 2
        # A frame is a span's neighbours, with None for any word. Each use is listed.
        self.fillers: dict[tuple[str | None, ...], list[Tokens]] = defaultdict(list)
        rng = Random(0)
        for post in posts:
            edged = (_EDGE, *post, _EDGE)
            for start, stop in self.spans(edged, rng):
                if stop - start <= _LONGEST_SPAN:
                    for frame in _frames(edged, start, stop):
                        self.fillers[frame].append(edged[start:stop])
        self.fillers = dict(self.fillers)

    def spans(self, edged: Tokens, rng: Random) -> Iterator[tuple[int, int]]:
        """Runs of markers. A word is one about as often as the other style would lack it."""
        chances, luck = self._chances, rng.random
        is_marked = [word in chances and luck() < chances[word] for word in edged]
        for place, pair in enumerate(pairwise(edged)):
            if pair in chances and luck() < chances[pair]:
                is_marked[place : place + 2] = True, True
        start = 0
        for marked, run in groupby(is_marked):
            stop = start + len(list(run))
            if marked:
                yield start, stop
            start = stop

    def strongest(self, edged: Tokens) -> list[tuple[int, int]]:
        strength, place = max((self._chances.get(word, 0), n) for n, word in enumerate(edged))
        return [(place, place + 1)] if strength else []


class SpanNoise:
    """Put a post roughly in another style, so that undoing it teaches transfer.

    A marked span gives way to one that the other style uses between the same neighbours, or to
    nothing. Gaps that the other style often fills, as "was _ worth" with "not", are filled.
    Names and numbers are never touched.
    """

    def __init__(
        self, profile: Profile, train: Sequence[Example], vectors: NDArray[np.float32]
    ) -> None:
        self._profile, self._vectors = profile, vectors
        self._usage = {s: Usage.of(own) for s, own in by_style(train, profile.styles).items()}
        self._contrast, self._vector = cache(self._find_contrast), cache(self._find_vector)

    def __call__(self, post: Example, other: str, rng: Random) -> Tokens:
        own, theirs = self._contrast(post.style, other), self._contrast(other, post.style)
        edged = (_EDGE, *post.tokens, _EDGE)
        spans = dict(list(own.spans(edged, rng)) or own.strongest(edged))
        words: list[str] = []
        place = resting = 1
        while place < len(edged):
            gap = edged[place - 1], edged[place]
            fillers = theirs.fillers.get(gap, ())
            share = len(fillers) / (own.pairs[gap] + theirs.pairs[gap] + len(fillers) + _PRIOR_USES)
            if place >= resting and rng.random() < share:
                words += rng.choice(fillers)
                resting = place + 3  # or "good" would become "not bad"
            if place >= resting and place in spans:
                words += self._traded(edged, place, spans[place], own, theirs, rng)
                place, resting = spans[place], spans[place] + 1
            else:
                words.append(edged[place])
                place += 1
        return tuple(words[:-1]) or post.tokens

    def _traded(
        self, edged: Tokens, start: int, stop: int, own: Contrast, theirs: Contrast, rng: Random
    ) -> Tokens:
        span, left, right = edged[start:stop], edged[start - 1], edged[stop]
        dropped = min(theirs.pairs[left, right], len(own.fillers.get((left, right), ())))
        if rng.random() * (dropped + len(theirs.fillers.get((left, right), ()))) < dropped:
            return ()
        drawn: list[Tokens] = []
        for frame in _frames(edged, start, stop):
            fillers = theirs.fillers.get(frame, ())
            drawn += [
                filler
                for filler in rng.choices(fillers, k=min(len(fillers), _TRIES))
                if theirs.pairs[left, filler[0]] and theirs.pairs[filler[-1], right]
            ]
            if len(drawn) >= _TRIES // 2:
                break
        vector = self._vector(span)
        return max(drawn, key=lambda filler: vector @ self._vector(filler), default=span)

    def _find_contrast(self, style: str, other: str) -> Contrast:
        return Contrast(self._usage[style], self._usage[other], self._profile.plain_words)

    def _find_vector(self, span: Tokens) -> NDArray[np.float32]:
        return self._vectors[self._profile.vocabulary.encode(span)].mean(axis=0)


def _frames(edged: Tokens, start: int, stop: int) -> tuple[tuple[str | None, ...], ...]:
    """A span's frames, from the most telling to the least."""
    left, right = edged[start - 1], edged[stop]
    return (edged[max(0, start - 2)], left, right), (left, right), (left, None), (None, right)
