import os
import random
import signal
import socket
import subprocess
import sys
import time
from contextlib import suppress

import psutil
import pytest

import xstyle
from xstyle.cache import SCOPE_VARIABLE, cache_scope, cached_files, fresh_cache
from xstyle.errors import InputError, RunError, Stopped
from xstyle.runs.workers import Workers

pytestmark = pytest.mark.usefixtures("no_figures")


def is_alive(process):
    with suppress(psutil.NoSuchProcess):
        return process.is_running() and process.status() != psutil.STATUS_ZOMBIE
    return False


def wait_until(condition):
    for _ in range(12000):
        if condition():
            return
        time.sleep(0.05)
    pytest.fail("waited in vain")


@pytest.mark.slow
def test_a_killed_worker_is_reported():
    with pytest.raises(RunError, match="--jobs 1"):
        Workers(1).run(os._exit, {"job": 9}, lambda *_: "")


@pytest.mark.slow
def test_max_time_stops_the_work():
    with pytest.raises(Stopped, match="1 of 1 jobs left"):
        Workers(1, deadline=time.monotonic()).run(time.sleep, {"job": 600}, lambda *_: "")


@pytest.mark.slow
@pytest.mark.usefixtures("no_report")
@pytest.mark.skipif(sys.platform == "win32", reason="sends POSIX signals")
def test_an_interrupted_run_resumes_to_the_same_numbers(finished, posts, tmp_path, monkeypatch):
    cache, out = tmp_path / "cache", tmp_path / "run"
    monkeypatch.setenv("XSTYLE_CACHE", str(cache))
    line = [sys.executable, "-m", "xstyle", "train", "persona", "--preset", "smoke", "--jobs", "1"]
    line += ["--corpus", posts, "--out", out]
    rng = random.Random(0)
    for number, status, stage in [(signal.SIGTERM, 143, "scores"), (signal.SIGKILL, -9, "model")]:
        with subprocess.Popen(line) as process:
            wait_until(lambda: (cache / "stages" / stage).exists() or process.poll())  # noqa: B023
            time.sleep(rng.random() / 4)
            children = psutil.Process(process.pid).children(recursive=True)
            process.send_signal(number)
        assert process.returncode == status
        wait_until(lambda: not any(map(is_alive, children)))  # noqa: B023
        assert xstyle.open_run(out).manifest["status"] in ("stopped", "running")
    xstyle.train("persona", posts, "smoke", out=out, jobs=2)
    for name in ("results.json", "outputs/persona.jsonl", "models/persona/weights.safetensors"):
        assert (out / name).read_bytes() == (finished.path / name).read_bytes()


def test_a_worker_keeps_nothing_from_one_fresh_run_for_the_next(tmp_path, monkeypatch):
    def on_worker(value):
        scope = os.environ[SCOPE_VARIABLE]
        with monkeypatch.context() as patch:
            patch.setenv("XSTYLE_CACHE", str(tmp_path / "worker"))
            with cache_scope(scope):
                return cached_files("model", "key", lambda: {"weights": value})["weights"]

    monkeypatch.setenv("XSTYLE_CACHE", str(tmp_path / "client"))
    for night in (b"1", b"2"):
        with fresh_cache(tmp_path):
            assert on_worker(night) == on_worker(b"again") == night
    assert len(list((tmp_path / "worker" / "stages").iterdir())) == 1


@pytest.mark.slow
def test_an_absent_scheduler_is_bad_input(monkeypatch):
    pytest.importorskip("distributed")
    monkeypatch.setattr("xstyle.runs.workers._SECONDS_TO_CONNECT", 0.2)
    with socket.socket() as deaf:
        deaf.bind(("127.0.0.1", 0))
        workers = Workers(cluster=f"tcp://127.0.0.1:{deaf.getsockname()[1]}")
        with pytest.raises(InputError, match="dask scheduler"):
            workers.run(abs, {"job": 1}, lambda *_: "")
