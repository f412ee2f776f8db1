"""The course's notebooks: executing them in order, copying them, and opening them in JupyterLab.

papermill executes each one. This module adds the checks that papermill lacks: the kernel is this
Python, a failing `!command` fails its cell, and the last cell must call `run.complete`.
Wherever notebooks are copied, the manual goes with them, so that their links open.
"""

import copy
import hashlib
import json
import logging
import os
import posixpath
import re
import subprocess
import sys
import tempfile
import time
import zipfile
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any
from urllib.parse import quote

import nbformat
from nbformat import NotebookNode

from xstyle.cache import cache_root
from xstyle.errors import InputError, RunError
from xstyle.files import encode, is_as_written, set_aside, write_atomically, write_files, write_json
from xstyle.runs.folder import KIT, MANIFEST, RESULTS, RunFolder
from xstyle.runs.plan import Plan, is_notebook_folder
from xstyle.runs.provenance import Manifest, source_digest
from xstyle.runs.run import ADDRESS_VARIABLE, CHAIN_VARIABLE, CHECKED, MARKER
from xstyle.runs.workers import GC_THRESHOLD, Workers
from xstyle.systems.table import SYSTEMS
from xstyle.terminal import duration, say

REPOSITORY_VARIABLE = "XSTYLE_REPOSITORY"  # the git address from which Colab installs the course
PARAMETERS = ("corpus", "preset", "run_dir", "seeds", "only", "settings")
RAN = "xstyle_ran"  # in a cell's metadata: a checksum of the code that gave its outputs
PROOF = "solution-proof"  # the tag of a solution's last cell, whose check must pass
REAL_POSTS = "real-posts"  # the tag of a cell whose outputs no stored or shared notebook holds
_KERNEL_OPTIONS = [
    "--InteractiveShell.system_raise_on_error=True",  # a failing `!command` fails its cell
    "--IPKernelApp.log_level=CRITICAL",  # or the interrupt that ends it is at times logged
    f"--IPKernelApp.exec_lines=__import__('gc').set_threshold({GC_THRESHOLD})",
]
_FIRST = "00_start_here.ipynb"
_LAST = "10_results.ipynb"  # it shows the method that an earlier notebook's exercise adds
_PACKAGE = Path(__file__).resolve().parents[1]
_INSTALLED = _PACKAGE / "notebooks"
_ABOVE = re.compile(r"(?<=\]\()\.\./([^)#\s]+)")  # a Markdown link into the folder above
# Or a link to the manual would open its source in the editor.
_LAB_SETTINGS = {
    "@jupyterlab/docmanager-extension:plugin": {"defaultViewers": {"markdown": "Markdown Preview"}}
}
_SOLUTION = re.compile(r"<summary>Solution</summary>(.*?)</details>", re.DOTALL)
_CODE = re.compile(r"^```python\n(.*?)\n```$", re.DOTALL | re.MULTILINE)


@dataclass(frozen=True)
class NotebookJob:
    """One notebook to execute from `source` into `target`. `key` tells when it is out of date."""

    source: Path
    target: Path
    parameters: dict[str, Any]
    cell_seconds: int
    key: str
    solutions: bool = False
    address: str = ""  # of a prompted model's server; a parameter would be stored


def notebook_folder() -> Path:
    """A wheel carries the notebooks inside the package, and a checkout beside it."""
    return _INSTALLED if _INSTALLED.is_dir() else _PACKAGE.parent / "notebooks"


def chain_notebooks(folder: Path | None = None, whole_course: bool = False) -> list[Path]:
    """The numbered notebooks in the order of execution, each checked to take the parameters."""
    folder = folder or notebook_folder()
    notebooks = sorted(folder.glob("[0-9][0-9]_*.ipynb"))
    notebooks.sort(key=lambda notebook: notebook.name == _LAST)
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
    download: bool = False,
) -> None:
    """Execute the notebooks whose code or results changed: side by side, but the last one last."""
    # No path is passed, so that none is stored. A notebook finds the posts through the run.
    parameters: dict[str, Any] = {
        "corpus": plan.dataset.name if plan.dataset.generated else None,
        "preset": plan.preset,
        "run_dir": "..",
        "seeds": plan.seeds,
        "only": [name for name in plan.systems if name in SYSTEMS],
        "settings": plan.overrides,
    }
    if download:  # a user's own notebooks need not take it
        parameters["download"] = True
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


