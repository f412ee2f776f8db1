"""Training during a lesson: a toy corpus, tiny models, and a monitor that redraws as they learn.

Every toy post reads "the THING was INTENSIFIER ADJECTIVE PUNCTUATION EMOTICON". The thing and the
adjective are its content. For each of the other three slots, an author has a favourite word on
each platform, so the right rewrite of every post is known.
"""

import copy
import hashlib
import time
from collections.abc import Mapping, Sequence
from functools import cache
from itertools import zip_longest
from random import Random
from typing import Any, TypeVar

import pandas as pd
import torch
from IPython.display import clear_output

from xstyle.corpus.dataset import Dataset
from xstyle.corpus.examples import Example
from xstyle.course import display
from xstyle.plots.lessons import live_curves
from xstyle.presets import resolve_settings
from xstyle.systems.model import build
from xstyle.terminal import is_live
from xstyle.training.generator import Generator, Item, Tokens
from xstyle.training.method import Losses, Method

STYLES = ("journal", "microblog")
# The words that may stand at each position of a post.
SLOTS = (
    ("the",),
    ("soup", "film", "book", "park", "train", "hotel", "coffee", "concert"),
    ("was",),
    ("very", "truly", "really", "so"),
    ("good", "bad", "dull", "lovely", "cheap", "strange", "quiet", "long"),
    (".", "...", "!", "!!"),
    (":)", ";)", ":D", "xD"),
)
CONTENT, HABITS = (1, 4), (3, 5, 6)  # positions in a post
# The weights of a habit slot's four words on each platform.
_WEIGHTS = dict(zip(STYLES, ((5, 4, 1, 1), (1, 1, 4, 5)), strict=True))
_FIDELITY = 0.8  # how often an author keeps to a habit. Otherwise the word is drawn anew
_AUTHORS, _POSTS, _DEV_POSTS, _HISTORY = 300, 24, 100, 4  # _POSTS for each author
_SETTINGS = {
    "device": "cpu",
    "model.width": 32,
    "model.feed_forward": 64,
    "history.posts": _HISTORY,
    "train.batch": 48,
    "train.warm_rate": 5e-3,
    "train.critic_rate": 3e-3,
    "aids.pointer": False,
    "aids.noise": 0.08,  # with much more, the warm start alone would solve the task
    "aids.author_run": 4,
    "aids.rate_decay": False,
}
_SMOKE_STEPS = 2
_SAMPLES = 4  # rewrites shown
_SECONDS_BETWEEN_PICTURES = 1.5

AnyMethod = TypeVar("AnyMethod", bound=Method)


@cache
def corpus() -> Dataset:
    """The toy corpus. A held-out post's reference uses its author's favourite words."""
    rng, train, held_out = Random(0), [], []
    for number in range(_AUTHORS):
        *earlier, last = _timeline(f"author{number:03d}", STYLES[:: (-1) ** number], rng)
        train += earlier
        held_out.append(last)
    return _dataset("toy", STYLES, train, held_out, has_authors=True)


def untrained(
    system: str = "persona",
    settings: Mapping[str, Any] | None = None,
    dataset: Dataset | None = None,
) -> Method:
    """A system's networks, optimisers and training posts, at the toy's size and with no pointer."""
    torch.set_num_threads(1)  # more are slower on tensors this small
    resolved = resolve_settings(
        "laptop", system, {**_SETTINGS, **(settings or {})}, kind="generated"
    )
    return build(system, dataset or corpus(), resolved, seed=0)[1]


def copy_of(method: AnyMethod) -> AnyMethod:
    """A copy to train further, with its own weights and optimisers."""
    return copy.deepcopy(method, {id(method.training_set): method.training_set})


def steps(count: int, preset: str) -> range:
    """`range(count)`, or only a few steps at preset `smoke`."""
    return range(_SMOKE_STEPS if preset == "smoke" else count)


def rewrite(
    generator: Generator, posts: Sequence[Tokens], styles: Sequence[str], authors: Sequence[str]
) -> list[Tokens]:
    """Rewrite each post in a style, given an author's latest posts in that style."""
    items = []
    for post, style, author in zip(posts, styles, authors, strict=True):
        history = corpus().histories.of(author, style, generator.history_posts)
        items.append(Item(post, STYLES.index(style), tuple(each.tokens for each in history)))
    return [draft.script.words for draft in generator.generate(items)]


def dev_rewrites(generator: Generator) -> pd.DataFrame:
    """A row for each dev post. `source`, `output` and `reference` are tuples of tokens.

    `stranger` is some other author.
    """
    cases = corpus().cases("dev")
    table = pd.DataFrame(
        {
            "author": [case.voice for case in cases],
            "stranger": [post.user for post in corpus().test[: len(cases)]],
            "style": [case.example.style for case in cases],
            "target": [case.target for case in cases],
            "source": [case.example.tokens for case in cases],
            "reference": [tuple(case.references[0].split()) for case in cases],
        }
    )
    return table.assign(
        output=rewrite(generator, table["source"], table["target"], table["author"])
    )


