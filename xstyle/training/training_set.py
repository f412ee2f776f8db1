"""The training split as a method sees it: batches of posts with their histories, and input noise.

Word vectors from co-occurrence counts are here too, as embeddings start from them.
"""

from collections import defaultdict
from collections.abc import Sequence
from functools import cached_property
from random import Random

import numpy as np
import torch
from numpy.typing import NDArray
from scipy import sparse
from sklearn.preprocessing import normalize
from sklearn.utils.extmath import randomized_svd
from torch import Tensor

from xstyle.corpus.dataset import Dataset
from xstyle.corpus.examples import END, SPECIALS, START, Example, is_hashtag
from xstyle.settings import Settings
from xstyle.text.tokens import has_link
from xstyle.training.generator import Item, Tokens
from xstyle.training.ngrams import joined
from xstyle.training.profile import Profile, by_style, evenly_spaced

_ANYWHERE = 1  # added to a context's count, for words drawn from anywhere in the posts
_PAIR = 2**31  # two ids in one number


_SAMPLE = 150000  # posts
_BUCKETS = 3
_CONTEXT_WORDS = 3000
_PRIOR_COUNT = 3.0
_OFFSETS = {-2: 0.5, -1: 1.0, 1: 1.0, 2: 0.5}  # place beside the word -> weight


class TrainingSet:
    """Holds training posts only: no dev or test post, and none of a planted corpus's truth."""

    def __init__(
        self, dataset: Dataset, profile: Profile, settings: Settings, history_posts: int
    ) -> None:
        self.posts, self.profile, self.settings = dataset.train, profile, settings
        self.histories, self._history_posts = dataset.histories, history_posts
        runs: dict[tuple[str, object], list[Example]] = defaultdict(list)
        for post in sorted(self.posts, key=lambda post: post.start):
            runs[post.style, post.id if post.user is None else (post.user,)].append(post)
        self._places: dict[str, list[tuple[list[Example], int]]] = defaultdict(list)
        for (style, _), timeline in runs.items():
            self._places[style] += [(timeline, place) for place in range(len(timeline))]

    @property
    def sample(self) -> Sequence[Example]:
        """Enough posts to count words in."""
        return evenly_spaced(self.posts, _SAMPLE)

    @cached_property
    def stream(self) -> NDArray[np.int64]:
        """The sample's ids in one array, which says nothing of styles or authors."""
        return joined([self.profile.vocabulary.encode(post.tokens) for post in self.sample])

    @cached_property
    def word_vectors(self) -> NDArray[np.float32]:
        """For the rivals and the `+` systems. The papers' models get no mark for hashtags."""
        vocabulary = self.profile.vocabulary
        vectors = context_vectors(self.stream, len(vocabulary), self.settings.model.width)
        # The last feature marks hashtags, most of which are too rare for counts to show it.
        vectors[:, -1] = [0.5 * is_hashtag(form) for form in vocabulary.forms]
        return vectors / np.linalg.norm(vectors, axis=1, keepdims=True).clip(min=1e-6)

    @cached_property
    def word_noise(self) -> "WordNoise":
        aids = self.settings.aids
        return WordNoise(self.stream, aids.noise, aids.writable_words * aids.pointer)

    def draw(self, count: int, rng: Random) -> list[Example]:
        """Posts of every style in turn, in short runs by one author, whose histories overlap."""
        styles = sorted(self._places)
        posts: list[Example] = []
        turn = rng.randrange(len(styles))
        while len(posts) < count:
            timeline, place = rng.choice(self._places[styles[turn % len(styles)]])
            steps = range(min(self.settings.aids.author_run, len(timeline)))
            posts += [timeline[(place + step) % len(timeline)] for step in steps]
            turn += 1
        return posts[:count]

    def draw_bucket(self, count: int, rng: Random) -> list[Example]:
        """Posts of about one length, so that little of a batch is padding."""
        posts = sorted(self.draw(_BUCKETS * count, rng), key=lambda post: len(post.tokens))
        return posts[count * rng.randrange(_BUCKETS) :][:count]

    def real_targets(
        self, items: Sequence[Item], batch: Sequence[Example], rng: Random
    ) -> list[Example]:
        """For each item, a real post in its target style: one of the batch, if that has any."""
        in_batch, found = by_style(batch, self.profile.styles), []
        for item in items:
            style = self.profile.styles[item.style]
            timeline, place = rng.choice(self._places[style])
            found.append(rng.choice(in_batch[style] or [timeline[place]]))
        return found

    def own_styles(self, posts: Sequence[Example]) -> list[int]:
        return [self.profile.style_number(post.style) for post in posts]

    def other_style(self, post: Example, rng: Random) -> str:
        return rng.choice([style for style in self.profile.styles if style != post.style])

    def item(self, source: Tokens, post: Example, style: str) -> Item:
        """Ask for `source` in `style`, with what the post's author had written there before it."""
        number, history = self.profile.style_number(style), self._history(post, style)
        return Item(source, number, history, has_link(post.text))

    def in_own_style(self, post: Example) -> Item:
        return self.item(post.tokens, post, post.style)

    def in_other_style(self, post: Example, rng: Random) -> Item:
        return self.item(post.tokens, post, self.other_style(post, rng))

    def cycle_batch(
        self, rewrites: Sequence[Tokens], posts: Sequence[Example]
    ) -> tuple[list[Item], list[Tokens]]:
        """The inputs and targets of a cycle loss, which turns each rewrite back into its post."""
        pairs = zip(rewrites, posts, strict=True)
        items = [self.item(rewrite, post, post.style) for rewrite, post in pairs]
        return items, [post.tokens for post in posts]

    def _history(self, post: Example, style: str) -> tuple[Tokens, ...]:
        limit, authors = self._history_posts, self.histories.authors(style)
        if not limit or post.user is None or not authors:
            return ()
        if self.histories.has(post.user, style):
            earlier = self.histories.of(post.user, style, limit, before=post.start)
        else:  # authors are not linked across styles, so take another author's history
            earlier = self.histories.of(Random(post.user).choice(authors), style, limit)
        return tuple(example.tokens for example in earlier)


