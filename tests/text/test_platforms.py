import unicodedata

import pytest
from hypothesis import given
from hypothesis import strategies as st

from xstyle.text.platforms import PLATFORMS, find_platform

FAMILY = "👩‍👩‍👧"  # five code points, 18 bytes
LINK = "https://example.org/" + "moss" * 20


@pytest.mark.parametrize(
    ("style", "name"),
    [("X", "twitter"), ("Twitter/X", "twitter"), ("Linked In", "linkedin"), ("微博", "weibo")],
)
def test_a_platform_is_found_by_any_name(style, name):
    assert find_platform(style) is PLATFORMS[name]


def test_other_styles_are_no_platform():
    assert not any(map(find_platform, ["pos", "", "xx", "twitter_old"]))


@pytest.mark.parametrize(
    ("name", "text", "length"),
    [
        ("twitter", "moss “wet” — да", 15),
        ("twitter", "青苔。…", 8),
        ("twitter", unicodedata.normalize("NFD", "café"), 4),
        ("twitter", f"{FAMILY}🇳🇿👍🏽1️⃣❤️", 10),
        ("twitter", "©1", 2),
        ("twitter", f"see {LINK}.", 4 + 23 + 1),
        ("twitter", "on moss.co.uk", 3 + 23),
        ("twitter", "jo@moss.org", 11),
        ("bluesky", f"{FAMILY}青e\u0301", 3),
        ("bluesky", LINK, 100),
        ("mastodon", f"{FAMILY} {LINK}", 2 + 23),
        ("mastodon", "@jo@moss.example hi", 6),
        ("mastodon", "jo@moss.example moss.org/a", 26),
        ("weibo", "青苔moss!", 5),
        ("weibo", f"青苔{LINK}", 2 + 10),
        ("threads", f"青a{FAMILY}", 2 + 18),
        ("linkedin", "青苔 moss", 7),
    ],
)
def test_length_is_counted_as_the_platform_does(name, text, length):
    assert PLATFORMS[name].length(text) == length


@given(st.text("ab ,"), st.text("青苔，"))
def test_twitter_and_weibo_weigh_chinese_double(latin, chinese):
    halves = len((latin + chinese).encode("gbk"))
    assert PLATFORMS["twitter"].length(latin + chinese) == halves
    assert PLATFORMS["weibo"].length(latin + chinese) == -(-halves // 2)
