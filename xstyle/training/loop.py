"""The one training loop: it takes a method's steps, validates on dev, and saves checkpoints.

Start at `train`. The file ends with the method that adapts a trained model to a few hundred posts.
"""

import hashlib
import json
import math
import sys
import time
from collections import defaultdict
from collections.abc import Mapping
from copy import deepcopy
from dataclasses import dataclass, field
from pathlib import Path
from random import Random
from typing import TYPE_CHECKING, Any

import numpy as np
import safetensors.torch
import torch
from torch import Tensor, nn

from xstyle.cache import building, stage_folder, stage_key
from xstyle.corpus.dataset import Dataset
from xstyle.corpus.examples import Request
from xstyle.errors import InputError, TrainingError
from xstyle.files import write_atomically
from xstyle.settings import Settings
from xstyle.terminal import progress_bar
from xstyle.training.generator import Generator
from xstyle.training.method import (
    DEV_SCORE,
    DIVERGED,
    Losses,
    Method,
    Optimiser,
    Phase,
    Scores,
    Step,
    Validator,
)
from xstyle.training.profile import Profile
from xstyle.training.training_set import TrainingSet

if TYPE_CHECKING:
    from xstyle.systems.model import Model

_SAVE_SECONDS = 45
_CURVE_POINTS = 50  # per phase
_SNAPSHOT_POSTS = 6
_SNAPSHOT_HALVINGS = 7  # at a half of each phase, a quarter and so on, as early steps change most
_LONG_RUN_STEPS = 20000  # from here on, say how long training will take
_TIMED_BATCH = 8
_SHORT_POST = 20  # tokens
_CHECKPOINT_FORMAT = 2
_RECORDED = ("step", "best_score", "chosen_step", "curves", "snapshots", "recent")
_DIGEST_SIZE = hashlib.sha256().digest_size


@dataclass(frozen=True)
class Trained:
    """A model at its best dev checkpoint, and the record of its training."""

    model: "Model"
    curves: list[dict[str, Any]]  # step, phase, name, value
    snapshots: list[dict[str, Any]]  # step, source, target_style, output
    chosen_step: int


def train(
    model: "Model",
    method: Method,
    dataset: Dataset,
    seed: int,
    *,
    checkpoint: Path | None = None,
    progress: bool = True,
) -> Trained:
    """Take all of a method's steps, resuming from `checkpoint` if it is there.

    One seed gives one result, however often the training is interrupted.
    """
    if not method.optimisers:  # a prompted model
        return Trained(model, [], [], 0)
    trainer = _Trainer(model, method, dataset, seed, checkpoint, progress)
    state, phases = trainer.state, _limit_epochs(method, dataset)
    if sum(phase.steps for phase in phases) >= _LONG_RUN_STEPS:
        hours = trainer.estimate_seconds(phases) / 3600
        print(f"{model.system}: training needs about {hours:.1f} hours here", file=sys.stderr)
    if checkpoint and checkpoint.exists():
        state.restore(checkpoint.read_bytes())
    warm_start = phases[: method.warm_phases]
    if method.is_adapting:
        if state.step == 0:
            trainer.validate(phases[0])  # adapting must beat the original model
    elif warm_start and state.step <= sum(phase.steps for phase in warm_start):
        trainer.run_cached(warm_start)
    trainer.run(phases)
    model.generator.load_state_dict(state.best_weights or model.generator.state_dict())
    model.generator.eval()
    chosen_step = state.chosen_step if state.best_weights else state.step
    return Trained(model, state.curves, state.snapshots, chosen_step)


def take_step(phase: Phase, generator: nn.Module, rng: Random, progress: float) -> Losses:
    """Call the method's step. torch's random numbers too are seeded from `rng`."""
    torch.manual_seed(rng.getrandbits(63))
    generator.train()
    losses = phase.run(Step(rng, progress))
    if not all(map(math.isfinite, losses.values())):
        raise TrainingError(DIVERGED)
    return losses


