"""The training split as a method sees it: random posts with their histories."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property
from itertools import chain
from random import Random

import numpy as np
from numpy.typing import NDArray

from xstyle.corpus.dataset import Dataset
from xstyle.corpus.examples import Example
from xstyle.corpus.tokens import MENTION, has_link
from xstyle.corpus.vocabulary import is_hashtag
from xstyle.settings import Settings
from xstyle.systems.bigrams import Bigrams
from xstyle.systems.contexts import context_vectors, frame_vectors, leanings
from xstyle.systems.endings import Endings
from xstyle.systems.generator import Item, Tokens
from xstyle.systems.markers import Markers
from xstyle.systems.ngrams import joined
from xstyle.systems.noise import StyleNoise
from xstyle.systems.profile import Profile
from xstyle.systems.proposals import Proposals
from xstyle.systems.sentences import sentence_ends
from xstyle.systems.shelves import by_style, evenly_spaced
from xstyle.systems.spans import SpanNoise

_SAMPLE = 150000
_LENGTH_BANDS = 3
_PEERS = 8


class Lessons:
    """Holds training posts only: no dev or test post, and none of a planted corpus's truth."""

    def __init__(
        self, dataset: Dataset, profile: Profile, settings: Settings, history_posts: int
    ) -> None:
        self.posts, self.profile = dataset.train, profile
        self._settings, self._history_posts = settings, history_posts
        self._histories = dataset.histories
        self._twins: dict[str, Example] = {}
        for places in dataset.pairs:
            one, other = (self.posts[place] for place in places)
            if MENTION not in one.tokens + other.tokens:  # no rewrite may turn one into a name
                self._twins |= {one.id: other, other.id: one}
        runs: dict[tuple[str, object], list[Example]] = defaultdict(list)
        for post in sorted(self.posts, key=lambda post: post.start):
            runs[post.style, post.id if post.user is None else (post.user,)].append(post)
        self._places: dict[str, list[tuple[list[Example], int]]] = defaultdict(list)
        for (style, _), timeline in runs.items():
            self._places[style] += [(timeline, place) for place in range(len(timeline))]

    @cached_property
    def word_vectors(self) -> NDArray[np.float32]:
        vocabulary = self.profile.vocabulary
        vectors = context_vectors(self._stream, len(vocabulary), self._settings.model.width)
        # The weakest direction gives way to a mark for hashtags, most too rare to show their kind.
        vectors[:, -1] = [0.5 * is_hashtag(form) for form in vocabulary.forms]
        return vectors / np.linalg.norm(vectors, axis=1, keepdims=True).clip(min=1e-6)

    @cached_property
    def leaning_vectors(self) -> NDArray[np.float32]:
        """`word_vectors`, whose last directions tell how far a word leans to each style."""
        size, vectors = len(self.profile.vocabulary), self.word_vectors.copy()
        words = (list(chain.from_iterable(posts)) for posts in self._sample_ids().values())
        uses = np.column_stack([np.bincount(own, minlength=size) for own in words])
        count = min(uses.shape[1], vectors.shape[1] // 2)
        vectors[:, -count:] = 0.3 * leanings(uses)[:, :count]
        return vectors

    @cached_property
    def markers(self) -> Markers:
        frames = frame_vectors(self._stream, len(self.profile.vocabulary))
        return Markers(self.profile, self.posts, frames)

    @cached_property
    def noise(self) -> StyleNoise:
        return StyleNoise(self.profile, self.posts, self.markers, self._bigrams)

    @cached_property
    def span_noise(self) -> SpanNoise:
        return SpanNoise(self.profile, self._sample, self.word_vectors)

    @cached_property
    def proposals(self) -> Proposals:
        endings = Endings(self.profile, self.posts)
        return Proposals(self.profile, self.markers, endings, self._bigrams)

    @cached_property
    def _bigrams(self) -> dict[str, Bigrams]:
        return {style: Bigrams(posts) for style, posts in self._sample_ids().items()}

    @property
    def _sample(self) -> Sequence[Example]:
        return evenly_spaced(self.posts, _SAMPLE)

    def _sample_ids(self) -> dict[str, list[list[int]]]:
        encode = self.profile.vocabulary.encode
        shelves = by_style(self._sample, self.profile.styles)
        return {style: [encode(post.tokens) for post in own] for style, own in shelves.items()}

    @cached_property
    def _stream(self) -> NDArray[np.int64]:
        return joined([self.profile.vocabulary.encode(post.tokens) for post in self._sample])

    def draw(self, count: int, chance: Random) -> list[Example]:
        """Posts of every style in turn, in short runs by one author, whose histories overlap."""
        styles = sorted(self._places)
        posts: list[Example] = []
        turn = chance.randrange(len(styles))
        while len(posts) < count:
            timeline, place = chance.choice(self._places[styles[turn % len(styles)]])
            steps = range(min(self._settings.aids.author_run, len(timeline)))
            posts += [timeline[(place + step) % len(timeline)] for step in steps]
            turn += 1
        return posts[:count]

    def draw_alike(self, count: int, chance: Random) -> list[Example]:
        """Posts of about one length, so that little of a batch is padding."""
        posts = sorted(self.draw(_LENGTH_BANDS * count, chance), key=lambda post: len(post.tokens))
        return posts[count * chance.randrange(_LENGTH_BANDS) :][:count]

    def draw_batch(self, count: int, chance: Random) -> list[Example]:
        """Runs by one author or, where span noise works on sentences, posts of one length."""
        return (self.draw_alike if self._settings.aids.spans else self.draw)(count, chance)

    def peers(self, items: Sequence[Item], chance: Random) -> list[Example]:
        """For each item a post in the style asked for: of a few drawn, the nearest in length."""
        peers = []
        for item in items:
            drawn = chance.choices(self._places[self.profile.styles[item.style]], k=_PEERS)
            posts = [timeline[place] for timeline, place in drawn]
            gaps = [abs(len(post.tokens) - len(item.source)) for post in posts]
            peers.append(posts[gaps.index(min(gaps))])
        return peers

    def own_styles(self, posts: Sequence[Example]) -> list[int]:
        return [self.profile.style_number(post.style) for post in posts]

    def other_style(self, post: Example, chance: Random) -> str:
        return chance.choice([style for style in self.profile.styles if style != post.style])

    def item(self, source: Tokens, post: Example, style: str) -> Item:
        """Ask for `source` in `style`, with what the post's author had written there before it."""
        number, history = self.profile.style_number(style), self._history(post, style)
        return Item(source, number, history, has_link(post.text))

    def outward(self, post: Example, chance: Random) -> Item:
        """Ask for the post in another style."""
        return self.item(post.tokens, post, self.other_style(post, chance))

    def way_back(
        self, rewrites: Sequence[Tokens], posts: Sequence[Example]
    ) -> tuple[list[Item], list[Tokens]]:
        """Ask for each rewrite in its post's own style. The right answers are the posts."""
        pairs = zip(rewrites, posts, strict=True)
        items = [self.item(rewrite, post, post.style) for rewrite, post in pairs]
        return items, [post.tokens for post in posts]

    def any_voice(self, post: Example, chance: Random) -> Example:
        """The post, at times as if by another author, so that the source cannot tell the voice."""
        if chance.random() < 1 - self._settings.aids.other_voices:
            return post
        other = chance.choice(self.posts)
        return replace(post, user=other.user, start=other.start)

    def excerpt(self, post: Example, chance: Random) -> Tokens:
        """The post or, at times, its first sentences, so that length alone cannot give it away."""
        if chance.random() >= self._settings.aids.excerpts:
            return post.tokens
        shortest = min(self.profile.usual_length.values())
        ends = sentence_ends(post.tokens)
        return post.tokens[: next((end for end in ends if end > 0.6 * shortest), None)]

    def reconstruction(self, post: Example, chance: Random) -> tuple[Item, Tokens]:
        """An item and its right answer: the post from its cross-post, from noise, or as it is."""
        aids, source, answer = self._settings.aids, post.tokens, post.tokens
        if post.id in self._twins and chance.random() < aids.cross_posts:
            source = self._twins[post.id].tokens
        elif chance.random() < aids.style_noise:
            other = self.other_style(post, chance)
            if aids.spans:
                source = self.span_noise(post, other, chance)
            else:
                source, answer = self.noise(post, other, chance)
        return self.item(source, post, post.style), answer

    def _history(self, post: Example, style: str) -> tuple[Tokens, ...]:
        limit, authors = self._history_posts, self._histories.authors(style)
        if not limit or post.user is None or not authors:
            return ()
        if self._histories.has(post.user, style):
            earlier = self._histories.of(post.user, style, limit, before=post.start)
        else:  # authors are not linked across styles, so borrow a voice
            earlier = self._histories.of(Random(post.user).choice(authors), style, limit)
        return tuple(example.tokens for example in earlier)
