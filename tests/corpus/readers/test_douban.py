"""Douban's two backup tools. All text and accounts are made up."""

import pytest

from tests.corpus.files import at, texts, write
from xstyle.corpus.sources import load_corpus, read_corpus
from xstyle.errors import InputError
from xstyle.settings import DataSettings


def test_tofu_gives_short_own_texts_once_and_never_mail(tofu):
    corpus, result = read_corpus(tofu, DataSettings(keep_private=True))
    assert [post.text for post in corpus.posts] == [
        "结尾太仓促",
        "不想让人知道",
        "看 https://example.com/a//b 这篇",
        "同意",
        "两只猫",
    ]
    assert {(post.user, post.style) for post in corpus.posts} == {("200000006", "douban")}
    assert (result.files[0].records, result.files[0].private, len(result.skipped)) == (8, 1, 2)
    assert "不想让人知道" not in texts(tofu)
    with pytest.raises(InputError, match="no file has the column"):  # only the mail has it
        texts(tofu, columns="text=正文")


def test_douban_backup_uses_the_rating_day_and_drops_the_vote_count(tmp_path):
    rows = "书名,个人评分,打分日期,我的短评,出版日期,条目链接\n"
    rows += '"书","5","2023/06/01","好读(12 有用)","1999/01/01","u"'
    [post] = load_corpus(write(tmp_path / "db-book.csv", rows), DataSettings(user="me")).posts
    assert (post.text, post.user, post.whole_day) == ("好读", "me", True)
    assert post.time == at("2023-06-01T00:00+08:00")
