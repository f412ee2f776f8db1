"""What the training loop asks of a method: phases of steps, and the parts to checkpoint."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from pkgutil import resolve_name
from random import Random
from typing import ClassVar, NamedTuple

import torch
from torch import Tensor, nn

from xstyle.errors import InputError, TrainingError
from xstyle.settings import Settings
from xstyle.systems.generator import Generator
from xstyle.systems.lessons import Lessons
from xstyle.systems.own import own_module
from xstyle.systems.table import find_system

Losses = dict[str, float]
_CLIP = 5.0
_RAMP = 0.03  # share of a phase over which the rate rises


class Step(NamedTuple):
    """One step's own source of chance, and how far through its phase it is (0 to 1)."""

    chance: Random
    progress: float


class Phase(NamedTuple):
    """A stretch of training. The dev split is checked in those that change the generator."""

    name: str
    steps: int
    run: Callable[[Step], Losses]
    trains_generator: bool = True

    def take(self, generator: Generator, chance: Random, progress: float) -> Losses:
        """One step, in which torch's chance too follows from `chance`."""
        torch.manual_seed(chance.getrandbits(63))
        generator.train()
        return self.run(Step(chance, progress))


class Learner:
    """A network and its optimiser, which leaves alone any `frozen` part."""

    def __init__(
        self, network: nn.Module, settings: Settings, frozen: nn.Module | None = None
    ) -> None:
        self.network, self._decays = network, settings.aids.rate_decay
        fixed = set(frozen.parameters()) if frozen else set()
        self._parameters = [each for each in network.parameters() if each not in fixed]
        betas = settings.train.momentum, 0.98
        self.optimiser = torch.optim.Adam(self._parameters, betas=betas, fused=True)

    def descend(self, loss: Tensor, rate: float, step: Step) -> None:
        """Take one step down `loss`."""
        if self._decays:
            rate *= min(0.1 + step.progress / _RAMP, 1, 0.05 + 2 * (1 - step.progress))
        self.optimiser.param_groups[0]["lr"] = rate
        parameters = self._parameters
        for parameter in parameters:
            parameter.grad = torch.zeros_like(parameter)  # dense, for sparse gradients to add to
        loss.backward(inputs=parameters)
        size = nn.utils.clip_grad_norm_(parameters, _CLIP)
        if not (loss.isfinite() and size.isfinite()):
            raise TrainingError(
                "the loss or its gradient is not a number: lower train.warm_rate and train.rate, "
                "or for a baseline or a rival, the rates under baseline. or rival."
            )
        self.optimiser.step()


class Method(ABC):
    """A way of training a generator."""

    generator_class: ClassVar[type[Generator]]
    warm_phases: ClassVar[int] = 1  # how many phases, from the first, make the warm start
    # Settings that the warm start never reads, so that runs differing in them can share it.
    later_settings: ClassVar[tuple[str, ...]] = ()

    def __init__(
        self,
        generator: Generator,
        lessons: Lessons,
        settings: Settings,
        frozen: nn.Module | None = None,
    ) -> None:
        self.lessons, self.settings = lessons, settings
        self.learners = {"generator": Learner(generator, settings, frozen)}

    @abstractmethod
    def phases(self) -> list[Phase]:
        """The schedule, in order."""


def method_class(system: str) -> type[Method]:
    row = find_system(system)
    if row.source is None:
        return resolve_name(row.method)
    defined = {
        value
        for value in vars(own_module(row)).values()
        if isinstance(value, type) and issubclass(value, Method) and value.__module__ == row.method
    }
    if len(defined) != 1:
        raise InputError(
            f"the file of {system} defines {len(defined)} methods: define exactly one subclass of "
            "Method, or of a method such as Persona"
        )
    return defined.pop()
