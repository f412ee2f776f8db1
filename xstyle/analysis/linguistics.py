"""Table 1: which word categories differ between platforms (persona paper, Sec. 3.2.1).

Tables 2 and 3: does an author's history predict the next post? (persona paper, Sec. 3.2.2)

The whole analysis as one JSON document.

The persona paper's own figures (Tables 1 to 3), measured with LIWC on its private posts.
"""

import hashlib
import json
import random
import warnings
from collections.abc import Sequence
from functools import cache
from itertools import combinations
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from scipy import stats

from xstyle.analysis.dictionary import (
    CATEGORIES,
    FEATURES,
    Dictionary,
    load_dictionary,
    regression_features,
)
from xstyle.analysis.samples import (
    FEWEST_AUTHORS,
    LEVEL,
    PER,
    Fit,
    Floats,
    Sample,
    cliffs_delta,
    clustered_fit,
    emoticon_use,
    holm,
    sample_rates,
)
from xstyle.corpus.dataset import Dataset
from xstyle.corpus.examples import Example
from xstyle.settings import LONGEST_HISTORY
from xstyle.text.tokens import is_word


def platform_differences(sample: Sample, seed: int = 0) -> list[dict[str, Any]]:
    """A two-sample KS test per category and pair of styles, all corrected as one family.

    `delta` is Cliff's, and is positive where the first style has more.
    """
    chance = np.random.default_rng(seed)
    rows: list[dict[str, Any]] = []
    for first, second in combinations(sample.rates, 2):
        for category in sample.rates[first]:
            ones, others = (sample.rates[style][category].to_numpy() for style in (first, second))
            with warnings.catch_warnings():
                # SciPy says so when it falls back from the exact p-value to the asymptotic one.
                warnings.simplefilter("ignore", RuntimeWarning)
                test = stats.ks_2samp(ones, others)
            delta, low, high = cliffs_delta(ones, others, paired=sample.linked, chance=chance)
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


POSTS = 5000  # persona paper, Sec. 3.2.2
_SHORTEST_HISTORY = 3
_FEWEST_USES = 20  # posts with the feature
_FEWEST_USERS = 3  # the jackknife cannot leave out the only author who has it


class Regression(NamedTuple):
    coefficients: list[dict[str, Any]]
    fits: list[dict[str, Any]]
    notices: list[str]


def history_regression(
    dataset: Dataset, dictionary: Dictionary, style: str, seed: int = 0
) -> Regression:
    """Fit each feature of a new post on all the history means, in standard deviations.

    The `shuffled` control gives every post the history of another author's post.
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
    new, past = stats.zscore(new[:, usable]), stats.zscore(past[:, usable])
    strangers = _other_authors(authors, np.random.default_rng(seed))
    for history, predictors in (("own", past), ("shuffled", past[strangers])):
        fit = clustered_fit(predictors, new, authors)
        label = {"style": style, "history": history}
        result.coefficients.extend(label | row for row in _cells(fit, names[usable].tolist()))
        sizes = {"posts": len(pairs), "authors": len(set(authors))}
        result.fits.extend(
            {**label, "response": name, "held_out_r2": r2, **sizes}
            for name, r2 in zip(names[usable].tolist(), fit.held_out_r2, strict=True)
        )
    return result


def _posts_with_history(
    dataset: Dataset, style: str, chance: random.Random
) -> list[tuple[Example, Sequence[Example]]]:
    posts = [post for post in dataset.train if post.style == style]
    chance.shuffle(posts)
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


def _other_authors(authors: NDArray[np.str_], chance: np.random.Generator) -> NDArray[np.intp]:
    """For each post, the place of a random post by someone else."""
    places = np.empty(len(authors), dtype=np.intp)
    for author in np.unique(authors):
        own = authors == author
        places[own] = chance.choice(np.flatnonzero(~own), own.sum())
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


FORMAT = 1
_COVERAGE_POSTS = 2000
_LOW_COVERAGE = 0.01
_DIGITS = 4  # significant ones: the rest would differ between machines


def analyse(
    dataset: Dataset, dictionary: Dictionary | None = None, seed: int = 0
) -> dict[str, Any]:
    """Reproduce the persona paper's Tables 1 to 3 on a corpus's training posts.

    Each table is a list of rows that `pandas.DataFrame` takes. None holds a post or an author.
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


