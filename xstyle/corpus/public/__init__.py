"""The public corpora: downloaded from the sources in `catalogue.toml`, checked, and built once.

A builder turns its sources' files into a folder that the readers can read.
"""

import csv
import hashlib
import html
import io
import json
import os
import random
import re
import sys
import tarfile
import tomllib
import unicodedata
import zlib
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from datetime import date, datetime
from importlib import resources
from pathlib import Path, PurePosixPath
from typing import Any, NamedTuple
from urllib.parse import quote

from xstyle.cache import cache_root, cached_folder, stage_key
from xstyle.errors import InputError, unknown_name

MIRROR_VARIABLE = "XSTYLE_GITHUB"
_TIMEOUT = 30  # seconds of silence
_EMAIL = re.compile(r"(?<![A-Za-z0-9._+-])[A-Za-z0-9._+-]+@[A-Za-z0-9-]+(?:\.[A-Za-z0-9-]+)+")

# yelp, imdb and captions
_SENTIMENTS = {".0": "neg", ".1": "pos", ".neg": "neg", ".pos": "pos"}
_TREEBANK_TOKEN = re.compile(
    r"\w+(?=n't\b)|n't\b|'(?:s|m|d|re|ve|ll)\b|``|''|\w+(?:(?:-|[.,](?=\d))\w+)*|\S"
)

# senate
_FEWEST_SENATE_POSTS = 50  # on each platform
_YEARS = (2013, 2014)
_FEWEST_WORDS = 5  # in each half of a cross-post
_LEAST_COSINE = 0.5
_RETWEET = re.compile(r"\b[RM]T:? ?@|^[\"“]@\w+:")
_PHONE = re.compile(r"(?<![\w=-])(?:1[-. ])?(?:\(\d{3}\) ?|\d{3}[-. ])\d{3}[-. ]\d{4}(?!\d)")
_URL = re.compile(r"https?://\S+|www\.\S+")
_WORD = re.compile(r"\w+(?:['’]\w+)*")

# song
_FEWEST_SENTENCES, _MOST_SENTENCES = 150, 600  # for each poet and form
_FORMS = {"poet": "shi", "ci": "ci"}  # as the source's file names begin
_ANONYMOUS = "无名氏"
_SENTENCE = re.compile(r"[^。？！]*[。？！]")
_CLEAN = re.compile(r"[\u4e00-\u9fff，]{4,39}[。？！]")
_FEWEST_USES = 10  # of a character that gives the form away
_FORM_RATIO = 10  # how many times as frequent it is in one form as in the other

# weibo-douban
_FEWEST_POSTS, _MOST_POSTS = 25, 500  # for each author; the latest are kept
_LONGEST = 1000  # characters
_TIME = re.compile(r"\d{4}-\d\d-\d\d \d\d:\d\d:\d\d")
_HAN = re.compile(r"[\u4e00-\u9fff]")
_DEFAULT_NAME = re.compile(r"momo|\[?已注销\]?|豆友.*|")
_PLACEHOLDER = re.compile(r"分享(?:图片|视频)|转发微博|网页链接")
_IDENTITY_NUMBER = re.compile(r"(?<!\d)\d{6}(?:19|20)\d\d[01]\d[0-3]\d{4}[\dXx](?!\d)")
_MASKS = (
    (_EMAIL, "user@example.com"),
    (re.compile(r"@(?!example\.com)[\w·-]{1,30}"), "@用户"),
    (re.compile(r"[\w-]{1,30}(?=的(?:微博视频|秒拍视频|微博直播))"), "用户"),
    (re.compile(r"(?i)((?:微信|qq|vx|wx)号?[:： ]{0,2})[a-z0-9_-]{5,}"), r"\g<1>00000"),
)
_LONG_NUMBER = re.compile(r"(?<![\d/=])(?:0\d{2,3}-\d{7,8}|\d{7,})")

_Files = Mapping[str, bytes]  # path in the repository -> content


@dataclass(frozen=True)
class Source:
    """Some of a repository's files: a few `paths`, or the many that match `pattern`."""

    repository: str
    commit: str
    checksum: str
    paths: Sequence[str] = ()
    pattern: str = ""

    def includes(self, path: str) -> bool:
        return path in self.paths or bool(self.pattern and re.fullmatch(self.pattern, path))

    def url(self, tail: str) -> str:
        root = os.environ.get(MIRROR_VARIABLE) or "https://github.com"
        return f"{root.rstrip('/')}/{self.repository}/{quote(tail)}"

    @property
    def archive_url(self) -> str:
        return self.url(f"archive/{self.commit}.tar.gz")

    @property
    def folder(self) -> Path:
        return cache_root() / "downloads" / f"{self.repository.split('/')[1]}-{self.commit}"

    @property
    def archive(self) -> Path:
        """Where the archive belongs, under the name that a browser gives it."""
        return self.folder.with_name(f"{self.folder.name}.tar.gz")


