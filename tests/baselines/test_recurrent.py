"""Each recurrent baseline, on a generated corpus whose right answers are known."""

import math
from itertools import product
from random import Random

import pytest
import torch
from torch import nn

from tests.trained import train_model
from xstyle.corpus.dataset import Dataset
from xstyle.corpus.examples import Example, Request
from xstyle.errors import InputError
from xstyle.presets import resolve_settings
from xstyle.systems.model import Model, build
from xstyle.training.method import Step

pytestmark = pytest.mark.slow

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
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("xstyle.baselines.deletion._MOST_MARKERS", 1)
        return train_model(
            request.param, reviews, settings(request.param, 100), 0, progress=False
        ).model


def test_the_stack_start_copies_before_any_training(reviews):
    def share_copied(stack_start):
        chosen = settings("delete-only", 1, state=192, embedding=64, stack_start=stack_start)
        generator = build("delete-only", reviews, chosen)[0].generator
        posts = torch.randint(6, len(generator.words.bias), (100, 3)).tolist()
        codes = nn.functional.pad(generator.encode(posts), (0, generator.attribute_width))
        forced = generator.teacher_force(generator.decoder, codes, posts)
        guesses = (forced.outputs @ generator.words.vectors.T).argmax(dim=1)
        return (guesses == forced.targets).float().mean()

    assert share_copied(True) > 0.6
    assert share_copied(False) < 0.2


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
    [("multi-decoder", "_ENTROPY_WEIGHT"), ("cross-alignment", "_ADVERSARIAL_WEIGHT")],
)
def test_the_adversary_reaches_the_encoder(reviews, system, weight, monkeypatch):
    def encoder_after_training(value):
        monkeypatch.setattr(f"xstyle.baselines.adversarial.{weight}", value)
        torch.manual_seed(0)
        model, method = build(system, reviews, settings(system, 1))
        for number in range(30):
            method.phases()[-1].run(Step(Random(number), 0.5))
        return model.generator.encoder.gru.weight_hh_l0

    assert not torch.allclose(encoder_after_training(0), encoder_after_training(1), atol=1e-4)


@pytest.mark.parametrize("system", BASELINES)
def test_four_chinese_posts_are_enough_to_train_with_the_aids_off(system):
    tiny = corpus([("甲", "我很好"), ("甲", "天晴"), ("乙", "我很累"), ("乙", "雨")])
    chosen = settings(system, 2, stack_start=False, sampled_softmax=False)
    model = Model.from_files(train_model(system, tiny, chosen, 0, progress=False).model.to_files())
    written = set(model.rewrite([Request("我 很 好", "乙")])[0].text) - {" "}
    assert written
    assert written <= set("我很好")


@pytest.mark.parametrize("change", [{"embedding": 0}, {"state": 0}])
def test_impossible_settings_are_refused(change):
    with pytest.raises(InputError, match=r"baseline\..*choose"):
        settings("delete-only", 1, **change)
