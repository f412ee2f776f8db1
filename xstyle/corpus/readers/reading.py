"""A benchmark's folder of `train.STYLE`, `dev.STYLE`, `test.STYLE` and `refN.STYLE` files.

Read paths and DataFrames into one ledger.
"""

import re
from collections import defaultdict
from collections.abc import Collection, Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Any

from xstyle.corpus.examples import SUBSTITUTE, Post, References, Split
from xstyle.corpus.readers import exports
from xstyle.corpus.readers.cells import as_text, column_key, require_post_size
from xstyle.corpus.readers.collector import Collector, Labels, account_of, read_accounts
from xstyle.corpus.readers.documents import (
    TABLE_SUFFIXES,
    BrokenRecord,
    Document,
    NotPosts,
    documents_in,
    flag,
    open_text,
)
from xstyle.corpus.readers.records import NO_TEXT, FileAccount, Ledger, Table, header_names
from xstyle.corpus.readers.tables import data_frame, open_tables
from xstyle.errors import InputError
from xstyle.settings import DataSettings

_NAME = re.compile(r"(train|substitute_train|dev|valid|test|ref\d+)\.(?!txt$)(.+?)(?:\.txt)?")
_OTHER_FILES = {*TABLE_SUFFIXES, ".zip", ".py", ".sh", ".log", ".ipynb"}
_SPLITS: dict[str, Split] = {
    "train": "train",
    "substitute_train": "train",
    "dev": "dev",
    "valid": "dev",
    "test": "test",
}


def is_split_file(document: Document) -> bool:
    return document.suffix not in _OTHER_FILES and bool(_NAME.fullmatch(document.name))


def are_split_files(documents: Sequence[Document]) -> bool:
    """One file of such a name, as `test.md`, makes no benchmark."""
    return len(documents) > 1 and all(map(is_split_file, documents))


def read_split_files(documents: Sequence[Document], settings: DataSettings, ledger: Ledger) -> None:
    """Add every line as it stands and in order, since other systems' outputs align with them."""
    files: dict[tuple[str, str], Document] = {}
    for document in documents:
        part, style = _NAME.fullmatch(document.name).groups()  # type: ignore[union-attr]
        if files.setdefault((part, style), document) is not document:
            raise InputError(f"{document.label} is there twice, once packed: remove one")
    styles = sorted({style for part, style in files if part in _SPLITS})
    given = _reference_files(files, styles)
    for (part, style), document in files.items():
        if part not in _SPLITS:
            continue
        if part == "substitute_train":
            if ("train", style) in files:
                ledger.skipped[str(document.path)] = "is a substitute for a file that is there"
                continue
            ledger.notice(SUBSTITUTE)
        split, lines = _SPLITS[part], _lines(document, settings.encoding)
        account = FileAccount(str(document.path), "split file", len(lines))
        if split == "test":
            posts = _test_posts(document, style, lines, given[style], settings.encoding)
        else:
            posts = []
            for number, line in enumerate(lines, 1):
                try:
                    require_post_size(line)
                except BrokenRecord as error:
                    place = f"{document.label}, line {number}"
                    ledger.report(place, error, account, skip=settings.skip_broken)
                    continue
                if line.strip():
                    posts.append(Post(line, style, None, None, False, split))
                else:
                    account.dropped[NO_TEXT] += 1
        account.posts = len(posts)
        ledger.files.append(account)
        ledger.posts += posts


def _reference_files(
    files: dict[tuple[str, str], Document], styles: Sequence[str]
) -> dict[str, list[tuple[str, Document]]]:
    """For each source style, its reference files by number, each with its target style."""
    found = defaultdict(list)
    pairs = {f"{one}.{other}": (one, other) for one in styles for other in styles if one != other}
    if len(styles) == 2:
        pairs |= {styles[0]: (styles[0], styles[1]), styles[1]: (styles[1], styles[0])}
    numbered = sorted((int(part[3:]), part, name) for part, name in files if part not in _SPLITS)
    for _, part, name in numbered:
        if name not in pairs or ("test", pairs[name][0]) not in files:
            raise InputError(
                f"{files[part, name].label} does not say which test file it rewrites into which "
                f"style: name it {part}.SOURCE.TARGET, from the styles {', '.join(styles)}"
            )
        source, target = pairs[name]
        found[source].append((target, files[part, name]))
    return found


