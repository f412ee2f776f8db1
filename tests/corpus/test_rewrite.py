import copy
import html
import re

import pytest
from hypothesis import given
from hypothesis import strategies as st

from xstyle.corpus.blemishes import blemishes
from xstyle.corpus.rewrite import Rewrite, highlight_difference


def marked(page, tag):
    return re.findall(rf"<{tag} [^>]*>(.*?)</{tag}>", page)


def test_a_rewrite_is_a_string_that_remembers_its_source():
    rewrite = copy.deepcopy(Rewrite("The soup was superb.", "The soup was cold."))
    assert (rewrite, rewrite.source) == ("The soup was superb.", "The soup was cold.")
    page = rewrite._repr_html_()
    assert (marked(page, "del"), marked(page, "ins")) == (["cold"], ["superb"])


def test_chinese_differs_by_words():
    page = highlight_difference("我们喜欢电影。", "我们讨厌电影啊。")
    assert (marked(page, "del"), marked(page, "ins")) == (["喜欢"], ["讨厌", "啊"])


def test_posts_stay_text():
    page = highlight_difference("<script>a</script> $1", "<img src=x> $1 or $2")
    assert set(re.findall(r"</?(\w+)", page)) == {"span", "del", "ins"}
    assert not re.search(r"\$[^<]*\$", page)


@given(st.text("ab <&$好。\n"), st.text("ab <&$好。\n"))
def test_the_difference_holds_both_texts(source, output):
    page = highlight_difference(source, output)
    for text, other in ((source, "ins"), (output, "del")):
        shown = html.unescape(re.sub(rf"<{other} .*?</{other}>|<[^>]*>", "", page, flags=re.S))
        assert "".join(shown.split()) == "".join(text.split())


@pytest.mark.parametrize(
    ("output", "expected"),
    [
        ("Hi @Ann, 1,200 came (http://example.org/Ab1).", []),
        ("@USER <unk> http://example.org/Ab1", ["placeholder: <unk>", "placeholder: @USER"]),
        ("@ann http://example.org/Ab1", ["mangled mention: @ann"]),
        ("@Ann你好 http://example.org/Ab1", ["mangled mention: @Ann你好"]),
        ("200 http://example.org/Ab1", ["new number: 200"]),
        ("Hi", ["lost link: http://example.org/Ab1"]),
        (
            "http://example.org/Ab1now",
            ["lost link: http://example.org/Ab1", "mangled link: http://example.org/Ab1now"],
        ),
    ],
)
def test_blemishes(output, expected):
    assert blemishes("@Ann saw 1,200 at http://example.org/Ab1", output) == expected


def test_changes_are_marked_at_the_same_cuts():
    page = Rewrite("@moss.city 的圖書館壞了", "@moss.garden 的電腦壞了")._repr_html_()
    assert all(f">{cut}</" in page for cut in ["@moss.garden", "@moss.city", "電腦", "圖書館"])
