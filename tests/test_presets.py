"""How a preset, a variant and a user's settings combine."""

import pytest

from xstyle.errors import InputError
from xstyle.presets import PRESETS, resolve_settings
from xstyle.systems.table import SYSTEMS


@pytest.mark.parametrize("preset", PRESETS)
def test_a_preset_is_within_the_limits_even_at_a_large_gpus_sizes(preset):
    large = {"model.width": 1024, "model.heads": 16, "model.layers": 12, "device": "mps"}
    assert all(resolve_settings(preset, system, large).device == "mps" for system in SYSTEMS)


def test_the_rivals_follow_the_schedule_of_the_preset():
    schedules = [resolve_settings(preset, "dgst").rival.schedule for preset in PRESETS]
    assert schedules == list(PRESETS)
    assert resolve_settings("laptop", "dgst", kind="generated").rival.schedule == "planted"


@pytest.mark.parametrize(
    ("setting", "message"),
    [
        ({"train.step": 1}, "train.steps"),
        ({"train.steps": "many"}, "a whole number"),
        ({"train.rate": "nan"}, "a number from 0 to"),
        ({"aids.pointer": "maybe"}, "true or false"),
        ({"history.entry": "door"}, "gate"),
        ({"model.heads": 5}, "multiple"),
        ({"history.posts": 30}, "from 0 to 20"),
        ({"aids.noise": 2}, "0 to 1"),
        ({"aids.copy_gate": False}, "removed.*use aids.pointer"),
        ({"aids.style_noise": 0.5}, "removed.*use aids.noise"),
        ({"aids.history_words": True}, "removed.*leave it out"),
    ],
)
def test_a_bad_setting_names_its_cure(setting, message):
    with pytest.raises(InputError, match=message):
        resolve_settings("laptop", "persona", setting)


def test_settings_apply_in_the_order_preset_variant_user():
    assert resolve_settings("paper", "persona-history-5").history.posts == 5
    assert resolve_settings("paper", "persona-history-5", {"history.posts": 7}).history.posts == 7


def test_preset_paper_gives_the_recurrent_baselines_no_aid():
    for system in ("cross-alignment", "dgst"):
        paper, laptop = (resolve_settings(name, system).baseline for name in ("paper", "laptop"))
        assert (paper.stack_start, paper.sampled_softmax) == (False, False)
        assert (laptop.stack_start, laptop.sampled_softmax) == (True, True)
