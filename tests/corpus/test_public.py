"""Downloads come from a server of our own on loopback, and every file on it is invented."""

import io
import json
import socket
import sys
import tarfile
import threading
from dataclasses import replace
from functools import partial
from http.server import HTTPServer, SimpleHTTPRequestHandler

import pytest

from xstyle.corpus import public
from xstyle.corpus.public import (
    CATALOGUE,
    MIRROR_VARIABLE,
    PUBLIC_NAMES,
    checksum,
    fetch_public,
    public_credit,
)
from xstyle.corpus.sources import load_corpus
from xstyle.errors import InputError


def archive_of(source, files):
    buffer = io.BytesIO()
    with tarfile.open(fileobj=buffer, mode="w:gz", encoding="utf-8") as archive:
        for path, data in {**files, "README.md": b"not wanted"}.items():
            member = tarfile.TarInfo(f"{source.folder.name}/{path}")
            member.size = len(data)
            archive.addfile(member, io.BytesIO(data))
    return buffer.getvalue()


class Site:
    """Stands in for GitHub, and pins the catalogue to what it is given to serve."""

    def __init__(self, root, monkeypatch):
        self.root, self.monkeypatch, self.requests = root, monkeypatch, []

    def publish(self, name, *contents):
        sources = []
        for source, texts in zip(CATALOGUE[name].sources, contents, strict=True):
            files = {path: t if isinstance(t, bytes) else t.encode() for path, t in texts.items()}
            served = {f"raw/{source.commit}/{p}": files[p] for p in source.paths}
            served[f"archive/{source.commit}.tar.gz"] = archive_of(source, files)
            for tail, data in served.items():
                path = self.root / source.repository / tail
                path.parent.mkdir(parents=True, exist_ok=True)
                path.write_bytes(data)
            sources.append(replace(source, checksum=checksum(files)))
        self.monkeypatch.setitem(CATALOGUE, name, replace(CATALOGUE[name], sources=tuple(sources)))
        return sources[0]


@pytest.fixture
def site(tmp_path, monkeypatch):
    site = Site(tmp_path / "site", monkeypatch)

    class Handler(SimpleHTTPRequestHandler):
        def log_message(self, *_):
            site.requests.append(self.path)

    with HTTPServer(("127.0.0.1", 0), partial(Handler, directory=site.root)) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        monkeypatch.setenv(MIRROR_VARIABLE, f"http://127.0.0.1:{server.server_port}")
        monkeypatch.setenv("no_proxy", "127.0.0.1")
        monkeypatch.setenv("XSTYLE_CACHE", str(tmp_path / "cache"))
        yield site
        server.shutdown()


def named_files(name):
    return {path: f"this is {path} .\n" for path in CATALOGUE[name].sources[0].paths}


def records(name, file="posts.jsonl"):
    return [json.loads(line) for line in (fetch_public(name) / file).read_bytes().splitlines()]


def test_yelp_is_downloaded_once_and_read_by_name(site, capsys):
    site.publish("yelp", named_files("yelp") | {"references/yelp/reference2.0": b"d\xa8\xa6cor"})
    posts = {(post.split, post.style): post for post in load_corpus("yelp").posts}
    assert posts["train", "pos"].text == "this is data/yelp/train.1 ."
    assert posts["test", "neg"].references["pos"][2:] == (
        "décor",
        "this is references/yelp/reference3.0 .",
    )
    shown = capsys.readouterr()
    assert public_credit("yelp") in shown.err and "100%" in shown.err and not shown.out
    fetch_public("yelp").joinpath("dev.neg").write_bytes(b"damaged")
    assert fetch_public("yelp").joinpath("dev.neg").read_bytes() == b"this is data/yelp/dev.0 .\n"
    assert len(site.requests) == 14


