"""Tables 2 and 3: does an author's history predict the next post? (persona paper, Sec. 3.2.2)"""

import random
from collections.abc import Sequence
from functools import cache
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy import stats

from xstyle.analysis.categories import regression_features
from xstyle.analysis.dictionary import Dictionary
from xstyle.analysis.samples import FEWEST_AUTHORS
from xstyle.analysis.statistics import LEVEL, Fit, Floats, clustered_fit, holm
from xstyle.corpus.dataset import Dataset
from xstyle.corpus.examples import Example
from xstyle.corpus.histories import LONGEST_HISTORY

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
