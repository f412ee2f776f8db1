"""What one change to a system does, when all else is equal."""

from collections.abc import Sequence

import pandas as pd

from xstyle.metrics.catalogue import METRICS
from xstyle.runs.tables import on_test

_METRICS = ("accuracy", "self_bleu", "perplexity", "joint")
_WITHIN_NOISE = "within noise"


def effect(
    results: pd.DataFrame, system: str, control: str, metrics: Sequence[str] = _METRICS
) -> pd.DataFrame:
    """`system` minus `control`, seed by seed: the mean, the range, and a verdict.

    With one seed, a change counts if it would part the two 95% intervals. With several, each
    paired with its twin, half of that will do, if it has the same sign in all.
    """
    rows = on_test(results)
    one, other = (rows[rows["system"] == name] for name in (system, control))
    pairs = one.merge(other, on=["seed", "metric"], suffixes=("", " before"))
    table = []
    for metric in metrics:
        if len(own := pairs[pairs["metric"] == metric]):
            change = own["value"] - own["value before"]
            noise = (own["high"] - own["low"]).mean() / min(2, len(own))
            is_clear = abs(change.mean()) > noise and change.min() * change.max() > 0
            is_better = (change.mean() > 0) == (METRICS[metric].better == "higher")
            verdict = ("better" if is_better else "worse") if is_clear else _WITHIN_NOISE
            means = own["value before"].mean(), own["value"].mean(), change.mean()
            table.append((metric, *means, change.min(), change.max(), len(own), verdict))
    columns = ["metric", control, system, "change", "least", "most", "seeds", "verdict"]
    return pd.DataFrame(table, columns=columns)


def in_words(table: pd.DataFrame) -> str:
    """An `effect` that has rows, as one sentence."""
    control, system = table.columns[1:3]
    groups = table.groupby("verdict")["metric"].agg(", ".join)
    verdicts = "; ".join(f"{verdict} on {metrics}" for verdict, metrics in groups.items())
    return f"Against {control}, {system} is {verdicts}."
