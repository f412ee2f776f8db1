"""A table for a paper: each score's interval, the best of each column, and the paired tests.

What one change to a system does, when all else is equal.
"""

import math
from collections import defaultdict
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from statistics import fmean
from typing import Any, NamedTuple

import pandas as pd

from xstyle.metrics.catalogue import ALL, METRICS, Row, column_name, revision
from xstyle.metrics.intervals import Estimate
from xstyle.metrics.paired import CaseScores, Gap, can_pair, case_gap, holm, paired_gap, read_cases
from xstyle.runs.folder import RunFolder
from xstyle.runs.run import Run
from xstyle.systems.table import SYSTEMS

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


# What a model scores that ignores history: all ten histories tie.
CHANCE = dict.fromkeys(("uma", "uma_real"), 0.1) | dict.fromkeys(
    ("mrr", "mrr_real"), fmean(1 / rank for rank in range(1, 11))
)
_METRICS = ("accuracy", "self_bleu", "perplexity_ends_uncounted", "joint")
_WITHIN_NOISE, _SAME, _UNTESTED = "within noise", "identical", "not testable"


class Evidence:
    """A run's test scores, seed by seed. Those from earlier code or damaged files are left out."""

    def __init__(self, run: Run) -> None:
        self._folder = folder = RunFolder(run.path)
        self._samples: dict[str, Samples] = {}
        self._rows: dict[tuple[str, str], list[Row]] = defaultdict(list)
        self._scores: dict[str, dict[int | None, set[object]]] = defaultdict(dict)
        for row in map(Row.from_record, folder.rows(stale=False)):
            if row.split == "test":
                own = self._scores[row.system].setdefault(row.seed, set())
                own.add((row.metric, row.direction, row.value))
                if row.direction == ALL:
                    self._rows[row.system, row.metric].append(row)
        self._weights = {
            (entry["system"], entry["seed"]): entry.get("checksums", {}).get("weights.safetensors")
            for entry in folder.current()
        }
        self.systems = frozenset(self._scores)

    def rows(self, system: str, metric: str) -> list[Row]:
        return self._rows.get((system, metric), [])

    def mean(self, system: str, metric: str) -> float:
        return fmean(row.value for row in self.rows(system, metric))

    def gap(self, system: str, rival: str | None, metric: str) -> Gap | None:
        """`system` minus `rival`, or minus chance. None where the rows allow no paired test."""
        ours = self.rows(system, metric)
        is_blind = rival in SYSTEMS and not SYSTEMS[rival].needs_authors
        if rival is None or (is_blind and metric in CHANCE):  # then no seed can change its score
            return self._sample(system, metric, ours).minus(CHANCE[metric]) if ours else None
        theirs = self.rows(rival, metric)
        if not (ours and theirs):
            return None
        one, other = (self._sample(name, metric, ours + theirs) for name in (system, rival))
        return one.minus(other)

    def _sample(self, system: str, metric: str, compared: list[Row]) -> Sample:
        """The rows' own jackknife serves where it can, so a run and its reference agree."""
        rows = self.rows(system, metric)
        if can_pair(compared):
            return Sample(rows, [])
        if system not in self._samples:
            own = [row for (name, _), some in self._rows.items() if name == system for row in some]
            self._samples[system] = read_samples(self._folder, own).get(system, {})
        return self._samples[system].get(Column(metric, ALL), Sample(rows, []))

    def are_same(self, one: str, other: str) -> bool:
        """Whether every seed that both have gave them the same weights, or the very same scores.

        A run keeps the weights of one seed only, and the first release kept no checksums.
        """
        ours, theirs = self._scores.get(one, {}), self._scores.get(other, {})
        shared = ours.keys() & theirs.keys()

        def is_same(seed: int | None) -> bool:
            weights = {self._weights.get((name, seed)) for name in (one, other)}
            return (len(weights) == 1 and None not in weights) or ours[seed] == theirs[seed]

        return bool(shared) and all(map(is_same, shared))


def effect(run: Run, system: str, control: str, metrics: Sequence[str] = _METRICS) -> pd.DataFrame:
    """`system` minus `control`, with the paired test's 95% interval for each metric.

    With one seed, the interval covers the luck of the test cases alone.
    """
    evidence, table = Evidence(run), []
    for metric in metrics:
        if not (evidence.rows(system, metric) and evidence.rows(control, metric)):
            continue
        before, after = evidence.mean(control, metric), evidence.mean(system, metric)
        low = high = float("nan")
        seeds = min(len(evidence.rows(name, metric)) for name in (system, control))
        verdict = _UNTESTED
        if gap := evidence.gap(system, control, metric):
            (_, low, high), seeds = gap.interval(), gap.seeds
            is_better = (gap.value > 0) == (METRICS[metric].better == "higher")
            verdict = _WITHIN_NOISE if low <= 0 <= high else "better" if is_better else "worse"
        if evidence.are_same(system, control):
            verdict = _SAME
        table.append((metric, before, after, after - before, low, high, seeds, verdict))
    columns = ["metric", control, system, "change", "low", "high", "seeds", "verdict"]
    return pd.DataFrame(table, columns=columns)


def in_words(table: pd.DataFrame) -> str:
    """An `effect` that has rows, as a sentence, and what one seed cannot show."""
    control, system = table.columns[1:3]
    if table["verdict"].eq(_SAME).all():
        return f"{system} and {control} are identical, in their weights or in every score."
    groups = table.groupby("verdict")["metric"].agg(", ".join)
    verdicts = "; ".join(f"{verdict} on {metrics}" for verdict, metrics in groups.items())
    caution = " With one seed, that compares two trained models: another seed may differ."
    return f"Against {control}, {system} is {verdicts}." + caution * (1 in set(table["seeds"]))
