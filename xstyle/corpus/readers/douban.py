"""Douban, as saved by 豆伴 (tofu) or douban-backup.

Broadcasts and short comments are posts; reviews, notes and diaries are dropped. The number in the
name of 豆伴's workbook is the author. douban-backup names none, and dates a comment by its rating.
"""

import re

from xstyle.corpus.readers.cells import as_post_text, as_text, is_private
from xstyle.corpus.readers.documents import NotPosts
from xstyle.corpus.readers.records import BARE_REPOST, Export, Layout, Record, Row, Table

_AUTHOR = r"[^\n/]{0,60}?\(@[\w.-]+\)"
_OPENING = re.compile(r"[^\n]{0,60}?\(@[\w.-]+\)[^:\n]{0,30}:")
_REPOSTED = re.compile(rf"(?<!http:)(?<!https:)//{_AUTHOR}")
_CARD = re.compile(r"\[推荐\]:《[^\n]{0,300}?》\(([^()\s]*)\)")
_PICTURES = re.compile(r"https?://[^\s,]+\.(?:jpe?g|png|gif|webp)(?:\?[^\s,]*)?", re.IGNORECASE)
_VOTES = re.compile(r"[(（]\d+ ?有用[)）]$")
_PEOPLE_SHEETS = ("豆邮", "留言板", "我关注的", "关注我的", "黑名单")
_LONG_SHEETS = ("影评", "乐评", "书评", "剧评", "游戏评论&攻略", "笔记", "日记")


def _layout(table: Table) -> Layout | None:
    """Recognise a Douban export, or one sheet of it, by its columns."""
    if (table.sheet or table.document.stem).startswith(_PEOPLE_SHEETS):
        raise NotPosts(table.label, "holds other people's words", "give the other sheets")
    number = re.search(r"[(（](\d{3,})[)）]", table.document.stem)
    owner = number[1] if number else None
    if table.has("我的短评", "个人评分 打分日期 条目链接"):
        return Layout("douban-backup", _backup_comment)
    if table.has("评论", "豆瓣评分 我的评分 简介"):
        return Layout("豆伴", _comment, owner)
    if {"内容", "创建时间"} <= table.keys and "平台" not in table.keys:
        if table.sheet in _LONG_SHEETS or table.has("内容", "评论对象 我的评分 章节 页码"):
            return Layout("豆伴", _long_text, owner)
        if table.sheet == "广播" or table.keys - {""} == {"创建时间", "链接", "内容", "话题"}:
            return Layout("豆伴", _broadcast, owner)
    return None


def _backup_comment(row: Row) -> Record:
    text = _VOTES.sub("", as_post_text(row.get("我的短评"))).rstrip()
    return _record(text, row.get("打分日期"), as_text(row.get("条目链接")))


def _comment(row: Row) -> Record:
    record = _record(as_post_text(row.get("评论")), row.get("创建时间"), as_text(row.get("链接")))
    record.private = is_private(row.get("可见性"))
    return record


def _long_text(row: Row) -> Record:
    return Record(dropped="long review, note or diary")


def _broadcast(row: Row) -> Record:
    """Take TEXT out of `NAME(@UID) ACTIVITY: TEXT CARD PICTURES//REPOSTED`."""
    whole = as_post_text(row.get("内容"))
    opening = _OPENING.match(whole)
    if not opening:
        return Record(dropped="deleted or hidden broadcast")
    own, *reposted = _REPOSTED.split(whole[opening.end() :], maxsplit=1)
    card = _CARD.search(own)
    text = own[: card.start()].strip() if card else own.strip()
    last = text.split()[-1] if text else ""
    if all(_PICTURES.fullmatch(link) for link in last.split(",")):
        text = text.removesuffix(last).rstrip()
    record = _record(text, row.get("创建时间"), card[1] if card else "")
    record.comments_on_repost = bool(reposted)
    record.dropped = BARE_REPOST if reposted and not text else None
    return record


def _record(text: str, time: object, subject: str) -> Record:
    """A comment comes again as a broadcast: the same words, on its day or about its subject."""
    day = re.findall(r"\d+", as_text(time))[:3]
    occasions = ["-".join(part.lstrip("0") for part in day), subject]
    return Record(text, time, identities=tuple(f"{key} {text}" for key in occasions if key))


EXPORT = Export("douban", _layout)
