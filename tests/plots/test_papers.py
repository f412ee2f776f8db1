import pandas as pd
import pytest

from tests.plots.conftest import curve
from xstyle.metrics.studies import stored_reference
from xstyle.plots.papers import attention_map, critic_gaps, dial_over_published
from xstyle.plots.theme import figure_bytes, glossed, safe_label, system_colour


def test_the_critics_curves_keep_their_systems_colours():
    names = ["mssrnet", "mssrnet-no-teacher"]
    figure = critic_gaps({name: curve(("adversarial", 3, "text gap")) for name in names})
    assert [line.get_color() for line in figure.axes[0].lines[:2]] == [*map(system_colour, names)]


@pytest.mark.slow
def test_the_dial_draws_the_intervals_it_is_given():
    point = {"accuracy": 0.9, "accuracy low": 0.8, "accuracy high": 0.95}
    point |= {"self_bleu": 60, "self_bleu low": 57, "self_bleu high": 61}
    axes = dial_over_published(pd.DataFrame([point]), stored_reference().scores).axes[0]
    across, upright = (lines.get_segments()[0].tolist() for lines in axes.collections[-2:])
    assert across == [[57, 0.9], [61, 0.9]]
    assert upright == [[60, 0.8], [60, 0.95]]


def test_chinese_labels_are_glossed_only_if_all_can_be():
    assert glossed(["饺子", "!"]) == ["饺子 dumplings", "!"]
    assert glossed(["饺子", "喜欢"]) == ["饺子", "喜欢"]
    weights = pd.DataFrame([[0.7, 0.3]], ["好吃"], ["我吃了饺子", ""])
    axes = attention_map(weights).axes[0]
    assert axes.get_xticklabels()[0].get_text() == "好吃 tasty"
    assert axes.get_yticklabels()[0].get_text() == "我吃了饺子\nI ate dumplings"


def test_attention_is_drawn_where_tokens_and_posts_repeat():
    weights = pd.DataFrame([[0.7, 0.3], [0.4, 0.6], [0.5, 0.5]], ["the", "tea", "the"], ["ok"] * 2)
    axes = attention_map(weights).axes[0]
    assert [label.get_text() for label in axes.get_xticklabels()] == ["the", "tea", "the"]
    assert axes.images[0].get_array().tolist() == [[0.7, 0.4, 0.5], [0.3, 0.6, 0.5]]


@pytest.mark.filterwarnings("error")
def test_long_tokens_and_spelt_out_emoji_leave_room_for_the_picture():
    weights = pd.DataFrame([[1.0], [1.0]], ["🤪", "w" * 200], ["🤪" * 9])
    assert figure_bytes(attention_map(weights))
    assert safe_label("abcdefghij", 6) == "abc…ij"
