"""Our versions of the two papers' figures, and the other pictures that explain their models.

The persona paper comes first: its linguistic analysis, which `xstyle.analysis` computes, and then
its model. MSSRNet's figures follow.
"""

from collections.abc import Mapping, Sequence
from itertools import cycle
from typing import Any

import numpy as np
import pandas as pd
import seaborn as sns
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.patches import Patch
from matplotlib.ticker import PercentFormatter
from numpy.typing import ArrayLike

from xstyle.plots.scores import metric_panels
from xstyle.plots.theme import (
    INK,
    PALETTE,
    glosses,
    label_points,
    panel_grid,
    safe_label,
    score_crosses,
    system_colour,
    text_colour,
    token_ticks,
)
from xstyle.text.tokens import HAN, has_link

_GAPS = ("text gap", "style gap")
_POST, _HISTORY = PALETTE[:2]
_SIGNIFICANT, _NOT_SIGNIFICANT = INK, "#9A9A9A"
_MEASURES = {"posts": "per post", "words": "per word"}
_HISTORIES = {"own": "own history", "shuffled": "another author's history"}
_POST_LABEL = 52  # Latin letters, or half as many Chinese characters
_LONGEST_LABEL = _POST_LABEL + 8  # once emoji that no font has are spelt out


def distribution_gap(rates: Mapping[str, ArrayLike], label: str) -> Figure:
    """Two styles' cumulative distributions, and the widest gap, which is the KS statistic."""
    figure = Figure(figsize=(6.5, 3.2), layout="constrained")
    axes = figure.subplots()
    samples = [np.sort(np.asarray(values)) for values in rates.values()]
    for style, sample in zip(rates, samples, strict=True):
        axes.ecdf(sample, linewidth=2, label=safe_label(style))
    points = np.concatenate(samples)
    heights = np.array([sample.searchsorted(points, "right") / len(sample) for sample in samples])
    gaps = np.ptp(heights, axis=0)
    ends, where = heights[:, gaps.argmax()], points[gaps.argmax()]
    axes.plot([where] * 2, ends, "o:", color=_SIGNIFICANT, label=f"widest gap, {gaps.max():.2f}")
    axes.set(xlabel=safe_label(label), ylabel="share at or below", ylim=(-0.03, 1.03))
    figure.legend(loc="outside upper center", ncols=3)
    return figure


def effect_sizes(differences: pd.DataFrame) -> Figure:
    """Cliff's delta and its interval by category, for one pair of styles, a panel per measure."""
    first, second = (safe_label(differences[side].iloc[0]) for side in ("first", "second"))
    categories = differences["category"].unique()
    measures = differences.groupby("measure", sort=False)
    figure = Figure(figsize=(8, 1.4 + 0.22 * len(categories)), layout="constrained")
    panels = figure.subplots(1, len(measures), sharey=True, squeeze=False)[0]
    for axes, (measure, rows) in zip(panels, measures, strict=True):
        places = np.arange(len(rows))
        edges = np.where(rows["differs"], _SIGNIFICANT, _NOT_SIGNIFICANT)
        faces = np.where(rows["differs"], _SIGNIFICANT, "white")
        axes.axvline(0, color=_NOT_SIGNIFICANT, linewidth=1)
        axes.hlines(places, rows["low"], rows["high"], colors=list(edges))
        axes.scatter(rows["delta"], places, c=list(faces), edgecolors=list(edges), zorder=3)
        axes.set(xlim=(-1.06, 1.06), xlabel=f"← more on {second}      more on {first} →")
        axes.set_title(f"Cliff's δ, {_MEASURES[str(measure)]}, with its interval")
    panels[0].set_yticks(range(len(categories)), map(_category_label, categories))
    panels[0].set_ylim(len(categories) - 0.4, -0.6)
    keys = [
        Line2D([], [], marker="o", color=_SIGNIFICANT, label="differs (KS test, corrected)"),
        Line2D(
            [], [], marker="o", color=_NOT_SIGNIFICANT, mfc="white", label="no difference shown"
        ),
    ]
    figure.legend(handles=keys, loc="outside lower center", ncols=2)
    return figure


def emoticon_shares(emoticons: pd.DataFrame) -> Figure:
    """The share of each style's posts that hold an emoticon."""
    figure = Figure(figsize=(6.5, 1.1 + 0.4 * len(emoticons)), layout="constrained")
    axes = figure.subplots()
    shares, places = emoticons["share_of_posts"], range(len(emoticons))
    axes.bar_label(axes.barh(places, shares, color=PALETTE), fmt="{:.1%}", padding=4)
    axes.set_yticks(places, map(safe_label, emoticons["style"]))
    axes.set(xlim=(0, max(0.05, 1.15 * shares.max())), title="Posts with an emoticon")
    axes.set_xlabel("share of the training posts")
    axes.xaxis.set_major_formatter(PercentFormatter(1))
    axes.invert_yaxis()
    axes.grid(axis="y", visible=False)
    return figure


