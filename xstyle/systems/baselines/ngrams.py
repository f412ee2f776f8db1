"""Tables counted from the training posts: style markers, and a language model of each style."""

import math
from collections import defaultdict
from collections.abc import Sequence
from functools import cached_property
from random import Random
from typing import Any, TypeVar

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor, nn

from xstyle.corpus.vocabulary import END, SPECIALS, START
from xstyle.systems.baselines.recurrent import Ids
from xstyle.systems.contexts import joined

Gram = tuple[int, ...]
Corpus = Sequence[Sequence[Ids]]  # posts, by style
Post = TypeVar("Post", bound=Sequence[object])  # tokens, or their ids
LONGEST_MARKER = 4
_LEAST_SALIENCE = 1.5
_MARKED_SHARE = 0.5  # of a style's posts: the threshold falls until so many hold a marker
_PROBED_POSTS = 2000
_MODEL_TOKENS = 600000  # of each style
_PRIOR = 10.0  # uses of a context that weigh as much as the next shorter context
_HASH = 0x5851F42D4C957F2D  # odd, so that products wrap around without losing bits


class Tables(nn.Module):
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


class MarkerTable(Tables):
    """The n-grams u that mark a style s (Li et al. 2018, Eq. 1):

        salience = (count_s(u) + 1) / (count_other(u) + 1) > threshold

    The other styles' counts are scaled to the size of s, so that size alone marks nothing.
    """

    grams: Tensor  # (M, 4), padded
    styles: Tensor  # (M,)
    salience: Tensor  # (M,)

    def __init__(self) -> None:
        super().__init__("grams", "styles", "salience")

    def learn(self, corpus: Corpus, threshold: float, most: int) -> None:
        """Keep each style's `most` salient markers. Subtle styles get a lower threshold."""
        grams, counts = count_ngrams(corpus, LONGEST_MARKER)
        is_words = ((grams == 0) | (grams >= len(SPECIALS))).all(axis=1)
        grams, counts = grams[is_words], counts[is_words]
        sizes = np.array([sum(map(len, posts)) for posts in corpus])
        others = (counts.sum(axis=1, keepdims=True) - counts) / (sizes.sum() - sizes)
        # Both sides shrink to the smaller one, so that no single use counts as several.
        common = np.minimum(sizes, sizes.sum() - sizes)
        salience = (counts / sizes * common + 1) / (others * common + 1)
        rows, styles = [], []
        for style, posts in enumerate(corpus):
            own = salience[:, style]
            best = np.argsort(-own, kind="stable")[:most]
            known = dict(zip(as_grams(grams[best]), own[best], strict=True))
            peaks = [
                max((known.get(gram, 0) for gram in _grams_of(post)), default=0)
                for post in posts[:: 1 + len(posts) // _PROBED_POSTS]
            ]
            bar = max(np.quantile(peaks, 1 - _MARKED_SHARE), _LEAST_SALIENCE)
            best = best[(own[best] > threshold) | (own[best] >= bar)]
            rows += best.tolist()
            styles += [style] * len(best)
        self.fill(
            grams=torch.from_numpy(grams[rows]),
            styles=torch.tensor(styles, dtype=torch.int32),
            salience=torch.from_numpy(salience[rows, styles]).float(),
        )

    def find(self, post: Ids, styles: Sequence[int]) -> list[range]:
        """Where the markers of `styles` stand: left to right, longest first."""
        spans, place, words, marked = [], 0, tuple(post), self._marked
        while place < len(words):
            for end in range(min(place + LONGEST_MARKER, len(words)), place, -1):
                if (found := marked.get(words[place:end])) and not found.isdisjoint(styles):
                    spans.append(range(place, end))
                    place = end - 1
                    break
            place += 1
        return spans

    def split(self, post: Ids, styles: Sequence[int]) -> tuple[list[int], list[Gram]]:
        """The content that is left, and the markers that were deleted."""
        spans = self.find(post, styles)
        return without(post, spans), [tuple(post[span.start : span.stop]) for span in spans]

    def similar(self, marker: Gram, style: int, chance: Random) -> Gram:
        """Another marker of the style, one word's change away. The same, if there is none."""
        shelves = self._by_gap
        groups = [shelves[style, gap] for gap in _gaps(marker) if (style, gap) in shelves]
        shorter = [marker[:place] + marker[place + 1 :] for place in range(len(marker))]
        groups.append([gram for gram in shorter if style in self._marked.get(gram, ())])
        others = [gram for group in groups for gram in group if gram != marker]
        return chance.choice(others or [marker])

    @cached_property
    def _marked(self) -> dict[Gram, set[int]]:
        marked = defaultdict(set)
        for gram, style in zip(as_grams(self.grams), self.styles.tolist(), strict=True):
            marked[gram].add(style)
        return dict(marked)

    @cached_property
    def _by_gap(self) -> dict[tuple[int, Gram], list[Gram]]:
        """The markers that fit a pattern in which 0 stands for any one word."""
        shelves = defaultdict(list)
        for gram, style in zip(as_grams(self.grams), self.styles.tolist(), strict=True):
            for place in range(len(gram)):
                shelves[style, (*gram[:place], 0, *gram[place + 1 :])].append(gram)
        return dict(shelves)


class StyleModels(Tables):
    """A trigram model of each style: p(w|c) = (count(c w) + a p(w|shorter c)) / (count(c) + a)."""

    grams: Tensor  # (G, 3), padded
    counts: Tensor  # (G, K)

    def __init__(self) -> None:
        super().__init__("grams", "counts")

    def learn(self, corpus: Corpus) -> None:
        grams, counts = count_ngrams([thinned(posts, _MODEL_TOKENS) for posts in corpus], 3)
        self.fill(grams=torch.from_numpy(grams), counts=torch.from_numpy(counts))

    def log_perplexity(self, post: Ids, style: int) -> float:
        counts, words, total = self._counts[style], (START, *post, END), 0.0
        for place in range(1, len(words)):
            chance = (counts.get(words[place : place + 1], 0) + 0.5) / (counts[()] + 1)
            for start in range(place - 1, max(place - 3, -1), -1):
                seen = counts.get(words[start : place + 1], 0)
                chance = (seen + _PRIOR * chance) / (counts.get(words[start:place], 0) + _PRIOR)
            total -= math.log(chance)
        return total / (len(words) - 1)

    @cached_property
    def _counts(self) -> list[dict[Gram, int]]:
        grams, totals = as_grams(self.grams), self.counts[self.grams[:, 1] == 0].sum(dim=0)
        return [
            {(): total, **dict(zip(grams, counts, strict=True))}
            for total, counts in zip(totals.tolist(), self.counts.T.tolist(), strict=True)
        ]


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


def as_grams(table: Tensor | NDArray[np.int32]) -> list[Gram]:
    return [tuple(filter(None, row)) for row in table.tolist()]


def thinned(posts: Sequence[Post], tokens: int) -> Sequence[Post]:
    """Evenly spaced posts that hold at most about `tokens`."""
    return posts[:: 1 + sum(map(len, posts)) // tokens]


def without(post: Sequence[Any], spans: Sequence[range]) -> list[Any]:
    gone = {place for span in spans for place in span}
    return [word for place, word in enumerate(post) if place not in gone]


def _grams_of(post: Ids) -> list[Gram]:
    sizes = range(1, LONGEST_MARKER + 1)
    return [tuple(post[place : place + size]) for place in range(len(post)) for size in sizes]


def _gaps(gram: Gram) -> list[Gram]:
    """The patterns that replace one word of `gram`, or add one."""
    changed = [(*gram[:place], 0, *gram[place + 1 :]) for place in range(len(gram))]
    return changed + [(*gram[:place], 0, *gram[place:]) for place in range(len(gram) + 1)]
