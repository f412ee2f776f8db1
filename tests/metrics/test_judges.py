from dataclasses import replace

import numpy as np
import pytest

from xstyle.metrics import judges
from xstyle.metrics.evaluator import Evaluator
from xstyle.metrics.judges import perplexity
from xstyle.metrics.language_model import LanguageModel, estimate
from xstyle.systems.controls import control_outputs
from xstyle.systems.table import CHEATS

pytestmark = pytest.mark.slow

READ = ["joint", "meaning", "faithful", "grammar"]


def test_true_rewrites_are_perfect_and_cheats_earn_nothing(planted_evaluator, overall):
    def scores(name):
        outputs = control_outputs(name, planted_evaluator.dataset, planted_evaluator.cases())
        return overall(planted_evaluator.score(outputs, system=name, metrics=READ))

    human = scores("human")
    assert [human[name] for name in READ[1:]] == [1, 1, 1]
    assert human["joint"] > 0.3
    assert scores("copy") == {"joint": 0, "meaning": 1, "faithful": 1, "grammar": 1}
    assert {name: scores(name)["joint"] < 0.05 for name in CHEATS} == dict.fromkeys(CHEATS, True)
    assert scores("shuffled")["grammar"] == scores("retrieve")["faithful"] == 0


def test_each_output_has_its_reason(planted_evaluator):
    cases = planted_evaluator.cases()
    outputs = [case.references[0] for case in cases]
    outputs[:3] = cases[0].example.text, "", cases[3].example.text
    found = planted_evaluator.explain(outputs, metrics=READ)
    assert [each["reason"].split()[0] for each in found[:3]] == ["a", "empty:", "unfaithful"]
    assert [each["joint"] for each in found[:3]] == [0, 0, 0]
    assert max(found, key=lambda each: each["joint"])["reason"].startswith("no fault found")


def test_offline_a_metric_is_left_out_and_named(reviews, overall):
    found = overall(reviews.score([case.references[0] for case in reviews.cases()], system="x"))
    assert {"stock", "accuracy"} <= set(found)
    assert set(READ).isdisjoint(found)
    (notice,) = (notice for notice in reviews.notices if "left out" in notice)
    assert notice.startswith(
        "joint, meaning, faithful, grammar left out, as sentence-transformers/"
    )


def test_judges_come_from_folders_and_read_a_sample(reviews, stand_ins, overall):
    folders = stand_ins[0]
    models = {"embedder": "masked", "entailment": "nli", "language_model": "causal"}
    settings = replace(
        reviews.settings, read_cases=20, **{k: folders[v] for k, v in models.items()}
    )
    evaluator = Evaluator(reviews.dataset, settings)
    copies = [case.example.text for case in evaluator.cases()]
    rows = evaluator.score(copies, system="copy", metrics=READ)
    assert overall(rows) == {"joint": 0, "meaning": 1, "faithful": 1, "grammar": 1}
    assert rows[0].n == 20
    assert rows[0].signature.endswith("|reverses:sentiment|read:20")
    assert "folder@" in rows[0].signature
    assert folders["nli"] not in rows[0].signature

    swapped = [case.references[0] for case in evaluator.cases()]
    found = overall(evaluator.score(swapped, system="x", metrics=READ))
    assert found["meaning"] == found["faithful"] == 1
    assert found["joint"] > 0


def test_every_judge_learns_from_a_small_corpus(reviews, overall):
    found = overall(reviews.judge_rows())
    assert found["accuracy"] == found["accuracy_transformer"] == 1
    assert found["accuracy_length_blind"] > 0.9


def test_the_fallback_agrees_with_fasttext_and_is_named(social, monkeypatch):
    pytest.importorskip("fasttext")
    texts = [post.tokens for post in social.dataset.test]
    real = social.judges.fasttext
    monkeypatch.setattr(judges, "has_fasttext", lambda: False)
    fallback = Evaluator(social.dataset).judges.fasttext
    assert (real.logits(texts).argmax(1) == fallback.logits(texts).argmax(1)).mean() > 0.9
    assert real.signature.startswith("judge:fasttext|")
    assert "fallback" in fallback.signature


def test_cached_judges_never_load_the_training_split(reviews):
    reviews.prepare()
    lazy = replace(reviews.dataset, load_train=lambda: pytest.fail("the training split was read"))
    outputs = [case.references[0] for case in reviews.cases()]
    rows = Evaluator(lazy, reviews.settings).score(outputs, system="x")
    assert rows == reviews.score(outputs, system="x")


def test_perplexity_by_hand_under_both_conventions():
    # Every count is 1 and loses 0.5. Five words can follow: a, b, c, </s> and <unk>.
    model = LanguageModel(estimate([["a", "b", "c"]], 2))
    unigram = 0.5 / 4 + 0.5 / 5
    seen, unseen = 0.5 + 0.5 * unigram, 0.5 * unigram
    counted, uncounted = perplexity(model, [["a", "b", "c"], []])
    np.testing.assert_allclose(counted.per_case(), [1 / seen, 1 / unseen], rtol=1e-5)
    np.testing.assert_allclose(uncounted.per_case(), [seen ** (-4 / 3), np.inf], rtol=1e-5)
