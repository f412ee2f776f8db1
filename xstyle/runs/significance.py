"""A table for a paper: each score's interval, the best of each column, and the paired tests."""

import math
from collections import defaultdict
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from statistics import fmean
from typing import Any, NamedTuple

from xstyle.metrics.cases import CaseScores, read_cases
from xstyle.metrics.catalogue import METRICS
from xstyle.metrics.intervals import Estimate
from xstyle.metrics.paired import Gap, can_pair, case_gap, holm, paired_gap
from xstyle.metrics.rows import ALL, Row, column_name, revision
from xstyle.runs.folder import RunFolder

LEVEL = 0.05
DIFFERS, UNTESTED = "†", "?"


class Column(NamedTuple):
    metric: str
    direction: str

    @property
    def name(self) -> str:
        return column_name(*self)

    @property
    def sign(self) -> int:
        """1 where higher is better, -1 where lower is, and else 0."""
        return {"higher": 1, "lower": -1, "neither": 0}[METRICS[self.metric].better]

    @property
    def ceiling(self) -> float:
        """The highest score that there can be."""
        if self.metric.startswith("perplexity"):
            return math.inf
        return 100 if "bleu" in self.metric and self.metric != "bleu5_short" else 1


class Sample(NamedTuple):
    """One system's scores in one column, seed by seed. An older run stored no `cases`."""

    rows: list[Row]
    cases: list[CaseScores]

    @property
    def mean(self) -> float:
        return fmean(row.value for row in self.rows)

    def minus(self, other: "Sample | float") -> Gap | None:
        """None where the two cannot be paired."""
        if not isinstance(other, Sample):
            if self.cases:
                return case_gap(self.cases, other)
            return paired_gap(self.rows, other) if can_pair(self.rows) else None
        if self.cases and other.cases:
            return case_gap(self.cases, other.cases)
        return paired_gap(self.rows, other.rows) if can_pair(self.rows + other.rows) else None

    def estimate(self) -> Estimate:
        """The mean over seeds, with a 95% interval over seeds and cases.

        One seed keeps its row's interval. Without cases, it spans the intervals of all seeds.
        """
        if len(self.rows) > 1 and (gap := self.minus(0.0)):
            _, low, high = gap.interval(LEVEL)
            ceiling = Column(self.rows[0].metric, ALL).ceiling
            return Estimate(self.mean, max(low, 0), min(high, ceiling))
        return Estimate(self.mean, min(r.low for r in self.rows), max(r.high for r in self.rows))


Samples = dict[Column, Sample]


def read_samples(folder: RunFolder, rows: Sequence[Row], split: str = "test") -> dict[str, Samples]:
    """Some of a run's rows by system and column, with their cases. Older revisions are left out."""
    rows = [row for row in rows if row.split == split and row.metric in METRICS]
    latest: dict[str, int] = defaultdict(int)
    for row in rows:
        latest[row.metric] = max(latest[row.metric], revision(row.signature))
    grouped: dict[str, dict[Column, list[Row]]] = defaultdict(lambda: defaultdict(list))
    for row in rows:
        if revision(row.signature) == latest[row.metric]:
            grouped[row.system][Column(row.metric, row.direction)].append(row)
    styles = folder.manifest["data"]["styles"]
    samples: dict[str, Samples] = {}
    for system, columns in grouped.items():
        # A signature names the split and the metric.
        stored = {(c.seed, c.signature): c for c in read_cases(folder.records("cases", system))}
        samples[system] = {}
        for column, own in columns.items():
            found = [stored[key] for row in own if (key := (row.seed, row.signature)) in stored]
            cases = [each.within(column.direction, styles) for each in found]
            samples[system][column] = Sample(own, cases if len(cases) == len(own) else [])
    return samples


class Cell(NamedTuple):
    estimate: Estimate
    is_best: bool
    mark: str  # DIFFERS, UNTESTED or nothing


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
        cells = [cell for row in rows for at, cell in self.cells[row].items() if at in columns]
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
            f"{DIFFERS} differs from {against} in a paired test (p < {LEVEL}, with Holm's "
            "correction in each column).": any(test["p"] is not None for test in self.tests),
            f"{UNTESTED} could not be tested against {against}.": UNTESTED in marks,
        }
        return " ".join(sentence for sentence, applies in sentences.items() if applies)


def score_table(
    title: str,
    samples: Mapping[str, Samples],
    metrics: Sequence[str],
    controls: Collection[str] = (),
    baseline: str | None = None,
) -> ScoreTable:
    """Test every row against `baseline`, or else against the best that is no control.

    A control cannot be the best: copying would win every measure of content.
    """
    shown = {at for own in samples.values() for at, each in own.items() if each.rows[0].is_compared}
    columns = [at for metric in metrics for at in sorted(shown) if at.metric == metric]
    names = [name for name, own in samples.items() if own.keys() & columns]
    names.sort(key=lambda name: name in controls)
    cells: dict[str, dict[Column, Cell]] = {name: {} for name in names}
    signatures, spanned = {}, set()
    tests: list[dict[str, Any]] = []
    for at in columns:
        own = {name: samples[name][at] for name in names if at in samples[name]}
        merits = {name: at.sign * each.mean for name, each in own.items() if name not in controls}
        best = max(merits, key=merits.__getitem__) if merits and at.sign else None
        rival = baseline or best
        found = _tests(at, own, rival) if rival else {}
        tests += found.values()
        for name, sample in own.items():
            is_best = len({*merits.values()}) > 1 and merits.get(name) == max(merits.values())
            cells[name][at] = Cell(sample.estimate(), is_best, _mark(found.get(name)))
            if len(sample.rows) > 1 and not (sample.cases or can_pair(sample.rows)):
                spanned.add(at)
        signatures[at] = [*dict.fromkeys(row.signature for s in own.values() for row in s.rows)]
    seeds = {name: min(len(samples[name][at].rows) for at in cells[name]) for name in names}
    lower = [name for name in names if name in controls]
    return ScoreTable(
        title, columns, cells, seeds, lower, baseline, signatures, frozenset(spanned), tests
    )


def _tests(at: Column, samples: Mapping[str, Sample], rival: str) -> dict[str, dict[str, Any]]:
    tests: dict[str, dict[str, Any]] = {}
    made = []
    for name, sample in samples.items():
        if name != rival:
            tests[name] = {"system": name, "against": rival, **at._asdict()} | dict.fromkeys(
                ("difference", "low", "high", "seeds", "p", "p_holm")
            )
            if gap := rival in samples and sample.minus(samples[rival]):
                _, low, high = gap.interval(LEVEL)
                found = {"difference": gap.value, "low": low, "high": high, "seeds": gap.seeds}
                tests[name].update(found, p=gap.p_value)
                made.append(tests[name])
    for test, corrected in zip(made, holm([test["p"] for test in made]), strict=True):
        test["p_holm"] = corrected
    return tests


def _mark(test: Mapping[str, Any] | None) -> str:
    if test is None:
        return ""
    return UNTESTED if test["p"] is None else DIFFERS * (test["p_holm"] < LEVEL)
