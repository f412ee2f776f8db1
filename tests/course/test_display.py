import pandas as pd

from tests.report.test_tables import HOSTILE, Page
from xstyle.course import display


def test_posts_stay_text_in_notebook_output(monkeypatch):
    shown = []
    monkeypatch.setattr(display, "display", lambda data, **_: shown.append(data["text/html"]))
    display.note(HOSTILE)
    display.table(pd.Series([HOSTILE]))
    display.rewrites(pd.DataFrame({"source": [HOSTILE], "output": [HOSTILE + " <b>"]}))
    for html in shown:
        assert not Page(html).tags & {"script", "b"}
        assert HOSTILE in Page(html).text
        assert "mathjax_ignore" in html
    assert "ins" in Page(shown[2]).tags
