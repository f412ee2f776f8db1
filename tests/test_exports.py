"""The exports of other tools. All text and accounts here are made up."""

import json
import zipfile
from datetime import datetime

import pytest
from openpyxl import Workbook

from xstyle.corpus.sources import load_corpus, read_corpus, source_fingerprint
from xstyle.errors import InputError
from xstyle.settings import DataSettings


def at(iso):
    return datetime.fromisoformat(iso).timestamp()


def write(path, text):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(text, encoding="utf-8")
    return path


def texts(source, **settings):
    return [post.text for post in load_corpus(source, DataSettings(**settings)).posts]


@pytest.mark.parametrize(
    ("pattern", "records", "posts", "originals"),
    [
        ("weibo-crawler/*1.csv", 5, 4, 3),
        ("weibo-crawler/*1.json", 5, 4, 3),
        ("weibo-crawler/*2.csv", 2, 2, 2),
        ("weiboSpider/*.csv", 5, 3, 2),
        ("weiboSpider/*.json", 4, 3, 2),
        ("weiboSpider/*.txt", 4, 3, 2),
        ("nghuyong-WeiboSpider/*user_id*", 4, 3, 2),
        ("nghuyong-WeiboSpider/*keyword*", 2, 2, 2),
        ("tofu/*.xlsx", 9, 5, 4),
        ("douban-backup/*.csv", 3, 2, 2),
        ("twitter/data/tweets.js", 4, 3, 3),
        ("twitter/data/account.js", 1, 0, 0),
        ("facebook/*.json", 4, 2, 2),
        ("mastodon/outbox.json", 7, 3, 3),
        ("threads/*/threads/*.json", 3, 2, 2),
        ("instagram/*/media/posts_1.json", 3, 2, 2),
        ("instagram/*/media/reels.json", 1, 1, 1),
        ("linkedin/Shares.csv", 3, 2, 2),
        ("reddit/posts.csv", 2, 2, 2),
        ("reddit/comments.csv", 2, 1, 1),
        ("bluesky/repo.car", 6, 3, 2),
    ],
)
def test_each_sample_gives_its_known_counts(shared, tmp_path, pattern, records, posts, originals):
    [sample] = (shared / "samples").glob(pattern)
    nameless = tmp_path / "download"  # so that only the content can tell the format
    nameless.write_bytes(sample.read_bytes())
    for path in (sample, nameless):
        [file] = read_corpus(path, DataSettings(keep_private=True))[1].files
        assert (file.records, file.posts) == (records, posts)
        assert file.posts + file.dropped.total() == records
        settings = DataSettings(keep_private=True, drop_reposts=True)
        assert len(read_corpus(path, settings)[0].posts) == originals


@pytest.mark.parametrize("pattern", ["weibo-crawler/*1.*", "weiboSpider/*"])
def test_one_crawl_in_several_formats_is_one_corpus(shared, pattern):
    files = sorted((shared / "samples").glob(pattern))
    together = load_corpus(files).posts
    assert all(load_corpus(file).posts == together for file in files)


CRAWLER_HEADER = "id,bid,正文,头条文章url,位置,日期,完整日期,是否原创,源微博正文\n"


@pytest.mark.parametrize(
    ("raw", "own"),
    [
        ("修好了自行车 ", "修好了自行车"),
        ("我也想去//@路人甲:好地方//@路人乙:是啊", "我也想去"),
        ("看这个 网页链接", "看这个"),
        ("笑了一晚上 某某电台的微博视频", "笑了一晚上"),
        ("求原图", "求原图"),
        ("山顶的云 [组图共4张] 原图", "山顶的云"),
        ("到站了 杭州·东站 显示地图", "到站了"),
        ("走\u200b了\xa0很远", "走了 很远"),
        (
            "好累<span><img alt=[泪] src=x></span><br />找<a href=y>@路人甲</a>",
            "好累[泪]\n找@路人甲",
        ),
        ("1<2 而且 3>2", "1<2 而且 3>2"),
    ],
)
def test_weibo_text_is_the_accounts_own_words(tmp_path, raw, own):
    row = f"4001\t,Ab1,{raw},,杭州·东站,2023-06-01,2023-06-01 07:30:00,True\n"
    [post] = load_corpus(write(tmp_path / "2000000001.csv", CRAWLER_HEADER + row)).posts
    assert (post.text, post.user, post.style) == (own, "2000000001", "weibo")
    assert (post.time, post.whole_day) == (at("2023-05-31T23:30:00Z"), False)


