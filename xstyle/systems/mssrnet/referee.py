"""What `mssrnet+` asks of a rewrite, by counts from the training posts and by its own teacher."""

from collections import Counter
from collections.abc import Sequence
from itertools import chain

import numpy as np
import torch
from numpy.typing import NDArray

from xstyle.corpus.vocabulary import END, START
from xstyle.systems.baselines.ngrams import Corpus, Tables, count_ngrams
from xstyle.systems.generator import Tokens

Floats = NDArray[np.float64]
_ORDER = 3
_BITS = 21  # of a key, for each word
_PRIOR = 10.0  # uses of a context that weigh as much as the next shorter context


class WordCounts(Tables):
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

    def read(self, posts: Sequence[Sequence[int]]) -> tuple[Floats, Floats]:
        """Each post's log p under each style's trigrams (N, styles), and its roughness (N,).

        Roughness sums how much less likely words are after their context than anywhere: it
        grows with each join that the training posts avoid, and never rewards a stock phrase.
        """
        words = np.fromiter(chain.from_iterable((START, *post, END) for post in posts), np.int64)
        counts = self._find(words)
        table = np.column_stack([counts, counts.sum(axis=1)])  # the styles, then all together
        totals = self._find(np.zeros(1, np.int64))[0]
        alone = chances = (table + 0.5) / (np.append(totals, totals.sum()) + 1)
        keys, is_whole = words, np.ones(len(words), dtype=bool)
        for back in range(1, _ORDER):
            is_whole = np.roll(is_whole, 1) & (words != START)
            keys = (keys << _BITS) + np.roll(words, back)
            contexts, counts = np.roll(table, 1, axis=0), self._find(keys)
            table = np.column_stack([counts, counts.sum(axis=1)])
            longer = (table + _PRIOR * chances) / (contexts + _PRIOR)
            chances = np.where(is_whole[:, None], longer, chances)
        starts = np.flatnonzero(words == START)
        chances[starts] = alone[starts] = 1
        shortfalls = np.log(alone[:, -1] / chances[:, -1]).clip(min=0)
        return np.add.reduceat(np.log(chances[:, :-1]), starts), np.add.reduceat(shortfalls, starts)

    def _find(self, wanted: NDArray[np.int64]) -> NDArray[np.int32]:
        keys = self.keys.cpu().numpy()
        places = keys.searchsorted(wanted).clip(max=len(keys) - 1)
        return self.counts.cpu().numpy()[places] * (keys[places] == wanted)[:, None]


def content_lost(source: Tokens, output: Tokens) -> float:
    """Words, pairs and triples that only one side has, halved: about the words changed, thrice."""
    ours, theirs = _runs(source), _runs(output)
    return ((ours - theirs).total() + (theirs - ours).total()) / 2


def _runs(words: Tokens) -> Counter[Tokens]:
    return Counter(
        words[at : at + size] for size in (1, 2, 3) for at in range(len(words) - size + 1)
    )
