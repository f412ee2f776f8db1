import pytest

from xstyle.course import display


@pytest.fixture
def shown(monkeypatch):
    """All that `xstyle.course.display` shows, as (data, metadata)."""
    outputs = []
    monkeypatch.setattr(
        display, "display", lambda data, metadata=None, raw=False: outputs.append((data, metadata))
    )
    return outputs
