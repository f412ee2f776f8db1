"""Marking an answer, and telling the student.

Notebook 09's exercise, whose answer is a file: a persona model that averages its history.

The checks of the notebooks' exercises. Each says at once whether an answer is right, and why.
"""

import tomllib
from functools import cache
from importlib.resources import files
from pathlib import Path
from typing import Any

import torch

from xstyle.course import display
from xstyle.course.display import note_html
from xstyle.course.tasks import TASKS, Answer, Mark, agree
from xstyle.errors import InputError, unknown_name
from xstyle.layers.transformer import Sequences
from xstyle.papers.persona import PersonaGenerator
from xstyle.runs.run import CHECKED, Run
from xstyle.systems.table import method_class, name_of
from xstyle.training.generator import Item
from xstyle.training.profile import Profile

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
    display.show(note_html(text, colour), text, **{CHECKED: mark.outcome})


def check_method(file: str | Path, run: Run) -> bool:
    """Try the file's generator on two histories, untrained. Returns whether it is right."""
    try:
        mark = _mark(file, run)
    except InputError as error:
        mark = Mark("wrong", str(error))
    except Exception as error:
        mark = Mark("wrong", f"{file} raised {type(error).__name__}: {error}")
    tell(mark)
    return mark.outcome == "right"


@torch.no_grad()
def _mark(file: str | Path, run: Run) -> Mark:
    settings = run.settings.updated({"history.posts": 20})
    profile = Profile.of(run.dataset, settings.model.vocabulary)
    generator = method_class(name_of(file)).generator_class(profile, settings).eval()
    if not isinstance(generator, PersonaGenerator):
        return Mark("wrong", "Its `generator_class` should be a subclass of PersonaGenerator.")
    posts = tuple(post.tokens for post in run.dataset.train[:4])
    items = [Item(posts[0], 0, posts[1:]), Item(posts[0], 0, posts[1:2])]
    whole = PersonaGenerator.histories(generator, items)
    given: object = generator.histories(items)
    if given is ...:
        return Mark("blank", "Replace the three dots, and run both cells again.")
    if not isinstance(given, Sequences):
        return Mark("wrong", "Return Sequences(vectors, mask).")
    shapes = [tuple(part.shape) for part in given]
    if shapes != (wanted := [(2, 1, settings.model.width), (2, 1)]):
        return Mark("wrong", f"For two histories the shapes should be {wanted}, not {shapes}.")
    if given.mask.dtype != torch.bool:
        return Mark("wrong", f"`mask` is a mask of True and False, not {given.mask.dtype}.")
    if agree(given.vectors[:, 0], whole.vectors.mean(dim=1)):
        return Mark("wrong", "A short history is padded, and your mean includes the padding.")
    if not (agree(given.vectors[:, 0], whole.mean()) and given.mask.all()):
        return Mark("wrong", "Each history should become one real vector: the mean of its posts'.")
    return Mark("right", "Each history becomes the mean of its posts.")


__all__ = ["check", "check_method", "choose"]
