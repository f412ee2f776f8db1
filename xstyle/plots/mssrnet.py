"""Our versions of the MSSRNet paper's figures, and the dial of `mssrnet+`."""

from collections.abc import Mapping, Sequence
from itertools import cycle
from typing import Any

import numpy as np
import pandas as pd
import seaborn as sns
from matplotlib.figure import Figure

from xstyle.plots.marks import label_points, score_crosses, token_ticks
from xstyle.plots.metrics import metric_panels
from xstyle.plots.theme import INK, PALETTE, plain, system_colour

GAPS = ("text gap", "style gap")


def token_strengths(tables: Sequence[pd.DataFrame], titles: Sequence[str] = ()) -> Figure:
    """Figure 1. Each table has a post's tokens down, and shares that sum to 1 in each column."""
    width = max(5, 1 + 0.42 * max(map(len, tables)))
    figure = Figure(figsize=(min(width, 12), 0.5 + 2.6 * len(tables)), layout="constrained")
    for axes, table in zip(figure.subplots(len(tables), squeeze=False)[:, 0], tables, strict=True):
        places, step = np.arange(len(table)), 0.8 / table.shape[1]
        for number, name in enumerate(table):
            axes.bar(places - 0.4 + (number + 0.5) * step, table[name], step, label=name)
        axes.axhline(1 / len(table), color=INK, linestyle=":", label="one vector for all")
        token_ticks(axes, list(table.index))
        axes.set(ylabel="share of the post")
        axes.grid(axis="x", visible=False)
    for panel, title in zip(figure.axes, titles, strict=False):
        panel.set_title(plain(title))
    axes.set_xlabel("token of the source")
    figure.legend(*axes.get_legend_handles_labels(), loc="outside upper center", ncols=3)
    return figure


def embedding_views(views: pd.DataFrame) -> Figure:
    """Figure 4 (a) to (c). `views` has view, group, x and y. A group is "kind" or "kind, style"."""
    figure = Figure(figsize=(10, 4.3), layout="constrained")
    styles = sorted({group.partition(",")[2] for group in views["group"]} - {""})
    panels = views.groupby("view", sort=False)
    for axes, (view, points) in zip(figure.subplots(1, panels.ngroups), panels, strict=True):
        kinds = list(points["group"].str.split(",").str[0].unique())
        for group, own in points.groupby("group"):
            kind, _, style = group.partition(",")
            # A colour means one style in every panel. Where there is none, it follows the kind.
            shade = styles.index(style) if style else len(styles) + kinds.index(kind)
            colour = PALETTE[shade % len(PALETTE)]
            look = {"marker": "ox"[kinds.index(kind)], "color": colour, "linewidths": 0.9}
            axes.scatter(own["x"], own["y"], 14, alpha=0.75, label=plain(group), **look)
        axes.set(title=view, xticks=[], yticks=[], xlabel="t-SNE 1", ylabel="t-SNE 2")
        axes.legend(loc="upper center", bbox_to_anchor=(0.5, -0.07), ncols=2, fontsize="small")
    return figure


def critic_gaps(curves: Mapping[str, pd.DataFrame]) -> Figure:
    """Figure 4 (d). A line is the mean of a system's seeds, and a band their range."""
    figure = Figure(figsize=(8, 3.3), layout="constrained")
    for axes, name in zip(figure.subplots(1, len(GAPS)), GAPS, strict=True):
        for (system, curve), line in zip(curves.items(), cycle(("-", "--", ":"))):
            gaps = gaps_by_round(curve, name)
            colour = system_colour(system)
            label = plain(f"{system} ({gaps.shape[1]} seed{'s' * (gaps.shape[1] > 1)})")
            axes.plot(gaps.mean(axis=1), line, color=colour, label=label)
            low, high = gaps.min(axis=1), gaps.max(axis=1)
            axes.fill_between(gaps.index, low, high, color=colour, alpha=0.2, linewidth=0)
        axes.axhline(0, color=INK, linewidth=0.8)
        axes.set(title=name, xlabel="round of Algorithm 1", ylabel="D(real) \u2212 D(fake)")
        axes.locator_params(axis="x", integer=True)
    figure.legend(*axes.get_legend_handles_labels(), loc="outside lower center", ncols=2)
    return figure


