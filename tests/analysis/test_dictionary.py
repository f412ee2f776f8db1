import csv
import io

import pytest
from hypothesis import given
from hypothesis import strategies as st

from xstyle.analysis import Dictionary, load_dictionary
from xstyle.analysis.dictionary import CATEGORIES, read_dictionary, regression_features
from xstyle.errors import InputError

DIC = """%
1\taffect (Affect)
\t7\tposemo (Positive Emotions)
20\tfood
%
Cheer*\t1\t7
cheerless\t1
cheerio*\t20
over the moon\t1\t7\t
moon\t20
"""
DICX = """DicTerm,affect,posemo,food
Cheer*,X,X,
cheerless,x,,0
cheerio*,,,1
over the moon,X,X,
moon,,,X
"""
TERMS = {
    "cheer*": {"affect": 1, "posemo": 1},
    "cheerless": {"affect": 1},
    "cheerio*": {"food": 1},
    "over the moon": {"affect": 1, "posemo": 1},
    "moon": {"food": 1},
}
SPELLINGS = {
    "dic": DIC.encode(),
    "dic from Notepad": DIC.replace("\n", "\r\n").encode("utf-8-sig"),
    "dic from an old Mac": DIC.replace("\n", "\r").encode(),
    "dic from Excel": DIC.replace("%", "%\t\t").encode("utf-16"),
    "dic with spaces": DIC.replace("\t", " ").encode(),
    "dic with leading zeros": DIC.replace("\t7", "\t07").encode(),
    "dicx": DICX.encode(),
    "dicx headed Entry": DICX.replace("DicTerm", '"Entry"').encode("utf-8-sig"),
    "dicx with semicolons": DICX.replace(",", ";").encode(),
    "dicx with a title and blank rows": f"My words,,,\n,,,\n{DICX},,,\n".encode(),
}


def saved(tmp_path, data, name="mine.dic"):
    path = tmp_path / name
    path.write_bytes(data if isinstance(data, bytes) else data.encode())
    return path


@pytest.mark.parametrize("spelling", SPELLINGS)
def test_every_spelling_of_a_dictionary_reads_alike(tmp_path, spelling):
    dictionary = read_dictionary(saved(tmp_path, SPELLINGS[spelling]))
    assert dictionary == Dictionary("mine.dic", ("affect", "posemo", "food"), TERMS)


@pytest.mark.parametrize(
    ("encoding", "words"),
    [("gbk", "我们 开心 难过 朋友 妈妈 医院 工作"), ("big5", "我們 開心 難過 朋友 媽媽 醫院 工作")],
)
def test_old_chinese_encodings_are_read_with_a_notice(tmp_path, encoding, words):
    text = "%\n1\tall\n%\n" + "".join(f"{word}\t1\n" for word in words.split())
    dictionary = read_dictionary(saved(tmp_path, text.encode(encoding)))
    assert list(dictionary.terms) == words.split()
    assert "not UTF-8" in dictionary.notices[0]


@pytest.mark.parametrize(
    ("text", "counts"),
    [
        ("CHEERFUL cheer", [2, 2, 0]),
        ("cheerless", [1, 0, 0]),  # exact before wildcard
        ("cheerios", [0, 0, 1]),  # longer wildcard before shorter
        ("over the moon", [1, 1, 0]),  # a phrase uses up its words
        ("over the full moon over the", [0, 0, 1]),
        ("uncheerful moons", [0, 0, 0]),
        ("", [0, 0, 0]),
    ],
)
def test_matching(text, counts):
    dictionary = Dictionary("", ("affect", "posemo", "food"), TERMS)
    assert dictionary.count([text.split()]).tolist() == counts


def test_a_wildcard_ends_a_phrase_but_takes_no_further_word():
    terms = {"give up*": {"a": 1}, "give*": {"b": 1}, "give it a try": {"c": 0.5}}
    dictionary = Dictionary("", ("a", "b", "c"), terms)
    matched = [text for text, _ in dictionary.matches(["give", "ups", "and", "give", "in", "now"])]
    assert matched == ["give ups", "give"]
    assert dictionary.count([["give", "it", "a", "try"]] * 3).tolist() == [0, 0, 1.5]


@pytest.mark.parametrize("text", ["DicTerm,a\nword,-0.5\n", "DicTerm;a\nword;-0,5\n"])
def test_a_cell_may_hold_a_weight(tmp_path, text):
    assert read_dictionary(saved(tmp_path, text)).terms == {"word": {"a": -0.5}}


