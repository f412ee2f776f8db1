"""Versions of a notebook: without outputs, with a run's, with solutions, with other parameters.

What lets a class open a packed run without training: its posts, judges and notebooks.

The notebooks that come with xstyle: where they are, and opening them in JupyterLab.
"""

import copy
import hashlib
import json
import os
import re
import subprocess
import sys
import tempfile
import zipfile
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import nbformat
from nbformat import NotebookNode

from xstyle.errors import InputError
from xstyle.files import encode, write_atomically
from xstyle.runs.folder import KIT, MANIFEST, Manifest, kit_files
from xstyle.runs.run import Run
from xstyle.terminal import say

RAN = "xstyle_ran"  # in a cell's metadata: a checksum of the code that gave its outputs
PROOF = "solution-proof"  # the tag of a solution's last cell, whose check must pass
_SOLUTION = re.compile(r"<summary>Solution</summary>(.*?)</details>", re.DOTALL)
_CODE = re.compile(r"^```python\n(.*?)\n```$", re.DOTALL | re.MULTILINE)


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
            cell.update(outputs=copy.deepcopy(twin.outputs), execution_count=count)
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


def with_parameters(notebook: NotebookNode, values: Mapping[str, Any]) -> NotebookNode:
    changed = copy.deepcopy(notebook)
    for cell in code_cells(changed, "parameters"):
        lines = cell.source.splitlines()
        for place, line in enumerate(lines):
            if (name := line.partition(" = ")[0]) in values:
                lines[place] = f"{name} = {values[name]!r}"
        cell.source = "\n".join(lines)
    return changed


def handout_files(run: Run) -> dict[str, bytes]:
    """By their paths in the run. The notebooks open it as it stands, and show its outputs."""
    files = kit_files(run.dataset, run.evaluator)
    for path in sorted(notebook_folder().glob("*.ipynb")):
        notebook, executed = read_notebook(path), run.path / "notebooks" / path.name
        if executed.is_file() and (run.path / KIT).is_dir():
            continue  # of a handout already, so it may hold a lecturer's edits or answers
        notebook = without_outputs(notebook)
        if executed.is_file():
            notebook = with_outputs(notebook, read_notebook(executed))
        values = {"corpus": None, "preset": run.preset, "run_dir": "..", "seeds": run.seeds}
        files[f"notebooks/{path.name}"] = notebook_bytes(with_parameters(notebook, values))
    return files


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
            elif _experiments(manifest) - _experiments(kept):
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


def _experiments(manifest: Manifest) -> set[str]:
    return {entry["key"] for entry in manifest.get("experiments", ()) if not entry["stale"]}


_PACKAGE = Path(__file__).resolve().parents[1]
_INSTALLED = _PACKAGE / "notebooks"
_FIRST = "00_start_here.ipynb"


def notebook_folder() -> Path:
    """A wheel carries the notebooks inside the package, and a checkout beside it."""
    return _INSTALLED if _INSTALLED.is_dir() else _PACKAGE.parent / "notebooks"


def copy_notebooks(folder: Path, corpus: str | None = None) -> None:
    """Add the notebooks that a folder lacks. Those it has may hold a student's work, and stay."""
    if folder.is_file():
        raise InputError(f"{folder} is a file: give a folder to keep the notebooks in")
    if corpus and (first := folder / _FIRST).is_file():
        cells = code_cells(read_notebook(first), "parameters")
        if not any(f"corpus = {corpus!r}" in cell.source.replace('"', "'") for cell in cells):
            raise InputError(f"the notebooks in {folder} are set to another corpus: name a new DIR")
    for path in notebook_folder().glob("*.ipynb"):
        if not (folder / path.name).exists():
            notebook = read_notebook(path)
            if corpus:  # the stored outputs are of another
                notebook = with_parameters(without_outputs(notebook), {"corpus": corpus})
            write_atomically(folder / path.name, notebook_bytes(notebook))


def course_folder(place: Path | None = None, corpus: str | None = None) -> Path:
    """Make ready the notebooks: a packed run's, or copies that are set to a corpus."""
    if place and place.suffix == ".zip":
        if corpus:
            raise InputError("a packed run brings its own corpus: leave out --corpus")
        return unpack(place) / "notebooks"
    if corpus:
        from xstyle.corpus.sources import corpus_name, source_fingerprint

        source_fingerprint(corpus)  # refuses what is no corpus
        place = place or Path(f"notebooks-{corpus_name(corpus)}")
        corpus = str(Path(corpus).absolute()) if Path(corpus).exists() else corpus
    folder = place or (Path("notebooks") if _INSTALLED.is_dir() else notebook_folder())
    copy_notebooks(folder, corpus)
    return folder


def open_lab(folder: Path, options: Sequence[str] = ()) -> int:
    """Run JupyterLab in this environment until it is shut down, and return its exit status."""
    start = f"--LabApp.default_url=/lab/tree/{_FIRST}"
    command = [sys.executable, "-m", "jupyterlab", start, *options]
    environment = {**os.environ, "JUPYTER_PREFER_ENV_PATH": "1"}  # our kernel before the user's
    with subprocess.Popen(command, cwd=folder, env=environment) as lab:
        while True:
            try:
                return lab.wait()
            except KeyboardInterrupt as interrupt:
                if interrupt.args:  # not Ctrl-C, which reaches JupyterLab too and makes it ask
                    lab.terminate()
                    raise
