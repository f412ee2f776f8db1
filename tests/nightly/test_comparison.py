import json
import shutil
from dataclasses import replace
from pathlib import Path
from xml.etree import ElementTree

import pytest

import xstyle
from xstyle.cache import stage_folder
from xstyle.errors import InputError, RunError
from xstyle.metrics.catalogue import Row
from xstyle.nightly.snapshot import Snapshot
from xstyle.report.tables import reference_results
from xstyle.runs.experiments import run_experiment
from xstyle.runs.folder import RunFolder
from xstyle.runs.plan import Plan
from xstyle.systems.table import SYSTEMS

pytestmark = [pytest.mark.slow, pytest.mark.usefixtures("without_workers")]
SCORES = {"accuracy": 0.8, "self_bleu": 60.0, "perplexity": 100.0, "degenerate": 0.0, "uma": 0.5}


def row(metric, value, system="persona", seed=0):
    margin = 0.02 * value
    bounds = value - margin, value + margin
    return Row(system, seed, "test", "all", metric, value, *bounds, 2000, f"{metric}|rev:1")


@pytest.fixture
def make(finished, tmp_path):
    """A run with a real manifest and made-up scores."""

    def write(name, scores=(), rows=(), edit=lambda manifest: None):
        manifest = finished.manifest
        edit(manifest)
        values = {**SCORES, **dict(scores)}
        rows = [*(row(k, v) for k, v in values.items() if v is not None), *rows]
        (tmp_path / name).mkdir()
        (tmp_path / name / "manifest.json").write_text(json.dumps(manifest))
        document = {"format": 1, "rows": [each.to_record() for each in rows]}
        (tmp_path / name / "results.json").write_text(json.dumps(document))
        return tmp_path / name

    return write


@pytest.fixture
def copied(finished, tmp_path, monkeypatch):
    monkeypatch.setattr("xstyle.report.page.report_figures", lambda results: {})  # slow to draw
    return Path(shutil.copytree(finished.path, tmp_path / "copy"))


def persona(manifest):
    return next(entry for entry in manifest["experiments"] if entry["system"] == "persona")


def failures(folder):
    cases = ElementTree.parse(folder / "verdict.xml").iter("testcase")
    return [(case.get("classname"), case.get("name")) for case in cases if len(case)]


@pytest.mark.parametrize(
    ("scores", "status", "said"),
    [
        ({"accuracy": 0.79, "perplexity": 101.0, "degenerate": 0.001}, 0, "passed; 1 trained"),
        ({"uma": 0.1}, 0, "GREEN"),  # no headline metric
        ({"uma": None}, 0, "1 warning"),
        ({"accuracy": 0.99}, 0, "1 warning"),
        ({"accuracy": 0.7}, 1, "persona accuracy was 0.8, now 0.7"),
        ({"self_bleu": 50.0}, 1, "1 regressed"),
        ({"perplexity": 110.0}, 1, "perplexity was 100, now 110"),
        ({"degenerate": 0.05}, 1, "1 regressed"),
        ({"self_bleu": None}, 1, "1 missing"),
    ],
)
def test_only_a_regression_or_a_missing_row_is_red(make, command, tmp_path, scores, status, said):
    result = command("compare", make("old"), make("new", scores), "--out", tmp_path)
    line = result.stdout.splitlines()[-1]
    assert result.exit_code == status
    assert line.startswith("RED" if status else "GREEN") and said in line
    assert failures(tmp_path) == [("persona", name) for name in scores if status]
    assert (tmp_path / "verdict.md").read_text(encoding="utf-8").startswith(f"**{line}**")


def test_a_control_may_not_move_either_way(make):
    old = make("old", rows=[row("accuracy", 0.1, "copy", None)])
    [failure] = xstyle.compare(old, make("new", rows=[row("accuracy", 0.3, "copy", None)])).failures
    assert failure.system == "copy"


def test_a_row_that_one_seed_lacks_is_missing(make):
    verdict = xstyle.compare(make("old"), make("new", rows=[row("accuracy", 0.8, seed=1)]))
    assert {check.name for check in verdict.failures} == set(SCORES) - {"accuracy", "uma"}


