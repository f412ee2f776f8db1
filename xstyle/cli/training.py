"""`xstyle run`, `xstyle train` and `xstyle add`.

`xstyle sweep`.

`xstyle bench`.

`xstyle clean`.

`xstyle lab`.
"""

import sys
from contextlib import nullcontext
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Argument, Option

import xstyle
from xstyle.cli import options
from xstyle.cli.options import CORPUS, Preset, Set, one_or_many, parse_settings, parse_time
from xstyle.cli.results import conclude, printing_red_line
from xstyle.errors import InputError, RunError, Stopped

if TYPE_CHECKING:
    from xstyle.runs.run import Run


def run(
    corpus: Annotated[list[str], options.CORPUS] = ["planted"],  # noqa: B006
    preset: options.Preset = "laptop",
    only: Annotated[
        str | None,
        Option(metavar="SYSTEM,...", help="Train just these: names, or your own .py files."),
    ] = None,
    out: options.Out = None,
    seed: options.Seed = 0,
    seeds: options.Seeds = 1,
    settings: options.Set = None,
    jobs: options.Jobs = None,
    cluster: options.Cluster = None,
    fresh: options.Fresh = False,
    max_time: options.MaxTime = None,
    cell_timeout: Annotated[
        str, Option(metavar="TIME", help="Fail a notebook cell that takes longer.")
    ] = "1h",
    against: Annotated[
        Path | None, Option(metavar="RUN", help="Judge the run by this reference: 1 if worse.")
    ] = None,
    solutions: Annotated[
        bool, Option("--solutions", help="Also run the exercises' solutions, and the playground.")
    ] = False,
) -> None:
    """Train, score, execute the notebooks and write the report."""
    from xstyle.nightly.comparison import red_if_refused
    from xstyle.runs.plan import default_folder

    out = out or default_folder(corpus, preset)
    with printing_red_line(), red_if_refused(out) if against else nullcontext():  # bad flags too
        finished = xstyle.run(
            options.one_or_many(corpus),
            preset,
            only=only,
            out=out,
            seeds=options.seed_range(seed, seeds),
            settings=options.parse_settings(settings),
            jobs=jobs,
            cluster=cluster,
            fresh=fresh,
            max_seconds=options.parse_time(max_time),
            cell_seconds=max(1, round(options.parse_time(cell_timeout) or 0)),
            against=against,
            solutions=solutions,
        )
    _print_summary(finished)
    if verdict := finished.verdict:
        conclude(verdict)


def train(
    system: Annotated[str, Argument(metavar="SYSTEM", help="Such as persona, or a .py file.")],
    corpus: Annotated[list[str], options.CORPUS],
    preset: options.Preset = "laptop",
    out: options.Out = None,
    start_from: Annotated[
        Path | None, Option("--from", metavar="MODEL", help="Adapt this trained model.")
    ] = None,
    seed: options.Seed = 0,
    seeds: options.Seeds = 1,
    settings: options.Set = None,
    jobs: options.Jobs = None,
    cluster: options.Cluster = None,
    fresh: options.Fresh = False,
    max_time: options.MaxTime = None,
) -> None:
    """Train and score one system, without notebooks."""
    from xstyle.systems.table import name_of

    finished = xstyle.train(
        system,
        options.one_or_many(corpus),
        preset,
        out=out,
        seeds=options.seed_range(seed, seeds),
        settings=options.parse_settings(settings),
        start_from=start_from,
        jobs=jobs,
        cluster=cluster,
        fresh=fresh,
        max_seconds=options.parse_time(max_time),
    )
    _print_summary(finished)
    print(f"Model: {finished.path / 'models' / name_of(system)}")


def add(
    run_dir: Annotated[Path, Argument(metavar="RUN", help="A run's folder.")],
    system: Annotated[
        str,
        Argument(
            metavar="SYSTEM",
            help="A file of outputs, FILE.py:FUNCTION, a system such as prompted, or a .py method.",
        ),
    ],
    name: Annotated[str | None, Option("--name", help="What the tables call it.")] = None,
    llm: options.Llm = None,
    address: options.Address = None,
    prompt: options.Prompt = None,
    settings: options.Set = None,
) -> None:
    """Add your own outputs, function or language model to a run's tables and report."""
    from xstyle.report.tables import caption, results_text
    from xstyle.runs.folder import REPORT

    run = xstyle.open_run(run_dir)
    earlier = run.notices
    changes = options.prompted_settings(settings, llm, address, prompt)
    name = run.add(system, name=name, settings=changes)
    for notice in run.notices:
        if notice not in earlier:
            print(f"Note: {notice}", file=sys.stderr)
    if len(results := run.results()):
        print(caption(run.manifest["data"]), results_text(results), sep="\n")
    print(f"Added {name}. Report: {run.path / REPORT}")


def _print_summary(run: "Run") -> None:
    from xstyle.report.tables import caption, results_text
    from xstyle.runs.folder import REPORT
    from xstyle.terminal import duration

    data, models, timings = (run.manifest[name] for name in ("data", "models", "timings"))
    if len(results := run.results()):
        print(caption(data), results_text(results), sep="\n")
    print(
        f"Complete in {duration(timings['seconds'])}: {models['trained']} trained, "
        f"{models['reused']} reused. Report: {run.path / REPORT}"
    )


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


_ONLY = Option(
    metavar="NAME,...", help="Of goal, adversarial, training, decoding, latency and uma."
)
_PATIENCE = Option(metavar="TIME", help="The CPU time that each side of `goal` may train for.")


def bench(
    as_json: Annotated[bool, Option("--json", help="Print every row as JSON.")] = False,
    corpus: Annotated[list[str], CORPUS] = ["planted-en"],  # noqa: B006
    only: Annotated[str | None, _ONLY] = None,
    patience: Annotated[str, _PATIENCE] = "9m",
    preset: Preset = "laptop",
    settings: Set = None,
) -> None:
    """Measure training and decoding speed, each beside a rival."""
    seconds, changes = parse_time(patience) or 0, parse_settings(settings)
    from xstyle.bench import suite

    results = suite.bench(
        one_or_many(corpus), preset, only=only, settings=changes, patience=seconds
    )
    print(results.to_json() if as_json else results)


def clean(
    dry_run: Annotated[bool, Option("--dry-run", help="Only show what the cache holds.")] = False,
    older_than: Annotated[
        float, Option(metavar="DAYS", min=0, help="Keep what was built more recently.")
    ] = 0,
    downloads: Annotated[bool, Option("--downloads", help="Free downloaded corpora too.")] = False,
) -> None:
    """Show and free the cache. Finished runs do not need it."""
    from xstyle.cache import cache_root, cache_sizes, free_cache, keys_in_use

    sizes = cache_sizes()
    print(f"{cache_root()} holds {sizes.total() / 1e6:,.1f} MB")
    for stage, size in sizes.most_common():
        print(f"{size / 1e6:>10,.1f} MB  {stage}")
    if not dry_run:
        print(f"Freed {free_cache(older_than, downloads) / 1e6:,.1f} MB")
        if keys_in_use():
            print("A run is going on, so what it uses was left.")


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
    from xstyle.workflows.notebooks import course_folder, open_lab

    flags = {"--no-browser": no_browser, f"--port={port}": port, "--allow-root": allow_root}
    folder = course_folder(place, corpus)
    if status := open_lab(folder, [flag for flag, given in flags.items() if given]):
        raise RunError(f"JupyterLab ended with status {status}: its messages above say why")
