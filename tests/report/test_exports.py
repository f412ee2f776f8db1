import re
import shutil
import subprocess

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from markdown_it import MarkdownIt
from scipy import stats

import xstyle
from tests.report.conftest import MEANING, STOCK, sample
from xstyle.errors import InputError
from xstyle.report.exports import (
    latex_document,
    latex_program,
    latex_table,
    markdown_table,
    score_table,
)
from xstyle.report.significance import Column, effect
from xstyle.report.tables import reference_folder

NOISE = np.random.default_rng(0).normal(0, 0.05, (4, 40))
AWKWARD = [
    r"\input{x} 5% & $a_b$ #1",
    "[x] ~^ <b>|",
    "*star --flag",
    'café `q` "r" 😀\n2',
    "x_" * 60,
]


@pytest.fixture
def planted_table():
    levels = {"copy": 0.9, "good": 0.605, "close": 0.6, "poor": 0.3}
    samples = {
        name: {at: sample(level + noise - noise.mean(), at) for at in (MEANING, STOCK)}
        for (name, level), noise in zip(levels.items(), NOISE, strict=True)
    }
    samples["old"] = {MEANING: sample([0.5] * 40, with_cases=False)}
    return lambda **options: score_table("T", samples, ["meaning", "stock"], ["copy"], **options)


def marks(table, column):
    return {name: cells[column].mark for name, cells in table.cells.items() if column in cells}


def test_the_best_is_no_control_and_only_real_gaps_are_marked(planted_table):
    table = planted_table()
    best = {(name, at) for name, own in table.cells.items() for at in own if own[at].is_best}
    assert best == {("good", MEANING), ("poor", STOCK)}
    assert marks(table, MEANING) == {"good": "", "close": "", "poor": "†", "old": "?", "copy": "†"}
    (close,) = (
        test for test in table.tests if test | {"system": "close", **MEANING._asdict()} == test
    )
    gaps = NOISE[2] - NOISE[1]
    assert close["p"] == pytest.approx(stats.ttest_1samp(gaps - gaps.mean(), 0.005).pvalue, 1e-3)
    against_poor = marks(planted_table(baseline="poor"), MEANING)
    assert [against_poor[name] for name in ("good", "close", "poor")] == ["†", "†", ""]


def test_latex_and_markdown_show_interval_bold_mark_and_signature(planted_table):
    latex, markdown = latex_table(planted_table(), "t"), markdown_table(planted_table())
    assert (
        r"good & $\mathbf{0.605}^{+.020}_{-.010}$ & \textsuperscript{\textdagger{}}$0.605" in latex
    )
    row = "| good | **0.605** (0.595\u20130.625) | 0.605† (0.595\u20130.625) |"
    assert row in " ".join(markdown.split())
    assert "    stock|rev:1|judge:a_b" in markdown
    assert "? could not be tested" in latex and "With one seed" in markdown


@given(st.text(st.sampled_from("a1 _*|\\`<>[]()!&#~:/.@$\n微"), min_size=1).filter(str.strip))
def test_any_name_stays_text_in_markdown(name):
    table = score_table("T", {name: {MEANING: sample([0.5] * 4)}}, ["meaning"])
    tokens = (
        MarkdownIt("commonmark").enable(["table", "strikethrough"]).parse(markdown_table(table))
    )
    cells = [token.children for token in tokens if token.type == "inline"]
    assert [(part.type, part.content) for part in cells[2]] == [("text", " ".join(name.split()))]


