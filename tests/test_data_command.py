"""`xstyle data`: the report, its warnings and the file that it writes."""

import json
import random

import pytest
from typer.testing import CliRunner

from xstyle.cli import app
from xstyle.corpus.cues import surface_cues
from xstyle.corpus.sources import load_corpus
from xstyle.corpus.summary import describe


def run(*arguments):
    return CliRunner().invoke(app, ["data", *map(str, arguments)])


@pytest.fixture
def mine(tmp_path):
    """One person's 300 posts, and five records that are odd. Four in five tweets have a link."""
    chance = random.Random(0)
    rows = ["platform,time,visibility,text"]
    for number in range(300):
        text = " ".join("".join(chance.choices("bcdfg", k=6)) for _ in range(8))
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
    result = run(mine, "--user", "me", "--skip-broken", "--json")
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
    for advice in ("--from MODEL", "UMA", "uncertain", "--drop-private", "Having a link"):
        assert any(advice in warning for warning in facts["warnings"])


def test_out_holds_the_kept_posts_and_never_replaces_an_input(mine, tmp_path):
    out = tmp_path / "all.jsonl"
    result = run(mine, "--user", "me", "--skip-broken", "--drop-private", "--out", out)
    assert "Dropped: private" in result.stdout
    assert "mine.csv, line 306" in result.stdout
    posts = load_corpus(out).posts
    assert (len(posts), {post.user for post in posts}) == (301, {"me"})
    assert "my eyes" not in out.read_text(encoding="utf-8")
    before = out.read_bytes()
    assert run(out, "--out", out).exit_code == 2
    assert out.read_bytes() == before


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
