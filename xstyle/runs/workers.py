"""Where jobs run: spawned processes that end with their parent, or a Dask cluster."""

import os
import signal
import tempfile
import threading
import time
import warnings
from collections.abc import Callable, Iterator, Mapping
from concurrent.futures import FIRST_COMPLETED, Future, wait
from contextlib import contextmanager, redirect_stderr, redirect_stdout, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any, TypeVar

import loky
import psutil
from tqdm import tqdm

from xstyle.errors import InputError, RunError, Stopped, TrainingError
from xstyle.runs.progress import Progress

_MEMORY_PER_JOB = 1500 << 20
_Job = TypeVar("_Job")
_Result = TypeVar("_Result")


@dataclass(frozen=True)
class Workers:
    jobs: int | None = None  # by default, as many as cores and free memory allow
    cluster: str | None = None
    deadline: float | None = None  # on the clock of `time.monotonic`

    def __post_init__(self) -> None:
        if self.jobs is not None and self.jobs < 1:
            raise InputError(f"--jobs {self.jobs}: give 1 or more")

    def size(self, threads: int) -> int:
        by_memory = psutil.virtual_memory().available // _MEMORY_PER_JOB
        return self.jobs or max(1, min(loky.cpu_count() // threads, by_memory))

    def run(
        self,
        function: Callable[[_Job], _Result],
        jobs: Mapping[str, _Job],
        finish: Callable[[_Job, _Result], str],
        threads: int = 1,
    ) -> None:
        """Run labelled jobs. `finish` gets each result in this process, and sums it up in words."""
        if not jobs:
            return
        with (
            tempfile.TemporaryDirectory(prefix="xstyle-", ignore_cleanup_errors=True) as logs,
            Progress(list(jobs), Path(logs)) as progress,
            self._executor(len(jobs), threads, progress) as submit,
        ):
            waiting = {submit(function, job, label): label for label, job in jobs.items()}
            while waiting:
                done, _ = wait(waiting, timeout=0.5, return_when=FIRST_COMPLETED)
                progress.refresh()
                for future in sorted(done, key=lambda future: future.exception() is not None):
                    label = waiting.pop(future)
                    progress.finish(label, finish(jobs[label], _result(future, label)))
                if waiting and self.deadline is not None and time.monotonic() > self.deadline:
                    raise Stopped(
                        f"--max-time ran out with {len(waiting)} of {len(jobs)} jobs left: "
                        "the same command carries on"
                    )

    @contextmanager
    def _executor(
        self, count: int, threads: int, progress: Progress
    ) -> Iterator[Callable[[Callable[[Any], Any], Any, str], Future[Any]]]:
        if self.cluster:
            from xstyle.runs.cluster import connect

            with connect(self.cluster) as submit:
                yield lambda function, job, _: submit(function, job)
            return
        # loky replaces a worker that has grown, which suits us: it gives the memory back.
        warnings.filterwarnings("ignore", "A worker (was restarted|stopped)", module="loky")
        pool = loky.ProcessPoolExecutor(
            min(count, self.size(threads)),
            initializer=_start_worker,
            initargs=(os.getpid(),),
            env=_environment(threads),
        )
        try:
            yield lambda function, job, label: pool.submit(
                _logged, function, job, progress.logs[label]
            )
        finally:
            pool.shutdown(kill_workers=True)


def deadline(max_seconds: float | None) -> float | None:
    return None if max_seconds is None else time.monotonic() + max_seconds


def _result(future: Future[_Result], label: str) -> _Result:
    try:
        return future.result()
    except loky.BrokenProcessPool as error:
        raise RunError(
            "a worker was killed, most likely for lack of memory: the same command carries on, "
            "and --jobs 1 needs less"
        ) from error
    except TrainingError as error:
        raise TrainingError(f"{label}: {error}") from error


def _environment(threads: int) -> dict[str, str]:
    # glibc otherwise hands each large tensor back to the kernel, and pays to fault it in again.
    tuning = {"MALLOC_MMAP_THRESHOLD_": str(256 << 20), "MALLOC_TRIM_THRESHOLD_": str(256 << 20)}
    libraries = ("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS")
    return {
        **{name: os.environ.get(name, value) for name, value in tuning.items()},
        **dict.fromkeys(libraries, str(threads)),
    }


def _logged(function: Callable[[_Job], _Result], job: _Job, log: Path) -> _Result:
    with (
        log.open("w", encoding="utf-8", errors="replace", newline="", buffering=1) as file,
        redirect_stdout(file),
        redirect_stderr(file),
    ):
        return function(job)


def _start_worker(parent: int) -> None:
    signal.signal(signal.SIGINT, lambda *_: None)  # Ctrl-C is the parent's to act on
    tqdm.set_lock(threading.RLock())  # its default, a system semaphore, would outlive a kill
    threading.Thread(target=_exit_after, args=(parent,), daemon=True).start()


def _exit_after(parent: int) -> None:
    with suppress(psutil.NoSuchProcess):
        process = psutil.Process(parent)
        while process.is_running() and process.status() != psutil.STATUS_ZOMBIE:
            time.sleep(0.5)
    for kernel in psutil.Process().children(recursive=True):
        with suppress(psutil.NoSuchProcess):
            kernel.kill()
    os._exit(1)
