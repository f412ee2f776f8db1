"""What is trained of a pretrained model, what is saved, and how it is found again."""

import json
import shutil
from random import Random

import pytest
import safetensors.torch
import torch
from torch import nn

from xstyle.errors import InputError
from xstyle.hub import try_locate
from xstyle.metrics.meaning import MODELS
from xstyle.presets import resolve_settings
from xstyle.systems.model import Model
from xstyle.systems.transfer import _DEFAULT_MODEL
from xstyle.training.backbone import _CHINESE, _DEFAULTS, LoRALinear
from xstyle.training.loop import take_step

KINDS = {"persona+": "encoder-decoder", "mssrnet+": "masked"}


def test_no_backbone_or_guard_is_a_judge():
    judges = {source.name for roles in MODELS.values() for source in roles.values()}
    assert not judges & {source.name for source in (*_DEFAULTS.values(), _CHINESE, _DEFAULT_MODEL)}


def test_a_low_rank_change_worked_by_hand_and_merged():
    layer = LoRALinear(nn.Linear(2, 2, bias=False), rank=1)
    weights = {"fixed.weight": torch.eye(2), "down": [[1.0, 2.0]], "up": [[3.0], [0.0]]}
    layer.load_state_dict({name: torch.as_tensor(value) for name, value in weights.items()})
    assert layer(torch.ones(2)).tolist() == [10, 1]
    with torch.no_grad():
        assert layer.eval()(torch.ones(2)).tolist() == [10, 1]
        layer.load_state_dict(layer.state_dict() | {"up": torch.tensor([[0.0], [1.0]])})
        assert layer(torch.ones(2)).tolist() == [1, 4]


@pytest.mark.slow
@pytest.mark.parametrize("system", KINDS)
def test_only_what_is_trained_is_saved_and_the_backbone_is_named(
    system, untrained, backbones, planted
):
    folder = backbones[KINDS[system]]
    model, method = untrained(system, **{"plus.backbone": str(folder)})
    fixed = {n: p.clone() for n, p in model.generator.named_parameters() if not p.requires_grad}
    for number in range(2):
        take_step(method.phases()[-1], model.generator, Random(number), 0.5)
    now, files = dict(model.generator.named_parameters()), model.to_files()
    assert fixed and all(torch.equal(now[name], fixed[name]) for name in fixed)
    saved = safetensors.torch.load(files["weights.safetensors"])
    assert fixed.keys().isdisjoint(saved)
    assert all(saved[name].any() for name in saved if name.endswith(".up"))
    assert json.loads(files["model.json"])["settings"]["plus.backbone"].startswith(f"{folder}@")
    requests = [case.request for case in planted.cases("dev")[:3]]
    model.generator.eval()
    assert Model.from_files(files).rewrite(requests) == model.rewrite(requests)


@pytest.mark.slow
def test_a_model_refuses_a_backbone_that_has_changed(untrained, backbones, tmp_path):
    folder = shutil.copytree(backbones["encoder-decoder"], tmp_path / "bart")
    files = untrained("persona+", **{"plus.backbone": str(folder)})[0].to_files()
    weights = safetensors.torch.load_file(folder / "model.safetensors")
    safetensors.torch.save_file(
        {n: 2 * w for n, w in weights.items()}, folder / "model.safetensors"
    )
    try_locate.cache_clear()
    with pytest.raises(InputError, match="holds other weights"):
        Model.from_files(files)


@pytest.mark.slow
def test_a_backbone_that_is_missing_or_of_the_wrong_kind_is_named(untrained, backbones):
    with pytest.raises(InputError, match="facebook/bart-base could not be fetched"):
        untrained("persona+", **{"plus.backbone": ""})
    with pytest.raises(InputError, match="is a roberta model: choose one of the type bart"):
        untrained("persona+", **{"plus.backbone": str(backbones["masked"])})
    with pytest.raises(InputError, match="is a bart model: choose one of the type bert"):
        untrained("mssrnet+", **{"plus.backbone": str(backbones["encoder-decoder"])})


@pytest.mark.parametrize("name", ["voice.weight", "referee.candidates"])
def test_a_setting_of_the_earlier_systems_is_refused_with_its_upgrade_step(name):
    with pytest.raises(InputError, match="leave it out"):
        resolve_settings("laptop", "persona+", {name: 1})
