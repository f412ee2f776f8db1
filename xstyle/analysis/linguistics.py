"""The persona paper's linguistic analysis (Sec. 3.2), on any corpus.

Table 1 asks which word categories differ between platforms. Tables 2 and 3 ask whether an author's
history predicts their next post. We add effect sizes, Holm's correction for multiple tests, and
standard errors that allow for several posts by one author.
"""

import hashlib
import json
import math
import random
import tomllib
import warnings
from collections import Counter, defaultdict
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import cache
from importlib.resources import files
from itertools import combinations
from typing import Any, Literal, NamedTuple

import numpy as np
import pandas as pd
import scipy  # loads scipy.stats on first use, which a report that needs only `holm` is spared
from numpy.typing import ArrayLike, NDArray

from xstyle.analysis.dictionary import (
    EMOTICONS,
    FEATURES,
    Dictionary,
    emoticon_test,
    load_dictionary,
    regression_features,
)
from xstyle.corpus.dataset import Dataset
from xstyle.corpus.examples import Example, Tokens
from xstyle.settings import LONGEST_HISTORY
from xstyle.text.tokens import is_word

Floats = NDArray[np.float64]
Measure = Literal["posts", "words"]
Timelines = dict[str, dict[str, list[Tokens]]]  # style -> author -> posts, latest first

FORMAT = 1  # of analysis.json
CLASSIFIER_ACCURACY = 0.80  # "nearly 80%", Sec. 3.2.1
LEVEL = 0.05
_RESAMPLES = 1000
_COVERAGE_POSTS = 2000
_LOW_COVERAGE = 0.01
_DIGITS = 4  # significant ones: the rest would differ between machines

# Table 1
AUTHORS = 100  # persona paper, Sec. 3.2.1
SIZES: dict[Measure, int] = {"posts": 100, "words": 2000}  # the paper's, and ours
PER: dict[Measure, int] = {"posts": 100, "words": 1000}
FEWEST_AUTHORS = 8  # with fewer, only a near-total separation would survive the correction
_FEWEST_POSTS = 5
_FAVOURITES = 8
_FEWEST_REPEATS = 5  # a rarer bracket is more likely a word of someone's post than a code

# Tables 2 and 3
POSTS = 5000  # persona paper, Sec. 3.2.2
_SHORTEST_HISTORY = 3
_FEWEST_USES = 20  # posts with the feature
_FEWEST_USERS = 3  # the jackknife cannot leave out the only author who has it


@dataclass(frozen=True)
class Sample:
    """Category rates, per `PER[measure]` posts or words, of equally large pieces of writing."""

    measure: Measure
    unit: Literal["authors", "batches"]
    size: int  # posts or words from each
    linked: bool  # every style has the same authors, in the same order
    rates: Mapping[str, pd.DataFrame]  # style -> (author, category)
    notices: tuple[str, ...]


class Regression(NamedTuple):
    coefficients: list[dict[str, Any]]
    fits: list[dict[str, Any]]
    notices: list[str]


class Fit(NamedTuple):
    """Arrays are (predictor, response), but for the R², which is (response,)."""

    coefficients: Floats
    margins: Floats  # half the width of a 95% interval
    p_values: Floats
    held_out_r2: Floats  # each author's posts predicted from the other authors'


