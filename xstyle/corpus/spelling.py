"""How a corpus usually spells its words."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from itertools import islice, pairwise

from xstyle.corpus.examples import Example
from xstyle.corpus.pieces import Piece, read_pieces
from xstyle.corpus.tokens import LINK, MENTION, Tokeniser

_MOST_POSTS = 50_000
_FEWEST_PAIRS = 3
PRONOUN_I = frozenset({"i", "i'm", "i'd", "i've", "i'll"})
NEVER_NAMES = frozenset(
    "a an the this that these those my our your his her its their we you he she it they there "  # noqa: SIM905
    "and but so if when in on at for to with".split()
)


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
            if shows_spelling(piece):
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


def sample_pieces(examples: Iterable[Example], tokeniser: Tokeniser) -> Iterator[list[Piece]]:
    """Read posts from evenly across a corpus: enough of them to learn its spellings."""
    texts = [example.text for example in examples]
    for text in islice(texts, 0, None, 1 + len(texts) // _MOST_POSTS):
        yield read_pieces(text, tokeniser, segment=False)


def shows_spelling(piece: Piece) -> bool:
    """Whether a piece is spelt as it is for its own sake, and not for starting a sentence."""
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
        and left.lower() not in NEVER_NAMES
        and 2 * count > totals[left.lower(), right.lower()]
        and (usual.get(left.lower()), usual.get(right.lower())) != (left, right)
    }
