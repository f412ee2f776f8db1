"""Authors with habits, and their dated posts, each with its true rewrite."""

import random
from collections.abc import Mapping, Sequence

from xstyle.corpus.planted.grammar import (
    MIXES,
    Language,
    compose,
    slot_options,
    tables,
    topic_rules,
)
from xstyle.corpus.posts import Corpus, Post
from xstyle.corpus.settings import DataSettings
from xstyle.errors import InputError

PLANTED: dict[str, Language] = {"planted": "zh", "planted-en": "en"}  # by the corpus's name
# The weights of a slot's options on the first platform; the second has them reversed. The middle
# option is equally likely on both, so it alone may belong to a word category of its own.
TILT = (13, 12, 10, 6, 3, 3, 3)
# The word categories that a middle option belongs to, which history therefore predicts.
HABIT_FEATURES = ("swear", "positive")
FIDELITY = 0.97  # how often an author keeps to a habit, at `data.habits` = 1

_START = 1_609_459_200  # 1 January 2021
_DURATION = 2 * 365 * 86400
_LINK_SHARE = 0.06

Slots = Mapping[str, Sequence[str]]


def generate(language: Language, settings: DataSettings) -> Corpus:
    """Generate the corpus that `settings.seed` fixes."""
    _check(settings)
    styles: list[str] = tables(language)["platforms"]
    topics = [topic_rules(language, platform) for platform in (0, 1)]
    urns = [_urns(language, TILT), _urns(language, TILT[::-1])]
    # Two streams, so that `data.habits` changes the slot words and nothing else.
    content = random.Random(f"content {language} {settings.seed}")
    wording = random.Random(f"wording {language} {settings.seed}")
    authors = [f"author{number:03d}" for number in range(1, settings.planted_authors + 1)]
    habits = {
        author: {
            style: {slot: wording.choice(urn) for slot, urn in urns[platform].items()}
            for platform, style in enumerate(styles)
        }
        for author in authors
    }
    fidelity, uniform = FIDELITY * settings.habits, wording.random

    def worded(draft: str, author: str, platform: int) -> str:
        words = {
            slot: habit if uniform() < fidelity else wording.choice(urns[platform][slot])
            for slot, habit in habits[author][styles[platform]].items()
        }
        text = draft.format_map(words)
        return text[0].upper() + text[1:]

    posts = []
    for number in range(settings.planted_posts):
        platform, other = number % 2, 1 - number % 2
        author = authors[number // 2 % len(authors)]
        draft = compose(content.choice(topics[platform]), "post", content.random)
        if content.random() < _LINK_SHARE:
            draft += f" https://example.com/{content.getrandbits(24):06x}"
        posts.append(
            Post(
                text=worded(draft, author, platform),
                style=styles[platform],
                user=author,
                time=float(_START + content.randrange(_DURATION)),
                references={styles[other]: (worded(draft, author, other),)},
            )
        )
    posts.sort(key=lambda post: post.time or 0)
    [name] = (name for name in PLANTED if PLANTED[name] == language)
    return Corpus(name, posts, generated=True, habits=habits)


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


def _urns(language: Language, weights: Sequence[int]) -> Slots:
    return {
        slot: [word for word, weight in zip(words, weights, strict=True) for _ in range(weight)]
        for slot, words in slot_options(language).items()
    }


def _check(settings: DataSettings) -> None:
    if not 0 <= settings.habits <= 1:
        raise InputError(f"data.habits={settings.habits}: choose a share from 0 to 1")
    if settings.planted_authors < 1:
        raise InputError(f"data.planted_authors={settings.planted_authors}: choose 1 or more")
    if settings.planted_posts < 2 * settings.planted_authors:
        raise InputError(
            f"data.planted_posts={settings.planted_posts} leaves an author with no post on a "
            f"platform: choose at least {2 * settings.planted_authors}, or fewer authors"
        )
