"""Score anyone's outputs on a corpus."""

import json
import os
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any

from xstyle.corpus.dataset import Case
from xstyle.corpus.posts import Split
from xstyle.corpus.sources import Sources, corpus_kind
from xstyle.errors import InputError
from xstyle.metrics.alignment import misalignment
from xstyle.metrics.catalogue import choose_metrics
from xstyle.metrics.evaluator import Difference, Evaluator
from xstyle.metrics.rows import ALL, Row, results_document
from xstyle.metrics.submissions import Submission, by_direction, read_submissions, template
from xstyle.metrics.tokenising import tokenise_outputs
from xstyle.presets import resolve_settings
from xstyle.runs.datasets import load_dataset

if TYPE_CHECKING:
    from pandas import DataFrame

Outputs = str | os.PathLike[str] | Sequence[str]
_HEADLINE = ("joint", "accuracy", "self_bleu", "ref_bleu", "perplexity", "unchanged")


@dataclass(frozen=True)
class Scores:
    """`rows` come best `joint` first. `judges` holds the judges' own scores on real posts, and
    `differences` each later system's paired test against the first."""

    rows: list[Row]
    judges: list[Row]
    differences: dict[str, list[Difference]]
    notices: list[str]

    def __str__(self) -> str:
        """One system in full, or several side by side."""
        systems = _by_system(self.rows)
        several = len(systems) > 1
        table = self._leaderboard(systems) if several else self._details(self.rows)
        shown = table[0] if several else [line[0] for line in table]
        signatures = dict.fromkeys(row.signature for row in self.rows if row.metric in shown)
        return "\n".join([*_aligned(table), "", "Signatures:", *signatures])

    def to_json(self) -> str:
        differences = {
            name: [difference._asdict() for difference in found]
            for name, found in self.differences.items()
        }
        extras = {"judges": [row.to_record() for row in self.judges], "differences": differences}
        return json.dumps({**results_document(self.rows), **extras, "notices": self.notices})

    def to_frame(self) -> "DataFrame":
        from pandas import DataFrame

        return DataFrame(self.rows, columns=Row._fields).astype({"seed": "Int64"})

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
                table.append([row.metric, *overall, *apart, real.get(row.metric, "")])
        return table

    def _leaderboard(self, systems: Mapping[str, Mapping[str, Row]]) -> list[list[str]]:
        present = list(next(iter(systems.values())))
        metrics = [name for name in _HEADLINE if name in present] or present
        lead = metrics[0]
        table = [["system", lead, "95% interval", "p", *metrics[1:]]]
        for name, rows in {**systems, **_by_system(self.judges)}.items():
            values = [_number(rows[metric].value) if metric in rows else "-" for metric in metrics]
            tests = [found for found in self.differences.get(name, ()) if found.metric == lead]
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
) -> Scores:
    """Score one system's outputs, or compare several given as `{name: outputs}`.

    Outputs are a JSON Lines file, the prefix of one file per source style, or a list with one
    text for each record of `cases_to_rewrite`. They may be tokenised or not.
    """
    names = choose_metrics(metrics)
    evaluator = _evaluator(corpus, preset, settings)
    cases = evaluator.cases(split)
    submissions = list(_submissions(outputs, cases))
    scored = [
        (
            each,
            evaluator.score(
                each.outputs, system=each.system, seed=each.seed, split=split, metrics=names
            ),
        )
        for each in submissions
    ]
    scored.sort(key=lambda pair: -_joint(pair[1]))
    differences = {
        _label(each.system, each.seed): evaluator.paired_test(
            each.outputs, scored[0][0].outputs, split=split, metrics=names
        )
        for each, _ in scored[1:]
    }
    # Outputs alone have no `steer`, so its judge is not built.
    judges = evaluator.judge_rows(split, [name for name in names if name != "steer"])
    rows = [row for _, some in scored for row in some]
    notices = [*_warnings(evaluator, submissions, cases), *evaluator.notices, *_counts(rows)]
    if evaluator.dataset.generated:
        notices.append(f"{evaluator.dataset.name} is generated text, not real posts")
    return Scores(rows, judges, differences, notices)


def cases_to_rewrite(
    corpus: Sources,
    *,
    preset: str = "laptop",
    settings: Mapping[str, Any] | None = None,
    split: Split = "test",
) -> list[dict[str, Any]]:
    """The records of an outputs file for this corpus, each with an empty `output`."""
    return template(_evaluator(corpus, preset, settings).cases(split))


def _evaluator(corpus: Sources, preset: str, overrides: Mapping[str, Any] | None) -> Evaluator:
    settings = resolve_settings(preset, overrides=overrides, kind=corpus_kind(corpus))
    return Evaluator(load_dataset(corpus, settings.data), settings.eval)


def _submissions(
    outputs: Outputs | Mapping[str, Outputs], cases: Sequence[Case]
) -> Iterator[Submission]:
    if isinstance(outputs, Mapping):
        for name, each in outputs.items():
            yield from (found._replace(system=name) for found in _submissions(each, cases))
    elif isinstance(outputs, str | os.PathLike):
        yield from read_submissions(Path(outputs).expanduser(), cases)
    elif all(isinstance(text, str) for text in outputs):
        yield Submission("outputs", None, list(outputs))
    else:
        raise InputError('an output is not text: give strings, with "" for an empty output')


def _warnings(
    evaluator: Evaluator, submissions: Sequence[Submission], cases: Sequence[Case]
) -> Iterator[str]:
    texts = [case.example.text for case in cases]
    for system, seed, outputs in submissions:
        tokens, _ = tokenise_outputs(outputs, texts, evaluator.dataset.tokeniser)
        for (source, target), places in by_direction(cases).items():
            sources = [cases[place].example.tokens for place in places]
            if warning := misalignment([tokens[place] for place in places], sources):
                yield f"warning: {_label(system, seed)}, {source}>{target}: {warning}"


def _counts(rows: Sequence[Row]) -> Iterator[str]:
    remarks = {
        "empty": "are empty, and are scored as such",
        "bleu5_short": "have under five tokens, so `bleu5` uses the orders that they have",
    }
    for row in rows:
        if row.metric in remarks and row.direction == ALL and row.value:
            count = f"{round(row.value * row.n)} of {row.n} outputs"
            yield f"{_label(row.system, row.seed)}: {count} {remarks[row.metric]}"


def _joint(rows: Sequence[Row]) -> float:
    return next((row.value for row in rows if (row.metric, row.direction) == ("joint", ALL)), 0)


def _label(system: str, seed: int | None) -> str:
    return system if seed is None else f"{system} (seed {seed})"


def _by_system(rows: Iterable[Row]) -> dict[str, dict[str, Row]]:
    systems: dict[str, dict[str, Row]] = defaultdict(dict)
    for row in rows:
        if row.direction == ALL:
            systems[_label(row.system, row.seed)][row.metric] = row
    return systems


def _number(value: float) -> str:
    return f"{value:.3f}" if abs(value) <= 1 else f"{value:.2f}"


def _interval(row: Row) -> str:
    return f"[{_number(row.low)}, {_number(row.high)}]"


def _aligned(table: Sequence[Sequence[str]]) -> Iterator[str]:
    first, *widths = (max(map(len, column)) for column in zip(*table, strict=True))
    for name, *cells in table:
        yield "  ".join([name.ljust(first), *map(str.rjust, cells, widths)]).rstrip()
