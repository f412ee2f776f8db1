"""Read a corpus from its sources: built-in names, files, folders, archives and DataFrames.

This is the first step of the flow. It also names and fingerprints the sources without parsing
them, links one person's accounts across them, and writes a corpus back as one file.
"""

import gzip
import hashlib
import json
import logging
import os
from collections.abc import Collection, Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal, TypeAlias

from xstyle.corpus.examples import Corpus, Post
from xstyle.corpus.planted import PLANTED, generate
from xstyle.corpus.public import PUBLIC_NAMES, fetch_public, public_credit
from xstyle.corpus.readers.cells import as_account, as_text, column_key, format_time, platform_key
from xstyle.corpus.readers.collector import Collector, FileCounts, Labels, ReadResult
from xstyle.corpus.readers.documents import (
    BrokenRecord,
    disk_document,
    documents_in,
    flag,
    is_hidden,
)
from xstyle.corpus.readers.exports import RULES, are_split_files, files_to_read
from xstyle.corpus.readers.records import Row, Table, require_row
from xstyle.corpus.readers.tables import data_frame, open_tables
from xstyle.errors import InputError, unknown_name
from xstyle.files import write_files
from xstyle.settings import DataSettings
from xstyle.text.platforms import find_platform

if TYPE_CHECKING:
    from pandas import DataFrame

Source: TypeAlias = "str | os.PathLike[str] | DataFrame"
Sources: TypeAlias = "Source | Sequence[Source]"
Kind: TypeAlias = Literal["posts", "sentences", "generated"]
_Account = tuple[str, str]  # the platform's key, and the account there

_BENCHMARKS = ("yelp", "imdb", "captions")
# The column keys of the table that `--accounts` gives.
_PERSON = ("person", "name", "author", "姓名", "人", "作者", "user", "用户")
_ACCOUNT = ("account", "accountid", "账号", "userid", "uid", "用户id", "id", "user", "用户")
_PLATFORM = ("platform", "平台")
_DEFAULTS = DataSettings()
_log = logging.getLogger(__name__)


def load_corpus(sources: Sources, settings: DataSettings = _DEFAULTS) -> Corpus:
    """Read one corpus from a built-in name, or from any files, folders, archives and DataFrames."""
    corpus, result = read_corpus(sources, settings)
    require_posts(corpus.name, result)
    return corpus


def read_corpus(sources: Sources, settings: DataSettings) -> tuple[Corpus, ReadResult]:
    """Read a corpus, which may be empty, and say what became of every record."""
    listed = _listed(sources)
    if is_generated(listed):
        if len(listed) > 1:
            raise InputError("a planted corpus is generated, not real: give it by itself")
        corpus = generate(PLANTED[str(listed[0])], settings)
        size = len(corpus.posts)
        files = [FileCounts(corpus.name, "generated", size, size)]
        return corpus, ReadResult(corpus.posts, corpus.cross_posts, files)
    result = _read_sources([_located(source) for source in listed], settings)
    credits = [public_credit(name) for name in PUBLIC_NAMES if name in map(_name, listed)]
    name, notices = corpus_name(listed), (*credits, *result.notices)
    return Corpus(name, result.posts, result.cross_posts, result.generated, None, notices), result


def read_history(
    path: str | os.PathLike[str], style: str | None = None, *, keep_private: bool = False
) -> list[str]:
    """The posts of an export or of plain lines, oldest first: those in `style`, if it has any."""
    settings = DataSettings(platform=style or "any", keep_private=keep_private)
    result = _read_sources([Path(path).expanduser()], settings)
    if result.private and not keep_private:
        _log.warning("%s: private posts were left out (%d).", path, result.private)
    require_posts(str(path), result)
    posts, styles = result.posts, sorted({post.style for post in result.posts})
    if style is not None:
        posts = [post for post in posts if platform_key(post.style) == platform_key(style)]
        if not posts and len(styles) > 1:
            raise InputError(
                f"{path} has posts on {', '.join(styles)} but none on {style}: "
                "give posts in the target style"
            )
        if not posts:
            _log.warning("%s has no %s posts, so its %s posts stand in.", path, style, styles[0])
            posts = result.posts
    if len(authors := {post.user for post in posts} - {None}) > 1:
        _log.warning("%s mixes %d authors into one history.", path, len(authors))
    # Undated posts come first, in the file's order.
    posts = sorted(posts, key=lambda post: (post.time is not None, post.time or 0))
    return [post.text for post in posts]


