"""Scoring anyone's outputs on a corpus, without a run: `xstyle.score` and its table.

Outputs may be a file, a list or a function. `Run.add` reads them in the same way.
"""

import inspect
import json
import math
import os
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

from xstyle.corpus.examples import Answer, Request, Split
from xstyle.corpus.sources import Sources, corpus_kind
from xstyle.errors import InputError
from xstyle.metrics.catalogue import (
    ALL,
    BY_DIRECTION,
    COLUMNS,
    METRICS,
    NEED_A_MODEL,
    Row,
    choose_metrics,
    column_name,
    results_document,
)
from xstyle.metrics.evaluator import Difference, Evaluator, left_out_notice
from xstyle.metrics.intervals import case_gap, read_cases
from xstyle.metrics.submissions import (
    Record,
    Submission,
    by_direction,
    case_record,
    from_records,
    log_probability,
    misalignment,
    read_submissions,
    record_trials,
    template,
    tokenise_outputs,
    trial_template,
)
from xstyle.presets import resolve_settings
from xstyle.runs.plan import label, load_dataset
from xstyle.terminal import aligned, progress_bar

if TYPE_CHECKING:
    from pandas import DataFrame

    from xstyle.systems.model import Model


_Rewrite = Callable[[str, str, list[str]], str]  # text, to, history
Likelihood = Callable[[str, str, list[str], str], float]  # the same, and an output
Outputs = str | os.PathLike[str] | Sequence[str] | Sequence[Record] | _Rewrite

_STRENGTHS = (0.1, 0.25, 0.5, 0.75, 1.0)
_STRENGTH_METRICS = ("accuracy", "self_bleu", "ref_bleu_all", "perplexity", "unchanged")
_HEADLINE = (
    *("joint", "meaning", "faithful", "grammar", "stock"),
    *("accuracy", "self_bleu", "ref_bleu", "perplexity", "unchanged"),
)


@dataclass(frozen=True)
class Scores:
    """What `score` found. Printing it gives a table.

    `rows` come best `joint` first. `judges` holds the judges' own scores on real posts, and
    `differences` each later system's paired test against the first. `outputs` has every
    output's own scores, if they were asked for.
    """

    rows: list[Row]
    judges: list[Row]
    differences: dict[str, list[Difference]]
    notices: list[str]
    outputs: list[dict[str, Any]] | None = None

    def __str__(self) -> str:
        """One system in full, or several side by side."""
        systems = _by_system(self.rows)
        several = len(systems) > 1
        table = self._leaderboard(systems) if several else self._details(self.rows)
        shown = [name.split()[0] for name in table[0]] if several else [line[0] for line in table]
        signatures = dict.fromkeys(row.signature for row in self.rows if row.metric in shown)
        lines = aligned(table, right=[place > 0 for place in range(len(table[0]))])
        return "\n".join([*lines, "", "Signatures:", *signatures])

    def to_json(self) -> str:
        differences = {
            name: [difference._asdict() for difference in found]
            for name, found in self.differences.items()
        }
        extras = {"judges": [row.to_record() for row in self.judges], "differences": differences}
        extras |= {} if self.outputs is None else {"outputs": self.outputs}
        return json.dumps({**results_document(self.rows), **extras, "notices": self.notices})

    def to_frame(self) -> "DataFrame":
        from pandas import DataFrame

        return DataFrame(list(map(Row.to_record, self.rows)), columns=COLUMNS).astype(
            {"seed": "Int64"}
        )

    def _details(self, rows: Sequence[Row]) -> list[list[str]]:
        directions = list(dict.fromkeys(row.direction for row in rows if row.direction != ALL))
        values = {(row.metric, row.direction): _number(row.value) for row in rows}
        real = {row.metric: _number(row.value) for row in self.judges if row.direction == ALL}
        title = rows[0].system if rows else "no metric applies"
        table = [[title, ALL, "95% interval", "n", *directions, "real posts"]]
        for row in rows:
            if row.direction == ALL:
                apart = [values.get((row.metric, direction), "-") for direction in directions]
                overall = [_number(row.value), _interval(row), str(row.n)]
                overall = ["-", "-", str(row.n)] if row.metric in BY_DIRECTION else overall
                table.append([row.metric, *overall, *apart, real.get(row.metric, "")])
        return table

    def _leaderboard(self, systems: Mapping[str, Mapping[str, Row]]) -> list[list[str]]:
        present = list(next(iter(systems.values())))
        headline = [name for lead in _HEADLINE for name in present if name.split()[0] == lead]
        metrics = headline or present
        lead = metrics[0]
        table = [["system", lead, "95% interval", "p", *metrics[1:]]]
        for name, rows in {**systems, **_by_system(self.judges)}.items():
            values = [_number(rows[metric].value) if metric in rows else "-" for metric in metrics]
            found = self.differences.get(name, ())
            tests = [test for test in found if column_name(test.metric, test.direction) == lead]
            interval = _interval(rows[lead]) if lead in rows else "-"
            p_value = f"{tests[0].p_value:.3f}" if tests else "-"
            table.append([name, values[0], interval, p_value, *values[1:]])
        return table


