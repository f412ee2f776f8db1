"""Where jobs run: in processes that end with their parent, or on a Dask cluster.

A cluster's workers need this version of xstyle, but no shared disk.
"""

import gc
import os
import signal
import tempfile
import threading
import time
import warnings
from collections.abc import Callable, Iterator, Mapping
from concurrent.futures import FIRST_COMPLETED, CancelledError, Future, wait
from contextlib import contextmanager, redirect_stderr, redirect_stdout, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any, TypeVar

import loky
import psutil
from tqdm import tqdm

from xstyle.cache import SCOPE_VARIABLE, cache_scope, in_use
from xstyle.errors import InputError, RunError, Stopped, TrainingError, needs_extra
from xstyle.runs.provenance import source_digest
from xstyle.terminal import Progress, say

# Importing torch makes many objects and no garbage. Looking less often saves a process a second.
GC_THRESHOLD = 50_000
_MEMORY_PER_JOB = 1500 << 20
_SECONDS_TO_CONNECT = 10

_Job = TypeVar("_Job")
_Result = TypeVar("_Result")


@dataclass(frozen=True)
class Workers:
    """How many jobs run at once, where, and until when."""

    jobs: int | None = None  # by default, as many as cores and free memory allow
    cluster: str | None = None  # the address of a Dask scheduler
    deadline: float | None = None  # on the clock of `time.monotonic`

    def __post_init__(self) -> None:
        if self.jobs is not None and self.jobs < 1:
            raise InputError(f"--jobs {self.jobs}: give 1 or more")

    def _size(self, threads: int) -> int:
        by_memory = psutil.virtual_memory().available // _MEMORY_PER_JOB
        return self.jobs or max(1, min(loky.cpu_count() // threads, by_memory))

    def run(
        self,
        function: Callable[[_Job], _Result],
        jobs: Mapping[str, _Job],
        finish: Callable[[_Job, _Result], str],
        threads: int = 1,
    ) -> None:
        """Call `function` on each job in a worker, and show the progress under the job's label.

        `finish` gets each result in this process, and returns a few words to print about it.
        """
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
                # Finished work is stored before a failure ends the command.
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
            with _dask_submitter(self.cluster) as submit:
                yield lambda function, job, _: submit(function, job)
            return
        # loky replaces a worker that has grown, which suits us: it gives the memory back.
        warnings.filterwarnings("ignore", "A worker (was restarted|stopped)", module="loky")
        pool = loky.ProcessPoolExecutor(
            min(count, self._size(threads)),
            initializer=_start_worker,
            initargs=(os.getpid(),),
            env=_environment(threads),
        )
        try:
            yield lambda function, job, label: pool.submit(
                _run_with_log, function, job, progress.logs[label]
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
    # glibc otherwise returns each large tensor's memory to the system, which is slow to get back.
    tuning = {"MALLOC_MMAP_THRESHOLD_": str(256 << 20), "MALLOC_TRIM_THRESHOLD_": str(256 << 20)}
    libraries = ("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS")
    return {
        **{name: os.environ.get(name, value) for name, value in tuning.items()},
        **dict.fromkeys(libraries, str(threads)),
    }


def _run_with_log(function: Callable[[_Job], _Result], job: _Job, log: Path) -> _Result:
    with (
        log.open("w", encoding="utf-8", errors="replace", newline="", buffering=1) as file,
        redirect_stdout(file),
        redirect_stderr(file),
    ):
        return function(job)


def _start_worker(parent: int) -> None:
    gc.set_threshold(GC_THRESHOLD)
    signal.signal(signal.SIGINT, lambda *_: None)  # Ctrl-C is the parent's to act on
    tqdm.set_lock(threading.RLock())  # its default, a system semaphore, would outlive a kill
    threading.Thread(target=_exit_with_parent, args=(parent,), daemon=True).start()


def _exit_with_parent(parent: int) -> None:
    """End this worker and its notebook kernels when the parent ends, even by SIGKILL."""
    with suppress(psutil.NoSuchProcess):
        process = psutil.Process(parent)
        while process.is_running() and process.status() != psutil.STATUS_ZOMBIE:
            time.sleep(0.5)
    for kernel in psutil.Process().children(recursive=True):
        with suppress(psutil.NoSuchProcess):
            kernel.kill()
    os._exit(1)


@contextmanager
def _dask_submitter(address: str) -> Iterator[Callable[[Callable[[Any], Any], Any], Future[Any]]]:
    """Yield a way to submit jobs. Dask's scheduler retries those of a worker that it loses."""
    try:
        from distributed import Client, KilledWorker
    except ImportError:
        raise needs_extra("--cluster", "distributed", "cluster") from None
    try:
        client = Client(address, timeout=_SECONDS_TO_CONNECT, set_as_default=False)
    except (OSError, ValueError):
        raise InputError(
            f"no Dask scheduler answers at {address}: start one with `dask scheduler`, "
            "and give the address that it prints"
        ) from None
    with client, warnings.catch_warnings():
        # A job carries its corpus, so that it survives the loss of any worker.
        warnings.filterwarnings("ignore", "Sending large graph")
        if not client.nthreads():
            say(f"Waiting for a worker: start one with `dask worker {address} --nthreads 1`")
        executor = client.get_executor(pure=False)
        facts = source_digest(), os.environ.get(SCOPE_VARIABLE, "")
        try:
            yield lambda function, job: executor.submit(_run_on_dask, function, job, *facts)
        except KilledWorker as error:
            raise RunError(
                "several Dask workers died on one experiment, most likely for lack of "
                "memory: give them more, and repeat the command"
            ) from error
        except CancelledError as error:
            raise RunError(
                f"the Dask scheduler at {address} dropped the work: start it again, and repeat "
                "the command"
            ) from error
        finally:
            executor.shutdown(wait=False)


def _run_on_dask(function: Callable[[Any], Any], job: Any, digest: str, scope: str) -> Any:
    from distributed import get_worker

    if source_digest() != digest:
        raise InputError("a Dask worker has other xstyle code: install this version and restart it")
    if get_worker().state.nthreads > 1:
        raise InputError(
            "a Dask worker has several threads, which would share torch's random state: "
            "start workers with --nthreads 1"
        )
    with in_use(), cache_scope(scope):
        return function(job)