def test_context_rules_fall_back_with_a_notice(tmp_path):
    header = "%\n2\ta\n5\tb\n9\tc\n%\n"
    body = "sort\t<of>9/5\nfancy\t2\t(02 9)5/9\n(we) fancy*\t5\n(:\t5\n"
    dictionary = read_dictionary(saved(tmp_path, header + body))
    assert dictionary.terms == {"sort": {"b": 1}, "fancy": {"a": 1, "c": 1}, "(:": {"b": 1}}
    assert ["(2)" in dictionary.notices[0], "(1)" in dictionary.notices[1]] == [True, True]


@pytest.mark.parametrize(
    ("data", "complaint"),
    [
        ("", "not a dictionary"),
        ("%\n1\ta\nword\t1\n", "not a dictionary"),
        ("%\n1\ta\n%\n", "no term"),
        ("%\nfirst\ta\n%\nword\t1\n", "line 2"),
        ("%\n1\ta\n1\tb\n%\nword\t1\n", "line 3"),
        ("%\n1\ta\n%\n\nword\t4\n", "line 5: '4'"),
        ("%\n1\ta\n%\nword\n", "line 4"),
        ("DicTerm,a\nword,maybe\n", "line 2: 'maybe'"),
        ("DicTerm,a\nword,nan\n", "line 2: 'nan'"),
        ("DicTerm,a\nword,,X\n", "line 2"),
        ("DicTerm,a\n,X\n", "line 2"),
        ('DicTerm,a\n"two\nlines",X\n', "line 2"),
        (bytes(range(256)) + bytes(300), "not text"),
    ],
)
def test_a_faulty_file_is_refused_in_one_line(tmp_path, data, complaint):
    with pytest.raises(InputError, match=f"^mine.dic.*{complaint}") as caught:
        load_dictionary(saved(tmp_path, data))
    assert "\n" not in str(caught.value)


def test_a_missing_file_is_named(tmp_path):
    with pytest.raises(InputError, match=r"absent\.dic"):
        load_dictionary(tmp_path / "absent.dic")


@given(
    st.dictionaries(
        st.builds(
            "{}{}{}".format,
            st.text("abxz我你,'", min_size=1, max_size=5),
            st.sampled_from(["", " x", " more"]),
            st.sampled_from(["", "*"]),
        ),
        st.sets(st.sampled_from("abc"), min_size=1),
        min_size=1,
    )
)
def test_both_formats_hold_any_dictionary(tmp_path_factory, terms):
    dic = "%\n1\ta\n2\tb\n3\tc\n%\n" + "".join(
        "\t".join([term, *(str("_abc".index(name)) for name in names)]) + "\n"
        for term, names in terms.items()
    )
    dicx = io.StringIO()
    rows = [[term, *("X" * (name in names) for name in "abc")] for term, names in terms.items()]
    csv.writer(dicx).writerows([["DicTerm", *"abc"], *rows])
    for text in (dic, dicx.getvalue()):
        read = read_dictionary(saved(tmp_path_factory.getbasetemp(), text))
        assert {term: set(weights) for term, weights in read.terms.items()} == terms


def test_liwc_names_become_table_ones_and_nothing_counts_twice(tmp_path):
    names = "i we you shehe friends focuspast affect posemo negemo relig anx funct"
    header = "".join(f"{number}\t{name}\n" for number, name in enumerate(names.split(), 1))
    dictionary = load_dictionary(saved(tmp_path, f"%\n{header}%\nus\t1\t2\nus*\t7\nusual\t12\n"))
    counts = dict(zip(dictionary.categories, dictionary.count([["us", "usual"]]), strict=True))
    assert {name: count for name, count in counts.items() if count} == {"first_person": 1}
    assert regression_features(dictionary)["tense"] == ("past",)
    assert "family" in dictionary.notices[0]


def test_a_dictionary_about_something_else_keeps_its_own_categories(tmp_path):
    dictionary = load_dictionary(saved(tmp_path, DIC))
    assert list(regression_features(dictionary)) == ["affect", "posemo", "food"]
    assert "its own" in dictionary.notices[0]


def test_the_open_list_fills_every_category_in_both_languages():
    dictionary = load_dictionary()
    assert "model-labelled, not LIWC" in dictionary.name
    for category in CATEGORIES:
        terms = [term for term, weights in dictionary.terms.items() if category in weights]
        assert 15 <= sum(map(str.isascii, terms)) <= len(terms) - 15, category
    for word in ("worried", "焦虑"):
        assert set(dict(dictionary.matches([word]))[word]) == {"anxiety", "negative", "affective"}


def test_the_sample_files_agree(shared):
    dic, dicx = (read_dictionary(shared / f"samples/liwc/tiny.{end}") for end in ("dic", "dicx"))
    assert (dic.categories, dic.terms) == (dicx.categories, dicx.terms)
