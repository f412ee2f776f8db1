"""What an exercise in code is, and how an answer is marked."""

import copy
from collections.abc import Callable, Mapping, Sequence
from typing import Any, Literal, NamedTuple

import numpy as np
import torch

Outcome = Literal["right", "wrong", "blank"]
Answer = Callable[..., Any]
_LONGEST_VALUE = 300  # characters shown


class Mark(NamedTuple):
    outcome: Outcome
    remark: str = ""


class Task(NamedTuple):
    """`right` answers by another route than the printed solution: xstyle's code, or a library's."""

    cases: Sequence[tuple[Any, ...]]
    right: Answer
    slips: Mapping[str, Answer]  # a hint, for an answer that agrees with this mistaken one

    def mark(self, answer: Answer) -> Mark:
        given = []
        for case in self.cases:
            try:
                given.append(answer(*copy.deepcopy(case)))
            except Exception as error:
                return Mark("wrong", f"{type(error).__name__}: {error}\nin {_call(answer, case)}")
        if all(value is ... for value in given):
            return Mark("blank", "Replace the three dots, and run the cell again.")
        if any(value is None for value in given):
            return Mark("wrong", "Your function returns nothing. Is a `return` missing?")
        pairs = list(zip(self.cases, given, strict=True))
        wrong = [(case, value) for case, value in pairs if not agree(value, self.right(*case))]
        if not wrong:
            return Mark("right", f"All {len(pairs)} cases agree.")
        for hint, slip in self.slips.items():
            if all(agree(value, slip(*case)) for case, value in pairs):
                return Mark("wrong", hint)
        case, value = wrong[0]
        expected = _short(self.right(*case))
        return Mark("wrong", f"{_call(answer, case)}\ngave {_short(value)}\nand not {expected}")


def agree(given: Any, expected: Any) -> bool:
    """Equal up to rounding, whether they are tensors, arrays, lists or numbers."""
    try:
        if isinstance(expected, str | set):
            kinds = str if isinstance(expected, str) else (set, frozenset, list, tuple)
            return isinstance(given, kinds) and type(expected)(given) == expected
        one, other = (
            np.asarray(value.detach() if isinstance(value, torch.Tensor) else value)
            for value in (given, expected)
        )
        if other.dtype.kind == "U":
            return bool(one.tolist() == other.tolist())
        return one.shape == other.shape and np.allclose(one, other, rtol=1e-4, atol=1e-5)
    except (TypeError, ValueError, RuntimeError):
        return False


def _call(answer: Answer, case: tuple[Any, ...]) -> str:
    return f"{answer.__name__}({', '.join(map(_short, case))})"


def _short(value: Any) -> str:
    if isinstance(value, torch.Tensor):
        value = value.detach()
    elif isinstance(value, np.ndarray | np.generic):
        value = value.round(6).tolist() if value.dtype.kind == "f" else value.tolist()
    text = " ".join(repr(value).split())
    return text if len(text) <= _LONGEST_VALUE else f"{text[:_LONGEST_VALUE]}…"
