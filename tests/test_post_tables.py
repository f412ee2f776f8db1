"""A table of posts, in any format and saved in any way, gives the same corpus."""

import csv
import gzip
import io
import json
from datetime import UTC, date, datetime

import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from openpyxl import Workbook

from xstyle.corpus.examples import Post
from xstyle.corpus.readers.documents import open_text
from xstyle.corpus.sources import load_corpus, read_corpus
from xstyle.errors import InputError
from xstyle.settings import DataSettings

HEADER = ["user", "platform", "time", "text"]
ROWS = [
    ["12345678901234567", "weibo", "2023-06-14 07:30:00", "今天早上喝了两碗粥，很暖和"],
    ["ann", "twitter", "2023-06-02 21:05:09", 'She said "no", twice;\nthen left 🙂'],
    ["ann", "facebook", "2023-06-03", "NA"],
]


def at(iso):
    return datetime.fromisoformat(iso).timestamp()


POSTS = [
    Post(ROWS[0][3], "weibo", ROWS[0][0], at("2023-06-13T23:30:00Z")),
    Post(ROWS[1][3], "twitter", "ann", at("2023-06-02T21:05:09Z")),
    Post("NA", "facebook", "ann", at("2023-06-03T00:00Z"), whole_day=True),
]
OBJECTS = [dict(zip(HEADER, row, strict=True)) for row in ROWS]


def table(rows=(HEADER, *ROWS), **dialect):
    file = io.StringIO()
    csv.writer(file, lineterminator="\n", **dialect).writerows(rows)
    return file.getvalue()


def workbook(*sheets):
    book, file = Workbook(), io.BytesIO()
    for rows in sheets:
        sheet = book.create_sheet()
        for row in rows:
            sheet.append(row)
    book.save(file)
    return file.getvalue()


@pytest.fixture
def read(tmp_path):
    def read(content, name="posts.csv", **settings):
        path = tmp_path / name
        path.write_bytes(content.encode() if isinstance(content, str) else content)
        return load_corpus(path, DataSettings(**settings))

    return read


