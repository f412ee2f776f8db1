"""A table of posts, in any format and saved in any way, gives the same corpus."""

import csv
import gzip
import io
import json
from datetime import datetime

import pandas as pd
import pytest
from openpyxl import Workbook

from tests.corpus.files import HEADER, at, table
from xstyle.corpus.examples import Post
from xstyle.corpus.sources import load_corpus, read_corpus
from xstyle.errors import InputError
from xstyle.settings import DataSettings

ROWS = [
    ["12345678901234567", "weibo", "2023-06-14 07:30:00", "今天早上喝了两碗粥，很暖和"],
    ["ann", "twitter", "2023-06-02 21:05:09", 'She said "no", twice;\nthen left 🙂'],
    ["ann", "facebook", "2023-06-03", "NA"],
]
WHOLE = [HEADER, *ROWS]
POSTS = [
    Post(ROWS[0][3], "weibo", ROWS[0][0], at("2023-06-13T23:30:00Z")),
    Post(ROWS[1][3], "twitter", "ann", at("2023-06-02T21:05:09Z")),
    Post("NA", "facebook", "ann", at("2023-06-03T00:00Z"), whole_day=True),
]
OBJECTS = [dict(zip(HEADER, row, strict=True)) for row in ROWS]


def workbook(*sheets):
    book, file = Workbook(), io.BytesIO()
    for rows in sheets:
        sheet = book.create_sheet()
        for row in rows:
            sheet.append(row)
    book.save(file)
    return file.getvalue()


DATED_ROWS = [[*row[:2], datetime.fromisoformat(row[2]), row[3]] for row in ROWS]
SAVED = {
    "clean": table(WHOLE),
    "mark": table(WHOLE).encode("utf-8-sig"),
    "utf-16": table(WHOLE, delimiter="\t").encode("utf-16"),
    "utf-16 without a mark": table(WHOLE).encode("utf-16-le"),
    "gb18030": table(WHOLE).encode("gb18030"),
    "gzip": gzip.compress(table(WHOLE).encode()),
    "windows line ends": table(WHOLE).replace("\n", "\r\n"),
    "old mac line ends": table(WHOLE).replace("\n", "\r"),
    "semicolons": table(WHOLE, delimiter=";"),
    "separator line": "sep=;\n" + table(WHOLE, delimiter=";"),
    "spaces after separators": table(WHOLE, quoting=csv.QUOTE_ALL).replace('","', '", "'),
    "spaces at line ends": table(WHOLE).replace("\n", " \n"),
    "header case": table([[" User ID", "PLATFORM ", "Created_At", "Full Text"], *ROWS]),
    "chinese header": table([["用户", "平台", "发布时间", "内容"], *ROWS]),
    "empty rows": table([HEADER, [], ROWS[0], ["", "", "", ""], *ROWS[1:], []]),
    "title": table([["Text"], ["exported", "today"], [], HEADER, *ROWS]),
    "reordered": table([[*row[::-1], "x"] for row in (HEADER, *ROWS)]),
    "appended": table(WHOLE) + table(WHOLE),
    "json": json.dumps(OBJECTS, indent=2),
    "wrapped json": json.dumps({"version": 1, "posts": OBJECTS}),
    "json lines": "\n\n".join(json.dumps(row, ensure_ascii=False) for row in OBJECTS),
    "indented json values": "\n".join(json.dumps(row, indent=1) for row in OBJECTS),
    "numeric json id": json.dumps([OBJECTS[0] | {"user": int(ROWS[0][0])}, *OBJECTS[1:]]),
    "workbook": workbook([["Read me first"]], [["Posts"], [], HEADER, *DATED_ROWS]),
    "parquet": pd.DataFrame(DATED_ROWS, columns=HEADER).to_parquet(),
}


@pytest.mark.parametrize("name", ["posts.csv", "download"])
@pytest.mark.parametrize("way", SAVED)
def test_every_way_of_saving_gives_the_same_posts(read, way, name):
    assert read(SAVED[way], name).posts == POSTS


def test_a_data_frame_with_gaps_and_an_index():
    frame = pd.DataFrame([*DATED_ROWS, ["bo", "twitter", pd.NaT, None]], columns=HEADER)
    assert load_corpus(frame.set_index("user")).posts == POSTS
    numbers = pd.DataFrame({"user": [7, None], "platform": "a", "text": ["one", "two"]})
    assert [post.user for post in load_corpus(numbers).posts] == ["7", None]


def test_tsv_without_quoting_keeps_quotation_marks(read):
    corpus = read('platform\ttext\na\t"Well" I said\na\tand so on', "posts.tsv")
    assert [post.text for post in corpus.posts] == ['"Well" I said', "and so on"]


def test_plain_lines_keep_their_order_and_take_labels(read):
    lines = ["[笑] one, two", "thanks, post", "3\u2028and four"]
    corpus = read("\n\n".join(lines), "casual.txt", user="me")
    assert corpus.posts == [Post(line, "casual", "me") for line in lines]
    assert any("no date" in notice for notice in corpus.notices)
    assert read("one", "casual.txt", platform="豆瓣").posts == [Post("one", "douban")]


def test_labels_fill_gaps_but_never_replace_a_column(read):
    corpus = read("user,platform,text\nann,Blog,one\n,,two\nbo,blog,three", user="me", platform="x")
    labels = [(post.user, post.style) for post in corpus.posts]
    assert labels == [("ann", "Blog"), ("me", "x"), ("bo", "Blog")]


