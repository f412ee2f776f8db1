"""Versions of a notebook: without outputs, with a run's, with solutions, with other parameters."""

import copy
import hashlib
import re
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import nbformat
from nbformat import NotebookNode

from xstyle.files import encode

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
