"""What notebooks show. Each function displays at once, so it works inside an `if` or a loop."""

import inspect
import textwrap
from typing import Any

import pandas as pd
from IPython.display import Image, display
from markupsafe import Markup

from xstyle.report.tables import glossed_edits_html, glossed_html, table_html
from xstyle.terminal import counted, is_live, waiting

__all__ = ["counted", "figure", "note", "rewrites", "source", "table", "waiting"]

# The key, in an output's metadata, that says whose source it shows.
SOURCE_OF = "xstyle_source"
# Without these classes Jupyter would typeset whatever lies between two dollar signs.
_NO_MATHJAX = "tex2jax_ignore mathjax_ignore"


def source(*objects: Any) -> None:
    """Show the code of classes or functions, each under the name of its file."""
    for obj in objects:
        shown = {"text/markdown": source_markdown(obj), "text/plain": obj.__qualname__}
        display(shown, metadata={SOURCE_OF: f"{obj.__module__}:{obj.__qualname__}"}, raw=True)


def source_markdown(obj: Any) -> str:
    code, file = textwrap.dedent(inspect.getsource(obj)), obj.__module__.replace(".", "/")
    return f"````python\n# {file}.py: {obj.__qualname__}\n{code}````"


def note(text: str) -> None:
    """Show a remark or a verdict, as plain text."""
    show(note_html(text), text)


def note_html(text: str, colour: str = "#0072B2") -> Markup:
    style = f"border-left:4px solid {colour};padding:.3em .8em;white-space:pre-wrap"
    lines = Markup("\n").join(map(glossed_html, text.split("\n")))
    return Markup('<div style="{}">{}</div>').format(style, lines)


def table(frame: pd.DataFrame | pd.Series) -> None:
    """Show a table whole. Its index appears unless it merely numbers the rows."""
    frame = frame.to_frame() if isinstance(frame, pd.Series) else frame
    show(table_html(frame), frame.to_string())


def rewrites(frame: pd.DataFrame) -> None:
    """Show a table in which each `output` is marked with its changes from its `source`."""
    shown = frame.drop(columns=["id", "seed"], errors="ignore").dropna(axis=1, how="all")
    edits = list(map(glossed_edits_html, frame["source"], frame["output"]))
    marked = shown.assign(output=pd.Series(edits, frame.index, dtype=object))
    marked = marked.drop(columns="source").rename(columns={"output": "source → output"})
    show(table_html(marked), shown.to_string())


def figure(drawn: Any) -> None:
    """Show a matplotlib figure, whether or not pyplot made it."""
    from xstyle.plots.theme import figure_bytes

    picture = figure_bytes(drawn, small=not is_live())
    display(Image(picture, width=round(100 * drawn.get_figwidth())))


def show(html: str, text: str, **metadata: str) -> None:
    """Show HTML that is safe already, or `text` where HTML cannot be shown."""
    wrapped = f'<div class="{_NO_MATHJAX}" style="overflow-x:auto">{html}</div>'
    display({"text/html": wrapped, "text/plain": text}, metadata=metadata, raw=True)
