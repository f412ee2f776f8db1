"""What leaves in an archive, a handout or a reference, and what a command may replace."""

import json
import re
import shutil
import zipfile
from pathlib import Path

import pandas as pd
import pytest

import xstyle
from tests.stored_runs import FIXTURES, contents
from xstyle.errors import InputError
from xstyle.report.tables import leaderboard
from xstyle.runs.folder import Outcome, RunFolder
from xstyle.runs.plan import Plan, default_folder
from xstyle.runs.provenance import origin
from xstyle.workflows.notebooks import code_cells, course_folder, lab_root, read_notebook

pytestmark = pytest.mark.usefixtures("without_workers", "no_figures")
HARMS = {
    "halved": lambda data: data[: len(data) // 2],
    "a line short": lambda data: b"".join(data.splitlines(keepends=True)[:-1]),
    "zeroed": lambda data: bytes(len(data)),
}


@pytest.fixture(scope="module")
def handout(finished, tmp_path_factory):
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("xstyle.report.page.report_figures", lambda results: {})
        return xstyle.pack(finished.path, tmp_path_factory.mktemp("zip") / "run.zip", posts=True)


@pytest.fixture(autouse=True)
def elsewhere(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture
def stored():
    """A run of the first release, whose manifest has sizes and counts but no checksums."""
    folder = Path(shutil.copytree(FIXTURES / "format-1", "tw"))
    RunFolder(folder).update(data=RunFolder(folder).manifest["data"] | {"generated": False})
    return folder  # and so gets no kit, which is slow to make


def edit_rows(folder, change):
    document = json.loads((folder / "results.json").read_bytes())
    document["rows"] = [row | change(row) for row in document["rows"]]
    (folder / "results.json").write_text(json.dumps(document))


def worsen(row):
    return {"value": 0.0} if (row["system"], row["metric"]) == ("copy", "self_bleu") else {}


def unzipped(path):
    with zipfile.ZipFile(path) as archive:
        return {name: archive.read(name) for name in archive.namelist()}


@pytest.fixture
def personal(posts):
    """A run with made-up results, on files that are named after people."""
    texts = pd.read_csv(posts).groupby("platform")["text"]
    Path("senate").mkdir()
    for name, (_, lines) in zip(("zelda", "twitter"), texts, strict=True):
        Path("senate", f"{name}.txt").write_text("\n".join(lines))
    plan = Plan(Path("senate"), "smoke", overrides={"data.user": "wombat"})
    folder = RunFolder("senate-smoke")
    folder.claim(plan)
    row = {"system": "persona", "seed": 0, "split": "test", "metric": "accuracy", "signature": ""}
    numbers = {"value": 0.9, "low": 0.8, "high": 1.0, "n": 500}
    rows = [row | numbers | {"direction": name} for name in ("all", "zelda>twitter")]
    styles = {"source_style": "zelda", "target_style": "twitter"}
    outputs = [{"id": "1", "seed": 0, "user": "wombat", "source": "quokka", "output": ""} | styles]
    facts = {"notices": ["zelda has few posts", "no UMA"], "seconds": {}}
    outcome = Outcome({"scores": rows, "outputs": outputs}, {"vocabulary.json": b"quokka"}, facts)
    folder.store(plan.experiment("persona", 0), outcome)
    folder.update(status="complete")
    return folder.path


@pytest.mark.slow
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


@pytest.mark.slow
def test_a_reference_holds_just_the_scores_of_a_finished_run(copied, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    reference = xstyle.accept(copied)
    assert reference.parent == Path("runs/reference")
    assert {path.name for path in reference.iterdir()} == {"manifest.json", "results.json", "cases"}
    assert leaderboard(xstyle.open_run(reference).results()).loc["copy", "unchanged"] == 1
    RunFolder(copied).update(status="stopped")
    with pytest.raises(InputError, match="stopped"):
        xstyle.accept(copied)


@pytest.mark.slow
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


@pytest.mark.slow
def test_a_handout_needs_no_corpus_cache_or_training(finished, handout, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("XSTYLE_CACHE", str(tmp_path / "cache"))
    monkeypatch.setattr("xstyle.cache.package_version", lambda name: "a student's")
    notebooks = course_folder(handout)
    (cell,) = code_cells(read_notebook(notebooks / "06_transfer_metrics.ipynb"), "parameters")
    exec(cell.source, given := {})
    run = xstyle.open_run(notebooks / given["run_dir"], corpus=given["corpus"])
    assert run.require(["persona"]) == ["persona"]
    rows = run.evaluator.score(list(run.outputs("persona")["output"]), system="persona", seed=0)
    stored = {(r.system, r.direction, r.metric): r.value for r in finished.results().itertuples()}
    assert {r.value == stored[r.system, r.direction, r.metric] for r in rows} == {True}
    assert not (tmp_path / "cache").exists()


def broken_links(folder):
    """The links of these notebooks, and of all pages they lead to, that JupyterLab cannot open."""
    root, waiting, seen, broken = lab_root(folder), list(folder.glob("*.ipynb")), set(), []
    for path in waiting:
        text = path.read_text(encoding="utf-8")
        if path.suffix == ".ipynb":
            cells = read_notebook(path).cells
            text = "\n".join(cell.source for cell in cells if cell.cell_type == "markdown")
        text = re.sub(r"```.*?```", "", text, flags=re.DOTALL)
        for link in re.findall(r"""(?:\]\(|href="|src=")(?!https?:|data:)([^)"#]+)""", text):
            target = (path.parent / link).resolve()
            if not (target.is_file() and target.is_relative_to(root)):
                broken.append(f"{path.name}: {link}")
            elif target.suffix == ".md" and target not in seen:
                waiting.append(target)
            seen.add(target)
    assert len(seen) > 10
    return broken


@pytest.mark.slow
@pytest.mark.usefixtures("no_report")
def test_every_link_of_a_handout_opens(copied, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("XSTYLE_REPOSITORY", "https://example.com/o'neil.git")
    (copied / "ratings" / "filled").mkdir(parents=True)
    for name in ("sheet.csv", "filled/ann.csv"):
        (copied / "ratings" / name).write_text("rows")
    with zipfile.ZipFile(xstyle.pack(copied, posts=True)) as archive:
        archive.extractall("class")
    (run,) = Path("class").iterdir()
    notebooks = run / "notebooks"
    (notebooks / "01_posts.ipynb").unlink()  # the stand-in chain's
    assert broken_links(notebooks) == []
    assert lab_root(notebooks) == run.resolve() and (run / "report.html").is_file()
    assert [path.name for path in run.glob("ratings/**/*")] == ["sheet.csv"]
    assert course_folder(run) == notebooks
    (cell,) = code_cells(read_notebook(notebooks / "01_data.ipynb"), "colab")
    assert 'repository = "https://example.com/o\'neil.git"' in cell.source


@pytest.mark.slow
@pytest.mark.parametrize("place", [None, "notebooks", "mine"])
def test_every_link_opens_without_a_handout(place, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    folder = course_folder(place and Path(place))
    assert broken_links(folder) == []
    assert [path.name for path in tmp_path.iterdir()] == [place] * bool(place)
    root = lab_root(folder)
    monkeypatch.chdir(folder)
    assert default_folder("planted", "laptop").resolve().is_relative_to(root)


@pytest.mark.slow
def test_a_handout_with_more_results_is_announced(handout, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    path = course_folder(handout).parent / "manifest.json"
    course_folder(handout)
    assert capsys.readouterr().err == ""
    older = json.loads(path.read_bytes())
    older["experiments"].pop()
    path.write_text(json.dumps(older))
    course_folder(handout)
    assert "holds results that" in capsys.readouterr().err


@pytest.mark.slow
@pytest.mark.usefixtures("no_report")
def test_packing_a_handout_again_keeps_its_edits(handout, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    mine = course_folder(handout) / "01_data.ipynb"
    mine.write_text("mine")
    with zipfile.ZipFile(xstyle.pack(mine.parents[1], "again.zip", posts=True)) as archive:
        assert archive.read(mine.as_posix()) == b"mine"


@pytest.mark.slow
def test_other_libraries_cannot_empty_a_handout(handout, posts, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    folder = course_folder(handout).parent
    monkeypatch.setattr("xstyle.cache.package_version", lambda name: "a student's")
    with pytest.raises(InputError, match="would lose its results"):
        xstyle.open_run(folder, corpus=posts, preset="smoke")
    assert xstyle.open_run(folder).add("persona") == "persona"
    assert len(xstyle.open_run(folder).results())


@pytest.mark.slow
@pytest.mark.usefixtures("no_report")
def test_a_system_added_to_a_handout_faces_its_judges(handout, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("XSTYLE_CACHE", str(tmp_path / "cache"))
    run = xstyle.open_run(course_folder(handout).parent)
    run.add(lambda text, to, history: text, name="mine")
    assert "mine" in set(run.results()["system"])
    stages = {path.name for path in (tmp_path / "cache" / "stages").iterdir()}
    assert "scores" in stages and "judges" not in stages


@pytest.mark.slow
@pytest.mark.usefixtures("no_report")
def test_what_is_no_handout_is_refused(finished, handout, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("cut.zip").write_bytes(handout.read_bytes()[:5000])
    with zipfile.ZipFile("above.zip", "w") as archive:
        archive.writestr("../manifest.json", json.dumps({"identity": {}}))
    causes = {"cut.zip": "not a whole", "above.zip": "not a whole", "none.zip": "does not exist"}
    causes[xstyle.pack(finished.path, "plain.zip")] = "--with-posts"
    for name, cause in causes.items():
        with pytest.raises(InputError, match=cause):
            course_folder(Path(name))
    assert course_folder(handout).is_dir()  # the right one, after the wrong one


@pytest.mark.slow
def test_unpacking_again_keeps_a_students_work(handout, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    mine = course_folder(handout) / "01_data.ipynb"
    mine.write_text("mine")
    assert course_folder(handout) == mine.parent
    assert mine.read_text() == "mine"
    (mine.parents[1] / "manifest.json").write_text('{"identity": "another"}')
    with pytest.raises(InputError, match="is not the run in"):
        course_folder(handout)


@pytest.mark.slow
def test_another_xstyle_ignores_the_packed_judges(handout, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    folder = course_folder(handout).parent
    assert xstyle.open_run(folder).evaluator.judges.packed
    (folder / "kit" / "kit.json").write_text('{"format": 1, "source": "older"}')
    assert xstyle.open_run(folder).evaluator.judges.packed is None
    (folder / "kit" / "kit.json").write_text('{"format": 2}')
    with pytest.raises(InputError, match="format 2: upgrade"):
        _ = xstyle.open_run(folder).dataset


@pytest.mark.slow
@pytest.mark.usefixtures("no_report")
@pytest.mark.parametrize(
    ("words", "name"),
    [
        ("pack tw", "tw.zip"),
        ("export tw --out .", "results.csv"),
        ("compare tw tw --out .", "verdict.md"),
        ("rate tw", "sheet.csv"),
    ],
)
def test_a_command_replaces_only_its_own_unedited_files(stored, command, words, name):
    def refuses():
        before, result = Path(name).read_bytes(), command(*words.split())
        [line] = result.stderr.splitlines()
        assert result.exit_code == 2 and name in line and "--force" in line
        assert Path(name).read_bytes() == before

    with zipfile.ZipFile(name, "w") as archive:
        archive.writestr("data/tweets.js", "mine")
    refuses()
    assert {path.name for path in Path().iterdir()} == {"tw", name}
    assert command(*words.split(), "--force").exit_code == 0
    assert command(*words.split()).exit_code == 0
    Path(name).write_bytes(Path(name).read_bytes() + b"my note")
    refuses()


def test_a_refused_comparison_leaves_no_green_verdict(stored, command):
    assert command("compare", stored, stored, "--out", "out").exit_code == 0
    Path("out/verdict.md").write_text("my note")
    assert command("compare", stored, stored, "--out", "out").exit_code == 2
    assert not json.loads(Path("out/verdict.json").read_bytes())["is_green"]
    assert Path("out/verdict.md").read_text() == "my note"


def test_a_verdict_of_the_first_release_is_known_as_xstyles(stored, command):
    shutil.copytree(FIXTURES / "format-1-verdict", "out")
    assert command("compare", stored, stored, "--out", "out").exit_code == 0


def test_a_run_does_not_start_beside_someones_verdict_file(command):
    Path("verdict.md").write_text("guilty")
    result = command("run", "--preset", "smoke", "--out", ".", "--against", FIXTURES / "format-1")
    assert result.exit_code == 2 and "holds verdict.md" in result.stderr
    assert Path("verdict.md").read_text() == "guilty"


@pytest.mark.parametrize("harm", HARMS)
@pytest.mark.parametrize("name", ["models/persona/weights.safetensors", "outputs/persona.jsonl"])
def test_a_damaged_file_is_named(stored, command, name, harm):
    path = stored / name
    path.write_bytes(HARMS[harm](path.read_bytes()))
    lines = ["pack tw", "export tw", "accept tw", "compare tw tw", *["rate tw"] * ("out" in name)]
    for result in (command(*line.split()) for line in lines):
        assert result.exit_code == 2 and f"{path} is damaged" in result.stderr
    run = xstyle.open_run(stored)
    with pytest.raises(InputError, match=f"{path.name} is damaged"):
        (run.outputs if "out" in name else run.model)("persona")
    assert len(run.outputs("mssrnet")) == 40
    assert [path.name for path in Path().iterdir()] == ["tw"]


def test_a_missing_file_is_named(stored):
    (stored / "outputs" / "copy.jsonl").unlink()
    with pytest.raises(InputError, match=r"copy\.jsonl is missing"):
        xstyle.export(stored)


@pytest.mark.slow
@pytest.mark.parametrize("name", ["models/persona/weights.safetensors", "outputs/copy.jsonl"])
def test_a_new_run_shows_a_change_that_keeps_the_size(finished, name):
    path = shutil.copytree(finished.path, Path("run")) / name
    data = path.read_bytes()
    path.write_bytes(data.replace(b"quokka", b"quagga") if "out" in name else data[:-2] + b"xx")
    with pytest.raises(InputError, match=f"{path.name} is damaged"):
        xstyle.pack("run")


@pytest.mark.slow
def test_nothing_of_a_private_corpus_leaves_by_default(personal):
    archive, reference = xstyle.pack(personal), xstyle.accept(personal)
    files = unzipped(archive) | {path.name: path.read_bytes() for path in reference.iterdir()}
    for name, data in files.items():
        everything = f"{archive} {reference} {name} {data.decode()}"
        assert not re.findall(r"quokka|wombat|zelda|senate(?!\.py)", everything)
    shutil.unpack_archive(archive, "there")
    [copy] = Path("there").iterdir()
    shared = xstyle.open_run(copy)
    assert list(shared.results()["direction"]) == ["all", "style-2>twitter"]
    assert shared.notices == ["no UMA"]
    assert xstyle.export(copy) and xstyle.pack(copy, "again.zip")


def test_a_private_reference_stays_where_it_is(personal):
    first = xstyle.accept(personal)
    assert xstyle.accept(first) == first
    named = xstyle.accept(personal, "runs/reference/senate")
    assert xstyle.accept(personal) == named


@pytest.mark.slow
@pytest.mark.usefixtures("no_report")
def test_an_export_kept_in_a_run_is_packed_only_when_asked(stored, monkeypatch, capsys):
    monkeypatch.setattr("xstyle.workflows.sharing._handout_files", lambda run: {})
    own = set(unzipped(xstyle.pack(stored)))
    answers = {"tw/notebooks/01_data.ipynb", "tw/notebooks/mine.py"}
    private = {"tw/notebooks/data/tweets.js", "tw/models/persona/history.txt", "tw/outputs/me.csv"}
    for path in map(Path, answers | private):
        path.parent.mkdir(exist_ok=True, parents=True)
        path.write_text("mine")
    assert "tw/models/persona/weights.safetensors" in own and not capsys.readouterr().err
    assert set(unzipped(xstyle.pack(stored))) == own | answers
    assert "notebooks/data/tweets.js" in capsys.readouterr().err
    assert set(unzipped(xstyle.pack(stored, posts=True))) == own | answers | private


@pytest.mark.parametrize("words", ["compare tw tw", "run --preset smoke --against tw"])
def test_an_empty_list_of_systems_cannot_pass(stored, command, words):
    result = command(*words.split(), "--only", "")
    assert result.exit_code == 2 and "--only names no system" in result.stderr


def test_a_reference_without_names_still_compares_each_direction(personal):
    reference = xstyle.accept(personal, "reference")
    verdict = xstyle.compare(reference, personal)
    assert verdict.is_green and not verdict.differences
    edit_rows(personal, lambda row: {} if row["direction"] == "all" else {"value": 0.1})
    [warning] = xstyle.compare(reference, personal).warnings
    assert "accuracy (zelda>twitter) was 0.9, now 0.1" in warning


@pytest.mark.slow
@pytest.mark.usefixtures("no_report")
def test_with_posts_opts_in(personal, monkeypatch):
    monkeypatch.setattr("xstyle.workflows.sharing._handout_files", lambda run: {})
    files = unzipped(xstyle.pack(personal, posts=True))
    assert b"quokka" in files["senate-smoke/models/persona/vocabulary.json"]
    assert "zelda" in (xstyle.accept(personal, posts=True) / "results.json").read_text()


def test_an_older_run_is_public_only_where_that_can_be_shown(stored):
    manifest = RunFolder(stored).manifest
    assert origin(manifest) == "public"
    manifest["identity"]["corpus"] = "of a folder named planted-en"
    assert origin(manifest) == "private"


def test_a_red_run_is_accepted_only_by_force_and_the_old_reference_is_kept(stored, command):
    reference = xstyle.accept(stored, "reference")
    good = (reference / "results.json").read_bytes()
    edit_rows(stored, worsen)  # its own verdict is still the green one
    result = command("accept", stored, "--out", reference)
    assert result.exit_code == 2 and "copy self_bleu" in result.stderr
    assert (reference / "results.json").read_bytes() == good
    for _ in range(2):
        assert command("accept", stored, "--out", reference, "--force").exit_code == 0
    assert (reference / "results.json").read_bytes() != good
    [earlier] = (reference / "earlier").iterdir()
    xstyle.accept(earlier, reference, force=True)
    assert (reference / "results.json").read_bytes() == good


def test_a_red_verdict_refuses_even_a_first_reference(stored):
    shutil.copytree(FIXTURES / "format-1-verdict", stored, dirs_exist_ok=True)
    with pytest.raises(InputError, match=r"RED: .*--force"):
        xstyle.accept(stored)
    assert not Path("runs").exists()


def test_accept_spares_someones_own_results_file(stored):
    Path("results.json").write_text("[1, 2]")
    with pytest.raises(InputError, match="--force"):
        xstyle.accept(stored, ".")
    assert Path("results.json").read_text() == "[1, 2]"


@pytest.mark.slow
def test_a_results_only_reference_judges_only_its_own_data(stored, command):
    reference = RunFolder(xstyle.accept(stored, "reference"))
    reference.update(results_only="its training posts are not public")
    assert xstyle.compare(reference.path, stored).is_green
    reference.update(data=reference.manifest["data"] | {"checksum": "other"})
    for words in ("compare reference tw", "run --preset smoke --against reference"):
        result = command(*words.split())
        assert result.exit_code == 2 and "its training posts are not public" in result.stderr
    assert not xstyle.open_run("runs/planted-smoke").manifest["experiments"]


def test_the_references_that_come_with_xstyle_are_found_from_anywhere():
    shipped = Path(__file__).parents[2] / "runs" / "reference" / "song"
    assert xstyle.compare("runs/reference/song", shipped).is_green
    with pytest.raises(InputError, match="not a run"):
        xstyle.compare("runs/reference/sung", shipped)


@pytest.mark.slow
def test_a_run_takes_the_planted_corpus_of_an_earlier_releases_reference(monkeypatch):
    def stop(folder, plan, *_):
        raise InputError(f"would train on {plan.dataset.fingerprint}")

    monkeypatch.setattr("xstyle.workflows.pipeline._compute_and_report", stop)
    checksum = RunFolder(FIXTURES / "format-1").manifest["data"]["checksum"]
    with pytest.raises(InputError, match=f"would train on {checksum}"):
        xstyle.run("planted-en", "smoke", against=FIXTURES / "format-1")


def test_rows_of_an_older_revision_are_named_and_not_judged(stored):
    def revised(row):
        later = {"signature": row["signature"].replace("rev:1", "rev:2"), "value": 0.0}
        return later if row["metric"] == "self_bleu" else {}

    edit_rows(stored, revised)
    verdict = xstyle.compare(FIXTURES / "format-1", stored)
    assert verdict.is_green and "older revision of self_bleu" in verdict.warnings[0]
    with pytest.raises(InputError, match="rev:2 became rev:1"):
        xstyle.compare(stored, FIXTURES / "format-1")
    edit_rows(stored, lambda row: {"metric": "other"} if row["metric"] == "self_bleu" else {})
    failures = xstyle.compare(FIXTURES / "format-1", stored).failures
    assert {(check.name.split()[0], check.state) for check in failures} == {
        ("self_bleu", "missing")
    }
