"""The checks of the notebooks' exercises. Each says at once whether an answer is right, and why."""

from xstyle.exercises.checking import check, choose
from xstyle.exercises.own_method import check_method

__all__ = ["check", "check_method", "choose"]
