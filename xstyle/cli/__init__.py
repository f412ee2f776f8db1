"""The `xstyle` command: its subcommands, and the exit status that each kind of failure gets."""

import errno
import io
import os
import signal
import sys
import traceback
from collections.abc import Callable
from functools import wraps
from typing import Annotated, Any, NoReturn

import typer

import xstyle
from xstyle.cache import in_use
from xstyle.cli.posts import data, transfer
from xstyle.cli.results import accept, browse, compare, export, pack, rate, rescore, score
from xstyle.cli.training import add, bench, clean, lab, run, sweep, train
from xstyle.errors import InputError, RunError, Stopped, TrainingError

MISSING_ROWS, BAD_INPUT, CRASH, SIGNALLED = 1, 2, 3, 128
_SIGPIPE = 13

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
        bool, typer.Option("--version", callback=_print_version, help="Print the version.")
    ] = False,
) -> None:
    """Text style transfer in an author's own voice. Start with `xstyle run`."""


def _fail(status: int, message: object) -> NoReturn:
    print(f"xstyle: {' '.join(str(message).splitlines())}", file=sys.stderr)
    raise typer.Exit(status)


def _with_statuses(command: Callable[..., None]) -> Callable[..., None]:
    @wraps(command)
    def guarded(*arguments: Any, **flags: Any) -> None:
        try:
            command(*arguments, **flags)
            sys.stdout.flush()
        except (typer.Exit, typer.BadParameter):
            raise
        except InputError as error:
            _fail(BAD_INPUT, error)
        except Stopped as error:
            _fail(MISSING_ROWS, error)
        except (RunError, TrainingError) as error:
            _fail(CRASH, error)
        except KeyboardInterrupt as interrupt:
            number = interrupt.args[0] if interrupt.args else signal.SIGINT
            _fail(SIGNALLED + number, "stopped; a run carries on when its command is repeated")
        except BrokenPipeError:  # as in `xstyle transfer ... | head`
            os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
            raise typer.Exit(SIGNALLED + _SIGPIPE) from None
        except PermissionError as error:
            _fail(BAD_INPUT, f"no permission to use {error.filename}: choose another place")
        except Exception as error:
            if isinstance(error, OSError) and error.errno == errno.ENOSPC:
                _fail(CRASH, "the disk is full: free some with `xstyle clean`, and repeat this")
            traceback.print_exc()
            _fail(CRASH, f"crashed with {type(error).__name__}: {error}")

    return guarded


_COMMANDS = (run, data, train, add, sweep, transfer, score, rescore, compare, rate, lab, bench)
_HOUSEKEEPING = (pack, export, browse, accept, clean)
# `run` and `train` keep `clean` from their cache entries themselves, as they do in Python.
_USING_THE_CACHE = (score, rescore, bench)
for _command in (*_COMMANDS, *_HOUSEKEEPING):
    app.command()(_with_statuses(in_use()(_command) if _command in _USING_THE_CACHE else _command))


def _interrupt(number: int, _frame: object) -> NoReturn:
    raise KeyboardInterrupt(number)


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
