"""Confidence intervals and paired tests, and the per-case scores that a run stores for them.

A score is a function of sums over cases, so resampling is a matrix product. `bootstrap` and
`paired_difference` allow for the choice of test cases. `paired_gap` and `case_gap` allow for
training seeds too: seeds and groups of cases are crossed random effects, in a two-way analysis of
variance of the jackknife's pseudo-values.
"""

import hashlib
import json
import math
from collections.abc import Callable, Collection, Hashable, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import lru_cache, reduce
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike, NDArray
from scipy.optimize import brentq
from scipy.special import stdtrit

from xstyle.corpus.dataset import Case
from xstyle.metrics.catalogue import ALL, DIGITS, Floats, Measure, Row, per_token, ratio
from xstyle.metrics.overlap import corpus_bleu

if TYPE_CHECKING:
    import pandas as pd

Record = dict[str, Any]

ASPECTS = ("style", "content", "fluency")  # what raters are asked about
_KINDS: dict[str, Callable[[Floats], Floats]] = {
    "ratio": ratio,
    "bleu": corpus_bleu,
    "perplexity": per_token,
}
_FEWEST_AUTHORS = 5  # to resample: fewer would give intervals that mean nothing
_GROUPS = 20  # of cases, in the jackknife that a row stores
_LEAST_P = 1e-12


class Estimate(NamedTuple):
    value: float
    low: float
    high: float


def clusters_of(cases: Sequence[Case]) -> list[Hashable]:
    """One author's posts are alike, so authors are resampled where there are enough."""
    posts = [case.example for case in cases]
    by_author = len({post.user for post in posts} - {None}) >= _FEWEST_AUTHORS
    return [(post.user,) if by_author and post.user else post.id for post in posts]


def cluster_sums(statistics: Floats, clusters: Sequence[Hashable]) -> Floats:
    """Add up the cases that are resampled together, such as one author's."""
    places = {cluster: place for place, cluster in enumerate(dict.fromkeys(clusters))}
    sums = np.zeros((len(places), statistics.shape[1]))
    np.add.at(sums, [places[cluster] for cluster in clusters], statistics)
    return sums


def bootstrap(measure: Measure, sums: Floats, resamples: int) -> Estimate | None:
    """The score with its 95% percentile interval, or None where it has no finite value."""
    return _estimate(measure.scores(_draws(len(sums), resamples) @ sums))


def jackknife(measure: Measure, sums: Floats, most: int = _GROUPS) -> tuple[float, ...]:
    """The score without each of `most` groups of clusters. Every system has the same groups."""
    groups = cluster_sums(sums, [place % most for place in range(len(sums))])
    scores = measure.scores(groups.sum(axis=0) - groups)
    return tuple(float(f"{score:.6g}") for score in scores) if np.isfinite(scores).all() else ()


def paired_difference(
    measure: Measure, first: Floats, second: Floats, resamples: int
) -> tuple[Estimate, float] | None:
    """First minus second with a paired bootstrap interval, and a two-sided p-value.

    The p-value is from approximate randomisation: were the systems alike, swapping their
    outputs within a cluster would change nothing.
    """
    draws = _draws(len(first), resamples)
    estimate = _estimate(measure.scores(draws @ first) - measure.scores(draws @ second))
    if estimate is None:
        return None
    swaps = np.random.default_rng(1).integers(2, size=(resamples, len(first)))
    moved = swaps @ (second - first)
    gaps = measure.scores(first.sum(axis=0) + moved) - measure.scores(second.sum(axis=0) - moved)
    smaller = np.abs(gaps) < abs(estimate.value) - 10.0 ** (1 - DIGITS)
    return estimate, float((resamples - smaller.sum() + 1) / (resamples + 1))


@dataclass(frozen=True, eq=False)
class CaseScores:
    """One metric of one experiment, on the cases that it applies to."""

    system: str
    seed: int | None
    split: str
    metric: str
    signature: str
    ids: NDArray[np.str_]
    groups: NDArray[np.int64]  # cases of one group, as a rule one author's, are not independent
    directions: NDArray[np.str_]
    measure: Measure

    @property
    def value(self) -> float:
        """The score over all these cases, as in its row."""
        return self.measure.value

    def per_case(self) -> Floats:
        return self.measure.per_case()

    def take(self, places: ArrayLike) -> "CaseScores":
        at = np.asarray(places)
        return replace(
            self,
            ids=self.ids[at],
            groups=self.groups[at],
            directions=self.directions[at],
            measure=replace(self.measure, statistics=self.measure.statistics[at]),
        )

    def within(self, direction: str, styles: Sequence[str]) -> "CaseScores":
        """The cases of a row's direction, such as `facebook>twitter`."""
        if direction == ALL:
            return self
        pairs = ((i, a, j, b) for i, a in enumerate(styles) for j, b in enumerate(styles))
        codes = [f"{i}>{j}" for i, a, j, b in pairs if f"{a}>{b}" == direction]
        return self.take(np.isin(self.directions, codes))


