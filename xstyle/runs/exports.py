"""A run's tables and figures, as files for a spreadsheet or a paper."""

from pathlib import Path
from typing import Any

import matplotlib as mpl
import pandas as pd

from xstyle.display.markup import format_number
from xstyle.errors import InputError
from xstyle.files import encode, write_atomically
from xstyle.plots.results import figure_bytes
from xstyle.plots.theme import use_theme
from xstyle.runs.claims import judge_claims
from xstyle.runs.report import report_figures
from xstyle.runs.run import open_run
from xstyle.runs.tables import PERSONALISATION, TRANSFER, leaderboard

_FORMULA_STARTS = ("=", "+", "-", "@", "\t", "\r", "\n")
_LATEX = str.maketrans(
    {mark: f"\\{mark}" for mark in "&%$#_{}"}
    | {"\\": r"\textbackslash{}", "~": r"\textasciitilde{}", "^": r"\textasciicircum{}"}
    | {"<": r"\textless{}", ">": r"\textgreater{}", "|": r"\textbar{}", "[": "{[}", "\n": " "}
)


def export(run: Path | str, out: Path | str | None = None) -> list[Path]:
    """Write tables as CSV and LaTeX, and figures as PDF and PNG, by default to `RUN/export`."""
    opened = open_run(run)
    folder = Path(out or opened.path / "export")
    if folder.is_file():
        raise InputError(f"{folder} is a file: give --out a folder")
    results, data = opened.results(), opened.manifest["data"]
    caption = f"Test scores on {data['name']}{' (generated data)' if data['generated'] else ''}"
    claims = judge_claims(results, data["name"])
    files = {"results.csv": csv_bytes(results), "claims.csv": csv_bytes(claims)}
    for name, metrics in (("transfer", TRANSFER), ("personalisation", PERSONALISATION)):
        table = leaderboard(results, metrics).reset_index()
        if len(table):
            files[f"{name}.csv"] = csv_bytes(table)
            files[f"{name}.tex"] = encode(latex_table(table, f"{caption}, preset {opened.preset}."))
    for system in opened.systems:
        if len(outputs := opened.outputs(system)):
            files[f"outputs-{Path(system).name}.csv"] = csv_bytes(outputs)
    with mpl.rc_context():
        use_theme()
        for name, figure in report_figures(results).items():
            files.update({f"{name}.{kind}": figure_bytes(figure, kind) for kind in ("pdf", "png")})
    for name, content in files.items():
        write_atomically(folder / name, content)
    return [folder / name for name in files]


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
