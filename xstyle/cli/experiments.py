"""The commands that lead from posts to a rewrite: reading, training and transferring.

Each imports what it needs when it is called, so that `xstyle --help` stays quick.
"""

import io
import json
import sys
import textwrap
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Option

import xstyle
from xstyle.cli.application import (
    Address,
    Cluster,
    Corpus,
    Force,
    Fresh,
    Jobs,
    Llm,
    MaxTime,
    Out,
    Preset,
    Prompt,
    Seed,
    Seeds,
    Set,
    argument,
    command,
    conclude,
    one_or_many,
    option,
    parse_settings,
    parse_time,
    prompted_settings,
    seed_range,
)
from xstyle.errors import InputError, RunError, Stopped, unknown_name
from xstyle.systems.table import SYSTEMS, find_system, name_of
from xstyle.terminal import duration, say

if TYPE_CHECKING:
    from xstyle.runs.run import Run
    from xstyle.settings import DataSettings

_Texts = list[str] | None
_EACH = "Give it once for all sources, or once for each."


@command
def run(
    corpus: Corpus = ["planted"],  # noqa: B006
    preset: Preset = "laptop",
    only: Annotated[
        str | None,
        option(
            "SYSTEM,...",
            "Train just these systems: names, or your own .py files. By default, the three main "
            "ones; on a planted corpus or at smoke, all that need no pretrained model.",
        ),
    ] = None,
    out: Out = None,
    seed: Seed = 0,
    seeds: Seeds = 1,
    settings: Set = None,
    jobs: Jobs = None,
    cluster: Cluster = None,
    fresh: Fresh = False,
    max_time: MaxTime = None,
    cell_timeout: Annotated[
        str, option("TIME", "Fail if a notebook's cell takes longer than this.")
    ] = "1h",
    against: Annotated[
        Path | None,
        option("RUN", "Compare the scores with this reference run, and exit 1 if they are worse."),
    ] = None,
    solutions: Annotated[
        bool, Option("--solutions", help="Also run the exercises' solutions, and the playground.")
    ] = False,
    download: Annotated[
        bool, Option("--download", help="Let the notebooks fetch real posts and pretrained models.")
    ] = False,
) -> None:
    """Train, score, execute the notebooks and write the report.

    Only what is missing is computed, so the same command resumes a run that was stopped, and more
    systems or seeds extend one.

    With --against and without --only, it also trains the reference's systems.
    """
    from xstyle.nightly.comparison import red_if_refused
    from xstyle.runs.plan import default_folder

    out = out or default_folder(corpus, preset)
    with (
        _printing_red_verdict(),
        red_if_refused(out) if against else nullcontext(),
    ):  # bad flags too
        finished = xstyle.run(
            one_or_many(corpus),
            preset,
            only=only,
            out=out,
            seeds=seed_range(seed, seeds),
            settings=parse_settings(settings),
            jobs=jobs,
            cluster=cluster,
            fresh=fresh,
            max_seconds=parse_time(max_time),
            cell_seconds=max(1, round(parse_time(cell_timeout) or 0)),
            against=against,
            solutions=solutions,
            download=download,
        )
    _print_summary(finished)
    if verdict := finished.verdict:
        conclude(verdict)


