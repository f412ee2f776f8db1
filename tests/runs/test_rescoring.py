import shutil
from pathlib import Path

import pytest

import xstyle
from xstyle.runs.experiments import GuardedModel
from xstyle.runs.folder import RunFolder
from xstyle.systems.table import CONTROLS, SYSTEMS

FIXTURES = Path(__file__).parents[1] / "fixtures"


@pytest.fixture(autouse=True)
def no_figures(monkeypatch):
    monkeypatch.setattr("xstyle.report.page.report_figures", lambda results: {})  # slow to draw


def test_a_run_of_the_first_release_gets_todays_metrics_without_training(tmp_path, command):
    folder = shutil.copytree(FIXTURES / "format-1", tmp_path / "run")
    old = xstyle.open_run(folder)
    before, texts = old.results(), list(old.outputs("persona")["output"])
    shutil.rmtree(folder / "models")
    result = command("rescore", folder)
    assert result.exit_code == 0, result.stderr

    run = xstyle.open_run(folder)
    after = run.results()
    assert set(after.query("metric == 'faithful'")["system"]) == {*CONTROLS, "persona", "mssrnet"}
    assert after.query("metric == 'joint'")["signature"].str.contains("rev:2").all()
    key = ["system", "metric", "direction"]
    unmoved = "metric in ('self_bleu', 'uma_real', 'steer')"
    both = before.query(unmoved).merge(after, on=key, how="left")
    assert list(both["value_y"]) == pytest.approx(list(both["value_x"]))

    outputs = run.outputs("persona")
    assert list(outputs["output"]) == texts
    best = run.outputs("human").sort_values("joint").iloc[-1]
    extremes = (folder / "report.html").read_text(encoding="utf-8").split("best and worst")[1]
    assert best["reason"] in extremes
    assert "unfaithful (" in extremes


@pytest.mark.parametrize(
    ("flags", "cause"),
    [("--corpus planted-en", "cases"), ("--set train.steps=3", "would need new training")],
)
def test_a_rescoring_that_cannot_be_done_changes_nothing(finished, tmp_path, command, flags, cause):
    folder = shutil.copytree(finished.path, tmp_path / "run")
    result = command("rescore", folder, *flags.split())
    assert result.exit_code == 2
    assert cause in result.stderr
    assert xstyle.open_run(folder).results().equals(finished.results())


def test_offline_the_scores_of_the_pretrained_judges_stay(finished, tmp_path):
    folder = RunFolder(shutil.copytree(finished.path, tmp_path / "run"))
    rows = folder.records("scores", "persona")
    online = {**rows[0], "metric": "meaning", "value": 0.625, "signature": "meaning|rev:1"}
    folder.replace_scores("persona", 0, [*rows, online], [])
    run = xstyle.rescore(folder.path, settings={"eval.resamples": 10})
    assert list(run.results().query("metric == 'meaning'")["value"]) == [0.625]
    assert any("left out" in notice for notice in run.notices)


def test_a_run_is_not_its_own_reference(finished, posts, command):
    folders = ["--out", finished.path, "--against", finished.path / "models" / ".."]
    result = command("run", "--corpus", posts, "--preset", "smoke", *folders)
    assert result.exit_code == 2
    assert "own folder" in result.stderr


def test_only_our_own_systems_are_scored_behind_the_guard():
    assert {name for name, row in SYSTEMS.items() if row.is_guarded} == {"persona+", "mssrnet+"}
    run = xstyle.open_run(FIXTURES / "format-1")
    model, cases = run.model("mssrnet"), run.dataset.cases("test")[:10]
    requests = [case.request for case in cases]
    scored = [answer.text for answer in GuardedModel(model).rewrite(requests)]
    assert scored == [model.transfer(*request, shorten=True) for request in requests]
