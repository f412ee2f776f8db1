# ruff: noqa: SIM905
"""A rewrite reads as a person would type it, and keeps its source's links and spellings."""

import gzip
import json
import random

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tests.text.posts import BITS, JIEBA, LINK, POSTS, SPACES, TOKENISERS, WORDS, forms
from xstyle.corpus.blemishes import blemishes
from xstyle.corpus.examples import Example
from xstyle.text.surface import (
    OutputToken,
    align_to_source,
    learn_casing,
    learn_names,
    restore,
    sample_pieces,
)

CASING = {
    "senator": "Senator",
    "#fullrepeal": "#FullRepeal",
    "icymi": "ICYMI",
    "new york": "New York",
    "new": "new",
    "great": "great",
}


def rewrite(source, output, tokeniser=WORDS):
    return restore(
        source, align_to_source(forms(source, tokeniser), output.split()), tokeniser, CASING
    )


def examples(texts, tokeniser):
    return [Example("", text, tokeniser(text), "") for text in texts]


@pytest.mark.slow
@settings(max_examples=300)
@given(POSTS | st.text(), TOKENISERS)
def test_copying_everything_gives_the_source(source, tokeniser):
    copied = [OutputToken(form, place) for place, form in enumerate(forms(source, tokeniser))]
    assert restore(source, copied, tokeniser, CASING) == source


@pytest.mark.parametrize(
    ("source", "output", "expected"),
    [
        (
            "We met  McCoy.",
            "icymi : we met mccoy ! #fullrepeal",
            "ICYMI: we met  McCoy! #FullRepeal",
        ),
        ("Today we voted.", "we voted . i thank the senator", "We voted. I thank the Senator"),
        ("today we voted.", "we voted . thanks", "we voted. thanks"),
        ("Great news.", "such great news .", "Such great news."),
        ("Okonkwo won.", "today okonkwo won .", "Today Okonkwo won."),
        ("New York won.", "so new york won .", "So New York won."),
        ("I won.", "so i won .", "So I won."),
        ("My iPhone broke.", "iphone broke .", "iPhone broke."),
        ("It’s on.", "it's on , let's go .", "It’s on, let’s go."),
        ("Go now", 'go ( right " now " ) !', 'Go (right "now")!'),
        ("He said “no way” (twice).", 'he said " no twice ) .', "He said no twice."),
        ("He left (again).", "he left ( ) .", "He left."),
        ("1) the vets' bill", "1 ) the vets ' law", "1) the vets' law"),
        ("One.\nThen two.", "one ! then two .", "One!\nThen two."),
        (" Hi there. ", "hi .", " Hi. "),
        ("Of 3 or 5", "3 . 5", "3. 5"),
        ("Dot example", "example . com", "Example. Com"),
    ],
)
def test_english_reads_as_typed(source, output, expected):
    assert rewrite(source, output) == expected


@pytest.mark.parametrize(
    ("source", "output", "expected"),
    [
        ("See {} for more.", "see for more !", "See {} for more!"),
        ("See {} for more.", "look for more .", "Look {} for more."),
        ("Do see {} for more.", "do more .", "Do more. {}"),
        ("Good day {}", "good day !", "Good day! {}"),
        ("Watch: {}", "watch : #fullrepeal", "Watch: {} #FullRepeal"),
        ("Read it ({}).", "read this ( ) .", "Read this ({})."),
        ("Go team! {} #win", "go team ! read more .", "Go team! Read more. {}"),
        ("Read {}.", "read now", "Read {} now"),
        ("{} is up", "is down", "{} is down"),
        ("Gone {} now", "", "{}"),
    ],
)
def test_links_are_kept(source, output, expected):
    assert rewrite(source.format(LINK), output) == expected.format(LINK)


@pytest.mark.parametrize(
    ("source", "output", "expected"),
    [
        ("今天很好。", "今天 真的 很 好 啊 ！ [捂脸]", "今天真的很好啊！[捂脸]"),
        ("@小明 你好", "@USER 早上 好", "@小明 早上好"),
        ("谢谢@小明，再见", "谢谢 @USER 再见", "谢谢@小明 再见"),
        ("#周末 去哪#看《海》", "#周末_去哪# 看 海 》", "#周末 去哪#看海"),
        ("他说好", '他 说 " 好 "', "他说“好”"),
        ("第3集有5人", "第 3 5 人", "第3 5人"),
        (f"看{LINK}很好", "看 不错", f"看{LINK} 不错"),
    ],
)
def test_chinese_gains_no_spaces(source, output, expected):
    assert rewrite(source, output, JIEBA) == expected


