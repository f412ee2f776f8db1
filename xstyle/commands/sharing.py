"""`xstyle pack`, `xstyle accept` and `xstyle export`."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

import xstyle

RunFolder = Annotated[Path, Argument(metavar="RUN", help="A run's folder.")]


def pack(
    run: RunFolder,
    out: Annotated[Path | None, Option(metavar="FILE", help="By default <run>.zip.")] = None,
    no_text: Annotated[
        bool, Option("--no-text", help="Leave out every post and vocabulary.")
    ] = False,
    with_posts: Annotated[
        bool, Option("--with-posts", help="Add all of a real corpus, so that the notebooks run.")
    ] = False,
) -> None:
    """Make one archive of a run that opens on another machine."""
    print(xstyle.pack(run, out, text=not no_text, posts=with_posts))


def accept(
    run: RunFolder,
    out: Annotated[
        Path | None, Option(metavar="DIR", help="By default runs/reference/<corpus>.")
    ] = None,
    add: Annotated[
        bool, Option("--add", help="Keep the reference's rows of the systems that RUN lacks.")
    ] = False,
) -> None:
    """Keep a run's scores and manifest, without any text, as a reference."""
    print(xstyle.accept(run, out, add=add))


def export(
    run: RunFolder,
    out: Annotated[Path | None, Option(metavar="DIR", help="By default RUN/export.")] = None,
) -> None:
    """Write a run's tables as CSV and LaTeX, and its figures as PDF and PNG."""
    print(*xstyle.export(run, out), sep="\n")
