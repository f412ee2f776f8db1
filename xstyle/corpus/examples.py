"""The values that a corpus is made of, from a post as written to the ids that a model reads.

A `Corpus` holds `Post`s. A tokenised post is an `Example`, which `Histories` finds by author and
time and a `Vocabulary` encodes. A system is given a `Request`, and returns an `Answer`.
"""

import bisect
import math
import sys
from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, Literal, NamedTuple, get_args

Split = Literal["train", "dev", "test"]
Tokens = Sequence[str]
# Keyed by the style that the references are written in.
References = Mapping[str, tuple[str, ...]]
# user -> style -> slot -> the word that this author puts in this slot
Habits = Mapping[str, Mapping[str, Mapping[str, str]]]

SPLITS: tuple[Split, ...] = get_args(Split)
PAD, START, END, UNKNOWN, UNKNOWN_HASHTAG, UNKNOWN_NUMBER = range(6)
SPECIALS = ("<pad>", "<s>", "</s>", "<unk>", "<unk-hashtag>", "<unk-number>")
# The notice on a benchmark that lacks its official training file.
SUBSTITUTE = (
    "Training uses substitute_train.*, which is not the official training split, "
    "so results cannot be compared with published ones."
)


@dataclass(frozen=True, slots=True)
class Post:
    """One post. `style` is its platform, or any other label to transfer between."""

    text: str
    style: str
    user: str | None = None
    time: float | None = None  # Unix seconds
    whole_day: bool = False  # only the date is known, and `time` is its midnight
    split: Split | None = None  # set where the source fixes the splits
    references: References | None = None


@dataclass(frozen=True, slots=True)
class CrossPost:
    """One author's two versions of the same message: style -> text."""

    user: str | None
    texts: Mapping[str, str]


@dataclass(frozen=True)
class Corpus:
    """Everything read from a source."""

    name: str
    posts: list[Post]
    cross_posts: list[CrossPost] = field(default_factory=list)
    generated: bool = False
    habits: Habits | None = None  # the planted truth; only metrics may read it
    notices: tuple[str, ...] = ()


@dataclass(frozen=True, slots=True)
class Example:
    """A prepared post. It was written between `start` and `end`, which order its author's posts."""

    id: str
    text: str
    tokens: tuple[str, ...]
    style: str
    user: str | None = None
    start: float = 0.0
    end: float = 0.0
    references: References | None = None

    def to_record(self) -> list[Any]:
        tokens = " ".join(self.tokens)
        when = [self.start, self.end]
        return [self.id, self.text, tokens, self.style, self.user, *when, self.references]

    @classmethod
    def from_record(cls, record: list[Any]) -> "Example":
        identifier, text, joined, style, user, start, end, references = record
        tokens = tuple(map(sys.intern, joined.split()))
        references = references and {name: tuple(texts) for name, texts in references.items()}
        return cls(identifier, text, tokens, sys.intern(style), user, start, end, references)


class Request(NamedTuple):
    """Rewrite `text` in the `target` style, in the voice of `history` (oldest post first)."""

    text: str
    target: str
    history: tuple[str, ...] = ()


class Answer(NamedTuple):
    """A readable rewrite, and its log-probability summed over tokens and the end token."""

    text: str
    log_probability: float


class Histories:
    """Look up what an author had posted in a style by a given moment."""

    def __init__(self, train: Iterable[Example]) -> None:
        timelines: dict[tuple[str, str], list[Example]] = defaultdict(list)
        for example in sorted(train, key=lambda example: example.end):
            if example.user is not None:
                timelines[example.user, example.style].append(example)
        self._timelines = dict(timelines)
        self._authors: dict[str, list[str]] = defaultdict(list)
        for user, style in sorted(timelines):
            self._authors[style].append(user)

    def authors(self, style: str) -> list[str]:
        """Everyone with a training post in this style, sorted."""
        return self._authors.get(style, [])

    def has(self, user: str, style: str) -> bool:
        return (user, style) in self._timelines

    def of(
        self, user: str, style: str, limit: int, before: float = math.inf
    ) -> tuple[Example, ...]:
        """The latest `limit` posts known to be strictly earlier than `before`, oldest first.

        A post with a date but no time counts as written at the end of its day.
        """
        timeline = self._timelines.get((user, style), [])
        stop = bisect.bisect_left(timeline, before, key=lambda example: example.end)
        return tuple(timeline[max(0, stop - limit) : stop])


class Vocabulary:
    """The special tokens, then words from most to least frequent."""

    def __init__(self, words: Sequence[str]) -> None:
        self.words = list(words)
        self.forms = [*SPECIALS, *words]
        # Only words are looked up, so a post that spells out "</s>" cannot end itself.
        self._ids = {word: number for number, word in enumerate(words, len(SPECIALS))}

    @classmethod
    def learn(cls, posts: Iterable[Sequence[str]], size: int) -> "Vocabulary":
        """Keep the `size` commonest words, but none seen once, so that training meets `<unk>`."""
        counts = Counter(token for post in posts for token in post)
        ranked = sorted(counts, key=lambda word: (-counts[word], word))
        return cls([word for word in ranked[:size] if counts[word] > 1 and word not in SPECIALS])

    def __len__(self) -> int:
        return len(self.forms)

    def __contains__(self, word: object) -> bool:
        return word in self._ids

    def encode(self, tokens: Iterable[str]) -> list[int]:
        known = self._ids.get
        return [known(token) or _unknown(token) for token in tokens]


def is_hashtag(token: str) -> bool:
    return len(token) > 1 and token[0] == "#"


def _unknown(token: str) -> int:
    if is_hashtag(token):
        return UNKNOWN_HASHTAG
    return UNKNOWN_NUMBER if any(map(str.isdigit, token)) else UNKNOWN