DATED_ROWS = [[*row[:2], datetime.fromisoformat(row[2]), row[3]] for row in ROWS]
SAVED = {
    "clean": table(),
    "mark": table().encode("utf-8-sig"),
    "utf-16": table(delimiter="\t").encode("utf-16"),
    "utf-16 without a mark": table().encode("utf-16-le"),
    "gb18030": table().encode("gb18030"),
    "gzip": gzip.compress(table().encode()),
    "windows line ends": table().replace("\n", "\r\n"),
    "old mac line ends": table().replace("\n", "\r"),
    "semicolons": table(delimiter=";"),
    "separator line": "sep=;\n" + table(delimiter=";"),
    "spaces after separators": table(quoting=csv.QUOTE_ALL).replace('","', '", "'),
    "spaces at line ends": table().replace("\n", " \n"),
    "header case": table([[" User ID", "PLATFORM ", "Created_At", "Full Text"], *ROWS]),
    "chinese header": table([["用户", "平台", "发布时间", "内容"], *ROWS]),
    "empty rows": table([HEADER, [], ROWS[0], ["", "", "", ""], *ROWS[1:], []]),
    "title": table([["Text"], ["exported", "today"], [], HEADER, *ROWS]),
    "reordered": table([[*row[::-1], "x"] for row in (HEADER, *ROWS)]),
    "appended": table() + table(),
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
        read(table(), columns="user=Whom")
    with pytest.raises(InputError, match="did you mean 'text'"):
        read(table(), columns="txt=Was")


@pytest.mark.parametrize(
    ("spelt", "meant"),
    [
        ("2023-06-14T07:30:00Z", "2023-06-14T07:30Z"),
        ("2023-06-14 07:30:00+0530", "2023-06-14T02:00Z"),
        ("2023-06-14 07:30 GMT+8", "2023-06-13T23:30Z"),
        ("2023-06-14 07:30:00 UTC", "2023-06-14T07:30Z"),
        ("2023/6/4 7:30", "2023-06-04T07:30Z"),
        ("14/06/2023 07:30", "2023-06-14T07:30Z"),
        ("6/14/23 7:30 PM", "2023-06-14T19:30Z"),
        ("1 June 2023 00:00", "2023-06-01T00:00Z"),
        ("Wed Jun 14 07:30:00 +0000 2023", "2023-06-14T07:30Z"),
        ("2023年6月4日 下午7:30", "2023-06-04T19:30Z"),
        ("２０２３年６月４日 7时30分", "2023-06-04T07:30Z"),
        ("1686727800", "2023-06-14T07:30Z"),
        ("1686727800000", "2023-06-14T07:30Z"),
        ("45091.3125", "2023-06-14T07:30Z"),
        *((digits, "2023-06-14T07:30Z") for digits in ("20230614073000", "202306140730")),
        ("2023061407", "2023-06-14T07:00Z"),
        ("20230614T0730", "2023-06-14T07:30Z"),
        ("07:30 14/06/2023", "2023-06-14T07:30Z"),
        *((day, "2023-06-14") for day in ("45091", "20230614", "June 14, 2023", "14.6.2023")),
    ],
)
def test_spellings_of_a_time(read, spelt, meant):
    [post] = read(table([HEADER, ["a", "b", spelt, "c"]])).posts
    whole_day = len(meant) == 10
    assert (post.time, post.whole_day) == (at(meant + "T00:00Z" * whole_day), whole_day)


@pytest.mark.parametrize(
    "spelt",
    [
        *("June 2023", "14 June", "3分钟前", "31/31/2023", "1 Jun 2023 7:30 CST", "03 04 2023"),
        *("7", "2023", "2023.5", "202306", "230614", "70623", "14062023", "20231399"),
        *("2306140730", "230614073000", "140620230730", "2.02306E+11", "230614 0730"),
    ],
)
def test_a_time_that_needs_guessing_is_refused(read, spelt):
    content = table([HEADER, ["a", "b", spelt, "c"]])
    with pytest.raises(InputError, match=r"posts\.csv, line 2.*not a full date"):
        read(content)
    assert read(content, columns="time=").posts[0].time is None


@given(
    moment=st.datetimes(datetime(1990, 1, 1), datetime(2025, 1, 1)),
    form=st.sampled_from(["%Y", "%Y%m", "%Y%m%d", "%Y%m%d%H", "%Y%m%d%H%M", "%Y%m%d%H%M%S"]),
    kind=st.sampled_from([str, int, float]),
)
def test_a_date_in_digits_is_that_date_or_is_refused(moment, form, kind):
    digits = moment.strftime(form)
    frame = pd.DataFrame({"platform": ["a"], "time": [kind(digits)], "text": ["b"]})
    if "%d" in form:
        meant = datetime.strptime(digits, form).replace(tzinfo=UTC)
        assert load_corpus(frame).posts[0].time == meant.timestamp()
    else:
        with pytest.raises(InputError, match="not a full date"):
            load_corpus(frame)


def test_day_or_month_first_is_settled_by_the_column_or_the_flag(read):
    def first_day(*days, **settings):
        corpus = read(table([HEADER, *(["a", "b", day, "c"] for day in days)]), **settings)
        return date(1970, 1, 1).toordinal() + corpus.posts[0].time / 86400

    assert first_day("03/04/2023", "13/04/2023") == date(2023, 4, 3).toordinal()
    assert first_day("03/04/2023", "04/13/2023") == date(2023, 3, 4).toordinal()
    assert first_day("03/04/2023", date_order="day-first") == date(2023, 4, 3).toordinal()
    assert first_day("23/4/3") == date(2023, 4, 3).toordinal()
    with pytest.raises(InputError, match=r"line 3: '03/04/2023'.*--date-order"):
        first_day("04/04/2023", "03/04/2023")
    with pytest.raises(InputError, match="day-first or year-first"):
        first_day("23/04/03")


def test_a_zone_applies_only_where_none_is_stated_and_split_columns_join(read):
    content = "platform,date,time,text\nweibo,2023-06-14,07:30,a\nx,,2023-06-14T07:30Z,b"
    times = [post.time for post in read(content, zone="America/New_York").posts]
    assert times == [at("2023-06-14T11:30Z"), at("2023-06-14T07:30Z")]
    with pytest.raises(InputError, match="unknown time zone"):
        read(content, zone="Moon/Base")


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
    _, ledger = read_corpus(tmp_path / "posts.csv", DataSettings(skip_broken=True))
    [file] = ledger.files
    assert (file.records, file.posts, file.dropped) == (3, 2, {"broken": 1})
    assert "line 4" in ledger.broken[0]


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


@pytest.mark.parametrize(
    ("text", "encoding"),
    [
        ("周末去爬山，天气很好", "gb18030"),
        ("週末去爬山，天氣很好", "big5"),
        ("it’s a naïve café", "cp1252"),
        ("Мы гуляли в парке весь день", "cp1251"),
    ],
)
def test_a_detected_encoding_is_named(read, text, encoding):
    corpus = read(f"platform,text\na,{text}".encode(encoding))
    assert corpus.posts[0].text == text
    assert f"read as {encoding}" in corpus.notices[0]


def test_a_named_encoding_applies_to_files_that_are_not_unicode(read):
    content = "platform,text\na,Привет"
    for saved in ("cp1251", "utf-8", "utf-16"):
        assert read(content.encode(saved), encoding="cp1251").posts[0].text == "Привет"
    with pytest.raises(InputError, match="unknown encoding"):
        read(content, encoding="big6")


@pytest.mark.parametrize(
    ("line", "other"),
    [
        ("the café is shut", "cp1252"),
        ("it’s late", "cp1252"),
        ("周末去爬山，天气很好", "gb18030"),
        ("Мы гуляли в парке весь день", "cp1251"),
        ("see you at the park", "utf-16"),
    ],
)
@pytest.mark.parametrize("counts", [(1, 30), (30, 1)])
def test_a_file_in_two_encodings_is_refused(line, other, counts):
    parts = [f"{line}\n".encode() * counts[0], (f"{line}\n" * counts[1]).encode(other)]
    for data in (b"".join(parts), b"".join(reversed(parts))):
        for named in ("", other):
            with pytest.raises(InputError, match="mixes UTF-8 with another encoding"):
                open_text("a", data, named)


@pytest.mark.parametrize(
    ("text", "encoding"),
    [
        ("今天天气很好\nok么\n一\n", "gb18030"),
        ("Grüße aus Köln\nviel zu groß…\n", "cp1252"),
        ("上\n“好”“我”…………\n", "utf-16"),
    ],
)
def test_a_line_that_is_utf8_by_chance_is_no_second_encoding(text, encoding):
    assert open_text("a", text.encode(encoding), encoding).start() == text


@given(st.text(st.characters(exclude_categories=["C"]), min_size=1))
def test_utf8_is_never_taken_for_another_encoding(text):
    assert open_text("a", text.encode()).start() == text


@pytest.mark.parametrize("spelt", ["1,234,567", "1.234.567", "１２３４５６７", "1234567.0"])
def test_spellings_of_an_account_number(read, spelt):
    assert read(table([HEADER, [spelt, "a", "", "b"]])).posts[0].user == "1234567"


def test_names_of_one_platform_are_one_style(read):
    corpus = read("platform,text\nX,a\ntwitter,b\nReddit,c\nreddit,d\n脸书,e")
    assert [post.style for post in corpus.posts] == ["X", "X", "Reddit", "Reddit", "facebook"]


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
    corpus, ledger = read_corpus(tmp_path / name, DataSettings(skip_broken=True))
    assert [post.text for post in corpus.posts] == ["kept"]
    assert ledger.files[0].dropped == {"broken": 1}


def test_row_numbers_as_ids_do_not_make_repeats_but_whole_records_do(read):
    corpus = read("id,platform,text\n1,a,one\n1,a,two\n1,a,one\n2,a,one")
    assert [post.text for post in corpus.posts] == ["one", "two", "one"]
