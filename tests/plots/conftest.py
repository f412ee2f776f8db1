import matplotlib as mpl
import pandas as pd
import pytest

from xstyle.plots.theme import use_theme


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
