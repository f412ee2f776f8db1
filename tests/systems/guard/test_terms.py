"""How the guard reads a post."""

import pytest

from xstyle.systems.guard.terms import read_terms


@pytest.mark.parametrize(
    ("text", "values"),
    [
        ("twenty-five thousand", ["25000"]),
        ("one hundred five", ["105"]),
        ("$1.5M and 2,000.00", ["1500000", "2000"]),
        ("5m", ["5"]),
        ("two three", ["2", "3"]),
        ("007 at 7:00 or 7:30", ["007", "7", "7:30"]),
        ("三百五，三百零五，一万二千，3万", ["350", "305", "12000", "30000"]),
    ],
)
def test_a_number_is_read_by_its_value(text, values):
    assert [term.key for term in read_terms(text) if term.kind == "number"] == values
