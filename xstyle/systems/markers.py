"""Which words mark a style or an author, and what another style would use in their place."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from functools import cache
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from xstyle.corpus.examples import Example
from xstyle.corpus.vocabulary import SPECIALS, is_hashtag
from xstyle.systems.profile import Profile

_SIGNIFICANT = 3.5  # standard errors
_COMMON = 250  # words so frequent that how often an author uses them is habit, not topic
_FEWEST_USES = 8
_NEIGHBOURS = 10
_LEAST_SIMILARITY = 0.6
_OF_THE_BEST = 0.85
_MOST_LEANING = 10


class Swap(NamedTuple):
    """What may stand in a word's place in another style."""

    words: list[int]
    weights: list[float]
    shortfall: float  # how much less the other style uses this whole family of words, 0 to 1


class Markers:
    """Word counts by style and author, over the training split."""

    def __init__(
        self, profile: Profile, train: Sequence[Example], vectors: NDArray[np.float32]
    ) -> None:
        self._vocabulary, self._vectors = profile.vocabulary, vectors
        self._counts: dict[tuple[str | None, str], Counter[str]] = defaultdict(Counter)
        for post in train:
            self._counts[None, post.style].update(post.tokens)
            if post.user is not None:
                self._counts[post.user, post.style].update(post.tokens)
        self._totals = {key: counts.total() for key, counts in self._counts.items()}
        forms = self._vocabulary.forms
        uses = {s: np.array([self._counts[None, s][w] for w in forms]) for s in profile.styles}
        self._rates = {style: uses[style] / self._totals[None, style] for style in uses}
        self._is_plain = np.array([form in profile.plain_words for form in forms])
        self._is_usual = self._is_plain & (sum(uses.values()) >= _FEWEST_USES)
        is_tag = np.array([is_hashtag(form) for form in forms])
        self._tag_rates = {style: rates[is_tag].sum() for style, rates in self._rates.items()}
        self.excess = cache(self._excess)
        self.swap = cache(self._swap)

    def _excess(self, user: str | None, style: str, other: str) -> dict[str, float]:
        """For each marker of `user` in `style`, the share of its uses that `other` would lack.

        An author is compared with themself in the other style, so that their topics cancel.
        """
        excess = dict(self.excess(None, style, other)) if user is not None else {}
        own, total = self._counts[user, style], self._totals[user, style]
        elsewhere = self._counts.get((user, other), self._counts[None, other])
        their_total = self._totals.get((user, other), self._totals[None, other])
        for word, number in zip(own, self._vocabulary.encode(own), strict=True):
            if not self._is_plain[number]:
                continue
            share = _share_lacking(own[word], total, elsewhere[word], their_total)
            if number < len(SPECIALS) + _COMMON:
                everyone = self._counts[None, other][word], self._totals[None, other]
                share = max(share, _share_lacking(own[word], total, *everyone))
            if is_hashtag(word):  # each is rare, but as a kind they mark a platform
                share = max(share, 1 - self._tag_rates[other] / self._tag_rates[style])
            if share > excess.get(word, 0):
                excess[word] = share
        return excess

    def _swap(self, word: str, style: str, other: str) -> Swap:
        """The word's family: its nearest neighbours by context, or itself without its #."""
        number = self._vocabulary.encode([word])[0]
        if is_hashtag(word):
            twin = self._vocabulary.hashtag_twin(word)
            return Swap(self._vocabulary.encode([twin] if twin else []), [1.0] * bool(twin), 1.0)
        similarity = self._vectors @ self._vectors[number] * self._is_usual
        similarity[number] = 0
        nearest = np.argsort(-similarity)[:_NEIGHBOURS]
        floor = max(_LEAST_SIMILARITY, _OF_THE_BEST * similarity[nearest[0]])
        family = nearest[similarity[nearest] >= floor] if self._is_usual[number] else nearest[:0]
        here, there = (self._rates[s][[number, *family]].sum() for s in (style, other))
        leaning = self._rates[other][family] / (self._rates[style][family] + 1e-9)
        weights = similarity[family] ** 12 * leaning.clip(1, _MOST_LEANING)
        return Swap(family.tolist(), weights.tolist(), max(0, 1 - there / here))


def _share_lacking(uses: int, total: int, other_uses: int, other_total: int) -> float:
    """1 - other rate / own rate, or 0 where chance could explain the gap."""
    rate, other_rate = uses / total, other_uses / other_total
    pooled = (uses + other_uses) / (total + other_total)
    error = (pooled * (1 / total + 1 / other_total)) ** 0.5
    return 1 - other_rate / rate if uses > 3 and rate - other_rate > _SIGNIFICANT * error else 0.0
