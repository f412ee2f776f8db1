"""Scores as sums over cases, which makes intervals and paired tests a matrix product.

How far raters agree.
"""

from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass
from functools import lru_cache
from typing import NamedTuple

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike, NDArray

Floats = NDArray[np.float64]
_GROUPS = 20
_DIGITS = 10  # hides the rounding of sums, so that a tie among ten is exactly 0.1


def ratio(sums: Floats) -> Floats:
    return sums[:, 0] / sums[:, 1]


@dataclass(frozen=True)
class Measure:
    """A metric's statistics for each case, and how their sums become a score.

    A case that the metric does not apply to holds NaN.
    """

    statistics: Floats  # (cases, K)
    recipe: str  # its part of the signature
    reduce: Callable[[Floats], Floats] = ratio  # (samples, K) -> (samples,)

    @classmethod
    def mean(cls, values: ArrayLike, recipe: str) -> "Measure":
        column = np.asarray(values, dtype=np.float64)
        return cls(np.stack([column, np.ones_like(column)], axis=1), recipe)

    @property
    def applies(self) -> NDArray[np.bool_]:
        return np.logical_not(np.isnan(self.statistics).any(axis=1))

    def scores(self, sums: Floats) -> Floats:
        with np.errstate(all="ignore"):
            return self.reduce(sums).round(_DIGITS)

    def per_case(self) -> Floats:
        """Each case's score on its own."""
        values = np.full(len(self.statistics), np.nan)
        values[self.applies] = self.scores(self.statistics[self.applies])
        return values


Measures = dict[str, Measure]  # by metric


class Estimate(NamedTuple):
    value: float
    low: float
    high: float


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
    smaller = np.abs(gaps) < abs(estimate.value) - 10.0 ** (1 - _DIGITS)
    return estimate, float((resamples - smaller.sum() + 1) / (resamples + 1))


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


ASPECTS = ("style", "content", "fluency")  # what raters are asked about


def krippendorff_alpha(ratings: pd.Series, items: pd.Series) -> float | None:
    """Alpha for interval data: 1 is full agreement, and 0 is what chance gives.

    None where no item has two ratings, or all ratings are equal.
    """
    shared = ratings[ratings.groupby(items).transform("count") > 1].dropna()
    if shared.nunique() < 2:
        return None
    by_item = shared.groupby(items)
    within = (by_item.var() * by_item.count()).sum() / len(shared)
    return float(1 - within / shared.var())
