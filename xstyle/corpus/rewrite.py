"""A rewrite beside its source, with what changed marked."""

from collections.abc import Callable, Iterable, Iterator
from difflib import SequenceMatcher
from html import escape
from itertools import pairwise
from typing import NamedTuple

from xstyle.text.tokens import HAN, Tokeniser

# Translucent, to suit light and dark pages. Lines tell the two apart without colour.
_STYLES = {
    "del": "background:rgba(213,94,0,.22);text-decoration:line-through",
    "ins": "background:rgba(0,158,115,.25);text-decoration:underline",
}


class Rewrite(str):
    """A rewritten post. It is a string, which a notebook shows as its changes from `source`.

    `parts` is the post as a thread, each part within its platform's limit. `notices` say what was
    refused or left out, and `alternatives` are other rewrites.
    """

    source: str
    parts: list[str]
    notices: list[str]
    alternatives: list[str]

    def __new__(
        cls,
        text: str,
        source: str = "",
        parts: Iterable[str] = (),
        notices: Iterable[str] = (),
        alternatives: Iterable[str] = (),
    ) -> "Rewrite":
        rewrite = super().__new__(cls, text)
        rewrite.source, rewrite.parts = source, list(parts) or [str(text)]
        rewrite.notices, rewrite.alternatives = list(notices), list(alternatives)
        return rewrite

    def _repr_html_(self) -> str:
        notices = (f"<br><small>{_escaped(notice)}</small>" for notice in self.notices)
        return highlight_difference(self.source, self) + "".join(notices)


class Change(NamedTuple):
    """A span of a source's tokens, and the same span in its rewrite. The two may be equal."""

    old: list[str]
    new: list[str]


def changes(source: str, output: str, key: Callable[[str], str] = str) -> list[Change]:
    """Cut both texts into spans that are alternately equal and different, compared by `key`."""
    return list(_diff(source, output, None, key))


def highlight_difference(source: str, output: str, tokeniser: Tokeniser | None = None) -> str:
    """HTML for one text with the removed words struck out and the added words underlined."""
    html = []
    for old, new in _diff(source, output, tokeniser, str.strip):
        removed, added = "".join(old), "".join(new)
        is_equal = list(map(str.strip, old)) == list(map(str.strip, new))
        html.append(_escaped(added) if is_equal else _mark("del", removed) + _mark("ins", added))
    classes = "tex2jax_ignore mathjax_ignore"
    return f'<span class="{classes}" style="white-space:pre-wrap">{"".join(html)}</span>'


def _diff(
    source: str, output: str, tokeniser: Tokeniser | None, key: Callable[[str], str]
) -> Iterator[Change]:
    tokeniser = tokeniser or Tokeniser("jieba" if HAN.search(source + output) else "words")
    old, new = _words(source, tokeniser), _words(output, tokeniser)
    # Ignoring common words keeps a very long post from taking quadratic time.
    matcher = SequenceMatcher(None, [*map(key, old)], [*map(key, new)], autojunk=len(new) > 2000)
    for _, start, end, first, last in matcher.get_opcodes():
        yield Change(old[start:end], new[first:last])


def _words(text: str, tokeniser: Tokeniser) -> list[str]:
    """Each token or link with the whitespace before it."""
    ends = [token.end for token in tokeniser.scan(text)][:-1]
    return [text[start:end] for start, end in pairwise([0, *ends, len(text)]) if start < end]


def _mark(tag: str, text: str) -> str:
    words = text.lstrip()
    blank = text[: len(text) - len(words)]
    return words and f'{blank}<{tag} style="{_STYLES[tag]}">{_escaped(words)}</{tag}>'


def _escaped(text: str) -> str:
    # Notebooks typeset text between two dollar signs, unless an HTML element separates them.
    return escape(text).replace("$", "<span>$</span>")