def describe_cases(cases: Sequence[Case], whole: Sequence[Case], styles: Sequence[str]) -> Record:
    """The ids, groups and directions of some cases of a split, which `whole` lists.

    Every post of the split goes into each id, so a guess at one post cannot be checked.
    """
    salt = hashlib.sha256(json.dumps([case.example.text for case in whole]).encode()).hexdigest()
    names = (json.dumps([salt, c.example.id, c.example.style, c.target]) for c in cases)
    numbers: dict[Hashable, int] = {}
    return {
        "ids": [hashlib.sha256(name.encode()).hexdigest()[:10] for name in names],
        "groups": [numbers.setdefault(cluster, len(numbers)) for cluster in clusters_of(cases)],
        "directions": [f"{styles.index(c.example.style)}>{styles.index(c.target)}" for c in cases],
    }


def describe_measure(measure: Measure, signature: str) -> Record:
    """A metric's entry in a stored record: see `read_cases`."""
    kind = {function: name for name, function in _KINDS.items()}[measure.reduce]
    if kind == "ratio" and (measure.statistics[measure.applies, 1] == 1).all():
        kind = "mean"
    values = [
        None if not applies else _short(row[0]) if kind == "mean" else list(map(_short, row))
        for row, applies in zip(measure.statistics.tolist(), measure.applies, strict=True)
    ]
    return {"signature": signature, "kind": kind, "values": values}


def read_cases(records: Iterable[Mapping[str, Any]]) -> list[CaseScores]:
    """One for each experiment, split and metric in some stored records.

    A record covers one set of cases, such as the test split, and holds no text and no name:

        {"system": "persona", "seed": 0, "split": "test",
         "ids": ["9f2c41d07a", ...], "groups": [0, ...], "directions": ["0>1", ...],
         "metrics": {"accuracy": {"signature": "...", "kind": "mean", "values": [1, null, ...]}}}

    A direction gives two indices into the corpus's styles. A value is null where the metric does
    not apply, and a list of counts where the score is not a mean, as for corpus BLEU.
    """
    found = []
    for record in records:
        columns = [np.array(record[name]) for name in ("ids", "groups", "directions")]
        for metric, stored in record["metrics"].items():
            places = [at for at, value in enumerate(stored["values"]) if value is not None]
            values = np.array([stored["values"][at] for at in places], dtype=np.float64)
            kind = stored["kind"]
            measure = (
                Measure.mean(values, "") if kind == "mean" else Measure(values, "", _KINDS[kind])
            )
            ids, groups, directions = (column[places] for column in columns)
            place = record["system"], record["seed"], record["split"], metric, stored["signature"]
            found.append(CaseScores(*place, ids, groups, directions, measure))
    return found


def keep_metrics(records: Iterable[Mapping[str, Any]], metrics: Collection[str]) -> list[Record]:
    """Stored records with these metrics alone. A record that has none of them is dropped."""
    cut = [
        {**record, "metrics": {k: v for k, v in record["metrics"].items() if k in metrics}}
        for record in records
    ]
    return [record for record in cut if record["metrics"]]


class SeedSpread(NamedTuple):
    variance: float  # of one seed's score
    seeds: int


class Gap(NamedTuple):
    """A mean difference, and the independent parts of its variance."""

    value: float
    case_variance: float  # of the mean: more seeds leave it as it is
    groups: float  # unequal ones count as fewer
    spreads: tuple[SeedSpread, ...]

    @property
    def seeds(self) -> int:
        """The fewest on a side. With one, the interval is about these models, not their methods."""
        return min(spread.seeds for spread in self.spreads)

    def interval(self, level: float = 0.05, seeds: int = 0) -> Estimate:
        """An interval of confidence 1 - `level`. `seeds` predicts it for that many on a side.

        Each part of the variance has its own t, weighted as in Cochran and Cox's test.
        Satterthwaite's single t is too small whenever a few seeds happen to agree.
        """
        parts = [(self.case_variance, self.groups)]
        for variance, own in self.spreads:
            if own > 1:
                parts.append((variance / max(own, seeds), max(own, seeds)))
        total = sum(variance for variance, _ in parts)
        weighted = sum(variance * stdtrit(count - 1, 1 - level / 2) for variance, count in parts)
        margin = float(weighted / math.sqrt(total)) if total else 0.0
        return Estimate(self.value, self.value - margin, self.value + margin)

    @property
    def p_value(self) -> float:
        """Two-sided: the level at which the interval just reaches zero."""

        def slack(log_level: float) -> float:
            return self.interval(math.exp(log_level)).high - self.value - abs(self.value)

        if abs(self.value) < _LEAST_P:
            return 1.0
        if self.interval().high - self.value < abs(self.value) / 1000:
            # All groups agree exactly, which says little if they are few: a sign test.
            return max(2 ** (1 - self.groups), _LEAST_P)
        if slack(math.log(_LEAST_P)) <= 0:
            return _LEAST_P
        return math.exp(brentq(slack, math.log(_LEAST_P), 0))


def can_pair(rows: Sequence[Row]) -> bool:
    """Whether all were measured alike, and carry a jackknife over the same groups of cases."""
    kinds = {(row.signature, len(row.jackknife)) for row in rows}
    return len(kinds) == 1 and bool(rows[0].jackknife)


