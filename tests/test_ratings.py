"""Rating sheets. Every rating here is planted by the test."""

import pandas as pd
import pytest

import xstyle
from xstyle.errors import InputError
from xstyle.metrics.intervals import krippendorff_alpha
from xstyle.report.review import ASPECTS, read_sheets, write_sheet


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    out = tmp_path_factory.mktemp("rated") / "run"
    return xstyle.train("mssrnet-warm-start", "planted-en", "smoke", out=out, jobs=1)


@pytest.fixture
def sheet(run, tmp_path):
    """Copies get 5 for content, and everything else 1."""
    blank = write_sheet(run.path, tmp_path / "blank.csv", only="copy,retrieve", posts=6)
    table = pd.read_csv(blank)
    return table.assign(style=3, fluency=4, content=1 + 4 * table["source"].eq(table["output"]))


def test_alpha_of_krippendorffs_worked_example():
    """Four raters and twelve units, from his "Computing Krippendorff's Alpha-Reliability"."""
    raters = ["123321412...", "1233224125.3", ".3332342251.", "12332441251."]
    marks = pd.Series([None if mark == "." else float(mark) for row in raters for mark in row])
    assert krippendorff_alpha(marks, pd.Series([*range(12)] * 4)) == pytest.approx(0.849, abs=5e-4)


def test_a_sheet_is_blind_balanced_and_shuffled(sheet):
    assert not {"copy", "retrieve"} & {*sheet.columns, *sheet.astype(str).to_numpy().ravel()}
    assert sheet["target_style"].value_counts().tolist() == [6, 6]
    assert sheet["content"].diff().ne(0).sum() > 2
    assert sheet["source"].ne(sheet["source"].shift()).sum() > 6


def test_planted_ratings_come_back_however_they_are_saved(run, sheet, tmp_path):
    filled = tmp_path / "filled"
    filled.mkdir()
    sheet.assign(style="３．０").to_excel(filled / "one.xlsx", index=False)
    other = sheet.assign(style=2.5, fluency=None)[::-1].rename(columns=str.title)
    other.to_csv(filled / "two.csv", sep=";", decimal=",", index=False, encoding="utf-16")
    means, agreement = read_sheets(run.path, filled)
    table = means.pivot(index="system", columns="metric", values="value")[list(ASPECTS)]
    assert table.loc[["copy", "retrieve"]].to_numpy().tolist() == [[2.75, 5, 4], [2.75, 1, 4]]
    assert agreement["raters"].tolist() == [2, 2, 1]
    assert agreement["alpha"][1] == 1
    assert agreement["alpha"][0] < 0
    assert pd.isna(agreement["alpha"][2])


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
def test_a_spoilt_sheet_names_its_fault(run, sheet, tmp_path, spoil, message):
    spoil(sheet).to_csv(tmp_path / "mine.csv", index=False)
    with pytest.raises(InputError, match=message):
        read_sheets(run.path, tmp_path / "mine.csv")


def test_a_sheet_is_never_overwritten(run, sheet, tmp_path):
    with pytest.raises(InputError, match="may hold ratings"):
        write_sheet(run.path, tmp_path / "blank.csv")
