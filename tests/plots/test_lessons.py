from itertools import combinations

import pytest

from xstyle.plots.lessons import DIAGRAMS, diagram


@pytest.mark.parametrize("name", DIAGRAMS)
def test_a_diagrams_boxes_are_apart_and_inside_the_picture(name):
    figure = diagram(name)
    figure.draw_without_rendering()
    patches = filter(None, (text.get_bbox_patch() for text in figure.axes[0].texts))
    boxes = [patch.get_window_extent() for patch in patches]
    assert len(boxes) == len(DIAGRAMS[name].boxes)
    assert not any(one.overlaps(other) for one, other in combinations(boxes, 2))
    assert all(figure.bbox.count_contains(box.corners()) == 4 for box in boxes)
