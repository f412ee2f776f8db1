"""From a model's normalised tokens back to text that could be published.

`restore` writes out a rewrite. A copied token keeps the source's spelling. A generated one is spelt
as the training posts spell it, which `learn_casing` finds out. `learn_names` finds the words that
are names, and `align_to_source` finds the copied tokens in the output of a model that cannot copy.
"""

from collections import Counter, defaultdict
from collections.abc import Container, Iterable, Iterator, Mapping, Sequence
from difflib import SequenceMatcher
from itertools import islice, pairwise
from typing import NamedTuple

from xstyle.text.punctuation import balance_pairs, choose_spaces, join_pieces, mark_pairs
from xstyle.text.tokens import (
    HAN,
    LINK,
    MENTION,
    NUMBER_MASK,
    Piece,
    Tokeniser,
    is_address,
    is_number,
    is_word,
    read_pieces,
    segmenter,
    sentence_starts,
    simplified,
)

_UNKNOWN = "<unk"
_BEFORE_NOT = {"can": "ca", "will": "wo", "shall": "sha"}  # as the benchmarks cut can't, won't
_WITHOUT_NOT = {stem: word for word, stem in _BEFORE_NOT.items()}

_MOST_POSTS = 50_000  # from which spellings are learnt
_FEWEST_PAIRS = 3  # uses of a two-word name
_CAPITALISED_SHARE = 0.7
_COMMON_WORD = 200  # uses, as jieba's dictionary counts them
_NAME_TAGS = ("nr", "ns", "nt", "nz")  # jieba's: people, places, bodies, other proper nouns
_PRONOUN_I = frozenset({"i", "i'm", "i'd", "i've", "i'll"})
_NEVER_NAMES = frozenset(
    "a an the this that these those my our your his her its their we you he she it they there "  # noqa: SIM905
    "and but so if when in on at for to with".split()
)
# Capitals that belong to the language or the platform, and name nothing.
_NOT_NAMES = _PRONOUN_I.union(
    "ok rt mt dm cc ht icymi fyi btw imo lol omg tbt ff asap psa "  # noqa: SIM905
    "am pm a.m. p.m. tv mr. mrs. ms. dr. sen sen. senator rep. gov. video photo breaking".split()
)


class OutputToken(NamedTuple):
    """A token of a rewrite, with its place among the source's tokens if it was copied."""

    form: str
    source_index: int | None = None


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
        for form, index in _copied_or_dropped([piece.form for piece in words], tokens)
    ]
    if tokeniser.is_tokenised(source):
        text = _as_tokenised(pieces)
    else:
        text = _as_typed(_with_links(pieces, originals), originals, tokeniser, casing)
    if not originals:
        return text or source
    # The outer spaces stay, so that the rewritten parts of a long post can be put end to end.
    return text and originals[0].before + text + originals[-1].after


def align_to_source(
    source_forms: Sequence[str], output_forms: Sequence[str], known: Container[str] = ()
) -> list[OutputToken]:
    """Align the output of a system that cannot copy, so that it can be restored.

    An `<unk>` token takes the nearest unused source word that is not `known`, a mention
    the nearest unused mention. Those left over, and numbers that the source lacks, are dropped.
    """
    places: list[int | None] = [None] * len(output_forms)
    expected = [0] * len(output_forms)
    matcher = SequenceMatcher(None, source_forms, output_forms, autojunk=False)
    for kind, start, end, first, last in matcher.get_opcodes():
        expected[first:last] = [min(start + n, max(start, end - 1)) for n in range(last - first)]
        if kind == "equal":
            places[first:last] = range(start, end)
    unused = set(range(len(source_forms))).difference(places)
    # Moved words choose first, so that no `<unk>` takes one of them.
    for n in sorted(range(len(places)), key=lambda n: output_forms[n].startswith(_UNKNOWN)):
        form = output_forms[n]
        if places[n] is None and is_word(form):
            fitting = [place for place in unused if _stands_for(form, source_forms[place], known)]
            if fitting:
                _, nearest = min((abs(place - expected[n]), place) for place in fitting)
                places[n] = nearest
                unused.remove(nearest)
    tokens = [
        OutputToken(form if place is None else source_forms[place], place)
        for form, place in zip(output_forms, places, strict=True)
    ]
    return _copied_or_dropped(source_forms, tokens)


