import subprocess
import sys
import traceback
from pathlib import Path

import pytest
import torch
from threadpoolctl import threadpool_info, threadpool_limits

import xstyle
from tests.stored_runs import FIXTURES
from xstyle.cache import stage_folder
from xstyle.files import write_atomically
from xstyle.runs.experiments import GuardedModel, run_experiment
from xstyle.runs.plan import Plan
from xstyle.runs.workers import Workers
from xstyle.systems.table import SYSTEMS

pytestmark = pytest.mark.usefixtures("without_workers")
PLUMBING = ("runs/workers.py", "cache.py")


@pytest.mark.parametrize(("own", "asked"), [(2, 1), (1, 2)])
def test_an_experiment_sets_its_threads_whatever_its_worker_has(posts, monkeypatch, own, asked):
    """Threads change the order of sums, and so the word vectors that a model starts from."""

    def threads(*_):
        return {pool["num_threads"] for pool in threadpool_info()}

    experiment = Plan(posts, "smoke", overrides={"threads": asked}).experiment("copy", None)
    monkeypatch.setattr("xstyle.runs.experiments._Stages.outcome", threads)
    with threadpool_limits(own):
        assert run_experiment(experiment) == {asked}


@pytest.mark.slow
def test_only_our_own_systems_are_scored_behind_the_guard():
    assert {name for name, row in SYSTEMS.items() if row.is_guarded} == {"persona+", "mssrnet+"}
    run = xstyle.open_run(FIXTURES / "format-1")
    model, cases = run.model("mssrnet"), run.dataset.cases("test")[:10]
    requests = [case.request for case in cases]
    scored = [answer.text for answer in GuardedModel(model).rewrite(requests)]
    assert scored == [model.transfer(*request, shorten=True) for request in requests]


@pytest.mark.slow
def test_a_live_run_keeps_a_checkpoint_that_waits_its_turn(tmp_path, posts, monkeypatch):
    def clean_meanwhile(*_):
        subprocess.run([sys.executable, "-c", clean], check=True)
        raise KeyboardInterrupt

    clean = "from xstyle.cache import free_cache; free_cache()"
    monkeypatch.setenv("XSTYLE_CACHE", str(tmp_path / "cache"))
    monkeypatch.setattr(Workers, "run", clean_meanwhile)
    key = Plan(posts, "smoke").experiment("persona", 0).keys("cpu").model
    for name in (key, "abandoned"):
        write_atomically(stage_folder("checkpoints") / name, b"weights")
    with pytest.raises(KeyboardInterrupt):
        xstyle.train("persona", posts, "smoke", out=tmp_path / "run")
    assert [path.read_bytes() for path in stage_folder("checkpoints").glob(key)] == [b"weights"]
    assert not (stage_folder("checkpoints") / "abandoned").exists()
    assert xstyle.open_run(tmp_path / "run").dataset.styles == ("blog", "chat")


@pytest.mark.slow
def test_a_reader_opens_four_files_from_train_to_a_loss(posts, tmp_path):
    """Besides them, the stack may hold only the worker pool and the cache."""
    package, stack = Path(xstyle.__file__).parent, []

    def stop_in_a_loss(*_):
        paths = (Path(frame.filename) for frame in traceback.extract_stack())
        files = [p.relative_to(package).as_posix() for p in paths if p.is_relative_to(package)]
        if torch.is_grad_enabled() and {"training/loop.py", "papers/persona.py"} <= {*files}:
            stack.extend(files[: files.index("papers/persona.py") + 1])
            raise KeyboardInterrupt

    with (
        torch.nn.modules.module.register_module_forward_pre_hook(stop_in_a_loss),
        pytest.raises(KeyboardInterrupt),
    ):
        xstyle.train("persona", posts, "smoke", out=tmp_path, seeds=77)  # a seed not in the cache
    assert [name for name in dict.fromkeys(stack) if name not in PLUMBING] == [
        "workflows/pipeline.py",
        "runs/experiments.py",
        "training/loop.py",
        "papers/persona.py",
    ], stack
