"""Any table of posts, read by the names of its columns."""

import re
from collections.abc import Mapping
from datetime import datetime, time
from typing import Any

from xstyle.corpus.examples import References, Split
from xstyle.corpus.readers.documents import BrokenRecord, NotPosts, flag, quoted
from xstyle.corpus.readers.records import (
    MESSAGE,
    Layout,
    Record,
    Row,
    Table,
    as_account,
    as_post_text,
    as_text,
    column_key,
    is_direct,
    is_no,
    is_private,
)
from xstyle.errors import InputError, unknown_name

# Column keys, the likeliest first. `source` and 来源 are missing on purpose: they name a device.
NAMES = {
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
_KEYS = {role: names.split() for role, names in NAMES.items()}
_PUBLIC_KEYS = {"public", "ispublic", "公开", "是否公开"}
_INVISIBLE = ("visibility", "false")  # elsewhere, false means not private
_SPLITS: dict[str, Split] = {"train": "train", "test": "test"}
_SPLITS.update(dict.fromkeys(("dev", "val", "valid", "validation"), "dev"))
_CLOCK = re.compile(r"\d{1,2}:\d\d(?::\d\d)?(?: ?[AaPp][Mm])?")


def parse_columns(setting: str) -> dict[str, str]:
    """Read `text=Body,user=Who`. Nothing after the `=` means that no column plays that part."""
    chosen = {}
    for part in filter(str.strip, re.split(r"[,，](?=[^,，=]*=)", setting.strip(" ,"))):
        role, sign, name = (piece.strip() for piece in part.partition("="))
        if not sign:
            raise InputError(f"cannot read the columns {setting!r}: write text=NAME,user=NAME")
        if role not in NAMES:
            raise unknown_name("kind of column", role, NAMES)
        chosen[role] = name
    return chosen


def header_names(chosen: Mapping[str, str]) -> set[str]:
    """The keys by which a header row can be told from a title."""
    known = {key for keys in _KEYS.values() for key in keys}
    return known | {column_key(name) for name in chosen.values() if name}


def find_key(table: Table, role: str) -> str:
    return next((key for key in _KEYS[role] if key in table.keys), "")


def table_layout(table: Table, chosen: Mapping[str, str]) -> Layout:
    """Read a table that no particular tool wrote. Its text is taken as it stands."""
    keys = {role: find_key(table, role) for role in NAMES}
    # One flag serves every file, so a file without the chosen column keeps its own.
    wanted = {role: column_key(name) for role, name in chosen.items()}
    keys |= {role: key for role, key in wanted.items() if key in table.keys or not key}
    if not keys["text"]:
        found = ", ".join(quoted(name) for name in table.columns[:12] if name) or "nothing"
        cure = f"it is headed {found}; name one with {flag('columns', 'text=NAME')}"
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


def author(value: Any) -> str | None:
    """An account, given by itself or as a profile."""
    if isinstance(value, dict):
        names = ("screen_name", "username", "_id", "id", "name")
        value = next((value[name] for name in names if value.get(name)), None)
    return as_account(value)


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
