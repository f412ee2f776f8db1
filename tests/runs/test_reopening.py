"""A run folder that is used again: after an upgrade, a failure or an edit."""

import json
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

import xstyle
from xstyle.cache import stage_folder
from xstyle.errors import InputError
from xstyle.files import write_atomically
from xstyle.report.review import write_sheet
from xstyle.report.tables import leaderboard
from xstyle.runs.folder import Outcome, RunFolder
from xstyle.runs.plan import Plan
from xstyle.runs.workers import Workers
from xstyle.workflows.notebooks import run_chain

pytestmark = pytest.mark.usefixtures("without_workers")
STORED = Path(__file__).parents[1] / "fixtures" / "format-1"


@pytest.fixture(autouse=True)
def no_figures(monkeypatch):
    monkeypatch.setattr("xstyle.report.page.report_figures", lambda results: {})


@pytest.fixture
def stale(tmp_path):
    folder = Path(shutil.copytree(STORED, tmp_path / "run"))
    (folder / "report.html").write_text("of the first release")
    xstyle.open_run(folder, corpus="planted-en", preset="smoke")
    return folder


def outcome(system, seed, value, model=None):
    scores = [{"system": system, "seed": seed, "value": value}]
    return Outcome({"scores": scores}, model and {"weights": model}, {"notices": []})


def test_stale_results_stay_and_are_said_to_be_earlier(stale, tmp_path):
    run, before = xstyle.open_run(stale), xstyle.open_run(STORED)
    assert all(entry["stale"] for entry in run.manifest["experiments"])
    assert (stale / "results.json").read_bytes() == (STORED / "results.json").read_bytes()
    assert run.outputs("persona").equals(before.outputs("persona"))
    assert run.model("mssrnet").system == "mssrnet"
    assert (run.systems, run.trained) == (before.systems, [])
    page = (stale / "report.html").read_text(encoding="utf-8")
    assert "from earlier code" in run.notices[0] and "from earlier code" in page
    assert "mssrnet" in page.partition("Does the style change")[2].partition("</table>")[0]
    sheets = [write_sheet(each.path, tmp_path / f"{n}.csv") for n, each in enumerate((run, before))]
    assert sheets[0].read_bytes() == sheets[1].read_bytes()


def test_a_first_release_run_regenerates_its_corpus_and_is_rescored(tmp_path):
    before = xstyle.open_run(STORED)
    assert before.dataset.fingerprint == before.manifest["data"]["checksum"]
    after = xstyle.rescore(shutil.copytree(STORED, tmp_path / "run"))
    old, new = (leaderboard(run.results(), ["self_bleu", "unchanged"]) for run in (before, after))
    assert new.loc[old.index].to_numpy() == pytest.approx(old.to_numpy())
    assert "joint" in set(after.results().query("system == 'persona'")["metric"])
    assert not any("today's copy" in notice for notice in after.notices)


@pytest.mark.parametrize("is_packed", [False, True])
def test_a_first_release_run_takes_a_system_despite_removed_settings(tmp_path, capsys, is_packed):
    folder = Path(shutil.copytree(STORED, tmp_path / "run"))
    stored = {"aids.copy_gate": False, "aids.realism": 1.0, "train.steps": 1, "train.warm_steps": 2}
    manifest = json.loads((folder / "manifest.json").read_bytes())
    manifest["identity"]["overrides"] = stored
    manifest["settings"] |= stored
    (folder / "manifest.json").write_text(json.dumps(manifest))
    if is_packed:
        shutil.copytree(STORED.with_name("format-1-kit") / "kit", folder / "kit")
    run = xstyle.open_run(folder)
    added = run.model(run.add("style-transformer"))
    assert (added.settings.train.steps, added.settings.aids.pointer) == (1, False)
    assert "removed settings: aids.realism." in "".join(capsys.readouterr())
    assert list(run.outputs("style-transformer")["source"]) == [p.text for p in run.dataset.test]
    assert run.outputs("persona").equals(xstyle.open_run(STORED).outputs("persona"))
    assert run.manifest["identity"]["overrides"] == stored


def test_rescoring_leaves_stale_rewrites_of_an_earlier_corpus_alone(stale):
    before, after = xstyle.open_run(STORED), xstyle.rescore(stale)
    assert after.dataset.fingerprint != before.dataset.fingerprint
    old, new = (RunFolder(run.path).records("scores", "persona") for run in (before, after))
    assert new == old
    assert list(after.outputs("copy")["output"]) == [post.text for post in after.dataset.test]


def test_no_verdict_counts_stale_results(stale):
    RunFolder(stale).update(data=RunFolder(STORED).manifest["data"])  # as if only the code changed
    verdict = xstyle.compare(STORED, stale)
    assert {check.state for check in verdict.checks if check.system != "run"} == {"missing"}
    assert xstyle.compare(stale, STORED).is_green  # as a reference they are what they were
    with pytest.raises(InputError, match="up to date"):
        xstyle.accept(stale, stale.parent / "reference", force=True)


def test_rows_that_the_first_release_dropped_come_back(stale):
    (stale / "results.json").write_text('{"format": 1, "rows": []}')
    assert xstyle.open_run(stale).results().equals(xstyle.open_run(STORED).results())
    xstyle.open_run(stale, corpus="planted-en", preset="smoke")
    assert (stale / "results.json").read_bytes() == (STORED / "results.json").read_bytes()


