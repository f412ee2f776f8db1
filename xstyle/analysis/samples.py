"""Emoticon use: emoji, typed faces, and Weibo's bracketed codes such as [捂脸].

Equal samples of each author's writing, and their category rates.

Effect sizes, the correction for multiple tests, and a regression that respects authors.
"""

import math
import random
from collections import Counter, defaultdict
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import cache
from typing import Any, Literal, NamedTuple

import numpy as np
import pandas as pd
import regex
from numpy.typing import ArrayLike, NDArray
from scipy import stats

from xstyle.analysis.dictionary import Dictionary
from xstyle.corpus.dataset import Dataset
from xstyle.corpus.examples import Tokens
from xstyle.text.tokens import Segmentation, is_word

_FACE = (
    r"(?![©®™])[\p{Extended_Pictographic}\p{Regional_Indicator}].*"
    r"|[:;=]-?[)(dpDP]|<3|\^_*\^"
)
_CODE = r"\[(?!\d+\])\w{1,8}\]"  # but not a footnote's [1]
_FAVOURITES = 8
_FEWEST_USES = 5  # a rarer bracket is more likely a word of someone's post than a code


def emoticon_test(segmentation: Segmentation) -> Callable[[str], bool]:
    """Tell whether a token is an emoticon. Outside Chinese, brackets hold asides like [video]."""
    pattern = regex.compile(f"{_FACE}|{_CODE}" if segmentation == "jieba" else _FACE)
    return cache(lambda token: bool(pattern.fullmatch(token)))


def emoticon_use(dataset: Dataset) -> list[dict[str, Any]]:
    """One row per style, over all its training posts."""
    is_emoticon = emoticon_test(dataset.segmentation)
    rows = []
    for style in dataset.styles:
        posts = [
            list(filter(is_emoticon, post.tokens)) for post in dataset.train if post.style == style
        ]
        uses = Counter(emoticon for post in posts for emoticon in post)
        rows.append(
            {
                "style": style,
                "posts": len(posts),
                "share_of_posts": sum(map(bool, posts)) / len(posts),
                "per_100_posts": 100 * uses.total() / len(posts),
                "distinct": len(uses),
                "favourites": {
                    emoticon: count
                    for emoticon, count in uses.most_common(_FAVOURITES)
                    if count >= _FEWEST_USES
                },
            }
        )
    return rows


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


Floats = NDArray[np.float64]
LEVEL = 0.05
_RESAMPLES = 1000


def holm(p_values: ArrayLike) -> Floats:
    """Adjust p-values so that `LEVEL` bounds the chance of even one false finding among them.

    Holm's method: the k-th smallest of m is multiplied by m - k + 1, and the order is kept.
    """
    raw = np.asarray(p_values, dtype=float)
    order = np.argsort(raw)
    adjusted = np.empty_like(raw)
    adjusted[order] = np.maximum.accumulate(raw[order] * np.arange(len(raw), 0, -1))
    return adjusted.clip(max=1)


def cliffs_delta(
    first: Floats, second: Floats, *, paired: bool, chance: np.random.Generator
) -> tuple[float, float, float]:
    """P(first > second) - P(first < second), and the ends of its 95% bootstrap interval.

    `paired` resamples the two together, for the same authors in the same order.
    """

    def resampled(size: int) -> Floats:
        return chance.multinomial(size, np.full(size, 1 / size), _RESAMPLES) / size

    signs = np.sign(first[:, None] - second[None, :])
    rows = resampled(len(first))
    columns = rows if paired else resampled(len(second))
    low, high = np.quantile(((rows @ signs) * columns).sum(axis=1), [LEVEL / 2, 1 - LEVEL / 2])
    return float(signs.mean()), float(low), float(high)


class Fit(NamedTuple):
    """Arrays are (predictor, response), but for the R², which is (response,)."""

    coefficients: Floats
    margins: Floats  # half the width of a 95% interval
    p_values: Floats
    held_out_r2: Floats  # each author's posts predicted from the other authors'


def clustered_fit(predictors: Floats, responses: Floats, authors: ArrayLike) -> Fit:
    """Least squares with an intercept, and jackknife errors that leave out one author at a time.

    An author's posts are not independent, so the usual errors would be several times too small.
    The jackknife (CR3) also stays honest with a few dozen authors, where the sandwich does not.
    Where two rare features happen never to meet it falls below the usual error, which then stands.
    """
    design = np.column_stack([np.ones(len(predictors)), predictors])
    gram, moments = design.T @ design, design.T @ responses
    inverse = np.linalg.pinv(gram)
    estimate = inverse @ moments
    names, codes = np.unique(authors, return_inverse=True)
    shifts, missed, spread = [], 0.0, 0.0
    for code in range(len(names)):
        x, y = design[codes == code], responses[codes == code]
        without = np.linalg.pinv(gram - x.T @ x) @ (moments - x.T @ y)
        shifts.append(without - estimate)
        missed += np.square(y - x @ without).sum(axis=0)
        spread += np.square(y - responses.mean(axis=0)).sum(axis=0)
    freedom = len(names) - 1
    jackknife = freedom / len(names) * np.square(shifts).sum(axis=0)
    noise = np.square(responses - design @ estimate).sum(axis=0) / (len(design) - len(gram))
    errors = np.sqrt(np.maximum(jackknife, np.outer(inverse.diagonal(), noise)))[1:]
    scores = np.abs(estimate[1:]) / errors.clip(min=1e-12)
    return Fit(
        coefficients=estimate[1:],
        margins=stats.t.ppf(1 - LEVEL / 2, freedom) * errors,
        p_values=2 * stats.t.sf(scores, freedom),
        held_out_r2=np.asarray(1 - missed / spread),
    )
