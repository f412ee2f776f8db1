"""Use a post's punctuation: pair its quotes and brackets, space its tokens, and cut it into parts.

A rewrite keeps the source's whitespace between tokens that stay together. Chinese gains a space
only where a mention, link, number or Latin word would run into its neighbour.
"""

from bisect import bisect_left, bisect_right
from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from itertools import accumulate, pairwise

import regex

from xstyle.text.tokens import (
    CLITIC,
    HAN,
    LINK,
    MENTION,
    SENTENCE_END,
    Piece,
    Tokeniser,
    is_word,
    read_pieces,
)

_CLOSER = dict(zip("([{（【《「『〈", ")]}）】》」』〉", strict=True))
_QUOTES = {'"': "“”", "'": "‘’", "``": "“”", "''": "“”"}
_KIND = _CLOSER | {mark: mark for mark in _CLOSER.values()} | _QUOTES
_NO_SPACE_BEFORE = regex.compile(r"[.,;:!?…，。！？、；：]+")
_TIGHT = frozenset({"-", "/", "—", "–", "--"})  # spaced in some posts and not in others
_REPAIRS = 4  # rounds of adding spaces between tokens that would merge

_CLAUSE_ENDS = frozenset({",", ";", ":", "—", "–", "--", "，", "；", "：", "、"})
# The score of a place to cut a post, from best to worst.
_SENTENCE, _CLAUSE, _WORD, _ANYWHERE, _INSIDE = 3, 2, 1, 0, -1


def mark_pairs(source: Sequence[Piece]) -> None:
    """Note which of the source's quotes and brackets open or close, and which have a partner."""
    marks = [piece for piece in source if piece.form in _KIND]
    for piece in marks:
        if piece.form in _QUOTES:
            is_first, is_last = piece is source[0], piece is source[-1]
            loose_left, loose_right = bool(piece.before or is_first), bool(piece.after or is_last)
            if piece.text in "“‘":
                piece.side = "opens"
            elif piece.text in "”’":
                piece.side = "closes"
            elif loose_left != loose_right:
                piece.side = "opens" if loose_left else "closes"
    paired = {place for pair in _pairs(marks) for place in pair}
    for place, piece in enumerate(marks):
        piece.had_partner = place in paired


def balance_pairs(pieces: Sequence[Piece], curly: bool) -> list[Piece]:
    """Drop each quote or bracket that lost its partner or all it held, and spell the new quotes."""
    kept: set[int] = set()
    for first, last in _pairs(pieces):
        if last > first + 1 or pieces[last].follows(pieces[first]):
            kept.update((first, last))
        ends = (pieces[first], pieces[last])
        copied = [piece.text for piece in ends if piece.place is not None]
        is_curly = not copied[0].isascii() if copied else curly
        for side, piece in enumerate(ends):
            if piece.place is None and piece.form in _QUOTES:
                straight = "'" if piece.form == "'" else '"'
                piece.text = _QUOTES[piece.form][side] if is_curly else straight
    return [
        piece
        for place, piece in enumerate(pieces)
        if piece.form not in _KIND or place in kept or not piece.had_partner
    ]


def choose_spaces(pieces: Sequence[Piece], chinese: bool) -> list[str]:
    """The whitespace to put before each piece."""
    return ["", *(_space_between(left, right, chinese) for left, right in pairwise(pieces))]


def join_pieces(
    pieces: Sequence[Piece], spaces: list[str], tokeniser: Tokeniser, chinese: bool
) -> str:
    """Write the pieces out. A space separates any that would merge into a new number or link."""
    is_one_run = all(right.follows(left) for left, right in pairwise(pieces))
    for _ in range(0 if is_one_run else _REPAIRS):
        merged = _merged_pieces(pieces, spaces, tokeniser, chinese)
        if not merged:
            break
        for place in merged:
            spaces[place] = " "
    return _spell(pieces, spaces)


def join_parts(parts: Iterable[str], tokeniser: Tokeniser) -> str:
    """Put rewritten parts end to end, without running a mention, link or number into the next."""
    pieces = [Piece(part, part) for part in parts if part]
    return join_pieces(pieces, [""] * len(pieces), tokeniser, tokeniser.segmentation == "jieba")


def split_long(text: str, tokeniser: Tokeniser, max_tokens: int) -> list[str]:
    """Cut at sentence ends, else clause ends, else between tokens. The parts add up to `text`."""
    if max_tokens < 1:
        raise ValueError(f"max_tokens={max_tokens}: allow at least one token")
    pieces = read_pieces(text, tokeniser)
    mark_pairs(pieces)
    lengths = (len(piece.before) + len(piece.text) for piece in pieces)
    starts = [
        end - len(piece.text)
        for piece, end in zip(pieces, accumulate(lengths), strict=True)
        if piece.form != LINK
    ]
    if len(starts) <= max_tokens:
        return [text]
    scores = _cut_scores([piece for piece in pieces if piece.form != LINK])
    cuts = [0]
    while len(starts) - cuts[-1] > max_tokens:
        reach = range(cuts[-1] + max_tokens, cuts[-1], -1)
        cuts.append(max(reach, key=scores.__getitem__))
    edges = [0, *(starts[cut] for cut in cuts[1:]), len(text)]
    # Out of its context a part can read as more tokens, so each is measured again.
    return [
        part
        for start, end in pairwise(edges)
        for part in split_long(text[start:end], tokeniser, max_tokens)
    ]


