"""What all figures share: colours, fonts, labels, error bars, and saving to a file.

The colours suit colour-blind readers, and each system has the same one in every figure.
"""

import colorsys
import io
import sys
import unicodedata
import zlib
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from dataclasses import replace
from functools import cache
from importlib.util import find_spec
from pathlib import Path
from typing import Any

import matplotlib as mpl
import numpy as np
import pandas as pd
import textalloc
from cycler import cycler
from matplotlib import colors, font_manager
from matplotlib.axes import Axes
from matplotlib.backends.backend_agg import FigureCanvasAgg
from matplotlib.figure import Figure
from matplotlib.patheffects import withStroke
from matplotlib.text import Text
from matplotlib.typing import ColorType
from PIL import Image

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
_COLOURS = {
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
_LOSS_ABLATIONS = {"persona-no-style-loss": PALETTE[5], "persona-no-cycle-loss": "#6655DD"}
_SPARE_COLOURS = ("#CC6677", "#8877DD", "#BBCC33", "#EE3377", "#C4A484", "#AA1111", "#C9B3E6")
_TOYS = ("checksum", "word overlap", "latest post")  # of notebook 07
_LONGEST_TOKEN = 24  # characters: a slanted label that is longer leaves its axes no room
_LABEL_BOX = {"facecolor": "white", "edgecolor": "none", "pad": 0.5}
_DPI = 160
_MIN_CONTRAST = 4.5  # of text with its background: WCAG 2's level AA

Label = tuple[str, float, float, str]  # text, x, y, colour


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
    return next((method for method in _COLOURS if name.startswith(f"{method}-")), name)


def system_colour(name: str) -> str:
    """A system's colour in every figure. A variant takes a tint of its method's.

    Any other name takes one of the spare colours, which none of those has.
    """
    name = PUBLISHED_AS.get(name, name)
    if colour := (_COLOURS | _LOSS_ABLATIONS).get(name):
        return colour
    if name in _TOYS:
        return _SPARE_COLOURS[_TOYS.index(name)]
    method = method_of(name)
    if method == name or name not in SYSTEMS:
        return _SPARE_COLOURS[zlib.crc32(name.encode(errors="replace")) % len(_SPARE_COLOURS)]
    variants = [other for other in SYSTEMS if other != method == method_of(other)]
    variants = [other for other in variants if other not in _LOSS_ABLATIONS]
    hue, lightness, saturation = colorsys.rgb_to_hls(*colors.to_rgb(_COLOURS[method]))
    lightness += (0.8 - lightness) * (0.25 + 0.75 * (variants.index(name) + 0.5) / len(variants))
    return colors.to_hex(colorsys.hls_to_rgb(hue, lightness, 0.5 * saturation))


def text_colour(background: ColorType) -> str:
    """Black or white, whichever is easier to read on a background."""
    return "white" if _contrast_with_white(background) >= _MIN_CONTRAST else "black"


def safe_label(text: object, longest: int | None = None) -> str:
    """Text as a label: `$` starts no formula, and a glyph that the fonts lack is named."""
    label = "".join(map(_drawable, str(text)))
    if longest and len(label) > longest:
        label = f"{label[: longest // 2]}…{label[1 - longest // 2 :]}"
    return label.replace("$", r"\$")


def glosses(texts: Iterable[str]) -> list[str]:
    """Each text's gloss, or "". All are "" unless the glossary covers all the Chinese.

    Real posts share some words with the generated corpus, but often in another sense.
    """
    found = [gloss(text) if HAN.search(text) else "" for text in map(str, texts)]
    return [english or "" for english in found] if None not in found else [""] * len(found)


def glossed(tokens: Sequence[str]) -> list[str]:
    """Tokens as labels, each followed by its gloss."""
    pairs = zip(tokens, glosses(tokens), strict=True)
    return [safe_label(f"{token} {english}".rstrip(), _LONGEST_TOKEN) for token, english in pairs]


def token_ticks(axes: Axes, tokens: Sequence[str]) -> None:
    """Tokens along the bottom, with their glosses."""
    slant: dict[str, Any] = {"rotation": 55, "ha": "right", "rotation_mode": "anchor"}
    axes.set_xticks(range(len(tokens)), glossed(tokens), fontsize="small", **slant)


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
            bbox=_LABEL_BOX,
        )
    if chance is not None:
        axes.axvline(chance, color=INK, linestyle=":", linewidth=1)
    axes.set_yticks(range(len(systems)), list(map(safe_label, systems)))
    axes.set_ylim(len(systems) - 0.4, -0.6)
    axes.grid(axis="y", visible=False)