def coefficient_grids(coefficients: pd.DataFrame, title: str) -> Figure:
    """A grid per style and kind of history, on one colour scale. A star marks significance."""
    grids = coefficients.groupby(["style", "history"], sort=False)
    figure, panels = panel_grid(len(grids), 2, panel=(4.75, 3.7), margins=(0, 0.4))
    limit = max(0.2, coefficients["coefficient"].abs().max())
    for axes, ((style, history), cells) in zip(panels, grids, strict=False):
        _heatmap(axes, cells, limit)
        axes.set_title(f"{safe_label(style)}: {_HISTORIES[str(history)]}")
    figure.suptitle(safe_label(title), x=0.01, ha="left")
    return figure


def attention_map(weights: pd.DataFrame, posts: int = 8) -> Figure:
    """The most attended history posts (columns of `weights`) against the output's tokens."""
    shown = weights.iloc[:, (-weights.mean().to_numpy()).argsort()[:posts]].T
    size = (5.2 + 0.24 * max(12, shown.shape[1]), 2 + 0.36 * max(4, len(shown)))
    figure = Figure(figsize=size, layout="constrained")
    axes = figure.subplots()
    image = axes.imshow(shown.to_numpy(), aspect="auto", vmin=0, vmax=_colour_limit(shown))
    pairs = zip(shown.index, glosses(shown.index), strict=True)
    labels = [f"{_shortened(post)}\n{_shortened(english)}".strip() for post, english in pairs]
    axes.set_yticks(range(len(shown)), labels, fontsize="small")
    token_ticks(axes, list(shown.columns))
    axes.set(xlabel="output token", ylabel="earlier post")
    count = weights.shape[1]
    which = f"The {posts} most attended of {count} posts" if count > posts else "The whole history"
    axes.set_title(f"{which} (uniform: {1 / count:.2f})")
    axes.grid(visible=False)
    figure.colorbar(image, label="attention", extend="max")
    return figure


def gate_bars(steps: pd.DataFrame) -> Figure:
    """The history route's share at each output token."""
    figure = Figure(figsize=(max(5, 1.5 + 0.26 * len(steps)), 3.7), layout="constrained")
    axes = figure.subplots()
    colours = [_POST if is_copied else _HISTORY for is_copied in steps["is_copied"]]
    axes.bar(range(len(steps)), steps["history_share"], color=colours)
    token_ticks(axes, list(steps["token"]))
    axes.set(xlabel="output token", ylabel="history's share, 1 − α", ylim=(0, 1))
    axes.set_title("The routing gate")
    kinds = [Patch(color=_POST, label="copied"), Patch(color=_HISTORY, label="generated")]
    figure.legend(handles=kinds, loc="outside lower center", ncols=2)
    axes.grid(axis="x", visible=False)
    return figure


def reader_curves(sweep: pd.DataFrame) -> Figure:
    """How well two ways of reading a history predict an author's habits.

    `sweep` has a column for each way. Its index is `knob`, a setting of the generated corpus, and
    that setting's value.
    """
    knobs = list(sweep.index.unique("knob"))
    figure, panels = panel_grid(len(knobs), len(knobs), (2.1, 2.4), (0.6, 0.5), sharey=True)
    for axes, knob in zip(panels, knobs, strict=True):
        scores = sweep.loc[knob]
        for reader, look in zip(scores, ("s--", "o-"), strict=True):
            axes.plot(scores.index, scores[reader], look, markersize=4, label=reader)
        axes.set(xlabel=f"data.{knob}", xticks=scores.index)
    panels[0].set(ylabel="share of habits predicted correctly", ylim=(None, 1))
    figure.suptitle(
        "Two ways to read a history, as one corpus setting changes at a time", size="medium"
    )
    figure.legend(handles=panels[0].get_lines(), loc="outside lower center", ncols=2)
    return figure


def token_strengths(tables: Sequence[pd.DataFrame], titles: Sequence[str] = ()) -> Figure:
    """Figure 1. Each table has a post's tokens down, and shares that sum to 1 in each column."""
    width = max(6.4, 1 + 0.42 * max(map(len, tables)))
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
        panel.set_title(safe_label(title))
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
            axes.scatter(own["x"], own["y"], 14, alpha=0.75, label=safe_label(group), **look)
        axes.set(title=view, xticks=[], yticks=[], xlabel="t-SNE 1", ylabel="t-SNE 2")
        axes.legend(loc="upper center", bbox_to_anchor=(0.5, -0.07), ncols=2, fontsize="small")
    return figure


def critic_gaps(curves: Mapping[str, pd.DataFrame]) -> Figure:
    """Figure 4 (d). A line is the mean of a system's seeds, and a band their range."""
    figure = Figure(figsize=(8, 3.3), layout="constrained")
    for axes, name in zip(figure.subplots(1, len(_GAPS)), _GAPS, strict=True):
        for (system, curve), line in zip(curves.items(), cycle(("-", "--", ":"))):
            gaps = _gaps_by_round(curve, name)
            colour = system_colour(system)
            label = safe_label(f"{system} ({gaps.shape[1]} seed{'s' * (gaps.shape[1] > 1)})")
            axes.plot(gaps.mean(axis=1), line, color=colour, label=label)
            low, high = gaps.min(axis=1), gaps.max(axis=1)
            axes.fill_between(gaps.index, low, high, color=colour, alpha=0.2, linewidth=0)
        axes.axhline(0, color=INK, linewidth=0.8)
        axes.set(title=name, xlabel="round of Algorithm 1", ylabel="D(real) \u2212 D(fake)")
        axes.locator_params(axis="x", integer=True)
    figure.legend(*axes.get_legend_handles_labels(), loc="outside lower center", ncols=2)
    return figure


