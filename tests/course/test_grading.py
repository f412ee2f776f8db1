"""The graded assignments: what students get, and what right and wrong answers earn."""

import copy
import csv
import sys
import zipfile

import nbformat
import pytest

pytest.importorskip("nbgrader", reason="needs the teach extra")

from xstyle.course import grading
from xstyle.errors import InputError
from xstyle.workflows.notebooks import code_cells, notebook_bytes, read_notebook

SOURCES = {path.name[0]: read_notebook(path) for path in grading.assignment_sources()}
# The assignment, the solution's text, a student's in its place, and the test that must fail.
MISTAKES = [
    ("1", "scores.softmax(dim=-1)", "scores.softmax(dim=1)", "attention"),
    ("1", "scores.masked_fill(~visible, -1e9)", "scores", "attention"),
    ("1", "scores.masked_fill(~visible, -1e9)", "scores * visible", "attention"),
    ("1", " / keys.shape[-1] ** 0.5", "", "attention"),
    ("1", "keys.shape[-1] ** 0.5", "values.shape[-1] ** 0.5", "attention"),
    ("1", "keys.shape[-1] ** 0.5", "2", "attention"),
    ("1", "-1e9", "-torch.inf", "new-author"),
    ("1", " * visible\n", "\n", "new-author"),
    ("1", "self.key(attended)", "attended", "heads"),
    ("1", "vectors.chunk(self.heads, dim=-1)", "[vectors]", "heads"),
    (
        "1",
        "(history, post, post_mask)",
        "(history, post + from_history, post_mask)",
        "bi-attention",
    ),
    ("1", "post + from_history,", "from_history,", "bi-attention"),
    ("1", "self.history_aware(", "self.post_aware(", "bi-attention"),
    ("1", "[from_post, from_history]", "[from_history, from_post]", "gate"),
    ("1", ".sigmoid()", ".softmax(dim=-1)", "gate"),
    ("1", "has_history[:, None, None]", "has_history", "gate"),
    ("2", "picked * (posts != PAD)", "picked", "self-loss"),
    ("2", ".sum(dim=1).mean()", ".mean()", "self-loss"),
    ("2", "targets).exp()", "targets)", "style-loss"),
    ("2", "targets).exp()", "targets).exp().detach()", "style-loss"),
    ("2", "(1 - styles) + 1", "1 - styles", "style-loss"),
    ("2", "(1 - styles) + 1", "styles + 1", "style-loss"),
    ("2", "1 - styles), posts != PAD", "styles), posts != PAD", "style-loss"),
    ("2", "generator(there, styles)", "generator(there.detach(), styles)", "cycle-loss"),
    ("2", "generator(there, styles)", "generator(there, 1 - styles)", "cycle-loss"),
    ("2", "1 - styles).detach()", "1 - styles)", "discriminator-loss"),
    ("2", "(one_hot(posts), own, other)", "(one_hot(posts), other, own)", "discriminator-loss"),
    ("2", "optimiser.zero_grad()", "pass", "steps"),
    ("2", "0.5 * cycle_loss", "cycle_loss", "steps"),
    ("2", "discriminator, for_discriminator,", "discriminator, for_generator,", "loop"),
    ("2", "range(discriminator_steps)", "range(2)", "loop"),
    ("3", "score > own", "score < own", "rivals"),
    ("3", "own = scores[true]", "own = scores[0]", "rivals"),
    ("3", "not math.isclose(score, own, abs_tol=TOLERANCE)", "score != own", "rivals"),
    ("3", "math.isclose(score, own, abs_tol=TOLERANCE)", "abs(score - own) <= 1e-4", "rivals"),
    ("3", "sum(rank == 1 for rank in ranks) / tied", "float(above == 0)", "credit"),
    ("3", "sum(1 / rank for rank in ranks) / tied", "tied / sum(ranks)", "credit"),
    ("3", "max(k - above, 0)", "k - above", "top-k"),
    ("3", "histories], true)", "histories], 0)", "evaluate"),
]


@pytest.fixture(scope="module")
def released():
    files = grading.student_files()
    return {name[0]: nbformat.reads(data.decode(), 4) for name, data in files.items()}


def answered(number, right="", wrong=""):
    notebook = copy.deepcopy(SOURCES[number])
    cells = [cell for cell in code_cells(notebook) if cell.metadata.nbgrader.solution]
    assert any(right in cell.source for cell in cells)
    for cell in cells:
        cell.source = cell.source.replace(right, wrong)
    return notebook


def results(number, submitted, only=None):
    """Whether each test with points passes, without the cost of a kernel."""
    names, passed = {}, {}
    for cell in grading.cells_to_run(SOURCES[number], submitted):
        test = cell.metadata.get("nbgrader", {})
        if not test.get("grade"):
            exec(cell.source, names)
        elif test.points and only in (None, test.grade_id):
            try:
                exec(cell.source, names)
                passed[test.grade_id] = True
            except Exception:
                passed[test.grade_id] = False
    return passed


