"""Rough rewrites from word counts alone, on which DGST, DIRR and BARTM are warmed up.

A marker is a word, or a pair of words, that one style uses far more than another. A frame is the
words on either side of a span of markers, and the spans seen in a frame are its fillers.
"""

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
_PRIOR_COUNT = 5
_TRIES = 6  # spans drawn for a gap, of which the most similar is taken


class SpanNoise:
    """Put a post roughly in another style, so that undoing it teaches transfer.

    A span of markers is deleted, or replaced by one that the other style uses in the same
    frame. Gaps that the other style often fills, as "was _ worth" with "not", are filled.
    Names and numbers are never touched.
    """

    def __init__(
        self, profile: Profile, train: Sequence[Example], vectors: NDArray[np.float32]
    ) -> None:
        self._profile, self._vectors = profile, vectors
        self._counts = {s: _Counts.of(own) for s, own in by_style(train, profile.styles).items()}
        self._markers, self._vector = cache(self._find_markers), cache(self._find_vector)

    def __call__(self, post: Example, other: str, rng: Random) -> Tokens:
        own, theirs = self._markers(post.style, other), self._markers(other, post.style)
        padded = (_EDGE, *post.tokens, _EDGE)
        spans = dict(list(own.spans(padded, rng)) or own.strongest(padded))
        words: list[str] = []
        place = next_edit = 1
        while place < len(padded):
            gap = padded[place - 1], padded[place]
            fillers = theirs.fillers.get(gap, ())
            share = len(fillers) / (
                own.pairs[gap] + theirs.pairs[gap] + len(fillers) + _PRIOR_COUNT
            )
            if place >= next_edit and rng.random() < share:
                words += rng.choice(fillers)
                next_edit = place + 3  # or "good" would become "not bad"
            if place >= next_edit and place in spans:
                words += self._replacement(padded, place, spans[place], own, theirs, rng)
                place, next_edit = spans[place], spans[place] + 1
            else:
                words.append(padded[place])
                place += 1
        return tuple(words[:-1]) or post.tokens

    def _replacement(
        self,
        padded: Tokens,
        start: int,
        stop: int,
        own: "_Markers",
        theirs: "_Markers",
        rng: Random,
    ) -> Tokens:
        span, left, right = padded[start:stop], padded[start - 1], padded[stop]
        dropped = min(theirs.pairs[left, right], len(own.fillers.get((left, right), ())))
        if rng.random() * (dropped + len(theirs.fillers.get((left, right), ()))) < dropped:
            return ()
        drawn: list[Tokens] = []
        for frame in _frames(padded, start, stop):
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

    def _find_markers(self, style: str, other: str) -> "_Markers":
        return _Markers(self._counts[style], self._counts[other], self._profile.plain_words)

    def _find_vector(self, span: Tokens) -> NDArray[np.float32]:
        return self._vectors[self._profile.vocabulary.encode(span)].mean(axis=0)


class _Counts(NamedTuple):
    """A style's posts, and how often they use each word and each pair."""

    posts: Sequence[Tokens]
    words: Counter[str]
    pairs: Counter[tuple[str, str]]

    @classmethod
    def of(cls, examples: Sequence[Example]) -> "_Counts":
        posts = [example.tokens for example in examples]
        pairs = Counter(pair for post in posts for pair in pairwise((_EDGE, *post, _EDGE)))
        return cls(posts, Counter(word for post in posts for word in post), pairs)


class _Markers:
    """What marks the posts of one style against another's, and in which frames it stands."""

    def __init__(self, own: _Counts, other: _Counts, plain: frozenset[str]) -> None:
        posts, words, self.pairs = own
        _, their_words, their_pairs = other
        scale = their_words.total() / max(1, words.total())  # a rare style can miss the sample
        self._marking_rates: dict[object, float] = {}
        for word in plain.intersection(words):
            ratio = (words[word] * scale + _PRIOR_COUNT) / (their_words[word] + _PRIOR_COUNT)
            if ratio > _LEAST_RATIO:
                self._marking_rates[word] = (1 - 1 / ratio) ** 1.5
        for pair, uses in self.pairs.items():
            ratio = (uses * scale + _PRIOR_COUNT) / (their_pairs[pair] + _PRIOR_COUNT)
            is_free = ratio > _LEAST_PAIR_RATIO and plain.issuperset(pair)
            if is_free and max(self._marking_rates.get(word, 0) for word in pair) < 0.5:
                self._marking_rates[pair] = 1 - _LEAST_PAIR_RATIO / ratio / 2
        # A frame is a span's neighbours, with None for any word. Each use is listed.
        self.fillers: dict[tuple[str | None, ...], list[Tokens]] = defaultdict(list)
        rng = Random(0)
        for post in posts:
            padded = (_EDGE, *post, _EDGE)
            for start, stop in self.spans(padded, rng):
                if stop - start <= _LONGEST_SPAN:
                    for frame in _frames(padded, start, stop):
                        self.fillers[frame].append(padded[start:stop])
        self.fillers = dict(self.fillers)

    def spans(self, padded: Tokens, rng: Random) -> Iterator[tuple[int, int]]:
        """Runs of markers. A word counts as one about as often as the other style would lack it."""
        rates = self._marking_rates
        is_marked = [word in rates and rng.random() < rates[word] for word in padded]
        for place, pair in enumerate(pairwise(padded)):
            if pair in rates and rng.random() < rates[pair]:
                is_marked[place : place + 2] = True, True
        start = 0
        for marked, run in groupby(is_marked):
            stop = start + len(list(run))
            if marked:
                yield start, stop
            start = stop

    def strongest(self, padded: Tokens) -> list[tuple[int, int]]:
        strength, place = max(
            (self._marking_rates.get(word, 0), n) for n, word in enumerate(padded)
        )
        return [(place, place + 1)] if strength else []


def _frames(padded: Tokens, start: int, stop: int) -> tuple[tuple[str | None, ...], ...]:
    """A span's frames, from the most specific to the least."""
    left, right = padded[start - 1], padded[stop]
    return (padded[max(0, start - 2)], left, right), (left, right), (left, None), (None, right)
