"""From a table's rows to records, which say what each row holds.

A `Layout` turns one row into one `Record`. Each platform's reader defines an `Export`, which
recognises its tables and gives their layout. Any other table gets `table_layout`, which finds
the columns by their names.
"""

import re
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from datetime import datetime, time
from functools import cached_property
from typing import Any

from xstyle.corpus.examples import References, Split
from xstyle.corpus.readers.cells import (
    as_post_text,
    as_text,
    author,
    column_key,
    is_direct,
    is_no,
    is_private,
)
from xstyle.corpus.readers.documents import BrokenRecord, Document, NotPosts, TextFile, flag, quoted
from xstyle.errors import InputError, unknown_name

Row = dict[str, Any]  # keyed by `column_key`
Rows = Iterable[tuple[int, Row | BrokenRecord]]

# Reasons for which a record is dropped, as `xstyle data` reports them.
NO_TEXT = "no text"
BARE_REPOST = "repost without a comment"
MESSAGE = "direct message"
PRIVATE = "private"

# Column keys, the likeliest first. `source` and 来源 are missing on purpose: they name a device.
_NAMES = {
    "text": "text fulltext content body posttext postcontent tweettext post tweet message sentence "
    "caption statusmessage selftext review comment 正文 微博正文 微博内容 内容 內容 文本 文字 "
    "帖子内容 帖子 推文 文案 我的短评 短评 评论内容 评论",
    "user": "user userid uid authorid author username screenname handle account nickname poster "
    "用户id 用户 用戶 作者id 作者 用户名 用户昵称 昵称 账号 博主 发布者",
    "platform": "platform style site network socialnetwork label 平台 平臺 来源平台 发布平台 "
    "网站 风格",
    "time": "time timestamp datetime createdat createdtime createdutc created postedat "
    "publishedat publishtime posttime postdate posted published date "
    "时间 時間 发布时间 完整日期 创建时间 发表时间 发布日期 打分日期 日期",
    "id": "id postid tweetid statusid 微博id 帖子id",
    "private": "private isprivate visibility privacy protected isprotected 可见性 可见范围 私密 "
    "是否私密 audience",
    "split": "split",
}
_KEYS = {role: names.split() for role, names in _NAMES.items()}
_PUBLIC_KEYS = {"public", "ispublic", "公开", "是否公开"}
_INVISIBLE = ("visibility", "false")  # elsewhere, false means not private
_SPLITS: dict[str, Split] = {"train": "train", "test": "test"}
_SPLITS.update(dict.fromkeys(("dev", "val", "valid", "validation"), "dev"))
_CLOCK = re.compile(r"\d{1,2}:\d\d(?::\d\d)?(?: ?[AaPp][Mm])?")


@dataclass
class Table:
    """Numbered rows from a file, a sheet or a DataFrame. `rows` may be an iterator.

    `keys` has the columns' names, as `column_key` spells them. If a JSON file is one object,
    `wrapper` is that object, and `tables.unwrap` takes the rows from a list inside it.
    """

    document: Document
    kind: str  # "CSV", "JSON", "plain lines"...
    columns: list[str]  # as the file spells them
    rows: Rows
    unit: str = "line"  # what the numbers count
    sheet: str = ""
    wrapper: Row = field(default_factory=dict)
    notices: list[str] = field(default_factory=list)
    # Set once the table is recognised as an export.
    export: "Export | None" = None
    layout: "Layout | None" = None
    # Applied to each line's keys and cells, for a tool whose lines do not match its header.
    repair: Callable[[Sequence[str], Sequence[Any]], Sequence[Any]] | None = None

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
        """Whether it has the column `text` and two of those in `marks`, as people delete some."""
        return text in self.keys and len(self.keys.intersection(marks.split())) >= 2


@dataclass(slots=True)
class Record:
    """What one row says. `time` may be in any usual spelling, or Unix seconds.

    Set `dropped` for a row that is not the user's own post: `BARE_REPOST` for someone else's words,
    `MESSAGE` for a direct message. A `private` post is dropped unless the user asks to keep it.
    `comments_on_repost` only counts the post as such: `text` must be the user's comment alone.
    Two records of one account that share one of their `identities` are one post.
    """

    text: str = ""
    time: Any = None
    user: str | None = None
    platform: str | None = None
    identities: tuple[str, ...] = ()
    private: bool = False
    comments_on_repost: bool = False
    dropped: str | None = None
    split: Split | None = None
    references: References | None = None
    crosspost: str | None = None  # shared by the versions of one message
    generated: bool = False


@dataclass(frozen=True)
class Layout:
    """How to read the rows of one table.

    `xstyle data` reports the format by its `name`. `owner` is the author of rows that name none.
    With `marks_private`, `--columns` cannot have the table read as a plain one, which would keep
    its private posts.
    """

    name: str
    record: Callable[[Row], Record]
    owner: str | None = None
    marks_private: bool = False


