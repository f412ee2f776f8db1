"""The checks themselves. `xstyle run --solutions` runs the solutions inside their notebooks."""

import re
import subprocess
import sys
from importlib.util import find_spec

import pytest
import torch

from xstyle import InputError
from xstyle.course import exercises
from xstyle.course.exercises import TASKS, agree, questions
from xstyle.runs.run import CHECKED
from xstyle.workflows.notebooks import (
    PROOF,
    code_cells,
    notebook_bytes,
    notebook_folder,
    read_notebook,
    with_solutions,
)

NOTEBOOKS = {path.name: read_notebook(path) for path in notebook_folder().glob("*.ipynb")}
NAME = re.compile(r'@exercises\.check\ndef (\w+)|exercises\.(?:choose|check_method)\("(.*?)"')


def names(cells):
    return sorted("".join(found) for cell in cells for found in NAME.findall(cell.source))


def test_every_exercise_has_one_check_and_one_solution():
    asked = []
    for notebook in NOTEBOOKS.values():
        own = names(code_cells(notebook, "exercise"))
        assert own and own == names(code_cells(with_solutions(notebook), PROOF))
        asked += own
    assert sorted(asked) == sorted([*TASKS, *questions(), "mean_history.py"])


@pytest.mark.skipif(not find_spec("ruff"), reason="needs the dev extra")
def test_the_solutions_pass_ruff(tmp_path):
    for name, notebook in NOTEBOOKS.items():
        (tmp_path / name).write_bytes(notebook_bytes(with_solutions(notebook)))
    rules = ["--select", "E,F,W,B,SIM", "--ignore", "F811", "--line-length", "100"]
    command = [sys.executable, "-m", "ruff", "check", "--isolated", "--no-cache", *rules, tmp_path]
    result = subprocess.run(command, capture_output=True, encoding="utf-8")
    assert result.returncode == 0, result.stdout


@pytest.mark.parametrize("name", TASKS)
def test_each_usual_mistake_is_told_from_the_answer_and_gets_its_own_hint(name):
    task = TASKS[name]
    assert task.mark(task.right).outcome == "right"
    assert task.mistakes
    for hint, mistake in task.mistakes.items():
        assert task.mark(mistake) == ("wrong", hint)
    assert task.mark(lambda *_: ...).outcome == "blank"
    for junk in (None, 0, "yes", [], [[1], [1, 2]], {}, object(), torch.zeros(7)):
        assert task.mark(lambda *_, junk=junk: junk).outcome == "wrong"


def test_a_wrong_answer_is_shown_a_case_and_a_crash_its_error():
    def false_alarm(tests, level):
        return 0.5

    remark = TASKS["false_alarm"].mark(false_alarm).remark
    assert remark.startswith("false_alarm(1, 0.05)\ngave 0.5\nand not 0.05")
    assert "ZeroDivisionError" in TASKS["false_alarm"].mark(lambda *_: 1 / 0).remark


def test_an_answer_that_changes_its_arguments_spoils_no_later_try():
    TASKS["holm_adjusted"].mark(lambda p_values: p_values.sort())
    assert TASKS["holm_adjusted"].cases[0] == ([0.01, 0.04, 0.03],)


def test_an_answer_with_the_right_values_and_no_gradient_is_wrong():
    mark = TASKS["straight_through"].mark(lambda p: (p > 0.45).float())
    assert mark.outcome == "wrong" and "no gradient" in mark.remark


def test_shapes_must_agree_as_well_as_values():
    assert agree([1.0, 1.0], torch.ones(2, requires_grad=True))
    assert not agree(1.0, torch.ones(2))


@pytest.mark.parametrize("name", questions())
def test_a_question_has_one_right_letter(name, shown):
    for letter in ("a", " B", "c", "?", "right"):
        exercises.choose(name, letter)
    outcomes = [metadata[CHECKED] for _, metadata in shown]
    assert sorted(outcomes[:3]) == ["right", "wrong", "wrong"]
    assert outcomes[3:] == ["blank", "blank"]


def test_a_renamed_function_is_told_its_name():
    def atend(z_p, z_h): ...

    with pytest.raises(InputError, match="did you mean 'attend'"):
        exercises.check(atend)
