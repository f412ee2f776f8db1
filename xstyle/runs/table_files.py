"""A table as CSV, LaTeX or Markdown, in which text stays text."""

import itertools
import math
import re
import unicodedata
from collections.abc import Iterable, Sequence
from typing import Any

import pandas as pd

from xstyle.files import encode
from xstyle.metrics.rows import ALL
from xstyle.runs.significance import Cell, Column, ScoreTable
from xstyle.runs.tables import shared_out

_FORMULA_STARTS = ("=", "+", "-", "@", "\t", "\r", "\n")
_LATEX = (
    {mark: f"\\{mark}" for mark in "&%$#_{}"}
    | {mark: f"{{{mark}}}" for mark in "[]*"}  # after a line break, they would be its options
    | {"\\": r"\textbackslash{}", "~": r"\textasciitilde{}", "^": r"\textasciicircum{}"}
    | {"<": r"\textless{}", ">": r"\textgreater{}", "|": r"\textbar{}"}
    | {'"': r"\texttt{\char34}", "`": r"\texttt{\char18}", "†": r"\textdagger{}"}
    | {"↑": r"$\uparrow$", "↓": r"$\downarrow$", "→": r"$\rightarrow$"}
)
_ARROWS = {1: "↑", -1: "↓", 0: ""}
# In points, at \footnotesize. The page is 5.5 inches wide, the narrowest of the field's venues.
_PAGE, _SCORE, _SEEDS, _LETTER, _LONGEST_NAME = 396, 54, 28, 4.6, 130
_MOST_LINES = 30  # a float cannot run on to the next page
_HEADING = 10  # letters that fit above a score


def csv_bytes(frame: pd.DataFrame) -> bytes:
    """CSV that Excel reads as UTF-8, and in which no text can become a formula."""

    def inert(value: Any) -> Any:
        is_risky = isinstance(value, str) and value.lstrip(" ").startswith(_FORMULA_STARTS)
        return f"'{value}" if is_risky else value

    texts = frame.select_dtypes(exclude="number")
    safe = frame.assign(**{name: texts[name].map(inert) for name in texts})
    return encode("\ufeff" + safe.to_csv(index=False, lineterminator="\r\n"))


