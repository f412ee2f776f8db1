"""The table of metrics, what a metric's function takes and returns, and a row of results.

To add a metric, write a function from `Rewrites` to `Measure` in a new module of this package,
and name it in a row of `METRICS`. Intervals, signatures and storage need no further code.
"""

import re
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from importlib import import_module
from typing import TYPE_CHECKING, Any, Literal, NamedTuple, Self, TypeVar

import numpy as np
from numpy.typing import ArrayLike, NDArray

from xstyle.errors import unknown_name

if TYPE_CHECKING:
    from xstyle.corpus.dataset import Case, Dataset
    from xstyle.metrics.judges import Judges

Floats = NDArray[np.float64]
TokenTuple = tuple[str, ...]
Result = TypeVar("Result")

FORMAT = 1  # of results.json
ALL = "all"  # the direction that pools the others
REAL_TEXT = "real-text"  # the `system` of the rows in which judges score real posts
DIGITS = 10  # of a score: hides the rounding of sums, so that a tie among ten is exactly 0.1


class Metric(NamedTuple):
    """A row of the table. Raise `revision` whenever the metric's definition changes.

    `function` is "module:name" within this package, and is imported on first use. It takes
    `Rewrites`, or `TrialAnswers` if the metric needs trials or likelihoods. It returns a `Measure`,
    or a dict of them by metric if several rows name it. A metric that the dict lacks gets no row.
    """

    function: str
    better: Literal["higher", "lower", "neither"]
    summary: str
    revision: int = 1
    needs: Literal["outputs", "references", "habits", "trials", "likelihoods"] = "outputs"

    @property
    def module(self) -> str:
        return f"{__package__}.{self.function.partition(':')[0]}"

    def load(self) -> Callable[[Any], "Measure | Measures"]:
        return getattr(import_module(self.module), self.function.partition(":")[2])


