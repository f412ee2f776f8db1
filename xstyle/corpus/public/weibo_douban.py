"""Weibo posts and Douban film comments, by different people, with their accounts masked."""

import random
import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator
from pathlib import PurePosixPath
from typing import Any, NamedTuple

from xstyle.corpus.public.downloads import Files
from xstyle.corpus.public.records import EMAIL, read_records, read_rows, write_records

FEWEST_POSTS = 25
MOST_POSTS = 500  # an author's latest
_LONGEST = 1000
_TIME = re.compile(r"\d{4}-\d\d-\d\d \d\d:\d\d:\d\d")
_HAN = re.compile(r"[\u4e00-\u9fff]")
_DEFAULT_NAME = re.compile(r"momo|\[?已注销\]?|豆友.*|")
_PLACEHOLDER = re.compile(r"分享(?:图片|视频)|转发微博|网页链接")
_IDENTITY_NUMBER = re.compile(r"(?<!\d)\d{6}(?:19|20)\d\d[01]\d[0-3]\d{4}[\dXx](?!\d)")
_MASKS = (
    (EMAIL, "user@example.com"),
    (re.compile(r"@(?!example\.com)[\w·-]{1,30}"), "@用户"),
    (re.compile(r"[\w-]{1,30}(?=的(?:微博视频|秒拍视频|微博直播))"), "用户"),
    (re.compile(r"(?i)((?:微信|qq|vx|wx)号?[:： ]{0,2})[a-z0-9_-]{5,}"), r"\g<1>00000"),
)
_LONG_NUMBER = re.compile(r"(?<![\d/=])(?:0\d{2,3}-\d{7,8}|\d{7,})")


class _Post(NamedTuple):
    author: str
    nickname: str
    time: str
    text: str


def build(weibo: Files, douban: Files) -> Files:
    """Keep the authors with enough posts, under numbers in place of their names."""
    records = [*_select(_weibo_posts(weibo), "weibo"), *_select(_douban_posts(douban), "douban")]
    return {"posts.jsonl": write_records(records)}


def _weibo_posts(files: Files) -> Iterator[_Post]:
    for name, table in files.items():
        path = PurePosixPath(name)  # weibo/NICKNAME/ID.csv, newest post first
        for record in reversed(list(read_records(table))):
            yield _Post(path.stem, path.parent.name, record["日期"], record["正文"])


def _douban_posts(files: Files) -> Iterator[_Post]:
    """An author is a nickname, so those that several people plainly share are left out."""
    posts: list[_Post] = []
    shared: set[str] = set()
    for table in files.values():  # one film each
        rows = ([cell.strip() for cell in row[:3]] for row in read_rows(table))
        comments = {
            (row[1], row[0]): row[2] for row in rows if len(row) == 3 and _TIME.fullmatch(row[0])
        }
        uses = Counter(name for name, _ in comments)
        shared.update(name for name, count in uses.items() if count > 1)
        posts += [
            _Post(name, name, time.replace(" ", "T") + "+08:00", text)
            for (name, time), text in comments.items()
        ]
    return (p for p in posts if p.author not in shared and not _DEFAULT_NAME.fullmatch(p.author))


def _select(posts: Iterable[_Post], platform: str) -> Iterator[dict[str, Any]]:
    timelines: dict[str, list[tuple[str, str]]] = defaultdict(list)
    seen = set()
    for post in sorted(posts, key=lambda post: post.time):
        text = _masked(post.text.strip().replace("\r\n", "\n"), post.nickname)
        if text not in seen and _is_writing(text) and not _IDENTITY_NUMBER.search(post.text):
            seen.add(text)
            timelines[post.author].append((post.time, text))
    authors = sorted(name for name, kept in timelines.items() if len(kept) >= FEWEST_POSTS)
    random.Random(0).shuffle(authors)
    for number, author in enumerate(authors, start=1):
        user = f"{platform[0]}{number:03}"
        for time, text in timelines[author][-MOST_POSTS:]:
            yield {"user": user, "platform": platform, "time": time, "text": text}


def _is_writing(text: str) -> bool:
    return (
        len(text) <= _LONGEST and len(_HAN.findall(text)) > 1 and not _PLACEHOLDER.fullmatch(text)
    )


def _masked(text: str, nickname: str) -> str:
    for pattern, mask in _MASKS:
        text = pattern.sub(mask, text)
    text = _LONG_NUMBER.sub(lambda number: re.sub(r"\d", "0", number[0]), text)
    return text.replace(nickname, "用户") if len(nickname) > 2 else text  # shorter ones are words
