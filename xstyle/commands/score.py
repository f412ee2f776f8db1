"""`xstyle score` and `xstyle rescore`."""

import json
import sys
from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Option

import xstyle
from xstyle.commands.options import CORPUS, Preset, Set, one_or_many, parse_settings
from xstyle.errors import InputError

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
    from xstyle.runs.tables import results_text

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