def execute_notebook(job: NotebookJob) -> float:
    """Run one notebook and return its seconds. However it ends, it is kept as far as it got."""
    job.target.parent.mkdir(exist_ok=True)
    os.environ[ADDRESS_VARIABLE] = job.address  # the kernel inherits it
    start = time.monotonic()
    with tempfile.TemporaryDirectory(prefix="xstyle-") as scratch:
        # papermill reads braces in a path as placeholders, so it works on a copy.
        draft = Path(scratch, job.source.name)
        draft.write_bytes(_to_execute(job.source, job.solutions))
        fault = _run_papermill(draft, job)
        notebook = read_notebook(draft)
    _store_executed(notebook, job.target)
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


def course_folder(place: Path | None = None, corpus: str | None = None) -> Path:
    """Prepare the folder for `xstyle lab`: a packed run's notebooks, or copies of xstyle's."""
    if place and (place.suffix == ".zip" or (place / KIT).is_dir()):
        if corpus:
            raise InputError("a packed run brings its own corpus: leave out --corpus")
        run = place if place.is_dir() else unpack(place)
        _add_missing(run, manual_files())  # an earlier release packed none
        return run / "notebooks"
    if corpus:
        from xstyle.corpus.sources import corpus_name, source_fingerprint

        source_fingerprint(corpus)  # refuses what is no corpus
        place = place or Path(f"notebooks-{corpus_name(corpus)}")
        corpus = str(Path(corpus).absolute()) if Path(corpus).exists() else corpus
    folder = place or (Path("notebooks") if _INSTALLED.is_dir() else notebook_folder())
    if corpus or folder.resolve() != notebook_folder():
        copy_notebooks(folder, corpus)
    return folder


def copy_notebooks(folder: Path, corpus: str | None = None) -> None:
    """Add the notebooks that a folder lacks. Those it has may hold a student's work, and stay.

    The manual goes inside the folder, as the one above it is the user's, unless that is a run.
    """
    if folder.is_file():
        raise InputError(f"{folder} is a file: give a folder to keep the notebooks in")
    if corpus and (first := folder / _FIRST).is_file():
        cells = code_cells(read_notebook(first), "parameters")
        if not any(f"corpus = {corpus!r}" in cell.source.replace('"', "'") for cell in cells):
            raise InputError(f"the notebooks in {folder} are set to another corpus: name a new DIR")
    above = folder.resolve().parent
    is_in_run = (above / MANIFEST).is_file() and folder.resolve().name == "notebooks"
    for path in notebook_folder().glob("*.ipynb"):
        if not (folder / path.name).exists():
            notebook = with_repository(read_notebook(path))
            for cell in notebook.cells:
                if cell.cell_type == "markdown" and not is_in_run:
                    cell.source = cell.source.replace("](../docs/", "](docs/")
            if corpus:  # the stored outputs are of another
                notebook = with_parameters(without_outputs(notebook), {"corpus": corpus})
            write_atomically(folder / path.name, notebook_bytes(notebook))
    if is_in_run:
        _add_missing(above, manual_files())
    else:
        _add_missing(folder, manual_files(notebooks="."))


def manual_files(notebooks: str = "notebooks") -> dict[str, bytes]:
    """The manual by path, as `docs/NAME`. Its links to notebooks lead to the folder `notebooks`.

    Any other file that it links to, such as a model's source, is copied into `docs/files`.
    """
    home, files = notebook_folder().parent, {}

    def relink(link: re.Match[str]) -> str:
        folder, _, name = link[1].partition("/")
        if folder == "notebooks":
            return posixpath.normpath(f"../{notebooks}/{name}")
        source = _PACKAGE / name if folder == "xstyle" else home / link[1]
        if not source.is_file():
            return link[0]
        data = source.read_bytes()
        files[f"docs/files/{link[1]}"] = data.replace(b"](docs/", b"](../")  # as in the changelog
        return f"files/{link[1]}"

    for path in sorted((home / "docs").glob("*.md")):
        files[f"docs/{path.name}"] = encode(_ABOVE.sub(relink, path.read_text(encoding="utf-8")))
    for path in sorted((home / "docs").glob("figures/*.*")):
        files[f"docs/figures/{path.name}"] = path.read_bytes()
    return files


def lab_root(folder: Path) -> Path:
    """The folder that JupyterLab must serve for these notebooks to reach their run's files."""
    folder = folder.resolve()
    return folder.parent if is_notebook_folder(folder) else folder


