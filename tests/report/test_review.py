import html
import json
import re
import shutil
import subprocess

import pytest

import xstyle
from xstyle.errors import InputError
from xstyle.report.tables import reference_folder
from xstyle.runs.folder import RunFolder

AWKWARD = "</script><img src=x onerror=\"document.title='ran'\"> <!-- &amp; 微博"


def content(path):
    page = path.read_text(encoding="utf-8")
    return json.loads(re.search('type="application/json">(.*?)</script>', page, re.DOTALL)[1])


def side(rewrite, which):
    return "".join(part if isinstance(part, str) else part[which] for part in rewrite["parts"])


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
