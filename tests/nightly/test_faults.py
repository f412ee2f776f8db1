"""`benchmarks/faults.py` runs for too long to test, but its patches must still fit the code."""

import runpy
from importlib import import_module
from pathlib import Path

import pytest

pytestmark = pytest.mark.slow


def test_each_fault_replaces_something_that_exists(monkeypatch):
    from xstyle.papers.persona import PersonaGenerator

    faults = runpy.run_path(str(Path(__file__).parents[2] / "benchmarks" / "faults.py"))["FAULTS"]
    original = PersonaGenerator.histories
    monkeypatch.setattr(PersonaGenerator, "histories", original)  # restores it afterwards
    for name, (path, patch) in faults.items():
        before = vars(import_module(f"xstyle.{path.removesuffix('.py').replace('/', '.')}"))
        after = dict(before)
        exec(patch, after)
        is_replaced = any(after[key] is not value for key, value in before.items())
        assert is_replaced or PersonaGenerator.histories is not original, name
        PersonaGenerator.histories = original