def unpack(archive: Path) -> Path:
    """Unpack a run into the working folder. One that is there may hold work, and stays."""
    try:
        with zipfile.ZipFile(archive) as packed:
            name = _run_name(packed)
            folder, manifest = Path(name), json.loads(packed.read(f"{name}/{MANIFEST}"))
            if not any(entry.startswith(f"{name}/{KIT}/") for entry in packed.namelist()):
                raise InputError(f"{archive} lacks its posts: ask for one packed --with-posts")
            if not folder.exists():
                with tempfile.TemporaryDirectory(prefix=".xstyle-", dir=".") as scratch:
                    packed.extractall(scratch)
                    Path(scratch, name).rename(folder)
            elif (kept := _manifest(folder)).get("identity") != manifest["identity"]:
                raise InputError(f"{folder} exists and is not the run in {archive}: rename it")
            elif _current_keys(manifest) - _current_keys(kept):
                say(f"{archive} holds results that {folder} lacks: rename that folder to get them.")
    except InputError:
        raise
    except FileNotFoundError:
        raise InputError(f"{archive} does not exist: check its path") from None
    except (zipfile.BadZipFile, ValueError, KeyError):
        raise InputError(
            f"{archive} is not a whole packed run: fetch it again, or make it with `xstyle pack`"
        ) from None
    return folder


def open_lab(folder: Path, options: Sequence[str] = ()) -> int:
    """Run JupyterLab in this environment until it is shut down, and return its exit status."""
    root = lab_root(folder)
    first = quote((folder.resolve() / _FIRST).relative_to(root).as_posix())
    settings = cache_root().absolute() / "lab"
    write_json(settings / "overrides.json", _LAB_SETTINGS)
    flags = [f"--LabApp.default_url=/lab/tree/{first}", f"--LabApp.app_settings_dir={settings}"]
    command = [sys.executable, "-m", "jupyterlab", *flags, *options]
    environment = {**os.environ, "JUPYTER_PREFER_ENV_PATH": "1"}  # our kernel before the user's
    with subprocess.Popen(command, cwd=root, env=environment) as lab:
        while True:
            try:
                return lab.wait()
            except KeyboardInterrupt as interrupt:
                if interrupt.args:  # not Ctrl-C, which reaches JupyterLab too and makes it ask
                    lab.terminate()
                    raise


def read_notebook(path: Path) -> NotebookNode:
    return nbformat.reads(path.read_text(encoding="utf-8"), as_version=4)


def notebook_bytes(notebook: NotebookNode) -> bytes:
    return encode(nbformat.writes(notebook) + "\n")


def code_cells(notebook: NotebookNode, tag: str | None = None) -> list[NotebookNode]:
    cells = [cell for cell in notebook.cells if cell.cell_type == "code" and cell.source.strip()]
    return [cell for cell in cells if tag is None or tag in cell.metadata.get("tags", ())]


def checksum(cell: NotebookNode) -> str:
    return hashlib.sha256(encode(cell.source)).hexdigest()[:12]


def without_outputs(notebook: NotebookNode) -> NotebookNode:
    blank = copy.deepcopy(notebook)
    for cell in code_cells(blank):
        cell.update(outputs=[], execution_count=None)
        cell.metadata.pop(RAN, None)
    return blank


def with_outputs(notebook: NotebookNode, executed: NotebookNode) -> NotebookNode:
    """Take each cell's outputs from the same code in `executed`, and none of its timings."""
    filled = without_outputs(notebook)
    ran = {(cell.get("id"), cell.source): cell for cell in code_cells(executed)}
    for count, cell in enumerate(code_cells(filled), 1):
        twin = ran.get((cell.get("id"), cell.source))
        if twin and twin.execution_count:
            outputs = [] if REAL_POSTS in cell.metadata.get("tags", ()) else twin.outputs
            cell.update(outputs=copy.deepcopy(outputs), execution_count=count)
            cell.metadata[RAN] = checksum(cell)
            for output in cell.outputs:
                if "execution_count" in output:
                    output.execution_count = count
    return filled


