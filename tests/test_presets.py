import pytest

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
