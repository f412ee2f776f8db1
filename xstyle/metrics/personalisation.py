"""Whether a model writes in the voice of the history that it is given."""

import random
from collections.abc import Iterable, Mapping, Sequence
from functools import cached_property
from typing import Protocol

import numpy as np
from numpy.typing import ArrayLike, NDArray

from xstyle.corpus.dataset import Dataset
from xstyle.corpus.examples import Answer, Example, Request
from xstyle.metrics import authorship
from xstyle.metrics.catalogue import METRICS
from xstyle.metrics.intervals import Floats, Measure, Measures
from xstyle.metrics.judges import Judges
from xstyle.metrics.trials import CANDIDATES, Trial

# The readings that score one text under all ten histories, and that text's name in a signature.
_RESCORED = {
    "_real": "reference-or-held-out-post",
    "_single": "one-rewrite",
    "_single_control": "one-decoy-rewrite",
}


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


def _are_known(scores: Sequence[float]) -> bool:
    """A system that gives no likelihoods gets no UMA or MRR, which is not the same as chance."""
    return not np.isnan(scores).any()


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
            found |= self._ranked("", "own-rewrites", self._own_scores())
        suffixes = [end for end in _RESCORED if {f"uma{end}", f"mrr{end}"}.intersection(wanted)]
        rescored = self._rescored({suffix: self._texts(suffix) for suffix in suffixes})
        for suffix, scores in rescored.items():
            if suffix == "_single_control":  # the first decoy stands in the author's place
                scores = [[*some[1:], *some[:1]] for some in scores]
            found |= self._ranked(suffix, _RESCORED[suffix], scores)
        if "steer" in families:
            found |= self._steer()
        return {name: found[name] for name in wanted if name in found}

    @cached_property
    def _answers(self) -> list[list[Answer]]:
        requests = [request for trial in self._trials for request in trial.requests]
        answers = iter(self._model.rewrite(requests))
        return [[next(answers) for _ in trial.authors] for trial in self._trials]

    def _own_scores(self) -> list[list[float]]:
        """Each rewrite's log-probability. A model that gives none while writing is asked."""
        scores = [[answer.log_probability for answer in some] for some in self._answers]
        for at, (trial, answers) in enumerate(zip(self._trials, self._answers, strict=True)):
            if trial.has_gold and np.isnan(scores[at]).all():
                scores[at] = self._model.log_likelihood(trial.requests, [a.text for a in answers])
        return scores

    def _texts(self, suffix: str) -> Sequence[str | None]:
        if suffix == "_real":
            return [trial.real_post for trial in self._trials]
        return [answers[0 if suffix == "_single" else 1].text for answers in self._answers]

    def _rescored(self, texts: Mapping[str, Sequence[str | None]]) -> dict[str, list[list[float]]]:
        """Each reading's text for a trial under its ten histories; no scores where it has none.

        Reading histories is most of a model's work. So all is asked at once, and in order of
        style and time, which puts the requests that share history posts in the same batch.
        """
        cases = [trial.case for trial in self._trials]
        order = sorted(
            range(len(cases)), key=lambda at: (cases[at].target, cases[at].example.start)
        )
        asked = [
            (at, text)
            for at in order
            if self._trials[at].has_gold
            for text in dict.fromkeys(column[at] for column in texts.values())
            if text is not None
        ]
        requests = [request for at, _ in asked for request in self._trials[at].requests]
        targets = [text for _, text in asked for _ in range(CANDIDATES)]
        scores = iter(self._model.log_likelihood(requests, targets) if asked else ())
        found: dict[tuple[int, str | None], list[float]] = {
            pair: [next(scores) for _ in range(CANDIDATES)] for pair in asked
        }
        return {
            name: [found.get(pair, []) for pair in enumerate(column)]
            for name, column in texts.items()
        }

    def _ranked(self, suffix: str, scored: str, scores: Sequence[Sequence[float]]) -> Measures:
        credits = [
            rank_credit(some) if trial.has_gold and some and _are_known(some) else (np.nan, np.nan)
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
