"""The planted corpus: generated posts whose right rewrites and platform differences are known.

A post is drawn from the grammar in `zh.toml` or `en.toml`. It has habit slots, such as an
intensifier and an emoticon, which each author fills with a favourite word on each platform. The
same draft, filled with the other platform's habits, is the post's true rewrite. An author's habits
on the target platform cannot be read off the source post, only from the history.

`gloss` translates the Chinese corpus word by word, for a reader with no Chinese.
"""

import math
import random
import re
import tomllib
import unicodedata
from collections.abc import Callable, Mapping, Sequence
from functools import cache
from importlib.resources import files
from typing import Any, Literal, NamedTuple, Protocol

from xstyle.corpus.examples import Corpus, Post
from xstyle.errors import InputError
from xstyle.settings import KNOBS, DataSettings

Language = Literal["zh", "en"]
# Fixed text and rule names alternate, starting and ending with text.
_Template = tuple[str, ...]
Rules = Mapping[str, Sequence[_Template]]
_Slots = Mapping[str, Sequence[str]]

PLANTED: dict[str, Language] = {"planted": "zh", "planted-en": "en"}  # by the corpus's name
# The only way in which content depends on the platform: how often in 20 a rule takes each list, on
# the first platform and on the second. Acquaintances and errands, in no word category, make up the
# rest, so that raising one category lowers no other.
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
# The weights of a slot's options on the first platform; the second has them reversed. The middle
# option is equally likely on both, so it alone may belong to a word category of its own.
_OPTION_WEIGHTS = (13, 12, 10, 6, 3, 3, 3)
# The word categories that a middle option belongs to, which history therefore predicts.
HABIT_FEATURES = ("swear", "positive")
_CONSISTENCY = 0.97  # how often an author keeps to a habit, at `data.habits` = 1
# Where an author whose habit depends on context uses their second word.
CONTEXTS = {
    "intensifier": "before a complaint",
    "pronoun": "after the first clause",
    "emoticon": "on every second topic",
}

_START = 1_609_459_200  # 1 January 2021
_DURATION = 2 * 365 * 86400
_LINK_SHARE = 0.06
_RULE_NAME = re.compile(r"\{(\w+)\}")
_PARTICLE = re.compile(r"(, )?\{particle\}")
_AFTER_A_COMMA = re.compile(r"[,，].*\{pronoun\}")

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


class _Habit(NamedTuple):
    """The word that one author puts in one slot on one platform."""

    first: tuple[str, str]  # in the slot's usual context, and in its other one
    later: tuple[str, str]
    change: float  # the time from which `later` holds

    def word(self, is_other_context: bool, time: float) -> str:
        return (self.first if time < self.change else self.later)[is_other_context]


class _Prepared(Protocol):
    @property
    def segmentation(self) -> str: ...


