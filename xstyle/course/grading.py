"""The graded assignments, on nbgrader: the students' version, and the marks for what they return.

A source is an nbgrader notebook in `assignments/`, with its solutions and hidden tests. Grading
runs the student's own cells, then the source's tests, in a new kernel. So whatever a student does
to a test cell is ignored, and a notebook that lost its cell metadata is still graded.
"""

import copy
import re
import tempfile
import time
from collections.abc import Sequence
from pathlib import Path
from typing import Any, NamedTuple

import nbformat
import pandas as pd
from nbclient.exceptions import DeadKernelError
from nbformat import NotebookNode
from nbgrader import preprocessors
from nbgrader.utils import is_grade, is_locked, is_solution

from xstyle.course.leaderboard import Files, read_export
from xstyle.errors import InputError, unknown_name
from xstyle.terminal import say
from xstyle.workflows.notebooks import (
    code_cells,
    notebook_bytes,
    notebook_folder,
    own_kernel,
    read_notebook,
    with_repository,
    without_outputs,
)

_RELEASE = (  # the steps of `nbgrader generate_assignment` that need no database
    preprocessors.LockCells,
    preprocessors.ClearSolutions,
    preprocessors.ClearHiddenTests,
    preprocessors.ClearMarkScheme,
    preprocessors.ComputeChecksums,
)
# The package holds solutions, so it cannot be imported. Endless printing must not fill the memory.
_PREAMBLE = """\
import os, sys
sys.modules["xstyle"] = None
sys.stdout = sys.stderr = open(os.devnull, "w", encoding="utf-8")"""
_UNANSWERED = "raise NotImplementedError"
_TIMEOUTS = 5  # a whole notebook may take as long as this many cells that hang
_LONGEST_NOTE = 200  # characters


class Marks(NamedTuple):
    points: dict[str, float]  # by test
    notes: list[str]


def assignment_sources(folder: Path | None = None) -> list[Path]:
    folder = folder or notebook_folder().parent / "assignments"
    if not (sources := sorted(folder.glob("*.ipynb"))):
        raise InputError(
            f"{folder} holds no assignments, which come with xstyle's source and are never "
            "installed: name that source's folder `assignments` with --source"
        )
    return sources


def find_assignment(name: str, folder: Path | None = None) -> Path:
    """By its file's name, such as `1_attention`, or by either half of that."""
    sources = assignment_sources(folder)
    for path in sources:
        if name in (path.name, path.stem, *path.stem.split("_", 1)):
            return path
    raise unknown_name("assignment", name, [path.stem for path in sources])


def is_project(source: Path) -> bool:
    """Whether students hand in a file of outputs for it, and not the notebook."""
    return bool(read_notebook(source).metadata.get("xstyle_project"))


def student_files(folder: Path | None = None) -> Files:
    """Each assignment by its file's name, without its solutions, hidden tests and outputs."""
    files = {}
    for path in assignment_sources(folder):
        notebook = with_repository(without_outputs(read_notebook(path)))
        try:
            for step in _RELEASE:
                notebook, _ = step().preprocess(notebook, {})
        except RuntimeError as error:
            raise InputError(f"{path}: {error}") from None
        files[path.name] = notebook_bytes(notebook)
    return files


def grade(source: Path, place: Path, timeout: int) -> pd.DataFrame:
    """A row for each student: their marks in all and for each test, and why any were lost."""
    original, rows = read_notebook(source), []
    tests = {_cell_id(cell): cell.metadata.nbgrader.points for cell in _tests(original)}
    most = sum(tests.values())
    for student, read in read_export(place, ".ipynb").items():
        try:
            submitted, choice = _choose(read(), original)
            points, notes = mark(cells_to_run(original, submitted), timeout)
            notes = choice + notes
        except InputError as error:
            points, notes = dict.fromkeys(tests, 0), [str(error)]
        say(f"{student}: {sum(points.values()):g} of {most:g}")
        rows.append((student, sum(points.values()), most, *points.values(), " | ".join(notes)))
    return pd.DataFrame(rows, columns=["student", "marks", "out of", *tests, "notes"])


def cells_to_run(source: NotebookNode, submitted: NotebookNode) -> list[NotebookNode]:
    """The source's given code, the student's cells, and the source's tests.

    The given code runs again before the tests, in case the student has reused one of its names.
    """
    given = [cell for cell in code_cells(source) if is_locked(cell) and not is_grade(cell)]
    theirs = {_cell_id(cell) for cell in [*given, *_tests(source)]}
    own = [
        nbformat.v4.new_code_cell(cell.source)
        for cell in code_cells(submitted)
        if _cell_id(cell) not in theirs
    ]
    return [copy.deepcopy(cell) for cell in [*given, *own, *given, *_tests(source)]]