@dataclass(frozen=True)
class Entry:
    """One corpus in `catalogue.toml`."""

    sources: Sequence[Source]
    credit: str
    terms: str
    packages: Sequence[str] = ()


class _SenatePost(NamedTuple):
    user: str
    platform: str
    time: str
    text: str


class _Poem(NamedTuple):
    id: str
    poet: str
    form: str
    text: str


class _ChinesePost(NamedTuple):
    author: str
    nickname: str
    time: str
    text: str


_TOML = (resources.files(__name__) / "catalogue.toml").read_text(encoding="utf-8")
CATALOGUE = {
    name: Entry(**row | {"sources": [Source(**source) for source in row["sources"]]})
    for name, row in tomllib.loads(_TOML).items()
}
PUBLIC_NAMES = tuple(CATALOGUE)


def fetch_public(name: str) -> Path:
    """The folder that holds a public corpus. Only the first call downloads and builds it."""
    credit = public_credit(name)
    entry = CATALOGUE[name]

    def build(folder: Path) -> None:
        print(credit, file=sys.stderr)
        sources = [_read_source(source) for source in entry.sources]
        print(f"Building {name}, once only.", file=sys.stderr)
        for file, data in _BUILDERS[name](*sources).items():
            (folder / file).write_bytes(data)

    inputs = {"name": name, "checksums": [source.checksum for source in entry.sources]}
    return cached_folder("public", stage_key(inputs, [__name__], entry.packages), build)


def public_credit(name: str) -> str:
    """Whom to credit for a public corpus, and the terms of its use."""
    if name not in CATALOGUE:
        raise unknown_name("public corpus", name, PUBLIC_NAMES)
    return f"{name}. Credit: {CATALOGUE[name].credit} Terms: {CATALOGUE[name].terms}"


def checksum(files: _Files) -> str:
    """SHA-256 of the lines `GIT-BLOB-ID PATH`, in order of path.

    It covers content alone, since GitHub does not promise that an archive keeps its bytes.
    """
    digest = hashlib.sha256()
    for path, data in sorted(files.items()):
        blob = hashlib.sha1(b"blob %d\0" % len(data) + data, usedforsecurity=False)
        digest.update(f"{blob.hexdigest()} {path}\n".encode(errors="replace"))
    return digest.hexdigest()


def _read_source(source: Source) -> _Files:
    """A source's files, from its archive if that is there, and else by the smaller download."""
    if source.paths and not source.archive.exists():
        place = source.folder
        for path in source.paths:
            _download(source, source.url(f"raw/{source.commit}/{path}"), place / path)
        files = {path: (place / path).read_bytes() for path in source.paths}
    else:
        place = source.archive
        _download(source, source.archive_url, place)
        files = _read_archive(source)
    if checksum(files) != source.checksum:
        raise InputError(
            f"{place} fails its checksum, so it is not {source.repository} at "
            f"{source.commit[:12]}: delete it and run again"
        )
    return dict(sorted(files.items()))


def _download(source: Source, url: str, path: Path) -> None:
    if path.exists():
        return
    import pooch
    import requests

    pooch.get_logger().setLevel("WARNING")
    downloader = pooch.HTTPDownloader(progressbar=True, timeout=_TIMEOUT, chunk_size=2**16)
    try:
        pooch.retrieve(url, None, fname=path.name, path=path.parent, downloader=downloader)
    except requests.RequestException as error:
        answer = error.response
        cause = "the connection failed" if answer is None else f"status {answer.status_code}"
        raise InputError(
            f"cannot download {source.repository} ({cause}): "
            f"save {source.archive_url} as {source.archive} and run again"
        ) from error


def _read_archive(source: Source) -> dict[str, bytes]:
    """Read the wanted members into memory. Nothing is unpacked to disk."""
    files = {}
    try:
        with tarfile.open(source.archive, "r:*", encoding="utf-8") as archive:
            for member in archive:
                path = member.name.partition("/")[2]
                if member.isfile() and source.includes(path):
                    content = archive.extractfile(member)
                    files[path] = content.read() if content else b""
    except (tarfile.TarError, EOFError, zlib.error, OSError) as error:
        raise InputError(
            f"{source.archive} is not a whole .tar.gz archive: delete it and run again"
        ) from error
    return files


def _read_lines(data: bytes) -> list[str]:
    return [_decode(line).strip() for line in data.splitlines()]


def _decode(line: bytes) -> str:
    try:
        return line.decode("utf-8")
    except UnicodeDecodeError:  # a Yelp reference and a caption were saved as GBK
        return line.decode("gb18030", errors="replace")