def score(
    outputs: Outputs | Mapping[str, Outputs],
    corpus: Sources,
    *,
    preset: str = "laptop",
    settings: Mapping[str, Any] | None = None,
    split: Split = "test",
    metrics: Iterable[str] | None = None,
    each: bool = False,
) -> Scores:
    """Score one system's outputs, or compare several given as `{name: outputs}`.

    Outputs are a JSON Lines file, the prefix of one file per source style, the filled-in records
    of `cases_to_rewrite` or one text for each, or a function `(text, to, history) -> str`. They
    may be tokenised or not. With `each`, the result also has every output's own scores.
    """
    names = choose_metrics(metrics)
    asked = [] if metrics is None else names
    if metrics is not None and not names:
        raise InputError("no metric is named: name one, or leave --metrics out for all")
    evaluator = corpus_evaluator(corpus, preset, settings)
    submissions = _named_submissions(outputs, evaluator, split)
    lacking = [name for name in asked if name in NEED_A_MODEL]
    if lacking and not all(one.trials for one in submissions):
        raise InputError(
            f"{', '.join(lacking)} cannot be computed from outputs without trials, as a model "
            "must rewrite under several histories: see `xstyle score --template --trials`"
        )
    scored = []
    for one in submissions:
        found = evaluator.score(
            one.outputs, system=one.system, seed=one.seed, split=split, metrics=names
        )
        if one.trials:
            found += evaluator.score_personalisation(
                one.trials, system=one.system, seed=one.seed, split=split, metrics=names
            )
        _check_computed(asked, found, evaluator)
        scored.append((one, found))
    scored.sort(key=lambda pair: -_joint(pair[1]))
    differences = {
        label(one.system, one.seed): evaluator.paired_test(
            one.outputs, scored[0][0].outputs, split=split, metrics=names
        )
        + _trial_differences(evaluator, one, scored[0][0], split)
        for one, _ in scored[1:]
    }
    has_trials = any(one.trials for one in submissions)
    judges = evaluator.judge_rows(split, [n for n in names if has_trials or n not in NEED_A_MODEL])
    rows = [row for _, some in scored for row in some]
    notices = [
        *misalignments(evaluator, submissions, split),
        *evaluator.notices,
        *_count_notices(rows),
    ]
    if evaluator.dataset.generated:
        notices.append(f"{evaluator.dataset.name} is generated text, not real posts")
    records = _scores_per_output(evaluator, submissions, split, names) if each else None
    return Scores(rows, judges, differences, notices, records)


def cases_to_rewrite(
    corpus: Sources,
    *,
    preset: str = "laptop",
    settings: Mapping[str, Any] | None = None,
    split: Split = "test",
    trials: bool = False,
    likelihoods: bool = False,
) -> list[Record]:
    """The records of an outputs file for this corpus, each with its history and an empty `output`.

    `trials` adds records with other authors' histories, for `steer`. `likelihoods` adds those with
    places for log-probabilities too, for UMA and MRR.
    """
    evaluator = corpus_evaluator(corpus, preset, settings)
    records = template(evaluator.cases(split))
    if trials or likelihoods:
        if not (drawn := evaluator.trials(split)):
            raise InputError(f"there are no trials, as {evaluator.notices[-1]}: leave out --trials")
        records += trial_template(drawn, likelihoods)
    return records


