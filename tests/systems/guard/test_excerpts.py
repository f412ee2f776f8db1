"""Which sentences a shortened post may leave out."""

import pytest
from hypothesis import given, settings

from tests.systems.guard.strategies import LINK, texts
from xstyle.systems.guard.excerpts import Sentences, shortened

OPENING = "The town hall on Mill Lane opens its new reading room on Friday."
DETAIL = "Volunteers from Leeds spent 40 days painting the walls and sorting donated novels."


@settings(max_examples=150)
@given(texts)
def test_sentences_add_up_to_their_post(text):
    sentences = Sentences(text)
    assert "".join(sentences.texts) == text
    assert sentences.shortened("", lambda _: True)
    assert "".join(Sentences(text, is_last_resort=True).texts) == text


def shortest(text):
    sentences = Sentences(text)
    return sentences, sentences.shortened("", lambda excerpt: len(excerpt) < len(text))


@pytest.mark.parametrize(
    "last",
    [
        "It does not.",
        "Just kidding.",
        "The cake served in the reading room after the speeches is made with peanuts.",
        "Unless the builders who are still working on the roof run later than they planned.",
        "But the council has run out of money for staff, heating, light and books.",
        "If you want a seat for the first talk of the afternoon, bring one from home.",
        "The roof has bedbugs.",
    ],
)
def test_what_qualifies_a_post_is_never_left_out(last):
    sentences, kept = shortest(f"{OPENING} {DETAIL} {DETAIL} {last}")
    assert sentences.excerpt(kept).startswith(OPENING)
    assert sentences.excerpt(kept).endswith(last)


def test_a_denial_keeps_the_sentence_that_it_denies():
    sentences, kept = shortest(f"{OPENING} {DETAIL} The old wooden stairs look safe. They are not.")
    assert sentences.excerpt(kept) == f"{OPENING} The old wooden stairs look safe. They are not."


def test_what_is_left_out_is_listed_and_the_link_stays():
    sentences, kept = shortest(f"{OPENING} {DETAIL} More info here: {LINK}")
    assert sentences.excerpt(kept) == f"{OPENING} {LINK}"
    assert list(sentences.omissions(kept))[1] == "Names and numbers left out: Leeds, 40"


def test_a_post_that_fits_loses_only_asides():
    for last, count in ((DETAIL, 2), ("Thanks to all who helped.", 1)):
        assert len(Sentences(f"{OPENING} {last}").shortened(OPENING, lambda _: True)) == count


def test_the_answer_to_someone_elses_claim_stays():
    claim = "The council says that the new tax will cost families very little."
    answer = "I have read the budget twice, and the numbers in it tell a different story."
    text, _ = shortened(f"{claim} {DETAIL} {answer}", claim, lambda _: True)
    assert text.endswith(answer)


def test_a_quotation_ends_early_only_where_nothing_else_fits():
    post = f"“{OPENING} {DETAIL}”"
    assert shortened(post, OPENING, lambda _: True) == (post, [])
    text, notices = shortened(post, post, lambda text: len(text) < 100)
    assert text == f"“{OPENING[:-1]}…”"
    assert DETAIL in notices[0]
    assert shortened(f"“{OPENING} Just kidding.”", "", lambda text: len(text) < 70) is None