def resolve_device(settings: Settings) -> str:
    """Where to train. `auto` never takes `mps`, so that a Mac's default is the tested CPU."""
    if settings.device == "auto":
        return "cuda" if torch.cuda.is_available() else "cpu"
    if not torch.get_device_module(settings.device).is_available():
        raise InputError(
            f"device={settings.device}, but torch sees no such GPU: use --set device=cpu"
        )
    return settings.device


class _Trainer:
    """One experiment's training, from its first step or from a checkpoint."""

    def __init__(
        self,
        model: "Model",
        method: Method,
        dataset: Dataset,
        seed: int,
        checkpoint: Path | None,
        progress: bool,
    ) -> None:
        self.state = TrainingState(method.optimisers)
        self._model, self._method, self._dataset, self._seed = model, method, dataset, seed
        self._validator = method.validator(dataset, model)
        self._checkpoint, self._progress = checkpoint, progress
        self._saved = time.monotonic()

    def run(self, phases: list[Phase]) -> None:
        """Take whichever of the phases' steps have not been taken yet."""
        first = 0
        for phase in phases:
            if self.state.step < first + phase.steps:
                self._run_phase(phase, done=self.state.step - first)
            first += phase.steps

    def _run_phase(self, phase: Phase, done: int) -> None:
        state = self.state
        between_points = math.ceil(phase.steps / _CURVE_POINTS)
        checks = self._method.settings.train.checks * phase.validates
        validate_after = {math.ceil(phase.steps * (n + 1) / checks) for n in range(checks)}
        halvings = range(_SNAPSHOT_HALVINGS * phase.validates)
        snapshot_after = {math.ceil(phase.steps / 2**n) for n in halvings}
        label = f"{self._model.system}, {phase.name}"
        steps = range(done, phase.steps)
        bar = progress_bar(
            steps, label, total=phase.steps, initial=done, disable=not self._progress
        )
        for number in bar:
            rng = Random(f"{self._seed}/{state.step}")
            losses = take_step(phase, self._model.generator, rng, number / phase.steps)
            for name, value in losses.items():
                state.recent.setdefault(name, []).append(value)
            state.step += 1
            if number + 1 in validate_after:
                self.validate(phase)
            elif number + 1 in snapshot_after:
                self._snapshot()
            if (number + 1) % between_points == 0 or number + 1 == phase.steps:
                means = {name: sum(values) / len(values) for name, values in state.recent.items()}
                state.recent.clear()
                self._record(phase, means)
                bar.set_postfix(means, refresh=False)
            if self._checkpoint and time.monotonic() - self._saved > _SAVE_SECONDS:
                write_atomically(self._checkpoint, state.to_bytes())
                self._saved = time.monotonic()

    def run_cached(self, warm_start: list[Phase]) -> None:
        """Run the first phases, unless an experiment that differs only later has cached them."""
        method, unused = self._method, ("data.", "eval.", *self._method.later_settings)
        inputs = {
            "data": [self._dataset.fingerprint, self._dataset.pairs],
            "settings": {
                k: v for k, v in method.settings.flat().items() if not k.startswith(unused)
            },
            "run": [type(method).__name__, self._seed, self._model.generator.device.type],
        }
        packages = ["torch", "numpy", "scipy", "scikit-learn"]
        key = stage_key(inputs, [__name__, type(method).__module__], packages)
        with building("warm-start", key) as folder:
            if folder:
                self.run(warm_start)
                (folder / "state").write_bytes(self.state.to_bytes())
        self.state.restore((stage_folder("warm-start") / key / "state").read_bytes())

    def validate(self, phase: Phase) -> None:
        """Score the generator on dev, and keep its weights unless earlier ones were better."""
        state, generator = self.state, self._model.generator.eval()
        scores = self._validator.check(self._model)
        self._record(phase, scores)
        self._snapshot()
        if phase.may_be_chosen and scores[DEV_SCORE] >= state.best_score:
            state.best_score, state.chosen_step = scores[DEV_SCORE], state.step
            state.best_weights = {k: v.detach().clone() for k, v in generator.state_dict().items()}

    def estimate_seconds(self, phases: list[Phase]) -> float:
        """Time a real step of each phase, then put everything back as it was."""
        untouched, seconds, settings = self.state.to_bytes(), 0.0, self._method.settings
        # A whole batch of long posts may not fit in memory, so time a smaller one and scale up.
        is_light = self._model.generator.profile.longest <= _SHORT_POST
        batch = settings.train.batch if is_light else min(_TIMED_BATCH, settings.train.batch)
        self._method.settings = settings.updated({"train.batch": batch})
        for phase in phases:
            for _ in range(2):  # the first also pays for setting up
                started = time.perf_counter()
                phase.run(Step(Random(0), 0.0))
            seconds += phase.steps * (time.perf_counter() - started)
        self._method.settings = settings
        self.state.restore(untouched)
        return seconds * settings.train.batch / batch

    def _snapshot(self) -> None:
        """Record how the model rewrites a few dev posts at this step."""
        self._model.generator.eval()
        requests = self._validator.requests[:_SNAPSHOT_POSTS]
        self.state.snapshots += [
            {"step": self.state.step, "source": request.text, "target_style": request.target}
            | {"output": answer.text}
            for request, answer in zip(requests, self._model.rewrite(requests), strict=True)
        ]

    def _record(self, phase: Phase, values: dict[str, float]) -> None:
        self.state.curves += [
            {"step": self.state.step, "phase": phase.name, "name": name, "value": value}
            for name, value in values.items()
        ]


