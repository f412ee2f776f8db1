"""The table of known exports, and which of their files may be read."""

import re
from collections.abc import Sequence
from contextlib import suppress
from functools import cache

from xstyle.corpus.readers import bluesky, douban, linkedin, mastodon, meta, reddit, twitter, weibo
from xstyle.corpus.readers.documents import BrokenRecord, Document, NotPosts
from xstyle.corpus.readers.records import Export, Layout, Table, find_key
from xstyle.errors import InputError
from xstyle.text.platforms import find_platform

EXPORTS = (
    weibo.EXPORT,
    douban.EXPORT,
    twitter.EXPORT,
    meta.FACEBOOK,
    meta.THREADS,
    meta.INSTAGRAM,
    mastodon.EXPORT,
    bluesky.EXPORT,
    linkedin.EXPORT,
    reddit.EXPORT,
)
MAIL = "holds private messages, which are never read"
OTHER_PART = "is a part of an export that holds no posts of yours"
CURE = "give the whole export, or its file of posts"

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


def export_layout(table: Table) -> Layout | None:
    """The layout of the tool that wrote a table, if it is a known one. Mail is refused."""
    if any(columns <= table.keys for columns in _MAIL_COLUMNS):
        raise NotPosts(table.label, MAIL, CURE)
    try:
        layouts = (export.layout(table) for export in EXPORTS)
        table.layout = table.layout or next(filter(None, layouts), None)
    except BrokenRecord as error:
        raise InputError(f"{table.label}: {error}; export it again") from None
    return table.layout


def why_closed(location: str) -> str | None:
    """Why a file must not even be opened, where its path alone says so."""
    if _find(_MAIL_FILES, location):
        return MAIL
    around = [export for export in EXPORTS if _find(export.other_files, location)]
    if around and not any(_find_own(export, location) for export in around):
        return OTHER_PART
    return None


def closed_part(document: Document) -> str:
    """What a report calls a closed file. Paths below a folder of mail would name people."""
    mail, path = _find(_MAIL_FILES, document.location), str(document.path)
    below = len(document.location) - mail.end() if mail else 0
    return path[: max(0, len(path) - below)].rstrip("/") or "the folder"


def has_name_of_posts(location: str) -> bool:
    return any(_find_own(export, location) for export in EXPORTS)


def html_platform(location: str) -> str | None:
    """The platform of a page that would be its file of posts in a JSON download."""
    as_json = re.sub(r"(?i)\.html?$", ".json", location)
    owners = (export.platform for export in EXPORTS if _find_own(export, as_json))
    return next(owners, None) if as_json != location else None


class ExportFolders:
    """The folders in which exports lie. People keep other files there too, and attachments."""

    def __init__(self, documents: Sequence[Document]) -> None:
        patterns = [_MAIL_FILES, *(export.other_files for export in EXPORTS)]
        self._folders = {
            document.location[: match.start()]
            for document in documents
            for pattern in patterns
            if (match := _find(pattern, document.location))
        }

    def add(self, table: Table) -> None:
        """Note the folder around a table, if its name and its content are both an export's."""
        export, location = _export_of(table), table.document.location
        if export and (match := _find_own(export, location)):
            self._folders.add(location[: match.start()])

    def hold(self, document: Document) -> bool:
        return not document.named and document.location.startswith(tuple(self._folders))

    def hold_as_mail(self, document: Document) -> bool:
        return document.location.startswith(tuple(f"{top}messages/" for top in self._folders))


def is_known(table: Table) -> bool:
    """Whether a table inside an export is posts: an export's, or a table that names platforms."""
    if export := _export_of(table):
        return not export.has_lookalikes or bool(_find_own(export, table.document.location))
    is_labelled = find_key(table, "platform") in ("platform", "平台", "style", "风格")
    return is_labelled or bool(table.kind != "plain lines" and find_platform(table.document.stem))


def _export_of(table: Table) -> Export | None:
    with suppress(NotPosts):
        if layout := export_layout(table):
            return next(export for export in EXPORTS if export.platform == layout.platform)
    return None


def _find_own(export: Export, location: str) -> re.Match[str] | None:
    return _find(export.own_files and rf"(?:{export.own_files})(?:\.gz)?$", location)


def _find(pattern: str, location: str) -> re.Match[str] | None:
    return _from_a_slash(pattern).search(location) if pattern else None


@cache
def _from_a_slash(pattern: str) -> re.Pattern[str]:
    return re.compile(rf"(?<=/)(?:{pattern})", re.IGNORECASE)
