"""From a system's name to its model and method, and on to a trained model."""

from pathlib import Path

import torch

from xstyle.corpus.dataset import Dataset
from xstyle.errors import InputError
from xstyle.settings import Settings
from xstyle.systems.model import Model
from xstyle.systems.own import method_class
from xstyle.systems.table import PROMPTED
from xstyle.training.generator import TextGenerator
from xstyle.training.loop import Adaptation, Trained, check_adaptable, resolve_device, train
from xstyle.training.method import Method
from xstyle.training.profile import Profile


def train_model(
    system: str,
    dataset: Dataset,
    settings: Settings,
    seed: int,
    *,
    checkpoint: Path | None = None,
    start_from: Model | None = None,
    progress: bool = True,
) -> Trained:
    """Train a system, or adapt `start_from`, resuming from `checkpoint` if it is there."""
    torch.set_num_threads(settings.threads)
    torch.manual_seed(seed)
    model, method = build(system, dataset, settings, start_from)
    if not method.learners:
        return Trained(model, [], [], 0)
    return train(model, method, dataset, seed, checkpoint=checkpoint, progress=progress)


def build(
    system: str, dataset: Dataset, settings: Settings, start_from: Model | None = None
) -> tuple[Model, Method]:
    """A model, untrained or a copy of `start_from`, and the method that will train it."""
    method = method_class(system)
    if start_from is None:
        profile = Profile.of(dataset, settings.model.vocabulary)
        model = Model(system, method.generator_for(profile)(profile, settings))
    else:
        model = _copy_to_adapt(start_from, system, dataset)
        is_text = isinstance(model.generator, TextGenerator)  # a format-1 model is not
        method = (method.adaptation() if is_text else None) or Adaptation
    generator = model.generator.to(resolve_device(settings))
    posts = method.training_set_class(dataset, generator.profile, settings, generator.history_posts)
    return model, method(generator, posts, settings)


def _copy_to_adapt(original: Model, system: str, dataset: Dataset) -> Model:
    if original.system != system:
        raise InputError(f"--from names a {original.system} model: train {original.system}")
    if system == PROMPTED:
        raise InputError("prompted learns nothing, so it cannot be adapted: leave out --from")
    check_adaptable(original.generator.profile, dataset)
    return Model.from_files(original.to_files())
