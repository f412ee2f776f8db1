"""`xstyle run`, `xstyle train` and `xstyle add`."""

import sys
from contextlib import nullcontext
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Argument, Option

import xstyle
from xstyle.commands import options
from xstyle.commands.compare import conclude, printing_red_line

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
    from xstyle.runs.plan import default_folder
    from xstyle.runs.watch import red_if_refused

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
    from xstyle.systems.own import name_of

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
    from xstyle.runs.folder import REPORT
    from xstyle.runs.tables import caption, results_text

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
    from xstyle.runs.folder import REPORT
    from xstyle.runs.progress import duration
    from xstyle.runs.tables import caption, results_text

    data, models, timings = (run.manifest[name] for name in ("data", "models", "timings"))
    if len(results := run.results()):
        print(caption(data), results_text(results), sep="\n")
    print(
        f"Complete in {duration(timings['seconds'])}: {models['trained']} trained, "
        f"{models['reused']} reused. Report: {run.path / REPORT}"
    )
