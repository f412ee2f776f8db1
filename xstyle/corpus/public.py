"""Files of a GitHub repository at one commit: downloaded once, and checked before each use.

The public corpora: where each comes from, whom to credit, and on what terms.

Real corpora by name, built on first use from pinned public sources.
"""

import hashlib
import importlib
import os
import re
import sys
import tarfile
import zlib
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from urllib.parse import quote

from xstyle.cache import cache_root, cached_folder, stage_key
from xstyle.errors import InputError, unknown_name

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


@dataclass(frozen=True, kw_only=True)
class Entry:
    builder: str  # a function in builders.py, from the sources' files to the corpus's
    sources: tuple[Source, ...]
    credit: str
    terms: str
    packages: tuple[str, ...] = ()  # whose versions can change what is built


def _paths(folder: str, stems: str, suffixes: str) -> tuple[str, ...]:
    return tuple(f"{folder}/{stem}.{end}" for stem in stems.split() for end in suffixes.split())


# The same bytes as Li et al.'s splits, beside all four references.
_DUAL_RL = Source(
    "luofuli/DualRL",
    "f412d903de683cf00ca471a1e413f916911a811c",
    "39a9bbf98a8c25c2bd12ea1bbc0452a0c73a36f159af0ec46f807f84f85bc9ec",
    paths=_paths("data/yelp", "train dev test", "0 1")
    + _paths("references/yelp", "reference0 reference1 reference2 reference3", "0 1"),
)
_STYLE_TRANSFORMER = Source(
    "fastnlp/style-transformer",
    "5105cb58da8d121d1177d5a5ea38f7402df2b02b",
    "a2c0fa865436b22b86bbdd0aae8c34728c21a40060093194d46aeccef88b47ec",
    paths=_paths("data/imdb", "train dev test", "neg pos"),
)
_STYLED_CAPTIONS = Source(
    "lijuncen/Sentiment-and-Style-Transfer",
    "14a48fa3f49a5d0020083830901037a4640deab4",
    "4a5c3eace7884531332c029ff82f9aa28f7d707b7d75a97a9fbc4a94d074cf02",
    paths=_paths("data/imagecaption", "sentiment.train sentiment.dev reference", "0 1"),
)
_FACTUAL_CAPTIONS = Source(
    "zacharie12/Hypernet-image-captioning",
    "ddb1353de7cb9149359933d092a0d7825443fad8",
    "00e5403b663beca5f5be179d3cebd9a07c395f8013651fc782eb769dfbd807d7",
    paths=("data/factual_train.txt",),
)
_SENATE_FACEBOOK = Source(
    "pablobarbera/ECPR-SC105",
    "b31ff8f343f7b84b687111c10e05a5bb11c0ccff",
    "78814023d9e99a1d61f399d21cc39789d9284abb97195170a851275f35ee7f0a",
    pattern=r"data/facebook(-senate)?/[^/]+\.txt",
)
_SENATE_TWITTER = Source(
    "reef87/capstone_senate_tweet_analysis",
    "6933a4c03d79e311fbe1458e72a755f20af10c74",
    "6a2b45215e652c870e6fa8f2871bba4cefeb314e95db260eafd8e06c930ebc63",
    pattern=r"tweets/[^/]+\.csv",
)
_POETRY = Source(
    "chinese-poetry/chinese-poetry",
    "99ebbef7e1345c0985c44b9fd96a3f9e776f117b",
    "263988c8a8f351fc86c6554613033d79557dcbf8b76d3f6146c0b157dc068fb1",
    pattern=r"(全唐诗/poet|宋词/ci)\.song\.\d+\.json",
)
_WEIBO = Source(
    "azanghai/weibo-crawler",
    "8afda5f03bf7387e8c5015f2b66e6caf05128b4a",
    "93247e642a130965baa6fb18cb5e1ae41533109e9f7503e07e5333e8e4ca555b",
    pattern=r"weibo/[^/]+/\d+\.csv",
)
_DOUBAN = Source(
    "bbublm/Douban-Movie-Review-Dataset",
    "83ce1656fc1ad7e61479d40178f7cd05f06a884b",
    "ce773a4283d2d75e624dfbdb02a0ac45b493d7096b507998bc044003ffadba24",
    pattern=r"(data(_new)?/[^/]+/(origin|sorted)|data_all)/[^/]+\.csv",
)