def require_posts(name: str, result: ReadResult) -> None:
    """Refuse an empty corpus, with the reasons for which its records were dropped."""
    if not result.posts:
        reasons = sorted({reason for file in result.files for reason in file.dropped})
        cause = f"every record was dropped: {', '.join(reasons)}" if reasons else "no records"
        cure = f"pass {flag('keep_private')}, or " if result.private else ""
        raise InputError(
            f"{name} has no posts ({cause}): {cure}give a file with the author's own words"
        )


def write_corpus(corpus: Corpus, path: str | os.PathLike[str], *, force: bool = False) -> None:
    """Write one JSON Lines file, gzipped if its name says so, that reads back as these posts."""
    numbers = {
        (pair.user, style, text): number
        for number, pair in enumerate(corpus.cross_posts)
        for style, text in pair.texts.items()
    }
    lines = []
    for post in corpus.posts:
        row = _json_row(post, numbers.get((post.user, post.style, post.text)), corpus.generated)
        lines.append(json.dumps(row, ensure_ascii=False).encode() + b"\n")
    data, path = b"".join(lines), Path(path).expanduser()
    is_packed = path.suffix.lower() == ".gz"
    write_files({path: gzip.compress(data, 6, mtime=0) if is_packed else data}, force=force)


def is_generated(sources: Sources) -> bool:
    return any(_name(source) in PLANTED for source in _listed(sources))


def corpus_kind(sources: Sources) -> Kind:
    """The kind of corpus, on which presets depend. A benchmark of split files is `sentences`."""
    if is_generated(sources):
        return "generated"
    return "sentences" if all(map(_is_benchmark, _listed(sources))) else "posts"


def corpus_name(sources: Sources) -> str:
    """A short name for the corpus, which can also name a folder."""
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
    """Hash the content of every file that is read, and its name, which may give its author."""
    digest = hashlib.sha256()
    for source in _with_accounts(sources, settings):
        if _name(source) in PLANTED:
            digest.update(str(source).encode())
        elif isinstance(located := _located(source), Path):
            with documents_in(located, RULES) as documents:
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


def _read_sources(sources: Sequence[Any], settings: DataSettings) -> ReadResult:
    """Read each `Path` or DataFrame in turn."""
    result = ReadResult()
    collector = Collector(settings, result)
    users = _one_each("user", settings.user, len(sources))
    platforms = _one_each("platform", settings.platform, len(sources))
    parts = []  # of a download that came in several zips
    for source, labels in zip(sources, map(Labels, users, platforms), strict=True):
        if not isinstance(source, Path):
            collector.add_tables([data_frame(source)], labels)
        elif cause := collector.add_path(source, labels):
            parts.append((source, cause))
    for source, cause in parts:
        if not result.files:
            raise InputError(f"{source} {cause}: give the part that has the posts, or a table")
        result.notice(f"{source.name} {cause}, and is taken for a part of a download.")
    collector.remove_private()
    for role, name in collector.columns.items():
        if name and column_key(name) not in collector.columns_seen:
            raise InputError(f"no file has the column {name!r}, chosen for {role}: check its name")
    if settings.accounts:
        _link_accounts(Path(settings.accounts).expanduser(), settings, result)
    _add_notices(result, settings)
    return result


