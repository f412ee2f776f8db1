"""Result rows arranged for reading.

A table as CSV, LaTeX or Markdown, in which text stays text.
"""

import itertools
import math
import re
import unicodedata
from collections.abc import Iterable, Mapping, Sequence
from typing import Any, TypeVar

import pandas as pd

from xstyle.errors import InputError, unknown_name
from xstyle.files import encode
from xstyle.metrics.catalogue import ALL, BY_DIRECTION, REAL_TEXT, column_name, revision
from xstyle.report.markup import format_number
from xstyle.report.significance import Cell, Column, ScoreTable

TRANSFER = (
    "joint",
    "meaning",
    "faithful",
    "grammar",
    "stock",
    "accuracy",
    "accuracy_length_blind",
    "self_bleu",
    "bleu5",
    "ref_bleu",
    "perplexity",
    "unchanged",
)
PERSONALISATION = ("uma", "mrr", "uma_real", "mrr_real", "steer", "steer_paired", "habit_recovery")
_Item = TypeVar("_Item")


def caption(data: Mapping[str, Any]) -> str:
    """For a table of scores. `data` is that part of a manifest."""
    return f"Test scores on {data['name']}{' (generated data)' if data['generated'] else ''}"


def listed(names: str | Iterable[str], flag: str) -> list[str]:
    """A list, or the comma-separated text of a command line."""
    parts = names.split(",") if isinstance(names, str) else map(str, names)
    if not (found := list(dict.fromkeys(filter(None, map(str.strip, parts))))):
        raise InputError(f"{flag} names nothing: give one or more names, with commas between")
    return found


def ranked_systems(results: pd.DataFrame) -> list[str]:
    """The systems and controls, in the order of the tables."""
    return [name for name in pooled(results)["system"].unique() if name != REAL_TEXT]


def chosen_systems(only: str | Iterable[str] | None, present: Sequence[str]) -> list[str]:
    """Those that are named, in that order, or else all."""
    names = list(present) if only is None else listed(only, "--only")
    for name in names:
        if name not in present:
            raise unknown_name("system in this run", name, present)
    return names


def on_test(results: pd.DataFrame, direction: str = ALL) -> pd.DataFrame:
    """Where a metric is there in several revisions, the latest alone."""
    rows = results[(results["split"] == "test") & (results["direction"] == direction)]
    if "signature" not in rows or rows.empty:
        return rows
    revisions = rows["signature"].fillna("").map(revision)
    return rows[revisions == revisions.groupby(rows["metric"].to_numpy()).transform("max")]


def pooled(results: pd.DataFrame, direction: str = ALL) -> pd.DataFrame:
    """One test row per system and metric, best `joint` first.

    With several seeds the value is their mean, and the interval covers every seed's interval.
    """
    rows = on_test(results, direction)
    scores = rows.groupby(["system", "metric"], as_index=False, sort=False).agg(
        value=("value", "mean"), low=("low", "min"), high=("high", "max"), seeds=("value", "size")
    )
    joint = scores[scores["metric"] == "joint"].set_index("system")["value"]
    scores["rank"] = -scores["system"].map(joint).astype(float)
    return scores.sort_values(["rank", "system"], kind="stable").drop(columns="rank")


def compared(results: pd.DataFrame, metrics: Sequence[str], direction: str = ALL) -> pd.DataFrame:
    """`pooled`, with a `column` to show each score in. `ref_bleu` gets one for each direction."""
    scores = pooled(results, direction).assign(column=lambda frame: frame["metric"])
    if direction == ALL:
        scores = scores[~scores["metric"].isin(BY_DIRECTION)]
        for one in sorted(set(results["direction"]) - {ALL}):
            own = pooled(results, one)
            own = own[own["metric"].isin(BY_DIRECTION)]
            own = own.assign(column=[column_name(metric, one) for metric in own["metric"]])
            scores = pd.concat([scores, own])
    return scores[scores["metric"].isin(metrics) & (scores["system"] != REAL_TEXT)]


def leaderboard(
    results: pd.DataFrame,
    metrics: Sequence[str] = (*TRANSFER, *PERSONALISATION),
    direction: str = ALL,
    intervals: bool = False,
) -> pd.DataFrame:
    """Systems down, metrics across. What does not apply to this run is left out."""
    scores = compared(results, metrics, direction)
    if intervals:
        triples = zip(scores["value"], scores["low"], scores["high"], strict=True)
        scores = scores.assign(value=[with_interval(*triple) for triple in triples])
    table = scores.pivot(index="system", columns="column", values="value")
    present = [name for metric in metrics for name in table if name.split()[0] == metric]
    return table.loc[scores["system"].unique(), present].rename_axis(columns=None)


def shared_out(items: Sequence[_Item], most: int) -> list[Sequence[_Item]]:
    """The fewest parts of at most `most`, about equally long."""
    size = math.ceil(len(items) / math.ceil(len(items) / most))
    return [items[start : start + size] for start in range(0, len(items), size)]


def with_interval(value: float, low: float, high: float) -> str:
    return f"{format_number(value)}\u00a0[{format_number(low)},\u00a0{format_number(high)}]"


def results_text(results: pd.DataFrame) -> str:
    """The main metrics, narrow enough for a terminal."""
    metrics = (
        "joint",
        "meaning",
        "faithful",
        "stock",
        "accuracy",
        "unchanged",
        "uma_real",
        "steer",
    )
    table = leaderboard(results, metrics).rename_axis(index=None)
    return str(table.to_string(float_format=format_number, na_rep="-"))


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
