import pytest

from xstyle.metrics.prose import one_sided_words, sentences, to_text


@pytest.mark.parametrize(
    ("typed", "plain"),
    [
        ("met w/ the gov't 2day lol 😂 #tired", "Met with the government today."),
        ("I CAN'T fix #ClimateChange alone!!!", "I can not fix climate change alone."),
        ("it was n't $ _num_ , it 's twenty-one .", "It was not $5, it is 21."),
        ("see https://example.com/a.b?c=1 ok? yes", "See ok? Yes."),
        ("我 花了 两百 块[捂脸]哈哈哈", "我花了200块。"),
    ],
)
def test_a_post_is_read_in_plain_words(typed, plain):
    assert to_text(sentences(typed)) == plain


def test_sentiment_words_are_those_that_one_style_uses(reviews):
    planted = ["awful", "fresh", "great", "kind", "rude", "stale"]
    assert one_sided_words(reviews.dataset.train) == planted