@command
def data(
    sources: Annotated[
        list[str], argument("C...", "Exports, tables, folders, zips or built-in corpora.")
    ],
    out: Annotated[
        Path | None,
        option(
            "FILE",
            "Write the kept posts as one corpus: .jsonl or .jsonl.gz. Private posts that you kept "
            "are written without a mark.",
        ),
    ] = None,
    as_json: Annotated[bool, Option("--json", help="Print the whole report as JSON.")] = False,
    user: Annotated[_Texts, option("NAME", f"The author of posts that name none. {_EACH}")] = None,
    platform: Annotated[
        _Texts, option("NAME", f"The platform of posts that name none. {_EACH}")
    ] = None,
    columns: Annotated[
        _Texts, option("text=NAME,user=NAME", "Name a table's columns, if they are not recognised.")
    ] = None,
    accounts: Annotated[
        str, option("FILE", "A table that links one person's accounts across platforms.")
    ] = "",
    date_order: Annotated[
        str, option("ORDER", "How to read 03/04/24: day-first, month-first or year-first.")
    ] = "",
    zone: Annotated[
        str, option("TZ", "The time zone of times that state none, as in +08:00 or Europe/Paris.")
    ] = "",
    encoding: Annotated[
        str, option("NAME", "The encoding of files that are not Unicode, as in cp1250.")
    ] = "",
    keep_private: Annotated[
        bool, Option("--keep-private", help="Keep posts marked private. Messages are never read.")
    ] = False,
    drop_private: Annotated[
        bool,
        Option("--drop-private", help="Leave them out, as by default, despite --keep-private."),
    ] = False,
    drop_reposts: Annotated[
        bool, Option("--drop-reposts", help="Leave out the author's comments on reposts too.")
    ] = False,
    skip_broken: Annotated[
        bool, Option("--skip-broken", help="List broken records and go on, instead of stopping.")
    ] = False,
    changes: Set = None,
    force: Force = False,
) -> None:
    """Read posts, and report what was kept and what was dropped.

    Other commands take the reading flags as settings: --date-order day-first becomes
    --set data.date_order=day-first.
    """
    from xstyle.corpus.sources import require_posts, write_corpus
    from xstyle.corpus.summary import describe
    from xstyle.settings import Settings, check_limits

    flags = {
        "user": ",".join(user or []),
        "platform": ",".join(platform or []),
        "columns": ",".join(columns or []),
        "accounts": accounts,
        "date_order": date_order,
        "zone": zone,
        "encoding": encoding,
        "keep_private": keep_private,
        "drop_private": drop_private,
        "drop_reposts": drop_reposts,
        "skip_broken": skip_broken,
    }
    chosen = {f"data.{name}": value for name, value in flags.items() if value}
    settings = check_limits(Settings().updated(chosen | parse_settings(changes))).data
    if out is not None:
        out = out.expanduser()
        _check_corpus_file(out, sources, settings)
    summary = describe(sources, settings)
    print(summary.to_json() if as_json else summary.to_text())
    require_posts(summary.corpus.name, summary.read)
    if out is not None:
        write_corpus(summary.corpus, out, force=force)
        say(f"Wrote {len(summary.corpus.posts):,} posts to {out}")


@command
def train(
    system: Annotated[
        str, argument("SYSTEM", f"Your own .py file, or one of {', '.join(SYSTEMS)}.")
    ],
    corpus: Corpus,
    preset: Preset = "laptop",
    out: Out = None,
    start_from: Annotated[
        Path | None,
        Option("--from", metavar="MODEL", help="Adapt this trained model to the corpus."),
    ] = None,
    seed: Seed = 0,
    seeds: Seeds = 1,
    settings: Set = None,
    jobs: Jobs = None,
    cluster: Cluster = None,
    fresh: Fresh = False,
    max_time: MaxTime = None,
) -> None:
    """Train and score one system, without the notebooks.

    The model is saved under models/ in the run's folder, ready for `xstyle transfer`.
    """
    finished = xstyle.train(
        system,
        one_or_many(corpus),
        preset,
        out=out,
        seeds=seed_range(seed, seeds),
        settings=parse_settings(settings),
        start_from=start_from,
        jobs=jobs,
        cluster=cluster,
        fresh=fresh,
        max_seconds=parse_time(max_time),
    )
    _print_summary(finished)
    print(f"Model: {finished.path / 'models' / name_of(system)}")


