"""Each metric over past runs."""

import pandas as pd
from matplotlib.figure import Figure

from xstyle.plots.theme import panel_grid, plain, system_colour

_COLUMNS = 4
_MARKERS = "osD^vP<X>"  # a method's variants differ too little in colour


def history_figure(past: pd.DataFrame) -> Figure:
    """A panel for each metric. `past` has the columns started, system, metric and value."""
    starts, systems = sorted(set(past["started"])), sorted(set(past["system"]))
    metrics = list(past["metric"].unique())
    legend = 0.2 * (1 + len(systems) // _COLUMNS)
    width = 9 / min(len(metrics), _COLUMNS)
    figure, panels = panel_grid(len(metrics), _COLUMNS, (width, 1.7), (1, 0.9 + legend))
    ticks = sorted({0, (len(starts) - 1) // 2, len(starts) - 1})
    labels = [plain(f"{starts[tick][5:10]}\n{starts[tick][11:16]}") for tick in ticks]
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
        axes.set_title(plain(metric))
        axes.set_xlim(-0.3, len(starts) - 0.7)
        axes.set_xticks(ticks, labels)
        axes.tick_params(labelsize="small")
        axes.ticklabel_format(axis="y", useOffset=False)
    names = list(map(plain, lines))
    figure.legend(lines.values(), names, loc="outside upper center", ncols=_COLUMNS)
    figure.supxlabel("runs in order, by their start (month-day, UTC)", fontsize="medium")
    figure.supylabel("test score, mean over seeds", fontsize="medium")
    return figure