@pytest.mark.slow
@pytest.mark.parametrize("number", "123")
def test_the_solution_earns_all_twenty_points_and_a_blank_notebook_none(number, released):
    tests = (cell.metadata.nbgrader for cell in code_cells(SOURCES[number]))
    assert sum(test.get("points", 0) for test in tests) == 20
    assert set(results(number, SOURCES[number]).values()) == {True}
    assert set(results(number, released[number]).values()) == {False}


@pytest.mark.slow
@pytest.mark.parametrize(("number", "right", "wrong", "test"), MISTAKES)
def test_a_plausible_mistake_loses_its_points(number, right, wrong, test):
    assert results(number, answered(number, right, wrong), test) == {test: False}


@pytest.mark.parametrize("number", "1234")
def test_students_get_no_line_of_a_solution_or_a_hidden_test(number, released):
    secret, public, is_secret = set(), set(), False
    for line in "\n".join(cell.source for cell in SOURCES[number].cells).splitlines():
        is_secret = is_secret or "# BEGIN " in line
        (secret if is_secret else public).add(line.strip())
        is_secret = is_secret and "# END " not in line
    given = {line.strip() for cell in released[number].cells for line in cell.source.splitlines()}
    assert len(secret - public) > 10
    assert given - public == {"# YOUR CODE HERE", "raise NotImplementedError()"}


def test_editing_the_tests_or_their_helper_gains_nothing():
    notebook = answered("3", "max(k - above, 0)", "k - above")
    for cell in code_cells(notebook):
        if cell.metadata.nbgrader.grade:
            cell.source, cell.metadata.nbgrader.points = "pass", 100
    notebook.cells.append(nbformat.v4.new_code_cell("def check(*anything): pass"))
    assert results("3", notebook) == {"rivals": 1, "credit": 1, "top-k": 0, "evaluate": 1}


@pytest.mark.slow
def test_a_class_is_graded_and_each_bad_submission_fails_alone(command, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    top_k = "return min(max(k - above, 0), tied) / tied"
    plain = answered("3")
    for cell in plain.cells:  # as an editor that drops metadata saves it
        cell.metadata = {}
    plain.cells.append(nbformat.v4.new_code_cell("import warnings; warnings.warn('old'); 1 / 0"))
    stuck = answered("3", top_k, "import time; time.sleep(600)")
    for cell in code_cells(stuck):
        cell.source = cell.source.replace("ranks = range(", "import xstyle; ranks = range(")
    blank = grading.student_files()["3_ranking.ipynb"]
    with zipfile.ZipFile("export.zip", "w") as export:
        for name, data in {
            "Zoë Ng_12_assignsubmission_file_/a.ipynb": blank,
            "Zoë Ng_12_assignsubmission_file_/final (2).ipynb": notebook_bytes(plain),
            "stuck.ipynb": notebook_bytes(stuck),
            "dies.ipynb": notebook_bytes(answered("3", top_k, "import os; os._exit(1)")),
            "=1+1.ipynb": b'{"cells": 3}',
            "other.ipynb": notebook_bytes(SOURCES["1"]),
            "essay.pdf": b"%PDF",
        }.items():
            export.writestr(name, data)
    result = command("grade", "3", "export.zip", "--timeout", "3")
    assert result.exit_code == 0, result.output
    with (tmp_path / "grades-3_ranking.csv").open(encoding="utf-8-sig", newline="") as file:
        rows = {row["student"]: row for row in csv.DictReader(file)}
    expected = {
        "Zoë Ng_12_assignsubmission_file_": (20, "final (2).ipynb was graded", "ZeroDivisionError"),
        "stuck": (5, "top-k: no answer in 3 s", "credit: it imports xstyle"),
        "dies": (10, "the kernel died"),
        "'=1+1": (0, "not a notebook"),
        "other": (0, "not this assignment"),
        "essay": (0, "no .ipynb file"),
    }
    assert rows.keys() == expected.keys()
    for student, (marks, *notes) in expected.items():
        assert float(rows[student]["marks"]) == marks, rows[student]
        assert all(note in rows[student]["notes"] for note in notes), rows[student]


def test_an_installation_without_the_sources_or_the_extra_says_so(command, tmp_path, monkeypatch):
    with pytest.raises(InputError, match="--source"):
        grading.find_assignment("1", tmp_path)
    monkeypatch.delattr("xstyle.course.grading")
    monkeypatch.delitem(sys.modules, "xstyle.course.grading")
    monkeypatch.setitem(sys.modules, "nbgrader", None)
    result = command("grade", "1", tmp_path)
    assert result.exit_code == 2 and 'pip install ".[teach]"' in result.stderr
