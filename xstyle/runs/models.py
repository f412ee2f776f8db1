"""Stored models, for those who only want rewrites."""

from pathlib import Path

from xstyle.errors import InputError
from xstyle.systems.model import Model


def load_model(folder: Path | str) -> Model:
    """Open a folder under a run's `models/`. Loading never unpickles or runs code."""
    folder = Path(folder)
    inside = sorted(path for path in (folder / "models").glob("[!.]*") if path.is_dir())
    if inside:
        raise InputError(f"{folder} is a whole run: give one of its models, such as {inside[0]}")
    return Model.load(folder)
