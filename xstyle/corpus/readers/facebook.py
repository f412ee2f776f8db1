"""The posts of a Facebook download in JSON."""

import re
import unicodedata

from xstyle.corpus.readers.records import Layout, Record, Row, Table
from xstyle.corpus.readers.values import as_text, inner, items_of

_TAGGED_PERSON = re.compile(r"@\[\d+:\d+:([^\[\]]*)\]")
_KEYS = {"timestamp", "data", "attachments", "title", "tags"}


def layout(table: Table) -> Layout | None:
    """Recognise the list of posts. Likes and comments have its keys, but no `post` in `data`."""
    is_like_posts = {"timestamp", "data"} <= table.keys or (
        {"timestamp", "attachments"} <= table.keys <= _KEYS
    )
    if not is_like_posts or not table.kind.startswith("JSON"):
        return None
    table.rows = list(table.rows)
    has_post = any(isinstance(row, dict) and _post(row) is not None for _, row in table.rows)
    if has_post or "your_posts" in table.document.name:
        return Layout("Facebook download", _record, "facebook")
    return None


def _post(row: Row) -> object:
    posts = (inner(part, "post") for part in items_of(row.get("data")))
    return next((post for post in posts if post is not None), None)


def _record(row: Row) -> Record:
    text = as_text(_repaired(_post(row)))
    return Record(_TAGGED_PERSON.sub(r"\1", text), row.get("timestamp"))


def _repaired(text: object) -> object:
    """Facebook escapes each UTF-8 byte as a character. Some look like spaces, so mend it first."""
    if not isinstance(text, str):
        return text
    try:
        return unicodedata.normalize("NFC", text).encode("latin-1").decode("utf-8")
    except UnicodeError:
        return text