def scores(generator: Generator) -> dict[str, float]:
    """Shares from 0 to 1, on the dev posts.

    content kept: of the content words, those that stay in their place.
    habits right: of the habit slots, those that hold the author's favourite word.
    well formed: of the rewrites, those that have the shape of a toy post.
    unchanged: of the rewrites, those that equal their source.
    follows history: of the rewrites, those that change when a stranger's history is given.
    """
    table = dev_rewrites(generator)
    sources, outputs = table["source"], table["output"]
    as_stranger = rewrite(generator, sources, table["target"], table["stranger"])
    shares = {
        "content kept": agreement(outputs, sources, CONTENT),
        "habits right": agreement(outputs, table["reference"], HABITS),
        "well formed": outputs.map(_is_well_formed).mean(),
        "unchanged": (outputs == sources).mean(),
        "follows history": (outputs != pd.Series(as_stranger)).mean(),
    }
    return {name: float(share) for name, share in shares.items()}


def agreement(first: Sequence[Tokens], second: Sequence[Tokens], positions: Sequence[int]) -> float:
    """How often a post of `first` has the word that its twin in `second` has at these positions."""
    pairs = zip(first, second, strict=True)
    same = [one[at : at + 1] == other[at : at + 1] for one, other in pairs for at in positions]
    return sum(same) / len(same)


class Monitor:
    """Shows a generator's losses, dev scores and rewrites while a loop trains it.

        with Monitor(generator, ["habits right"]) as monitor:
            for _ in range(100):
                monitor.record(one_step())

    Each picture replaces the cell's output, so a saved notebook holds only the last one.
    `shown` are names from `scores`. A `control`'s scores are drawn too, as dashed lines.
    """

    def __init__(
        self,
        generator: Generator,
        shown: Sequence[str],
        *,
        every: int = 10,
        control: "Monitor | None" = None,
    ) -> None:
        self.generator, self._shown, self._every = generator, list(shown), every
        self._control = control
        self._losses: list[Losses] = []
        self._scores = {0: self.dev_scores()}
        self._drawn_at = -_SECONDS_BETWEEN_PICTURES

    def __enter__(self) -> "Monitor":
        return self

    def __exit__(self, *_: object) -> None:
        if len(self._losses) not in self._scores:
            self._measure()
        self._draw()

    @property
    def scores(self) -> pd.DataFrame:
        """The dev scores, with a row for each step after which they were measured."""
        return pd.DataFrame.from_dict(self._scores, orient="index")

    def record(self, losses: Losses) -> None:
        """Call this after each training step."""
        self._losses.append(losses)
        if len(self._losses) % self._every == 0:
            self._measure()
            if is_live() and time.monotonic() - self._drawn_at > _SECONDS_BETWEEN_PICTURES:
                self._draw()

    def dev_scores(self) -> dict[str, float]:
        """The generator's scores as it is now."""
        return scores(self.generator)

    def samples(self) -> pd.DataFrame:
        """The rewrites to show below the curves."""
        table = dev_rewrites(self.generator).head(_SAMPLES)
        texts = table[["source", "output", "reference"]].map(" ".join)
        return pd.concat([table["target"], texts], axis=1)

    def _measure(self) -> None:
        self._scores[len(self._losses)] = self.dev_scores()

    def _draw(self) -> None:
        losses = pd.DataFrame(self._losses, index=range(1, len(self._losses) + 1))
        control = self._control.scores[self._shown] if self._control else None
        figure = live_curves(losses, self.scores[self._shown], control)
        samples = self.samples()
        clear_output(wait=True)
        display.figure(figure)
        display.rewrites(samples)
        self._drawn_at = time.monotonic()


def _dataset(
    name: str,
    styles: tuple[str, ...],
    train: list[Example],
    held_out: list[Example],
    *,
    has_authors: bool,
) -> Dataset:
    fingerprint = hashlib.sha256(repr(train + held_out).encode()).hexdigest()
    dev, test = held_out[:_DEV_POSTS], held_out[_DEV_POSTS:]
    return Dataset(
        name, fingerprint, "spaces", styles, has_authors, dev, test, train.copy, generated=True
    )


