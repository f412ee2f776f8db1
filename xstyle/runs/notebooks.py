"""The notebooks that come with xstyle: where they are, and opening them in JupyterLab."""

import os
import subprocess
import sys
from collections.abc import Sequence
from pathlib import Path

from xstyle.errors import InputError
from xstyle.files import write_atomically
from xstyle.runs.cells import (
    code_cells,
    notebook_bytes,
    read_notebook,
    with_parameters,
    without_outputs,
)

_PACKAGE = Path(__file__).resolve().parents[1]
_INSTALLED = _PACKAGE / "notebooks"
_FIRST = "00_start_here.ipynb"


def notebook_folder() -> Path:
    """A wheel carries the notebooks inside the package, and a checkout beside it."""
    return _INSTALLED if _INSTALLED.is_dir() else _PACKAGE.parent / "notebooks"


def copy_notebooks(folder: Path, corpus: str | None = None) -> None:
    """Add the notebooks that a folder lacks. Those it has may hold a student's work, and stay."""
    if folder.is_file():
        raise InputError(f"{folder} is a file: give a folder to keep the notebooks in")
    if corpus and (first := folder / _FIRST).is_file():
        cells = code_cells(read_notebook(first), "parameters")
        if not any(f"corpus = {corpus!r}" in cell.source.replace('"', "'") for cell in cells):
            raise InputError(f"the notebooks in {folder} are set to another corpus: name a new DIR")
    for path in notebook_folder().glob("*.ipynb"):
        if not (folder / path.name).exists():
            notebook = read_notebook(path)
            if corpus:  # the stored outputs are of another
                notebook = with_parameters(without_outputs(notebook), {"corpus": corpus})
            write_atomically(folder / path.name, notebook_bytes(notebook))


def course_folder(place: Path | None = None, corpus: str | None = None) -> Path:
    """Make ready the notebooks: a packed run's, or copies that are set to a corpus."""
    if place and place.suffix == ".zip":
        from xstyle.runs.handouts import unpack

        if corpus:
            raise InputError("a packed run brings its own corpus: leave out --corpus")
        return unpack(place) / "notebooks"
    if corpus:
        from xstyle.corpus.sources import corpus_name, source_fingerprint

        source_fingerprint(corpus)  # refuses what is no corpus
        place = place or Path(f"notebooks-{corpus_name(corpus)}")
        corpus = str(Path(corpus).absolute()) if Path(corpus).exists() else corpus
    folder = place or (Path("notebooks") if _INSTALLED.is_dir() else notebook_folder())
    copy_notebooks(folder, corpus)
    return folder


def open_lab(folder: Path, options: Sequence[str] = ()) -> int:
    """Run JupyterLab in this environment until it is shut down, and return its exit status."""
    start = f"--LabApp.default_url=/lab/tree/{_FIRST}"
    command = [sys.executable, "-m", "jupyterlab", start, *options]
    environment = {**os.environ, "JUPYTER_PREFER_ENV_PATH": "1"}  # our kernel before the user's
    with subprocess.Popen(command, cwd=folder, env=environment) as lab:
        while True:
            try:
                return lab.wait()
            except KeyboardInterrupt as interrupt:
                if interrupt.args:  # not Ctrl-C, which reaches JupyterLab too and makes it ask
                    lab.terminate()
                    raise