def _csv_file(data: bytes) -> io.StringIO:
    return io.StringIO(data.decode("utf-8-sig"), newline="")


def _write_lines(lines: Iterable[str]) -> bytes:
    return "".join(f"{line}\n" for line in lines).encode()


def _write_records(records: Iterable[dict[str, Any]]) -> bytes:
    return _write_lines(json.dumps(record, ensure_ascii=False) for record in records)


def _build_sentiment(files: _Files) -> _Files:
    """Yelp or IMDb: the published files, renamed and all in UTF-8."""
    built = {}
    for name, data in files.items():
        path = PurePosixPath(name)
        part = path.stem.replace("reference", "ref")
        built[f"{part}.{_SENTIMENTS[path.suffix]}"] = _write_lines(_read_lines(data))
    return built


def _build_captions(styled: _Files, flickr: _Files) -> _Files:
    """Li et al.'s humorous and romantic captions, and as many factual ones from Flickr30k."""

    def read(name: str, column: int = 0) -> list[str]:
        lines = _read_lines(styled[f"data/imagecaption/{name}"])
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
    return {name: _write_lines(lines) for name, lines in splits.items()}


def _one_caption_each(table: bytes, tests: set[str]) -> list[str]:
    """A random caption of each picture that no test caption describes, in random order."""
    pictures = defaultdict(list)
    for line in _read_lines(table):
        label, caption = line.split("\t")
        pictures[label.partition("#")[0]].append(_tokenised(caption))
    rng = random.Random(0)
    chosen = (rng.choice(five) for five in pictures.values() if tests.isdisjoint(five))
    captions = list(dict.fromkeys(chosen))
    rng.shuffle(captions)
    return captions


def _tokenised(caption: str) -> str:
    """The sources differ in case, spacing and final stops, which would give the style away."""
    plain = unicodedata.normalize("NFKC", caption).lower().replace("’", "'")
    tokens = _TREEBANK_TOKEN.findall(plain.replace('"', " `` "))
    return " ".join(tokens if tokens[-1] in ".!?" else [*tokens, "."])


def _build_senate(facebook: _Files, twitter: _Files) -> _Files:
    """The posts of 2013 and 2014, by senators who posted enough on both platforms.

    The sources are joined by surname. Retweets and repeats are dropped.
    """
    pages = _facebook_pages(facebook)
    posts: list[_SenatePost] = []
    for path, table in twitter.items():
        user = PurePosixPath(path).stem
        timelines = {
            "facebook": _distinct(pages.get(user.rpartition("_")[2], [])),
            "twitter": _distinct(list(_tweets(table))),
        }
        if min(map(len, timelines.values())) >= _FEWEST_SENATE_POSTS:
            posts += [
                _SenatePost(user, platform, time, text)
                for platform, timeline in timelines.items()
                for text, time in timeline.items()
            ]
    posts.sort(key=lambda post: (post.user, post.time))
    return {
        "posts.jsonl": _write_records(post._asdict() for post in posts),
        "crossposts.jsonl": _write_records(_cross_posts(posts)),
    }


def _facebook_pages(files: _Files) -> dict[str, list[tuple[str, str]]]:
    """Surname -> dated posts. The source lists each post by senator, and again by party and day.

    A post that does not match exactly one day is dropped.
    """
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
    for record in csv.DictReader(_csv_file(table)):
        if record["created_at"].endswith(tuple(map(str, _YEARS))):
            moment = datetime.strptime(record["created_at"], "%a %b %d %H:%M:%S +0000 %Y")
            if not _RETWEET.search(record["text"]):
                yield moment.isoformat(), record["text"]


def _distinct(timeline: list[tuple[str, str]]) -> dict[str, str]:
    """Each text, with contact details masked, and the time that it first appeared."""
    first: dict[str, str] = {}
    for time, raw in sorted(timeline):
        text = _EMAIL.sub("name@example.com", _PHONE.sub("555-555-0100", html.unescape(raw)))
        if text.strip():
            first.setdefault(text.strip(), time)
    return first


def _cross_posts(posts: list[_SenatePost]) -> Iterator[dict[str, Any]]:
    """A senator's post and tweet, at most a day apart, that are each other's closest match.

    Closeness is the TF-IDF cosine of their words, so these pairs favour light rewording.
    """
    import numpy as np
    from sklearn.feature_extraction.text import TfidfVectorizer  # takes seconds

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


