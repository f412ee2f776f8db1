"""Word categories for the linguistic analysis: the open list, LIWC's file formats, and emoticons.

A user's `.dic` or `.dicx` file is read under the category names of the persona paper's Table 1.
"""

import csv
import math
import os
import re
import tomllib
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cache, cached_property
from importlib.resources import files
from pathlib import Path

import numpy as np
import regex
from numpy.typing import NDArray

from xstyle.corpus.readers.documents import NotPosts, TextFile, open_text, quoted
from xstyle.errors import InputError
from xstyle.text.tokens import Segmentation

Weights = Mapping[str, float]  # category -> weight, which is 1 for plain membership
Lines = Sequence[tuple[int, str]]
Entries = Iterable[tuple[str, Weights]]

OPEN_LIST = "the open category list (model-labelled, not LIWC)"
EMOTICONS = "emoticons"  # counted as one more category

# In Table 1's order, each with the names that editions of LIWC give to it or to its parts.
CATEGORIES = {
    "pronoun": ("pronouns",),
    "first_person": ("i", "we"),
    "second_person": ("you", "youpl"),
    "third_person": ("shehe", "they"),
    "family": (),
    "friend": ("friends",),
    "body": (),
    "health": (),
    "present": ("focuspresent", "presentm"),
    "future": ("focusfuture", "futurem"),
    "past": ("focuspast", "pastm"),
    "affective": ("affect",),
    "swear": (),
    "religion": ("relig",),
    "work": (),
    "negative": ("negemo", "emo_neg", "tone_neg"),
    "positive": ("posemo", "emo_pos", "tone_pos"),
    "leisure": (),
    "anxiety": ("anx", "emo_anx"),
    "anger": ("emo_anger",),
}
# The features of Tables 2 and 3, each the sum of these categories.
FEATURES = {
    "first_person": ("first_person",),
    "swear": ("swear",),
    "tense": ("present", "future", "past"),
    **{name: (name,) for name in ("family", "friend", "positive", "negative", "health")},
}
_OPEN_PARENTS = {
    **dict.fromkeys(("first_person", "second_person", "third_person"), ("pronoun",)),
    **dict.fromkeys(("positive", "negative"), ("affective",)),
    **dict.fromkeys(("anxiety", "anger"), ("negative", "affective")),
}

_DICX_HEADER = re.compile(r'[\s,;|]*"?\s*(?:dicterm|entry)\s*"?\s*?([,;|\t])', re.IGNORECASE)
_CATEGORY = re.compile(r"(\d+)\s+([^(\t]+)")  # a gloss in brackets may follow
# <of>131/125 and (02 134)125/464 name the category in that context, then the one elsewhere.
_CONDITION = re.compile(r"(?:<[^<>]*>|\([\d\s]+\))\s*\d+/?")
_SPACED_ENTRY = re.compile(r"(.+?)\s+([\d<(].*)")
# A context in brackets, as in "(i) like*", or a wildcard before the end.
_UNSUPPORTED_TERM = re.compile(r"(?:^| )\([\w' ]+\)(?: |$)|\*.|^\*$")

_FACE = (
    r"(?![©®™])[\p{Extended_Pictographic}\p{Regional_Indicator}].*"
    r"|[:;=]-?[)(dpDP]|<3|\^_*\^"
)
_CODE = r"\[(?!\d+\])\w{1,8}\]"  # but not a footnote's [1]


@dataclass(frozen=True)
class Dictionary:
    """Lower-case terms and their categories. A term may be a phrase, and may end in `*`.

    The longest phrase wins and uses up its words. Among terms of as many words, an exact one
    wins over a wildcard, and a longer wildcard over a shorter. A Chinese term must be one word
    as jieba segments it.
    """

    name: str
    categories: tuple[str, ...]
    terms: Mapping[str, Weights]
    notices: tuple[str, ...] = ()

    def matches(self, tokens: Sequence[str]) -> Iterator[tuple[str, Weights]]:
        """Yield each word or phrase of a post that the dictionary knows, with its categories."""
        words = [token.lower() for token in tokens]
        start = 0
        while start < len(words):
            longest = min(self._longest_phrases.get(words[start], 1), len(words) - start)
            for length in range(longest, 0, -1):
                text = " ".join(words[start : start + length])
                weights = self._look_up(text)
                if weights is not None:
                    yield text, weights
                    break
            start += length

    def count(self, posts: Iterable[Sequence[str]]) -> NDArray[np.float64]:
        """Each category's total over some tokenised posts, in the order of `categories`."""
        totals: dict[str, float] = dict.fromkeys(self.categories, 0.0)
        for tokens in posts:
            for _, weights in self.matches(tokens):
                for category, weight in weights.items():
                    totals[category] += weight
        return np.array(list(totals.values()))

    def _look_up(self, text: str) -> Weights | None:
        if text not in self._seen:
            # A wildcard covers the ending of the last word, never a further word.
            stems = (text[:end] + "*" for end in range(len(text), text.rfind(" ") + 1, -1))
            found = (self.terms[term] for term in (text, *stems) if term in self.terms)
            self._seen[text] = next(found, None)
        return self._seen[text]

    @cached_property
    def _seen(self) -> dict[str, Weights | None]:
        return {}

    @cached_property
    def _longest_phrases(self) -> dict[str, int]:
        """By first word, the most words that a term has."""
        phrases = sorted((term.split() for term in self.terms if " " in term), key=len)
        return {words[0]: len(words) for words in phrases}


