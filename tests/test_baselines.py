"""The recurrent layers against torch's own, the tables against plain counting, and each
baseline on a generated corpus whose right answers are known."""

import math
from collections import Counter
from itertools import product
from random import Random

import numpy as np
import pytest
import torch
from torch import nn

from tests.trained import train_model
from xstyle.baselines.adversarial import gumbel_softmax, shuffled
from xstyle.baselines.deletion import MarkerBank, MarkerTable, StyleModels, as_grams
from xstyle.baselines.networks import GRU, Decoder, Packing, TextCNN, WordTable, beam_search
from xstyle.corpus.dataset import Dataset
from xstyle.corpus.examples import END, START, Example, Request
from xstyle.errors import InputError
from xstyle.presets import resolve_settings
from xstyle.systems.model import Model, build
from xstyle.training.method import Step
from xstyle.training.ngrams import count_ngrams, look_up, ngrams

BASELINES = ("cross-alignment", "multi-decoder", "delete-only", "delete-and-retrieve")
VERDICTS = {"cold": "grim", "mild": "fair", "warm": "grand"}
THINGS = ("soup", "bread", "tea", "rice", "cake", "fish")
DAYS = ("today", "tonight", "lately", "again")
SMALL = {
    "train.batch": 6,
    "train.max_epochs": 1000,
    "baseline.state": 32,
    "baseline.embedding": 16,
    "baseline.rate": 0.01,
    "baseline.code": 5,
}


def corpus(posts):
    examples = [
        Example(str(number), " ".join(tokens), tuple(tokens), style)
        for number, (style, tokens) in enumerate(posts)
    ]
    styles = tuple(sorted({post.style for post in examples}))
    name = f"toy-{len(examples)}"
    return Dataset(name, name, "spaces", styles, False, examples[::7], [], lambda: examples)


def settings(system, steps, **more):
    more = {f"baseline.{name}": value for name, value in more.items()}
    return resolve_settings("smoke", system, {**SMALL, "train.warm_steps": steps, **more})


@pytest.fixture(autouse=True)
def seeded():
    torch.manual_seed(0)


@pytest.fixture(scope="module")
def reviews():
    """Three styles that differ in one word. Some posts hold a number, or a word seen once."""
    posts = []
    for (style, verdict), thing, day in product(VERDICTS.items(), THINGS, DAYS):
        rare = "q" + "".join(Random(len(posts)).choices("abcdefgh", k=8))
        for opening in ("the", "42", rare):
            posts.append((style, [opening, thing, "was", verdict, day, "."]))
    return corpus(posts)


@pytest.fixture(scope="module", params=BASELINES)
def trained(request, reviews):
    chosen = settings(request.param, 100, markers=1)
    return train_model(request.param, reviews, chosen, 0, progress=False).model


def test_gru_matches_torchs_in_states_and_gradients():
    ours, theirs = GRU(3, 4).double(), nn.GRU(3, 4, batch_first=True).double()
    theirs.weight_ih_l0, theirs.bias_ih_l0 = ours.drive.weight, ours.drive.bias
    theirs.weight_hh_l0 = ours.recur.weight
    nn.init.zeros_(theirs.bias_hh_l0)
    lengths = torch.tensor([2, 5, 1, 5, 3])
    mask = torch.arange(5) < lengths[:, None]
    inputs = torch.randn(5, 5, 3, dtype=torch.double, requires_grad=True)
    first = torch.randn(5, 4, dtype=torch.double, requires_grad=True)
    packing = Packing.of(mask)
    packed = ours(ours.drive(packing.pack(inputs)), first, packing)
    expected = theirs(inputs, first[None])[0] * mask[..., None]
    torch.testing.assert_close(packing.unpack(packed), expected)
    torch.testing.assert_close(packed[packing.last], expected[range(5), lengths - 1])
    wanted, weights = [inputs, first, *ours.parameters()], torch.randn_like(expected)
    torch.testing.assert_close(
        torch.autograd.grad(packing.unpack(packed), wanted, weights),
        torch.autograd.grad(expected, wanted, weights),
    )


def test_a_wide_beam_finds_every_allowed_output_with_its_probability():
    words, decoder = WordTable(6, 4), Decoder(4, 5, context=3, pieces=2)
    cue, quotas = decoder.cue(torch.randn(1, 3)), torch.tensor([[0, 0, 0, 3, 0, 1]])
    ids, scores = beam_search(
        decoder, words, cue, quotas=quotas, limits=torch.tensor([3]), beam=20, marks=(START, END)
    )
    found = {
        tuple(row[: row.index(END)]): score
        for row, score in zip(ids[0].tolist(), scores[0].tolist(), strict=True)
        if score > -math.inf
    }
    expected = {}
    for output in (each for length in (1, 2, 3) for each in product((3, 5), repeat=length)):
        path = torch.tensor([START, *output, END])
        states = decoder(words(path[:-1]), cue, Packing.of(path[None, 1:] > 0))
        each = words.log_probability(decoder.output(states), path[1:], sampled=False)
        expected[output] = each.sum().item()
    assert found == pytest.approx({k: v for k, v in expected.items() if k.count(5) < 2}, abs=1e-4)


