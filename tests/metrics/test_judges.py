from dataclasses import replace

import numpy as np
import pytest

from xstyle.corpus.examples import Example
from xstyle.metrics import judges
from xstyle.metrics.classifiers import (
    StyleJudge,
    TransformerJudge,
    load_judge,
    number_words,
    padded_ids,
    train_style_judge,
)
from xstyle.metrics.evaluator import Evaluator

ACCURACIES = ["accuracy", "accuracy_length_blind", "accuracy_transformer"]


def files(folder):
    return {path.name: path.read_bytes() for path in folder.iterdir()}


def test_every_judge_learns_from_a_small_corpus(reviews, overall):
    found = overall(reviews.judge_rows())
    assert found["accuracy"] == found["accuracy_transformer"] == 1
    assert found["accuracy_length_blind"] > 0.9


def test_fasttext_repeats_itself_whatever_memory_held(reviews, tmp_path):
    pytest.importorskip("fasttext")
    data, built = reviews.dataset, []
    for litter in (np.nan, 1e30):
        blocks = [np.full(size, litter, dtype=np.float32) for size in range(500, 30_000, 250)]
        del blocks[::2]
        train_style_judge(tmp_path, data.train, data.styles, use_fasttext=True)
        built.append(files(tmp_path))
    assert built[0] == built[1]


def test_the_stored_weights_predict_as_fasttext_does(social, tmp_path, monkeypatch):
    fasttext = pytest.importorskip("fasttext")
    models, train = [], fasttext.train_supervised

    def spy(**arguments):
        models.append(train(**arguments))
        return models[0]

    monkeypatch.setattr(fasttext, "train_supervised", spy)
    data = social.dataset
    train_style_judge(tmp_path, data.train[:60], data.styles, use_fasttext=True)
    names = {feature: str(at) for at, feature in enumerate(load_judge(tmp_path)[0]["features"])}
    for post in data.test[::10]:
        pairs = map(" ".join, zip(post.tokens, [*post.tokens[1:], "</s>"], strict=True))
        line = " ".join(names.get(feature, "unseen") for feature in [*post.tokens, *pairs])
        labels, probabilities = models[0].predict([line], k=2)
        odds = np.exp(StyleJudge(tmp_path).logits([post.tokens])[0])
        ours = [odds[int(label[-1])] / odds.sum() for label in labels[0]]
        np.testing.assert_allclose(ours, probabilities[0], atol=1e-3)


def test_the_fallback_agrees_with_fasttext_and_is_named(social, monkeypatch):
    pytest.importorskip("fasttext")
    texts = [post.tokens for post in social.dataset.test]
    real = social.judges.fasttext
    monkeypatch.setattr(judges, "has_fasttext", lambda: False)
    fallback = Evaluator(social.dataset).judges.fasttext
    assert (real.logits(texts).argmax(1) == fallback.logits(texts).argmax(1)).mean() > 0.9
    assert real.recipe.startswith("judge:fasttext|")
    assert "fallback" in fallback.recipe


def test_a_rare_style_is_not_drowned(tmp_path):
    posts = [Example("", "", ("plain", "word"), "common")] * 300
    posts += [
        Example("", "", ("odd", "word"), "common"),
        Example("", "", ("odd", "word"), "rare"),
    ] * 5
    train_style_judge(tmp_path, posts, ("common", "rare"), judges.has_fasttext())
    assert StyleJudge(tmp_path).logits([("odd", "word")]).argmax() == 1


def test_the_transformer_repeats_itself_and_numpy_applies_it_as_torch_does(social, tmp_path):
    import torch

    from xstyle.metrics.classifiers import Classifier, train_transformer_judge

    data, built = social.dataset, []
    for seed in (1, 2):
        state = torch.manual_seed(seed).get_state()
        train_transformer_judge(tmp_path, data.train, data.styles, 8)
        assert torch.equal(torch.get_rng_state(), state)
        built.append(files(tmp_path))
    assert built[0] == built[1]
    header, arrays = load_judge(tmp_path)
    model = Classifier(len(header["words"]), 2)
    model.load_state_dict({name: torch.tensor(array) for name, array in arrays.items()})
    texts = [(), ("unseen",) * 300, *(post.tokens for post in data.test)]
    expected = model(torch.from_numpy(padded_ids(texts, number_words(header["words"]))))
    np.testing.assert_allclose(
        TransformerJudge(tmp_path).logits(texts), expected.detach(), atol=1e-4
    )


@pytest.mark.parametrize("length", [1, 3, 7, 24, 80])
def test_resizing_does_not_win_the_length_blind_judge(social, overall, length):
    def accuracy(outputs):
        rows = social.score(outputs, system="x", metrics=["accuracy_length_blind"])
        return overall(rows)["accuracy_length_blind"]

    posts = [case.example for case in social.cases()]
    resized = [" ".join((post.tokens * length)[:length]) for post in posts]
    assert accuracy(resized) < accuracy([post.text for post in posts]) + 0.06


def test_rewording_wins_the_length_blind_judge(social, overall):
    outputs = [
        f"{case.example.text.replace(case.example.style + 'ish', '')} {case.target}ish"
        for case in social.cases()
    ]
    assert overall(social.score(outputs, system="x"))["accuracy_length_blind"] > 0.9


def test_length_alone_wins_only_the_other_judges(make_evaluator, overall):
    evaluator = make_evaluator(marked=0)
    real = overall(evaluator.judge_rows(metrics=ACCURACIES))
    assert real["accuracy"] > 0.85
    assert real["accuracy_length_blind"] < 0.65


def test_cached_judges_never_load_the_training_split(reviews):
    reviews.prepare()
    lazy = replace(reviews.dataset, load_train=lambda: pytest.fail("the training split was read"))
    outputs = [case.references[0] for case in reviews.cases()]
    rows = Evaluator(lazy, reviews.settings).score(outputs, system="x")
    assert rows == reviews.score(outputs, system="x")
