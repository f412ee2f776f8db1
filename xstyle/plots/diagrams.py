"""Each paper's model as boxes and arrows, each box with its equations."""

from collections.abc import Mapping, Sequence

from matplotlib.figure import Figure

from xstyle.plots.theme import PALETTE

Box = tuple[float, float, str, str]  # x, y, label, colour
_CONTENT, _STYLE, _BOTH, _TRAINING = PALETTE[:4]


def persona_diagram() -> Figure:
    boxes = {
        "post": (0.6, 3, "post +\nstyle token", _CONTENT),
        "encoder": (2.6, 3, "Transformer\nencoder, Eq. 2", _CONTENT),
        "post route": (6.8, 3, "post route\nEq. 11", _CONTENT),
        "history": (0.6, 1, "earlier\nposts", _STYLE),
        "lstm": (2.6, 1, "BiLSTM\nEqs. 3-4", _STYLE),
        "history route": (6.8, 1, "history route\nEq. 12", _STYLE),
        "bi-attention": (4.7, 2, "bi-attention\nEqs. 5-9", _BOTH),
        "gate": (8.6, 2, "gate\nEqs. 13-14", _BOTH),
        "word": (10.4, 2, "next\nword", _BOTH),
    }
    arrows = (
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
    return _diagram(boxes, arrows, bottom=0.4)


def mssrnet_diagram() -> Figure:
    """The lowest row is used in training only."""
    boxes = {
        "post": (0.6, 3, "post", _CONTENT),
        "content": (3.2, 3, "content encoder\nEq. 2", _CONTENT),
        "asked": (0.6, 1, "post +\nstyle token", _STYLE),
        "style": (3.2, 1, "style generator\nEq. 1", _STYLE),
        "fusion": (5.7, 2, "fusion\nEq. 3", _BOTH),
        "decoder": (7.7, 2, "decoder\nEq. 4", _BOTH),
        "rewrite": (9.7, 2, "rewrite", _BOTH),
        "style critic": (2.0, -0.9, "style critic\nEqs. 9-10", _TRAINING),
        "teacher": (5.7, -0.9, "teacher\nEqs. 6-8", _TRAINING),
        "text critic": (9.7, -0.9, "text critic\nEq. 11", _TRAINING),
    }
    arrows = (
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
    )
    return _diagram(boxes, arrows, bottom=-1.5)


def _diagram(
    boxes: Mapping[str, Box], arrows: Sequence[tuple[str, str, str]], bottom: float
) -> Figure:
    figure = Figure(figsize=(8.5, 0.84 * (3.6 - bottom)), layout="constrained")
    axes = figure.subplots()
    axes.set(xlim=(-0.2, 11), ylim=(bottom, 3.6))
    axes.axis("off")
    drawn = {}
    for name, (x, y, label, colour) in boxes.items():
        look = {"boxstyle": "round,pad=0.45", "facecolor": f"{colour}30", "edgecolor": colour}
        drawn[name] = axes.text(x, y, label, ha="center", va="center", bbox=look)
    for start, end, label in arrows:
        (x, y, *_), (to_x, to_y, *_) = boxes[start], boxes[end]
        ends = {"patchA": drawn[start].get_bbox_patch(), "patchB": drawn[end].get_bbox_patch()}
        axes.annotate("", (to_x, to_y), (x, y), arrowprops={"arrowstyle": "-|>", **ends})
        # A label stands beside its arrow: above it, on the side that a slope leaves free.
        side = "center" if y == to_y else "left" if (to_x - x) * (to_y - y) <= 0 else "right"
        shift = {"center": 0, "left": 4, "right": -4}[side]
        middle = ((x + to_x) / 2, (y + to_y) / 2)
        axes.annotate(label, middle, (shift, 4), textcoords="offset points", ha=side)
    return figure
