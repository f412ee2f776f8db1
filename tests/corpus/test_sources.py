"""Folders, archives, histories and writing a corpus."""

import gzip
import json
import shutil

import pytest

from tests.corpus.files import folder, zipped
from xstyle.corpus.examples import CrossPost, Post
from xstyle.corpus.sources import (
    corpus_kind,
    corpus_name,
    is_generated,
    load_corpus,
    read_corpus,
    read_history,
    source_fingerprint,
    write_corpus,
)
from xstyle.errors import InputError
from xstyle.settings import DataSettings

BENCHMARK = {
    "train.neg.gz": gzip.compress(b"cold soup .\n\ncold soup .\n"),
    "train.pos": "warm  bread . \r\n",
    "dev.neg": "slow .\n",
    "dev.pos": "quick .\n",
    "test.neg": "rude staff .\nbad tea .\n\n",
    "test.pos": "fine .",
    "ref0.neg": "kind staff .\ngood tea .\n",
    "ref10.neg": "ten a\nten b\n",
    "ref2.neg": "two a\ntwo b\n",
    "outputs/test.neg": "not a post\n",
    "LICENSE.txt": "not a post\n",
}
TABLE = "platform,text\na,one\n"


def lines(*rows):
    return "".join(json.dumps(row) + "\n" for row in rows)


def test_split_files_keep_their_lines_and_references_are_named_by_source(tmp_path):
    posts = load_corpus(folder(tmp_path / "a", BENCHMARK)).posts
    assert [(post.style, post.text) for post in posts if post.split == "train"] == [
        ("neg", "cold soup ."),
        ("neg", "cold soup ."),
        ("pos", "warm  bread . "),
    ]
    assert [post.references for post in posts if post.split == "test"] == [
        {"pos": ("kind staff .", "two a", "ten a")},
        {"pos": ("good tea .", "two b", "ten b")},
        None,
    ]
    folder(tmp_path, {"a.zip": zipped({f"top/{name}": text for name, text in BENCHMARK.items()})})
    assert load_corpus(tmp_path / "a.zip").posts == posts


def test_presets_take_for_sentences_just_what_is_read_as_split_files(tmp_path):
    folder(tmp_path, {"a.zip": zipped({f"top/{name}": text for name, text in BENCHMARK.items()})})
    assert corpus_kind(tmp_path / "a.zip") == "sentences"
    assert corpus_kind(folder(tmp_path / "b", BENCHMARK)) == "sentences"
    assert corpus_kind(folder(tmp_path / "c", {"a.csv": TABLE, "test.md": "notes"})) == "posts"
    assert corpus_kind(tmp_path / "missing.csv") == "posts"


def test_with_three_styles_a_reference_names_its_target(tmp_path):
    files = {f"{split}.{style}": "words\n" for split in ("train", "test") for style in "abc"}
    posts = load_corpus(folder(tmp_path, files | {"ref0.a.c": "other\n"})).posts
    assert [post.references for post in posts if post.references] == [{"c": ("other",)}]
    with pytest.raises(InputError, match=r"ref0\.SOURCE\.TARGET"):
        load_corpus(folder(tmp_path, {"ref0.b": "other\n"}))


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        ({"ref0.neg": "only one\n"}, r"ref0\.neg has 1 lines, but test\.neg has 2"),
        ({"test.pos": "a\n\nb\n"}, r"test\.pos, line 2: it is blank"),
        ({"train.neg": "again\n"}, "twice"),
    ],
)
def test_split_files_that_would_misalign_are_refused(tmp_path, change, cause):
    with pytest.raises(InputError, match=cause):
        load_corpus(folder(tmp_path, BENCHMARK | change))


def test_an_overlong_line_is_skipped_only_where_nothing_aligns_with_it(tmp_path):
    long, settings = "word " * 400_000 + "\n", DataSettings(skip_broken=True)
    corpus, result = read_corpus(folder(tmp_path, {"train.a": long + "b", "test.a": "c"}), settings)
    assert ([post.text for post in corpus.posts], len(result.broken)) == (["c", "b"], 1)
    with pytest.raises(InputError, match=r"test\.a, line 1: .*limit.*would shift"):
        load_corpus(folder(tmp_path, {"test.a": long}), settings)


def test_a_substitute_training_split_is_announced(tmp_path):
    corpus = load_corpus(folder(tmp_path, {"substitute_train.a": "one\n", "test.a": "two\n"}))
    assert [post.split for post in corpus.posts] == ["train", "test"]
    assert "not the official" in corpus.notices[0]


@pytest.fixture
def paired(tmp_path):
    posts = lines(
        {"user": "ann", "platform": "facebook", "time": "2023-06-01", "text": "The long one "},
        {"user": "ann", "platform": "twitter", "time": "2023-06-01T07:30:00", "text": "short"},
    )
    pair = {"user": "ann", "cosine": 0.6, "twitter": "short", "facebook": "The long one "}
    files = {
        "posts.jsonl.gz": gzip.compress(posts.encode()),
        "crossposts.jsonl": lines(pair),
        "extra.csv": TABLE,
    }
    return folder(tmp_path / "paired", files)


def test_posts_and_cross_posts_are_cleaned_alike_and_nothing_else_is_read(paired):
    corpus, result = read_corpus(paired, DataSettings())
    assert [(p.text, p.whole_day) for p in corpus.posts] == [
        ("The long one", True),
        ("short", False),
    ]
    assert corpus.cross_posts == [
        CrossPost("ann", {"facebook": "The long one", "twitter": "short"})
    ]
    assert list(result.skipped) == ["extra.csv"]


