"""What one change to a system does, when all else is equal."""

from collections import defaultdict
from collections.abc import Sequence
from statistics import fmean

import pandas as pd

from xstyle.metrics.catalogue import METRICS
from xstyle.metrics.paired import Gap, can_pair
from xstyle.metrics.rows import ALL, Row
from xstyle.runs.folder import RunFolder
from xstyle.runs.run import Run
from xstyle.runs.significance import Column, Sample, Samples, read_samples
from xstyle.systems.table import SYSTEMS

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
