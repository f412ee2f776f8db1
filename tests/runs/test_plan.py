import pandas as pd
import pytest

from xstyle.runs.plan import Plan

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


def test_systems_that_need_authors_are_skipped_without_them(posts, command, tmp_path):
    anonymous = tmp_path / "anonymous.csv"
    pd.read_csv(posts).drop(columns="user").to_csv(anonymous, index=False)
    plan = Plan(anonymous, "smoke", only="persona,style-transformer,copy")
    assert (plan.systems, plan.skipped) == (["style-transformer"], ["persona"])
    result = command("train", "persona", "--corpus", anonymous, "--out", tmp_path / "run")
    assert result.exit_code == 2
    assert "names no authors" in result.stderr