def mark(cells: Sequence[NotebookNode], timeout: int) -> Marks:
    """Run cells in a new kernel and an empty folder. A test earns its points if it ends well."""
    notebook = nbformat.v4.new_notebook()
    notebook.cells = [nbformat.v4.new_code_cell(_PREAMBLE), *cells]
    execute, notes = _Execute(timeout), []
    with tempfile.TemporaryDirectory(prefix="xstyle-", ignore_cleanup_errors=True) as scratch:
        try:
            execute.preprocess(notebook, {"metadata": {"path": scratch}})
        except DeadKernelError:
            notes.append("the kernel died, so the remaining tests did not run")
        except TimeoutError:
            notes.append("it hangs, so the remaining tests did not run")
        except Exception as error:  # a student's code can break the kernel's messages in any way
            notes.append(f"grading broke off with {type(error).__name__}")
    points = {}
    for place, cell in enumerate(notebook.cells):
        fault = execute.faults.get(place)
        if is_grade(cell):
            points[_cell_id(cell)] = cell.metadata.nbgrader.points if fault == "" else 0
        if fault:
            where = _cell_id(cell) or f"the cell `{cell.source.strip().splitlines()[0][:40]}`"
            notes.append(f"{where}: {fault}")
    return Marks(points, notes)


class _Execute(preprocessors.Execute):
    """Records how each cell ended. One that killed the kernel has no error among its outputs."""

    def __init__(self, seconds: int) -> None:
        super().__init__(
            timeout=seconds,
            kernel_name="python3",
            kernel_manager_class=own_kernel(OMP_NUM_THREADS="1"),
            extra_arguments=["--HistoryManager.enabled=False"],
            shutdown_kernel="immediate",
        )
        self.log.disabled = True
        self.faults: dict[int, str] = {}  # by a cell's place: "" if it ran to its end
        self._deadline: float | None = None  # set once the kernel is up

    def on_cell_executed(self, cell_index: int, execute_reply: Any, **_: Any) -> None:
        reply = execute_reply["content"]
        self.faults[cell_index] = "" if reply["status"] == "ok" else self._explain(reply)
        self._deadline = self._deadline or time.monotonic() + _TIMEOUTS * self.timeout
        if time.monotonic() > self._deadline:
            raise TimeoutError

    def _explain(self, reply: dict[str, Any]) -> str:
        kind, message = reply.get("ename", "an error"), str(reply.get("evalue", ""))
        if kind == "CellTimeoutError":
            return f"no answer in {self.timeout} s"
        if kind == "NotImplementedError":
            return "not answered"
        if kind == "ModuleNotFoundError" and "xstyle" in message:
            return "it imports xstyle, which is not allowed"
        message = re.sub(r"[^\S ]|[\x00-\x1f\ud800-\udfff]", " ", message)[:_LONGEST_NOTE]
        return message if kind == "AssertionError" and message else f"{kind} {message}".strip()


def _choose(files: Files, source: NotebookNode) -> tuple[NotebookNode, list[str]]:
    """The notebook to grade, and a note if there were several: the most answered of its kind."""
    notebooks = {name: found for name, data in files.items() if (found := _parse(data))}
    if not notebooks:
        raise InputError(f"not a notebook: {', '.join(files)}" if files else "no .ipynb file")
    answers = "\n".join(cell.source for cell in source.cells if is_solution(cell))
    wanted = re.findall(r"^(?:def|class) \w+", answers, re.MULTILINE)

    def progress(name: str) -> tuple[int, int]:
        code = "\n".join(cell.source for cell in notebooks[name].cells)
        return sum(definition in code for definition in wanted), -code.count(_UNANSWERED)

    best = max(notebooks, key=progress)
    if wanted and not progress(best)[0]:
        raise InputError(f"{best} is not this assignment")
    return notebooks[best], [f"of {len(files)} notebooks, {best} was graded"] * (len(files) > 1)


def _parse(data: bytes) -> NotebookNode | None:
    """A notebook's code and nbgrader's ids. Nothing else of a student's file is trusted."""
    try:
        cells = [
            nbformat.v4.new_code_cell(
                cell.source.encode(errors="replace").decode(),
                metadata={"nbgrader": {"grade_id": _cell_id(cell)}},
            )
            for cell in code_cells(nbformat.reader.reads(data.decode("utf-8-sig")))
        ]
    except (ValueError, TypeError, AttributeError, RecursionError, nbformat.ValidationError):
        return None
    return nbformat.v4.new_notebook(cells=cells)


def _tests(source: NotebookNode) -> list[NotebookNode]:
    return [cell for cell in code_cells(source) if is_grade(cell) and not is_solution(cell)]


def _cell_id(cell: NotebookNode) -> str:
    return str(cell.metadata.get("nbgrader", {}).get("grade_id", ""))
