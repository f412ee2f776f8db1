"""Noise that roughly puts a post in another style, so that undoing it teaches transfer."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from itertools import pairwise
from random import Random
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from xstyle.corpus.examples import Example
from xstyle.corpus.tokens import SENTENCE_END
from xstyle.corpus.vocabulary import END, START, is_hashtag
from xstyle.systems.generator import Tokens
from xstyle.systems.markers import Markers
from xstyle.systems.profile import Profile

_LONGER = 1.3  # one style's usual length over another's, from which length is part of the style
_SAMPLE = 60000


class Bigrams:
    """An interpolated bigram model of one style, to see which word fits a gap."""

    def __init__(self, posts: Sequence[Sequence[int]]) -> None:
        self._pairs = Counter(pair for post in posts for pair in pairwise((START, *post, END)))
        self._singles = Counter(word for post in posts for word in (START, *post, END))
        self._total = self._singles.total()

    def __call__(self, before: int, word: int) -> float:
        prior = (self._singles[word] + 0.1) / self._total
        return (self._pairs[before, word] + 10 * prior) / (self._singles[before] + 10)


class Cut(NamedTuple):
    """A marker that noise removed, and its neighbours."""

    before: int
    word: str
    after: int


class StyleNoise:
    """Swap or remove a post's markers, borrow the other style's, and match its length.

    Every rate comes from the training split's counts. Names, numbers and mentions are
    never touched. An author's habit is swapped for anyone's, so that only the author's
    history can tell what to restore.
    """

    def __init__(
        self, profile: Profile, train: Sequence[Example], vectors: NDArray[np.float32]
    ) -> None:
        self._profile, self._vocabulary = profile, profile.vocabulary
        self.markers = Markers(profile, train, vectors)
        self._donors: dict[tuple[str | None, str], list[Example]] = defaultdict(list)
        for post in train:
            for user in {None, post.user}:
                self._donors[user, post.style].append(post)
        self._bigrams = {}
        for style in profile.styles:
            posts = self._donors[None, style]
            sample = posts[:: 1 + len(posts) // _SAMPLE]
            self._bigrams[style] = Bigrams([self._vocabulary.encode(p.tokens) for p in sample])

    def __call__(self, post: Example, other: str, chance: Random) -> Tokens:
        """The post as it might have been written in the style `other`."""
        anyone = self._donors[None, other]
        tokens, _ = self._reworded(post, other, chance)
        _, borrowed = self._reworded(chance.choice(anyone), post.style, chance)
        tokens = self._with_markers(tokens, borrowed, chance)
        ratio = self._profile.usual_length[other] / self._profile.usual_length[post.style]
        donor = chance.choice(self._donors.get((post.user, other), anyone)).tokens
        if ratio > _LONGER:
            tokens = _lengthened(tokens, donor, chance)
        elif ratio < 1 / _LONGER:
            tokens = _shortened(tokens, len(donor), chance)
        return tuple(tokens) or post.tokens

    def _reworded(self, post: Example, other: str, chance: Random) -> tuple[list[str], list[Cut]]:
        excess, fits = self.markers.excess(post.user, post.style, other), self._bigrams[other]
        ids = [START, *self._vocabulary.encode(post.tokens), END]
        tokens, cuts = [], []
        for place, word in enumerate(post.tokens):
            if word not in excess or chance.random() >= excess[word]:
                tokens.append(word)
                continue
            before, after = ids[place], ids[place + 2]
            swap = self.markers.swap(word, post.style, other)
            is_label = is_hashtag(word) and _stands_apart(post.tokens, place)
            if is_label or (
                not is_hashtag(word) and chance.random() * excess[word] < swap.shortfall
            ):
                # Remove only what the sentence can do without.
                if is_label or fits(before, after) > 3 * fits(before, ids[place + 1]) * fits(
                    ids[place + 1], after
                ):
                    cuts.append(Cut(before, word, END if is_label and place else after))
                    continue
                tokens.append(word)
            elif swap.words:
                weights = [
                    weight * fits(before, rival) * fits(rival, after)
                    for rival, weight in zip(swap.words, swap.weights, strict=True)
                ]
                tokens.append(self._vocabulary.forms[chance.choices(swap.words, weights)[0]])
            else:
                tokens.append(word)
        return tokens, cuts

    def _with_markers(self, tokens: list[str], cuts: Sequence[Cut], chance: Random) -> list[str]:
        """Put another post's removed markers wherever this post has the same neighbours."""
        for cut in cuts:
            gaps = list(pairwise([START, *self._vocabulary.encode(tokens), END]))
            places = [
                place
                for place, gap in enumerate(gaps)
                if gap == (cut.before, cut.after)
                or gap[0] == cut.before == START
                or gap[1] == cut.after == END
            ]
            if places:
                tokens.insert(chance.choice(places), cut.word)
        return tokens


def _stands_apart(tokens: Tokens, place: int) -> bool:
    """Whether a hashtag labels the post from its end, rather than serving as a word in it."""
    return all(map(is_hashtag, tokens[place:]))


def _sentences(tokens: Sequence[str]) -> list[list[str]]:
    sentences: list[list[str]] = [[]]
    for before, token in pairwise(["", *tokens]):
        is_trailer = token in '"”)' or is_hashtag(token)
        has_ended = any(SENTENCE_END.fullmatch(last) for last in sentences[-1][-2:])
        is_closed = SENTENCE_END.fullmatch(before) or (before in '"”)' and has_ended)
        if is_closed and not is_trailer and len(sentences[-1]) > 3:
            sentences.append([])
        sentences[-1].append(token)
    return sentences


def _lengthened(tokens: list[str], donor: Tokens, chance: Random) -> list[str]:
    """Let the post take the place of one of the donor's sentences, usually the first."""
    sentences = _sentences(donor)
    place = 0 if chance.random() < 0.85 else chance.randrange(len(sentences))
    if place + 1 < len(sentences) and tokens and not SENTENCE_END.fullmatch(tokens[-1]):
        tokens = tokens[: -1 if tokens[-1] == ":" else None] + sentences[place][-1:]
    sentences[place] = tokens
    return [token for sentence in sentences for token in sentence]


def _shortened(tokens: list[str], length: int, chance: Random) -> list[str]:
    """Keep a run of sentences, usually from the start, that comes near `length`."""
    sentences = _sentences(tokens)
    first = 0 if chance.random() < 0.85 else chance.randrange(len(sentences))
    kept = sentences[first]
    for sentence in sentences[first + 1 :]:
        if len(kept) + len(sentence) > _LONGER * length:
            break
        kept += sentence
    return kept
