"""Contrast ratios as WCAG 2 defines them, for colours and for HTML with inline styles."""

import re
from html.parser import HTMLParser

import numpy as np
from matplotlib.colors import to_rgba

# JupyterLab's text colour, then its backgrounds: the page, a table's odd row, and a hovered row.
THEMES = {
    "light": ("rgba(0,0,0,.87)", ["#ffffff", "#f5f5f5", "#e1f5fe"]),
    "dark": ("#ffffff", ["#111111", "#212121", "#1b2f3f"]),
}
_COLOUR = r"(rgba?\([^)]*\)|#\w+|\b(?!linear|gradient|to|right)[a-z]+\b)"


def contrast(first, second):
    """Each colour is red, green and blue, from 0 to 1."""

    def luminance(colour):
        linear = [v / 12.92 if v <= 0.04045 else ((v + 0.055) / 1.055) ** 2.4 for v in colour]
        return 0.2126 * linear[0] + 0.7152 * linear[1] + 0.0722 * linear[2]

    darker, lighter = sorted([luminance(first), luminance(second)])
    return (lighter + 0.05) / (darker + 0.05)


def least_contrast(html, theme):
    """The lowest ratio of any text, on any of a theme's backgrounds."""
    colour, backgrounds = THEMES[theme]
    return min(ratio for each in backgrounds for ratio in _Ratios(html, colour, each).ratios)


def _over(colour, below, opacity=1.0):
    if colour.startswith("rgb"):
        red, green, blue, alpha, *_ = *map(float, re.findall(r"[\d.]+", colour)), 1
        rgb = np.array([red, green, blue]) / 255
    else:
        *rgb, alpha = to_rgba(colour)
    return alpha * opacity * np.array(rgb) + (1 - alpha * opacity) * np.array(below)


class _Ratios(HTMLParser):
    def __init__(self, html, colour, background):
        super().__init__()
        self.ratios, self._open = [], [(colour, _over(background, (1, 1, 1)), 1.0)]
        self.feed(html)

    def handle_starttag(self, tag, attributes):
        colour, background, opacity = self._open[-1]
        style = dict(re.findall(r"([\w-]+):([^;]+)", dict(attributes).get("style", "")))
        opacity *= float(style.get("opacity", 1))
        if paint := style.get("background", style.get("background-color")):
            background = _over(re.search(_COLOUR, paint)[0], background, opacity)
        if tag not in ("br", "wbr", "img"):
            self._open.append((style.get("color", colour), background, opacity))

    def handle_endtag(self, tag):
        self._open.pop()

    def handle_data(self, data):
        colour, background, opacity = self._open[-1]
        if data.strip():
            self.ratios.append(contrast(_over(colour, background, opacity), background))
