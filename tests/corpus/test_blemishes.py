import pytest

from xstyle.corpus.blemishes import blemishes
from xstyle.errors import InputError
from xstyle.text.platforms import PLATFORMS


@pytest.mark.parametrize(
    ("start", "end"),
    [
        ("https://example.org/wiki/", "青苔"),
        ("https://example.org/wiki/", "Мох"),
        ("https://example.org/Ayr", "–Troon"),
        ("ex.am/Ab", "1c"),
    ],
)
def test_a_cut_link_is_seen(start, end):
    found = blemishes(f"Read {start}{end} today", f"Read {start} today")
    assert found == [f"lost link: {start}{end}", f"mangled link: {start}"]


def test_a_site_may_be_left_out_but_not_cut():
    assert blemishes("Rain, says Moss.co.uk", "Rain") == []
    assert blemishes("Rain, says Moss.co.uk", "moss.co says rain") == ["mangled link: moss.co"]


@pytest.mark.parametrize("platform", [None, "twitter", "bluesky", "weibo"])
@pytest.mark.parametrize(
    ("whole", "cut"),
    [
        ("@moss.garden", "@moss"),
        ("@wet-moss.bsky.social", "@wet"),
        ("@jo@moss.example", "@jo"),
        ("＠wet_moss", "＠wet"),
        ("u/wet-moss", "u/wet"),
    ],
)
def test_a_cut_handle_is_seen(whole, cut, platform):
    assert blemishes(f"hi {whole} there", f"hi {cut} there", platform) == [
        f"mangled mention: {cut}"
    ]
    assert blemishes(f"hi {whole} there", f"Thanks, {whole}.", platform) == []


def test_chinese_after_a_name_is_prose_on_twitter_and_name_on_weibo():
    source, output = "多亏@jo_moss介绍的书", "多亏@jo_moss推荐的书"
    assert blemishes(source, output) == blemishes(source, output, "twitter") == []
    assert blemishes(source, output, "weibo") == ["mangled mention: @jo_moss推荐的书"]
    assert blemishes("@Jo的花园 你好", "你好 @Jo的花园") == []
    assert blemishes("@Jo的花园 你好", "@Jo 你好") == ["mangled mention: @Jo"]


def test_a_link_stays_whole_when_the_prose_around_it_changes():
    assert blemishes("see https://example.org/青苔", "看 https://example.org/青苔") == []
    assert blemishes("看http://example.cn/A6x很好", "看http://example.cn/A6x不错") == []


def test_a_text_over_the_limit_is_reported():
    fits, over = "苔" * 140, "苔" * 140 + "!"
    assert blemishes(over, over) == blemishes(over, over, "douban") == []
    assert blemishes(over, fits, "X") == []
    assert blemishes(over, over, PLATFORMS["twitter"]) == [
        "too long: 281 characters as twitter counts, of 280"
    ]
    with pytest.raises(InputError, match="twiter"):
        blemishes(over, over, "twiter")
