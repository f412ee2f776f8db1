"""Effect sizes, the correction for multiple tests, and a regression that respects authors."""

from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike, NDArray
from scipy import stats

Floats = NDArray[np.float64]
LEVEL = 0.05
_RESAMPLES = 1000


def holm(p_values: ArrayLike) -> Floats:
    """Adjust p-values so that `LEVEL` bounds the chance of even one false finding among them.

    Holm's method: the k-th smallest of m is multiplied by m - k + 1, and the order is kept.
    """
    raw = np.asarray(p_values, dtype=float)
    order = np.argsort(raw)
    adjusted = np.empty_like(raw)
    adjusted[order] = np.maximum.accumulate(raw[order] * np.arange(len(raw), 0, -1))
    return adjusted.clip(max=1)


def cliffs_delta(
    first: Floats, second: Floats, *, paired: bool, chance: np.random.Generator
) -> tuple[float, float, float]:
    """P(first > second) - P(first < second), and the ends of its 95% bootstrap interval.

    `paired` resamples the two together, for the same authors in the same order.
    """

    def resampled(size: int) -> Floats:
        return chance.multinomial(size, np.full(size, 1 / size), _RESAMPLES) / size

    signs = np.sign(first[:, None] - second[None, :])
    rows = resampled(len(first))
    columns = rows if paired else resampled(len(second))
    low, high = np.quantile(((rows @ signs) * columns).sum(axis=1), [LEVEL / 2, 1 - LEVEL / 2])
    return float(signs.mean()), float(low), float(high)


class Fit(NamedTuple):
    """Arrays are (predictor, response), but for the R², which is (response,)."""

    coefficients: Floats
    margins: Floats  # half the width of a 95% interval
    p_values: Floats
    held_out_r2: Floats  # each author's posts predicted from the other authors'


def clustered_fit(predictors: Floats, responses: Floats, authors: ArrayLike) -> Fit:
    """Least squares with an intercept, and jackknife errors that leave out one author at a time.

    An author's posts are not independent, so the usual errors would be several times too small.
    The jackknife (CR3) also stays honest with a few dozen authors, where the sandwich does not.
    Where two rare features happen never to meet it falls below the usual error, which then stands.
    """
    design = np.column_stack([np.ones(len(predictors)), predictors])
    gram, moments = design.T @ design, design.T @ responses
    inverse = np.linalg.pinv(gram)
    estimate = inverse @ moments
    names, codes = np.unique(authors, return_inverse=True)
    shifts, missed, spread = [], 0.0, 0.0
    for code in range(len(names)):
        x, y = design[codes == code], responses[codes == code]
        without = np.linalg.pinv(gram - x.T @ x) @ (moments - x.T @ y)
        shifts.append(without - estimate)
        missed += np.square(y - x @ without).sum(axis=0)
        spread += np.square(y - responses.mean(axis=0)).sum(axis=0)
    freedom = len(names) - 1
    jackknife = freedom / len(names) * np.square(shifts).sum(axis=0)
    noise = np.square(responses - design @ estimate).sum(axis=0) / (len(design) - len(gram))
    errors = np.sqrt(np.maximum(jackknife, np.outer(inverse.diagonal(), noise)))[1:]
    scores = np.abs(estimate[1:]) / errors.clip(min=1e-12)
    return Fit(
        coefficients=estimate[1:],
        margins=stats.t.ppf(1 - LEVEL / 2, freedom) * errors,
        p_values=2 * stats.t.sf(scores, freedom),
        held_out_r2=np.asarray(1 - missed / spread),
    )
