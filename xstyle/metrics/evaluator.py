"""Score outputs or a model under the table of metrics, as rows with intervals and signatures."""

import random
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from xstyle.corpus.dataset import Case, Dataset
from xstyle.corpus.examples import Split
from xstyle.errors import InputError, unknown_name
from xstyle.hub import Unavailable
from xstyle.metrics.catalogue import (
    ALL,
    BY_DIRECTION,
    METRICS,
    NEED_A_MODEL,
    ON_REAL_TEXT,
    PAIRED,
    REAL_TEXT,
    Floats,
    Measure,
    Measures,
    Rewrites,
    Row,
    choose_metrics,
)
from xstyle.metrics.intervals import (
    bootstrap,
    cluster_sums,
    clusters_of,
    describe_cases,
    describe_measure,
    jackknife,
    paired_difference,
)
from xstyle.metrics.judges import Judges, joint_reasons
from xstyle.metrics.personalisation import (
    Rewriter,
    Trial,
    TrialAnswers,
    draw_trials,
    explain_gaps,
    real_authorship,
)
from xstyle.metrics.submissions import misalignment, tokenise_outputs
from xstyle.settings import EvalSettings

Names = Iterable[str] | None
Records = list[dict[str, Any]]

_RETOKENISED = "the outputs were not tokenised, so they were cut like the corpus"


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
        """An evaluator with the same judges and fewer dev posts or trials, for quick studies."""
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
        names = [name for name in METRICS if METRICS[name].needs != "references"]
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
        names = [name for name in choose_metrics(metrics) if name in NEED_A_MODEL]
        if not (trials := self.trials(split)):
            return []
        cases = [trial.case for trial in trials]
        answers = TrialAnswers(self.dataset, self.judges, cases, trials, model, names)
        measures = {name: found for name in names if (found := answers.measure(name))}
        return self._rows(measures, cases, system, seed, split)

    def judge_rows(self, split: Split = "test", metrics: Names = None) -> list[Row]:
        """Each judge on real held-out posts, as if they were rewrites into their own style."""
        cases = self.cases(split)
        posts = [case.example for case in cases]
        as_rewrites = [
            Case(replace(post, style=case.target), post.style, None, ())
            for post, case in zip(posts, cases, strict=True)
        ]
        wanted = choose_metrics(metrics)
        names = [name for name in wanted if name in ON_REAL_TEXT]
        real = self._tokenised(as_rewrites, [post.text for post in posts])
        measures = self._measure(real, names, REAL_TEXT)
        if any(METRICS[name].needs == "references" for name in wanted):
            self._note(self._misplaced_references(cases))
        if "steer" in wanted and self.trials(split):
            measures["steer"] = real_authorship(self.dataset, self.judges, posts)
        rows = self._rows(measures, as_rewrites, REAL_TEXT, None, split)
        self._note(
            f"the judge of `{row.metric}` is no better than chance on real posts: ignore it"
            for row in rows
            if row.direction == ALL
            and row.metric in ("accuracy", "accuracy_transformer", "steer")
            and row.low <= (0.5 if row.metric == "steer" else 1 / len(self.dataset.styles))
        )
        return rows

    def case_records(self, system: str, seed: int | None, split: Split = "test") -> Records:
        """Each case's scores behind the rows that were given for a system: see `read_cases`."""
        records: dict[int, dict[str, Any]] = {}
        for name, (cases, measure) in self._measured.get((system, seed, split), {}).items():
            if id(cases) not in records:
                described = describe_cases(cases, self.cases(split), self.dataset.styles)
                place = {"system": system, "seed": seed, "split": split}
                records[id(cases)] = {**place, **described, "metrics": {}}
            signature = self._signature(name, measure, split)
            records[id(cases)]["metrics"][name] = describe_measure(measure, signature)
        return list(records.values())

    def measures(
        self, outputs: Sequence[str], cases: Sequence[Case] | None = None, metrics: Names = None
    ) -> Measures:
        """The metrics without their intervals. `cases` defaults to the test split."""
        rewrites = self._rewrites(outputs) if cases is None else self._tokenised(cases, outputs)
        return self._measure(rewrites, metrics)

    def per_output(
        self, outputs: Sequence[str], cases: Sequence[Case] | None = None, metrics: Names = None
    ) -> dict[str, Floats]:
        """Each output's own scores, NaN where none applies. `cases` defaults to the test split."""
        measures = self.measures(outputs, cases, metrics)
        return {name: measure.per_case() for name, measure in measures.items()}

    def paired_test(
        self,
        first: Sequence[str],
        second: Sequence[str],
        *,
        split: Split = "test",
        metrics: Names = None,
    ) -> list[Difference]:
        """Compare two systems on the same cases, which is more sensitive than two intervals."""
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
        """Remembered, so that scores, reasons and paired tests judge an output only once."""
        key = split, tuple(outputs)
        if key not in self._scored:
            self._scored[key] = self._sampled(self.cases(split), key[1], system)
        return self._scored[key]

    def _sampled(self, cases: Sequence[Case], outputs: Sequence[str], system: str = "") -> Rewrites:
        """The pretrained judges score the same sample for every system."""
        most = self.settings.read_cases
        if self.dataset.generated or not 0 < most < len(cases):  # the planted judge is quick
            return self._tokenised(cases, outputs, system)
        return self._tokenised(
            cases, outputs, system, random.Random(0).sample(range(len(cases)), most)
        )

    def _tokenised(
        self,
        cases: Sequence[Case],
        outputs: Sequence[str],
        system: str = "",
        sample: Sequence[int] | None = None,
    ) -> Rewrites:
        if len(outputs) != len(cases):
            raise InputError(
                f"{system or 'a system'} has {len(outputs)} outputs for {len(cases)} cases: "
                "give one output for each, in their order"
            )
        sources = [case.example.text for case in cases]
        tokens, retokenised = tokenise_outputs(outputs, sources, self.dataset.tokeniser)
        sample = range(len(cases)) if sample is None else sample
        return Rewrites(self.dataset, self.judges, cases, outputs, tokens, sample, retokenised)

    def _explained(self, rewrites: Rewrites, metrics: Names) -> Records:
        columns: dict[str, Sequence[Any]] = {
            name: [round(x, 4) if np.isfinite(x) else None for x in measure.per_case().tolist()]
            for name, measure in self._measure(rewrites, metrics).items()
        }
        if "joint" in columns:
            columns["reason"] = joint_reasons(rewrites)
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

    def _measure(self, rewrites: Rewrites, metrics: Names, system: str = "") -> Measures:
        """Those of the named metrics that outputs alone decide, and that apply."""
        measures, is_lacking = {}, False
        for name in choose_metrics(metrics):
            try:
                if name not in NEED_A_MODEL and (measure := rewrites.measure(name)):
                    measures[name] = measure
            except Unavailable as model:
                self.left_out[name], is_lacking = str(model), True
        if is_lacking:
            self._note([left_out_notice(self.left_out)])
        if system and rewrites.was_retokenised:
            self._note([f"{system}: {_RETOKENISED}"])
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
            measure.signature,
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
