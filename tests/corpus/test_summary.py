"""`xstyle data`: the report, its warnings and the file that it writes."""

import json
import random

import pytest
from typer.testing import CliRunner

from xstyle.cli import app
from xstyle.corpus.sources import load_corpus
from xstyle.corpus.summary import describe, surface_cues


def run(*arguments):
    return CliRunner().invoke(app, ["data", *map(str, arguments)])


@pytest.fixture
def mine(tmp_path):
    """One person's 300 posts, and five records that are odd. Four in five tweets have a link."""
    rng = random.Random(0)
    rows = ["platform,time,visibility,text"]
    for number in range(300):
        text = " ".join("".join(rng.choices("bcdfg", k=6)) for _ in range(8))
        link = " https://example.com/a" if number % 2 and number % 10 != 1 else ""
        platform = "twitter" if number % 2 else "facebook"
        rows.append(f"{platform},{1686727800 + number},public,{text}{link}")
    rows += [
        rows[1],
        "twitter,,,",
        "twitter,,,hi",
        "facebook,,private,for my eyes only",
        "a,b,c,d,e",
    ]
    (tmp_path / "mine.csv").write_text("\n".join(rows), encoding="utf-8")
    return tmp_path / "mine.csv"


def test_every_record_is_accounted_for_through_preparation(mine):
    result = run(mine, "--user", "me", "--skip-broken", "--keep-private", "--json")
    facts = json.loads(result.stdout)
    assert (result.exit_code, facts["records"], facts["posts"], facts["private"]) == (
        0,
        305,
        302,
        1,
    )
    assert facts["dropped"] == {"no text": 1, "repeat of an earlier record": 1, "broken": 1}
    prepared = facts["prepared"]
    assert prepared["dropped"] == {"under 3 words": 1}
    assert (prepared["train"], prepared["dev"], prepared["test"]) == (273, 14, 14)
    assert prepared["history"]["own"] + prepared["history"]["none"] == 14
    assert (facts["authors"], facts["linked_authors"]) == (1, 1)
    assert facts["platforms"]["twitter"]["words"]["median"] == 8
    assert facts["cues"][0]["name"] == "a link"
    assert facts["cues"][0]["shares"] == {"facebook": 0, "twitter": pytest.approx(120 / 151)}
    for advice in ("--from MODEL", "UMA", "uncertain", "Private posts", "Having a link"):
        assert any(advice in warning for warning in facts["warnings"])


def test_out_holds_the_kept_posts_and_never_replaces_an_input(mine, tmp_path):
    out = tmp_path / "all.jsonl"
    result = run(mine, "--user", "me", "--skip-broken", "--out", out)
    assert "Dropped: private" in result.stdout
    assert "mine.csv, line 306" in result.stdout
    posts = load_corpus(out).posts
    assert (len(posts), {post.user for post in posts}) == (301, {"me"})
    assert "my eyes" not in out.read_text(encoding="utf-8")
    before = out.read_bytes()
    assert run(out, "--out", out).exit_code == 2
    assert out.read_bytes() == before


ROW = '{"platform": "a", "text": "one two three", "likes": 4}\n'


@pytest.mark.parametrize(
    ("source", "out"),
    [
        ("posts", "posts/mine.jsonl"),
        ("posts", "posts/new/later.jsonl.gz"),  # would be read next time
        ("posts", "other/../posts/mine.jsonl"),
        ("posts", "folder-link/new.jsonl"),
        ("folder-link", "posts/new.jsonl"),
        ("posts", "link.jsonl"),
        ("posts", "hard.jsonl"),
        ("posts", "other/linked.jsonl"),
        ("posts", "other/awaited.jsonl"),
        ("link.jsonl", "posts/mine.jsonl"),
        ("~/posts", "~/posts/mine.jsonl"),
        ("posts", "people.jsonl"),
    ],
)
def test_out_is_never_an_input_even_with_force(tmp_path, monkeypatch, source, out):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("HOME", str(tmp_path))
    for name in ("posts/mine.jsonl", "other/linked.jsonl", "people.jsonl"):
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).write_text(ROW)
    (tmp_path / "hard.jsonl").hardlink_to("posts/mine.jsonl")
    for link, target in {
        "folder-link": "posts",
        "link.jsonl": "posts/mine.jsonl",
        "posts/linked.jsonl": "../other/linked.jsonl",
        "posts/awaited.jsonl": "../other/awaited.jsonl",
    }.items():
        (tmp_path / link).symlink_to(target)
    before = sorted(tmp_path.rglob("*"))
    result = run(source, "--out", out, "--force", "--set", "data.accounts=people.jsonl")
    assert (result.exit_code, "one of the inputs" in result.stderr) == (2, True)
    assert sorted(tmp_path.rglob("*")) == before
    assert {path.read_text() for path in before if path.is_file()} == {ROW}


