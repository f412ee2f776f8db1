"""Table 1: which word categories differ between platforms (persona paper, Sec. 3.2.1)."""

import warnings
from itertools import combinations
from typing import Any

import numpy as np
from scipy import stats

from xstyle.analysis.samples import Sample
from xstyle.analysis.statistics import LEVEL, cliffs_delta, holm


def platform_differences(sample: Sample, seed: int = 0) -> list[dict[str, Any]]:
    """A two-sample KS test per category and pair of styles, all corrected as one family.

    `delta` is Cliff's, and is positive where the first style has more.
    """
    chance = np.random.default_rng(seed)
    rows: list[dict[str, Any]] = []
    for first, second in combinations(sample.rates, 2):
        for category in sample.rates[first]:
            ones, others = (sample.rates[style][category].to_numpy() for style in (first, second))
            with warnings.catch_warnings():
                # SciPy says so when it falls back from the exact p-value to the asymptotic one.
                warnings.simplefilter("ignore", RuntimeWarning)
                test = stats.ks_2samp(ones, others)
            delta, low, high = cliffs_delta(ones, others, paired=sample.linked, chance=chance)
            rows.append(
                {
                    "measure": sample.measure,
                    "category": category,
                    "first": first,
                    "second": second,
                    "first_mean": ones.mean(),
                    "first_sd": ones.std(ddof=min(1, len(ones) - 1)),
                    "second_mean": others.mean(),
                    "second_sd": others.std(ddof=min(1, len(others) - 1)),
                    "delta": delta,
                    "low": low,
                    "high": high,
                    "ks": test.statistic,
                    "p": test.pvalue,
                }
            )
    for row, adjusted in zip(rows, holm([row["p"] for row in rows]), strict=True):
        row.update(p_holm=adjusted, differs=bool(adjusted < LEVEL))
    return rows
