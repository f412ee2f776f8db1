"""Stored models, for those who only want rewrites."""

from pathlib import Path

from xstyle.errors import InputError
from xstyle.systems.model import Model
from xstyle.systems.own import name_of


def load_model(folder: Path | str, *, method: Path | str | None = None) -> Model:
    """Open a folder under a run's `models/`. Nothing in it is unpickled or run.

    A model of your own method needs that `method`'s file, which is run.
    """
    if method is not None:
        name_of(method)
    folder = Path(folder)
    inside = sorted(path for path in (folder / "models").glob("[!.]*") if path.is_dir())
    if inside:
        raise InputError(f"{folder} is a whole run: give one of its models, such as {inside[0]}")
    return Model.load(folder)
