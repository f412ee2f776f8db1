"""The settings of a run in which a user changed some that have since been removed."""

from xstyle.formats.runs import lost_overrides, stored_overrides, stored_settings


def test_a_renamed_setting_keeps_its_value_and_a_removed_one_is_named():
    changed = {"aids.copy_gate": False, "baseline.filters": 8, "train.batch": 5}
    manifest = {
        "data": {"generated": False},
        "identity": {"overrides": changed},
        "settings": changed,
    }
    settings = stored_settings(manifest)
    assert (settings.aids.pointer, settings.train.batch) == (False, 5)
    assert stored_overrides(manifest) == {"aids.pointer": False, "train.batch": 5}
    assert lost_overrides(manifest) == ["baseline.filters"]
