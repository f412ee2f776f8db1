"""Looking inside the two papers' models."""

import pytest
import torch

from tests.toys import MOODS, trained_on_moods
from xstyle.analysis.probes import probe, probes, style_strengths, trace
from xstyle.corpus.examples import Request
from xstyle.errors import InputError

pytestmark = pytest.mark.slow


@pytest.fixture(scope="module")
def model(moods):
    """Its teacher alone is trained, which is all that these tests read."""
    steps = dict.fromkeys(("train.warm_steps", "train.critic_steps", "train.steps"), 1)
    return trained_on_moods("mssrnet", moods, **steps)


def test_a_trace_covers_each_token_and_post(untrained, planted):
    model, _ = untrained("persona")
    model.generator.eval()
    request = next(case for case in planted.cases("dev") if case.history).request
    seen = trace(model, request)
    assert seen.attention.shape == (len(seen.steps), len(request.history))
    assert seen.attention.sum(axis=1).tolist() == pytest.approx([1] * len(seen.steps), abs=1e-5)
    with pytest.raises(InputError, match="needs a history"):
        trace(model, Request(request.text, request.target))


def test_the_teacher_weighs_the_style_word_most(model, moods):
    post = moods.test[0]
    table = style_strengths(model, post.text, post.style, "sad")
    assert table.sum().tolist() == pytest.approx([1, 1], abs=1e-5)
    assert table["teacher's weight"].idxmax() in MOODS[post.style]


def test_a_probe_finds_what_is_there_and_no_more(model, moods):
    noise, labels = torch.randn(300, 4, generator=torch.manual_seed(0)), torch.arange(300) % 2
    assert probe(noise.numpy(), labels.numpy()) < 0.6
    assert probe((noise + 3 * labels[:, None]).numpy(), labels.numpy()) > 0.95
    read = probes(model, [p.text for p in moods.test], [p.style for p in moods.test])
    assert read.loc["always the commonest", "style read"] == pytest.approx(1 / 3)
