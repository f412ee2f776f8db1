"""Surface marks that give a post's platform away, whatever its wording."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np
import regex

_MARKS = {
    "a link": r"https?://|www\.",
    "a mention": r"(?<![A-Za-z0-9])@\w",
    "a hashtag": r"#\w",
    "a [code] emoticon": r"\[[\p{L}\d]{1,8}\]",
    "an emoji": r"\p{Emoji_Presentation}|\ufe0f",
    "a line break": r"\n",
    "two spaces in a row": r"  ",
    "a digit": r"\d",
    "an ampersand": r"&",
    "an exclamation mark": r"[!！]",
    "a question mark": r"[?？]",
    "a final full stop": r"[.。]$",
    "a capital letter": r"\p{Lu}",
}


class Cue(NamedTuple):
    """The share of each style's posts with a mark, and how well the mark alone tells the style."""

    name: str
    shares: dict[str, float]
    accuracy: float  # balanced, so that chance is one over the number of styles


def surface_cues(
    texts: Mapping[str, Sequence[str]], lengths: Mapping[str, Sequence[int]]
) -> list[Cue]:
    """Every mark and the most telling length, the strongest first. Both are keyed by style."""
    cues = []
    for name, pattern in _MARKS.items():
        search = regex.compile(pattern).search
        found = {style: [bool(search(text)) for text in texts[style]] for style in texts}
        cues.append(_cue(name, {style: float(np.mean(found[style])) for style in found}))
    sizes = {style: np.array(lengths[style]) for style in lengths}
    cuts = (
        _cue(f"over {cut} words", {style: float(np.mean(sizes[style] > cut)) for style in sizes})
        for cut in np.unique(np.concatenate(list(sizes.values())))
    )
    cues.append(max(cuts, key=lambda cue: cue.accuracy))
    return sorted(cues, key=lambda cue: -cue.accuracy)


def _cue(name: str, shares: dict[str, float]) -> Cue:
    # The best rule guesses the style where the mark is commonest, and without it, rarest.
    return Cue(name, shares, (max(shares.values()) + 1 - min(shares.values())) / len(shares))