class WordNoise:
    """Replace a share of the words, each by one that the posts have between the same neighbours.

    A model that can trust its input only learns to copy. Once "very" may have been "really", it
    must learn to choose between them, and only the style and the history tell it how.
    Only the `commonest` words are replaced, as the decoder can write no others; 0 means all.
    """

    def __init__(self, stream: NDArray[np.int64], share: float, commonest: int) -> None:
        words = torch.from_numpy(stream)
        is_word = words > END
        self._contexts, order = (words.roll(1) * _PAIR + words.roll(-1))[is_word].sort(stable=True)
        self._words, self._share = words[is_word][order], share
        self._limit = len(SPECIALS) + (commonest or _PAIR)

    def __call__(self, ids: Tensor) -> Tensor:
        """A noisy copy of padded ids (B, T), by torch's random numbers."""
        clean = ids.cpu()
        before = torch.nn.functional.pad(clean[:, :-1], (1, 0), value=START)
        contexts = before * _PAIR + clean.roll(-1, dims=1)
        first = torch.searchsorted(self._contexts, contexts)
        counts = torch.searchsorted(self._contexts, contexts, right=True) - first
        drawn = (torch.rand(clean.shape) * (counts + _ANYWHERE)).long()
        places = torch.where(
            drawn < counts, first + drawn, torch.randint_like(clean, len(self._words))
        )
        is_writable = (clean >= len(SPECIALS)) & (clean < self._limit)
        is_replaced = is_writable & (torch.rand(clean.shape) < self._share)
        return torch.where(is_replaced, self._words[places], clean).to(ids.device)


def context_vectors(stream: NDArray[np.int64], words: int, width: int) -> NDArray[np.float32]:
    """Unit vectors (V, width) that are alike for words used in the same contexts.

    They are an SVD of each word's positive pointwise mutual information with nearby words.
    """
    blocks = []
    for offset, weight in _OFFSETS.items():
        counts = _pair_counts(stream, offset, words)[:, :_CONTEXT_WORDS].tocoo()
        rows, columns = np.asarray(counts.sum(axis=1))[:, 0], np.asarray(counts.sum(axis=0))[0]
        smoothed = columns**0.75 / (columns**0.75).sum()  # or rare contexts would dominate
        information = np.log(counts.data / (rows[counts.row] * smoothed[counts.col]))
        confidence = counts.data / (counts.data + 1)
        counts.data = (weight * confidence * information.clip(min=0)).astype(np.float32)
        blocks.append(counts)
    matrix = normalize(sparse.hstack(blocks).tocsr())
    left, strengths, _ = randomized_svd(matrix, min(width, words), n_iter=3, random_state=0)
    vectors = np.zeros((words, width), dtype=np.float32)
    vectors[:, : len(strengths)] = left * np.sqrt(strengths)
    return normalize(vectors)


def style_log_ratios(counts: NDArray[np.int64]) -> NDArray[np.float64]:
    """From each word's count in each style (V, K), its log rate there less their mean."""
    smoothed = counts + _PRIOR_COUNT
    rates = np.log(smoothed / smoothed.sum(axis=0))
    return rates - rates.mean(axis=1, keepdims=True)


def _pair_counts(stream: NDArray[np.int64], offset: int, words: int) -> sparse.csr_matrix:
    """How often the row's word has the column's word `offset` places on."""
    ones = np.ones(len(stream), dtype=np.float32)
    return sparse.csr_matrix((ones, (stream, np.roll(stream, -offset))), shape=(words, words))
