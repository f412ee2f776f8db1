"""Marking an answer, and telling the student."""

import tomllib
from functools import cache
from importlib.resources import files
from typing import Any

from xstyle import display
from xstyle.display.markup import note_html
from xstyle.errors import unknown_name
from xstyle.exercises import on_data, on_models, on_scores
from xstyle.exercises.tasks import Answer, Mark

TASKS = on_data.TASKS | on_models.TASKS | on_scores.TASKS
_LOOKS = {
    "right": ("✓ Right.", "#009E73"),
    "wrong": ("✗ Not yet.", "#D55E00"),
    "blank": ("○ Not answered.", "#808080"),
}


def check(answer: Answer) -> Answer:
    """Try a function as soon as it is defined. Its name says which exercise it answers."""
    if answer.__name__ not in TASKS:
        raise unknown_name("exercise", answer.__name__, TASKS)
    tell(TASKS[answer.__name__].mark(answer))
    return answer


def choose(question: str, letter: str) -> None:
    """Answer a multiple-choice question."""
    if question not in questions():
        raise unknown_name("question", question, questions())
    remarks, letter = dict(questions()[question]), str(letter).strip().lower()
    right = remarks.pop("right")
    if letter in remarks:
        tell(Mark("right" if letter == right else "wrong", remarks[letter]))
    else:
        tell(Mark("blank", f"Put one of {', '.join(remarks)} in place of {letter!r}."))


@cache
def questions() -> dict[str, Any]:
    return tomllib.loads(files(__package__).joinpath("questions.toml").read_text(encoding="utf-8"))


def tell(mark: Mark) -> None:
    opening, colour = _LOOKS[mark.outcome]
    text = f"{opening} {mark.remark}"
    display.show(note_html(text, colour), text, **{display.CHECKED: mark.outcome})
