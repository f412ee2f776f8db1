"""What training shows a model: noise that knows no style or author, and only earlier posts."""

from collections import Counter
from dataclasses import replace
from random import Random

import pytest
import torch

from xstyle.corpus.dataset import Dataset
from xstyle.corpus.examples import END, PAD, UNKNOWN
from xstyle.systems.model import build
from xstyle.training.ngrams import joined
from xstyle.training.training_set import WordNoise


@pytest.mark.parametrize("system", ["persona", "mssrnet"])
def test_the_noise_and_the_first_weights_are_blind_to_styles_and_authors(
    toy, tiny_settings, system
):
    def seen(dataset):
        torch.manual_seed(0)
        model, method = build(system, dataset, tiny_settings(system))
        clean = model.generator.ids_of(toy.train)
        noisy = method.training_set.word_noise(clean)
        assert not noisy.equal(clean)
        return noisy, model.generator.state_dict()

    others = Random(0).sample(toy.train, len(toy.train))
    mixed = [replace(p, style=o.style, user=o.user) for p, o in zip(toy.train, others, strict=True)]
    relabelled = Dataset("toy", "mixed", "spaces", toy.styles, True, [], [], lambda: mixed)
    torch.testing.assert_close(seen(toy), seen(relabelled), atol=0, rtol=0)


def test_a_word_is_replaced_by_those_seen_between_the_same_neighbours():
    """6 _ 9 has four uses, so one draw in five is from anywhere: from the 20 words of the posts."""
    stream = joined([[6, 7, 9]] * 3 + [[6, 8, 9]] + [[10] * 8])
    noisy = WordNoise(stream, share=0.5, commonest=0)(torch.tensor([[6, 7, 9, END]] * 8000))
    drawn = {word: uses / 8000 for word, uses in Counter(noisy[:, 1].tolist()).items()}
    anywhere = {6: 4, 7: 3, 8: 1, 9: 4, 10: 8}
    expected = {word: 0.5 * 0.2 * uses / 20 for word, uses in anywhere.items()}
    expected[7] += 0.5 + 0.5 * 0.8 * 3 / 4
    expected[8] += 0.5 * 0.8 * 1 / 4
    assert drawn == pytest.approx(expected, abs=0.015)


def test_marks_and_words_that_cannot_be_written_are_never_replaced():
    clean = torch.tensor([[6, 8, UNKNOWN, 7, END, PAD]] * 200)
    noisy = WordNoise(joined([[6, 7, 8, 9]]), share=1, commonest=2)(clean)
    assert (noisy != clean).any(dim=0).tolist() == [True, False, False, True, False, False]
    assert (noisy[:, :4] > END).all()


def test_a_history_is_the_authors_latest_earlier_posts_on_the_platform_written_for(tiny, toy):
    data = tiny("persona")[1].training_set
    for post in toy.train:
        for item in (data.in_own_style(post), data.in_other_style(post, Random(0))):
            theirs = [
                p for p in toy.train if (p.user, p.style) == (post.user, toy.styles[item.style])
            ]
            assert [*item.history] == [p.tokens for p in theirs if p.start < post.start][-3:]
            assert post.tokens not in item.history
