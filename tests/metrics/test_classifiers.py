import numpy as np
import pytest

from xstyle.corpus.examples import Example
from xstyle.metrics.classifiers import (
    StyleJudge,
    TransformerJudge,
    _network,
    _padded_ids,
    _word_ids,
    has_fasttext,
    load_judge,
    mask,
    train_style_judge,
    train_transformer_judge,
)

pytestmark = pytest.mark.slow

ACCURACIES = ["accuracy", "accuracy_length_blind", "accuracy_transformer"]


def files(folder):
    return {path.name: path.read_bytes() for path in folder.iterdir()}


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


def test_a_rare_style_is_not_drowned(tmp_path):
    posts = [Example("", "", ("plain", "word"), "common")] * 300
    posts += [
        Example("", "", ("odd", "word"), "common"),
        Example("", "", ("odd", "word"), "rare"),
    ] * 5
    train_style_judge(tmp_path, posts, ("common", "rare"), has_fasttext())
    assert StyleJudge(tmp_path).logits([("odd", "word")]).argmax() == 1


def test_the_transformer_repeats_itself_and_numpy_applies_it_as_torch_does(social, tmp_path):
    import torch

    data, built = social.dataset, []
    for seed in (1, 2):
        state = torch.manual_seed(seed).get_state()
        train_transformer_judge(tmp_path, data.train, data.styles, 8)
        assert torch.equal(torch.get_rng_state(), state)
        built.append(files(tmp_path))
    assert built[0] == built[1]
    header, arrays = load_judge(tmp_path)
    model = _network(len(header["words"]), 2)
    model.load_state_dict({name: torch.tensor(array) for name, array in arrays.items()})
    texts = [(), ("unseen",) * 300, *(post.tokens for post in data.test)]
    expected = model(torch.from_numpy(_padded_ids(texts, _word_ids(header["words"]))))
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


def test_rewording_wins_the_length_blind_judge(social):
    outputs = [
        f"{case.example.text.replace(case.example.style + 'ish', '')} {case.target}ish"
        for case in social.cases()
    ]
    assert social.score(outputs, system="x", metrics=["accuracy_length_blind"])[0].value > 0.9


def test_length_alone_wins_only_the_other_judges(make_evaluator, overall):
    evaluator = make_evaluator(marked=0)
    real = overall(evaluator.judge_rows(metrics=ACCURACIES))
    assert real["accuracy"] > 0.85
    assert real["accuracy_length_blind"] < 0.65


def test_masking():
    tokens = ["@USER", "ohio's", "#ohpol", "$5", "ohio", "rocks", "#", "<3"]
    masked = ["<mention>", "<name>", "<hashtag>", "<number>", "<name>", "rocks", "#", "<3"]
    assert mask(tokens, frozenset({"ohio"})) == masked