def analyse(
    dataset: Dataset, dictionary: Dictionary | None = None, seed: int = 0
) -> dict[str, Any]:
    """Reproduce the persona paper's Tables 1 to 3 on a corpus's training posts.

    Each table is a list of rows that `pandas.DataFrame` takes. None holds a post or an author.
    `samples` has a row for each measure ("posts" or "words") and style, `differences` for each
    measure, pair of styles and category, and `emoticons` for each style. `coefficients` has one
    for each style, history ("own" or "shuffled"), response and predictor, and `fits` for each
    response. Holm's correction covers one measure or one regression. Intervals are uncorrected.
    """
    dictionary = dictionary or load_dictionary()
    samples = [sample_rates(dataset, dictionary, measure, seed) for measure in PER]
    styles = dataset.styles if dataset.has_authors else ()
    regressions = [history_regression(dataset, dictionary, style, seed) for style in styles]
    coverage = _coverage(dataset, dictionary)
    notices = [*dictionary.notices]
    if coverage < _LOW_COVERAGE:
        notices.append(
            f"{dictionary.name} matches {coverage:.1%} of the words: is it for this language?"
        )
    notices += [notice for sample in samples for notice in sample.notices]
    notices += [notice for regression in regressions for notice in regression.notices]
    if not dataset.has_authors:
        notices.append("the corpus has no authors, so the history regression is skipped")
    terms = json.dumps(dictionary.terms, sort_keys=True).encode()
    document = {
        "format": FORMAT,
        "corpus": dataset.name,
        "fingerprint": dataset.fingerprint,
        "generated": dataset.generated,
        "seed": seed,
        "dictionary": {
            "name": dictionary.name,
            "fingerprint": hashlib.sha256(terms).hexdigest()[:16],
            "terms": len(dictionary.terms),
            "coverage": coverage,
        },
        "notices": list(dict.fromkeys(notices)),
        "samples": [
            {
                "measure": sample.measure,
                "style": style,
                "unit": sample.unit,
                "n": len(rates),
                "size": sample.size,
                "per": PER[sample.measure],
                "linked": sample.linked,
            }
            for sample in samples
            for style, rates in sample.rates.items()
        ],
        "differences": [row for sample in samples for row in platform_differences(sample, seed)],
        "emoticons": emoticon_use(dataset),
        "coefficients": [row for regression in regressions for row in regression.coefficients],
        "fits": [row for regression in regressions for row in regression.fits],
    }
    text = json.dumps(document, allow_nan=False)
    return json.loads(text, parse_float=lambda number: float(f"{float(number):.{_DIGITS}g}"))


def paper_differences() -> pd.DataFrame:
    """Table 1, with our correction applied to its p-values as printed (to four decimals)."""
    columns = ["douban_mean", "douban_sd", "weibo_mean", "weibo_sd", "p"]
    table = pd.DataFrame.from_dict(_paper_table("table_1"), "index", columns=columns)
    return table.rename_axis("category").assign(p_holm=holm(table["p"]))


def paper_coefficients() -> pd.DataFrame:
    """Tables 2 and 3. The paper does not say which axis is the new post: we take the rows.

    `significant` is its own uncorrected p < 0.05.
    """
    return pd.DataFrame(
        {
            "style": style,
            "history": "own",
            "response": response,
            "predictor": predictor,
            "coefficient": float(cell.rstrip("*")),
            "significant": cell.endswith("*"),
        }
        for style, table in _paper_table("tables_2_and_3").items()
        for response, line in zip(FEATURES, table.strip().splitlines(), strict=True)
        for predictor, cell in zip(FEATURES, line.split(), strict=True)
    )


def _paper_table(name: str) -> dict[str, Any]:
    return tomllib.loads((files(__package__) / "persona_paper.toml").read_text("utf-8"))[name]