def test_a_new_result_replaces_only_its_own_seeds(tmp_path, posts, monkeypatch):
    plan, folder = Plan(posts, "smoke", seeds=[0, 1]), RunFolder(tmp_path)
    folder.claim(plan)
    for seed in plan.seeds:
        folder.store(plan.experiment("persona", seed), outcome("persona", seed, "old", b"old"))
    (tmp_path / "models" / "persona" / "README").write_text("mine")
    monkeypatch.setattr("xstyle.cache.package_version", lambda name: "upgraded")
    folder.claim(plan)
    folder.store(plan.experiment("persona", 1), outcome("persona", 1, "new", b"new"))
    assert [row["value"] for row in folder.rows()] == ["old", "new"]
    assert [row["value"] for row in folder.rows(stale=False)] == ["new"]
    assert "persona (seed 0) are from earlier" in xstyle.open_run(tmp_path).notices[0]
    files = {path.name: path.read_bytes() for path in (tmp_path / "models" / "persona").iterdir()}
    assert files == {"weights": b"new", "README": b"mine"}
    folder.verify()


def test_scores_are_replaced_and_all_else_stays(stale):
    folder = RunFolder(stale)
    others = [row for row in folder.rows() if row["system"] != "persona"]
    rows = [folder.records("scores", "persona")[0] | {"value": 0.125}]
    outputs = [line | {"joint": 1} for line in folder.records("outputs", "persona")]
    folder.replace_scores("persona", 0, rows, ["rescored"], outputs)
    folder.replace_scores("later", None, [added := rows[0] | {"system": "later", "seed": None}], [])
    folder.verify()
    assert sorted(map(json.dumps, folder.rows())) == sorted(
        map(json.dumps, [*others, *rows, added])
    )
    run = xstyle.open_run(stale)
    assert "rescored" in run.notices and set(run.outputs("persona")["joint"]) == {1}
    assert run.model("persona") and len(run.curves("persona"))


def test_a_run_that_saved_no_model_is_retried_with_other_settings(tmp_path, posts):
    hot, cool, cold = (Plan(posts, "smoke", overrides={"train.rate": r}) for r in (1e9, 0.1, 0))
    failed, retry = RunFolder(tmp_path), RunFolder(tmp_path)
    with failed.reserved(hot):
        failed.store(hot.experiment("copy", None), outcome("copy", None, 1))
        with pytest.raises(InputError, match="another xstyle command"):
            retry.claim(cool)
    failed.update(status="failed")
    with retry.reserved(cool):
        assert retry.rows() == [] and retry.manifest["settings"]["train.rate"] == 0.1
        retry.store(cool.experiment("persona", 0), outcome("persona", 0, 1, b"weights"))
    with pytest.raises(InputError, match="started again"):  # as in a notebook that is still open
        failed.store(hot.experiment("persona", 0), outcome("persona", 0, 2, b"hot"))
    with pytest.raises(InputError, match=r"train\.rate is 0\.1"):
        RunFolder(tmp_path).claim(cold)


@pytest.mark.parametrize("edited", [False, True])
def test_an_edited_notebook_is_kept(finished, posts, chain, tmp_path, monkeypatch, edited):
    monkeypatch.setattr(Workers, "run", lambda *_: None)
    folder = RunFolder(shutil.copytree(finished.path, tmp_path / "run"))
    if edited:
        (folder.path / "notebooks" / "01_posts.ipynb").write_text("my answers")
    run_chain([chain / "01_posts.ipynb"], folder, Plan(posts, "smoke"), Workers(), 1, again=True)
    kept = [path.read_text() for path in folder.path.glob("notebooks/earlier/*")]
    assert kept == ["my answers"] * edited


@pytest.mark.parametrize("slip", ["--set=train.stesp=1", "--max-time=soon", "--corpus=gone.csv"])
def test_a_refused_night_turns_the_last_nights_verdict_red(tmp_path, command, slip):
    folder = Path(shutil.copytree(STORED, tmp_path / "run"))
    result = command("run", "--out", folder, "--against", STORED, slip)
    [line] = result.stdout.splitlines()
    assert result.exit_code == 2 and line.startswith("RED")
    assert xstyle.open_run(folder).verdict.line == line
    assert "GREEN" not in (folder / "report.html").read_text(encoding="utf-8")


def test_a_live_run_keeps_a_checkpoint_that_waits_its_turn(tmp_path, posts, monkeypatch):
    def clean_meanwhile(*_):
        subprocess.run([sys.executable, "-c", clean], check=True)
        raise KeyboardInterrupt

    clean = "from xstyle.cache import free_cache; free_cache()"
    monkeypatch.setenv("XSTYLE_CACHE", str(tmp_path / "cache"))
    monkeypatch.setattr(Workers, "run", clean_meanwhile)
    key = Plan(posts, "smoke").experiment("persona", 0).keys("cpu").model
    for name in (key, "abandoned"):
        write_atomically(stage_folder("checkpoints") / name, b"weights")
    with pytest.raises(KeyboardInterrupt):
        xstyle.train("persona", posts, "smoke", out=tmp_path / "run")
    assert [path.read_bytes() for path in stage_folder("checkpoints").glob(key)] == [b"weights"]
    assert not (stage_folder("checkpoints") / "abandoned").exists()
    assert xstyle.open_run(tmp_path / "run").dataset.styles == ("blog", "chat")