def paired_gap(first: Sequence[Row], second: Sequence[Row] | float) -> Gap:
    """First minus second. Each is a metric's rows, one for each seed; a number is a fixed score.

    Cases are always paired. Seeds are paired where both sides have the same ones, and are else
    taken as independent, so that none is thrown away.
    """
    ours = _pseudo_values(first)
    if not isinstance(second, Sequence):
        return _sum_of([ours - second])
    theirs = _pseudo_values(second)
    if {row.seed for row in first} == {row.seed for row in second}:
        return _sum_of([ours - theirs])
    return _sum_of([ours, -theirs])


def case_gap(
    first: Sequence[CaseScores], second: Sequence[CaseScores] | float, groups: int = 200
) -> Gap | None:
    """`paired_gap` for any metric, from each seed's stored cases. Those that all have count.

    Authors are divided into at most `groups` groups. None where the two were measured differently,
    or share fewer than two groups.
    """
    sides = [*first, *(second if isinstance(second, Sequence) else ())]
    if not first or (isinstance(second, Sequence) and not second):
        return None
    shared = reduce(np.intersect1d, (each.ids for each in sides))
    ids = first[0].ids[np.isin(first[0].ids, shared)].tolist()
    clusters = first[0].groups[np.isin(first[0].ids, shared)].tolist()
    if len(set(clusters)) < 2:
        return None

    def as_row(scores: CaseScores) -> Row:
        places = {name: place for place, name in enumerate(scores.ids.tolist())}
        own = scores.take([places[name] for name in ids])
        without = jackknife(own.measure, cluster_sums(own.measure.statistics, clusters), groups)
        place = own.system, own.seed, own.split, ALL, own.metric
        return Row(*place, own.value, math.nan, math.nan, len(ids), own.signature, without)

    rows = list(map(as_row, sides))
    if not can_pair(rows):
        return None
    ours, theirs = rows[: len(first)], rows[len(first) :]
    gap = paired_gap(ours, theirs if isinstance(second, Sequence) else second)
    # Kish's effective number. Without it, a few prolific authors make p too small.
    authors = cluster_sums(np.ones((len(ids), 1)), clusters)
    sizes = np.bincount(np.arange(len(authors)) % groups, authors[:, 0])
    return gap._replace(groups=max(2.0, float(sizes.sum() ** 2 / (sizes**2).sum())))


def krippendorff_alpha(ratings: "pd.Series", items: "pd.Series") -> float | None:
    """How far raters agree, for interval data: 1 is full agreement, and 0 is what chance gives.

    None where no item has two ratings, or all ratings are equal.
    """
    shared = ratings[ratings.groupby(items).transform("count") > 1].dropna()
    if shared.nunique() < 2:
        return None
    by_item = shared.groupby(items)
    within = (by_item.var() * by_item.count()).sum() / len(shared)
    return float(1 - within / shared.var())


def _estimate(scores: Floats) -> Estimate | None:
    value = float(scores[0])
    if not np.isfinite(value):
        return None
    low, high = np.percentile(scores[np.isfinite(scores)], [2.5, 97.5])
    return Estimate(value, min(float(low), value), max(float(high), value))


@lru_cache(maxsize=4)
def _draws(clusters: int, resamples: int) -> Floats:
    """How often each resample holds each cluster. The first row is the sample itself."""
    picks = np.random.default_rng(0).integers(clusters, size=(resamples + 1, clusters))
    picks[0] = np.arange(clusters)
    return np.array([np.bincount(row, minlength=clusters) for row in picks], dtype=np.float64)


def _short(value: float) -> float:
    return int(value) if value.is_integer() else float(f"{value:.6g}")


def _pseudo_values(rows: Sequence[Row]) -> Floats:
    """The jackknife's pseudo-values, (seeds, groups). Their mean for a seed is its score."""
    rows = sorted(rows, key=lambda row: row.seed or 0)
    without = np.array([row.jackknife for row in rows])
    shifts = (without.shape[1] - 1) * (without.mean(axis=1, keepdims=True) - without)
    return np.asarray(np.array([[row.value] for row in rows]) + shifts)


def _sum_of(tables: Sequence[Floats]) -> Gap:
    """The sum of the means of some tables, which share their groups but not their seeds."""
    by_group = np.sum([table.mean(axis=0) for table in tables], axis=0)
    groups, spreads = len(by_group), []
    case_variance = by_group.var(ddof=1) / groups
    for table in tables:
        seeds, scores = len(table), table.mean(axis=1)
        spreads.append(SeedSpread(float(scores.var(ddof=1)) if seeds > 1 else 0.0, seeds))
        if seeds > 1:
            # The seed-by-group interaction is in the variance of the seeds already.
            residuals = table - scores[:, None] - table.mean(axis=0) + table.mean()
            case_variance -= (residuals**2).sum() / ((seeds - 1) * (groups - 1)) / table.size
    return Gap(float(by_group.mean()), max(float(case_variance), 0.0), groups, tuple(spreads))
