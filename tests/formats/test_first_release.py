"""What the first release wrote. If one of these fails, mend the code, never the fixture."""

import json
import shutil
from pathlib import Path

import pandas as pd
import pytest

import xstyle
from tests.stored_runs import STORED
from xstyle.corpus.dataset import Dataset
from xstyle.corpus.examples import Request
from xstyle.corpus.sources import load_corpus
from xstyle.report.review import read_sheets
from xstyle.report.tables import leaderboard

pytestmark = pytest.mark.usefixtures("without_workers", "no_figures")


def records_in(path):
    return [json.loads(line) for line in path.read_bytes().splitlines()]


def test_the_run_opens_without_its_corpus_or_cache():
    run = xstyle.open_run(STORED)
    assert (run.preset, set(run.systems)) == ("smoke", {"persona", "mssrnet"})
    assert run.settings.model.width == run.manifest["settings"]["model.width"]
    assert set(run.results().query("system == 'copy' and metric == 'unchanged'")["value"]) == {1}
    assert all(len(table("mssrnet")) for table in (run.outputs, run.curves, run.snapshots))
    assert run.verdict.is_green and xstyle.compare(STORED, STORED).is_green


@pytest.mark.slow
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


@pytest.mark.slow
@pytest.mark.usefixtures("no_report")
def test_the_run_can_be_packed_when_its_posts_can_no_longer_be_generated(tmp_path):
    manifest = shutil.copytree(STORED, tmp_path / "run") / "manifest.json"
    document = json.loads(manifest.read_bytes())
    document["data"] |= {"checksum": "of an older generator", "cache_key": "gone"}
    manifest.write_text(json.dumps(document))
    shutil.unpack_archive(xstyle.pack(manifest.parent, tmp_path / "run.zip"), tmp_path / "out")
    assert xstyle.open_run(tmp_path / "out" / "run").systems == ["persona", "mssrnet"]
    with pytest.raises(xstyle.InputError, match="not in this machine's cache"):
        xstyle.pack(manifest.parent, tmp_path / "run.zip", posts=True)


@pytest.mark.parametrize("language", ["en", "zh"])
def test_a_written_corpus_reads_back_whole(language):
    path = STORED.with_name("format-1-corpora") / f"{language}.jsonl"
    rows, corpus = records_in(path), load_corpus(path)
    assert sorted((p.user, p.style, p.time, p.text) for p in corpus.posts) == sorted(
        (row["user"], row["platform"], pd.Timestamp(row["time"]).timestamp(), row["text"])
        for row in rows
    )
    assert len(corpus.cross_posts) == len({row["crosspost"] for row in rows if "crosspost" in row})
    assert corpus.generated and corpus.cross_posts


@pytest.mark.parametrize("language", ["en", "zh"])
def test_a_prepared_corpus_opens_whole(language):
    folder = STORED.with_name("format-1-corpora") / language
    dataset, header = Dataset.load(folder), json.loads((folder / "dataset.json").read_bytes())
    for split in ("train", "dev", "test"):
        assert [
            [p.id, p.text, " ".join(p.tokens), p.style, p.user, p.start, p.end]
            for p in getattr(dataset, split)
        ] == [record[:7] for record in records_in(folder / f"{split}.jsonl")]
    assert (dataset.fingerprint, list(dataset.styles)) == (header["fingerprint"], header["styles"])
    assert list(map(list, dataset.pairs)) == header["pairs"] != []
    assert len(dataset.cases("test")) == len(dataset.test)


def test_filled_rating_sheets_give_the_means_that_they_gave():
    """The ratings were drawn at random, and are nobody's opinion."""
    folder = STORED.with_name("format-1-ratings")
    found = read_sheets(STORED, sorted(folder.glob("*.csv")))
    for name, rows in json.loads((folder / "summary.json").read_bytes()).items():
        expected = pd.DataFrame(rows)
        pd.testing.assert_frame_equal(getattr(found, name)[expected.columns], expected)


@pytest.mark.slow
@pytest.mark.usefixtures("no_report")
def test_a_first_release_run_regenerates_its_corpus_and_is_rescored(tmp_path):
    before = xstyle.open_run(STORED)
    assert before.dataset.fingerprint == before.manifest["data"]["checksum"]
    after = xstyle.rescore(shutil.copytree(STORED, tmp_path / "run"))
    old, new = (leaderboard(run.results(), ["self_bleu", "unchanged"]) for run in (before, after))
    assert new.loc[old.index].to_numpy() == pytest.approx(old.to_numpy())
    assert "joint" in set(after.results().query("system == 'persona'")["metric"])
    assert not any("today's copy" in notice for notice in after.notices)


@pytest.mark.slow
@pytest.mark.usefixtures("no_report")
@pytest.mark.parametrize("is_packed", [False, True])
def test_a_first_release_run_takes_a_system_despite_removed_settings(tmp_path, capsys, is_packed):
    folder = Path(shutil.copytree(STORED, tmp_path / "run"))
    stored = {"aids.copy_gate": False, "aids.realism": 1.0, "train.steps": 1, "train.warm_steps": 2}
    manifest = json.loads((folder / "manifest.json").read_bytes())
    manifest["identity"]["overrides"] = stored
    manifest["settings"] |= stored
    (folder / "manifest.json").write_text(json.dumps(manifest))
    if is_packed:
        shutil.copytree(STORED.with_name("format-1-kit") / "kit", folder / "kit")
    run = xstyle.open_run(folder)
    added = run.model(run.add("style-transformer"))
    assert (added.settings.train.steps, added.settings.aids.pointer) == (1, False)
    assert "removed settings: aids.realism." in "".join(capsys.readouterr())
    assert list(run.outputs("style-transformer")["source"]) == [p.text for p in run.dataset.test]
    assert run.outputs("persona").equals(xstyle.open_run(STORED).outputs("persona"))
    assert run.manifest["identity"]["overrides"] == stored
