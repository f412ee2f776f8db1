"""The word lists and sentence shapes of one language, and how a post is composed from them."""

import re
import tomllib
from collections.abc import Callable, Mapping, Sequence
from functools import cache
from importlib.resources import files
from typing import Any, Literal

from xstyle.corpus.dataset import Dataset

Language = Literal["zh", "en"]
# Fixed text and rule names take turns, starting and ending with text.
Shape = tuple[str, ...]
Rules = Mapping[str, Sequence[Shape]]

_RULE_NAME = re.compile(r"\{(\w+)\}")

# All that content owes to the platform: how often in 20 a rule takes each list, on the first
# platform and on the second. Acquaintances and errands, in no word category, make up the rest,
# so that raising one category lowers no other.
MIXES = {
    "person": {"family": (8, 4), "friend": (4, 4), "acquaintance": (8, 12)},
    "occasion": {
        "health": (6, 2),
        "work": (2, 7),
        "leisure": (3, 3),
        "religion": (2, 2),
        "errand": (7, 6),
    },
    "maybe_emoticon": {"with_emoticon": (11, 13), "nothing": (9, 7)},
}


@cache
def tables(language: Language) -> dict[str, Any]:
    """The language's data file: platforms, habit slots, shapes, shared words and topics."""
    return tomllib.loads((files(__package__) / f"{language}.toml").read_text(encoding="utf-8"))


def language_of(dataset: Dataset) -> Language:
    """Which of the two planted corpora a dataset was prepared from."""
    return "zh" if dataset.segmentation == "jieba" else "en"


def slot_options(language: Language) -> dict[str, tuple[str, ...]]:
    """Each habit slot's interchangeable words, the first platform's favourite first."""
    return {slot: tuple(words.split()) for slot, words in tables(language)["slots"].items()}


def topic_rules(language: Language, platform: int) -> list[Rules]:
    """One complete grammar per topic, for the first platform (0) or the second (1)."""
    data = tables(language)
    shared = {
        **{name: [_shape(text) for text in shapes] for name, shapes in data["shapes"].items()},
        **_word_rules(data["words"]),
        **{slot: [(f"{{{slot}}}",)] for slot in data["slots"]},
        **{
            rule: [("", name, "") for name, times in mix.items() for _ in range(times[platform])]
            for rule, mix in MIXES.items()
        },
        "nothing": [("",)],
    }
    return [{**shared, **_word_rules(topic)} for topic in data["topics"].values()]


def compose(rules: Rules, name: str, uniform: Callable[[], float]) -> str:
    """Expand a rule at random, leaving each habit slot as `{slot}` for an author to fill."""
    shapes = rules[name]
    shape = shapes[int(uniform() * len(shapes))]
    text = shape[0]
    for place in range(1, len(shape), 2):
        text += compose(rules, shape[place], uniform) + shape[place + 1]
    return text


def _shape(text: str) -> Shape:
    return tuple(_RULE_NAME.split(text))


def _word_rules(lists: Mapping[str, str]) -> Rules:
    return {
        name: [(word.replace("_", " "),) for word in words.split()] for name, words in lists.items()
    }
