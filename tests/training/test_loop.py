"""Which checkpoint is kept, resuming, and where a model trains."""

import traceback
from functools import partial
from pathlib import Path

import pytest
import torch

import xstyle
from tests.trained import train_model
from xstyle.errors import InputError, TrainingError
from xstyle.papers.persona import Persona
from xstyle.presets import resolve_settings
from xstyle.training import loop

BRIEF = {"train.warm_steps": 3, "train.critic_steps": 2, "train.steps": 3}
BRIEF |= {"mssrnet.teacher_steps": 2, "train.dev_cases": 2}


@pytest.mark.slow
@pytest.mark.parametrize(("system", "first_round"), [("persona", 6), ("mssrnet", 8)])
def test_the_warm_start_is_not_chosen_even_if_it_scores_best(
    toy, tiny_settings, monkeypatch, tmp_path, system, first_round
):
    seen = []

    def check(self, model):
        seen.append(model.to_files())
        return {"dev merit": 1 / len(seen)}

    monkeypatch.setenv("XSTYLE_CACHE", str(tmp_path))
    monkeypatch.setattr("xstyle.training.method.StyleValidator.check", check)
    settings = tiny_settings(system, **BRIEF, **{"train.checks": 3})
    trained = train_model(system, toy, settings, 0, progress=False)
    assert (len(seen), trained.chosen_step) == (6, first_round)
    assert trained.model.to_files() == seen[3] != seen[5]


@pytest.mark.slow
@pytest.mark.parametrize(
    ("system", "steps", "stops"),  # a stop in each phase
    [("persona", 8, (2, 4, 7)), ("mssrnet", 10, (1, 4, 6, 9)), ("persona+", 3, (1,))],
)
def test_interrupted_training_ends_with_the_same_weights(
    toy, tiny_settings, tmp_path, monkeypatch, system, steps, stops
):
    settings = tiny_settings(system, **BRIEF, **{"model.dropout": 0.1})
    train = partial(train_model, system, toy, settings, 1, progress=False)
    whole, checkpoint = train(), tmp_path / "checkpoint"
    monkeypatch.setenv("XSTYLE_CACHE", str(tmp_path / "cache"))
    monkeypatch.setattr(loop, "_SAVE_SECONDS", -1)
    write, saves = loop.write_atomically, iter(range(1, 100))

    def write_then_die(path, data):
        write(path, data)
        if next(saves) in stops:
            raise KeyboardInterrupt

    monkeypatch.setattr(loop, "write_atomically", write_then_die)
    for _ in stops:
        with pytest.raises(KeyboardInterrupt):
            train(checkpoint=checkpoint)
    resumed = train(checkpoint=checkpoint)
    assert next(saves) == steps + 1  # none taken twice
    assert resumed.model.to_files() == whole.model.to_files()
    assert resumed.curves == whole.curves


def test_a_loss_that_is_no_number_stops_training(toy, tiny_settings, monkeypatch):
    nan = torch.tensor(float("nan"))
    monkeypatch.setattr(
        Persona, "self_loss", lambda self, *_: self.generator.no_history.sum() * nan
    )
    with pytest.raises(TrainingError, match="not a number"):
        train_model("persona", toy, tiny_settings("persona"), 7, progress=False)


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


def test_no_other_file_stands_between_the_loop_and_a_papers_loss(
    toy, tiny_settings, monkeypatch, tmp_path
):
    self_loss, files = Persona.self_loss, set()

    def traced(*arguments):
        paths = (Path(frame.filename) for frame in traceback.extract_stack())
        files.update(path.name for path in paths if path.is_relative_to(xstyle.__path__[0]))
        return self_loss(*arguments)

    monkeypatch.setenv("XSTYLE_CACHE", str(tmp_path))
    monkeypatch.setattr(Persona, "self_loss", traced)
    train_model("persona", toy, tiny_settings("persona", **BRIEF), 0, progress=False)
    assert files == {"loop.py", "persona.py"}