def _one_each(name: str, setting: str, sources: int) -> list[str]:
    """One label for all sources, or one for each, separated by commas."""
    labels = [as_text(label) for label in (setting.split(",") if sources > 1 else [setting])]
    if len(labels) not in (1, sources):
        raise InputError(
            f"--{name} has {len(labels)} labels for {sources} sources: give one, or one for each"
        )
    return labels * (sources // len(labels))


def _add_notices(result: ReadResult, settings: DataSettings) -> None:
    if result.private and settings.keeps_private:
        result.notice(f"Private posts are kept ({result.private:,}), and a run's files hold them.")
    elif result.private:
        result.notice(
            f"Private posts were left out ({result.private:,}). {flag('keep_private')} keeps them."
        )
    if undated := result.undated:
        result.notice(
            f"{undated:,} posts have no date, so their order in the file is taken as the order "
            "of writing, oldest first."
        )
    if result.broken:
        result.notice(f"{len(result.broken):,} broken records were left out: see `xstyle data`.")


def _link_accounts(path: Path, settings: DataSettings, result: ReadResult) -> None:
    """Replace each account that the table at `path` lists by its person."""
    people = _read_accounts(path, {post.style for post in result.posts}, settings.encoding)

    def person(style: str, user: str | None) -> str | None:
        return people.get(_account_of(style, user), user)

    unused = people.keys() - {_account_of(post.style, post.user) for post in result.posts}
    if unused:
        platform, account = min(unused)
        result.notice(
            f"{path.name}: {len(unused):,} of its accounts have no posts here, "
            f"such as {account!r} on {platform}."
        )
    result.posts = [replace(post, user=person(post.style, post.user)) for post in result.posts]
    result.cross_posts = [
        replace(pair, user=person(style, pair.user))
        for pair in result.cross_posts
        for style in [max(pair.texts, key=lambda style: person(style, pair.user) != pair.user)]
    ]


def _account_of(platform: str, name: str | None) -> _Account:
    return column_key(platform_key(platform)), name or ""


def _read_accounts(path: Path, platforms: Collection[str], encoding: str) -> dict[_Account, str]:
    """Map each account to its person, from a row for each account or a column for each platform."""
    keys = {column_key(platform) for platform in platforms}
    people: dict[_Account, str] = {}
    with documents_in(path) as documents:
        names = {*_PERSON, *_ACCOUNT, *_PLATFORM, *keys}
        for table in (t for one in documents for t in open_tables(one, names, encoding)):
            for number, row in table.rows:
                try:
                    for account, person in _accounts_in_row(table, require_row(row), keys):
                        if people.setdefault(account, person) != person:
                            raise BrokenRecord(f"{account[1]!r} is also {people[account]!r}")
                except BrokenRecord as error:
                    raise InputError(f"{table.place(number)}: {error}; mend the row") from None
    if not people:
        raise InputError(
            f"{path} links no accounts: give the columns person, platform and account, "
            f"or person and one for each of {', '.join(sorted(platforms))}"
        )
    return people


def _accounts_in_row(
    table: Table, row: Row, platforms: Collection[str]
) -> Iterator[tuple[_Account, str]]:
    def first(keys: tuple[str, ...], unless: str = "") -> str:
        return next((key for key in keys if key in table.keys and key != unless), "\0")

    if first(_PLATFORM) in table.keys:
        account_key = first(_ACCOUNT)
        cells = {as_text(row.get(first(_PLATFORM))): row.get(account_key)}
        person = as_account(row.get(first(_PERSON, unless=account_key)))
    else:
        cells = {key: row[key] for key in row if key in platforms or find_platform(key)}
        person = as_account(row.get(first(_PERSON))) or next(
            filter(None, map(as_account, cells.values())), None
        )
    for platform, cell in cells.items():
        if person and (account := as_account(cell)):
            yield _account_of(platform, account), person


def _json_row(post: Post, crosspost: int | None, generated: bool) -> dict[str, Any]:
    time = None if post.time is None else format_time(post.time, post.whole_day, post.style)
    extras = {
        "split": post.split,
        "references": post.references and dict(post.references),
        "crosspost": crosspost,
        "generated": generated or None,
    }
    row = {"user": post.user, "platform": post.style, "time": time, "text": post.text}
    return row | {key: value for key, value in extras.items() if value is not None}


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


def _with_accounts(sources: Sources, settings: DataSettings) -> list[Any]:
    accounts = [Path(settings.accounts).expanduser().absolute()] if settings.accounts else []
    return _listed(sources) + accounts


def _is_benchmark(source: Source) -> bool:
    if _name(source) in PUBLIC_NAMES:
        return _name(source) in _BENCHMARKS
    if isinstance(source, str | os.PathLike):
        path = Path(source).expanduser()
        # An error is reported later, when the source is read.
        with suppress(InputError), documents_in(path, RULES) as documents:
            return are_split_files(files_to_read(documents))
    return False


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
    with documents_in(folder, RULES) as documents:
        read = files_to_read([*documents, *(one for one in added if not is_hidden(one.path))])
    return any(one in added or _is_same(path, folder / one.path) for one in read)


def _is_same(one: Path, other: Path) -> bool:
    try:
        return one.samefile(other)
    except OSError:
        return False
