"""Weibo, as saved by weibo-crawler, weiboSpider or nghuyong's WeiboSpider.

The author is the account in the record or the profile, or else the file's name. HTML and the
labels that Weibo adds (网页链接, 原图, the place) are removed. Of a repost, only the
comment is kept.
"""

import html
import re
from collections.abc import Iterator, Sequence
from functools import partial
from typing import Any

from xstyle.corpus.readers.cells import as_account, as_post_text, as_text, is_no, is_yes, nested
from xstyle.corpus.readers.documents import BrokenRecord, Document, NotPosts, TextFile
from xstyle.corpus.readers.records import (
    BARE_REPOST,
    Export,
    Layout,
    Record,
    Row,
    Rows,
    Table,
    find_key,
)

_OTHERS_WORDS = re.compile(r"// ?@|(?:^|\n)(?:原始用户|转发内容):")
_NO_COMMENT = ("", "转发微博", "轉發微博", "Repost")
_MARKUP = re.compile(r"<(?:a |br ?/?>|span |img )")
_EMOTICON = re.compile(r"""<img [^<>]*?alt=["']?(\[[^\[\]<>]{1,12}\])[^<>]*>""")
_TAG = re.compile(r"</?[a-z][^<>]*>")
_LABEL = re.compile(
    r"(?:(?<![A-Za-z])O)?网页链接|\[组图共\d+张\]"
    r"|(?<!\S)(?:[\w-]{1,30}的(?:微博|秒拍)视频|分享图片|分享视频)(?!\S)"
)
_LAST_LABELS = ("原图", "显示地图")
_ACCOUNT_IN_URL = re.compile(r"//[^/]+/(\d+)/")
# As the crawler writes a date, or as a spreadsheet saves it again.
_DATE = re.compile(r"\s*(?:\d+[-/.年]\d+[-/.月]\d|\d{5}\b|\d+[ -][A-Za-z]{3}|[A-Za-z]+ \d+, \d)")
_TEXT_OPENING = re.compile(r"\s*用户信息[：:]?\s*\n用户昵称")
_TEXT_FIELDS = ("微博位置", "发布时间", "点赞数", "转发数", "评论数", "发布工具")


def _layout(table: Table) -> Layout | None:
    """Recognise a Weibo export by its columns."""
    if {"weiboid", "userscreenname", "text"} <= table.keys or "commentuser" in table.keys:
        raise NotPosts(table.label, "holds other people's comments", "give the file of posts")
    if table.keys & {"正文", "视频url"}:
        table.repair = _without_extra_cells
    number = re.search(r"\d{5,}", table.document.stem)
    profile = as_account(nested(table.wrapper, "user", "id"))
    owner = profile or (number[0] if number else table.document.stem)
    user_key = find_key(table, "user")
    if table.has("正文", "bid 头条文章url 原始图片url 完整日期 是否原创 @用户 工具"):
        return Layout("weibo-crawler CSV", partial(_crawler_row, user_key), owner)
    if table.has("微博正文", "微博id 头条文章url 原始图片url 发布工具 发布位置 是否为原创微博"):
        return Layout(f"weiboSpider {table.kind}", partial(_spider_row, user_key), owner)
    if table.has("text", "bid fullcreatedat atusers attitudescount"):
        return Layout("weibo-crawler JSON", partial(_crawler_object, profile), owner)
    if table.has("content", "publishtool publishplace upnum retweetnum"):
        return Layout("weiboSpider JSON", partial(_spider_object, profile), owner)
    if table.has("content", "mblogid isretweet islongtext crawltime originweibo weibourl"):
        return Layout("WeiboSpider JSON Lines", _nghuyong_object)
    return None


def _without_extra_cells(keys: Sequence[str], cells: Sequence[Any]) -> Sequence[Any]:
    """In 2025, weibo-crawler wrote a Live Photo cell that its header lacks, so dates come late."""
    for prefix in ("", "源微博") if "视频url" in keys else ():
        if prefix + "位置" in keys and prefix + "日期" in keys:
            place, date = keys.index(prefix + "位置"), keys.index(prefix + "日期")
            dated = [bool(_DATE.match(str(cell))) for cell in cells[date : date + 2]]
            if dated == [False, True] and keys[place - 1] == prefix + "视频url":
                cells = [*cells[:place], *cells[place + 1 :]]
    return cells


def _spider_text(document: Document, text: TextFile) -> Table | None:
    """weiboSpider's TXT file, as the table that its CSV file would give."""
    start = text.start(2000)
    if not _TEXT_OPENING.match(start):
        return None
    account = re.search(r"用户id[：:] ?(\w+)", start)
    wrapper = {"user": {"id": account and account[1]}}
    return Table(
        document, "TXT", ["微博正文", "发布位置", "发布工具"], _blocks(text), wrapper=wrapper
    )


