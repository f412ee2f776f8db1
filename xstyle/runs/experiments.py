"""Computing experiments: train a system, rewrite the test posts with it, and score the rewrites.

`compute_missing` hands each experiment that a run folder lacks to a worker process, which calls
`run_experiment`. That takes data and returns data, so a cluster's worker needs no shared disk. Its
three stages are cached separately, so a new metric retrains nothing.
"""

import json
import math
import sys
import time
from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from functools import cached_property
from pathlib import Path
from statistics import fmean
from typing import TYPE_CHECKING, Any

from threadpoolctl import threadpool_limits

from xstyle.cache import cached_files, in_use, note_use, stage_folder
from xstyle.corpus.dataset import Dataset
from xstyle.corpus.examples import Answer, Request, Split
from xstyle.metrics.catalogue import REAL_TEXT
from xstyle.metrics.evaluator import Evaluator
from xstyle.metrics.submissions import case_record
from xstyle.runs.folder import Outcome, RunFolder
from xstyle.runs.plan import Experiment, Files
from xstyle.runs.provenance import Records, machine_digest
from xstyle.runs.workers import Workers
from xstyle.settings import DEVICES, Settings
from xstyle.systems.table import HUMAN, register
from xstyle.terminal import duration

if TYPE_CHECKING:
    from xstyle.metrics.personalisation import Rewriter
    from xstyle.systems.model import Model


_EACH = ("joint", "meaning", "faithful", "grammar", "stock")  # stored beside each output
_LOG = "training-log.json"
_ONE_STYLE = (
    "there are no scores, as the posts are in one style: the judges learn from two, and UMA and "
    "MRR need ten authors"
)
WITHOUT_TRIALS = (
    "has no `steer`, UMA or MRR, as its outputs answer no trials: list those with "
    "`xstyle score --template --trials`"
)


def compute_missing(
    folder: RunFolder, experiments: Sequence[Experiment], workers: Workers, again: bool = False
) -> int:
    """Run and store the experiments that the folder lacks. Returns how many models were trained."""
    trained = 0

    def store(experiment: Experiment, outcome: Outcome) -> str:
        nonlocal trained
        folder.store(experiment, outcome)
        seconds = outcome.facts["seconds"]
        trained += "model" in seconds
        stages = ", ".join(f"{stage} in {duration(time)}" for stage, time in seconds.items())
        return stages or "from the cache"

    missing = {each.label: each for each in experiments if again or not folder.holds(each)}
    with in_use():
        # Those that wait their turn may have a checkpoint or a model in the cache already.
        note_use(*(key for job in missing.values() for each in DEVICES for key in job.keys(each)))
        threads = max((job.settings.threads for job in missing.values()), default=1)
        workers.run(run_experiment, missing, store, threads)
    return trained


def run_experiment(experiment: Experiment) -> Outcome:
    """Compute whichever stages this machine's cache lacks."""
    import scipy.linalg  # noqa: F401  (a limit reaches only the libraries that are loaded)
    import sklearn  # noqa: F401

    if experiment.own and experiment.own.source:
        register(replace(experiment.own, name=experiment.method))
    # Threads change the order of sums, and a cluster's worker may have any number of them.
    with threadpool_limits(experiment.settings.threads):
        return _Stages(experiment).outcome()


