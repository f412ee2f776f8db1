"""The numbered notebooks, executed by papermill under checks that papermill does not make."""

import hashlib
import json
import logging
import os
import re
import sys
import tempfile
import time
from collections.abc import Iterable
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import nbformat
import papermill
from ipykernel.kernelspec import get_kernel_dict
from jupyter_client.kernelspec import KernelSpec
from jupyter_client.manager import AsyncKernelManager
from nbclient.exceptions import CellTimeoutError, DeadKernelError

from xstyle.cache import cache_root
from xstyle.course.display import CHECKED
from xstyle.errors import RunError
from xstyle.files import is_as_written, set_aside, write_files
from xstyle.runs.folder import RESULTS, RunFolder
from xstyle.runs.plan import Plan
from xstyle.runs.provenance import source_digest
from xstyle.runs.run import ADDRESS_VARIABLE, CHAIN_VARIABLE, MARKER
from xstyle.runs.workers import Workers
from xstyle.systems.table import SYSTEMS
from xstyle.terminal import duration
from xstyle.workflows.notebooks import (
    PROOF,
    code_cells,
    notebook_bytes,
    notebook_folder,
    read_notebook,
    with_solutions,
    without_outputs,
)

PARAMETERS = ("corpus", "preset", "run_dir", "seeds", "only", "settings")
_KERNEL = "python3"


@dataclass(frozen=True)
class NotebookJob:
    source: Path
    target: Path
    parameters: dict[str, Any]
    cell_seconds: int
    key: str
    solutions: bool = False
    address: str = ""  # of a prompted model's server; a parameter would be stored


def chain_notebooks(folder: Path | None = None, whole_course: bool = False) -> list[Path]:
    """The numbered notebooks in order, each checked to take the chain's parameters."""
    folder = folder or notebook_folder()
    notebooks = sorted(folder.glob("[0-9][0-9]_*.ipynb"))
    if whole_course:
        notebooks[-1:-1] = folder.glob("playground.ipynb")
    for notebook in notebooks:
        code = "\n".join(cell.source for cell in code_cells(read_notebook(notebook), "parameters"))
        assigned = re.findall(r"^(\w+)\s*[:=]", code, re.MULTILINE)
        if missing := [name for name in PARAMETERS if name not in assigned]:
            raise RunError(
                f"{notebook.name} does not take {', '.join(missing)}: "
                "set them in a cell tagged `parameters`"
            )
    return notebooks


def run_chain(
    notebooks: list[Path],
    folder: RunFolder,
    plan: Plan,
    workers: Workers,
    cell_seconds: int,
    again: bool = False,
    solutions: bool = False,
) -> None:
    """Execute the notebooks whose code or results changed: side by side, but the last one last."""
    # No path is passed, so that none is stored. A notebook finds the posts through the run.
    parameters = {
        "corpus": plan.dataset.name if plan.dataset.generated else None,
        "preset": plan.preset,
        "run_dir": "..",
        "seeds": plan.seeds,
        "only": [name for name in plan.systems if name in SYSTEMS],
        "settings": plan.overrides,
    }
    results = (folder.path / RESULTS).read_bytes()
    inputs = json.dumps([parameters, source_digest()]).encode() + results
    stored = {} if again else folder.manifest["notebooks"]
    done, jobs = {}, []
    for source in notebooks:
        key = hashlib.sha256(inputs + _to_execute(source, solutions)).hexdigest()[:24]
        target = folder.path.absolute() / "notebooks" / source.name
        if stored.get(source.stem, {}).get("key") == key and target.exists():
            done[source.stem] = stored[source.stem]
        else:
            if target.is_file() and not is_as_written(target):  # it may hold a student's answers
                set_aside(target)
            target.unlink(missing_ok=True)
            job = NotebookJob(source.absolute(), target, parameters, cell_seconds, key, solutions)
            jobs.append(replace(job, address=plan.address))
    folder.update(notebooks=done)

    def finish(job: NotebookJob, seconds: float) -> str:
        done[job.source.stem] = {"key": job.key, "seconds": round(seconds, 1)}
        folder.update(notebooks=dict(sorted(done.items())))
        return duration(seconds)

    local = replace(workers, cluster=None)
    for batch in (jobs[:-1], jobs[-1:]):
        labelled = {job.source.stem: job for job in batch}
        local.run(execute_notebook, labelled, finish, plan.settings().threads)


def _to_execute(source: Path, solutions: bool) -> bytes:
    notebook = without_outputs(read_notebook(source))
    return notebook_bytes(with_solutions(notebook) if solutions else notebook)


