"""What the builders share: reading and writing lines and records.

The sentence benchmarks: Yelp, IMDb and captions, as folders of split files.

US senators on Facebook and Twitter in 2013 and 2014, with their cross-posts.

Song dynasty poets who wrote both shi and ci: linked authors on two "platforms".

Weibo posts and Douban film comments, by different people, with their accounts masked.
"""

import csv
import hashlib
import html
import io
import json
import random
import re
import unicodedata
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator
from datetime import date, datetime
from pathlib import PurePosixPath
from typing import Any, NamedTuple

import numpy as np
from sklearn.feature_extraction.text import TfidfVectorizer

from xstyle.corpus.public import Files
from xstyle.errors import InputError

EMAIL = re.compile(r"(?<![A-Za-z0-9._+-])[A-Za-z0-9._+-]+@[A-Za-z0-9-]+(?:\.[A-Za-z0-9-]+)+")


def read_lines(data: bytes) -> list[str]:
    return [_decode(line).strip() for line in data.splitlines()]


def read_rows(data: bytes) -> Iterator[list[str]]:
    return csv.reader(io.StringIO(data.decode("utf-8-sig"), newline=""))


def read_records(data: bytes) -> Iterator[dict[str, str]]:
    return csv.DictReader(io.StringIO(data.decode("utf-8-sig"), newline=""))


def write_lines(lines: Iterable[str]) -> bytes:
    return "".join(f"{line}\n" for line in lines).encode()


def write_records(records: Iterable[dict[str, Any]]) -> bytes:
    return write_lines(json.dumps(record, ensure_ascii=False) for record in records)


def _decode(line: bytes) -> str:
    try:
        return line.decode("utf-8")
    except UnicodeDecodeError:  # a Yelp reference and a caption were saved as GBK
        return line.decode("gb18030", errors="replace")


_SENTIMENTS = {".0": "neg", ".1": "pos", ".neg": "neg", ".pos": "pos"}
_CAPTIONS = "data/imagecaption"
_TREEBANK_TOKEN = re.compile(
    r"\w+(?=n't\b)|n't\b|'(?:s|m|d|re|ve|ll)\b|``|''|\w+(?:(?:-|[.,](?=\d))\w+)*|\S"
)


def build_sentiment(files: Files) -> Files:
    """Yelp or IMDb: the published files, renamed and all in UTF-8."""
    built = {}
    for name, data in files.items():
        path = PurePosixPath(name)
        part = path.stem.replace("reference", "ref")
        built[f"{part}.{_SENTIMENTS[path.suffix]}"] = write_lines(read_lines(data))
    return built


def build_captions(styled: Files, flickr: Files) -> Files:
    """Li et al.'s humorous and romantic captions, and as many factual ones from Flickr30k."""

    def read(name: str, column: int = 0) -> list[str]:
        lines = read_lines(styled[f"{_CAPTIONS}/{name}"])
        return [_tokenised(line.split("\t")[column]) for line in lines]

    # Each reference file is named for the style that it does not hold.
    splits = {
        "test.factual": read("reference.0"),
        "test.humorous": read("reference.1", column=1),
        "test.romantic": read("reference.0", column=1),
    }
    tests = {line for lines in splits.values() for line in lines}
    for style, label in (("humorous", 0), ("romantic", 1)):
        splits[f"train.{style}"] = read(f"sentiment.train.{label}")
        # The published dev files hold the test captions too.
        splits[f"dev.{style}"] = [x for x in read(f"sentiment.dev.{label}") if x not in tests]
    [table] = flickr.values()
    factual = _one_caption_each(table, tests)
    dev_size, train_size = len(splits["dev.humorous"]), len(splits["train.humorous"])
    splits["dev.factual"] = factual[:dev_size]
    splits["train.factual"] = factual[dev_size : dev_size + train_size]
    return {name: write_lines(lines) for name, lines in splits.items()}


