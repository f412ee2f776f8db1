"""`xstyle export`: a run's or a sweep's tables and figures, as files for a paper.

A table gives each score with its interval, marks the best system of each column, and marks those
that differ from it in a paired test. It is written as CSV, LaTeX and Markdown.
"""

import itertools
import math
import re
import unicodedata
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

import pandas as pd
from tabulate import tabulate

from xstyle.analysis.linguistics import holm
from xstyle.errors import InputError, unknown_name
from xstyle.files import encode, write_files
from xstyle.metrics.catalogue import (
    ALL,
    Row,
    choose_metrics,
)
from xstyle.metrics.intervals import Estimate, can_pair
from xstyle.plots.theme import figure_files
from xstyle.report.claims import judge_claims
from xstyle.report.page import report_figures
from xstyle.report.significance import LEVEL, Column, Sample, Samples, read_samples
from xstyle.report.sweeps import SWEEP, Sweep
from xstyle.report.tables import (
    PERSONALISATION,
    TRANSFER,
    caption,
    chosen_systems,
    csv_bytes,
    name_list,
    ranked_systems,
    split_evenly,
)
from xstyle.runs.folder import RunFolder
from xstyle.runs.plan import Names
from xstyle.runs.run import Run
from xstyle.systems.table import CONTROLS
from xstyle.terminal import say

EXPORT = "export"  # the default folder, inside the run
_PREVIEW = "preview.tex"
_DIFFERS, _UNTESTED = "†", "?"
_LATEX_ESCAPES = (
    {mark: f"\\{mark}" for mark in "&%$#_{}"}
    | {mark: f"{{{mark}}}" for mark in "[]*"}  # after a line break, they would be its options
    | {"\\": r"\textbackslash{}", "~": r"\textasciitilde{}", "^": r"\textasciicircum{}"}
    | {"<": r"\textless{}", ">": r"\textgreater{}", "|": r"\textbar{}"}
    | {'"': r"\texttt{\char34}", "`": r"\texttt{\char18}", "†": r"\textdagger{}"}
    | {"↑": r"$\uparrow$", "↓": r"$\downarrow$", "→": r"$\rightarrow$"}
)
_ARROWS = {1: "↑", -1: "↓", 0: ""}
# In points, at \footnotesize. The page is 5.5 inches wide, the narrowest of the field's venues.
_PAGE_WIDTH, _SCORE_WIDTH, _SEEDS_WIDTH = 396, 54, 28
_LETTER_WIDTH, _LONGEST_NAME = 4.6, 130
_MOST_LINES = 30  # a float cannot run on to the next page
_HEADING = 10  # letters that fit above a score
Tables = Mapping[str, Sequence[str]]  # a file's name, and its metrics


def export(
    run: Path | str,
    out: Path | str | None = None,
    *,
    metrics: Names | None = None,
    only: Names | None = None,
    baseline: str | None = None,
    force: bool = False,
) -> list[Path]:
    """Write a run's or a sweep's tables and figures, by default to `RUN/export`.

    Tables come as LaTeX, Markdown and CSV. `metrics` makes one table of just those, and `only`
    names its systems. Paired tests are against `baseline`, or else the best of each column.
    """
    folder = Path(out or Path(run, EXPORT))
    if folder.is_file():
        raise InputError(f"{folder} is a file: give --out a folder")
    tables: Tables = {"transfer": TRANSFER, "personalisation": PERSONALISATION}
    if metrics is not None:
        tables = {"scores": name_list(metrics, "--metrics")}
        choose_metrics(tables["scores"])
    source: Sweep | Run
    if Path(run, SWEEP).is_file():
        source = Sweep(run)
        files = _sweep_files(source, tables, only, baseline)
    else:
        RunFolder(run).verify()
        source = Run(RunFolder(run))
        files = _run_files(source, tables, only, baseline)
    write_files({folder / name: content for name, content in files.items()}, force=force)
    for notice in source.notices:
        say(f"Note: {notice}")
    if latex_program(files.get(_PREVIEW, b"").decode()) != "pdflatex":
        say(f"Note: pdflatex cannot typeset some names, so use xelatex, as {_PREVIEW} shows.")
    return [folder / name for name in files]


class Cell(NamedTuple):
    estimate: Estimate
    is_best: bool
    mark: str  # _DIFFERS, _UNTESTED or nothing