def load_dictionary(path: str | os.PathLike[str] | None = None) -> Dictionary:
    """The open Chinese and English list, or a `.dic` or `.dicx` file under Table 1's names.

    A file with fewer than half of Table 1's categories keeps its own categories instead.

    The open list is model-labelled, and is not LIWC. Its Chinese is simplified, with only the
    commonest classical words.
    """
    if path is None:
        return _open_list()
    own = read_dictionary(Path(path).expanduser())
    known = {alias: name for name, aliases in CATEGORIES.items() for alias in (name, *aliases)}
    renamed = {name: known[name] for name in own.categories if name in known}
    found = tuple(name for name in CATEGORIES if name in renamed.values())
    if 2 * len(found) < len(CATEGORIES):
        notice = f"{own.name} has few of Table 1's categories, so its own are analysed"
        return Dictionary(own.name, own.categories, own.terms, (*own.notices, notice))
    # A term left with no category stays, as it still overrides a wildcard.
    terms = {
        term: {renamed[name]: weight for name, weight in weights.items() if name in renamed}
        for term, weights in own.terms.items()
    }
    missing = ", ".join(name for name in CATEGORIES if name not in found)
    notices = (f"{own.name} has no category for {missing}",) if missing else ()
    return Dictionary(own.name, found, terms, own.notices + notices)


def regression_features(dictionary: Dictionary) -> dict[str, tuple[str, ...]]:
    """The paper's eight features as far as the dictionary has them, else its first eight."""
    if not set(dictionary.categories) <= set(CATEGORIES):
        return {name: (name,) for name in dictionary.categories[: len(FEATURES)]}
    parts = {
        feature: tuple(name for name in names if name in dictionary.categories)
        for feature, names in FEATURES.items()
    }
    return {feature: names for feature, names in parts.items() if names}


def read_dictionary(path: Path) -> Dictionary:
    """Read a `.dic` or `.dicx` file, telling which by its content.

    A `.dic` has a line `%`, a number and a name for each category, another `%`, and then a term
    and its category numbers on each line. A `.dicx` is a CSV whose first column is `DicTerm` or
    `Entry`, with a column for each category. A cell is empty, `X` or a weight. Both are tested
    on files written in these formats, and never on a licensed dictionary.
    """
    text = _open(path)
    lines = [(number, line) for number, line in text.lines() if line.strip()]
    notices = [f"{path.name} is not UTF-8, and was read as {text.encoding}"] if text.guessed else []
    marks = [place for place, (_, line) in enumerate(lines) if line.strip() == "%"]
    header = next((place for place, (_, line) in enumerate(lines) if _DICX_HEADER.match(line)), -1)
    if len(marks) >= 2:
        numbered = _dic_categories(path.name, lines[marks[0] + 1 : marks[1]])
        categories, body = list(numbered.values()), lines[marks[1] + 1 :]
        entries: Entries = _dic_entries(path.name, body, numbered)
        if conditional := sum(bool(_CONDITION.search(line)) for _, line in body):
            notices.append(
                f"{path.name}: terms whose category depends on a neighbouring word "
                f"({conditional}) take their default category"
            )
    elif header >= 0:
        categories, entries = _dicx(path.name, lines[header:])
    else:
        raise InputError(
            f"{path.name} is not a dictionary: a .dic file lists its categories between two "
            "lines of %, and a .dicx file is a CSV whose first column is headed DicTerm"
        )
    terms, skipped = _merged(entries)
    if skipped:
        notices.append(
            f"{path.name}: terms with a bracketed context or an inner * ({len(skipped)}) are "
            f"skipped, such as {quoted(skipped[0])}"
        )
    if not any(terms.values()):
        raise InputError(f"{path.name} puts no term in a category: add terms below its categories")
    return Dictionary(path.name, tuple(dict.fromkeys(categories)), terms, tuple(notices))


def emoticon_test(segmentation: Segmentation) -> Callable[[str], bool]:
    """Tell whether a token is an emoticon. Outside Chinese, brackets hold asides like [video]."""
    pattern = regex.compile(f"{_FACE}|{_CODE}" if segmentation == "jieba" else _FACE)
    return cache(lambda token: bool(pattern.fullmatch(token)))


