"""CrossAlignment's two kinds of noise."""

from random import Random

import torch

from xstyle.baselines.adversarial import gumbel_softmax, shuffled


def test_gumbel_samples_follow_the_distribution_and_are_nearly_one_hot():
    chances = torch.tensor([0.6, 0.3, 0.1])
    samples = gumbel_softmax(chances.log().expand(5000, 3))
    torch.testing.assert_close(samples.mean(dim=0), chances, atol=0.03, rtol=0)
    assert samples.amax(dim=1).mean() > 0.9


def test_shuffling_moves_words_no_further_than_its_reach():
    moved = shuffled(range(500), 3, Random(0))
    assert sorted(moved) == list(range(500))
    assert max(abs(place - word) for place, word in enumerate(moved)) == 3
