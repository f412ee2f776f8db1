"""Kinds of number that a setting can be, each with the values that it allows."""

from collections.abc import Callable
from typing import Annotated, NamedTuple


class Range(NamedTuple):
    allows: Callable[[float], bool]
    wanted: str  # completes "choose ..."


Count = Annotated[int, Range(lambda number: number >= 1, "1 or more")]
Share = Annotated[float, Range(lambda number: number <= 1, "a share from 0 to 1")]
Chance = Annotated[float, Range(lambda number: number < 1, "a share below 1")]
