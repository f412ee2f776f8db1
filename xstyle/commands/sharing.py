"""`xstyle pack`, `xstyle accept`, `xstyle export` and `xstyle browse`."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

import xstyle
from xstyle.commands.options import Force

RunFolder = Annotated[Path, Argument(metavar="RUN", help="A run's folder.")]
Only = Annotated[str | None, Option(metavar="SYSTEM,...", help="Just these, in this order.")]


def pack(
    run: RunFolder,
    out: Annotated[Path | None, Option(metavar="FILE", help="By default <run>.zip.")] = None,
    no_text: Annotated[
        bool, Option("--no-text", help="Scores and curves alone, even of a public corpus.")
    ] = False,
    with_posts: Annotated[
        bool, Option("--with-posts", help="Add every post, name, model and notebook.")
    ] = False,
    force: Force = False,
) -> None:
    """Make one archive of a run. That of a private corpus holds only scores and curves."""
    print(xstyle.pack(run, out, text=not no_text, posts=with_posts, force=force))


def accept(
    run: RunFolder,
    out: Annotated[
        Path | None, Option(metavar="DIR", help="By default a folder in runs/reference.")
    ] = None,
    add: Annotated[
        bool, Option("--add", help="Keep the reference's rows of the systems that RUN lacks.")
    ] = False,
    with_posts: Annotated[
        bool, Option("--with-posts", help="Keep the names of a private corpus and its styles.")
    ] = False,
    force: Annotated[bool, Option("--force", help="Accept even a red run.")] = False,
) -> None:
    """Keep a run's scores and manifest, without any text, as a reference."""
    print(xstyle.accept(run, out, add=add, posts=with_posts, force=force))


def export(
    run: Annotated[Path, Argument(metavar="RUN", help="A run's folder, or a sweep's.")],
    out: Annotated[Path | None, Option(metavar="DIR", help="By default RUN/export.")] = None,
    metrics: Annotated[
        str | None, Option(metavar="METRIC,...", help="Make one table, of just these.")
    ] = None,
    only: Only = None,
    baseline: Annotated[
        str | None,
        Option(metavar="SYSTEM", help="Test the others against it. By default, against the best."),
    ] = None,
    force: Force = False,
) -> None:
    """Write tables as LaTeX, Markdown and CSV, with paired tests, and figures as PDF and PNG."""
    written = xstyle.export(run, out, metrics=metrics, only=only, baseline=baseline, force=force)
    print(*written, sep="\n")


def browse(
    run: RunFolder,
    out: Annotated[
        Path | None, Option(metavar="FILE", help="By default RUN/export/outputs.html.")
    ] = None,
    only: Only = None,
    seed: Annotated[int | None, Option(metavar="S", help="By default the first.")] = None,
    with_posts: Annotated[
        bool, Option("--with-posts", help="Show the histories of a private corpus too.")
    ] = False,
    force: Force = False,
) -> None:
    """Write one offline page of every test post, its history and each system's rewrite."""
    print(xstyle.browse(run, out, only=only, seed=seed, posts=with_posts, force=force))
