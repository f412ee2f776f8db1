"""Weibo's three crawlers. All text and accounts are made up."""

import json

import pytest

from tests.corpus.files import at, texts, write
from xstyle.corpus.sources import load_corpus, read_corpus
from xstyle.errors import InputError
from xstyle.settings import DataSettings

CRAWLER_HEADER = "id,bid,正文,头条文章url,位置,日期,完整日期,是否原创,源微博正文\n"


@pytest.mark.parametrize("pattern", ["weibo-crawler/*1.*", "weiboSpider/*"])
def test_one_crawl_in_several_formats_is_one_corpus(shared, pattern):
    files = sorted((shared / "samples").glob(pattern))
    together = load_corpus(files).posts
    assert all(load_corpus(file).posts == together for file in files)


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
    corpus, result = read_corpus(path, DataSettings())
    assert [post.text for post in corpus.posts] == ["说得对"]
    assert result.files[0].dropped == {"repost without a comment": 4}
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