def compiled(source, folder):
    program = latex_program(source)
    for needed in (program, "pdftotext", "kpsewhich"):
        if not shutil.which(needed):
            pytest.skip(f"needs {needed}")
    for package in re.findall(r"\\usepackage(?:\[.*?\])?\{(\w+)\}", source):
        if subprocess.run(["kpsewhich", f"{package}.sty"], capture_output=True).returncode:
            pytest.skip(f"needs the LaTeX package {package}")
    (folder / "paper.tex").write_text(source, encoding="utf-8")
    line = [program, "-interaction=nonstopmode", "-halt-on-error", "-no-shell-escape", "paper"]
    done = subprocess.run(line, cwd=folder, capture_output=True)
    log = (folder / "paper.log").read_text(errors="replace")
    assert done.returncode == 0, log[-2000:]
    assert not re.findall("Overfull.*|Float too large.*|Missing character.*", log)
    text = subprocess.check_output(["pdftotext", "-raw", folder / "paper.pdf", "-"])
    return "".join(text.decode().split())


@pytest.mark.slow
@pytest.mark.parametrize(
    ("names", "direction", "expected"),
    [
        (AWKWARD, "a_b>c&d", [r"\input{x}5%&$a_b$#1", "[x]~^<b>|", "*star--flag", '"r"(U+1F600)2']),
        (["我的模型", "模型_2"], "微博>豆瓣", ["我的模型", "豆瓣"]),
    ],
)
def test_awkward_names_compile_and_read_the_same(names, direction, expected, tmp_path):
    columns = [MEANING, Column("ref_bleu", direction)]
    samples = {name: {at: sample(0.5 + NOISE[:3], at) for at in columns} for name in names}
    table = score_table(f"On {names[0]} ]", samples, ["meaning", "ref_bleu"], names[1:2], names[0])
    text = compiled(latex_document([latex_table(table, "t")]), tmp_path)
    assert [part for part in [*expected, "meaning|rev:1|judge:a_b"] if part not in text] == []


@pytest.fixture
def no_figures(monkeypatch):
    monkeypatch.setattr("xstyle.report.exports.report_figures", lambda results: {})  # slow to draw


@pytest.mark.slow
def test_the_largest_stored_run_fits_its_pages_with_booktabs_alone(no_figures, tmp_path):
    run = xstyle.open_run(reference_folder("planted"))
    xstyle.export(run.path, tmp_path, metrics="joint,accuracy,self_bleu,ref_bleu,perplexity,uma")
    preamble = r"\documentclass{article}\usepackage{booktabs}\textwidth=5.5in\textheight=9in"
    text = compiled(preamble + r"\begin{document}\input{scores}\end{document}", tmp_path)
    assert all(name in text for name in run.systems)


@pytest.mark.slow
def test_a_runs_own_cases_test_every_metric_even_against_a_control(finished, no_figures, tmp_path):
    options = {
        "metrics": ["unchanged", "self_bleu"],
        "only": "shuffled,persona",
        "baseline": "copy",
    }
    xstyle.export(finished.path, tmp_path, **options)
    assert list(pd.read_csv(tmp_path / "scores.csv")["system"]) == ["persona", "shuffled", "copy"]
    tests = pd.read_csv(tmp_path / "tests.csv").set_index(["system", "metric"])
    rows = finished.results().query("direction == 'all'").set_index(["system", "metric"])["value"]
    for (system, metric), test in tests.iterrows():
        assert test["difference"] == pytest.approx(rows[system, metric] - rows["copy", metric])
    assert len(tests) == 4 and tests.loc["shuffled", "self_bleu"]["p_holm"] < 0.001
    assert list(effect(finished, "shuffled", "copy", ["bleu5"])["verdict"]) == ["worse"]


@pytest.mark.slow
@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"metrics": "acuracy"}, "did you mean 'accuracy'"),
        ({"metrics": "habit_recovery"}, "none of these systems has habit_recovery"),
        ({"only": " ,"}, "--only names nothing"),
        ({"baseline": "persnoa"}, "did you mean 'persona'"),
    ],
)
def test_a_wrong_name_is_refused_and_nothing_is_written(finished, tmp_path, options, cause):
    with pytest.raises(InputError, match=cause):
        xstyle.export(finished.path, tmp_path / "out", **options)
    assert not (tmp_path / "out").exists()