class _OwnKernel(AsyncKernelManager):
    """Starts this very Python, whichever kernels the user has registered."""

    @property
    def kernel_spec(self) -> KernelSpec:
        options = [
            "--InteractiveShell.system_raise_on_error=True",  # a failing `!command` fails its cell
            "--IPKernelApp.log_level=CRITICAL",  # or the interrupt that ends it is at times logged
        ]
        return KernelSpec(**get_kernel_dict(options), env={CHAIN_VARIABLE: "1"})


def execute_notebook(job: NotebookJob) -> float:
    """Run one notebook and return its seconds. However it ends, it is kept as far as it got."""
    logging.getLogger("papermill").setLevel(logging.CRITICAL)
    job.target.parent.mkdir(exist_ok=True)
    os.environ[ADDRESS_VARIABLE] = job.address  # the kernel inherits it
    start, fault = time.monotonic(), None
    with tempfile.TemporaryDirectory(prefix="xstyle-") as scratch:
        # papermill reads braces in a path as placeholders, so it works on a copy.
        draft = Path(scratch, job.source.name)
        draft.write_bytes(_to_execute(job.source, job.solutions))
        try:
            papermill.execute_notebook(
                draft,
                draft,
                job.parameters,
                kernel_name=_KERNEL,
                language="python",
                kernel_manager_class=_OwnKernel,
                cwd=job.target.parent,
                progress_bar=False,
                request_save_on_cell_execute=True,
                start_timeout=180,
                execution_timeout=job.cell_seconds,
            )
        except papermill.PapermillExecutionError as error:
            fault = f"{error.ename}: {' '.join(str(error.evalue).split())}"
        except CellTimeoutError:
            fault = f"no answer in {job.cell_seconds} s (--cell-timeout allows more)"
        except DeadKernelError:
            fault = "the kernel died, perhaps for lack of memory"
        notebook = read_notebook(draft)
    _keep(notebook, job.target)
    cells = code_cells(notebook)
    for cell in code_cells(notebook, PROOF) if fault is None else ():
        if not _is_marked(cell, CHECKED, "right"):
            place = f"cell In [{cell.execution_count}]"
            raise RunError(f"{job.source.name}, {place}: a solution fails. See {job.target}")
    if fault is None and not _is_marked(cells[-1], MARKER, job.source.stem):
        fault = f'it ended without reaching run.complete("{job.source.stem}") in its last cell'
    if fault:
        raise RunError(f"{job.source.name}, {_last_started(cells)}: {fault}. See {job.target}")
    return time.monotonic() - start


def _is_marked(cell: Any, mark: str, value: str) -> bool:
    return any(output.get("metadata", {}).get(mark) == value for output in cell.outputs)


def _last_started(cells: list[Any]) -> str:
    started = [cell for cell in cells if cell.metadata.get("papermill", {}).get("start_time")]
    if not started:
        return "before its first cell"
    return f"cell In [{len(started)}] ({started[-1].source.strip().splitlines()[0][:60]})"


def _keep(notebook: Any, target: Path) -> None:
    """Store a notebook without this machine's paths, which warnings and tracebacks spell out."""
    places = {
        Path.home(): "~",
        Path(tempfile.gettempdir()): "<temp>",
        Path(sys.base_prefix): "<python>",
        Path(__file__).parents[2]: "<xstyle>",
        Path(sys.prefix): "<environment>",
        cache_root(): "<cache>",
        target.parents[1]: "<run>",
    }
    names = {str(path): name for path, name in places.items() if path != path.parent}
    pattern = _path_pattern(names)

    def hide(value: Any) -> Any:
        if isinstance(value, str):
            return pattern.sub(lambda match: match[1] + names[match[2]], value)
        if isinstance(value, dict):
            return {key: hide(inner) for key, inner in value.items()}
        return list(map(hide, value)) if isinstance(value, list) else value

    notebook.metadata.get("papermill", {}).update(input_path=target.name, output_path=target.name)
    for cell in notebook.cells:
        if cell.cell_type == "code":
            cell.outputs = nbformat.from_dict(hide(cell.outputs))
    write_files({target: notebook_bytes(notebook)}, force=True)


def _path_pattern(paths: Iterable[str]) -> re.Pattern[str]:
    """Match a path where one can begin, and so never inside a link or an image's base64."""
    longest_first = "|".join(map(re.escape, sorted(paths, key=len, reverse=True)))
    return re.compile(rf"(^|[^\w/+]|\x1b\[[\d;]*m)({longest_first})(?![\w-])")
