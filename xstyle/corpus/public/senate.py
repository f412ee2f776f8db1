"""US senators on Facebook and Twitter in 2013 and 2014, with their cross-posts."""

import html
import re
from collections import defaultdict
from collections.abc import Iterator
from datetime import date, datetime
from pathlib import PurePosixPath
from typing import Any, NamedTuple

import numpy as np
from sklearn.feature_extraction.text import TfidfVectorizer

from xstyle.corpus.public.downloads import Files
from xstyle.corpus.public.records import EMAIL, read_records, write_records

FEWEST_POSTS = 50  # on each platform
_YEARS = (2013, 2014)
_FEWEST_WORDS = 5  # in each half of a cross-post
_LEAST_COSINE = 0.5
_RETWEET = re.compile(r"\b[RM]T:? ?@|^[\"“]@\w+:")
_PHONE = re.compile(r"(?<![\w=-])(?:1[-. ])?(?:\(\d{3}\) ?|\d{3}[-. ])\d{3}[-. ]\d{4}(?!\d)")
_URL = re.compile(r"https?://\S+|www\.\S+")
_WORD = re.compile(r"\w+(?:['’]\w+)*")


class _Post(NamedTuple):
    user: str
    platform: str
    time: str
    text: str


def build(facebook: Files, twitter: Files) -> Files:
    """Join the two sources by surname, and keep the senators who posted enough on both."""
    pages = _facebook_pages(facebook)
    posts: list[_Post] = []
    for path, table in twitter.items():
        user = PurePosixPath(path).stem
        timelines = {
            "facebook": _distinct(pages.get(user.rpartition("_")[2], [])),
            "twitter": _distinct(list(_tweets(table))),
        }
        if min(map(len, timelines.values())) >= FEWEST_POSTS:
            posts += [
                _Post(user, platform, time, text)
                for platform, timeline in timelines.items()
                for text, time in timeline.items()
            ]
    posts.sort(key=lambda post: (post.user, post.time))
    return {
        "posts.jsonl": write_records(post._asdict() for post in posts),
        "crossposts.jsonl": write_records(_cross_posts(posts)),
    }


def _facebook_pages(files: Files) -> dict[str, list[tuple[str, str]]]:
    """Surname -> dated posts. The source lists each post by senator, and again by party and day."""
    days: dict[tuple[str, str], set[str]] = defaultdict(set)
    undated = {}
    for name, data in files.items():
        path = PurePosixPath(name)
        party, *_, label = path.stem.split("_")  # D_2013-01-02, or D_M_Manchin III
        if path.parent.name == "facebook":
            for text in _facebook_posts(data):
                days[party, text].add(label)
        else:
            undated[label.split()[0].lower()] = [(party, text) for text in _facebook_posts(data)]
    return {
        surname: [(min(days[key]), key[1]) for key in keys if len(days[key]) == 1]
        for surname, keys in undated.items()
    }


def _facebook_posts(data: bytes) -> list[str]:
    """A post is a line. Its further paragraphs are on lines that begin with a space."""
    posts = re.split(r"\n(?=\S)", data.decode("utf-8"))
    return [" ".join(filter(None, map(str.strip, post.split("\n")))) for post in posts]


def _tweets(table: bytes) -> Iterator[tuple[str, str]]:
    for record in read_records(table):
        if record["created_at"].endswith(tuple(map(str, _YEARS))):
            moment = datetime.strptime(record["created_at"], "%a %b %d %H:%M:%S +0000 %Y")
            if not _RETWEET.search(record["text"]):
                yield moment.isoformat(), record["text"]


def _distinct(timeline: list[tuple[str, str]]) -> dict[str, str]:
    """Each text, with contact details masked, and the time that it first appeared."""
    first: dict[str, str] = {}
    for time, raw in sorted(timeline):
        text = EMAIL.sub("name@example.com", _PHONE.sub("555-555-0100", html.unescape(raw)))
        if text.strip():
            first.setdefault(text.strip(), time)
    return first


def _cross_posts(posts: list[_Post]) -> Iterator[dict[str, Any]]:
    """A senator's post and tweet, at most a day apart, that are each other's closest match."""
    words = [_WORD.findall(_URL.sub(" ", post.text).lower()) for post in posts]
    vectors = TfidfVectorizer(analyzer=list, sublinear_tf=True).fit_transform(words)
    days = np.array([date.fromisoformat(post.time[:10]).toordinal() for post in posts])
    places: dict[str, dict[str, list[int]]] = defaultdict(lambda: defaultdict(list))
    for place, post in enumerate(posts):
        if len(words[place]) >= _FEWEST_WORDS:
            places[post.user][post.platform].append(place)
    for user, platforms in places.items():
        tweets, updates = platforms["twitter"], platforms["facebook"]
        if not tweets or not updates:
            continue
        cosines = (vectors[tweets] @ vectors[updates].T).toarray()
        cosines[abs(days[tweets][:, None] - days[updates]) > 1] = 0
        best_tweet = cosines.argmax(axis=0)
        for row, column in enumerate(cosines.argmax(axis=1)):
            if best_tweet[column] == row and cosines[row, column] >= _LEAST_COSINE:
                tweet, update = tweets[row], updates[column]
                yield {
                    "user": user,
                    "time": posts[tweet].time,
                    "cosine": round(float(cosines[row, column]), 4),
                    "identical": words[tweet] == words[update],
                    "facebook": posts[update].text,
                    "twitter": posts[tweet].text,
                }
