"""A run's headline figures. `scores` has the columns system, metric, value, low and high."""

import io
from collections.abc import Callable, Mapping

import matplotlib as mpl
import pandas as pd
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.text import Text
from PIL import Image

from xstyle.plots.marks import label_points, score_bars, score_crosses
from xstyle.plots.theme import INK, method_of, use_theme
from xstyle.systems.table import SYSTEMS

_WIDTH = 4.8  # inches: narrow enough to read on a phone
_MOST_NAMES = 12  # among more systems, variants go unnamed
_DPI = 160


def trade_off(scores: pd.DataFrame, style: str = "accuracy", content: str = "self_bleu") -> Figure:
    """Style gained against content kept, with intervals. Up and to the right is better."""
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


def ranking(scores: pd.DataFrame, metric: str, chance: float | None = None) -> Figure:
    """One metric that runs from 0 to 1, for every system, with its 95% interval."""
    rows = scores[scores["metric"] == metric].sort_values("value", ascending=False, kind="stable")
    figure = Figure(figsize=(_WIDTH, 1.1 + 0.22 * len(rows)), layout="constrained")
    axes = figure.subplots()
    score_bars(axes, rows, list(rows["system"]), chance)
    axes.set(xlim=(0, 1.16), xticks=[0, 0.5, 1], xlabel="score, with its 95% interval")
    axes.set_title(metric if chance is None else f"{metric} (dotted: chance)")
    return figure


def figure_bytes(figure: Figure, kind: str = "png", *, small: bool = True) -> bytes:
    """A figure as a file. A `small` PNG has 256 colours: a third of the size, but slower."""
    buffer = io.BytesIO()
    figure.savefig(buffer, format=kind, dpi=_DPI)
    if kind == "png" and small:
        # Pillow's default method would change the colour of small marks, and band a colour scale.
        picture = Image.open(buffer).convert("RGB").quantize(256, Image.Quantize.MAXCOVERAGE)
        buffer = io.BytesIO()
        picture.save(buffer, "png", optimize=True, dpi=(_DPI, _DPI))
    return buffer.getvalue()


def figure_files(draw: Callable[[], Mapping[str, Figure]]) -> dict[str, bytes]:
    """Some named figures in the theme, each as PDF and PNG."""
    files: dict[str, bytes] = {}
    with mpl.rc_context():
        use_theme()
        for name, figure in draw().items():
            # Publishers refuse Type 3 fonts, but matplotlib embeds the CJK font wrongly as Type 42.
            words = "".join(text.get_text() for text in figure.findobj(Text))
            mpl.rcParams["pdf.fonttype"] = 3 if max(words, default="") >= "\u2e80" else 42
            files |= {f"{name}.{kind}": figure_bytes(figure, kind) for kind in ("pdf", "png")}
    return files