METRICS = {
    "joint": Metric("judges:joint", "higher", "style gained × meaning × grammar, if faithful", 2),
    "meaning": Metric("judges:meaning", "higher", "how much of the source's content is kept"),
    "faithful": Metric("judges:faithful", "higher", "share that invent and reverse nothing"),
    "grammar": Metric("judges:grammar", "higher", "whether it is as well formed as its source"),
    "stock": Metric(
        "overlap:stock", "lower", "share that gain a phrase added to many authors' posts"
    ),
    "accuracy": Metric("judges:accuracy", "higher", "share that fastText gives the target style"),
    "accuracy_length_blind": Metric(
        "judges:accuracy_length_blind", "higher", "the same, by wording alone"
    ),
    "accuracy_transformer": Metric(
        "judges:accuracy_transformer", "higher", "the same, by a Transformer"
    ),
    "self_bleu": Metric("overlap:self_bleu", "higher", "corpus BLEU against the source"),
    "self_bleu_sentence": Metric(
        "overlap:self_bleu", "higher", "mean sentence BLEU against the source"
    ),
    "bleu5": Metric("overlap:self_bleu", "higher", "mean 5-gram sentence BLEU against the source"),
    "bleu5_short": Metric("overlap:self_bleu", "neither", "share of outputs under five tokens"),
    "ref_bleu": Metric(
        "overlap:ref_bleu", "higher", "corpus BLEU against the first reference", needs="references"
    ),
    "ref_bleu_sentence": Metric(
        "overlap:ref_bleu", "higher", "mean sentence BLEU against the same", needs="references"
    ),
    "ref_bleu_all": Metric(
        "overlap:ref_bleu", "higher", "corpus BLEU against all references", needs="references"
    ),
    "perplexity": Metric("judges:perplexity_5gram", "lower", "5-gram model, sentence ends counted"),
    "perplexity_ends_uncounted": Metric(
        "judges:perplexity_5gram", "lower", "5-gram model, as MSSRNet counts"
    ),
    "perplexity_3gram": Metric(
        "judges:perplexity_3gram", "lower", "3-gram model, as in the persona paper"
    ),
    "perplexity_3gram_ends_uncounted": Metric(
        "judges:perplexity_3gram", "lower", "3-gram model, ends not counted"
    ),
    "unchanged": Metric(
        "overlap:faults", "lower", "share of outputs with the source's very tokens"
    ),
    "empty": Metric("overlap:faults", "lower", "share of outputs without a token"),
    "repeating": Metric(
        "overlap:faults", "lower", "share that repeat words as the source does not"
    ),
    "unknown": Metric("overlap:faults", "lower", "share that hold an unknown-word mark"),
    "degenerate": Metric(
        "overlap:faults", "lower", "share that are empty, repeating or hold such a mark"
    ),
    "habit_recovery": Metric(
        "personalisation:habit_recovery",
        "higher",
        "share of the author's habits got right",
        revision=2,
        needs="habits",
    ),
    "uma": Metric(
        "personalisation:rank_rewrites",
        "higher",
        "the author's history gives the likeliest of ten rewrites",
        needs="likelihoods",
    ),
    "mrr": Metric(
        "personalisation:rank_rewrites",
        "higher",
        "mean reciprocal rank of the same",
        needs="likelihoods",
    ),
    "uma_real": Metric(
        "personalisation:rank_histories",
        "higher",
        "the author's history best explains their real post",
        needs="likelihoods",
    ),
    "mrr_real": Metric(
        "personalisation:rank_histories",
        "higher",
        "mean reciprocal rank of the same",
        needs="likelihoods",
    ),
    "uma_single": Metric(
        "personalisation:rank_histories",
        "neither",
        "the author's history best explains its own rewrite",
        needs="likelihoods",
    ),
    "mrr_single": Metric(
        "personalisation:rank_histories",
        "neither",
        "mean reciprocal rank of the same",
        needs="likelihoods",
    ),
    "uma_single_control": Metric(
        "personalisation:rank_histories",
        "neither",
        "`uma_single` with a decoy as the author",
        needs="likelihoods",
    ),
    "mrr_single_control": Metric(
        "personalisation:rank_histories",
        "neither",
        "`mrr_single` with a decoy as the author",
        needs="likelihoods",
    ),
    "steer": Metric(
        "personalisation:steer",
        "higher",
        "a classifier prefers the author whose history was given",
        needs="trials",
    ),
    "steer_paired": Metric(
        "personalisation:steer",
        "higher",
        "it matches two rewrites to their two authors",
        needs="trials",
    ),
}
# These ask a model for new rewrites and probabilities, so outputs alone do not give them.
NEED_A_MODEL = tuple(name for name in METRICS if METRICS[name].needs in ("trials", "likelihoods"))
# Compared one direction at a time. Pooled, outputs that are too long one way and too short the
# other hide both errors.
BY_DIRECTION = ("ref_bleu", "ref_bleu_all")
# Those that the papers' claims and ablations are judged on. Their rows carry a jackknife.
PAIRED = (
    *("accuracy", "self_bleu", "bleu5", "ref_bleu", "perplexity_ends_uncounted", "joint"),
    *("habit_recovery", "uma", "mrr", "uma_real", "mrr_real"),
)
# Also measured on real posts, for the `REAL_TEXT` rows.
ON_REAL_TEXT = tuple(name for name in METRICS if name.startswith(("accuracy", "perplexity")))


def choose_metrics(names: Iterable[str] | None) -> list[str]:
    """The named metrics in the table's order, or all of them."""
    wanted = list(METRICS) if names is None else [names] if isinstance(names, str) else list(names)
    for name in wanted:
        if name not in METRICS:
            raise unknown_name("metric", name, METRICS)
    return [name for name in METRICS if name in wanted]


def scoring_modules() -> list[str]:
    """The modules whose code decides a score. A cache key cannot find the table's by imports."""
    return sorted({f"{__package__}.evaluator", *(metric.module for metric in METRICS.values())})


def ratio(sums: Floats) -> Floats:
    return sums[:, 0] / sums[:, 1]


def per_token(sums: Floats) -> Floats:
    """Perplexity, from a log10 probability and a number of tokens."""
    return 10 ** (-sums[:, 0] / sums[:, 1])


