"""One look for every figure: colours that colour-blind readers can tell apart, and CJK glyphs."""

import colorsys
import sys
import unicodedata
import zlib
from dataclasses import replace
from functools import cache
from importlib.util import find_spec
from pathlib import Path

import matplotlib as mpl
from cycler import cycler
from matplotlib import colors, font_manager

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
    "#44AA99",
    "#117733",
    "#AA4499",
    "#DDCC77",
)
MARKERS = "osD^vP<X>"
_METHODS = (
    "persona",
    "style-transformer",
    "mssrnet",
    "cross-alignment",
    "multi-decoder",
    "delete-only",
    "delete-and-retrieve",
    "dgst",
    "dirr",
    "bartm",
)
_COLOURS = {
    **dict(zip(_METHODS, PALETTE, strict=False)),
    "persona+": "#003A5C",
    "mssrnet+": "#00523C",
    "copy": "#4D4D4D",
    "resize": "#808080",
    "retrieve": "#B0B0B0",
}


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


def system_colour(name: str) -> str:
    """A system's colour in every figure. A variant takes a tint of its method's."""
    if name in _COLOURS:
        return _COLOURS[name]
    draw = zlib.crc32(name.encode(errors="replace"))
    method = next((method for method in _METHODS if name.startswith(f"{method}-")), None)
    if method is None:
        return PALETTE[draw % len(PALETTE)]
    hue, lightness, saturation = colorsys.rgb_to_hls(*colors.to_rgb(_COLOURS[method]))
    lightness += (0.85 - lightness) * (0.2 + 0.7 * (draw % 101) / 100)
    return colors.to_hex(colorsys.hls_to_rgb(hue, lightness, 0.7 * saturation))


def plain(text: object) -> str:
    """Make anyone's text safe as a label: no mathematics, and a name for each missing glyph."""
    return "".join(map(_drawable, str(text))).replace("$", r"\$")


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
