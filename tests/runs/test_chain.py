import json
import sys

import nbformat
import pytest

from xstyle.errors import RunError
from xstyle.runs.run import MARKER
from xstyle.workflows.notebooks import (
    NotebookJob,
    chain_notebooks,
    copy_notebooks,
    execute_notebook,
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
