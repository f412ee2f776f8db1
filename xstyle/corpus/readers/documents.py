"""Find the files in a path, a folder or an archive, and read them as bytes or as text.

Archives are read in memory and never extracted. This module also defines the readers' two
errors, and their size limits, each of which lies well above any real export.

A tar archive is read only if the user names it, or if it has the name that Mastodon gives one.
"""

import gzip
import io
import lzma
import re
import reprlib
import tarfile
import zipfile
import zlib
from collections.abc import Callable, Iterator, Mapping
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path, PurePosixPath
from typing import Any

import chardet

from xstyle.errors import InputError

FILE_BYTES = 2**30  # one file, after unpacking; an archive's pictures and videos never count
ARCHIVE_BYTES = 4 * 2**30  # all the readable files of one archive together, after unpacking
ARCHIVE_DEPTH = 3  # archives inside archives
POST_BYTES = 1_000_000  # as UTF-8
JSON_DEPTH = 100
SHEET_ROWS = 2**20  # as in Excel

ZIP_MARK = b"PK\x03\x04"
_GZIP_MARK = b"\x1f\x8b"
TABLE_SUFFIXES = {".csv", ".tsv", ".json", ".jsonl", ".ndjson", ".js", ".xlsx", ".parquet"}
_READABLE_SUFFIXES = {*TABLE_SUFFIXES, ".txt", ".zip", ".car"}
_MASTODON_TAR = re.compile(r"archive-\d{14}-\w+\.tar\.gz")
# zipfile raises RuntimeError for a password, and NotImplementedError for a rare compression.
_DAMAGE = (OSError, EOFError, ValueError, RuntimeError, zipfile.BadZipFile, zlib.error)

_UNICODE = ("ascii", "utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32")
# What Windows and Excel save. Further Latin encodings would be mistaken for the first.
_WINDOWS = ("cp1252", "gb18030", "big5", "cp1251", "cp932", "cp949")
# Byte sequences that show a line to be UTF-8: curly quotes and dashes, emoji, or a run of letters.
_UTF8_SIGNS = rb"\xe2\x80|\xf0\x9f|(?:[\xe3-\xed][\x80-\xbf]{2}){3}|(?:[\xce-\xd1][\x80-\xbf]){5}"
_MORE_UTF8_SIGNS = {
    "cp1252": rb"|\xc3[\x9f-\xbf]",  # an accent, which in GB18030 would be a common word
    "utf-16": rb"|[a-z]{2}(?:,? [A-Za-z']+){3}",  # words with no zeros between their letters
}
_UTF16_LINE_END = re.compile(rb"\n\0(?!\0)")  # as Windows PowerShell's >> adds to any file

_SHORT = reprlib.Repr()
_SHORT.maxstring = _SHORT.maxother = 60

_Member = tuple[str, int, Callable[[], Any]]  # of an archive: its name, its size and its opener


class NotPosts(InputError):
    """A file holds something else. That is an error only where the user named the file."""

    def __init__(self, label: str, cause: str, cure: str) -> None:
        super().__init__(label, cause, cure)  # all three, so that it can be pickled
        self.cause = cause

    def __str__(self) -> str:
        return "{} {}: {}".format(*self.args)


class BrokenRecord(ValueError):
    """One record cannot be read. The caller adds its file and line to the report."""

    def __init__(self, cause: str, cure: str = "mend it") -> None:
        super().__init__(cause)
        self.cure = cure


@dataclass(frozen=True)
class Document:
    """A file on disk or in an archive, not yet read."""

    label: str  # the whole path, for errors
    path: PurePosixPath  # below the folder or archive that the user gave
    load: Callable[[], bytes]
    named: bool = False  # the user gave this very file
    neighbours: Mapping[str, "Document"] = field(default_factory=dict, repr=False)
    location: str = ""  # the absolute path, with slashes, in which an archive is like a folder

    @property
    def name(self) -> str:
        return _without_gz(self.path.name)

    @property
    def suffix(self) -> str:
        return PurePosixPath(self.name).suffix.lower()

    @property
    def stem(self) -> str:
        return PurePosixPath(self.name).stem

    def read(self) -> bytes:
        """The content, with any gzip undone."""
        with _explained(self.label):
            data = self.load()
            if not data.startswith(_GZIP_MARK):
                return data
            with gzip.GzipFile(fileobj=io.BytesIO(data)) as file:
                # Seeking unpacks without keeping, so an oversized file costs no memory.
                require_size(self.label, file.seek(FILE_BYTES + 1))
                file.seek(0)
                return file.read()


class FileRules:
    """How a file is treated before it is opened. `exports.RULES` adds what the exports need."""

    def is_excluded(self, location: str) -> bool:
        """Whether the file must not be opened, not even as an archive."""
        return False

    def may_hold_posts(self, document: Document) -> bool:
        """False for the pictures and web pages that fill an export."""
        return document.named or document.suffix in _READABLE_SUFFIXES

    def needs_neighbours(self, document: Document) -> bool:
        return False

    def is_neighbour(self, name: str) -> bool:
        """Whether a file of this name adds to the posts beside it, as by naming their author."""
        return False


