import io
from itertools import combinations

import matplotlib as mpl
import numpy as np
import pandas as pd
import pytest
from PIL import Image

from xstyle.metrics.studies import stored_reference
from xstyle.plots.papers import attention_map, critic_gaps, dial_over_published
from xstyle.plots.scores import (
    figure_bytes,
    published_trade_off,
    ranking,
    trade_off,
    training_curves,
)
from xstyle.plots.theme import glossed, safe_label, system_colour, use_theme
from xstyle.report.tables import pooled, reference_results, reference_table
from xstyle.systems.table import CONTROLS, SYSTEMS


@pytest.fixture(autouse=True)
def theme():
    with mpl.rc_context():
        use_theme()
        yield


def curve(*phases):
    """Each phase is its name, its number of steps and what it logs at every step."""
    steps = [(phase, name) for phase, count, name in phases for _ in range(count)]
    rows = [(0, step, phase, name, 1 / step) for step, (phase, name) in enumerate(steps, 1)]
    return pd.DataFrame(rows, columns=["seed", "step", "phase", "name", "value"])


def test_every_system_has_a_colour_that_no_other_name_takes():
    known = [system_colour(name).lower() for name in (*SYSTEMS, *CONTROLS)]
    assert len(set(known)) == len(known)
    strangers = [f"{stem}{n}" for stem in ("mine", "persona-x", "mssrnet-") for n in range(100)]
    assert not {system_colour(name).lower() for name in strangers} & set(known)
    assert system_colour("CrossAlignment") == system_colour("cross-alignment")


def test_the_critics_curves_keep_their_systems_colours():
    names = ["mssrnet", "mssrnet-no-teacher"]
    figure = critic_gaps({name: curve(("adversarial", 3, "text gap")) for name in names})
    assert [line.get_color() for line in figure.axes[0].lines[:2]] == [*map(system_colour, names)]


@pytest.mark.parametrize(
    "draw",
    [
        *(
            lambda corpus=corpus: trade_off(pooled(reference_results(corpus)))
            for corpus in ("planted", "senate", "yelp")
        ),
        lambda: published_trade_off(stored_reference().scores),
        lambda: dial_over_published(reference_table("yelp", "dial"), stored_reference().scores),
    ],
)
def test_the_names_of_points_neither_overlap_nor_leave_the_axes(draw):
    figure = draw()
    figure.draw_without_rendering()
    axes = figure.axes[0]
    boxes = [text.get_window_extent() for text in axes.texts]
    assert "copy" in [text.get_text() for text in axes.texts]
    assert not any(one.overlaps(other) for one, other in combinations(boxes, 2))
    assert all(axes.bbox.count_contains(box.corners()) == 4 for box in boxes)


def test_the_dial_draws_the_intervals_it_is_given():
    point = {"accuracy": 0.9, "accuracy low": 0.8, "accuracy high": 0.95}
    point |= {"self_bleu": 60, "self_bleu low": 57, "self_bleu high": 61}
    axes = dial_over_published(pd.DataFrame([point]), stored_reference().scores).axes[0]
    across, upright = (lines.get_segments()[0].tolist() for lines in axes.collections[-2:])
    assert across == [[57, 0.9], [61, 0.9]]
    assert upright == [[60, 0.8], [60, 0.95]]


@pytest.mark.parametrize("waiting", ["discriminator", "teacher", "critics"])
@pytest.mark.parametrize(("at", "marked"), [(12, 2), (17, 4), (21, 6)])
def test_curves_and_their_marker_count_only_the_generators_steps(waiting, at, marked):
    log = curve(
        (waiting, 10, "aside"), ("warm start", 4, "self"), ("critics", 5, "self"),
        ("adversarial", 3, "self"),
    )  # fmt: skip
    own, aside = training_curves({"mssrnet": log}, ["self", "aside"], at=at).axes
    losses, marker = own.lines
    assert list(losses.get_xdata()) == [1, 2, 3, 4, 5, 6, 7]
    assert list(losses.get_ydata()) == [1 / step for step in (11, 12, 13, 14, 20, 21, 22)]
    assert list(marker.get_xdata()) == [marked, marked]
    assert (own.patches[0].get_x(), own.patches[0].get_width()) == (4, 3)
    assert list(aside.lines[0].get_xdata()) == list(range(1, 11))


def test_a_marker_never_moves_the_view():
    curves = {"persona": curve(("warm start", 50, "self"), ("adversarial", 5, "style"))}
    views = {training_curves(curves, ["style"], at).axes[0].get_xlim() for at in (None, 1, 53)}
    assert len(views) == 1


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


def test_a_png_is_small_and_true_to_its_figure():
    figure = ranking(pooled(reference_results("yelp")), "accuracy")
    small, full = figure_bytes(figure), io.BytesIO()
    figure.savefig(full, dpi=160)
    ours, exact = (np.array(Image.open(f).convert("RGB"), int) for f in (io.BytesIO(small), full))
    assert len(small) < 0.6 * len(full.getvalue())
    assert ours[0, 0].tolist() == [255, 255, 255]
    assert np.abs(ours - exact).max() < 20
