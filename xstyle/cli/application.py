"""The `xstyle` application: its exit statuses, and the flags that several commands share."""

import errno
import io
import os
import re
import signal
import sys
import traceback
from collections.abc import Callable
from functools import wraps
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, NoReturn

import typer
from typer import Argument, Option

import xstyle
from xstyle.errors import InputError, RunError, Stopped, TrainingError
from xstyle.terminal import say

if TYPE_CHECKING:
    from xstyle.runs.verdict import Verdict

_REGRESSED_OR_UNFINISHED, _BAD_INPUT, _CRASH, _SIGNALLED = 1, 2, 3, 128
_SIGPIPE = 13
_SECONDS_IN = {"": 1, "s": 1, "m": 60, "h": 3600}


def option(metavar: str, text: str) -> Any:
    """A flag that takes a value."""
    return Option(metavar=metavar, help=text)


def argument(metavar: str, text: str) -> Any:
    return Argument(metavar=metavar, help=text, show_default=False)


RunFolder = Annotated[Path, argument("RUN", "A run's folder.")]
Corpus = Annotated[
    list[str],
    option(
        "C",
        "The posts: a built-in name, such as planted-en or senate, or the path of an export, a "
        "table or a folder. Repeat it to combine several.",
    ),
]
Preset = Annotated[
    str,
    option(
        "P",
        "The size of the work: smoke (only checks that it runs), laptop (minutes), full (hours) "
        "or paper (the papers' sizes, days).",
    ),
]
Set = Annotated[
    list[str] | None,
    Option(
        "--set",
        metavar="KEY=VALUE",
        help="Change a setting, as in train.steps=50. Repeat it for several. `xstyle settings` "
        "lists them.",
    ),
]
Out = Annotated[Path | None, option("DIR", "The run's folder. By default runs/<corpus>-<preset>.")]
Seed = Annotated[int, option("S", "The first training seed. The splits follow data.seed instead.")]
Seeds = Annotated[int, option("N", "Train each system N times, with the seeds S to S+N-1.")]
Jobs = Annotated[
    int | None,
    option(
        "N",
        "The experiments to run at once, which never changes a result. By default, as many as the "
        "cores and the free memory allow.",
    ),
]
Cluster = Annotated[
    str | None,
    option("ADDRESS", "Train on the workers of this Dask scheduler, as in tcp://host:8786."),
]
Fresh = Annotated[
    bool,
    Option("--fresh", help="Ignore the cache and earlier results, and compute everything again."),
]
MaxTime = Annotated[
    str | None,
    option("TIME", "Stop after this long, as in 90s, 30m or 8h. The same command resumes."),
]
Force = Annotated[
    bool, Option("--force", help="Replace files that xstyle did not write, or that you edited.")
]
Llm = Annotated[
    str | None,
    option(
        "NAME",
        "For `prompted`: the language model. Give a Hugging Face name, perhaps with @REVISION, a "
        "folder, or with --address the server's name for it.",
    ),
]
Address = Annotated[
    str | None,
    option(
        "URL",
        "For `prompted`: an OpenAI-compatible server, to which your posts are sent. Put its key, "
        "if it needs one, in OPENAI_API_KEY.",
    ),
]
Prompt = Annotated[
    Path | None, option("FILE", "For `prompted`: your own prompt, with {text} where the post goes.")
]

app = typer.Typer(
    add_completion=False,
    no_args_is_help=True,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
    context_settings={"help_option_names": ["-h", "--help"]},
)


def _print_version(asked: bool) -> None:
    if asked:
        print(f"xstyle {xstyle.__version__}")
        raise typer.Exit


@app.callback()
def _xstyle(
    version: Annotated[
        bool, Option("--version", callback=_print_version, help="Print the version.")
    ] = False,
) -> None:
    """Text style transfer in an author's own voice. Start with `xstyle run`.

    Results go to standard output, and progress to standard error. The exit status is 0 for success,
    1 for a regression or unfinished work, 2 for bad input, 3 for a crash, and 128+N after signal N.
    """