def gaps_by_round(curve: pd.DataFrame, name: str) -> pd.DataFrame:
    """Rounds down, seeds across."""
    is_round = curve["phase"] == "adversarial"
    points = curve[is_round & (curve["name"] == name)]
    rounds = points["step"] - max(curve["step"][~is_round], default=0)
    return points.assign(round=rounds).pivot(index="round", columns="seed", values="value")


def steadiness(curves: Mapping[str, pd.DataFrame]) -> pd.DataFrame:
    """The figure in numbers: how far a gap moves between points, and how far seeds lie apart."""
    rows = [
        {
            "gap": name,
            "system": system,
            "mean": gaps.mean().mean(),
            "mean jump": gaps.diff().abs().mean().mean(),
            "deviation over seeds": gaps.std(axis=1).mean(),
        }
        for name in GAPS
        for system, curve in curves.items()
        if len(gaps := gaps_by_round(curve, name))
    ]
    return pd.DataFrame(rows)


def share_violins(shares: Mapping[str, pd.Series], title: str = "") -> Figure:
    """Figure 5: over posts, the share of stylistic tokens that each system transferred."""
    figure = Figure(figsize=(6.4, 1.1 + 0.5 * len(shares)), layout="constrained")
    axes, names = figure.subplots(), list(map(plain, shares))
    points = pd.concat(dict(zip(names, shares.values(), strict=True)), names=["system", "post"])
    colours = dict(zip(names, map(system_colour, shares), strict=True))
    look = {"cut": 0, "inner": None, "density_norm": "width", "linewidth": 0.6, "bw_method": 0.15}
    table = points.rename("share").reset_index()
    sns.violinplot(
        table, x="share", y="system", hue="system", palette=colours, saturation=1, ax=axes, **look
    )
    means = [values.mean() for values in shares.values()]
    axes.plot(means, range(len(means)), "D", color="white", markeredgecolor="black")
    axes.set(xlabel="share of a post's stylistic tokens transferred (\u25c7 mean)", ylabel="")
    axes.set(xlim=(-0.03, 1.03), title=plain(title))
    return figure


def rating_bars(means: pd.DataFrame) -> Figure:
    """Figure 6. `means` has system, metric, value, low and high, on a scale of 0 to 5."""
    figure = metric_panels(means, list(means["metric"].unique()))
    for axes in figure.axes:
        axes.set(xlim=(0, 6.1), xticks=range(6), xlabel="mean rating")
    return figure


def dial_over_published(dial: pd.DataFrame, published: pd.DataFrame) -> Figure:
    """`dial` is indexed by strength, and has accuracy and self_bleu, with any intervals."""
    figure = Figure(figsize=(7.4, 4.8), layout="constrained")
    axes = figure.subplots()
    points = score_crosses(axes, published, "self_bleu", "accuracy")
    colour, label = system_colour("mssrnet+"), "mssrnet+, by strength"
    axes.plot(dial["self_bleu"], dial["accuracy"], "s-", color=colour, markersize=5, label=label)
    if "accuracy low" in dial:
        look: dict[str, Any] = {"color": colour, "linewidth": 1}
        axes.hlines(dial["accuracy"], dial["self_bleu low"], dial["self_bleu high"], **look)
        axes.vlines(dial["self_bleu"], dial["accuracy low"], dial["accuracy high"], **look)
    curve = dial[["self_bleu", "accuracy"]].assign(colour=colour)
    axes.set_title("Yelp test: our dial, and published outputs rescored, with 95% intervals")
    axes.legend(loc="lower left")
    label_points(axes, [*curve.rename(index="{:g}".format).itertuples(), *points.itertuples()])
    return figure