def test_the_sampled_softmax_estimates_the_full_one():
    words = WordTable(2000, 8)
    words.shares.copy_(nn.functional.normalize(1 / torch.arange(1.0, 2001), p=1, dim=0))
    words.bias.data = words.shares.log()
    targets, outputs = words.shares.multinomial(500, replacement=True), 0.1 * torch.randn(500, 8)
    sampled, full = (words.log_probability(outputs, targets, sampled=s) for s in (True, False))
    presence = 1 - (1 - words.shares[targets]) ** 500
    assert (sampled + presence.log() - full).abs().max() < 0.15


def test_the_stack_start_copies_before_any_training(reviews):
    def share_copied(stack_start):
        chosen = settings("delete-only", 1, state=192, embedding=64, stack_start=stack_start)
        generator = build("delete-only", reviews, chosen)[0].generator
        posts = torch.randint(6, len(generator.words.bias), (100, 3)).tolist()
        codes = nn.functional.pad(generator.read(posts), (0, generator.attribute_width))
        states, targets, _ = generator.force(generator.decoder, codes, posts)
        guesses = (generator.decoder.output(states) @ generator.words.vectors.T).argmax(dim=1)
        return (guesses == targets).float().mean()

    assert share_copied(True) > 0.6
    assert share_copied(False) < 0.2


def test_the_discriminator_is_five_convolutions_and_ignores_padding():
    discriminator, states = TextCNN(4, 3), torch.randn(1, 6, 4)
    nn.init.zeros_(discriminator.taps.bias)
    kernels = discriminator.taps.weight.view(15, 3, 4).split([1, 2, 3, 4, 5])
    maps = [
        nn.functional.conv1d(nn.functional.pad(states.mT, (0, len(k) - 1)), k.permute(1, 2, 0))
        for k in kernels
    ]
    expected = discriminator.verdict(nn.functional.leaky_relu(torch.cat(maps, 1)).amax(dim=2))
    longer = torch.cat([states, torch.randn(1, 3, 4)], dim=1)
    torch.testing.assert_close(discriminator(longer, torch.arange(9)[None] < 6), expected[:, 0])


def test_gumbel_samples_follow_the_distribution_and_are_nearly_one_hot():
    chances = torch.tensor([0.6, 0.3, 0.1])
    samples = gumbel_softmax(chances.log().expand(5000, 3))
    torch.testing.assert_close(samples.mean(dim=0), chances, atol=0.03, rtol=0)
    assert samples.amax(dim=1).mean() > 0.9


def test_shuffling_moves_words_no_further_than_its_reach():
    moved = shuffled(range(500), 3, Random(0))
    assert sorted(moved) == list(range(500))
    assert max(abs(place - word) for place, word in enumerate(moved)) == 3


def test_ngram_counts_match_plain_counting():
    chance = Random(0)
    posts = [
        [chance.choices(range(6, 10), k=chance.randrange(7)) for _ in range(40)] for _ in "abc"
    ]
    plain = [
        Counter(
            (START, *post, END)[place : place + size]
            for post in own
            for size in range(1, 5)
            for place in range(len(post) + 3 - size)
        )
        for own in posts
    ]
    grams, counts = count_ngrams(posts, 4)
    twice = [gram for gram, count in sum(plain, Counter()).items() if count > 1]
    expected = {gram: [own[gram] for own in plain] for gram in twice}
    assert dict(zip(as_grams(grams), counts.tolist(), strict=True)) == expected


def test_ngrams_are_listed_shortest_first_and_never_overrun_the_post():
    assert ["".join(run) for run in ngrams("abc", 4)] == ["a", "b", "c", "ab", "bc", "abc"]
    assert not list(ngrams([], 3))


def test_a_missing_key_is_looked_up_as_zero():
    keys, rows, wanted = np.array([3, 7]), np.array([[1, 2], [5, 6]]), np.array([7, 0, 9, 3])
    assert look_up(keys, rows, wanted).tolist() == [[5, 6], [0, 0], [0, 0], [1, 2]]
    assert look_up(keys, rows[:, 0], wanted).tolist() == [5, 0, 0, 1]
    assert look_up(keys[:0], rows[:0], wanted).tolist() == [[0, 0]] * 4