@command
def sweep(
    system: Annotated[str, argument("SYSTEM,...", "Names such as persona, or your own .py files.")],
    corpus: Corpus,
    vary: Annotated[
        list[str], option("KEY=A,B,...", "A setting and its values. Repeat it to make a grid.")
    ],
    preset: Preset = "laptop",
    by: Annotated[str, option("METRIC", "The metric that chooses the best settings.")] = "joint",
    out: Annotated[
        Path | None,
        option("DIR", "The sweep's folder. By default runs/sweep-<corpus>-<preset>-..."),
    ] = None,
    seed: Seed = 0,
    seeds: Seeds = 1,
    settings: Set = None,
    jobs: Jobs = None,
    cluster: Cluster = None,
    max_time: MaxTime = None,
    force: Force = False,
) -> None:
    """Train on a grid of settings, and choose the best.

    The choice goes by the mean over seeds on the dev split, never by the test split. The exit
    status is 1 if training failed for any combination.

    For values that hold a comma, such as prompts, use xstyle.sweep(grid=...) in Python.
    """
    grid: dict[str, list[str]] = {}
    for text in vary:
        name, _, values = text.partition("=")
        if not values.strip():
            raise InputError(f"--vary {text} has no values: write it like train.rate=1e-4,1e-3")
        grid.setdefault(name.strip(), []).extend(filter(None, map(str.strip, values.split(","))))
    found = xstyle.sweep(
        system,
        one_or_many(corpus),
        preset,
        grid=grid,
        seeds=seed_range(seed, seeds),
        by=by,
        settings=parse_settings(settings),
        out=out,
        jobs=jobs,
        cluster=cluster,
        max_seconds=parse_time(max_time),
        force=force,
    )
    print(found)
    for name in found.best:
        print(f"Chosen for {name}: {found.run(name).path}")
    print(f"Table and plot: {found.path}")
    if found.failed:
        raise Stopped(f"training failed at {len(found.failed)} of {len(found.candidates)} points")


@command
def transfer(
    model: Annotated[str, argument("MODEL", "A folder under a run's models/, or `prompted`.")],
    to: Annotated[str, option("STYLE", "The style to rewrite in, such as twitter.")],
    text: Annotated[
        str | None, argument("TEXT", "The post. By default, each line of standard input.")
    ] = None,
    history: Annotated[
        Path | None, option("FILE", "The author's earlier posts: an export, or one post a line.")
    ] = None,
    keep_private: Annotated[
        bool, Option("--keep-private", help="Read the history's private posts too.")
    ] = False,
    strength: Annotated[
        float | None,
        option("0..1", "How much to edit: 0 keeps the post, 0.5 is the default, 1 edits most."),
    ] = None,
    shorten: Annotated[
        bool,
        Option(
            "--shorten", help="Leave out sentences to fit one post, instead of making a thread."
        ),
    ] = False,
    as_json: Annotated[
        bool, Option("--json", help="Print an object a line: text, parts, notices, alternatives.")
    ] = False,
    alternatives: Annotated[
        int, option("N", "With --json, add up to N other rewrites. N is at most 20.")
    ] = 0,
    method: Annotated[
        Path | None, option("FILE", "The .py file, if MODEL was trained by your own method.")
    ] = None,
    llm: Llm = None,
    address: Address = None,
    prompt: Prompt = None,
    settings: Set = None,
) -> None:
    """Rewrite a post in another style, in its author's voice.

    The guard undoes an edit that would change what the post says, and says so on standard error.
    For a model's raw output, call `model.rewrite` in Python.
    Many posts are rewritten much faster together, as lines of standard input, than one by one.
    `prompted` asks a language model and needs no training. Only it takes --set.
    """
    from xstyle.corpus.sources import read_history
    from xstyle.systems.prompted import prompted_with

    if alternatives and not as_json:
        raise InputError("plain output has one rewrite a line: add --json to see --alternatives")
    if model == "prompted" and not Path(model, "model.json").exists():
        loaded = prompted_with(prompted_settings(settings, llm, address, prompt))
    elif llm or prompt or settings:
        raise InputError("a stored model keeps its settings: give `prompted` in place of a folder")
    else:
        loaded = xstyle.load_model(model, method=method, address=address)
    loaded.check_style(to)
    loaded.check_strength(strength)
    posts = read_history(history, to, keep_private=keep_private) if history else []
    if history and not loaded.uses_history:
        say(f"{loaded.system} reads no history, so --history changes nothing.")
    rewrite = partial(
        loaded.transfer_lines,
        to=to,
        history=posts,
        strength=strength,
        shorten=shorten,
        alternatives=alternatives,
    )
    if text is not None:
        rewrites = rewrite([text])
    elif sys.stdin.isatty():  # someone is typing: answer each line without waiting for a batch
        rewrites = (each for line in _input_lines() for each in rewrite([line]))
    else:
        rewrites = rewrite(_input_lines())
    for number, each in enumerate(rewrites, 1):
        if as_json:
            extras = {name: getattr(each, name) for name in ("parts", "notices", "alternatives")}
            print(json.dumps({"text": each, **extras}, ensure_ascii=False), flush=True)
            continue
        print(each, flush=True)
        for notice in each.notices:
            say(notice if text is not None else f"Line {number}: {notice}")


