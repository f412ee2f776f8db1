"""Computing experiments: train a system, rewrite the test posts with it, and score the rewrites.

`compute_missing` sends each experiment that a run folder lacks to a worker process, which calls
`run_experiment`. That takes data and returns data, so a cluster's worker needs no shared disk. Its
three stages are cached separately, so a new metric retrains nothing.
"""

import json
import math
import sys
import time
from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import replace
from functools import cached_property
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


_PER_OUTPUT = ("joint", "meaning", "faithful", "grammar", "stock")
_LOG = "training-log.json"
_ONE_STYLE = (
    "there are no scores, as the posts are in one style: the judges learn from two, and UMA and "
    "MRR need ten authors"
)
_WITHOUT_TRIALS = (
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
        # Keep `xstyle clean` from the checkpoints and models of the jobs that have yet to start.
        note_use(*(key for job in missing.values() for each in DEVICES for key in job.keys(each)))
        threads = max((job.settings.threads for job in missing.values()), default=1)
        workers.run(run_experiment, missing, store, threads)
    return trained


def run_experiment(experiment: Experiment) -> Outcome:
    """Train, rewrite and score, skipping the stages that this machine's cache holds."""
    import scipy.linalg  # noqa: F401  (a limit reaches only the libraries that are loaded)
    import sklearn  # noqa: F401

    if experiment.own and experiment.own.source:
        register(replace(experiment.own, name=experiment.method))
    # Threads change the order of sums, and a cluster's worker may have any number of them.
    with threadpool_limits(experiment.settings.threads):
        return _Stages(experiment).outcome()


class _Stages:
    """One experiment's three cached stages: its model, its outputs and its scores."""

    def __init__(self, experiment: Experiment) -> None:
        self.experiment = experiment
        self.dataset = Dataset.from_files(experiment.dataset)
        self.device = _set_up_torch(experiment.settings) if experiment.has_model else "cpu"
        self.keys = experiment.keys(self.device)
        if experiment.judges:  # they may differ from those that this machine would train
            self.keys = self.keys._replace(scores=f"{self.keys.scores}-packed")
        self.checkpoint = stage_folder("checkpoints") / self.keys.model
        self.seconds: dict[str, float] = {}  # of the stages computed now, not found in the cache
        self.model_files: dict[str, bytes] = {}
        self.texts: list[str] = []

    def outcome(self) -> Outcome:
        experiment = self.experiment
        records: dict[str, Records] = {}
        facts: dict[str, Any] = {"machine": machine_digest()}
        notices: list[str] = []

        if experiment.has_model:
            self.model_files = cached_files("model", self.keys.model, self._train)
            self.checkpoint.unlink(missing_ok=True)
            log = json.loads(self.model_files.pop(_LOG))
            for kind in ("curves", "snapshots"):
                records[kind] = [{"seed": experiment.seed, **record} for record in log[kind]]
            facts.update(device=self.device, chosen_step=log["chosen_step"], machine=log["machine"])
            facts["losses"] = _final_losses(log["curves"])
            if experiment.start_from:
                notices.append(_adaptation_notice(log))

        if len(self.dataset.styles) == 1:
            notices.append(_ONE_STYLE)
        else:
            if given := experiment.given:
                self.texts, notices = list(given.outputs), list(given.notices)
            elif experiment.system != REAL_TEXT:
                self.texts, failures = self._cached_json("outputs", self._decode)
                notices += [f"warning: {experiment.system}: {failure}" for failure in failures]
            scored, remarks = self._cached_json("scores", self._score)
            records |= scored
            notices += remarks

        if experiment.given or experiment.is_external:
            del facts["machine"]  # a verdict expects the same outputs from the same machine
        if (own := experiment.own) and own.base:
            facts.update(added=own.base, summary=own.summary)
        facts.update(notices=notices, seconds=self.seconds, worker_peak_megabytes=_peak_megabytes())
        return Outcome(records, self.model_files or None, facts)

    def _train(self) -> Files:
        """The trained model's files, with the log of its training."""
        from xstyle.systems.model import Model, build
        from xstyle.training.loop import train

        experiment, seed = self.experiment, self.experiment.seed or 0
        self.checkpoint.parent.mkdir(parents=True, exist_ok=True)
        with self._timed("model"):
            dataset = replace(self.dataset, test=[])  # so that no method can learn from it
            original = Model.from_files(experiment.start_from) if experiment.start_from else None
            model, method = build(
                experiment.method, dataset, experiment.settings, original, seed=seed
            )
            trained = train(model, method, dataset, seed, checkpoint=self.checkpoint)
        log = {name: getattr(trained, name) for name in ("curves", "snapshots", "chosen_step")}
        log["machine"] = machine_digest()
        return {**trained.model.to_files(), _LOG: json.dumps(log).encode()}

    def _decode(self) -> tuple[list[str], list[str]]:
        """The outputs, and what went wrong in making them."""
        cases = self.dataset.cases(self.experiment.split)
        if not self.experiment.has_model:
            from xstyle.systems.controls import control_outputs

            return control_outputs(self.experiment.system, self.dataset, cases), []
        requests = [case.request for case in cases]
        if self.experiment.is_guarded:
            return GuardedModel(self._model).texts(requests), []
        return [answer.text for answer in self._model.rewrite(requests)], self._failures()

    def _score(self) -> tuple[dict[str, Records], list[str]]:
        """The records of scores, outputs and cases, and the evaluator's notices."""
        experiment, given = self.experiment, self.experiment.given
        system, seed, split = experiment.system, experiment.seed, experiment.split
        evaluator = Evaluator(self.dataset, experiment.settings.eval)
        evaluator.judges.packed = experiment.judges
        records = score_outputs(evaluator, system, seed, self.texts, split)
        model: Rewriter | None = given.trials if given else None
        if experiment.has_model:
            model = GuardedModel(self._model) if experiment.is_guarded else self._model
        if model:
            rows = evaluator.score_personalisation(model, system=system, seed=seed, split=split)
            records["scores"] += [row.to_record() for row in rows]
            failures = self._failures() if rows else []
            evaluator.notices += [f"{system}, in the trials: {each}" for each in failures]
        elif given and evaluator.trials(split):
            evaluator.notices.append(f"{system} {_WITHOUT_TRIALS}")
        records["cases"] = evaluator.case_records(system, seed, split)
        return records, evaluator.notices

    @cached_property
    def _model(self) -> "Model":
        """Always read back from its files, so that a cached model gives the same outputs."""
        from xstyle.systems.model import Model

        model, settings = Model.from_files(self.model_files), self.experiment.settings
        return model.served_at(settings.prompted.address) if self.experiment.is_external else model

    def _failures(self) -> list[str]:
        """Why some of the model's latest rewrites failed. The guard deals with its own failures."""
        if not self.experiment.has_model or self.experiment.is_guarded:
            return []
        return self._model.generator.notices()

    def _cached_json(self, stage: str, compute: Callable[[], Any]) -> Any:
        name = f"{stage}.json"

        def files() -> Files:
            with self._timed(stage):
                return {name: json.dumps(compute()).encode()}

        return json.loads(cached_files(stage, getattr(self.keys, stage), files)[name])

    @contextmanager
    def _timed(self, stage: str) -> Iterator[None]:
        print(f"\rcomputing {stage}\r", end="", file=sys.stderr, flush=True)  # for `Progress`
        start = time.monotonic()
        yield
        self.seconds[stage] = round(time.monotonic() - start, 1)


def score_outputs(
    evaluator: Evaluator,
    system: str,
    seed: int | None,
    texts: Sequence[str],
    split: Split = "test",
) -> dict[str, Records]:
    """The `scores` that need no model, and the `outputs`, each with scores of its own."""
    if system == REAL_TEXT:
        evaluator.prepare()
        return {"scores": [row.to_record() for row in evaluator.judge_rows(split)]}
    cases = evaluator.cases(split)
    pairs = list(zip(map(case_record, cases), texts, strict=True))
    if system == HUMAN:
        pairs = [pair for pair, case in zip(pairs, cases, strict=True) if case.references]
        rows, scores = evaluator.score_references(system, split, each=_PER_OUTPUT)
    else:
        rows = evaluator.score(texts, system=system, seed=seed, split=split)
        scores = evaluator.explain(texts, split=split, metrics=_PER_OUTPUT)
    outputs = [
        {"id": case["id"], "seed": seed, **case, "output": text}
        | {name: own[name] for name in (*_PER_OUTPUT, "reason") if name in own}
        for (case, text), own in zip(pairs, scores, strict=True)
    ]
    return {"scores": [row.to_record() for row in rows], "outputs": outputs}


class GuardedModel:
    """A model as its users get it: checked by the guard, and within the platform's length limit."""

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
    by_step = {row["step"]: row["value"] for row in log["curves"] if row["name"] == "dev merit"}
    if not log["chosen_step"]:
        return "adapting did not help on the dev posts, so the stored model has its old weights"
    return (
        "adapting raised the probability per token of the dev posts, given their rewrites, from "
        f"{by_step[0]:.3f} to {by_step[log['chosen_step']]:.3f}"
    )


def _set_up_torch(settings: Settings) -> str:
    """Set its number of threads, and return the device to use."""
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
