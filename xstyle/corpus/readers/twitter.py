"""The Twitter (X) archive: `tweets.js` and its Community and Circle files, or `tweets.csv`.

`account.js` names the author, and `note-tweet.js` completes long posts. Short links are expanded.
Of an edited post only the last version is kept. Posts to a Circle are private.
"""

import re
from collections import defaultdict
from dataclasses import dataclass
from typing import Any
from xml.sax.saxutils import unescape

from xstyle.corpus.readers.cells import (
    as_account,
    as_post_text,
    as_text,
    author,
    column_key,
    items_of,
    nested,
)
from xstyle.corpus.readers.documents import BrokenRecord, Document, NotPosts, TextFile
from xstyle.corpus.readers.records import BARE_REPOST, Export, Layout, Record, Row, Table, find_key
from xstyle.corpus.readers.tables import JSON_OPENING, json_table, neighbour_rows

_NAME = "Twitter archive"
_SCRIPT = re.compile(r"\s*window\.YTD\.(\w+)\.part\d+\s*=")
_SCRIPT_KEY = "window.YTD"  # under which a table's wrapper holds its script's name
# Never messages, likes or deleted posts.
_SCRIPTS_READ = re.compile("tweets?|account|(?:note|community|twitter_circle)_tweets?")
_CURE = "give data/tweets.js or the whole archive"
_SHARED_START = 20  # characters by which a long text is matched to its shortened post
_CSV_COLUMNS = "retweetedstatusid retweetedstatususerid retweetedstatustimestamp expandedurls"
_SHORT_LINK = re.compile(r"https?://t\.co/\w+", re.ASCII)
_NEXT_LINK = re.compile(r",\s*(?=https?://)")
_PICTURE = re.compile(r"https?://(?:twitter|x)\.com/\w+/status/\d+/(?:photo|video)/\d")

_Notes = dict[str, list[Any]]  # the whole texts of long posts, by how they start


def _open_script(document: Document, text: TextFile) -> Table | None:
    is_script = document.suffix == ".js" or _SCRIPT.match(text.start(4096))
    return _script_table(document, text) if is_script else None


def _script_table(document: Document, text: TextFile) -> Table:
    """The archive's files are JSON after an assignment: `window.YTD.tweets.part0 = [...]`."""
    start = text.start(4096)
    script = _SCRIPT.match(start)
    if not script:
        if not JSON_OPENING.match(start):
            raise NotPosts(document.label, "is a script", _CURE)
        return json_table(document, text)
    if not _SCRIPTS_READ.fullmatch(script[1]):
        cause = "is a part of a Twitter archive that holds no posts of yours"
        raise NotPosts(document.label, cause, _CURE)
    table = json_table(document, text, script.end())
    table.wrapper = table.wrapper or {_SCRIPT_KEY: script[1]}
    return table


def _layout(table: Table) -> Layout | None:
    """Recognise the archive's scripts, its list of posts saved as JSON, or its older table."""
    script = table.wrapper.get(_SCRIPT_KEY, "")
    if script == "account" or script.startswith("note_tweet"):
        reason = "account details" if script == "account" else "whole text of a post in tweets.js"
        return Layout(_NAME, lambda _: Record(dropped=reason), marks_private=True)
    if table.has("text", _CSV_COLUMNS):
        user_key = find_key(table, "user") or "\0"
        return Layout(f"{_NAME} (CSV)", lambda row: _csv_record(row, user_key))
    is_json_list = table.keys == {"tweet"} and table.unit == "record"
    if not (script or is_json_list or table.has("fulltext", "idstr entities retweeted")):
        return None
    accounts = neighbour_rows(table.document, "account", _script_table)
    owner = as_account(nested(accounts[0], "account", "username")) if accounts else None
    notes: _Notes = defaultdict(list)
    for row in neighbour_rows(table.document, "note-tweet", _script_table):
        note = row.get("notetweet")
        notes[as_text(str(nested(note, "core", "text"))[:100])[:_SHARED_START]].append(note)
    table.rows = list(table.rows)
    tweets = [_tweet(row) for _, row in table.rows if isinstance(row, dict)]
    circle = [
        _tweet(row) for row in neighbour_rows(table.document, "twitter-circle", _script_table)
    ]
    if script.startswith("twitter_circle"):
        circle += tweets
    archive = _Archive(
        notes,
        private={version for tweet in circle for version in (_id(tweet), *_versions(tweet))},
        replaced={version for tweet in tweets for version in _versions(tweet)[:-1]},
    )
    return Layout(_NAME, archive.record, owner, marks_private=table.kind == "JSON")