@pytest.mark.parametrize(
    ("source", "output", "expected"),
    [
        ("The food wasn't great!", "the food was great !", "The food was great!"),
        ("The food was great!", "the food was n't great .", "The food wasn't great."),
        ("I can't wait.", "i ca wait .", "I can wait."),
        ("I will return.", "i will n't return .", "I won't return."),
        ("@Ann isn't here", "@USER n't here", "@Ann n't here"),
        ("Bad at $12.", "`` good '' at $ _num_ .", '"Good" at $12.'),
        ("it was n't ( ok ) .", "it was ( fine <unk> _num_ .", "it was ( fine ok ."),
    ],
)
def test_benchmark_models_answer_in_kind(source, output, expected):
    assert rewrite(source, output, SPACES) == expected


def test_placeholders_are_filled_or_dropped():
    source = "Thank @Ann and Zyzzyva for 12 years"
    output = "@USER @USER thanks to <unk> for 99 <unk-3> years at example.com"
    assert align_to_source(WORDS(source), output.split(), known={"thank", "and", "12"}) == [
        ("@USER", 1),
        ("thanks", None),
        ("to", None),
        ("zyzzyva", 3),
        ("for", 4),
        ("years", 6),
        ("at", None),
    ]


def test_restore_itself_admits_no_placeholder_or_new_number():
    generated = [OutputToken(form, None) for form in ["@USER", "@USER", "<unk>", "40", "12", "up"]]
    assert restore("@Ann is 12", generated, WORDS, {}) == "@Ann 12 up"


@given(st.lists(st.sampled_from([*"we go home today senator i".split(), *",.!?:"]), min_size=1))
def test_the_result_tokenises_to_the_output(output):
    assert list(WORDS(rewrite("Today we go home, @Ann.", " ".join(output)))) == output


@pytest.mark.slow
@settings(max_examples=500)
@given(st.lists(st.sampled_from(BITS), max_size=12).map(" ".join), st.randoms(), TOKENISERS)
def test_no_choice_of_tokens_spoils_a_post(source, rng, tokeniser):
    choices = [OutputToken(form, place) for place, form in enumerate(forms(source, tokeniser))]
    choices += [OutputToken(form, None) for form in "@USER <unk> 9 . , @ 好 com www /".split()]
    output = restore(source, rng.choices(choices, k=12), tokeniser, CASING)
    assert tokeniser.is_tokenised(source) or blemishes(source, output) == []


@pytest.mark.slow
@pytest.mark.parametrize(("name", "tokeniser"), [("senate", WORDS), ("weibo_douban", JIEBA)])
def test_real_posts_survive_random_edits(shared, name, tokeniser):
    rng = random.Random(0)
    with gzip.open(shared / "data" / name / "posts.jsonl.gz", "rt", encoding="utf-8") as file:
        texts = [json.loads(line)["text"] for line in rng.sample(list(file), 500)]
    posts = examples(texts, tokeniser)
    casing = learn_casing(sample_pieces(texts, tokeniser))
    vocabulary = [token for post in posts for token in post.tokens] + ["<unk>"] * 2000
    for post in posts:
        edited = [form if rng.random() < 0.8 else rng.choice(vocabulary) for form in post.tokens]
        edited = [form for form in edited if rng.random() < 0.9]
        output = restore(post.text, align_to_source(post.tokens, edited), tokeniser, casing)
        assert blemishes(post.text, output) == []
        assert (
            restore(post.text, align_to_source(post.tokens, post.tokens), tokeniser, casing)
            == post.text
        )


def test_casing_is_learnt_away_from_sentence_starts():
    texts = ["Today I saw New York. #GoTeam"] * 3 + ["a new day today, a new start"] * 2
    assert learn_casing(sample_pieces(texts, WORDS)) == {
        "#goteam": "#GoTeam",
        "a": "a",
        "i": "I",
        "new york": "New York",
        "today": "today",
        "york": "York",
    }


def test_english_names_have_capitals_in_mid_sentence():
    texts = [
        "Today I met Ruiz of the EPA in Boise, ID. Thanks @Ann #Idaho",
        "ICYMI: the Bill is a bill, ICYMI",
        "THIS IS REALLY VERY LOUD",
    ]
    assert learn_names(map(WORDS, texts), sample_pieces(texts, WORDS), WORDS) == {
        "ruiz",
        "epa",
        "boise",
        "id",
    }


def test_chinese_names_come_from_the_dictionary():
    texts = ["曹雪芹在北京吃饭，我明白，啊啊啊"]
    assert learn_names(map(JIEBA, texts), sample_pieces(texts, JIEBA), JIEBA) == {"曹雪芹", "北京"}


def test_traditional_names_are_names():
    assert learn_names([JIEBA("我們去廣州")], [], JIEBA) == {"廣州"}