def test_out_may_lie_in_a_folder_that_would_not_read_it(tmp_path):
    (tmp_path / "posts.jsonl").write_text(ROW)
    assert [run(tmp_path, "--out", tmp_path / "all.jsonl").exit_code for _ in "12"] == [0, 0]
    assert len(load_corpus(tmp_path).posts) == 1


def test_out_replaces_its_own_file_but_another_only_with_force(tmp_path):
    source, out = tmp_path / "a.jsonl", tmp_path / "all.jsonl"
    source.write_text(ROW)
    out.write_text("my notes")
    result = run(source, "--out", out)
    assert (result.exit_code, "--force" in result.stderr, out.read_text()) == (2, True, "my notes")
    assert run(source, "--out", out, "--force").exit_code == 0
    assert run(source, "--out", out, "--user", "me").exit_code == 0
    assert [post.user for post in load_corpus(out).posts] == ["me"]


def test_posts_over_the_limit_are_counted_as_their_platform_counts(tmp_path):
    texts = ["山" * 141, "山" * 140, "a " * 125 + "https://example.com/" + "b" * 60]
    rows = [f"{platform},{text}" for platform in ("X", "blog") for text in texts]
    (tmp_path / "a.csv").write_text("\n".join(["platform,text", *rows]), encoding="utf-8")
    summary = describe(tmp_path / "a.csv")
    assert [own["over_limit"] for own in summary.facts["platforms"].values()] == [1, None]
    assert "limit of 280 on X, as it counts length: 1." in summary.to_text()


def test_text_that_was_saved_in_the_wrong_encoding_draws_a_warning(tmp_path):
    lines = ["it’s late".encode().decode("cp1252"), "SÃO PAULO, à côté"]
    (tmp_path / "a.txt").write_text("\n".join(lines), encoding="utf-8")
    assert "(1): their file was saved" in " ".join(describe(tmp_path / "a.txt").facts["warnings"])


def test_one_platform_is_described_though_it_cannot_be_trained_on(tmp_path):
    (tmp_path / "微博.txt").write_text("one two three\n", encoding="utf-8")
    summary = describe(tmp_path / "微博.txt")
    assert list(summary.facts["platforms"]) == ["weibo"]
    assert summary.facts["prepared"] is None
    assert "one style only" in summary.facts["warnings"][0]
    assert run(tmp_path / "微博.txt").exit_code == 0


def test_a_file_without_posts_is_accounted_for_and_then_refused(tmp_path):
    (tmp_path / "a.csv").write_text("platform,text\na,\n", encoding="utf-8")
    result = run(tmp_path / "a.csv", "--out", tmp_path / "all.jsonl")
    assert result.exit_code == 2
    assert "0 posts from 1 record" in result.stdout
    assert not (tmp_path / "all.jsonl").exists()


@pytest.mark.parametrize(
    ("flags", "cause"),
    [
        ([], "line 306"),
        (["--date-order", "dayfirst"], "did you mean 'day-first'"),
        (["--set", "data.min_word=2"], "did you mean 'data.min_words'"),
        (["--set", "data.min_words=500"], "data.min_words=500"),
        (["--skip-broken", "--accounts", "gone.csv"], "gone.csv does not exist"),
        (["--out", "all.csv"], ".jsonl"),
    ],
)
def test_bad_input_is_status_2_and_one_line(mine, flags, cause):
    result = run(mine, *flags)
    assert (result.exit_code, result.stdout, result.stderr.count("\n")) == (2, "", 1)
    assert cause in result.stderr


def test_a_cue_scores_the_balanced_accuracy_of_its_best_rule():
    texts = {"a": ["#x", "#x", "#x", "x"], "b": ["#x", "x"]}
    cues = {cue.name: cue.accuracy for cue in surface_cues(texts, {"a": [1, 2, 3, 3], "b": [4, 9]})}
    assert cues["a hashtag"] == (3 / 4 + 1 / 2) / 2
    assert (cues["over 3 words"], cues["a link"]) == (1, 0.5)
