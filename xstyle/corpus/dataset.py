"""A prepared corpus: tokenised splits, and the cases that systems are asked to rewrite."""

import json
import random
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from functools import cached_property, partial
from pathlib import Path
from typing import Any, NamedTuple

from xstyle.corpus.examples import SPLITS, Example, Habits, Histories, Request, Split
from xstyle.files import read_folder
from xstyle.settings import LONGEST_HISTORY, Reversal, reverses_sentiment
from xstyle.text.tokens import Segmentation, Tokeniser

_FORMAT = 1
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


class Case(NamedTuple):
    """One held-out post, one style to rewrite it in, and the history to imitate."""

    example: Example
    target: str
    voice: str | None  # whose history: the post's author, or another if they have none in `target`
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
    pairs: list[tuple[int, int]] = field(
        default_factory=list
    )  # cross-posts, as indices into `train`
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
        files = {"dataset.json": json.dumps({"format": _FORMAT, **header}).encode()}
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


def _parse(lines: bytes) -> list[Example]:
    return [Example.from_record(json.loads(line)) for line in lines.splitlines()]