def generate(language: Language, settings: DataSettings) -> Corpus:
    """Generate the corpus that `settings.seed` fixes."""
    _check(settings)
    styles: list[str] = tables(language)["platforms"]
    topics = [topic_rules(language, platform) for platform in (0, 1)]
    options = [
        _weighted_options(language, _OPTION_WEIGHTS),
        _weighted_options(language, _OPTION_WEIGHTS[::-1]),
    ]
    # Separate streams, so that each setting changes what it names and nothing else.
    content, wording, variety, extras = (
        random.Random(f"{stream} {language} {settings.seed}")
        for stream in ("content", "wording", "variety", "extras")
    )
    authors = [f"author{number:03d}" for number in range(1, settings.planted_authors + 1)]
    habits = {
        author: {
            style: {
                slot: _habit(wording.choice(choices), choices, slot in CONTEXTS, settings, variety)
                for slot, choices in options[platform].items()
            }
            for platform, style in enumerate(styles)
        }
        for author in authors
    }
    consistency, uniform = _CONSISTENCY * settings.habits, wording.random

    def fill_slots(draft: str, topic: int, time: float, author: str, platform: int) -> str:
        other = other_contexts(draft, topic, topics[platform][topic])
        words = {
            slot: habit.word(slot in other, time)
            if uniform() < consistency
            else wording.choice(options[platform][slot])
            for slot, habit in habits[author][styles[platform]].items()
        }
        text = draft.format_map(words)
        return text[0].upper() + text[1:]

    posts = []
    for number in range(settings.planted_posts):
        platform, other = number % 2, 1 - number % 2
        author = authors[number // 2 % len(authors)]
        topic = content.randrange(len(topics[platform]))
        draft = compose(topics[platform][topic], "post", content.random)
        if content.random() < _LINK_SHARE:
            draft += f" https://example.com/{content.getrandbits(24):06x}"
        time = float(_START + content.randrange(_DURATION))
        if extras.random() < settings.rarity:
            draft = _PARTICLE.sub("", draft)
        is_quoted, quoted = extras.random() < settings.distractors, extras.choice(authors)
        quoting = compose(topics[platform][topic], "quoting", extras.random)
        text, rewrite = (
            fill_slots(draft, topic, time, quoted if is_quoted else author, side)
            for side in (platform, other)
        )
        if is_quoted:
            posts.append(Post(text=quoting + text, style=styles[platform], user=author, time=time))
        else:
            truth = {styles[other]: (rewrite,)}
            posts.append(
                Post(text=text, style=styles[platform], user=author, time=time, references=truth)
            )
    posts.sort(key=lambda post: post.time or 0)
    [name] = (name for name in PLANTED if PLANTED[name] == language)
    usual = {
        author: {
            style: {slot: habit.first[0] for slot, habit in slots.items()}
            for style, slots in platforms.items()
        }
        for author, platforms in habits.items()
    }
    return Corpus(name, posts, generated=True, habits=usual)


def language_of(dataset: _Prepared) -> Language:
    """Which of the two planted corpora a dataset was prepared from."""
    return "zh" if dataset.segmentation == "jieba" else "en"


@cache
def tables(language: Language) -> dict[str, Any]:
    """The language's data file: platforms, habit slots, shapes, shared words and topics."""
    return tomllib.loads((files(__name__) / f"{language}.toml").read_text(encoding="utf-8"))


def slot_options(language: Language) -> dict[str, tuple[str, ...]]:
    """Each habit slot's interchangeable words, the first platform's favourite first."""
    return {slot: tuple(words.split()) for slot, words in tables(language)["slots"].items()}


def topic_rules(language: Language, platform: int) -> list[Rules]:
    """One complete grammar per topic, for the first platform (0) or the second (1)."""
    data = tables(language)
    shared = {
        **{name: [_template(text) for text in shapes] for name, shapes in data["shapes"].items()},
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


def other_contexts(draft: str, topic: int, rules: Rules) -> set[str]:
    """The slots of a draft that stand in their other context, as `CONTEXTS` describes it."""
    complaints = tuple(shape[0] for name in ("bad", "upset") for shape in rules[name])
    holds = {
        "intensifier": draft.partition("{intensifier}")[2].lstrip().startswith(complaints),
        "pronoun": bool(_AFTER_A_COMMA.search(draft)),
        "emoticon": topic % 2 == 1,
    }
    return {slot for slot in holds if holds[slot]}


def planted_differences(language: Language) -> dict[str, str]:
    """Each word category that differs by platform, and `emoticons`, with the platform that has
    more of it. No other category differs."""
    styles = tables(language)["platforms"]
    shares = {
        **{name: MIXES["person"][name] for name in ("family", "friend")},
        **{name: MIXES["occasion"][name] for name in ("health", "work", "leisure", "religion")},
        "emoticons": MIXES["maybe_emoticon"]["with_emoticon"],
    }
    return {
        name: styles[second > first] for name, (first, second) in shares.items() if first != second
    }


def gloss(text: str) -> str | None:
    """English for each word of `text`, in the Chinese order. What is not Chinese is kept.

    None when the text has no Chinese, or has a character that the glossary does not cover:
    a partial gloss of a real post would mislead.
    """
    if not _HAS_HAN.search(text):
        return None
    pieces, done = [], 0
    for match in _CHINESE.finditer(text):
        english = _gloss_words(match[0].replace(" ", ""))
        if english is None:
            return None
        pieces += [text[done : match.start()], *english]
        done = match.end()
    spaced = " ".join(" ".join([*pieces, text[done:]]).translate(_PUNCTUATION).split())
    return _SPACE_BEFORE_MARK.sub("", spaced)


def _check(settings: DataSettings) -> None:
    for knob in KNOBS:
        if not 0 <= (share := getattr(settings, knob)) <= 1:
            raise InputError(f"data.{knob}={share}: choose a share from 0 to 1")
    if settings.planted_authors < 1:
        raise InputError(f"data.planted_authors={settings.planted_authors}: choose 1 or more")
    if settings.planted_posts < 2 * settings.planted_authors:
        raise InputError(
            f"data.planted_posts={settings.planted_posts} leaves an author with no post on a "
            f"platform: choose at least {2 * settings.planted_authors}, or fewer authors"
        )


def _habit(
    usual: str,
    choices: Sequence[str],
    has_contexts: bool,
    settings: DataSettings,
    rng: random.Random,
) -> _Habit:
    other, later, later_other = rng.choices(choices, k=3)
    is_split = rng.random() < settings.context and has_contexts
    drifts, day = rng.random() < settings.drift, _START + _DURATION * rng.random()
    return _Habit(
        (usual, other if is_split else usual),
        (later, later_other if is_split else later),
        day if drifts else math.inf,
    )


def _weighted_options(language: Language, weights: Sequence[int]) -> _Slots:
    """Each slot's words, repeated by their weights, for a uniform choice."""
    return {
        slot: [word for word, weight in zip(words, weights, strict=True) for _ in range(weight)]
        for slot, words in slot_options(language).items()
    }


def _template(text: str) -> _Template:
    return tuple(_RULE_NAME.split(text))


def _word_rules(lists: Mapping[str, str]) -> Rules:
    return {
        name: [(word.replace("_", " "),) for word in words.split()] for name, words in lists.items()
    }


@cache
def _glossary() -> dict[str, str]:
    lines = (files(__name__) / "glosses.tsv").read_text(encoding="utf-8").splitlines()
    return dict(line.split("\t") for line in lines if line and not line.startswith("#"))


@cache
def _longest() -> int:
    return max(map(len, _glossary()))


def _gloss_words(run: str) -> list[str] | None:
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
