"""Stored and prompted models, for those who only want rewrites."""

from pathlib import Path
from typing import Any

from xstyle.corpus.readers.text_files import open_text
from xstyle.errors import InputError
from xstyle.settings import Settings
from xstyle.settings.limits import check_limits
from xstyle.systems.model import Model
from xstyle.systems.own import name_of


def load_model(
    folder: Path | str, *, method: Path | str | None = None, address: str | None = None
) -> Model:
    """Open a folder under a run's `models/`. Nothing in it is unpickled or run.

    A model of your own method needs that `method`'s file, which is run. One that was prompted on a
    server needs that server's `address`.
    """
    if method is not None:
        name_of(method)
    folder = Path(folder)
    inside = sorted(path for path in (folder / "models").glob("[!.]*") if path.is_dir())
    if inside:
        raise InputError(f"{folder} is a whole run: give one of its models, such as {inside[0]}")
    return Model.load(folder).served_at(address)


def prompted(model: Path | str | None = None, **settings: Any) -> Model:
    """A language model that rewrites in any style, for `transfer` or for `run.add`.

    `model` is a hub name or a folder, or with `address=` an OpenAI-compatible server's name for
    it. The other arguments are the `prompted.` settings, such as `history=`, and `prompt=`, which
    is its text or a `Path`.
    """
    given = {"model": model, **settings}
    if isinstance(given.get("prompt"), Path):
        given["prompt"] = read_prompt(given["prompt"])
    return prompted_with({f"prompted.{k}": given[k] for k in given if given[k] is not None})


def read_prompt(path: Path) -> str:
    try:
        prompt = open_text(str(path), path.expanduser().read_bytes()).start().strip()
    except OSError as error:
        raise InputError(f"cannot read the prompt {path} ({error.strerror}): give a file") from None
    if "{text}" not in prompt:
        raise InputError(f"{path} has no {{text}}: write that where the post should stand")
    return prompt


def prompted_with(settings: dict[str, Any]) -> Model:
    from xstyle.systems.prompted import AnyStyle

    return AnyStyle(check_limits(Settings().updated(settings)))
