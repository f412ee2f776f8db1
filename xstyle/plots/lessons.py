"""Figures that only the lessons use: a diagram for each, and the curves of live training.

Like every figure they have a white background, so they can be read in a dark theme too.
"""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

import pandas as pd
from matplotlib.figure import Figure

from xstyle.errors import unknown_name
from xstyle.plots.theme import INK, PALETTE

# A box's colour says whether it carries content, style or both, or judges the others.
_CONTENT, _STYLE, _BOTH, _JUDGE = PALETTE[:4]
_WIDTH = 11  # of a diagram, in the units of its boxes
_INCHES_PER_UNIT = 0.8


class Diagram(NamedTuple):
    boxes: Mapping[str, tuple[float, float, str, str]]  # name -> x, y, label, colour
    arrows: Sequence[tuple[str, str, str]]  # from, to, label


DIAGRAMS = {
    "task": Diagram(
        {
            "post": (1.2, 2, "a post $x$", _CONTENT),
            "style": (1.2, 1, "the target\nplatform $\\hat s$", _STYLE),
            "history": (1.2, 0, "the author's earlier\nposts there, $\\hat H$", _STYLE),
            "model": (4.2, 1, "generator", _BOTH),
            "rewrite": (6.5, 1, "a rewrite $y$", _BOTH),
            "kept": (9.5, 2, "Does it keep\nthe content?", _JUDGE),
            "fits": (9.5, 1, "Is it fluent, and in\nthe target's style?", _JUDGE),
            "voice": (9.5, 0, "Does it sound\nlike its author?", _JUDGE),
        },
        [
            *((name, "model", "") for name in ("post", "style", "history")),
            ("model", "rewrite", ""),
            *(("rewrite", name, "") for name in ("kept", "fits", "voice")),
        ],
    ),
    "data": Diagram(
        {
            "posts": (1, 1, "posts: text, style,\nauthor and time", _CONTENT),
            "tokens": (3.4, 1, "tokens", _CONTENT),
            "train": (5.3, 2, "training\nsplit", _CONTENT),
            "held out": (5.3, 0, "dev and\ntest splits", _CONTENT),
            "vocabulary": (7.9, 2, "vocabulary", _CONTENT),
            "histories": (7.3, 1, "histories", _STYLE),
            "cases": (9.6, 0, "cases: a post, a target\nstyle and a history", _BOTH),
        },
        [
            ("posts", "tokens", ""),
            ("tokens", "train", ""),
            ("tokens", "held out", ""),
            ("train", "vocabulary", ""),
            ("train", "histories", ""),
            ("histories", "cases", "earlier posts only"),
            ("held out", "cases", ""),
        ],
    ),
    "analysis": Diagram(
        {
            "posts": (0.7, 1, "training\nposts", _CONTENT),
            "classifier": (5.9, 2, "a classifier", _JUDGE),
            "counts": (3.1, 0.5, "counts of word\ncategories", _CONTENT),
            "tests": (5.9, 1, "KS tests\nTable 1", _JUDGE),
            "regression": (5.9, 0, "regression\nTables 2 and 3", _JUDGE),
            "differ": (9.3, 1.5, "Do the\nplatforms differ?", _STYLE),
            "predict": (9.3, 0, "Does a history predict\nthe next post?", _STYLE),
        },
        [
            ("posts", "classifier", ""),
            ("posts", "counts", ""),
            ("counts", "tests", ""),
            ("counts", "regression", ""),
            ("classifier", "differ", ""),
            ("tests", "differ", ""),
            ("regression", "predict", ""),
        ],
    ),
    "persona": Diagram(
        {
            "post": (0.6, 2, "post +\nstyle token", _CONTENT),
            "encoder": (2.6, 2, "Transformer\nencoder, Eq. 2", _CONTENT),
            "post route": (6.8, 2, "post route\nEq. 11", _CONTENT),
            "history": (0.6, 0, "earlier\nposts", _STYLE),
            "lstm": (2.6, 0, "BiLSTM\nEqs. 3-4", _STYLE),
            "history route": (6.8, 0, "history route\nEq. 12", _STYLE),
            "bi-attention": (4.7, 1, "bi-attention\nEqs. 5-9", _BOTH),
            "gate": (8.6, 1, "gate\nEqs. 13-14", _BOTH),
            "word": (10.4, 1, "next\nword", _BOTH),
        },
        [
            ("post", "encoder", ""),
            ("history", "lstm", ""),
            ("encoder", "bi-attention", "$z^p$"),
            ("lstm", "bi-attention", "$z^h$"),
            ("bi-attention", "post route", "$v^p$"),
            ("bi-attention", "history route", "$v^h$"),
            ("post route", "gate", "$o^p$"),
            ("history route", "gate", "$o^h$"),
            ("gate", "word", ""),
        ],
    ),
    "persona training": Diagram(
        {
            "post": (0.5, 1.4, "post $x$", _CONTENT),
            "same": (2.8, 2.5, "generator\nown style $s, H$", _BOTH),
            "self": (9.7, 2.5, "self loss, Eq. 16\nIs it $x$?", _JUDGE),
            "there": (2.8, 0.7, "generator\nother style $\\hat s, \\hat H$", _BOTH),
            "rewrite": (4.95, 0.7, "soft\nrewrite", _BOTH),
            "discriminator": (7.1, 1.35, "discriminator\ntrained by Eq. 15", _JUDGE),
            "style": (9.7, 1.35, "style loss, Eq. 17\nIs it real, in $\\hat s$?", _JUDGE),
            "back": (7.1, 0, "generator\nown style $s, H$", _BOTH),
            "cycle": (9.7, 0, "cycle loss, Eq. 18\nIs it $x$ again?", _JUDGE),
        },
        [
            ("post", "same", "noise"),
            ("same", "self", "reconstruction"),
            ("post", "there", ""),
            ("there", "rewrite", ""),
            ("rewrite", "discriminator", ""),
            ("discriminator", "style", ""),
            ("rewrite", "back", ""),
            ("back", "cycle", ""),
        ],
    ),
    "failures": Diagram(
        {
            "model": (0.7, 1.4, "one working\nmodel", _BOTH),
            "copy": (4.9, 2.8, "remove the style loss", _CONTENT),
            "collapse": (4.9, 2.1, "keep only the style loss", _CONTENT),
            "code": (4.9, 1.4, "make the cycle loss harder", _CONTENT),
            "mixed": (4.9, 0.7, "mix up the histories", _CONTENT),
            "judge": (4.9, 0, "train against the judge", _CONTENT),
            "copies": (9.2, 2.8, "it copies", _JUDGE),
            "collapses": (9.2, 2.1, "it collapses", _JUDGE),
            "hides": (9.2, 1.4, "it hides the source in a code", _JUDGE),
            "ignores": (9.2, 0.7, "it ignores the history", _JUDGE),
            "fools": (9.2, 0, "it fools the judge", _JUDGE),
        },
        [
            *(("model", name, "") for name in ("copy", "collapse", "code", "mixed", "judge")),
            ("copy", "copies", ""),
            ("collapse", "collapses", ""),
            ("code", "hides", ""),
            ("mixed", "ignores", ""),
            ("judge", "fools", ""),
        ],
    ),
    "metrics": Diagram(
        {
            "rewrite": (0.9, 1, "a rewrite and\nits source", _BOTH),
            "classifier": (4, 2, "style classifier", _JUDGE),
            "overlap": (4, 1, "comparison with\nthe source", _JUDGE),
            "language": (4, 0, "language model", _JUDGE),
            "style": (7.2, 2, "style:\naccuracy", _STYLE),
            "content": (7.2, 1, "content:\nBLEU, meaning", _CONTENT),
            "fluency": (7.2, 0, "fluency:\nperplexity, grammar", _CONTENT),
            "joint": (10, 1, "all three:\njoint", _BOTH),
        },
        [
            *(("rewrite", name, "") for name in ("classifier", "overlap", "language")),
            ("classifier", "style", ""),
            ("overlap", "content", ""),
            ("language", "fluency", ""),
            *((name, "joint", "") for name in ("style", "content", "fluency")),
        ],
    ),
    "personalisation": Diagram(
        {
            "own": (1, 2, "the author's\nhistory $H_0$", _STYLE),
            "post": (1, 1, "a post $x$", _CONTENT),
            "decoys": (1, 0, "nine decoys\n$H_1 \\dots H_9$", _STYLE),
            "model": (3.5, 1, "generator", _BOTH),
            "scores": (6.3, 2, "log p of each\nhistory's rewrite", _BOTH),
            "real": (6.3, 1, "log p of the\nauthor's real post", _BOTH),
            "rewrites": (6.3, 0, "the ten rewrites", _BOTH),
            "uma": (9.5, 2, "rank of $H_0$:\nUMA and MRR", _JUDGE),
            "uma_real": (9.5, 1, "rank of $H_0$:\numa_real", _JUDGE),
            "steer": (9.5, 0, "authorship classifier:\nsteer", _JUDGE),
        },
        [
            *((name, "model", "") for name in ("own", "post", "decoys")),
            *(("model", name, "") for name in ("scores", "real", "rewrites")),
            ("scores", "uma", ""),
            ("real", "uma_real", ""),
            ("rewrites", "steer", ""),
        ],
    ),
    "baselines": Diagram(
        {
            "post": (0.4, 1, "post", _CONTENT),
            "encoder": (2.6, 2, "GRU encoder", _CONTENT),
            "code": (5.2, 2, "one vector, trained\nto hide the style", _CONTENT),
            "decoder": (8.8, 2, "GRU decoder\nMultiDecoder, CrossAlignment", _BOTH),
            "style": (8.8, 1, "target style", _STYLE),
            "delete": (2.6, 0, "delete the\nstyle's markers", _CONTENT),
            "content": (5.2, 0, "GRU encoder", _CONTENT),
            "rebuild": (8.8, 0, "GRU decoder\nDeleteOnly, DeleteAndRetrieve", _BOTH),
        },
        [
            ("post", "encoder", ""),
            ("encoder", "code", ""),
            ("code", "decoder", ""),
            ("post", "delete", ""),
            ("delete", "content", ""),
            ("content", "rebuild", ""),
            ("style", "decoder", ""),
            ("style", "rebuild", ""),
        ],
    ),
    "ablations": Diagram(
        {
            "history": (5.4, 3, "the history: 5, 10, 15 or 20 posts (Table 7)", _STYLE),
            "s": (1.2, 1.5, "its mean, as an\nencoder token\nPersona-S", _STYLE),
            "both": (4, 1.5, "both directions,\none or none\nTable 6", _STYLE),
            "t": (9.6, 1.5, "its mean, as the\nstart token\nPersona-T", _STYLE),
            "c": (6.8, 1.5, "a second route,\nwith no gate\nPersona-C", _STYLE),
            "encoder": (1.2, 0, "post encoder", _CONTENT),
            "bi-attention": (4, 0, "bi-attention", _BOTH),
            "start": (9.6, 0, "decoder's input", _BOTH),
            "routes": (6.8, 0, "decoder's layers", _BOTH),
        },
        [
            *(("history", name, "") for name in ("s", "both", "t", "c")),
            ("s", "encoder", ""),
            ("both", "bi-attention", ""),
            ("t", "start", ""),
            ("c", "routes", ""),
            ("encoder", "bi-attention", ""),
            ("bi-attention", "routes", ""),
            ("start", "routes", ""),
        ],
    ),
    "claims": Diagram(
        {
            "claim": (1, 1, "the paper's claim:\nA leads B", _STYLE),
            "lead": (4.1, 1, "A minus B, for each\nseed and test post", _CONTENT),
            "interval": (6.9, 1, "an interval\nfor the lead", _BOTH),
            "holds": (9.7, 2, "holds", _JUDGE),
            "unknown": (9.7, 1, "cannot tell", _JUDGE),
            "fails": (9.7, 0, "does not hold", _JUDGE),
        },
        [
            ("claim", "lead", ""),
            ("lead", "interval", ""),
            *(("interval", name, "") for name in ("holds", "unknown", "fails")),
        ],
    ),
    "mssrnet": Diagram(
        {
            "post": (0.6, 3.9, "post", _CONTENT),
            "content": (3.2, 3.9, "content encoder\nEq. 2", _CONTENT),
            "asked": (0.6, 1.9, "post +\nstyle token", _STYLE),
            "style": (3.2, 1.9, "style generator\nEq. 1", _STYLE),
            "fusion": (5.7, 2.9, "fusion\nEq. 3", _BOTH),
            "decoder": (7.7, 2.9, "decoder\nEq. 4", _BOTH),
            "rewrite": (9.7, 2.9, "rewrite", _BOTH),
            "style critic": (2.0, 0, "style critic\nEqs. 9-10", _JUDGE),
            "teacher": (5.7, 0, "teacher\nEqs. 6-8", _JUDGE),
            "text critic": (9.7, 0, "text critic\nEq. 11", _JUDGE),
        },
        [
            ("post", "content", ""),
            ("asked", "style", ""),
            ("content", "fusion", "$C$"),
            ("style", "fusion", "$S_y$"),
            ("fusion", "decoder", "$H$"),
            ("decoder", "rewrite", ""),
            ("style", "style critic", "Eq. 13"),
            ("style", "teacher", "Eqs. 14-15"),
            ("teacher", "style critic", "$S_x$"),
            ("rewrite", "teacher", "Eq. 16"),
            ("rewrite", "text critic", "Eq. 13"),
        ],
    ),
    "mssrnet training": Diagram(
        {
            "teacher": (1.1, 2.6, "train the teacher\nto classify posts", _JUDGE),
            "warm": (1.1, 1.3, "warm start\nEqs. 12 and 14", _BOTH),
            "rebuild": (4.9, 1.3, "5 reconstruction steps\nEqs. 12 and 14-16", _BOTH),
            "critics": (9.1, 2.4, "1 step for the two critics\nEq. 13: widen the gaps", _JUDGE),
            "against": (9.1, 0.2, "5 adversarial steps\nEq. 13: narrow the gaps", _BOTH),
        },
        [
            ("teacher", "warm", "freeze it"),
            ("warm", "rebuild", ""),
            ("rebuild", "critics", ""),
            ("critics", "against", ""),
            ("against", "rebuild", ""),
        ],
    ),
    "mssrnet results": Diagram(
        {
            "posts": (0.6, 1, "the same\ntest posts", _CONTENT),
            "rivals": (3, 2, "its rivals", _BOTH),
            "mssrnet": (3, 1, "MSSRNet", _BOTH),
            "ablations": (3, 0, "its ablations", _BOTH),
            "rewrites": (5.2, 1, "rewrites", _BOTH),
            "metrics": (7.5, 2, "metrics\nTables 1 and 3", _JUDGE),
            "tokens": (7.5, 1, "stylistic tokens\nFigure 5", _JUDGE),
            "people": (7.5, 0, "people's ratings\nFigure 6", _JUDGE),
            "verdicts": (10, 2, "a verdict on\neach claim", _STYLE),
        },
        [
            *(("posts", name, "") for name in ("rivals", "mssrnet", "ablations")),
            *((name, "rewrites", "") for name in ("rivals", "mssrnet", "ablations")),
            *(("rewrites", name, "") for name in ("metrics", "tokens", "people")),
            ("metrics", "verdicts", ""),
        ],
    ),
    "pretrained": Diagram(
        {
            "post": (0.5, 2, "post", _CONTENT),
            "encoder": (2.7, 2, "BART's encoder\nfrozen, with LoRA", _CONTENT),
            "decoder": (5.6, 2, "BART's decoder\nfrozen, with LoRA", _CONTENT),
            "history": (0.5, 0, "earlier\nposts", _STYLE),
            "lstm": (2.7, 0.8, "history encoder\nand bi-attention", _STYLE),
            "route": (5.6, 0.8, "history route and gate\nadded, starting at zero", _STYLE),
            "pointer": (8.2, 0, "pointer", _STYLE),
            "subword": (8.2, 2, "next\nsubword", _BOTH),
            "guard": (10.2, 2, "guard", _JUDGE),
            "rewrite": (10.2, 0.8, "rewrite", _BOTH),
        },
        [
            ("post", "encoder", ""),
            ("encoder", "decoder", ""),
            ("history", "lstm", ""),
            ("lstm", "encoder", ""),
            ("lstm", "route", "$v^h$"),
            ("route", "decoder", ""),
            ("history", "pointer", ""),
            ("decoder", "subword", ""),
            ("pointer", "subword", ""),
            ("subword", "guard", ""),
            ("guard", "rewrite", ""),
        ],
    ),
}


