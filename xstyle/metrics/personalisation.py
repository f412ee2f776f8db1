"""Personalisation trials: a test case, its author's history, and decoys from other authors.

Whether a model writes in the voice of the history that it is given.

Toy models that write in nobody's voice, to show what each personalisation metric lets by.
"""

import math
import random
import zlib
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from functools import cache, cached_property
from statistics import fmean
from typing import NamedTuple, Protocol

import numpy as np
from numpy.typing import ArrayLike, NDArray

from xstyle.corpus.dataset import Case, Dataset
from xstyle.corpus.examples import Answer, Example, Histories, Request, Split
from xstyle.metrics.catalogue import METRICS
from xstyle.metrics.classifiers import AUTHORSHIP_RECIPE
from xstyle.metrics.intervals import Floats, Measure, Measures
from xstyle.metrics.judges import Judges
from xstyle.text.tokens import Tokeniser

CANDIDATES = 10  # the persona paper's: the author and nine decoys (Sec. 5.3)
_MOST_CONSIDERED = 300  # authors looked at per case
History = tuple[Example, ...]


class Trial(NamedTuple):
    """Equally long histories in the case's target style. The first is in the case's own voice."""

    case: Case
    authors: tuple[str, ...]
    histories: tuple[History, ...]
    real_post: str | None  # something the author really wrote in the target style

    @property
    def has_gold(self) -> bool:
        """Whether the source's own author stands among nine decoys, as UMA needs."""
        return self.case.voice == self.case.example.user and len(self.authors) == CANDIDATES

    @property
    def requests(self) -> list[Request]:
        return [self.case._replace(history=history).request for history in self.histories]


def draw_trials(dataset: Dataset, split: Split, limit: int) -> list[Trial]:
    """The same trials for every system: at most `limit`, those with a linked author first."""
    cases = [case for case in dataset.cases(split) if case.history]
    order = random.Random(0).sample(range(len(cases)), len(cases))
    order.sort(key=lambda place: cases[place].voice != cases[place].example.user)
    held_out: dict[tuple[str | None, str], list[Example]] = defaultdict(list)
    for post in getattr(dataset, split):
        held_out[post.user, post.style].append(post)
    trials = (_trial(cases[place], dataset.histories, held_out) for place in sorted(order[:limit]))
    return [trial for trial in trials if len(trial.authors) > 1]


def explain_gaps(dataset: Dataset, trials: Sequence[Trial]) -> str | None:
    """Why some personalisation metrics are left out, if any are."""
    if not dataset.has_authors:
        return "the corpus names no authors, so personalisation is not scored"
    if not trials:
        return (
            f"personalisation is not scored: UMA and MRR rank {CANDIDATES} authors with earlier "
            "posts in a style, `steer` needs two, and this corpus has fewer"
        )
    if all(trial.case.voice != trial.case.example.user for trial in trials):
        return (
            "no author has posts in two styles, so rewrites borrow a voice and no history is the "
            "true one: UMA and MRR are left out, and `steer` still applies"
        )
    if not any(trial.has_gold for trial in trials):
        return (
            f"UMA and MRR rank {CANDIDATES} authors and this corpus has fewer in a style, "
            "so they are left out: `steer` still applies"
        )
    return None


def _trial(
    case: Case, histories: Histories, held_out: dict[tuple[str | None, str], list[Example]]
) -> Trial:
    post, length = case.example, len(case.history)
    moment = post.start if case.voice == post.user else math.inf
    authors = histories.authors(case.target)
    considered = random.Random(f"decoys {post.id}>{case.target}").sample(
        authors, min(len(authors), _MOST_CONSIDERED)
    )
    timely: dict[str, History] = {}
    late: dict[str, History] = {}
    for author in considered:
        if author != case.voice and len(timely) < CANDIDATES - 1:
            history = histories.of(author, case.target, length, before=moment)
            if len(history) == length:
                timely[author] = history
            else:  # their first posts are then the nearest to that moment
                late[author] = histories.of(author, case.target, 10**9)[:length]
    spare = sorted(late.items(), key=lambda entry: -len(entry[1]))
    chosen = [(str(case.voice), case.history), *timely.items(), *spare][:CANDIDATES]
    shortest = min(len(history) for _, history in chosen)
    return Trial(
        case,
        tuple(author for author, _ in chosen),
        tuple(history[-shortest:] for _, history in chosen),
        _real_post(case, held_out[post.user, case.target]),
    )


def _real_post(case: Case, held_out: Sequence[Example]) -> str | None:
    if case.references:
        return case.references[0]
    if not held_out:
        return None
    return min(held_out, key=lambda post: abs(post.start - case.example.start)).text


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
        recipe = f"{AUTHORSHIP_RECIPE}|{self._recipe}"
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
    return Measure.mean(shares, AUTHORSHIP_RECIPE)


class Deaf:
    """Copies the source and never reads the history."""

    def write(self, request: Request) -> str:
        return request.text

    def score(self, request: Request, text: str) -> float:
        return 0.0

    def rewrite(self, requests: Sequence[Request]) -> list[Answer]:
        texts = [self.write(request) for request in requests]
        return list(map(Answer, texts, self.log_likelihood(requests, texts)))

    def log_likelihood(self, requests: Sequence[Request], texts: Sequence[str]) -> list[float]:
        return list(map(self.score, requests, texts))


class Stamper(Deaf):
    """Appends a checksum of the history, and finds only that output likely."""

    def write(self, request: Request) -> str:
        return f"{request.text} {zlib.crc32(ascii(request.history).encode())}"

    def score(self, request: Request, text: str) -> float:
        return 0.0 if text == self.write(request) else -10.0


class Recogniser(Deaf):
    """Copies the source, and is the surer of a text the more words it shares with the history."""

    def __init__(self, tokeniser: Tokeniser) -> None:
        self._words = cache(lambda text: frozenset(tokeniser(text)))

    def score(self, request: Request, text: str) -> float:
        words = self._words(text)
        return -fmean(len(words - self._words(post)) for post in request.history)


class Parrot(Deaf):
    """Answers with the history's latest post, whatever the source says."""

    def write(self, request: Request) -> str:
        return request.history[-1]
