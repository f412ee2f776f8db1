import json

import pytest
from openpyxl import Workbook

from tests.corpus.files import write
from xstyle.corpus.sources import load_corpus
from xstyle.settings import DataSettings


@pytest.fixture
def read(tmp_path):
    def read(content, name="posts.csv", **settings):
        path = tmp_path / name
        path.write_bytes(content.encode() if isinstance(content, str) else content)
        return load_corpus(path, DataSettings(**settings))

    return read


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
