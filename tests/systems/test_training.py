from copy import deepcopy
from itertools import count, islice
from random import Random

import pytest
import torch

from tests.trained import train_model
from xstyle.analysis.probes import trace
from xstyle.corpus.blemishes import blemishes
from xstyle.corpus.examples import Request
from xstyle.errors import InputError, TrainingError
from xstyle.papers.persona import Persona
from xstyle.presets import UNAIDED, resolve_settings
from xstyle.systems.model import Model
from xstyle.training import loop
from xstyle.training.method import Step


@pytest.fixture(scope="module")
def trained(planted):
    settings = resolve_settings("smoke", "persona", {"train.checks": 2})
    return train_model("persona", planted, settings, 0, progress=False)


def test_the_best_dev_checkpoint_of_the_adversarial_phase_is_kept(trained):
    checks = [row for row in trained.curves if row["name"] == "dev merit"]
    merits = {row["step"]: row["value"] for row in checks if row["phase"] == "adversarial"}
    assert len(merits) > 1
    assert merits[trained.chosen_step] == max(merits.values())


def test_a_rewrite_does_not_depend_on_its_batch(trained, planted):
    requests = [case.request for case in planted.cases("dev")[:12]]
    together = [answer.text for answer in trained.model.rewrite(requests)]
    assert together == [trained.model.rewrite([request])[0].text for request in requests]


def test_a_saved_model_gives_the_same_answers(trained, planted):
    requests = [case.request for case in planted.cases("dev")]
    loaded = Model.from_files(trained.model.to_files())
    assert loaded.rewrite(requests) == trained.model.rewrite(requests)


def test_what_the_model_never_saw_comes_through(trained, planted):
    text = "@Zoë paid $41.50 for a Quokka at https://example.com/a?b=1 today"
    for style in planted.styles:
        rewrite = trained.model.transfer(text, style, [planted.train[0].text])
        assert not blemishes(text, rewrite)
        assert all(part in rewrite for part in ("@Zoë", "$41.50", "Quokka"))


def test_a_history_is_a_list_of_texts(trained, planted):
    case = planted.cases("dev")[0]
    transfer, text = trained.model.transfer, case.example.text
    assert transfer(text, case.target, None) == transfer(text, case.target)
    with pytest.raises(InputError, match="read_history"):
        transfer(text, case.target, "posts.csv")
    with pytest.raises(InputError, match="must be text"):
        transfer(text, case.target, [float("nan")])


def test_a_trace_covers_each_token_and_post(trained, planted):
    request = next(case for case in planted.cases("dev") if case.history).request
    seen = trace(trained.model, request)
    assert seen.attention.shape == (len(seen.steps), len(request.history))
    assert seen.attention.sum(axis=1).tolist() == pytest.approx([1] * len(seen.steps), abs=1e-5)
    with pytest.raises(InputError, match="needs a history"):
        trace(trained.model, Request(request.text, request.target))


def test_a_post_may_outrun_the_positions(trained):
    item = trained.model.item(Request("Quokka " * 260, trained.model.styles[0]))
    (draft,) = trained.model.generator.generate([item])
    assert len(draft.script.words) == pytest.approx(260, abs=4)


def test_a_model_remembers_little_of_a_stream(trained, monkeypatch):
    monkeypatch.setattr("xstyle.systems.model._CHUNK", 4)
    model, lines = Model("persona", trained.model.generator), (f"Post {n}." for n in count())
    rewrites = model.transfer_lines(lines, model.styles[0], ["An earlier post."], strength=0)
    assert list(islice(rewrites, 40)) == [f"Post {n}." for n in range(40)]
    assert model.tokens.cache_info().currsize < 20
    assert deepcopy(model).transfer("Copied.", model.styles[0], strength=0) == "Copied."


def test_without_aids_a_round_runs_and_the_model_writes(untrained, planted):
    model, method = untrained(**UNAIDED, **{"train.batch": 4})
    assert {*method.adversarial_round(Step(Random(0), 0))} == {
        *("self", "style", "cycle", "discriminator")
    }
    (answer,) = model.rewrite([planted.cases("dev")[0].request])
    assert answer.log_probability < 0
    assert "<unk" not in answer.text


def test_a_loss_that_is_no_number_stops_training(planted, monkeypatch):
    nan = torch.tensor(float("nan"))
    monkeypatch.setattr(
        Persona, "self_loss", lambda self, *_: self.generator.no_history.sum() * nan
    )
    with pytest.raises(TrainingError, match="not a number"):
        train_model("persona", planted, resolve_settings("smoke"), 7, progress=False)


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


@pytest.mark.parametrize(
    ("asked", "present", "chosen"),
    [
        ("auto", (), "cpu"),
        ("auto", ("mps",), "cpu"),
        ("auto", ("cuda",), "cuda"),
        ("cpu", ("cuda", "mps"), "cpu"),
        ("mps", ("mps",), "mps"),
        ("mps", ("cuda",), None),
        ("cuda", ("mps",), None),
    ],
)
def test_an_apple_gpu_is_used_only_when_asked_for(monkeypatch, asked, present, chosen):
    for kind in ("cuda", "mps"):
        monkeypatch.setattr(f"torch.{kind}.is_available", lambda kind=kind: kind in present)
    settings = resolve_settings("smoke", "persona", {"device": asked})
    if chosen:
        assert loop.resolve_device(settings) == chosen
    else:
        with pytest.raises(InputError, match=f"^device={asked}, .* device=cpu$"):
            loop.resolve_device(settings)
