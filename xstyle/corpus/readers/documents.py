"""Find the files in a path, a folder or an archive, and open them within the limits."""

import gzip
import io
import lzma
import zipfile
import zlib
from collections.abc import Callable, Iterator, Mapping
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path, PurePosixPath

from xstyle.corpus.readers import limits
from xstyle.corpus.readers.problems import one_line
from xstyle.errors import InputError

ZIP_MARK = b"PK\x03\x04"
_GZIP_MARK = b"\x1f\x8b"
TABLE_SUFFIXES = {".csv", ".tsv", ".json", ".jsonl", ".ndjson", ".js", ".xlsx", ".parquet"}
_READABLE_SUFFIXES = {*TABLE_SUFFIXES, ".txt", ".zip"}
# A Twitter archive keeps the author and the ends of long posts beside the posts.
COMPANIONS = ("account.js", "note-tweet.js")
# zipfile raises RuntimeError for a password, and NotImplementedError for a rare compression.
_DAMAGE = (OSError, EOFError, ValueError, RuntimeError, zipfile.BadZipFile, zlib.error)


@dataclass(frozen=True)
class Document:
    """A file on disk or in an archive, not yet read."""

    label: str  # the whole path, for errors
    path: PurePosixPath  # below the folder or archive that the user gave
    load: Callable[[], bytes]
    named: bool = False  # the user gave this very file
    neighbours: Mapping[str, "Document"] = field(default_factory=dict, repr=False)

    @property
    def name(self) -> str:
        return _without_gz(self.path.name)

    @property
    def suffix(self) -> str:
        return PurePosixPath(self.name).suffix.lower()

    @property
    def stem(self) -> str:
        return PurePosixPath(self.name).stem

    @property
    def is_readable(self) -> bool:
        """Whether it may hold posts, unlike the pictures and pages that fill an export."""
        return self.named or self.suffix in _READABLE_SUFFIXES

    def read(self) -> bytes:
        """The content, with any gzip undone."""
        with _explained(self.label):
            data = self.load()
            if not data.startswith(_GZIP_MARK):
                return data
            with gzip.GzipFile(fileobj=io.BytesIO(data)) as file:
                # Seeking unpacks without keeping, so an oversized file costs no memory.
                require_size(self.label, file.seek(limits.FILE_BYTES + 1))
                file.seek(0)
                return file.read()


def require_size(label: str, size: int) -> None:
    if size > limits.FILE_BYTES:
        raise InputError(
            f"{label} holds more than the limit of {limits.FILE_BYTES:,} bytes for one file, "
            "once unpacked: split it into several files"
        )


@contextmanager
def documents_in(path: Path) -> Iterator[list[Document]]:
    """Every file that a path stands for, sorted. Archives stay open inside the block."""
    with ExitStack() as archives:
        with _explained(str(path)):
            found = list(_on_disk(path, archives))
        yield found


def _on_disk(root: Path, archives: ExitStack) -> Iterator[Document]:
    if not root.exists():
        raise InputError(f"{root} does not exist: give a file, a folder or a built-in corpus")
    named = not root.is_dir()
    for path in [root] if named else sorted(root.rglob("*"), key=lambda path: path.parts):
        relative = PurePosixPath(path.name if named else path.relative_to(root).as_posix())
        if not named and (_is_hidden(relative) or not path.is_file()):
            continue
        could_be_archive = path.suffix.lower() == ".zip" or (named and path.is_file())
        if could_be_archive and _starts_as_zip(path):
            with _explained(str(path)):
                archive = archives.enter_context(zipfile.ZipFile(path))
            if "xl/workbook.xml" not in archive.namelist():
                yield from _in_archive(archive, str(path), relative, archives, depth=1)
                continue
        beside = [path.with_name(name) for name in COMPANIONS if path.suffix.lower() == ".js"]
        neighbours = {
            other.name: Document(str(other), relative.with_name(other.name), partial(_load, other))
            for other in beside
            if other.is_file()
        }
        yield Document(str(path), relative, partial(_load, path), named, neighbours)


def _in_archive(
    archive: zipfile.ZipFile, label: str, below: PurePosixPath, archives: ExitStack, depth: int
) -> Iterator[Document]:
    if depth > limits.ARCHIVE_DEPTH:
        raise InputError(
            f"{label} nests archives more than {limits.ARCHIVE_DEPTH} deep: unpack it first"
        )
    members = {_member_path(info): info for info in archive.infolist() if not info.is_dir()}
    folders: dict[PurePosixPath, dict[str, Document]] = {}
    documents, unpacked = [], 0
    for path, info in sorted(members.items(), key=lambda item: item[0].parts):
        if _is_hidden(path):
            continue
        inner, neighbours = f"{label}/{path}", folders.setdefault(path.parent, {})
        load = partial(_load_member, archive, info, inner)
        document = Document(inner, below / path, load, neighbours=neighbours)
        if path.name in COMPANIONS:
            neighbours[path.name] = document
        unpacked += info.file_size * document.is_readable
        documents.append(document)
    # An inner archive gets a share of the limit, so that nesting cannot multiply it by much.
    if unpacked > limits.ARCHIVE_BYTES // 8 ** (depth - 1):
        raise InputError(
            f"{label} unpacks to {unpacked:,} bytes, past the limit for one archive: "
            "unpack it, and give the files that hold posts"
        )
    for document in documents:
        if document.suffix == ".zip":
            with _explained(document.label):
                nested = archives.enter_context(zipfile.ZipFile(io.BytesIO(document.read())))
            yield from _in_archive(nested, document.label, document.path, archives, depth + 1)
        else:
            yield document


def _member_path(info: zipfile.ZipInfo) -> PurePosixPath:
    """Members are read in memory and never extracted, so their names reach no disk."""
    name = info.filename.replace("\\", "/")
    return PurePosixPath(*(part for part in name.split("/") if part not in ("", "..")))


def _load(path: Path) -> bytes:
    if path.is_file():
        require_size(str(path), path.stat().st_size)
        return path.read_bytes()
    with path.open("rb") as pipe:  # its size is known only at its end
        data = pipe.read(limits.FILE_BYTES + 1)
    require_size(str(path), len(data))
    return data


def _load_member(archive: zipfile.ZipFile, info: zipfile.ZipInfo, label: str) -> bytes:
    require_size(label, info.file_size)
    with archive.open(info) as member:
        return member.read(info.file_size + 1)


def _starts_as_zip(path: Path) -> bool:
    with path.open("rb") as file:
        return file.read(4) == ZIP_MARK


def _is_hidden(path: PurePosixPath) -> bool:
    return any(part.startswith((".", "~$", "__MACOSX")) for part in path.parts)


def _without_gz(name: str) -> str:
    return name[:-3] if name.lower().endswith(".gz") else name


@contextmanager
def _explained(label: str) -> Iterator[None]:
    try:
        yield
    except InputError:
        raise
    except (*_DAMAGE, lzma.LZMAError) as error:
        raise InputError(
            f"{label} cannot be opened ({one_line(error)}): "
            "check that it is whole, readable and has no password"
        ) from error
