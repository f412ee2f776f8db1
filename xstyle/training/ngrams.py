"""Runs of neighbouring words: listing, counting and looking them up, and smoothing their counts.

Each style's runs of up to three words, by which `mssrnet+` tells a rough rewrite.
"""

from collections.abc import Iterator, Sequence
from functools import cached_property
from itertools import chain
from typing import Any, TypeVar

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor, nn

from xstyle.corpus.examples import END, START

Ids = Sequence[int]
Corpus = Sequence[Sequence[Ids]]  # posts, by style
Floats = NDArray[np.float64]
Word = TypeVar("Word")  # a token, or its id
_PRIOR = 10.0  # uses of a context that weigh as much as the next shorter context
_HASH = 0x5851F42D4C957F2D  # odd, so that products wrap around without losing bits


def ngrams(words: Sequence[Word], longest: int) -> Iterator[tuple[Word, ...]]:
    """Every run of 1 to `longest` words, shortest first."""
    shifted = [words[start:] for start in range(longest)]
    return chain.from_iterable(zip(*shifted[: n + 1], strict=False) for n in range(longest))


def joined(posts: Sequence[Ids]) -> NDArray[np.int64]:
    """All posts in one array, each between a start and an end mark."""
    return np.fromiter((word for post in posts for word in (START, *post, END)), dtype=np.int64)


def count_ngrams(corpus: Corpus, longest: int) -> tuple[NDArray[np.int32], NDArray[np.int32]]:
    """The n-grams seen twice or more, padded (G, longest), and their counts by style (G, K)."""
    streams = [joined(posts) for posts in corpus]
    styles = np.repeat(np.arange(len(streams)), list(map(len, streams)))
    stream = np.concatenate([*streams, [START]])
    places, keys = np.arange(len(styles)), np.zeros(len(styles), dtype=np.int64)
    grams, counts = [], []
    for size in range(1, longest + 1):
        keys = keys * _HASH + stream[places + size - 1]
        distinct, kinds, uses = np.unique(keys, return_inverse=True, return_counts=True)
        cells = kinds * len(streams) + styles[places]
        table = np.bincount(cells, minlength=len(distinct) * len(streams))
        counts.append(table.reshape(-1, len(streams))[uses > 1])
        example = np.empty_like(distinct)
        example[kinds] = places
        words = stream[example[uses > 1, None] + np.arange(size)]
        grams.append(np.pad(words, ((0, 0), (0, longest - size))))
        # An n-gram grows only within its post, and only if it was seen twice itself.
        grows = (uses[kinds] > 1) & (stream[places + size] != START)
        places, keys = places[grows], keys[grows]
    return np.concatenate(grams).astype(np.int32), np.concatenate(counts).astype(np.int32)


def look_up(keys: NDArray[np.int64], values: np.ndarray, wanted: NDArray[np.int64]) -> np.ndarray:
    """The values, or rows of them, of the `wanted` among sorted `keys`. A missing one has 0."""
    if not len(keys):
        return np.zeros((len(wanted), *values.shape[1:]))
    places = np.minimum(keys.searchsorted(wanted), len(keys) - 1)
    return (values[places].T * (keys[places] == wanted)).T


def chance_alone(uses: Any, total: Any) -> Any:
    """p(w), for numbers or arrays of them."""
    return (uses + 0.5) / (total + 1)


def chance_in_context(uses: Any, context_uses: Any, shorter: Any) -> Any:
    """p(w|c) = (count(c w) + a p(w|shorter c)) / (count(c) + a), for numbers or arrays of them."""
    return (uses + _PRIOR * shorter) / (context_uses + _PRIOR)


_ORDER = 3
_BITS = 21  # of a key, for each word
_MIXER = 1_000_003


