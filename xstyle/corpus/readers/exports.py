"""The table of export formats, and the choice of which files in a source are read.

An export holds much besides its owner's posts: private messages, other people's comments,
deleted posts. So inside an export, only the files known to hold posts are read.
"""

import re
from collections.abc import Collection, Iterator, Sequence
from contextlib import suppress
from functools import cache
from pathlib import Path
from pkgutil import resolve_name

from xstyle.corpus.readers.documents import (
    TABLE_SUFFIXES,
    BrokenRecord,
    Document,
    FileRules,
    NotPosts,
)
from xstyle.corpus.readers.records import Export, Layout, Table, find_key
from xstyle.corpus.readers.tables import open_tables
from xstyle.errors import InputError
from xstyle.text.platforms import find_platform

# One row for each format, as `module:name`. The first to recognise a table reads it.
_FORMATS = (
    "xstyle.corpus.readers.weibo:EXPORT",
    "xstyle.corpus.readers.douban:EXPORT",
    "xstyle.corpus.readers.twitter:EXPORT",
    "xstyle.corpus.readers.meta:FACEBOOK",
    "xstyle.corpus.readers.meta:THREADS",
    "xstyle.corpus.readers.meta:INSTAGRAM",
    "xstyle.corpus.readers.mastodon:EXPORT",
    "xstyle.corpus.readers.bluesky:EXPORT",
    "xstyle.corpus.readers.linkedin:EXPORT",
    "xstyle.corpus.readers.reddit:EXPORT",
)
EXPORTS: list[Export] = [resolve_name(row) for row in _FORMATS]
READER_MODULES = sorted({row.partition(":")[0] for row in _FORMATS})  # for the dataset's cache key

SPLIT_FILE = re.compile(r"(train|substitute_train|dev|valid|test|ref\d+)\.(?!txt$)(.+?)(?:\.txt)?")
CROSS_POSTS_FILE = "crossposts.jsonl"
_POSTS_FILE = "posts.jsonl"
_NOT_SPLIT_FILES = {*TABLE_SUFFIXES, ".zip", ".py", ".sh", ".log", ".ipynb"}
_NOTES = re.compile(r"(?i)(?:readme|licen[cs]e|copying|notice|credit|terms|no-data|说明).*\.txt")

_MAIL = "holds private messages, which are never read"
_OTHER_PART = "is a part of an export that holds no posts of yours"
_CURE = "give the whole export, or its file of posts"
_MAIL_FILES = (
    r"(?:your_\w+_(?:activity|facebook)/messages/"
    r"|messages/(?=inbox/|archived_threads/|filtered_threads/|message_requests/|e2ee_cutover/)"
    r"|(?:data/)?direct[-_]messages?(?:[-_]group)?(?:_media/|[\w-]*\.js$)"
    r"|(?:messages_archive|chat_history)\.csv$)"
)
# A table with all the columns of one of these is mail, whatever it is called.
_MAIL_COLUMNS = (
    {"from", "to"},
    {"sender", "recipient"},
    {"sender", "receiver"},
    {"senderid", "recipientid"},
    {"发件人", "收件人"},
    {"conversationid", "from"},  # LinkedIn
    {"messageid", "createdat", "username", "message"},  # Reddit's chat
    {"participants", "messages"},  # Messenger and Instagram
    {"sendername", "timestampms"},
)


class _ExportRules(FileRules):
    def is_excluded(self, location: str) -> bool:
        return bool(_why_excluded(location))

    def may_hold_posts(self, document: Document) -> bool:
        return super().may_hold_posts(document) or _is_own_file(document.location)

    def needs_neighbours(self, document: Document) -> bool:
        patterns = (pattern for export in EXPORTS for pattern in export.neighbours)
        return any(re.fullmatch(pattern, document.name) for pattern in patterns)

    def is_neighbour(self, name: str) -> bool:
        patterns = (pattern for export in EXPORTS for pattern in export.neighbours.values())
        return any(re.fullmatch(rf"(?:{pattern})(?:\.gz)?", name) for pattern in patterns)


