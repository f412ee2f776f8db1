import pytest
from hypothesis import given
from hypothesis import strategies as st

from xstyle.metrics.facts import PlantedTruth, false_fact
from xstyle.metrics.prose import neutral, reversible, sentences

POST = "Dana Ortiz will not open the Leeds branch on Monday. It costs $1,500 to heat 3 rooms."
CHINESE = "我们周五不去上海，票价要三百五十元。"
TEXT = st.text("abAB 19.,!?'#@&$%-/:\n不没三十万的😂")


def fault(source, output):
    return false_fact(sentences(source), sentences(output))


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
@pytest.mark.slow
def test_any_text_can_be_compared_and_is_true_to_itself(source, output):
    assert fault(source, source) is None
    assert isinstance(fault(source, output), str | None)


def test_sentiment_may_be_reversed_and_a_fact_may_not():
    sentiment = {"stale", "fresh", "lovely"}
    old = sentences("i did not order tea , but the bread was stale and i will not return .")
    new = sentences("i did not order tea , but the bread was fresh lovely and i will return .")
    assert neutral(old, sentiment) == neutral(new, sentiment)
    assert false_fact(old, new, reversible(old, new, sentiment)) is None
    error = sentences("i did order tea , but the bread was fresh and i will return .")
    assert false_fact(old, error, reversible(old, error, sentiment)) == "lost negation: order"


def test_the_planted_truth_on_a_worked_example():
    truth, source = (
        PlantedTruth("en"),
        "I ordered the soup at the deli today and it was very tasty.",
    )
    outputs = [
        "i ordered the soup at the deli today and it was so tasty, ngl!!! 😂",
        "I ordered the taco at the deli today and it was very tasty.",
        "I ordered the soup at the deli",
    ]
    pairs = [(source, output) for output in outputs]
    assert truth.meaning(pairs) == pytest.approx([1, 11 / 12, 7 / 12])
    assert truth.factual_errors(pairs) == [None, "not in the source there: taco", None]
    assert truth.grammar(pairs) == [1, 1, 0]
