"""The table of metrics. Raise a metric's revision whenever its definition changes.

A reported number, with its interval and the signature of how it was measured.
"""

import re
from collections.abc import Iterable, Mapping
from typing import Any, Literal, NamedTuple

from xstyle.errors import unknown_name


class Metric(NamedTuple):
    """`family` names the metrics that are computed together."""

    family: str
    better: Literal["higher", "lower", "neither"]
    summary: str
    revision: int = 1


METRICS = {
    "joint": Metric("joint", "higher", "style gained × meaning × grammar, if faithful", 2),
    "meaning": Metric("meaning", "higher", "how much of the source's content is kept"),
    "faithful": Metric("faithful", "higher", "share that invent and reverse nothing"),
    "grammar": Metric("grammar", "higher", "whether it is as well formed as its source"),
    "stock": Metric("stock", "lower", "share that gain a phrase added to many authors' posts"),
    "accuracy": Metric("fasttext", "higher", "share that fastText gives the target style"),
    "accuracy_length_blind": Metric("length_blind", "higher", "the same, by wording alone"),
    "accuracy_transformer": Metric("transformer", "higher", "the same, by a Transformer"),
    "self_bleu": Metric("self_bleu", "higher", "corpus BLEU against the source"),
    "self_bleu_sentence": Metric("self_bleu", "higher", "mean sentence BLEU against the source"),
    "bleu5": Metric("self_bleu", "higher", "mean 5-gram sentence BLEU against the source"),
    "bleu5_short": Metric("self_bleu", "neither", "share of outputs under five tokens"),
    "ref_bleu": Metric("ref_bleu", "higher", "corpus BLEU against the first reference"),
    "ref_bleu_sentence": Metric("ref_bleu", "higher", "mean sentence BLEU against the same"),
    "ref_bleu_all": Metric("ref_bleu", "higher", "corpus BLEU against all references"),
    "perplexity": Metric("5gram", "lower", "5-gram model, sentence ends counted"),
    "perplexity_ends_uncounted": Metric("5gram", "lower", "5-gram model, as MSSRNet counts"),
    "perplexity_3gram": Metric("3gram", "lower", "3-gram model, as in the persona paper"),
    "perplexity_3gram_ends_uncounted": Metric("3gram", "lower", "3-gram model, ends not counted"),
    "unchanged": Metric("faults", "lower", "share of outputs with the source's very tokens"),
    "empty": Metric("faults", "lower", "share of outputs without a token"),
    "repeating": Metric("faults", "lower", "share that repeat words as the source does not"),
    "unknown": Metric("faults", "lower", "share that hold an unknown-word mark"),
    "degenerate": Metric("faults", "lower", "share that are empty, repeating or hold such a mark"),
    "habit_recovery": Metric("habits", "higher", "share of the author's habits got right", 2),
    "uma": Metric("literal", "higher", "the author's history gives the likeliest of ten rewrites"),
    "mrr": Metric("literal", "higher", "mean reciprocal rank of the same"),
    "uma_real": Metric("real", "higher", "the author's history best explains their real post"),
    "mrr_real": Metric("real", "higher", "mean reciprocal rank of the same"),
    "uma_single": Metric("single", "neither", "the author's history best explains its own rewrite"),
    "mrr_single": Metric("single", "neither", "mean reciprocal rank of the same"),
    "uma_single_control": Metric("single", "neither", "`uma_single` with a decoy as the author"),
    "mrr_single_control": Metric("single", "neither", "`mrr_single` with a decoy as the author"),
    "steer": Metric("steer", "higher", "a classifier prefers the author whose history was given"),
    "steer_paired": Metric("steer", "higher", "it matches two rewrites to their two authors"),
}
# These ask a model for new rewrites and probabilities, so outputs alone do not give them.
NEED_A_MODEL = tuple(
    name for name, each in METRICS.items() if each.family in ("literal", "real", "single", "steer")
)
# Compared one direction at a time. Pooled, outputs that are too long one way and too short the
# other hide both errors.
BY_DIRECTION = ("ref_bleu", "ref_bleu_all")
# Those that the papers' claims and ablations are judged on. Their rows carry a jackknife.
PAIRED = (
    *("accuracy", "self_bleu", "bleu5", "ref_bleu", "perplexity_ends_uncounted", "joint"),
    *("habit_recovery", "uma", "mrr", "uma_real", "mrr_real"),
)


def choose_metrics(names: Iterable[str] | None) -> list[str]:
    """The named metrics in the table's order, or all of them."""
    wanted = list(METRICS) if names is None else [names] if isinstance(names, str) else list(names)
    for name in wanted:
        if name not in METRICS:
            raise unknown_name("metric", name, METRICS)
    return [name for name in METRICS if name in wanted]


FORMAT = 1
ALL = "all"  # the direction that pools the others
REAL_TEXT = "real-text"  # the `system` of the rows in which judges score real posts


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
