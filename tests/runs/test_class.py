"""What a class does with a run: hands it out, plays with it, and adds a method."""

import json
import shutil
import zipfile
from pathlib import Path

import matplotlib as mpl
import nbformat
import pytest

import xstyle
from xstyle import terminal as live
from xstyle.analysis.probes import trace
from xstyle.corpus.examples import Request
from xstyle.course import display
from xstyle.course.exercises import check_method
from xstyle.course.widgets import OWN_HISTORY, controls, show_rewrite
from xstyle.errors import InputError, RunError
from xstyle.layers.transformer import Sequences
from xstyle.plots.theme import use_theme
from xstyle.systems import table
from xstyle.systems.table import method_class, name_of
from xstyle.terminal import Progress
from xstyle.workflows.notebooks import (
    NotebookJob,
    code_cells,
    course_folder,
    execute_notebook,
    read_notebook,
)

BACKWARDS = '''"""Writes each post backwards."""
from xstyle.papers.persona import Persona, PersonaGenerator
from xstyle.training.generator import Draft, Script

class BackwardsGenerator(PersonaGenerator):
    def generate(self, items):
        return [Draft(Script(i.source[::-1], (-1,) * len(i.source)), 0.0) for i in items]

class Backwards(Persona):
    generator_class = BackwardsGenerator
'''


@pytest.fixture(autouse=True)
def no_own_methods():
    yield
    table.OWN.clear()


@pytest.fixture
def shown(monkeypatch):
    outputs = []
    monkeypatch.setattr(display, "display", lambda data, **_: outputs.append(data))
    return lambda: [data["text/plain"] if isinstance(data, dict) else "figure" for data in outputs]


@pytest.fixture(scope="module")
def handout(finished, tmp_path_factory):
    return xstyle.pack(finished.path, tmp_path_factory.mktemp("handout") / "run.zip", posts=True)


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