def _test_posts(
    document: Document,
    style: str,
    lines: list[str],
    reference_files: Sequence[tuple[str, Document]],
    encoding: str,
) -> list[Post]:
    for number, line in enumerate(lines, 1):
        try:
            require_post_size(line)
            if not line.strip():
                raise BrokenRecord("it is blank")
        except BrokenRecord as error:
            raise InputError(
                f"{document.label}, line {number}: {error}, and leaving it out would shift the "
                "references and outputs: remove it from each of these files"
            ) from None
    columns: dict[str, list[list[str]]] = defaultdict(list)
    for target, file in reference_files:
        columns[target].append(_lines(file, encoding))
        if len(columns[target][-1]) != len(lines):
            raise InputError(
                f"{file.label} has {len(columns[target][-1])} lines, but {document.name} has "
                f"{len(lines)}: give one reference for each line"
            )

    def references(place: int) -> References | None:
        return {to: tuple(texts[place] for texts in sets) for to, sets in columns.items()} or None

    return [
        Post(line, style, split="test", references=references(place))
        for place, line in enumerate(lines)
    ]


def _lines(document: Document, encoding: str) -> list[str]:
    lines = [line for _, line in open_text(document.label, document.read(), encoding).lines()]
    while lines and not lines[-1].strip():
        lines.pop()
    return lines


_POSTS, _CROSS_POSTS = "posts.jsonl", "crossposts.jsonl"
_NOTES = re.compile(r"(?i)(?:readme|licen[cs]e|copying|notice|credit|terms|no-data|说明).*\.txt")


def read_sources(sources: Sequence[Any], settings: DataSettings) -> Ledger:
    """Read each `Path` or DataFrame in turn, accounting for every record."""
    ledger = Ledger()
    collector = Collector(settings, ledger)
    users = _one_each("user", settings.user, len(sources))
    platforms = _one_each("platform", settings.platform, len(sources))
    parts = []  # of a download that came in several zips
    for source, labels in zip(sources, map(Labels, users, platforms), strict=True):
        if not isinstance(source, Path):
            collector.add([data_frame(source)], labels)
            continue
        with documents_in(source, exports.why_closed) as documents:
            before = len(ledger.files)
            refusal = _read_files(documents, labels, settings, collector, ledger)
            if len(ledger.files) == before:
                parts.append((source, _part_without_posts(source, documents, refusal)))
    for source, cause in parts:
        if not ledger.files:
            raise InputError(f"{source} {cause}: give the part that has the posts, or a table")
        ledger.notice(f"{source.name} {cause}, and is taken for a part of a download.")
    collector.remove_private()
    for role, name in collector.columns.items():
        if name and column_key(name) not in collector.columns_seen:
            raise InputError(f"no file has the column {name!r}, chosen for {role}: check its name")
    if settings.accounts:
        _link_accounts(Path(settings.accounts).expanduser(), settings, ledger)
    _add_notices(ledger, settings)
    return ledger


def files_to_read(documents: Sequence[Document]) -> list[Document]:
    """The files that decide a corpus. In the two fixed layouts, no other file counts."""
    documents = [document for document in documents if not exports.why_closed(document.location)]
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


