"""A sweep's results: its table and figure, and the settings that score best on the dev split.

`workflows/sweeps.py` runs a sweep. This module reads the folder that it leaves.
"""

import json
from collections.abc import Mapping
from functools import cached_property
from pathlib import Path
from statistics import fmean
from typing import Any, NamedTuple

import matplotlib as mpl
import pandas as pd
from matplotlib.figure import Figure

from xstyle.errors import InputError, unknown_name
from xstyle.metrics.catalogue import ALL, COLUMNS, NEED_A_MODEL, Row, choose_metrics
from xstyle.plots.scores import sweep_figure
from xstyle.plots.theme import figure_files, use_theme
from xstyle.report.significance import LEVEL, Column, Samples, read_samples
from xstyle.report.tables import csv_bytes, with_interval
from xstyle.runs.folder import RunFolder
from xstyle.runs.run import Run
from xstyle.terminal import aligned

FORMAT = 1
SWEEP, POINTS, TABLE = "sweep.json", "points", "results.csv"
FILES = (TABLE, "sweep.pdf", "sweep.png")


class Candidate(NamedTuple):
    """One system at one point of the grid. `rows` are those of its finished seeds."""

    system: str
    settings: dict[str, Any]
    label: str
    folder: RunFolder
    rows: list[Row]
    dev: Samples
    test: Samples
    failure: str | None


def point_label(settings: Mapping[str, Any]) -> str:
    return ", ".join(f"{name}={' '.join(str(value).split())}" for name, value in settings.items())


def finished_rows(folder: RunFolder, system: str, seeds: list[int]) -> list[Row]:
    """A system's rows for those seeds that are up to date, and scored on both dev and test."""
    rows = [Row.from_record(row) for row in folder.rows(stale=False) if row["system"] == system]
    on_dev = {row.seed for row in rows if row.split == "dev" and row.metric not in NEED_A_MODEL}
    return [row for row in rows if row.seed in on_dev and row.seed in seeds]


