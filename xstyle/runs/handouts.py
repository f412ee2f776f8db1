"""What lets a class open a packed run without training: its posts, judges and notebooks."""

import json
import tempfile
import zipfile
from pathlib import Path

from xstyle.errors import InputError
from xstyle.runs.cells import (
    notebook_bytes,
    read_notebook,
    with_outputs,
    with_parameters,
    without_outputs,
)
from xstyle.runs.folder import MANIFEST, Manifest
from xstyle.runs.kit import KIT, kit_files
from xstyle.runs.notebooks import notebook_folder
from xstyle.runs.progress import say
from xstyle.runs.run import Run


def handout_files(run: Run) -> dict[str, bytes]:
    """By their paths in the run. The notebooks open it as it stands, and show its outputs."""
    files = kit_files(run.dataset, run.evaluator)
    for path in sorted(notebook_folder().glob("*.ipynb")):
        notebook, executed = read_notebook(path), run.path / "notebooks" / path.name
        if executed.is_file() and (run.path / KIT).is_dir():
            continue  # of a handout already, so it may hold a lecturer's edits or answers
        notebook = without_outputs(notebook)
        if executed.is_file():
            notebook = with_outputs(notebook, read_notebook(executed))
        values = {"corpus": None, "preset": run.preset, "run_dir": "..", "seeds": run.seeds}
        files[f"notebooks/{path.name}"] = notebook_bytes(with_parameters(notebook, values))
    return files


def unpack(archive: Path) -> Path:
    """Unpack a run into the working folder. One that is there may hold work, and stays."""
    try:
        with zipfile.ZipFile(archive) as packed:
            name = _run_name(packed)
            folder, manifest = Path(name), json.loads(packed.read(f"{name}/{MANIFEST}"))
            if not any(entry.startswith(f"{name}/{KIT}/") for entry in packed.namelist()):
                raise InputError(f"{archive} lacks its posts: ask for one packed --with-posts")
            if not folder.exists():
                with tempfile.TemporaryDirectory(prefix=".xstyle-", dir=".") as scratch:
                    packed.extractall(scratch)
                    Path(scratch, name).rename(folder)
            elif (kept := _manifest(folder)).get("identity") != manifest["identity"]:
                raise InputError(f"{folder} exists and is not the run in {archive}: rename it")
            elif _experiments(manifest) - _experiments(kept):
                say(f"{archive} holds results that {folder} lacks: rename that folder to get them.")
    except InputError:
        raise
    except FileNotFoundError:
        raise InputError(f"{archive} does not exist: check its path") from None
    except (zipfile.BadZipFile, ValueError, KeyError):
        raise InputError(
            f"{archive} is not a whole packed run: fetch it again, or make it with `xstyle pack`"
        ) from None
    return folder


def _run_name(packed: zipfile.ZipFile) -> str:
    paths = (entry.split("/") for entry in packed.namelist())
    (name,) = (path[0] for path in paths if path[1:] == [MANIFEST] and path[0].strip("."))
    if Path(name).name != name:
        raise ValueError(name)
    return name


def _manifest(folder: Path) -> Manifest:
    try:
        return dict(json.loads((folder / MANIFEST).read_bytes()))
    except (OSError, ValueError, TypeError):
        return {}


def _experiments(manifest: Manifest) -> set[str]:
    return {entry["key"] for entry in manifest.get("experiments", ()) if not entry["stale"]}
