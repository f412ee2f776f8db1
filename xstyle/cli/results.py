"""`xstyle compare`, and how a verdict ends a command.

`xstyle score` and `xstyle rescore`.

`xstyle rate`.

`xstyle pack`, `xstyle accept`, `xstyle export` and `xstyle browse`.
"""

import json
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Exit, Option

import xstyle
from xstyle.cli.options import CORPUS, Force, Preset, Set, one_or_many, parse_settings
from xstyle.errors import InputError
from xstyle.runs.verdict import RED, Verdict


def compare(
    reference: Annotated[Path, Argument(metavar="REFERENCE", help="The earlier run.")],
    run: Annotated[Path, Argument(metavar="RUN", help="The run to judge by it.")],
    only: Annotated[
        str | None, Option(metavar="SYSTEM,...", help="Judge just these, and the controls.")
    ] = None,
    out: Annotated[
        Path | None, Option(metavar="DIR", help="Write the verdict there: JUnit, Markdown, JSON.")
    ] = None,
    force: Force = False,
) -> None:
    """Say what changed beyond noise. Status 1 means a regression or a missing row."""
    conclude(xstyle.compare(reference, run, only=only, out=out, force=force))


def conclude(verdict: Verdict) -> None:
    print(verdict, flush=True)
    if not verdict.is_green:
        raise Exit(1)


@contextmanager
def printing_red_line() -> Iterator[None]:
    """End standard output with the verdict even where the run failed."""
    try:
        yield
    except BaseException as error:
        for note in getattr(error, "__notes__", ()):
            if note.startswith(RED):
                print(note, flush=True)
        raise


_OUTPUTS = Argument(
    metavar="OUTPUTS...",
    help="A JSON Lines file, or the prefix of one file per source style. Give several to compare.",
    show_default=False,
)


def score(
    corpus: Annotated[list[str], CORPUS],
    outputs: Annotated[list[Path] | None, _OUTPUTS] = None,
    as_json: Annotated[bool, Option("--json", help="Print every row as JSON.")] = False,
    each: Annotated[
        bool, Option("--each", help="With --json, add every output's own scores, as `outputs`.")
    ] = False,
    metrics: Annotated[
        str | None, Option(metavar="NAME,...", help="Compute only these metrics.")
    ] = None,
    split: Annotated[str, Option(metavar="NAME", help="test or dev.")] = "test",
    template: Annotated[
        bool, Option("--template", help="Print the cases as JSON Lines, to fill in `output`.")
    ] = False,
    trials: Annotated[
        bool, Option("--trials", help="With --template, add other authors' histories, for steer.")
    ] = False,
    likelihoods: Annotated[
        bool, Option("--likelihoods", help="The trials, with log-probabilities to fill in: UMA.")
    ] = False,
    preset: Preset = "laptop",
    settings: Set = None,
) -> None:
    """Score anyone's outputs for style, meaning, faithfulness and grammar."""
    if bool(outputs) == template:
        raise InputError("give OUTPUTS to score, or else --template to list what to rewrite")
    if (trials or likelihoods) and not template:
        raise InputError("--trials and --likelihoods add to --template: a file's own are found")
    if each and not as_json:
        raise InputError("--each adds to the JSON: give --json too")
    from xstyle.runs import scoring
    from xstyle.runs.plan import parse_names

    common: dict[str, Any] = {
        "preset": preset,
        "settings": parse_settings(settings),
        "split": split,
    }
    if not outputs:
        common.update(trials=trials, likelihoods=likelihoods)
        for record in scoring.cases_to_rewrite(one_or_many(corpus), **common):
            print(json.dumps(record, ensure_ascii=False))
        return
    names = None if metrics is None else parse_names(metrics)
    scores = scoring.score(_named(outputs), one_or_many(corpus), metrics=names, each=each, **common)
    for notice in scores.notices:
        print(notice, file=sys.stderr)
    print(scores.to_json() if as_json else scores)


def rescore(
    run: Annotated[Path, Argument(metavar="RUN", help="A run's folder.")],
    corpus: Annotated[
        list[str] | None,
        Option(metavar="C", help="Its corpus, if that is neither built in nor in the cache."),
    ] = None,
    settings: Set = None,
) -> None:
    """Score a run's stored outputs with today's metrics. Nothing is trained."""
    from xstyle.report.tables import results_text

    sources = one_or_many(corpus) if corpus else None
    rescored = xstyle.rescore(run, sources, settings=parse_settings(settings))
    for notice in rescored.notices:
        print(notice, file=sys.stderr)
    print(results_text(rescored.results()))


def _named(paths: list[Path]) -> dict[str, Path]:
    """Name systems by their files, or by whole paths where two files have one name."""
    from xstyle.metrics.submissions import system_name

    names = [system_name(path) for path in paths]
    return {
        name if names.count(name) == 1 else path.as_posix(): path
        for name, path in zip(names, paths, strict=True)
    }


def rate(
    run: Annotated[Path, Argument(metavar="RUN", help="A run's folder.")],
    sheets: Annotated[
        list[Path] | None, Argument(metavar="[SHEET]...", help="Filled sheets, or their folder.")
    ] = None,
    out: Annotated[Path | None, Option(metavar="FILE", help="By default sheet.csv.")] = None,
    only: Annotated[
        str | None, Option(metavar="SYSTEM,…", help="By default, every trained system.")
    ] = None,
    posts: Annotated[int | None, Option(metavar="N", help="Test posts. By default 20.")] = None,
    force: Force = False,
) -> None:
    """Write a blind sheet for people to rate rewrites on, or sum up the filled sheets."""
    from xstyle.report.review import read_sheets, write_sheet

    if not sheets:
        count = {} if posts is None else {"posts": posts}
        return print(write_sheet(run, out or "sheet.csv", only=only, force=force, **count))
    if (out, only, posts) != (None, None, None):
        raise InputError("--out, --only and --posts shape a new sheet: drop them, or the sheets")
    for table in read_sheets(run, sheets):
        print(table.to_string(index=False, float_format="{:.2f}".format, na_rep="-"), end="\n\n")
    return None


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
