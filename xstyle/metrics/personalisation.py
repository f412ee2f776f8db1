"""Whether a system writes in the style of the author whose history it is given.

A trial is a test case with its author's history and nine decoys: other authors' histories. UMA, MRR
and `steer` compare a model's answers under the ten. `habit_recovery` needs outputs alone, but only
a planted corpus knows the habits. The toy models at the end show what fools each metric.
"""

import math
import random
import unicodedata
import zlib
from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cache, cached_property
from statistics import fmean
from typing import NamedTuple, Protocol

import numpy as np
from numpy.typing import ArrayLike, NDArray

from xstyle.corpus.dataset import Case, Dataset
from xstyle.corpus.examples import Answer, Example, Histories, Request, Split
from xstyle.corpus.planted import language_of, slot_options
from xstyle.metrics.catalogue import Floats, Measure, Measures, MetricInput, Rewrites
from xstyle.metrics.classifiers import AUTHORSHIP_SIGNATURE
from xstyle.metrics.judges import Judges
from xstyle.text.tokens import HAN, Tokeniser

History = tuple[Example, ...]

CANDIDATES = 10  # the persona paper's: the author and nine decoys (Sec. 5.3)
_MOST_CONSIDERED = 300  # authors looked at per case
# For each variant of UMA and MRR that scores one text under all ten histories: the suffix of its
# name, and what a signature calls that text.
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


class Trial(NamedTuple):
    """Equally long histories in the case's target style. The first is the case's own."""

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


@dataclass(eq=False)
class TrialAnswers(MetricInput):
    """One model's rewrites of each trial under each history, decoded once for all metrics."""

    trials: Sequence[Trial]  # one for each case
    model: Rewriter
    wanted: Sequence[str]  # the metrics that will be asked for

    @cached_property
    def answers(self) -> list[list[Answer]]:
        requests = [request for trial in self.trials for request in trial.requests]
        answers = iter(self.model.rewrite(requests))
        return [[next(answers) for _ in trial.authors] for trial in self.trials]

    @property
    def signature(self) -> str:
        return f"trials:{len(self.trials)}|decoys:{CANDIDATES - 1}|ties:shared"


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


def rank_rewrites(given: TrialAnswers) -> Measures:
    """`uma` and `mrr`: rank the ten rewrites, each by its probability under its own history."""
    scores = [[answer.log_probability for answer in some] for some in given.answers]
    for at, (trial, answers) in enumerate(zip(given.trials, given.answers, strict=True)):
        if trial.has_gold and np.isnan(scores[at]).all():  # the model gave none while writing
            scores[at] = given.model.log_likelihood(trial.requests, [a.text for a in answers])
    return _ranked(given, "", "own-rewrites", scores)


def rank_histories(given: TrialAnswers) -> Measures:
    """The other variants of UMA and MRR: rank the ten histories by the probability of one text.

    For `uma_real`, that text is the reference, or else the author's held-out post nearest in time.
    """
    texts: dict[str, Sequence[str | None]] = {}
    for suffix in _RESCORED:
        if {f"uma{suffix}", f"mrr{suffix}"}.isdisjoint(given.wanted):
            continue
        if suffix == "_real":
            texts[suffix] = [trial.real_post for trial in given.trials]
        else:
            texts[suffix] = [some[0 if suffix == "_single" else 1].text for some in given.answers]
    found: Measures = {}
    for suffix, scores in _under_each_history(given, texts).items():
        if suffix == "_single_control":  # the first decoy stands in the author's place
            scores = [[*some[1:], *some[:1]] for some in scores]
        found |= _ranked(given, suffix, _RESCORED[suffix], scores)
    return found


def rank_credit(scores: ArrayLike) -> tuple[float, float]:
    """UMA and MRR for the first of some log-probabilities, as if ties were broken at random.

    These are the metrics of the persona paper's Tables 5 to 7.
    """
    values = np.nan_to_num(np.asarray(scores, dtype=np.float64), nan=-np.inf, neginf=-np.inf)
    tied = _ties(values, values[0])
    above, ties = int(((values > values[0]) & ~tied).sum()), int(tied.sum())
    first = 0.0 if above else 1 / ties
    return first, sum(1 / (above + place) for place in range(1, ties + 1)) / ties


def _under_each_history(
    given: TrialAnswers, texts: Mapping[str, Sequence[str | None]]
) -> dict[str, list[list[float]]]:
    """For each variant and trial, the text's ten log-probabilities, or none if it has no text.

    Encoding histories is most of a model's work. So all is asked at once, and in order of
    style and time, which puts the requests that share history posts in the same batch.
    """
    cases = given.cases
    order = sorted(range(len(cases)), key=lambda at: (cases[at].target, cases[at].example.start))
    asked = [
        (at, text)
        for at in order
        if given.trials[at].has_gold
        for text in dict.fromkeys(column[at] for column in texts.values())
        if text is not None
    ]
    requests = [request for at, _ in asked for request in given.trials[at].requests]
    targets = [text for _, text in asked for _ in range(CANDIDATES)]
    scores = iter(given.model.log_likelihood(requests, targets) if asked else ())
    found: dict[tuple[int, str | None], list[float]] = {
        pair: [next(scores) for _ in range(CANDIDATES)] for pair in asked
    }
    return {
        name: [found.get(pair, []) for pair in enumerate(column)] for name, column in texts.items()
    }


