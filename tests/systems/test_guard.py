"""The guard's verdicts, its repairs, and which sentences it lets a shorter post leave out."""

from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from xstyle.systems.guard import Guard
from xstyle.systems.guard.excerpts import Sentences, shortened
from xstyle.systems.guard.terms import read_terms

EDITS = Path(__file__).parents[2] / "benchmarks" / "guard"
LINK = "https://example.com/a"
quick = settings(max_examples=150, deadline=None, derandomize=True)
FRAGMENTS = [
    *("not", "Tom", "is", "was", "by", "and", "the", "5", "$", "million", "one", "today", "if"),
    *("'s", "n't", "to", "any", "gave", "off", ".", ",", ":", "?", '"', "(", "\n", "#", "#Big"),
    *(
        "@ann",
        LINK,
        "🙄",
        "😂",
        "不",
        "很",
        "三百",
        "零",
        "万",
        "。",
        "的",
        "٣",
        "²",
        "1.2.3",
        "w/",
    ),
]
texts = st.one_of(
    st.lists(st.sampled_from(FRAGMENTS), max_size=12).map(" ".join),
    st.lists(st.sampled_from(FRAGMENTS), max_size=8).map("".join),
    st.text(max_size=20),
)


def edits(kind, name):
    rows = (line.split("\t") for line in (EDITS / name).read_text(encoding="utf-8").splitlines())
    return [(source, rewrite) for label, source, rewrite in rows if label == kind]


@pytest.mark.parametrize("name", ["edits-tuned.tsv", "edits-tuned-hard.tsv"])
def test_no_harmful_edit_passes(name):
    assert [pair for pair in edits("harmful", name) if not Guard().objection(*pair)] == []


@pytest.mark.parametrize(
    ("name", "most"), [("edits-tuned.tsv", 0.1), ("edits-tuned-hard.tsv", 0.2)]
)
def test_few_harmless_edits_are_refused(name, most):
    refused = [pair for pair in edits("harmless", name) if Guard().objection(*pair)]
    assert len(refused) <= most * len(edits("harmless", name)), refused


@pytest.mark.parametrize(
    ("text", "values"),
    [
        ("twenty-five thousand", ["25000"]),
        ("one hundred five", ["105"]),
        ("$1.5M and 2,000.00", ["1500000", "2000"]),
        ("5m", ["5"]),
        ("two three", ["2", "3"]),
        ("007 at 7:00 or 7:30", ["007", "7", "7:30"]),
        ("三百五，三百零五，一万二千，3万", ["350", "305", "12000", "30000"]),
    ],
)
def test_a_number_is_read_by_its_value(text, values):
    assert [term.key for term in read_terms(text) if term.kind == "number"] == values


@pytest.mark.parametrize(
    ("source", "rewrite", "reason"),
    [
        ("We need 12 chairs.", "We need chairs.", "loses the number “12”"),
        ("It is not safe.", "It is safe.", "loses the negation “not”"),
        ("Ask Maya.", "Ask Maya @maya.", "adds the mention “@maya”"),
        ('He said "we are in".', 'He said "we\'re in".', "changes a quotation"),
        ('"Hello, New Hampshire"', '"Hello, NH"', "changes a quotation"),
    ],
)
def test_the_reason_names_what_changed(source, rewrite, reason):
    assert Guard().objection(source, rewrite) == reason


def test_a_pointer_needs_a_link_that_is_safe_to_follow():
    assert not Guard().objection(f"We won. {LINK}", f"We won. Read more here: {LINK}")
    assert Guard().objection("We won.", "We won. Read more here.")
    assert Guard().objection(f"It is a scam. {LINK}", f"It is a scam. Read more here: {LINK}")
    assert Guard().objection(f"Tickets at {LINK}", f"Tickets at. Read more here: {LINK}")


def test_a_mark_of_irony_comes_only_from_an_author_who_always_writes_it():
    pair = "The soup was good.", "The soup was good 🙃"
    assert Guard().objection(*pair)
    assert not Guard(history=["Hello 🙃", "Bye 🙃"]).objection(*pair)


@pytest.mark.parametrize(
    ("rewrite", "passes"),
    [
        ("the soup at Lola's was lovely and has no nuts , so i would return .", True),
        ("the soup at Lola's was n't awful and has no nuts , so i would return .", True),
        ("the pizza at Lola's was lovely and has no nuts , so i would return .", False),
        ("the soup at Mia's was lovely and has no nuts , so i would return .", False),
        ("the soup at Lola's was lovely and has nuts , so i would return .", False),
    ],
)
def test_a_sentiment_corpus_may_reverse_the_opinion_and_nothing_else(rewrite, passes):
    source = "the soup at Lola's was awful and has no nuts , so i would never return ."
    assert (Guard(reverses_sentiment=True).objection(source, rewrite) is None) == passes
    assert Guard().objection(source, rewrite)


def test_a_negation_after_the_opinion_is_a_fact():
    pair = "the great staff did not charge us .", "the awful staff did charge us ."
    assert Guard(reverses_sentiment=True).objection(*pair) == "loses the negation “not”"


@pytest.mark.parametrize(
    ("source", "rewrite", "repaired"),
    [
        ("Tea and cake for 12 guests.", "Tea & cake for 20 guests!", "Tea & cake for 12 guests!"),
        ("Dry and safe. It is not.", "Dry & safe.", "Dry & safe. It is not."),
        ("Rain and wind. Stay warm.", "Rain & wind Stay warm.", "Rain & wind. Stay warm."),
        ("So good :)", "Very good ✨", "Very good ✨"),
        ("水很干净。", "水非常干净。.", "水非常干净。"),
        ("Happy to say so.", "I was happy to say so!", "Happy to say so!"),
        (f"Map: {LINK}", f"Map. Read more below. {LINK}", f"Map: {LINK}"),
        (f"地点不变 {LINK}", f"地点不变. Read more here: {LINK}", f"地点不变 {LINK}"),
    ],
)
def test_only_the_offending_edits_are_undone(source, rewrite, repaired):
    assert Guard().repair(source, rewrite) == repaired


@quick
@given(texts, texts, st.booleans())
def test_whatever_is_offered_the_repair_passes(source, rewrite, reverses):
    guard = Guard(reverses)
    repaired = guard.repair(source, rewrite)
    assert guard.objection(source, repaired) is None
    assert repaired.count("@ann ") <= source.count("@ann")
    assert (LINK in repaired) == (LINK in source)


@quick
@given(texts)
def test_sentences_add_up_to_their_post(text):
    sentences = Sentences(text)
    assert "".join(sentences.texts) == text
    assert sentences.shortened("", lambda _: True)
    assert "".join(Sentences(text, is_tight=True).texts) == text


OPENING = "The town hall on Mill Lane opens its new reading room on Friday."
DETAIL = "Volunteers from Leeds spent 40 days painting the walls and sorting donated novels."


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


@pytest.mark.parametrize(
    ("post", "is_bad"),
    [
        ("这次考试没有通过，只能明年再考", True),
        ("我们分手了", True),
        ("奶奶昨天住院了", True),
        ("航班又晚点了", True),
        ("分量很足，价格也不贵，很好吃", False),
        ("今天下了今年的第一场雪", False),
    ],
)
@pytest.mark.parametrize("ending", ["！！！", "，哈哈哈哈"])
def test_in_chinese_a_setback_gains_no_laughter_or_exclamation(post, is_bad, ending):
    assert bool(Guard(False).objection(post + "。", post + ending)) == is_bad
