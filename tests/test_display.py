import csv
import io
import warnings
from html.parser import HTMLParser

import matplotlib as mpl
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from matplotlib.figure import Figure

from xstyle.course import display
from xstyle.plots.scores import figure_bytes
from xstyle.plots.theme import safe_label, system_colour, use_theme
from xstyle.report.tables import csv_bytes, table_html

HOSTILE = r'<script>alert("x")</script> costs $5 or $\frac{ & 今天天气 🤪'


class Page(HTMLParser):
    def __init__(self, html):
        super().__init__()
        self.tags, self.text = set(), ""
        self.feed(html)
        self.close()

    def handle_starttag(self, tag, attributes):
        self.tags.add(tag)

    def handle_data(self, data):
        self.text += data


@given(st.text("<>&\"'/=;# abt$", min_size=1))
def test_a_table_shows_any_text_as_that_text(text):
    page = Page(table_html(pd.DataFrame({text: [text]}, index=[text])))
    assert page.tags == {"table", "thead", "tbody", "tr", "th", "td"}
    assert page.text == text * 3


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


def test_no_post_becomes_a_spreadsheet_formula():
    frame = pd.DataFrame({"text": ["=1+1", "@ana hi", "-ok", "天气"], "value": [-1.5, 0, 0, 0]})
    rows = list(csv.reader(io.StringIO(csv_bytes(frame).decode("utf-8-sig"))))
    assert [row[0] for row in rows] == ["text", "'=1+1", "'@ana hi", "'-ok", "天气"]
    assert rows[1][1] == "-1.5"
