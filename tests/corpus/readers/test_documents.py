"""Encodings, and the limits on files and archives."""

import gzip

import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests.corpus.files import folder, zipped
from xstyle.corpus.examples import Post
from xstyle.corpus.readers import documents
from xstyle.corpus.readers.documents import open_text
from xstyle.corpus.sources import load_corpus
from xstyle.errors import InputError

TABLE = "platform,text\na,one\n"
BIG = TABLE + "a,more\n" * 2000
DEEP = '{"platform": "a", "text": "b", "extra": ' + "[" * 100 + "]" * 100 + "}"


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


@pytest.mark.parametrize(
    ("limit", "value", "name", "content"),
    [
        ("FILE_BYTES", 5000, "a.csv", BIG),
        ("FILE_BYTES", 5000, "a.csv.gz", gzip.compress(BIG.encode())),
        ("FILE_BYTES", 5000, "a.zip", zipped({"a.csv": BIG})),
        ("ARCHIVE_BYTES", 20000, "a.zip", zipped({"a.csv": BIG, "b.csv": BIG})),
        ("ARCHIVE_DEPTH", 1, "a.zip", zipped({"b.zip": zipped({"a.csv": TABLE})})),
        ("POST_BYTES", 50, "a.txt", "a" * 51),
        ("JSON_DEPTH", 100, "a.jsonl", DEEP),
        ("JSON_DEPTH", 100, "a.json", DEEP),
    ],
    ids=lambda value: str(value)[:15] if not isinstance(value, bytes) else "bytes",
)
def test_a_file_is_read_within_a_limit_and_refused_past_it(
    tmp_path, monkeypatch, limit, value, name, content
):
    path = folder(tmp_path, {name: content}) / name
    monkeypatch.setattr(documents, limit, value * 3)
    assert load_corpus(path).posts
    monkeypatch.setattr(documents, limit, value)
    with pytest.raises(InputError, match=r"limit|deep"):
        load_corpus(path)


def test_nesting_far_past_the_limit_is_our_error_and_pictures_never_count(tmp_path, monkeypatch):
    with pytest.raises(InputError, match="levels"):
        load_corpus(folder(tmp_path, {"a.json": "[" * 200_000}) / "a.json")
    monkeypatch.setattr(documents, "ARCHIVE_BYTES", 1000)
    folder(tmp_path, {"b.zip": zipped({"a.csv": TABLE, "film.mp4": BIG})})
    assert load_corpus(tmp_path / "b.zip").posts == [Post("one", "a")]
