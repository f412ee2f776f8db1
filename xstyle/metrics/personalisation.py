"""Whether a model writes in the voice of the history that it is given."""

import random
from collections.abc import Callable, Iterable, Sequence
from functools import cached_property
from typing import Protocol

import numpy as np
from numpy.typing import ArrayLike, NDArray

from xstyle.corpus.dataset import Dataset
from xstyle.corpus.examples import Answer, Example, Request
from xstyle.metrics import authorship
from xstyle.metrics.catalogue import METRICS
from xstyle.metrics.intervals import Floats, Measure
from xstyle.metrics.judges import Judges
from xstyle.metrics.trials import CANDIDATES, Trial

Measures = dict[str, Measure]


class Rewriter(Protocol):
    """All that the personalisation metrics ask of a model."""

    def rewrite(self, requests: Sequence[Request]) -> list[Answer]: ...

    def log_likelihood(
        self, requests: Sequence[Request], targets: Sequence[str]
    ) -> list[float]: ...


def rank_credit(scores: ArrayLike) -> tuple[float, float]:
    """UMA and MRR for the first of some log-probabilities, as if ties were broken by lot."""
    values = np.nan_to_num(np.asarray(scores, dtype=np.float64), nan=-np.inf, neginf=-np.inf)
    tied = _ties(values, values[0])
    above, ties = int(((values > values[0]) & ~tied).sum()), int(tied.sum())
    first = 0.0 if above else 1 / ties
    return first, sum(1 / (above + place) for place in range(1, ties + 1)) / ties


def preference(one: Floats, other: Floats) -> Floats:
    """1 where the first score is higher, 0 where it is lower, and one half for a tie."""
    return np.where(_ties(one, other), 0.5, one > other)


def _ties(one: Floats, other: ArrayLike) -> NDArray[np.bool_]:
    # The same sum differs in its last digits from one padded batch to another.
    return np.isclose(one, other, rtol=1e-6, atol=1e-4)


class Voices:
    """One model's rewrites of each trial under each history, decoded once for all metrics."""

    def __init__(
        self, dataset: Dataset, judges: Judges, trials: Sequence[Trial], model: Rewriter
    ) -> None:
        self._tokeniser, self._judges = dataset.tokeniser, judges
        self._trials, self._model = trials, model
        self._recipe = f"trials:{len(trials)}|decoys:{CANDIDATES - 1}|ties:shared"

    def measures(self, names: Iterable[str]) -> Measures:
        """Those of the named metrics that need a model."""
        wanted = list(names)
        found: Measures = {}
        families = {METRICS[name].family for name in wanted}
        if "literal" in families:
            scores = [[answer.log_probability for answer in some] for some in self._answers]
            found |= self._ranked("", "own-rewrites", scores)
        if "real" in families:
            real = self._rescored(lambda place: self._trials[place].real_post)
            found |= self._ranked("_real", "reference-or-held-out-post", real)
        if {"uma_single", "mrr_single"}.intersection(wanted):
            single = self._rescored(lambda place: self._answers[place][0].text)
            found |= self._ranked("_single", "one-rewrite", single)
        if {"uma_single_control", "mrr_single_control"}.intersection(wanted):
            control = self._rescored(lambda place: self._answers[place][1].text)
            decoy_first = [[*scores[1:], *scores[:1]] for scores in control]
            found |= self._ranked("_single_control", "one-decoy-rewrite", decoy_first)
        if "steer" in families:
            found |= self._steer()
        return {name: found[name] for name in wanted if name in found}

    @cached_property
    def _answers(self) -> list[list[Answer]]:
        requests = [request for trial in self._trials for request in trial.requests]
        answers = iter(self._model.rewrite(requests))
        return [[next(answers) for _ in trial.authors] for trial in self._trials]

    def _rescored(self, text_of: Callable[[int], str | None]) -> list[list[float]]:
        """One text per trial under each of its histories; no scores where it does not apply."""
        texts = [text_of(at) if trial.has_gold else None for at, trial in enumerate(self._trials)]
        asked = [
            (request, text)
            for trial, text in zip(self._trials, texts, strict=True)
            if text is not None
            for request in trial.requests
        ]
        requests, targets = [request for request, _ in asked], [text for _, text in asked]
        scores = iter(self._model.log_likelihood(requests, targets) if asked else ())
        return [[] if text is None else [next(scores) for _ in range(CANDIDATES)] for text in texts]

    def _ranked(self, suffix: str, scored: str, scores: Sequence[Sequence[float]]) -> Measures:
        credits = [
            rank_credit(some) if trial.has_gold and some else (np.nan, np.nan)
            for trial, some in zip(self._trials, scores, strict=True)
        ]
        uma, mrr = np.array(credits).T
        recipe = f"scored:{scored}|{self._recipe}"
        return {
            f"uma{suffix}": Measure.mean(uma, recipe),
            f"mrr{suffix}": Measure.mean(mrr, recipe),
        }

    def _steer(self) -> Measures:
        """Every history takes its turn as the given one, so the source's author gains nothing
        from the source: a model that ignores history scores exactly one half."""
        judge = self._judges.authorship
        single, paired = [], []
        for trial, answers in zip(self._trials, self._answers, strict=True):
            judged = {
                text: judge.scores(self._tokeniser(text), trial.case.target, trial.authors)
                for text in {answer.text for answer in answers}
            }
            scores = np.array([judged[answer.text] for answer in answers])  # (rewrites, authors)
            own = scores.diagonal()[:, None]
            others = ~np.eye(len(scores), dtype=bool)
            single.append(preference(own, scores)[others].mean())
            paired.append(preference(own + own.T, scores + scores.T)[others].mean())
        recipe = f"{authorship.RECIPE}|{self._recipe}"
        return {"steer": Measure.mean(single, recipe), "steer_paired": Measure.mean(paired, recipe)}


def real_authorship(dataset: Dataset, judges: Judges, posts: Sequence[Example]) -> Measure:
    """How often the judge of `steer` prefers a real post's author to a decoy."""
    shares = np.full(len(posts), np.nan)
    for place, post in enumerate(posts):
        writers = dataset.histories.authors(post.style)
        if post.user and len(writers) > 1 and dataset.histories.has(post.user, post.style):
            drawn = random.Random(post.id).sample(writers, min(len(writers), CANDIDATES))
            decoys = [writer for writer in drawn if writer != post.user]
            scores = judges.authorship.scores(post.tokens, post.style, [post.user, *decoys])
            shares[place] = preference(scores[:1], scores[1:]).mean()
    return Measure.mean(shares, authorship.RECIPE)
