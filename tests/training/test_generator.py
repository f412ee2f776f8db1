"""What a trained Transformer generator writes, on a toy corpus and on the planted one."""

from copy import deepcopy
from itertools import count, islice
from random import Random

import pytest

from tests.trained import train_model
from xstyle.corpus.blemishes import blemishes
from xstyle.corpus.examples import Request
from xstyle.errors import InputError
from xstyle.presets import UNAIDED, resolve_settings
from xstyle.systems.model import Model
from xstyle.training.method import Step

pytestmark = pytest.mark.slow

ENOUGH = {"model.width": 16, "train.batch": 16, "train.warm_steps": 120, "train.max_epochs": 99}
ENOUGH |= {"train.warm_rate": 0.01, "train.rate": 1e-3}


@pytest.fixture(scope="module")
def model(toy, tiny_settings):
    return train_model("persona", toy, tiny_settings("persona", **ENOUGH), 0, progress=False).model


@pytest.fixture(scope="module")
def asked(toy):
    """Posts in every voice on the other platform, each with its right rewrite."""
    pairs = []
    for post in toy.train[::5]:
        for user in ("ann", "bob"):
            (target,) = {*toy.styles} - {post.style}
            history = toy.histories.of(user, target, 3)
            right = post.text.replace(post.tokens[2], history[0].tokens[2])
            pairs.append((Request(post.text, target, tuple(p.text for p in history)), right))
    return tuple(zip(*pairs, strict=True))


def test_a_rewrite_takes_the_habit_of_its_history_and_keeps_the_rest(model, asked):
    requests, rights = asked
    answers = model.rewrite(requests)
    assert sum(a.text == right for a, right in zip(answers, rights, strict=True)) >= 18  # of 20


def test_decoding_and_scoring_agree(model, asked):
    texts, scores = zip(*model.rewrite(asked[0]), strict=True)
    assert model.log_likelihood(asked[0], texts) == pytest.approx(scores, abs=1e-3)


def test_the_dial_runs_from_a_copy_to_more_changes_and_leaves_no_trace(model, asked):
    requests, usual = asked[0], model.rewrite(asked[0])

    def new_words(strength):
        pairs = zip(model.rewrite(requests, strength=strength), requests, strict=True)
        return sum(len({*new.text.split()} - {*old.text.split()}) for new, old in pairs)

    assert 0 == new_words(0) <= new_words(0.01) < new_words(0.5) <= new_words(1)
    assert model.rewrite(requests, strength=0.5) == model.rewrite(requests) == usual


@pytest.fixture(scope="module")
def trained(planted):
    settings = resolve_settings("smoke", "persona", {"train.checks": 2})
    return train_model("persona", planted, settings, 0, progress=False)


def test_the_best_dev_checkpoint_of_the_adversarial_phase_is_kept(trained):
    checks = [row for row in trained.curves if row["name"] == "dev merit"]
    merits = {row["step"]: row["value"] for row in checks if row["phase"] == "adversarial"}
    assert len(merits) > 1
    assert merits[trained.chosen_step] == max(merits.values())


def test_a_rewrite_does_not_depend_on_its_batch(trained, planted):
    requests = [case.request for case in planted.cases("dev")[:12]]
    together = [answer.text for answer in trained.model.rewrite(requests)]
    assert together == [trained.model.rewrite([request])[0].text for request in requests]


def test_a_saved_model_gives_the_same_answers(trained, planted):
    requests = [case.request for case in planted.cases("dev")]
    loaded = Model.from_files(trained.model.to_files())
    assert loaded.rewrite(requests) == trained.model.rewrite(requests)


def test_what_the_model_never_saw_comes_through(trained, planted):
    text = "@Zoë paid $41.50 for a Quokka at https://example.com/a?b=1 today"
    for style in planted.styles:
        rewrite = trained.model.transfer(text, style, [planted.train[0].text])
        assert not blemishes(text, rewrite)
        assert all(part in rewrite for part in ("@Zoë", "$41.50", "Quokka"))


def test_a_history_is_a_list_of_texts(trained, planted):
    case = planted.cases("dev")[0]
    transfer, text = trained.model.transfer, case.example.text
    assert transfer(text, case.target, None) == transfer(text, case.target)
    with pytest.raises(InputError, match="read_history"):
        transfer(text, case.target, "posts.csv")
    with pytest.raises(InputError, match="must be text"):
        transfer(text, case.target, [float("nan")])


def test_a_post_may_outrun_the_positions(trained):
    item = trained.model.item(Request("Quokka " * 260, trained.model.styles[0]))
    (draft,) = trained.model.generator.generate([item])
    assert len(draft.script.words) == pytest.approx(260, abs=4)


def test_a_model_remembers_little_of_a_stream(trained, monkeypatch):
    monkeypatch.setattr("xstyle.systems.model._CHUNK", 4)
    model, lines = Model("persona", trained.model.generator), (f"Post {n}." for n in count())
    rewrites = model.transfer_lines(lines, model.styles[0], ["An earlier post."], strength=0)
    assert list(islice(rewrites, 40)) == [f"Post {n}." for n in range(40)]
    assert model.tokens.cache_info().currsize < 20
    assert deepcopy(model).transfer("Copied.", model.styles[0], strength=0) == "Copied."


def test_without_aids_a_round_runs_and_the_model_writes(untrained, planted):
    model, method = untrained(**UNAIDED, **{"train.batch": 4})
    assert {*method.adversarial_round(Step(Random(0), 0))} == {
        *("self", "style", "cycle", "discriminator")
    }
    (answer,) = model.rewrite([planted.cases("dev")[0].request])
    assert answer.log_probability < 0
    assert "<unk" not in answer.text
