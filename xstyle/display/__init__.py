"""What notebooks show. Each function displays at once, so it works inside an `if` or a loop."""

import inspect
from html import escape
from typing import Any

import pandas as pd
from IPython.display import Code, display

from xstyle.display.markup import highlight_edits, table_html

__all__ = ["note", "rewrites", "source", "table"]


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
    """Show a table whose `source` and `output` columns have their differences highlighted."""
    pairs = list(map(highlight_edits, frame["source"], frame["output"]))
    marked = frame.drop(columns=["id", "seed"], errors="ignore").dropna(axis=1, how="all")
    for side, name in enumerate(("source", "output")):
        marked[name] = pd.Series([pair[side] for pair in pairs], frame.index, dtype=object)
    _show(table_html(marked), frame.to_string())


def _show(html: str, text: str) -> None:
    # Without these classes Jupyter would typeset whatever lies between two dollar signs.
    wrapped = f'<div class="tex2jax_ignore mathjax_ignore">{html}</div>'
    display({"text/html": wrapped, "text/plain": text}, raw=True)
