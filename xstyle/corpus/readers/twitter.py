"""The Twitter (X) archive."""

from collections import defaultdict
from functools import partial
from typing import Any
from xml.sax.saxutils import unescape

from xstyle.corpus.readers.columns import author
from xstyle.corpus.readers.documents import Document
from xstyle.corpus.readers.json_files import json_table
from xstyle.corpus.readers.problems import BrokenRecord
from xstyle.corpus.readers.records import BARE_REPOST, Layout, Record, Row, Table
from xstyle.corpus.readers.text_files import open_text
from xstyle.corpus.readers.values import as_account, as_text, column_key, inner, items_of

_NAME = "Twitter archive"
_SHARED_START = 20  # characters by which a long text is matched to its shortened post

Notes = dict[str, list[Any]]  # the whole texts of long posts, by how they start


def layout(table: Table) -> Layout | None:
    """Recognise the archive's scripts, or its list of posts saved as JSON."""
    script = table.wrapper.get("script")
    if script in ("account", "note_tweet"):
        reason = "account details" if script == "account" else "whole text of a post in tweets.js"
        return Layout(_NAME, lambda _: Record(dropped=reason), "twitter")
    is_json_list = table.keys == {"tweet"} and table.unit == "record"
    if not (script or is_json_list or table.has("fulltext", "idstr entities retweeted")):
        return None
    accounts = _neighbour(table.document, "account.js")
    owner = as_account(inner(accounts[0], "account", "username")) if accounts else None
    notes: Notes = defaultdict(list)
    for row in _neighbour(table.document, "note-tweet.js"):
        note = row.get("notetweet")
        notes[as_text(inner(note, "core", "text"))[:_SHARED_START]].append(note)
    return Layout(_NAME, partial(_record, notes), "twitter", owner)


def _neighbour(document: Document, name: str) -> list[Row]:
    if name not in document.neighbours:
        return []
    other = document.neighbours[name]
    table = json_table(other, open_text(other.label, other.read()))
    return [row for _, row in table.rows if isinstance(row, dict)]


def _record(notes: Notes, row: Row) -> Record:
    if isinstance(row.get("tweet"), dict):
        row = {column_key(key): value for key, value in row["tweet"].items()}
    if "fulltext" not in row and "text" not in row:
        raise BrokenRecord("it has no 'full_text'")
    text = as_text(unescape(as_text(row.get("fulltext") or row.get("text"))))
    if text.startswith("RT @"):
        return Record(dropped=BARE_REPOST)
    links = [
        (inner(link, "url"), inner(link, "expanded_url"))
        for link in items_of(inner(row, "entities", "urls"))
    ]
    if notes and (found := _note(notes, text, as_text(row.get("createdat")))):
        text, note = found
        for link in items_of(inner(note, "core", "urls")):
            links.append((inner(link, "shortUrl"), inner(link, "expandedUrl")))
    # Twitter appends a link to each picture, which the author did not type.
    links += [(inner(media, "url"), "") for media in items_of(inner(row, "entities", "media"))]
    for short, target in links:
        if short and isinstance(short, str) and isinstance(target, str):
            text = text.replace(short, target)
    identifier = as_text(row.get("idstr"))
    return Record(
        as_text(text),
        row.get("createdat"),
        author(row.get("user")),
        identities=(identifier,) if identifier.isdigit() else (),
    )


def _note(notes: Notes, text: str, created: str) -> tuple[str, Any] | None:
    """The long text written in the same minute, which lacks a reply's opening mentions."""
    body = text
    while body[:_SHARED_START] not in notes and body.startswith("@") and " " in body:
        body = body.partition(" ")[2]
    for note in notes.get(body[:_SHARED_START], []):
        # `Sat Mar 02 09:15:00 +0000 2024` against `2024-03-02T09:15:00.000Z`, both in UTC
        if as_text(inner(note, "createdAt"))[8:16].replace("T", " ") == created[8:16]:
            return text.removesuffix(body) + as_text(inner(note, "core", "text")), note
    return None
