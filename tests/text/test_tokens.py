"""Tokens, links and mentions in English and Chinese."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests.text.posts import JIEBA, SPACES, WORDS
from xstyle.text.tokens import LINK, Tokeniser, cached_tokeniser, choose_segmentation, is_number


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
        ("On Moss.ac.jp, moss.de or moss.app.", "on moss.ac.jp , moss.de or moss.app ."),
        ("All done.we left.it rained", "all done . we left . it rained"),
        ("@moss.garden, @wet-moss.bsky.social, @jo.moss_2.", "@USER , @USER , @USER ."),
        ("@Ann.Will @Ann-like", "@USER . will @USER - like"),
        ("＠jo_moss ＃Rain @josé @jo님", "@USER #rain @USER @USER 님"),
        ("my p@ssword RT@jo @al@bo", "my p@ssword rt @USER @USER @USER"),
        ("u/wet-moss in r/Gardens, w/u/x", "@USER in r/gardens , w/ u / x"),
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
        ("多亏@jo_moss介绍的书", "多亏 @USER 介绍 的 书"),
        ("回复@Jo的花园:谢谢2333@小明", "回复 @USER : 谢谢 2333 @USER"),
        ("＠jo_moss 下雨了 ＃雨天", "@USER 下雨 了 #雨天"),
        ("C#语言", "c # 语言"),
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
        ("看", "http://example.cn/A6x", "这个很好"),
        ("看", "http://example.cn/", "这个很好"),
        ("看 ", "https://example.org/wiki/青苔", " 很好"),
        ("看", "https://example.org/s?q=青苔&p=2", "，很好"),
        ("see ", "https://example.org/2020年の苔", " now"),
        ("see ", "https://example.org/Мох_(значения)", "."),
        ("see ", "https://пример.рф/мох", ", then"),
        ("see ", "https://example.org/Ayr–Troon_line", "—it helps"),
        ("see ‘", "https://example.org/L’Aquila?a[]=1", "’"),
    ],
)
def test_a_link_is_found_whole(before, link, after):
    text = before + link + after
    assert [text[t.start : t.end] for t in JIEBA.scan(text) if t.form == LINK] == [link]
    assert JIEBA(text) == JIEBA(f"{before} {after}")


@pytest.mark.parametrize(
    ("styles", "text", "expected"),
    [
        (("twitter",), "@jo介绍 ＃雨天 好#书", "@USER 介绍 #雨天 好 #书"),
        (("weibo", "douban"), "谢谢@Jo的花园！", "谢谢 @USER ！"),
        (("bluesky",), "@Wet-Moss.Garden 好", "@USER 好"),
        (("instagram",), "@Jo.Moss 好", "@USER 好"),
    ],
)
def test_the_platform_settles_where_a_mention_ends(styles, text, expected):
    assert " ".join(Tokeniser("jieba", styles)(text)) == expected


@pytest.mark.parametrize(
    ("traditional", "simple"),
    [
        ("圖書館裡的電腦壞了", "图书馆里的电脑坏了"),
        ("颱風過後頭髮亂了", "台风过后头发乱了"),
        ("他們看著這位著名畫家", "他们看着这位著名画家"),
    ],
)
def test_traditional_chinese_is_cut_as_simplified_and_keeps_its_characters(traditional, simple):
    assert "".join(JIEBA(traditional)) == traditional
    assert list(map(len, JIEBA(traditional))) == list(map(len, JIEBA(simple)))


@given(st.lists(st.sampled_from(["@jo", "苔", " ", "ex.am/", "a", ".de", "#", "@"])).map("".join))
def test_caching_gives_the_same_tokens(text):
    assert cached_tokeniser(WORDS)(text) == WORDS(text)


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


@pytest.mark.parametrize(
    "unit",
    ["a-", "a+", "a.", "a@", "# ", "http://", "(", "🇺", "^_", " ", "@a-", "@a.", "u/", "/苔"],
)
def test_long_repeats_lose_no_character(unit):
    text = unit * 10_000 + "/"
    assert "".join(text[t.start : t.end] for t in WORDS.scan(text)) == text.replace(" ", "")


def test_numbers_are_tokens_with_a_figure():
    assert all(map(is_number, ["7", "$1.5", "f-16", "#top10", "２", "½", "_num_"]))
    assert not any(map(is_number, ["seven", "一个", "$", "@USER"]))


def test_segmentation_follows_the_script():
    assert choose_segmentation(["你好", "hi", "hi"]) == "jieba"
    assert choose_segmentation(["你好", *["hi"] * 9]) == "words"


PIECES = ["Dr.", "it's", "w/", "@a", "#b", "www.", "a.com/", "http://", "1", ":)", "é", "😅", "'s"]


@given(st.lists(st.sampled_from([*PIECES, *"  \n,.-/aB你"]), max_size=30).map("".join))
def test_cutting_word_by_word_gives_the_tokenisers_own_tokens(text):
    assert cached_tokeniser(Tokeniser("words"))(text) == Tokeniser("words")(text)
