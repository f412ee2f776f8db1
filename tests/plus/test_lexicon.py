"""The words that `persona+` may write, worked by hand on a vocabulary of a few subwords."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

from xstyle.plus.history import Lexicon, Pieces

PIECES = ["<s>", "</s>", "Ġthe", "!", "Ġ#", "ĠAnna", "Ġann", "a", "aline", "Ġthru", "Ġlol", "Anna"]


def ids(text):
    return (0, *map(PIECES.index, text.split()), 1)


@pytest.mark.parametrize(
    ("written", "allowed"),
    [
        ("Ġthe", "<s> </s> Ġthe ! Ġ# ĠAnna Ġann Ġlol"),
        ("Ġann", "a"),
        ("Ġann a", "<s> </s> Ġthe ! Ġ# ĠAnna Ġann Ġlol"),
        ("Ġthe Ġ#", "Anna"),
        ("Ġ# Anna", "<s> </s> Ġthe ! Ġ# ĠAnna Ġann Ġlol Anna"),
    ],
)
def test_only_known_words_can_be_spelt(monkeypatch, written, allowed):
    monkeypatch.setattr("xstyle.plus.history.COMMON", 5)
    spellings = [ids("ĠAnna !"), ids("Ġann a !"), ids("Ġ# Anna")]
    lexicon = Lexicon(Pieces(PIECES, len(PIECES)), spellings, (ids("Ġlol Ġthru"), ids("Ġlol")))
    for token in ids(written)[1:-1]:
        lexicon.write(token)
    assert [PIECES[n] for n in lexicon.allowed().nonzero()[0]] == allowed.split()


def test_emoji_accents_and_lone_letters_must_come_from_the_post_or_its_history():
    pieces = ["Ġa", "Ġr", "Ġu", "Ã¥", "Ã©", "ĠðŁĺ", "Ĭ", "Ġâľ", "âĢ", "Ļ"]
    lexicon = Lexicon(Pieces(pieces, len(pieces)), [(2, 4)], ((5, 6),))

    def refused():
        return [pieces[n] for n in (~lexicon.allowed()).nonzero()[0]]

    assert refused() == ["Ġr", "Ã¥", "Ġâľ", "Ļ"]
    lexicon.write(pieces.index("âĢ"))
    assert "Ļ" not in refused()  # together they are an apostrophe


@given(st.lists(st.integers(0, len(PIECES) - 1), max_size=6))
def test_whatever_may_come_next_is_on_the_menu(written):
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("xstyle.plus.history.COMMON", 3)
        lexicon = Lexicon(Pieces(PIECES, len(PIECES)), [ids("Ġann a Ġ# Anna")], ())
        menu = lexicon.menu()
    assert not menu[PIECES.index("aline")]
    for token in written:
        lexicon.write(token)
        assert not (lexicon.allowed() & ~menu).any()