def split_thread(text: str, tokeniser: Tokeniser, fits: Callable[[str], bool]) -> list[str]:
    """Cut as `split_long` does, into parts that each `fits`, and drop the spaces between them.

    A word too long for one part is cut between graphemes. A link or mention is never cut.
    """
    pieces = read_pieces(text, tokeniser)
    mark_pairs(pieces)
    scores, end = {}, 0  # by the place of the cut
    for piece, score in zip(pieces, _cut_scores(pieces), strict=True):
        start = end + len(piece.before)
        end = start + len(piece.text)
        if piece.form not in (LINK, MENTION):
            scores.update(dict.fromkeys(range(start, end), _INSIDE))
        # A link stays with the words that lead to it.
        scores[start] = _ANYWHERE if piece.form == LINK else score
    places = [each.start() for each in regex.finditer(r"\X", text) if each.start() in scores]
    places = [0, *places[1:], len(text)]
    scores[len(text)] = _SENTENCE + 1

    def part(first: int, last: int) -> str:
        return text[places[first] : places[last]].strip()

    parts, first = [], 0
    while first < len(places) - 1:
        size = 64
        while first + size < len(places) and fits(part(first, first + size)):
            size *= 2
        ahead = range(first + 1, min(first + size + 1, len(places)))
        reach = ahead[: bisect_left(ahead, True, key=lambda last: not fits(part(first, last)))]
        # A site's name counts as a link only once it is whole, so a shorter part can be too long.
        ranked = sorted(reach, key=lambda last: (scores[places[last]], last), reverse=True)
        cut = next((last for last in ranked if fits(part(first, last))), first + 1)
        parts.append(part(first, cut))
        first = cut
    return [each for each in parts if each] or [""]


def _pairs(pieces: Sequence[Piece]) -> list[tuple[int, int]]:
    """Pair the marks up. One whose side is not known closes if it can, and else opens."""
    waiting: dict[str, list[int]] = defaultdict(list)
    pairs = []
    for place, piece in enumerate(pieces):
        if piece.form not in _KIND:
            continue
        openers = waiting[_KIND[piece.form]]
        if piece.form not in _QUOTES:
            piece.side = "opens" if piece.form in _CLOSER else "closes"
        elif piece.side is None:
            piece.side = "closes" if openers else "opens"
        if piece.side == "opens":
            openers.append(place)
        elif openers:
            pairs.append((openers.pop(), place))
    return pairs


def _space_between(left: Piece, right: Piece, chinese: bool) -> str:
    if right.follows(left):
        return right.before
    attaches_left = right.side == "closes" or bool(_NO_SPACE_BEFORE.fullmatch(right.form))
    if "\n" in right.before and right.place:
        return right.before
    if LINK in (left.form, right.form):
        return " "
    if chinese:
        ends_mention = left.form == MENTION and (left.after.startswith(" ") or is_word(right.form))
        starts_mention = (
            right.form == MENTION and left.text[-1].isascii() and left.text[-1].isalnum()
        )
        in_english = left.form in ",.!?;:" and right.text[0].isascii() and right.text[0].isalpha()
        return " " if starts_mention or ends_mention or in_english else ""
    if attaches_left or left.side == "opens" or _is_attached(left, right):
        return ""
    if left.form in _TIGHT or right.form in _TIGHT:
        mark, space = (left, left.after) if left.form in _TIGHT else (right, right.before)
        return "" if (mark.form == "/" if mark.place is None else not space) else " "
    return " "


def _spell(pieces: Sequence[Piece], spaces: Sequence[str]) -> str:
    return "".join(space + piece.text for piece, space in zip(pieces, spaces, strict=True))


def _merged_pieces(
    pieces: Sequence[Piece], spaces: Sequence[str], tokeniser: Tokeniser, chinese: bool
) -> list[int]:
    """Read the text back, and find the pieces that start inside another's token."""
    text = _spell(pieces, spaces)
    ends = accumulate(len(space) + len(p.text) for p, space in zip(pieces, spaces, strict=True))
    starts = [end - len(piece.text) for piece, end in zip(pieces, ends, strict=True)]
    merged = []
    for form, start, end in tokeniser.scan(text, segment=False):
        inside = range(bisect_right(starts, start), bisect_left(starts, end))
        if not inside or (chinese and _may_run_on(form)):
            continue
        unspaced = [n for n in inside if not spaces[n] and not _is_attached(*pieces[n - 1 : n + 1])]
        if form in (LINK, MENTION):
            merged += unspaced[:1]
        else:  # "3", ".", "5" is best separated after the stop
            merged += [n for n in unspaced if is_word(pieces[n].form)] or unspaced
    return merged


def _is_attached(left: Piece, right: Piece) -> bool:
    """Tokens that people type as one: `do` `n't`, `$` `5` and `5` `%`."""
    if CLITIC.fullmatch(right.form):
        return left.form.isalpha() if right.form == "n't" else is_word(left.form)
    if left.form == "$":
        return right.form[0].isdigit()
    return right.form == "%" and left.form[-1].isdigit()


def _may_run_on(form: str) -> bool:
    """Chinese takes no space between words or marks, even where they then read as one token."""
    return bool(HAN.search(form)) or not is_word(form)


def _cut_scores(tokens: Sequence[Piece]) -> list[int]:
    """How good a cut before each token would be."""
    scores, ended = [], _WORD
    for token in tokens:
        if SENTENCE_END.fullmatch(token.form):
            score, ended = _ANYWHERE, _SENTENCE
        elif token.form in _CLAUSE_ENDS:
            score, ended = _ANYWHERE, _CLAUSE
        elif token.side == "opens" or (is_word(token.form) and not CLITIC.fullmatch(token.form)):
            score = _SENTENCE if "\n" in token.before else ended
            ended = _ANYWHERE if token.side == "opens" else _WORD
        else:  # closing quotes and emoji stay with what they follow
            score = _ANYWHERE
        scores.append(score)
    return scores
