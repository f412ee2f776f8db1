"""The commands that score outputs, compare and share runs, time the code and free the cache.

Each imports what it needs when it is called, so that `xstyle --help` stays quick.
"""

import json
from pathlib import Path
from typing import Annotated, Any

from typer import Option

import xstyle
from xstyle.cache import cache_root, cache_sizes, free_cache, in_use, keys_in_use
from xstyle.cli.application import (
    Address,
    Corpus,
    Force,
    Llm,
    Preset,
    Prompt,
    RunFolder,
    Set,
    argument,
    command,
    conclude,
    one_or_many,
    option,
    parse_settings,
    parse_time,
    prompted_settings,
)
from xstyle.errors import InputError
from xstyle.terminal import say

_Only = Annotated[str | None, option("SYSTEM,...", "Include just these systems, in this order.")]


@command
@in_use()
def score(
    corpus: Corpus,
    outputs: Annotated[
        list[Path] | None,
        argument(
            "OUTPUTS...",
            "A JSON Lines file, or the prefix of one text file for each source style. Give "
            "several to compare them.",
        ),
    ] = None,
    as_json: Annotated[bool, Option("--json", help="Print every score as JSON.")] = False,
    each: Annotated[
        bool, Option("--each", help="With --json, add every output's own scores, as `outputs`.")
    ] = False,
    metrics: Annotated[
        str | None, option("NAME,...", "Compute only these metrics, as in accuracy,self_bleu.")
    ] = None,
    split: Annotated[str, option("NAME", "The posts that were rewritten: test or dev.")] = "test",
    template: Annotated[
        bool, Option("--template", help="Print the posts to rewrite, for you to fill in `output`.")
    ] = False,
    trials: Annotated[
        bool,
        Option(
            "--trials",
            help="With --template, also list some posts with ten authors' histories each, which "
            "the metric `steer` needs.",
        ),
    ] = False,
    likelihoods: Annotated[
        bool,
        Option(
            "--likelihoods",
            help="Like --trials, with log-probabilities for you to fill in, which UMA and MRR "
            "need.",
        ),
    ] = False,
    preset: Preset = "laptop",
    settings: Set = None,
) -> None:
    """Score any system's outputs for style, meaning and grammar.

    List the posts with --template, fill in each `output`, and score that file. Give both commands
    the same --corpus, --preset and --set, as they decide the split.
    """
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
        say(notice)
    print(scores.to_json() if as_json else scores)


@command
def add(
    run_dir: RunFolder,
    system: Annotated[
        str,
        argument(
            "SYSTEM",
            "A file of outputs, a function as FILE.py:FUNCTION, a system's name such as "
            "`prompted`, or your own method's .py file.",
        ),
    ],
    name: Annotated[
        str | None,
        Option("--name", metavar="NAME", help="Its name in the tables. It replaces a namesake."),
    ] = None,
    llm: Llm = None,
    address: Address = None,
    prompt: Prompt = None,
    settings: Set = None,
) -> None:
    """Add your own outputs, function or language model to a run.

    It is scored like the run's other systems, and joins their tables and report. --set holds for
    this system alone. `xstyle score --template` lists the posts that a file of outputs must cover.
    """
    from xstyle.report.tables import caption, results_text
    from xstyle.runs.folder import REPORT

    run = xstyle.open_run(run_dir)
    earlier = run.notices
    changes = prompted_settings(settings, llm, address, prompt)
    name = run.add(system, name=name, settings=changes)
    for notice in run.notices:
        if notice not in earlier:
            say(f"Note: {notice}")
    if len(results := run.results()):
        print(caption(run.manifest["data"]), results_text(results), sep="\n")
    print(f"Added {name}. Report: {run.path / REPORT}")


@command
@in_use()
def rescore(
    run: RunFolder,
    corpus: Annotated[
        list[str] | None,
        option("C", "Its corpus, if that is not built in, packed with it or in the cache."),
    ] = None,
    settings: Set = None,
) -> None:
    """Score a run's stored outputs again, with today's metrics.

    No system is trained, and scores that need the model stay as they are. --set takes the
    settings under `eval.`, and data.reverses.
    """
    from xstyle.report.tables import results_text

    sources = one_or_many(corpus) if corpus else None
    rescored = xstyle.rescore(run, sources, settings=parse_settings(settings))
    for notice in rescored.notices:
        say(notice)
    print(results_text(rescored.results()))


