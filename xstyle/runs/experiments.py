"""An experiment: one system trained on one corpus with one seed, then decoded and scored.

`run_experiment` takes data and returns data, so any worker can run it. Its three stages are cached
apart: a new metric retrains nothing.
"""

import hashlib
import json
import math
import sys
import time
from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property, lru_cache
from pathlib import Path
from statistics import fmean
from typing import TYPE_CHECKING, Any, NamedTuple

from threadpoolctl import threadpool_limits

from xstyle.cache import cached_files, stage_folder, stage_key
from xstyle.corpus.dataset import Dataset
from xstyle.corpus.examples import Answer, Request, Split
from xstyle.metrics.catalogue import REAL_TEXT
from xstyle.metrics.submissions import Submission, case_record
from xstyle.runs.provenance import machine_digest
from xstyle.settings import EvalSettings, PromptedSettings, Settings
from xstyle.systems.table import CONTROLS, GUARD_MODULE, HUMAN, System, find_system, register

if TYPE_CHECKING:
    from xstyle.metrics.evaluator import Evaluator
    from xstyle.metrics.personalisation import Rewriter
    from xstyle.systems.model import Model

UNTRAINED = (REAL_TEXT, *CONTROLS)
REVISION = 3  # raise it when this module changes what a stage holds
_EACH = ("joint", "meaning", "faithful", "grammar", "stock")  # stored beside each output
_LOG = "training-log.json"
_TRAINING_PACKAGES = ("torch", "numpy", "scikit-learn", "sacrebleu", "jieba", "regex")
_JUDGING_PACKAGES = ("scipy", "kenlm", "fasttext", "fasttext-community", "transformers")
_SCORING_PACKAGES = (*_TRAINING_PACKAGES, *_JUDGING_PACKAGES)
_ONE_STYLE = (
    "there are no scores, as the posts are in one style: the judges learn from two, and UMA and "
    "MRR need ten authors"
)
WITHOUT_TRIALS = (
    "has no `steer`, UMA or MRR, as its outputs answer no trials: list those with "
    "`xstyle score --template --trials`"
)

Files = Mapping[str, bytes]
Records = list[dict[str, Any]]


class Keys(NamedTuple):
    model: str
    outputs: str
    scores: str


@dataclass(frozen=True)
class Experiment:
    """All that a worker needs. Controls and the judges' own rows have no seed."""

    system: str
    seed: int | None
    settings: Settings
    dataset: Files = field(repr=False)
    start_from: Files | None = field(default=None, repr=False)
    own: System | None = None  # the system's row, if a user wrote it or named it
    judges: Path | None = None  # a packed run's, which score all its rows
    split: Split = "test"  # the one that is rewritten and scored
    given: Submission | None = field(default=None, repr=False)  # outputs that were made elsewhere

    @property
    def label(self) -> str:
        if self.system == REAL_TEXT:
            return "judges"
        return self.system if self.seed is None else f"{self.system} (seed {self.seed})"

    @property
    def method(self) -> str:
        """The system that makes the outputs. A variant's row has another name."""
        return (self.own and self.own.base) or self.system

    @property
    def has_model(self) -> bool:
        return self.system not in UNTRAINED and not self.given

    @property
    def is_external(self) -> bool:
        return self.has_model and find_system(self.method).is_external

    @property
    def is_guarded(self) -> bool:
        if not self.has_model:
            return False
        row = find_system(self.method)
        return self.settings.flat()[row.guard_setting] if row.guard_setting else row.is_guarded

    @property
    def _pretrained(self) -> list[str | None]:
        return _pretrained_judges(
            self.dataset["dataset.json"], self.dataset["dev.jsonl"], self.settings.eval
        )

    def keys(self, device: str) -> Keys:
        """Each stage's key takes in the one before, so a change recomputes just what follows."""
        settings = self.settings.flat()
        scoring = {name: settings.pop(name) for name in list(settings) if name.startswith("eval.")}
        inputs: dict[str, Any] = {
            "revision": REVISION,
            "system": self.method,
            "data": hashlib.sha256(self.dataset["dataset.json"]).hexdigest(),
        }
        if self.given:
            modules = ["xstyle.metrics.submissions"]
            inputs["given"] = hashlib.sha256(ascii(self.given).encode()).hexdigest()
        elif self.system in UNTRAINED:
            modules = ["xstyle.systems.controls"]
        else:
            modules = ["xstyle.systems.model", find_system(self.method).method.partition(":")[0]]
            inputs.update(settings, seed=self.seed, device=device)
            inputs["start_from"] = self.start_from and digest_files(self.start_from)
        if self.is_external:
            inputs["weights"] = _folder_checksum(self.settings.prompted)
        else:
            inputs = {k: value for k, value in inputs.items() if not k.startswith("prompted.")}
        model = stage_key(inputs, modules, _TRAINING_PACKAGES)
        writers = ["xstyle.corpus.dataset", *[GUARD_MODULE] * self.is_guarded]
        outputs = stage_key({"model": model, "split": self.split}, writers)
        # Scores made offline lack some metrics, and must not pass for whole ones later.
        scoring.update(outputs=outputs, threads=self.settings.threads, judges=self._pretrained)
        scoring["row"] = self.system
        scores = stage_key(scoring, ["xstyle.metrics.evaluator"], _SCORING_PACKAGES)
        return Keys(model, outputs, scores)

    @property
    def key(self) -> str:
        """What a run folder remembers, to tell whether its copy of the results is still current."""
        return self.keys(self.settings.device).scores


