"""Writing files safely: atomically, and never over a file of the user's.

`write_files` is for places that the user chose. It lists each file's checksum in a hidden file in
the same folder, in the format of `sha256sum`. A file may be replaced while it is as xstyle wrote
it. Once it is edited, or the list is deleted, it counts as the user's.
"""

import errno
import hashlib
import itertools
import json
import os
import shutil
import uuid
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from xstyle.errors import InputError
from xstyle.terminal import say

WRITTEN = ".xstyle-written"
EARLIER = "earlier"


def write_atomically(path: Path | str, data: bytes) -> None:
    """Replace `path` in one step, so that a crash or a full disk leaves the old file whole."""
    path = Path(path)
    path.parent.mkdir(parents=True, exist_ok=True)
    draft = _draft(path)
    try:
        with draft.open("wb") as file:
            file.write(data)
            file.flush()
            os.fsync(file.fileno())
        draft.replace(path)
    finally:
        draft.unlink(missing_ok=True)


def write_json(path: Path, document: Any) -> None:
    write_atomically(path, json_bytes(document))


def json_bytes(document: Any) -> bytes:
    return encode(json.dumps(document, indent=1, ensure_ascii=False, allow_nan=False) + "\n")


def write_folder(folder: Path, files: Mapping[str, bytes]) -> None:
    """Replace a folder's files. A crash may leave it missing, but never half old and half new.

    Whatever else it holds stays.
    """
    draft, old = _draft(folder), _draft(folder)
    try:
        if folder.exists():
            shutil.copytree(folder, draft, symlinks=True)
        for name, data in files.items():
            write_atomically(draft / name, data)
        if folder.exists():
            folder.rename(old)
        draft.rename(folder)
    finally:
        shutil.rmtree(draft, ignore_errors=True)
        shutil.rmtree(old, ignore_errors=True)


def read_folder(folder: Path) -> dict[str, bytes]:
    """The files directly in a folder, but for hidden ones."""
    paths = sorted(folder.glob("[!.]*"))
    return {path.name: path.read_bytes() for path in paths if path.is_file()}


def encode(text: str) -> bytes:
    """UTF-8. Exports hold halves of emoji, which become escapes that JSON reads back."""
    return text.encode("utf-8", errors="backslashreplace")


def file_digest(path: Path) -> str:
    """A file's SHA-256, in hexadecimal."""
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def write_files(files: Mapping[Path, bytes], *, force: bool = False) -> None:
    """Write them all, or none if one would replace a file of the user's."""
    for path, data in files.items():
        if not (path.is_file() and file_digest(path) == hashlib.sha256(data).hexdigest()):
            check_replaceable(path, force=force)
    for path, data in files.items():
        try:
            _record(path, data)  # first, so that a crash leaves no file that is not listed
            write_atomically(path, data)
        except OSError as error:
            if error.errno == errno.ENOSPC:
                raise
            raise InputError(
                f"cannot write {path} ({error.strerror}): choose another place with --out"
            ) from None


def check_replaceable(path: Path, *, force: bool = False) -> None:
    """Refuse a path that holds something of the user's. Call it before any long work."""
    if path.exists() and not path.is_file():
        raise InputError(f"{path} exists and is not a file: choose another name with --out")
    if not force and path.is_file() and path.stat().st_size and not is_as_written(path):
        raise not_ours(path)


def is_as_written(path: Path) -> bool:
    return _line(path, file_digest(path)) in _listed(path.parent)


def set_aside(path: Path) -> Path:
    """Move a file that is in the way into `earlier/` beside it, under a name that is free."""
    names = (path.parent / EARLIER / f"{path.stem}-{n}{path.suffix}" for n in itertools.count(1))
    target = next(name for name in names if not name.exists())
    target.parent.mkdir(exist_ok=True)
    say(f"{path} is not as xstyle wrote it, so it is kept as {target}")
    return path.rename(target)


def not_ours(path: Path) -> InputError:
    return InputError(
        f"{path} exists, and xstyle did not write it or it was edited since: choose another place "
        "with --out, or replace it with --force"
    )


def _record(path: Path, data: bytes) -> None:
    line = _line(path, hashlib.sha256(data).hexdigest())
    if line not in _listed(path.parent):
        path.parent.mkdir(parents=True, exist_ok=True)
        with (path.parent / WRITTEN).open("ab") as file:  # commands can append side by side
            file.write(line + b"\n")


def _listed(folder: Path) -> list[bytes]:
    return (folder / WRITTEN).read_bytes().splitlines() if (folder / WRITTEN).is_file() else []


def _line(path: Path, digest: str) -> bytes:
    return f"{digest}  ".encode() + os.fsencode(path.name)


def _draft(path: Path) -> Path:
    return path.with_name(f".{path.name}.{uuid.uuid4().hex[:8]}.part")
