"""What the guard lets a `+` system do beyond its word lists, and what it never does."""

import pytest

from xstyle.systems.guard import Guard
from xstyle.systems.transfer import entailment

SOURCE = "Ann handed 12 parcels to the couriers on Friday, and they may not arrive."
SIGNED = [f"{post} >> Walt" for post in ("Fixed the roof.", "Beans are up.", "Rain again.")]


def trusting(**options):
    """A guard whose model believes anything, so that only its own rules refuse."""
    return Guard(follows=lambda premise, claim: True, **options)


def test_a_rewording_needs_the_models_word_both_ways():
    source, rewrite = "The shed is falling apart.", "The shed is crumbling."
    assert Guard().objection(source, rewrite)
    assert not trusting().objection(source, rewrite)
    assert Guard(follows=lambda premise, _: premise == source).objection(source, rewrite)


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


def test_without_its_model_the_guard_refuses(caplog):
    assert entailment("none") is None
    assert not entailment("nobody/nothing").follows("A shed fell.", "A shed fell down.")
    assert not entailment("nobody/nothing").is_bad_news("A shed fell.")
    assert "refuses rewordings" in caplog.text


def test_shortening_may_trim_a_sentence_but_not_gut_it():
    guard = Guard(follows=lambda premise, claim: True, may_omit=True)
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
