"""Each case's scores, as a run stores them for paired tests. They hold no text and no name.

A record covers one set of cases, such as the test split or the personalisation trials:

    {"system": "persona", "seed": 0, "split": "test",
     "ids": ["9f2c41d07a", ...], "groups": [0, ...], "directions": ["0>1", ...],
     "metrics": {"accuracy": {"signature": "...", "kind": "mean", "values": [1, null, ...]}}}

A direction gives two places in the corpus's list of styles. A value is null where the metric does
not apply, and a list of counts where the score is not a mean, as for corpus BLEU.
"""

import hashlib
import json
from collections.abc import Collection, Hashable, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from xstyle.corpus.dataset import Case
from xstyle.metrics.bleu import corpus_bleu
from xstyle.metrics.intervals import Floats, Measure, ratio
from xstyle.metrics.language_model import per_token
from xstyle.metrics.rows import ALL

Record = dict[str, Any]
_KINDS = {"mean": ratio, "bleu": corpus_bleu, "perplexity": per_token}
_FEWEST_AUTHORS = 5  # to resample: fewer would give intervals that mean nothing


@dataclass(frozen=True, eq=False)
class CaseScores:
    """One metric of one experiment, on the cases that it applies to."""

    system: str
    seed: int | None
    split: str
    metric: str
    signature: str
    ids: NDArray[np.str_]
    groups: NDArray[np.int64]  # cases of one group, as a rule one author's, are not independent
    directions: NDArray[np.str_]
    measure: Measure

    @property
    def value(self) -> float:
        """The score over all these cases, as in its row."""
        return float(self.measure.scores(self.measure.statistics.sum(axis=0, keepdims=True))[0])

    def per_case(self) -> Floats:
        return self.measure.per_case()

    def take(self, places: ArrayLike) -> "CaseScores":
        at = np.asarray(places)
        return replace(
            self,
            ids=self.ids[at],
            groups=self.groups[at],
            directions=self.directions[at],
            measure=replace(self.measure, statistics=self.measure.statistics[at]),
        )

    def within(self, direction: str, styles: Sequence[str]) -> "CaseScores":
        """The cases of a row's direction, such as `facebook>twitter`."""
        if direction == ALL:
            return self
        pairs = ((i, a, j, b) for i, a in enumerate(styles) for j, b in enumerate(styles))
        codes = [f"{i}>{j}" for i, a, j, b in pairs if f"{a}>{b}" == direction]
        return self.take(np.isin(self.directions, codes))


def clusters_of(cases: Sequence[Case]) -> list[Hashable]:
    """One author's posts are alike, so authors are resampled where there are enough."""
    posts = [case.example for case in cases]
    by_author = len({post.user for post in posts} - {None}) >= _FEWEST_AUTHORS
    return [(post.user,) if by_author and post.user else post.id for post in posts]


def describe_cases(cases: Sequence[Case], whole: Sequence[Case], styles: Sequence[str]) -> Record:
    """The ids, groups and directions of some cases of a split, which `whole` lists.

    Every post of the split goes into each id, so a guess at one post cannot be checked.
    """
    salt = hashlib.sha256(json.dumps([case.example.text for case in whole]).encode()).hexdigest()
    names = (json.dumps([salt, c.example.id, c.example.style, c.target]) for c in cases)
    numbers: dict[Hashable, int] = {}
    return {
        "ids": [hashlib.sha256(name.encode()).hexdigest()[:10] for name in names],
        "groups": [numbers.setdefault(cluster, len(numbers)) for cluster in clusters_of(cases)],
        "directions": [f"{styles.index(c.example.style)}>{styles.index(c.target)}" for c in cases],
    }


def describe_measure(measure: Measure, signature: str) -> Record:
    kind = next(name for name, reduce in _KINDS.items() if reduce is measure.reduce)
    values = [
        None if not applies else _short(row[0]) if kind == "mean" else list(map(_short, row))
        for row, applies in zip(measure.statistics.tolist(), measure.applies, strict=True)
    ]
    return {"signature": signature, "kind": kind, "values": values}


def read_cases(records: Iterable[Mapping[str, Any]]) -> list[CaseScores]:
    """One for each experiment, split and metric in some stored records."""
    found = []
    for record in records:
        columns = [np.array(record[name]) for name in ("ids", "groups", "directions")]
        for metric, stored in record["metrics"].items():
            places = [at for at, value in enumerate(stored["values"]) if value is not None]
            values = np.array([stored["values"][at] for at in places], dtype=np.float64)
            kind = stored["kind"]
            measure = (
                Measure.mean(values, "") if kind == "mean" else Measure(values, "", _KINDS[kind])
            )
            ids, groups, directions = (column[places] for column in columns)
            place = record["system"], record["seed"], record["split"], metric, stored["signature"]
            found.append(CaseScores(*place, ids, groups, directions, measure))
    return found


def keep_metrics(records: Iterable[Mapping[str, Any]], metrics: Collection[str]) -> list[Record]:
    """Stored records with these metrics alone. A record that has none of them is dropped."""
    cut = [
        {**record, "metrics": {k: v for k, v in record["metrics"].items() if k in metrics}}
        for record in records
    ]
    return [record for record in cut if record["metrics"]]


def _short(value: float) -> float:
    return int(value) if value.is_integer() else float(f"{value:.6g}")
