"""A sweep's figure. `scores` has a row for each split, line and value of the setting across."""

import pandas as pd
from matplotlib.figure import Figure
from matplotlib.lines import Line2D

from xstyle.plots.theme import INK, PALETTE, panel_grid, plain

_TITLES = {"dev": "dev: the choice is made here", "test": "test"}
_MARKERS = "os^Dv"
_LONGEST_TICK = 24


def sweep_figure(scores: pd.DataFrame, setting: str, metric: str) -> Figure:
    """`scores` has the columns split, line, x, value, low, high, seeds (a list) and chosen."""
    ticks, lines = list(dict.fromkeys(scores["x"])), list(dict.fromkeys(scores["line"]))
    margins = (0.6, 1.0 + 0.2 * (len(lines) // 2))
    figure, panels = panel_grid(2, 2, (max(2.9, 0.35 * len(ticks)), 2.3), margins, sharey=True)
    labels = [plain(tick, _LONGEST_TICK) for tick in ticks]
    is_crowded = max(map(len, labels)) * len(labels) > 32
    keys = []
    for number, line in enumerate(lines):
        colour, marker = PALETTE[number % len(PALETTE)], _MARKERS[number % len(_MARKERS)]
        shift = (number - (len(lines) - 1) / 2) * min(0.08, 0.5 / len(lines))
        if len(lines) > 1:
            keys.append(Line2D([], [], color=colour, marker=marker, label=plain(line, 60)))
        for axes, split in zip(panels, _TITLES, strict=True):
            own = scores[(scores["line"] == line) & (scores["split"] == split)]
            xs = own["x"].map(ticks.index) + shift
            axes.plot(xs, own["value"], color=colour, marker=marker, markersize=5, linewidth=1.2)
            axes.vlines(xs, own["low"], own["high"], color=colour, linewidth=1.2)
            for x, seeds in zip(xs, own["seeds"], strict=True):
                axes.plot([x] * len(seeds), seeds, "_", color=colour, markersize=9, alpha=0.7)
            is_chosen = own["chosen"].astype(bool)
            axes.plot(xs[is_chosen], own["value"][is_chosen], "o", ms=13, mfc="none", color=INK)
    for axes, title in zip(panels, _TITLES.values(), strict=True):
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
