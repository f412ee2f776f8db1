"""Posts as their authors wrote them, before any cleaning."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Literal, get_args

Split = Literal["train", "dev", "test"]
SPLITS: tuple[Split, ...] = get_args(Split)
# Keyed by the style that the references are written in.
References = Mapping[str, tuple[str, ...]]
# user -> style -> slot -> the word that this author puts in this slot
Habits = Mapping[str, Mapping[str, Mapping[str, str]]]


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