@command
def settings(
    prefix: Annotated[
        str, argument("PREFIX", "List only the names that start like this, as in train.")
    ] = "",
    preset: Preset = "laptop",
    system: Annotated[
        str | None, option("NAME", "Give this system's values, and only the settings that it uses.")
    ] = None,
    corpus: Corpus = ["planted"],  # noqa: B006
) -> None:
    """List the settings that --set takes, with their meanings.

    Each value is the default for the preset, the kind of corpus and the system.
    """
    from xstyle.corpus.sources import corpus_kind
    from xstyle.presets import resolve_settings
    from xstyle.settings import describe_settings

    row = find_system(name_of(system)) if system else None
    values = resolve_settings(
        preset, row.name if row else None, kind=corpus_kind(one_or_many(corpus))
    ).flat()
    used = [name for name in values if not row or row.reads(name) or name.startswith("eval.")]
    if not (names := [name for name in used if name.startswith(prefix)]):
        raise unknown_name("setting", prefix, used)
    descriptions = describe_settings()
    for name in names:
        meaning, allowed = descriptions[name]
        print(f"{name} = {json.dumps(values[name])}  ({allowed})")
        print(textwrap.indent(textwrap.fill(meaning, 76), "    "))


@command
def lab(
    place: Annotated[
        Path | None,
        argument("DIR", "Where to keep your copy of the notebooks, or a packed run's .zip."),
    ] = None,
    corpus: Annotated[
        str | None, option("C", "Open copies that use this corpus, such as planted-en.")
    ] = None,
    no_browser: Annotated[
        bool, Option("--no-browser", help="Print JupyterLab's address, and open no browser.")
    ] = False,
    port: Annotated[int | None, option("N", "JupyterLab's port. By default 8888.")] = None,
    allow_root: Annotated[
        bool, Option("--allow-root", help="Let JupyterLab run as root, as in a container.")
    ] = False,
) -> None:
    """Open the notebooks in JupyterLab.

    Only missing notebooks are copied, so your edits stay.
    """
    from xstyle.workflows.notebooks import course_folder, open_lab

    flags = {"--no-browser": no_browser, f"--port={port}": port, "--allow-root": allow_root}
    folder = course_folder(place, corpus)
    if status := open_lab(folder, [flag for flag, given in flags.items() if given]):
        raise RunError(f"JupyterLab ended with status {status}: its messages above say why")


def _print_summary(run: "Run") -> None:
    from xstyle.report.tables import caption, results_text
    from xstyle.runs.folder import REPORT

    data, models, timings = (run.manifest[name] for name in ("data", "models", "timings"))
    if len(results := run.results()):
        print(caption(data), results_text(results), sep="\n")
    print(
        f"Complete in {duration(timings['seconds'])}: {models['trained']} trained, "
        f"{models['reused']} reused. Report: {run.path / REPORT}"
    )


@contextmanager
def _printing_red_verdict() -> Iterator[None]:
    """End standard output with the verdict even where the run failed."""
    from xstyle.runs.verdict import RED

    try:
        yield
    except BaseException as error:
        for note in getattr(error, "__notes__", ()):
            if note.startswith(RED):
                print(note, flush=True)
        raise


def _check_corpus_file(out: Path, sources: list[str], settings: "DataSettings") -> None:
    from xstyle.corpus.sources import is_input

    if is_input(out, sources, settings):
        raise InputError(
            f"--out {out} is one of the inputs, or would be next time: "
            "choose a file outside the folders that are read"
        )
    if out.is_dir() or not out.name.lower().removesuffix(".gz").endswith((".jsonl", ".ndjson")):
        raise InputError(f"--out {out} would hold JSON Lines: give a name ending in .jsonl")


def _input_lines() -> Iterator[str]:
    """A console tells its encoding. A file or pipe is UTF-8, whatever the console's is."""
    if isinstance(sys.stdin, io.TextIOWrapper) and not sys.stdin.isatty():
        sys.stdin.reconfigure(encoding="utf-8-sig", errors="strict")
    try:
        yield from (line.rstrip("\r\n") for line in sys.stdin)
    except UnicodeDecodeError:
        raise InputError("standard input is not UTF-8: save the text as UTF-8") from None