def _blocks(text: TextFile) -> Rows:
    for first, lines, fields in _split_blocks(text):
        if "发布时间" in fields and "发布工具" in fields:
            yield first, {**fields, "微博正文": "\n".join(lines), "发布位置": fields["微博位置"]}
        else:
            yield first, BrokenRecord("the post lacks some of the labelled lines that end it")


def _split_blocks(text: TextFile) -> Iterator[tuple[int, list[str], dict[str, str]]]:
    first, in_profile = 0, False
    lines: list[str] = []
    fields: dict[str, str] = {}
    for number, line in text.lines():
        label, _, value = line.strip().replace(":", "：", 1).partition("：")
        if fields and label in _TEXT_FIELDS[1:]:
            fields[label] = line.strip()[len(label) + 1 :]
            continue
        if fields and line.strip():
            yield first, lines, fields
            lines, fields = [], {}
        if not lines and label == "用户信息" and not value:
            in_profile = True
        elif in_profile:
            in_profile = label not in ("微博内容", "原创微博内容")
        elif label == _TEXT_FIELDS[0]:
            first, fields = first if lines else number, {label: value}
        elif not lines and label in ("微博内容", "原创微博内容") and not value:
            continue
        elif not fields and (lines or line.strip()):
            first = first if lines else number
            lines.append(line)
    if lines or fields:
        yield first, lines, fields


def _crawler_row(user_key: str, row: Row) -> Record:
    return _record(
        row.get("正文"),
        row.get("完整日期") or row.get("日期"),
        row.get("bid"),  # a spreadsheet rounds the numeric id, but cannot harm this one
        repost=is_no(row.get("是否原创")),
        place=row.get("位置"),
        user=row.get(user_key) if user_key else None,
    )


def _crawler_object(profile: str | None, row: Row) -> Record:
    return _record(
        row.get("text"),
        row.get("fullcreatedat") or row.get("createdat"),
        row.get("bid"),
        repost=bool(row.get("retweet")),
        place=row.get("location"),
        user=None if profile else row.get("userid"),
    )


def _spider_row(user_key: str, row: Row) -> Record:
    return _record(
        row.get("微博正文"),
        row.get("发布时间"),
        row.get("微博id") or row.get("bid"),
        repost=is_no(row.get("是否为原创微博")),
        place=row.get("发布位置"),
        user=row.get(user_key) if user_key else None,
    )


def _spider_object(profile: str | None, row: Row) -> Record:
    return _record(
        row.get("content"),
        row.get("publishtime"),
        row.get("id"),
        repost=is_no(row.get("original")),
        place=row.get("publishplace"),
        user=None if profile else row.get("userid"),
    )


def _nghuyong_object(row: Row) -> Record:
    in_url = _ACCOUNT_IN_URL.search(as_text(row.get("url") or row.get("weibourl")))
    return _record(
        row.get("content"),
        row.get("createdat"),
        row.get("mblogid") or row.get("id"),
        repost=is_yes(row.get("isretweet")) or bool(row.get("originweibo")),
        place=None,
        user=nested(row, "user", "_id") or row.get("userid") or (in_url and in_url[1]),
    )


def _record(raw: Any, time: Any, identifier: Any, *, repost: bool, place: Any, user: Any) -> Record:
    """Keep the account's own words, without the labels that Weibo adds."""
    text = as_post_text(raw)
    if _MARKUP.search(text):
        text = _EMOTICON.sub(r"\1", re.sub(r"<br ?/?>", "\n", text))
        text = as_text(html.unescape(_TAG.sub("", text)))
    own, *others = _OTHERS_WORDS.split(text.removeprefix("转发理由:"), maxsplit=1)
    repost = repost or bool(others) or text.startswith("转发理由:")
    own = _without_labels(own, as_text(place))
    is_bare = own.rstrip("。.") in _NO_COMMENT and (repost or own.rstrip("。.") != "")
    name = as_text(identifier)
    return Record(
        own,
        time,
        as_account(user),
        identities=(name,) if name.isalnum() and not name.isdigit() else (),
        comments_on_repost=repost,
        dropped=BARE_REPOST if is_bare else None,
    )


def _without_labels(text: str, place: str) -> str:
    text = as_text(_LABEL.sub("", text))
    labels = (*_LAST_LABELS, place) if place not in ("", "无") else _LAST_LABELS
    for label in labels * 2:  # they come in any order
        rest = text.removesuffix(label)
        if rest != text and (not rest or rest[-1].isspace()):
            text = rest.rstrip()
    return text


EXPORT = Export(
    "weibo",
    _layout,
    # nghuyong's spiders of comments and reposts collect other people's words.
    other_files=r"(?:comment|repost)(?:_spider)?_\d{14}\.jsonl$",
    from_text=_spider_text,
)
