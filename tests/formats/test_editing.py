"""The editing network's moves, and the rules that limit them."""

import torch
from hypothesis import given
from hypothesis import strategies as st

from xstyle.formats.editing import (
    EDIT,
    INVENT,
    LONGEST_EDIT,
    REPLACE,
    Cursor,
    EditRules,
    Script,
    align,
    with_replacements,
)

posts = st.lists(st.sampled_from("abcdefg"), max_size=25)


def test_a_script_tells_edits_from_invention():
    assert align(["tea", "and", "cake"], ["tea", "&", "cake", "#yum"]).moves == (0, EDIT, 2, EDIT)
    assert align(["hi", "all"], ["hi", "all", *"abcdefghij"]).moves == (0, 1, *[INVENT] * 10)
    one, other = [*"a" * 10, "the", *"b" * 10], [*"c" * 10, "the", *"d" * 10]
    assert align(one, other).moves == (INVENT,) * 21


def test_a_stand_in_replaces_only_a_word_that_goes():
    def moves(source, output):
        source, output = source.split(), output.split()
        return with_replacements(source, align(source, output), lambda *pair: pair == ("and", "&"))[
            1
        ]

    assert moves("tea and cake", "tea & cake") == (0, REPLACE, 2)
    assert moves("tea and cake", "tea & and cake") == (0, EDIT, 1, 2)
    decoded = Script(("&", "&", "cake"), (EDIT, REPLACE, 2))
    retold = with_replacements(["and", "tea", "cake"], decoded, lambda old, _: old == "and")
    assert retold.moves == (REPLACE, EDIT, 2)


@given(posts, posts)
def test_a_script_copies_forwards_and_spells_the_output(source, output):
    words, moves = align(source, output)
    copies = [move for move in moves if move >= 0]
    assert copies == sorted(set(copies))
    assert [
        word if move < 0 else source[move] for word, move in zip(words, moves, strict=True)
    ] == output


def test_the_cursor_follows_the_moves():
    cursor = Cursor.before(torch.tensor([[0, EDIT, EDIT, 3, INVENT, 4, REPLACE, EDIT, REPLACE, 8]]))
    assert cursor.place.tolist() == [[0, 1, 1, 1, 4, 4, 5, 6, 6, 7, 9]]
    assert cursor.run.tolist() == [[0, 0, 1, 2, 0, LONGEST_EDIT + 1, 0, 0, 1, 0, 0]]


def test_a_fact_goes_only_with_its_whole_clause_from_a_long_post():
    #        met  the  Ann   .   it   cost  $5   more  .   END
    facts = [0, 0, 1, 0, 0, 0, 1, 0, 0, 0]
    edges = [1, 0, 0, 1, 1, 0, 0, 0, 1, 1]

    def reachable(place, is_long):
        rules = EditRules(*(torch.tensor([part]).bool() for part in (edges, facts, is_long)))
        allowed = rules.may_copy(Cursor(torch.tensor([[place]]), torch.tensor([[0]])))[0].tolist()
        return [token for token in range(place, 10) if allowed[token]]

    assert reachable(1, is_long=True) == [1, 2]
    assert reachable(4, is_long=False) == [4, 5, 6]
    assert reachable(4, is_long=True) == [4, 5, 6, 8, 9]
