"""Read paths and DataFrames into one ledger."""

import re
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from xstyle.corpus.readers.accounts import read_accounts
from xstyle.corpus.readers.collector import Collector, Labels, export_layout
from xstyle.corpus.readers.columns import find_key, header_names
from xstyle.corpus.readers.documents import Document, documents_in
from xstyle.corpus.readers.grids import data_frame
from xstyle.corpus.readers.ledger import Ledger
from xstyle.corpus.readers.problems import NotPosts
from xstyle.corpus.readers.records import Table
from xstyle.corpus.readers.split_files import are_split_files, is_split_file, read_split_files
from xstyle.corpus.readers.tables import open_tables
from xstyle.corpus.readers.values import as_text, column_key
from xstyle.corpus.settings import DataSettings
from xstyle.errors import InputError

_POSTS, _CROSS_POSTS = "posts.jsonl", "crossposts.jsonl"
_NOTES = re.compile(r"(?i)(?:readme|licen[cs]e|copying|notice|credit|terms|no-data|说明).*\.txt")
_DOWNLOAD = re.compile(r"your_posts.*\.json|tweets?\.js")


def read_sources(sources: Sequence[Any], settings: DataSettings) -> Ledger:
    """Read each `Path` or DataFrame in turn, accounting for every record."""
    ledger = Ledger()
    collector = Collector(settings, ledger)
    users = _one_each("user", settings.user, len(sources))
    platforms = _one_each("platform", settings.platform, len(sources))
    for source, labels in zip(sources, map(Labels, users, platforms), strict=True):
        if isinstance(source, Path):
            with documents_in(source) as documents:
                _read_path(source, documents, labels, settings, collector, ledger)
        else:
            collector.add([data_frame(source)], labels)
    for role, name in collector.columns.items():
        if name and column_key(name) not in collector.columns_seen:
            raise InputError(f"no file has the column {name!r}, chosen for {role}: check its name")
    if settings.accounts:
        _link_accounts(Path(settings.accounts).expanduser(), settings, ledger)
    _add_notices(ledger)
    return ledger


def files_to_read(documents: Sequence[Document]) -> list[Document]:
    """The files that decide a corpus. In the two fixed layouts, no other file counts."""
    if len(documents) == 1 and documents[0].named:
        return list(documents)
    tops = {document.path.parent for document in documents}
    top = min(tops, key=lambda folder: len(folder.parts), default=None)
    if top is not None and all(folder.is_relative_to(top) for folder in tops):
        beside = [document for document in documents if document.path.parent == top]
        split_files = [document for document in beside if is_split_file(document)]
        if are_split_files(split_files):
            return split_files
        if any(document.name == _POSTS for document in beside):
            return [document for document in beside if document.name in (_POSTS, _CROSS_POSTS)]
    return [
        document
        for document in documents
        if document.is_readable and not _NOTES.fullmatch(document.name)
    ]


def _read_path(
    path: Path,
    documents: Sequence[Document],
    labels: Labels,
    settings: DataSettings,
    collector: Collector,
    ledger: Ledger,
) -> None:
    chosen = files_to_read(documents)
    if are_split_files(chosen):
        read_split_files(chosen, settings.encoding, ledger)
        return
    read = {document.path for document in chosen}
    for document in documents:
        if document.is_readable and document.path not in read:
            ledger.skipped[str(document.path)] = "is not part of the corpus"
    names, before = header_names(collector.columns), len(ledger.files)
    refusal: InputError = InputError(f"{path} holds no file of posts: give an export or a table")
    has_tables = False
    is_download = any(_DOWNLOAD.fullmatch(document.name) for document in chosen)
    # Text files come late, as they count only by themselves; cross-posts need the platforms.
    for document in sorted(chosen, key=lambda d: (d.name == _CROSS_POSTS, d.suffix == ".txt")):
        try:
            tables = open_tables(document, names, settings.encoding)
            if not any(table.columns for table in tables):
                raise NotPosts(document.label, "is empty", "give a file with posts")
            if document.name == _CROSS_POSTS and ledger.posts:
                collector.add_cross_posts(tables[0])
                continue
            is_loose = tables[0].kind == "plain lines"
            if is_loose and not document.named and (has_tables or document.suffix != ".txt"):
                raise NotPosts(document.label, "is loose text, read only when named", "name it")
            if is_download and not document.named and _is_stray(tables[0]):
                raise NotPosts(document.label, "is a part of a download without posts", "name it")
            collector.add(tables, labels)
            has_tables |= not is_loose
        except NotPosts as error:
            ledger.skipped[str(document.path)] = error.cause
            if len(chosen) == 1:
                refusal = error
    if len(ledger.files) == before:
        raise refusal


def _is_stray(table: Table) -> bool:
    """Messages and searches have a `text` too, and must never pass for posts."""
    return table.kind == "JSON" and not find_key(table, "platform") and not export_layout(table)


def _one_each(name: str, setting: str, sources: int) -> list[str]:
    """One label for all sources, or one for each, separated by commas."""
    labels = [as_text(label) for label in (setting.split(",") if sources > 1 else [setting])]
    if len(labels) not in (1, sources):
        raise InputError(
            f"--{name} has {len(labels)} labels for {sources} sources: give one, or one for each"
        )
    return labels * (sources // len(labels))


def _link_accounts(path: Path, settings: DataSettings, ledger: Ledger) -> None:
    people = read_accounts(path, {post.style for post in ledger.posts}, settings.encoding)

    def person(style: str, user: str | None) -> str | None:
        return people.get((column_key(style), user or ""), user)

    unused = people.keys() - {(column_key(post.style), post.user) for post in ledger.posts}
    if unused:
        platform, account = min(unused)
        ledger.notice(
            f"{path.name}: {len(unused):,} of its accounts have no posts here, "
            f"such as {account!r} on {platform}."
        )
    ledger.posts = [replace(post, user=person(post.style, post.user)) for post in ledger.posts]
    ledger.cross_posts = [
        replace(pair, user=person(style, pair.user))
        for pair in ledger.cross_posts
        for style in [max(pair.texts, key=lambda style: person(style, pair.user) != pair.user)]
    ]


def _add_notices(ledger: Ledger) -> None:
    if undated := ledger.undated:
        ledger.notice(
            f"{undated:,} posts have no date, so their order in the file is taken as the order "
            "of writing, oldest first."
        )
    if ledger.broken:
        ledger.notice(f"{len(ledger.broken):,} broken records were left out: see `xstyle data`.")
