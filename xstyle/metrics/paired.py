"""The gap between two systems, with the luck of both training seeds and test cases in its interval.

Seeds and groups of cases are crossed random effects, in a two-way analysis of variance of the
jackknife's pseudo-values. `docs/claims.md` has the method.
"""

import math
from collections.abc import Sequence
from functools import reduce
from typing import NamedTuple

import numpy as np
from scipy.optimize import brentq
from scipy.special import stdtrit

from xstyle.metrics.cases import CaseScores
from xstyle.metrics.intervals import Estimate, Floats, cluster_sums, jackknife
from xstyle.metrics.rows import ALL, Row

_LEAST_P = 1e-12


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
        """It misses the true gap with chance `level`. `seeds` foresees it with that many a side.

        Each part brings its own t, weighted by its variance, as in Cochran and Cox's test.
        Satterthwaite's single t is too small whenever a few seeds agree by luck.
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

    Authors are dealt into at most `groups` groups. None where the two were measured differently,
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


def holm(p_values: Sequence[float]) -> list[float]:
    """Holm's correction: the chance of any false finding among these tests stays at the level."""
    order = np.argsort(p_values)
    scaled = np.asarray(p_values)[order] * np.arange(len(order), 0, -1)
    return list(np.minimum(np.maximum.accumulate(scaled), 1)[np.argsort(order)].tolist())


def _pseudo_values(rows: Sequence[Row]) -> Floats:
    """What each group adds to each seed's score: (seeds, groups). A seed's mean is its score."""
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
            # A seed's luck on one group is in the spread of the seeds already.
            residuals = table - scores[:, None] - table.mean(axis=0) + table.mean()
            case_variance -= (residuals**2).sum() / ((seeds - 1) * (groups - 1)) / table.size
    return Gap(float(by_group.mean()), max(float(case_variance), 0.0), groups, tuple(spreads))