def test_ids_that_a_spreadsheet_rounded_are_not_taken_for_repeats(tmp_path):
    rows = [f"4.90E+15,Ab{n},第{n}条,,,2023/6/1 7:30,,TRUE\n" for n in (1, 2, 1)]
    path = tmp_path / "2000000001.csv"
    path.write_bytes((CRAWLER_HEADER + "".join(rows)).encode("gb18030"))
    assert texts(path) == ["第1条", "第2条"]


def test_bare_reposts_are_counted_and_commented_ones_can_be_left_out(tmp_path):
    words = ["转发微博", "轉發微博", "Repost", "//@路人甲:好", "说得对"]
    rows = [f"{n},Ab{n},{w},,,2023-06-01,,False,别人的话\n" for n, w in enumerate(words)]
    path = write(tmp_path / "2000000001.csv", CRAWLER_HEADER + "".join(rows))
    corpus, ledger = read_corpus(path, DataSettings())
    assert [post.text for post in corpus.posts] == ["说得对"]
    assert ledger.files[0].dropped == {"repost without a comment": 4}
    with pytest.raises(InputError, match=r"no posts.*repost with a comment"):
        texts(path, drop_reposts=True)


@pytest.mark.parametrize("day", ["2025-07-0{}T06:00:00", "{} Jul 2025 06:00"])
def test_a_live_photo_cell_that_the_header_lacks_is_passed_over(tmp_path, day):
    names = ["id", "bid", "正文", "视频url", "位置", "日期", "工具", "完整日期"]

    def cells(number, text, place="", extra=("",)):
        when = day.format(number)
        return [str(number), f"Ab{number}", text, "", *extra, place, when, "360手机", when]

    original = [cells(1, "换灯泡", extra=()), cells(2, "看日落 西山", "西山")]
    repost = [*cells(3, "记下了"), "False", *cells(4, "别人的话")]
    for rows in (
        [names, *original],
        [[*names, "是否原创", *("源微博" + n for n in names)], *original, repost],
    ):
        path = write(tmp_path / "2000000007.csv", "\n".join(map(",".join, rows)))
        assert [(post.text, post.time) for post in load_corpus(path).posts] == [
            (text, at(f"2025-07-0{number}T06:00+08:00"))
            for number, text in enumerate(["换灯泡", "看日落", "记下了"][: len(rows) - 1], 1)
        ]
    assert texts(path, drop_reposts=True) == ["换灯泡", "看日落"]


def test_a_second_run_may_append_other_columns(tmp_path):
    path = write(
        tmp_path / "2000000002.csv",
        "微博id,微博正文,发布位置,发布时间,发布工具\nAb1,头一回,无,2023-06-01 07:30,无\n"
        "\ufeff微博id,微博正文,是否为原创微博,发布位置,发布时间,发布工具\n"
        'Ab2,"转发理由:学到了\n转发内容: 别人的话",False,无,2023-06-02 07:30,无\n',
    )
    posts = load_corpus(path).posts
    assert [(post.text, post.time) for post in posts] == [
        ("头一回", at("2023-06-01T07:30+08:00")),
        ("学到了", at("2023-06-02T07:30+08:00")),
    ]