@dataclass(frozen=True)
class ScoreTable:
    """`cells` and `seeds` are by row, with the controls last. `tests` has a record for each."""

    title: str
    columns: list[Column]
    cells: dict[str, dict[Column, Cell]]
    seeds: dict[str, int]
    controls: list[str]
    baseline: str | None
    signatures: dict[Column, list[str]]
    spanned: frozenset[Column]  # those with an interval that only spans its seeds' own
    tests: list[dict[str, Any]]

    def caption(self, columns: Sequence[Column], rows: Sequence[str]) -> str:
        """What a reader must know of this part of the table, in plain text."""
        cells = [
            cell for row in rows for column, cell in self.cells[row].items() if column in columns
        ]
        marks = {cell.mark for cell in cells}
        counts = {self.seeds[row] > 1 for row in rows}
        against = self.baseline or "the best system"
        sentences = {
            f"{self.title}.": True,
            "Scores are means over seeds, with 95% intervals over seeds and test cases.": (
                True in counts
            ),
            "Where a run stored no cases, the interval spans those of its seeds.": (
                not self.spanned.isdisjoint(columns)
            ),
            "With one seed, 95% intervals and tests cover the test cases alone, not training.": (
                False in counts
            ),
            "The best system in each column is in bold.": any(cell.is_best for cell in cells),
            "Controls are in italics, and do not count as systems.": {*rows} & {*self.controls},
            f"{_DIFFERS} differs from {against} in a paired test (p < {LEVEL}, with Holm's "
            "correction in each column).": any(test["p"] is not None for test in self.tests),
            f"{_UNTESTED} could not be tested against {against}.": _UNTESTED in marks,
        }
        return " ".join(sentence for sentence, applies in sentences.items() if applies)


def score_table(
    title: str,
    samples: Mapping[str, Samples],
    metrics: Sequence[str],
    controls: Collection[str] = (),
    baseline: str | None = None,
) -> ScoreTable:
    """Test every row against `baseline`, or else against the best system of each column.

    A control cannot be the best: copying would win every measure of content.
    """
    shown = {
        column
        for own in samples.values()
        for column, each in own.items()
        if each.rows[0].is_compared
    }
    columns = [column for metric in metrics for column in sorted(shown) if column.metric == metric]
    names = [name for name, own in samples.items() if own.keys() & columns]
    names.sort(key=lambda name: name in controls)
    cells: dict[str, dict[Column, Cell]] = {name: {} for name in names}
    signatures, spanned = {}, set()
    tests: list[dict[str, Any]] = []
    for column in columns:
        own = {name: samples[name][column] for name in names if column in samples[name]}
        signed = {
            name: column.sign * each.mean for name, each in own.items() if name not in controls
        }
        best = max(signed, key=signed.__getitem__) if signed and column.sign else None
        rival = baseline or best
        found = _paired_tests(column, own, rival) if rival else {}
        tests += found.values()
        for name, sample in own.items():
            is_best = len({*signed.values()}) > 1 and signed.get(name) == max(signed.values())
            cells[name][column] = Cell(sample.estimate(), is_best, _mark(found.get(name)))
            if len(sample.rows) > 1 and not (sample.cases or can_pair(sample.rows)):
                spanned.add(column)
        signatures[column] = [*dict.fromkeys(row.signature for s in own.values() for row in s.rows)]
    seeds = {name: min(len(samples[name][column].rows) for column in cells[name]) for name in names}
    shown_controls = [name for name in names if name in controls]
    return ScoreTable(
        title,
        columns,
        cells,
        seeds,
        shown_controls,
        baseline,
        signatures,
        frozenset(spanned),
        tests,
    )


