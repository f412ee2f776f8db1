"""Meta's downloads in JSON: Facebook's posts, Instagram's captions, and Threads.

Threads comes inside an Instagram download, which then gives two platforms. Instagram's archived
posts are private; its stories and comments are not read. No file states a post's audience.
"""

import re
import unicodedata
from functools import partial
from typing import Any

from xstyle.corpus.readers.cells import as_text, from_unix, items_of, nested
from xstyle.corpus.readers.records import Export, Layout, Record, Row, Table, find_key
from xstyle.corpus.readers.tables import unwrap

# Patterns for the folders of a download.
_SHARED_FOLDERS = (
    r"(?:ads_information|apps_and_websites_off_of_\w+|logged_information"
    r"|security_and_login_information)/"
)
_INSTAGRAM_FOLDER = "your_instagram_activity/"
_FACEBOOK_FOLDER = "(?:your_facebook_activity|your_activity_across_facebook)/"

_ZIP_NAME = re.compile(r"/instagram-([\w.]+)-\d{4}-\d\d-\d\d-")
_TAGGED_PERSON = re.compile(r"@\[\d+:\d+:([^\[\]]*)\]")
_FACEBOOK_KEYS = {"timestamp", "data", "attachments", "title", "tags"}


def _facebook_layout(table: Table) -> Layout | None:
    """Recognise the list of posts. Likes and comments have its keys, but no `post` in `data`."""
    if not table.kind.startswith("JSON"):
        return None
    if {"timestamp", "data"} <= table.wrapper.keys() <= _FACEBOOK_KEYS and _facebook_text(
        table.wrapper
    ):
        table.rows = [(1, table.wrapper)]  # a single post, whose `data` is no list of posts
    elif not unwrap(table, "status_updates_v2", "group_posts_v2"):
        keys = table.keys
        if not (
            {"timestamp", "data"} <= keys or {"timestamp", "attachments"} <= keys <= _FACEBOOK_KEYS
        ):
            return None
        table.rows = list(table.rows)
        has_post = any(
            isinstance(row, dict) and _facebook_text(row) is not None for _, row in table.rows
        )
        if not has_post and "your_posts" not in table.document.name:
            return None
    return Layout("Facebook download", _facebook_record)


def _facebook_text(row: Row) -> object:
    posts = (nested(part, "post") for part in items_of(row.get("data")))
    return next((post for post in posts if post is not None), None)


def _facebook_record(row: Row) -> Record:
    return Record(
        _TAGGED_PERSON.sub(r"\1", _repaired(_facebook_text(row))), from_unix(row.get("timestamp"))
    )


def _instagram_layout(table: Table) -> Layout | None:
    archived = unwrap(table, "ig_archived_post_media")
    if not (archived or unwrap(table, "ig_reels_media") or _is_feed(table)):
        return None
    private = archived or table.document.name.lower().startswith("archived_posts")
    owner = _instagram_account(table.document.location)
    record = partial(_caption_record, private=private)
    return Layout("Instagram download", record, owner, marks_private=True)


def _is_feed(table: Table) -> bool:
    """A table of one's own may have a `media` column too, but without Instagram's keys in it."""
    if "media" not in table.keys or not table.kind.startswith("JSON") or find_key(table, "text"):
        return False
    table.rows = list(table.rows)
    pictures = (picture for _, row in table.rows for picture in items_of(nested(row, "media")))
    return any(
        isinstance(one, dict) and one.keys() & {"uri", "creation_timestamp"} for one in pictures
    )


def _threads_layout(table: Table) -> Layout | None:
    if not unwrap(table, "text_post_app_text_posts"):
        return None
    owner = _instagram_account(table.document.location)
    return Layout("Threads download", _caption_record, owner)


def _caption_record(row: Row, *, private: bool = False) -> Record:
    """An Instagram or Threads item. Its text and time are on it, or else on its first picture."""
    first = next(iter(items_of(row.get("media"))), None)
    time = row.get("creationtimestamp") or nested(first, "creation_timestamp")
    text = _repaired(row.get("title")) or _repaired(nested(first, "title"))
    return Record(text, from_unix(time), private=private)


def _instagram_account(location: str) -> str | None:
    """Only the name of the download says whose it is."""
    names = _ZIP_NAME.findall(location)
    return names[-1] if names else None


def _repaired(text: Any) -> str:
    """Meta escapes each UTF-8 byte as a character. Some look like spaces, so mend it first."""
    try:
        return as_text(unicodedata.normalize("NFC", text).encode("latin-1").decode("utf-8"))
    except (UnicodeError, TypeError):
        return as_text(text)


FACEBOOK = Export(
    "facebook",
    _facebook_layout,
    own_files=rf"(?:{_FACEBOOK_FOLDER})?(?:posts/|groups/)?(?:your_posts|group_posts_and)[^/]*\.json",
    other_files=rf"{_FACEBOOK_FOLDER}|{_SHARED_FOLDERS}|(?:posts/)?other_people.?s_posts",
    has_lookalikes=True,
)
INSTAGRAM = Export(
    "instagram",
    _instagram_layout,
    own_files=rf"(?:{_INSTAGRAM_FOLDER})?(?:media/|content/)?"
    r"(?:posts_\d+|(?:reels|archived_posts)(?:_\d+)?)\.json",
    other_files=_INSTAGRAM_FOLDER,
    has_lookalikes=True,
)
THREADS = Export(
    "threads",
    _threads_layout,
    own_files=rf"(?:{_INSTAGRAM_FOLDER})?(?:threads/)?threads_and_replies(?:_\d+)?\.json",
    other_files=_INSTAGRAM_FOLDER,
)
