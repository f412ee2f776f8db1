"""Result rows arranged for reading."""

import math
from collections.abc import Iterable, Mapping, Sequence
from typing import Any, TypeVar

import pandas as pd

from xstyle.display.markup import format_number
from xstyle.errors import InputError, unknown_name
from xstyle.metrics.catalogue import BY_DIRECTION
from xstyle.metrics.rows import ALL, REAL_TEXT, column_name, revision

TRANSFER = (
    "joint",
    "meaning",
    "faithful",
    "grammar",
    "stock",
    "accuracy",
    "accuracy_length_blind",
    "self_bleu",
    "bleu5",
    "ref_bleu",
    "perplexity",
    "unchanged",
)
PERSONALISATION = ("uma", "mrr", "uma_real", "mrr_real", "steer", "steer_paired", "habit_recovery")
_Item = TypeVar("_Item")


def caption(data: Mapping[str, Any]) -> str:
    """For a table of scores. `data` is that part of a manifest."""
    return f"Test scores on {data['name']}{' (generated data)' if data['generated'] else ''}"


def listed(names: str | Iterable[str], flag: str) -> list[str]:
    """A list, or the comma-separated text of a command line."""
    parts = names.split(",") if isinstance(names, str) else map(str, names)
    if not (found := list(dict.fromkeys(filter(None, map(str.strip, parts))))):
        raise InputError(f"{flag} names nothing: give one or more names, with commas between")
    return found


def ranked_systems(results: pd.DataFrame) -> list[str]:
    """The systems and controls, in the order of the tables."""
    return [name for name in pooled(results)["system"].unique() if name != REAL_TEXT]


def chosen_systems(only: str | Iterable[str] | None, present: Sequence[str]) -> list[str]:
    """Those that are named, in that order, or else all."""
    names = list(present) if only is None else listed(only, "--only")
    for name in names:
        if name not in present:
            raise unknown_name("system in this run", name, present)
    return names


def on_test(results: pd.DataFrame, direction: str = ALL) -> pd.DataFrame:
    """Where a metric is there in several revisions, the latest alone."""
    rows = results[(results["split"] == "test") & (results["direction"] == direction)]
    if "signature" not in rows or rows.empty:
        return rows
    revisions = rows["signature"].fillna("").map(revision)
    return rows[revisions == revisions.groupby(rows["metric"].to_numpy()).transform("max")]


def pooled(results: pd.DataFrame, direction: str = ALL) -> pd.DataFrame:
    """One test row per system and metric, best `joint` first.

    With several seeds the value is their mean, and the interval covers every seed's interval.
    """
    rows = on_test(results, direction)
    scores = rows.groupby(["system", "metric"], as_index=False, sort=False).agg(
        value=("value", "mean"), low=("low", "min"), high=("high", "max"), seeds=("value", "size")
    )
    joint = scores[scores["metric"] == "joint"].set_index("system")["value"]
    scores["rank"] = -scores["system"].map(joint).astype(float)
    return scores.sort_values(["rank", "system"], kind="stable").drop(columns="rank")


def compared(results: pd.DataFrame, metrics: Sequence[str], direction: str = ALL) -> pd.DataFrame:
    """`pooled`, with a `column` to show each score in. `ref_bleu` gets one for each direction."""
    scores = pooled(results, direction).assign(column=lambda frame: frame["metric"])
    if direction == ALL:
        scores = scores[~scores["metric"].isin(BY_DIRECTION)]
        for one in sorted(set(results["direction"]) - {ALL}):
            own = pooled(results, one)
            own = own[own["metric"].isin(BY_DIRECTION)]
            own = own.assign(column=[column_name(metric, one) for metric in own["metric"]])
            scores = pd.concat([scores, own])
    return scores[scores["metric"].isin(metrics) & (scores["system"] != REAL_TEXT)]


def leaderboard(
    results: pd.DataFrame,
    metrics: Sequence[str] = (*TRANSFER, *PERSONALISATION),
    direction: str = ALL,
    intervals: bool = False,
) -> pd.DataFrame:
    """Systems down, metrics across. What does not apply to this run is left out."""
    scores = compared(results, metrics, direction)
    if intervals:
        triples = zip(scores["value"], scores["low"], scores["high"], strict=True)
        scores = scores.assign(value=[with_interval(*triple) for triple in triples])
    table = scores.pivot(index="system", columns="column", values="value")
    present = [name for metric in metrics for name in table if name.split()[0] == metric]
    return table.loc[scores["system"].unique(), present].rename_axis(columns=None)


def shared_out(items: Sequence[_Item], most: int) -> list[Sequence[_Item]]:
    """The fewest parts of at most `most`, about equally long."""
    size = math.ceil(len(items) / math.ceil(len(items) / most))
    return [items[start : start + size] for start in range(0, len(items), size)]


def with_interval(value: float, low: float, high: float) -> str:
    return f"{format_number(value)}\u00a0[{format_number(low)},\u00a0{format_number(high)}]"


def results_text(results: pd.DataFrame) -> str:
    """The main metrics, narrow enough for a terminal."""
    metrics = (
        "joint",
        "meaning",
        "faithful",
        "stock",
        "accuracy",
        "unchanged",
        "uma_real",
        "steer",
    )
    table = leaderboard(results, metrics).rename_axis(index=None)
    return str(table.to_string(float_format=format_number, na_rep="-"))
