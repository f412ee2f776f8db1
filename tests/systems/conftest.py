import pytest
import torch

from xstyle.presets import resolve_settings
from xstyle.runs.datasets import load_dataset
from xstyle.training.loop import build


@pytest.fixture(scope="session")
def planted():
    return load_dataset("planted-en", resolve_settings("smoke").data)


@pytest.fixture(scope="session")
def untrained(planted):
    """Build a system's model and method, with any settings."""

    def make(system="persona", preset="smoke", **settings):
        torch.manual_seed(0)
        return build(system, planted, resolve_settings(preset, system, settings))

    return make