def main() -> None:
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):
            # Results in a file or pipe are UTF-8. A console shows escapes for what it cannot draw.
            is_piped = stream is sys.stdout and not stream.isatty()
            stream.reconfigure(encoding="utf-8" if is_piped else None, errors="backslashreplace")
    for name in ("SIGTERM", "SIGHUP"):
        if hasattr(signal, name) and signal.getsignal(getattr(signal, name)) != signal.SIG_IGN:
            signal.signal(getattr(signal, name), _interrupt)
    app(prog_name="xstyle")


def command(function: Callable[..., None]) -> Callable[..., None]:
    """Register a subcommand, and give each kind of failure its message and exit status."""

    @app.command()
    @wraps(function)
    def with_statuses(*arguments: Any, **flags: Any) -> None:
        try:
            function(*arguments, **flags)
            sys.stdout.flush()
        except (typer.Exit, typer.BadParameter):
            raise
        except InputError as error:
            _fail(_BAD_INPUT, error)
        except Stopped as error:
            _fail(_REGRESSED_OR_UNFINISHED, error)
        except (RunError, TrainingError) as error:
            _fail(_CRASH, error)
        except KeyboardInterrupt as interrupt:
            number = interrupt.args[0] if interrupt.args else signal.SIGINT
            _fail(_SIGNALLED + number, "stopped; a run carries on when its command is repeated")
        except BrokenPipeError:  # as in `xstyle transfer ... | head`
            os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
            raise typer.Exit(_SIGNALLED + _SIGPIPE) from None
        except PermissionError as error:
            _fail(_BAD_INPUT, f"no permission to use {error.filename}: choose another place")
        except Exception as error:
            if isinstance(error, OSError) and error.errno == errno.ENOSPC:
                _fail(_CRASH, "the disk is full: free some with `xstyle clean`, and repeat this")
            traceback.print_exc()
            _fail(_CRASH, f"crashed with {type(error).__name__}: {error}")

    return with_statuses


def conclude(verdict: "Verdict") -> None:
    """Print a verdict, and exit with its status."""
    print(verdict, flush=True)
    if not verdict.is_green:
        raise typer.Exit(_REGRESSED_OR_UNFINISHED)


def parse_settings(pairs: list[str] | None) -> dict[str, str]:
    for pair in pairs or ():
        if "=" not in pair:
            raise InputError(f"--set {pair} has no value: write KEY=VALUE, as train.steps=50")
    return {key.strip(): value for key, value in (pair.split("=", 1) for pair in pairs or ())}


def prompted_settings(
    pairs: list[str] | None, llm: str | None, address: str | None, prompt: Path | None
) -> dict[str, Any]:
    """Those of --set, and the three that have flags of their own."""
    flags = {"model": llm, "address": address, "prompt": None}
    if prompt:
        from xstyle.systems.prompted import read_prompt

        flags["prompt"] = read_prompt(prompt)
    given = {f"prompted.{name}": value for name, value in flags.items() if value is not None}
    return parse_settings(pairs) | given


def parse_time(text: str | None) -> float | None:
    if text is None:
        return None
    match = re.fullmatch(r"(\d+(?:\.\d+)?)([smh]?)", text.strip())
    if not match:
        raise InputError(f"{text!r} is not a length of time: write it like 90s, 30m or 8h")
    return float(match[1]) * _SECONDS_IN[match[2]]


def seed_range(first: int, count: int) -> range:
    if first < 0 or not 1 <= count <= 1000:
        raise InputError(f"--seed {first} --seeds {count}: give S from 0, and N from 1 to 1000")
    return range(first, first + count)


def one_or_many(corpora: list[str]) -> str | list[str]:
    return corpora[0] if len(corpora) == 1 else corpora


def _fail(status: int, message: object) -> NoReturn:
    say(f"xstyle: {' '.join(str(message).splitlines())}")
    raise typer.Exit(status)


def _interrupt(number: int, _frame: object) -> NoReturn:
    raise KeyboardInterrupt(number)
