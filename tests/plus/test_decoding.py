"""How `persona+` chooses subwords, worked by hand on a vocabulary of a few."""

import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from xstyle.plus.decoding import Hypothesis, Lexicon, SubwordTable, choose_token, verify_draft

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
    monkeypatch.setattr("xstyle.plus.decoding.COMMON_SUBWORDS", 5)
    spellings = [ids("ĠAnna !"), ids("Ġann a !"), ids("Ġ# Anna")]
    lexicon = Lexicon(
        SubwordTable(PIECES, len(PIECES)), spellings, (ids("Ġlol Ġthru"), ids("Ġlol"))
    )
    for token in ids(written)[1:-1]:
        lexicon.append(token)
    assert [PIECES[n] for n in lexicon.allowed().nonzero()[0]] == allowed.split()


def test_emoji_accents_and_lone_letters_must_come_from_the_post_or_its_history():
    pieces = ["Ġa", "Ġr", "Ġu", "Ã¥", "Ã©", "ĠðŁĺ", "Ĭ", "Ġâľ", "âĢ", "Ļ"]
    lexicon = Lexicon(SubwordTable(pieces, len(pieces)), [(2, 4)], ((5, 6),))

    def refused():
        return [pieces[n] for n in (~lexicon.allowed()).nonzero()[0]]

    assert refused() == ["Ġr", "Ã¥", "Ġâľ", "Ļ"]
    lexicon.append(pieces.index("âĢ"))
    assert "Ļ" not in refused()  # together they are an apostrophe


@given(st.lists(st.integers(0, len(PIECES) - 1), max_size=6))
def test_whatever_may_come_next_is_on_the_shortlist(written):
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("xstyle.plus.decoding.COMMON_SUBWORDS", 3)
        lexicon = Lexicon(SubwordTable(PIECES, len(PIECES)), [ids("Ġann a Ġ# Anna")], ())
        shortlist = lexicon.shortlist()
    assert not shortlist[PIECES.index("aline")]
    for token in written:
        lexicon.append(token)
        assert not (lexicon.allowed() & ~shortlist).any()


@pytest.mark.parametrize(("probability", "share"), [(0.05, 0), (0.3, 0.3), (0.6, 0.6), (0.95, 1)])
def test_a_subword_from_the_history_is_written_as_often_as_the_model_expects_it(probability, share):
    probabilities = torch.zeros(20)
    probabilities[2], probabilities[9] = 1 - probability, probability
    outputs = (Hypothesis((0, 2), ((0, 9, 2),), str(number)) for number in range(600))
    written = [choose_token(output, probabilities, []) for output in outputs]
    assert written.count(9) / 600 == pytest.approx(share, abs=0.05)


def test_emoji_that_are_each_unlikely_are_together_written_at_their_share():
    probabilities = torch.zeros(20)
    probabilities[[2, 7, 9, 10, 11]] = torch.tensor([0.35, 0.25, 0.2, 0.1, 0.1])
    outputs = (Hypothesis((0, 2), ((0, 9, 2), (0, 10, 2)), str(number)) for number in range(900))
    written = [choose_token(output, probabilities, [9, 10, 11]) for output in outputs]
    found = [written.count(token) / 900 for token in (2, 9, 10, 11)]
    assert found == pytest.approx([0.6, 0.4 * 2 / 3, 0.4 / 3, 0], abs=0.05)


def test_strength_runs_from_a_copy_to_edits_that_the_model_doubts():
    def edits(strength, probability):
        probabilities = torch.zeros(20)
        probabilities[7], probabilities[9] = 1 - probability, probability
        return choose_token(Hypothesis((0, 7, 2), (), ""), probabilities, [], strength) == 9

    found = [sum(edits(s, b) for b in (0.01, 0.2, 0.7, 0.99)) for s in (0.1, 0.4, 0.5, 1)]
    assert found == [0, 1, 2, 3]


@pytest.mark.parametrize(("probability", "written"), [(0.2, "ĠSpain"), (0.6, "Ġcan")])
def test_a_name_gives_way_only_to_a_likely_word(probability, written):
    pieces = ["<s>", "<pad>", "</s>", "ĠSpain", "Ġcan", "!", "?"]
    probabilities = torch.tensor([[0, 0, 0.1, 0.01, probability, 0.1, 0.1]])
    output, lexicon = (
        Hypothesis((0, 3, 2), (), ""),
        Lexicon(SubwordTable(pieces, 7), [(0, 3, 2)], ()),
    )
    verify_draft(output, lexicon, probabilities, end=2)
    assert [pieces[token] for token in output.tokens] == [written]