def test_only_spares_the_references_other_systems(make):
    old, new = make("old", rows=[row("accuracy", 0.5, "delete-only")]), make("new")
    assert not xstyle.compare(old, new).is_green
    assert (
        "1 of the reference's systems not checked" in xstyle.compare(old, new, only="persona").line
    )
    assert xstyle.compare(new, old).warnings == ["not in the reference, so not judged: delete-only"]
    with pytest.raises(InputError, match="'persona'"):
        xstyle.compare(old, new, only="persona,presona")


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        (
            {
                "scores": {"uma": None},
                "rows": [row("uma", 0)._replace(signature="uma|rev:1|tok:x")],
            },
            "nothing became tok:x",
        ),
        ({"edit": lambda manifest: manifest["data"].update(checksum="other")}, "now other"),
        ({"edit": lambda manifest: manifest.pop("packages")}, "damaged"),
        ({"scores": {"accuracy": float("nan")}}, "damaged"),
    ],
)
def test_unlike_runs_are_refused(make, command, tmp_path, change, cause):
    result = command("compare", make("old"), make("new", **change), "--out", tmp_path)
    assert (result.exit_code, result.stdout) == (2, "")
    assert cause in result.stderr
    assert failures(tmp_path) == [("run", "comparable")]


def test_what_differs_and_what_grew_is_named_but_stays_green(make):
    def before(manifest):
        persona(manifest).update(seconds={"model": 60}, worker_peak_megabytes=900)

    def after(manifest):
        persona(manifest).update(seconds={"model": 180}, worker_peak_megabytes=2000)
        manifest["settings"].update({"train.steps": 77, "data.user": "wombat"})
        manifest["packages"]["torch"] = "99"
        manifest["code"]["source"] = manifest["modules"]["systems/persona.py"] = "edited"

    verdict = xstyle.compare(make("old", edit=before), make("new", edit=after))
    assert verdict.line.endswith("differs in settings, code, packages; 2 warnings")
    assert verdict.is_green and "wombat" not in str(verdict)
    for words in ("train.steps", "now 77", "now 99", "in systems/persona.py", "3.0 min", "2,000"):
        assert words in verdict.to_markdown()


def test_a_setting_that_came_or_went_is_a_difference_only_if_the_user_set_it(make):
    def earlier(manifest):
        manifest["settings"] |= {"rival.dgst_rate": 4e-4, "baseline.shuffle": 3}
        manifest["identity"]["overrides"]["baseline.shuffle"] = 3

    def later(manifest):
        manifest["settings"]["train.added_since"] = 1

    page = xstyle.compare(make("old", edit=earlier), make("new", edit=later)).to_markdown()
    assert "baseline.shuffle was 3" in page
    assert "dgst" not in page and "since" not in page


def test_what_earlier_code_measured_otherwise_is_named_and_the_rest_judged(make):
    def earlier(manifest):
        manifest["code"]["source"] = "earlier"

    unlike = row("accuracy", 0.99)._replace(signature="accuracy|rev:1|judge:old")
    old = make("old", {"accuracy": None}, [unlike], earlier)
    verdict = xstyle.compare(old, make("same"))
    assert verdict.is_green and "1 not counted" in verdict.line
    assert "persona accuracy, as the reference has another measurement (judge:old" in str(verdict)
    assert not xstyle.compare(old, make("worse", {"self_bleu": 40.0})).is_green
    with pytest.raises(InputError, match="no headline score can be judged"):
        xstyle.compare(make("none", dict.fromkeys(SCORES), [unlike], earlier), make("new"))


