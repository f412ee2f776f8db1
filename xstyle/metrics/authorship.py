"""An authorship classifier that cannot see who or what is named."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from itertools import pairwise
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from xstyle.corpus.examples import Example, Tokens
from xstyle.corpus.names import learn_names
from xstyle.corpus.spelling import sample_pieces
from xstyle.corpus.tokens import Tokeniser
from xstyle.metrics.storage import load_judge, save_judge

RECIPE = "judge:naive-bayes|ngrams:2|masked:names,mentions,hashtags,numbers|min-authors:3"
_FEWEST_AUTHORS = 3  # a word that fewer use is as good as a name
_PRIOR = 2000  # features' worth of everyone's wording, added to each author's own


def mask(tokens: Tokens, names: frozenset[str]) -> list[str]:
    """Replace names, places, mentions, hashtags and numbers with a mark for their kind."""
    return [_mark(token, names) for token in tokens]


def _mark(token: str, names: frozenset[str]) -> str:
    if token[0] in "@#" and len(token) > 1:
        return "<mention>" if token[0] == "@" else "<hashtag>"
    if token in names or token.removesuffix("'s") in names:
        return "<name>"
    # `<3` is an emoticon, and 666 or 233 in Chinese posts is lost with the dates and districts.
    return "<number>" if token.lstrip("$£€¥")[:1].isdigit() else token


class AuthorshipJudge:
    """Naive Bayes over each author's training posts in each style, smoothed towards everyone's."""

    def __init__(self, folder: Path) -> None:
        header, arrays = load_judge(folder)
        self.names = frozenset(header["names"])
        self._places = {feature: place for place, feature in enumerate(header["features"])}
        self._voices = {tuple(voice): place for place, voice in enumerate(header["voices"])}
        self._keys, self._gains, self._costs = arrays["keys"], arrays["gains"], arrays["costs"]

    def scores(self, text: Tokens, style: str, authors: Sequence[str]) -> NDArray[np.float64]:
        """For each author, the log of how much likelier they are than anyone to write this."""
        features = _features(mask(text, self.names))
        known = [self._places[feature] for feature in features if feature in self._places]
        voices = np.array([self._voices[style, author] for author in authors])
        keys = voices[:, None] * len(self._places) + np.array(sorted(known), dtype=np.int64)
        found = np.searchsorted(self._keys, keys).clip(max=len(self._keys) - 1)
        gains = np.where(self._keys[found] == keys, self._gains[found], 0)
        return gains.sum(axis=1) - len(known) * self._costs[voices]


def train_authorship_judge(folder: Path, posts: Sequence[Example], tokeniser: Tokeniser) -> None:
    names = learn_names(posts, sample_pieces(posts, tokeniser), tokeniser)
    voices: dict[tuple[str, str], Counter[str]] = defaultdict(Counter)
    wording: dict[str, set[str]] = defaultdict(set)
    for post in posts:
        if post.user is not None:
            features = _features(mask(post.tokens, names))
            voices[post.style, post.user].update(features)
            wording[post.user].update(features)
    users = Counter(feature for features in wording.values() for feature in features)
    fewest = min(_FEWEST_AUTHORS, len(wording))
    shared = sorted(feature for feature, count in users.items() if count >= fewest)
    places = {feature: place for place, feature in enumerate(shared)}
    entries = [
        (voice, places[feature], count)
        for voice, counts in enumerate(voices.values())
        for feature, count in counts.items()
        if feature in places
    ]
    voice, feature, count = np.array(entries, dtype=np.int64).reshape(-1, 3).T
    style = np.unique([style for style, _ in voices], return_inverse=True)[1][voice]
    in_style = style * len(shared) + feature
    usual = np.bincount(in_style, count)[in_style] / np.bincount(style, count)[style]
    keys = voice * len(shared) + feature
    order = np.argsort(keys)
    arrays = {
        "keys": keys[order],
        "gains": np.log1p(count / (_PRIOR * usual))[order],
        "costs": np.log1p(np.bincount(voice, count, minlength=len(voices)) / _PRIOR),
    }
    save_judge(folder, {"names": sorted(names), "features": shared, "voices": list(voices)}, arrays)


def _features(tokens: Tokens) -> set[str]:
    pairs = pairwise(["<start>", *tokens, "<end>"])
    return {*tokens, *(f"{one} {other}" for one, other in pairs)}