def _build_song(files: _Files) -> _Files:
    """A sentence is a post, in simplified characters. Poets who share a name are merged."""
    poems = _poems(files)
    revealing = _revealing_characters(poems)
    seen: set[str] = set()
    works: dict[tuple[str, str], dict[str, list[str]]] = defaultdict(dict)
    for poem in poems:
        sentences = dict.fromkeys(_SENTENCE.findall(poem.text))
        kept = [
            text
            for text in sentences
            if _CLEAN.fullmatch(text) and text not in seen and revealing.isdisjoint(text)
        ]
        seen.update(kept)
        works[poem.poet, poem.form][poem.id] = kept
    records = (
        {"user": poet, "platform": form, "time": None, "text": text, "poem": poem}
        for poet in sorted({poet for poet, _ in works})
        if all(
            sum(map(len, works[poet, form].values())) >= _FEWEST_SENTENCES
            for form in _FORMS.values()
        )
        for form in _FORMS.values()
        for poem, text in _sample(works[poet, form])
    )
    return {"posts.jsonl": _write_records(records)}


def _poems(files: _Files) -> list[_Poem]:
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
    # Only the editors of the ci use the pause mark, which would give the form away.
    return [
        poem._replace(poet=names[poem.poet], text=simplify(poem.text).replace("、", "，"))
        for poem in poems
        if names[poem.poet] in poets
    ]


def _revealing_characters(poems: list[_Poem]) -> set[str]:
    """Uncommon characters found almost only in one form.

    The two forms come from different editions, so these are mostly the editors' variant
    spellings (簷 for 檐), from which a classifier could tell the form. The rule also catches
    some rare words, and misses some variants.
    """
    shi, ci = (Counter("".join(p.text for p in poems if p.form == f)) for f in _FORMS.values())
    revealing = set()
    for character, uses in (shi + ci).items():
        low, high = sorted((shi[character] / shi.total(), ci[character] / ci.total()))
        is_common = character.encode("gb2312", errors="ignore")
        if not is_common and uses >= _FEWEST_USES and high >= _FORM_RATIO * low:
            revealing.add(character)
    return revealing


def _sample(poems: dict[str, list[str]]) -> Iterator[tuple[str, str]]:
    """Whole poems, in an order that their ids fix, up to `_MOST_SENTENCES` sentences."""
    room = _MOST_SENTENCES
    for poem in sorted(poems, key=lambda poem: hashlib.sha256(poem.encode()).hexdigest()):
        if len(poems[poem]) <= room:
            room -= len(poems[poem])
            yield from ((poem, text) for text in poems[poem])


def _build_weibo_douban(weibo: _Files, douban: _Files) -> _Files:
    """Keep the authors with enough posts, under numbers. Masking is not anonymisation."""
    records = [*_select(_weibo_posts(weibo), "weibo"), *_select(_douban_posts(douban), "douban")]
    return {"posts.jsonl": _write_records(records)}


def _weibo_posts(files: _Files) -> Iterator[_ChinesePost]:
    for name, table in files.items():
        path = PurePosixPath(name)  # weibo/NICKNAME/ID.csv, newest post first
        for record in reversed(list(csv.DictReader(_csv_file(table)))):
            yield _ChinesePost(path.stem, path.parent.name, record["日期"], record["正文"])


def _douban_posts(files: _Files) -> Iterator[_ChinesePost]:
    """An author is a nickname, so those that several people plainly share are left out."""
    posts: list[_ChinesePost] = []
    shared: set[str] = set()
    for table in files.values():  # one film each
        rows = ([cell.strip() for cell in row[:3]] for row in csv.reader(_csv_file(table)))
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
        if text not in seen and _has_own_words(text) and not _IDENTITY_NUMBER.search(post.text):
            seen.add(text)
            timelines[post.author].append((post.time, text))
    authors = sorted(name for name, kept in timelines.items() if len(kept) >= _FEWEST_POSTS)
    random.Random(0).shuffle(authors)
    for number, author in enumerate(authors, start=1):
        user = f"{platform[0]}{number:03}"
        for time, text in timelines[author][-_MOST_POSTS:]:
            yield {"user": user, "platform": platform, "time": time, "text": text}


def _has_own_words(text: str) -> bool:
    return (
        len(text) <= _LONGEST and len(_HAN.findall(text)) > 1 and not _PLACEHOLDER.fullmatch(text)
    )


def _masked(text: str, nickname: str) -> str:
    for pattern, mask in _MASKS:
        text = pattern.sub(mask, text)
    text = _LONG_NUMBER.sub(lambda number: re.sub(r"\d", "0", number[0]), text)
    return text.replace(nickname, "用户") if len(nickname) > 2 else text  # shorter ones are words


_BUILDERS: dict[str, Callable[..., _Files]] = {
    "yelp": _build_sentiment,
    "imdb": _build_sentiment,
    "captions": _build_captions,
    "senate": _build_senate,
    "song": _build_song,
    "weibo-douban": _build_weibo_douban,
}
