"""The decoder that both papers share, against dense distributions and against every output."""

import math
from functools import partial
from itertools import product

import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from torch import nn
from torch.testing import assert_close

from xstyle.corpus.examples import END, PAD, START, UNKNOWN
from xstyle.layers.decoding import SLACK, WRITTEN, Memory, Pointer, TextDecoder
from xstyle.layers.tensors import (
    SoftWords,
    Texts,
    padded,
    probabilities,
)
from xstyle.layers.transformer import Decoder, DecoderLayer, Embedding, Sequences, TransformerConfig
from xstyle.papers.persona import RoutedLayer

SIZE, WRITABLE = 11, 8  # with a pointer, the words 6 and 7 are written, and 8 to 10 only copied
posts = st.lists(st.integers(UNKNOWN, SIZE - 1), max_size=4)
batches = st.lists(posts, min_size=1, max_size=3)
seeds = st.integers(0, 99)
few = settings(max_examples=12)
close = partial(assert_close, atol=1e-4, rtol=1e-4)
with_and_without_pointer = pytest.mark.parametrize("pointer", [True, False])


def random_decoder(pointer, seed=0, size=SIZE):
    """A decoder whose random weights both write and copy."""
    torch.manual_seed(seed)
    stack = Decoder(TransformerConfig(8, 2, 2, 8), RoutedLayer)
    decoder = TextDecoder(Embedding(size, 8), stack, words=2, tied=pointer, pointer=pointer)
    for weight in decoder.parameters():
        weight.data += 0.2 * torch.randn_like(weight)
    return decoder.requires_grad_(False)


def ids(rows):
    return padded([[*row, END] for row in rows], torch.device("cpu"))


def encoded(decoder, source):
    """A memory with one leading vector, in which each row follows from its own source alone."""
    post = decoder.embedding.sequences(source)
    vectors = torch.cat([post.mean()[:, None], post.vectors], dim=1)
    mask = nn.functional.pad(post.mask, (1, 0), value=True)
    return Memory(Sequences(vectors, mask), post)


def likelihoods(decoder, sources, outputs):
    source = Texts.of(ids(sources))
    return decoder.log_likelihood(encoded(decoder, source), source, ids(outputs))


