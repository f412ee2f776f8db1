"""What notebooks show. Each function displays at once, so it works inside an `if` or a loop."""

import inspect
from html import escape
from typing import Any

import pandas as pd
from IPython.display import Code, Image, display

from xstyle.display.markup import edits_html, table_html

__all__ = ["figure", "note", "rewrites", "source", "table"]


def source(obj: Any) -> None:
    """Show the code of a class or function."""
    display(Code(inspect.getsource(obj), language="python"))


def note(text: str) -> None:
    """Show a remark or a verdict, as plain text."""
    style = "border-left:4px solid #0072B2;padding:.3em .8em;white-space:pre-wrap"
    _show(f'<div style="{style}">{escape(text)}</div>', text)


def table(frame: pd.DataFrame | pd.Series) -> None:
    """Show a table whole. Its index appears unless it merely numbers the rows."""
    frame = frame.to_frame() if isinstance(frame, pd.Series) else frame
    _show(table_html(frame), frame.to_string())


def rewrites(frame: pd.DataFrame) -> None:
    """Show a table in which each `output` is marked with its changes from its `source`."""
    shown = frame.drop(columns=["id", "seed"], errors="ignore").dropna(axis=1, how="all")
    edits = list(map(edits_html, frame["source"], frame["output"]))
    marked = shown.assign(output=pd.Series(edits, frame.index, dtype=object))
    _show(table_html(marked), shown.to_string())


def figure(drawn: Any) -> None:
    """Show a matplotlib figure, whether or not pyplot made it."""
    from xstyle.plots.results import figure_bytes

    display(Image(figure_bytes(drawn), width=round(100 * drawn.get_figwidth())))


def _show(html: str, text: str) -> None:
    # Without these classes Jupyter would typeset whatever lies between two dollar signs.
    wrapped = f'<div class="tex2jax_ignore mathjax_ignore">{html}</div>'
    display({"text/html": wrapped, "text/plain": text}, raw=True)
