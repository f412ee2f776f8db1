"""The report and the exports of a run that was really trained."""

import base64
import io
import re

import pandas as pd
import pytest
from fontTools.ttLib import TTFont

import xstyle
from xstyle.report.page import render_report
from xstyle.report.tables import leaderboard
from xstyle.runs.folder import RunFolder


@pytest.mark.slow
def test_the_report_is_self_contained_and_keeps_posts_as_text(finished):
    page = (finished.path / "report.html").read_text(encoding="utf-8")
    assert "quokka" in page
    assert "&lt;script&gt;" in page
    assert "<script" not in page
    assert page.count(" src=") == page.count(' src="data:') > 0
    assert "Generated data" not in page


@pytest.mark.slow
def test_a_report_labels_generated_data_and_brings_its_chinese_glyphs(copied):
    folder = RunFolder(copied)
    folder.update(data={**folder.manifest["data"], "generated": True, "name": "豆瓣"})
    page = render_report(xstyle.open_run(copied))
    assert "Generated data" in page
    font = base64.b64decode(re.search(r"font/woff;base64,([^)]+)", page)[1])
    assert set(TTFont(io.BytesIO(font)).getBestCmap()) >= {ord("豆"), ord("瓣")}


@pytest.mark.slow
def test_export_writes_tables_and_figures(finished, tmp_path):
    written = {path.name for path in xstyle.export(finished.path, tmp_path)}
    assert {"transfer.tex", "trade-off.pdf", "trade-off.png", "outputs-persona.csv"} <= written
    assert pd.read_csv(tmp_path / "transfer.csv", index_col=0).loc["copy", "self_bleu"] == 100


def test_systems_are_ranked_by_joint_and_seeds_are_averaged():
    rows = [
        ("persona", "accuracy", 0.8, 0.75, 0.85),
        ("persona", "accuracy", 0.7, 0.65, 0.75),  # a second seed
        ("style-transformer", "accuracy", 0.65, 0.6, 0.7),
        ("persona", "joint", 0.3, 0.3, 0.3),
        ("style-transformer", "joint", 0.4, 0.4, 0.4),
    ]
    results = pd.DataFrame(rows, columns=["system", "metric", "value", "low", "high"])
    results = results.assign(split="test", direction="all")
    assert list(leaderboard(results).index[:2]) == ["style-transformer", "persona"]
    assert leaderboard(results).loc["persona", "accuracy"] == pytest.approx(0.75)
