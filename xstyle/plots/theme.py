"""One look for every figure: colours that colour-blind readers can tell apart, and CJK glyphs."""

import colorsys
import sys
import unicodedata
import zlib
from collections.abc import Iterable, Sequence
from dataclasses import replace
from functools import cache
from importlib.util import find_spec
from pathlib import Path

import matplotlib as mpl
from cycler import cycler
from matplotlib import colors, font_manager
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from xstyle.corpus.tokens import HAN
from xstyle.glosses import gloss
from xstyle.systems.table import PUBLISHED_AS, SYSTEMS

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
    return [plain(f"{token} {english}".rstrip(), _TOKEN_LABEL) for token, english in pairs]


def plain(text: object, longest: int | None = None) -> str:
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
