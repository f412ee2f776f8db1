import pytest
from hypothesis import given
from hypothesis import strategies as st

from xstyle.corpus.tokens import LINK, Tokeniser, choose_segmentation, is_number

WORDS, JIEBA, SPACES = Tokeniser("words"), Tokeniser("jieba"), Tokeniser("spaces")


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("It’s a 90-year-old “law”!", 'it\'s a 90-year-old " law " !'),
        ("Sen. Lee, w/ AT&T in the U.S.", "sen. lee , w/ at&t in the u.s."),
        ("$1,200.50 or 7% by 7:30pm, 9/11.", "$1,200.50 or 7% by 7:30pm , 9/11 ."),
        ("@Ann's #BigDay @3pm", "@USER 's #bigday @ 3pm"),
        ("@ann@hill.social @bo.bsky.social. Hi", "@USER @USER . hi"),
        ("Mail jo.b@example.org or see Example.com.", "mail jo.b@example.org or see example.com ."),
        ("great:) 👩‍👩‍👧🇳🇿🇫🇷 ok\u200b...", "great :) 👩‍👩‍👧 🇳🇿 🇫🇷 ok ..."),
        ("and/or 7p.m.ET/6CT", "and / or 7p . m . et / 6ct"),
    ],
)
def test_english(text, expected):
    assert " ".join(WORDS(text)) == expected


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("@小明 哈哈[捂脸][doge]😂", "@USER 哈哈 [捂脸] [doge] 😂"),
        ("#周末 去哪#今天天气很好！！", "#周末_去哪# 今天天气 很 好 ！！"),
        ("#one #two 好", "#one #two 好"),
        ("买了iPhone12花了5999元", "买 了 iphone12 花 了 5999 元"),
    ],
)
def test_chinese(text, expected):
    assert " ".join(JIEBA(text)) == expected


@pytest.mark.parametrize(
    ("before", "link", "after"),
    [
        ("see ", "https://example.org/a?b=1&c=%20#d", "."),
        ("see", "http://example.org/x", ", then"),
        ("(", "www.example.org", ")"),
        ("(", "https://example.org/Tea_(drink)", ")."),
        ("here:", "ex.am/Ab1", '" ok'),
        ("看", "http://example.cn/A6x", "[doge]好"),
    ],
)
def test_a_link_is_found_whole(before, link, after):
    text = before + link + after
    assert [text[t.start : t.end] for t in JIEBA.scan(text) if t.form == LINK] == [link]
    assert JIEBA(text) == JIEBA(f"{before} {after}")


def test_typed_text_is_cut_like_a_benchmark():
    forms = [token.form for token in SPACES.spans('I can\'t pay $5, it’s "Bad" (10%)!')]
    assert " ".join(forms) == "i ca n't pay $ 5 , it 's `` bad '' ( 10 % ) !"


@pytest.mark.parametrize("line", ["ca n't  pay $ _num_", "Dr. Who 's fine .", "have a nice day"])
def test_tokenised_lines_stand(line):
    assert [token.form for token in SPACES.spans(line)] == line.split() == list(SPACES(line))


@given(st.text(), st.sampled_from([WORDS, JIEBA]))
def test_tokens_are_in_order_and_survive_joining_by_spaces(text, tokeniser):
    edges = [edge for token in tokeniser.spans(text) for edge in (token.start, token.end)]
    assert edges == sorted(edges)
    assert tuple(" ".join(tokeniser(text)).split()) == tokeniser(text)


@pytest.mark.parametrize("unit", ["a-", "a+", "a.", "a@", "# ", "http://", "(", "🇺", "^_", " "])
def test_long_repeats_lose_no_character(unit):
    text = unit * 10_000 + "/"
    assert "".join(text[t.start : t.end] for t in WORDS.scan(text)) == text.replace(" ", "")


def test_numbers_are_tokens_with_a_figure():
    assert all(map(is_number, ["7", "$1.5", "f-16", "#top10", "２", "½", "_num_"]))
    assert not any(map(is_number, ["seven", "一个", "$", "@USER"]))


def test_segmentation_follows_the_script():
    assert choose_segmentation(["你好", "hi", "hi"]) == "jieba"
    assert choose_segmentation(["你好", *["hi"] * 9]) == "words"
