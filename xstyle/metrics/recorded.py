"""The personalisation trials of a system that xstyle cannot call: listed, then answered by others.

A trial has one record for each history. It looks like a case's record, so one loop fills in both.
"""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any

from xstyle.corpus.dataset import Case
from xstyle.corpus.examples import Answer, Request
from xstyle.errors import InputError
from xstyle.metrics.personalisation import Rewriter
from xstyle.metrics.trials import Trial

Record = dict[str, Any]
Numbered = list[tuple[int, Record]]
_SAME_SETTINGS = "give `xstyle score --template --trials` the same corpus, preset and settings"


@dataclass
class Recorded:
    """Stands in for a model, with the answers that it gave. What it did not give is NaN."""

    answers: dict[Request, Answer] = field(default_factory=dict)
    likelihoods: dict[tuple[Request, str], float] = field(default_factory=dict)

    def rewrite(self, requests: Sequence[Request]) -> list[Answer]:
        return [self.answers[request] for request in requests]

    def log_likelihood(self, requests: Sequence[Request], targets: Sequence[str]) -> list[float]:
        pairs = zip(requests, targets, strict=True)
        return [self.likelihoods.get(pair, math.nan) for pair in pairs]

    def scored_texts(self, trial: Trial) -> list[str]:
        """Those that UMA and MRR score under all of a trial's histories."""
        first, second = self.rewrite(trial.requests[:2])
        texts = [trial.real_post, first.text, second.text] if trial.has_gold else []
        return [text for text in dict.fromkeys(texts) if text is not None]


def record_trials(model: Rewriter, trials: Sequence[Trial]) -> Recorded:
    """Ask a model all that the metrics will ask, so that any worker can compute them."""
    requests = list(dict.fromkeys(request for trial in trials for request in trial.requests))
    recorded = Recorded(dict(zip(requests, model.rewrite(requests), strict=True)))
    pairs = {
        (request, text): None
        for trial in trials
        for request, own in zip(trial.requests, recorded.rewrite(trial.requests), strict=True)
        for text in (*recorded.scored_texts(trial), own.text)
        if trial.has_gold
    }
    if pairs:
        asked, texts = zip(*pairs, strict=True)
        recorded.likelihoods = dict(zip(pairs, model.log_likelihood(asked, texts), strict=True))
    return recorded


def case_record(case: Case) -> Record:
    """What names a case, in a file of outputs."""
    return {
        "id": case.example.id,
        "user": case.example.user,
        "source_style": case.example.style,
        "target_style": case.target,
        "source": case.example.text,
    }


def trial_template(trials: Sequence[Trial], likelihoods: bool) -> Iterator[Record]:
    """`trial` 0 has the case's own history. The author's real post shows only if it is to be
    scored, as it may be the reference."""
    for trial in trials:
        for number, request in enumerate(trial.requests):
            record = case_record(trial.case)
            record |= {"trial": number, "history": list(request.history), "output": ""}
            if likelihoods and trial.has_gold:
                real = [] if trial.real_post is None else [trial.real_post]
                record |= {"log_probability": None, "log_likelihoods": dict.fromkeys(real)}
            yield record


def read_trials(where: object, records: Numbered, trials: Sequence[Trial]) -> Recorded:
    """Match records to trials by `id`, `target_style` and `trial`. Those of others are ignored."""
    given: dict[tuple[str, str, str], tuple[int, Record]] = {}
    for number, record in records:
        turn = str(record["trial"]).removesuffix(".0")  # as pandas writes a column with gaps
        key = str(record.get("id")), str(record.get("target_style")), turn
        if key in given:
            raise InputError(f"{where}, line {number} repeats line {given[key][0]}: remove one")
        given[key] = number, record
    recorded, lines = Recorded(), {}
    for trial in trials:
        post, target = trial.case.example.id, trial.case.target
        for place, request in enumerate(trial.requests):
            if (key := (post, target, str(place))) not in given:
                raise InputError(
                    f"{where} has trials, but not trial {place} of id {post} to {target}: keep "
                    f"every record's `id`, `target_style` and `trial`, and {_SAME_SETTINGS}"
                )
            lines[request], record = given[key]
            _enter(recorded, request, record, f"{where}, line {lines[request]}")
    for trial in trials:
        _require_all_or_none(where, recorded, trial, lines)
    return recorded


def _enter(recorded: Recorded, request: Request, record: Record, where: str) -> None:
    if record.get("history", list(request.history)) != list(request.history):
        raise InputError(
            f"{where} has another `history` than its trial: keep that, and {_SAME_SETTINGS}"
        )
    others = record.get("log_likelihoods") or {}
    if not isinstance(others, dict):
        raise InputError(f"{where}: give `log_likelihoods` as an object, from text to number")
    own = log_probability(record.get("log_probability"), where)
    recorded.answers[request] = Answer(record["output"], own)
    for text, value in others.items():
        recorded.likelihoods[request, text] = log_probability(value, where)


def log_probability(value: Any, where: str) -> float:
    """NaN for None. A positive number is a loss or a probability, which would reverse the ranks
    or tie them."""
    try:
        number = math.nan if value is None else float(value)
    except (TypeError, ValueError):
        number = math.inf
    if number > 1e-6:
        raise InputError(
            f"{where}: {value!r:.40} is no log-probability: give the sum of the tokens' natural "
            "logarithms, which is 0 or less"
        )
    return number


def _require_all_or_none(
    where: object, recorded: Recorded, trial: Trial, lines: dict[Request, int]
) -> None:
    """A history without a score would rank last, which would flatter the author's."""
    requests = trial.requests
    columns = [[answer.log_probability for answer in recorded.rewrite(requests)]] * trial.has_gold
    columns += [
        recorded.log_likelihood(requests, [text] * len(requests))
        for text in recorded.scored_texts(trial)
    ]
    for column in columns:
        gaps = [at for at, value in enumerate(column) if math.isnan(value)]
        if 0 < len(gaps) < len(column):
            raise InputError(
                f"{where}, line {lines[requests[gaps[0]]]} lacks a log-probability that others of "
                "its trial have: give it under all of a trial's histories, or under none"
            )
