"""One look for every figure: colours that colour-blind readers can tell apart, and CJK glyphs.

What several figures draw alike: scores with their intervals, and labels beside points.
"""

import colorsys
import sys
import unicodedata
import zlib
from collections.abc import Collection, Iterable, Sequence
from dataclasses import replace
from functools import cache
from importlib.util import find_spec
from itertools import pairwise
from pathlib import Path
from typing import Any

import matplotlib as mpl
import numpy as np
import pandas as pd
from cycler import cycler
from matplotlib import colors, font_manager
from matplotlib.axes import Axes
from matplotlib.colors import to_rgb
from matplotlib.figure import Figure
from matplotlib.patheffects import withStroke
from matplotlib.transforms import Bbox
from numpy.typing import NDArray

from xstyle.corpus.planted import gloss
from xstyle.systems.table import CHEATS, PUBLISHED_AS, SYSTEMS
from xstyle.text.tokens import HAN

# Okabe and Ito's palette, then darker hues from Paul Tol's "muted" scheme.
PALETTE = (
    "#0072B2",
    "#E69F00",
    "#009E73",
    "#D55E00",
    "#CC79A7",
    "#56B4E9",
    "#332288",
    "#999933",
    "#882255",
    "#AA4499",
)
INK = "#222222"
_METHODS = {
    "persona": PALETTE[0],
    "style-transformer": PALETTE[1],
    "mssrnet": PALETTE[2],
    "cross-alignment": PALETTE[3],
    "multi-decoder": PALETTE[4],
    "delete-and-retrieve": PALETTE[6],
    "dgst": PALETTE[7],
    "dirr": PALETTE[8],
    "delete-only": PALETTE[9],
    "bartm": "#6B4A1B",
    "persona+": "#003A5C",
    "mssrnet+": "#00523C",
    "prompted": "#7A5CC0",
    "copy": "#4D4D4D",
    "resize": "#808080",
    "retrieve": "#B0B0B0",
    "human": "#111111",
    "stock-phrase": "#6E6459",
    "stock-variants": "#8F8374",
    "telling-word": "#ADA190",
    "shuffled": "#C9BFB0",
}
# Their curves are drawn beside persona's, where two of its tints could not be told apart.
_WITHOUT_A_LOSS = {"persona-no-style-loss": PALETTE[5], "persona-no-cycle-loss": "#6655DD"}
_SPARE = ("#CC6677", "#8877DD", "#BBCC33", "#EE3377", "#C4A484", "#AA1111", "#C9B3E6")
_TOYS = ("deaf", "stamper", "recogniser", "parrot", "one-liner", "scramble")  # of the notebooks
_TOKEN_LABEL = 24  # characters: a slanted label that is longer leaves its axes no room


def use_theme() -> None:
    """Make the theme matplotlib's default, for seaborn too."""
    mpl.rcParams.update(
        {
            "font.family": list(_font_families()),
            "font.size": 10,
            "axes.prop_cycle": cycler(color=PALETTE),
            "axes.spines.top": False,
            "axes.spines.right": False,
            "axes.grid": True,
            "axes.axisbelow": True,
            "axes.titlesize": 11,
            "axes.titlelocation": "left",
            "grid.color": "#E6E6E6",
            "legend.frameon": False,
            "figure.figsize": (7, 3.8),
            "figure.dpi": 100,
            "figure.facecolor": "white",
            "figure.constrained_layout.use": True,
            "image.cmap": "viridis",
        }
    )


