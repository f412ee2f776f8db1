"""The notebooks as they are committed. `make notebooks` mends stale outputs."""

import ast
import copy
import json
import re
from pkgutil import resolve_name

import nbformat
import pytest

from xstyle.course.display import SOURCE_OF, source_markdown
from xstyle.runs.run import CHECKED, MARKER
from xstyle.workflows.notebooks import (
    RAN,
    REAL_POSTS,
    checksum,
    code_cells,
    notebook_folder,
    read_notebook,
    with_outputs,
)

PATHS = sorted(notebook_folder().glob("*.ipynb"))
NOTEBOOKS = {path.stem: read_notebook(path) for path in PATHS}
# The notebooks that state a paper's equations, and how many it has.
TRACKS = {
    "persona": (["00_start_here", "03_persona_model", "04_persona_training"], 18),
    "mssrnet": (["11_mssrnet_model", "12_mssrnet_training"], 16),
}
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
    opening = NOTEBOOKS[name].cells[0].source
    promises = r"# [^\n]+\?\n.*\*\*You will learn\*\*.*\*\*You need\*\*.*\*\*It takes\*\*"
    assert re.match(promises, opening, re.DOTALL)
    assert re.search(r"\n## Exercises\n.*\n## What comes next\n", prose(name), re.DOTALL)
    colab, parameters, *rest = code_cells(NOTEBOOKS[name])
    assert parameters.metadata.tags == ["parameters"]
    assert "download = False" in parameters.source
    assert colab.source == code_cells(NOTEBOOKS["00_start_here"], "colab")[0].source
    assert any("display.figure(diagram(" in cell.source for cell in rest[:2])


@every_notebook
def test_its_links_lead_to_notebooks_or_to_the_manual(name):
    for link in re.findall(r"\]\((.*?)(?:#[\w-]+)?\)", prose(name)):
        assert re.fullmatch(r"\w+\.ipynb|\.\./docs/[\w-]+\.md", link)
        assert (notebook_folder() / link).is_file(), link


@pytest.mark.parametrize("track", TRACKS)
def test_a_track_states_each_equation_of_its_paper_once(track):
    names, count = TRACKS[track]
    tags = re.findall(r"\\tag\{(\d+)\}", "\n".join(map(prose, names)))
    assert sorted(map(int, tags)) == list(range(1, count + 1))


@pytest.mark.parametrize("name", [name for name in NOTEBOOKS if "01" < name < "11"])
def test_the_persona_track_needs_nothing_of_the_other_paper(name):
    text = "\n".join(cell.source for cell in NOTEBOOKS[name].cells)
    assert "mssrnet" not in text.lower().replace("11_mssrnet_model.ipynb", "")


@every_notebook
def test_real_posts_are_shown_only_on_request_and_never_stored(name):
    for cell in code_cells(NOTEBOOKS[name]):
        assert "load_corpus(" not in cell.source or REAL_POSTS in cell.metadata.get("tags", ())
    for cell in code_cells(NOTEBOOKS[name], REAL_POSTS):
        (statement,) = ast.parse(cell.source).body
        assert isinstance(statement, ast.If) and "download" in ast.unparse(statement.test)
        assert cell.outputs == []


def test_a_run_with_downloads_hands_on_every_output_but_the_real_posts():
    executed = copy.deepcopy(NOTEBOOKS["00_start_here"])
    for cell in code_cells(executed):
        cell.update(execution_count=1, outputs=[nbformat.v4.new_output("stream", text="a post")])
    filled = with_outputs(NOTEBOOKS["00_start_here"], executed)
    blank = [cell for cell in code_cells(filled) if not cell.outputs]
    assert blank == code_cells(filled, REAL_POSTS) != []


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
