"""HTML for notebooks and the report. Whatever a post holds, it stays text."""

import difflib
from html import escape
from numbers import Integral, Real
from typing import Any

import pandas as pd
import regex
from markupsafe import Markup

_PIECE = regex.compile(r"[[\p{L}\p{M}\d_'\u2019]--\p{Han}]+|\s+|\X", regex.V1)
# Struck through or underlined as well as tinted, for readers who cannot tell the tints apart.
_REMOVED = '<del style="background:rgba(213,94,0,.22)">{}</del>'
_ADDED = '<ins style="background:rgba(0,114,178,.22)">{}</ins>'


def highlight_edits(source: str, output: str) -> tuple[Markup, Markup]:
    """The source with what was removed marked, and the output with what was added."""
    before, after = _PIECE.findall(source), _PIECE.findall(output)
    matcher = difflib.SequenceMatcher(str.isspace, before, after, autojunk=False)
    left, right = [], []
    for change, start, end, new_start, new_end in matcher.get_opcodes():
        old, new = escape("".join(before[start:end])), escape("".join(after[new_start:new_end]))
        left.append(_REMOVED.format(old) if change != "equal" and old.strip() else old)
        right.append(_ADDED.format(new) if change != "equal" and new.strip() else new)
    return Markup("".join(left)), Markup("".join(right))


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
    return Markup(f"<table><thead>{row('th', frame.columns)}</thead><tbody>{body}</tbody></table>")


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
    return escape(str(value))