def corpus_evaluator(
    corpus: Sources, preset: str = "laptop", overrides: Mapping[str, Any] | None = None
) -> Evaluator:
    """The evaluator of `score`, whose judges read every case and not just a sample."""
    overrides = {"eval.read_cases": 0, **(overrides or {})}
    settings = resolve_settings(preset, overrides=overrides, kind=corpus_kind(corpus))
    return Evaluator(load_dataset(corpus, settings.data), settings.eval)


def scores_by_strength(
    model: "Model",
    evaluator: Evaluator,
    split: Split = "dev",
    strengths: Sequence[float] = _STRENGTHS,
    *,
    intervals: bool = False,
) -> "DataFrame":
    """Scores at each strength, and with `intervals` the columns `METRIC low` and `METRIC high`."""
    from pandas import DataFrame

    requests = [case.request for case in evaluator.cases(split)]
    fields = {"": "value"} | ({" low": "low", " high": "high"} if intervals else {})
    table = {}
    for strength in strengths:
        outputs = [answer.text for answer in model.rewrite(requests, strength=strength)]
        rows = evaluator.score(outputs, system=model.system, split=split, metrics=_STRENGTH_METRICS)
        table[strength] = {
            column_name(row.metric, row.direction) + suffix: getattr(row, field)
            for suffix, field in fields.items()
            for row in rows
            if row.is_compared
        }
    return DataFrame.from_dict(table, "index").rename_axis("strength")


def submissions_of(
    outputs: Outputs, evaluator: Evaluator, split: Split, log_likelihood: Likelihood | None = None
) -> list[Submission]:
    """One system's outputs, for each of its seeds. A function is called for them."""
    cases, trials = evaluator.cases(split), partial(evaluator.trials, split)
    if isinstance(outputs, str | os.PathLike):
        return read_submissions(Path(outputs).expanduser(), cases, trials)
    if callable(outputs):
        model = _FunctionModel(outputs, log_likelihood)
        texts = [answer.text for answer in model.rewrite([case.request for case in cases])]
        recorded = record_trials(model, trials())
        return [Submission("outputs", None, texts, range(len(texts)), recorded)]
    if not isinstance(outputs, Iterable) or hasattr(outputs, "columns"):
        raise InputError(
            f"a {type(outputs).__name__} gives no outputs: give a file, a list of texts or of "
            "records, or a function (text, to, history) -> str"
        )
    listed: list[Any] = list(outputs)
    if listed and all(isinstance(record, dict) for record in listed):
        return from_records(Path("outputs"), enumerate(listed, 1), cases, trials)
    if not all(isinstance(text, str) for text in listed):
        raise InputError('an output is not text: give strings, with "" for an empty output')
    if len(listed) != len(cases):
        raise InputError(
            f"there are {len(listed)} outputs for {len(cases)} cases: give one output for each, "
            "in their order"
        )
    return [Submission("outputs", None, listed, range(len(listed)))]


def misalignments(
    evaluator: Evaluator, submissions: Sequence[Submission], split: Split
) -> Iterator[str]:
    """Warnings of outputs that look shuffled, or that are of other posts."""
    cases = evaluator.cases(split)
    texts = [case.example.text for case in cases]
    for one in submissions:
        tokens, _ = tokenise_outputs(one.outputs, texts, evaluator.dataset.tokeniser)
        for (source, target), places in by_direction(cases).items():
            sources = [cases[place].example.tokens for place in places]
            if warning := misalignment([tokens[place] for place in places], sources):
                yield f"warning: {label(one.system, one.seed)}, {source}>{target}: {warning}"


class _FunctionModel:
    """Gives a user's function the interface of a model. The function gets each request once."""

    def __init__(self, rewrite: _Rewrite, log_likelihood: Likelihood | None) -> None:
        self._rewrite, self._log_likelihood = rewrite, log_likelihood
        self._answers: dict[Request, Answer] = {}
        _check_arguments(rewrite, "text", "to", "history")
        if log_likelihood:
            _check_arguments(log_likelihood, "text", "to", "history", "output")

    def rewrite(self, requests: Sequence[Request]) -> list[Answer]:
        new = [request for request in dict.fromkeys(requests) if request not in self._answers]
        for request in progress_bar(new, "rewriting", delay=2):
            text = self._rewrite(request.text, request.target, list(request.history))
            if not isinstance(text, str):
                raise InputError(
                    f"the function returned {text!r:.40} for {request.text!r:.60}: return a "
                    'string, or "" where there is no output'
                )
            self._answers[request] = Answer(str(text), math.nan)
        return [self._answers[request] for request in requests]

    def log_likelihood(self, requests: Sequence[Request], targets: Sequence[str]) -> list[float]:
        if not (score := self._log_likelihood):
            return [math.nan] * len(requests)
        pairs = progress_bar(list(zip(requests, targets, strict=True)), "scoring", delay=2)
        return [
            log_probability(score(text, to, list(history), output), "log_likelihood")
            for (text, to, history), output in pairs
        ]


