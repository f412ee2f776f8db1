"""The persona model from inside: its wiring, its attention and its gate."""

import textwrap

import pandas as pd
from matplotlib.figure import Figure
from matplotlib.patches import Patch

from xstyle.plots.theme import PALETTE, plain

_POST, _HISTORY, _BOTH = PALETTE[0], PALETTE[1], PALETTE[2]
_BOXES = {
    "post": (0.6, 3, "post +\nstyle token", _POST),
    "encoder": (2.6, 3, "Transformer\nencoder, Eq. 2", _POST),
    "post route": (6.8, 3, "post route\nEq. 11", _POST),
    "history": (0.6, 1, "earlier\nposts", _HISTORY),
    "lstm": (2.6, 1, "BiLSTM\nEqs. 3-4", _HISTORY),
    "history route": (6.8, 1, "history route\nEq. 12", _HISTORY),
    "bi-attention": (4.7, 2, "bi-attention\nEqs. 5-9", _BOTH),
    "gate": (8.6, 2, "gate\nEqs. 13-14", _BOTH),
    "word": (10.4, 2, "next\nword", _BOTH),
}
_ARROWS = (
    ("post", "encoder", ""),
    ("history", "lstm", ""),
    ("encoder", "bi-attention", "$z^p$"),
    ("lstm", "bi-attention", "$z^h$"),
    ("bi-attention", "post route", "$v^p$"),
    ("bi-attention", "history route", "$v^h$"),
    ("post route", "gate", "$o^p$"),
    ("history route", "gate", "$o^h$"),
    ("gate", "word", ""),
)


def architecture() -> Figure:
    """The generator as boxes and arrows, each box with its equations."""
    figure = Figure(figsize=(8.5, 2.7), layout="constrained")
    axes = figure.subplots()
    axes.set(xlim=(-0.2, 11), ylim=(0.4, 3.6))
    axes.axis("off")
    boxes = {}
    for name, (x, y, label, colour) in _BOXES.items():
        look = {"boxstyle": "round,pad=0.45", "facecolor": f"{colour}30", "edgecolor": colour}
        boxes[name] = axes.text(x, y, label, ha="center", va="center", bbox=look)
    for start, end, label in _ARROWS:
        (x, y, *_), (to_x, to_y, *_) = _BOXES[start], _BOXES[end]
        ends = {"patchA": boxes[start].get_bbox_patch(), "patchB": boxes[end].get_bbox_patch()}
        axes.annotate("", (to_x, to_y), (x, y), arrowprops={"arrowstyle": "-|>", **ends})
        axes.text((x + to_x) / 2, (y + to_y) / 2 + (0.2 if y + to_y > 4 else -0.35), label)
    return figure


def attention_map(weights: pd.DataFrame, posts: int = 8) -> Figure:
    """The most attended history posts (columns of `weights`) against the output's tokens."""
    shown = weights.iloc[:, (-weights.mean().to_numpy()).argsort()[:posts]].T
    size = (4.5 + 0.24 * shown.shape[1], 1.7 + 0.27 * len(shown))
    figure = Figure(figsize=size, layout="constrained")
    axes = figure.subplots()
    image = axes.imshow(shown.to_numpy(), aspect="auto", vmin=0)
    labels = [plain(textwrap.wrap(post, 22, max_lines=2)[0] + "…") for post in shown.index]
    axes.set_yticks(range(len(shown)), labels, fontsize="small")
    axes.set_xticks(range(shown.shape[1]), map(plain, shown.columns), rotation=90)
    axes.set(xlabel="token being written", ylabel="earlier post", title="Where the decoder looks")
    axes.grid(visible=False)
    figure.colorbar(image, label="attention")
    return figure


def word_bars(words: pd.DataFrame, count: int = 12) -> Figure:
    """The history's leading words, by each of the two ways in which they reach the decoder."""
    figure = Figure(figsize=(7, 1 + 0.24 * count), layout="constrained")
    labels = {"attended": "share of the attention", "favoured": "strength of the output bonus"}
    panels = figure.subplots(1, len(words.columns), squeeze=False)[0]
    for axes, column in zip(panels, words.columns, strict=True):
        top = words[column].nlargest(count).iloc[::-1]
        axes.barh(range(len(top)), top, color=_HISTORY)
        axes.set_yticks(range(len(top)), map(plain, top.index))
        axes.set(xlabel=labels[column], title=f"History words {column}")
        axes.grid(axis="y", visible=False)
    return figure


def gate_bars(steps: pd.DataFrame) -> Figure:
    """The history route's share at each output token."""
    figure = Figure(figsize=(max(5, 1.5 + 0.26 * len(steps)), 3.2), layout="constrained")
    axes = figure.subplots()
    colours = [_POST if is_copied else _HISTORY for is_copied in steps["is_copied"]]
    axes.bar(range(len(steps)), steps["history_share"], color=colours)
    axes.set_xticks(range(len(steps)), map(plain, steps["token"]), rotation=90)
    axes.set(xlabel="token being written", ylabel="history's share, 1 − α", ylim=(0, 1))
    axes.set_title("The routing gate")
    kinds = [Patch(color=_POST, label="copied"), Patch(color=_HISTORY, label="newly written")]
    axes.legend(handles=kinds, ncols=2)
    axes.grid(axis="x", visible=False)
    return figure
