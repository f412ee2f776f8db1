"""A Bluesky repository: one CAR file, which holds CBOR blocks, each named by its hash.

The author is the account's DID, as the file lacks its handle. Shortened links are expanded, and a
quote counts as a comment on a repost.
"""

import hashlib
import io
import re
from collections.abc import Iterator
from typing import Any

import cbor2

from xstyle.corpus.readers.cells import as_account, as_text, items_of, nested
from xstyle.corpus.readers.documents import Document, one_line
from xstyle.corpus.readers.records import BARE_REPOST, Export, Layout, Record, Row, Table
from xstyle.errors import InputError

_CAR_MARK = re.compile(rb".{1,2}\xa2(?:eroots|gversion)", re.DOTALL)  # a length, then the header
_KIND = "CAR"
_POST = "app.bsky.feed.post"
_NO_POSTS = {"app.bsky.feed.repost": BARE_REPOST, "app.bsky.feed.like": "like"}
_QUOTES = ("app.bsky.embed.record", "app.bsky.embed.recordWithMedia")
_NAME_BYTES, _HASH_BYTES = 36, 32  # a block's name ends in its SHA-256

_Blocks = dict[bytes, bytes]


def _repository(document: Document, data: bytes) -> Table | None:
    """The posts, reposts and likes, in the order of their keys, which follows time."""
    if not _CAR_MARK.match(data) and document.suffix != ".car":
        return None
    try:
        sections = _sections(data)
        header = cbor2.loads(next(sections, b""))
        blocks = {section[:_NAME_BYTES]: section[_NAME_BYTES:] for section in sections}
        commit = _follow(blocks, header["roots"][0])
        rows = [
            {"key": key, "value": _follow(blocks, link)}
            for key, link in sorted(_entries(blocks, commit["data"]), key=lambda entry: entry[0])
            if key.partition("/")[0] in (_POST, *_NO_POSTS)
        ]
        wrapper = {"did": commit["did"]}
    except (cbor2.CBORError, ValueError, LookupError, TypeError, AttributeError) as error:
        raise InputError(
            f"{document.label} is not a whole Bluesky repository ({one_line(error)}): "
            "export it again"
        ) from None
    return Table(document, _KIND, ["key", "value"], enumerate(rows, 1), "record", wrapper=wrapper)


def _sections(data: bytes) -> Iterator[bytes]:
    """Each section follows its length, which is written seven bits to a byte."""
    stream, length, shift = io.BytesIO(data), 0, 0
    while byte := stream.read(1):
        length, shift = length | (byte[0] & 0x7F) << shift, shift + 7
        if length > len(data) - stream.tell() or shift > 63:
            raise ValueError("it is cut short")
        if byte[0] < 0x80:
            yield stream.read(length)
            length, shift = 0, 0


def _follow(blocks: _Blocks, link: Any) -> Any:
    name = link.value[1:]  # a link is a CBOR tag around a zero byte and the name
    if name not in blocks or hashlib.sha256(blocks[name]).digest() != name[-_HASH_BYTES:]:
        raise ValueError("a block is missing or damaged")
    return cbor2.loads(blocks[name])


def _entries(blocks: _Blocks, root: Any) -> Iterator[tuple[str, Any]]:
    """Walk the tree of keys. A record that is not in it has been deleted."""
    waiting, seen = [root], set()
    while waiting:
        link = waiting.pop()
        if link is None or link.value in seen:
            continue
        seen.add(link.value)
        node, key = _follow(blocks, link), b""
        waiting.append(node.get("l"))
        for entry in node["e"]:
            key = key[: entry["p"]] + entry["k"]
            waiting.append(entry.get("t"))
            yield key.decode(), entry["v"]


def _layout(table: Table) -> Layout | None:
    if table.kind != _KIND:
        return None
    return Layout("Bluesky repository", _record, as_account(table.wrapper["did"]))


def _record(row: Row) -> Record:
    post = row["value"]
    if reason := _NO_POSTS.get(row["key"].partition("/")[0]):
        return Record(dropped=reason)
    return Record(
        as_text(_with_whole_links(nested(post, "text"), items_of(nested(post, "facets")))),
        nested(post, "createdAt"),
        identities=(row["key"],),
        comments_on_repost=nested(post, "embed", "$type") in _QUOTES,
    )


def _with_whole_links(text: Any, facets: list[Any]) -> Any:
    """Put each link's target for its shortened form. Words that only carry a link stay."""
    if not isinstance(text, str):
        return text
    links = {
        (start, end): target
        for facet in facets
        for feature in items_of(nested(facet, "features"))
        if isinstance(target := nested(feature, "uri"), str)
        and isinstance(start := nested(facet, "index", "byteStart"), int)
        and isinstance(end := nested(facet, "index", "byteEnd"), int)
    }
    data = text.encode()  # facets count bytes
    for (start, end), target in sorted(links.items(), reverse=True):
        shown = data[start:end].decode(errors="replace").rstrip(".…")
        if "." in shown and shown.lower() in target.lower():
            data = data[:start] + target.encode() + data[end:]
    return data.decode()


EXPORT = Export("bluesky", _layout, from_bytes=_repository)