def test_spider_text_spans_lines_and_runs_and_reports_a_cut_post(tmp_path):
    opening = "用户信息：\n用户昵称：某人\n用户id：2000000003\n微博数：2\n\n原创微博内容：\n"
    ending = "\n微博位置：无\n发布时间：2023-06-0{} 07:30\n"
    ending += "点赞数：0\n转发数：0\n评论数：0\n发布工具：无\n\n"
    whole = opening + "上一行\n\n下一行" + ending.format(1) + opening + "又一条" + ending.format(2)
    path = tmp_path / "posts.txt"
    path.write_bytes(whole.encode("gbk"))
    posts = load_corpus(path).posts
    assert [post.text for post in posts] == ["上一行\n\n下一行", "又一条"]
    assert {post.user for post in posts} == {"2000000003"}
    with pytest.raises(InputError, match=f"line {whole.count(chr(10)) + 1}"):
        load_corpus(write(path, whole + "没写完"))


def test_nghuyong_authors_come_from_the_profile_or_the_link_and_comments_are_refused(tmp_path):
    shared_keys = {"created_at": "2023-06-01 07:30:00", "is_retweet": False, "crawl_time": 1}
    rows = [
        {"mblogid": "Ab1", "content": "甲的话", "url": "https://weibo.com/2000000004/Ab1"},
        {"mblogid": "Ab2", "content": "乙的话", "user": {"_id": "2000000005"}},
    ]
    path = write(tmp_path / "a.jsonl", "\n".join(json.dumps(row | shared_keys) for row in rows))
    assert [post.user for post in load_corpus(path).posts] == ["2000000004", "2000000005"]
    comment = {"content": "路过", "comment_user": {"_id": "1"}, "created_at": "2023-06-01"}
    with pytest.raises(InputError, match="other people's comments"):
        load_corpus(write(tmp_path / "b.jsonl", json.dumps(comment)))


@pytest.fixture
def tofu(tmp_path):
    me, when, film = "某人(@someone) ", "2023-06-01 07:30:00", "https://example.com/film/7/"
    broadcasts = [
        me + "说: 看 https://example.com/a//b 这篇",
        me + f"看过: 结尾太仓促[推荐]:《远山》({film})",
        me + "转发: 同意//别人(@other) 说: 别人的话",
        me + ": 两只猫 https://example.com/1.jpg,https://example.com/2.webp",
        "该广播已被删除",
    ]
    sheets = {
        "看过": [
            ["标题", "简介", "豆瓣评分", "链接", "创建时间", "我的评分", "评论", "可见性"],
            ["远山", "", "7.0", film, "2023-01-01 10:00:00", 3, "结尾太仓促", "public"],
            ["近水", "", "6.0", film + "8", when, 2, "不想让人知道", "private"],
        ],
        "广播": [["创建时间", "链接", "内容", "话题"], *([when, "", b, ""] for b in broadcasts)],
        "日记": [["标题", "链接", "创建时间", "修改时间", "内容"], ["题", "", when, when, "很长"]],
        "豆邮": [["用户", "时间", "正文"], ["别人", when, "私信"]],
        "其他": [["用户", "时间", "内容"], ["别人", when, "留言"]],
    }
    book = Workbook()
    for title, rows in sheets.items():
        sheet = book.create_sheet(title)
        for row in rows:
            sheet.append(row)
    book.save(path := tmp_path / "豆伴(200000006).xlsx")
    return path


def test_tofu_gives_short_own_texts_once_and_never_mail(tofu):
    corpus, ledger = read_corpus(tofu, DataSettings(keep_private=True))
    assert [post.text for post in corpus.posts] == [
        "结尾太仓促",
        "不想让人知道",
        "看 https://example.com/a//b 这篇",
        "同意",
        "两只猫",
    ]
    assert {(post.user, post.style) for post in corpus.posts} == {("200000006", "douban")}
    assert (ledger.files[0].records, ledger.files[0].private, len(ledger.skipped)) == (8, 1, 2)
    assert "不想让人知道" not in texts(tofu)
    with pytest.raises(InputError, match="no file has the column"):  # only the mail has it
        texts(tofu, columns="text=正文")


def test_douban_backup_uses_the_rating_day_and_drops_the_vote_count(tmp_path):
    rows = "书名,个人评分,打分日期,我的短评,出版日期,条目链接\n"
    rows += '"书","5","2023/06/01","好读(12 有用)","1999/01/01","u"'
    [post] = load_corpus(write(tmp_path / "db-book.csv", rows), DataSettings(user="me")).posts
    assert (post.text, post.user, post.whole_day) == ("好读", "me", True)
    assert post.time == at("2023-06-01T00:00+08:00")