def test_unpacking_again_keeps_a_students_work(handout, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    mine = course_folder(handout) / "01_data.ipynb"
    mine.write_text("mine")
    assert course_folder(handout) == mine.parent
    assert mine.read_text() == "mine"
    (mine.parents[1] / "manifest.json").write_text('{"identity": "another"}')
    with pytest.raises(InputError, match="is not the run in"):
        course_folder(handout)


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


def test_packing_a_handout_again_keeps_its_edits(handout, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    mine = course_folder(handout) / "01_data.ipynb"
    mine.write_text("mine")
    with zipfile.ZipFile(xstyle.pack(mine.parents[1], "again.zip", posts=True)) as archive:
        assert archive.read(mine.as_posix()) == b"mine"


def test_other_libraries_cannot_empty_a_handout(handout, posts, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    folder = course_folder(handout).parent
    monkeypatch.setattr("xstyle.cache.package_version", lambda name: "a student's")
    with pytest.raises(InputError, match="would lose its results"):
        xstyle.open_run(folder, corpus=posts, preset="smoke")
    assert xstyle.open_run(folder).add("persona") == "persona"
    assert len(xstyle.open_run(folder).results())


def test_a_system_added_to_a_handout_faces_its_judges(handout, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("XSTYLE_CACHE", str(tmp_path / "cache"))
    run = xstyle.open_run(course_folder(handout).parent)
    run.add("style-transformer")
    assert "style-transformer" in set(run.results()["system"])
    stages = {path.name for path in (tmp_path / "cache" / "stages").iterdir()}
    assert "scores" in stages and "judges" not in stages


def test_another_xstyle_ignores_the_packed_judges(handout, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    folder = course_folder(handout).parent
    assert xstyle.open_run(folder).evaluator.judges.packed
    (folder / "kit" / "kit.json").write_text('{"format": 1, "source": "older"}')
    assert xstyle.open_run(folder).evaluator.judges.packed is None
    (folder / "kit" / "kit.json").write_text('{"format": 2}')
    with pytest.raises(InputError, match="format 2: upgrade"):
        _ = xstyle.open_run(folder).dataset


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


def test_one_flag_sets_the_whole_course_to_english(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    notebooks = [*map(read_notebook, course_folder(corpus="planted-en").iterdir())]
    assert len(notebooks) == 12
    for notebook in notebooks:
        assert "corpus = 'planted-en'" in code_cells(notebook, "parameters")[0].source
        assert not any(cell.outputs for cell in code_cells(notebook))
    with pytest.raises(InputError):
        course_folder(corpus="planted-enn")
    with pytest.raises(InputError, match="another corpus"):
        course_folder(Path("notebooks-planted-en"), "planted")


def test_a_method_in_one_file_joins_the_tables_and_stays(finished, posts, tmp_path, monkeypatch):
    folder, file = shutil.copytree(finished.path, tmp_path / "run"), tmp_path / "Back_wards.py"
    file.write_text(BACKWARDS)
    assert xstyle.open_run(folder).add(file) == "back-wards"
    table.OWN.clear()  # as in another notebook
    run = xstyle.open_run(folder, corpus=posts, preset="smoke", only="persona")
    assert run.trained == ["persona", "back-wards"]
    assert "back-wards" in set(run.results()["system"])
    assert "back-wards" in (folder / "report.html").read_text(encoding="utf-8")
    with pytest.raises(InputError, match="--method"):
        run.model("back-wards")
    model = xstyle.load_model(folder / "models" / "back-wards", method=file)
    assert model.rewrite([Request("bane dilo fumo", "chat")])[0].text == "fumo dilo bane"
    file.write_text(BACKWARDS + "{}['slip']")
    with pytest.raises(InputError, match="other code"):
        xstyle.load_model(folder / "models" / "back-wards", method=file)
    with pytest.raises(InputError, match="other code"):
        run.model("back-wards")
    file.write_text(BACKWARDS)
    name_of(file)

    def is_stale():
        run = xstyle.open_run(folder, corpus=posts, preset="smoke", only="persona")
        return "back-wards" not in run.trained

    assert not is_stale()
    file.write_text(BACKWARDS.replace("[::-1]", "[::2]"))
    name_of(file)
    assert is_stale()
    table.OWN.clear()
    assert is_stale()  # forgetting the file brings nothing back
    file.write_text(BACKWARDS + "# only a comment\n")
    name_of(file)
    assert not is_stale()
    table.OWN.clear()
    monkeypatch.setattr("xstyle.runs.folder.installation_digest", lambda: "upgraded")
    assert is_stale()


@pytest.mark.parametrize(
    ("name", "code", "cause"),
    [
        ("persona.py", BACKWARDS, "rename it"),
        ("my method.py", BACKWARDS, "rename it"),
        ("broken.py", "x = 1\ndef f(:\n", r"broken\.py, line 2"),
        ("empty.py", "from xstyle.papers.persona import Persona", "defines 0 methods"),
        ("two.py", BACKWARDS + "class Again(Backwards): pass", "defines 2 methods"),
        ("needy.py", "import my_helpers", "imports my_helpers.*PYTHONPATH"),
        ("absent.py", None, "cannot read"),
    ],
)
def test_a_file_that_is_no_method_is_refused(tmp_path, name, code, cause):
    if code:
        (tmp_path / name).write_text(code)
    with pytest.raises(InputError, match=cause):
        method_class(name_of(tmp_path / name))


@pytest.mark.parametrize(
    ("imports", "base", "family"),
    [
        ("from xstyle.papers.mssrnet import MSSRNet as Base", "Base", "mssrnet"),
        ("from xstyle.papers import mssrnet", "mssrnet.MSSRNet", "mssrnet"),
        ("import xstyle.papers.mssrnet as m", "m.MSSRNet", "mssrnet"),
        ("import xstyle.baselines.dgst", "xstyle.baselines.dgst.DGST", "own"),
        ("from xstyle.papers.persona import Persona", "Persona", "persona"),
        ("from xstyle.training.method import Method", "Method", "persona"),
    ],
)
def test_a_method_gets_its_parents_sizes_whatever_else_it_imports(tmp_path, imports, base, family):
    borrowed = "from xstyle.baselines.adversarial import gumbel_softmax"
    (tmp_path / "mine.py").write_text(f"{borrowed}\n{imports}\nclass Mine({base}): pass")
    assert table.OWN[name_of(tmp_path / "mine.py")].family == family


@pytest.mark.parametrize(
    ("returned", "remark"),
    [
        ("...", "Not answered"),
        ("Sequences(vectors, mask)", "the shapes should be"),
        ("Sequences(vectors.mean(1, keepdim=True), mask[:, :1])", "includes the padding"),
        ("Sequences(vectors[:, :1], mask[:, :1])", "the mean of its posts"),
        ("Sequences(vectors[:, :1], mask[:, :1].float())", "True and False"),
        ("vectors.nothing", "AttributeError"),
    ],
)
def test_the_methods_check_tells_what_is_wrong(finished, tmp_path, shown, returned, remark):
    lines = ["histories(self, *given):", "vectors, mask = super().histories(*given)"]
    body = "\n        ".join([*lines, f"return {returned}  #"])
    code = BACKWARDS.replace("generate(self, items):\n", body)
    (tmp_path / "mine.py").write_text(f"{code}from xstyle.layers.transformer import Sequences\n")
    assert not check_method(tmp_path / "mine.py", finished)
    assert remark in shown()[0]


def test_a_solution_that_fails_its_check_fails_the_chain(tmp_path, write_notebook):
    source = write_notebook(tmp_path / "01_a.ipynb")
    notebook = read_notebook(source)
    code = "from xstyle import exercises\nexercises.choose('no history', 'a')"
    hidden = f"<details><summary>Solution</summary>\n\n```python\n{code}\n```\n\n</details>"
    notebook.cells.append(nbformat.v4.new_markdown_cell(hidden))
    nbformat.write(notebook, source)
    (tmp_path / "run").mkdir()
    job = NotebookJob(source, tmp_path / "run" / "notebooks" / source.name, {}, 120, "", True)
    with pytest.raises(RunError, match="a solution fails"):
        execute_notebook(job)


def test_an_author_fills_in_the_history_and_an_edit_makes_it_ones_own(finished):
    dataset = finished.dataset
    panel = controls(dataset, ["persona"])
    panel["target"].value, panel["author"].value = "chat", "wombat1"
    assert panel["history"].value.endswith(dataset.histories.of("wombat1", "chat", 1)[0].text)
    panel["target"].value = "blog"
    assert panel["history"].value.endswith(dataset.histories.of("wombat1", "blog", 1)[0].text)
    panel["history"].value = "my own words"
    panel["target"].value = "chat"
    assert (panel["author"].value, panel["history"].value) == (OWN_HISTORY, "my own words")


@pytest.mark.parametrize(
    ("post", "history", "figures"),
    [
        ("quokka bane lol!", ("dilo indeed.",), 2),
        ("quokka bane lol!", (), 0),
        ("$\\frac{ 🤪 <b>", ("$x^", "今天"), 2),
        ("https://example.org", ("dilo",), 0),
        (" ", (), 0),
        ("quokka bane. " * 99, ("dilo",), 0),
    ],
)
@pytest.mark.filterwarnings("error")
def test_the_playground_takes_any_post(finished, shown, post, history, figures):
    with mpl.rc_context():
        use_theme()
        show_rewrite(finished.model("persona"), Request(post, "blog", history), strength=0.9)
    assert shown() and shown().count("figure") == figures


def test_a_model_that_merges_its_history_is_not_traced(finished, monkeypatch):
    model = finished.model("persona")
    whole = model.generator.histories

    def first(*given):
        return Sequences(*(part[:, :1] for part in whole(*given)))

    monkeypatch.setattr(model.generator, "histories", first)
    with pytest.raises(InputError, match="post by post"):
        trace(model, Request("quokka bane", "blog", ("dilo", "fumo")))


def test_a_notebook_sees_each_jobs_bar(tmp_path, monkeypatch):
    drawn = []
    monkeypatch.setattr("xstyle.terminal.is_live", lambda: True)
    monkeypatch.setattr(live.Bars, "show", lambda self, shares: drawn.append(shares))
    with Progress(["a", "b", "c", "d"], tmp_path) as progress:
        progress.logs["a"].write_text("\rpersona, warm start:  25%|##  | 60/240")
        progress.logs["b"].write_text("\rcomputing scores\r")
        progress.finish("c", "done")
        progress.refresh()
    expected = {"1 of 4 jobs done": 0.25, "persona, warm start": 0.25, "b: computing scores": None}
    assert drawn == [expected]
