"""The editing network's beam search, against enumerating every output."""

from collections import Counter
from itertools import product

import pytest
import torch

from xstyle.corpus.examples import END
from xstyle.formats.editing import EditingAids, Written
from xstyle.formats.editing_generator import beam_search
from xstyle.formats.models import MSSRNetNetwork, PersonaNetwork
from xstyle.presets import resolve_settings
from xstyle.systems.model import Model
from xstyle.training.generator import Item
from xstyle.training.profile import Profile


@pytest.fixture(scope="module")
def profile(planted):
    return Profile.of(planted, 20000)


def network(profile, system="mssrnet", copy_gate=True):
    torch.manual_seed(0)
    kind = MSSRNetNetwork if system == "mssrnet" else PersonaNetwork
    aids = EditingAids(copy_gate=copy_gate, spans=system == "mssrnet")
    return kind(profile, resolve_settings("smoke", system), aids).eval()


def encoded(profile, planted, *wiring, words=3):
    generator = network(profile, *wiring)
    items = [Item(post.tokens[1 : 1 + words + n], n % 2) for n, post in enumerate(planted.dev[:3])]
    with torch.no_grad():
        source, memory = generator.read(items, generator.read_context(items))
    return generator, items, source, memory


@pytest.mark.parametrize(
    ("system", "copy_gate"), [("mssrnet", True), ("mssrnet", False), ("persona-t", True)]
)
def test_searches_score_as_teacher_forcing_does(profile, planted, system, copy_gate):
    generator, items, source, memory = encoded(profile, planted, system, copy_gate)
    found = beam_search(generator.writer, memory, source, generator.is_writable, None, 4)
    assert Counter(found.owners.tolist()) == dict.fromkeys(range(len(items)), 4)
    assert ((found.written.words == END).sum(dim=1) == 1).all()
    with torch.no_grad():
        forced = generator.score_written(source, memory, found.written, found.owners)
    torch.testing.assert_close(found.scores, forced, atol=1e-3, rtol=1e-4)


def only_copies(generator, source, memory):
    """With writing priced out, the outputs of source 0 are its subsequences: log p of each."""
    generator.writer.copy_gate.write.bias.data.fill_(-50)
    generator.writer.copy_gate.skip.bias.data.zero_()
    words, scores = source.words[0].tolist(), {}
    for kept in product([False, True], repeat=words.index(END)):
        moves = [place for place, keeps in enumerate([*kept, True]) if keeps]
        written = Written(torch.tensor([[words[m] for m in moves]]), torch.tensor([moves]))
        with torch.no_grad():
            score = generator.score_written(source, memory, written, torch.tensor([0]))
        scores[tuple(moves)] = float(score)
    return scores


def moves_of(found, owner):
    rows = zip(*(part.tolist() for part in (*found.written, found.owners)), strict=True)
    return [tuple(moves[: words.index(END) + 1]) for words, moves, whose in rows if whose == owner]


def test_a_wide_beam_finds_the_likeliest_outputs_in_order(profile, planted):
    generator, _, source, memory = encoded(profile, planted, words=4)
    truth = only_copies(generator, source, memory)
    found = beam_search(generator.writer, memory, source, generator.is_writable, None, 16)
    assert moves_of(found, 0) == sorted(truth, key=lambda moves: -truth[moves])


def test_with_no_word_to_write_there_are_only_copies(profile, planted):
    generator, _, source, memory = encoded(profile, planted)
    found = beam_search(generator.writer, memory, source, generator.is_writable & False, None, 8)
    assert (found.written.moves >= 0).all()


@pytest.mark.parametrize("system", ["persona", "mssrnet"])
def test_the_dial_runs_from_a_copy_to_many_edits_and_leaves_no_trace(profile, planted, system):
    model = Model(system, network(profile, system))
    requests = [case.request for case in planted.cases("dev")[:12]]
    weights, usual = model.to_files(), model.rewrite(requests)

    def unchanged(strength):
        answers = model.rewrite(requests, strength=strength)
        return sum(a.text == r.text for a, r in zip(answers, requests, strict=True))

    assert (unchanged(0), unchanged(1)) == (12, 0)
    assert model.rewrite(requests, strength=0.5) == usual
    assert model.to_files() == weights
