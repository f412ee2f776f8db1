"""The baselines' networks, against their equations and against every output."""

import math
from itertools import product

import pytest
import torch
from torch import nn

from xstyle.baselines.networks import GRUDecoder, GRUEncoder, TextCNN, TiedEmbedding, beam_search
from xstyle.corpus.examples import END, START


def test_saved_weights_are_those_of_chos_equations_with_a_context_and_load_again():
    decoder, code, inputs = GRUDecoder(3, 4, context=2), torch.randn(2, 2), torch.randn(2, 5, 3)
    saved = decoder.state_dict()
    state, expected = (code @ saved["opening.weight"].T + saved["opening.bias"]).tanh(), []
    for vectors in inputs.unbind(dim=1):
        given = vectors @ saved["gru.drive.weight"].T + saved["gru.drive.bias"]
        x_r, x_z, x_n = (given + code @ saved["context.weight"].T).chunk(3, dim=1)
        h_r, h_z, h_n = (state @ saved["gru.recur.weight"].T).chunk(3, dim=1)
        reset, update = (x_r + h_r).sigmoid(), (x_z + h_z).sigmoid()
        state = update * state + (1 - update) * (x_n + reset * h_n).tanh()
        expected.append(state)
    loaded, mask = GRUDecoder(3, 4, context=2), torch.arange(5) < torch.tensor([[2], [5]])
    loaded.load_state_dict(saved)
    found = loaded(inputs, mask, loaded.init_state(code))
    torch.testing.assert_close(found, torch.stack(expected, dim=1) * mask[..., None])


def test_a_posts_code_does_not_depend_on_its_padding():
    words, encoder = TiedEmbedding(9, 3), GRUEncoder(3, 4)
    together = encoder(words, torch.tensor([[6, 7, 0, 0], [8, 7, 6, 8]]))
    torch.testing.assert_close(together[:1], encoder(words, torch.tensor([[6, 7]])))


def test_a_wide_beam_finds_every_allowed_output_with_its_probability():
    words, decoder = TiedEmbedding(6, 4), GRUDecoder(4, 5, context=3, pieces=2)
    state, quotas = decoder.init_state(torch.randn(1, 3)), torch.tensor([[0, 0, 0, 3, 0, 1]])
    ids, scores = beam_search(
        decoder, words, state, quotas=quotas, limits=torch.tensor([3]), beam=20
    )
    found = {
        tuple(row[: row.index(END)]): score
        for row, score in zip(ids[0].tolist(), scores[0].tolist(), strict=True)
        if score > -math.inf
    }
    expected = {}
    for output in (each for length in (1, 2, 3) for each in product((3, 5), repeat=length)):
        path = torch.tensor([START, *output, END])
        states = decoder(words(path[None, :-1]), path[None, 1:] > 0, state)[0]
        each = words.log_probability(decoder.output(states), path[1:], sampled=False)
        expected[output] = each.sum().item()
    assert found == pytest.approx({k: v for k, v in expected.items() if k.count(5) < 2}, abs=1e-4)


def test_the_sampled_softmax_estimates_the_full_one():
    words = TiedEmbedding(2000, 8)
    words.shares.copy_(nn.functional.normalize(1 / torch.arange(1.0, 2001), p=1, dim=0))
    words.bias.data = words.shares.log()
    targets, outputs = words.shares.multinomial(500, replacement=True), 0.1 * torch.randn(500, 8)
    sampled, full = (words.log_probability(outputs, targets, sampled=s) for s in (True, False))
    presence = 1 - (1 - words.shares[targets]) ** 500
    assert (sampled + presence.log() - full).abs().max() < 0.15


def test_the_discriminator_is_five_convolutions_and_ignores_padding():
    discriminator, states = TextCNN(4, 3), torch.randn(1, 6, 4)
    nn.init.zeros_(discriminator.taps.bias)
    kernels = discriminator.taps.weight.view(15, 3, 4).split([1, 2, 3, 4, 5])
    maps = [
        nn.functional.conv1d(nn.functional.pad(states.mT, (0, len(k) - 1)), k.permute(1, 2, 0))
        for k in kernels
    ]
    expected = discriminator.output(nn.functional.leaky_relu(torch.cat(maps, 1)).amax(dim=2))
    longer = torch.cat([states, torch.randn(1, 3, 4)], dim=1)
    torch.testing.assert_close(discriminator(longer, torch.arange(9)[None] < 6), expected[:, 0])
