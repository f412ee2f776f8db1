"""A run folder: its formats, and using it again after an upgrade, a failure or damage."""

import errno
import itertools
import json
import shutil
import sys
from pathlib import Path

import pytest

import xstyle
from tests.stored_runs import STORED, contents
from xstyle.errors import InputError
from xstyle.report.review import write_sheet
from xstyle.runs.folder import Outcome, RunFolder
from xstyle.runs.plan import Plan

pytestmark = pytest.mark.usefixtures("without_workers", "no_figures")


@pytest.fixture
def stale(tmp_path):
    folder = Path(shutil.copytree(STORED, tmp_path / "run"))
    (folder / "report.html").unlink(missing_ok=True)  # or it would be drawn again
    xstyle.open_run(folder, corpus="planted-en", preset="smoke")
    return folder


def outcome(system, seed, value, model=None):
    scores = [{"system": system, "seed": seed, "value": value}]
    return Outcome({"scores": scores}, model and {"weights": model}, {"notices": []})


@pytest.mark.slow
def test_a_run_has_the_documented_formats(finished):
    results = json.loads((finished.path / "results.json").read_bytes())
    fields = "system seed split direction metric value low high n signature"
    assert results["format"] == finished.manifest["format"] == 1
    assert {" ".join(row) for row in results["rows"]} == {fields, f"{fields} jackknife"}
    assert len({tuple(row.values())[:5] for row in results["rows"]}) == len(results["rows"])
    seeds = {row["system"]: row["seed"] for row in results["rows"]}
    controls = "copy resize retrieve stock-phrase stock-variants telling-word shuffled real-text"
    assert seeds == {"persona": 0, **dict.fromkeys(controls.split())}
    outputs = finished.outputs("copy")
    assert " ".join(outputs) == "id seed user source_style target_style source output stock"
    assert list(outputs["output"]) == [post.text for post in finished.dataset.test]
    assert finished.manifest["status"] == "complete"
    assert finished.curves("persona")["step"].is_monotonic_increasing
    assert len(finished.snapshots("persona")) > 0


@pytest.mark.slow
def test_no_stored_file_names_a_path_of_this_machine(finished, posts):
    paths = [posts.parent, finished.path.parent, Path(xstyle.__file__).parent, Path(sys.prefix)]
    for name, data in contents(finished.path).items():
        assert not [path for path in paths if json.dumps(str(path))[1:-1].encode() in data], name
    assert b"['persona']" in contents(finished.path)["notebooks/01_posts.ipynb"]


@pytest.mark.slow
def test_other_settings_or_posts_never_overwrite_a_run(copied, posts, command, tmp_path):
    edited = tmp_path / "posts.csv"
    edited.write_bytes(posts.read_bytes().replace(b"lol", b"ha"))
    before = contents(copied)
    for flags, cause in [
        (["--corpus", posts, "--preset", "laptop"], "preset 'smoke'"),
        (["--corpus", posts, "--preset", "smoke", "--set", "train.steps=2"], "train.steps"),
        (["--corpus", edited, "--preset", "smoke"], "another corpus"),
    ]:
        result = command("run", "--out", copied, *flags)
        assert result.exit_code == 2
        assert cause in result.stderr and "--out" in result.stderr
    assert contents(copied) == before


@pytest.mark.slow
def test_two_commands_cannot_share_a_folder(copied, posts, command):
    with RunFolder(copied).reserved(Plan(posts, "smoke")):
        result = command("run", "--corpus", posts, "--preset", "smoke", "--out", copied)
    assert result.exit_code == 2
    assert "another xstyle command" in result.stderr


@pytest.mark.slow
@pytest.mark.usefixtures("no_report")
def test_damaged_experiments_are_not_served_but_keep_their_rows(finished, copied, posts):
    (copied / "outputs" / "resize.jsonl").write_text("{")
    (copied / "scores" / "copy.jsonl").write_text("{")
    (copied / "models" / "persona" / "weights.safetensors").write_text("cut")
    run = xstyle.open_run(copied, corpus=posts, preset="smoke")
    assert run.results().equals(finished.results())
    assert set(finished.stored) - set(run.stored) == {"copy", "resize", "persona"}
    assert "copy, persona, resize have damaged" in run.notices[0]
    assert (run.manifest["status"], run.trained) == ("partial", [])


@pytest.mark.parametrize("order", [(4, 5), (5, 4)])
def test_the_first_seeds_model_is_kept_whichever_ends_first(tmp_path, posts, order):
    plan, folder = Plan(posts, "smoke", seeds=[4, 5]), RunFolder(tmp_path)
    folder.claim(plan)
    for seed in order:
        outcome = Outcome({"scores": [{"seed": seed}]}, {"weights": bytes([seed])}, {})
        folder.store(plan.experiment("persona", seed), outcome)
    assert (tmp_path / "models" / "persona" / "weights").read_bytes() == bytes([4])
    assert folder.rows() == [{"seed": 4}, {"seed": 5}]


def test_a_disk_that_fills_at_any_write_leaves_a_run_that_carries_on(tmp_path, posts, monkeypatch):
    plan = Plan(posts, "smoke", seeds=[4, 5])

    def fill(path, room):
        def sync(_):
            if next(writes) >= room:
                raise OSError(errno.ENOSPC, "full")

        writes, folder = itertools.count(), RunFolder(path)
        monkeypatch.setattr("os.fsync", sync)
        with folder.reserved(plan):
            for seed in (5, 4):
                if not folder.holds(experiment := plan.experiment("persona", seed)):
                    outcome = Outcome({"scores": [{"seed": seed}]}, {"weights": bytes([seed])}, {})
                    folder.store(experiment, outcome)
        return next(writes)

    needed = fill(tmp_path / "whole", 1000)
    for room in range(needed):
        with pytest.raises(OSError, match="full"):
            fill(tmp_path / str(room), room)
        (tmp_path / str(room) / ".results.json.0123abcd.part").touch()  # as a kill leaves
        fill(tmp_path / str(room), 1000)
        assert contents(tmp_path / str(room)) == contents(tmp_path / "whole")


@pytest.mark.parametrize(
    ("text", "cause"), [("{", "damaged"), ("[]", "damaged"), ('{"format": 2}', "upgrade")]
)
def test_an_unreadable_manifest_is_refused(tmp_path, text, cause):
    (tmp_path / "manifest.json").write_text(text)
    with pytest.raises(InputError, match=cause):
        xstyle.open_run(tmp_path)


def test_stale_results_stay_and_are_said_to_be_earlier(tmp_path):
    stale = shutil.copytree(STORED, tmp_path / "run")
    (stale / "report.html").write_text("of the first release")
    xstyle.open_run(stale, corpus="planted-en", preset="smoke")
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


@pytest.mark.slow
@pytest.mark.usefixtures("no_report")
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