def panel_grid(
    count: int,
    columns: int,
    panel: tuple[float, float],
    margins: tuple[float, float],
    sharey: bool = False,
) -> tuple[Figure, list[Axes]]:
    """A figure of `count` panels, and at least one, in rows of `columns`. Sizes are in inches."""
    count = max(1, count)
    columns = min(columns, count)
    rows = -(-count // columns)
    size = (margins[0] + panel[0] * columns, margins[1] + panel[1] * rows)
    figure = Figure(figsize=size, layout="constrained")
    panels = list(figure.subplots(rows, columns, sharey=sharey, squeeze=False).ravel())
    for axes in panels[count:]:
        axes.remove()
    return figure, panels[:count]


def method_of(name: str) -> str:
    """The method that a system is a variant of, or else its own name."""
    return next((method for method in _METHODS if name.startswith(f"{method}-")), name)


def system_colour(name: str) -> str:
    """A system's colour in every figure. A variant takes a tint of its method's.

    Any other name takes one of the spare colours, which no built-in system has.
    """
    name = PUBLISHED_AS.get(name, name)
    if colour := (_METHODS | _WITHOUT_A_LOSS).get(name):
        return colour
    if name in _TOYS:
        return _SPARE[_TOYS.index(name)]
    method = method_of(name)
    if method == name or name not in SYSTEMS:
        return _SPARE[zlib.crc32(name.encode(errors="replace")) % len(_SPARE)]
    variants = [other for other in SYSTEMS if other != method == method_of(other)]
    variants = [other for other in variants if other not in _WITHOUT_A_LOSS]
    hue, lightness, saturation = colorsys.rgb_to_hls(*colors.to_rgb(_METHODS[method]))
    lightness += (0.8 - lightness) * (0.25 + 0.75 * (variants.index(name) + 0.5) / len(variants))
    return colors.to_hex(colorsys.hls_to_rgb(hue, lightness, 0.5 * saturation))


def glosses(texts: Iterable[str]) -> list[str]:
    """Each text's gloss, or "". All are "" unless the glossary covers all the Chinese.

    Real posts share some words with the generated corpus, but often in another sense.
    """
    found = [gloss(text) if HAN.search(text) else "" for text in map(str, texts)]
    return [english or "" for english in found] if None not in found else [""] * len(found)


def glossed(tokens: Sequence[str]) -> list[str]:
    """Tokens as labels, each followed by its gloss."""
    pairs = zip(tokens, glosses(tokens), strict=True)
    return [safe_label(f"{token} {english}".rstrip(), _TOKEN_LABEL) for token, english in pairs]


def safe_label(text: object, longest: int | None = None) -> str:
    """Make anyone's text safe as a label: no mathematics, and a name for each missing glyph."""
    label = "".join(map(_drawable, str(text)))
    if longest and len(label) > longest:
        label = f"{label[: longest // 2]}…{label[1 - longest // 2 :]}"
    return label.replace("$", r"\$")


def _drawable(character: str) -> str:
    if character.isspace():
        return character if character == "\n" else " "
    if unicodedata.category(character).startswith("C") or "\ufe00" <= character <= "\ufe0f":
        return ""
    if character.isascii() or ord(character) in _glyphs():
        return character
    return f":{unicodedata.name(character, f'U+{ord(character):X}').lower()}:"


def cjk_font() -> Path | None:
    """Noto's CJK font, from mplfonts or from a conda environment."""
    folders = [Path(sys.prefix, "fonts")]
    spec = find_spec("mplfonts")  # found, not imported: only its font is wanted
    if spec and spec.origin:
        folders.insert(0, Path(spec.origin).with_name("fonts"))
    found = (path for folder in folders for path in sorted(folder.glob("NotoSansCJK[s-]*")))
    return next(found, None)


def _font_files() -> list[Path]:
    latin = Path(mpl.get_data_path(), "fonts", "ttf", "DejaVuSans.ttf")
    return [path for path in (latin, cjk_font()) if path]


@cache
def _font_families() -> tuple[str, ...]:
    if path := cjk_font():
        # One face stands in for every weight, or matplotlib complains of each one that it lacks.
        face = font_manager.ttfFontProperty(font_manager.get_font(path))
        font_manager.fontManager.ttflist += [replace(face, weight=weight) for weight in (400, 700)]
    return tuple(font_manager.get_font(path).family_name for path in _font_files())


@cache
def _glyphs() -> frozenset[int]:
    fonts = (font_manager.get_font(path) for path in _font_files())
    return frozenset(code for font in fonts for code in font.get_charmap())


Label = tuple[str, float, float, str]  # text, x, y, colour
_BACKING = {"facecolor": "white", "edgecolor": "none", "pad": 0.5}
_REACHES = (8, 14, 21, 31, 43, 57, 73)  # from a point to its label, in typographic points
_ANGLES = np.radians([0, 180, 90, 270, 30, 150, 330, 210, 60, 120, 300, 240])


def score_bars(
    axes: Axes, rows: pd.DataFrame, systems: Sequence[str], chance: float | None = None
) -> None:
    """One metric's bars, each with its interval and value. `systems` orders them, from the top."""
    places = [systems.index(name) for name in rows["system"]]
    axes.barh(places, rows["value"], 0.65, color=list(map(system_colour, rows["system"])))
    halo = [withStroke(linewidth=2.6, foreground="white")]  # to show on the darkest bars
    axes.hlines(places, rows["low"], rows["high"], color=INK, linewidth=1.2, path_effects=halo)
    for place, value, high in zip(places, rows["value"], rows["high"], strict=True):
        axes.annotate(
            f"{value:,.{2 if value < 5 else 1 if value < 100 else 0}f}",
            (high, place),
            (4, 0),
            textcoords="offset points",
            va="center",
            fontsize="small",
            bbox=_BACKING,
        )
    if chance is not None:
        axes.axvline(chance, color=INK, linestyle=":", linewidth=1)
    axes.set_yticks(range(len(systems)), list(map(safe_label, systems)))
    axes.set_ylim(len(systems) - 0.4, -0.6)
    axes.grid(axis="y", visible=False)


def score_crosses(
    axes: Axes, scores: pd.DataFrame, content: str, style: str, hollow: Collection[str] = ()
) -> pd.DataFrame:
    """Each system's point, crossed by its two intervals. Returns x, y and colour by system.

    The cheats are left out: they would crowd one corner.
    """
    scores = scores[~scores["system"].isin(CHEATS)]
    across, up = (scores[scores["metric"] == name].set_index("system") for name in (content, style))
    points = pd.concat({"x": across["value"], "y": up["value"]}, axis=1, join="inner")
    points["colour"] = points.index.map(system_colour)
    for name, x, y, colour in points.itertuples():
        layer = 2 if name in hollow else 2.5
        look: dict[str, Any] = {"color": colour, "linewidth": 1, "zorder": layer}
        axes.plot(across.loc[name, ["low", "high"]], [y, y], **look)
        axes.plot([x, x], up.loc[name, ["low", "high"]], **look)
        axes.plot(x, y, "o", markersize=5.5, mfc="white" if name in hollow else colour, **look)
    axes.set(xlabel=f"content kept ({content})", ylabel=f"style reached ({style})")
    axes.set(xlim=(-3, 104), ylim=(-0.03, 1.12), yticks=np.linspace(0, 1, 6))
    return points


def label_points(axes: Axes, labels: Iterable[Label]) -> None:
    """Put each label at the nearest clear place. Call it last: it measures the finished figure."""
    figure, labels = axes.figure, list(labels)
    assert isinstance(figure, Figure)
    figure.draw_without_rendering()
    scale = figure.dpi / 72
    data = [line for line in axes.lines if line.get_linestyle() != ":"]  # a guide may be covered
    ink = [_along(axes.transData.transform(line.get_xydata())) for line in data]
    placed: list[Bbox] = []
    points = axes.transData.transform(np.reshape([label[1:3] for label in labels], (-1, 2)))
    crowding = (np.linalg.norm(points[:, None] - points, axis=2) < 20 * scale).sum(axis=1)
    for number in np.argsort(-crowding, kind="stable"):  # those with least room choose first
        (text, x, y, colour), point = labels[number], points[number]
        shade = tuple(0.65 * np.array(to_rgb(colour)))  # dark enough to read
        note = axes.annotate(safe_label(text), (x, y), (0, 0), textcoords="offset points")
        note.set(ha="center", va="center", fontsize="small", color=shade, in_layout=False)
        note.set(bbox=_BACKING, zorder=1.5)
        size = np.array(note.get_window_extent().size)
        box, leader = _clearest(point, size, scale, axes.bbox, np.concatenate(ink), placed)
        note.xyann = tuple((box.get_points().mean(axis=0) - point) / scale)
        ends = axes.transData.inverted().transform(leader[[0, -1]])
        axes.plot(*ends.T, color=shade, linewidth=0.5, zorder=1.2)
        placed.append(box.padded(8 * scale, scale))  # two names on a line must not read as one
        ink.append(leader)


def token_ticks(axes: Axes, tokens: Sequence[str]) -> None:
    """Tokens along the bottom, with their glosses."""
    slant: dict[str, Any] = {"rotation": 55, "ha": "right", "rotation_mode": "anchor"}
    axes.set_xticks(range(len(tokens)), glossed(tokens), fontsize="small", **slant)


def _clearest(
    point: NDArray, size: NDArray, scale: float, frame: Bbox, ink: NDArray, placed: list[Bbox]
) -> tuple[Bbox, NDArray]:
    """A label's box, and the line that leads to it. All is in pixels."""
    # A leader may start among its point's neighbours, but should cross nothing further out.
    near = ink[np.hypot(*(ink - point).T) < _REACHES[-1] * scale]
    near = near[np.hypot(*(near - point).T) > 6 * scale]
    options = []
    for reach in _REACHES:
        for angle in _ANGLES:
            direction = np.array([np.cos(angle), np.sin(angle)])
            end = point + reach * scale * direction
            centre = end + np.sign(direction.round(3)) * (size / 2 + scale)
            box = Bbox([centre - size / 2, centre + size / 2])
            leader = _along(np.array([point, end]))
            clashes = (
                100 * (box.count_overlaps(placed) + (frame.count_contains(box.corners()) < 4))
                + 10 * bool(box.padded(3.5 * scale).count_contains(ink))
                + 10 * any(other.count_contains(leader[2:]) for other in placed)
                + (np.abs(near[:, None] - leader).max(axis=2) < 2 * scale).any()
            )
            if not clashes:
                return box, leader
            options.append((clashes, box, leader))
    return min(options, key=lambda option: option[0])[1:]


def _along(corners: NDArray) -> NDArray:
    """A point every few pixels of a line."""
    stretches = [np.linspace(a, b, 2 + int(np.hypot(*(b - a)) / 3)) for a, b in pairwise(corners)]
    return np.concatenate(stretches or [corners])
