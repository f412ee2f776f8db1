"""The letter case of a rewrite."""

from collections.abc import Mapping, Sequence

from xstyle.corpus.pieces import Piece, sentence_starts
from xstyle.corpus.spelling import NEVER_NAMES, PRONOUN_I, shows_spelling
from xstyle.corpus.tokens import LINK, is_address


def recase(
    pieces: Sequence[Piece],
    blanks: Sequence[str],
    source: Sequence[Piece],
    casing: Mapping[str, str],
    chinese: bool,
) -> None:
    """Spell the generated words, and mend the capitals of those that gained or lost a start."""
    capitalises = not chinese and _capitalises(source)
    own = {piece.form: piece.text for piece in source if shows_spelling(piece)}
    for form, text in list(own.items()):  # a word keeps its spelling when it gains or loses a #
        own.setdefault(*((form[1:], text[1:]) if form[0] == "#" else (f"#{form}", f"#{text}")))
    curly = any("’" in piece.text for piece in source)
    for place, (piece, begins) in enumerate(
        zip(pieces, sentence_starts(pieces, blanks), strict=True)
    ):
        form = piece.form
        if piece.place is None and piece.side is None:
            piece.text = _in_pair(pieces, place, casing) or own.get(form) or casing.get(form, form)
            if form in PRONOUN_I and capitalises:
                piece.text = form.capitalize()
            if curly:
                piece.text = piece.text.replace("'", "’")
        if begins and not piece.began_sentence:
            if capitalises and piece.text.islower() and not is_address(form):
                piece.text = piece.text[0].upper() + piece.text[1:]
        elif piece.began_sentence and not begins and piece.text[1:] == piece.text[1:].lower():
            usual = _in_pair(pieces, place, casing) or own.get(form) or casing.get(form, "")
            if form in NEVER_NAMES or (usual.islower() and form not in PRONOUN_I):
                piece.text = piece.text.lower()


def _in_pair(pieces: Sequence[Piece], place: int, casing: Mapping[str, str]) -> str | None:
    """A word's spelling as half of a two-word name."""
    for first in (place, place - 1):
        if 0 <= first < len(pieces) - 1:
            name = casing.get(f"{pieces[first].form} {pieces[first + 1].form}")
            if name:
                return name.split()[place - first]
    return None


def _capitalises(source: Sequence[Piece]) -> bool:
    """Whether the source starts its sentences with capitals."""
    words = [piece for piece in source if piece.text[0].isalpha() and piece.form != LINK]
    firsts = [piece.text for piece in words if piece.began_sentence]
    if not firsts:
        return any(piece.text != piece.text.lower() for piece in source if piece.form != LINK)
    return 2 * sum(not text.islower() for text in firsts) >= len(firsts)
