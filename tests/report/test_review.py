"""The output browser, and rating sheets. Every rating here is made up by the test."""

import html
import json
import re
import shutil
import subprocess

import pandas as pd
import pytest

import xstyle
from xstyle.errors import InputError
from xstyle.metrics.intervals import krippendorff_alpha
from xstyle.report.review import ASPECTS, read_sheets, write_sheet
from xstyle.report.tables import reference_folder
from xstyle.runs.folder import RunFolder

AWKWARD = "</script><img src=x onerror=\"document.title='ran'\"> <!-- &amp; 微博"


def content(path):
    page = path.read_text(encoding="utf-8")
    return json.loads(re.search('type="application/json">(.*?)</script>', page, re.DOTALL)[1])


def side(rewrite, which):
    return "".join(part if isinstance(part, str) else part[which] for part in rewrite["parts"])


@pytest.mark.slow
def test_the_marked_changes_lead_from_each_source_to_its_output(finished, tmp_path):
    found = content(xstyle.browse(finished.path, tmp_path / "a.html", only="shuffled,copy"))
    stored = finished.outputs("shuffled").to_dict("records")
    for case, record in zip(found["cases"], stored, strict=True):
        shuffled, copy = case["rewrites"]
        assert side(shuffled, 1) == record["output"]
        assert side(shuffled, 0).replace(" ", "") == record["source"].replace(" ", "")
        assert copy["parts"] == [case["source"]] and "unchanged" in copy["failed"]
    wrong = sum("wrong style" in case["rewrites"][1]["failed"] for case in found["cases"])
    row = finished.results().query("system == 'copy' and metric == 'accuracy'").iloc[0]
    assert wrong == round((1 - row["value"]) * row["n"]) > 0


@pytest.mark.slow
def test_private_histories_appear_only_when_asked_for(finished, tmp_path, command):
    result = command("browse", finished.path, "--out", page := tmp_path / "a.html")
    assert "--with-posts" in result.stderr and content(page)["posts"] == []
    assert command("browse", finished.path, "--out", page, "--with-posts").exit_code == 0
    found = content(page)
    for case, real in zip(found["cases"], finished.dataset.cases("test"), strict=True):
        assert [found["posts"][at] for at in case["history"]] == [*real.request.history[::-1]]
    assert found["posts"]


def test_a_run_without_text_has_nothing_to_browse(tmp_path):
    with pytest.raises(InputError, match="scores alone"):
        xstyle.browse(reference_folder("senate"), tmp_path / "a.html")


@pytest.mark.slow
def test_in_chromium_an_output_stays_text(finished, tmp_path):
    if not (chromium := shutil.which("chromium")):
        pytest.skip("needs chromium")
    folder = RunFolder(shutil.copytree(finished.path, tmp_path / "run"))
    outputs = [record | {"output": AWKWARD} for record in folder.records("outputs", "persona")]
    folder.replace_scores("persona", 0, folder.records("scores", "persona"), [], outputs)
    page = xstyle.browse(folder.path)
    flags = ["--headless", "--no-sandbox", f"--user-data-dir={tmp_path / 'profile'}"]
    flags += ["--disable-background-networking", "--dump-dom"]
    shown = subprocess.check_output([chromium, *flags, page.as_uri()]).decode()
    cases = re.search("<main.*</main>", shown, re.DOTALL)[0]
    assert f"{len(outputs)} of {len(outputs)} test cases" in shown and "<img" not in cases
    kept = html.unescape(re.sub("<del>.*?</del>|<[^>]+>", "", cases))
    assert AWKWARD.replace(" ", "") in kept.replace(" ", "")


@pytest.fixture
def sheet(finished, tmp_path):
    """Copies get 5 for content, and everything else 1."""
    blank = write_sheet(finished.path, tmp_path / "blank.csv", only="copy,retrieve", posts=6)
    table = pd.read_csv(blank)
    return table.assign(style=3, fluency=4, content=1 + 4 * table["source"].eq(table["output"]))


@pytest.mark.slow
def test_a_sheet_is_blind_balanced_and_shuffled(sheet):
    assert not {"copy", "retrieve"} & {*sheet.columns, *sheet.astype(str).to_numpy().ravel()}
    assert sheet["target_style"].value_counts().tolist() == [6, 6]
    assert sheet["content"].diff().ne(0).sum() > 2
    assert sheet["source"].ne(sheet["source"].shift()).sum() > 6


@pytest.mark.slow
def test_planted_ratings_come_back_however_they_are_saved(finished, sheet, tmp_path):
    filled = tmp_path / "filled"
    filled.mkdir()
    sheet.assign(style="３．０").to_excel(filled / "one.xlsx", index=False)
    other = sheet.assign(style=2.5, fluency=None)[::-1].rename(columns=str.title)
    other.to_csv(filled / "two.csv", sep=";", decimal=",", index=False, encoding="utf-16")
    means, agreement = read_sheets(finished.path, filled)
    table = means.pivot(index="system", columns="metric", values="value")[list(ASPECTS)]
    assert table.loc[["copy", "retrieve"]].to_numpy().tolist() == [[2.75, 5, 4], [2.75, 1, 4]]
    assert agreement["raters"].tolist() == [2, 2, 1]
    assert agreement["alpha"][1] == 1
    assert agreement["alpha"][0] < 0
    assert pd.isna(agreement["alpha"][2])


@pytest.mark.slow
@pytest.mark.parametrize(
    ("spoil", "message"),
    [
        (lambda table: table.assign(style=7), "line 2: style is '7'.*from 0 to 5"),
        (lambda table: table.assign(style="good"), "line 2: style is 'good'"),
        (lambda table: table.assign(item="r1-0"), "line 2.*not of this run"),
        (lambda table: table.drop(columns="fluency"), "no `fluency` column"),
        (lambda table: pd.concat([table, table]), "twice"),
        (lambda table: table.assign(style=None, content=None, fluency=None), "no ratings"),
    ],
)
def test_a_spoilt_sheet_names_its_fault(finished, sheet, tmp_path, spoil, message):
    spoil(sheet).to_csv(tmp_path / "mine.csv", index=False)
    with pytest.raises(InputError, match=message):
        read_sheets(finished.path, tmp_path / "mine.csv")


@pytest.mark.slow
def test_a_sheet_is_never_overwritten(finished, sheet, tmp_path):
    with pytest.raises(InputError, match="may hold ratings"):
        write_sheet(finished.path, tmp_path / "blank.csv")


def test_alpha_of_krippendorffs_worked_example():
    """Four raters and twelve units, from his "Computing Krippendorff's Alpha-Reliability"."""
    raters = ["123321412...", "1233224125.3", ".3332342251.", "12332441251."]
    marks = pd.Series([None if mark == "." else float(mark) for row in raters for mark in row])
    assert krippendorff_alpha(marks, pd.Series([*range(12)] * 4)) == pytest.approx(0.849, abs=5e-4)