def _one_caption_each(table: bytes, tests: set[str]) -> list[str]:
    """A random caption of each picture that no test caption describes, in random order."""
    pictures = defaultdict(list)
    for line in read_lines(table):
        label, caption = line.split("\t")
        pictures[label.partition("#")[0]].append(_tokenised(caption))
    chance = random.Random(0)
    chosen = (chance.choice(five) for five in pictures.values() if tests.isdisjoint(five))
    captions = list(dict.fromkeys(chosen))
    chance.shuffle(captions)
    return captions


def _tokenised(caption: str) -> str:
    """The sources differ in case, spacing and final stops, which would give the style away."""
    plain = unicodedata.normalize("NFKC", caption).lower().replace("’", "'")
    tokens = _TREEBANK_TOKEN.findall(plain.replace('"', " `` "))
    return " ".join(tokens if tokens[-1] in ".!?" else [*tokens, "."])


FEWEST_SENATE_POSTS = 50  # on each platform
_YEARS = (2013, 2014)
_FEWEST_WORDS = 5  # in each half of a cross-post
_LEAST_COSINE = 0.5
_RETWEET = re.compile(r"\b[RM]T:? ?@|^[\"“]@\w+:")
_PHONE = re.compile(r"(?<![\w=-])(?:1[-. ])?(?:\(\d{3}\) ?|\d{3}[-. ])\d{3}[-. ]\d{4}(?!\d)")
_URL = re.compile(r"https?://\S+|www\.\S+")
_WORD = re.compile(r"\w+(?:['’]\w+)*")


class _SenatePost(NamedTuple):
    user: str
    platform: str
    time: str
    text: str


