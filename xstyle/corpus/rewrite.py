"""A rewrite beside its source, with what changed marked."""

from difflib import SequenceMatcher
from html import escape
from itertools import pairwise

from xstyle.corpus.tokens import HAN, Tokeniser

# Translucent, to suit light and dark pages. Lines tell the two apart without colour.
_STYLES = {
    "del": "background:rgba(213,94,0,.22);text-decoration:line-through",
    "ins": "background:rgba(0,158,115,.25);text-decoration:underline",
}


class Rewrite(str):
    """A rewritten post. It is a string, which a notebook shows as its changes from `source`."""

    source: str

    def __new__(cls, text: str, source: str = "") -> "Rewrite":
        rewrite = super().__new__(cls, text)
        rewrite.source = source
        return rewrite

    def _repr_html_(self) -> str:
        return highlight_difference(self.source, self)


def highlight_difference(source: str, output: str, tokeniser: Tokeniser | None = None) -> str:
    """HTML for one text with the removed words struck out and the added words underlined."""
    tokeniser = tokeniser or Tokeniser("jieba" if HAN.search(source + output) else "words")
    old, new = _words(source, tokeniser), _words(output, tokeniser)
    bare = [[word.strip() for word in words] for words in (old, new)]
    # Ignoring common words keeps a very long post from taking quadratic time.
    matcher = SequenceMatcher(None, bare[0], bare[1], autojunk=len(new) > 2000)
    html = []
    for kind, start, end, first, last in matcher.get_opcodes():
        removed, added = "".join(old[start:end]), "".join(new[first:last])
        html.append(
            _text(added) if kind == "equal" else _mark("del", removed) + _mark("ins", added)
        )
    classes = "tex2jax_ignore mathjax_ignore"
    return f'<span class="{classes}" style="white-space:pre-wrap">{"".join(html)}</span>'


def _words(text: str, tokeniser: Tokeniser) -> list[str]:
    """Each token or link with the blank before it."""
    ends = [token.end for token in tokeniser.scan(text)][:-1]
    return [text[start:end] for start, end in pairwise([0, *ends, len(text)]) if start < end]


def _mark(tag: str, text: str) -> str:
    words = text.lstrip()
    blank = text[: len(text) - len(words)]
    return words and f'{blank}<{tag} style="{_STYLES[tag]}">{_text(words)}</{tag}>'


def _text(text: str) -> str:
    # Notebooks typeset what stands between two dollar signs, unless an element parts them.
    return escape(text).replace("$", "<span>$</span>")