def latex_table(table: ScoreTable, label: str) -> str:
    """Floats that need only the booktabs package: as many as keep each within a page."""
    widths = [_LETTER * sum(1 + _is_wide(letter) for letter in name) for name in table.cells]
    room = _PAGE - min(max(widths), _LONGEST_NAME) - _SEEDS * _has_seeds(table)
    heights = [math.ceil(width / _LONGEST_NAME) for width in widths]
    wraps = max(heights) > 1
    parts = itertools.product(
        shared_out(table.columns, int(room // _SCORE)),
        shared_out(list(table.cells), max(1, _MOST_LINES * len(heights) // sum(heights))),
    )
    return "\n".join(
        _latex_float(table, columns, rows, label + f"-{number}" * (number > 1), wraps)
        for number, (columns, rows) in enumerate(parts, 1)
    )


def latex_document(tables: Iterable[str]) -> str:
    """The floats in a document of their own. Its first line names the program to compile it."""
    body = "\\clearpage\n".join(tables)
    lines = [f"% !TEX program = {latex_program(body)}", r"\documentclass{article}"]
    if latex_program(body) == "pdflatex":
        lines.append(r"\usepackage[T1]{fontenc}\usepackage{lmodern}")
    elif any(map(_is_wide, body)):
        lines.append(r"\usepackage{xeCJK}")
    lines += [r"\usepackage[textwidth=5.5in,textheight=9in]{geometry}", r"\usepackage{booktabs}"]
    lines += [r"\extrafloats{100}", r"\begin{document}", body, "\\end{document}\n"]
    return "\n".join(lines)


def latex_program(source: str) -> str:
    return "pdflatex" if max(source, default="") <= "\xff" else "xelatex"


def markdown_table(table: ScoreTable) -> str:
    """As GitHub and Pandoc read it."""

    def cell(found: Cell | None, at: Column) -> str:
        if found is None:
            return "\u2013"
        value, low, high = (f"{x:.{_decimals(found, at)}f}" for x in found.estimate)
        return f"{f'**{value}**' if found.is_best else value}{found.mark} ({low}\u2013{high})"

    seeds = _has_seeds(table)
    headings = [_markdown(at.name.replace(">", "→") + _ARROWS[at.sign]) for at in table.columns]
    lines = [["system", *["seeds"] * seeds, *headings], [":--", *["--:"] * (len(headings) + seeds)]]
    for name, cells in table.cells.items():
        own = [cell(cells.get(at), at) for at in table.columns]
        title = f"*{_markdown(name)}*" if name in table.controls else _markdown(name)
        lines.append([title, *[str(table.seeds[name])] * seeds, *own])
    caption = _markdown(table.caption(table.columns, list(table.cells)))
    signatures = [f"    {' '.join(text.split())}" for text in _signatures(table, table.columns)]
    rows = [f"| {' | '.join(line)} |" for line in lines]
    return "\n".join([*rows, "", f"{caption} Signatures:", "", *signatures, ""])


def _latex_float(
    table: ScoreTable, columns: Sequence[Column], rows: Sequence[str], label: str, wraps: bool
) -> str:
    def line(cells: Iterable[str]) -> str:
        return " & ".join(cells) + r" \\"

    seeds, body = _has_seeds(table), []
    for name in rows:
        if name != rows[0] and table.controls[:1] == [name]:
            body.append(r"\midrule")
        title = rf"\raggedright\hangindent=1em {_breakable(name)}" if wraps else _latex(name)
        title = r"\itshape " * (name in table.controls) + title
        scores = (_latex_cell(table.cells[name].get(at), at) for at in columns)
        body.append(line([title, *[str(table.seeds[name])] * seeds, *scores]))
    signatures = "; ".join(map(_breakable, _signatures(table, columns)))
    first = f"p{{{_LONGEST_NAME}pt}}" if wraps else "l"
    return "\n".join(
        [
            r"\begin{table*}\centering\footnotesize",
            r"\setlength{\tabcolsep}{4pt}\renewcommand{\arraystretch}{1.4}",
            rf"\begin{{tabular}}{{@{{}}{first}{'r' * (len(columns) + seeds)}@{{}}}}",
            r"\toprule",
            line(["system", *["seeds"] * seeds, *map(_latex_heading, columns)]),
            r"\midrule",
            *body,
            r"\bottomrule",
            r"\end{tabular}",
            rf"\caption[{{{_latex(table.title)}}}]{{{_latex(table.caption(columns, rows))}",
            rf"Signatures: {{\scriptsize\ttfamily {signatures}}}}}",
            rf"\label{{tab:{label}}}",
            "\\end{table*}\n",
        ]
    )


def _latex_heading(column: Column) -> str:
    words = column.metric.replace("_", "_ ").split()
    lines = words if len(column.metric) > _HEADING else [column.metric]
    lines[-1] += _ARROWS[column.sign]
    if column.direction != ALL:
        lines += column.direction.replace(">", "\n→", 1).split("\n")
    stacked = r" \\ ".join(map(_latex, lines))
    return (
        stacked
        if len(lines) == 1
        else rf"\begin{{tabular}}[b]{{@{{}}r@{{}}}}{stacked}\end{{tabular}}"
    )


def _latex_cell(cell: Cell | None, column: Column) -> str:
    """A score, with its interval as the distances up and down."""
    if cell is None:
        return "--"
    value, low, high = cell.estimate
    decimals = _decimals(cell, column)
    up, down = (
        re.sub(r"^0\.(?=\d{3})", ".", f"{abs(gap):.{decimals}f}")
        for gap in (high - value, value - low)
    )
    number = rf"\mathbf{{{value:.{decimals}f}}}" if cell.is_best else f"{value:.{decimals}f}"
    mark = rf"\textsuperscript{{{_latex(cell.mark)}}}" if cell.mark else ""
    return rf"{mark}${number}^{{+{up}}}_{{-{down}}}$"


def _latex(text: str) -> str:
    """No font has every symbol, so an emoji is written as its code point."""

    def one(letter: str) -> str:
        if letter in _LATEX:
            return _LATEX[letter]
        if letter.isspace():
            return " "
        kind = unicodedata.category(letter)
        is_drawn = kind[0] in "LNP" or (letter <= "\xff" and kind[0] == "S") or kind in ("Mn", "Mc")
        return letter if is_drawn else f"(U+{ord(letter):04X})"

    plain = re.sub("[\ufe00-\ufe0f]", "", unicodedata.normalize("NFC", text))
    return re.sub(r"([-,'])(?=\1)", r"\1{}", "".join(map(one, plain)))  # no ligatures


def _breakable(text: str) -> str:
    """A long name has no blanks, at which a line could end or stretch."""
    pieces = re.findall(r"[^|/+,=_.:-]{1,24}[|/+,=_.:-]?|.", text, flags=re.DOTALL)
    return r"\hskip0pt plus1pt\relax{}".join(map(_latex, pieces))


def _markdown(text: str) -> str:
    marks = r"[\\`*\[\]<>|&~$^@#]|(?<![^\W_])_|_(?![^\W_])|:(?=\S)|(?<=www)\."
    return re.sub(marks, r"\\\g<0>", " ".join(text.split()))


def _signatures(table: ScoreTable, columns: Iterable[Column]) -> list[str]:
    return list(dict.fromkeys(text for at in columns for text in table.signatures[at]))


def _decimals(cell: Cell, column: Column) -> int:
    return 3 if column.ceiling == 1 else 1 if cell.estimate.value < 1000 else 0


def _has_seeds(table: ScoreTable) -> bool:
    return max(table.seeds.values()) > 1


def _is_wide(letter: str) -> bool:
    return unicodedata.east_asian_width(letter) in "WF"
