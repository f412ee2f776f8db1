"""A tokenised post, and what is asked of a system and given back."""

import sys
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

from xstyle.corpus.posts import References

Tokens = Sequence[str]


@dataclass(frozen=True, slots=True)
class Example:
    """A prepared post. It was written between `start` and `end`, on its author's own clock."""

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
    """A readable rewrite, and its log-probability summed over tokens and the end mark."""

    text: str
    log_probability: float
