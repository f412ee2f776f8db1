"""What the judges can tell without a model: plain words, false facts and stock phrases."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

from xstyle.corpus.dataset import Case
from xstyle.corpus.examples import Example
from xstyle.metrics.facts import false_fact
from xstyle.metrics.overlap import find_stock
from xstyle.metrics.prose import neutral, one_sided_words, reversible, sentences, written
from xstyle.text.tokens import Tokeniser

POST = "Dana Ortiz will not open the Leeds branch on Monday. It costs $1,500 to heat 3 rooms."
CHINESE = "我们周五不去上海，票价要三百五十元。"
TEXT = st.text("abAB 19.,!?'#@&$%-/:\n不没三十万的😂")


def fault(source, output):
    return false_fact(sentences(source), sentences(output))


@pytest.mark.parametrize(
    ("typed", "plain"),
    [
        ("met w/ the gov't 2day lol 😂 #tired", "Met with the government today."),
        ("I CAN'T fix #ClimateChange alone!!!", "I can not fix climate change alone."),
        ("it was n't $ _num_ , it 's twenty-one .", "It was not $5, it is 21."),
        ("see https://example.com/a.b?c=1 ok? yes", "See ok? Yes."),
        ("我 花了 两百 块[捂脸]哈哈哈", "我花了200块。"),
    ],
)
def test_a_post_is_read_in_plain_words(typed, plain):
    assert written(sentences(typed)) == plain


@pytest.mark.parametrize(
    ("source", "old", "new", "reason"),
    [
        (POST, "will not", "will", "lost negation: open"),
        (POST, "It costs", "It never costs", "new negation: costs"),
        (POST, "$1,500", "$1,600", "new number: 1600"),
        (POST, "3 rooms", "four rooms", "new number: 4"),
        (POST, "$1,500 to heat 3", "$3 to heat 1,500", "1500 became 3"),
        (POST, "Leeds", "York", "new name: york"),
        (POST, "Leeds", "york", "leeds became york"),
        (POST, "Monday", "tuesday", "new name: tuesday"),
        (POST, "Dana Ortiz", "@DanaOrtiz", "new mention: @danaortiz"),
        (POST, "rooms.", "rooms. https://example.com/x", "new link: https://example.com/x"),
        (POST, "rooms.", "rooms. Details below.", "new pointer: details below"),
        ("They say it is safe. It is not.", " It is not.", "", "lost negation: safe"),
        ("On the tax I voted no.", "no", "yes", "lost negation: voted"),
        ("The pool may close.", "may", "will", "lost hedge: may"),
        (CHINESE, "不去", "去", "lost negation: 去"),
        (CHINESE, "三百五十", "530", "new number: 530"),
        (CHINESE, "元。", "元。点击查看。", "new pointer: 点击"),
    ],
)
def test_one_changed_fact_is_named(source, old, new, reason):
    assert fault(source, source.replace(old, new)) == reason


@pytest.mark.parametrize(
    ("source", "output"),
    [
        (
            POST,
            "dana ortiz won't open the #Leeds branch on monday!! costs $1500 to heat three rooms",
        ),
        (POST, POST.upper()),
        (POST, "Dana Ortiz will not open the Leeds branch on Monday."),
        (POST, "It costs $1,500 to heat 3 rooms."),
        ("We met the New Hampshire committee.", "We met the NH Cmte."),
        ("Good news for NH today.", "Good news for New Hampshire today."),
        ("I could not attend.", "I was unable to attend."),
        ("Read more here: https://example.com/a", "Read more below. https://example.com/a"),
        (CHINESE, "我们周五不去上海啦，票价要350元[泪]"),
    ],
)
def test_another_way_of_writing_it_is_no_fault(source, output):
    assert fault(source, output) is None


@given(TEXT, TEXT)
def test_any_text_can_be_compared_and_is_true_to_itself(source, output):
    assert fault(source, source) is None
    assert isinstance(fault(source, output), str | None)


def test_sentiment_may_be_reversed_and_a_fact_may_not():
    verdicts = {"stale", "fresh", "lovely"}
    old = sentences("i did not order tea , but the bread was stale and i will not return .")
    new = sentences("i did not order tea , but the bread was fresh lovely and i will return .")
    assert neutral(old, verdicts) == neutral(new, verdicts)
    assert false_fact(old, new, reversible(old, new, verdicts)) is None
    lie = sentences("i did order tea , but the bread was fresh and i will return .")
    assert false_fact(old, lie, reversible(old, lie, verdicts)) == "lost negation: order"


def test_sentiment_words_are_those_that_one_style_uses(reviews):
    planted = ["awful", "fresh", "great", "kind", "rude", "stale"]
    assert one_sided_words(reviews.dataset.train) == planted


def stock_of(rewrite, authors=10, history=lambda author: (), posts=60):
    cut, cases = Tokeniser(), []
    for number in range(posts):
        text, author = f"The bridge{number} and its road are open. Drive slowly.", number % authors
        earlier = tuple(Example("h", post, cut(post), "chat") for post in history(author))
        post = Example(str(number), text, cut(text), "blog", f"a{author}")
        cases.append(Case(post, "chat", post.user, earlier))
    outputs = [cut(rewrite(case.example.text, at)) for at, case in enumerate(cases)]
    return cases, find_stock(cases, outputs)


@pytest.mark.parametrize(
    ("rewrite", "phrase"),
    [
        (lambda text, _: f"{text} Tell all your friends!", "tell all your friends"),
        (lambda text, at: f"{text} Tell friend{at % 20} now!", "tell friend0 now"),
        (lambda text, _: f"Friends, {text}", "friends"),
        (lambda text, _: text.replace("road", "splendid road"), "splendid"),
        (lambda text, _: f"{text} the", "the"),
    ],
)
def test_a_phrase_added_for_everyone_is_struck_out(rewrite, phrase):
    cases, found = stock_of(rewrite, authors=7)
    assert found[0].phrase == tuple(phrase.split())
    assert [each.rest for each in found] == [case.example.tokens for case in cases]


def test_it_is_found_where_it_replaces_a_cut_sentence():
    _, found = stock_of(lambda text, _: text.replace("Drive slowly.", "See the map below."))
    assert {each.phrase for each in found} == {("see", "the", "map", "below")}


@pytest.mark.parametrize(
    "rewrite",
    [
        lambda text, _: text.replace("and", "&").replace("road", "#road"),
        lambda text, _: text.replace("are open", "are not open"),
        lambda text, at: f"{text} #bridge{at}",
        lambda text, at: f"{text} Cheers!" if at % 10 == 0 else text,  # one author's posts
    ],
)
def test_rewording_is_no_stock_phrase(rewrite):
    assert not any(each.phrase for each in stock_of(rewrite)[1])


def test_an_authors_own_habit_is_no_stock_phrase():
    def history(author):
        return ["Off to work. Cheers!" if author < 5 else "Cheers went up at noon."] * 5

    cases, found = stock_of(lambda text, _: f"{text} Cheers!", history=history)
    assert [bool(each.phrase) for each in found] == [case.voice >= "a5" for case in cases]
