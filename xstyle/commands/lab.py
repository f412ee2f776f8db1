"""`xstyle lab`."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from xstyle.errors import RunError


def lab(
    place: Annotated[
        Path | None,
        Argument(metavar="[DIR]", help="Where to keep your copy of them, or a packed run's .zip."),
    ] = None,
    corpus: Annotated[
        str | None, Option(metavar="C", help="Set the copies to this corpus, such as planted-en.")
    ] = None,
    no_browser: Annotated[bool, Option("--no-browser", help="Only print the address.")] = False,
    port: Annotated[int | None, Option(metavar="N", help="By default 8888.")] = None,
    allow_root: Annotated[bool, Option("--allow-root", help="For containers.")] = False,
) -> None:
    """Open the notebooks in JupyterLab."""
    from xstyle.runs.notebooks import course_folder, open_lab

    flags = {"--no-browser": no_browser, f"--port={port}": port, "--allow-root": allow_root}
    folder = course_folder(place, corpus)
    if status := open_lab(folder, [flag for flag, given in flags.items() if given]):
        raise RunError(f"JupyterLab ended with status {status}: its messages above say why")
