"""The network of `persona+`, against transformers' own BART and against plain decoding."""

from random import Random

import pytest
import torch
import transformers
from hypothesis import given
from hypothesis import strategies as st

from xstyle.bench.benchmarks import plain_backbone, transformers_rival
from xstyle.corpus.examples import Request
from xstyle.plus.decoding import Hypothesis
from xstyle.systems.model import Model
from xstyle.training.loop import take_step

pytestmark = pytest.mark.slow

LINK = "https://example.com/a?b=URL"


@pytest.fixture(scope="module")
def requests(planted):
    asked = [case.request for case in planted.cases("dev")[:5]]
    return [each._replace(text=each.text[: 12 + 5 * n]) for n, each in enumerate(asked)]


@pytest.fixture(scope="module")
def model(untrained):
    """Trained for long enough to copy some subwords and not others."""
    model, method = untrained("persona+", **{"train.rate": 1e-2, "history.posts": 4})
    for number in range(15):
        take_step(method.phases()[0], model.generator, Random(number), 0.3)
    return Model.from_files(model.to_files())


def test_at_first_the_added_parts_change_nothing(untrained, backbones, requests):
    folder = backbones["encoder-decoder"]
    model, _ = untrained("persona+", **{"plus.backbone": str(folder), "plus.pointer": False})
    model.generator.eval()
    bart = transformers.BartForConditionalGeneration.from_pretrained(folder).eval()
    outputs = [request.text for request in reversed(requests)]
    for request, output, ours in zip(
        requests, outputs, model.log_likelihood(requests, outputs), strict=True
    ):
        source, target = (
            [[0, *model.generator.spell(f" {t.strip()}"), 2]] for t in (request.text, output)
        )
        logits = bart(torch.tensor(source), labels=torch.tensor(target)).logits[0]
        theirs = logits.log_softmax(dim=1)[range(len(logits)), target[0]][1:].sum()
        assert ours == pytest.approx(theirs.item(), abs=1e-3)


def test_every_added_weight_gets_a_gradient(model, requests):
    generator = Model.from_files(model.to_files()).generator.train()
    asked = [*requests, requests[0]._replace(history=())]
    generator.log_likelihood(asked, [request.text for request in asked]).sum().backward()
    weights = generator.named_parameters()
    assert [n for n, each in weights if each.grad is None or not each.grad.any()] == []


def test_checking_drafts_writes_what_one_subword_at_a_time_does(model, requests, monkeypatch):
    passes = []
    decoder = model.generator.backbone.model.decoder
    hook = decoder.register_forward_hook(lambda *_: passes.append(1))
    drafted, fewer = [model.rewrite([request])[0] for request in requests], len(passes)
    together = model.rewrite(requests)
    monkeypatch.setattr("xstyle.plus.persona._DRAFT_BUDGET", 0)
    passes.clear()
    plain = [model.rewrite([request])[0] for request in requests]
    hook.remove()
    assert fewer < len(passes)
    for found in (drafted, together):
        assert [each.text for each in found] == [each.text for each in plain]
        assert [each[1] for each in found] == pytest.approx([each[1] for each in plain], abs=1e-3)


def test_decoding_scores_an_output_as_teacher_forcing_does(model, requests, monkeypatch):
    generator, asked = model.generator, [r._replace(history=r.history[-4:]) for r in requests]
    with torch.no_grad():
        outputs = generator._generate(asked, [False] * len(asked), 0)
    # Its text might be cut into other subwords than those that were written.
    written, ids = {str(n): (0, *each.tokens) for n, each in enumerate(outputs)}, generator.ids
    monkeypatch.setattr(generator, "ids", lambda text: written.get(text) or ids(text))
    scores = model.log_likelihood(asked, list(written))
    assert [each.log_probability for each in outputs] == pytest.approx(scores, abs=1e-3)


def test_the_history_is_read_by_each_wiring_and_only_by_those(untrained, model, requests):
    asked = [requests[0], requests[0]._replace(history=requests[1].history[:5])]
    texts = [requests[0].text] * 2
    pasted = untrained("persona+", **{"plus.wiring": "pasted", "plus.pointer": False})[0]
    blind = untrained("persona+", **{"history.posts": 0})[0]
    distinct = [len({*each.log_likelihood(asked, texts)}) for each in (model, pasted, blind)]
    assert distinct == [2, 2, 1]


@given(st.lists(st.sampled_from([LINK, "URL", "<s>", "</s>", "é😀", "\n", "a", "  "]), min_size=1))
def test_a_copy_in_subwords_is_the_very_post(model, pieces):
    text, generator = f"{' '.join(pieces)} end", model.generator
    output = Hypothesis((), (), "")
    output.tokens = list(generator.ids(text)[1:])
    assert output.tokens.count(2) == 1
    assert generator._text(text, output) == text


@pytest.mark.parametrize("text", ["", " ", LINK, ".", f"here: {LINK}", "word " * 2000])
def test_odd_posts_and_histories_are_answered_with_their_links(model, text):
    (answer,) = model.rewrite([Request(text, model.styles[0], (LINK, "", "#a", "!" * 900))])
    assert answer.text.count(LINK) == text.count(LINK)
    assert bool(answer.text.strip()) == bool(text.strip())


def test_the_benchmarks_rival_has_our_backbones_trained_weights(model, requests):
    generator = model.generator
    ids = torch.tensor([generator.ids(requests[0].text)])
    with torch.no_grad():
        ours, theirs = (
            each.model.encoder(ids).last_hidden_state
            for each in (generator.backbone, plain_backbone(generator))
        )
    torch.testing.assert_close(ours, theirs, atol=1e-4, rtol=1e-3)
    posts = [generator.ids(request.text) for request in requests[:2]]
    assert [len(row) for row in transformers_rival(generator)(posts, 7)] == [7, 7]


def test_a_link_does_not_run_into_the_marks_beside_it(model):
    output = Hypothesis((), (), "")
    output.tokens = list(model.generator.ids("photos.URL… bye")[1:])
    assert model.generator._text(f"photos {LINK}", output) == f"photos. {LINK} … bye"


def test_strength_zero_copies(model, requests):
    assert [a.text for a in model.rewrite(requests, strength=0)] == [r.text for r in requests]
