"""An output told as moves over its source: copy that token, or write this word."""

from collections.abc import Sequence
from difflib import SequenceMatcher
from typing import NamedTuple

EDIT = -1  # a written word, in a run short enough to be a change of wording
INVENT = -2  # a written word in a longer run: content that the source does not hold
LONGEST_EDIT = 5


class Script(NamedTuple):
    """The output's words. For each, the source place it is copied from, EDIT or INVENT."""

    words: tuple[str, ...]
    moves: tuple[int, ...]


def align(source: Sequence[str], output: Sequence[str]) -> Script:
    """Explain `output` as copies from `source`, left to right, and written words between."""
    blocks = SequenceMatcher(None, source, output, autojunk=False).get_matching_blocks()
    moves: list[int] = []
    cursor = 0
    for number, (place, start, size) in enumerate(blocks):
        if size == 1:
            after = blocks[number + 1]
            gap_before = max(place - cursor, start - len(moves))
            gap_after = max(after.a - place, after.b - start) - 1
            if min(gap_before, gap_after) > LONGEST_EDIT:
                continue  # a stray "the" shared by two unrelated passages
        written = start - len(moves)
        moves += [EDIT if written <= LONGEST_EDIT else INVENT] * written
        moves += range(place, place + size)
        cursor = place + size
    return Script(tuple(output), tuple(moves))