def is_copy_only(form: str) -> bool:
    """Whether a token may only come from the source: a placeholder, number or address."""
    return form == MENTION or form.startswith(_UNKNOWN) or is_number(form) or is_address(form)


def sample_pieces(texts: Sequence[str], tokeniser: Tokeniser) -> Iterator[list[Piece]]:
    """Read posts from evenly across a corpus: enough of them to learn its spellings."""
    for text in islice(texts, 0, None, 1 + len(texts) // _MOST_POSTS):
        yield read_pieces(text, tokeniser, segment=False)


def learn_casing(sample: Iterable[Sequence[Piece]]) -> dict[str, str]:
    """Map forms to their usual spelling in mid-sentence, where it needs saying.

    That is where it differs (`icymi`: `ICYMI`), for two words that differ only together
    (`new york`), and for plain words that begin sentences (`today`: `today`). A first word
    that is not listed may be a name, and so keeps its capital wherever it moves.
    """
    spellings: dict[str, Counter[str]] = defaultdict(Counter)
    pairs: Counter[tuple[str, str]] = Counter()
    openers: set[str] = set()
    for pieces in sample:
        openers.update(piece.form for piece in pieces if piece.began_sentence)
        for piece in pieces:
            if _shows_spelling(piece):
                spellings[piece.form][_plain(piece.text)] += 1
        pairs.update(
            (left.text, right.text)
            for left, right in pairwise(pieces)
            if not left.began_sentence and left.text.isalpha() and right.text.isalpha()
        )
    usual = {form: counts.most_common(1)[0][0] for form, counts in spellings.items()}
    casing = {
        form: text for form, text in usual.items() if text != form or form in openers
    } | _two_word_names(pairs, usual)
    return dict(sorted(casing.items()))


def learn_names(
    posts: Iterable[Sequence[str]], sample: Iterable[Sequence[Piece]], tokeniser: Tokeniser
) -> frozenset[str]:
    """Find the forms that are names, which say what a post is about and not how it is written.

    A word is a name if it mostly has a capital in mid-sentence (`Boise`, `EPA`, `TX`), or
    if jieba's dictionary tags it as one. A lower-cased benchmark therefore has none. The
    dictionary tags some plain words, and very common two-character names (鲁迅) are missed.
    `posts` are token sequences, and `sample` comes from `sample_pieces`.
    """
    names = _capitalised(sample)
    if tokeniser.segmentation == "jieba":
        names |= _tagged({token for post in posts for token in post})
    return frozenset(names)


# Writing out a rewrite.


def _copied_or_dropped(
    source_forms: Sequence[str], tokens: Sequence[OutputToken]
) -> list[OutputToken]:
    """Turn each generated token that may only be copied into a copy, or drop it."""
    used = {token.source_index for token in tokens}
    kept = []
    for token in tokens:
        if token.source_index is not None or (token.form and not is_copy_only(token.form)):
            kept.append(token)
            continue
        places = [place for place, form in enumerate(source_forms) if form == token.form]
        fresh = [place for place in places if place not in used]
        if fresh or (places and token.form != MENTION):
            kept.append(OutputToken(token.form, (fresh or places)[0]))
            used.add(kept[-1].source_index)
    return kept


def _stands_for(form: str, source_form: str, known: Container[str]) -> bool:
    if form.startswith(_UNKNOWN):
        return source_form != MENTION and source_form not in known and is_word(source_form)
    return form == source_form or (form == NUMBER_MASK and is_number(source_form))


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
    pieces = balance_pairs(pieces, curly=chinese or any(piece.text in "“”" for piece in source))
    if not pieces:
        return ""
    spaces = choose_spaces(pieces, chinese)
    _recase(pieces, spaces, source, casing, chinese)
    if tokeniser.segmentation == "spaces":
        _respell_negations(pieces, source)
        tokeniser = Tokeniser("words")  # the result is typed text, whatever it looks like
    return join_pieces(pieces, spaces, tokeniser, chinese)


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


def _respell_negations(pieces: Sequence[Piece], source: Sequence[Piece]) -> None:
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


def _recase(
    pieces: Sequence[Piece],
    spaces: Sequence[str],
    source: Sequence[Piece],
    casing: Mapping[str, str],
    chinese: bool,
) -> None:
    """Spell the generated words, and fix the capitals of words that moved to or from a start."""
    capitalises = not chinese and _capitalises(source)
    own = {piece.form: piece.text for piece in source if _shows_spelling(piece)}
    for form, text in list(own.items()):  # a word keeps its spelling when it gains or loses a #
        own.setdefault(*((form[1:], text[1:]) if form[0] == "#" else (f"#{form}", f"#{text}")))
    curly = any("’" in piece.text for piece in source)
    for place, (piece, begins) in enumerate(
        zip(pieces, sentence_starts(pieces, spaces), strict=True)
    ):
        form = piece.form
        if piece.place is None and piece.side is None:
            piece.text = _in_pair(pieces, place, casing) or own.get(form) or casing.get(form, form)
            if form in _PRONOUN_I and capitalises:
                piece.text = form.capitalize()
            if curly:
                piece.text = piece.text.replace("'", "’")
        if begins and not piece.began_sentence:
            if capitalises and piece.text.islower() and not is_address(form):
                piece.text = piece.text[0].upper() + piece.text[1:]
        elif piece.began_sentence and not begins and piece.text[1:] == piece.text[1:].lower():
            usual = _in_pair(pieces, place, casing) or own.get(form) or casing.get(form, "")
            if form in _NEVER_NAMES or (usual.islower() and form not in _PRONOUN_I):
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


# Learning spellings and names.


def _shows_spelling(piece: Piece) -> bool:
    """Whether a piece shows how its word is spelt, unlike one that starts a sentence."""
    if piece.form[0] == "#":
        return True
    has_case = piece.form != piece.form.upper() and piece.form not in (LINK, MENTION)
    return has_case and not piece.began_sentence


def _plain(text: str) -> str:
    return text.replace("’", "'")


def _two_word_names(pairs: Counter[tuple[str, str]], usual: Mapping[str, str]) -> dict[str, str]:
    totals: Counter[tuple[str, str]] = Counter()
    for (left, right), count in pairs.items():
        totals[left.lower(), right.lower()] += count
    return {
        f"{left} {right}".lower(): f"{left} {right}"
        for (left, right), count in pairs.items()
        if count >= _FEWEST_PAIRS
        and left.istitle()
        and right.istitle()
        and left.lower() not in _NEVER_NAMES
        and 2 * count > totals[left.lower(), right.lower()]
        and (usual.get(left.lower()), usual.get(right.lower())) != (left, right)
    }


def _capitalised(sample: Iterable[Sequence[Piece]]) -> set[str]:
    seen: Counter[str] = Counter()
    capitalised: Counter[str] = Counter()
    for pieces in sample:
        words = [piece for piece in pieces if piece.text[0].isalpha() and _shows_spelling(piece)]
        capitals = [piece.form for piece in words if not piece.text.islower()]
        if len(words) < 4 or len(capitals) < len(words):  # shouting shows nothing
            seen.update(piece.form for piece in words)
            capitalised.update(capitals)
    names = {form for form in capitalised if capitalised[form] >= _CAPITALISED_SHARE * seen[form]}
    return names - _NOT_NAMES


def _tagged(forms: set[str]) -> set[str]:
    with segmenter().get_dict_file() as file:
        entries = map(str.split, file.read().decode("utf-8").splitlines())
    names = {
        word
        for word, count, tag in entries
        if tag.startswith(_NAME_TAGS) and not _mistagged(word, int(count), tag)
    }
    return {form for form in forms if simplified(form) in names}


def _mistagged(word: str, count: int, tag: str) -> bool:
    """The dictionary takes 啊啊啊 for a name, and common words that begin with a surname (明白)."""
    return len(set(word)) == 1 or (len(word) == 2 and tag[:2] == "nr" and count > _COMMON_WORD)
