"""Figures of scores: a run's, a sweep's, earlier runs', and those logged during training.

Unless a function says otherwise, `scores` has the columns system, metric, value, low and high.
"""

from collections.abc import Mapping, Sequence
from itertools import cycle

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from numpy.typing import ArrayLike, NDArray

from xstyle.plots.theme import (
    INK,
    PALETTE,
    label_points,
    method_of,
    panel_grid,
    safe_label,
    score_bars,
    score_crosses,
    system_colour,
    text_colour,
)
from xstyle.systems.table import SYSTEMS

_COLUMNS, _NARROW_COLUMNS = 3, 4  # panels in a row
_WIDTH = 4.8  # inches: narrow enough to read on a phone
_MOST_NAMES = 12  # among more systems, variants go unnamed
_MARKERS = "osD^vP<X>"  # a method's variants differ too little in colour
_SPLIT_TITLES = {"dev": "dev: the choice is made here", "test": "test"}
_LONGEST_TICK = 24
# The phases that train another network, and leave the generator as it is.
_AUXILIARY_PHASES = ("discriminator", "teacher", "critics", "language model", "classifier")
_VARIANT_LINES = (("s", "--"), ("^", ":"), ("D", "-."))  # their tints differ too little


def trade_off(scores: pd.DataFrame, style: str = "accuracy", content: str = "self_bleu") -> Figure:
    """Style accuracy against content preservation, with 95% intervals."""
    figure = Figure(figsize=(_WIDTH, 4.8), layout="constrained")
    axes = figure.subplots()
    systems = set(scores["system"][scores["metric"] == content])
    variants = {name for name in systems & SYSTEMS.keys() if method_of(name) in systems - {name}}
    unnamed = variants if len(systems) > _MOST_NAMES else set()
    points = score_crosses(axes, scores, content, style, hollow=unnamed)
    keys = [Line2D([], [], color=INK, marker="+", ms=9, ls="", label="95% intervals")]
    if unnamed:
        label = "a variant, in a tint of its method's colour"
        keys.append(Line2D([], [], color=INK, marker="o", mfc="white", ls="", label=label))
    if {"copy", "retrieve"} <= set(points.index):
        ends = points.loc[["copy", "retrieve"]]
        label = "a mix of copy and retrieve"
        keys += axes.plot(ends["x"], ends["y"], ":", color="grey", zorder=1, label=label)
    axes.set_title("Up and to the right is better")
    figure.legend(handles=keys, loc="outside lower center", fontsize="small")
    label_points(axes, points[~points.index.isin(unnamed)].itertuples())
    return figure


def published_trade_off(scores: pd.DataFrame, content: str = "self_bleu") -> Figure:
    """Accuracy against content, each system named beside its point."""
    figure = Figure(figsize=(7.4, 4.8), layout="constrained")
    axes = figure.subplots()
    points = score_crosses(axes, scores, content, "accuracy")
    axes.set_title("Published outputs, rescored, with 95% intervals")
    label_points(axes, points.itertuples())
    return figure


def ranking(scores: pd.DataFrame, metric: str, chance: float | None = None) -> Figure:
    """One metric that runs from 0 to 1, for every system, with its 95% interval."""
    rows = scores[scores["metric"] == metric].sort_values("value", ascending=False, kind="stable")
    figure = Figure(figsize=(_WIDTH, 1.1 + 0.22 * len(rows)), layout="constrained")
    axes = figure.subplots()
    score_bars(axes, rows, list(rows["system"]), chance)
    axes.set(xlim=(0, 1.16), xticks=[0, 0.5, 1], xlabel="score, with its 95% interval")
    axes.set_title(metric if chance is None else f"{metric} (dotted: chance)")
    return figure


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
            axes.set(title=safe_label(metric), xlabel="lower is better")
        else:
            top, unit = (100, "BLEU") if "bleu" in metric else (1, "score")
            axes.set(xlim=(0, 1.22 * top), xticks=[0, top / 2, top])
            axes.set(title=safe_label(metric), xlabel=unit)
    key = "Black lines: 95% intervals." + " Dotted: chance." * bool(set(chance) & set(shown))
    figure.supxlabel(key, fontsize="small")
    return figure