class Buffers(nn.Module):
    """Buffers whose size depends on the corpus, so that they take the size of what is loaded."""

    def __init__(self, *names: str) -> None:
        super().__init__()
        for name in names:
            self.register_buffer(name, torch.zeros(0))

    def fill(self, **tables: Tensor) -> None:
        for name, table in tables.items():
            setattr(self, name, table.to(getattr(self, name).device).contiguous())
        for name, member in vars(type(self)).items():
            if isinstance(member, cached_property):
                vars(self).pop(name, None)

    def _load_from_state_dict(self, state_dict: Any, prefix: str, *args: Any) -> None:
        self.fill(**{name: torch.empty_like(state_dict[prefix + name]) for name in self._buffers})
        super()._load_from_state_dict(state_dict, prefix, *args)


class TrigramModel(Buffers):
    """How often each style uses each run of up to three words."""

    keys: torch.Tensor  # (G,), sorted
    counts: torch.Tensor  # (G, styles)

    def __init__(self) -> None:
        super().__init__("keys", "counts")

    def learn(self, corpus: Corpus) -> None:
        grams, counts = count_ngrams(corpus, _ORDER)
        keys = (grams.astype(np.int64) << (_BITS * np.arange(_ORDER))).sum(axis=1)
        totals = counts[grams[:, 1] == 0].sum(axis=0)  # under key 0, the run of no words
        order = keys.argsort()
        self.fill(
            keys=torch.from_numpy(np.append(0, keys[order])),
            counts=torch.from_numpy(np.vstack([totals, counts[order]]).astype(np.int32)),
        )

    def log_likelihoods(self, posts: Sequence[Sequence[int]]) -> Floats:
        """Each post's log p under each style's trigrams: (N, styles)."""
        words = joined(posts)
        return _sums(np.log(self._chances(words)[1][:, :-1]), words)

    def word_scores(self, post: Sequence[int], style: int) -> tuple[Floats, Floats]:
        """Each word's log-odds of another style against this one, and its -log p in all."""
        logs = np.log(self._chances(joined([post]))[0][1:-1])
        return np.delete(logs[:, :-1], style, axis=1).max(axis=1) - logs[:, style], -logs[:, -1]

    def disfluency(
        self, sources: Sequence[Sequence[int]], outputs: Sequence[Sequence[int]]
    ) -> Floats:
        """At the joins that each output adds to its source, how much less likely the words are
        there than anywhere. So neither a stock phrase nor dropping a rare word earns anything."""
        words = joined(outputs)
        alone, chances = self._chances(words)
        is_new = ~np.isin(_joins(words), _joins(joined(sources)))
        return _sums(np.log(alone[:, -1] / chances[:, -1]).clip(min=0) * is_new, words)

    def _chances(self, words: NDArray[np.int64]) -> tuple[Floats, Floats]:
        """Each word's probability alone, and after its context: by style, then in all together."""
        table, totals = self._find(words), self._find(np.zeros(1, np.int64))
        alone = chances = chance_alone(table, totals)
        keys, is_whole = words, np.ones(len(words), dtype=bool)
        for back in range(1, _ORDER):
            is_whole = np.roll(is_whole, 1) & (words != START)
            keys = (keys << _BITS) + np.roll(words, back)
            contexts, table = np.roll(table, 1, axis=0), self._find(keys)
            longer = chance_in_context(table, contexts, chances)
            chances = np.where(is_whole[:, None], longer, chances)
        return alone, chances

    def _find(self, wanted: NDArray[np.int64]) -> NDArray[np.int32]:
        counts = look_up(self.keys.cpu().numpy(), self.counts.cpu().numpy(), wanted)
        return np.column_stack([counts, counts.sum(axis=1)])


def _joins(words: NDArray[np.int64]) -> NDArray[np.int64]:
    """A key for each word, with the two before it and the number of its post."""
    before = np.roll(words, 1)
    keys = np.cumsum(words == START)
    for part in (words, before, np.roll(words, 2) * (before != START)):
        keys = keys * _MIXER + part
    return keys


def _sums(values: Floats, words: NDArray[np.int64]) -> Floats:
    """Add up each post's values, but for its start mark's."""
    starts = np.flatnonzero(words == START)
    return np.add.reduceat(values, starts) - values[starts]
