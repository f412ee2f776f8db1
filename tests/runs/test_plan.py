import pandas as pd
import pytest

from xstyle import cache
from xstyle.corpus.readers.exports import READER_MODULES
from xstyle.metrics.catalogue import METRICS
from xstyle.runs.plan import Plan, dataset_key
from xstyle.settings import DataSettings

pytestmark = pytest.mark.usefixtures("without_workers")


def test_a_change_recomputes_only_the_stages_after_it(posts):
    def keys(system="persona", seed=0, **overrides):
        return Plan(posts, "smoke", overrides=overrides).experiment(system, seed).keys("cpu")

    def kept(before, after):
        return [old == new for old, new in zip(before, after, strict=True)]

    assert kept(keys(), keys(**{"eval.resamples": 50})) == [True, True, False]
    assert kept(keys(), keys(**{"train.steps": 5})) == [False] * 3
    assert kept(keys(), keys(**{"data.seed": 1})) == [False] * 3
    assert kept(keys(), keys(seed=1)) == [False] * 3
    assert keys("copy", None) == keys("copy", None, **{"train.steps": 5})


@pytest.fixture
def edit(monkeypatch):
    """Give a module another checksum, as an edit of its code does."""
    read = cache._read_module

    def change(edited):
        def read_edited(name):
            digest, imports = read(name)
            return digest + "edited" * (name == edited), imports

        monkeypatch.setattr(cache, "_read_module", read_edited)

    return change


def test_editing_any_reader_reads_a_corpus_again(edit):
    before = dataset_key("a.csv", DataSettings(), "")
    readers = {f"xstyle.corpus.readers.{p.stem}" for p in cache._PACKAGE.glob("*/readers/[!_]*.py")}
    assert readers > {*READER_MODULES}
    for module in readers:
        edit(module)
        assert dataset_key("a.csv", DataSettings(), "") != before, module


@pytest.mark.slow
@pytest.mark.parametrize(
    ("modules", "system", "start_from", "kept"),
    [
        ({metric.module for metric in METRICS.values()}, "persona", None, 2),
        (["xstyle.systems.guard.terms"], "persona+", None, 1),
        (["xstyle.systems.guard.terms", "xstyle.report.page"], "persona", None, 3),
        (["xstyle.papers.persona", "xstyle.training.loop"], "persona", None, 0),
        (["xstyle.formats.editing"], "persona", None, 3),
        (["xstyle.formats.editing"], "persona", {"model.json": b"{}"}, 0),
    ],
)
def test_an_edit_recomputes_the_stages_that_import_it_even_by_name(
    edit, modules, system, start_from, kept
):
    experiment = Plan("planted-en", "smoke", only=[], start_from=start_from).experiment(system, 0)
    before = experiment.keys("cpu")
    for module in modules:
        edit(module)
        same = [old == new for old, new in zip(before, experiment.keys("cpu"), strict=True)]
        assert same == [True] * kept + [False] * (3 - kept), module


def test_systems_that_need_authors_are_skipped_without_them(posts, command, tmp_path):
    anonymous = tmp_path / "anonymous.csv"
    pd.read_csv(posts).drop(columns="user").to_csv(anonymous, index=False)
    plan = Plan(anonymous, "smoke", only="persona,style-transformer,copy")
    assert (plan.systems, plan.skipped) == (["style-transformer"], ["persona"])
    result = command("train", "persona", "--corpus", anonymous, "--out", tmp_path / "run")
    assert result.exit_code == 2
    assert "names no authors" in result.stderr
