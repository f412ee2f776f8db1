"""Planning and computing experiments, and the run folder that holds their results."""

from typing import Any

import xstyle


def __getattr__(name: str) -> Any:
    """`runs.open_run` is public. Importing it here would slow the start of every command."""
    if name != "open_run":
        raise AttributeError(f"module 'xstyle.runs' has no attribute {name!r}")
    return xstyle.open_run