def build_senate(facebook: Files, twitter: Files) -> Files:
    """Join the two sources by surname, and keep the senators who posted enough on both."""
    pages = _facebook_pages(facebook)
    posts: list[_SenatePost] = []
    for path, table in twitter.items():
        user = PurePosixPath(path).stem
        timelines = {
            "facebook": _distinct(pages.get(user.rpartition("_")[2], [])),
            "twitter": _distinct(list(_tweets(table))),
        }
        if min(map(len, timelines.values())) >= FEWEST_SENATE_POSTS:
            posts += [
                _SenatePost(user, platform, time, text)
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


def _cross_posts(posts: list[_SenatePost]) -> Iterator[dict[str, Any]]:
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


FEWEST_SENTENCES = 150  # per poet and form
MOST_SENTENCES = 600
_FORMS = {"poet": "shi", "ci": "ci"}  # as the source's file names begin
_ANONYMOUS = "无名氏"
_SENTENCE = re.compile(r"[^。？！]*[。？！]")
_CLEAN = re.compile(r"[\u4e00-\u9fff，]{4,39}[。？！]")
_FEWEST_USES = 10
_LOPSIDED = 10  # times as frequent in one form as in the other


class _Poem(NamedTuple):
    id: str
    poet: str
    form: str
    text: str


def build_song(files: Files) -> Files:
    """One post a sentence, in simplified characters."""
    poems = _poems(files)
    giveaways = _giveaways(poems)
    seen: set[str] = set()
    works: dict[tuple[str, str], dict[str, list[str]]] = defaultdict(dict)
    for poem in poems:
        sentences = dict.fromkeys(_SENTENCE.findall(poem.text))
        kept = [
            text
            for text in sentences
            if _CLEAN.fullmatch(text) and text not in seen and giveaways.isdisjoint(text)
        ]
        seen.update(kept)
        works[poem.poet, poem.form][poem.id] = kept
    records = (
        {"user": poet, "platform": form, "time": None, "text": text, "poem": poem}
        for poet in sorted({poet for poet, _ in works})
        if all(
            sum(map(len, works[poet, form].values())) >= FEWEST_SENTENCES
            for form in _FORMS.values()
        )
        for form in _FORMS.values()
        for poem, text in _sample(works[poet, form])
    )
    return {"posts.jsonl": write_records(records)}


def _poems(files: Files) -> list[_Poem]:
    """The poems of the poets who have both forms: shi and then ci, in the source's order."""
    try:
        from opencc import OpenCC
    except ModuleNotFoundError:  # as in the conda environment
        raise InputError("song needs the opencc package: run `pip install opencc`") from None
    simplify = OpenCC("t2s").convert
    volumes = {}
    for path, data in files.items():
        kind, _, number, _ = path.rpartition("/")[2].split(".")  # ci.song.1000.json
        volumes[_FORMS[kind], int(number)] = data
    poems = [
        _Poem(f"{form}-{number}-{place}", poem["author"], form, "".join(poem["paragraphs"]))
        for form, number in sorted(volumes, key=lambda key: (key[0] == "ci", key[1]))
        for place, poem in enumerate(json.loads(volumes[form, number]))
    ]
    names = {name: simplify(name) for name in {poem.poet for poem in poems}}
    shi, ci = ({names[p.poet] for p in poems if p.form == form} for form in _FORMS.values())
    poets = (shi & ci) - {_ANONYMOUS}
    # Only the editors of the ci use the pause mark.
    return [
        poem._replace(poet=names[poem.poet], text=simplify(poem.text).replace("、", "，"))
        for poem in poems
        if names[poem.poet] in poets
    ]


def _giveaways(poems: list[_Poem]) -> set[str]:
    """Uncommon characters found almost only in one form.

    The two forms come from different editions, so these are mostly the editors' variant
    spellings (簷 for 檐), which would tell a classifier the form without any style.
    """
    shi, ci = (Counter("".join(p.text for p in poems if p.form == f)) for f in _FORMS.values())
    giveaways = set()
    for character, uses in (shi + ci).items():
        low, high = sorted((shi[character] / shi.total(), ci[character] / ci.total()))
        is_common = character.encode("gb2312", errors="ignore")
        if not is_common and uses >= _FEWEST_USES and high >= _LOPSIDED * low:
            giveaways.add(character)
    return giveaways


def _sample(poems: dict[str, list[str]]) -> Iterator[tuple[str, str]]:
    """Whole poems, in an order that their ids fix, for as long as they fit."""
    room = MOST_SENTENCES
    for poem in sorted(poems, key=lambda poem: hashlib.sha256(poem.encode()).hexdigest()):
        if len(poems[poem]) <= room:
            room -= len(poems[poem])
            yield from ((poem, text) for text in poems[poem])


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


class _ChinesePost(NamedTuple):
    author: str
    nickname: str
    time: str
    text: str


def build_weibo_douban(weibo: Files, douban: Files) -> Files:
    """Keep the authors with enough posts, under numbers in place of their names."""
    records = [*_select(_weibo_posts(weibo), "weibo"), *_select(_douban_posts(douban), "douban")]
    return {"posts.jsonl": write_records(records)}


def _weibo_posts(files: Files) -> Iterator[_ChinesePost]:
    for name, table in files.items():
        path = PurePosixPath(name)  # weibo/NICKNAME/ID.csv, newest post first
        for record in reversed(list(read_records(table))):
            yield _ChinesePost(path.stem, path.parent.name, record["日期"], record["正文"])


def _douban_posts(files: Files) -> Iterator[_ChinesePost]:
    """An author is a nickname, so those that several people plainly share are left out."""
    posts: list[_ChinesePost] = []
    shared: set[str] = set()
    for table in files.values():  # one film each
        rows = ([cell.strip() for cell in row[:3]] for row in read_rows(table))
        comments = {
            (row[1], row[0]): row[2] for row in rows if len(row) == 3 and _TIME.fullmatch(row[0])
        }
        uses = Counter(name for name, _ in comments)
        shared.update(name for name, count in uses.items() if count > 1)
        posts += [
            _ChinesePost(name, name, time.replace(" ", "T") + "+08:00", text)
            for (name, time), text in comments.items()
        ]
    return (p for p in posts if p.author not in shared and not _DEFAULT_NAME.fullmatch(p.author))


def _select(posts: Iterable[_ChinesePost], platform: str) -> Iterator[dict[str, Any]]:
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