RULES = _ExportRules()


class SourceFiles:
    """Opens the chosen files of one source, and refuses those that an export holds besides posts.

    People keep their own tables beside an export, so the folders that hold one are found first.
    """

    def __init__(
        self,
        documents: Sequence[Document],
        chosen: Sequence[Document],
        names: Collection[str],
        encoding: str,
    ) -> None:
        self._names, self._encoding = names, encoding
        patterns = [_MAIL_FILES, *(export.other_files for export in EXPORTS)]
        self._export_folders = {
            document.location[: match.start()]
            for document in documents
            for pattern in patterns
            if (match := _find(pattern, document.location))
        }
        self._opened: dict[str, list[Table]] = {}
        for document in chosen:
            if _is_own_file(document.location) and not self._is_mail(document):
                with suppress(NotPosts):
                    self._note_export(document)

    def tables(self, document: Document) -> list[Table]:
        """A file's tables. Raises `NotPosts` if it must not be read as posts."""
        if self._is_mail(document):
            raise NotPosts(document.label, _MAIL, _CURE)
        is_inside = not document.named and document.location.startswith(tuple(self._export_folders))
        try:
            tables = self._opened.pop(document.label, []) or self._open(document)
        except NotPosts:
            raise
        except InputError:
            if not is_inside:
                raise
            raise NotPosts(document.label, "lies in an export, and is damaged", "name it") from None
        if not any(table.columns for table in tables):
            raise NotPosts(document.label, "is empty", "give a file with posts")
        if is_inside and not any(map(_holds_posts, tables)):
            export_layout(tables[0])  # raises a more exact reason for mail and comments
            raise NotPosts(
                document.label, "lies in an export, but is not its file of posts", "name it"
            )
        return tables

    def _open(self, document: Document) -> list[Table]:
        return open_tables(document, self._names, self._encoding, EXPORTS)

    def _note_export(self, document: Document) -> None:
        """A file whose name and content are both an export's marks the folder around it."""
        self._opened[document.label] = self._open(document)
        for export in map(_export_of, self._opened[document.label]):
            if export and (match := _find_own(export, document.location)):
                self._export_folders.add(document.location[: match.start()])

    def _is_mail(self, document: Document) -> bool:
        return document.location.startswith(
            tuple(f"{top}messages/" for top in self._export_folders)
        )


def export_layout(table: Table) -> Layout | None:
    """The layout of a table that is a known export, which is noted on it. Mail is refused."""
    if any(columns <= table.keys for columns in _MAIL_COLUMNS):
        raise NotPosts(table.label, _MAIL, _CURE)
    try:
        for export in EXPORTS:
            if not table.layout and (layout := export.layout(table)):
                table.export, table.layout = export, layout
    except BrokenRecord as error:
        raise InputError(f"{table.label}: {error}; export it again") from None
    return table.layout


def files_to_read(documents: Sequence[Document]) -> list[Document]:
    """Choose a benchmark's split files, or else `posts.jsonl`, or else every table and export."""
    documents = [document for document in documents if not _why_excluded(document.location)]
    if len(documents) == 1 and documents[0].named:
        return list(documents)
    tops = {document.path.parent for document in documents}
    top = min(tops, key=lambda folder: len(folder.parts), default=None)
    if top is not None and all(folder.is_relative_to(top) for folder in tops):
        beside = [document for document in documents if document.path.parent == top]
        split_files = [document for document in beside if _is_split_file(document)]
        if are_split_files(split_files):
            return split_files
        if any(document.name == _POSTS_FILE for document in beside):
            return [
                document for document in beside if document.name in (_POSTS_FILE, CROSS_POSTS_FILE)
            ]
    return [
        document
        for document in documents
        if RULES.may_hold_posts(document) and not _NOTES.fullmatch(document.name)
    ]