def _limit_epochs(method: Method, dataset: Dataset) -> list[Phase]:
    """Shrink every phase alike where the warm start would pass over a small corpus too often."""
    phases, train = method.phases(), method.settings.train
    most = train.max_epochs * len(dataset.train) / train.batch
    share = min(1.0, most / max(1, phases[method.warm_phases - 1].steps))
    return [phase._replace(steps=math.ceil(phase.steps * share)) for phase in phases]


@dataclass
class TrainingState:
    """A checkpoint: the networks, their optimisers and the curves, as one safetensors file.

    It holds no random state, as each step seeds its own.
    """

    optimisers: Mapping[str, Optimiser]
    step: int = 0
    best_score: float = -1.0
    chosen_step: int = 0
    best_weights: dict[str, Tensor] = field(default_factory=dict)
    curves: list[dict[str, Any]] = field(default_factory=list)
    snapshots: list[dict[str, Any]] = field(default_factory=list)
    recent: dict[str, list[float]] = field(default_factory=dict)  # since the curves' last point

    def to_bytes(self) -> bytes:
        values = {key: getattr(self, key) for key in _RECORDED}
        record = json.dumps({"format": _CHECKPOINT_FORMAT, **values})
        tensors = {"record//": torch.frombuffer(bytearray(record.encode()), dtype=torch.uint8)}
        tensors |= {f"best//{name}": value for name, value in self.best_weights.items()}
        for part, optimiser in self.optimisers.items():
            for name, value in optimiser.network.state_dict().items():
                tensors[f"{part} weights//{name}"] = value
            for number, moments in optimiser.adam.state_dict()["state"].items():
                for name, value in moments.items():
                    tensors[f"{part} optimiser//{number} {name}"] = value
        # Copies, as a network may be part of another, and safetensors refuses shared memory.
        data = safetensors.torch.save({k: v.to("cpu", copy=True) for k, v in tensors.items()})
        return data + hashlib.sha256(data).digest()

    def restore(self, saved: bytes) -> bool:
        """Carry on from `to_bytes`. Damaged or foreign bytes change nothing and give False."""
        data = saved[:-_DIGEST_SIZE]
        if hashlib.sha256(data).digest() != saved[-_DIGEST_SIZE:]:
            return False
        groups: dict[str, dict[str, Tensor]] = defaultdict(dict)
        for key, value in safetensors.torch.load(data).items():
            group, name = key.split("//")
            groups[group][name] = value
        record = json.loads(groups["record"][""].numpy().tobytes())
        if record["format"] != _CHECKPOINT_FORMAT:
            return False
        for key in _RECORDED:
            setattr(self, key, record[key])
        self.best_weights = groups["best"]
        for part, optimiser in self.optimisers.items():
            optimiser.network.load_state_dict(groups[f"{part} weights"])
            moments: dict[int, dict[str, Tensor]] = defaultdict(dict)
            for key, value in groups[f"{part} optimiser"].items():
                number, name = key.split()
                moments[int(number)][name] = value
            optimiser.adam.load_state_dict({**optimiser.adam.state_dict(), "state": moments})
        return True


