"""`xstyle sweep`."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

import xstyle
from xstyle.commands import options
from xstyle.errors import InputError, Stopped


def sweep(
    system: Annotated[
        str, Argument(metavar="SYSTEM,...", help="Such as persona, or your own .py file.")
    ],
    corpus: Annotated[list[str], options.CORPUS],
    vary: Annotated[
        list[str],
        Option(metavar="KEY=A,B,...", help="A setting and its values. Repeat it for a grid."),
    ],
    preset: options.Preset = "laptop",
    by: Annotated[str, Option(metavar="METRIC", help="Choose by this, on dev.")] = "joint",
    out: Annotated[
        Path | None, Option(metavar="DIR", help="By default runs/sweep-<corpus>-<preset>-...")
    ] = None,
    seed: options.Seed = 0,
    seeds: options.Seeds = 1,
    settings: options.Set = None,
    jobs: options.Jobs = None,
    cluster: options.Cluster = None,
    max_time: options.MaxTime = None,
    force: options.Force = False,
) -> None:
    """Train a grid of settings and seeds, and choose the best on the dev split."""
    grid: dict[str, list[str]] = {}
    for text in vary:
        name, _, values = text.partition("=")
        if not values.strip():
            raise InputError(f"--vary {text} has no values: write it like train.rate=1e-4,1e-3")
        grid.setdefault(name.strip(), []).extend(filter(None, map(str.strip, values.split(","))))
    found = xstyle.sweep(
        system,
        options.one_or_many(corpus),
        preset,
        grid=grid,
        seeds=options.seed_range(seed, seeds),
        by=by,
        settings=options.parse_settings(settings),
        out=out,
        jobs=jobs,
        cluster=cluster,
        max_seconds=options.parse_time(max_time),
        force=force,
    )
    print(found)
    for name in found.best:
        print(f"Chosen for {name}: {found.run(name).path}")
    print(f"Table and plot: {found.path}")
    if found.failed:
        raise Stopped(f"training failed at {len(found.failed)} of {len(found.candidates)} points")
