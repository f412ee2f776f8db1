"""A run's headline figures. `scores` has the columns system, metric, value, low and high."""

import io
from itertools import cycle

import pandas as pd
from matplotlib.figure import Figure

from xstyle.plots.theme import MARKERS, plain, system_colour

_WIDTH = 4.8  # inches: narrow enough to read on a phone


def trade_off(scores: pd.DataFrame, style: str = "accuracy", content: str = "self_bleu") -> Figure:
    """Style gained against content kept, with intervals. Up and to the right is better."""
    by_system = scores.set_index(["system", "metric"])
    systems = [
        name
        for name in scores["system"].unique()
        if {(name, style), (name, content)} <= set(by_system.index)
    ]
    figure = Figure(figsize=(_WIDTH, 3.3 + 0.11 * len(systems)), layout="constrained")
    axes = figure.subplots()
    for name, marker in zip(systems, cycle(MARKERS)):
        across, up = by_system.loc[name, content], by_system.loc[name, style]
        colour = system_colour(name)
        axes.plot([across["low"], across["high"]], [up["value"]] * 2, color=colour, linewidth=1)
        axes.plot([across["value"]] * 2, [up["low"], up["high"]], color=colour, linewidth=1)
        axes.plot(across["value"], up["value"], marker, color=colour, label=plain(name))
    if {"copy", "retrieve"} <= set(systems):
        ends = by_system["value"].unstack().loc[["copy", "retrieve"]]
        mixture = "a mix of copy and retrieve"
        axes.plot(ends[content], ends[style], ":", color="grey", zorder=0, label=mixture)
    axes.set(xlabel=f"content kept ({content})", ylabel=f"style reached ({style})")
    axes.set(xlim=(-3, 103), ylim=(-0.03, 1.03), title="Up and to the right is better")
    if systems:
        figure.legend(loc="outside lower center", ncols=2, fontsize="small")
    return figure


def ranking(scores: pd.DataFrame, metric: str, chance: float | None = None) -> Figure:
    """One metric that runs from 0 to 1, for every system, with its 95% interval."""
    rows = scores[scores["metric"] == metric].iloc[::-1]
    names = [plain(name) for name in rows["system"]]
    figure = Figure(figsize=(_WIDTH, 1 + 0.28 * len(rows)), layout="constrained")
    axes = figure.subplots()
    axes.barh(names, rows["value"], 0.65, color=[system_colour(name) for name in rows["system"]])
    axes.hlines(names, rows["low"], rows["high"], color="black", linewidth=1.2)
    for place, (value, high) in enumerate(zip(rows["value"], rows["high"], strict=True)):
        axes.text(high + 0.015, place, f"{value:.2f}", va="center", fontsize="small")
    axes.set(xlim=(0, 1.12), xticks=[0, 0.25, 0.5, 0.75, 1])
    if chance is not None:
        axes.axvline(chance, color="black", linestyle=":", linewidth=1)
    axes.set_title(metric if chance is None else f"{metric} (dotted: chance)")
    axes.grid(axis="y", visible=False)
    return figure


def figure_bytes(figure: Figure, kind: str = "png") -> bytes:
    buffer = io.BytesIO()
    figure.savefig(buffer, format=kind, dpi=160)
    return buffer.getvalue()
