"""The habits in the planted corpus: examples of each kind, and how well a history predicts them.

A knob is a setting that makes habits harder to read from a history, such as `data.drift`. Two
untrained predictors show what each knob costs. `attentive` is told what to look for, so its lead
over `average` is what a model could gain, and not what one does gain. Everything here runs on small
English corpora of its own, with one knob above zero at a time.
"""

from collections import Counter, defaultdict
from collections.abc import Callable, Iterator, Mapping, Sequence
from datetime import UTC, datetime
from functools import cache, lru_cache
from statistics import fmean
from typing import Any, NamedTuple

import pandas as pd

from xstyle.corpus.examples import Post
from xstyle.corpus.planted import (
    CONTEXTS,
    Rules,
    generate,
    other_contexts,
    slot_options,
    tables,
    topic_rules,
)
from xstyle.settings import LONGEST_HISTORY, DataSettings
from xstyle.text.tokens import Tokeniser

KNOBS = ("context", "drift", "rarity", "distractors")
_AUTHORS, _POSTS = 12, 1200
_DECAY = 0.7  # of a use's weight, for each later use
_TOKENISER = Tokeniser("words")


class PostHabits(NamedTuple):
    """What a post shows of its author's habits."""

    words: Mapping[str, str]  # by slot
    other_context: set[str]  # the slots that stand in their second context
    is_quotation: bool


Predictor = Callable[[Sequence[PostHabits], str, PostHabits], str | None]


@lru_cache(maxsize=2**13)  # a knob leaves most posts as they were
def read(text: str) -> PostHabits:
    """Find a post's slots and their contexts, from its text and the generator's word lists."""
    slots, tokens = _slots(), _TOKENISER(text)
    draft = " ".join(f"{{{slots[token]}}}" if token in slots else token for token in tokens)
    topics, present = _topics(), set(tokens)
    topic = max(range(len(topics)), key=lambda number: len(topics[number][1] & present))
    words = {slots[token]: token for token in tokens if token in slots}
    return PostHabits(words, other_contexts(draft, topic, topics[topic][0]), " says: " in text)


def average(history: Sequence[PostHabits], slot: str, source: PostHabits) -> str | None:
    """The slot's commonest word in the history. Every post counts alike."""
    votes = Counter(post.words[slot] for post in history if slot in post.words)
    return max(votes, key=votes.__getitem__, default=None)


def attentive(history: Sequence[PostHabits], slot: str, source: PostHabits) -> str | None:
    """Skip quotations, keep to the source's context if a post shares it, and favour the recent."""
    own = [post for post in history if slot in post.words and not post.is_quotation]
    alike = [post for post in own if (slot in post.other_context) == (slot in source.other_context)]
    votes: dict[str, float] = defaultdict(float)
    for age, post in enumerate(reversed(alike or own)):
        votes[post.words[slot]] += _DECAY**age
    return max(votes, key=votes.__getitem__, default=None)


_PREDICTORS: dict[str, Predictor] = {"average": average, "attentive": attentive}


def knob_sweep(levels: Sequence[float] = (0.3, 0.6, 0.9)) -> pd.DataFrame:
    """The predictors' accuracies as each knob rises alone from 0, indexed by knob and level."""
    plain = _accuracies()
    rows = {
        (knob, level): _accuracies(**{knob: level}) if level else plain
        for knob in KNOBS
        for level in (0, *levels)
    }
    return pd.DataFrame.from_dict(rows, orient="index").rename_axis(["knob", "level"])


def habit_examples() -> pd.DataFrame:
    """For each knob, one author's posts on one platform in two groups, with an example of each."""
    groupings: dict[str, tuple[str, Callable[[Post], str]]] = {
        "context": ("intensifier", _by_context),
        "drift": ("intensifier", _by_year),
        "rarity": ("particle", _by_particle),
        "distractors": ("intensifier", _by_quotation),
    }
    rows = [
        (knob, slot, *group)
        for knob, (slot, label) in groupings.items()
        for group in next(_contrasts(knob, slot, label))
    ]
    columns = ["knob", "slot", "the author's posts", "count", "commonest word", "example"]
    return pd.DataFrame(rows, columns=columns)


def _accuracies(**knobs: float) -> dict[str, float]:
    """Each predictor's accuracy on the slots of the true rewrites. Knobs not given are 0."""
    histories: dict[tuple[str | None, str], list[PostHabits]] = defaultdict(list)
    hits: dict[str, list[bool]] = {name: [] for name in _PREDICTORS}
    for post in _posts(**knobs):
        source = read(post.text)
        for target, (reference,) in (post.references or {}).items():
            history = histories[post.user, target][-LONGEST_HISTORY:]
            if len(history) == LONGEST_HISTORY:
                for slot, word in read(reference).words.items():
                    for name, predict in _PREDICTORS.items():
                        hits[name].append(predict(history, slot, source) == word)
        histories[post.user, post.style].append(source)
    return {name: fmean(found) for name, found in hits.items()}


def _posts(**knobs: float) -> Sequence[Post]:
    levels: dict[str, Any] = dict.fromkeys(KNOBS, 0) | knobs
    settings = DataSettings(planted_authors=_AUTHORS, planted_posts=_POSTS, **levels)
    return generate("en", settings).posts


def _contrasts(
    knob: str, slot: str, label: Callable[[Post], str]
) -> Iterator[list[tuple[str, int, str | None, str]]]:
    """For each author whose two groups of posts differ in the slot: label, size, word, example."""
    authors: dict[tuple[str | None, str], dict[str, list[str]]] = defaultdict(dict)
    for post in _posts(**{knob: getattr(DataSettings(), knob)}):
        if knob == "rarity" or slot in read(post.text).words:
            authors[post.user, post.style].setdefault(label(post), []).append(post.text)
    for groups in authors.values():
        rows = []
        for name, texts in sorted(groups.items()):
            words = [read(text).words.get(slot) for text in texts]
            word, uses = Counter(words).most_common(1)[0]
            if uses > 1:
                rows.append((name, len(texts), word, texts[words.index(word)]))
        if len({word for _, _, word, _ in rows}) == 2:
            yield rows


def _by_context(post: Post) -> str:
    is_other = "intensifier" in read(post.text).other_context
    return CONTEXTS["intensifier"] if is_other else "before praise"


def _by_year(post: Post) -> str:
    return f"in {datetime.fromtimestamp(post.time or 0, UTC).year}"


def _by_particle(post: Post) -> str:
    return "with a particle" if "particle" in read(post.text).words else "without one"


def _by_quotation(post: Post) -> str:
    return "quoting others" if read(post.text).is_quotation else "in their own words"


@cache
def _slots() -> dict[str, str]:
    return {word: slot for slot, words in slot_options("en").items() for word in words}


@cache
def _topics() -> list[tuple[Rules, set[str]]]:
    """Each topic's grammar, and the words of its own lists."""
    lists = (" ".join(topic.values()) for topic in tables("en")["topics"].values())
    words = [set(text.replace("_", " ").lower().split()) for text in lists]
    return list(zip(topic_rules("en", 0), words, strict=True))
