import io
import warnings
from itertools import combinations

import matplotlib as mpl
import numpy as np
import pandas as pd
import pytest
from matplotlib.colors import to_rgb
from matplotlib.figure import Figure
from PIL import Image

from tests.contrast import contrast
from tests.report.test_tables import HOSTILE
from xstyle.metrics.studies import stored_reference
from xstyle.plots.papers import coefficient_grids, dial_over_published
from xstyle.plots.scores import (
    correlation_maps,
    published_trade_off,
    ranking,
    trade_off,
)
from xstyle.plots.theme import (
    figure_bytes,
    label_points,
    safe_label,
    system_colour,
    use_theme,
)
from xstyle.report.tables import pooled, reference_results, reference_table
from xstyle.systems.table import CONTROLS, SYSTEMS


def test_each_system_of_our_references_has_a_colour_that_no_other_name_takes():
    """A newly added system takes a spare colour, and needs no entry in the theme."""
    corpora = ("planted", "senate", "yelp", "prompted")
    stored = {name for corpus in corpora for name in reference_results(corpus)["system"]}
    names = stored & {*SYSTEMS, *CONTROLS}
    assert len(names) > 30
    known = [system_colour(name).lower() for name in names]
    assert len(set(known)) == len(known)
    unknown = [f"{stem}{n}" for stem in ("mine", "persona-x", "mssrnet-") for n in range(100)]
    assert not {system_colour(name).lower() for name in unknown} & set(known)
    assert system_colour("CrossAlignment") == system_colour("cross-alignment")


@pytest.mark.slow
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
def test_the_names_of_points_cover_nothing_and_stay_in_the_axes(draw):
    figure = draw()
    figure.draw_without_rendering()
    axes = figure.axes[0]
    boxes = [text.get_window_extent() for text in axes.texts]
    assert "copy" in [text.get_text() for text in axes.texts]
    assert not any(one.overlaps(other) for one, other in combinations(boxes, 2))
    markers = [line.get_xydata()[0] for line in axes.lines if line.get_marker() == "o"]
    assert not any(box.count_contains(axes.transData.transform(markers)) for box in boxes)
    assert all(axes.bbox.count_contains(box.corners()) == 4 for box in boxes)


def test_a_points_name_can_be_read_in_every_systems_colour():
    axes = Figure().subplots()
    axes.plot([0, 1], [0, 1], "o")
    with pytest.MonkeyPatch.context() as patch:
        shades = []
        patch.setattr("textalloc.allocate", lambda *_, textcolor, **__: shades.extend(textcolor))
        names = [*SYSTEMS, *CONTROLS, *"abcdefghijklmnopqrstuvwxyz"]
        label_points(axes, [(name, 0.5, 0.5, system_colour(name)) for name in names])
    assert len(shades) == len(names)
    assert min(contrast(to_rgb(shade), (1, 1, 1)) for shade in shades) >= 4.5


@pytest.mark.slow
def test_a_number_can_be_read_on_every_shade_of_a_heat_map():
    values, names = np.linspace(-1, 1, 49), list("abcdefg")
    down, across = np.repeat(names, 7), np.tile(names, 7)
    cells = {"response": down, "predictor": across, "coefficient": values, "significant": False}
    rows = {"metric": down, "aspect": across, "spearman": values, "study": "one"}
    for figure in (
        coefficient_grids(pd.DataFrame(cells).assign(style="blog", history="own"), ""),
        correlation_maps(pd.DataFrame(rows)),
    ):
        texts, axes = list(figure.axes[0].texts), figure.axes[0]
        for text in texts:
            text.set_visible(False)
        pixels = np.array(Image.open(io.BytesIO(figure_bytes(figure, small=False))))[::-1] / 255
        assert len(texts) == 49 and pixels[..., 3].min() == 1  # no page shows through
        for text in texts:
            x, y = axes.transData.transform(text.get_position()) * 160 / figure.dpi
            assert contrast(to_rgb(text.get_color()), pixels[int(y), int(x), :3]) >= 4.5


@pytest.mark.slow
def test_a_png_is_small_and_true_to_its_figure():
    figure = ranking(pooled(reference_results("yelp")), "accuracy")
    small, full = figure_bytes(figure), io.BytesIO()
    figure.savefig(full, dpi=160)
    ours, exact = (np.array(Image.open(f).convert("RGB"), int) for f in (io.BytesIO(small), full))
    assert len(small) < 0.6 * len(full.getvalue())
    assert ours[0, 0].tolist() == [255, 255, 255]
    assert np.abs(ours - exact).max() < 20


@pytest.mark.parametrize("kind", ["png", "pdf"])
def test_every_glyph_of_a_label_is_drawn(kind):
    with mpl.rc_context(), warnings.catch_warnings():
        warnings.filterwarnings("error", "Glyph")
        use_theme()
        figure = Figure(figsize=(2, 1), layout="none")
        figure.subplots().set(xlim=(-2, 2), title=safe_label(HOSTILE))
        assert figure_bytes(figure, kind)[1:4].decode().lower() == kind
    assert safe_label("今天天气 $1") == r"今天天气 \$1"


def test_the_main_systems_differ_in_colour():
    names = ["persona", "persona-s", "persona-t", "style-transformer", "mssrnet", "copy", "resize"]
    assert len(set(map(system_colour, names))) == len(names)


def test_labels_land_in_the_same_places_each_time_even_on_one_point():
    def places():
        axes = Figure().subplots()
        axes.plot(0.5, 0.5, "o")
        axes.set(xlim=(0, 1), ylim=(0, 1))
        label_points(axes, [(f"system {number}", 0.5, 0.5, "red") for number in range(6)])
        return [text.get_position() for text in axes.texts]

    first = places()
    assert first == places() and len(set(first)) == 6