class Sweep:
    """What `xstyle.sweep` returns. `by` is the metric that chooses, on the dev split."""

    def __init__(self, path: Path | str) -> None:
        self.path = Path(path)
        try:
            stored = json.loads((self.path / SWEEP).read_bytes())
            version = stored["format"]
            if version == FORMAT:
                self.systems: list[str] = stored["systems"]
                self.seeds: list[int] = stored["seeds"]
                self.by: str = stored["by"]
                self._points = [(p["settings"], p["folder"], p["failed"]) for p in stored["points"]]
                self.varied: list[str] = list(self._points[0][0])
        except (OSError, ValueError, LookupError, TypeError):
            raise InputError(
                f"{self.path / SWEEP} is missing or damaged: repeat the sweep's command"
            ) from None
        if version != FORMAT:
            raise InputError(f"{self.path / SWEEP} has format {version!r}: upgrade xstyle")

    def __repr__(self) -> str:
        return f"<Sweep of {', '.join(self.varied)} in {self.path}>"

    def __str__(self) -> str:
        """Each candidate's score on dev and on test, in the metric that chooses."""
        lines = [["", "", f"{self.by} on dev", "on test"]]
        for each in self.candidates:
            samples = [side.get(Column(self.by, ALL)) for side in (each.dev, each.test)]
            cells = [with_interval(*found.estimate()) if found else "-" for found in samples]
            state = "chosen" if self.is_chosen(each) else "failed" if each.failure else ""
            lines.append([each.label, state, *cells])
        return "\n".join(aligned(lines, right=[False] * 4)).replace("\u00a0", " ")

    @cached_property
    def candidates(self) -> list[Candidate]:
        found = []
        for system in self.systems:
            for settings, name, failed in self._points:
                folder = RunFolder(self.path / POINTS / Path(name).name)
                folder.verify(folder.current(), ["scores", "cases"])
                rows = finished_rows(folder, system, self.seeds)
                dev, test = (read_samples(folder, rows, s).get(system, {}) for s in ("dev", "test"))
                label = f"{system}, " * (len(self.systems) > 1) + point_label(settings)
                failure = failed.get(system)
                found.append(Candidate(system, settings, label, folder, rows, dev, test, failure))
        return found

    @property
    def best(self) -> dict[str, dict[str, Any]]:
        """For each system, the varied settings that scored best on dev."""
        return {
            system: ranked[0].settings for system, (ranked, _) in self._choices.items() if ranked
        }

    @property
    def failed(self) -> dict[str, str]:
        """Why training stopped, for each candidate where it did."""
        return {each.label: each.failure for each in self.candidates if each.failure}

    @property
    def notices(self) -> list[str]:
        """What failed, how sure each choice is, and what a reader of the scores should know."""
        notices = [
            f"{label} failed, and cannot be chosen: {why}" for label, why in self.failed.items()
        ]
        notices += [remark for _, remark in self._choices.values() if remark]
        notices += [notice for each in self.candidates for notice in Run(each.folder).notices]
        return list(dict.fromkeys(notices))

    def is_chosen(self, candidate: Candidate) -> bool:
        return self.best.get(candidate.system) == candidate.settings

    def run(self, system: str | None = None) -> Run:
        """The run of the chosen settings, with its outputs and model."""
        system = system or self.systems[0]
        if system not in self.systems:
            raise unknown_name("system in this sweep", system, self.systems)
        ranked, remark = self._choices[system]
        if not ranked:
            raise InputError(remark)
        return Run(ranked[0].folder)

    def results(self) -> pd.DataFrame:
        """One row for each system, point of the grid, seed, split, direction and metric."""
        records = [
            {**row._asdict(), **each.settings, "chosen": self.is_chosen(each)}
            for each in self.candidates
            for row in each.rows
        ]
        return pd.DataFrame(records, columns=[COLUMNS[0], *self.varied, *COLUMNS[1:], "chosen"])

    def plot(self, metric: str | None = None) -> Figure:
        """A metric on dev and on test, across the setting that has the most values."""
        column = Column(choose_metrics(metric or self.by)[0], ALL)
        across = max(self.varied, key=lambda name: len({p[0][name] for p in self._points}))
        records = []
        for each in self.candidates:
            rest = {name: value for name, value in each.settings.items() if name != across}
            line = ", ".join(
                filter(None, [each.system * (len(self.systems) > 1), point_label(rest)])
            )
            for split, samples in (("dev", each.dev), ("test", each.test)):
                if sample := samples.get(column):
                    place = {"split": split, "line": line, "x": str(each.settings[across])}
                    seeds = [row.value for row in sample.rows]
                    found = {"seeds": seeds, "chosen": self.is_chosen(each)}
                    records.append(place | sample.estimate()._asdict() | found)
        if not records:
            raise InputError(f"this sweep has no {column.metric}: choose a metric of its table")
        with mpl.rc_context():
            use_theme()
            return sweep_figure(pd.DataFrame(records), across, column.metric)

    def files(self) -> dict[str, bytes]:
        """The table, and the figure if there are scores to draw."""
        files = {TABLE: csv_bytes(self.results())}
        if any(Column(self.by, ALL) in each.dev for each in self.candidates):
            files |= figure_files(lambda: {"sweep": self.plot()})
        return files

    @cached_property
    def _choices(self) -> dict[str, tuple[list[Candidate], str]]:
        return {system: self._choose(system) for system in self.systems}

    def _choose(self, system: str) -> tuple[list[Candidate], str]:
        """The candidates, best first, and a remark. It reads no score on test."""
        column, none = Column(self.by, ALL), f"no settings were chosen for {system}, as"
        own = [each for each in self.candidates if each.system == system and not each.failure]
        if not own:
            return [], f"{none} it failed at every point"
        if any({row.seed for row in each.rows} != set(self.seeds) for each in own):
            return [], f"{none} the sweep is unfinished: repeat its command"
        if any(column not in each.dev for each in own):
            return [], (
                f"{none} it has no {self.by} on dev: repeat the command with --by and another "
                "metric, which trains nothing again"
            )
        if len({row.signature for each in own for row in each.dev[column].rows}) > 1:
            return [], f"{none} the grid changes the data or the judges, so scores do not compare"

        def dev_score(each: Candidate) -> float:
            samples = [sample for at, sample in each.dev.items() if at.metric == self.by]
            return column.sign * fmean(one.mean for one in samples if one.rows[0].is_compared)

        ranked = sorted(own, key=dev_score, reverse=True)  # a tie goes to the earlier point
        return ranked, self._caveat(ranked, column) if len(ranked) > 1 else ""

    def _caveat(self, ranked: list[Candidate], column: Column) -> str:
        """Why the best candidate may be no better than the second, or else nothing."""
        first, second = ranked[:2]
        scores = {tuple(row for row in each.rows if row.split == "dev") for each in ranked}
        if len(scores) == 1:
            return f"{first.system} scores the same at every point: it may not use these settings"
        gap = first.dev[column].minus(second.dev[column])
        if gap and gap.p_value >= LEVEL:
            return (
                f"on dev, the lead of {first.label} over {second.label} is within noise "
                f"(p = {gap.p_value:.2f})"
            )
        return ""