def test_offline_the_message_is_enough_to_go_on(site, monkeypatch):
    source = site.publish("imdb", named_files("imdb"))
    with socket.socket() as deaf:  # ours, and not listening
        deaf.bind(("127.0.0.1", 0))
        root = f"http://127.0.0.1:{deaf.getsockname()[1]}/"
        monkeypatch.setenv(MIRROR_VARIABLE, root)
        with pytest.raises(InputError, match="the connection failed") as refusal:
            fetch_public("imdb")
        [line] = str(refusal.value).splitlines()
        url, place = line.split(": save ")[1].removesuffix(" and run again").split(" as ")
        assert place == str(source.archive)
        source.archive.write_bytes((site.root / url.removeprefix(root)).read_bytes())
        assert len(load_corpus("imdb").posts) == 6


def test_a_source_that_has_gone_is_reported(site):
    with pytest.raises(InputError, match="status 404"):
        fetch_public("song")


def test_changed_or_broken_downloads_are_refused(site):
    source = site.publish("imdb", named_files("imdb"))
    next(site.root.rglob("dev.pos")).write_bytes(b"changed\n")
    with pytest.raises(InputError, match="fails its checksum"):
        fetch_public("imdb")
    source.archive.write_bytes(next(site.root.rglob("*.tar.gz")).read_bytes()[:-100])
    with pytest.raises(InputError, match="not a whole"):
        fetch_public("imdb")


def test_the_checksum_can_be_made_with_git_alone():
    # printf '%s a.txt\n' $(echo hello | git hash-object --stdin) | sha256sum
    assert checksum({"a.txt": b"hello\n"}) == (
        "a689c90ba6cdb8b17008fe1cea8a08563e2293f74d7f33a0048cac560496b34a"
    )


def test_a_misspelt_name_is_refused():
    assert set(PUBLIC_NAMES) == {"yelp", "senate", "song", "weibo-douban", "captions", "imdb"}
    with pytest.raises(InputError, match="did you mean 'senate'"):
        fetch_public("senat")


def test_captions_are_tokenised_alike_and_keep_test_pictures_out(site):
    styled = {
        "reference.0": "a cat sits .\ta cat dreams of love.\t1",
        "reference.1": "a cat sits .\ta cat isn't amused\t0",
        "sentiment.dev.0": "a cat isn't amused\na dog jokes",
        "sentiment.dev.1": "a dog sighs\na cat dreams of love.",
        "sentiment.train.0": "a cow’s pun, twice.",
        "sentiment.train.1": "a cow yearns",
    }
    flickr = "1.jpg#0\tA cat sits .\n1.jpg#1\tA pet\n2.jpg#0\tA Dog\n3.jpg#0\tA cow ."
    styled = {f"data/imagecaption/{name}": text for name, text in styled.items()}
    site.publish("captions", styled, {"data/factual_train.txt": flickr})
    built = {p.name: p.read_text("utf-8").strip() for p in fetch_public("captions").glob("[!.]*")}
    assert {built.pop("train.factual"), built.pop("dev.factual")} == {"a dog .", "a cow ."}
    assert built == {
        "test.factual": "a cat sits .",
        "test.humorous": "a cat is n't amused .",
        "test.romantic": "a cat dreams of love .",
        "dev.humorous": "a dog jokes .",
        "dev.romantic": "a dog sighs .",
        "train.humorous": "a cow 's pun , twice .",
        "train.romantic": "a cow yearns .",
    }