def _coverage(dataset: Dataset, dictionary: Dictionary) -> float:
    """Matches per word, in evenly spaced posts."""
    posts = dataset.train[:: max(1, len(dataset.train) // _COVERAGE_POSTS)]
    matches = sum(bool(weights) for post in posts for _, weights in dictionary.matches(post.tokens))
    return matches / max(1, sum(is_word(token) for post in posts for token in post.tokens))


CLASSIFIER_ACCURACY = 0.80  # "nearly 80%", Sec. 3.2.1

# In the order of CATEGORIES: Douban's mean and SD, Weibo's mean and SD, and the KS p-value.
_TABLE_1 = (
    (66.6, 31.57, 49.24, 28.80, 0.0003),
    (31.1, 17.73, 22.34, 14.26, 0.0018),
    (8.64, 7.34, 7.16, 6.96, 0.0994),
    (5.12, 4.45, 4.01, 3.97, 0.0030),
    (5.14, 5.66, 3.53, 4.77, 0.0006),
    (3.09, 2.64, 2.08, 1.97, 0.0006),
    (10.6, 6.12, 7.88, 5.90, 0.0001),
    (5.8, 4.62, 4.15, 3.48, 0.0001),
    (14, 6.94, 9.82, 5.75, 0.0000),
    (8.45, 5.26, 6.57, 4.52, 0.0030),
    (5.85, 3.61, 4.17, 2.79, 0.0030),
    (65.3, 24.39, 58.59, 23.29, 0.0994),
    (1.34, 1.82, 0.51, 0.72, 0.0000),
    (2.55, 2.64, 2.65, 2.51, 0.0314),
    (18.8, 8.95, 16.73, 9.97, 0.0994),
    (18.5, 10.37, 13.25, 7.67, 0.0018),
    (36.5, 14.95, 37.77, 15.96, 0.6766),
    (16.6, 10.61, 19.49, 14.11, 0.0000),
    (3.64, 2.84, 2.26, 2.09, 0.0000),
    (4.23, 3.24, 2.64, 2.34, 0.0000),
)
# Rows and columns in the order of FEATURES. Stars mark p < 0.05, 0.01 and 0.001.
_TABLES_2_AND_3 = {
    "douban": """
         0.263*** -0.007     0.051     0.150**   0.001     0.018    -0.084     0.004
        -0.011     0.005    -0.023     0.008    -0.009    -0.007     0.021    -0.005
         0.052*   -0.008     0.024     0.012     0.024     0.043     0.035    -0.023
         0.013     0.045*    0.042*    0.065***  0.001    -0.020    -0.014     0.001
         0.053    -0.031    -0.049    -0.006     0.125***  0.009     0.001     0.111***
        -0.015     0.040     0.015    -0.075*   -0.088**   0.028    -0.014    -0.071*
         0.014    -0.017     0.002     0.022     0.052*    0.032     0.069***  0.040
        -0.028     0.020    -0.016    -0.019     0.002    -0.059**  -0.069**   0.063**
    """,
    "weibo": """
        -0.044    -0.041    -0.022     0.094*   -0.094*   -0.037    -0.106*    0.044
         0.052***  0.003     0.034*    0.030     0.025     0.018     0.016     0.030
         0.051*    0.022     0.038    -0.035     0.011    -0.004     0.032    -0.063**
        -0.001     0.038*   -0.005     0.008    -0.053**  -0.054**  -0.052**  -0.043**
         0.052     0.010     0.065*    0.074*    0.105***  0.101***  0.041     0.110**
         0.071     0.080*    0.142*** -0.050     0.051     0.093*    0.027     0.007
        -0.065**  -0.047    -0.070**  -0.001    -0.070**  -0.065**  -0.030    -0.037
        -0.034     0.000    -0.053**  -0.012     0.049*   -0.007     0.006     0.072***
    """,
}


def paper_differences() -> pd.DataFrame:
    """Table 1, with our correction applied to its p-values as printed (to four decimals)."""
    columns = ["douban_mean", "douban_sd", "weibo_mean", "weibo_sd", "p"]
    table = pd.DataFrame(_TABLE_1, pd.Index(list(CATEGORIES), name="category"), columns)
    return table.assign(p_holm=holm(table["p"]))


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
        for style, table in _TABLES_2_AND_3.items()
        for response, line in zip(FEATURES, table.strip().splitlines(), strict=True)
        for predictor, cell in zip(FEATURES, line.split(), strict=True)
    )
