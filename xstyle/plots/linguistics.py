"""Figures of the linguistic analysis, from the tables that `xstyle.analysis.analyse` returns."""

from collections.abc import Mapping

import numpy as np
import pandas as pd
import seaborn as sns
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.ticker import PercentFormatter
from numpy.typing import ArrayLike

from xstyle.plots.theme import INK, PALETTE, panel_grid, plain

_FOUND, _NOT_FOUND = INK, "#9A9A9A"
_MEASURES = {"posts": "per post", "words": "per word"}
_HISTORIES = {"own": "own history", "shuffled": "another author's history"}


def distribution_gap(rates: Mapping[str, ArrayLike], label: str) -> Figure:
    """Two styles' cumulative distributions, and the widest gap, which is the KS statistic."""
    figure = Figure(figsize=(6.5, 3.2), layout="constrained")
    axes = figure.subplots()
    samples = [np.sort(np.asarray(values)) for values in rates.values()]
    for style, sample in zip(rates, samples, strict=True):
        axes.ecdf(sample, linewidth=2, label=plain(style))
    points = np.concatenate(samples)
    heights = np.array([sample.searchsorted(points, "right") / len(sample) for sample in samples])
    gaps = np.ptp(heights, axis=0)
    ends, where = heights[:, gaps.argmax()], points[gaps.argmax()]
    axes.plot([where] * 2, ends, "o:", color=_FOUND, label=f"widest gap, {gaps.max():.2f}")
    axes.set(xlabel=plain(label), ylabel="share at or below", ylim=(-0.03, 1.03))
    figure.legend(loc="outside upper center", ncols=3)
    return figure


def effect_sizes(differences: pd.DataFrame) -> Figure:
    """Cliff's delta and its interval by category, for one pair of styles, a panel per measure."""
    first, second = (plain(differences[side].iloc[0]) for side in ("first", "second"))
    categories = differences["category"].unique()
    measures = differences.groupby("measure", sort=False)
    figure = Figure(figsize=(8, 1.4 + 0.22 * len(categories)), layout="constrained")
    panels = figure.subplots(1, len(measures), sharey=True, squeeze=False)[0]
    for axes, (measure, rows) in zip(panels, measures, strict=True):
        places = np.arange(len(rows))
        edges = np.where(rows["differs"], _FOUND, _NOT_FOUND)
        faces = np.where(rows["differs"], _FOUND, "white")
        axes.axvline(0, color=_NOT_FOUND, linewidth=1)
        axes.hlines(places, rows["low"], rows["high"], colors=list(edges))
        axes.scatter(rows["delta"], places, c=list(faces), edgecolors=list(edges), zorder=3)
        axes.set(xlim=(-1.06, 1.06), xlabel=f"← more on {second}      more on {first} →")
        axes.set_title(f"Cliff's δ, {_MEASURES[str(measure)]}, with its interval")
    panels[0].set_yticks(range(len(categories)), map(_label, categories))
    panels[0].set_ylim(len(categories) - 0.4, -0.6)
    keys = [
        Line2D([], [], marker="o", color=_FOUND, label="differs (KS test, corrected)"),
        Line2D([], [], marker="o", color=_NOT_FOUND, mfc="white", label="no difference shown"),
    ]
    figure.legend(handles=keys, loc="outside lower center", ncols=2)
    return figure


def emoticon_shares(emoticons: pd.DataFrame) -> Figure:
    """The share of each style's posts that hold an emoticon."""
    figure = Figure(figsize=(6.5, 1.1 + 0.4 * len(emoticons)), layout="constrained")
    axes = figure.subplots()
    shares, places = emoticons["share_of_posts"], range(len(emoticons))
    axes.bar_label(axes.barh(places, shares, color=PALETTE), fmt="{:.1%}", padding=4)
    axes.set_yticks(places, map(plain, emoticons["style"]))
    axes.set(xlim=(0, max(0.05, 1.15 * shares.max())), title="Posts with an emoticon")
    axes.set_xlabel("share of the training posts")
    axes.xaxis.set_major_formatter(PercentFormatter(1))
    axes.invert_yaxis()
    axes.grid(axis="y", visible=False)
    return figure


def coefficient_grids(coefficients: pd.DataFrame, title: str) -> Figure:
    """A grid per style and kind of history, on one colour scale. A star marks significance."""
    grids = coefficients.groupby(["style", "history"], sort=False)
    figure, panels = panel_grid(len(grids), 2, panel=(4.75, 3.7), margins=(0, 0.4))
    limit = max(0.2, coefficients["coefficient"].abs().max())
    for axes, ((style, history), cells) in zip(panels, grids, strict=False):
        _grid(axes, cells, limit)
        axes.set_title(f"{plain(style)}: {_HISTORIES[str(history)]}")
    figure.suptitle(plain(title), x=0.01, ha="left")
    return figure


def _grid(axes: Axes, cells: pd.DataFrame, limit: float) -> None:
    names = cells["response"].unique()
    texts = [
        f"{value:z.2f}".replace("0.", ".", abs(value) < 9) + "*" * starred
        for value, starred in zip(cells["coefficient"], cells["significant"], strict=True)
    ]
    wide = cells.assign(text=texts).pivot(index="response", columns="predictor")
    labels = list(map(_label, names))
    sns.heatmap(
        wide["coefficient"].loc[names, names].astype(float),
        annot=wide["text"].loc[names, names],
        fmt="",
        annot_kws={"fontsize": 8},
        cmap="RdBu",
        vmin=-limit,
        vmax=limit,
        cbar=False,
        xticklabels=labels,
        yticklabels=labels,
        ax=axes,
    )
    axes.set_xticks(axes.get_xticks(), labels, rotation=35, ha="right", rotation_mode="anchor")
    axes.tick_params(axis="y", rotation=0)
    axes.set(xlabel="mean in the history", ylabel="count in the new post")
    axes.grid(False)


def _label(category: str) -> str:
    return plain(category.replace("_", " "))
