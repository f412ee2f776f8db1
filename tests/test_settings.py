import json
from pathlib import Path
from typing import NamedTuple

import pytest

from xstyle import InputError
from xstyle.presets import resolve_settings
from xstyle.runs.plan import Plan
from xstyle.settings import REMOVED, RivalSettings, Settings

NUMBERS = {name: type(x) for name, x in Settings().flat().items() if type(x) in (int, float)}


def refusal(**changes):
    with pytest.raises(InputError) as error:
        resolve_settings("laptop", None, changes)
    return str(error.value)


def test_every_number_has_limits_and_its_refusal_names_it():
    for name, kind in NUMBERS.items():
        for value in (-1, "nan", 10**10 if kind is int else 1e39):
            assert f"{name}=" in refusal(**{name: value})


def test_no_size_of_a_network_may_be_a_million():
    sizes = ("width", "layers", "heads", "forward", "state", "embedding", "filters", "beam")
    for name in NUMBERS:
        if name.endswith((*sizes, "batch", "threads")) and NUMBERS[name] is int:
            assert f"{name}=1000000" in refusal(**{name: 10**6})


@pytest.mark.parametrize(
    "changes", [{"data.min_words": 500}, {"model.width": 4096, "model.layers": 48}]
)
def test_settings_that_cannot_go_together_are_named(changes):
    assert all(f"{name}={value}" in refusal(**changes) for name, value in changes.items())


def test_each_setting_of_the_first_release_still_works_or_has_an_upgrade_step():
    header = Path(__file__).parent / "fixtures" / "format-1-models" / "persona" / "model.json"
    released = json.loads(header.read_bytes())["settings"]
    gone = released.keys() - Settings().flat().keys()
    assert gone == REMOVED.keys()
    for name in gone:
        assert refusal(**{name: released[name]}).endswith(REMOVED[name])


@pytest.mark.parametrize(
    ("name", "value", "message"),
    [
        ("model.layers", "2.5", "model.layers=2.5: choose a whole number from 1 to 64"),
        ("model.dropout", 1, "model.dropout=1: choose a number from 0 to below 1"),
        ("train.batch", "", "train.batch='': choose a whole number from 1 to 8,192"),
        ("prompted.timeout", 0, "prompted.timeout=0: choose a number above 0, up to 86,400"),
        ("aids.pointer", "maybe", "aids.pointer=maybe: choose true or false"),
        ("history.entry", "gat", "unknown value of history.entry 'gat': did you mean 'gate'?"),
    ],
)
def test_a_refusal_names_the_setting_the_value_and_the_cure(name, value, message):
    assert refusal(**{name: value}) == message


def test_the_text_of_a_command_line_is_parsed():
    given = {"train.rate": " 1e-3", "train.steps": "7", "aids.pointer": "No", "data.user": " 7"}
    flat = Settings().updated(given).flat()
    assert [flat[name] for name in given] == [0.001, 7, False, " 7"]


def test_stored_settings_may_be_unknown_missing_or_above_the_limits_but_not_invalid():
    stored = {"rival.dgst_rate": 0.1, "train.of_a_later_release": 1, "train.batch": 10**5}
    expected = Settings().flat() | {"train.batch": 10**5}
    assert Settings.from_stored(stored).flat() == expected
    with pytest.raises(InputError, match=r"train\.batch=-1"):
        Settings.from_stored({"train.batch": -1})


def test_two_factors_scale_the_steps_and_the_rates_of_a_schedule():
    class Schedule(NamedTuple):
        warm_steps: int
        rate: float
        noise: float

    rival = RivalSettings(schedule="full", budget=0.5, rate_factor=4)
    assert rival.choose({"full": Schedule(10, 0.25, 0.1)}) == (5, 1.0, 0.1)


@pytest.mark.slow
def test_a_model_stores_only_its_own_settings_and_loads_when_others_come_and_go(untrained, planted):
    from xstyle.systems.model import Model

    model, _ = untrained("persona", **{"history.posts": 3})
    files, requests = model.to_files(), [case.request for case in planted.cases("dev")[:2]]
    header = json.loads(files["model.json"])
    sections = {name.partition(".")[0] for name in header["settings"].keys() - {"plus.guard"}}
    assert sections == {"model", "history", "train", "aids", "device", "threads"}
    del header["settings"]["train.momentum"]
    header["settings"] |= {"baseline.shuffle": 3, "model.of_a_later_release": 1}
    loaded = Model.from_files(files | {"model.json": json.dumps(header).encode()})
    model.generator.eval()
    assert loaded.settings.history.posts == 3
    assert loaded.rewrite(requests) == model.rewrite(requests)


@pytest.mark.slow
def test_only_a_setting_that_a_system_reads_retrains_it():
    def keys(changes):
        plan = Plan("planted-en", "smoke", only=[], overrides=changes)
        return [plan.experiment(name, 0).keys("cpu").model for name in ("persona", "dgst")]

    usual = keys({})
    for name, retrains in {
        "rival.budget": [False, True],
        "history.posts": [True, False],
        "train.batch": [True, True],
        "eval.resamples": [False, False],
    }.items():
        assert [old != new for old, new in zip(usual, keys({name: 2}), strict=True)] == retrains
