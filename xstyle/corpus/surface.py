"""From a model's normalised tokens back to text that could be published."""

from collections import defaultdict
from collections.abc import Container, Mapping, Sequence
from itertools import pairwise

from xstyle.corpus.alignment import OutputToken, attach, ground, is_copy_only
from xstyle.corpus.casing import recase
from xstyle.corpus.parts import join_parts, split_long
from xstyle.corpus.pieces import Piece, read_pieces
from xstyle.corpus.punctuation import balance, choose_blanks, join, mark_pairs
from xstyle.corpus.spelling import learn_casing
from xstyle.corpus.tokens import HAN, LINK, Tokeniser

__all__ = [
    "OutputToken",
    "attach",
    "is_copy_only",
    "join_parts",
    "learn_casing",
    "restore",
    "split_long",
]

_BEFORE_NOT = {"can": "ca", "will": "wo", "shall": "sha"}  # as the benchmarks cut can't, won't
_WITHOUT_NOT = {stem: word for word, stem in _BEFORE_NOT.items()}


def restore(
    source: str, tokens: Sequence[OutputToken], tokeniser: Tokeniser, casing: Mapping[str, str]
) -> str:
    """Write out a rewrite of `source`, whose tokens are copied from it or generated.

    Copied tokens keep their spelling and the text between them, and every link is kept.
    A generated placeholder, number or address that the source lacks is dropped.
    """
    originals = read_pieces(source, tokeniser)
    mark_pairs(originals)
    words = [piece for piece in originals if piece.form != LINK]
    pieces = [
        Piece(form, form) if index is None else words[index].copy()
        for form, index in ground([piece.form for piece in words], tokens)
    ]
    if tokeniser.is_tokenised(source):
        text = _as_tokenised(pieces)
    else:
        text = _as_typed(_with_links(pieces, originals), originals, tokeniser, casing)
    if not originals:
        return text or source
    # The outer blanks stay, so that the rewritten parts of a long post can be put end to end.
    return text and originals[0].before + text + originals[-1].after


def _as_tokenised(pieces: Sequence[Piece]) -> str:
    rest = (
        (right.before if right.follows(left) else " ") + right.text
        for left, right in pairwise(pieces)
    )
    return pieces[0].text + "".join(rest) if pieces else ""


def _as_typed(
    pieces: list[Piece], source: list[Piece], tokeniser: Tokeniser, casing: Mapping[str, str]
) -> str:
    chinese = tokeniser.segmentation == "jieba" and any(
        HAN.search(piece.text) for piece in source + pieces
    )
    pieces = balance(pieces, curly=chinese or any(piece.text in "“”" for piece in source))
    if not pieces:
        return ""
    blanks = choose_blanks(pieces, chinese)
    recase(pieces, blanks, source, casing, chinese)
    if tokeniser.segmentation == "spaces":
        _mend_negations(pieces, source)
        tokeniser = Tokeniser("words")  # the result is typed text, whatever it looks like
    return join(pieces, blanks, tokeniser, chinese)


def _with_links(pieces: list[Piece], source: list[Piece]) -> list[Piece]:
    """Put each link beside a neighbour that it had in the source, or else at the end."""
    if all(piece.form != LINK for piece in source):
        return pieces
    now = {piece.place: place for place, piece in reversed(list(enumerate(pieces)))}
    slots: dict[int, list[Piece]] = defaultdict(list)
    links: list[Piece] = []
    left: Piece | None = None
    for right in [*source, None]:
        if right is not None and right.form == LINK:
            links.append(right)
            continue
        if left is None:
            slot = 0 if right is None or right.place in now else len(pieces)
        elif left.place in now and (not _is_last(right, now) or left.form in ":："):
            slot = now[left.place] + 1
        else:
            slot = len(pieces) if right is None else now.get(right.place, len(pieces))
        slots[slot] += links
        left, links = right, []
    placed = [part for slot, piece in enumerate(pieces) for part in (*slots[slot], piece)]
    return placed + slots[len(pieces)]


def _is_last(following: Piece | None, kept: Container[int | None]) -> bool:
    """Whether a link ends its post, but for a hashtag that the rewrite drops."""
    return following is None or (following.form[0] == "#" and following.place not in kept)


def _mend_negations(pieces: Sequence[Piece], source: Sequence[Piece]) -> None:
    """`ca` that lost its `n't` is `can`, and `will` that gained one is `wo`."""
    stems = {left.place for left, right in pairwise(source) if right.form == "n't"}
    for piece, following in pairwise([*pieces, Piece("", "")]):
        if following.form == "n't" and not following.follows(piece):
            word = _BEFORE_NOT.get(piece.form)
        elif following.form != "n't" and (piece.place is None or piece.place in stems):
            word = _WITHOUT_NOT.get(piece.form)
        else:
            continue
        if word:
            piece.text = piece.text[0] + (word[1:].upper() if piece.text.isupper() else word[1:])
