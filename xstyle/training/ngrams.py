"""Counting n-grams, and the one trigram language model that the systems use.

The perplexity judge has a model of its own in `metrics/`, as a judge never guides a system.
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
ORDER = 3
_PRIOR = 10.0  # occurrences of a context that weigh as much as the next shorter context
_BITS = 21  # of an n-gram's key, for each word
_HASH = 0x5851F42D4C957F2D  # odd, so that products wrap around without losing bits
_MIXER = 1_000_003


class ResizableBuffers(nn.Module):
    """Tables that are counted and saved with the weights. They take the size of what is loaded."""

    def __init__(self, *names: str) -> None:
        super().__init__()
        for name in names:
            self.register_buffer(name, torch.zeros(0))

    def fill(self, **tables: Tensor) -> None:
        """Replace the tables, and forget whatever was computed from them."""
        for name, table in tables.items():
            setattr(self, name, table.to(getattr(self, name).device).contiguous())
        for name in list(vars(self)):
            if isinstance(getattr(type(self), name, None), cached_property):
                delattr(self, name)

    def _load_from_state_dict(self, state_dict: Any, prefix: str, *args: Any) -> None:
        self.fill(**{name: torch.empty_like(state_dict[prefix + name]) for name in self._buffers})
        super()._load_from_state_dict(state_dict, prefix, *args)


class TrigramModel(ResizableBuffers):
    """A trigram model of each of K styles. With n for a count, and c for a context of words:

    p(w) = (n(w) + 0.5) / (n() + 1),    p(w | c) = (n(c w) + 10 p(w | shorter c)) / (n(c) + 10)
    """

    keys: Tensor  # (G,), sorted
    counts: Tensor  # (G, K)

    def __init__(self, tables: Sequence[str] = ("keys", "counts")) -> None:
        super().__init__(*tables)

    def learn(self, corpus: Corpus) -> None:
        keys, counts = keyed(*count_ngrams(corpus, ORDER))
        self.fill(keys=torch.from_numpy(keys), counts=torch.from_numpy(counts))

    def log_likelihoods(self, posts: Sequence[Ids]) -> Floats:
        """Each post's log p under each style's model: (N, K)."""
        words = joined(posts)
        return _sum_by_post(np.log(self._probabilities(words)[1][:, :-1]), words)

    def word_scores(self, post: Ids, style: int) -> tuple[Floats, Floats]:
        """Each word's log-odds of another style against this one, and its -log p in all."""
        logs = np.log(self._probabilities(joined([post]))[0][1:-1])
        return np.delete(logs[:, :-1], style, axis=1).max(axis=1) - logs[:, style], -logs[:, -1]

    def disfluency(self, sources: Sequence[Ids], outputs: Sequence[Ids]) -> Floats:
        """How much less likely each output's words are in their context than alone: (N,).

        Only trigrams that the source lacks count, and none counts less than 0. So neither adding
        a stock phrase nor dropping a rare word makes an output more fluent.
        """
        words = joined(outputs)
        alone, in_context = self._probabilities(words)
        is_new = ~np.isin(_trigram_hashes(words), _trigram_hashes(joined(sources)))
        return _sum_by_post(np.log(alone[:, -1] / in_context[:, -1]).clip(min=0) * is_new, words)

    @cached_property
    def table(self) -> tuple[NDArray[np.int64], NDArray[np.int32]]:
        """The sorted keys and their counts, as `keyed` gives them."""
        return self.keys.cpu().numpy(), self.counts.cpu().numpy()

    def _probabilities(self, words: NDArray[np.int64]) -> tuple[Floats, Floats]:
        """Each word's probability alone, and after its context: by style, then in all together."""
        counts, totals = self._counts(words), self._counts(np.zeros(1, np.int64))
        alone = in_context = (counts + 0.5) / (totals + 1)
        keys, is_whole = words, np.ones(len(words), dtype=bool)
        for back in range(1, ORDER):
            is_whole = np.roll(is_whole, 1) & (words != START)
            keys = (keys << _BITS) + np.roll(words, back)
            context_counts, counts = np.roll(counts, 1, axis=0), self._counts(keys)
            longer = (counts + _PRIOR * in_context) / (context_counts + _PRIOR)
            in_context = np.where(is_whole[:, None], longer, in_context)
        return alone, in_context

    def _counts(self, keys: NDArray[np.int64]) -> NDArray[np.int32]:
        counts = look_up(*self.table, keys)
        return np.column_stack([counts, counts.sum(axis=1)])


