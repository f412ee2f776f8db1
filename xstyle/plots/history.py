"""Each metric over past runs."""

import math

import pandas as pd
from matplotlib.figure import Figure

from xstyle.plots.theme import MARKERS, plain, system_colour

_COLUMNS = 4


def history_figure(past: pd.DataFrame) -> Figure:
    """A panel for each metric. `past` has the columns started, system, metric and value."""
    starts, systems = sorted(set(past["started"])), sorted(set(past["system"]))
    metrics = list(past["metric"].unique())
    rows = math.ceil(len(metrics) / _COLUMNS)
    height = 0.9 + 1.7 * rows + 0.2 * math.ceil(len(systems) / _COLUMNS)
    figure = Figure(figsize=(10, height), layout="constrained")
    ticks = sorted({0, (len(starts) - 1) // 2, len(starts) - 1})
    labels = [plain(f"{starts[tick][5:10]}\n{starts[tick][11:16]}") for tick in ticks]
    lines = {}
    for place, metric in enumerate(metrics, 1):
        axes = figure.add_subplot(rows, _COLUMNS, place)
        for system, points in past[past["metric"] == metric].groupby("system"):
            name = str(system)
            [lines[name]] = axes.plot(
                points["started"].map(starts.index),
                points["value"],
                marker=MARKERS[systems.index(name) % len(MARKERS)],
                markersize=3,
                linewidth=1,
                color=system_colour(name),
            )
        axes.set_title(plain(metric))
        axes.set_xlim(-0.3, len(starts) - 0.7)
        axes.set_xticks(ticks, labels)
        axes.tick_params(labelsize="small")
        axes.ticklabel_format(axis="y", useOffset=False)
    names = list(map(plain, lines))
    figure.legend(lines.values(), names, loc="outside upper center", ncols=_COLUMNS)
    figure.supxlabel("runs in order, by their start (month-day, UTC)", fontsize="medium")
    return figure