@cache
def _open_list() -> Dictionary:
    terms: dict[str, dict[str, float]] = defaultdict(dict)
    for language in ("zh", "en"):
        text = (files(__package__) / f"open_{language}.toml").read_text(encoding="utf-8")
        for category, words in tomllib.loads(text).items():
            weights = dict.fromkeys((category, *_OPEN_PARENTS.get(category, ())), 1.0)
            for word in words.split():
                terms[word.replace("_", " ")].update(weights)
    return Dictionary(OPEN_LIST, tuple(CATEGORIES), dict(terms))


def _open(path: Path) -> TextFile:
    try:
        return open_text(path.name, path.read_bytes())
    except OSError as error:
        raise InputError(
            f"cannot read the dictionary {path} ({error.strerror}): name a .dic or .dicx file"
        ) from None
    except NotPosts:
        raise InputError(f"{path.name} is not text: save the dictionary as UTF-8") from None


def _name(heading: str) -> str:
    return "_".join(heading.partition("(")[0].lower().split())


def _dic_categories(file: str, lines: Lines) -> dict[int, str]:
    numbered: dict[int, str] = {}
    for number, line in lines:
        match = _CATEGORY.match(line.strip())
        if match is None or int(match[1]) in numbered:
            raise InputError(
                f"{file}, line {number}: {quoted(line.strip())} is not a new category: "
                "write an unused number, a tab and a name"
            )
        numbered[int(match[1])] = _name(match[2])
    return numbered


def _dic_entries(
    file: str, lines: Lines, numbered: dict[int, str]
) -> Iterator[tuple[str, Weights]]:
    for number, raw in lines:
        line = raw.strip()
        spaced = None if "\t" in line else _SPACED_ENTRY.fullmatch(line)
        term, cells = spaced.groups() if spaced else line.partition("\t")[::2]
        if not cells:
            raise InputError(
                f"{file}, line {number}: {quoted(term)} has no category: add a tab and a number"
            )
        numbers = _CONDITION.sub("", cells).split()
        for cell in numbers:
            if not cell.isdecimal() or int(cell) not in numbered:
                raise InputError(
                    f"{file}, line {number}: {quoted(cell)} is no category's number: "
                    "correct it, or list it between the two lines of %"
                )
        yield term, {numbered[int(cell)]: 1.0 for cell in numbers}


def _dicx(file: str, lines: Lines) -> tuple[list[str], Entries]:
    delimiter = next(_DICX_HEADER.finditer(lines[0][1]))[1]
    header = [_name(cell) for cell in _cells(file, *lines[0], delimiter)]
    start = next(place for place, name in enumerate(header) if name)  # of the terms
    names, entries = header[start + 1 :], []
    for number, line in lines[1:]:
        term, *cells = _cells(file, number, line, delimiter)[start:] or [""]
        if delimiter == ";":  # as spreadsheets save where the decimal mark is a comma
            cells = [cell.replace(",", ".") for cell in cells]
        filled = {column: cell for column, cell in enumerate(cells) if cell}
        if filled and (not term or not all(c < len(names) and names[c] for c in filled)):
            raise InputError(
                f"{file}, line {number} has a cell without a term or a category: "
                "give every row its term and every column its heading"
            )
        weights = {names[column]: _weight(file, number, cell) for column, cell in filled.items()}
        if term:
            entries.append((term, {name: weight for name, weight in weights.items() if weight}))
    return [name for name in names if name], entries


def _cells(file: str, number: int, line: str, delimiter: str) -> list[str]:
    try:
        cells = next(csv.reader([line], delimiter=delimiter, skipinitialspace=True, strict=True))
    except csv.Error as error:
        raise InputError(
            f"{file}, line {number} is not CSV ({error}): put each term on one line"
        ) from None
    return [cell.strip() for cell in cells]


def _weight(file: str, number: int, cell: str) -> float:
    try:
        weight = 1.0 if cell in ("X", "x") else float(cell)
    except ValueError:
        weight = math.nan
    if not math.isfinite(weight):
        raise InputError(
            f"{file}, line {number}: {quoted(cell)} is not a weight: "
            "write X, a number such as 0.5, or nothing"
        )
    return weight


def _merged(entries: Entries) -> tuple[dict[str, dict[str, float]], list[str]]:
    """Each term's categories, spelt as tokens are, and the terms that cannot be matched."""
    terms: dict[str, dict[str, float]] = {}
    skipped = []
    for written, weights in entries:
        term = " ".join(written.lower().replace("’", "'").split())
        if _UNSUPPORTED_TERM.search(term):
            skipped.append(term)
        else:
            terms.setdefault(term, {}).update(weights)
    return terms, skipped