def latex_table(table: ScoreTable, label: str) -> str:
    """Floats that need only the booktabs package: as many as keep each within a page."""
    widths = [_LETTER_WIDTH * sum(1 + _is_wide(letter) for letter in name) for name in table.cells]
    room = _PAGE_WIDTH - min(max(widths), _LONGEST_NAME) - _SEEDS_WIDTH * _has_seeds(table)
    heights = [math.ceil(width / _LONGEST_NAME) for width in widths]
    wraps = max(heights) > 1
    parts = itertools.product(
        split_evenly(table.columns, int(room // _SCORE_WIDTH)),
        split_evenly(list(table.cells), max(1, _MOST_LINES * len(heights) // sum(heights))),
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
    """A pipe table, which GitHub and Pandoc read, with its caption and signatures."""

    def cell(found: Cell | None, column: Column) -> str:
        if found is None:
            return "\u2013"
        value, low, high = (f"{x:.{_decimals(found, column)}f}" for x in found.estimate)
        return f"{f'**{value}**' if found.is_best else value}{found.mark} ({low}\u2013{high})"

    seeds = _has_seeds(table)
    headings = [
        _escape_markdown(column.name.replace(">", "→") + _ARROWS[column.sign])
        for column in table.columns
    ]
    headings = ["system", *["seeds"] * seeds, *headings]
    rows = []
    for name, cells in table.cells.items():
        own = [cell(cells.get(column), column) for column in table.columns]
        title = f"*{_escape_markdown(name)}*" if name in table.controls else _escape_markdown(name)
        rows.append([title, *[str(table.seeds[name])] * seeds, *own])
    caption = _escape_markdown(table.caption(table.columns, list(table.cells)))
    signatures = [f"    {' '.join(text.split())}" for text in _signatures(table, table.columns)]
    sides = ["left", *["right"] * (len(headings) - 1)]
    grid = tabulate(rows, headings, "pipe", colalign=sides, disable_numparse=True)
    return "\n".join([grid, "", f"{caption} Signatures:", "", *signatures, ""])


def _run_files(
    run: Run, tables: Tables, only: Names | None, baseline: str | None
) -> dict[str, bytes]:
    folder, results = RunFolder(run.path), run.results()
    ranked = ranked_systems(results)
    names = chosen_systems(only, ranked)
    if baseline is not None:
        names = list(dict.fromkeys([*names, *chosen_systems([baseline], ranked)]))
    rows = [Row.from_record(row) for row in folder.rows() if row["system"] in names]
    samples = read_samples(folder, rows)
    title = _title(run)
    if stale := {e["system"] for e in run.manifest["experiments"] if e.get("stale")} & {*names}:
        title += f". From earlier code or libraries: {', '.join(sorted(stale))}"
    ordered = {name: samples.get(name, {}) for name in names}
    files = {"results.csv": csv_bytes(results), "claims.csv": csv_bytes(judge_claims(run))}
    files |= _table_files(title, ordered, tables, CONTROLS, baseline)
    for system in run.systems:
        if (only is None or system in names) and len(outputs := run.outputs(system)):
            files[f"outputs-{Path(system).name}.csv"] = csv_bytes(outputs)
    return files | figure_files(lambda: report_figures(results[results["system"].isin(names)]))


def _sweep_files(
    sweep: Sweep, tables: Tables, only: Names | None, baseline: str | None
) -> dict[str, bytes]:
    """Each point of the grid is a row. If just one was chosen, it is the default baseline."""
    systems = chosen_systems(only, sweep.systems)
    shown = [each for each in sweep.candidates if each.system in systems and each.rows]
    if not shown:
        raise InputError(f"{sweep.path} has no scores yet: repeat the sweep's command")
    labels = {each.label: each.label + " (chosen)" * sweep.is_chosen(each) for each in shown}
    chosen = [each.label for each in shown if sweep.is_chosen(each)]
    baseline = baseline or (chosen[0] if len(chosen) == 1 else None)
    if baseline is not None and baseline not in labels:
        raise unknown_name("row of this sweep", baseline, labels)
    title = f"{_title(Run(shown[0].folder))}, for {', '.join(systems)}"
    title += f". Settings were chosen by {sweep.by} on the dev split" * bool(chosen)
    samples = {labels[each.label]: each.test for each in shown}
    return sweep.files() | _table_files(title, samples, tables, (), baseline and labels[baseline])


def _title(run: Run) -> str:
    return f"{caption(run.manifest['data'])}, preset {run.preset}"


def _table_files(
    title: str,
    samples: Mapping[str, Samples],
    tables: Tables,
    controls: Collection[str],
    baseline: str | None,
) -> dict[str, bytes]:
    files, floats, tests = {}, [], []
    for name, metrics in tables.items():
        table = score_table(title, samples, metrics, controls, baseline)
        if name == "scores" and (
            lacking := {*metrics} - {column.metric for column in table.columns}
        ):
            raise InputError(
                f"none of these systems has {', '.join(sorted(lacking))}: leave it out of --metrics"
            )
        if table.columns:
            values = [
                {"system": row}
                | {column.name: cell.estimate.value for column, cell in cells.items()}
                for row, cells in table.cells.items()
            ]
            headings = ["system", *(column.name for column in table.columns)]
            floats.append(latex_table(table, name))
            files[f"{name}.csv"] = csv_bytes(pd.DataFrame(values, columns=headings))
            files[f"{name}.tex"] = encode(floats[-1])
            files[f"{name}.md"] = encode(markdown_table(table))
            tests += table.tests
    if floats:
        files[_PREVIEW] = encode(latex_document(floats))
    return files | ({"tests.csv": csv_bytes(pd.DataFrame(tests))} if tests else {})


def _paired_tests(
    column: Column, samples: Mapping[str, Sample], rival: str
) -> dict[str, dict[str, Any]]:
    tests: dict[str, dict[str, Any]] = {}
    made = []
    for name, sample in samples.items():
        if name != rival:
            tests[name] = {"system": name, "against": rival, **column._asdict()} | dict.fromkeys(
                ("difference", "low", "high", "seeds", "p", "p_holm")
            )
            if gap := rival in samples and sample.minus(samples[rival]):
                _, low, high = gap.interval(LEVEL)
                found = {"difference": gap.value, "low": low, "high": high, "seeds": gap.seeds}
                tests[name].update(found, p=gap.p_value)
                made.append(tests[name])
    for test, corrected in zip(made, holm([test["p"] for test in made]).tolist(), strict=True):
        test["p_holm"] = corrected
    return tests


def _mark(test: Mapping[str, Any] | None) -> str:
    if test is None:
        return ""
    return _UNTESTED if test["p"] is None else _DIFFERS * (test["p_holm"] < LEVEL)


def _latex_float(
    table: ScoreTable, columns: Sequence[Column], rows: Sequence[str], label: str, wraps: bool
) -> str:
    def line(cells: Iterable[str]) -> str:
        return " & ".join(cells) + r" \\"

    seeds, body = _has_seeds(table), []
    for name in rows:
        if name != rows[0] and table.controls[:1] == [name]:
            body.append(r"\midrule")
        title = rf"\raggedright\hangindent=1em {_breakable(name)}" if wraps else _escape_latex(name)
        title = r"\itshape " * (name in table.controls) + title
        scores = (_latex_cell(table.cells[name].get(column), column) for column in columns)
        body.append(line([title, *[str(table.seeds[name])] * seeds, *scores]))
    signatures = "; ".join(map(_breakable, _signatures(table, columns)))
    notes = _escape_latex(table.caption(columns, rows))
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
            rf"\caption[{{{_escape_latex(table.title)}}}]{{{notes}",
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
    stacked = r" \\ ".join(map(_escape_latex, lines))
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
    mark = rf"\textsuperscript{{{_escape_latex(cell.mark)}}}" if cell.mark else ""
    return rf"{mark}${number}^{{+{up}}}_{{-{down}}}$"


def _escape_latex(text: str) -> str:
    """No font has every symbol, so an emoji is written as its code point."""

    def one(letter: str) -> str:
        if letter in _LATEX_ESCAPES:
            return _LATEX_ESCAPES[letter]
        if letter.isspace():
            return " "
        kind = unicodedata.category(letter)
        is_drawn = kind[0] in "LNP" or (letter <= "\xff" and kind[0] == "S") or kind in ("Mn", "Mc")
        return letter if is_drawn else f"(U+{ord(letter):04X})"

    plain = re.sub("[\ufe00-\ufe0f]", "", unicodedata.normalize("NFC", text))
    return re.sub(r"([-,'])(?=\1)", r"\1{}", "".join(map(one, plain)))  # no ligatures


def _breakable(text: str) -> str:
    """A long name has no spaces, at which a line could end or stretch."""
    pieces = re.findall(r"[^|/+,=_.:-]{1,24}[|/+,=_.:-]?|.", text, flags=re.DOTALL)
    return r"\hskip0pt plus1pt\relax{}".join(map(_escape_latex, pieces))


def _escape_markdown(text: str) -> str:
    marks = r"[\\`*\[\]<>|&~$^@#]|(?<![^\W_])_|_(?![^\W_])|:(?=\S)|(?<=www)\."
    return re.sub(marks, r"\\\g<0>", " ".join(text.split()))


def _signatures(table: ScoreTable, columns: Iterable[Column]) -> list[str]:
    return list(dict.fromkeys(text for column in columns for text in table.signatures[column]))


def _decimals(cell: Cell, column: Column) -> int:
    return 3 if column.ceiling == 1 else 1 if cell.estimate.value < 1000 else 0


def _has_seeds(table: ScoreTable) -> bool:
    return max(table.seeds.values()) > 1


def _is_wide(letter: str) -> bool:
    return unicodedata.east_asian_width(letter) in "WF"
