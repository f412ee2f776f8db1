"""A model of every system, as earlier releases stored it. Mend the code, never the fixture."""

import json
import zlib
from pathlib import Path

import pytest
import safetensors.torch

import xstyle
from tests.trained import train_model
from xstyle.corpus.dataset import Dataset
from xstyle.corpus.examples import Example, Request
from xstyle.errors import InputError
from xstyle.files import read_folder
from xstyle.formats.models import content_lost
from xstyle.presets import resolve_settings
from xstyle.systems.model import Model

pytestmark = pytest.mark.slow

FIXTURES = Path(__file__).parents[1] / "fixtures"
STORED, FORMAT_3 = FIXTURES / "format-1-models", FIXTURES / "format-3-models"
MODELS = sorted(path.name for path in STORED.iterdir() if path.is_dir())
# The first release's table of systems. Rows that are added later do not belong here.
RELEASED = """
persona persona-s persona-t persona-c persona-no-post-aware persona-no-history-aware
persona-no-bi-attention persona-history-5 persona-history-10 persona-history-15 persona+
style-transformer style-transformer-conditional cross-alignment multi-decoder delete-only
delete-and-retrieve mssrnet mssrnet-no-sequential mssrnet-no-teacher mssrnet-no-critics
mssrnet-warm-start mssrnet+ dgst dirr bartm
"""
ROUNDING = 0.01  # of a whole post's log-probability, between processors


def cases_of(name):
    for line in (STORED / f"{name}.jsonl").read_bytes().splitlines():
        case = json.loads(line)
        asked = json.loads((STORED / f"inputs-{case['language']}.json").read_bytes())[case["input"]]
        yield Request(asked["text"], asked["target"], tuple(asked["history"])), case


@pytest.fixture(scope="module", params=MODELS)
def stored(request):
    requests, cases = zip(*cases_of(request.param), strict=True)
    return xstyle.load_model(STORED / request.param), requests, cases


def test_every_released_system_has_a_model_that_changes_posts():
    headers = [json.loads((STORED / name / "model.json").read_bytes()) for name in MODELS]
    assert {header["system"] for header in headers} == set(RELEASED.split())
    for name in MODELS:
        pairs = [(request.text, case["rewrites"][0][1]) for request, case in cases_of(name)]
        assert len(pairs) == 10
        assert sum(output not in (source, "") for source, output in pairs) >= 5, name


def test_it_writes_what_it_wrote_at_each_strength(stored):
    model, requests, cases = stored
    for rewrites in zip(*(case["rewrites"] for case in cases), strict=True):
        strengths, texts, scores = zip(*rewrites, strict=True)
        answers = model.rewrite(requests, strength=strengths[0])
        assert tuple(answer.text for answer in answers) == texts
        assert [answer.log_probability for answer in answers] == pytest.approx(scores, abs=ROUNDING)


def test_it_gives_the_likelihoods_that_it_gave(stored):
    """Of its own rewrites, and of other posts."""
    model, requests, cases = stored
    for likelihoods in zip(*(case["likelihoods"] for case in cases), strict=True):
        texts, scores = zip(*likelihoods, strict=True)
        assert model.log_likelihood(requests, texts) == pytest.approx(scores, abs=ROUNDING)


@pytest.mark.parametrize("name", ["persona", "persona.unaided", "persona+", "mssrnet", "mssrnet+"])
def test_it_can_be_adapted_saved_and_opened_again(name, monkeypatch):
    original, requests = xstyle.load_model(STORED / name), [asked for asked, _ in cases_of(name)]
    posts = [
        Example(str(n), asked.text, original.tokens(asked.text), asked.target, "ann", n, n)
        for n, asked in enumerate(requests)
    ]
    segmentation = original.generator.profile.segmentation
    own = Dataset("own", "own", segmentation, original.styles, True, posts[:2], [], lambda: posts)
    monkeypatch.setattr(
        "xstyle.training.loop.AdaptationValidator.check", lambda *_: {"dev merit": 1}
    )
    settings = resolve_settings("smoke", original.system, {"train.adapt_steps": 1})
    adapted = train_model(original.system, own, settings, 0, start_from=original, progress=False)
    reopened = Model.from_files(adapted.model.to_files())
    assert (
        reopened.rewrite(requests) == adapted.model.rewrite(requests) != original.rewrite(requests)
    )


@pytest.mark.parametrize("name", ["persona", "mssrnet", "persona+", "persona+chinese", "mssrnet+"])
def test_a_format_3_model_writes_what_it_wrote(name):
    cases = list(map(json.loads, (FORMAT_3 / f"{name}.jsonl").read_bytes().splitlines()))
    requests = [Request(case["text"], case["target"], tuple(case["history"])) for case in cases]
    texts, scores = zip(*xstyle.load_model(FORMAT_3 / name).rewrite(requests), strict=True)
    assert list(texts) == [case["output"] for case in cases]
    assert scores == pytest.approx([case["log_probability"] for case in cases], abs=0.01)


def counts_in(files):
    return safetensors.torch.load(files["weights.safetensors"])["_extra_state"]


def test_damaged_counts_are_refused():
    files = read_folder(STORED / "persona+")
    weights = safetensors.torch.load(files["weights.safetensors"])
    weights["_extra_state"] = weights["_extra_state"][:99].clone()
    with pytest.raises(InputError, match="damaged"):
        Model.from_files(files | {"weights.safetensors": safetensors.torch.save(weights)})


def test_it_is_saved_again_without_the_authors_names_that_it_came_with():
    model = xstyle.load_model(STORED / "persona+")
    counts = model.generator.tables.counts._replace(profiles=[("annabel", 0)])
    model.generator.keep(model.generator.tables._replace(counts=counts).to_bytes())
    assert b"annabel" not in zlib.decompress(counts_in(model.to_files()).numpy().tobytes())
    assert model.generator.tables.counts.profiles == [(0, 0)]


def test_content_lost_worked_by_hand():
    assert content_lost(tuple("abcde"), tuple("abcde")) == 0
    assert content_lost(tuple("abcde"), tuple("abXde")) == 1 + 2 + 3
