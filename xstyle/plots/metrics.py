"""Figures about the metrics themselves. `scores` has system, metric, value, low and high."""

from collections.abc import Mapping, Sequence

import pandas as pd
from matplotlib.figure import Figure

from xstyle.plots.marks import label_points, score_bars, score_crosses
from xstyle.plots.theme import INK, panel_grid, plain

_COLUMNS = 3


def metric_panels(
    scores: pd.DataFrame, metrics: Sequence[str], chance: Mapping[str, float] | None = None
) -> Figure:
    """One panel for each metric that is present, with a bar and interval for each system."""
    shown = [metric for metric in metrics if metric in set(scores["metric"])]
    systems, chance = list(scores["system"].unique()), chance or {}
    margins = (0.6 + 0.075 * max(map(len, systems), default=0), 0.25)
    panel = (2.3, 0.85 + 0.24 * len(systems))
    figure, panels = panel_grid(len(shown), _COLUMNS, panel, margins, sharey=True)
    for axes, metric in zip(panels, shown, strict=False):
        rows = scores[scores["metric"] == metric]
        score_bars(axes, rows, systems, chance.get(metric))
        if metric.startswith("perplexity"):
            axes.set(xscale="log", xlim=(1, 2 * rows["high"].max() ** 1.25))
            axes.set(title=plain(metric), xlabel="lower is better")
        else:
            top, unit = (100, "BLEU") if "bleu" in metric else (1, "score")
            axes.set(xlim=(0, 1.22 * top), xticks=[0, top / 2, top])
            axes.set(title=plain(metric), xlabel=unit)
    key = "Black lines: 95% intervals." + " Dotted: chance." * bool(set(chance) & set(shown))
    figure.supxlabel(key, fontsize="small")
    return figure


def length_curves(verdicts: pd.DataFrame) -> Figure:
    """`verdicts` has a row for each output: its direction, its length, and each judge's 0 or 1."""
    groups = verdicts.groupby(["direction", "length"])
    shares, margins = groups.mean(), 1.96 * groups.sem().fillna(0)
    directions = list(shares.index.unique(0))
    figure, panels = panel_grid(len(directions), _COLUMNS, (2.8, 2.4), (1, 0.6), sharey=True)
    for axes, direction in zip(panels, directions, strict=True):
        curves = shares.loc[direction]
        for judge, marker in zip(curves, "os^", strict=False):
            axes.plot(curves.index, curves[judge], marker=marker, markersize=4, label=judge)
            share, margin = curves[judge], margins.loc[direction][judge]
            axes.fill_between(curves.index, share - margin, share + margin, alpha=0.2, linewidth=0)
        axes.set(xscale="log", ylim=(-0.03, 1.03), title=plain(direction))
        axes.set_xticks(curves.index, list(map(str, curves.index)))
        axes.set_xlabel("tokens after cutting or repeating")
        axes.minorticks_off()
    for axes in panels[::_COLUMNS]:
        axes.set_ylabel("share judged transferred")
    lines = panels[0].get_lines()
    figure.legend(handles=lines, loc="outside lower center", ncols=3, title="Bands: 95% intervals")
    return figure


def published_trade_off(scores: pd.DataFrame, content: str = "self_bleu") -> Figure:
    """Accuracy against content, each system named beside its point."""
    figure = Figure(figsize=(7.4, 4.8), layout="constrained")
    axes = figure.subplots()
    points = score_crosses(axes, scores, content, "accuracy")
    axes.set_title("Published outputs, rescored, with 95% intervals")
    label_points(axes, points.itertuples())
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
                look = {"color": "white" if abs(value) > 0.6 else INK, "fontsize": "small"}
                axes.text(column, line, label, ha="center", va="center", **look)
        axes.set_xticks(range(len(aspects)), aspects)
        axes.set_yticks(range(len(metrics)), metrics)
        axes.set(title=plain(study), xlabel="what people rated")
        axes.grid(visible=False)
    figure.colorbar(image, ax=panels, label="Spearman's correlation")
    return figure
