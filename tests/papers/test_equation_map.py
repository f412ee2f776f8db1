"""The manual's map from each equation to its code."""

import inspect
import re
from pathlib import Path
from pkgutil import resolve_name

import pytest

PAGE = Path(__file__).parents[2] / "docs" / "methods.md"


def numbers(text):
    """The numbers that "3", "3 and 4" or "5 to 7" stands for."""
    ends = list(map(int, re.findall(r"\d+", text)))
    return range(ends[0], ends[-1] + 1)


@pytest.mark.parametrize(("paper", "count"), [("persona", 18), ("mssrnet", 16)])
def test_each_equation_is_listed_with_code_that_cites_it(paper, count):
    text = PAGE.read_text(encoding="utf-8").partition(f"| In `papers/{paper}.py` |")[2]
    rows = re.findall(r"^\| (\d[^|]*) \|.*\| `(.*)` \|$", text.partition("\n\n")[0], re.MULTILINE)
    assert [number for listed, _ in rows for number in numbers(listed)] == [*range(1, count + 1)]
    for listed, name in rows:
        source = inspect.getsource(resolve_name(f"xstyle.papers.{paper}:{name}"))
        cited = re.findall(r"Eqs?\. (\d+(?:(?:, | and | to )\d+)*)", source)
        assert {*numbers(listed)} <= {n for each in cited for n in numbers(each)}, name
