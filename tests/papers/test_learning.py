"""Whole trainings on a toy corpus: what is learnt, which checkpoint is kept, and resuming."""

from functools import partial

import pytest

from tests.trained import train_model
from xstyle.corpus.examples import Request
from xstyle.training import loop

BRIEF = {"train.warm_steps": 3, "train.critic_steps": 2, "train.steps": 3}
BRIEF |= {"mssrnet.teacher_steps": 2, "train.dev_cases": 2}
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


@pytest.mark.parametrize(("system", "first_round"), [("persona", 6), ("mssrnet", 8)])
def test_the_warm_start_is_not_chosen_even_if_it_scores_best(
    toy, tiny_settings, monkeypatch, tmp_path, system, first_round
):
    seen = []

    def check(self, model):
        seen.append(model.to_files())
        return {"dev merit": 1 / len(seen)}

    monkeypatch.setenv("XSTYLE_CACHE", str(tmp_path))
    monkeypatch.setattr("xstyle.training.method.StyleValidator.check", check)
    settings = tiny_settings(system, **BRIEF, **{"train.checks": 3})
    trained = train_model(system, toy, settings, 0, progress=False)
    assert (len(seen), trained.chosen_step) == (6, first_round)
    assert trained.model.to_files() == seen[3] != seen[5]


@pytest.mark.parametrize(
    ("system", "steps", "stops"),  # a stop in each phase
    [("persona", 8, (2, 4, 7)), ("mssrnet", 10, (1, 4, 6, 9)), ("persona+", 3, (1,))],
)
def test_interrupted_training_ends_with_the_same_weights(
    toy, tiny_settings, tmp_path, monkeypatch, system, steps, stops
):
    settings = tiny_settings(system, **BRIEF, **{"model.dropout": 0.1})
    train = partial(train_model, system, toy, settings, 1, progress=False)
    whole, checkpoint = train(), tmp_path / "checkpoint"
    monkeypatch.setenv("XSTYLE_CACHE", str(tmp_path / "cache"))
    monkeypatch.setattr(loop, "_SAVE_SECONDS", -1)
    write, saves = loop.write_atomically, iter(range(1, 100))

    def write_then_die(path, data):
        write(path, data)
        if next(saves) in stops:
            raise KeyboardInterrupt

    monkeypatch.setattr(loop, "write_atomically", write_then_die)
    for _ in stops:
        with pytest.raises(KeyboardInterrupt):
            train(checkpoint=checkpoint)
    resumed = train(checkpoint=checkpoint)
    assert next(saves) == steps + 1  # none taken twice
    assert resumed.model.to_files() == whole.model.to_files()
    assert resumed.curves == whole.curves
