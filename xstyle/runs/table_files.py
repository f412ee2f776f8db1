"""A table as CSV or LaTeX, in which text stays text."""

from typing import Any

import pandas as pd

from xstyle.display.markup import format_number
from xstyle.files import encode

_FORMULA_STARTS = ("=", "+", "-", "@", "\t", "\r", "\n")
_LATEX = str.maketrans(
    {mark: f"\\{mark}" for mark in "&%$#_{}"}
    | {"\\": r"\textbackslash{}", "~": r"\textasciitilde{}", "^": r"\textasciicircum{}"}
    | {"<": r"\textless{}", ">": r"\textgreater{}", "|": r"\textbar{}", "[": "{[}", "\n": " "}
)


def csv_bytes(frame: pd.DataFrame) -> bytes:
    """CSV that Excel reads as UTF-8, and in which no text can become a formula."""

    def inert(value: Any) -> Any:
        is_risky = isinstance(value, str) and value.lstrip(" ").startswith(_FORMULA_STARTS)
        return f"'{value}" if is_risky else value

    texts = frame.select_dtypes(exclude="number")
    safe = frame.assign(**{name: texts[name].map(inert) for name in texts})
    return encode("\ufeff" + safe.to_csv(index=False, lineterminator="\r\n"))


def latex_table(frame: pd.DataFrame, caption: str) -> str:
    """A table for the booktabs package, with every special character escaped."""

    def line(values: Any) -> str:
        return " & ".join(map(_latex_cell, values)) + r" \\"

    return "\n".join(
        [
            r"\begin{table}\centering",
            rf"\caption{{{_latex_cell(caption)}}}",
            rf"\begin{{tabular}}{{l{'r' * (frame.shape[1] - 1)}}}",
            r"\toprule",
            line(frame.columns),
            r"\midrule",
            *map(line, frame.itertuples(index=False, name=None)),
            r"\bottomrule",
            r"\end{tabular}",
            "\\end{table}\n",
        ]
    )


def _latex_cell(value: Any) -> str:
    if isinstance(value, str):
        return value.translate(_LATEX)
    return "--" if pd.isna(value) else format_number(value)
