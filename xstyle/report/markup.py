"""HTML for notebooks and the report. Whatever a post holds, it stays text.

A font for a page that must open anywhere.
"""

import base64
import io
from numbers import Integral, Real
from typing import Any

import pandas as pd
from fontTools import subset, ttLib
from markupsafe import Markup

from xstyle.corpus.planted.glosses import gloss
from xstyle.corpus.rewrite import highlight_difference
from xstyle.plots.theme import cjk_font
from xstyle.text.tokens import Tokeniser

# Without these classes Jupyter would typeset whatever lies between two dollar signs.
PLAIN = "tex2jax_ignore mathjax_ignore"
_GLOSSED = Markup('{}<br><small lang="en" style="color:#777">{}</small>')


def edits_html(source: str, output: str) -> Markup:
    """A rewrite as tracked changes."""
    return Markup(highlight_difference(source, output))


def glossed_html(text: str) -> Markup:
    """Text, and beneath it word-for-word English if it is generated Chinese."""
    english = gloss(text)
    return _GLOSSED.format(text, english) if english else Markup("{}").format(text)


def glossed_edits_html(source: str, output: str) -> Markup:
    edits, before, after = edits_html(source, output), gloss(source), gloss(output)
    return _GLOSSED.format(edits, gloss_edits_html(before, after)) if before and after else edits


def gloss_edits_html(before: str, after: str) -> Markup:
    """A gloss such as `I(formal)` stands for one word, and is marked whole."""
    return Markup(highlight_difference(before, after, Tokeniser("spaces")))


def note_html(text: str, colour: str = "#0072B2") -> Markup:
    style = f"border-left:4px solid {colour};padding:.3em .8em;white-space:pre-wrap"
    lines = Markup("\n").join(map(glossed_html, text.split("\n")))
    return Markup('<div style="{}">{}</div>').format(style, lines)


def table_html(frame: pd.DataFrame) -> Markup:
    """A table with numbers to the right and text, in full, to the left."""
    if any(frame.index.names) or not pd.api.types.is_integer_dtype(frame.index):
        names = [name or "" for name in frame.index.names]
        frame = frame.reset_index(names=names, allow_duplicates=True)
    numeric = [pd.api.types.is_numeric_dtype(kind) for kind in frame.dtypes]
    sides = ["right" if is_number else "left" for is_number in numeric]

    def row(tag: str, values: Any) -> str:
        cells = (
            f'<{tag} style="text-align:{side}">{_cell(value)}</{tag}>'
            for side, value in zip(sides, values, strict=True)
        )
        return f"<tr>{''.join(cells)}</tr>"

    body = "".join(row("td", values) for values in frame.itertuples(index=False, name=None))
    head = row("th", frame.columns).replace("_", "_<wbr>")  # a metric's long name may wrap
    return Markup(f"<table><thead>{head}</thead><tbody>{body}</tbody></table>")


def format_number(value: float) -> str:
    """Three decimals for shares, fewer as numbers grow."""
    size = abs(value)
    if 0 < size < 0.0005:
        return f"{value:.1e}"
    return f"{value:,.{3 if size < 10 else 1 if size < 1000 else 0}f}"


def _cell(value: Any) -> str:
    if isinstance(value, Markup):
        return value
    if isinstance(value, tuple | list):
        return " ".join(map(_cell, value))
    if pd.api.types.is_scalar(value) and pd.isna(value):
        return "\u2013"
    if isinstance(value, Integral) and not isinstance(value, bool):
        return f"{int(value):,}"
    if isinstance(value, Real) and not isinstance(value, bool):
        return format_number(float(value))
    return glossed_html(str(value))


def font_face(page: str) -> str:
    """Embed the page's Chinese characters, for readers whose machine has no font for them."""
    wanted = {ord(character) for character in page if "\u2e80" <= character <= "\uffef"}
    path = cjk_font()
    if not wanted or path is None:
        return ""
    font = ttLib.TTFont(path, fontNumber=0, recalcTimestamp=False)
    subsetter = subset.Subsetter(
        subset.Options(drop_tables=["GSUB", "GPOS", "GDEF", "BASE", "DSIG"])
    )
    subsetter.populate(unicodes=wanted)
    subsetter.subset(font)
    font.flavor, buffer = "woff", io.BytesIO()
    font.save(buffer)
    data = base64.b64encode(buffer.getvalue()).decode()
    return f"@font-face {{ font-family: Embedded; src: url(data:font/woff;base64,{data}); }}\n"
