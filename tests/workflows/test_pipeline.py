"""`run`, `train` (adapting a model to one person's posts too) and `rescore`."""

import shutil
import zipfile
from pathlib import Path

import pandas as pd
import pytest

import xstyle
from tests.stored_runs import FIXTURES, STORED
from xstyle.course.widgets import playground
from xstyle.runs.folder import RunFolder
from xstyle.systems.table import CONTROLS

pytestmark = [pytest.mark.slow, pytest.mark.usefixtures("without_workers", "no_figures")]
ACCOUNT = "8675309001"


@pytest.fixture(scope="module")
def original(finished):
    return finished.path / "models" / "persona"


@pytest.fixture(scope="module")
def own_posts(posts):
    """An author who, unlike everyone the model has read, opens each post with `lol`."""
    table = pd.read_csv(posts).drop(columns="user")
    return table.assign(text="lol " + table["text"].str.replace("quokka", "numbat"))


@pytest.fixture(scope="module")
def adapt(command, original, tmp_path_factory):
    def train(table, *flags):
        folder = tmp_path_factory.mktemp("own")
        corpus, out = folder / f"{ACCOUNT}.csv", folder / f"{ACCOUNT}-smoke"
        table.to_csv(corpus, index=False)
        words = ["--corpus", corpus, "--preset", "smoke", "--out", out, "--jobs", 1, *flags]
        settings = ["--set", f"data.user=@{ACCOUNT}", "--set", "train.adapt_steps=12"]
        with pytest.MonkeyPatch.context() as patch:
            patch.setattr("xstyle.report.page.report_figures", lambda results: {})
            return command("train", "persona", "--from", original, *words, *settings), out

    return train


@pytest.fixture(scope="module")
def one_platform(adapt, own_posts):
    return adapt(own_posts[own_posts["platform"] == "chat"])


@pytest.mark.usefixtures("no_report")
def test_repeating_a_run_starts_no_worker(copied, posts, chain, monkeypatch):
    monkeypatch.setattr("loky.ProcessPoolExecutor", None)
    before = (copied / "results.json").read_bytes()
    again = xstyle.run(posts, "smoke", only="persona", out=copied, notebooks=chain)
    assert again.manifest["models"] == {"trained": 0, "reused": 1}
    assert (copied / "results.json").read_bytes() == before


@pytest.mark.parametrize("slip", ["--set=train.stesp=1", "--max-time=soon", "--corpus=gone.csv"])
def test_a_refused_night_turns_the_last_nights_verdict_red(tmp_path, command, slip):
    folder = Path(shutil.copytree(STORED, tmp_path / "run"))
    result = command("run", "--out", folder, "--against", STORED, slip)
    [line] = result.stdout.splitlines()
    assert result.exit_code == 2 and line.startswith("RED")
    assert xstyle.open_run(folder).verdict.line == line
    assert "GREEN" not in (folder / "report.html").read_text(encoding="utf-8")


def test_a_run_is_not_its_own_reference(finished, posts, command):
    folders = ["--out", finished.path, "--against", finished.path / "models" / ".."]
    result = command("run", "--corpus", posts, "--preset", "smoke", *folders)
    assert result.exit_code == 2
    assert "own folder" in result.stderr


def test_one_platform_gives_a_model_and_says_why_there_are_no_scores(one_platform, original):
    result, out = one_platform
    assert result.exit_code == 0, result.stderr
    assert "no scores, as the posts are in one style" in result.stderr
    page = (out / "report.html").read_text(encoding="utf-8")
    assert "no scores" in page and "Each direction" not in page
    assert "Warning" not in result.stderr
    run = xstyle.open_run(out)
    assert run.results().empty
    assert run.manifest["status"] == "complete"
    adapted, before = run.model("persona"), xstyle.load_model(original)
    assert adapted.styles == before.styles
    assert adapted.transfer("bane dilo indeed.", "chat")
    assert adapted.to_files()["weights.safetensors"] != before.to_files()["weights.safetensors"]
    scores = run.curves("persona").query("name == 'dev merit'")["value"]
    assert f"from {scores.iloc[0]:.3f} to {scores.max():.3f}" in result.stderr


@pytest.mark.usefixtures("no_report")
def test_two_platforms_are_scored_without_uma_and_mrr(adapt, own_posts):
    result, out = adapt(own_posts)
    assert result.exit_code == 0, result.stderr
    metrics = set(xstyle.open_run(out).results().query("system == 'persona'")["metric"])
    assert {"accuracy", "self_bleu", "perplexity"} <= metrics
    assert not {"uma", "mrr", "steer"} & metrics
    assert "UMA and MRR rank 10 authors" in result.stderr
    assert 0 < result.stderr.index("Warning: The test split") < result.stderr.index("(seed 0)")
    assert "Few training posts" not in result.stderr


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        ({"platform": "diary"}, "not 'diary'"),
        ({"text": [f"第{number}天天气很好我们出去玩" for number in range(240)]}, "Chinese"),
    ],
)
def test_posts_that_the_model_cannot_read_are_refused_at_once(adapt, own_posts, change, cause):
    result, out = adapt(own_posts.assign(**change))
    assert result.exit_code == 2
    assert cause in result.stderr
    assert not out.exists()


def test_a_small_corpus_is_warned_of_before_training(command, posts, tmp_path, monkeypatch):
    def stop(*_, **__):
        raise KeyboardInterrupt

    monkeypatch.setattr("xstyle.workflows.pipeline.compute_missing", stop)
    for words in (["run"], ["train", "persona"]):
        result = command(*words, "--corpus", posts, "--preset", "smoke", "--out", tmp_path)
        assert "Warning: Few training posts" in result.stderr


def test_an_archive_names_no_account(one_platform, tmp_path, monkeypatch):
    def unpacked(text):
        path = xstyle.pack(one_platform[1], text=text)
        with zipfile.ZipFile(path) as archive:
            return str([path.name, *((name, archive.read(name)) for name in archive.namelist())])

    monkeypatch.chdir(tmp_path)
    assert ACCOUNT in (one_platform[1] / "manifest.json").read_text()
    assert ACCOUNT not in unpacked(True) + unpacked(False)


def test_an_adapted_run_is_not_overwritten_and_can_be_played_with(one_platform, displayed):
    run = xstyle.open_run(one_platform[1])
    with pytest.raises(xstyle.InputError, match="adapted model"):
        run.add("persona")
    playground(run)
    assert displayed()[-1] == "Type a post, then click Rewrite."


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


@pytest.mark.usefixtures("no_report")
def test_offline_the_scores_of_the_pretrained_judges_stay(finished, tmp_path):
    folder = RunFolder(shutil.copytree(finished.path, tmp_path / "run"))
    rows = folder.records("scores", "persona")
    online = {**rows[0], "metric": "meaning", "value": 0.625, "signature": "meaning|rev:1"}
    folder.replace_scores("persona", 0, [*rows, online], [])
    run = xstyle.rescore(folder.path, settings={"eval.resamples": 10})
    assert list(run.results().query("metric == 'meaning'")["value"]) == [0.625]
    assert any("left out" in notice for notice in run.notices)