@dataclass(frozen=True)
class Export:
    """One export format. Only `platform` and `layout` are required.

    `platform` is the style of its posts. `layout` is given every table, and returns None for one
    that is not of this format.

    `own_files` and `other_files` are regular expressions for a path, from the export's top folder
    down. The first matches the files of the owner's posts, which are opened whatever their suffix.
    The second matches other files and folders that only this export has, which are never opened.
    In a folder that they mark as an export, unknown files are not read as posts. Set
    `has_lookalikes` if other files have the same layout, but hold deleted or other people's posts.

    `from_bytes` and `from_text` open a file that is no CSV, XLSX, JSON or Parquet, and return None
    for another format. `neighbours` maps a pattern for a file of posts to one for the files beside
    it that `neighbour_rows` may read.
    """

    platform: str
    layout: Callable[[Table], Layout | None]
    own_files: str = ""
    other_files: str = ""
    has_lookalikes: bool = False
    from_bytes: Callable[[Document, bytes], Table | None] = lambda document, data: None
    from_text: Callable[[Document, TextFile], Table | None] = lambda document, text: None
    neighbours: Mapping[str, str] = field(default_factory=dict)


def require_row(row: Row | BrokenRecord) -> Row:
    """Return the row, or raise the error that stands in for one that could not be read."""
    if isinstance(row, BrokenRecord):
        raise row
    return row


def parse_columns(setting: str) -> dict[str, str]:
    """Read `text=Body,user=Who`. Nothing after the `=` means that no column has that role."""
    chosen = {}
    for part in filter(str.strip, re.split(r"[,，](?=[^,，=]*=)", setting.strip(" ,"))):
        role, sign, name = (piece.strip() for piece in part.partition("="))
        if not sign:
            raise InputError(f"cannot read the columns {setting!r}: write text=NAME,user=NAME")
        if role not in _NAMES:
            raise unknown_name("kind of column", role, _NAMES)
        chosen[role] = name
    return chosen


def header_names(chosen: Mapping[str, str]) -> set[str]:
    """The keys by which a header row can be told from a title."""
    known = {key for keys in _KEYS.values() for key in keys}
    return known | {column_key(name) for name in chosen.values() if name}


def find_key(table: Table, role: str) -> str:
    """The key of the column that has a role in `_NAMES`, or "" if there is none."""
    return next((key for key in _KEYS[role] if key in table.keys), "")


def table_layout(table: Table, chosen: Mapping[str, str]) -> Layout:
    """Read a table that no particular tool wrote. Its text is taken as it stands."""
    keys = {role: find_key(table, role) for role in _NAMES}
    # One flag serves every file, so a file without the chosen column keeps its own.
    wanted = {role: column_key(name) for role, name in chosen.items()}
    keys |= {role: key for role, key in wanted.items() if key in table.keys or not key}
    if not keys["text"]:
        found = ", ".join(quoted(name) for name in table.columns[:12] if name) or "nothing"
        cure = f"it is headed {found}; name one with {flag('columns', 'text=NAME')}"
        if lists := [name for name, value in table.wrapper.items() if isinstance(value, list)]:
            cure = f"it is in no known format; if {quoted(lists[0])} has the posts, save that alone"
        raise NotPosts(table.label, "has no text column", cure)
    spelling = {column_key(name): name for name in reversed(table.columns)}
    renamed = [f"{role}={spelling[key]}" for role, key in keys.items() if key and key != role]
    # JSON rows need not all have the same keys.
    for role in ("user", "platform", "time"):
        if not keys[role] and role not in chosen and role not in keys.values():
            keys[role] = role
    keys = {role: key or "\0" for role, key in keys.items()}
    days = [key for key in ("date", "日期", "发布日期", "postdate") if key in table.keys]
    # Every column that states an audience counts, unless the user has chosen one.
    is_chosen = wanted.get("private") in (*table.keys, "")
    private_keys = {keys["private"]} if is_chosen else set(_KEYS["private"]) - {keys["text"]}
    public_keys = set() if is_chosen else _PUBLIC_KEYS
    audience_keys = {*private_keys, *public_keys, *_KEYS["private"]}

    def record(row: Row) -> Record:
        if keys["text"] not in row:
            raise BrokenRecord(f"it has no {spelling[keys['text']]!r}")
        private = False
        for key in audience_keys.intersection(row):
            if is_direct(row[key]):
                return Record(dropped=MESSAGE)
            private |= key in private_keys and is_private(row[key])
            private |= key in public_keys and is_no(row[key])
            private |= key in private_keys and (key, str(row[key]).lower()) == _INVISIBLE
        text = as_post_text(row[keys["text"]])
        identifier, split = row.get(keys["id"]), row.get(keys["split"])
        when, crosspost = row.get(keys["time"]), row.get("crosspost")
        return Record(
            text,
            _joined(row.get(days[0]), when) if days else when,
            author(row.get(keys["user"])),
            as_text(row.get(keys["platform"])),
            # With the text, as a table's ids may be row numbers, or rounded by a spreadsheet.
            identities=(f"{identifier} {text}",) if identifier else (),
            private=private,
            split=_SPLITS.get(column_key(split)) if isinstance(split, str) else None,
            references=_references(row.get("references")),
            crosspost=None if crosspost is None else as_text(crosspost) or None,
            generated=row.get("generated") is True,
        )

    return Layout(f"{table.kind} ({', '.join(renamed)})" if renamed else table.kind, record)


def _joined(day: Any, when: Any) -> Any:
    """Put a date and a time of day from two columns together."""
    if isinstance(when, time) or (isinstance(when, str) and _CLOCK.fullmatch(when.strip())):
        return f"{day.date() if isinstance(day, datetime) else day} {when}"
    return day if when is None or (isinstance(when, str) and not when.strip()) else when


def _references(value: Any) -> References | None:
    if not isinstance(value, dict):
        return None
    return {
        as_text(style): tuple(map(as_text, texts if isinstance(texts, list) else [texts]))
        for style, texts in value.items()
        if texts
    } or None
