"""Training a system in a test, without a run folder."""

import torch

from xstyle.systems.model import build
from xstyle.training.loop import train


def train_model(system, dataset, settings, seed, *, start_from=None, **options):
    torch.set_num_threads(settings.threads)
    model, method = build(system, dataset, settings, start_from, seed=seed)
    return train(model, method, dataset, seed, **options)