def check_adaptable(profile: Profile, dataset: Dataset) -> None:
    """Refuse posts in a language or a style that the model never learnt."""
    if (profile.segmentation == "jieba") != (dataset.segmentation == "jieba"):
        raise InputError(
            "the model and the posts are in different languages: choose a model trained on "
            f"{'Chinese' if dataset.segmentation == 'jieba' else 'the language of the posts'}"
        )
    for style in sorted(set(dataset.styles) - set(profile.styles)):
        raise InputError(
            f"the model knows the styles {', '.join(profile.styles)}, not {style!r}: choose "
            "another model, or give the posts one of those as their platform"
        )


class Adaptation(Method):
    """Back-translation: the original model rewrites a post, and its copy learns to restore it.

    So few posts give no reliable word counts for noise, and could train no discriminator. The
    copy also rehearses the original's rewrites, or a style with no posts here would drift towards
    the style that has them.
    """

    generator: Generator
    is_adapting = True

    def __init__(self, generator: Generator, training_set: TrainingSet, settings: Settings) -> None:
        super().__init__(generator, training_set, settings)
        self._original = deepcopy(generator).eval()

    def validator(self, dataset: Dataset, model: "Model") -> Validator:
        return AdaptationValidator(dataset, self.settings.train.dev_cases, model)

    def phases(self) -> list[Phase]:
        return [Phase("adaptation", self.settings.train.adapt_steps, self.step)]

    def step(self, step: Step) -> Losses:
        training_set, train = self.training_set, self.settings.train
        posts = training_set.draw(train.batch, step.rng)
        items = [training_set.in_other_style(post, step.rng) for post in posts]
        rewrites = [draft.script.words for draft in self._original.generate(items)]
        cycle = -self.generator.log_likelihood(*training_set.cycle_batch(rewrites, posts)).mean()
        rehearsal = -self.generator.log_likelihood(items, rewrites).mean()
        self.optimiser.zero_grad()
        (cycle + rehearsal).backward()
        self.optimiser.step(train.adapt_rate, step.progress)
        return {"cycle": cycle.item(), "rehearsal": rehearsal.item()}


class AdaptationValidator:
    """How well a model restores the dev posts from the original model's rewrites of them.

    A few hundred posts, perhaps all from one platform, could train no style classifier.
    """

    def __init__(self, dataset: Dataset, cases: int, original: "Model") -> None:
        rng = Random(0)
        self._posts = rng.sample(dataset.dev, min(cases, len(dataset.dev)))
        transfers = [
            Request(post.text, rng.choice([s for s in original.styles if s != post.style]))
            for post in self._posts
        ]
        limit = original.generator.history_posts
        self.requests = []
        for post, answer in zip(self._posts, original.rewrite(transfers), strict=True):
            history = dataset.histories.of(post.user or "", post.style, limit, before=post.start)
            self.requests.append(Request(answer.text, post.style, tuple(p.text for p in history)))

    def check(self, model: "Model") -> Scores:
        """The dev score is the geometric mean of the probability of each token."""
        total = sum(model.log_likelihood(self.requests, [post.text for post in self._posts]))
        tokens = sum(len(post.tokens) + 1 for post in self._posts)
        return {DEV_SCORE: float(np.exp(total / tokens))}
