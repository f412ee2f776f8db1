import base64
import errno
import io
import itertools
import json
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pandas as pd
import pytest
from fontTools.ttLib import TTFont

import xstyle
from xstyle.errors import InputError
from xstyle.report.page import render_report
from xstyle.report.tables import leaderboard
from xstyle.runs.folder import Outcome, RunFolder
from xstyle.runs.plan import Plan

pytestmark = pytest.mark.usefixtures("without_workers")


def contents(folder):
    return {
        path.relative_to(folder).as_posix(): path.read_bytes()
        for path in folder.rglob("*")
        if path.is_file()
    }


@pytest.fixture
def copied(finished, tmp_path):
    return Path(shutil.copytree(finished.path, tmp_path / "copy"))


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


def test_a_missing_metric_is_explained(finished):
    assert "uma" not in set(finished.results()["metric"])
    assert any("UMA" in notice for notice in finished.notices)


def test_no_stored_file_names_a_path_of_this_machine(finished, posts):
    paths = [posts.parent, finished.path.parent, Path(xstyle.__file__).parent, Path(sys.prefix)]
    for name, data in contents(finished.path).items():
        assert not [path for path in paths if json.dumps(str(path))[1:-1].encode() in data], name
    assert b"['persona']" in contents(finished.path)["notebooks/01_posts.ipynb"]


def test_the_report_is_self_contained_and_keeps_posts_as_text(finished):
    page = (finished.path / "report.html").read_text(encoding="utf-8")
    assert "quokka" in page
    assert "&lt;script&gt;" in page
    assert "<script" not in page
    assert page.count(" src=") == page.count(' src="data:') > 0
    assert "Generated data" not in page


def test_a_report_labels_generated_data_and_brings_its_chinese_glyphs(copied):
    folder = RunFolder(copied)
    folder.update(data={**folder.manifest["data"], "generated": True, "name": "豆瓣"})
    page = render_report(xstyle.open_run(copied))
    assert "Generated data" in page
    font = base64.b64decode(re.search(r"font/woff;base64,([^)]+)", page)[1])
    assert set(TTFont(io.BytesIO(font)).getBestCmap()) >= {ord("豆"), ord("瓣")}


def test_repeating_a_run_starts_no_worker(copied, posts, chain, monkeypatch):
    monkeypatch.setattr("loky.ProcessPoolExecutor", None)
    before = (copied / "results.json").read_bytes()
    again = xstyle.run(posts, "smoke", only="persona", out=copied, notebooks=chain)
    assert again.manifest["models"] == {"trained": 0, "reused": 1}
    assert (copied / "results.json").read_bytes() == before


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


def test_two_commands_cannot_share_a_folder(copied, posts, command):
    with RunFolder(copied).reserved(Plan(posts, "smoke")):
        result = command("run", "--corpus", posts, "--preset", "smoke", "--out", copied)
    assert result.exit_code == 2
    assert "another xstyle command" in result.stderr


def test_damaged_experiments_are_not_served_but_keep_their_rows(finished, copied, posts):
    (copied / "outputs" / "resize.jsonl").write_text("{")
    (copied / "scores" / "copy.jsonl").write_text("{")
    (copied / "models" / "persona" / "weights.safetensors").write_text("cut")
    run = xstyle.open_run(copied, corpus=posts, preset="smoke")
    assert run.results().equals(finished.results())
    assert set(finished.stored) - set(run.stored) == {"copy", "resize", "persona"}
    assert "copy, persona, resize have damaged" in run.notices[0]
    assert (run.manifest["status"], run.trained) == ("partial", [])


def test_a_change_recomputes_only_the_stages_after_it(posts):
    def keys(system="persona", seed=0, **overrides):
        return Plan(posts, "smoke", overrides=overrides).experiment(system, seed).keys("cpu")

    def kept(before, after):
        return [old == new for old, new in zip(before, after, strict=True)]

    assert kept(keys(), keys(**{"eval.resamples": 50})) == [True, True, False]
    assert kept(keys(), keys(**{"train.steps": 5})) == [False] * 3
    assert kept(keys(), keys(**{"data.seed": 1})) == [False] * 3
    assert kept(keys(), keys(seed=1)) == [False] * 3
    assert keys("copy", None) == keys("copy", None, **{"train.steps": 5})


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


def test_systems_that_need_authors_are_skipped_without_them(posts, command, tmp_path):
    anonymous = tmp_path / "anonymous.csv"
    pd.read_csv(posts).drop(columns="user").to_csv(anonymous, index=False)
    plan = Plan(anonymous, "smoke", only="persona,style-transformer,copy")
    assert (plan.systems, plan.skipped) == (["style-transformer"], ["persona"])
    result = command("train", "persona", "--corpus", anonymous, "--out", tmp_path / "run")
    assert result.exit_code == 2
    assert "names no authors" in result.stderr


