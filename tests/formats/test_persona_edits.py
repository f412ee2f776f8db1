"""The parts of a format-1 `persona+` editor that its stored outputs do not pin."""

import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from xstyle.formats.editing import align, with_replacements
from xstyle.formats.persona_edits import Edit, Offer, _clashes, best_set, edits_of, sentences

tokens = st.lists(st.sampled_from("abcd."), max_size=12).map(tuple)


@given(tokens, tokens)
def test_a_script_s_edits_give_its_words(source, output):
    script = with_replacements(source, align(source, output), lambda old, new: old < new)
    words = list(source)
    for start, stop, written in sorted(edits_of(source, script), reverse=True):
        words[start:stop] = written
    assert tuple(words) == output


@given(tokens)
def test_sentences_lose_no_token(post):
    assert tuple(token for sentence in sentences(post) for token in sentence) == post


def test_a_new_pointer_takes_no_second_stop():
    stop = Offer(Edit(2, 2, (".",)), "ending", {})
    assert _clashes([Offer(Edit(1, 2, ("below", ".")), "repointing", {}), stop]).all()
    assert not _clashes([Offer(Edit(1, 2, ("jobs",)), "untag", {}), stop])[0, 1]


def test_the_search_gives_up_an_edit_for_a_better_pair():
    clashes = np.eye(4, dtype=bool)
    clashes[0, 1] = clashes[1, 0] = True
    # Alone, row 0 is best. Once row 2 is in, row 1 completes the second column's bonus.
    effects = np.array([[3.0, 0], [2, 1], [1, 1], [-1, 0]])
    chosen = best_set(effects, clashes, lambda sums: sums[:, 0] + 2 * (sums[:, 1] > 1))
    assert chosen.tolist() == [False, True, True, False]
