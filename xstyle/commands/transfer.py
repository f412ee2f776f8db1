"""`xstyle transfer`."""

import io
import json
import sys
from collections.abc import Iterator
from functools import partial
from pathlib import Path
from typing import Annotated

from typer import Argument, Option

import xstyle
from xstyle.commands.options import Address, Llm, Prompt, Set, prompted_settings
from xstyle.errors import InputError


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
    from xstyle.runs.models import prompted_with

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