def test_each_source_can_have_its_own_label():
    frames = [pd.DataFrame({"text": ["one"]}), pd.DataFrame({"text": ["two"]})]
    assert [p.style for p in load_corpus(frames, DataSettings(platform="a,b")).posts] == ["a", "b"]
    with pytest.raises(InputError, match="3 labels for 2 sources"):
        load_corpus(frames, DataSettings(platform="a,b,c"))


def test_unknown_columns_are_listed_and_can_be_mapped(read):
    content = table([["Wer", "Wo", "Wann", "Was, genau"], *ROWS, ["a", "b", "", "comment"]])
    with pytest.raises(InputError, match=r"no text column.*'Wer'.*--columns text=NAME"):
        read(content)
    columns = "user=wer, platform=Wo,text=Was, genau,time=Wann"
    assert read(content, columns=columns).posts[:3] == POSTS
    with pytest.raises(InputError, match="no file has the column 'Whom'"):
        read(table(WHOLE), columns="user=Whom")
    with pytest.raises(InputError, match="did you mean 'text'"):
        read(table(WHOLE), columns="txt=Was")


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        ("ann,a,,one, two", "5 cells"),
        ("ann,a", "no 'text'"),
        ("ann,,,words", "no platform"),
        ("1.23457E+16,a,,words", "rounded"),
        ("ann,a,,#NAME?", "formula"),
        ('ann,a,,"closed" too soon', "quoted cell"),
    ],
)
def test_a_broken_record_stops_with_its_line_or_is_counted(read, tmp_path, line, cause):
    content = f'user,platform,time,text\nann,a,,"two\nlines"\n{line}\nann,a,,last\n'
    with pytest.raises(InputError, match=rf"posts\.csv, line 4: .*{cause}.*--skip-broken"):
        read(content)
    _, result = read_corpus(tmp_path / "posts.csv", DataSettings(skip_broken=True))
    [file] = result.files
    assert (file.records, file.posts, file.dropped) == (3, 2, {"broken": 1})
    assert "line 4" in result.broken[0]


@pytest.mark.parametrize(
    ("name", "content", "cause"),
    [
        ("a.csv", "", "is empty"),
        ("a.csv", "platform,text\n", "no posts"),
        ("a.csv", "user,text\nann,words", "no platform column.*--platform"),
        ("a.csv", 'platform,text\na,"never closed\na,b', "line 2"),
        ("a.csv", "platform,text\na,很好很好很好\na,".encode() + b"\xe5\xa5", "line 3.*UTF-8"),
        ("a.jsonl", '{"platform": "a", "text": "b"}\n{"platform": "a", "te', "line 2"),
        ("a.json", '[\n{"text": "b"},\n{"te', "line 3"),
        ("a.json", '[{"platform": "a", "text": ["b"]}]', "record 1"),
        ("a.xlsx", SAVED["workbook"][:-40], "cannot be opened"),
        ("a.parquet", SAVED["parquet"][:-40], "not a readable Parquet"),
        ("a.csv.gz", SAVED["gzip"][:-12], "cannot be opened"),
        ("a.xls", b"\xd0\xcf\x11\xe0 and more", "old or password-protected"),
        ("a.html", "<!DOCTYPE html><p>words</p>", "as JSON"),
    ],
    ids=lambda value: value if isinstance(value, str) else "bytes",
)
def test_a_bad_file_gets_one_line_with_its_cause(read, name, content, cause):
    with pytest.raises(InputError, match=cause) as error:
        read(content, name)
    assert "\n" not in str(error.value)


def with_long_post(name, long):
    rows = [{"platform": "a", "text": text} for text in (long, "kept")]
    cells = [["platform", "text"], *(list(row.values()) for row in rows)]
    tweets = [{"tweet": {"full_text": row["text"]}} for row in rows]
    return {
        "a.csv": lambda: table(cells),
        "a.tsv": lambda: table(cells, delimiter="\t"),
        "a.json": lambda: json.dumps(rows),
        "a.jsonl": lambda: "\n".join(map(json.dumps, rows)),
        "lines": lambda: "\n".join(map(json.dumps, rows)),
        "a.parquet": lambda: pd.DataFrame(rows).to_parquet(),
        "a.txt": lambda: long.replace("\n", " ") + "\nkept",
        "tweets.js": lambda: "window.YTD.tweets.part0 = " + json.dumps(tweets),
        "Shares.csv": lambda: table([["Date", "ShareCommentary"], ["", long], ["", "kept"]]),
    }[name]()


@pytest.mark.slow
@pytest.mark.parametrize(
    "name",
    [
        "a.csv",
        "a.tsv",
        "a.json",
        "a.jsonl",
        "lines",
        "a.parquet",
        "a.txt",
        "tweets.js",
        "Shares.csv",
    ],
)
@pytest.mark.parametrize("piece", ["a," + "word " * 200 + "\n", "很长" * 170], ids=["rows", "zh"])
def test_a_post_of_two_megabytes_is_one_broken_record(read, tmp_path, name, piece):
    with pytest.raises(InputError, match=r"limit of 1,000,000 bytes.*shorten.*--skip-broken"):
        read(with_long_post(name, piece * 2000), name)
    corpus, result = read_corpus(tmp_path / name, DataSettings(skip_broken=True))
    assert [post.text for post in corpus.posts] == ["kept"]
    assert result.files[0].dropped == {"broken": 1}


def test_row_numbers_as_ids_do_not_make_repeats_but_whole_records_do(read):
    corpus = read("id,platform,text\n1,a,one\n1,a,two\n1,a,one\n2,a,one")
    assert [post.text for post in corpus.posts] == ["one", "two", "one"]