class _Stages:
    def __init__(self, experiment: Experiment) -> None:
        self.experiment = experiment
        self.system, self.seed, self.split = experiment.system, experiment.seed, experiment.split
        self.is_trained = experiment.has_model
        self.dataset = Dataset.from_files(experiment.dataset)
        self.device = _claim_device(experiment.settings) if self.is_trained else "cpu"
        self.keys = experiment.keys(self.device)
        if experiment.judges:  # this machine's own may differ from them
            self.keys = self.keys._replace(scores=f"{self.keys.scores}-handed")
        self.seconds: dict[str, float] = {}  # of the stages computed now, not found in the cache
        self.model_files: dict[str, bytes] = {}

    def outcome(self) -> Outcome:
        records: dict[str, Records] = {}
        facts: dict[str, Any] = {"machine": machine_digest()}
        notices: list[str] = []
        if self.is_trained:
            checkpoint = stage_folder("checkpoints") / self.keys.model
            checkpoint.parent.mkdir(parents=True, exist_ok=True)
            self.model_files = self._stage("model", lambda: self._train(checkpoint))
            checkpoint.unlink(missing_ok=True)
            log = json.loads(self.model_files.pop(_LOG))
            for kind in ("curves", "snapshots"):
                records[kind] = [{"seed": self.seed, **record} for record in log[kind]]
            facts.update(
                device=self.device, chosen_step=log["chosen_step"], machine=log.get("machine")
            )
            facts["losses"] = _final_losses(log["curves"])
            if self.experiment.start_from:
                notices.append(_adaptation_notice(log))
        if len(self.dataset.styles) == 1:
            notices.append(_ONE_STYLE)
        else:
            texts: list[str] = []
            if given := self.experiment.given:
                texts, notices = list(given.outputs), list(given.notices)
            elif self.system != REAL_TEXT:
                texts, failures = self._json_stage("outputs", self._decode)
                notices += [f"warning: {self.system}: {failure}" for failure in failures]
            scored, remarks = self._json_stage("scores", lambda: self._score(texts))
            records |= scored
            notices += remarks
        if self.experiment.given or self.experiment.is_external:
            del facts["machine"]  # it promises the same outputs from the same key
        if (own := self.experiment.own) and own.base:
            facts.update(added=own.base, summary=own.summary)
        facts.update(notices=notices, seconds=self.seconds, worker_peak_megabytes=_peak_megabytes())
        return Outcome(records, self.model_files or None, facts)

    @cached_property
    def model(self) -> "Model":
        """Always read back from its files, so that a cached model gives the same outputs."""
        from xstyle.systems.model import Model

        model, settings = Model.from_files(self.model_files), self.experiment.settings
        return model.served_at(settings.prompted.address) if self.experiment.is_external else model

    def _stage(self, stage: str, make: Callable[[], Files]) -> dict[str, bytes]:
        def timed() -> Files:
            print(f"\rcomputing {stage}\r", end="", file=sys.stderr, flush=True)
            start = time.monotonic()
            files = make()
            self.seconds[stage] = round(time.monotonic() - start, 1)
            return files

        return cached_files(stage, getattr(self.keys, stage), timed)

    def _json_stage(self, stage: str, make: Callable[[], Any]) -> Any:
        name = f"{stage}.json"
        return json.loads(self._stage(stage, lambda: {name: json.dumps(make()).encode()})[name])

    def _train(self, checkpoint: Path) -> Files:
        from xstyle.systems.model import Model, build
        from xstyle.training.loop import train

        experiment, seed = self.experiment, self.seed or 0
        dataset = replace(self.dataset, test=[])  # so that no method can learn from it by mistake
        original = Model.from_files(experiment.start_from) if experiment.start_from else None
        model, method = build(experiment.method, dataset, experiment.settings, original, seed=seed)
        trained = train(model, method, dataset, seed, checkpoint=checkpoint)
        log = {name: getattr(trained, name) for name in ("curves", "snapshots", "chosen_step")}
        log["machine"] = machine_digest()
        return {**trained.model.to_files(), _LOG: json.dumps(log).encode()}

    def _decode(self) -> tuple[list[str], list[str]]:
        """The outputs, and what went wrong in making them."""
        cases = self.dataset.cases(self.split)
        if self.is_trained:
            requests = [case.request for case in cases]
            if self.experiment.is_guarded:
                return GuardedModel(self.model).texts(requests), []
            return [answer.text for answer in self.model.rewrite(requests)], self._failures()
        from xstyle.systems.controls import control_outputs

        return control_outputs(self.system, self.dataset, cases), []

    def _failures(self) -> list[str]:
        """Of the model's latest rewrites. The guard gives the source in their place."""
        return (
            self.model.generator.notices()
            if self.is_trained and not self.experiment.is_guarded
            else []
        )

    def _score(self, texts: list[str]) -> tuple[dict[str, Records], list[str]]:
        evaluator = Evaluator(self.dataset, self.experiment.settings.eval)
        evaluator.judges.handed = self.experiment.judges
        records = score_outputs(evaluator, self.system, self.seed, texts, self.split)
        given = self.experiment.given
        model: Rewriter | None = given.trials if given else None
        if self.is_trained:
            model = GuardedModel(self.model) if self.experiment.is_guarded else self.model
        if model:
            rows = evaluator.score_personalisation(
                model, system=self.system, seed=self.seed, split=self.split
            )
            records["scores"] += [row.to_record() for row in rows]
            failures = self._failures() if rows else []
            evaluator.notices += [f"{self.system}, in the trials: {each}" for each in failures]
        elif given and evaluator.trials(self.split):
            evaluator.notices.append(f"{self.system} {WITHOUT_TRIALS}")
        records["cases"] = evaluator.case_records(self.system, self.seed, self.split)
        return records, evaluator.notices