def ngrams(words: Sequence[Word], longest: int) -> Iterator[tuple[Word, ...]]:
    """Every n-gram of 1 to `longest` words, shortest first."""
    shifted = [words[start:] for start in range(longest)]
    return chain.from_iterable(zip(*shifted[: n + 1], strict=False) for n in range(longest))


def joined(posts: Sequence[Ids]) -> NDArray[np.int64]:
    """All posts in one array, each between a start and an end token."""
    return np.fromiter((word for post in posts for word in (START, *post, END)), dtype=np.int64)


def count_ngrams(corpus: Corpus, longest: int) -> tuple[NDArray[np.int32], NDArray[np.int32]]:
    """The n-grams seen twice or more, padded (G, longest), and their counts by style (G, K)."""
    streams = [joined(posts) for posts in corpus]
    styles = np.repeat(np.arange(len(streams)), list(map(len, streams)))
    stream = np.concatenate([*streams, [START]])
    starts, keys = np.arange(len(styles)), np.zeros(len(styles), dtype=np.int64)
    grams, counts = [], []
    for size in range(1, longest + 1):
        keys = keys * _HASH + stream[starts + size - 1]
        distinct, which, totals = np.unique(keys, return_inverse=True, return_counts=True)
        cells = which * len(streams) + styles[starts]
        table = np.bincount(cells, minlength=len(distinct) * len(streams))
        counts.append(table.reshape(-1, len(streams))[totals > 1])
        example = np.empty_like(distinct)
        example[which] = starts
        words = stream[example[totals > 1, None] + np.arange(size)]
        grams.append(np.pad(words, ((0, 0), (0, longest - size))))
        # An n-gram grows only within its post, and only if it was seen twice itself.
        grows = (totals[which] > 1) & (stream[starts + size] != START)
        starts, keys = starts[grows], keys[grows]
    return np.concatenate(grams).astype(np.int32), np.concatenate(counts).astype(np.int32)


def keyed(
    grams: NDArray[np.int32], counts: NDArray[np.int32]
) -> tuple[NDArray[np.int64], NDArray[np.int32]]:
    """The result of `count_ngrams`, sorted by one number for each n-gram. Key 0 has the totals."""
    keys = (grams.astype(np.int64) << (_BITS * np.arange(ORDER))).sum(axis=1)
    totals, order = counts[grams[:, 1] == 0].sum(axis=0), keys.argsort()
    return np.append(0, keys[order]), np.vstack([totals, counts[order]]).astype(np.int32)


def look_up(keys: NDArray[np.int64], values: np.ndarray, wanted: NDArray[np.int64]) -> np.ndarray:
    """The values, or rows of them, of the `wanted` among sorted `keys`. A missing one has 0."""
    if not len(keys):
        return np.zeros((len(wanted), *values.shape[1:]))
    rows = np.minimum(keys.searchsorted(wanted), len(keys) - 1)
    return (values[rows].T * (keys[rows] == wanted)).T


def _trigram_hashes(words: NDArray[np.int64]) -> NDArray[np.int64]:
    """A hash of each word with the two before it, and with the number of its post."""
    before = np.roll(words, 1)
    keys = np.cumsum(words == START)
    for part in (words, before, np.roll(words, 2) * (before != START)):
        keys = keys * _MIXER + part
    return keys


def _sum_by_post(values: Floats, words: NDArray[np.int64]) -> Floats:
    """Add up each post's values, except its start token's."""
    starts = np.flatnonzero(words == START)
    return np.add.reduceat(values, starts) - values[starts]