def with_solutions(notebook: NotebookNode) -> NotebookNode:
    """Follow each hidden solution with its code. The unanswered cells stay, and must run too."""
    solved = copy.deepcopy(notebook)
    cells, solved.cells = solved.cells, []
    for cell in cells:
        solved.cells.append(cell)
        hidden = _SOLUTION.findall(cell.source) if cell.cell_type == "markdown" else []
        for blocks in map(_CODE.findall, hidden):
            for number, code in enumerate(blocks, 1):
                tags = [PROOF] if number == len(blocks) else []
                name = f"solution-{len(solved.cells)}"
                solved.cells.append(
                    nbformat.v4.new_code_cell(code, id=name, metadata={"tags": tags})
                )
    return solved


def with_parameters(
    notebook: NotebookNode, values: Mapping[str, Any], tag: str = "parameters"
) -> NotebookNode:
    """A copy whose cell with this tag assigns these values."""
    changed = copy.deepcopy(notebook)
    for cell in code_cells(changed, tag):
        lines = cell.source.splitlines()
        for place, line in enumerate(lines):
            if (name := line.partition(" = ")[0]) in values:
                lines[place] = f"{name} = {values[name]!r}"
        cell.source = "\n".join(lines)
    return changed


def with_repository(notebook: NotebookNode) -> NotebookNode:
    """A notebook whose first cell installs from the lecturer's repository, if one is set."""
    address = os.environ.get(REPOSITORY_VARIABLE, "").strip()
    return with_parameters(notebook, {"repository": address}, "colab") if address else notebook


def own_kernel(**environment: str) -> type:
    """A kernel manager that starts this very Python, whichever kernels the user has registered."""
    from ipykernel.kernelspec import get_kernel_dict
    from jupyter_client.kernelspec import KernelSpec
    from jupyter_client.manager import AsyncKernelManager

    class OwnKernel(AsyncKernelManager):
        @property
        def kernel_spec(self) -> KernelSpec:
            return KernelSpec(**get_kernel_dict(_KERNEL_OPTIONS), env=environment)

    return OwnKernel


def _add_missing(folder: Path, files: Mapping[str, bytes]) -> None:
    for name, data in files.items():
        if not (folder / name).exists():
            write_atomically(folder / name, data)


def _to_execute(source: Path, solutions: bool) -> bytes:
    notebook = without_outputs(read_notebook(source))
    return notebook_bytes(with_solutions(notebook) if solutions else notebook)


def _run_papermill(path: Path, job: NotebookJob) -> str | None:
    """Execute a notebook in place. Returns why it stopped early, if it did."""
    import papermill  # only a worker needs these, and they are slow to import
    from nbclient.exceptions import CellTimeoutError, DeadKernelError

    logging.getLogger("papermill").setLevel(logging.CRITICAL)
    try:
        papermill.execute_notebook(
            path,
            path,
            job.parameters,
            kernel_name="python3",
            language="python",
            kernel_manager_class=own_kernel(**{CHAIN_VARIABLE: "1"}),
            cwd=job.target.parent,
            progress_bar=False,
            request_save_on_cell_execute=True,
            start_timeout=180,
            execution_timeout=job.cell_seconds,
        )
    except papermill.PapermillExecutionError as error:
        return f"{error.ename}: {' '.join(str(error.evalue).split())}"
    except CellTimeoutError:
        return f"no answer in {job.cell_seconds} s (--cell-timeout allows more)"
    except DeadKernelError:
        return "the kernel died, perhaps for lack of memory"
    return None


def _is_marked(cell: Any, mark: str, value: str) -> bool:
    return any(output.get("metadata", {}).get(mark) == value for output in cell.outputs)


def _last_started(cells: list[Any]) -> str:
    started = [cell for cell in cells if cell.metadata.get("papermill", {}).get("start_time")]
    if not started:
        return "before its first cell"
    return f"cell In [{len(started)}] ({started[-1].source.strip().splitlines()[0][:60]})"


def _store_executed(notebook: Any, target: Path) -> None:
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


def _run_name(packed: zipfile.ZipFile) -> str:
    paths = (entry.split("/") for entry in packed.namelist())
    (name,) = (path[0] for path in paths if path[1:] == [MANIFEST] and path[0].strip("."))
    if Path(name).name != name:
        raise ValueError(name)
    return name


def _manifest(folder: Path) -> Manifest:
    try:
        return dict(json.loads((folder / MANIFEST).read_bytes()))
    except (OSError, ValueError, TypeError):
        return {}


def _current_keys(manifest: Manifest) -> set[str]:
    return {entry["key"] for entry in manifest.get("experiments", ()) if not entry["stale"]}
