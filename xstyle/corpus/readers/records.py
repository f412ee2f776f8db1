"""One spelling for the names, labels and text that files spell in many ways.

A table of any kind, and what an export's layout makes of its rows.

The posts read so far, and what became of every other record.
"""

import math
import re
import unicodedata
from collections import Counter
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from functools import cached_property, lru_cache
from typing import Any

from xstyle.corpus.examples import CrossPost, Post, References, Split
from xstyle.corpus.readers import documents
from xstyle.corpus.readers.documents import BrokenRecord, Document, flag, kind_of, quoted
from xstyle.errors import InputError
from xstyle.text.platforms import find_platform

_ONE_SPELLING = ("weibo", "douban", "twitter", "facebook")  # the persona paper's platforms
_SEPARATORS = re.compile(r"[\s_\-\ufeff]+")
_INVISIBLE = re.compile(r"\x1b\[[0-9;]*m|[\x00-\x08\x0e-\x1f\u200b\ufeff]")
_HALF_CHARACTER = re.compile(r"[\ud800-\udfff]")  # what is left of an emoji that was cut in two
_NEEDS_CLEANING = re.compile(r"[\x00-\x08\n\r\x0e-\x1f\xa0\u200b\ufeff\ud800-\udfff]")
_ROUNDED = re.compile(r"\d(?:[.,]\d+)?[eE]\+\d+")
_DRESSED_NUMBER = re.compile(r'(\d+)\.0+|="(\d+)"|\'(\d+)')
_GROUPED_NUMBER = re.compile(r"\d{1,3}(?:[,. ]\d{3})+|[０-９]+")
_SHEET_ERRORS = {"#NAME?", "#VALUE!", "#REF!", "#DIV/0!", "#ERROR!"}
_YES = {"true", "yes", "y", "1", "是"}
_NO = {"false", "no", "n", "f", "0", "否"}
_PUBLIC = {
    *("public", "unlisted", "everyone", "anyone", "all", "visible", "published", "membernetwork"),
    *("公开", "公開", "所有人", "所有人可见", "", "无", "none", "null", "nan", "na", "n/a", *_NO),
}
_DIRECT = {"direct", "dm", "directmessage", "privatemessage", "specified", "私信"}


@lru_cache(maxsize=4096)
def column_key(name: str) -> str:
    """A column's name without its letter case, width, spaces and underscores."""
    return _SEPARATORS.sub("", unicodedata.normalize("NFKC", name)).casefold()


@lru_cache(maxsize=4096)
def platform_key(label: str) -> str:
    """What all the names of one platform, and all letter cases of another label, share."""
    platform = find_platform(label)
    return platform.name if platform else label.casefold()


@lru_cache(maxsize=4096)
def style_name(label: str) -> str:
    """The style of a label. Models store it, so most labels stay as the user wrote them."""
    is_initials = label.isascii() and len(label) < 3
    return key if (key := platform_key(label)) in _ONE_SPELLING and not is_initials else label


def as_text(value: Any) -> str:
    """A cell as text, free of what saving and copying add to it unseen."""
    if value is None or (isinstance(value, float) and math.isnan(value)):
        return ""
    if isinstance(value, float) and value.is_integer():
        value = int(value)
    if isinstance(value, dict | list | bytes):
        raise BrokenRecord(f"{kind_of(value)} stands where text should")
    text = str(value)
    require_post_size(text)
    if _NEEDS_CLEANING.search(text):
        text = _HALF_CHARACTER.sub("\ufffd", _INVISIBLE.sub("", text)).replace("\xa0", " ")
        lines = text.replace("\r\n", "\n").replace("\r", "\n").split("\n")
        text = "\n".join(line.rstrip(" ") for line in lines)
    return unicodedata.normalize("NFC", text).strip()


def require_post_size(text: str) -> None:
    most = documents.POST_BYTES
    if 4 * len(text) > most and len(text.encode(errors="replace")) > most:
        cause = f"it is longer than the limit of {most:,} bytes for one post"
        raise BrokenRecord(cause, "shorten or remove it")


def as_post_text(value: Any) -> str:
    text = as_text(value)
    if text in _SHEET_ERRORS:
        raise BrokenRecord(f"a spreadsheet took the text for a formula and left {text}")
    return text


def as_account(value: Any) -> str | None:
    """An account's name or number. A number that has lost digits would merge two people."""
    name = as_text(value)
    if _ROUNDED.fullmatch(name) or (isinstance(value, float) and abs(value) >= 1e15):
        raise BrokenRecord(
            f"the account {quoted(value)} has been rounded", "save that column as text"
        )
    number = _DRESSED_NUMBER.fullmatch(name)
    if not number and _GROUPED_NUMBER.fullmatch(name):
        return re.sub(r"\D", "", unicodedata.normalize("NFKC", name))
    return number[number.lastindex or 0] if number else name or None


def is_yes(value: Any) -> bool:
    return as_text(value).casefold() in _YES


def is_no(value: Any) -> bool:
    return as_text(value).casefold() in _NO


