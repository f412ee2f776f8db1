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
    port: Annotated[int | None, Option(metavar="N", help="By default 8888.")] = None,
    allow_root: Annotated[bool, Option("--allow-root", help="For containers.")] = False,
) -> None:
    """Open the notebooks in JupyterLab."""
    from xstyle.runs.notebooks import open_lab

    flags = {"--no-browser": no_browser, f"--port={port}": port, "--allow-root": allow_root}
    if status := open_lab(folder, [flag for flag, given in flags.items() if given]):
        raise RunError(f"JupyterLab ended with status {status}: its messages above say why")