def _timeline(author: str, styles: Sequence[str], rng: Random) -> list[Example]:
    """An author's posts, on the two platforms in turn. One more than `_POSTS`, to be held out."""

    def habit(position: int, style: str) -> str:
        return rng.choices(SLOTS[position], _WEIGHTS[style])[0]

    favourites = {style: {at: habit(at, style) for at in HABITS} for style in styles}
    posts = []
    for day in range(_POSTS + 1):
        style, other = styles[day % 2], styles[1 - day % 2]
        words = [rng.choice(options) for options in SLOTS]
        for at in HABITS:
            words[at] = favourites[style][at] if rng.random() < _FIDELITY else habit(at, style)
        reference = " ".join(favourites[other].get(at, word) for at, word in enumerate(words))
        references = {other: (reference,)} if day == _POSTS else None
        name, text = f"{author}/{day}", " ".join(words)
        posts.append(Example(name, text, tuple(words), style, author, day, day, references))
    return posts


def _is_well_formed(post: Tokens) -> bool:
    return len(post) == len(SLOTS) and all(map(tuple.__contains__, SLOTS, post))


# Toy reviews, for MSSRNet: it reads no history, and its paper's styles are sentiments

SENTIMENTS = ("negative", "positive")
# For each kind of thing: its nouns, its negative adjectives, and their opposites.
_THINGS = (
    ("soup bread salad fish pie rice", "bland stale", "tasty fresh"),
    ("waiter owner cook barman host chef", "rude slow", "friendly quick"),
    ("room bar garden terrace hall cellar", "dirty noisy", "clean quiet"),
)
_VERBS = ("hated disliked", "loved liked")
_TEMPLATES = (
    "on {day} the {noun} was {degree} {adjective} .",
    "we {verb} the {noun} on {day} .",
    "{adjective} {noun} , and {degree} {adjective2} {noun2} !",
    "i {verb} the {degree} {adjective} {noun} .",
)
_REVIEWS = 4000  # drawn, before repeats are removed
# An opinion word -> its sentiment, and the words of the other sentiment that fit in its place.
_OPINIONS = {
    word: (sentiment, sides[1 - side].split())
    for sides in (_VERBS, *(thing[1:] for thing in _THINGS))
    for side, sentiment in enumerate(SENTIMENTS)
    for word in sides[side].split()
}


@cache
def reviews() -> Dataset:
    """Short restaurant reviews. No held-out review is in the training split."""
    rng = Random(0)
    drawn = [_review(number, rng) for number in range(_REVIEWS)]
    held_out = list({post.text: post for post in drawn}.values())[: 2 * _DEV_POSTS]
    texts = {post.text for post in held_out}
    train = [post for post in drawn if post.text not in texts]
    return _dataset("reviews", SENTIMENTS, train, held_out, has_authors=False)


def review_rewrites(generator: Generator) -> pd.DataFrame:
    """Each dev review in the other sentiment. `source` and `output` are tuples of tokens."""
    items = [Item(post.tokens, 1 - SENTIMENTS.index(post.style)) for post in reviews().dev]
    return pd.DataFrame(
        {
            "target": [SENTIMENTS[item.style] for item in items],
            "source": [item.source for item in items],
            "output": [draft.script.words for draft in generator.generate(items)],
        }
    )


def score_review(source: Tokens, output: Tokens, target: str) -> dict[str, float]:
    """One rewrite's scores, from 0 to 1.

    style reached: whether it has opinion words, and all are of the target sentiment.
    content kept: of the source's other words, the share that stay in their place.
    all right: whether only the opinion words changed, each to one that fits its noun or place.
    """
    sentiments = {_OPINIONS[word][0] for word in output if word in _OPINIONS}
    pairs = list(zip_longest(source, output))
    kept = [old == new for old, new in pairs if old and old not in _OPINIONS]
    fit = [new in _OPINIONS[old][1] for old, new in pairs if old in _OPINIONS]
    return {
        "style reached": float(sentiments == {target}),
        "content kept": sum(kept) / len(kept),
        "all right": float(all(kept) and all(fit) and len(output) == len(source)),
    }


class ReviewMonitor(Monitor):
    """A `Monitor` for the toy reviews. Its scores are the means of `score_review`'s."""

    def dev_scores(self) -> dict[str, float]:
        table = review_rewrites(self.generator)
        each = map(score_review, table["source"], table["output"], table["target"])
        return {str(name): float(column.mean()) for name, column in pd.DataFrame(each).items()}

    def samples(self) -> pd.DataFrame:
        table = review_rewrites(self.generator).head(_SAMPLES)
        return table.assign(**table[["source", "output"]].map(" ".join))


def _review(number: int, rng: Random) -> Example:
    side = number % 2
    first, second = rng.sample(_THINGS, 2)
    options = {
        "day": "monday tuesday wednesday thursday friday saturday sunday",
        "degree": "very really so",
        "verb": _VERBS[side],
        "noun": first[0],
        "adjective": first[1 + side],
        "noun2": second[0],
        "adjective2": second[1 + side],
    }
    words = {slot: rng.choice(choices.split()) for slot, choices in options.items()}
    text = rng.choice(_TEMPLATES).format(**words)
    return Example(str(number), text, tuple(text.split()), SENTIMENTS[side])
