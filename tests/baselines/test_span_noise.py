"""Rough rewrites of a corpus in which one word marks each style."""

from random import Random

import pytest
import torch

from tests.toys import MOODS
from xstyle.baselines.span_noise import SpanNoise
from xstyle.presets import resolve_settings
from xstyle.systems.model import build
from xstyle.training.profile import Profile


@pytest.mark.slow
def test_span_noise_swaps_the_marker_alone(moods):
    method = build("mssrnet", moods, resolve_settings("smoke", "mssrnet"))[1]
    posts, rng = method.training_set, Random(0)
    noise = SpanNoise(posts.profile, posts.posts, posts.word_vectors)
    for post in [post for post in moods.train if post.style == "glad"][:50]:
        rough = noise(post, "sad", rng)
        assert rough[:8] + rough[9:] == post.tokens[:8] + post.tokens[9:]
        assert rough[8] in MOODS["sad"]


@pytest.mark.slow
def test_span_noise_survives_a_style_that_its_sample_lacks(moods):
    profile, post = Profile.of(moods, 1000), moods.test[0]
    noise = SpanNoise(profile, [post], torch.ones(len(profile.vocabulary), 2).numpy())
    assert noise(post, "sad", Random(0)) == post.tokens
