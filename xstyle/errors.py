"""Errors that a user can mend."""

import difflib
from collections.abc import Iterable


class InputError(ValueError):
    """Bad input or usage. The message is one line: the cause, then the cure."""


def unknown_name(kind: str, name: str, known: Iterable[str]) -> InputError:
    """Refuse a misspelt name, offering the nearest valid one or else the whole list."""
    choices = list(known)
    nearest = difflib.get_close_matches(name, choices, n=1)
    cure = f"did you mean {nearest[0]!r}?" if nearest else f"choose from {', '.join(choices)}"
    return InputError(f"unknown {kind} {name!r}: {cure}")


def needs_extra(what: str, package: str, extra: str) -> InputError:
    return InputError(
        f'{what} needs the {package} package: in xstyle\'s folder, run `pip install ".[{extra}]"`'
    )


class TrainingError(RuntimeError):
    """Training cannot go on, as when a loss is no longer a number."""


class RunError(RuntimeError):
    """A notebook or a worker failed. The message says which, and needs no traceback."""


class Stopped(Exception):
    """A run ran out of its allotted time. The same command carries it on."""
