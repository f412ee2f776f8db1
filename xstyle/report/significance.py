"""Paired tests between systems, over both training seeds and test cases.

`metrics/intervals.py` has the statistics. This module reads a run's scores into the form they need.
"""

import math
from collections import defaultdict
from collections.abc import Sequence
from statistics import fmean
from typing import NamedTuple

import pandas as pd

from xstyle.metrics.catalogue import ALL, METRICS, Row, column_name, revision
from xstyle.metrics.intervals import (
    CaseScores,
    Estimate,
    Gap,
    can_pair,
    case_gap,
    paired_gap,
    read_cases,
)
from xstyle.runs.folder import RunFolder
from xstyle.runs.run import Run
from xstyle.systems.table import SYSTEMS

LEVEL = 0.05  # of a test, so intervals are at 95%
# The chance level of UMA and MRR: a model that ignores history ties all ten histories.
CHANCE = dict.fromkeys(("uma", "uma_real"), 0.1) | dict.fromkeys(
    ("mrr", "mrr_real"), fmean(1 / rank for rank in range(1, 11))
)
_EFFECT_METRICS = ("accuracy", "self_bleu", "perplexity_ends_uncounted", "joint")
_WITHIN_NOISE, _SAME, _UNTESTED = "within noise", "identical", "not testable"


class Column(NamedTuple):
    """One metric in one direction of transfer."""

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
    """One system's scores in one column, a row for each seed. `cases` may be empty."""

    rows: list[Row]
    cases: list[CaseScores]

    @property
    def mean(self) -> float:
        return fmean(row.value for row in self.rows)

    def minus(self, other: "Sample | float") -> Gap | None:
        """The paired difference from another sample, or from a fixed score.

        It uses the scores of single cases where both sides have them, and otherwise the jackknife
        that the rows store. It is None where neither can be paired.
        """
        if isinstance(other, Sample):
            gap = case_gap(self.cases, other.cases)
            if gap is None and can_pair(self.rows + other.rows):
                return paired_gap(self.rows, other.rows)
            return gap
        gap = case_gap(self.cases, other)
        return paired_gap(self.rows, other) if gap is None and can_pair(self.rows) else gap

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


class RunScores:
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
        ignores_history = rival in SYSTEMS and not SYSTEMS[rival].needs_authors
        if rival is None or (ignores_history and metric in CHANCE):
            # Such a rival scores chance by construction, so one seed of it is enough.
            return self._sample(system, metric, ours).minus(CHANCE[metric]) if ours else None
        theirs = self.rows(rival, metric)
        if not (ours and theirs):
            return None
        one, other = (self._sample(name, metric, ours + theirs) for name in (system, rival))
        return one.minus(other)

    def _sample(self, system: str, metric: str, compared: list[Row]) -> Sample:
        """A sample that has its cases only if the rows' jackknife cannot be paired.

        A reference keeps the cases of few metrics. Preferring the jackknife, which it always
        keeps, gives it the same verdicts as the run that it was made from.
        """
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


def effect(
    run: Run, system: str, control: str, metrics: Sequence[str] = _EFFECT_METRICS
) -> pd.DataFrame:
    """`system` minus `control`, with the paired test's 95% interval for each metric.

    With one seed, the interval covers the sampling of test cases, but not variation in training.
    """
    evidence, table = RunScores(run), []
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
    """A table from `effect` as a sentence. The table must have a row."""
    control, system = table.columns[1:3]
    if table["verdict"].eq(_SAME).all():
        return f"{system} and {control} are identical, in their weights or in every score."
    groups = table.groupby("verdict")["metric"].agg(", ".join)
    verdicts = "; ".join(f"{verdict} on {metrics}" for verdict, metrics in groups.items())
    caution = " With one seed, that compares two trained models: another seed may differ."
    return f"Against {control}, {system} is {verdicts}." + caution * (1 in set(table["seeds"]))
