"""The Twitter archive. All text and accounts are made up."""

import json
import zipfile

import pytest

from tests.corpus.files import at, texts, write
from xstyle.corpus.sources import load_corpus, read_corpus, source_fingerprint
from xstyle.errors import InputError
from xstyle.settings import DataSettings


def tweets(folder, name, *items):
    rows = [
        {"tweet": {"id_str": n, "full_text": text, "created_at": f"2023-06-0{n} 07:30"} | more}
        for n, text, more in items
    ]
    script = f"window.YTD.{name.replace('-', '_')}.part0 = {json.dumps(rows)}"
    return write(folder / "data" / f"{name}.js", script)


def test_twitter_archive_reads_alike_as_file_folder_and_zip(twitter, tmp_path):
    folder, expected = twitter
    with zipfile.ZipFile(tmp_path / "archive.zip", "w") as archive:
        for path in folder.rglob("*"):
            archive.write(path, path.relative_to(folder))
    for source in (folder / "data" / "tweets.js", folder, tmp_path / "archive.zip"):
        posts = load_corpus(source, DataSettings(platform="ignored")).posts
        assert [post.text for post in posts] == expected
        assert {(post.user, post.style) for post in posts} == {("someone", "twitter")}
        assert posts[0].time == at("2023-06-01T07:31Z")


def test_the_fingerprint_of_tweets_covers_the_file_that_names_their_author(twitter):
    data = twitter[0] / "data"
    before = source_fingerprint(data / "tweets.js")
    write(data / "account.js", (data / "account.js").read_text().replace("someone", "another"))
    assert source_fingerprint(data / "tweets.js") != before


def test_circle_posts_are_private_and_community_posts_are_posts(tmp_path):
    main = tweets(tmp_path, "tweets", ("1", "for all", {}), ("2", "for a few", {}))
    tweets(tmp_path, "twitter-circle-tweet", ("2", "for a few", {}), ("3", "also a few", {}))
    tweets(tmp_path, "community-tweet", ("4", "for knitters", {}))
    tweets(tmp_path, "deleted-tweets", ("5", "taken back", {}))
    corpus, result = read_corpus(tmp_path, DataSettings())
    assert ([post.text for post in corpus.posts], result.private) == (
        ["for knitters", "for all"],
        2,
    )
    assert texts(main) == texts(main, columns="text=tweet") == ["for all"]
    assert texts(tmp_path, keep_private=True)[1:] == ["for all", "for a few", "also a few"]


@pytest.mark.parametrize("order", ["ab", "ba"])
def test_a_circle_post_is_private_though_its_list_is_in_another_part(tmp_path, order):
    tweets(tmp_path / "a", "tweets", ("1", "for all", {}), ("2", "for a few", {}))
    account = 'window.YTD.account.part0 = [{"account": {"username": "someone"}}]'
    write(tmp_path / "a" / "data" / "account.js", account)
    tweets(tmp_path / "b", "twitter-circle-tweet", ("2", "for a few", {}))
    assert texts([tmp_path / part for part in order]) == ["for all"]


def test_an_emptied_list_of_circle_posts_is_named(tmp_path):
    tweets(tmp_path, "tweets", ("2", "for a few", {}))
    tweets(tmp_path, "community-tweet", ("4", "for knitters", {}))
    write(tmp_path / "data" / "twitter-circle-tweet.js", "")
    with pytest.raises(InputError, match="twitter-circle file beside it is empty or damaged"):
        load_corpus(tmp_path)


def test_only_the_last_version_of_an_edited_tweet_stays(tmp_path):
    versions = {"editTweetIds": ["1", "2", "3"]}
    edit = {"edit_info": {"edit": {"editControlInitial": versions}}}
    first = {"edit_info": {"initial": versions}}
    path = tweets(
        tmp_path, "tweets", ("2", "teh cat", edit), ("3", "the cat", edit), ("1", "ca", first)
    )
    corpus, result = read_corpus(path, DataSettings())
    assert [post.text for post in corpus.posts] == ["the cat"]
    assert result.files[0].dropped == {"earlier version of an edited post": 2}


def test_the_older_archive_is_a_table_with_the_same_cleaning(tmp_path):
    picture = "https://twitter.com/someone/status/1/photo/1"
    rows = [
        "tweet_id,timestamp,text,retweeted_status_id,expanded_urls",
        "1,2015-06-01 07:30:00 +0000,Salt &amp; lime https://t.co/a https://t.co/b,,"
        f'"https://example.com/a,b,{picture},{picture}"',
        "2,2015-06-02 07:30:00 +0000,RT @other: their words,9,",
    ]
    [post] = load_corpus(write(tmp_path / "tweets.csv", "\n".join(rows))).posts
    assert (post.text, post.style) == ("Salt & lime https://example.com/a,b", "twitter")
    assert post.time == at("2015-06-01T07:30Z")
