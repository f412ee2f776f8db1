"""A run under `--against`: its verdict is red from the start, until a comparison says otherwise."""

from collections.abc import Collection, Iterator
from contextlib import contextmanager, suppress
from dataclasses import replace
from pathlib import Path

from xstyle.errors import InputError, RunError, Stopped, TrainingError
from xstyle.runs.comparison import broken, check_data, judge
from xstyle.runs.differences import differences
from xstyle.runs.folder import MANIFEST, REPORT, RunFolder
from xstyle.runs.provenance import now
from xstyle.runs.record import Record
from xstyle.runs.report import write_report
from xstyle.runs.run import Run
from xstyle.runs.verdict import RED, Verdict, has_verdict


@contextmanager
def red_if_refused(path: Path) -> Iterator[None]:
    """Cover what comes before `watching`, so that the last night's verdict cannot stay green."""
    folder = RunFolder(path)
    _turn_red(folder, broken("started", "the run has not started"))
    try:
        yield
    except BaseException as error:
        if not any(note.startswith(RED) for note in getattr(error, "__notes__", ())):
            verdict = broken("started", _cause(error, folder))
            error.add_note(verdict.line)
            if _turn_red(folder, verdict) and isinstance(error, Exception):
                with suppress(Exception):
                    write_report(Run(folder))
        raise


def _turn_red(folder: RunFolder, verdict: Verdict) -> bool:
    """Where there is a verdict, and no other command is at work on the next."""
    with suppress(InputError, OSError):
        if has_verdict(folder.path):
            with folder.alone():
                verdict.write(folder.path)
                if (folder.path / MANIFEST).exists():
                    (folder.path / REPORT).unlink(missing_ok=True)
                return True
    return False


@contextmanager
def watching(
    folder: RunFolder, reference: Record, only: Collection[str] | None, seeds: Collection[int]
) -> Iterator[None]:
    """Judge the work done inside. If it raises, the red line is added to the error as a note."""
    unfinished = replace(
        broken("finished", "the run has not finished"),
        differences=differences(reference.manifest, folder.manifest),
        started=now(),
    )
    unfinished.write(folder.path)
    (folder.path / REPORT).unlink(missing_ok=True)
    has_begun = False
    try:
        check_data(reference, folder.manifest)
        has_begun = True
        yield
        judge(reference, Record.read(folder.path), only, seeds).write(folder.path)
    except BaseException as error:
        checks = broken("finished", _cause(error, folder)).checks
        models = folder.manifest.get("models", {}) if has_begun else {}
        verdict = replace(unfinished, checks=checks, models=models)
        error.add_note(verdict.line)
        with suppress(Exception):  # as on a full disk, where the first error is the one to tell
            verdict.write(folder.path)
            if isinstance(error, Exception):
                write_report(Run(folder))
        raise
    write_report(Run(folder))


def _cause(error: BaseException, folder: RunFolder) -> str:
    if isinstance(error, KeyboardInterrupt):
        return "the run was interrupted"
    if isinstance(error, InputError | RunError | Stopped | TrainingError):
        return str(error).replace(str(folder.path.absolute()), "<run>")
    return f"the run crashed: {getattr(error, 'strerror', None) or type(error).__name__}"
