"""Published Yelp outputs and public human ratings under our metrics.

`yelp.json` stores the figures, never the text. `benchmarks/published.py` writes it.
"""

import json
from collections.abc import Iterator
from importlib.resources import files
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd

from xstyle.corpus.dataset import Case
from xstyle.corpus.examples import Example
from xstyle.errors import InputError
from xstyle.metrics.agreement import ASPECTS
from xstyle.metrics.evaluator import Evaluator
from xstyle.metrics.rows import ALL, Row
from xstyle.metrics.submissions import read_submissions

FORMAT = 1
STUDIES = {
    "li2018": "Li et al. 2018, Delete, Retrieve, Generate",
    "mir2019": "Mir et al. 2019, Evaluating Style Transfer for Text",
}
_RATING_COLUMNS = ("source", "output", "target", "study", *ASPECTS)
_RATED_METRICS = (
    "joint",
    "accuracy",
    "accuracy_length_blind",
    "accuracy_transformer",
    "self_bleu",
    "self_bleu_sentence",
    "bleu5",
    "ref_bleu",
    "ref_bleu_all",
    "perplexity",
    "perplexity_ends_uncounted",
    "perplexity_3gram",
    "unchanged",
    "degenerate",
)


class Reference(NamedTuple):
    """`scores` holds result rows. `correlations` has study, metric, aspect, spearman and n."""

    scores: pd.DataFrame
    correlations: pd.DataFrame


def stored_reference() -> Reference:
    document = json.loads(files(__name__).joinpath("yelp.json").read_text(encoding="utf-8"))
    return Reference(*(pd.DataFrame(document[name]) for name in Reference._fields))


def published_systems(outputs: Path) -> list[str]:
    """The systems that have a `SYSTEM.STYLE` file in a folder."""
    names = (path.name.removesuffix(".gz") for path in outputs.glob("[!.]*.*"))
    return sorted({name.rpartition(".")[0] for name in names})


def compute_reference(evaluator: Evaluator, outputs: Path, ratings: Path | None) -> Reference:
    """Score `copy` and each system in `outputs`, and correlate the metrics with the ratings."""
    cases = evaluator.cases()
    rows = evaluator.score([case.example.text for case in cases], system="copy")
    for name in published_systems(outputs):
        for system, _, texts in read_submissions(outputs / name, cases):
            rows += evaluator.score(texts, system=system)
    rows += evaluator.judge_rows()
    return Reference(
        pd.DataFrame([row for row in rows if row.direction == ALL], columns=Row._fields),
        pd.DataFrame(
            _correlations(evaluator, ratings) if ratings else [],
            columns=["study", "metric", "aspect", "spearman", "n"],
        ),
    )


def _correlations(evaluator: Evaluator, path: Path) -> Iterator[tuple[str, str, str, float, int]]:
    """Output by output, and each study apart: they asked different questions about style."""
    if not path.is_file():
        raise InputError(f"{path} is not a file: give the table of ratings, or none")
    table = pd.read_csv(path, converters={"source": str, "output": str})
    if missing := [column for column in _RATING_COLUMNS if column not in table]:
        raise InputError(f"{path} has no `{missing[0]}` column: give {', '.join(_RATING_COLUMNS)}")
    table["worst"] = table[list(ASPECTS)].min(axis=1, skipna=False)
    for study, rated in table.groupby("study"):
        scores = evaluator.per_output(
            list(rated["output"]), _rated_cases(evaluator, rated), _RATED_METRICS
        )
        # A reference rated as an output would be compared with itself.
        is_human = (rated["system"] == "Human").to_numpy() if "system" in rated else False
        for metric, values in scores.items():
            usable = np.isfinite(values) & ~np.logical_and(is_human, metric.startswith("ref_"))
            for aspect in (*ASPECTS, "worst"):
                pairs = rated[[aspect]].assign(metric=values)[usable].dropna()
                if pairs.nunique().min() > 1:
                    spearman = pairs.corr(method="spearman").iloc[0, 1]
                    yield str(study), metric, aspect, float(spearman), len(pairs)


def _rated_cases(evaluator: Evaluator, rated: pd.DataFrame) -> list[Case]:
    """A rated source from the test split keeps its references."""
    dataset = evaluator.dataset
    known = {(case.example.text, case.target): case for case in evaluator.cases()}
    cases = []
    for source, target in zip(rated["source"], rated["target"], strict=True):
        style = next(style for style in dataset.styles if style != target)
        example = Example(source, source, dataset.tokeniser(source), style)
        cases.append(known.get((source, target), Case(example, target, None, ())))
    return cases
