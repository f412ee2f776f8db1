"""Greedy decoding by draft and verification, which gives the same outputs in far fewer passes.

A rewrite mostly copies its source, so the source is the first draft. One pass finds what the
model would choose at every step of it. Those choices are right up to the first that leaves the
draft. The later ones had the wrong past, but they are good guesses, and make the next draft.
"""

import numpy as np

from xstyle.layers.scripts import EDIT, REPLACE
from xstyle.layers.verifying import Choice, Verifier
from xstyle.layers.writer import END, PAD, SLACK, START

_FREE_STEPS = 96  # in all rows together: so few cost little more than one
_WIDEST = 1.1  # a pass, against its drafts' mean length
_IN_A_RUN = 3  # steps drafted after a written word, as another is likely to follow it


class Output:
    """A rewrite as far as it is verified, and a draft of its rest.

    `words`, `places` and `runs` are what the decoder is given at each step: the word before,
    and the cursor. The first `done` steps are verified.
    """

    def __init__(self, source: list[int]) -> None:
        self.words, self.places, self.runs = [START], [0], [0]
        self.moves: list[int] = []
        self.done, self.score, self._source = 0, 0.0, source
        self._guesses: dict[tuple[int, int], Choice] = {}  # by cursor; elsewhere, copy
        self._draft()

    @property
    def steps_left(self) -> int:
        return len(self.moves) - self.done

    @property
    def is_in_a_run(self) -> bool:
        """Whether it has just written a word, and has no guess at the next."""
        cursor = self.places[self.done], self.runs[self.done]
        return cursor[1] > 0 and cursor not in self._guesses

    def accept(self, choices: dict[int, Choice], scores: list[float]) -> None:
        """Take the verifier's word on the next `len(scores)` steps, counted from 0."""
        first, guesses, wrong = self.done, self._guesses, None
        for at in range(len(scores)):
            step = first + at
            if at in choices or self.moves[step] != self.places[step]:
                cursor = self.places[step], self.runs[step]
                choice = guesses[cursor] = choices.get(at) or (cursor[0], self._source[cursor[0]])
                if wrong is None and choice != (self.moves[step], self.words[step + 1]):
                    wrong = step
        self.done = first + len(scores) if wrong is None else wrong + 1
        self.score += sum(scores[: self.done - first])
        if wrong is not None:
            del self.words[wrong + 1 :], self.places[wrong + 1 :], self.runs[wrong + 1 :]
            del self.moves[wrong:]
            self._draft()

    def _draft(self) -> None:
        """Follow the guesses to the end mark."""
        source, words, places, runs = self._source, self.words, self.places, self.runs
        if not self._guesses:
            self.moves += range(len(source))
            words += source
            places += range(1, len(source) + 1)
            runs += [0] * len(source)
        while words[-1] != END:
            place, run = places[-1], runs[-1]
            move, word = self._guesses.get((place, run)) or (place, source[place])
            if move == EDIT and len(self.moves) - place >= SLACK:  # no room for it any more
                move, word = place, source[place]
            self.moves.append(move)
            words.append(word)
            places.append(move + 1 if move >= 0 else place + (move == REPLACE))  # `Cursor.after`
            runs.append((run + 1) * (move == EDIT))


def draft_and_verify(verify: Verifier, sources: list[list[int]]) -> list[Output]:
    """Rewrite the sources, each of which ends in END."""
    outputs = rows = [Output(source) for source in sources]
    while unfinished := [number for number, row in enumerate(rows) if row.steps_left]:
        if len(unfinished) < 0.8 * len(rows):  # dropping rows copies the others' caches
            verify.keep(unfinished)
            rows = [rows[number] for number in unfinished]
        _verify_once(verify, rows)
    return outputs


def _verify_once(verify: Verifier, rows: list[Output]) -> None:
    free = _FREE_STEPS // len(rows)
    brief = max(free, _IN_A_RUN)
    lengths = [min(row.steps_left, brief) if row.is_in_a_run else row.steps_left for row in rows]
    # A few long drafts wait for later passes, rather than have all the others padded.
    width = min(max(lengths), max(free, 1 + int(_WIDEST * sum(lengths) / len(rows))))
    lengths = [min(length, width) for length in lengths]
    words, steps, places, runs = drafts = [list[int]() for _ in range(4)]
    for row, length in zip(rows, lengths, strict=True):
        first, last, padding = row.done, row.done + length, [PAD] * (width - length)
        words += row.words[first:last] + padding
        steps += [*range(first, last), *[verify.spare_step] * len(padding)]
        places += row.places[first:last] + padding
        runs += row.runs[first:last] + padding
    seen = max(row.done + length for row, length in zip(rows, lengths, strict=True))
    choices, scores = verify(
        np.array(drafts, np.int64), seen, lambda at: rows[at // width].words[: steps[at] + 1]
    )
    by_row: list[dict[int, Choice]] = [{} for _ in rows]
    for at, choice in choices.items():
        by_row[at // width][at % width] = choice
    for number, (row, length) in enumerate(zip(rows, lengths, strict=True)):
        row.accept(by_row[number], scores[number * width : number * width + length])
