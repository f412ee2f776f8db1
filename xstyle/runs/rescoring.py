"""A stored run under today's metrics, from its outputs alone.

What `strength` does to a model's scores.
"""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import pandas as pd

from xstyle.corpus.dataset import Dataset
from xstyle.corpus.examples import Split
from xstyle.corpus.public import PUBLIC_NAMES
from xstyle.corpus.sources import Sources
from xstyle.errors import InputError
from xstyle.metrics.catalogue import NEED_A_MODEL, REAL_TEXT, column_name
from xstyle.metrics.evaluator import Evaluator
from xstyle.metrics.paired import keep_metrics
from xstyle.metrics.submissions import line_up
from xstyle.report.page import write_report
from xstyle.runs.experiments import UNTRAINED, Records, score_outputs, untrained
from xstyle.runs.folder import RunFolder, kit_judges
from xstyle.runs.plan import load_dataset
from xstyle.runs.run import Run
from xstyle.runs.scoring import label
from xstyle.settings import check_limits
from xstyle.systems.controls import control_outputs
from xstyle.systems.model import Model
from xstyle.terminal import say

_OTHER_DATA = (
    "the scores were made again on the same test posts, but today's copy of the corpus or its "
    "tokens differ from those that the systems were trained on"
)


def rescore(
    run: Path | str, corpus: "Sources | None" = None, *, settings: Mapping[str, Any] | None = None
) -> Run:
    """Score every system's stored outputs again, and add the controls that the run lacks.

    The personalisation scores need the model, and stay as they are. `corpus` is needed only
    where the run's posts are neither built in, packed with it, nor in the cache. `settings` may
    change those under `eval.`, and `data.reverses`.
    """
    folder = RunFolder(run)
    opened = Run(folder)
    if not folder.has_text:
        raise InputError(f"{run} holds scores alone: give a run that has its outputs/ folder")
    for name in settings or ():
        if not name.startswith(("eval.", "data.reverses")):
            raise InputError(f"{name} would need new training: rescoring takes eval. settings")
    chosen = check_limits(opened.settings.updated(settings or {}))
    with folder.alone():
        folder.verify(kinds=["scores", "outputs"])
        dataset = _dataset(opened, corpus)
        if len(dataset.styles) == 1:
            raise InputError(f"{run} has posts in one style, so there is nothing to score")
        evaluator = Evaluator(replace(dataset, reverses=chosen.data.reverses), chosen.eval)
        evaluator.judges.handed = kit_judges(folder.path)
        # All are lined up first, so that a mismatch changes nothing.
        for (system, seed), texts in _outputs(folder, evaluator).items():
            say(f"Scoring {label(system, seed)}")
            evaluator.notices.clear()
            records = score_outputs(evaluator, system, seed, texts)
            rows = records["scores"]
            # What cannot be computed now, for want of a model or a judge, stays as it was.
            kept = {*NEED_A_MODEL, *evaluator.left_out} - {row["metric"] for row in rows}
            rows += [
                row for row in _stored(folder, "scores", system, seed) if row["metric"] in kept
            ]
            cases = evaluator.case_records(system, seed)
            cases += keep_metrics(_stored(folder, "cases", system, seed), kept)
            is_poorer = evaluator.left_out and _stored(folder, "outputs", system, seed)
            notices = [*_earlier_notices(folder, system, seed), *evaluator.notices]
            notices += [_OTHER_DATA] * (dataset.fingerprint != opened.manifest["data"]["checksum"])
            explained = None if is_poorer else records.get("outputs")
            folder.replace_scores(system, seed, rows, dict.fromkeys(notices), explained, cases)
        write_report(opened)
    return opened


def _dataset(run: Run, corpus: "Sources | None") -> Dataset:
    name = run.manifest["data"]["name"]
    if corpus is None:
        try:
            return run.dataset
        except InputError:
            if name not in PUBLIC_NAMES:
                raise InputError(f"the posts of {name} are not at hand: give --corpus") from None
    return load_dataset(name if corpus is None else corpus, run.settings.data)


def _outputs(folder: RunFolder, evaluator: Evaluator) -> dict[tuple[str, int | None], list[str]]:
    dataset, cases = evaluator.dataset, evaluator.cases()
    outputs: dict[tuple[str, int | None], list[str]] = {
        (name, None): [] if name == REAL_TEXT else control_outputs(name, dataset, cases)
        for name in untrained(dataset)
    }
    is_the_runs = dataset.fingerprint == folder.manifest["data"]["checksum"]
    for entry in folder.manifest["experiments"]:
        system, seed = entry["system"], entry["seed"]
        if system not in UNTRAINED:
            lines = enumerate(folder.records("outputs", system), 1)
            own = [(number, record) for number, record in lines if record["seed"] == seed]
            path = folder.path / "outputs" / f"{system}.jsonl"
            try:
                outputs[system, seed] = line_up(path, own, cases)[0]
            except InputError:
                if not (entry["stale"] and is_the_runs):
                    raise
                say(f"{label(system, seed)} keeps its scores: it rewrote an earlier corpus.")
    return outputs


def _stored(folder: RunFolder, kind: str, system: str, seed: int | None) -> Records:
    return [record for record in folder.records(kind, system) if record["seed"] == seed]


def _earlier_notices(folder: RunFolder, system: str, seed: int | None) -> list[str]:
    return [
        notice
        for entry in folder.manifest["experiments"]
        if (entry["system"], entry["seed"]) == (system, seed)
        for notice in entry["notices"]
        if "could not be downloaded" not in notice
    ]


STRENGTHS = (0.1, 0.25, 0.5, 0.75, 1.0)
_METRICS = ("accuracy", "self_bleu", "ref_bleu_all", "perplexity", "unchanged")


def dial(
    model: Model,
    evaluator: Evaluator,
    split: Split = "dev",
    strengths: Sequence[float] = STRENGTHS,
    *,
    intervals: bool = False,
) -> pd.DataFrame:
    """Scores at each strength, and with `intervals` the columns `METRIC low` and `METRIC high`."""
    requests = [case.request for case in evaluator.cases(split)]
    fields = {"": "value"} | ({" low": "low", " high": "high"} if intervals else {})
    table = {}
    for strength in strengths:
        outputs = [answer.text for answer in model.rewrite(requests, strength=strength)]
        rows = evaluator.score(outputs, system=model.system, split=split, metrics=_METRICS)
        table[strength] = {
            column_name(row.metric, row.direction) + suffix: getattr(row, field)
            for suffix, field in fields.items()
            for row in rows
            if row.is_compared
        }
    return pd.DataFrame.from_dict(table, "index").rename_axis("strength")
