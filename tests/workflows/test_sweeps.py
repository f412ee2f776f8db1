import json
import time
from concurrent.futures import ThreadPoolExecutor

import pandas as pd
import psutil
import pytest

import xstyle
from xstyle.errors import InputError, TrainingError
from xstyle.runs.folder import Outcome

STEPS = "train.warm_steps"


@pytest.fixture
def made_up(monkeypatch):
    """Scores by rule, with no training. More steps are better on dev, and worse on test."""
    asked = []

    def run_experiment(experiment):
        steps, split, seed = experiment.settings.train.warm_steps, experiment.split, experiment.seed
        asked.append((steps, seed, split))
        if steps == 99:
            raise TrainingError("the loss is not a number")
        value = (steps if split == "dev" else 50 - steps) / 100 + seed / 1000
        row = {"system": experiment.system, "seed": seed, "split": split, "direction": "all"}
        row |= {"value": value, "low": 0, "high": 1, "n": 9}
        how = f"{split}|{experiment.settings.eval.judge_steps}"
        rows = [row | {"metric": name, "signature": name + how} for name in ("joint", "stock")]
        return Outcome({"scores": rows, "cases": []}, None, {"notices": [], "seconds": {}})

    def in_turn(self, function, jobs, finish, threads):
        for job in jobs.values():
            finish(job, function(job))

    monkeypatch.setattr("xstyle.runs.workers.Workers.run", in_turn)
    monkeypatch.setattr("xstyle.workflows.sweeps.run_experiment", run_experiment)
    monkeypatch.setattr("xstyle.report.sweeps.figure_files", lambda draw: {})  # slow to draw
    return asked


@pytest.fixture
def sweep(posts, tmp_path):
    def call(grid, system="persona", **options):
        return xstyle.sweep(system, posts, "smoke", grid=grid, out=tmp_path / "sweep", **options)

    return call


def test_the_choice_is_made_on_dev_in_the_metrics_own_direction(made_up, sweep):
    found = sweep({STEPS: [10, "30", 20, 30]}, seeds=[0, 1])
    assert found.best == {"persona": {STEPS: 30}}
    assert found.run().settings.train.warm_steps == 30
    table = pd.read_csv(found.path / "results.csv").query("metric == 'joint'")
    assert len(table) == 3 * 2 * 2 and set(table[table["chosen"]][STEPS]) == {30}
    assert table.query("split == 'test'").groupby(STEPS)["value"].mean().idxmax() == 10
    assert sweep({STEPS: [30, 10]}, by="stock").best == {"persona": {STEPS: 10}}


def test_a_larger_sweep_computes_only_what_is_new(made_up, sweep):
    sweep({STEPS: [10]})
    made_up.clear()
    found = sweep({STEPS: [10, 20]}, seeds=[0, 1])
    assert {job[:2] for job in made_up} == {(20, 0), (10, 1), (20, 1)}
    (next(found.path.glob("points/*=20-*")) / "scores" / "persona.jsonl").write_text("{")
    made_up.clear()
    assert sweep({STEPS: [10, 20]}, seeds=[0, 1]).results().equals(found.results())
    assert {job[0] for job in made_up} == {20}


def test_a_grid_of_two_settings_and_two_systems_is_drawn_and_exported(made_up, sweep):
    found = sweep({"aids.noise": [0], STEPS: [10, 20]}, "persona,style-transformer")
    dev, test = found.plot().axes
    assert dev.get_xlabel() == STEPS
    assert list(dev.lines[0].get_ydata()) == [0.1, 0.2]
    assert list(test.lines[0].get_ydata()) == [0.4, 0.3]
    xstyle.export(found.path, only="persona")
    table = pd.read_csv(found.path / "export" / "transfer.csv", index_col=0)["joint"]
    label = f"persona, aids.noise=0.0, {STEPS}="
    assert table.to_dict() == {f"{label}10": 0.4, f"{label}20 (chosen)": 0.3}


def test_a_point_that_diverges_does_not_end_the_sweep(made_up, command, posts, tmp_path):
    flags = "--corpus", posts, "--preset", "smoke", "--out", tmp_path, "--vary", f"{STEPS}=99, 10,"
    result = command("sweep", "persona", *flags)
    assert result.exit_code == 1 and "the loss is not a number" in result.stderr
    assert [line.split()[:2] for line in result.stdout.splitlines()[1:3]] == [
        [f"{STEPS}=99", "failed"],
        [f"{STEPS}=10", "chosen"],
    ]


