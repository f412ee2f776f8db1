"""`xstyle transfer`."""

import sys
from collections.abc import Iterator
from pathlib import Path
from typing import Annotated

from typer import Argument, Option

import xstyle
from xstyle.errors import InputError, unknown_name


def transfer(
    model: Annotated[Path, Argument(metavar="MODEL", help="A folder under a run's models/.")],
    to: Annotated[str, Option(metavar="STYLE", help="The style to rewrite in.")],
    text: Annotated[
        str | None, Argument(metavar="[TEXT]", help="By default, each line of standard input.")
    ] = None,
    history: Annotated[
        Path | None, Option(metavar="FILE", help="The author's posts: an export, or plain lines.")
    ] = None,
    strength: Annotated[
        float | None,
        Option(metavar="0..1", help="0 keeps the post, 0.5 is the default, 1 edits most."),
    ] = None,
    method: Annotated[
        Path | None, Option(metavar="FILE", help="The .py file, if MODEL is of your own method.")
    ] = None,
) -> None:
    """Rewrite a post in another style, in the voice of a history."""
    from xstyle.corpus.sources import read_history

    loaded = xstyle.load_model(model, method=method)
    if to not in loaded.styles:
        raise unknown_name("style", to, loaded.styles)
    loaded.check_strength(strength)
    posts = read_history(history, to) if history else []
    if history and not loaded.uses_history:
        print(f"{loaded.system} reads no history, so --history changes nothing.", file=sys.stderr)
    if text is not None:
        print(loaded.transfer(text, to, posts, strength=strength))
    elif sys.stdin.isatty():  # someone is typing: answer each line without waiting for a batch
        for line in _input_lines():
            print(loaded.transfer(line, to, posts, strength=strength), flush=True)
    else:
        for rewrite in loaded.transfer_lines(_input_lines(), to, posts, strength=strength):
            print(rewrite, flush=True)


def _input_lines() -> Iterator[str]:
    """UTF-8 whatever the console claims, and the console's own encoding where that fails."""
    for number, raw in enumerate(sys.stdin.buffer, 1):
        for encoding in ("utf-8-sig", sys.stdin.encoding):
            try:
                line = raw.decode(encoding)
            except UnicodeDecodeError:
                continue
            yield line.rstrip("\r\n")
            break
        else:
            raise InputError(f"standard input, line {number}, is not UTF-8: save the text as UTF-8")
