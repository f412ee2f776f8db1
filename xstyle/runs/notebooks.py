"""The notebooks that come with xstyle: where they are, and opening them in JupyterLab."""

import os
import subprocess
import sys
from collections.abc import Sequence
from pathlib import Path

from xstyle.errors import InputError
from xstyle.files import write_atomically

_PACKAGE = Path(__file__).resolve().parents[1]
_INSTALLED = _PACKAGE / "notebooks"


def notebook_folder() -> Path:
    """A wheel carries the notebooks inside the package, and a checkout beside it."""
    return _INSTALLED if _INSTALLED.is_dir() else _PACKAGE.parent / "notebooks"


def copy_notebooks(folder: Path) -> None:
    """Add the notebooks that a folder lacks. Those it has may hold a student's work, and stay."""
    if folder.is_file():
        raise InputError(f"{folder} is a file: give a folder to keep the notebooks in")
    for notebook in notebook_folder().glob("*.ipynb"):
        if not (folder / notebook.name).exists():
            write_atomically(folder / notebook.name, notebook.read_bytes())


def open_lab(folder: Path | None = None, options: Sequence[str] = ()) -> int:
    """Run JupyterLab in this environment until it is shut down, and return its exit status."""
    folder = folder or (Path("notebooks") if _INSTALLED.is_dir() else notebook_folder())
    copy_notebooks(folder)
    command = [sys.executable, "-m", "jupyterlab", *options]
    environment = {**os.environ, "JUPYTER_PREFER_ENV_PATH": "1"}  # our kernel before the user's
    with subprocess.Popen(command, cwd=folder, env=environment) as lab:
        while True:
            try:
                return lab.wait()
            except KeyboardInterrupt as interrupt:
                if interrupt.args:  # not Ctrl-C, which reaches JupyterLab too and makes it ask
                    lab.terminate()
                    raise