def score_outputs(
    evaluator: Evaluator,
    system: str,
    seed: int | None,
    texts: Sequence[str],
    split: Split = "test",
) -> dict[str, Records]:
    """The `scores` that outputs alone decide, and the `outputs`, each with its own."""
    if system == REAL_TEXT:
        evaluator.prepare()
        return {"scores": [row.to_record() for row in evaluator.judge_rows(split)]}
    cases = evaluator.cases(split)
    pairs = list(zip(map(case_record, cases), texts, strict=True))
    if system == HUMAN:
        pairs = [pair for pair, case in zip(pairs, cases, strict=True) if case.references]
        rows, scores = evaluator.score_references(system, split, each=_EACH)
    else:
        rows = evaluator.score(texts, system=system, seed=seed, split=split)
        scores = evaluator.explain(texts, split=split, metrics=_EACH)
    outputs = [
        {"id": case["id"], "seed": seed, **case, "output": text}
        | {name: own[name] for name in (*_EACH, "reason") if name in own}
        for (case, text), own in zip(pairs, scores, strict=True)
    ]
    return {"scores": [row.to_record() for row in rows], "outputs": outputs}


class GuardedModel:
    """A model as its users get it: behind the guard, and within the platform's limit."""

    def __init__(self, model: "Model") -> None:
        self._model, self.log_likelihood = model, model.log_likelihood

    def texts(self, requests: Sequence[Request]) -> list[str]:
        return list(map(str, self._model.transfer_requests(requests, shorten=True)))

    def rewrite(self, requests: Sequence[Request]) -> list[Answer]:
        texts = self.texts(requests)
        return list(map(Answer, texts, self.log_likelihood(requests, texts)))


def _final_losses(curves: Records) -> dict[str, float]:
    """The mean of each logged loss over the second half of its phase."""
    points = defaultdict(list)
    for point in curves:
        if not point["name"].startswith("dev ") and math.isfinite(point["value"]):
            points[f"{point['name']} loss ({point['phase']})"].append(point["value"])
    return {name: round(fmean(found[len(found) // 2 :]), 5) for name, found in points.items()}


def _adaptation_notice(log: Mapping[str, Any]) -> str:
    merits = {row["step"]: row["value"] for row in log["curves"] if row["name"] == "dev merit"}
    if not log["chosen_step"]:
        return "adapting did not help on the dev posts, so the stored model has its old weights"
    return (
        "adapting raised the probability per token of the dev posts, given their rewrites, from "
        f"{merits[0]:.3f} to {merits[log['chosen_step']]:.3f}"
    )


def _claim_device(settings: Settings) -> str:
    import torch

    from xstyle.training.loop import resolve_device

    torch.set_num_threads(settings.threads)  # decoding needs it too when the model was cached
    return resolve_device(settings)


def _peak_megabytes() -> int:
    if sys.platform == "win32":
        import psutil

        return psutil.Process().memory_info().peak_wset >> 20
    import resource

    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
    return peak >> (20 if sys.platform == "darwin" else 10)