def _coverage(dataset: Dataset, dictionary: Dictionary) -> float:
    """Matches per word, in evenly spaced posts."""
    posts = dataset.train[:: max(1, len(dataset.train) // _COVERAGE_POSTS)]
    matches = sum(bool(weights) for post in posts for _, weights in dictionary.matches(post.tokens))
    return matches / max(1, sum(is_word(token) for post in posts for token in post.tokens))


def sample_rates(
    dataset: Dataset, dictionary: Dictionary, measure: Measure = "posts", seed: int = 0
) -> Sample:
    """Draw up to 100 authors a style and count categories in their latest posts or words.

    Everyone gives the same amount. A smaller sample has noisier rates and more zeros, which a KS
    test would report as a difference between platforms.

    Where the styles have different authors, each has its own sample, so a difference may lie in who
    writes there. With under 8 authors in a style, random batches of posts replace authors.
    """
    rng, notices = random.Random(seed), []
    is_emoticon = emoticon_test(dataset.segmentation)
    counts_as_word = cache(lambda token: is_word(token) and not is_emoticon(token))

    def length(tokens: Tokens) -> int:
        return 1 if measure == "posts" else sum(map(counts_as_word, tokens))

    timelines = _by_author(dataset)
    by_author = min(map(len, timelines.values())) >= FEWEST_AUTHORS
    if not by_author:
        timelines = _by_batch(dataset, rng)
        notices.append(
            f"a style has fewer than {FEWEST_AUTHORS} authors with {_FEWEST_POSTS} posts, so "
            "random batches of posts stand in for authors: findings describe these posts alone"
        )
    size, eligible = _common_size(timelines, length, SIZES[measure])
    shared = sorted(set.intersection(*map(set, eligible.values()))) if by_author else []
    linked = len(shared) >= max(FEWEST_AUTHORS, min(AUTHORS, *map(len, eligible.values())) / 2)
    if linked:
        chosen = dict.fromkeys(dataset.styles, _draw_authors(shared, rng))
    else:
        chosen = {style: _draw_authors(authors, rng) for style, authors in eligible.items()}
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


def _by_batch(dataset: Dataset, rng: random.Random) -> Timelines:
    timelines: Timelines = {}
    for style in dataset.styles:
        posts: list[Tokens] = [post.tokens for post in dataset.train if post.style == style]
        rng.shuffle(posts)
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


def _draw_authors(authors: list[str], rng: random.Random) -> list[str]:
    return rng.sample(authors, min(AUTHORS, len(authors)))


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


def platform_differences(sample: Sample, seed: int = 0) -> list[dict[str, Any]]:
    """A two-sample KS test per category and pair of styles, all corrected as one family.

    `delta` is Cliff's, and is positive where the first style has more. The test is conservative
    where counts tie, or where both styles have the same authors.

    This is the persona paper's Table 1.
    """
    rng = np.random.default_rng(seed)
    rows: list[dict[str, Any]] = []
    for first, second in combinations(sample.rates, 2):
        for category in sample.rates[first]:
            ones, others = (sample.rates[style][category].to_numpy() for style in (first, second))
            with warnings.catch_warnings():
                # SciPy says so when it falls back from the exact p-value to the asymptotic one.
                warnings.simplefilter("ignore", RuntimeWarning)
                test = scipy.stats.ks_2samp(ones, others)
            delta, low, high = cliffs_delta(ones, others, paired=sample.linked, rng=rng)
            rows.append(
                {
                    "measure": sample.measure,
                    "category": category,
                    "first": first,
                    "second": second,
                    "first_mean": ones.mean(),
                    "first_sd": ones.std(ddof=min(1, len(ones) - 1)),
                    "second_mean": others.mean(),
                    "second_sd": others.std(ddof=min(1, len(others) - 1)),
                    "delta": delta,
                    "low": low,
                    "high": high,
                    "ks": test.statistic,
                    "p": test.pvalue,
                }
            )
    for row, adjusted in zip(rows, holm([row["p"] for row in rows]), strict=True):
        row.update(p_holm=adjusted, differs=bool(adjusted < LEVEL))
    return rows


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
    first: Floats, second: Floats, *, paired: bool, rng: np.random.Generator
) -> tuple[float, float, float]:
    """P(first > second) - P(first < second), and the ends of its 95% bootstrap interval.

    `paired` resamples the two together, for the same authors in the same order.
    """

    def resampled(size: int) -> Floats:
        return rng.multinomial(size, np.full(size, 1 / size), _RESAMPLES) / size

    signs = np.sign(first[:, None] - second[None, :])
    rows = resampled(len(first))
    columns = rows if paired else resampled(len(second))
    low, high = np.quantile(((rows @ signs) * columns).sum(axis=1), [LEVEL / 2, 1 - LEVEL / 2])
    return float(signs.mean()), float(low), float(high)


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
                    if count >= _FEWEST_REPEATS
                },
            }
        )
    return rows


