import html
import json
import re
import shutil
from functools import cache
from statistics import fmean

import pandas as pd
import pytest

import xstyle
from xstyle.report.claims import NOT_TESTED, judge_claims, summarise_claims
from xstyle.report.page import log_scores, past_scores, render_report
from xstyle.report.tables import reference_folder
from xstyle.runs.folder import RunFolder
from xstyle.runs.run import Run

pytestmark = pytest.mark.slow


@pytest.fixture(autouse=True)
def no_figures(monkeypatch):
    monkeypatch.setattr("xstyle.report.page.report_figures", lambda results: {})  # slow to draw


def text_of(page):
    return " ".join(html.unescape(re.sub("<[^>]+>", "", page.split("</style>")[1])).split())


@cache
def reference_text(corpus):
    return text_of(render_report(xstyle.open_run(reference_folder(corpus))))


@pytest.mark.parametrize("corpus", ["senate", "yelp", "planted"])
def test_the_verdict_and_every_tested_claim_come_before_the_scores(corpus):
    run = xstyle.open_run(reference_folder(corpus))
    claims = judge_claims(run)
    opening, _ = reference_text(corpus).split("Does the style change")
    assert summarise_claims(claims) in opening
    tested = claims[claims["verdict"] != NOT_TESTED]
    for row in tested.itertuples():
        assert re.search(f"{row.claim}[✓✗?] {row.verdict}", opening)
        assert row.reason in opening
    for verdict, count in tested["verdict"].value_counts().items():
        assert sum(map(int, re.findall(rf"{verdict}: (\d+)", opening))) == count


def test_stored_real_scores_stand_only_beside_generated_data():
    rows = json.loads((reference_folder("senate") / "results.json").read_bytes())["rows"]
    wanted = {"system": "persona", "metric": "uma_real", "direction": "all"}
    value = fmean(row["value"] for row in rows if row | wanted == row)
    planted, yelp = map(reference_text, ("planted", "yelp"))
    assert f"{value:.3f}" in planted.split("stored scores, not from this run")[1]
    assert "stored scores" not in yelp


@pytest.mark.parametrize(("corpus", "is_glossed"), [("planted", True), ("senate", False)])
def test_only_generated_examples_are_glossed(corpus, is_glossed, monkeypatch):
    post = {"source_style": "a", "target_style": "b", "source": "饺子非常好吃"}
    outputs = pd.DataFrame([post | {"output": "饺子超级好吃<script>"}])
    monkeypatch.setattr(Run, "outputs", lambda self, system: outputs)
    monkeypatch.setattr("xstyle.report.page._scores_html", lambda *_: None)  # slow, and not tested
    page = render_report(xstyle.open_run(reference_folder(corpus)))
    assert ("dumplings very tasty" in page) == is_glossed
    assert bool(re.search("<ins[^>]*> ?super", page)) == is_glossed
    assert "<script" not in page


def test_past_runs_here_and_next_door_are_plotted(finished, tmp_path):
    copied = shutil.copytree(finished.path, tmp_path / "copy")

    def night(folder, day, trained=1):
        timings = {"started": f"2100-01-0{day}T02:00:00+00:00"}
        RunFolder(folder).update(timings=timings, models={"trained": trained})
        log_scores(xstyle.open_run(folder), ["persona"], [0])

    (copied / "past-runs.jsonl").write_text("{\n")
    for name, day in (("before", 1), ("later", 9), ("unlike", 2)):
        other = shutil.copytree(copied, tmp_path / name)
        if name == "unlike":
            RunFolder(other).update(identity=RunFolder(other).manifest["identity"] | {"preset": ""})
        night(other, day)
    night(copied, 3)
    night(copied, 4, trained=0)
    night(copied, 5)
    run = xstyle.open_run(copied)
    past = past_scores(run).query("metric == 'accuracy'")
    assert [started[9] for started in past["started"]] == ["1", "3", "5"]
    now = run.results().query("system == 'persona' and metric == 'accuracy' and direction == 'all'")
    assert past["value"].iloc[-1] == pytest.approx(now["value"].item(), abs=1e-5)
    assert "over past runs" in render_report(run)
