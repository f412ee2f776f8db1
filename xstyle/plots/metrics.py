"""Figures about the metrics themselves. `scores` has system, metric, value, low and high."""

from collections.abc import Mapping, Sequence
from itertools import cycle

import pandas as pd
from matplotlib.figure import Figure

from xstyle.plots.theme import PALETTE, plain, system_colour

_COLUMNS = 3
_LABEL_GAP = 0.04  # of the accuracy axis: one line of text


def metric_panels(
    scores: pd.DataFrame, metrics: Sequence[str], chance: Mapping[str, float] | None = None
) -> Figure:
    """One panel for each metric that is present, with a bar and interval for each system."""
    shown = [metric for metric in metrics if metric in set(scores["metric"])]
    systems = list(scores["system"].unique())
    columns = max(1, min(_COLUMNS, len(shown)))
    lines = max(1, -(-len(shown) // columns))
    size = (1.4 + 2.3 * columns, lines * (0.75 + 0.24 * len(systems)))
    figure = Figure(figsize=size, layout="constrained")
    panels = figure.subplots(lines, columns, sharey=True, squeeze=False).ravel()
    for axes, metric in zip(panels, shown, strict=False):
        rows = scores[scores["metric"] == metric]
        places = [systems.index(name) for name in rows["system"]]
        axes.barh(places, rows["value"], 0.65, color=list(map(system_colour, rows["system"])))
        axes.hlines(places, rows["low"], rows["high"], color="black", linewidth=1.2)
        axes.set_yticks(range(len(systems)), list(map(plain, systems)))
        axes.set(title=metric, ylim=(len(systems) - 0.4, -0.6))
        axes.grid(axis="y", visible=False)
        if metric.startswith("perplexity"):
            axes.set(xscale="log", xlim=(1, None), title=f"{metric} (lower is better)")
        else:
            top = 100 if "bleu" in metric else 1
            axes.set(xlim=(0, 1.02 * top), xticks=[0, top / 2, top])
        if chance and metric in chance:
            axes.axvline(chance[metric], color="black", linestyle=":", linewidth=1)
    for axes in panels[len(shown) :]:
        axes.set_visible(False)
    return figure


def length_curves(shares: pd.DataFrame) -> Figure:
    """`shares` is indexed by direction and length, with a column for each judge."""
    directions = list(shares.index.unique(0))
    columns = min(_COLUMNS, len(directions))
    lines = -(-len(directions) // columns)
    figure = Figure(figsize=(1 + 2.8 * columns, 0.6 + 2.4 * lines), layout="constrained")
    panels = figure.subplots(lines, columns, sharey=True, squeeze=False).ravel()
    for axes, direction in zip(panels, directions, strict=False):
        curves = shares.loc[direction]
        for judge, marker in zip(curves, "os^", strict=False):
            axes.plot(curves.index, curves[judge], marker=marker, markersize=4, label=judge)
        axes.set(xscale="log", ylim=(-0.03, 1.03), title=plain(direction))
        axes.set_xticks(curves.index, list(map(str, curves.index)))
        axes.set_xlabel("tokens after cutting or repeating")
        axes.minorticks_off()
    for axes in panels[::columns]:
        axes.set_ylabel("share judged transferred")
    figure.legend(handles=panels[0].get_lines(), loc="outside lower center", ncols=3)
    return figure


def published_trade_off(scores: pd.DataFrame, content: str = "self_bleu") -> Figure:
    """Accuracy against content, each system named beside its point."""
    table = scores.pivot(index="system", columns="metric", values=["value", "low", "high"])
    across, up = (table.xs(metric, axis=1, level=1) for metric in (content, "accuracy"))
    figure = Figure(figsize=(7.4, 4.8), layout="constrained")
    axes = figure.subplots()
    taken: list[tuple[float, float]] = []
    names = up.loc[across.dropna().index, "value"].sort_values(ascending=False).index
    for name, hue in zip(names, cycle(PALETTE[:5])):
        x, y = across.loc[name], up.loc[name]
        colour = system_colour(name) if name == "copy" else hue
        axes.plot([x["low"], x["high"]], [y["value"]] * 2, color=colour, linewidth=1)
        axes.plot([x["value"]] * 2, [y["low"], y["high"]], color=colour, linewidth=1)
        axes.plot(x["value"], y["value"], "o", color=colour, markersize=5)
        # Names go left or right of a crowd, and step down until they are clear of one another.
        is_left = x["value"] > 90 or 25 < x["value"] < 45
        crowd = across["value"][(across["value"] - x["value"]).abs() < 11]
        crowd = crowd[(up["value"][crowd.index] - y["value"]).abs() < 0.09]
        left, height = (crowd.min() - 3 if is_left else crowd.max() + 3), y["value"]
        for other, level in taken:
            if abs(other - left) < 10:
                height = min(height, level - _LABEL_GAP)
        taken.append((left, height))
        axes.annotate(
            plain(name),
            (x["value"], y["value"]),
            (left, height),
            ha="right" if is_left else "left",
            va="center",
            fontsize="small",
            color=colour,
            arrowprops={"arrowstyle": "-", "color": colour, "lw": 0.5, "relpos": (is_left, 0.5)},
        )
    axes.set(xlim=(-2, 103), ylim=(-0.02, 1.03), title="Published outputs, rescored")
    axes.set(xlabel=f"content kept ({content})", ylabel="style reached (accuracy)")
    return figure


def correlation_maps(correlations: pd.DataFrame) -> Figure:
    """Spearman's correlation of each metric with each rated aspect, one map per study."""
    metrics, aspects = correlations["metric"].unique(), correlations["aspect"].unique()
    studies = correlations.groupby("study")
    size = (3.2 + 2.7 * studies.ngroups, 1 + 0.28 * len(metrics))
    figure = Figure(figsize=size, layout="constrained")
    panels = figure.subplots(1, studies.ngroups, sharey=True, squeeze=False)[0]
    for axes, (study, rows) in zip(panels, studies, strict=True):
        table = rows.pivot(index="metric", columns="aspect", values="spearman")
        table = table.reindex(index=metrics, columns=aspects)
        image = axes.imshow(table, cmap="RdBu", vmin=-1, vmax=1, aspect="auto")
        for line, values in enumerate(table.to_numpy()):
            for column, value in enumerate(values):
                label = "\u2013" if pd.isna(value) else f"{round(value, 2) + 0:.2f}"
                axes.text(column, line, label, ha="center", va="center", fontsize="small")
        axes.set_xticks(range(len(aspects)), aspects)
        axes.set_yticks(range(len(metrics)), metrics)
        axes.set(title=plain(study), xlabel="what people rated")
        axes.grid(visible=False)
    figure.colorbar(image, ax=panels, label="Spearman's correlation")
    return figure
