from itertools import product
from random import Random

import pytest
import torch

from xstyle.corpus.dataset import Dataset
from xstyle.corpus.examples import Example
from xstyle.layers.transformer import Sequences
from xstyle.presets import UNAIDED, resolve_settings
from xstyle.systems.model import build

TINY = {
    "model.width": 8,
    "model.heads": 2,
    "model.feed_forward": 8,
    "model.layers": 1,
    "model.critic_layers": 1,
    "model.beam": 1,
    "history.layers": 1,
    "history.posts": 3,
    "mssrnet.style_layers": 1,
    "mssrnet.reconstruction_updates": 1,
    "train.batch": 4,
    "train.critic_updates": 1,
    "train.generator_updates": 1,
}
HABITS = {
    ("ann", "blog"): "rather",
    ("ann", "chat"): "so",
    ("bob", "blog"): "quite",
    ("bob", "chat"): "super",
}


@pytest.fixture(autouse=True)
def seeded():
    torch.manual_seed(0)


@pytest.fixture(scope="session")
def toy():
    """Two authors, who each have a word of their own on each platform. No two posts are alike."""
    posts = []
    for (user, style), habit in HABITS.items():
        said = list(product(("soup", "tea", "cake"), ("good", "odd"), ((), ("again", "today"))))
        Random(habit).shuffle(said)
        for day, (thing, verdict, more) in enumerate(said):
            tokens = (thing, "was", habit, verdict, *more)
            posts.append(Example(f"{habit}{day}", " ".join(tokens), tokens, style, user, day, day))
    return Dataset("toy", "habits", "spaces", ("blog", "chat"), True, posts[::7], [], lambda: posts)


@pytest.fixture(params=[{}, UNAIDED], ids=["aided", "unaided"])
def aids(request):
    return request.param


@pytest.fixture(scope="session")
def tiny_settings():
    def make(system, preset="smoke", **changes):
        sizes = TINY | ({"history.posts": 0} if system.startswith("style-transformer") else {})
        return resolve_settings(preset, system, sizes | changes)

    return make


@pytest.fixture(scope="session")
def tiny(toy, tiny_settings):
    """Build a system's model and method, with a preset's aids and losses at the smallest size."""

    def make(system, preset="smoke", **changes):
        torch.manual_seed(0)
        return build(system, toy, tiny_settings(system, preset, **changes))

    return make


@pytest.fixture(scope="session")
def sequences():
    """Make random vectors, in rows of the given lengths."""

    def make(*lengths):
        mask = torch.arange(max(lengths)) < torch.tensor(lengths)[:, None]
        return Sequences(torch.randn(*mask.shape, 8), mask)

    return make
