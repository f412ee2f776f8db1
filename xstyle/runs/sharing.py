"""Copies of a run for others: one archive, or its scores as a reference."""

import io
import zipfile
from pathlib import Path

from xstyle.errors import InputError
from xstyle.files import encode, write_atomically
from xstyle.runs.folder import CONTENTS, MANIFEST, REPORT, RESULTS, RunFolder
from xstyle.runs.report import render_report
from xstyle.runs.run import Run

# A list of what is safe, not of what is not, so that a new kind of file stays out by default.
_WITHOUT_TEXT = (MANIFEST, RESULTS, "scores", "curves")


def pack(run: Path | str, out: Path | str | None = None, *, text: bool = True) -> Path:
    """Zip a run. Without `text`, it holds no post, vocabulary, weights or executed notebook."""
    folder = RunFolder(run)
    opened = Run(folder)
    name = folder.path.resolve().name
    target = Path(out or f"{name}{'' if text else '-no-text'}.zip")
    if target.exists() and not (target.is_file() and zipfile.is_zipfile(target)):
        raise InputError(f"{target} exists and is no archive: give --out a name ending in .zip")
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w", zipfile.ZIP_DEFLATED, strict_timestamps=False) as archive:
        for path in _files(folder.path, CONTENTS if text else _WITHOUT_TEXT):
            if path.name != REPORT:
                archive.write(path, f"{name}/{path.relative_to(folder.path).as_posix()}")
        archive.writestr(f"{name}/{REPORT}", encode(render_report(opened, examples=text)))
    write_atomically(target, buffer.getvalue())
    return target


def accept(run: Path | str, out: Path | str | None = None) -> Path:
    """Copy a finished run's scores and manifest, which hold no text, to `runs/reference/NAME`."""
    folder = RunFolder(run)
    manifest = folder.manifest
    if manifest["status"] != "complete":
        raise InputError(f"{run} is {manifest['status']}: run its command to the end first")
    target = Path(out or Path("runs", "reference", manifest["data"]["name"]))
    if target.is_file() or any((target / name).exists() for name in ("models", "outputs")):
        raise InputError(f"{target} is not a reference: choose another folder with --out")
    for name in (RESULTS, MANIFEST):
        write_atomically(target / name, (folder.path / name).read_bytes())
    return target


def _files(folder: Path, names: tuple[str, ...]) -> list[Path]:
    """A run's own files: nothing hidden, and no link to a file elsewhere."""
    root = folder.resolve()
    paths = [path for name in names for path in (folder / name, *(folder / name).rglob("*"))]
    return sorted(
        path
        for path in paths
        if path.is_file()
        and path.resolve().is_relative_to(root)
        and not any(part.startswith(".") for part in path.relative_to(folder).parts)
    )
