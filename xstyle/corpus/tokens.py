"""Cleaning and segmentation that remember where each token stood."""

import logging
import sys
import warnings
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from functools import cache
from typing import Any, Literal, NamedTuple

import regex

MENTION = "@USER"
Segmentation = Literal["words", "jieba", "spaces"]

_LETTER = r"[[\p{L}\p{M}\d_]--\p{Han}]"
_LINK = (
    r"(?:https?://|www\.)[!-~]*[A-Za-z0-9/=#_&%~+-]"
    r"|(?<![!-~])(?:[a-z0-9-]+\.)+[a-z]{2,6}/[!-~]*[A-Za-z0-9/]"
)
_EMAIL = r"(?<![A-Za-z0-9._+-])[A-Za-z0-9._+-]+@[A-Za-z0-9-]+(?:\.[A-Za-z0-9-]+)+"
_EMOTICON = r"\[[\p{L}\d]{1,8}\]|(?<![A-Za-z0-9])(?:[:;=]-?[)(DP]|<3|\^_\^|T_T)(?![A-Za-z0-9])"
_NUMBER = rf"[$£€¥]?\d+(?:[.,:/-]\d+)*(?:%|{_LETTER}*)"
_ABBREVIATION = r"(?:[A-Za-z]\.){2,}|[wW]/(?:o\b|out\b|in\b)?|[bB]/c\b"
_WORD = rf"{_LETTER}+(?:['\u2019-]{_LETTER}+)*"
_MARKS = r"\.{2,}|-{2,}|[!?\uff01\uff1f]+|\u2026+|\u3002+|[~\uff5e]+"
_BLANK = r"[\s\u200b\ufeff]"


def _pattern(mention: str, hashtag: str) -> regex.Pattern[str]:
    return regex.compile(
        rf"(?P<link>(?i:{_LINK}))|{_EMAIL}|(?P<mention>{mention})|{hashtag}|{_EMOTICON}"
        rf"|(?P<han>\p{{Han}}+)|{_NUMBER}|{_ABBREVIATION}|{_WORD}|{_MARKS}|(?!{_BLANK})\X",
        regex.V1,
    )


_PATTERNS = {
    "words": _pattern(r"@\w+", r"\#\w+"),
    "jieba": _pattern(r"@[\w-]{1,30}", rf"\#[^#\n]{{1,60}}\#|\#{_LETTER}+"),
}
_SPACED = regex.compile(r"\S+")
_IS_WORD = regex.compile(r"[\p{L}\d]")
_HAN = regex.compile(r"\p{Han}")
_PLAIN_QUOTES = str.maketrans("\u2018\u2019\u201c\u201d", "''\"\"")
SENTENCE_END = regex.compile(r"[.!?\u3002\uff01\uff1f\u2026]+")


class Token(NamedTuple):
    """A normalised token, and the span of the text that it came from."""

    form: str
    start: int
    end: int


@dataclass(frozen=True)
class Tokeniser:
    """Lower-case a post, drop its links, mask its mentions and cut it into words.

    `spaces` is for text that is tokenised already, and changes nothing.
    """

    segmentation: Segmentation = "words"

    def __call__(self, text: str) -> tuple[str, ...]:
        if self.segmentation == "spaces":
            return tuple(map(sys.intern, text.split()))
        return tuple(sys.intern(token.form) for token in self.spans(text))

    def spans(self, text: str) -> Iterator[Token]:
        """Yield each token with its place in `text`."""
        if self.segmentation == "spaces":
            yield from (Token(match[0], *match.span()) for match in _SPACED.finditer(text))
            return
        for match in _PATTERNS[self.segmentation].finditer(text):
            if match.lastgroup == "mention":
                yield Token(MENTION, *match.span())
            elif match.lastgroup == "han" and self.segmentation == "jieba":
                for word, start, end in _jieba().tokenize(match[0]):
                    yield Token(word, match.start() + start, match.start() + end)
            elif match.lastgroup != "link":
                # A #topic with spaces# must stay one token when tokens are joined by spaces.
                form = "_".join(match[0].lower().translate(_PLAIN_QUOTES).split())
                yield Token(form, *match.span())


def choose_segmentation(texts: Iterable[str]) -> Segmentation:
    """Use jieba where a quarter of the posts hold Chinese characters."""
    has_han = [bool(_HAN.search(text)) for text in texts]
    return "jieba" if 4 * sum(has_han) >= len(has_han) else "words"


def is_word(token: str) -> bool:
    """Whether a token holds a letter or digit, unlike punctuation and emoji."""
    return bool(_IS_WORD.search(token))


@cache
def _jieba() -> Any:
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")  # jieba imports pkg_resources, and has invalid escapes
        import jieba
    jieba.setLogLevel(logging.ERROR)
    return jieba.Tokenizer()
