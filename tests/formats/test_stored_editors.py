"""The parts of format-1 `+` models that their stored outputs do not pin."""

import zlib
from pathlib import Path

import numpy as np
import pytest
import safetensors.torch
from hypothesis import given
from hypothesis import strategies as st

import xstyle
from xstyle.errors import InputError
from xstyle.files import read_folder
from xstyle.formats.editing import align, with_replacements
from xstyle.formats.models import content_lost
from xstyle.formats.persona import Offer, _clashes, best_set
from xstyle.formats.persona_edits import Edit, edited, edits_of, sentences
from xstyle.systems.model import Model

STORED = Path(__file__).parents[1] / "fixtures" / "format-1-models" / "persona+"
tokens = st.lists(st.sampled_from("abcd."), max_size=12).map(tuple)


@given(tokens, tokens)
def test_a_script_s_edits_give_its_words(source, output):
    script = with_replacements(source, align(source, output), lambda old, new: old < new)
    assert edited(source, edits_of(source, script)) == output


@given(tokens)
def test_sentences_lose_no_token(post):
    assert tuple(token for sentence in sentences(post) for token in sentence) == post


def counts_in(files):
    return safetensors.torch.load(files["weights.safetensors"])["_extra_state"]


def test_damaged_counts_are_refused():
    files = read_folder(STORED)
    weights = safetensors.torch.load(files["weights.safetensors"])
    weights["_extra_state"] = weights["_extra_state"][:99].clone()
    with pytest.raises(InputError, match="damaged"):
        Model.from_files(files | {"weights.safetensors": safetensors.torch.save(weights)})


def test_it_is_saved_again_without_the_authors_names_that_it_came_with():
    model = xstyle.load_model(STORED)
    counts = model.generator.tables.counts._replace(profiles=[("annabel", 0)])
    model.generator.keep(model.generator.tables._replace(counts=counts).to_bytes())
    assert b"annabel" not in zlib.decompress(counts_in(model.to_files()).numpy().tobytes())
    assert model.generator.tables.counts.profiles == [(0, 0)]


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


def test_content_lost_worked_by_hand():
    assert content_lost(tuple("abcde"), tuple("abcde")) == 0
    assert content_lost(tuple("abcde"), tuple("abXde")) == 1 + 2 + 3
