"""The `xstyle` command. Each subcommand is a function that calls the package's public API."""

from xstyle.cli import experiments, results, teaching  # noqa: F401  (they register commands)
from xstyle.cli.application import app, main

__all__ = ["app", "main"]