def searched(decoder, sources, width):
    """Each output found: its source's row, its words, their places and its score."""
    source = ids(sources)
    found = decoder.beam_search(encoded(decoder, Texts.of(source)), source, width)
    rows = enumerate(zip(*(part.tolist() for part in found), strict=True))
    return [
        (n * len(sources) // len(found.scores), words[: words.index(END)], places, score)
        for n, (words, places, score) in rows
        if score > -math.inf
    ]


def dense(words):
    """Ids or soft words as whole distributions, (B, S, SIZE)."""
    if isinstance(words, torch.Tensor):
        return nn.functional.one_hot(words, SIZE).float()
    whole = nn.functional.pad(words.written, (0, SIZE - words.written.shape[-1]))
    for place in range(words.copied.shape[-1]):
        whole = whole + words.copied[..., place, None] * dense(words.source)[:, None, place]
    return whole


@pytest.mark.parametrize("layer", [DecoderLayer, RoutedLayer, partial(RoutedLayer, gated=False)])
def test_cached_steps_equal_one_pass(sequences, layer):
    decoder = Decoder(TransformerConfig(8, 2, 2, 16), layer)
    memory, inputs = (sequences(5, 2), sequences(1, 3)), torch.randn(2, 4, 8)
    caches = decoder.init_caches(*memory)
    steps = [decoder(inputs[:, step : step + 1], caches) for step in range(4)]
    assert_close(torch.cat(steps, dim=1), decoder(inputs, decoder.init_caches(*memory)))


@with_and_without_pointer
@few
@given(posts, posts, seeds)
def test_a_likelihood_is_the_product_of_its_steps(pointer, post, output, seed):
    """Persona, Eq. 10. A word may be written or copied, and rare words share the unknown one."""
    decoder, source = random_decoder(pointer, seed), Texts.of(ids([post]))
    state, total = decoder.init_state(encoded(decoder, source), source, len(output) + 1), 0
    rare = [*range(UNKNOWN, 6), *range(WRITABLE, SIZE)] if pointer else []
    for step, (previous, word) in enumerate(zip([START, *output], [*output, END], strict=True)):
        inputs = decoder.embedding.words[previous] * 8**0.5 + decoder.embedding.positions[step]
        choices = decoder(inputs[None, None], state)[0, 0].exp().tolist()
        assert sum(choices) == pytest.approx(1, abs=1e-5)
        written = choices[UNKNOWN] / len(rare) if word in rare else choices[word]
        copies = zip([*post, END], choices[decoder.count :], strict=False)
        total += math.log(written + sum(chance for token, chance in copies if token == word))
    assert likelihoods(decoder, [post], [output]).item() == pytest.approx(total, abs=1e-3)


def test_the_pointer_worked_by_hand():
    """h . e is 1, 3 and 0. The bias adds 2, and each position away costs 4."""
    pointer, words = Pointer(4), torch.tensor([[[1.0, 0, 0, 0], [0, 1, 0, 0], [0, 0, 1, 0]]])
    keys = Sequences(pointer.keys(torch.randn(1, 3, 4), 2 * words), torch.tensor([[1, 1, 0]]) > 0)
    scores = pointer(torch.tensor([[[1.0, 3, 0, 0]]]), keys, torch.tensor([[0.0, 1, 2]]))
    assert scores.tolist() == [[[3, 1, -math.inf]]]


@pytest.mark.slow
@with_and_without_pointer
@few
@given(batches, st.integers(1, 3), seeds)
def test_a_search_scores_as_teacher_forcing_does(pointer, sources, width, seed):
    decoder = random_decoder(pointer, seed)
    rows, outputs, places, scores = zip(*searched(decoder, sources, width), strict=True)
    close(torch.tensor(scores), likelihoods(decoder, [sources[row] for row in rows], outputs))
    for row, words, where in zip(rows, outputs, places, strict=True):
        for word, place in zip(words, where, strict=False):
            assert word == sources[row][place] if place != WRITTEN else word < decoder.count
            assert word > END


@pytest.mark.slow
@with_and_without_pointer
@few
@given(batches, st.integers(1, 3), seeds)
def test_padding_and_batching_change_no_search(pointer, sources, width, seed):
    decoder = random_decoder(pointer, seed)
    together = searched(decoder, sources, width)
    alone = [found for post in sources for found in searched(decoder, [post], width)]
    assert [found[1] for found in together] == [found[1] for found in alone]
    close([found[3] for found in together], [found[3] for found in alone])


@pytest.mark.parametrize(
    ("pointer", "size", "post", "words"),
    [(True, SIZE, [9], (6, 7, 9)), (False, 7, [], (3, 4, 5, 6))],
)
def test_a_wide_beam_finds_every_output_in_order(pointer, size, post, words):
    """Persona, Eq. 1."""
    decoder = random_decoder(pointer, size=size)
    every = [list(o) for n in range(len(post) + 1 + SLACK) for o in product(words, repeat=n)]
    truth = likelihoods(decoder, [post] * len(every), every)
    _, outputs, _, scores = zip(*searched(decoder, [post], 400), strict=True)
    assert sorted(outputs) == sorted(every)
    assert outputs[0] == every[truth.argmax()]
    close(torch.tensor(scores), truth.sort(descending=True).values)


@pytest.mark.slow
@with_and_without_pointer
@few
@given(batches, seeds)
def test_soft_words_are_the_dense_distributions_that_they_stand_for(pointer, sources, seed):
    """MSSRNet, Eq. 5. The second rewrite copies from the first, as in a cycle."""
    decoder, texts = random_decoder(pointer, seed), Texts.of(ids(sources))
    for _ in range(2):
        texts = decoder.soft_decode(encoded(decoder, texts), texts)
        whole = dense(texts.words)
        close(whole.sum(dim=-1), torch.ones(texts.mask.shape))
        assert not whole[..., [PAD, START]].any()
        close(probabilities(texts.words, torch.arange(SIZE).expand(len(sources), -1)), whole)
        close(decoder.embedding(texts.words), whole @ decoder.embedding.words * 8**0.5)


@with_and_without_pointer
@few
@given(batches, seeds)
def test_each_soft_step_reads_the_mean_word_of_the_one_before(pointer, sources, seed):
    decoder, source = random_decoder(pointer, seed), Texts.of(ids(sources))
    memory, steps = encoded(decoder, source), []
    with decoder.register_forward_hook(lambda *call: steps.append(call[2])):
        whole = dense(decoder.soft_decode(memory, source).words)
    state, table = decoder.init_state(memory, source, len(steps)), decoder.embedding
    read = whole[:, :-1] @ table.words * 8**0.5 + table.positions[1 : len(steps)]
    close(decoder(torch.cat([state.start, read], dim=1), state), torch.cat(steps, dim=1))


@with_and_without_pointer
def test_a_soft_source_that_is_certain_scores_as_its_words_do(pointer):
    decoder, words = random_decoder(pointer), ids([[6, 9, 7], [10]])
    certain = SoftWords(dense(words), torch.zeros(2, 4, 0), words)
    hard, soft = Texts.of(words), Texts(certain, words != PAD)
    target = ids([[9, 7], [10, 6, 6]])
    close(
        *(decoder.free_running_log_likelihood(encoded(decoder, t), t, target) for t in (hard, soft))
    )
