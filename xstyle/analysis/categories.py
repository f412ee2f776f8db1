"""Table 1's categories, from the open list or from a user's own dictionary."""

import os
import tomllib
from collections import defaultdict
from functools import cache
from importlib.resources import files
from pathlib import Path

from xstyle.analysis.dictionary import Dictionary
from xstyle.analysis.dictionary_files import read_dictionary

OPEN_LIST = "the open category list (model-labelled, not LIWC)"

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


def load_dictionary(path: str | os.PathLike[str] | None = None) -> Dictionary:
    """The open Chinese and English list, or a `.dic` or `.dicx` file under Table 1's names.

    A file with fewer than half of Table 1's categories keeps its own categories instead.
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