@dataclass(frozen=True)
class TextFile:
    """A file's text, decoded piece by piece, with every kind of line end read as `\\n`."""

    data: bytes
    encoding: str
    guessed: bool = False

    def start(self, characters: int = -1) -> str:
        """The first characters, or by default all."""
        return self._open().read(characters).lstrip("\ufeff")

    def lines(self) -> Iterator[tuple[int, str]]:
        """Each line with its number, and without its line end."""
        for number, line in enumerate(self._open(), 1):
            # Files joined end to end hold several byte-order marks.
            yield number, line.removesuffix("\n").lstrip("\ufeff")

    def _open(self) -> io.TextIOWrapper:
        return io.TextIOWrapper(io.BytesIO(self.data), self.encoding)


@contextmanager
def documents_in(path: Path, rules: FileRules | None = None) -> Iterator[list[Document]]:
    """Every file that a path stands for, sorted. Archives stay open inside the block."""
    with ExitStack() as archives:
        with _explained(str(path)):
            found = list(_on_disk(path, archives, rules or FileRules()))
        yield found


def disk_document(path: Path, root: Path) -> Document:
    """A file, which need not exist yet, as it is found from the path that the user gave."""
    if path == root:
        below, location = PurePosixPath(path.name), path.parent.resolve() / path.name
    else:
        below = PurePosixPath(path.relative_to(root).as_posix())
        location = root.resolve() / below
    return Document(str(path), below, partial(_load, path), path == root, {}, location.as_posix())


def is_hidden(path: PurePosixPath) -> bool:
    return any(part.startswith((".", "~$", "__MACOSX")) for part in path.parts)


def require_size(label: str, size: int) -> None:
    if size > FILE_BYTES:
        raise InputError(
            f"{label} holds more than the limit of {FILE_BYTES:,} bytes for one file, "
            "once unpacked: split it into several files"
        )


def open_text(label: str, data: bytes, encoding: str = "") -> TextFile:
    """Decode a file: Unicode as it is, and anything else as `encoding` or as chardet finds best."""
    try:
        found = chardet.detect(
            data,
            include_encodings=[*_UNICODE, *([encoding] if encoding else _WINDOWS)],
            no_match_encoding=encoding or "utf-8",
            max_bytes=len(data) + 1,
            compat_names=False,
        )["encoding"]
    except ValueError:
        raise InputError(f"unknown encoding {encoding!r}: try big5, cp932 or cp1251") from None
    if encoding and found not in _UNICODE:
        found = encoding  # chardet would answer with a related, larger encoding
    if not found:
        raise NotPosts(label, "is not text in a known encoding", _encoding_cure())
    _require_one_encoding(label, data, found)
    return TextFile(data, found, guessed=not (encoding or found in _UNICODE or data.isascii()))


def flag(name: str, value: str = "") -> str:
    """Name a reading option both as `xstyle data` and as the other commands take it."""
    option = f"--{name.replace('_', '-')} {value}".strip()
    return f"{option} (or --set data.{name}={value or 'true'})"


def quoted(value: Any) -> str:
    """A user's value, short and on one line."""
    return _SHORT.repr(value)


def kind_of(value: Any) -> str:
    """What a JSON value is, without its content, which may be private."""
    kinds: dict[type, str] = {dict: "an object", list: "a list", str: "text", bytes: "binary data"}
    return kinds.get(type(value)) or quoted(value)


def one_line(error: BaseException) -> str:
    return " ".join(str(error).split())[:120] or type(error).__name__


def _on_disk(root: Path, archives: ExitStack, rules: FileRules) -> Iterator[Document]:
    if not root.exists():
        raise InputError(f"{root} does not exist: give a file, a folder or a built-in corpus")
    paths = sorted(root.rglob("*"), key=lambda path: path.parts) if root.is_dir() else [root]
    neighbours: dict[Path, dict[str, Document]] = {}
    for path in paths:
        document = disk_document(path, root)
        if not document.named and (is_hidden(document.path) or not path.is_file()):
            continue
        if not rules.is_excluded(document.location) and (
            members := _members(path, document, archives)
        ):
            yield from _in_archive(document, members, archives, rules, depth=1)
        elif rules.needs_neighbours(document):
            if path.parent not in neighbours:
                beside = sorted(filter(Path.is_file, path.parent.iterdir()))
                neighbours[path.parent] = {
                    other.name: disk_document(other, path.parent)
                    for other in beside
                    if rules.is_neighbour(other.name)
                }
            yield replace(document, neighbours=neighbours[path.parent])
        else:
            yield document


def _members(path: Path, document: Document, archives: ExitStack) -> list[_Member] | None:
    """The files in an archive on disk, or None if it is no archive."""
    is_tar = document.suffix in (".tar", ".tgz")
    with _explained(document.label):
        if (is_tar and document.named) or _MASTODON_TAR.fullmatch(path.name):
            tar = archives.enter_context(tarfile.open(path))  # noqa: SIM115
            files = filter(tarfile.TarInfo.isfile, tar)
            return [(info.name, info.size, partial(tar.extractfile, info)) for info in files]
        could_be_zip = path.suffix.lower() == ".zip" or (document.named and path.is_file())
        if could_be_zip and _starts_as_zip(path):
            archive = archives.enter_context(zipfile.ZipFile(path))
            return None if "xl/workbook.xml" in archive.namelist() else _zipped(archive)
    return None