CATALOGUE = {
    "yelp": Entry(
        builder="build_sentiment",
        sources=(_DUAL_RL,),
        credit="Shen et al. 2017 (corpus), Li et al. 2018 (splits, first references) and "
        "Luo et al. 2019 (further references).",
        terms="Li et al.'s data is CC BY-SA 4.0 and Luo et al.'s repository MIT; "
        "the reviews are under Yelp's terms of use.",
    ),
    "senate": Entry(
        builder="build_senate",
        sources=(_SENATE_FACEBOOK, _SENATE_TWITTER),
        credit="Pablo Barberá's ECPR Summer School materials, 2017 (Facebook) and "
        "GitHub user reef87 (Twitter).",
        terms="neither source states a licence; the texts are public posts by US senators "
        "and their offices.",
        packages=("scikit-learn",),
    ),
    "song": Entry(
        builder="build_song",
        sources=(_POETRY,),
        credit="JackeyGao and the chinese-poetry contributors.",
        terms="MIT licence; the poems are in the public domain.",
        packages=("OpenCC",),
    ),
    "weibo-douban": Entry(
        builder="build_weibo_douban",
        sources=(_WEIBO, _DOUBAN),
        credit="GitHub users azanghai (Weibo, collected with dataabc's weibo-crawler) and "
        "bbublm (Douban).",
        terms="the texts belong to their writers; use them for non-commercial research and "
        "study only, and do not redistribute them.",
    ),
    "captions": Entry(
        builder="build_captions",
        sources=(_STYLED_CAPTIONS, _FACTUAL_CAPTIONS),
        credit="Gan et al. 2017 (humorous and romantic captions), Young et al. 2014 "
        "(Flickr30k's factual captions) and Li et al. 2018 (splits).",
        terms="Li et al.'s data is CC BY-SA 4.0; the copy of the factual captions states no "
        "licence, and Flickr30k has its own terms of use.",
    ),
    "imdb": Entry(
        builder="build_sentiment",
        sources=(_STYLE_TRANSFORMER,),
        credit="Maas et al. 2011 (reviews and labels) and Dai et al. 2019 (sentences, splits).",
        terms="the source states no licence; the reviews are under IMDb's terms of use.",
    ),
}


__all__ = ["PUBLIC_NAMES", "fetch_public", "public_credit"]

PUBLIC_NAMES = tuple(CATALOGUE)


def fetch_public(name: str) -> Path:
    """The folder that holds a public corpus. Only the first call downloads and builds it."""
    credit = public_credit(name)
    entry = CATALOGUE[name]
    module, function = "xstyle.corpus.builders", entry.builder

    def build(folder: Path) -> None:
        print(credit, file=sys.stderr)
        sources = [read_source(source) for source in entry.sources]
        print(f"Building {name}, once only.", file=sys.stderr)
        for file, data in getattr(importlib.import_module(module), function)(*sources).items():
            (folder / file).write_bytes(data)

    inputs = {"name": name, "checksums": [source.checksum for source in entry.sources]}
    return cached_folder("public", stage_key(inputs, [module], entry.packages), build)


def public_credit(name: str) -> str:
    """Whom to credit for a public corpus, and the terms of its use."""
    if name not in CATALOGUE:
        raise unknown_name("public corpus", name, PUBLIC_NAMES)
    return f"{name}. Credit: {CATALOGUE[name].credit} Terms: {CATALOGUE[name].terms}"
