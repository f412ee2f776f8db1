"""A run's or a sweep's tables and figures, as files for a spreadsheet or a paper."""

from collections.abc import Collection, Mapping, Sequence
from pathlib import Path

import pandas as pd

from xstyle.errors import InputError, unknown_name
from xstyle.files import encode, write_files
from xstyle.metrics.catalogue import Row, choose_metrics
from xstyle.plots.scores import figure_files
from xstyle.report.claims import judge_claims
from xstyle.report.page import report_figures
from xstyle.report.significance import Samples, read_samples, score_table
from xstyle.report.sweeps import SWEEP, Sweep
from xstyle.report.tables import (
    PERSONALISATION,
    TRANSFER,
    caption,
    chosen_systems,
    csv_bytes,
    latex_document,
    latex_program,
    latex_table,
    listed,
    markdown_table,
    ranked_systems,
)
from xstyle.runs.folder import RunFolder
from xstyle.runs.plan import Names
from xstyle.runs.run import Run
from xstyle.systems.table import CONTROLS
from xstyle.terminal import say

EXPORT, PREVIEW = "export", "preview.tex"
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
        tables = {"scores": listed(metrics, "--metrics")}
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
    if latex_program(files.get(PREVIEW, b"").decode()) != "pdflatex":
        say(f"Note: some names are beyond pdflatex, so compile with xelatex, as {PREVIEW} shows.")
    return [folder / name for name in files]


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
    """Its rows are the points of the grid. A single chosen one is what the others are tested by."""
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
        if name == "scores" and (lacking := {*metrics} - {at.metric for at in table.columns}):
            raise InputError(
                f"none of these systems has {', '.join(sorted(lacking))}: leave it out of --metrics"
            )
        if table.columns:
            values = [
                {"system": row} | {at.name: cell.estimate.value for at, cell in cells.items()}
                for row, cells in table.cells.items()
            ]
            headings = ["system", *(at.name for at in table.columns)]
            floats.append(latex_table(table, name))
            files[f"{name}.csv"] = csv_bytes(pd.DataFrame(values, columns=headings))
            files[f"{name}.tex"] = encode(floats[-1])
            files[f"{name}.md"] = encode(markdown_table(table))
            tests += table.tests
    if floats:
        files[PREVIEW] = encode(latex_document(floats))
    return files | ({"tests.csv": csv_bytes(pd.DataFrame(tests))} if tests else {})
