"""The network of `persona+`, against transformers' own BART and against plain decoding."""

from random import Random

import pytest
import torch
import transformers
from hypothesis import given
from hypothesis import strategies as st

from xstyle.bench import benchmarks as rivals
from xstyle.corpus.examples import Request
from xstyle.plus.bart import Output
from xstyle.plus.history import Lexicon, Pieces, Recurring
from xstyle.systems.model import Model
from xstyle.training.loop import take_step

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
    monkeypatch.setattr("xstyle.plus.bart._VERIFIED", 0)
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
        outputs = generator._write(asked, [False] * len(asked), 0)
    # Its text might be cut into other subwords than those that were written.
    written, ids = {str(n): (0, *each.written) for n, each in enumerate(outputs)}, generator.ids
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


def test_recurring_subwords_worked_by_hand():
    history = ((0, 7, 9, 2), (0, 8, 9, 2), (0, 7, 5, 2), (0, 6, 2))
    found = Recurring.of([history, ()], torch.device("cpu"))
    rows = zip(*(part[0].tolist() for part in found[:3]), strict=True)
    shares = {(before, token): tuple(row[1:3]) for before, token, row in rows if token != 2}
    assert shares == {(0, 7): (0.5, 0.5), (7, 9): (0.5, 0.25), (8, 9): (0.5, 0.25)}
    assert not found.mask[1].any()


@pytest.mark.parametrize(("belief", "share"), [(0.05, 0), (0.3, 0.3), (0.6, 0.6), (0.95, 1)])
def test_a_habit_is_written_as_often_as_the_model_expects_it(model, belief, share):
    shares = torch.zeros(20)
    shares[2], shares[9] = 1 - belief, belief
    outputs = (Output((0, 2), ((0, 9, 2),), str(number)) for number in range(600))
    written = [model.generator._choose(output, shares, 0) for output in outputs]
    assert written.count(9) / 600 == pytest.approx(share, abs=0.05)


def test_emoji_that_are_each_unlikely_are_together_written_at_their_share(model, monkeypatch):
    monkeypatch.setattr(model.generator._pieces, "emoji", [9, 10, 11])
    shares = torch.zeros(20)
    shares[[2, 7, 9, 10, 11]] = torch.tensor([0.35, 0.25, 0.2, 0.1, 0.1])
    outputs = (Output((0, 2), ((0, 9, 2), (0, 10, 2)), str(number)) for number in range(900))
    written = [model.generator._choose(output, shares, 0) for output in outputs]
    found = [written.count(token) / 900 for token in (2, 9, 10, 11)]
    assert found == pytest.approx([0.6, 0.4 * 2 / 3, 0.4 / 3, 0], abs=0.05)


def test_the_dial_runs_from_a_copy_to_edits_that_the_model_doubts(model, requests):
    def edits(strength, belief):
        shares = torch.zeros(20)
        shares[7], shares[9] = 1 - belief, belief
        with model.generator.at_strength(strength):
            return model.generator._choose(Output((0, 7, 2), (), ""), shares, 0) == 9

    found = [sum(edits(s, b) for b in (0.01, 0.2, 0.7, 0.99)) for s in (0.1, 0.4, 0.5, 1)]
    assert found == [0, 1, 2, 3]
    assert [a.text for a in model.rewrite(requests, strength=0)] == [r.text for r in requests]


@given(st.lists(st.sampled_from([LINK, "URL", "<s>", "</s>", "é😀", "\n", "a", "  "]), min_size=1))
def test_a_copy_in_subwords_is_the_very_post(model, pieces):
    text, generator = f"{' '.join(pieces)} end", model.generator
    output = Output((), (), "")
    output.written = list(generator.ids(text)[1:])
    assert output.written.count(2) == 1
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
            for each in (generator.backbone, rivals.plain_backbone(generator))
        )
    torch.testing.assert_close(ours, theirs, atol=1e-4, rtol=1e-3)
    posts = [generator.ids(request.text) for request in requests[:2]]
    assert [len(row) for row in rivals.transformers_rival(generator)(posts, 7)] == [7, 7]


def test_a_link_does_not_run_into_the_marks_beside_it(model):
    output = Output((), (), "")
    output.written = list(model.generator.ids("photos.URL… bye")[1:])
    assert model.generator._text(f"photos {LINK}", output) == f"photos. {LINK} … bye"


@pytest.mark.parametrize(("belief", "written"), [(0.2, "ĠSpain"), (0.6, "Ġcan")])
def test_a_name_gives_way_only_to_a_likely_word(model, belief, written):
    pieces = ["<s>", "<pad>", "</s>", "ĠSpain", "Ġcan", "!", "?"]
    shares = torch.tensor([[0, 0, 0.1, 0.01, belief, 0.1, 0.1]])
    output, lexicon = Output((0, 3, 2), (), ""), Lexicon(Pieces(pieces, 7), [(0, 3, 2)], ())
    model.generator._extend(output, lexicon, shares, 0)
    assert [pieces[token] for token in output.written] == [written]
