"""A Mastodon archive: `outbox.json`, with the author from `actor.json`.

HTML becomes text, without content warnings or descriptions of pictures. Unlisted posts are
public, followers-only posts are private, and direct posts are messages.
"""

import html
import re
from functools import partial
from typing import Any

from xstyle.corpus.readers.cells import as_account, as_text, nested
from xstyle.corpus.readers.documents import BrokenRecord, NotPosts
from xstyle.corpus.readers.records import BARE_REPOST, MESSAGE, Export, Layout, Record, Row, Table
from xstyle.corpus.readers.tables import neighbour_rows, unwrap

_PUBLIC = {"https://www.w3.org/ns/activitystreams#Public", "as:Public", "Public"}
_QUOTED_POST = re.compile(r'<p class="quote-inline">[^<]*<a .{0,1000}?</p>')  # added by Mastodon
_PARAGRAPH = re.compile(r"</p>\s*<p\b[^<>]*>")
_LINE_BREAK = re.compile(r"<br\s*/?>")
_TAG = re.compile(r"</?[a-zA-Z][^<>]*>")


def _layout(table: Table) -> Layout | None:
    if not unwrap(table, "orderedItems"):
        return None
    items = [row for _, row in table.rows if isinstance(row, dict)]
    if not items:  # as in likes.json and bookmarks.json, which list addresses
        raise NotPosts(table.label, "holds no posts", "give outbox.json or the whole archive")
    [actor, *_] = neighbour_rows(table.document, "actor") or [{}]
    address = as_text(actor.get("id") or items[0].get("actor"))
    owner = as_account(actor.get("preferredusername") or address.rpartition("/")[2])
    followers = as_text(actor.get("followers")) or f"{address}/followers"
    record = partial(_record, followers)
    return Layout("Mastodon archive", record, owner, marks_private=True)


def _record(followers: str, row: Row) -> Record:
    if row.get("type") == "Announce":
        return Record(dropped=BARE_REPOST)
    post = row.get("object")
    if row.get("type") != "Create" or not isinstance(post, dict):
        raise BrokenRecord("it is neither a post nor a boost")
    to, cc = (_addresses(post.get(key, row.get(key))) for key in ("to", "cc"))
    is_public = not _PUBLIC.isdisjoint(to + cc)
    if not is_public and followers not in to:
        return Record(dropped=MESSAGE)
    markup = _QUOTED_POST.sub("", as_text(post.get("content")))
    markup = _LINE_BREAK.sub("\n", _PARAGRAPH.sub("\n\n", markup))
    identifier = as_text(post.get("id"))
    return Record(
        as_text(html.unescape(_TAG.sub("", markup))),
        post.get("published") or row.get("published"),
        identities=(identifier,) if identifier else (),
        private=not is_public,
        comments_on_repost=bool(nested(post, "quote")),
    )


def _addresses(value: Any) -> list[str]:
    return [as_text(one) for one in (value if isinstance(value, list) else [value])]


EXPORT = Export(
    "mastodon",
    _layout,
    own_files=r"outbox\.json",
    other_files="media_attachments/",
    neighbours={r"outbox.*": r"actor\.json"},
)
