import random

import pytest

from xstyle.corpus.planted import generate, gloss, slot_options
from xstyle.settings import DataSettings
from xstyle.text.tokens import HAN, Tokeniser


@pytest.fixture(scope="module")
def posts():
    return [post.text for post in generate("zh", DataSettings(planted_posts=4000)).posts]


@pytest.mark.parametrize(
    ("text", "english"),
    [
        (
            "我昨天在夜市吃了招牌的饺子，真的非常好吃哈哈！[捂脸]",
            "I yesterday at night-market ate signature dumplings, really very tasty (haha)! "
            "[facepalm]",
        ),
        ("小孙说明晚要在北京的茶馆", "Sun says tomorrow-night will at Beijing's teahouse"),
        ("小 孙 说明 晚要 。", "Sun says tomorrow-night will."),  # as jieba miscuts it
        (
            "@USER tm开心～[doge] https://a.example/tm",
            "@USER tm(damn) happy~ [doge] https://a.example/tm",
        ),
    ],
)
def test_a_gloss_follows_the_words(text, english):
    assert gloss(text) == english


@pytest.mark.parametrize("text", ["", "plain English", "！！", "tm", "我喜欢饺子", "好吃[嘻嘻]"])
def test_text_without_chinese_or_with_an_unknown_word_has_no_gloss(text):
    assert gloss(text) is None


def test_every_generated_post_is_glossed_with_no_chinese_left(posts):
    for post in posts:
        assert gloss(post).replace("😂", "").isascii(), post


def test_every_token_is_glossed_alone_and_in_any_order(posts):
    tokenised = [list(Tokeniser("jieba")(post)) for post in posts]
    words = {token for tokens in tokenised for token in tokens if HAN.search(token)}
    assert [word for word in words if not gloss(word)] == []
    order = random.Random(0)
    for tokens in tokenised[:300]:
        order.shuffle(tokens)
        assert gloss("".join(tokens)), tokens


def test_swapping_one_habit_for_another_shows_in_the_gloss():
    for options in slot_options("zh").values():
        assert len({gloss(f"好吃{option}") for option in options}) == len(options)
