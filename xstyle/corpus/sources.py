"""From built-in names, paths and DataFrames to a corpus.

A corpus as one file, which the readers read back.
"""

import gzip
import hashlib
import json
import logging
import os
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal, TypeAlias

from xstyle.corpus.examples import Corpus, Post
from xstyle.corpus.planted import PLANTED, generate
from xstyle.corpus.public import PUBLIC_NAMES, fetch_public, public_credit
from xstyle.corpus.readers.cells import format_time, platform_key
from xstyle.corpus.readers.documents import disk_document, documents_in, flag, is_hidden
from xstyle.corpus.readers.exports import why_closed
from xstyle.corpus.readers.reading import are_split_files, files_to_read, read_sources
from xstyle.corpus.readers.records import FileAccount, Ledger
from xstyle.errors import InputError, unknown_name
from xstyle.files import write_files
from xstyle.settings import DataSettings

if TYPE_CHECKING:
    from pandas import DataFrame


Source: TypeAlias = "str | os.PathLike[str] | DataFrame"
Sources: TypeAlias = "Source | Sequence[Source]"
Kind: TypeAlias = Literal["posts", "sentences", "generated"]

_BENCHMARKS = ("yelp", "imdb", "captions")
_DEFAULTS = DataSettings()
_log = logging.getLogger(__name__)


def load_corpus(sources: Sources, settings: DataSettings = _DEFAULTS) -> Corpus:
    """Read one corpus from a built-in name, or from any files, folders, archives and DataFrames."""
    corpus, ledger = read_corpus(sources, settings)
    require_posts(corpus.name, ledger)
    return corpus


def read_corpus(sources: Sources, settings: DataSettings) -> tuple[Corpus, Ledger]:
    """Read a corpus, which may be empty, with the account of every record."""
    listed = _listed(sources)
    if is_generated(listed):
        if len(listed) > 1:
            raise InputError("a planted corpus is generated, not real: give it by itself")
        corpus = generate(PLANTED[str(listed[0])], settings)
        size = len(corpus.posts)
        files = [FileAccount(corpus.name, "generated", size, size)]
        return corpus, Ledger(corpus.posts, corpus.cross_posts, files)
    ledger = read_sources([_located(source) for source in listed], settings)
    credits = [public_credit(name) for name in PUBLIC_NAMES if name in map(_name, listed)]
    name, notices = corpus_name(listed), (*credits, *ledger.notices)
    return Corpus(name, ledger.posts, ledger.cross_posts, ledger.generated, None, notices), ledger


def require_posts(name: str, ledger: Ledger) -> None:
    if not ledger.posts:
        reasons = sorted({reason for file in ledger.files for reason in file.dropped})
        cause = f"every record was dropped: {', '.join(reasons)}" if reasons else "no records"
        cure = f"pass {flag('keep_private')}, or " if ledger.private else ""
        raise InputError(
            f"{name} has no posts ({cause}): {cure}give a file with the author's own words"
        )


def is_generated(sources: Sources) -> bool:
    return any(_name(source) in PLANTED for source in _listed(sources))


def corpus_kind(sources: Sources) -> Kind:
    """What presets need to know before reading: sentence benchmarks come as split files."""
    if is_generated(sources):
        return "generated"
    return "sentences" if all(map(_is_benchmark, _listed(sources))) else "posts"


def _is_benchmark(source: Source) -> bool:
    if _name(source) in PUBLIC_NAMES:
        return _name(source) in _BENCHMARKS
    if isinstance(source, str | os.PathLike):
        # Reading will explain any fault.
        path = Path(source).expanduser()
        with suppress(InputError), documents_in(path, why_closed) as documents:
            return are_split_files(files_to_read(documents))
    return False


def corpus_name(sources: Sources) -> str:
    """A short name, fit for a folder."""
    names = []
    for source in _listed(sources):
        if not isinstance(source, str | os.PathLike):
            names.append("dataframe")
            continue
        path = Path(os.path.abspath(source))  # noqa: PTH100 (a link keeps its own name)
        names.append(path.name.lstrip(".").split(".")[0] or "corpus")
    names = list(dict.fromkeys(names))
    return "+".join(names) if len(names) <= 3 else f"{names[0]}+{len(names) - 1}-more"


def source_fingerprint(sources: Sources, settings: DataSettings = _DEFAULTS) -> str:
    """Hash all that reading would look at, without parsing it. A file's name can be its author."""
    digest = hashlib.sha256()
    for source in _with_accounts(sources, settings):
        if _name(source) in PLANTED:
            digest.update(str(source).encode())
        elif isinstance(located := _located(source), Path):
            with documents_in(located, why_closed) as documents:
                for document in files_to_read(documents):
                    for part in (document, *document.neighbours.values()):
                        digest.update(os.fsencode(part.name) + b"\0")
                        digest.update(hashlib.sha256(part.load()).digest())
        else:
            digest.update(located.to_csv().encode("utf-8", "backslashreplace"))
    return digest.hexdigest()[:16]


