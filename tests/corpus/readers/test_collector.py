"""Private posts, and one person's accounts across sources."""

import pandas as pd
import pytest

from tests.corpus.files import folder, texts, write
from xstyle.corpus.sources import load_corpus, read_corpus, source_fingerprint
from xstyle.corpus.summary import describe
from xstyle.errors import InputError
from xstyle.settings import DataSettings

WHEN = "2023-06-14T07:30:00Z"
SECRET = "the safe is behind the painting"


@pytest.mark.parametrize(
    ("column", "shown", "hidden"),
    [
        ("visibility", ["public", "Unlisted", None], ["friends", "Followers only", "?", False]),
        ("可见性", ["公开"], ["仅自己可见", "好友圈"]),
        ("private", [False, "no", 0], [True, "Yes", 1]),
        ("is_public", [True, None], [False, 0]),
        ("privacy", [{"value": "EVERYONE"}], [{"value": "ALL_FRIENDS"}]),
    ],
)
def test_a_table_marks_as_private_all_that_is_not_public(column, shown, hidden):
    marks = pd.Series([*shown, *hidden], dtype=object)
    words = ["shown"] * len(shown) + ["hidden"] * len(hidden)
    frame = pd.DataFrame({"platform": "a", "text": words, column: marks})
    assert texts(frame) == texts(frame, keep_private=True, drop_private=True) == words[: len(shown)]
    assert texts(frame, keep_private=True) == texts(frame, columns="private=") == words


def test_a_direct_message_in_a_table_is_never_a_post():
    frame = pd.DataFrame({"platform": "a", "text": ["hi", SECRET], "visibility": ["", "direct"]})
    assert texts(frame, keep_private=True) == texts(frame, columns="private=") == ["hi"]


@pytest.mark.parametrize("order", [1, -1])
def test_a_copy_of_a_private_post_is_private_whichever_comes_first(order):
    rows = {"platform": ["a", "b"], "time": WHEN, "text": [SECRET, "hi"], "crosspost": 1}
    frames = [pd.DataFrame(rows), pd.DataFrame(rows | {"private": [True, False]})][::order]
    corpus, result = read_corpus(frames, DataSettings())
    assert ([post.text for post in corpus.posts], corpus.cross_posts) == (["hi"], [])
    assert (sum(file.posts for file in result.files), result.private) == (1, 1)


def test_no_report_quotes_a_private_record(tmp_path):
    rows = [
        {"platform": "a", "text": "for all to see"},
        {"platform": "a", "private": True, "text": [SECRET]},
        {"platform": "a", "private": True, "text": "shifted", "time": SECRET},
        SECRET,
    ]
    summary = describe(folder(tmp_path, {"a.json": rows}), DataSettings(skip_broken=True))
    assert summary.facts["dropped"] == {"broken": 2, "private": 1}
    assert "safe" not in summary.to_json()


def test_user_makes_one_person_of_two_exports(tofu, twitter):
    posts = load_corpus([tofu, twitter[0]], DataSettings(user="me")).posts
    assert {(post.user, post.style) for post in posts} == {("me", "douban"), ("me", "twitter")}


@pytest.mark.parametrize(
    "table",
    [
        "person,platform,account\nAda,Twitter,someone\nAda,豆瓣,200000006\nBo,weibo,gone",
        "姓名;twitter;豆瓣;weibo\nAda;someone;200000006.0;\nBo;;;gone",
    ],
)
def test_an_accounts_table_links_a_person(tofu, twitter, tmp_path, table):
    settings = DataSettings(accounts=str(write(tmp_path / "links.csv", table)))
    corpus = load_corpus([tofu, twitter[0]], settings)
    assert {post.user for post in corpus.posts} == {"Ada"}
    assert any("'gone' on weibo" in notice for notice in corpus.notices)
    before = source_fingerprint(tofu, settings)
    write(tmp_path / "links.csv", "person,douban\nAda,200000006\nBo,200000006")
    assert source_fingerprint(tofu, settings) != before
    with pytest.raises(InputError, match=r"links\.csv, line 3"):
        load_corpus(tofu, settings)