def diagram(name: str) -> Figure:
    """Draw one of `DIAGRAMS`."""
    if name not in DIAGRAMS:
        raise unknown_name("diagram", name, DIAGRAMS)
    boxes, arrows = DIAGRAMS[name]
    heights = [y for _, y, _, _ in boxes.values()]
    bottom, top = min(heights) - 0.5, max(heights) + 0.5
    figure = Figure(figsize=(_INCHES_PER_UNIT * _WIDTH, _INCHES_PER_UNIT * (top - bottom)))
    figure.set_layout_engine("none")
    axes = figure.add_axes((0, 0, 1, 1), xlim=(-0.25, _WIDTH), ylim=(bottom, top))
    axes.axis("off")
    patches = {}
    for box, (x, y, label, colour) in boxes.items():
        look = {"boxstyle": "round,pad=0.45", "facecolor": f"{colour}30", "edgecolor": colour}
        patches[box] = axes.text(x, y, label, ha="center", va="center", bbox=look).get_bbox_patch()
    for start, end, label in arrows:
        (x, y, *_), (to_x, to_y, *_) = boxes[start], boxes[end]
        arrow = {"arrowstyle": "-|>", "patchA": patches[start], "patchB": patches[end]}
        axes.annotate("", (to_x, to_y), (x, y), arrowprops=arrow)
        # A label stands above its arrow, on the side that a slope leaves free.
        side = "center" if y == to_y else "left" if (to_x - x) * (to_y - y) <= 0 else "right"
        shift = {"center": 0, "left": 4, "right": -4}[side]
        middle = ((x + to_x) / 2, (y + to_y) / 2)
        axes.annotate(label, middle, (shift, 4), textcoords="offset points", ha=side)
    return figure


def live_curves(
    losses: pd.DataFrame, scores: pd.DataFrame, control: pd.DataFrame | None = None
) -> Figure:
    """Losses beside dev scores. Each table has a row for each step and a column for each line."""
    figure = Figure(figsize=(8.5, 3), layout="constrained")
    left, right = figure.subplots(1, 2, sharex=True)
    for name in losses:
        left.plot(losses[name].dropna(), linewidth=1.2, label=name)
    for name in scores:
        (line,) = right.plot(scores[name], "o-", markersize=3, label=name)
        if control is not None:
            right.plot(control[name].loc[: scores.index[-1]], "--", color=line.get_color(), lw=1)
    if control is not None:
        right.plot([], [], "--", color=INK, lw=1, label="control")
    left.set(title="Training", xlabel="step", ylabel="loss")
    right.set(title="On the dev posts", xlabel="step", ylabel="share", ylim=(-0.04, 1.04))
    for axes in (left, right):
        axes.locator_params(axis="x", integer=True, nbins=5)
        if axes.lines:
            axes.legend(
                loc="center left", bbox_to_anchor=(1, 0.5), fontsize="small", handlelength=1.4
            )
    return figure
