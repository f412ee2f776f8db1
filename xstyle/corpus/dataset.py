"""A prepared corpus: tokenised splits, and the cases that systems are asked to rewrite.

Which of a corpus's words are names of people, places and bodies.
"""

import json
import random
from collections import Counter
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property, partial
from pathlib import Path
from typing import Any, NamedTuple

from xstyle.corpus.examples import (
    LONGEST_HISTORY,
    SPLITS,
    Example,
    Habits,
    Histories,
    Request,
    Split,
)
from xstyle.files import read_folder
from xstyle.settings import Reversal, reverses_sentiment
from xstyle.text.surface import PRONOUN_I, shows_spelling
from xstyle.text.tokens import Piece, Segmentation, Tokeniser, segmenter, simplified

FORMAT = 1


class Case(NamedTuple):
    """One held-out post, one style to rewrite it in, and the voice to use."""

    example: Example
    target: str
    voice: str | None  # the post's author, or a borrowed one where authors are not linked
    history: tuple[Example, ...]

    @property
    def references(self) -> tuple[str, ...]:
        return (self.example.references or {}).get(self.target, ())

    @property
    def request(self) -> Request:
        return Request(self.example.text, self.target, tuple(post.text for post in self.history))


@dataclass(frozen=True, eq=False)
class Dataset:
    """The splits of one corpus. Training posts load on first use, as scoring seldom needs them."""

    name: str
    fingerprint: str  # of the three splits' content
    segmentation: Segmentation
    styles: tuple[str, ...]
    has_authors: bool
    dev: list[Example]
    test: list[Example]
    load_train: Callable[[], list[Example]] = field(repr=False)
    pairs: list[tuple[int, int]] = field(default_factory=list)  # cross-posts, as places in `train`
    generated: bool = False
    habits: Habits | None = None  # the planted truth; only metrics may read it
    dropped: Mapping[str, int] = field(default_factory=dict)  # reason -> posts
    notices: tuple[str, ...] = ()
    reverses: Reversal = "auto"

    @cached_property
    def train(self) -> list[Example]:
        return self.load_train()

    @cached_property
    def histories(self) -> Histories:
        return Histories(self.train if self.has_authors else [])

    @property
    def tokeniser(self) -> Tokeniser:
        return Tokeniser(self.segmentation, self.styles)

    @property
    def reverses_sentiment(self) -> bool:
        return reverses_sentiment(self.reverses, self.styles)

    def cases(self, split: Split) -> list[Case]:
        """Pair each post of a split with every other style, always in the same order."""
        return [
            self._case(example, target)
            for example in getattr(self, split)
            for target in self.styles
            if target != example.style
        ]

    def _case(self, example: Example, target: str) -> Case:
        authors = self.histories.authors(target)
        if example.user is None or not authors:
            return Case(example, target, None, ())
        if self.histories.has(example.user, target):
            history = self.histories.of(example.user, target, LONGEST_HISTORY, before=example.start)
            return Case(example, target, example.user, history)
        voice = random.Random(f"{example.id}>{target}").choice(authors)
        return Case(example, target, voice, self.histories.of(voice, target, LONGEST_HISTORY))

    def to_files(self) -> dict[str, bytes]:
        """Serialise as JSON, for the cache and for workers that share no disk."""
        header = {name: getattr(self, name) for name in _HEADER_FIELDS}
        files = {"dataset.json": json.dumps({"format": FORMAT, **header}).encode()}
        for split in SPLITS:
            lines = (json.dumps(example.to_record()) + "\n" for example in getattr(self, split))
            files[f"{split}.jsonl"] = "".join(lines).encode()
        return files

    @classmethod
    def from_files(cls, files: Mapping[str, bytes]) -> "Dataset":
        header: dict[str, Any] = json.loads(files["dataset.json"])
        del header["format"]
        header["styles"], header["notices"] = tuple(header["styles"]), tuple(header["notices"])
        header["pairs"] = [tuple(pair) for pair in header["pairs"]]
        return cls(
            dev=_parse(files["dev.jsonl"]),
            test=_parse(files["test.jsonl"]),
            load_train=partial(_parse, files["train.jsonl"]),
            **header,
        )

    @classmethod
    def load(cls, folder: Path) -> "Dataset":
        """Open a folder that holds what `to_files` gave."""
        return cls.from_files(read_folder(folder))


_HEADER_FIELDS = (
    "name",
    "fingerprint",
    "segmentation",
    "styles",
    "has_authors",
    "pairs",
    "generated",
    "habits",
    "dropped",
    "notices",
    "reverses",
)


def _parse(lines: bytes) -> list[Example]:
    return [Example.from_record(json.loads(line)) for line in lines.splitlines()]


_CAPITALISED_SHARE = 0.7
_COMMON_WORD = 200  # uses, as jieba's dictionary counts them
_NAME_TAGS = ("nr", "ns", "nt", "nz")  # jieba's: people, places, bodies, other proper nouns
# Capitals that belong to the language or the platform, and name nothing.
_NOT_NAMES = PRONOUN_I.union(
    "ok rt mt dm cc ht icymi fyi btw imo lol omg tbt ff asap psa "  # noqa: SIM905
    "am pm a.m. p.m. tv mr. mrs. ms. dr. sen sen. senator rep. gov. video photo breaking".split()
)


def learn_names(
    posts: Sequence[Example], sample: Iterable[Sequence[Piece]], tokeniser: Tokeniser
) -> frozenset[str]:
    """Find the forms that are names, which say what a post is about and not how it is written.

    A word is a name if it mostly has a capital in mid-sentence (`Boise`, `EPA`, `TX`), or
    if jieba's dictionary tags it as one. A lower-cased benchmark therefore has none.
    """
    names = _capitalised(sample)
    if tokeniser.segmentation == "jieba":
        names |= _tagged({token for post in posts for token in post.tokens})
    return frozenset(names)


def _capitalised(sample: Iterable[Sequence[Piece]]) -> set[str]:
    seen: Counter[str] = Counter()
    capitalised: Counter[str] = Counter()
    for pieces in sample:
        words = [piece for piece in pieces if piece.text[0].isalpha() and shows_spelling(piece)]
        capitals = [piece.form for piece in words if not piece.text.islower()]
        if len(words) < 4 or len(capitals) < len(words):  # shouting shows nothing
            seen.update(piece.form for piece in words)
            capitalised.update(capitals)
    names = {form for form in capitalised if capitalised[form] >= _CAPITALISED_SHARE * seen[form]}
    return names - _NOT_NAMES


def _tagged(forms: set[str]) -> set[str]:
    with segmenter().get_dict_file() as file:
        entries = map(str.split, file.read().decode("utf-8").splitlines())
    names = {
        word
        for word, count, tag in entries
        if tag.startswith(_NAME_TAGS) and not _mistagged(word, int(count), tag)
    }
    return {form for form in forms if simplified(form) in names}


def _mistagged(word: str, count: int, tag: str) -> bool:
    """The dictionary takes 啊啊啊 for a name, and common words that begin with a surname (明白)."""
    return len(set(word)) == 1 or (len(word) == 2 and tag[:2] == "nr" and count > _COMMON_WORD)