@dataclass(frozen=True)
class Measure:
    """A metric's statistics for each case, and how their sums become a score.

    Most metrics are a `Measure.mean`. A case that the metric does not apply to holds NaN.
    """

    statistics: Floats  # (cases, K)
    signature: str  # the metric's own part of a row's signature, as "name:value|name:value"
    reduce: Callable[[Floats], Floats] = ratio  # (samples, K) -> (samples,)

    @classmethod
    def mean(cls, values: ArrayLike, signature: str = "") -> "Measure":
        """The mean of one number for each case."""
        column = np.asarray(values, dtype=np.float64)
        return cls(np.stack([column, np.ones_like(column)], axis=1), signature)

    @property
    def applies(self) -> NDArray[np.bool_]:
        return np.logical_not(np.isnan(self.statistics).any(axis=1))

    @property
    def value(self) -> float:
        """The score over all cases that the metric applies to."""
        return float(self.scores(self.statistics[self.applies].sum(axis=0, keepdims=True))[0])

    def scores(self, sums: Floats) -> Floats:
        with np.errstate(all="ignore"):
            return self.reduce(sums).round(DIGITS)

    def per_case(self) -> Floats:
        """Each case's score on its own."""
        values = np.full(len(self.statistics), np.nan)
        values[self.applies] = self.scores(self.statistics[self.applies])
        return values


Measures = dict[str, Measure]  # by metric


@dataclass(eq=False)
class MetricInput:
    """What every metric's function can read. It returns statistics for each of `cases`."""

    dataset: "Dataset"
    judges: "Judges"
    cases: "Sequence[Case]"
    _results: dict[Callable[..., Any], Any] = field(default_factory=dict, init=False, repr=False)

    def once(self, function: Callable[[Self], Result]) -> Result:
        """`function(self)`, remembered so that several metrics can share the work."""
        if function not in self._results:
            self._results[function] = function(self)
        return self._results[function]

    def measure(self, name: str) -> Measure | None:
        """Compute one metric of the table. None if it does not apply."""
        metric = METRICS[name]
        result = self.once(metric.load())
        measure = result.get(name) if isinstance(result, dict) else result
        if isinstance(result, dict) and measure is None:
            return None
        if not isinstance(measure, Measure) or len(measure.statistics) != len(self.cases):
            raise TypeError(
                f"{metric.function} must return Measure.mean(values), with one value for each of "
                f"the {len(self.cases)} cases: use NaN where `{name}` does not apply"
            )
        return measure


@dataclass(eq=False)
class Rewrites(MetricInput):
    """One system's outputs, one for each case and in the same order."""

    texts: Sequence[str]  # as the system wrote them
    outputs: Sequence[TokenTuple]  # the same, tokenised as the corpus was
    sample: Sequence[int]  # indices of the cases that the slow, pretrained judges score
    was_retokenised: bool = False

    @property
    def sources(self) -> list[TokenTuple]:
        return [case.example.tokens for case in self.cases]


class Row(NamedTuple):
    """One measurement, unique by its first five fields. `low` and `high` bound a 95% interval."""

    system: str
    seed: int | None
    split: str
    direction: str
    metric: str
    value: float
    low: float
    high: float
    n: int
    signature: str
    jackknife: tuple[float, ...] = ()  # the value without each group of cases, for paired tests

    @property
    def is_compared(self) -> bool:
        """Whether tables set it beside other systems': the pooled row, or else each direction's."""
        return (self.direction == ALL) != (self.metric in BY_DIRECTION)

    def to_record(self) -> dict[str, Any]:
        return {name: value for name, value in self._asdict().items() if value != ()}

    @classmethod
    def from_record(cls, record: Mapping[str, Any]) -> "Row":
        row = cls(*(record[name] for name in COLUMNS))
        return row._replace(jackknife=tuple(record.get("jackknife", ())))


COLUMNS = Row._fields[:-1]  # of a table of results


def results_document(rows: Iterable[Row]) -> dict[str, Any]:
    """What `results.json` holds and `xstyle score --json` prints."""
    return {"format": FORMAT, "rows": [row.to_record() for row in rows]}


def column_name(metric: str, direction: str) -> str:
    return metric if direction == ALL else f"{metric} {direction}"


def revision(signature: str) -> int:
    found = re.search(r"\|rev:(\d+)", signature)
    return int(found[1]) if found else 0
