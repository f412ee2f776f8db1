"""The persona model from inside: its attention and its gate."""

import textwrap

import pandas as pd
from matplotlib.figure import Figure
from matplotlib.patches import Patch

from xstyle.plots.theme import PALETTE, plain

_POST, _HISTORY = PALETTE[:2]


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