def _ranked(
    given: TrialAnswers, suffix: str, scored: str, scores: Sequence[Sequence[float]]
) -> Measures:
    # A system that gives no likelihoods gets no UMA or MRR, which is not the same as chance.
    credits = [
        rank_credit(some)
        if trial.has_gold and some and not np.isnan(some).any()
        else (np.nan, np.nan)
        for trial, some in zip(given.trials, scores, strict=True)
    ]
    uma, mrr = np.array(credits).T
    signature = f"scored:{scored}|{given.signature}"
    return {
        f"uma{suffix}": Measure.mean(uma, signature),
        f"mrr{suffix}": Measure.mean(mrr, signature),
    }


def steer(given: TrialAnswers) -> Measures:
    """How often the authorship classifier prefers the author whose history was given.

    Every history is the given one in turn, so whatever the source reveals of its author cancels
    out. A model that ignores history scores exactly one half.
    """
    judge = given.judges.authorship
    single, paired = [], []
    for trial, answers in zip(given.trials, given.answers, strict=True):
        judged = {
            text: judge.scores(given.dataset.tokeniser(text), trial.case.target, trial.authors)
            for text in {answer.text for answer in answers}
        }
        scores = np.array([judged[answer.text] for answer in answers])  # (rewrites, authors)
        own = scores.diagonal()[:, None]
        others = ~np.eye(len(scores), dtype=bool)
        single.append(_preference(own, scores)[others].mean())
        paired.append(_preference(own + own.T, scores + scores.T)[others].mean())
    signature = f"{AUTHORSHIP_SIGNATURE}|{given.signature}"
    return {
        "steer": Measure.mean(single, signature),
        "steer_paired": Measure.mean(paired, signature),
    }


def real_authorship(dataset: Dataset, judges: Judges, posts: Sequence[Example]) -> Measure:
    """How often the judge of `steer` prefers a real post's author to a decoy."""
    shares = np.full(len(posts), np.nan)
    for place, post in enumerate(posts):
        authors = dataset.histories.authors(post.style)
        if post.user and len(authors) > 1 and dataset.histories.has(post.user, post.style):
            drawn = random.Random(post.id).sample(authors, min(len(authors), CANDIDATES))
            decoys = [author for author in drawn if author != post.user]
            scores = judges.authorship.scores(post.tokens, post.style, [post.user, *decoys])
            shares[place] = _preference(scores[:1], scores[1:]).mean()
    return Measure.mean(shares, AUTHORSHIP_SIGNATURE)


def _preference(one: Floats, other: Floats) -> Floats:
    """1 where the first score is higher, 0 where it is lower, and one half for a tie."""
    return np.where(_ties(one, other), 0.5, one > other)


def _ties(one: Floats, other: ArrayLike) -> NDArray[np.bool_]:
    # The same sum differs in its last digits from one padded batch to another.
    return np.isclose(one, other, rtol=1e-6, atol=1e-4)


def habit_recovery(rewrites: Rewrites) -> Measures:
    if rewrites.dataset.habits is None:
        return {}
    scores = habit_scores(rewrites.dataset, rewrites.cases, rewrites.texts)
    return {"habit_recovery": Measure.mean(scores, "truth:planted")}


def habit_scores(
    dataset: Dataset, cases: Sequence[Case], outputs: Sequence[str]
) -> NDArray[np.float64]:
    """Per case, the share of the reference's slots that the output fills with the same word.

    That word is the author's habit on the target platform, in that context and on that day.
    A slot that also holds a rival option is wrong, so listing every option scores 0.
    """
    scores = np.full(len(cases), np.nan)
    if not dataset.habits:
        return scores
    finder = _OptionFinder(dataset)
    for place, (case, output) in enumerate(zip(cases, outputs, strict=True)):
        if case.references and case.voice == case.example.user:
            expected, found = finder(case.references[0]), finder(output)
            right = [found[slot] == words for slot, words in expected.items() if words]
            scores[place] = np.mean(right) if right else np.nan
    return scores


class _OptionFinder:
    """Find each slot's options in a text, whatever its case, spacing or width of punctuation."""

    def __init__(self, dataset: Dataset) -> None:
        self._tokeniser = dataset.tokeniser
        options = slot_options(language_of(dataset))
        self._forms = {slot: {word: _folded(word) for word in options[slot]} for slot in options}
        self._han = {word for words in options.values() for word in words if HAN.match(word)}

    def __call__(self, text: str) -> dict[str, set[str]]:
        tokens = [_folded(token) for token in self._tokeniser(text)]
        # In a clumsy rewrite jieba may glue an option to its neighbour. No content word holds
        # an option, so Chinese ones are safely found as substrings.
        joined = "".join(tokens)
        present = {*tokens, *(word for word in self._han if word in joined)}
        return {
            slot: {word for word, form in forms.items() if form in present}
            for slot, forms in self._forms.items()
        }


def _folded(token: str) -> str:
    return unicodedata.normalize("NFKC", token)


class CopyModel:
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


class ChecksumModel(CopyModel):
    """Appends a checksum of the history, and finds only that output likely."""

    def write(self, request: Request) -> str:
        return f"{request.text} {zlib.crc32(ascii(request.history).encode())}"

    def score(self, request: Request, text: str) -> float:
        return 0.0 if text == self.write(request) else -10.0


class WordOverlapModel(CopyModel):
    """Copies the source, and finds a text likelier the more words it shares with the history."""

    def __init__(self, tokeniser: Tokeniser) -> None:
        self._words = cache(lambda text: frozenset(tokeniser(text)))

    def score(self, request: Request, text: str) -> float:
        words = self._words(text)
        return -fmean(len(words - self._words(post)) for post in request.history)


class LatestPostModel(CopyModel):
    """Answers with the history's latest post, whatever the source says."""

    def write(self, request: Request) -> str:
        return request.history[-1]