def test_markers_have_the_papers_salience_and_go_longest_first():
    table = MarkerTable()
    table.learn([[[6, 7, 8]] * 39 + [[9, 9, 9]], [[6, 9, 8]] * 39 + [[7, 9, 9]]], 15, 100)
    salience = dict(zip(as_grams(table.grams), table.salience.tolist(), strict=True))
    assert salience[7,] == pytest.approx((39 + 1) / (1 + 1))
    assert (6,) not in salience
    assert table.split([8, 6, 7, 8, 6, 9, 7], [0]) == ([8, 6, 9], [(6, 7, 8), (7,)])
    near = {table.similar((6, 7), 0, Random(seed)) for seed in range(20)}
    assert near == {(7,), (6, 7, 8)}


def test_a_subtle_style_gets_markers_and_a_merely_larger_one_gets_none():
    table = MarkerTable()
    table.learn([[[6]] * 80 + [[7]] * 20, [[6]] * 20 + [[7]] * 80], 15, 100)
    assert as_grams(table.grams) == [(6,), (7,)]
    table.learn([[[6, 7]] * 1000, [[6, 7]] * 20], 15, 100)
    assert not len(table.grams)


def test_each_styles_language_model_prefers_its_own_word_order():
    models = StyleModels()
    models.learn([[[6, 7, 8]] * 50, [[8, 7, 6]] * 50])
    assert models.log_perplexity([6, 7, 8], 0) < 0.1
    assert models.log_perplexity([6, 7, 8], 1) > 2


def test_markers_are_borrowed_from_the_target_post_with_the_closest_content():
    posts = [[[6, 10]] * 20 + [[7, 11]] * 20, [[6, 12]] * 20 + [[7, 13]] * 20]
    table, bank = MarkerTable(), MarkerBank(14)
    table.learn(posts, 15, 2)
    bank.learn(posts, table)
    assert bank.nearest([[7], [9, 6]], 1, 2) == [[[13], [13]], [[12], [12]]]
    assert bank.nearest([[7]], 0, 1) == [[[11]]]


def test_a_baseline_swaps_the_verdict_and_keeps_the_topic(trained):
    """Chance would get a third of the verdicts and a sixth of the topics."""
    asked = [(a, b, thing) for a, b, thing in product(VERDICTS, VERDICTS, THINGS) if a != b]
    requests = [Request(f"the {thing} was {VERDICTS[a]} today .", b) for a, b, thing in asked]
    pairs = list(zip(asked, trained.rewrite(requests), strict=True))
    assert sum(VERDICTS[b] in answer.text for (_, b, _), answer in pairs) > 0.7 * len(pairs)
    assert sum(thing in answer.text for (_, _, thing), answer in pairs) > 0.5 * len(pairs)


def test_a_saved_baseline_answers_alike_whatever_the_batch(trained):
    requests = [Request("42 tea was grim .", "warm"), Request("the cake was fair again .", "cold")]
    answers, loaded = trained.rewrite(requests), Model.from_files(trained.to_files())
    for request, answer in zip(requests, answers, strict=True):
        assert loaded.rewrite([request])[0].text == answer.text
        scores = loaded.log_likelihood([request], [answer.text])
        assert scores == pytest.approx([answer.log_probability], abs=1e-3)


def test_odd_inputs_give_no_unknown_mark_or_invented_number(trained):
    texts = ["", "grim", "zebra soup was grim today .", "7 tea", "汤很难喝。", "tea was fair " * 50]
    for answer in trained.rewrite([Request(text, style) for text in texts for style in VERDICTS]):
        assert "<unk" not in answer.text
        assert "42" not in answer.text
        assert math.isfinite(answer.log_probability)


@pytest.mark.parametrize(
    ("system", "weight"),
    [("multi-decoder", "entropy_weight"), ("cross-alignment", "alignment_weight")],
)
def test_the_adversary_reaches_the_encoder(reviews, system, weight):
    def encoder_after_training(value):
        torch.manual_seed(0)
        model, method = build(system, reviews, settings(system, 1, **{weight: value}))
        for number in range(30):
            method.phases()[-1].run(Step(Random(number), 0.5))
        return model.generator.encoder.gru.recur.weight

    assert not torch.allclose(encoder_after_training(0), encoder_after_training(1), atol=1e-4)


@pytest.mark.parametrize("system", BASELINES)
def test_four_chinese_posts_are_enough_to_train_with_the_aids_off(system):
    tiny = corpus([("甲", "我很好"), ("甲", "天晴"), ("乙", "我很累"), ("乙", "雨")])
    chosen = settings(system, 2, stack_start=False, sampled_softmax=False)
    model = Model.from_files(train_model(system, tiny, chosen, 0, progress=False).model.to_files())
    written = set(model.rewrite([Request("我 很 好", "乙")])[0].text) - {" "}
    assert written
    assert written <= set("我很好")


@pytest.mark.parametrize("change", [{"dropout": 1}, {"state": 0}])
def test_impossible_settings_are_refused(change):
    with pytest.raises(InputError, match=r"baseline\..*choose"):
        settings("delete-only", 1, **change)
