"""The guard's verdicts and repairs, with and without an entailment model."""

from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tests.systems.guard.strategies import LINK, texts
from xstyle.systems.guard import Guard

EDITS = Path(__file__).parents[3] / "benchmarks" / "guard"

SOURCE = "Ann handed 12 parcels to the couriers on Friday, and they may not arrive."
SIGNED = [f"{post} >> Walt" for post in ("Fixed the roof.", "Beans are up.", "Rain again.")]


def edits(kind, name):
    rows = (line.split("\t") for line in (EDITS / name).read_text(encoding="utf-8").splitlines())
    return [(source, rewrite) for label, source, rewrite in rows if label == kind]


@pytest.mark.slow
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


@pytest.mark.slow
@settings(max_examples=150)
@given(texts, texts, st.booleans())
def test_whatever_is_offered_the_repair_passes(source, rewrite, reverses):
    guard = Guard(reverses)
    repaired = guard.repair(source, rewrite)
    assert guard.objection(source, repaired) is None
    assert repaired.count("@ann ") <= source.count("@ann")
    assert (LINK in repaired) == (LINK in source)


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


def trusting(**options):
    """A guard whose model believes anything, so that only its own rules refuse."""
    return Guard(entails=lambda premise, claim: True, **options)


def test_a_rewording_needs_the_models_word_both_ways():
    source, rewrite = "The shed is falling apart.", "The shed is crumbling."
    assert Guard().objection(source, rewrite)
    assert not trusting().objection(source, rewrite)
    assert Guard(entails=lambda premise, _: premise == source).objection(source, rewrite)


@pytest.mark.parametrize("may_omit", [False, True])
@pytest.mark.parametrize(
    ("old", "new"),
    [
        *(("12", "20"), ("couriers", "Bob"), ("Friday", "Monday"), ("may not", "may")),
        *(("may", "will"), ("arrive.", "arrive?"), ("they", "we"), ("arrive.", "arrive @bob")),
    ],
)
def test_no_model_can_pass_a_changed_fact(old, new, may_omit):
    assert trusting(may_omit=may_omit).objection(SOURCE, SOURCE.replace(old, new))


def test_only_shortening_leaves_out_a_fact_and_it_says_which():
    source = "We planted forty oaks along the river with the Scouts of Elm Road."
    rewrite = "We planted forty oaks along the river."
    assert trusting().objection(source, rewrite)
    assert not trusting(may_omit=True).objection(source, rewrite)
    assert trusting().omissions(source, rewrite) == ["“with the Scouts of Elm Road”"]


@pytest.mark.parametrize(
    ("source", "rewrite"),
    [
        ("I never drink wine before driving home.", "I never drink wine."),
        ("The pond is frozen solid. The ice is thin.", "The pond is frozen solid."),
        ("The council says the water is safe.", "The water is safe."),
        ("Sign the petition at https://example.com/a", "Sign the petition."),
    ],
)
def test_shortening_cannot_leave_out_what_limits_the_rest(source, rewrite):
    assert trusting(may_omit=True).objection(source, rewrite)


@pytest.mark.parametrize(
    ("history", "added", "passes"),
    [
        (SIGNED, ">> Walt", True),
        ([*SIGNED, *["Unsigned."] * 9], ">> Walt", False),
        (SIGNED, ">> Walter", False),
        ([post.replace(">> Walt", "Call 555") for post in SIGNED], "Call 555", False),
        ([post.replace(">> Walt", "Not really") for post in SIGNED], "Not really", False),
    ],
)
def test_a_sign_off_passes_only_if_it_is_the_authors_and_claims_nothing(history, added, passes):
    objection = Guard(history=history).objection("Oiled the gate.", f"Oiled the gate. {added}")
    assert (objection is None) == passes


def test_an_authors_usual_laugh_does_not_follow_bad_news():
    guard = Guard(history=[post.replace(">> Walt", "lol") for post in SIGNED])
    assert guard.objection("My uncle died.", "My uncle died. lol")


def test_learnt_opinions_may_change_and_nothing_else():
    guard, source = (
        Guard(True, opinions=frozenset({"gristly", "sublime"})),
        "the lamb was gristly .",
    )
    assert Guard(True).objection(source, "the lamb was sublime .")
    assert not guard.objection(source, "the lamb was sublime .")
    assert guard.objection(source, "the pork was sublime .")


def test_shortening_may_trim_a_sentence_but_not_gut_it():
    guard = Guard(entails=lambda premise, claim: True, may_omit=True)
    post = "Doing some last minute prep for my long speech to the farming students of the valley."
    assert (
        guard.objection(post, "Doing prep for my speech to the farming students of the valley.")
        is None
    )
    assert guard.objection(post, "Prep")


@pytest.mark.parametrize(
    ("post", "rewrite", "is_refused"),
    [
        ("My aunt died on Friday.", "My aunt died on Friday!", True),
        ("奶奶昨天去世了。", "奶奶昨天去世了～", True),
        ("My aunt passed away on Friday.", "My aunt passed away on Friday!", True),
        ("My aunt passed away on Friday.", "My aunt passed away on Friday 😂", True),
        ("My aunt came on Friday.", "My aunt came on Friday!", False),
        ("Fire! Get out.", "fire! get out", False),
    ],
)
def test_bad_news_gains_nothing_lively(post, rewrite, is_refused):
    assert bool(Guard().objection(post, rewrite)) == is_refused


@pytest.mark.parametrize(
    ("ending", "is_light"),
    [
        *(("!", True), (". 🎉", True), (". 😊", True), (". lol", True), (". Cheerio!", True)),
        *(("…", False), (". 😢", False), (". >> Walt", False)),
    ],
)
def test_bad_news_that_only_the_model_knows_gains_nothing_light(ending, is_light):
    history = [f"{post}{ending}" for post in ("Fixed the roof", "Beans are up", "Rain again")]
    source, rewrite = "The results came today.", f"The results came today{ending}"
    assert not Guard(history=history, is_bad_news=lambda _: False).objection(source, rewrite)
    objection = Guard(history=history, is_bad_news=lambda _: True).objection(source, rewrite)
    assert objection == ("makes light of bad news" if is_light else None)


def test_an_exclaiming_sign_off_does_not_follow_a_death():
    guard = Guard(history=[post.replace(">> Walt", "Cheerio!") for post in SIGNED])
    assert guard.objection("My uncle died.", "My uncle died. Cheerio!")


def test_bad_news_keeps_the_edits_that_suit_it():
    guard = Guard(is_bad_news=lambda _: True)
    repaired = guard.repair("I am out of the team, it seems.", "I'm out of the team, it seems!")
    assert repaired == "I'm out of the team, it seems."