class Outcome(NamedTuple):
    """`records` holds the scores, outputs, curves and snapshots that there are."""

    records: dict[str, Records]
    model: Files | None
    facts: dict[str, Any]  # for the manifest: device, chosen step, notices, timings


def run_experiment(experiment: Experiment) -> Outcome:
    """Compute whichever stages this machine's cache lacks."""
    import scipy.linalg  # noqa: F401  (a limit reaches only the libraries that are loaded)
    import sklearn  # noqa: F401

    if experiment.own and experiment.own.source:
        register(replace(experiment.own, name=experiment.method))
    # Threads change the order of sums, and a cluster's worker may have any number of them.
    with threadpool_limits(experiment.settings.threads):
        return _Stages(experiment).outcome()


def untrained(dataset: Dataset) -> list[str]:
    """The judges' own rows, then the controls that the corpus allows."""
    has_references = any(post.references for post in dataset.test)
    return [name for name in UNTRAINED if name != HUMAN or has_references]


def score_outputs(
    evaluator: "Evaluator",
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


class Published:
    """A model as its users get it: behind the guard, and within the platform's limit."""

    def __init__(self, model: "Model") -> None:
        self._model, self.log_likelihood = model, model.log_likelihood

    def texts(self, requests: Sequence[Request]) -> list[str]:
        return list(map(str, self._model.transfer_requests(requests, shorten=True)))

    def rewrite(self, requests: Sequence[Request]) -> list[Answer]:
        texts = self.texts(requests)
        return list(map(Answer, texts, self.log_likelihood(requests, texts)))


@lru_cache(maxsize=4)
def _pretrained_judges(header: bytes, dev: bytes, settings: EvalSettings) -> list[str | None]:
    """The signatures of those that can be had. The first call downloads them."""
    if (facts := json.loads(header))["generated"] or len(facts["styles"]) == 1:
        return []
    from xstyle.hub import on_hand
    from xstyle.metrics.meaning import judge_models

    files = {"dataset.json": header, "dev.jsonl": dev, "test.jsonl": b"", "train.jsonl": b""}
    found = map(on_hand, judge_models(Dataset.from_files(files), settings).values())
    return [model and model.signature for model in found]


def _folder_checksum(settings: PromptedSettings) -> str | None:
    """A model in a folder may be trained further under the same name."""
    from xstyle.hub import Source, locate

    is_folder = (
        settings.model and not settings.address and Path(settings.model).expanduser().is_dir()
    )
    return locate(Source(settings.model)).revision if is_folder else None


def digest_files(files: Files) -> str:
    sums = {name: hashlib.sha256(data).hexdigest() for name, data in files.items()}
    return hashlib.sha256(json.dumps(sums, sort_keys=True).encode()).hexdigest()[:16]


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
                return Published(self.model).texts(requests), []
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
        from xstyle.metrics.evaluator import Evaluator

        evaluator = Evaluator(self.dataset, self.experiment.settings.eval)
        evaluator.judges.handed = self.experiment.judges
        records = score_outputs(evaluator, self.system, self.seed, texts, self.split)
        given = self.experiment.given
        model: Rewriter | None = given.trials if given else None
        if self.is_trained:
            model = Published(self.model) if self.experiment.is_guarded else self.model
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
