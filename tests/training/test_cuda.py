"""Every system on an NVIDIA GPU, held to what the same weights give on the CPU."""

import pytest
import torch

from tests.trained import train_model
from xstyle.presets import resolve_settings
from xstyle.runs.plan import load_dataset
from xstyle.systems.model import Model
from xstyle.systems.table import SYSTEMS

pytestmark = pytest.mark.skipif(not torch.cuda.is_available(), reason="torch sees no NVIDIA GPU")
CASES = [(system, "planted-en") for system in SYSTEMS] + [("persona+", "planted")]


@pytest.mark.parametrize(("system", "corpus"), CASES)
def test_a_model_trained_on_a_gpu_gives_the_same_likelihoods_without_one(
    system, corpus, monkeypatch
):
    settings = resolve_settings("smoke", system, kind="generated")
    dataset = load_dataset(corpus, settings.data)
    model = train_model(system, dataset, settings, 0, progress=False).model
    assert model.generator.device.type == "cuda"
    requests = [case.request for case in dataset.cases("dev")[:8]]
    assert len(model.transfer_requests(requests, shorten=True, alternatives=1)) == len(requests)
    outputs = [answer.text for answer in model.rewrite(requests)]
    there = model.log_likelihood(requests, outputs)
    monkeypatch.setattr(torch.cuda, "is_available", lambda: False)
    stored = Model.from_files(model.to_files())
    assert stored.generator.device.type == "cpu"
    assert stored.log_likelihood(requests, outputs) == pytest.approx(there, rel=0.01, abs=0.01)
