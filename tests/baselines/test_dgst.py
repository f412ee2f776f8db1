"""DGST, on a generated corpus whose right answers are known."""

from itertools import product
from random import Random

import pytest

from tests.trained import train_model
from xstyle.baselines.dgst import overwritten
from xstyle.corpus.dataset import Dataset
from xstyle.corpus.examples import Example, Request
from xstyle.presets import resolve_settings
from xstyle.systems.model import Model, build
from xstyle.training.generator import Item
from xstyle.training.method import Step

VERDICTS = {"cold": "grim", "mild": "fair", "warm": "grand"}
THINGS = ("soup", "bread", "tea", "rice", "cake", "fish")
SMALL = {
    "train.batch": 3,
    "train.max_epochs": 1000,
    "baseline.embedding": 16,
    "rival.dgst_state": 32,
    "rival.budget": 5,
    "rival.rate_factor": 6,
}


@pytest.fixture(scope="module")
def reviews():
    """Three styles that differ in one word."""
    texts = product(VERDICTS.items(), THINGS, ("today", "tonight", "lately", "again"))
    posts = [
        Example(str(number), " ".join(tokens), tokens, style)
        for number, ((style, verdict), thing, day) in enumerate(texts)
        for tokens in [(thing, "was", verdict, day, ".")]
    ]
    name = "verdicts"
    return Dataset(name, name, "spaces", tuple(VERDICTS), False, posts[::7], [], lambda: posts)


@pytest.fixture(scope="module")
def dgst(reviews):
    return train_model("dgst", reviews, resolve_settings("smoke", "dgst", SMALL), 0, progress=False)


@pytest.mark.slow
def test_dgst_changes_the_verdict_and_keeps_the_rest_after_saving(dgst):
    model = Model.from_files(dgst.model.to_files())
    for style, verdict in VERDICTS.items():
        other = "grim" if verdict != "grim" else "grand"
        outputs = [
            answer.text
            for answer in model.rewrite(
                [Request(f"{t} was {other} today .", style) for t in THINGS]
            )
        ]
        right = [o == f"{t} was {verdict} today ." for t, o in zip(THINGS, outputs, strict=True)]
        assert sum(right) >= 4


@pytest.mark.slow
def test_dgst_is_never_chosen_from_its_warm_start(dgst):
    assert {row["phase"] for row in dgst.curves if row["name"] == "dev merit"} == {"noisy", "clean"}


@pytest.mark.slow
def test_dgst_dual_losses_are_the_likelihoods_of_the_post_and_of_its_round_trip(dgst, reviews):
    posts = [next(post for post in reviews.train if post.style == s) for s in ("cold", "warm")]
    settings = resolve_settings("smoke", "dgst", {**SMALL, "baseline.sampled_softmax": False})
    model, method = build("dgst", reviews, settings)
    generator = model.generator
    generator.load_state_dict(dgst.model.generator.state_dict())
    method.posts = [[generator.profile.vocabulary.encode(post.tokens)] for post in posts]
    answers = [post.tokens for post in posts]
    there = generator.generate([Item(post, 1 - style) for style, post in enumerate(answers)])
    expected = {
        name: -generator.log_likelihood(list(map(Item, sources, (0, 1))), answers).sum().item()
        for name, sources in {"self": answers, "cycle": [d.script.words for d in there]}.items()
    }
    assert method.dual_step(0.0, Step(Random(0), 0.5)) == pytest.approx(expected, rel=1e-3)


def test_noise_overwrites_its_share_of_places_and_moves_nothing():
    post = list(range(100, 2100))
    noised = overwritten(post, 0.3, range(6, 10), Random(0))
    changed = [new for old, new in zip(post, noised, strict=True) if new != old]
    assert set(changed) == {6, 7, 8, 9}
    assert len(changed) / len(post) == pytest.approx(0.3, abs=0.03)
