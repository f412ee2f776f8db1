"""Colab's first cell, against a stand-in for Colab."""

import json
import sys
import zipfile
from pathlib import Path
from types import SimpleNamespace

from IPython.core.inputtransformer2 import TransformerManager

from xstyle.course import colab
from xstyle.workflows.notebooks import code_cells, notebook_folder, read_notebook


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


def test_the_first_cell_installs_the_wheel_and_enters_the_packed_run(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    with zipfile.ZipFile("class.zip", "w") as archive:
        archive.writestr("week-1/manifest.json", json.dumps({"identity": {}}))
        archive.writestr("week-1/kit/kit.json", "")
        archive.writestr("week-1/notebooks/00.ipynb", "")
    files = SimpleNamespace(upload=lambda: {"xstyle-1.whl": b"", "class.zip": b""})
    monkeypatch.setitem(sys.modules, "google.colab", SimpleNamespace(files=files))
    calls = []
    monkeypatch.setattr(colab.metadata, "requires", lambda name: ["no-such-library"])
    monkeypatch.setattr(colab.subprocess, "run", lambda command, check: calls.append(command[-1]))
    shell = SimpleNamespace(run_line_magic=lambda *magic: calls.append(" ".join(magic)))
    (cell,) = code_cells(read_notebook(notebook_folder() / "playground.ipynb"), "colab")
    code = TransformerManager().transform_cell(cell.source)
    with monkeypatch.context() as fresh:
        fresh.delitem(sys.modules, "xstyle")
        exec(code, {"get_ipython": lambda: shell})
    exec(code, {"get_ipython": lambda: shell})  # running all cells again repeats nothing
    assert calls == ["pip install --quiet --no-deps xstyle-*.whl", "no-such-library"]
    assert Path.cwd() == tmp_path / "week-1" / "notebooks"
