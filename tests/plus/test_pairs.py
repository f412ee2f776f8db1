"""The training pairs of `persona+`."""

from random import Random

import pytest
import regex
from hypothesis import given
from hypothesis import strategies as st

from xstyle.corpus.examples import Example
from xstyle.plus.pairs import (
    LINK,
    Voice,
    _supported_part,
    find_cross_posts,
    held_out_authors,
    strip_voice,
    word_list,
)
from xstyle.text.tokens import Tokeniser

DAY = 24 * 3600
POST = "The bridge on Mill Lane reopens on Friday, and I thank the crew. Traffic may be slow."
seeds = st.integers(0, 10**6)


def post(text, style, user="ann", day=0):
    return Example(text, text, Tokeniser()(text), style, user, day * DAY, day * DAY)


@pytest.mark.parametrize(
    ("text", "stripped"),
    [
        (
            "Met w/ #SmallBusiness owners & vets!! 🎉 #utpol",
            "Met with Small Business owners and veterans.",
        ),
        (f"Thx for coming {LINK}", f"Thanks for coming. {LINK}"),
        ('He said "w/ you & me" today?', 'He said "w/ you & me" today?'),
        ("AT&T and Vets Day", "AT&T and Vets Day."),
    ],
)
def test_stripping_a_voice_worked_by_hand(text, stripped):
    assert strip_voice(text) == stripped


@given(seeds)
def test_a_generated_voice_keeps_facts_quotations_and_links(seed):
    rng = Random(seed)
    text = f'Ann paid 12.50 and said "thank you, I will not go" on Friday. {LINK}'
    written = Voice(rng, ["moss", "fern"])(text, rng).lower()
    assert all(part in written for part in ("ann", "12.50", "thank you, i will not go", "friday"))
    assert written.count(LINK) == 1


@given(seeds)
def test_no_generated_voice_cheers_at_bad_news(seed):
    rng = Random(seed)
    written = Voice(rng)("My uncle died on Sunday. We are all with him in spirit.", rng)
    assert not regex.search(
        r"!|lol|haha|\L<glad>", written, glad=word_list("english", "cheerful_emoji")
    )


@pytest.mark.parametrize(
    ("tweet", "taught"),
    [
        ("Bridge on #MillLane reopens Friday & I thank the crew", "same"),
        (
            "Bridge on Mill Lane reopens Friday. Read more today!",
            "Bridge on Mill Lane reopens Friday.",
        ),
        (
            f"Bridge on Mill Lane reopens Friday: {LINK} #roads",
            "Bridge on Mill Lane reopens Friday.",
        ),
        ("Bridge on Mill Lane reopens Friday. #annsays", "same"),
        ("Bridge on Mill Lane reopens Friday at 9", ""),
        ("Bridge on Mill Lane reopens Friday, thanks @crew", ""),
        ("Tunnel on Mill Lane reopens Friday", ""),
    ],
)
def test_a_cross_posts_target_says_nothing_new(tweet, taught):
    history = ["Morning all #annsays", "Lunch #annsays", "Rain"]
    assert _supported_part(tweet, POST, history) == (tweet if taught == "same" else taught)


def test_cross_posts_are_one_authors_and_days_apart_at_most():
    tweet = "Bridge on Mill Lane reopens Friday"
    posts = [post(POST, "blog"), post("Lunch was late", "chat"), post(tweet, "chat", day=1)]
    assert find_cross_posts(posts) == [(posts[0], posts[2])]
    assert find_cross_posts([posts[0], post(tweet, "chat", day=3), post(tweet, "chat", "bo")]) == []


@pytest.mark.slow
def test_held_out_authors_reach_no_training_example(untrained, planted, monkeypatch):
    assert held_out_authors(planted.train, 0.5) == frozenset()  # too few authors to spare any
    monkeypatch.setattr("xstyle.plus.pairs._FEWEST_AUTHORS", 2)
    unseen = held_out_authors(planted.train, 0.5)
    settings = {"plus.strangers": 0.5, "plus.generated_voices": 0}
    examples = untrained("persona+", **settings)[1].examples
    theirs = {each.text for each in planted.train if each.user in unseen}
    theirs -= {each.text for each in planted.train if each.user not in unseen}
    pairs = [examples.draw(Random(seed)) for seed in range(100)]
    assert len(unseen) == 6
    assert theirs.isdisjoint(
        text for pair in pairs for text in (pair.target, *pair.request.history)
    )