def _zipped(archive: zipfile.ZipFile) -> list[_Member]:
    files = (info for info in archive.infolist() if not info.is_dir())
    return [(info.filename, info.file_size, partial(archive.open, info)) for info in files]


def _in_archive(
    archive: Document, members: list[_Member], archives: ExitStack, rules: FileRules, depth: int
) -> Iterator[Document]:
    if depth > ARCHIVE_DEPTH:
        raise InputError(
            f"{archive.label} nests archives more than {ARCHIVE_DEPTH} deep: unpack it first"
        )
    by_path = {_member_path(member[0]): member for member in members}
    folders: dict[PurePosixPath, dict[str, Document]] = {}
    documents, unpacked = [], 0
    for path in sorted(by_path, key=lambda path: path.parts):
        if is_hidden(path):
            continue
        label, neighbours = f"{archive.label}/{path}", folders.setdefault(path.parent, {})
        load, location = partial(_load_member, by_path[path], label), f"{archive.location}/{path}"
        document = Document(label, archive.path / path, load, False, neighbours, location)
        if rules.is_neighbour(path.name):
            neighbours[path.name] = document
        if rules.may_hold_posts(document) and not rules.is_excluded(location):
            unpacked += by_path[path][1]
        documents.append(document)
    # An inner archive gets a share of the limit, so that nesting cannot multiply it by much.
    if unpacked > ARCHIVE_BYTES // 8 ** (depth - 1):
        raise InputError(
            f"{archive.label} unpacks to {unpacked:,} bytes, past the limit for one archive: "
            "unpack it, and give the files that hold posts"
        )
    for document in documents:
        if document.suffix == ".zip" and not rules.is_excluded(document.location):
            with _explained(document.label):
                nested = archives.enter_context(zipfile.ZipFile(io.BytesIO(document.read())))
            yield from _in_archive(document, _zipped(nested), archives, rules, depth + 1)
        else:
            yield document


def _member_path(name: str) -> PurePosixPath:
    """Members are read in memory and never extracted, so their names reach no disk."""
    parts = name.replace("\\", "/").split("/")
    return PurePosixPath(*(part for part in parts if part not in ("", "..")))


def _load(path: Path) -> bytes:
    if path.is_file():
        require_size(str(path), path.stat().st_size)
        return path.read_bytes()
    with path.open("rb") as pipe:  # its size is known only at its end
        data = pipe.read(FILE_BYTES + 1)
    require_size(str(path), len(data))
    return data


def _load_member(member: _Member, label: str) -> bytes:
    _, size, open_file = member
    require_size(label, size)
    with open_file() as file:
        return file.read(size + 1)


def _starts_as_zip(path: Path) -> bool:
    with path.open("rb") as file:
        return file.read(4) == ZIP_MARK


def _without_gz(name: str) -> str:
    return name[:-3] if name.lower().endswith(".gz") else name


@contextmanager
def _explained(label: str) -> Iterator[None]:
    try:
        yield
    except InputError:
        raise
    except (*_DAMAGE, lzma.LZMAError, tarfile.TarError) as error:
        raise InputError(
            f"{label} cannot be opened ({one_line(error)}): "
            "check that it is whole, readable and has no password"
        ) from error


def _require_one_encoding(label: str, data: bytes, encoding: str) -> None:
    """Refuse a file that is damaged, or was joined from files in two encodings.

    chardet names one encoding for a joined file too, and half its posts would then be garbled.
    """
    if line := _line_in_other_encoding(data, encoding):
        raise InputError(
            f"{label} mixes UTF-8 with another encoding (see line {line}): "
            "give its parts as separate files, or save each as UTF-8 before joining them"
        )
    try:
        data.decode(encoding)
    except UnicodeDecodeError as error:
        line = data[: error.start].decode(encoding, "replace").count("\n") + 1
        raise InputError(
            f"{label}, line {line} has bytes that are not {encoding.upper()}: "
            f"mend it, or {_encoding_cure()}"
        ) from None


def _line_in_other_encoding(data: bytes, encoding: str) -> int | None:
    if encoding in ("ascii", "utf-8", "utf-8-sig"):
        end = _UTF16_LINE_END.search(data)
        return data.count(b"\n", 0, end.end()) if end else None
    family = "utf-16" if encoding.startswith("utf") else encoding
    sign = re.compile(_UTF8_SIGNS + _MORE_UTF8_SIGNS.get(family, b""))
    for number, line in enumerate(data.splitlines(), 1):
        if sign.search(line) and line.decode(errors="ignore").encode() == line:
            return number
    return None


def _encoding_cure() -> str:
    return f"save it as UTF-8, or pass {flag('encoding', 'NAME')}"