@command
def compare(
    reference: Annotated[Path, argument("REFERENCE", "The earlier run, or a reference.")],
    run: Annotated[Path, argument("RUN", "The run to compare with it.")],
    only: Annotated[
        str | None, option("SYSTEM,...", "Compare just these systems, and the controls.")
    ] = None,
    out: Annotated[
        Path | None, option("DIR", "Write the verdict there, as JUnit XML, Markdown and JSON.")
    ] = None,
    force: Force = False,
) -> None:
    """Say which scores changed between two runs, beyond noise.

    The exit status is 1 for a regression or a missing score, and 2 if the runs cannot be compared.
    """
    conclude(xstyle.compare(reference, run, only=only, out=out, force=force))


@command
def accept(
    run: RunFolder,
    out: Annotated[
        Path | None, option("DIR", "The reference's folder. By default, one in runs/reference.")
    ] = None,
    add: Annotated[
        bool, Option("--add", help="Keep the old reference's scores of systems that RUN lacks.")
    ] = False,
    with_posts: Annotated[
        bool, Option("--with-posts", help="Keep the names of a private corpus and its styles.")
    ] = False,
    force: Annotated[
        bool, Option("--force", help="Accept a run that is worse, or that cannot be compared.")
    ] = False,
) -> None:
    """Keep a run's scores as the reference for later runs.

    A reference holds no posts. The one that it replaces moves to earlier/ inside it.
    """
    print(xstyle.accept(run, out, add=add, posts=with_posts, force=force))


@command
def export(
    run: Annotated[Path, argument("RUN", "A run's folder, or a sweep's.")],
    out: Annotated[Path | None, option("DIR", "Where to write. By default RUN/export.")] = None,
    metrics: Annotated[
        str | None, option("METRIC,...", "Make one table, of just these metrics.")
    ] = None,
    only: _Only = None,
    baseline: Annotated[
        str | None, option("SYSTEM", "Test the others against it. By default, against the best.")
    ] = None,
    force: Force = False,
) -> None:
    """Write a run's tables and figures for a paper.

    Tables are LaTeX, Markdown and CSV, with paired significance tests. Figures are PDF and PNG.
    """
    written = xstyle.export(run, out, metrics=metrics, only=only, baseline=baseline, force=force)
    print(*written, sep="\n")


@command
def browse(
    run: RunFolder,
    out: Annotated[
        Path | None, option("FILE", "The page. By default RUN/export/outputs.html.")
    ] = None,
    only: _Only = None,
    seed: Annotated[
        int | None, option("S", "Show this seed's rewrites. By default the first.")
    ] = None,
    with_posts: Annotated[
        bool, Option("--with-posts", help="Show the histories of a private corpus too.")
    ] = False,
    force: Force = False,
) -> None:
    """Write one web page of all of a run's rewrites.

    It opens offline, and shows every test post with its history and each system's rewrite.
    """
    print(xstyle.browse(run, out, only=only, seed=seed, posts=with_posts, force=force))


@command
def rate(
    run: RunFolder,
    sheets: Annotated[
        list[Path] | None, argument("SHEET...", "Filled sheets to sum up, or their folder.")
    ] = None,
    out: Annotated[Path | None, option("FILE", "The new sheet. By default sheet.csv.")] = None,
    only: Annotated[
        str | None, option("SYSTEM,...", "The systems to rate. By default, every trained one.")
    ] = None,
    posts: Annotated[int | None, option("N", "The test posts to rate. By default 20.")] = None,
    force: Force = False,
) -> None:
    """Write a sheet for people to rate rewrites, or sum up sheets.

    The sheet is blind: it does not say which system wrote a rewrite.
    """
    from xstyle.report.review import read_sheets, write_sheet

    if not sheets:
        count = {} if posts is None else {"posts": posts}
        print(write_sheet(run, out or "sheet.csv", only=only, force=force, **count))
        return
    if (out, only, posts) != (None, None, None):
        raise InputError("--out, --only and --posts shape a new sheet: drop them, or the sheets")
    for table in read_sheets(run, sheets):
        print(table.to_string(index=False, float_format="{:.2f}".format, na_rep="-"), end="\n\n")