def test_a_private_runs_archive_holds_its_scores_alone(copied, tmp_path):
    (copied / "notes.txt").write_text("quokka")
    shutil.unpack_archive(xstyle.pack(copied, tmp_path / "run.zip"), tmp_path / "there")
    [unpacked] = (tmp_path / "there").iterdir()
    assert not [n for n, data in contents(unpacked).items() if re.search(b"quokka|wombat", data)]
    shared = xstyle.open_run(unpacked)
    assert shared.results().equals(xstyle.open_run(copied).results())
    assert shared.curves("persona").equals(xstyle.open_run(copied).curves("persona"))
    with pytest.raises(InputError, match="--with-posts"):
        shared.model("persona")


def test_a_run_opens_without_the_corpus_or_the_cache(finished, tmp_path, monkeypatch):
    monkeypatch.setenv("XSTYLE_CACHE", str(tmp_path / "elsewhere"))
    run = xstyle.open_run(finished.path)
    assert run.model("persona").styles == ("blog", "chat")
    with pytest.raises(InputError, match="corpus="):
        _ = run.dataset


def test_the_scoring_command_imports_no_library_that_only_building_needs():
    code = (
        "import sys, xstyle.runs.scoring; print(*{'sklearn', 'torch', 'pandas'} & {*sys.modules})"
    )
    assert subprocess.check_output([sys.executable, "-c", code]).split() == []


def test_a_reference_holds_just_the_scores_of_a_finished_run(copied, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    reference = xstyle.accept(copied)
    assert reference.parent == Path("runs/reference")
    assert {path.name for path in reference.iterdir()} == {"manifest.json", "results.json", "cases"}
    assert leaderboard(xstyle.open_run(reference).results()).loc["copy", "unchanged"] == 1
    RunFolder(copied).update(status="stopped")
    with pytest.raises(InputError, match="stopped"):
        xstyle.accept(copied)


def test_a_reference_can_gather_systems_from_several_runs(copied, tmp_path):
    reference = xstyle.accept(copied, tmp_path / "reference")
    whole = RunFolder(copied).rows()
    rest = [row for row in whole if row["system"] != "persona"]
    (copied / "results.json").write_text(json.dumps({"format": 1, "rows": rest}))
    added = RunFolder(xstyle.accept(copied, reference, add=True)).rows()
    assert sorted(map(str, added)) == sorted(map(str, whole))
    with pytest.raises(InputError, match=r"first persona \w+ is missing"):
        xstyle.accept(copied, reference)
    assert RunFolder(xstyle.accept(copied, reference, force=True)).rows() == rest
    RunFolder(copied).update(identity={**RunFolder(copied).manifest["identity"], "preset": "full"})
    with pytest.raises(InputError, match="other settings"):
        xstyle.accept(copied, reference, add=True)


def test_export_writes_tables_and_figures(finished, tmp_path):
    written = {path.name for path in xstyle.export(finished.path, tmp_path)}
    assert {"transfer.tex", "trade-off.pdf", "trade-off.png", "outputs-persona.csv"} <= written
    assert pd.read_csv(tmp_path / "transfer.csv", index_col=0).loc["copy", "self_bleu"] == 100


@pytest.mark.parametrize(
    ("text", "cause"), [("{", "damaged"), ("[]", "damaged"), ('{"format": 2}', "upgrade")]
)
def test_an_unreadable_manifest_is_refused(tmp_path, text, cause):
    (tmp_path / "manifest.json").write_text(text)
    with pytest.raises(InputError, match=cause):
        xstyle.open_run(tmp_path)


def test_systems_are_ranked_by_joint_and_seeds_are_averaged():
    rows = [
        ("persona", "accuracy", 0.8, 0.75, 0.85),
        ("persona", "accuracy", 0.7, 0.65, 0.75),  # a second seed
        ("style-transformer", "accuracy", 0.65, 0.6, 0.7),
        ("persona", "joint", 0.3, 0.3, 0.3),
        ("style-transformer", "joint", 0.4, 0.4, 0.4),
    ]
    results = pd.DataFrame(rows, columns=["system", "metric", "value", "low", "high"])
    results = results.assign(split="test", direction="all")
    assert list(leaderboard(results).index[:2]) == ["style-transformer", "persona"]
    assert leaderboard(results).loc["persona", "accuracy"] == pytest.approx(0.75)