def test_the_same_seed_machine_and_code_must_give_the_same_outputs(copied, posts, tmp_path):
    def states():
        RunFolder(copied).store(experiment, outcome)
        checks = xstyle.compare(reference, copied).checks
        return [check.state for check in checks if check.name == "identical outputs"]

    reference = xstyle.accept(copied, tmp_path / "reference")
    experiment = Plan(posts, "smoke").experiment("persona", 0)
    for stage, key in experiment.keys("cpu")._asdict().items():
        shutil.rmtree(stage_folder(stage) / key)
    outcome = run_experiment(experiment)
    assert "model" in outcome.facts["seconds"] and states() == ["passed"]
    outcome.records["outputs"][0]["output"] += " "
    assert states() == ["broken"]
    outcome.facts["machine"] = "another"
    assert "broken" not in states()


def test_rows_with_cases_are_added_beside_rows_without(finished, copied, tmp_path):
    """The earlier reference has `persona` alone, without cases, under the name `mssrnet`."""
    reference = xstyle.accept(finished.path, tmp_path / "reference")
    shutil.rmtree(reference / "cases")
    for name in ("manifest.json", "results.json"):
        path = reference / name
        path.write_text(path.read_text().replace('"system": "persona"', '"system": "mssrnet"'))
    entries = RunFolder(reference).manifest["experiments"]
    for entry in entries:
        entry["records"].pop("cases", None)
    RunFolder(reference).update(experiments=entries)
    for _ in range(2):
        xstyle.accept(copied, reference, add=True)
    stored = Snapshot.read(reference)
    assert stored.systems == ["mssrnet", "persona"]
    assert {system for system, *_ in stored.cases} & {*stored.systems} == {"persona"}
    assert xstyle.compare(reference, reference).is_green
    xstyle.accept(reference / "earlier" / "1", reference, force=True)
    assert not list(reference.glob("cases/*"))
    xstyle.accept(reference / "earlier" / "2", reference, force=True)
    assert Snapshot.read(reference).cases.keys() == stored.cases.keys()


def test_leaked_test_posts_are_counted_and_red(finished, posts, tmp_path):
    plan = Plan(posts, "smoke")
    clean = plan.dataset
    leaky = [*clean.train, *clean.test[:3]]
    plan.dataset = replace(clean, fingerprint="other", load_train=lambda: leaky)
    RunFolder(tmp_path).claim(plan)
    RunFolder(tmp_path).update(status="complete")
    assert xstyle.compare(finished.path, tmp_path).line.startswith("RED: 3 test posts are in")
    with pytest.raises(InputError, match="3 of its test posts"):
        xstyle.accept(tmp_path, tmp_path / "reference")


def test_a_run_is_red_until_it_ends_well(copied, finished, posts, chain, command, monkeypatch):
    def run():
        return command("run", "--corpus", posts, "--preset", "smoke", "--out", copied, *flags)

    def fail(*_, **__):
        assert failures(copied) == [("run", "finished")]  # what a SIGKILL would leave
        raise RunError(f"01_posts.ipynb ended \x1b[0mearly. See {copied}")

    monkeypatch.setattr("xstyle.workflows.notebooks.notebook_folder", lambda: chain)
    flags = ["--only", "persona", "--against", finished.path]
    result = run()
    line = result.stdout.splitlines()[-1]
    assert result.exit_code == 0 and line.endswith("; 0 trained, 1 reused")
    page = (copied / "report.html").read_text(encoding="utf-8")
    assert page.index(line) < page.index("<h2>")
    with monkeypatch.context() as patch:
        patch.setattr("xstyle.workflows.notebooks.run_chain", fail)
        result = run()
    assert result.exit_code == 3 and result.stdout.startswith("RED: 01_posts.ipynb ended")
    assert failures(copied) == [("run", "finished")]
    assert "RED: 01_posts" in (copied / "report.html").read_text(encoding="utf-8")
    assert str(copied) not in xstyle.open_run(copied).verdict.line
    assert not xstyle.compare(finished.path, copied).is_green
    flags = ["--only", "persona"]
    assert run().exit_code == 0
    assert not list(copied.glob("verdict.*"))


def test_the_planted_reference_holds_the_systems_of_a_default_run():
    """Otherwise `xstyle compare` would find some missing from the run of `make reproduce`."""
    stored = set(reference_results("planted")["system"]) & set(SYSTEMS)
    assert stored == {name for name, row in SYSTEMS.items() if row.in_chain}
