"""What a model remembers of its corpus, and helpers that group and subsample training posts."""

import json
from collections import defaultdict
from collections.abc import Mapping, Sequence, Sized
from dataclasses import dataclass
from functools import cached_property
from typing import Any, TypeVar

import numpy as np

from xstyle.cache import cached_files, stage_key
from xstyle.corpus.dataset import Dataset
from xstyle.corpus.examples import Example, Vocabulary, is_hashtag
from xstyle.errors import unknown_name
from xstyle.settings import Reversal, reverses_sentiment
from xstyle.text.surface import is_copy_only, learn_casing, learn_names, sample_pieces
from xstyle.text.tokens import Segmentation, Tokeniser

Element = TypeVar("Element")
Post = TypeVar("Post", bound=Sized)


LONGER = 1.3  # one style's usual length over another's, from which length is part of the style
_SAMPLE = 25000  # posts: enough to learn spelling and names


@dataclass(frozen=True)
class Profile:
    """The styles, words, spellings and lengths of a training split."""

    generated: bool
    styles: tuple[str, ...]
    segmentation: Segmentation
    vocabulary: Vocabulary
    names: frozenset[str]
    casing: Mapping[str, str]
    usual_length: Mapping[str, int]  # tokens that three posts in four stay within
    longest: int
    reverses: Reversal = "auto"

    @classmethod
    def of(cls, dataset: Dataset, vocabulary_size: int) -> "Profile":
        """Learn the profile once for all systems."""

        def make() -> dict[str, bytes]:
            record = cls._learn(dataset, vocabulary_size).to_record()
            return {"profile.json": json.dumps(record).encode()}

        key = stage_key(
            {"data": [dataset.fingerprint, dataset.reverses, vocabulary_size]},
            [__name__],
        )
        return cls.from_record(json.loads(cached_files("profile", key, make)["profile.json"]))

    @classmethod
    def _learn(cls, dataset: Dataset, vocabulary_size: int) -> "Profile":
        vocabulary = Vocabulary.learn((post.tokens for post in dataset.train), vocabulary_size)
        sample = evenly_spaced(dataset.train, _SAMPLE)
        pieces = list(sample_pieces([post.text for post in sample], dataset.tokeniser))
        casing = learn_casing(pieces)
        names = learn_names((post.tokens for post in sample), pieces, dataset.tokeniser)
        lengths = defaultdict(list)
        for post in dataset.train:
            lengths[post.style].append(len(post.tokens))
        return cls(
            generated=dataset.generated,
            styles=dataset.styles,
            segmentation=dataset.segmentation,
            vocabulary=vocabulary,
            names=names.intersection(vocabulary.words),
            casing={key: casing[key] for key in casing if key.split()[0] in vocabulary},
            usual_length={style: int(np.quantile(lengths[style], 0.75)) for style in lengths},
            longest=max(max(style_lengths) for style_lengths in lengths.values()),
            reverses=dataset.reverses,
        )

    @property
    def tokeniser(self) -> Tokeniser:
        return Tokeniser(self.segmentation, self.styles)

    @property
    def reverses_sentiment(self) -> bool:
        return reverses_sentiment(self.reverses, self.styles)

    @cached_property
    def plain_words(self) -> frozenset[str]:
        """Known words that a rewrite may change. Names, numbers and mentions state facts."""
        return frozenset(
            word
            for word in self.vocabulary.words
            if not is_copy_only(word) and (is_hashtag(word) or word not in self.names)
        )

    def style_number(self, style: str) -> int:
        if style not in self.styles:
            raise unknown_name("style", style, self.styles)
        return self.styles.index(style)

    def to_record(self) -> dict[str, Any]:
        plain = {name: getattr(self, name) for name in self.__dataclass_fields__}
        return {**plain, "vocabulary": self.vocabulary.words, "names": sorted(self.names)}

    @classmethod
    def from_record(cls, record: Mapping[str, Any]) -> "Profile":
        restored: dict[str, Any] = {
            "styles": tuple(record["styles"]),
            "vocabulary": Vocabulary(record["vocabulary"]),
            "names": frozenset(record["names"]),
        }
        # Format 1 also has the corpus's name, which is often a person's.
        return cls(**{name: record[name] for name in record.keys() - {"corpus"}} | restored)


def by_style(posts: Sequence[Example], styles: Sequence[str]) -> dict[str, list[Example]]:
    return {style: [post for post in posts if post.style == style] for style in styles}


def rows_by_author(posts: Sequence[Example]) -> dict[tuple[str | None, str], list[int]]:
    """Where each author's posts in each style are. The author None has everyone's."""
    rows = defaultdict(list)
    for row, post in enumerate(posts):
        for user in dict.fromkeys([None, post.user]):
            rows[user, post.style].append(row)
    return rows


def evenly_spaced(elements: Sequence[Element], most: int) -> Sequence[Element]:
    return elements[:: 1 + len(elements) // most]


def thinned(posts: Sequence[Post], tokens: int) -> Sequence[Post]:
    """Evenly spaced posts that hold at most about `tokens`."""
    return posts[:: 1 + sum(map(len, posts)) // tokens]
