"""A run that the first release wrote. If one of these fails, mend the code, never the fixture."""

import json
import shutil
from pathlib import Path

import pytest

import xstyle
from xstyle.corpus.examples import Request

STORED = Path(__file__).parents[1] / "fixtures" / "format-1"


def test_the_run_opens_without_its_corpus_or_cache():
    run = xstyle.open_run(STORED)
    assert (run.preset, set(run.systems)) == ("smoke", {"persona", "mssrnet"})
    assert run.settings.model.width == run.manifest["settings"]["model.width"]
    assert set(run.results().query("system == 'copy' and metric == 'unchanged'")["value"]) == {1}
    assert all(len(table("mssrnet")) for table in (run.outputs, run.curves, run.snapshots))
    assert run.verdict.is_green and xstyle.compare(STORED, STORED).is_green


def test_the_run_can_be_shared(tmp_path):
    shutil.unpack_archive(xstyle.pack(STORED, tmp_path / "run.zip"), tmp_path)
    assert "GREEN" in (tmp_path / STORED.name / "report.html").read_text(encoding="utf-8")


@pytest.mark.parametrize("system", ["persona", "mssrnet"])
def test_its_models_give_the_probabilities_that_they_gave(system):
    model = xstyle.load_model(STORED / "models" / system)
    cases = json.loads((STORED.parent / "format-1-likelihoods.json").read_bytes())[system]
    requests = [Request(case["text"], case["to"], tuple(case["history"])) for case in cases]
    found = model.log_likelihood(requests, [case["output"] for case in cases])
    assert found == pytest.approx([case["log_likelihood"] for case in cases], abs=0.01)
    assert all(model.transfer(*request) for request in requests)


def test_a_packed_runs_posts_open(tmp_path):
    """The kit is cut down to ten generated posts, and has no judges."""
    folder = shutil.copytree(STORED, tmp_path / "run")
    shutil.copytree(STORED.with_name("format-1-kit") / "kit", folder / "kit")
    dataset = xstyle.open_run(folder).dataset
    assert [len(split) for split in (dataset.train, dataset.dev, dataset.test)] == [6, 2, 2]
    assert all(case.references for case in dataset.cases("test"))
    assert all(post.tokens == tuple(dataset.tokeniser(post.text)) for post in dataset.train)


def test_the_run_can_be_packed_when_its_posts_can_no_longer_be_generated(tmp_path):
    manifest = shutil.copytree(STORED, tmp_path / "run") / "manifest.json"
    document = json.loads(manifest.read_bytes())
    document["data"] |= {"checksum": "of an older generator", "cache_key": "gone"}
    manifest.write_text(json.dumps(document))
    shutil.unpack_archive(xstyle.pack(manifest.parent, tmp_path / "run.zip"), tmp_path / "out")
    assert xstyle.open_run(tmp_path / "out" / "run").systems == ["persona", "mssrnet"]
    with pytest.raises(xstyle.InputError, match="not in this machine's cache"):
        xstyle.pack(manifest.parent, tmp_path / "run.zip", posts=True)
