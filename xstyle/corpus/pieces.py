"""Tokens and links as they are spelt: what a rewrite is assembled from."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

from xstyle.corpus.tokens import LINK, SENTENCE_END, Tokeniser, is_word


@dataclass(slots=True)
class Piece:
    """A token or link. The fields after `text` describe its place in the source, if it has one."""

    form: str
    text: str
    place: int | None = None  # among the source's pieces
    before: str = ""  # the blank text on each side
    after: str = ""
    began_sentence: bool = False
    side: Literal["opens", "closes"] | None = None  # of a quote or bracket
    had_partner: bool = True

    def copy(self) -> "Piece":
        """Quicker than `copy.copy`, and called for every token of every rewrite."""
        spelling = (self.form, self.text, self.place, self.before, self.after)
        return Piece(*spelling, self.began_sentence, self.side, self.had_partner)

    def follows(self, other: "Piece") -> bool:
        """Whether this stood directly after `other` in the source."""
        return other.place is not None and self.place == other.place + 1


def read_pieces(text: str, tokeniser: Tokeniser, *, segment: bool = True) -> list[Piece]:
    """Cut a text into pieces that, with the blanks around them, spell it exactly."""
    tokens = list(tokeniser.scan(text, segment=segment))
    ends = [0, *(token.end for token in tokens)]
    starts = [*(token.start for token in tokens), len(text)]
    blanks = [text[end:start] for end, start in zip(ends, starts, strict=True)]
    pieces = [
        Piece(form, text[start:end], place, blanks[place], blanks[place + 1])
        for place, (form, start, end) in enumerate(tokens)
    ]
    for piece, begins in zip(pieces, sentence_starts(pieces, blanks[:-1]), strict=True):
        piece.began_sentence = begins
    return pieces


def sentence_starts(pieces: Sequence[Piece], blanks: Sequence[str]) -> list[bool]:
    """Mark the first word of each sentence or line, given the blank before each piece."""
    starts, is_due = [], True
    for piece, blank in zip(pieces, blanks, strict=True):
        form = piece.form
        is_due = is_due or "\n" in blank
        if form.isalpha() or (form != LINK and form[0] != "[" and is_word(form)):
            starts.append(is_due)
            is_due = False
        else:
            starts.append(False)
            # A sentence often goes on after an ellipsis.
            is_due = is_due or bool(SENTENCE_END.fullmatch(form) and form[:2] not in ("..", "…"))
    return starts
