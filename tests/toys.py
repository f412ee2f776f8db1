"""Toy corpora whose right rewrites are known, and fixtures that build tiny models on them."""

from itertools import product
from random import Random

import pytest
import torch

from tests.trained import train_model
from xstyle.corpus.dataset import Dataset
from xstyle.corpus.examples import Example
from xstyle.layers.transformer import Sequences
from xstyle.presets import UNAIDED, resolve_settings
from xstyle.runs.plan import load_dataset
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
MOODS = {"glad": ("superb", "lovely"), "sad": ("awful", "dreary"), "shocked": ("wild", "unreal")}
THINGS = [start + end for start in "bdfgklmn" for end in ("ane", "ilo", "umo")]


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


@pytest.fixture(scope="session")
def moods(tmp_path_factory):
    """Three styles, each marked by one word of a sentence."""
    folder, rng = tmp_path_factory.mktemp("moods"), Random(0)
    for split, count in (("train", 400), ("dev", 10), ("test", 10)):
        for style, words in MOODS.items():
            lines = (
                "the {} by the {} near {} was {} today .\n".format(
                    *rng.sample(THINGS, 3), rng.choice(words)
                )
                for _ in range(count)
            )
            (folder / f"{split}.{style}").write_text("".join(lines))
    return load_dataset(folder, resolve_settings("smoke").data)


def trained_on_moods(system, dataset, **changes):
    budget = {"train.warm_steps": 120, "mssrnet.teacher_steps": 40, **changes}
    settings = resolve_settings("smoke", system, budget, kind="sentences")
    return train_model(system, dataset, settings, 0, progress=False).model


def share_right(model, dataset, **options):
    """Right is the same sentence with a word of the target's in place of the mood."""
    cases = dataset.cases("test")
    answers = model.rewrite([case.request for case in cases], **options)
    return sum(
        any(a.text.split() == [*c.example.tokens[:8], w, "today", "."] for w in MOODS[c.target])
        for a, c in zip(answers, cases, strict=True)
    ) / len(cases)