def is_private(visibility: Any) -> bool:
    """Audiences have many names, so any that is not known to be public counts as private."""
    return _audience(visibility) not in _PUBLIC


def is_direct(visibility: Any) -> bool:
    return _audience(visibility) in _DIRECT


def _audience(visibility: Any) -> str:
    if isinstance(visibility, dict):  # as the interfaces of Facebook and Weibo give it
        visibility = visibility.get("value", visibility.get("type", "private"))
    return column_key(as_text(visibility)).rstrip(".")


def inner(value: Any, *keys: str) -> Any:
    """Look into nested objects, giving None where one is missing or is something else."""
    for key in keys:
        value = value.get(key) if isinstance(value, dict) else None
    return value


def items_of(value: Any) -> list[Any]:
    return value if isinstance(value, list) else []


Row = dict[str, Any]  # keyed by `column_key`
Rows = Iterable[tuple[int, Row | BrokenRecord]]

NO_TEXT = "no text"
BARE_REPOST = "repost without a comment"
MESSAGE = "direct message"
PRIVATE = "private"


@dataclass
class Table:
    """Numbered rows from a file, a sheet or a DataFrame. They can be gone through once."""

    document: Document
    kind: str  # "CSV", "JSON", "plain lines"...
    columns: list[str]  # as the file spells them
    rows: Rows
    unit: str = "line"  # what the numbers count
    sheet: str = ""
    wrapper: Row = field(default_factory=dict)  # what a file says around its list of rows
    notices: list[str] = field(default_factory=list)
    layout: "Layout | None" = None  # once it is recognised as an export

    @cached_property
    def keys(self) -> frozenset[str]:
        return frozenset(map(column_key, self.columns))

    @property
    def label(self) -> str:
        return self.document.label + (f", sheet {self.sheet!r}" if self.sheet else "")

    def place(self, number: int) -> str:
        """Where a row stands, for an error."""
        return f"{self.label}, {self.unit} {number}"

    def has(self, text: str, marks: str) -> bool:
        """Whether it has this text column and two of a layout's others, as people delete some."""
        return text in self.keys and len(self.keys.intersection(marks.split())) >= 2


def intact(row: Row | BrokenRecord) -> Row:
    """Raise the fault of a row that could not be read."""
    if isinstance(row, BrokenRecord):
        raise row
    return row


@dataclass(slots=True)
class Record:
    """What one row says. Its time is still as the file spells it."""

    text: str = ""
    time: Any = None
    user: str | None = None
    platform: str | None = None
    identities: tuple[str, ...] = ()  # two records of one account that share one are one post
    private: bool = False
    repost: bool = False
    dropped: str | None = None  # why it is no post
    split: Split | None = None
    references: References | None = None
    crosspost: str | None = None  # shared by the versions of one message
    generated: bool = False


@dataclass(frozen=True)
class Layout:
    """How to read the rows of one tool's export."""

    name: str
    record: Callable[[Row], Record]
    platform: str | None = None
    owner: str | None = None  # the author of rows that name none
    marks_private: bool = False  # in a way that would be lost if it were read as a plain table


@dataclass(frozen=True)
class Export:
    """One platform's export. The patterns match a path, from the export's top folder down."""

    platform: str
    layout: Callable[[Table], Layout | None]
    own_files: str = ""  # those that hold the owner's posts
    other_files: str = ""  # files and folders that only this export has; opened only if own
    has_lookalikes: bool = False  # files in the layout of posts, with deleted or others' words


@dataclass
class FileAccount:
    """One file's records: each is among its `posts`, or counted under one reason in `dropped`."""

    path: str
    format: str
    records: int = 0
    posts: int = 0
    commented_reposts: int = 0  # among the posts
    private: int = 0  # posts, kept or not
    dropped: Counter[str] = field(default_factory=Counter)


@dataclass
class Ledger:
    posts: list[Post] = field(default_factory=list)
    cross_posts: list[CrossPost] = field(default_factory=list)
    files: list[FileAccount] = field(default_factory=list)
    skipped: dict[str, str] = field(default_factory=dict)  # file or sheet -> why it was not read
    broken: list[str] = field(default_factory=list)  # where, and what is wrong
    notices: list[str] = field(default_factory=list)
    generated: bool = False

    @property
    def private(self) -> int:
        return sum(file.private for file in self.files)

    @property
    def undated(self) -> int:
        """The posts that have an author, and so a place in a history, but no time."""
        return sum(post.time is None and post.user is not None for post in self.posts)

    def report(
        self, place: str, error: BrokenRecord, file: FileAccount | None, *, skip: bool
    ) -> None:
        """Count a broken record if such are skipped, and else stop."""
        if not skip:
            raise InputError(
                f"{place}: {error}: {error.cure}, or pass {flag('skip_broken')}"
            ) from None
        self.broken.append(f"{place}: {error}")
        if file:
            file.dropped["broken"] += 1

    def notice(self, text: str) -> None:
        if text not in self.notices:
            self.notices.append(text)