def _read_files(
    documents: Sequence[Document],
    labels: Labels,
    settings: DataSettings,
    collector: Collector,
    ledger: Ledger,
) -> NotPosts | None:
    """Read one source's files. If it has only one, and that holds no posts, return why."""
    chosen = files_to_read(documents)
    if are_split_files(chosen):
        read_split_files(chosen, settings, ledger)
        return None
    _list_unread(documents, chosen, ledger)
    names, folders = header_names(collector.columns), exports.ExportFolders(documents)
    opened: dict[str, list[Table]] = {}
    for document in chosen:
        if exports.has_name_of_posts(document.location) and not folders.hold_as_mail(document):
            with suppress(NotPosts):
                opened[document.label] = open_tables(document, names, settings.encoding)
                for table in opened[document.label]:
                    folders.add(table)
    refusal, has_tables = None, False
    # Text files come late, as they count only by themselves; cross-posts need the platforms.
    for document in sorted(chosen, key=lambda d: (d.name == _CROSS_POSTS, d.suffix == ".txt")):
        try:
            tables = _tables(document, opened.pop(document.label, []), folders, names, settings)
            if document.name == _CROSS_POSTS and ledger.posts:
                collector.add_cross_posts(tables[0])
                continue
            is_loose = tables[0].kind == "plain lines"
            if is_loose and not document.named and (has_tables or document.suffix != ".txt"):
                raise NotPosts(document.label, "is loose text, read only when named", "name it")
            collector.add(tables, labels)
            has_tables |= not is_loose
        except NotPosts as error:
            ledger.skipped[str(document.path)] = error.cause
            refusal = error if len(chosen) == 1 else None
    return refusal


def _tables(
    document: Document,
    opened: list[Table],
    folders: exports.ExportFolders,
    names: Collection[str],
    settings: DataSettings,
) -> list[Table]:
    """A file's tables, unless it lies in an export and is not known to hold posts."""
    if folders.hold_as_mail(document):
        raise NotPosts(document.label, exports.MAIL, exports.CURE)
    is_inside = folders.hold(document)
    try:
        tables = opened or open_tables(document, names, settings.encoding)
    except NotPosts:
        raise
    except InputError:
        if not is_inside:
            raise
        raise NotPosts(document.label, "lies in an export, and is damaged", "name it") from None
    if not any(table.columns for table in tables):
        raise NotPosts(document.label, "is empty", "give a file with posts")
    if is_inside and not any(map(exports.is_known, tables)):
        exports.export_layout(tables[0])  # which has a better reason for mail and comments
        raise NotPosts(document.label, "lies in an export, but is not its file of posts", "name it")
    return tables


def _list_unread(documents: Sequence[Document], chosen: Sequence[Document], ledger: Ledger) -> None:
    read = {document.path for document in chosen}
    for document in documents:
        if platform := exports.html_platform(document.location):
            ledger.skipped[str(document.path)] = f"is HTML: ask {platform.title()} for JSON"
        elif document.is_readable and document.path not in read:
            reason = exports.why_closed(document.location) or "is not part of the corpus"
            ledger.skipped[exports.closed_part(document)] = reason


def _part_without_posts(path: Path, documents: Sequence[Document], refusal: NotPosts | None) -> str:
    """Say why a source gave nothing. Refuse it, unless it can be a part of a download."""
    for document in documents:
        if platform := exports.html_platform(document.location):
            raise InputError(
                f"{path} is a download in HTML: ask {platform.title()} for it again, as JSON"
            )
    reasons = {exports.why_closed(document.location) for document in documents} - {None}
    if reasons and documents[0].named:
        raise InputError(f"{path} {reasons.pop()}: {exports.CURE}")
    if documents and not any(document.is_readable for document in documents):
        return "holds no file of posts, only media"
    if reasons:
        return exports.MAIL if reasons == {exports.MAIL} else "holds no file of posts"
    raise refusal or InputError(f"{path} holds no file of posts: give an export or a table")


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
        return people.get(account_of(style, user), user)

    unused = people.keys() - {account_of(post.style, post.user) for post in ledger.posts}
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


def _add_notices(ledger: Ledger, settings: DataSettings) -> None:
    if ledger.private and settings.keeps_private:
        ledger.notice(f"Private posts are kept ({ledger.private:,}), and a run's files hold them.")
    elif ledger.private:
        ledger.notice(
            f"Private posts were left out ({ledger.private:,}). {flag('keep_private')} keeps them."
        )
    if undated := ledger.undated:
        ledger.notice(
            f"{undated:,} posts have no date, so their order in the file is taken as the order "
            "of writing, oldest first."
        )
    if ledger.broken:
        ledger.notice(f"{len(ledger.broken):,} broken records were left out: see `xstyle data`.")
