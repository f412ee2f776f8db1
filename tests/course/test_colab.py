"""The notebooks' first cell, against a local git repository and a stand-in for pip."""

import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

import packaging
import pytest

from xstyle.course import colab
from xstyle.workflows.notebooks import code_cells, copy_notebooks, read_notebook

ROOT = Path(__file__).parents[2]
PIP = "import sys; print(*sys.argv[3:], file=open({log!r}, 'a'))"


def first_cell(folder):
    copy_notebooks(folder)
    (cell,) = code_cells(read_notebook(folder / "00_start_here.ipynb"), "colab")
    return cell.source


@pytest.fixture
def run_bare(tmp_path):
    """Run code in a Python that has neither xstyle nor its dependencies."""
    (tmp_path / "content").mkdir()
    shutil.copytree(Path(packaging.__file__).parent, tmp_path / "site" / "packaging")
    (tmp_path / "site" / "pip.py").write_text(PIP.format(log=str(tmp_path / "pip.log")))
    # First on the path, so `python -m pip` is the stand-in.
    environment = {**os.environ, "PYTHONPATH": str(tmp_path / "site")}
    options = {"cwd": tmp_path / "content", "env": environment, "capture_output": True}
    return lambda code: subprocess.run([sys.executable, "-S", "-c", code], text=True, **options)


def test_only_what_is_missing_or_old_is_installed_and_never_the_kernel():
    requirements = [
        "numpy>=1",
        "pandas>=999",
        "no-such-library>=2",
        "ipython>=999",
        "an-extra; extra == 'dev'",
        "for-another-python; python_version < '3'",
    ]
    assert colab.unmet(requirements) == ["pandas>=999", "no-such-library>=2"]


@pytest.mark.slow
def test_without_an_address_the_first_cell_says_what_to_do(run_bare, tmp_path, monkeypatch):
    monkeypatch.delenv("XSTYLE_REPOSITORY", raising=False)
    assert "set `repository` above" in run_bare(first_cell(tmp_path / "mine")).stderr


@pytest.mark.slow
@pytest.mark.skipif(not shutil.which("git"), reason="needs git")
def test_the_first_cell_installs_from_the_repository_and_enters_its_handout(
    run_bare, tmp_path, monkeypatch
):
    repository = tmp_path / "Dr O'Neil's course"
    code = ("__init__.py", "errors.py", "course/__init__.py", "course/colab.py")
    files = {f"xstyle/{name}": (ROOT / "xstyle" / name).read_bytes() for name in code}
    files["pyproject.toml"] = b'[project]\nname = "xstyle"\ndependencies = ["torch>=2", "ipython"]'
    for name, data in (files | {"week/kit/kit.json": b"", "week/notebooks/a": b""}).items():
        (repository / name).parent.mkdir(parents=True, exist_ok=True)
        (repository / name).write_bytes(data)
    git = ["git", "-c", "user.name=a", "-c", "user.email=a@example.com", "-c", "commit.gpgsign=no"]
    for step in ("init", "add .", "commit -m start"):
        subprocess.run([*git, *step.split()], cwd=repository, check=True, capture_output=True)
    monkeypatch.setenv("XSTYLE_REPOSITORY", str(repository))
    cell, clone = first_cell(tmp_path / "mine"), tmp_path / "content" / "xstyle-course"
    where = "import json, os; print(json.dumps(os.getcwd()))"
    for _ in ("a new machine", "a restarted kernel"):
        result = run_bare(f"{cell}\n{cell}\n{where}")  # running all cells again repeats nothing
        assert result.returncode == 0, result.stderr
        assert json.loads(result.stdout.splitlines()[-1]) == str(clone / "week" / "notebooks")
    installed = ["torch>=2", f"--no-deps --editable {clone}"]
    assert (tmp_path / "pip.log").read_text().splitlines() == installed * 2
