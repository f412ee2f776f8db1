import pytest

from tests.plots.conftest import curve
from xstyle.plots.scores import (
    training_curves,
)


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