def score_crosses(
    axes: Axes, scores: pd.DataFrame, content: str, style: str, hollow: Collection[str] = ()
) -> pd.DataFrame:
    """Draw each system as a point with error bars, and return its x, y and colour.

    The controls that game a metric are left out, as they would crowd one corner.
    """
    scores = scores[~scores["system"].isin(CHEATS)]
    across, up = (scores[scores["metric"] == name].set_index("system") for name in (content, style))
    points = pd.concat({"x": across["value"], "y": up["value"]}, axis=1, join="inner")
    points["colour"] = points.index.map(system_colour)
    for name, x, y, colour in points.itertuples():
        layer = 2 if name in hollow else 2.5
        options: dict[str, Any] = {"color": colour, "linewidth": 1, "zorder": layer}
        axes.plot(across.loc[name, ["low", "high"]], [y, y], **options)
        axes.plot([x, x], up.loc[name, ["low", "high"]], **options)
        axes.plot(x, y, "o", markersize=5.5, mfc="white" if name in hollow else colour, **options)
    axes.set(xlabel=f"content kept ({content})", ylabel=f"style reached ({style})")
    axes.set(xlim=(-3, 104), ylim=(-0.03, 1.12), yticks=np.linspace(0, 1, 6))
    return points


def label_points(axes: Axes, labels: Iterable[Label]) -> None:
    """Name some points, clear of the data and of each other. Call it when all else is drawn."""
    rows = pd.DataFrame(labels, columns=["text", "x", "y", "colour"])
    if rows.empty:
        return
    # The most crowded points choose their places first.
    points = axes.transLimits.transform(rows[["x", "y"]])
    neighbours = (np.linalg.norm(points[:, None] - points, axis=2) < 0.08).sum(axis=1)
    rows = rows.iloc[np.argsort(-neighbours, kind="stable")]
    shades = [_text_shade(colour) for colour in rows["colour"]]
    # A dotted line is only a guide, so a label may cover it.
    lines = [np.asarray(line.get_xydata()) for line in axes.lines if line.get_linestyle() != ":"]
    markers = np.concatenate(lines)
    textalloc.allocate(
        axes,
        rows["x"],
        rows["y"],
        list(map(safe_label, rows["text"])),
        x_scatter=markers[:, 0],
        y_scatter=markers[:, 1],
        x_lines=[line[:, 0] for line in lines],
        y_lines=[line[:, 1] for line in lines],
        textsize=8,
        textcolor=shades,
        linecolor=shades,
        linewidth=0.5,
        margin=0.006,
        min_distance=0.015,
        max_distance=0.3,
        nbr_candidates=800,
        avoid_label_lines_overlap=True,
        avoid_crossing_label_lines=True,
        in_layout=False,
        bbox=_LABEL_BOX,
        zorder=1.5,
        va="center",
    )


def figure_bytes(figure: Figure, kind: str = "png", *, small: bool = True) -> bytes:
    """A figure as a file. A `small` PNG has 256 colours, and a third of the size."""
    buffer = io.BytesIO()
    if kind == "png" and small:
        # Pillow's default method would change the colour of small marks, and band a colour scale.
        picture = _pixels(figure).quantize(256, Image.Quantize.MAXCOVERAGE)
        picture.save(buffer, "png", dpi=(_DPI, _DPI))
    else:
        figure.savefig(buffer, format=kind, dpi=_DPI)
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


def cjk_font() -> Path | None:
    """Noto's CJK font, from mplfonts or from a conda environment."""
    folders = [Path(sys.prefix, "fonts")]
    spec = find_spec("mplfonts")  # found, not imported: only its font is wanted
    if spec and spec.origin:
        folders.insert(0, Path(spec.origin).with_name("fonts"))
    found = (path for folder in folders for path in sorted(folder.glob("NotoSansCJK[s-]*")))
    return next(found, None)


def _contrast_with_white(colour: ColorType) -> float:
    rgb = np.array(colors.to_rgb(colour))
    linear = np.where(rgb <= 0.04045, rgb / 12.92, ((rgb + 0.055) / 1.055) ** 2.4)
    return float(1.05 / (linear @ (0.2126, 0.7152, 0.0722) + 0.05))


def _text_shade(colour: str) -> str:
    """A darker shade of a colour, in which text can be read on white."""
    shades = (colors.to_hex(k * np.array(colors.to_rgb(colour))) for k in (0.65, 0.55, 0.45))
    return next(shade for shade in shades if _contrast_with_white(shade) >= _MIN_CONTRAST)


def _drawable(character: str) -> str:
    if character.isspace():
        return character if character == "\n" else " "
    if unicodedata.category(character).startswith("C") or "\ufe00" <= character <= "\ufe0f":
        return ""
    if character.isascii() or ord(character) in _glyphs():
        return character
    return f":{unicodedata.name(character, f'U+{ord(character):X}').lower()}:"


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


def _pixels(figure: Figure) -> Image.Image:
    """Draw a figure once. `savefig` would draw it twice, and then compress it."""
    canvas, dpi = figure.canvas, figure.dpi
    try:
        figure.dpi = _DPI
        renderer = FigureCanvasAgg(figure)
        renderer.draw()
        return Image.fromarray(np.asarray(renderer.buffer_rgba())).convert("RGB")
    finally:
        figure.set_canvas(canvas)
        figure.dpi = dpi
