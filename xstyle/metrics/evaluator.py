"""The one way in to the metrics: outputs or a model in, rows out."""

import random
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from xstyle.corpus.dataset import Case, Dataset
from xstyle.corpus.examples import Split
from xstyle.errors import InputError, unknown_name
from xstyle.metrics.catalogue import (
    ALL,
    BY_DIRECTION,
    METRICS,
    PAIRED,
    REAL_TEXT,
    Row,
    choose_metrics,
)
from xstyle.metrics.intervals import (
    Floats,
    Measure,
    bootstrap,
    cluster_sums,
    jackknife,
    paired_difference,
)
from xstyle.metrics.judges import Judges
from xstyle.metrics.paired import clusters_of, describe_cases, describe_measure
from xstyle.metrics.personalisation import (
    Rewriter,
    Trial,
    Voices,
    draw_trials,
    explain_gaps,
    real_authorship,
)
from xstyle.metrics.transfer import Rewrites, misalignment
from xstyle.settings import EvalSettings

Names = Iterable[str] | None
Records = list[dict[str, Any]]
_JUDGED_FAMILIES = ("fasttext", "length_blind", "transformer", "5gram", "3gram")


class Difference(NamedTuple):
    """The first system's score minus the second's, with a 95% interval and a two-sided p."""

    metric: str
    first: float
    second: float
    difference: float
    low: float
    high: float
    p_value: float
    n: int
    direction: str = ALL


class _Measured(NamedTuple):
    cases: Sequence[Case]
    measure: Measure