@command
def pack(
    run: RunFolder,
    out: Annotated[Path | None, option("FILE", "The archive. By default <run>.zip.")] = None,
    no_text: Annotated[
        bool, Option("--no-text", help="Pack only scores and curves, even of a public corpus.")
    ] = False,
    with_posts: Annotated[
        bool, Option("--with-posts", help="Pack every post, name, model and notebook.")
    ] = False,
    force: Force = False,
) -> None:
    """Make a zip archive of a run, to share it or to teach with.

    By default, that of a private corpus holds only scores and training curves.
    """
    print(xstyle.pack(run, out, text=not no_text, posts=with_posts, force=force))


@command
@in_use()
def bench(
    as_json: Annotated[
        bool, Option("--json", help="Print every row as JSON, with the machine and the versions.")
    ] = False,
    corpus: Corpus = ["planted-en"],  # noqa: B006
    only: Annotated[str | None, option("NAME,...", "Run just these benchmarks.")] = None,
    patience: Annotated[
        str, option("TIME", "The CPU time that each side of `goal` may train for.")
    ] = "9m",
    preset: Preset = "laptop",
    settings: Set = None,
) -> None:
    """Time training and rewriting, each beside a plainer way to do it.

    Both sides run in one process, on one CPU thread, and take turns for three to seven rounds. Each
    figure is the median CPU time. It takes a few minutes, and trains `persona` once. A missed
    target does not change the exit status.

    \b
    adversarial  a step of mssrnet, against padded batches and no decoder cache
    training     a step of reconstruction, against the matrix multiply peak
    uma          a post under ten histories at once, against ten separate calls
    latency      one post by persona+, against transformers and CTranslate2
    decoding     batches of posts by persona+, against transformers
    tuning       a step of persona+, against tuning every weight in float32
    goal         mssrnet's time to fixed dev scores, with and without its aids

    Train persona+ on the corpus first, or its three benchmarks are skipped. CTranslate2 needs
    `pip install ".[bench]"`. `goal` needs a corpus of sentences, such as yelp.
    """
    seconds, changes = parse_time(patience) or 0, parse_settings(settings)
    from xstyle.bench import suite

    results = suite.bench(
        one_or_many(corpus), preset, only=only, settings=changes, patience=seconds
    )
    print(results.to_json() if as_json else results)


@command
def clean(
    dry_run: Annotated[bool, Option("--dry-run", help="Only show what the cache holds.")] = False,
    older_than: Annotated[
        float, Option(metavar="DAYS", min=0, help="Keep whatever was built in the last DAYS days.")
    ] = 0,
    downloads: Annotated[
        bool, Option("--downloads", help="Delete the downloaded corpora too.")
    ] = False,
) -> None:
    """Show what the cache holds, and delete it.

    Finished runs do not need the cache, and what a run is using now is left. The cache holds the
    prepared posts. It is in XSTYLE_CACHE, or else in your user's cache folder.

    It also deletes the checkpoints of a stopped run.
    """
    sizes = cache_sizes()
    print(f"{cache_root()} holds {sizes.total() / 1e6:,.1f} MB")
    for stage, size in sizes.most_common():
        print(f"{size / 1e6:>10,.1f} MB  {stage}")
    if not dry_run:
        print(f"Freed {free_cache(older_than, downloads) / 1e6:,.1f} MB")
        if keys_in_use():
            print("A run is going on, so what it uses was left.")


def _named(paths: list[Path]) -> dict[str, Path]:
    """Name systems by their files, or by whole paths where two files have one name."""
    from xstyle.metrics.submissions import system_name

    names = [system_name(path) for path in paths]
    return {
        name if names.count(name) == 1 else path.as_posix(): path
        for name, path in zip(names, paths, strict=True)
    }