def steadiness(curves: Mapping[str, pd.DataFrame]) -> pd.DataFrame:
    """`critic_gaps` in numbers: each gap's mean, its change per logged step, and its spread."""
    rows = [
        {
            "gap": name,
            "system": system,
            "mean": gaps.mean().mean(),
            "mean jump": gaps.diff().abs().mean().mean(),
            "deviation over seeds": gaps.std(axis=1).mean(),
        }
        for name in _GAPS
        for system, curve in curves.items()
        if len(gaps := _gaps_by_round(curve, name))
    ]
    return pd.DataFrame(rows)


def share_violins(shares: Mapping[str, pd.Series], title: str = "") -> Figure:
    """Figure 5: over posts, the share of stylistic tokens that each system transferred."""
    figure = Figure(figsize=(6.4, 1.1 + 0.5 * len(shares)), layout="constrained")
    axes, names = figure.subplots(), list(map(safe_label, shares))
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
    axes.set(xlim=(-0.03, 1.03), title=safe_label(title))
    return figure


def rating_bars(means: pd.DataFrame) -> Figure:
    """Figure 6. `means` has system, metric, value, low and high, on a scale of 0 to 5."""
    figure = metric_panels(means, list(means["metric"].unique()))
    for axes in figure.axes:
        axes.set(xlim=(0, 6.1), xticks=range(6), xlabel="mean rating")
    return figure


def dial_over_published(dial: pd.DataFrame, published: pd.DataFrame) -> Figure:
    """`mssrnet+` at several transfer strengths, over the published systems' scores on Yelp.

    `dial` is indexed by strength, and has accuracy and self_bleu, with any intervals.
    """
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
    axes.set_title("Yelp test: mssrnet+ and published outputs, with 95% intervals")
    axes.legend(loc="lower left")
    label_points(axes, [*curve.rename(index="{:g}".format).itertuples(), *points.itertuples()])
    return figure


def _heatmap(axes: Axes, cells: pd.DataFrame, limit: float) -> None:
    names = cells["response"].unique()
    texts = [
        f"{value:z.2f}".replace("0.", ".", abs(value) < 9) + "*" * starred
        for value, starred in zip(cells["coefficient"], cells["significant"], strict=True)
    ]
    wide = cells.assign(text=texts).pivot(index="response", columns="predictor")
    labels = list(map(_category_label, names))
    sns.heatmap(
        wide["coefficient"].loc[names, names].astype(float),
        annot=wide["text"].loc[names, names],
        fmt="",
        annot_kws={"fontsize": 8},
        cmap="RdBu",
        vmin=-limit,
        vmax=limit,
        cbar=False,
        xticklabels=labels,
        yticklabels=labels,
        ax=axes,
    )
    mesh: Any = axes.collections[0]
    for text, value in zip(axes.texts, np.ma.compressed(mesh.get_array()), strict=True):
        text.set_color(text_colour(mesh.to_rgba(value)))  # seaborn puts white on middle shades
    axes.set_xticks(axes.get_xticks(), labels, rotation=35, ha="right", rotation_mode="anchor")
    axes.tick_params(axis="y", rotation=0)
    axes.set(xlabel="mean in the history", ylabel="count in the new post")
    axes.grid(False)


def _category_label(category: str) -> str:
    return safe_label(category.replace("_", " "))


def _colour_limit(weights: pd.DataFrame) -> float:
    """The top of the colour scale, which one stray cell must not set."""
    return float(np.quantile(weights.to_numpy(), 0.99))


def _shortened(text: str) -> str:
    """A post's two ends, where most of an author's habits are."""
    text = " ".join(word for word in text.split() if not has_link(word))
    half = _POST_LABEL // (4 if HAN.search(text) else 2)
    if len(text) <= 2 * half:
        return safe_label(text, _LONGEST_LABEL)
    start, end = text[:half], text[-half:]
    if not HAN.search(text):  # whole words only
        start, end = start.rsplit(" ", 1)[0], end.split(" ", 1)[-1]
    return safe_label(f"{start} … {end}", _LONGEST_LABEL)


def _gaps_by_round(curve: pd.DataFrame, name: str) -> pd.DataFrame:
    """One critic's gap, with a row for each round and a column for each seed."""
    is_round = curve["phase"] == "adversarial"
    points = curve[is_round & (curve["name"] == name)]
    rounds = points["step"] - max(curve["step"][~is_round], default=0)
    return points.assign(round=rounds).pivot(index="round", columns="seed", values="value")