def test_senate_posts_are_dated_masked_and_paired(site, monkeypatch):
    monkeypatch.setattr(public, "_FEWEST_SENATE_POSTS", 2)
    bridge, call = "The new bridge opens to traffic today. \n Come along.\n", "Call 202-555-0199\n"
    facebook = {
        "data/facebook-senate/D_F_Reyes Jr.txt": f"{bridge}{call}Twice\nUndated\n",
        "data/facebook/D_2013-05-01.txt": f"Twice\n{bridge}",
        "data/facebook/D_2013-06-01.txt": f"{call}Twice\n",
    }
    tweets = (
        ",created_at,text\n"
        "0,Mon May 01 09:00:00 +0000 2017,Too late\n"
        "1,Mon Jul 01 09:00:00 +0000 2013,The new bridge opens to traffic today &amp; more\n"
        "2,Fri May 03 09:00:00 +0000 2013,RT @bo: Not hers\n"
        "3,Thu May 02 09:00:00 +0000 2013,New bridge opens to traffic today\n"
    )
    site.publish("senate", facebook, {"tweets/ana_reyes.csv": tweets, "tweets/bo_li.csv": tweets})
    update = "The new bridge opens to traffic today. Come along."
    assert [tuple(record.values()) for record in records("senate")] == [
        ("ana_reyes", "facebook", "2013-05-01", update),
        ("ana_reyes", "twitter", "2013-05-02T09:00:00", "New bridge opens to traffic today"),
        ("ana_reyes", "facebook", "2013-06-01", "Call 555-555-0100"),
        (
            "ana_reyes",
            "twitter",
            "2013-07-01T09:00:00",
            "The new bridge opens to traffic today & more",
        ),
    ]
    [pair] = load_corpus("senate").cross_posts
    assert pair.texts == {"facebook": update, "twitter": "New bridge opens to traffic today"}


def test_song_without_opencc_names_the_cure(monkeypatch):
    monkeypatch.setitem(sys.modules, "opencc", None)
    with pytest.raises(InputError, match="pip install opencc"):
        public._build_song({})


def test_song_links_poets_across_scripts_and_drops_giveaway_spellings(site, monkeypatch):
    pytest.importorskip("opencc", reason="the conda environment has no OpenCC")
    monkeypatch.setattr(public, "_FEWEST_SENTENCES", 1)

    def volume(*poems):
        return json.dumps([{"author": poet, "paragraphs": lines} for poet, lines in poems])

    shi = volume(
        ("張雲", ["門前有馬，", "風來。缺□一字。", *["簷下看雨。"] * 10]),
        ("李獨", ["只寫一種體。"]),
        ("無名氏", ["誰人寫此句。"]),
    )
    ci = volume(("张云", ["小楼、听雨。", "门前有马，风来。"]), ("无名氏", ["不知是谁。"]))
    site.publish("song", {"全唐诗/poet.song.1000.json": shi, "宋词/ci.song.0.json": ci})
    assert [tuple(record.values()) for record in records("song")] == [
        ("张云", "shi", None, "门前有马，风来。", "shi-1000-0"),
        ("张云", "ci", None, "小楼，听雨。", "ci-0-0"),
    ]


def test_weibo_and_douban_authors_are_selected_and_masked(site):
    texts = [f"今天第{day}次散步" for day in range(24)] + ["分享图片", "ok", "今天第0次散步"]
    texts += ["我是小河马，找@老王 或13800138000或a@b.cn", "证件号110101199001011234"]
    weibo = "\ufeff正文,日期\n" + "".join(f"{text},2020-01-02\n" for text in reversed(texts))
    douban = {
        f"data_all/{film}.csv": "time,uname,comment\n"
        + "".join(
            f'"\n 2019-01-{film + 1:02} 10:00:{second:02}\n",{name},{name}评第{film}部\n'
            for second, name in enumerate(["甲", "momo", "乙", *["乙"] * (film == 0)])
        )
        for film in range(25)
    }
    brief = "正文,日期\n只有一条,2020-01-02\n"
    site.publish("weibo-douban", {"weibo/小河马/1.csv": weibo, "weibo/少/2.csv": brief}, douban)
    posts = records("weibo-douban")
    assert [post["user"] for post in posts] == ["w001"] * 25 + ["d001"] * 25
    assert posts[24]["text"] == "我是用户，找@用户 或00000000000或user@example.com"
    assert (posts[25]["time"], posts[25]["text"]) == ("2019-01-01T10:00:00+08:00", "甲评第0部")
