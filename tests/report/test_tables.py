import csv
import io
from html.parser import HTMLParser

import pandas as pd
from hypothesis import given
from hypothesis import strategies as st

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


def test_no_post_becomes_a_spreadsheet_formula():
    frame = pd.DataFrame({"text": ["=1+1", "@ana hi", "-ok", "天气"], "value": [-1.5, 0, 0, 0]})
    rows = list(csv.reader(io.StringIO(csv_bytes(frame).decode("utf-8-sig"))))
    assert [row[0] for row in rows] == ["text", "'=1+1", "'@ana hi", "'-ok", "天气"]
    assert rows[1][1] == "-1.5"
