import json
import shutil
import sys
from pathlib import Path

import nbformat
import pytest

from xstyle.errors import InputError, RunError
from xstyle.runs.folder import RunFolder
from xstyle.runs.plan import Plan
from xstyle.runs.run import CHECKED, MARKER
from xstyle.runs.workers import Workers
from xstyle.workflows.notebooks import (
    NotebookJob,
    chain_notebooks,
    code_cells,
    copy_notebooks,
    course_folder,
    execute_notebook,
    read_notebook,
    run_chain,
)

COMPLETE = f"display({{'text/plain': ''}}, metadata={{'{MARKER}': '01_a'}}, raw=True)"


@pytest.fixture
def job(tmp_path, write_notebook):
    def make(*code, seconds=120):
        source = write_notebook(tmp_path / "01_a.ipynb", *code)
        (tmp_path / "run").mkdir()
        target = tmp_path / "run" / "notebooks" / source.name
        return NotebookJob(source, target, {"preset": "smoke"}, seconds, key="")

    return make


@pytest.mark.slow
@pytest.mark.parametrize(
    ("code", "cause"),
    [
        ("1 / 0", r"cell In \[4\] \(1 / 0\): ZeroDivisionError"),
        ("import sys; sys.exit(0)", "without reaching run.complete"),
        ("!exit 7", "exit status 7"),
        ("import os; os._exit(1)", "the kernel died"),
        ("import time; time.sleep(600)", "no answer in 5 s"),
    ],
)
def test_a_notebook_that_stops_early_fails_and_is_kept(job, code, cause):
    failing = job("print('got', preset)", code, COMPLETE, seconds=5 if "sleep" in code else 120)
    with pytest.raises(RunError, match=rf"01_a\.ipynb.*{cause}"):
        execute_notebook(failing)
    assert "got smoke" in failing.target.read_text(encoding="utf-8")
    nbformat.validate(nbformat.read(failing.target, as_version=4))


@pytest.mark.slow
def test_a_strangers_python3_kernel_is_not_used(job, tmp_path, monkeypatch):
    stranger = tmp_path / "kernels" / "python3"
    stranger.mkdir(parents=True)
    spec = {"argv": ["no-such-python"], "display_name": "other", "language": "python"}
    (stranger / "kernel.json").write_text(json.dumps(spec))
    monkeypatch.setenv("JUPYTER_PATH", str(tmp_path))
    passing = job(f"import sys; print(sys.executable == {sys.executable!r})", COMPLETE)
    execute_notebook(passing)
    assert nbformat.read(passing.target, as_version=4).cells[2].outputs[0].text == "True\n"


def test_a_mistyped_parameter_is_refused(tmp_path, write_notebook):
    write_notebook(tmp_path / "01_a.ipynb", parameters="corpus = 1\npresett = 2")
    with pytest.raises(RunError, match=r"01_a\.ipynb does not take preset, run_dir"):
        chain_notebooks(tmp_path)


def test_every_shipped_notebook_ends_with_its_own_marker():
    notebooks = chain_notebooks()
    assert notebooks[-1].stem == "10_results"
    for path in notebooks:
        code = [c for c in nbformat.read(path, as_version=4).cells if c.cell_type == "code"]
        assert f'complete("{path.stem}")' in code[-1].source


def test_copying_the_notebooks_keeps_a_students_edits(tmp_path):
    (tmp_path / "01_data.ipynb").write_text("mine")
    copy_notebooks(tmp_path)
    assert (tmp_path / "01_data.ipynb").read_text() == "mine"
    assert (tmp_path / "10_results.ipynb").exists()


@pytest.mark.slow
def test_a_solution_that_fails_its_check_fails_the_chain(tmp_path, write_notebook):
    source = write_notebook(tmp_path / "01_a.ipynb")
    notebook = read_notebook(source)
    code = f"display({{'text/plain': ''}}, metadata={{'{CHECKED}': 'wrong'}}, raw=True)"
    hidden = f"<details><summary>Solution</summary>\n\n```python\n{code}\n```\n\n</details>"
    notebook.cells.append(nbformat.v4.new_markdown_cell(hidden))
    nbformat.write(notebook, source)
    (tmp_path / "run").mkdir()
    job = NotebookJob(source, tmp_path / "run" / "notebooks" / source.name, {}, 120, "", True)
    with pytest.raises(RunError, match="a solution fails"):
        execute_notebook(job)


@pytest.mark.slow
@pytest.mark.parametrize("edited", [False, True])
def test_an_edited_notebook_is_kept(finished, posts, chain, tmp_path, monkeypatch, edited):
    monkeypatch.setattr(Workers, "run", lambda *_: None)
    folder = RunFolder(shutil.copytree(finished.path, tmp_path / "run"))
    if edited:
        (folder.path / "notebooks" / "01_posts.ipynb").write_text("my answers")
    run_chain([chain / "01_posts.ipynb"], folder, Plan(posts, "smoke"), Workers(), 1, again=True)
    kept = [path.read_text() for path in folder.path.glob("notebooks/earlier/*")]
    assert kept == ["my answers"] * edited


@pytest.mark.slow
@pytest.mark.parametrize("download", [False, True])
def test_download_reaches_the_notebooks_only_if_asked_for(
    finished, posts, chain, tmp_path, monkeypatch, download
):
    jobs = {}
    monkeypatch.setattr(Workers, "run", lambda self, work, batch, *_: jobs.update(batch))
    folder = RunFolder(shutil.copytree(finished.path, tmp_path / "run"))
    notebooks, plan = [chain / "01_posts.ipynb"], Plan(posts, "smoke")
    run_chain(notebooks, folder, plan, Workers(), 1, again=True, download=download)
    assert jobs["01_posts"].parameters.get("download", False) == download


def test_one_flag_sets_the_whole_course_to_english(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    notebooks = [*map(read_notebook, course_folder(corpus="planted-en").glob("*.ipynb"))]
    assert len(notebooks) == len(chain_notebooks(whole_course=True))
    for notebook in notebooks:
        assert "corpus = 'planted-en'" in code_cells(notebook, "parameters")[0].source
        assert not any(cell.outputs for cell in code_cells(notebook))
    with pytest.raises(InputError):
        course_folder(corpus="planted-enn")
    with pytest.raises(InputError, match="another corpus"):
        course_folder(Path("notebooks-planted-en"), "planted")
