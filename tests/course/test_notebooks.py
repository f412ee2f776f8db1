"""The notebooks as they are committed. `make notebooks` mends stale outputs."""

import json
import re
from pkgutil import resolve_name

import nbformat
import pytest

from xstyle.course.display import SOURCE_OF, source_markdown
from xstyle.runs.run import CHECKED, MARKER
from xstyle.workflows.notebooks import (
    RAN,
    checksum,
    code_cells,
    notebook_folder,
    read_notebook,
    with_outputs,
)

PATHS = sorted(notebook_folder().glob("*.ipynb"))
NOTEBOOKS = {path.stem: read_notebook(path) for path in PATHS}
every_notebook = pytest.mark.parametrize("name", NOTEBOOKS)


def prose(name):
    return "\n".join(cell.source for cell in NOTEBOOKS[name].cells if cell.cell_type == "markdown")


def outputs(name):
    return [output for cell in code_cells(NOTEBOOKS[name]) for output in cell.outputs]


def marks(name, key):
    return [(o.metadata[key], o) for o in outputs(name) if key in o.get("metadata", {})]


@every_notebook
def test_it_follows_the_template(name):
    nbformat.validate(NOTEBOOKS[name])
    template = r"# [^\n]+\?\n.*\*\*You will learn\*\*.*\n## Exercises\n.*\n## What comes next\n"
    assert re.match(template, prose(name), re.DOTALL)
    colab, parameters, *_ = code_cells(NOTEBOOKS[name])
    assert parameters.metadata.tags == ["parameters"]
    assert colab.source == code_cells(NOTEBOOKS["00_start_here"], "colab")[0].source


@every_notebook
def test_its_outputs_are_those_of_its_code(name):
    stale = [c.source for c in code_cells(NOTEBOOKS[name]) if c.metadata.get(RAN) != checksum(c)]
    assert stale == []
    assert [mark for mark, _ in marks(name, MARKER)] == [name]
    for path, output in marks(name, SOURCE_OF):
        assert output.data["text/markdown"] == source_markdown(resolve_name(path))


@every_notebook
def test_its_outputs_hold_no_warning_answer_or_path(name):
    kinds = {output.get("name", output.output_type) for output in outputs(name)}
    assert kinds <= {"display_data", "stdout"}
    assert {mark for mark, _ in marks(name, CHECKED)} == {"blank"}
    text = json.dumps([o.get("text") or o.data.get("text/plain") for o in outputs(name)])
    assert not re.search(r"/(home|root|tmp|usr|work|Users)/|site-packages|<(temp|run|cache)>", text)


def test_together_they_are_under_six_megabytes():
    assert sum(path.stat().st_size for path in PATHS) < 6_000_000


def test_an_edited_cell_gets_no_outputs_from_an_older_run():
    edited = nbformat.from_dict(json.loads(json.dumps(NOTEBOOKS["01_data"])))
    code_cells(edited)[3].source += "\npass"
    filled = code_cells(with_outputs(edited, NOTEBOOKS["01_data"]))
    assert [place for place, cell in enumerate(filled) if RAN not in cell.metadata] == [3]
    assert filled[3].outputs == []