def length_curves(verdicts: pd.DataFrame) -> Figure:
    """How each style classifier's accuracy depends on an output's length.

    `verdicts` has a row for each output: its direction, its length, and each classifier's 0 or 1.
    """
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
        axes.set(xscale="log", ylim=(-0.03, 1.03), title=safe_label(direction))
        axes.set_xticks(curves.index, list(map(str, curves.index)))
        axes.set_xlabel("tokens after cutting or repeating")
        axes.minorticks_off()
    for axes in panels[::_COLUMNS]:
        axes.set_ylabel("share judged transferred")
    lines = panels[0].get_lines()
    figure.legend(handles=lines, loc="outside lower center", ncols=3, title="Bands: 95% intervals")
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
                cell = "white" if pd.isna(value) else image.to_rgba(value)
                look = {"color": text_colour(cell), "fontsize": "small"}
                axes.text(column, line, label, ha="center", va="center", **look)
        axes.set_xticks(range(len(aspects)), aspects)
        axes.set_yticks(range(len(metrics)), metrics)
        axes.set(title=safe_label(study), xlabel="what people rated")
        axes.grid(visible=False)
    figure.colorbar(image, ax=panels, label="Spearman's correlation")
    return figure


def history_figure(past: pd.DataFrame) -> Figure:
    """A panel for each metric. `past` has the columns started, system, metric and value."""
    starts, systems = sorted(set(past["started"])), sorted(set(past["system"]))
    metrics = list(past["metric"].unique())
    legend = 0.2 * (1 + len(systems) // _NARROW_COLUMNS)
    width = 9 / min(len(metrics), _NARROW_COLUMNS)
    figure, panels = panel_grid(len(metrics), _NARROW_COLUMNS, (width, 1.7), (1, 0.9 + legend))
    ticks = sorted({0, (len(starts) - 1) // 2, len(starts) - 1})
    labels = [safe_label(f"{starts[tick][5:10]}\n{starts[tick][11:16]}") for tick in ticks]
    lines = {}
    for axes, metric in zip(panels, metrics, strict=True):
        for system, points in past[past["metric"] == metric].groupby("system"):
            name = str(system)
            [lines[name]] = axes.plot(
                points["started"].map(starts.index),
                points["value"],
                marker=_MARKERS[systems.index(name) % len(_MARKERS)],
                markersize=3,
                linewidth=1,
                color=system_colour(name),
            )
        axes.set_title(safe_label(metric))
        axes.set_xlim(-0.3, len(starts) - 0.7)
        axes.set_xticks(ticks, labels)
        axes.tick_params(labelsize="small")
        axes.ticklabel_format(axis="y", useOffset=False)
    names = list(map(safe_label, lines))
    figure.legend(lines.values(), names, loc="outside upper center", ncols=_NARROW_COLUMNS)
    figure.supxlabel("runs in order, by their start (month-day, UTC)", fontsize="medium")
    figure.supylabel("test score, mean over seeds", fontsize="medium")
    return figure


def sweep_figure(scores: pd.DataFrame, setting: str, metric: str) -> Figure:
    """One metric on dev and on test, across the values of a setting.

    `scores` has the columns split, line, x, value, low, high, seeds (a list) and chosen.
    """
    ticks, lines = list(dict.fromkeys(scores["x"])), list(dict.fromkeys(scores["line"]))
    margins = (0.6, 1.0 + 0.2 * (len(lines) // 2))
    figure, panels = panel_grid(2, 2, (max(2.9, 0.35 * len(ticks)), 2.3), margins, sharey=True)
    labels = [safe_label(tick, _LONGEST_TICK) for tick in ticks]
    is_crowded = max(map(len, labels)) * len(labels) > 32
    keys = []
    for number, line in enumerate(lines):
        colour, marker = PALETTE[number % len(PALETTE)], _MARKERS[number % len(_MARKERS)]
        shift = (number - (len(lines) - 1) / 2) * min(0.08, 0.5 / len(lines))
        if len(lines) > 1:
            keys.append(Line2D([], [], color=colour, marker=marker, label=safe_label(line, 60)))
        for axes, split in zip(panels, _SPLIT_TITLES, strict=True):
            own = scores[(scores["line"] == line) & (scores["split"] == split)]
            xs = own["x"].map(ticks.index) + shift
            axes.plot(xs, own["value"], color=colour, marker=marker, markersize=5, linewidth=1.2)
            axes.vlines(xs, own["low"], own["high"], color=colour, linewidth=1.2)
            for x, seeds in zip(xs, own["seeds"], strict=True):
                axes.plot([x] * len(seeds), seeds, "_", color=colour, markersize=9, alpha=0.7)
            is_chosen = own["chosen"].astype(bool)
            axes.plot(xs[is_chosen], own["value"][is_chosen], "o", ms=13, mfc="none", color=INK)
    for axes, title in zip(panels, _SPLIT_TITLES.values(), strict=True):
        axes.set_xticks(range(len(ticks)), labels, rotation=30 * is_crowded)
        if is_crowded:
            for label in axes.get_xticklabels():
                label.set(ha="right", rotation_mode="anchor")
        axes.set(title=title, xlabel=setting, xlim=(-0.5, len(ticks) - 0.5))
        axes.grid(axis="x", visible=False)
    panels[0].set_ylabel(metric)
    keys.append(Line2D([], [], color=INK, marker="|", ms=11, ls="", label="95% interval"))
    keys.append(Line2D([], [], color=INK, marker="_", ms=9, ls="", label="one seed"))
    if scores["chosen"].any():
        keys.append(Line2D([], [], color=INK, marker="o", ms=10, mfc="none", ls="", label="chosen"))
    figure.legend(
        handles=keys, loc="outside lower center", ncols=3 - (len(lines) > 1), fontsize="small"
    )
    return figure


def training_curves(
    curves: Mapping[str, pd.DataFrame], names: Sequence[str], at: int | None = None
) -> Figure:
    """One panel per logged name and one line per system, over the generator's own steps.

    `at` is a step as the first system logged it, to be marked in every panel.
    """
    logged = [name for name in names if any(name in set(c["name"]) for c in curves.values())]
    figure, panels = panel_grid(len(logged), _NARROW_COLUMNS, panel=(2.5, 2.4), margins=(0.8, 0.5))
    for axes, name in zip(panels, logged, strict=False):
        _draw_curves(axes, curves, name, at)
    keys = {
        label: handle
        for axes in panels
        for handle, label in zip(*axes.get_legend_handles_labels(), strict=True)
    }
    if keys:
        columns = min(len(logged), _NARROW_COLUMNS) + (len(logged) > 1)
        figure.legend(keys.values(), keys, loc="outside lower center", ncols=columns)
    return figure


def _draw_curves(axes: Axes, curves: Mapping[str, pd.DataFrame], name: str, at: int | None) -> None:
    series = {system: curve[curve["name"] == name] for system, curve in curves.items()}
    # A loss such as the teacher's is logged only in phases that do not train the generator.
    is_auxiliary = all(points["phase"].isin(_AUXILIARY_PHASES).all() for points in series.values())

    def x_of(curve: pd.DataFrame, steps: ArrayLike) -> NDArray:
        return np.asarray(steps) if is_auxiliary else _generator_steps(curve, steps)

    spans, variant_lines = set(), cycle(_VARIANT_LINES)
    for system, points in series.items():
        marker, line = ("o", "-") if method_of(system) == system else next(variant_lines)
        shown = points if is_auxiliary else points[~points["phase"].isin(_AUXILIARY_PHASES)]
        if len(shown):
            axes.plot(
                x_of(curves[system], shown["step"]),
                shown["value"],
                marker * (len(shown) < 12) + line,
                color=system_colour(system),
                markersize=4,
                label=safe_label(system),
            )
            spans.add(_adversarial_span(curves[system]))
    axes.set_xlim(axes.get_xlim())  # neither shading nor marker may move the view
    if len(spans) == 1 and (span := spans.pop()) and not is_auxiliary:
        axes.axvspan(*span, color="#00000012", linewidth=0, label="adversarial phase")
    if at is not None:
        _mark_step(axes, x_of(next(iter(curves.values())), [at])[0], "this checkpoint")
    unit = "score" if name.startswith("dev") else "gap" if name.endswith("gap") else "loss"
    axes.set(
        title=safe_label(name), ylabel=unit, xlabel="step" if is_auxiliary else "generator step"
    )
    axes.locator_params(axis="x", integer=True, nbins=4)


def _mark_step(axes: Axes, step: int, label: str) -> None:
    """A line at the step, or an arrowhead at the edge if the panel does not reach that far."""
    low, high = axes.get_xlim()
    if low <= step <= high:
        axes.axvline(step, color=INK, linewidth=1.2, label=label)
    else:
        edge, arrow = (0.03, "<") if step < low else (0.97, ">")
        axes.plot(edge, 0.96, arrow, color=INK, transform=axes.transAxes)


def _generator_steps(curve: pd.DataFrame, steps: ArrayLike) -> NDArray:
    """How many steps the generator had taken at each step of the log."""
    logged, skipped, start = np.asarray(steps), 0, 0
    curve = curve.sort_values("step", kind="stable")
    is_last = curve["phase"] != curve["phase"].shift(-1)
    for phase, end in zip(curve["phase"][is_last], curve["step"][is_last], strict=True):
        if phase in _AUXILIARY_PHASES:
            skipped += np.clip(logged, start, end) - start
        start = end
    return logged - skipped


def _adversarial_span(curve: pd.DataFrame) -> tuple[int, ...]:
    """Its first and last generator step. Empty unless another phase comes before it."""
    is_inside = curve["phase"] == "adversarial"
    if is_inside.all() or not is_inside.any():
        return ()
    ends = [curve["step"][~is_inside].max(), curve["step"].max()]
    return tuple(_generator_steps(curve, ends))
