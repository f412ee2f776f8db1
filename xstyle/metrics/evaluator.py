"""The one way in to the metrics: outputs or a model in, rows out."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from xstyle.corpus.dataset import Case, Dataset
from xstyle.corpus.posts import Split
from xstyle.errors import InputError, unknown_name
from xstyle.metrics.catalogue import METRICS, choose_metrics
from xstyle.metrics.intervals import Floats, Measure, bootstrap, cluster_sums, paired_difference
from xstyle.metrics.judges import Judges
from xstyle.metrics.personalisation import Rewriter, Voices, real_authorship
from xstyle.metrics.rows import ALL, REAL_TEXT, Row
from xstyle.metrics.transfer import Rewrites
from xstyle.metrics.trials import Trial, draw_trials, explain_gaps
from xstyle.settings import EvalSettings

Names = Iterable[str] | None
_FEWEST_AUTHORS = 5  # to resample: fewer would give intervals that mean nothing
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


class Evaluator:
    """Score systems on one dataset. `notices` gathers what a reader of the scores should know.

    Outputs are readable text, one for each of `dataset.cases(split)`, in that order.
    `metrics` names those to compute; by default, all that apply.
    """

    def __init__(self, dataset: Dataset, settings: EvalSettings | None = None) -> None:
        self.dataset = dataset
        self.settings = settings or EvalSettings()
        self.judges = Judges(dataset, self.settings.judge_steps)
        self.notices: list[str] = []
        self._cases: dict[str, list[Case]] = {}
        self._trials: dict[str, list[Trial]] = {}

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
        cases = self.cases(split)
        measures = self._measure(cases, outputs, metrics, system)
        return self._rows(measures, cases, system, seed, split)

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
        measures = self._measure(back, [post.text for post in posts], names, REAL_TEXT)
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

    def per_output(
        self, outputs: Sequence[str], cases: Sequence[Case] | None = None, metrics: Names = None
    ) -> dict[str, Floats]:
        """Each output's own scores, NaN where none applies. `cases` defaults to the test split."""
        measures = self._measure(self.cases() if cases is None else cases, outputs, metrics)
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
        ones, others = self._measure(cases, first, names), self._measure(cases, second, names)
        differences = []
        for name, one in ones.items():
            chosen = np.flatnonzero(one.applies & others[name].applies)
            if not len(chosen):
                continue
            sums = [_sums(measure, cases, chosen) for measure in (one, others[name])]
            if found := paired_difference(one, sums[0], sums[1], self.settings.resamples):
                a, b = one.scores(np.array([part.sum(axis=0) for part in sums])).tolist()
                differences.append(Difference(name, a, b, *found[0], found[1], len(chosen)))
        return differences

    def _measure(
        self, cases: Sequence[Case], outputs: Sequence[str], metrics: Names, system: str = ""
    ) -> dict[str, Measure]:
        if len(outputs) != len(cases):
            raise InputError(
                f"{system or 'a system'} has {len(outputs)} outputs for {len(cases)} cases: "
                "give one output for each, in their order"
            )
        rewrites = Rewrites(self.dataset, self.judges, cases, outputs)
        measures = rewrites.measures(choose_metrics(metrics))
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
        rows = []
        for direction, within in _directions(cases):
            for name, measure in measures.items():
                chosen = np.flatnonzero(within & measure.applies)
                if not len(chosen):
                    continue
                sums = _sums(measure, cases, chosen)
                if found := bootstrap(measure, sums, self.settings.resamples):
                    how = self._signature(name, measure, split)
                    rows.append(Row(system, seed, split, direction, name, *found, len(chosen), how))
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


def _directions(cases: Sequence[Case]) -> Iterator[tuple[str, np.ndarray]]:
    labels = np.array([f"{case.example.style}>{case.target}" for case in cases])
    yield ALL, np.ones(len(cases), dtype=bool)
    for label in np.unique(labels).tolist():
        yield label, labels == label


def _sums(measure: Measure, cases: Sequence[Case], chosen: np.ndarray) -> Floats:
    """One author's posts are alike, so authors are resampled where there are enough."""
    posts = [cases[place].example for place in chosen]
    by_author = len({post.user for post in posts} - {None}) >= _FEWEST_AUTHORS
    clusters = [(post.user,) if by_author and post.user else post.id for post in posts]
    return cluster_sums(measure.statistics[chosen], clusters)