def is_input(path: Path, sources: Sources, settings: DataSettings) -> bool:
    """Whether reading the sources reads this file, or would once it was written."""
    real = [source for source in _with_accounts(sources, settings) if _name(source) not in PLANTED]
    roots = [root for root in map(_located, real) if isinstance(root, Path)]
    return any(_is_same(path, root) or (root.is_dir() and _is_read(path, root)) for root in roots)


def _is_read(path: Path, folder: Path) -> bool:
    names = {path.parent.resolve() / path.name, path.resolve()}  # a link, and its target
    inside = [
        folder / name.relative_to(parent)
        for name in names
        for parent in name.parents
        if _is_same(parent, folder)
    ]
    links = filter(Path.is_symlink, folder.rglob("*"))
    inside += [link for link in links if Path(os.path.realpath(link)) in names]
    added = [disk_document(file, folder) for file in inside]
    with documents_in(folder, why_closed) as documents:
        read = files_to_read([*documents, *(one for one in added if not is_hidden(one.path))])
    return any(one in added or _is_same(path, folder / one.path) for one in read)


def _is_same(one: Path, other: Path) -> bool:
    try:
        return one.samefile(other)
    except OSError:
        return False


def _with_accounts(sources: Sources, settings: DataSettings) -> list[Any]:
    accounts = [Path(settings.accounts).expanduser().absolute()] if settings.accounts else []
    return _listed(sources) + accounts


def read_history(
    path: str | os.PathLike[str], style: str | None = None, *, keep_private: bool = False
) -> list[str]:
    """The posts of an export or of plain lines, oldest first: those in `style`, if it has any."""
    settings = DataSettings(platform=style or "any", keep_private=keep_private)
    ledger = read_sources([Path(path).expanduser()], settings)
    if ledger.private and not keep_private:
        _log.warning("%s: private posts were left out (%d).", path, ledger.private)
    require_posts(str(path), ledger)
    posts, styles = ledger.posts, sorted({post.style for post in ledger.posts})
    if style is not None:
        posts = [post for post in posts if platform_key(post.style) == platform_key(style)]
        if not posts and len(styles) > 1:
            raise InputError(
                f"{path} has posts on {', '.join(styles)} but none on {style}: "
                "give posts in the target style"
            )
        if not posts:
            _log.warning("%s has no %s posts, so its %s posts stand in.", path, style, styles[0])
            posts = ledger.posts
    if len(authors := {post.user for post in posts} - {None}) > 1:
        _log.warning("%s mixes %d authors into one history.", path, len(authors))
    # Undated posts come first, in the file's order.
    posts = sorted(posts, key=lambda post: (post.time is not None, post.time or 0))
    return [post.text for post in posts]


def _listed(sources: Sources) -> list[Any]:
    listed = list(sources) if isinstance(sources, list | tuple) else [sources]
    if not listed or any(isinstance(source, str) and not source.strip() for source in listed):
        raise InputError("no corpus was given: name a file, a folder or a built-in corpus")
    for source in listed:
        if not isinstance(source, str | os.PathLike) and not hasattr(source, "itertuples"):
            raise InputError(f"cannot read a {type(source).__name__}: give a path or a DataFrame")
    return listed


def _name(source: Any) -> str | None:
    """What may be a built-in name. `./yelp`, or a `Path` that exists, is always a path."""
    if isinstance(source, os.PathLike) and not Path(source).exists():
        return os.fspath(source)
    return source if isinstance(source, str) else None


def _located(source: Any) -> Any:
    """The path of a source, fetched first if it is a public corpus. A DataFrame stays as it is."""
    if not isinstance(source, str | os.PathLike):
        return source
    path, name = Path(source).expanduser(), _name(source)
    if name and name in PUBLIC_NAMES:
        return fetch_public(name)
    if name and name.replace("-", "").replace("_", "").isalpha() and not path.exists():
        raise unknown_name("corpus or file", name, [*PLANTED, *PUBLIC_NAMES])
    return path


def write_corpus(corpus: Corpus, path: str | os.PathLike[str], *, force: bool = False) -> None:
    """Write one JSON Lines file, gzipped if its name says so, that reads back as these posts."""
    numbers = {
        (pair.user, style, text): number
        for number, pair in enumerate(corpus.cross_posts)
        for style, text in pair.texts.items()
    }
    lines = []
    for post in corpus.posts:
        row = _row(post, numbers.get((post.user, post.style, post.text)), corpus.generated)
        lines.append(json.dumps(row, ensure_ascii=False).encode() + b"\n")
    data, path = b"".join(lines), Path(path).expanduser()
    is_packed = path.suffix.lower() == ".gz"
    write_files({path: gzip.compress(data, 6, mtime=0) if is_packed else data}, force=force)


def _row(post: Post, crosspost: int | None, generated: bool) -> dict[str, Any]:
    time = None if post.time is None else format_time(post.time, post.whole_day, post.style)
    extras = {
        "split": post.split,
        "references": post.references and dict(post.references),
        "crosspost": crosspost,
        "generated": generated or None,
    }
    row = {"user": post.user, "platform": post.style, "time": time, "text": post.text}
    return row | {key: value for key, value in extras.items() if value is not None}
