"""Notebook 12's own cells against the package, and the toy reviews on which they train."""

from random import Random

import pytest
import torch

from xstyle.course import live
from xstyle.training.method import Step
from xstyle.workflows.notebooks import code_cells, notebook_folder, read_notebook

SOURCE = "bland soup , and very rude waiter !"


@pytest.fixture
def lesson():
    """The names that the cells tagged `loop` define."""
    names = {}
    for cell in code_cells(read_notebook(notebook_folder() / "12_mssrnet_training.ipynb"), "loop"):
        exec(cell.source, names)
    return names


def weights(method):
    networks = torch.nn.ModuleDict({"generator": method.generator, "critics": method.critics})
    return {name: weight.clone() for name, weight in networks.state_dict().items()}


@pytest.mark.slow
def test_each_of_the_lessons_steps_gives_the_packages_update(lesson):
    ours = lesson["package"]
    # Adam divides by a gradient's size, which would magnify single precision's rounding.
    ours.generator.double()
    ours.critics.double()
    theirs = live.copy_of(ours)
    # At a share of 0 this noise changes no word, but it would still use up random numbers.
    assert theirs.settings.aids.noise == 0
    theirs.training_set.word_noise = torch.clone

    kinds = ("teacher", "warm", "critic", "reconstruction", "adversarial")
    schedule = [([lesson[f"{kind}_step"]], getattr(theirs, f"{kind}_step")) for kind in kinds]
    schedule.append((lesson["ALGORITHM_1"], theirs.adversarial_round))
    for seed, (our_steps, their_step) in enumerate(schedule):
        before, rng = weights(ours), Random(seed)
        torch.manual_seed(seed)
        for step in our_steps:
            step(rng)
        torch.manual_seed(seed)
        their_step(Step(Random(seed), progress=0))

        after = weights(ours)
        torch.testing.assert_close(after, weights(theirs), rtol=0, atol=1e-7)
        assert max((after[name] - before[name]).abs().max() for name in after) > 1e-4


@pytest.mark.parametrize(
    ("output", "style", "content", "all_right"),
    [
        ("fresh soup , and very friendly waiter !", 1, 1, 1),
        (SOURCE, 0, 1, 0),
        ("tasty soup , and very rude waiter !", 0, 1, 0),
        ("quick soup , and very friendly waiter !", 1, 1, 0),
        ("tasty fish , and very friendly waiter !", 1, 5 / 6, 0),
        ("tasty soup , and very friendly waiter ! !", 1, 1, 0),
        ("tasty soup", 1, 1 / 6, 0),
        ("", 0, 0, 0),
    ],
)
def test_a_reviews_scores_tell_each_kind_of_failure(output, style, content, all_right):
    scores = live.score_review(tuple(SOURCE.split()), tuple(output.split()), "positive")
    assert scores == {"style reached": style, "content kept": content, "all right": all_right}


def test_held_out_reviews_are_unseen_and_of_their_own_sentiment():
    reviews = live.reviews()
    assert not {post.text for post in reviews.train} & {post.text for post in reviews.dev}
    assert {post.style for post in reviews.dev} == set(live.SENTIMENTS)
    for post in reviews.dev:
        assert live.score_review(post.tokens, post.tokens, post.style)["style reached"] == 1
