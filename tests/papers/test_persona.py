"""The persona paper's equations, against worked examples and torch's own layers.

Eqs. 1 and 10, the search and the product over steps, are in `tests/layers/test_decoding.py`.
"""

import math
from random import Random

import pytest
import torch
from torch import nn
from torch.testing import assert_close

from xstyle.corpus.examples import END
from xstyle.layers.tensors import Texts
from xstyle.layers.transformer import MultiHeadAttention, Sequences, TransformerConfig
from xstyle.papers.persona import BiAttention, HistoryEncoder, RoutedLayer, RoutingGate
from xstyle.presets import UNAIDED, resolve_settings
from xstyle.systems.model import build
from xstyle.training.generator import Item
from xstyle.training.method import Step


def torch_attention(ours, queries, attended):
    """What `nn.MultiheadAttention` gives with our weights: the output, and the mean weights."""
    theirs = nn.MultiheadAttention(8, 2, batch_first=True)
    theirs.in_proj_weight.data = torch.cat([ours.query.weight, ours.key.weight, ours.value.weight])
    theirs.in_proj_bias.data = torch.cat([ours.query.bias, torch.zeros(8), ours.value.bias])
    theirs.out_proj = ours.merge
    return theirs(queries, attended.vectors, attended.vectors, ~attended.mask)


def always(output, *probabilities):
    """Make a linear layer give these probabilities, whatever it reads."""
    nn.init.zeros_(output.weight)
    output.bias.data = torch.tensor(probabilities).log()


def test_eq_2_is_a_transformer_encoder_over_the_style_token_and_the_post(tiny):
    generator = tiny("style-transformer", **UNAIDED)[0].generator
    (ours,), item = generator.post_encoder.layers, Item(("tea", "was", "odd"), 1)
    source, table = generator.texts([item.source]), generator.embedding
    words = table.words[source.words[0]] * math.sqrt(8) + table.positions[:4]
    vectors = torch.cat([generator.style_tokens.weight[1:], words])[None]
    normed = Sequences(ours.norm(vectors), torch.ones(1, 5, dtype=torch.bool))
    vectors = vectors + torch_attention(ours.attention, normed.vectors, normed)[0]
    expected = generator.post_encoder.norm(vectors + ours.feed_forward(vectors))
    assert_close(generator.encode(source, generator.condition([item])).post.vectors, expected)


def test_eqs_3_and_4_are_a_packed_bidirectional_lstm(sequences):
    ours = HistoryEncoder(8, layers=2)
    theirs = nn.LSTM(8, 4, num_layers=2, bidirectional=True, batch_first=True)
    for suffix, stack in (("", ours.forwards), ("_reverse", ours.backwards)):
        for layer, lstm in enumerate(stack):
            for name, value in lstm.named_parameters():
                getattr(theirs, f"{name[:-1]}{layer}{suffix}").data = value.data
    batch = sequences(6, 3, 1)
    _, (last, _) = theirs(nn.utils.rnn.pack_padded_sequence(batch.vectors, [6, 3, 1], True))
    assert_close(ours(batch), nn.functional.layer_norm(torch.cat([last[-2], last[-1]], -1), [8]))


def test_eqs_5_to_7_worked_by_hand():
    """With d_k = 4, the scores are 2 log 3 / 2 and 0, so the weights are 3/4 and 1/4."""
    attention = MultiHeadAttention(4, heads=1)
    for name, weight in attention.named_parameters():
        (nn.init.eye_ if name.endswith("weight") else nn.init.zeros_)(weight)
    posts = torch.tensor([[[1.0, 4, 0, 0], [0, 8, 0, 0], [9, 9, 9, 9]]])
    history = attention.keys_values(Sequences(posts, torch.tensor([[True, True, False]])))
    word = torch.tensor([[[2 * math.log(3), 0, 0, 0]]])
    assert attention(word, history)[0, 0].tolist() == pytest.approx([0.75, 5, 0, 0])


def test_eqs_5_to_7_in_several_heads_are_torchs_attention(sequences):
    ours, queries, attended = MultiHeadAttention(8, 2), torch.randn(2, 3, 8), sequences(5, 2)
    expected, weights = torch_attention(ours, queries, attended)
    assert_close(ours(queries, ours.keys_values(attended)), expected)
    assert_close(ours.weights(queries, ours.keys_values(attended)).mean(dim=1), weights)


@pytest.mark.parametrize("post_aware", [True, False])
@pytest.mark.parametrize("history_aware", [True, False])
def test_eqs_8_and_9_each_add_to_their_own_side(sequences, post_aware, history_aware):
    layer = BiAttention(8, 2, post_aware=post_aware, history_aware=history_aware)
    z_p, z_h = sequences(4, 2), sequences(1, 3)
    r_h = torch_attention(layer.post_aware, z_p.vectors, z_h)[0] if post_aware else 0
    r_p = torch_attention(layer.history_aware, z_h.vectors, z_p)[0] if history_aware else 0
    v_p, v_h = layer(z_p, z_h)
    assert_close(v_p.vectors, z_p.vectors + r_h)
    assert_close(v_h.vectors, z_h.vectors + r_p)


