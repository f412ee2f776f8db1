"""Copies of a run for others: one archive, or its scores as a reference."""

import io
import shutil
import tempfile
import zipfile
from collections.abc import Mapping
from pathlib import Path

from xstyle.corpus.planted import PLANTED
from xstyle.corpus.public import PUBLIC_NAMES
from xstyle.errors import InputError
from xstyle.files import encode, write_atomically, write_json
from xstyle.runs.folder import (
    CONTENTS,
    HISTORY,
    MANIFEST,
    NAMING_SETTINGS,
    REPORT,
    RESULTS,
    RESULTS_FORMAT,
    Manifest,
    RunFolder,
)
from xstyle.runs.handouts import handout_files
from xstyle.runs.progress import say
from xstyle.runs.report import render_report
from xstyle.runs.run import Run
from xstyle.runs.verdict import FILES as VERDICT_FILES

# A list of what is safe, not of what is not, so that a new kind of file stays out by default.
_WITHOUT_TEXT = (MANIFEST, RESULTS, HISTORY, "scores", "curves")
_WITHHELD = "withheld"


def pack(
    run: Path | str, out: Path | str | None = None, *, text: bool = True, posts: bool = False
) -> Path:
    """Zip a run. With `posts`, or if its corpus is generated, every notebook opens on it.

    Without `text`, it holds no post, vocabulary, weights or executed notebook, and no name of an
    author or of a corpus's file, which is often an account's number.
    """
    folder = RunFolder(run)
    if posts and not text:
        raise InputError("--no-text leaves out the posts that --with-posts adds: choose one")
    if text:
        more = _for_a_class(Run(folder), asked=posts)
        return _archive(folder, folder.path.resolve().name, out, text, more)
    manifest, name = _without_accounts(folder.manifest), folder.path.resolve().name
    data = manifest["data"]
    is_built_in = data["name"].replace("_", "-") in (*PUBLIC_NAMES, *PLANTED)
    if not is_built_in:
        data["name"], name = "private corpus", f"run-{data['checksum'][:8]}"
    with tempfile.TemporaryDirectory(prefix="xstyle-") as scratch:
        for path in _files(folder.path, _WITHOUT_TEXT):
            copy = scratch / path.relative_to(folder.path)
            copy.parent.mkdir(parents=True, exist_ok=True)
            shutil.copyfile(path, copy)
        write_json(Path(scratch, MANIFEST), manifest)
        return _archive(RunFolder(scratch), name, out, text, {})


def accept(run: Path | str, out: Path | str | None = None, *, add: bool = False) -> Path:
    """Copy a finished run's scores and manifest, which hold no text, to `runs/reference/NAME`.

    With `add`, the reference keeps its rows of the systems that this run lacks.
    """
    folder = RunFolder(run)
    manifest = folder.manifest
    if manifest["status"] != "complete":
        raise InputError(f"{run} is {manifest['status']}: run its command to the end first")
    if leaked := manifest["data"].get("leaked"):
        raise InputError(f"{run} trained on {leaked:,} of its test posts: mend the splits first")
    target = Path(out or Path("runs", "reference", manifest["data"]["name"]))
    if target.is_file() or any((target / name).exists() for name in ("models", "outputs")):
        raise InputError(f"{target} is not a reference: choose another folder with --out")
    rows, manifest = folder.rows(), _without_accounts(manifest)
    if add and (target / MANIFEST).exists():
        earlier, systems = RunFolder(target), {row["system"] for row in rows}
        if earlier.manifest["identity"] != manifest["identity"]:
            raise InputError(f"{target} has another corpus or other settings: leave out --add")
        rows += [row for row in earlier.rows() if row["system"] not in systems]
        kept = [entry for entry in earlier.current() if entry["system"] not in systems]
        manifest["experiments"] = [
            entry for entry in folder.current() if entry["system"] in systems
        ] + kept
        manifest["seeds"] = list(dict.fromkeys([*manifest["seeds"], *earlier.manifest["seeds"]]))
    write_json(target / RESULTS, {"format": RESULTS_FORMAT, "rows": rows})
    write_json(target / MANIFEST, manifest)
    return target


def _for_a_class(run: Run, asked: bool) -> dict[str, bytes]:
    if not (asked or run.manifest["data"]["generated"]):
        return {}
    try:
        return handout_files(run)
    except InputError:
        if asked:
            raise
        say("This xstyle cannot generate the run's posts again, so the archive is no handout.")
        return {}


def _archive(
    folder: RunFolder, name: str, out: Path | str | None, text: bool, more: Mapping[str, bytes]
) -> Path:
    opened = Run(folder)
    target = Path(out or f"{name}{'' if text else '-no-text'}.zip")
    if target.exists() and not (target.is_file() and zipfile.is_zipfile(target)):
        raise InputError(f"{target} exists and is no archive: give --out a name ending in .zip")
    made = {**more, REPORT: encode(render_report(opened, examples=text))}
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w", zipfile.ZIP_DEFLATED, strict_timestamps=False) as archive:
        for path in _files(folder.path, (*CONTENTS, *VERDICT_FILES)):
            if (inner := path.relative_to(folder.path).as_posix()) not in made:
                archive.write(path, f"{name}/{inner}")
        for inner, data in made.items():
            archive.writestr(f"{name}/{inner}", data)
    write_atomically(target, buffer.getvalue())
    return target


def _without_accounts(manifest: Manifest) -> Manifest:
    """Blank the reading options that can name a person."""
    for settings in (manifest["settings"], manifest["identity"]["overrides"]):
        settings.update({name: _WITHHELD for name in NAMING_SETTINGS if settings.get(name)})
    return manifest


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
