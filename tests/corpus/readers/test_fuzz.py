"""Whatever a file holds, reading gives a corpus that adds up, or our own one-line error."""

import csv
import io
import json
import zipfile

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from openpyxl import Workbook

from xstyle.corpus.sources import load_corpus, read_corpus, write_corpus
from xstyle.errors import InputError
from xstyle.settings import DataSettings

pytestmark = pytest.mark.slow

OFTEN = settings(max_examples=4 * settings.default.max_examples)
LAYOUTS = [
    [
        "user",
        "platform",
        "time",
        "text",
        "id",
        "private",
        "split",
        "references",
        "crosspost",
        "date",
    ],
    ["bid", "正文", "完整日期", "是否原创", "位置", "用户id"],
    ["微博id", "微博正文", "发布时间", "发布工具", "发布位置"],
    ["text", "bid", "full_created_at", "retweet", "user_id"],
    ["content", "publish_time", "publish_tool", "up_num", "original", "id"],
    ["content", "mblogid", "is_retweet", "created_at", "user", "url"],
    ["创建时间", "链接", "内容", "话题"],
    ["评论", "豆瓣评分", "我的评分", "创建时间", "可见性"],
    ["我的短评", "打分日期", "条目链接"],
    ["full_text", "id_str", "entities", "created_at", "tweet", "user"],
    ["timestamp", "data", "title"],
    ["tweet_id", "timestamp", "text", "retweeted_status_id", "expanded_urls"],
    ["type", "actor", "object", "cc", "published"],
    ["media", "title", "creation_timestamp"],
    ["Date", "ShareLink", "ShareCommentary"],
    ["permalink", "date", "subreddit", "title", "body"],
]
PIECES = [
    *("2023-06-01", "2023-06-01 07:30", "3/4/23", "07:30", "+08:00", "+99:00", "0001-01-01", "1e9"),
    *("9999-12-31T23:59-12:00", "45091", "年", "GMT", "weibo", "test", "甲(@a) 说: ", "//", "@"),
    *('"', ",", "\n", "\t", "\r", " ", "\0", "\ud83d", "<a ", ">", "&#0;", "[", "{", "转发理由:"),
    *("Create", "as:Public"),
]
words = st.lists(st.sampled_from(PIECES) | st.text(max_size=3), max_size=4).map("".join)
values = st.recursive(
    words | st.none() | st.booleans() | st.integers() | st.floats(),
    lambda inner: (
        st.lists(inner, max_size=2)
        | st.dictionaries(
            st.sampled_from(["post", "urls", "url", "id", "text", "to", "content", "uri"]),
            inner,
            max_size=2,
        )
    ),
    max_leaves=3,
)


@pytest.fixture(scope="module")
def check(tmp_path_factory):
    folder = tmp_path_factory.mktemp("fuzz")

    def check(name, data):
        (folder / name).write_bytes(data)
        try:
            chosen = DataSettings(platform="any", skip_broken=True)
            corpus, result = read_corpus(folder / name, chosen)
        except InputError as error:
            assert "\n" not in str(error)
            return
        assert all(file.records == file.posts + file.dropped.total() for file in result.files)
        assert len(corpus.posts) == sum(file.posts for file in result.files)
        assert all(post.text.strip() and post.style for post in corpus.posts)
        write_corpus(corpus, folder / "out.jsonl")

    return check


def rows_of(cells):
    return st.sampled_from(LAYOUTS).flatmap(
        lambda keys: st.lists(
            st.fixed_dictionaries(dict.fromkeys(keys, cells)), min_size=1, max_size=3
        )
    )


@OFTEN
@given(
    rows=rows_of(values),
    wrap=st.sampled_from(
        [
            *("{}", '{{"user": 1, "weibo": {}}}', "window.YTD.tweets.part0 = {}"),
            *('{{"orderedItems": {}}}', '{{"ig_reels_media": {}}}'),
        ]
    ),
)
def test_any_values_in_any_json_layout(check, rows, wrap):
    check("a.json", wrap.format(json.dumps(rows)).encode())


@OFTEN
@given(rows=rows_of(words), separator=st.sampled_from(",\t;"))
def test_any_cells_in_any_table_layout(check, rows, separator):
    lines = [separator.join(cells) for cells in (rows[0], *(row.values() for row in rows))]
    check("a.csv", "\n".join(lines).encode("utf-8", "replace"))


def whole_files():
    table = "user,platform,time,text\nann,微博,2023-06-01,你好\n"
    book = Workbook()
    for row in csv.reader(table.splitlines()):
        book.active.append(row)
    book.save(sheet := io.BytesIO())
    with zipfile.ZipFile(packed := io.BytesIO(), "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr(zipfile.ZipInfo("你好/a.csv"), table)
    spider = "用户信息：\n用户昵称：甲\n微博内容：\n"
    spider += "你好\n微博位置：无\n发布时间：2023-06-01\n发布工具：无\n"
    return {
        "a.csv": table.encode(),
        "b.csv": table.encode("utf-16"),
        "a.txt": spider.encode(),
        "a.jsonl": b'{"text": "a", "time": 1686727800}\n' * 2,
        "a.xlsx": sheet.getvalue(),
        "a.zip": packed.getvalue(),
    }


FILES = whole_files()


@OFTEN
@given(
    name=st.sampled_from(sorted(FILES)),
    place=st.integers(0, 6000),
    cut=st.integers(0, 4),
    junk=st.binary(max_size=4),
)
def test_any_damage_to_a_file(check, name, place, cut, junk):
    data = FILES[name]
    place %= len(data)
    check(name, data[:place] + junk + data[place + cut :])


@given(data=st.binary(max_size=200), name=st.sampled_from(["a", "a.csv", "a.json", "a.js"]))
def test_any_bytes(check, data, name):
    check(name, data)


typed = st.text(st.sampled_from("ab 你,;\t\"'\n=🙂"), min_size=1).filter(
    lambda text: text == text.strip() and " \n" not in text
)


@given(texts=st.lists(typed, min_size=1, max_size=5), separator=st.sampled_from(",;\t"))
def test_text_survives_the_standard_csv_writer(tmp_path_factory, texts, separator):
    path = tmp_path_factory.getbasetemp() / "written.csv"
    with path.open("w", encoding="utf-8", newline="") as file:
        rows = [("platform", "text"), *(("a", text) for text in texts)]
        csv.writer(file, delimiter=separator).writerows(rows)
    assert [post.text for post in load_corpus(path).posts] == texts