@pytest.mark.parametrize("gated", [True, False])
def test_eqs_11_to_14_mix_two_residual_routes(sequences, gated):
    layer = RoutedLayer(TransformerConfig(8, 1, 2, 8), gated=gated)
    states, v_p, v_h = torch.randn(2, 3, 8), sequences(4, 2), sequences(1, 3)
    o_p = states + torch_attention(layer.post_route, layer.route_norm(states), v_p)[0]
    o_h = states + torch_attention(layer.history_route, layer.route_norm(states), v_h)[0]
    expected = o_p + o_h - states
    if gated:
        w, b = layer.gate.linear.parameters()
        alpha = 1 / (1 + torch.exp(-(o_p @ w[:, :8].T + o_h @ w[:, 8:].T + b)))
        expected = alpha * o_p + (1 - alpha) * o_h
    cache = layer.init_cache(v_p, v_h)
    assert_close(layer.attend(states, cache.post, cache.history), expected)


def test_eqs_13_and_14_worked_by_hand():
    gate = RoutingGate(2)
    always(gate.linear, 1.0, 3.0)  # sigmoid(log 3) = 3/4
    mixed, alpha = gate(torch.tensor([2.0, 4.0]), torch.tensor([0.0, 8.0]))
    assert_close(alpha, torch.tensor([0.5, 0.75]))
    assert_close(mixed, torch.tensor([1.0, 5.0]))


@pytest.fixture
def blog_batch(toy):
    """Make a batch of blog posts, which are of class 1, bound for chat, which is class 2."""

    def make(method):
        posts = [post for post in toy.train if post.style == "blog"][4:8]
        method.training_set.draw_bucket = lambda *_: posts
        return method.batch(Random(0))

    return make


def test_eq_15_labels_posts_and_reconstructions_by_style_and_transfers_as_0(tiny, blog_batch):
    _, method = tiny("persona")
    always(method.discriminator.output, 0.5, 0.3, 0.2)
    expected = -(math.log(0.3) + math.log(0.3) + math.log(0.5)) / 3
    assert method.classifier_loss(blog_batch(method)).item() == pytest.approx(expected)


def test_the_conditional_classifier_also_calls_a_post_in_the_wrong_style_fake(tiny, blog_batch):
    _, method = tiny("style-transformer-conditional")
    always(method.discriminator.output, 0.1, 0.7, 0.2)
    expected = -(2 * math.log(0.9) + 2 * math.log(0.1)) / 4
    assert method.classifier_loss(blog_batch(method)).item() == pytest.approx(expected)


def test_eq_16_is_the_likelihood_of_a_post_under_its_own_style_and_history(tiny, toy, blog_batch):
    model, method = tiny("persona", **UNAIDED)
    batch, posts = blog_batch(method), [post.tokens for post in toy.train[:8]]
    items = [Item(posts[n], 0, tuple(posts[n - 3 : n])) for n in range(4, 8)]
    expected = -model.generator.log_likelihood(items, posts[4:]).mean()
    assert_close(method.self_loss(batch.posts, batch.own), expected)


def test_eq_17_asks_for_the_other_styles_class(tiny, blog_batch):
    _, method = tiny("persona")
    always(method.discriminator.output, 0.5, 0.3, 0.2)
    batch = blog_batch(method)
    assert method.style_loss(Texts.of(batch.posts), batch).item() == pytest.approx(-math.log(0.2))


def test_eq_18_restores_the_post_from_the_transfer_without_teacher_forcing(tiny, blog_batch):
    """No step reads the target, so each has one distribution, whatever the post is."""
    model, method = tiny("persona", **UNAIDED)
    batch, generator = blog_batch(method), model.generator
    transfers = generator.texts([("cake", "was", "so", "odd", "again", "today")] * 4)
    steps = []
    with generator.decoder.register_forward_hook(lambda *call: steps.append(call[2])):
        generator.soft_rewrite(transfers, batch.own)
    each = torch.cat(steps, dim=1).gather(2, batch.posts[..., None])[..., 0]
    expected = -each[batch.posts >= END].sum() / 4
    assert_close(method.cycle_loss(transfers, batch), expected)


def test_the_generator_descends_the_weighted_sum_of_its_three_losses(tiny, monkeypatch):
    weights = {"train.self_weight": 2, "train.style_weight": 3, "train.cycle_weight": 5}
    _, method = tiny("persona", **weights)
    totals = []
    monkeypatch.setattr(torch.Tensor, "backward", lambda loss: totals.append(loss.item()))
    each = method.generator_step(Step(Random(0), 0.5))
    assert totals == pytest.approx([2 * each["self"] + 3 * each["style"] + 5 * each["cycle"]])


def test_a_round_trains_the_classifier_and_then_the_generator(tiny):
    _, method = tiny("persona", **{"train.critic_updates": 3, "train.generator_updates": 2})
    taken = []
    for name in ("classifier_step", "generator_step"):
        setattr(method, name, lambda _, name=name: taken.append(name[0]) or {})
    method.adversarial_round(Step(Random(0), 0))
    assert "".join(taken) == "cccgg"


@pytest.mark.slow
def test_the_conditional_discriminator_learns_whether_a_style_fits(moods):
    system = "style-transformer-conditional"
    torch.manual_seed(0)
    settings = resolve_settings("smoke", system, {"train.critic_rate": 5e-3}, kind="sentences")
    _, method = build(system, moods, settings)
    for number in range(120):
        method.real_posts_step(Step(Random(number), 0.3))
    posts = method.generator.texts([post.tokens for post in moods.test if post.style == "sad"])
    own, other = (
        -method.discriminator(posts, torch.tensor([moods.styles.index(s)] * len(posts.words))).real
        for s in ("sad", "glad")
    )
    assert max(own) < math.log(2) < min(other)