def are_split_files(documents: Sequence[Document]) -> bool:
    """Whether these are a benchmark's files. A single one, such as `test.md`, is not enough."""
    return len(documents) > 1 and all(map(_is_split_file, documents))


def unread_files(
    documents: Sequence[Document], chosen: Sequence[Document]
) -> Iterator[tuple[str, str]]:
    """The path of each file that was not chosen, and why. Media are not listed."""
    read = {document.path for document in chosen}
    for document in documents:
        if platform := _html_platform(document.location):
            yield str(document.path), f"is HTML: ask {platform.title()} for JSON"
        elif RULES.may_hold_posts(document) and document.path not in read:
            reason = _why_excluded(document.location) or "is not part of the corpus"
            yield _reported_path(document), reason


def why_no_posts(path: Path, documents: Sequence[Document], refusal: NotPosts | None) -> str:
    """Say why a source gave nothing. Refuse it, unless it can be a part of a download."""
    for document in documents:
        if platform := _html_platform(document.location):
            raise InputError(
                f"{path} is a download in HTML: ask {platform.title()} for it again, as JSON"
            )
    reasons = {_why_excluded(document.location) for document in documents} - {None}
    if reasons and documents[0].named:
        raise InputError(f"{path} {reasons.pop()}: {_CURE}")
    if documents and not any(RULES.may_hold_posts(document) for document in documents):
        return "holds no file of posts, only media"
    if reasons:
        return _MAIL if reasons == {_MAIL} else "holds no file of posts"
    raise refusal or InputError(f"{path} holds no file of posts: give an export or a table")


def _is_split_file(document: Document) -> bool:
    return document.suffix not in _NOT_SPLIT_FILES and bool(SPLIT_FILE.fullmatch(document.name))


def _why_excluded(location: str) -> str | None:
    """Why a file must not even be opened, where its path alone says so."""
    if _find(_MAIL_FILES, location):
        return _MAIL
    around = [export for export in EXPORTS if _find(export.other_files, location)]
    if around and not any(_find_own(export, location) for export in around):
        return _OTHER_PART
    return None


def _reported_path(document: Document) -> str:
    """What a report calls an excluded file. Paths below a folder of mail would name people."""
    mail, path = _find(_MAIL_FILES, document.location), str(document.path)
    below = len(document.location) - mail.end() if mail else 0
    return path[: max(0, len(path) - below)].rstrip("/") or "the folder"


def _is_own_file(location: str) -> bool:
    return any(_find_own(export, location) for export in EXPORTS)


def _html_platform(location: str) -> str | None:
    """The platform of a page that would be its file of posts in a JSON download."""
    as_json = re.sub(r"(?i)\.html?$", ".json", location)
    owners = (export.platform for export in EXPORTS if _find_own(export, as_json))
    return next(owners, None) if as_json != location else None


def _holds_posts(table: Table) -> bool:
    """Whether a table inside an export is posts: an export's, or a table that names platforms."""
    if export := _export_of(table):
        return not export.has_lookalikes or bool(_find_own(export, table.document.location))
    is_labelled = find_key(table, "platform") in ("platform", "平台", "style", "风格")
    return is_labelled or bool(table.kind != "plain lines" and find_platform(table.document.stem))


def _export_of(table: Table) -> Export | None:
    with suppress(NotPosts):
        export_layout(table)
    return table.export


def _find_own(export: Export, location: str) -> re.Match[str] | None:
    return _find(export.own_files and rf"(?:{export.own_files})(?:\.gz)?$", location)


def _find(pattern: str, location: str) -> re.Match[str] | None:
    return _from_a_slash(pattern).search(location) if pattern else None


@cache
def _from_a_slash(pattern: str) -> re.Pattern[str]:
    return re.compile(rf"(?<=/)(?:{pattern})", re.IGNORECASE)
