import json
import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

import xstyle
from xstyle.metrics import overlap
from xstyle.metrics.catalogue import METRICS, Measure
from xstyle.metrics.evaluator import Evaluator
from xstyle.metrics.intervals import read_cases

PAGE = Path(__file__).parents[2] / "docs" / "metrics.md"
NEW_FILE = """
from xstyle.metrics.catalogue import Measure, Rewrites

def length_ratio(rewrites: Rewrites) -> Measure:
    pairs = zip(rewrites.outputs, rewrites.sources, strict=True)
    return Measure.mean([len(output) / len(source) for output, source in pairs], "unit:tokens")
"""
NEW_ROW = '"length_ratio": Metric("length:length_ratio", "neither", "output over source length"),'
USE_IT = """
import xstyle
from xstyle.metrics.catalogue import scoring_modules

assert "xstyle.metrics.length" in scoring_modules()  # so an edit to it is not hidden by the cache
run = xstyle.rescore("run")
run.add(lambda text, to, history: " ".join([text] * 3), name="thrice")
xstyle.export("run", metrics="length_ratio", only="twice,thrice")
assert "length_ratio" in xstyle.report.tables.leaderboard(run.results())  # the report's table
options = {"preset": "smoke", "settings": %r, "metrics": ["length_ratio"]}
print(xstyle.score(lambda text, to, history: text, "planted-en", **options))
"""
SMALL = {"data.planted_posts": 600, "eval.personal_cases": 2, "eval.resamples": 20}


def test_the_manuals_tables_list_every_metric_and_no_other():
    tables = re.findall(r"^\| Metric \|.*?\n\n", PAGE.read_text("utf-8"), re.MULTILINE | re.DOTALL)
    cells = [line.split("|")[1] for table in tables for line in table.strip().splitlines()]
    listed = re.findall(r"`(\w+)`", " ".join(cells))
    assert not (new := set(METRICS) - set(listed)), f"add {new} to a table of docs/metrics.md"
    assert sorted(listed) == sorted(METRICS)


@pytest.mark.slow
def test_one_file_and_one_row_add_a_metric_everywhere(tmp_path, without_workers):
    folder = tmp_path / "run"
    run = xstyle.open_run(folder, corpus="planted-en", preset="smoke", only=[], settings=SMALL)
    run.add(lambda text, to, history: f"{text} {text}", name="twice")

    package = tmp_path / "xstyle"
    shutil.copytree(Path(xstyle.__file__).parent, package)
    (package / "metrics" / "length.py").write_text(NEW_FILE)
    table = package / "metrics" / "catalogue.py"
    source = table.read_text("utf-8").replace("METRICS = {", f"METRICS = {{{NEW_ROW}")
    table.write_text(source, "utf-8")
    done = subprocess.run(
        [sys.executable, "-X", "utf8", "-c", USE_IT % SMALL],
        cwd=tmp_path,
        env=os.environ | {"PYTHONPATH": str(tmp_path)},
        capture_output=True,
        encoding="utf-8",
    )
    assert done.returncode == 0, done.stderr
    assert re.search(r"length_ratio +1\.000 +\[1\.000, 1\.000\]", done.stdout)
    rows = json.loads((folder / "results.json").read_text("utf-8"))["rows"]
    for system, ratio in (("twice", 2), ("thrice", 3)):  # one rescored, and one new
        key = (system, "length_ratio", "all")
        (row,) = (row for row in rows if (row["system"], row["metric"], row["direction"]) == key)
        assert (row["low"], row["value"], row["high"]) == (ratio,) * 3
        assert re.fullmatch(r"length_ratio\|rev:1\|.*\|unit:tokens", row["signature"])
        lines = (folder / "cases" / f"{system}.jsonl").read_text("utf-8").splitlines()
        stored = {each.metric: each.per_case() for each in read_cases(map(json.loads, lines))}
        assert stored["length_ratio"].tolist() == [ratio] * row["n"]
    assert "length" in (folder / "export" / "scores.tex").read_text("utf-8")


@pytest.mark.parametrize("result", [None, [1.0] * 60, Measure.mean([1.0])])
def test_a_function_that_returns_the_wrong_thing_is_named(reviews, good, monkeypatch, result):
    monkeypatch.setattr(overlap, "stock", lambda rewrites: result)
    with pytest.raises(TypeError, match=r"overlap:stock must return .* each of the 60 cases"):
        reviews.score(good, system="x", metrics=["stock"])


def test_a_ratio_of_sums_is_stored_with_its_denominators(reviews, good, monkeypatch):
    counts = np.array([[1.0, 1.0], [0.0, 9.0]] * 30)
    monkeypatch.setattr(overlap, "stock", lambda rewrites: Measure(counts, ""))
    evaluator = Evaluator(reviews.dataset, reviews.settings)
    assert evaluator.score(good, system="x", metrics=["stock"])[0].value == 0.1
    assert [each.value for each in read_cases(evaluator.case_records("x", None))] == [0.1]
