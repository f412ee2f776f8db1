"""Files of a GitHub repository at one commit: downloaded once, and checked before each use."""

import hashlib
import os
import re
import tarfile
import zlib
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from urllib.parse import quote

from xstyle.cache import cache_root
from xstyle.errors import InputError

MIRROR_VARIABLE = "XSTYLE_GITHUB"
_TIMEOUT = 30  # seconds of silence

Files = Mapping[str, bytes]  # path in the repository -> content


@dataclass(frozen=True)
class Source:
    """Some of a repository's files: a few `paths`, or the many that match `pattern`."""

    repository: str
    commit: str
    checksum: str
    paths: tuple[str, ...] = ()
    pattern: str = ""

    def includes(self, path: str) -> bool:
        return path in self.paths or bool(self.pattern and re.fullmatch(self.pattern, path))

    def url(self, tail: str) -> str:
        root = os.environ.get(MIRROR_VARIABLE) or "https://github.com"
        return f"{root.rstrip('/')}/{self.repository}/{quote(tail)}"

    @property
    def archive_url(self) -> str:
        return self.url(f"archive/{self.commit}.tar.gz")

    @property
    def folder(self) -> Path:
        return cache_root() / "downloads" / f"{self.repository.split('/')[1]}-{self.commit}"

    @property
    def archive(self) -> Path:
        """Where the archive belongs, under the name that a browser gives it."""
        return self.folder.with_name(f"{self.folder.name}.tar.gz")


def read_source(source: Source) -> Files:
    """A source's files, from its archive if that is there, and else by the smaller download."""
    if source.paths and not source.archive.exists():
        place = source.folder
        for path in source.paths:
            _download(source, source.url(f"raw/{source.commit}/{path}"), place / path)
        files = {path: (place / path).read_bytes() for path in source.paths}
    else:
        place = source.archive
        _download(source, source.archive_url, place)
        files = _read_archive(source)
    if checksum(files) != source.checksum:
        raise InputError(
            f"{place} fails its checksum, so it is not {source.repository} at "
            f"{source.commit[:12]}: delete it and run again"
        )
    return dict(sorted(files.items()))


def checksum(files: Files) -> str:
    """SHA-256 of the lines `GIT-BLOB-ID PATH`, in order of path.

    It covers content alone, since GitHub does not promise that an archive keeps its bytes.
    """
    digest = hashlib.sha256()
    for path, data in sorted(files.items()):
        blob = hashlib.sha1(b"blob %d\0" % len(data) + data, usedforsecurity=False)
        digest.update(f"{blob.hexdigest()} {path}\n".encode(errors="replace"))
    return digest.hexdigest()


def _download(source: Source, url: str, path: Path) -> None:
    if path.exists():
        return
    import pooch
    import requests

    pooch.get_logger().setLevel("WARNING")
    downloader = pooch.HTTPDownloader(progressbar=True, timeout=_TIMEOUT, chunk_size=2**16)
    try:
        pooch.retrieve(url, None, fname=path.name, path=path.parent, downloader=downloader)
    except requests.RequestException as error:
        answer = error.response
        cause = "the connection failed" if answer is None else f"status {answer.status_code}"
        raise InputError(
            f"cannot download {source.repository} ({cause}): "
            f"save {source.archive_url} as {source.archive} and run again"
        ) from error


def _read_archive(source: Source) -> dict[str, bytes]:
    """Read the wanted members into memory. Nothing is unpacked to disk."""
    files = {}
    try:
        with tarfile.open(source.archive, "r:*", encoding="utf-8") as archive:
            for member in archive:
                path = member.name.partition("/")[2]
                if member.isfile() and source.includes(path):
                    content = archive.extractfile(member)
                    files[path] = content.read() if content else b""
    except (tarfile.TarError, EOFError, zlib.error, OSError) as error:
        raise InputError(
            f"{source.archive} is not a whole .tar.gz archive: delete it and run again"
        ) from error
    return files
