"""`xstyle lab`."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from xstyle.errors import RunError


def lab(
    folder: Annotated[
        Path | None, Argument(metavar="[DIR]", help="Where to keep your copy of the notebooks.")
    ] = None,
    no_browser: Annotated[bool, Option("--no-browser", help="Only print the address.")] = False,
) -> None:
    """Open the notebooks in JupyterLab."""
    from xstyle.runs.notebooks import open_lab

    if status := open_lab(folder, ("--no-browser",) if no_browser else ()):
        raise RunError(f"JupyterLab ended with status {status}: its messages above say why")
