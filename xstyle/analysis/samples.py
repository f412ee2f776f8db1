"""Equal samples of each author's writing, and their category rates."""

import math
import random
from collections import defaultdict
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import cache
from typing import Literal

import numpy as np
import pandas as pd

from xstyle.analysis.dictionary import Dictionary
from xstyle.analysis.emoticons import emoticon_test
from xstyle.corpus.dataset import Dataset
from xstyle.corpus.examples import Tokens
from xstyle.corpus.tokens import is_word

Measure = Literal["posts", "words"]
Timelines = dict[str, dict[str, list[Tokens]]]  # style -> author -> posts, latest first

EMOTICONS = "emoticons"
AUTHORS = 100  # persona paper, Sec. 3.2.1
SIZES: dict[Measure, int] = {"posts": 100, "words": 2000}  # the paper's, and ours
PER: dict[Measure, int] = {"posts": 100, "words": 1000}
FEWEST_AUTHORS = 8  # with fewer, only a near-total separation would survive the correction
_FEWEST_POSTS = 5


@dataclass(frozen=True)
class Sample:
    """Category rates, per `PER[measure]` posts or words, of equally large pieces of writing."""

    measure: Measure
    unit: Literal["authors", "batches"]
    size: int  # posts or words from each
    linked: bool  # every style has the same authors, in the same order
    rates: Mapping[str, pd.DataFrame]  # style -> (author, category)
    notices: tuple[str, ...]


def sample_rates(
    dataset: Dataset, dictionary: Dictionary, measure: Measure = "posts", seed: int = 0
) -> Sample:
    """Draw up to 100 authors a style and count categories in their latest posts or words.

    Everyone gives the same amount. A smaller sample has noisier rates and more zeros, which a KS
    test would report as a difference between platforms.
    """
    chance, notices = random.Random(seed), []
    is_emoticon = emoticon_test(dataset.segmentation)
    counts_as_word = cache(lambda token: is_word(token) and not is_emoticon(token))

    def length(tokens: Tokens) -> int:
        return 1 if measure == "posts" else sum(map(counts_as_word, tokens))

    timelines = _by_author(dataset)
    by_author = min(map(len, timelines.values())) >= FEWEST_AUTHORS
    if not by_author:
        timelines = _by_batch(dataset, chance)
        notices.append(
            f"a style has fewer than {FEWEST_AUTHORS} authors with {_FEWEST_POSTS} posts, so "
            "random batches of posts stand in for authors: findings describe these posts alone"
        )
    size, eligible = _common_size(timelines, length, SIZES[measure])
    shared = sorted(set.intersection(*map(set, eligible.values()))) if by_author else []
    linked = len(shared) >= max(FEWEST_AUTHORS, min(AUTHORS, *map(len, eligible.values())) / 2)
    if linked:
        chosen = dict.fromkeys(dataset.styles, _some(shared, chance))
    else:
        chosen = {style: _some(authors, chance) for style, authors in eligible.items()}
    if by_author and not linked:
        notices.append("authors differ between styles, so a difference may lie in who writes there")
    unit: Literal["authors", "batches"] = "authors" if by_author else "batches"
    if size < SIZES[measure] or min(map(len, chosen.values())) < AUTHORS:
        numbers = " and ".join(f"{len(authors)} {style}" for style, authors in chosen.items())
        notices.append(
            f"the sample shrinks from {AUTHORS} authors of {SIZES[measure]:,} {measure} "
            f"to {numbers} {unit} of {size:,} {measure}"
        )

    def rates(posts: list[Tokens]) -> dict[str, float]:
        piece = posts[:size] if measure == "posts" else _first_words(posts, size, counts_as_word)
        counts = dict(zip(dictionary.categories, dictionary.count(piece), strict=True))
        counts[EMOTICONS] = sum(is_emoticon(token) for tokens in piece for token in tokens)
        return {name: count * PER[measure] / size for name, count in counts.items()}

    tables = {
        style: pd.DataFrame([rates(timelines[style][author]) for author in authors])
        for style, authors in chosen.items()
    }
    return Sample(measure, unit, size, linked, tables, tuple(notices))


def _by_author(dataset: Dataset) -> Timelines:
    timelines: Timelines = {style: defaultdict(list) for style in dataset.styles}
    for post in sorted(dataset.train, key=lambda post: post.end, reverse=True):
        if post.user is not None:
            timelines[post.style][post.user].append(post.tokens)
    return {
        style: {author: posts for author, posts in authors.items() if len(posts) >= _FEWEST_POSTS}
        for style, authors in timelines.items()
    }


def _by_batch(dataset: Dataset, chance: random.Random) -> Timelines:
    timelines: Timelines = {}
    for style in dataset.styles:
        posts: list[Tokens] = [post.tokens for post in dataset.train if post.style == style]
        chance.shuffle(posts)
        batches = min(AUTHORS, math.isqrt(len(posts)))
        timelines[style] = {str(number): posts[number::batches] for number in range(batches)}
    return timelines


def _common_size(
    timelines: Timelines, length: Callable[[Tokens], int], most: int
) -> tuple[int, dict[str, list[str]]]:
    """The amount that three quarters of every style's authors can give, and those who can."""
    totals = {
        style: {author: sum(map(length, posts[:most])) for author, posts in authors.items()}
        for style, authors in timelines.items()
    }
    quartiles = [np.quantile(list(own.values()), 0.25, method="lower") for own in totals.values()]
    size = int(min(most, *quartiles))
    eligible = {
        style: sorted(author for author, total in own.items() if total >= size)
        for style, own in totals.items()
    }
    return max(size, 1), eligible


def _some(authors: list[str], chance: random.Random) -> list[str]:
    return chance.sample(authors, min(AUTHORS, len(authors)))


def _first_words(
    posts: list[Tokens], words: int, counts_as_word: Callable[[str], bool]
) -> list[Tokens]:
    piece: list[Tokens] = []
    for tokens in posts:
        places = [place for place, token in enumerate(tokens) if counts_as_word(token)]
        if len(places) > words:
            return [*piece, tokens[: places[words]]]
        piece.append(tokens)
        words -= len(places)
    return piece