def history_regression(
    dataset: Dataset, dictionary: Dictionary, style: str, seed: int = 0
) -> Regression:
    """Fit each feature of a new post on all the history means, in standard deviations.

    The `shuffled` control gives every post the history of another author's post.

    These are the persona paper's Tables 2 and 3. A style with under 8 authors has no regression. A
    feature in under 20 sampled posts, or from under 3 authors, is left out with a notice.
    """
    pairs = _posts_with_history(dataset, style, random.Random(seed))
    authors = np.array([post.user for post, _ in pairs])
    if len(set(authors)) < FEWEST_AUTHORS:
        reason = f"it needs {FEWEST_AUTHORS} authors with over {_SHORTEST_HISTORY} posts"
        return Regression([], [], [f"the {style} history regression is skipped: {reason}"])
    notices = []
    if len(pairs) < POSTS:
        notices.append(f"the {style} regression shrinks from {POSTS:,} posts to {len(pairs):,}")
    names, new, past = _features(pairs, dictionary)
    usable = np.array(
        [_is_usable(new[:, column], past[:, column], authors) for column in range(len(names))]
    )
    if not usable.all():
        rare = ", ".join(names[~usable])
        notices.append(f"the {style} regression leaves out what is too rare there: {rare}")
    result = Regression([], [], notices)
    if not usable.any():
        return result
    new, past = scipy.stats.zscore(new[:, usable]), scipy.stats.zscore(past[:, usable])
    shuffled = _other_authors(authors, np.random.default_rng(seed))
    for history, predictors in (("own", past), ("shuffled", past[shuffled])):
        fit = clustered_fit(predictors, new, authors)
        label = {"style": style, "history": history}
        result.coefficients.extend(label | row for row in _cells(fit, names[usable].tolist()))
        sizes = {"posts": len(pairs), "authors": len(set(authors))}
        result.fits.extend(
            {**label, "response": name, "held_out_r2": r2, **sizes}
            for name, r2 in zip(names[usable].tolist(), fit.held_out_r2, strict=True)
        )
    return result


def clustered_fit(predictors: Floats, responses: Floats, authors: ArrayLike) -> Fit:
    """Least squares with an intercept, and jackknife errors that leave out one author at a time.

    An author's posts are not independent, so the usual errors would be several times too small.
    The jackknife (CR3) also stays accurate with a few dozen authors, unlike the sandwich estimator.
    Where two rare features never occur together it is below the usual error, which is then used.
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
        margins=scipy.stats.t.ppf(1 - LEVEL / 2, freedom) * errors,
        p_values=2 * scipy.stats.t.sf(scores, freedom),
        held_out_r2=np.asarray(1 - missed / spread),
    )


def _posts_with_history(
    dataset: Dataset, style: str, rng: random.Random
) -> list[tuple[Example, Sequence[Example]]]:
    posts = [post for post in dataset.train if post.style == style]
    rng.shuffle(posts)
    pairs: list[tuple[Example, Sequence[Example]]] = []
    for post in posts:
        if post.user is not None and len(pairs) < POSTS:
            history = dataset.histories.of(post.user, style, LONGEST_HISTORY, before=post.start)
            if len(history) >= _SHORTEST_HISTORY:
                pairs.append((post, history))
    return pairs


def _features(
    pairs: Sequence[tuple[Example, Sequence[Example]]], dictionary: Dictionary
) -> tuple[NDArray[np.str_], Floats, Floats]:
    """The features' names, their counts in each new post, and their means in its history."""
    features = regression_features(dictionary)
    summing = np.array([np.isin(dictionary.categories, parts) for parts in features.values()])
    counts = cache(lambda tokens: summing @ dictionary.count([tokens]))
    new = [counts(post.tokens) for post, _ in pairs]
    past = [np.mean([counts(post.tokens) for post in history], axis=0) for _, history in pairs]
    return np.array(list(features)), np.array(new), np.array(past)


def _is_usable(new: Floats, past: Floats, authors: NDArray[np.str_]) -> bool:
    users = authors[new != 0]
    varies = np.ptp(new) > 0 and np.ptp(past) > 0
    return bool(varies and len(users) >= _FEWEST_USES and len(set(users)) >= _FEWEST_USERS)


def _other_authors(authors: NDArray[np.str_], rng: np.random.Generator) -> NDArray[np.intp]:
    """For each post, the place of a random post by someone else."""
    places = np.empty(len(authors), dtype=np.intp)
    for author in np.unique(authors):
        own = authors == author
        places[own] = rng.choice(np.flatnonzero(~own), own.sum())
    return places


def _cells(fit: Fit, names: Sequence[str]) -> list[dict[str, Any]]:
    adjusted = holm(fit.p_values.ravel()).reshape(fit.p_values.shape)
    return [
        {
            "response": response,
            "predictor": predictor,
            "coefficient": fit.coefficients[row, column],
            "low": fit.coefficients[row, column] - fit.margins[row, column],
            "high": fit.coefficients[row, column] + fit.margins[row, column],
            "p": fit.p_values[row, column],
            "p_holm": adjusted[row, column],
            "significant": bool(adjusted[row, column] < LEVEL),
        }
        for column, response in enumerate(names)
        for row, predictor in enumerate(names)
    ]
