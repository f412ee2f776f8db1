"""A run under `--against`: its verdict is red from the start, until a comparison says otherwise."""

from collections.abc import Collection, Iterator
from contextlib import contextmanager, suppress
from dataclasses import replace

from xstyle.errors import InputError, RunError, Stopped, TrainingError
from xstyle.runs.comparison import Record, broken, check_data, judge
from xstyle.runs.differences import differences
from xstyle.runs.folder import REPORT, RunFolder
from xstyle.runs.provenance import now
from xstyle.runs.report import write_report
from xstyle.runs.run import Run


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