class Evaluator:
    """Score systems on one dataset. `notices` gathers what a reader of the scores should know.

    Outputs are readable text, one for each of `dataset.cases(split)`, in that order.
    `metrics` names those to compute; by default, all that apply.
    """

    def __init__(self, dataset: Dataset, settings: EvalSettings | None = None) -> None:
        self.dataset = dataset
        self.settings = settings or EvalSettings()
        self.judges = Judges(dataset, self.settings)
        self.notices: list[str] = []
        self.left_out: dict[str, str] = {}  # metric -> the pretrained model that it lacks
        self._scored: dict[tuple[Split, tuple[str, ...]], Rewrites] = {}
        self._cases: dict[str, list[Case]] = {}
        self._trials: dict[str, list[Trial]] = {}
        # By system, seed and split, then by metric: the latest cases that were measured.
        self._measured: dict[tuple[str, int | None, str], dict[str, _Measured]] = {}

    def with_fewer(self, *, dev_posts: int | None = None, trials: int | None = None) -> "Evaluator":
        """The same judges, before evenly spaced dev posts or fewer trials, for quick studies."""
        data, settings = self.dataset, self.settings
        if dev_posts:
            data = replace(data, dev=data.dev[:: max(1, len(data.dev) // dev_posts)])
        if trials:
            settings = replace(settings, personal_cases=min(trials, settings.personal_cases))
        smaller = Evaluator(replace(data, load_train=lambda: self.dataset.train), settings)
        smaller.judges = self.judges
        return smaller

    def prepare(self) -> None:
        """Build and cache every judge now, so that workers find them ready."""
        for judge in ("fasttext", "length_blind", "transformer"):
            getattr(self.judges, judge)
        self._note(self.judges.language_model(order).notice for order in (5, 3))
        if self.trials():
            _ = self.judges.authorship

    def cases(self, split: Split = "test") -> list[Case]:
        if split not in ("dev", "test"):
            raise unknown_name("split", split, ("dev", "test"))
        if split not in self._cases:
            self._cases[split] = self.dataset.cases(split)
        return self._cases[split]

    def trials(self, split: Split = "test") -> list[Trial]:
        """The cases that are rewritten under ten histories."""
        if split not in self._trials:
            self.cases(split)  # refuses an unknown split
            self._trials[split] = draw_trials(self.dataset, split, self.settings.personal_cases)
            self._note([explain_gaps(self.dataset, self._trials[split])])
        return self._trials[split]

    def score(
        self,
        outputs: Sequence[str],
        *,
        system: str,
        seed: int | None = None,
        split: Split = "test",
        metrics: Names = None,
    ) -> list[Row]:
        """Style, content, fluency and faults, overall and for each direction."""
        measures = self._measure(self._rewrites(outputs, split, system), metrics, system)
        return self._rows(measures, self.cases(split), system, seed, split)

    def score_references(
        self, system: str, split: Split = "test", *, each: Names = ()
    ) -> tuple[list[Row], Records]:
        """`score` the first references, where there is one, and `explain` the metrics in `each`."""
        cases = [case for case in self.cases(split) if case.references]
        rewrites = self._sampled(cases, [case.references[0] for case in cases])
        names = [name for name in METRICS if METRICS[name].family != "ref_bleu"]
        rows = self._rows(self._measure(rewrites, names, system), cases, system, None, split)
        return rows, self._explained(rewrites, each)

    def explain(
        self, outputs: Sequence[str], *, split: Split = "test", metrics: Names = None
    ) -> Records:
        """Each output's scores, None where one does not apply. With `joint` comes a `reason`."""
        return self._explained(self._rewrites(outputs, split), metrics)

    def score_personalisation(
        self,
        model: Rewriter,
        *,
        system: str,
        seed: int | None,
        split: Split = "test",
        metrics: Names = None,
    ) -> list[Row]:
        """UMA, MRR and `steer`. Where none applies there are no rows, and a notice says why."""
        names, trials = choose_metrics(metrics), self.trials(split)
        if not trials:
            return []
        measures = Voices(self.dataset, self.judges, trials, model).measures(names)
        return self._rows(measures, [trial.case for trial in trials], system, seed, split)

    def judge_rows(self, split: Split = "test", metrics: Names = None) -> list[Row]:
        """Each judge on real held-out posts, as if they were rewrites into their own style."""
        cases = self.cases(split)
        posts = [case.example for case in cases]
        back = [
            Case(replace(post, style=case.target), post.style, None, ())
            for post, case in zip(posts, cases, strict=True)
        ]
        wanted = choose_metrics(metrics)
        names = [name for name in wanted if METRICS[name].family in _JUDGED_FAMILIES]
        real = Rewrites(self.dataset, self.judges, back, [post.text for post in posts])
        measures = self._measure(real, names, REAL_TEXT)
        if any(METRICS[name].family == "ref_bleu" for name in wanted):
            self._note(self._misplaced_references(cases))
        if "steer" in wanted and self.trials(split):
            measures["steer"] = real_authorship(self.dataset, self.judges, posts)
        rows = self._rows(measures, back, REAL_TEXT, None, split)
        self._note(
            f"the judge of `{row.metric}` is no better than chance on real posts: ignore it"
            for row in rows
            if row.direction == ALL
            and row.metric in ("accuracy", "accuracy_transformer", "steer")
            and row.low <= (0.5 if row.metric == "steer" else 1 / len(self.dataset.styles))
        )
        return rows

    def case_records(self, system: str, seed: int | None, split: Split = "test") -> Records:
        """Each case's scores behind the rows that were given for a system: see `metrics.cases`."""
        records: dict[int, dict[str, Any]] = {}
        for name, (cases, measure) in self._measured.get((system, seed, split), {}).items():
            if id(cases) not in records:
                described = describe_cases(cases, self.cases(split), self.dataset.styles)
                place = {"system": system, "seed": seed, "split": split}
                records[id(cases)] = {**place, **described, "metrics": {}}
            signature = self._signature(name, measure, split)
            records[id(cases)]["metrics"][name] = describe_measure(measure, signature)
        return list(records.values())

    def per_output(
        self, outputs: Sequence[str], cases: Sequence[Case] | None = None, metrics: Names = None
    ) -> dict[str, Floats]:
        """Each output's own scores, NaN where none applies. `cases` defaults to the test split."""
        rewrites = self._rewrites(outputs) if cases is None else self._whole(cases, outputs)
        measures = self._measure(rewrites, metrics)
        return {name: measure.per_case() for name, measure in measures.items()}

    def paired_test(
        self,
        first: Sequence[str],
        second: Sequence[str],
        *,
        split: Split = "test",
        metrics: Names = None,
    ) -> list[Difference]:
        """Compare two systems on the same cases, which is sharper than comparing intervals."""
        cases, names = self.cases(split), choose_metrics(metrics)
        ones, others = (self._measure(self._rewrites(o, split), names) for o in (first, second))
        differences = []
        pooled, *apart = _directions(cases)
        for name, one in ones.items():
            for direction, within in apart if name in BY_DIRECTION else [pooled]:
                chosen = np.flatnonzero(within & one.applies & others[name].applies)
                if not len(chosen):
                    continue
                sums = [_sums(measure, cases, chosen) for measure in (one, others[name])]
                if found := paired_difference(one, sums[0], sums[1], self.settings.resamples):
                    a, b = one.scores(np.array([part.sum(axis=0) for part in sums])).tolist()
                    differences.append(
                        Difference(name, a, b, *found[0], found[1], len(chosen), direction)
                    )
        return differences

    def _rewrites(
        self, outputs: Sequence[str], split: Split = "test", system: str = ""
    ) -> Rewrites:
        """Remembered, so that scores, reasons and paired tests read an output only once."""
        key = split, tuple(outputs)
        if key not in self._scored:
            self._scored[key] = self._sampled(self.cases(split), key[1], system)
        return self._scored[key]

    def _sampled(self, cases: Sequence[Case], outputs: Sequence[str], system: str = "") -> Rewrites:
        """Every system is read on the same cases. The planted truth is quick, and reads all."""
        most = self.settings.read_cases
        if self.dataset.generated or not 0 < most < len(cases):
            return self._whole(cases, outputs, system)
        return self._whole(cases, outputs, system, random.Random(0).sample(range(len(cases)), most))

    def _whole(
        self,
        cases: Sequence[Case],
        outputs: Sequence[str],
        system: str = "",
        read: Sequence[int] | None = None,
    ) -> Rewrites:
        if len(outputs) != len(cases):
            raise InputError(
                f"{system or 'a system'} has {len(outputs)} outputs for {len(cases)} cases: "
                "give one output for each, in their order"
            )
        return Rewrites(self.dataset, self.judges, cases, outputs, read)

    def _explained(self, rewrites: Rewrites, metrics: Names) -> Records:
        columns: dict[str, Sequence[Any]] = {
            name: [round(x, 4) if np.isfinite(x) else None for x in measure.per_case().tolist()]
            for name, measure in self._measure(rewrites, metrics).items()
        }
        if "joint" in columns:
            columns["reason"] = rewrites.reasons()
        places = range(len(rewrites.outputs))
        return [{name: column[at] for name, column in columns.items()} for at in places]

    def _misplaced_references(self, cases: Sequence[Case]) -> Iterator[str]:
        for direction, within in list(_directions(cases))[1:]:
            chosen = [cases[place] for place in np.flatnonzero(within).tolist()]
            for number in range(max(len(case.references) for case in chosen)):
                having = [case for case in chosen if len(case.references) > number]
                texts = [self.dataset.tokeniser(case.references[number]) for case in having]
                sources = [case.example.tokens for case in having]
                if warning := misalignment(texts, sources, "references"):
                    yield f"warning: reference {number}, {direction}: {warning}"

    def _measure(self, rewrites: Rewrites, metrics: Names, system: str = "") -> dict[str, Measure]:
        measures = rewrites.measures(choose_metrics(metrics))
        self.left_out |= rewrites.left_out
        if lacking := rewrites.left_out:
            self._note([left_out_notice(lacking)])
        if system:
            self._note(f"{system}: {notice}" for notice in rewrites.notices)
        for name, order in (("perplexity", 5), ("perplexity_3gram", 3)):
            if name in measures:
                self._note([self.judges.language_model(order).notice])
        return measures

    def _rows(
        self,
        measures: Mapping[str, Measure],
        cases: Sequence[Case],
        system: str,
        seed: int | None,
        split: Split,
    ) -> list[Row]:
        rows, measured = [], self._measured.setdefault((system, seed, split), {})
        for direction, within in _directions(cases):
            for name, measure in measures.items():
                chosen = np.flatnonzero(within & measure.applies)
                if not len(chosen):
                    continue
                sums = _sums(measure, cases, chosen)
                if found := bootstrap(measure, sums, self.settings.resamples):
                    how = self._signature(name, measure, split)
                    row = Row(system, seed, split, direction, name, *found, len(chosen), how)
                    if seed is not None and direction == ALL and name in PAIRED:
                        row = row._replace(jackknife=jackknife(measure, sums))
                    rows.append(row)
                    measured[name] = _Measured(cases, measure)
        return rows

    def _signature(self, name: str, measure: Measure, split: Split) -> str:
        data, segmentation = self.dataset.fingerprint[:8], self.dataset.segmentation
        parts = (
            name,
            f"rev:{METRICS[name].revision}",
            f"data:{split}-{data}",
            f"tok:{segmentation}",
            "case:kept" if segmentation == "spaces" else "case:lower",
            measure.recipe,
        )
        return "|".join(filter(None, parts))

    def _note(self, notices: Iterable[str | None]) -> None:
        for notice in notices:
            if notice and notice not in self.notices:
                self.notices.append(notice)


def left_out_notice(lacking: Mapping[str, str]) -> str:
    return (
        f"{', '.join(lacking)} left out, as {' and '.join(dict.fromkeys(lacking.values()))} could "
        "not be downloaded: go online once, or name folders with eval.embedder, eval.entailment "
        "and eval.language_model"
    )


def _directions(cases: Sequence[Case]) -> Iterator[tuple[str, np.ndarray]]:
    labels = np.array([f"{case.example.style}>{case.target}" for case in cases])
    yield ALL, np.ones(len(cases), dtype=bool)
    for label in np.unique(labels).tolist():
        yield label, labels == label


def _sums(measure: Measure, cases: Sequence[Case], chosen: np.ndarray) -> Floats:
    return cluster_sums(measure.statistics[chosen], clusters_of([cases[at] for at in chosen]))