def _check_arguments(function: Callable[..., Any], *names: str) -> None:
    try:
        inspect.signature(function).bind(*names)
    except (TypeError, ValueError):
        name = getattr(function, "__name__", "the function")
        raise InputError(f"{name} must take ({', '.join(names)}): change its arguments") from None


def _named_submissions(
    outputs: Outputs | Mapping[str, Outputs], evaluator: Evaluator, split: Split
) -> list[Submission]:
    if not isinstance(outputs, Mapping):
        return submissions_of(outputs, evaluator, split)
    return [
        found._replace(system=name)
        for name, each in outputs.items()
        for found in submissions_of(each, evaluator, split)
    ]


def _trial_differences(
    evaluator: Evaluator, one: Submission, other: Submission, split: Split
) -> list[Difference]:
    """Paired tests of the personalisation metrics that both have."""
    ours, theirs = (
        {
            scores.metric: scores
            for scores in read_cases(evaluator.case_records(each.system, each.seed, split))
        }
        for each in (one, other)
    )
    differences = []
    for name in NEED_A_MODEL:
        if name in ours and name in theirs and (gap := case_gap([ours[name]], [theirs[name]])):
            values = ours[name].value, theirs[name].value, *gap.interval()
            differences.append(Difference(name, *values, gap.p_value, len(ours[name].ids)))
    return differences


def _check_computed(asked: Sequence[str], rows: Sequence[Row], evaluator: Evaluator) -> None:
    """A metric that was asked for by name is computed, or refused."""
    corpus = evaluator.dataset.name
    causes = {
        "references": f"{corpus} has no references for these cases",
        "habits": f"only a planted corpus knows its authors' habits, and {corpus} is none",
        "likelihoods": "the trials lack the log-probabilities",
    }
    for name in asked:
        if name in evaluator.left_out:
            raise InputError(left_out_notice(evaluator.left_out))
        if all(row.metric != name for row in rows):
            cause = causes.get(METRICS[name].needs, "it applies to none of these outputs")
            raise InputError(f"{name} cannot be computed, as {cause}: leave it out of --metrics")


def _scores_per_output(
    evaluator: Evaluator, submissions: Sequence[Submission], split: Split, names: Sequence[str]
) -> list[dict[str, Any]]:
    cases, records = list(map(case_record, evaluator.cases(split))), []
    for system, seed, outputs, given, *_ in submissions:
        scores = evaluator.explain(outputs, split=split, metrics=names)
        records += [
            {"system": system, "seed": seed, **cases[at], "output": outputs[at], **scores[at]}
            for at in given
        ]
    return records


def _count_notices(rows: Sequence[Row]) -> Iterator[str]:
    remarks = {
        "empty": "are empty, and are scored as such",
        "bleu5_short": "have under five tokens, so `bleu5` uses the orders that they have",
    }
    for row in rows:
        if row.metric in remarks and row.direction == ALL and row.value:
            count = f"{round(row.value * row.n)} of {row.n} outputs"
            yield f"{label(row.system, row.seed)}: {count} {remarks[row.metric]}"


def _joint(rows: Sequence[Row]) -> float:
    return next((row.value for row in rows if (row.metric, row.direction) == ("joint", ALL)), 0)


def _by_system(rows: Iterable[Row]) -> dict[str, dict[str, Row]]:
    systems: dict[str, dict[str, Row]] = defaultdict(dict)
    for row in rows:
        if row.is_compared:
            systems[label(row.system, row.seed)][column_name(row.metric, row.direction)] = row
    return systems


def _number(value: float) -> str:
    return f"{value:.3f}" if abs(value) <= 1 else f"{value:.2f}"


def _interval(row: Row) -> str:
    return f"[{_number(row.low)}, {_number(row.high)}]"
