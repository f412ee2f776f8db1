"""`xstyle data`: read corpora or exports, and account for every record.

`xstyle transfer`.
"""

import io
import json
import sys
from collections.abc import Iterator
from functools import partial
from pathlib import Path
from typing import Annotated, Any

import typer
from typer import Argument, Option

import xstyle
from xstyle.cli.options import Address, Force, Llm, Prompt, Set, parse_settings, prompted_settings
from xstyle.errors import InputError


def _option(text: str, metavar: str) -> Any:
    return typer.Option(help=text, metavar=metavar, show_default=False)


def _switch(name: str, text: str) -> Any:
    return typer.Option(name, help=text)


Labels = list[str] | None
_EACH = "Give it once for all sources, or once for each."


def data(
    sources: Annotated[
        list[str],
        typer.Argument(metavar="C...", help="Exports, tables, folders, zips or built-in corpora."),
    ],
    out: Annotated[
        Path | None,
        typer.Option(
            metavar="FILE", help="Write the kept posts as one corpus (.jsonl, .jsonl.gz)."
        ),
    ] = None,
    as_json: Annotated[bool, typer.Option("--json", help="Print the report as JSON.")] = False,
    user: Annotated[Labels, _option(f"The author of a file's posts. {_EACH}", "NAME")] = None,
    platform: Annotated[
        Labels, _option(f"The platform of a file that names none. {_EACH}", "NAME")
    ] = None,
    columns: Annotated[
        Labels, _option("Columns whose names are not recognised.", "text=NAME,user=NAME")
    ] = None,
    accounts: Annotated[
        str, _option("A table that links one person's accounts across platforms.", "FILE")
    ] = "",
    date_order: Annotated[
        str, _option("How to read 03/04/24: day-first, month-first or year-first.", "ORDER")
    ] = "",
    zone: Annotated[
        str, _option("The zone of times that state none, as +08:00 or Europe/Paris.", "TZ")
    ] = "",
    encoding: Annotated[str, _option("The encoding of files that are not UTF-8.", "NAME")] = "",
    keep_private: Annotated[
        bool, _switch("--keep-private", "Keep posts marked private. Messages are never read.")
    ] = False,
    drop_private: Annotated[
        bool, _switch("--drop-private", "Leave out posts marked private, as by default.")
    ] = False,
    drop_reposts: Annotated[
        bool, _switch("--drop-reposts", "Leave out comments on reposts too.")
    ] = False,
    skip_broken: Annotated[
        bool, _switch("--skip-broken", "List broken records and go on, instead of stopping.")
    ] = False,
    changes: Set = None,
    force: Force = False,
) -> None:
    """Read corpora or exports, say what was kept and dropped, and perhaps write one corpus."""
    from xstyle.corpus.sources import is_input, require_posts, write_corpus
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
        if is_input(out, sources, settings):
            raise InputError(
                f"--out {out} is one of the inputs, or would be next time: "
                "choose a file outside the folders that are read"
            )
        if out.is_dir() or not out.name.lower().removesuffix(".gz").endswith((".jsonl", ".ndjson")):
            raise InputError(f"--out {out} would hold JSON Lines: give a name ending in .jsonl")
    summary = describe(sources, settings)
    typer.echo(summary.to_json() if as_json else summary.to_text())
    require_posts(summary.corpus.name, summary.read)
    if out is not None:
        write_corpus(summary.corpus, out, force=force)
        typer.echo(f"Wrote {len(summary.corpus.posts):,} posts to {out}", err=True)


def transfer(
    model: Annotated[
        str, Argument(metavar="MODEL", help="A folder under a run's models/, or `prompted`.")
    ],
    to: Annotated[str, Option(metavar="STYLE", help="The style to rewrite in.")],
    text: Annotated[
        str | None, Argument(metavar="[TEXT]", help="By default, each line of standard input.")
    ] = None,
    history: Annotated[
        Path | None, Option(metavar="FILE", help="The author's posts: an export, or plain lines.")
    ] = None,
    keep_private: Annotated[
        bool, Option("--keep-private", help="Read the history's private posts too.")
    ] = False,
    strength: Annotated[
        float | None,
        Option(metavar="0..1", help="0 keeps the post, 0.5 is the default, 1 edits most."),
    ] = None,
    shorten: Annotated[
        bool, Option("--shorten", help="One post, not a thread. Says what it leaves out.")
    ] = False,
    as_json: Annotated[
        bool, Option("--json", help="One object a line: text, parts, notices and alternatives.")
    ] = False,
    alternatives: Annotated[
        int, Option(metavar="N", help="With --json, at most so many other rewrites.")
    ] = 0,
    method: Annotated[
        Path | None, Option(metavar="FILE", help="The .py file, if MODEL is of your own method.")
    ] = None,
    llm: Llm = None,
    address: Address = None,
    prompt: Prompt = None,
    settings: Set = None,
) -> None:
    """Rewrite a post in another style, in the voice of a history."""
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
        print(f"{loaded.system} reads no history, so --history changes nothing.", file=sys.stderr)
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
            print(notice if text is not None else f"Line {number}: {notice}", file=sys.stderr)


def _input_lines() -> Iterator[str]:
    """A console tells its encoding. A file or pipe is UTF-8, whatever the console's is."""
    if isinstance(sys.stdin, io.TextIOWrapper) and not sys.stdin.isatty():
        sys.stdin.reconfigure(encoding="utf-8-sig", errors="strict")
    try:
        yield from (line.rstrip("\r\n") for line in sys.stdin)
    except UnicodeDecodeError:
        raise InputError("standard input is not UTF-8: save the text as UTF-8") from None