@pytest.mark.parametrize("zone", ["", "+05:30", "-07:00"])
def test_a_written_corpus_reads_back_the_same(paired, tmp_path, zone):
    sources = [paired, folder(tmp_path / "more", {"weibo.csv": "time,text\n2023-06-01,你好"})]
    corpus = load_corpus(sources, DataSettings(zone=zone))
    write_corpus(corpus, tmp_path / "out" / "all.jsonl.gz")
    again = load_corpus(tmp_path / "out" / "all.jsonl.gz")
    assert (again.posts, again.cross_posts) == (corpus.posts, corpus.cross_posts)


def test_a_written_benchmark_keeps_its_splits_and_references(tmp_path):
    corpus = load_corpus(folder(tmp_path / "a", BENCHMARK | {"train.pos": "warm bread .\n"}))
    write_corpus(corpus, tmp_path / "all.jsonl")
    assert load_corpus(tmp_path / "all.jsonl").posts == corpus.posts


def test_a_generated_corpus_stays_labelled_when_written(tmp_path):
    settings = DataSettings(planted_authors=12, planted_posts=200)
    write_corpus(load_corpus("planted-en", settings), tmp_path / "all.jsonl")
    assert is_generated("planted-en")
    assert load_corpus(tmp_path / "all.jsonl").generated


def test_a_folder_combines_tables_and_archives_and_lists_what_it_leaves(tmp_path):
    files = {
        "train.csv": TABLE,
        "test.csv": "platform,text\na,two\n",
        "old/2022.zip": zipped({"in.zip": zipped({"../b.csv": "platform,text\nb,three\n"})}),
        "users.csv": "用户id,昵称\n1,某人\n",
        "shopping.txt": "milk\n",
        ".hidden.csv": "platform,text\nc,no\n",
        "photo.jpg": b"\xff\xd8\xff",
    }
    corpus, result = read_corpus(folder(tmp_path / "all", files), DataSettings())
    assert sorted(post.text for post in corpus.posts) == ["one", "three", "two"]
    assert sorted(result.skipped) == ["shopping.txt", "users.csv"]


def test_a_folder_of_plain_text_takes_styles_from_names(tmp_path):
    files = {"formal.txt": "Good day\n", "casual.txt": "hiya\n", "README.txt": "notes\n"}
    assert load_corpus(folder(tmp_path, files)).posts == [
        Post("hiya", "casual"),
        Post("Good day", "formal"),
    ]


@pytest.mark.parametrize(
    ("source", "cause"),
    [
        ("plantd", "did you mean 'planted'"),
        ("gone.csv", "does not exist"),
        (".", "no file of posts"),
        ("", "no corpus"),
        (["planted", "."], "by itself"),
    ],
)
def test_a_source_that_is_not_there(tmp_path, monkeypatch, source, cause):
    monkeypatch.chdir(tmp_path)
    with pytest.raises(InputError, match=cause):
        load_corpus(source)


def test_a_public_name_brings_its_credit_and_a_path_is_never_a_name(tmp_path, monkeypatch):
    monkeypatch.setattr("xstyle.corpus.sources.fetch_public", lambda _: tmp_path / "fetched")
    monkeypatch.chdir(folder(tmp_path, {"fetched/a.csv": TABLE, "yelp/a.csv": TABLE + "a,two"}))
    public, own = load_corpus("yelp"), load_corpus("./yelp")
    assert (len(public.posts), len(own.posts)) == (1, 2)
    assert "Shen" in public.notices[0]
    assert not own.notices


def test_the_fingerprint_follows_content_and_not_place(tmp_path):
    first = source_fingerprint(folder(tmp_path / "a", BENCHMARK))
    shutil.copytree(tmp_path / "a", tmp_path / "b")
    assert source_fingerprint(folder(tmp_path / "b", {"outputs/new.neg": "x"})) == first
    assert source_fingerprint(folder(tmp_path / "b", {"ref2.neg": "x\ny\n"})) != first
    assert corpus_name([tmp_path / "a", "my posts.jsonl.gz"]) == "a+my posts"


def test_a_history_is_the_target_style_oldest_first(tmp_path, caplog):
    table = "platform,time,text\na,2023-06-03,late\nb,2023-06-02,other\nA,2023-06-01,early\n"
    folder(tmp_path, {"t.csv": table, "lines.txt": "two\n\none\n", "one.csv": TABLE})
    assert read_history(tmp_path / "t.csv", "a") == ["early", "late"]
    assert read_history(tmp_path / "lines.txt", "a") == ["two", "one"]
    assert not caplog.text
    assert read_history(tmp_path / "one.csv", "b") == ["one"]
    assert "stand in" in caplog.text
    with pytest.raises(InputError, match="none on c"):
        read_history(tmp_path / "t.csv", "c")


@pytest.mark.slow
@pytest.mark.parametrize(
    ("name", "posts", "cross_posts"),
    [("senate", 46_345, 5318), ("yelp", 398_146, 0), ("imdb", 23_474, 0)],
)
def test_public_corpora_have_their_published_sizes(shared, name, posts, cross_posts):
    corpus = load_corpus(shared / "data" / name)
    assert (len(corpus.posts), len(corpus.cross_posts)) == (posts, cross_posts)