@pytest.mark.parametrize(
    ("grid", "by", "cause"),
    [
        ({"eval.judge_steps": [5, 6]}, "joint", "scores do not compare"),
        ({STEPS: [5]}, "uma", "has no uma on dev"),
    ],
)
def test_nothing_is_chosen_without_comparable_dev_scores(made_up, sweep, grid, by, cause):
    found = sweep(grid, by=by)
    assert found.best == {} and not found.results()["chosen"].any()
    with pytest.raises(InputError, match=cause):
        found.run()


@pytest.mark.parametrize(
    ("grid", "options", "cause"),
    [
        ({}, {}, "needs a setting"),
        ({STEPS: "10"}, {}, "no list of values"),
        ({"train.warm_step": [1]}, {}, "did you mean"),
        ({STEPS: [1, "many"]}, {}, "a whole number"),
        ({STEPS: range(999)}, {}, "999 points"),
        ({STEPS: [1]}, {"settings": {STEPS: 2}}, "both varied and fixed"),
        ({STEPS: [1]}, {"by": "uma_single"}, "neither"),
        ({STEPS: [1]}, {"system": "copy"}, "a system that has settings"),
    ],
)
def test_a_bad_sweep_is_refused_before_any_folder_is_made(sweep, tmp_path, grid, options, cause):
    with pytest.raises(InputError, match=cause):
        sweep(grid, **options)
    assert not (tmp_path / "sweep").exists()


def test_a_table_of_the_users_is_not_replaced(made_up, sweep):
    (table := sweep({STEPS: [10]}).path / "results.csv").write_text("my notes")
    with pytest.raises(InputError, match="--force"):
        sweep({STEPS: [20]})
    assert table.read_text() == "my notes" and len(made_up) == 2


@pytest.mark.slow
def test_training_on_dask_survives_a_killed_worker(finished, posts, tmp_path):
    """The cluster starts with an empty cache, so its rows owe nothing to the local run's."""
    distributed = pytest.importorskip("distributed")
    cache, steps = tmp_path / "cache", finished.settings.train.warm_steps
    with (
        distributed.LocalCluster(
            n_workers=1,
            threads_per_worker=1,
            host="127.0.0.1",
            dashboard_address="127.0.0.1:0",
            env={"XSTYLE_CACHE": str(cache)},
        ) as cluster,
        ThreadPoolExecutor(1) as thread,
    ):
        options = {
            "by": "accuracy",
            "out": tmp_path / "sweep",
            "cluster": cluster.scheduler_address,
        }
        grid = {STEPS: [steps]}
        running = thread.submit(xstyle.sweep, "persona", posts, "smoke", grid=grid, **options)
        while not (any(cache.glob("stages/model/*.part")) or running.done()):
            time.sleep(0.01)
        psutil.Process(killed := cluster.workers[0].pid).kill()
        found = running.result()
        assert cluster.workers[0].pid != killed
    (entry,) = found.run().manifest["experiments"]
    assert "model" in entry["seconds"], "the second worker must have done the training"
    rows = json.loads((found.run().path / "results.json").read_bytes())["rows"]
    local = json.loads((finished.path / "results.json").read_bytes())["rows"]
    assert [r for r in rows if r["split"] == "test"] == [
        r for r in local if r["system"] == "persona"
    ]
    on_dev = found.results().query("split == 'dev' and metric == 'accuracy'")
    assert on_dev["signature"].str.contains("data:dev-").all() and len(on_dev) == 3
    assert (found.path / "sweep.pdf").read_bytes().startswith(b"%PDF")


def test_a_sweep_of_prompts_stores_no_address(made_up, sweep):
    settings = {"prompted.model": "m"}
    grid = {
        "prompted.address": ["http://127.0.0.1:9/v1"],
        "prompted.prompt": ["a, {text}", "/{text}\n"],
    }
    found = sweep(grid, "prompted", settings=settings)
    assert set(found.results()["prompted.prompt"]) == {"a, {text}", "/{text}\n"}
    for path in (path for path in found.path.rglob("*") if path.is_file()):
        assert "127.0.0.1" not in f"{path} {path.read_text(encoding='utf-8')}"
