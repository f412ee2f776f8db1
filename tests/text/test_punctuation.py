"""Cutting a long post into parts, and joining them again."""

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tests.text.posts import JIEBA, LINK, POSTS, SPACES, TOKENISERS, forms
from xstyle.text.punctuation import join_parts, split_long


@pytest.mark.parametrize(
    ("text", "limit", "expected"),
    [
        ("One two. Three, four five. Six", 7, ["One two. ", "Three, four five. Six"]),
        ("One two, three four five", 4, ["One two, ", "three four five"]),
        ("a b c d e", 2, ["a b ", "c d ", "e"]),
        ('Ask Dr. Li "why?" 😂 Then go', 8, ['Ask Dr. Li "why?" 😂 ', "Then go"]),
        (f"Go now. {LINK} Then stop.", 3, [f"Go now. {LINK} ", "Then stop."]),
        ("我们出发。他们回家，休息", 4, ["我们出发。", "他们回家，休息"]),
    ],
)
def test_long_posts_are_cut_at_the_best_place(text, limit, expected):
    assert split_long(text, JIEBA, limit) == expected


@settings(max_examples=200)
@given(POSTS, TOKENISERS, st.integers(1, 6))
def test_parts_fit_and_add_up(text, tokeniser, limit):
    parts = split_long(text, tokeniser, limit)
    assert "".join(parts) == text
    assert tokeniser is SPACES or join_parts(parts, tokeniser) == text
    assert all(len(forms(part, tokeniser)) <= limit for part in parts)


def test_joined_parts_do_not_fuse():
    parts = ["谢谢@小明", "", "你们", "来了3", "5次", LINK, "ok"]
    assert join_parts(parts, JIEBA) == f"谢谢@小明 你们来了3 5次{LINK} ok"