@dataclass(frozen=True)
class _Archive:
    """What other records and files say about a post."""

    notes: _Notes
    private: set[str]  # ids of posts to a Circle
    replaced: set[str]  # ids of posts that were edited later

    def record(self, row: Row) -> Record:
        row = _tweet(row)
        if "fulltext" not in row and "text" not in row:
            raise BrokenRecord("it has no 'full_text'")
        text, identifier = _unescaped(row.get("fulltext") or row.get("text")), _id(row)
        if text.startswith("RT @"):
            return Record(dropped=BARE_REPOST)
        if identifier in self.replaced:
            return Record(dropped="earlier version of an edited post")
        links = [
            (nested(link, "url"), nested(link, "expanded_url"))
            for link in items_of(nested(row, "entities", "urls"))
        ]
        if self.notes and (found := _note(self.notes, text, as_text(row.get("createdat")))):
            text, note = found
            for link in items_of(nested(note, "core", "urls")):
                links.append((nested(link, "shortUrl"), nested(link, "expandedUrl")))
        # Twitter appends a link to each picture, which the author did not type.
        links += [
            (nested(media, "url"), "") for media in items_of(nested(row, "entities", "media"))
        ]
        return Record(
            _expanded(text, links),
            row.get("createdat"),
            author(row.get("user")),
            identities=(identifier,) if identifier.isdigit() and "idstr" in row else (),
            private=bool(identifier) and identifier in self.private,
        )


def _csv_record(row: Row, user_key: str) -> Record:
    text = _unescaped(row.get("text"))
    if text.startswith("RT @") or as_text(row.get("retweetedstatusid")):
        return Record(dropped=BARE_REPOST)
    # The targets stand in the order of the short links, and one may be listed several times.
    shorts = dict.fromkeys(_SHORT_LINK.findall(text))
    listed = dict.fromkeys(filter(None, _NEXT_LINK.split(as_text(row.get("expandedurls")))))
    targets = ["" if _PICTURE.match(target) else target for target in listed]
    links = list(zip(shorts, targets, strict=True)) if len(shorts) == len(targets) else []
    return Record(_expanded(text, links), row.get("timestamp"), author(row.get(user_key)))


def _tweet(row: Row) -> Row:
    if isinstance(row.get("tweet"), dict):
        return {column_key(key): value for key, value in row["tweet"].items()}
    return row


def _id(tweet: Row) -> str:
    return str(tweet.get("idstr") or tweet.get("id") or "").strip()


def _versions(tweet: Row) -> list[str]:
    """The ids of a post's versions, oldest first."""
    edits = tweet.get("editinfo")
    control = nested(edits, "initial") or nested(edits, "edit", "editControlInitial")
    return [str(version).strip() for version in items_of(nested(control, "editTweetIds"))]


def _unescaped(text: Any) -> str:
    return as_text(unescape(as_post_text(text)))


def _expanded(text: str, links: list[tuple[Any, Any]]) -> str:
    for short, target in links:
        if short and isinstance(short, str) and isinstance(target, str):
            text = text.replace(short, target)
    return as_text(text)


def _note(notes: _Notes, text: str, created: str) -> tuple[str, Any] | None:
    """The long text written in the same minute, which lacks a reply's opening mentions."""
    body = text
    while body[:_SHARED_START] not in notes and body.startswith("@") and " " in body:
        body = body.partition(" ")[2]
    for note in notes.get(body[:_SHARED_START], []):
        # `Sat Mar 02 09:15:00 +0000 2024` against `2024-03-02T09:15:00.000Z`, both in UTC
        if as_text(nested(note, "createdAt"))[8:16].replace("T", " ") == created[8:16]:
            return text.removesuffix(body) + as_text(nested(note, "core", "text")), note
    return None


EXPORT = Export(
    "twitter",
    _layout,
    own_files=r"(?:data/)?(?:(?:community-|twitter-circle-)?tweets?(?:-part\d+)?\.js|tweets\.csv)",
    other_files=r"(?:data/)?(?:tweets?|(?:community|deleted|twitter_circle)_tweets?)_media/",
    from_text=_open_script,
    neighbours={r"(?i).*\.js": r"(?:account|note-tweets?|twitter-circle-tweets?)(?:-part\d+)?\.js"},
)
