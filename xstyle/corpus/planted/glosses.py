"""Word-by-word English for text made of the glossary's words.

English glosses of the generated Chinese corpus, for a reader with no Chinese.
"""

import re
import unicodedata
from functools import cache
from importlib.resources import files

_HAN = "[\u3400-\u9fff\uf900-\ufaff\U00020000-\U000323af]"
_HAS_HAN = re.compile(_HAN)
# A run takes in the spaces between its characters, since a tokeniser may have cut a word in two.
# `tm` is a Chinese swear word, typed by its initials.
_CHINESE = re.compile(rf"\[{_HAN}+\]|{_HAN}(?: *{_HAN})*|(?<![!-~])tm(?![A-Za-z0-9])")
_PUNCTUATION = str.maketrans(
    {chr(code): unicodedata.normalize("NFKC", chr(code)) for code in range(0xFF01, 0xFF5F)}
    | dict(zip("。、“”‘’《》「」【】", '.,""\'\'""""[]', strict=True))
    | {"…": "...", "[": " ["}
)
_SPACE_BEFORE_MARK = re.compile(r"(?<=[^\s.,;:!?~]) (?=[.,;:!?~]|'s\b)|(?<=@) ")


def gloss(text: str) -> str | None:
    """English for each word of `text`, in the Chinese order. What is not Chinese is kept.

    None when the text has no Chinese, or has a character that the glossary does not cover:
    a partial gloss of a real post would mislead.
    """
    if not _HAS_HAN.search(text):
        return None
    pieces, done = [], 0
    for match in _CHINESE.finditer(text):
        english = _segment(match[0].replace(" ", ""))
        if english is None:
            return None
        pieces += [text[done : match.start()], *english]
        done = match.end()
    spaced = " ".join(" ".join([*pieces, text[done:]]).translate(_PUNCTUATION).split())
    return _SPACE_BEFORE_MARK.sub("", spaced)


@cache
def _glossary() -> dict[str, str]:
    lines = (files(__package__) / "glosses.tsv").read_text(encoding="utf-8").splitlines()
    return dict(line.split("\t") for line in lines if line and not line.startswith("#"))


@cache
def _longest() -> int:
    return max(map(len, _glossary()))


def _segment(run: str) -> list[str] | None:
    """The glosses of the cut into fewest words; of two such cuts, that with the more even words."""
    glossary = _glossary()
    best = {len(run): (0, 0, len(run))}  # start: words from here on, unevenness, end of the first
    for start in reversed(range(len(run))):
        cuts = [
            (best[end][0] + 1, best[end][1] + (end - start) ** 2, end)
            for end in range(start + 1, start + _longest() + 1)
            if end in best and run[start:end] in glossary
        ]
        if cuts:
            best[start] = min(cuts)
    if 0 not in best:
        return None
    english, start = [], 0
    while start < len(run):
        end = best[start][2]
        english.append(glossary[run[start:end]])
        start = end
    return english


__all__ = ["gloss"]