@pytest.fixture
def twitter(tmp_path):
    def script(name, items):
        text = f"window.YTD.{name.replace('-', '_')}.part0 = {json.dumps(items, indent=1)}"
        write(tmp_path / "archive" / "data" / f"{name}.js", text)

    def tweet(number, text, **more):
        created = f"Thu Jun 01 07:3{number}:00 +0000 2023"
        return {"tweet": {"id_str": str(number), "full_text": text, "created_at": created, **more}}

    link = {"url": "https://t.co/a", "expanded_url": "https://example.com/pie"}
    entities = {"urls": [link], "media": [{"url": "https://t.co/b"}]}
    long = "A long account of the allotment, from the first frost to the last"
    script(
        "tweets",
        [
            tweet(1, "Pie &amp; mash &amp;lt;3 https://t.co/a https://t.co/b", entities=entities),
            tweet(2, "RT @other: their words"),
            tweet(3, f"@other {long[:40]}…"),
        ],
    )
    note = {"createdAt": "2023-06-01T07:33:00.000Z", "core": {"text": long}}
    script("note-tweet", [{"noteTweet": note}])
    script("account", [{"account": {"username": "someone"}}])
    script("like", [{"like": {"fullText": "a liked post"}}])
    script("direct-messages", [{"text": "a private message"}])
    write(tmp_path / "archive" / "data" / "README.txt", "About this archive")
    write(tmp_path / "archive" / "assets" / "app.js", "(function () {})()")
    return tmp_path / "archive", ["Pie & mash &lt;3 https://example.com/pie", f"@other {long}"]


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


def tweets(folder, name, *items):
    rows = [
        {"tweet": {"id_str": n, "full_text": text, "created_at": f"2023-06-0{n} 07:30"} | more}
        for n, text, more in items
    ]
    script = f"window.YTD.{name.replace('-', '_')}.part0 = {json.dumps(rows)}"
    return write(folder / "data" / f"{name}.js", script)


def test_circle_posts_are_private_and_community_posts_are_posts(tmp_path):
    main = tweets(tmp_path, "tweets", ("1", "for all", {}), ("2", "for a few", {}))
    tweets(tmp_path, "twitter-circle-tweet", ("2", "for a few", {}), ("3", "also a few", {}))
    tweets(tmp_path, "community-tweet", ("4", "for knitters", {}))
    tweets(tmp_path, "deleted-tweets", ("5", "taken back", {}))
    corpus, ledger = read_corpus(tmp_path, DataSettings())
    assert ([post.text for post in corpus.posts], ledger.private) == (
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
    corpus, ledger = read_corpus(path, DataSettings())
    assert [post.text for post in corpus.posts] == ["the cat"]
    assert ledger.files[0].dropped == {"earlier version of an edited post": 2}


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


@pytest.mark.parametrize(
    "wrap",
    [list, lambda items: {"status_updates": items}, lambda items: {"group_posts_v2": items}],
)
def test_facebook_text_is_mended_before_trimming_and_other_files_stay_out(tmp_path, wrap):
    said = [
        "voilà",
        "收工了😅",
        "with @[1:2048:Sam Lee] today",
    ]  # the first two end in 0xA0 and 0x85
    items = [
        {"timestamp": 1685604600 + n, "data": [{}, {"post": text.encode().decode("latin-1")}]}
        for n, text in enumerate(said)
    ]
    write(tmp_path / "posts" / "your_posts_1.json", json.dumps(wrap([*items, {"timestamp": 1}])))
    write(tmp_path / "search" / "history.json", json.dumps([{"text": "a private search"}]))
    comment = {"timestamp": 1, "data": [{"comment": {"comment": "elsewhere"}}]}
    write(tmp_path / "comments" / "comments.json", json.dumps([comment]))
    assert texts(tmp_path, platform="facebook") == ["voilà", "收工了😅", "with Sam Lee today"]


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
