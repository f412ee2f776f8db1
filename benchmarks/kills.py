"""Whether a `smoke` run that is killed, or that loses a Dask worker, ends with the same numbers.

Run `python benchmarks/kills.py WORK signals|cluster [FLAG...]` on Linux or macOS. WORK is a scratch
folder, and the flags go to `xstyle run`. It exits 1 if a file differs or a process is left behind.
"""

import json
import os
import random
import shutil
import signal
import subprocess
import sys
import time
from collections.abc import Callable
from contextlib import ExitStack, suppress
from pathlib import Path

import psutil

KILLS = 20
LONGEST_LIFE = 15  # CPU-seconds, so that a busy machine gets as far between kills as an idle one
SIGNALS = (signal.SIGKILL, signal.SIGTERM, signal.SIGKILL, signal.SIGINT)
COMPARED = ("results.json", "outputs/*", "curves/*", "snapshots/*", "models/*/*")


def start(folder: Path, *words: object) -> subprocess.Popen:
    """A process with a folder and a cache of its own, as on another machine."""
    folder.mkdir(parents=True, exist_ok=True)
    with (folder / "log").open("ab") as log:
        return subprocess.Popen(
            [sys.executable, "-m", *map(str, words)],
            cwd=folder,
            env={**os.environ, "XSTYLE_CACHE": str(folder / "cache")},
            stdout=log,
            stderr=log,
            start_new_session=True,
            # A shell's background jobs ignore Ctrl-C, and would pass that on.
            preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
        )


def start_run(folder: Path, flags: list[str]) -> subprocess.Popen:
    return start(folder, "xstyle", "run", "--preset", "smoke", "--out", "run", *flags)


def files(folder: Path) -> dict[Path, bytes]:
    paths = (path for pattern in COMPARED for path in (folder / "run").glob(pattern))
    return {path.relative_to(folder): path.read_bytes() for path in paths}


def wait_until(condition: Callable[[], object], seconds: float, complaint: str) -> None:
    deadline = time.monotonic() + seconds
    while not condition():
        if time.monotonic() > deadline:
            sys.exit(complaint)
        time.sleep(0.1)


def is_alive(process: psutil.Process) -> bool:
    with suppress(psutil.NoSuchProcess):
        return process.is_running() and process.status() != psutil.STATUS_ZOMBIE
    return False


def kill_after(process: subprocess.Popen, life: float, number: signal.Signals) -> bool:
    """Signal a run once it has used `life` CPU-seconds. False if it ended first."""
    used: dict[psutil.Process, float] = {}
    root = psutil.Process(process.pid)
    while sum(used.values()) < life:
        time.sleep(0.2)
        if process.poll() is not None:
            return False
        with suppress(psutil.NoSuchProcess):
            used |= {p: sum(p.cpu_times()[:2]) for p in (root, *root.children(recursive=True))}
    # Ctrl-C reaches a terminal's whole group. The others hit the parent alone, which is harsher.
    (os.killpg if number == signal.SIGINT else os.kill)(process.pid, number)
    wait_until(lambda: process.poll() is not None, 120, f"the run outlived {number.name}")
    wait_until(lambda: not any(map(is_alive, used)), 60, f"{number.name} left a process behind")
    return process.returncode != 0


def progress(folder: Path) -> str:
    with suppress(FileNotFoundError):
        manifest = json.loads((folder / "run" / "manifest.json").read_bytes())
        return f"{len(manifest['experiments'])} experiments, {len(manifest['notebooks'])} notebooks"
    return "nothing"


def signals(work: Path, flags: list[str]) -> list[Path]:
    """Kill and resume a run until it ends, then begin another, until there were enough kills."""
    rng, kills, folders = random.Random(0), 0, []
    while kills < KILLS:
        folders.append(folder := work / f"killed-{len(folders)}")
        shutil.rmtree(folder, ignore_errors=True)
        while True:
            process, number = start_run(folder, flags), SIGNALS[kills % len(SIGNALS)]
            life = rng.uniform(0, LONGEST_LIFE)
            if kills == KILLS or not kill_after(process, life, number):
                break
            kills += 1
            ending = f"status {process.returncode}, stored {progress(folder)}"
            print(f"{kills}. {number.name} after {life:.1f} CPU-s: {ending}", flush=True)
            if process.returncode not in (-number, 128 + number):
                sys.exit(f"that is the wrong status: see {folder / 'log'}")
        if process.wait():
            sys.exit(f"the resumed run failed: see {folder / 'log'}")
    return folders


def cluster(work: Path, flags: list[str]) -> list[Path]:
    """A scheduler and two workers. The first worker seen training is killed."""
    shutil.rmtree(root := work / "cluster", ignore_errors=True)
    note = root / "scheduler.json"
    local = ["--host", "127.0.0.1", "--no-dashboard", "--dashboard-address", "127.0.0.1:0"]
    local += ["--scheduler-file", note]
    with ExitStack() as stack:

        def started(process: subprocess.Popen) -> subprocess.Popen:
            stack.enter_context(process)
            stack.callback(process.kill)
            return process

        started(start(root / "scheduler", "dask", "scheduler", "--port", 0, *local))
        wait_until(lambda: note.exists() and note.stat().st_size, 120, "no scheduler started")
        worker = ["dask", "worker", "--nthreads", 1, "--memory-limit", 0, "--no-nanny", *local]
        workers = {name: started(start(root / name, *worker)) for name in ("one", "two")}
        address = json.loads(note.read_bytes())["address"]
        run = started(start_run(root / "client", [*flags, "--fresh", "--cluster", address]))

        def training() -> list[str]:
            return [n for n in workers if any((root / n).glob("cache/stages/*/model/*.part"))]

        wait_until(lambda: training() or run.poll() is not None, 900, "no worker began to train")
        for name in training()[:1] or sys.exit(f"no training was seen: see {root}/client/log"):
            workers[name].kill()
            print(f"killed worker {name} in training, with {progress(root / 'client')} stored")
        if run.wait():
            sys.exit(f"the run failed: see {root}/client/log")
    return [root / "client"]


def main(work: Path, check: str, flags: list[str]) -> bool:
    if start_run(work / "uninterrupted", flags).wait():
        sys.exit(f"the uninterrupted run failed: see {work}/uninterrupted/log")
    wanted = files(work / "uninterrupted")
    found = {folder: files(folder) for folder in CHECKS[check](work, flags)}
    for folder, contents in found.items():
        differing = [
            str(name) for name in wanted | contents if wanted.get(name) != contents.get(name)
        ]
        print(f"{folder.name}: {len(differing)} of {len(wanted)} files differ", *differing)
    return all(contents == wanted for contents in found.values())


CHECKS = {"signals": signals, "cluster": cluster}

if __name__ == "__main__":
    if len(sys.argv) < 3 or sys.argv[2] not in CHECKS:
        sys.exit(__doc__)
    sys.exit(not main(Path(sys.argv[1]).resolve(), sys.argv[2], sys.argv[3:]))
