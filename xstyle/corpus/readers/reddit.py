"""A Reddit export: `posts.csv` and `comments.csv`, which name no author.

A submission is its title, a blank line and its body. Markdown is kept, but quoted lines (`>`),
`[deleted]` and `[removed]` are not.
"""

import re

from xstyle.corpus.readers.cells import as_post_text, as_text
from xstyle.corpus.readers.records import Export, Layout, Record, Row, Table, find_key

_NOTICE = re.compile(r"\[ ?(?:deleted|removed)(?: by [\w ]+)? ?\]", re.IGNORECASE)
_QUOTATION = re.compile(r"^ {0,3}(?:>|&gt;)(?!!).*\n?", re.MULTILINE)  # >!this!< is a spoiler
_EMPTY_PARAGRAPH = re.compile(r"&(?:amp;)?#x200B;")  # left by Reddit's editor
_GAP = re.compile(r"\n{3,}")


def _layout(table: Table) -> Layout | None:
    """Collections of many people's comments have these columns too, and one for the author."""
    is_export = table.has("body", "permalink subreddit gildings") and "date" in table.keys
    if not is_export or find_key(table, "user") or find_key(table, "platform"):
        return None
    return Layout("Reddit export", _record)


def _record(row: Row) -> Record:
    parts = as_post_text(row.get("title")), as_post_text(row.get("body"))
    title, body = ("" if _NOTICE.fullmatch(part) else part for part in parts)
    body = _EMPTY_PARAGRAPH.sub("", _QUOTATION.sub("", body))
    text = as_text(_GAP.sub("\n\n", f"{title}\n\n{body}"))
    link = as_text(row.get("permalink"))  # a submission and a comment can have the same id
    return Record(
        text,
        row.get("date"),
        identities=(link,) if link else (),
        dropped="deleted or removed" if not text and _NOTICE.fullmatch(parts[1]) else None,
    )


EXPORT = Export(
    "reddit",
    _layout,
    own_files=r"(?:posts|comments)\.csv",
    other_files=r"(?:(?:post|comment|messages?(?:_archive)?)_headers|subscribed_subreddits)\.csv$",
)
