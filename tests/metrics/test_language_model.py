import math
from collections import Counter

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from xstyle.metrics.language_model import FALLBACK_DISCOUNTS, LanguageModel, estimate

texts = st.lists(st.lists(st.sampled_from("abcde"), max_size=7), min_size=1, max_size=12)
queries = st.lists(st.lists(st.sampled_from("abcdez"), max_size=7), min_size=1, max_size=5)


def textbook(sentences, order, discounts):
    """Chen and Goodman's recursion, over dictionaries."""
    seen = Counter()
    for sentence in sentences:
        line = ("<s>", *sentence, "</s>")
        for size in range(1, order + 1):
            seen.update(line[at : at + size] for at in range(len(line) - size + 1))
    del seen["<s>",]
    counts = {
        gram: count
        if len(gram) == order or gram[0] == "<s>"
        else sum(longer[1:] == gram for longer in seen)
        for gram, count in seen.items()
    }
    vocabulary = [gram[0] for gram in seen if len(gram) == 1] + ["<unk>"]

    def probability(word, context):
        lower = probability(word, context[1:]) if context else 1 / len(vocabulary)
        after = {gram[-1]: count for gram, count in counts.items() if gram[:-1] == context}
        if not after:
            return lower
        taken = {w: discounts[len(context)][min(count, 3) - 1] for w, count in after.items()}
        kept = after.get(word, 0) - taken.get(word, 0)
        return (kept + sum(taken.values()) * lower) / sum(after.values())

    def log_probability(sentence):
        line = ("<s>", *sentence, "</s>")
        return sum(
            math.log10(probability(line[at], line[max(0, at - order + 1) : at]))
            for at in range(1, len(line))
        )

    return log_probability


def write_whole(model, path):
    LanguageModel(model).write_arpa(path, [np.arange(len(order.keys)) for order in model.orders])


@given(texts, queries, st.integers(2, 5))
def test_scores_match_the_textbook_recursion(training, asked, order):
    model = estimate(training, order)
    expected = list(map(textbook(training, order, model.discounts), asked))
    found = LanguageModel(model, use_kenlm=False).log_probabilities(asked)
    np.testing.assert_allclose(found, expected, atol=1e-4)


@given(training=texts, asked=queries, order=st.integers(2, 5))
@pytest.mark.slow
def test_filtered_arpa_and_fallback_equal_kenlm_on_the_whole_arpa(
    tmp_path_factory, training, asked, order
):
    kenlm = pytest.importorskip("kenlm")
    model, path = estimate(training, order), tmp_path_factory.getbasetemp() / "whole.arpa"
    write_whole(model, path)
    whole = kenlm.Model(str(path))
    expected = [whole.score(" ".join(text)) for text in asked]
    for use_kenlm in (True, False):
        found = LanguageModel(model, use_kenlm).log_probabilities(asked)
        np.testing.assert_allclose(found, expected, atol=1e-4)


@given(training=texts, context=st.lists(st.sampled_from("abcdez"), max_size=5))
def test_next_words_sum_to_one(tmp_path_factory, training, context):
    kenlm = pytest.importorskip("kenlm")
    model, path = estimate(training, 4), tmp_path_factory.getbasetemp() / "sums.arpa"
    write_whole(model, path)
    scorer = kenlm.Model(str(path))
    lines = (" ".join([*context, word]) for word in (*model.words, "<unk>", "</s>"))
    total = sum(10 ** list(scorer.full_scores(line, eos=False))[-1][0] for line in lines)
    assert total == pytest.approx(1, abs=1e-5)


def test_text_without_rare_words_falls_back_with_a_notice():
    rng = np.random.default_rng(0)
    lines = [list(rng.choice([*"abcdefg", "<unk>"], 8)) for _ in range(200)]
    model = LanguageModel(estimate(lines, 5))
    assert model.model.discounts[0] == FALLBACK_DISCOUNTS
    assert "fallback discounts for order 1" in model.notice
    assert np.isfinite(model.log_probabilities([["a", "new"]])).all()


def test_words_that_look_like_marks_are_ordinary_words():
    pytest.importorskip("kenlm")
    odd = ["<s>", "</s>", "<unk>", "<UNK>", "\\end\\", "a\0b", "👩‍💻", "\ud83d", "天气"]
    plain = [f"w{number}" for number in range(len(odd))]
    scores = [
        LanguageModel(estimate([words, words[::2]], 3), True).log_probabilities(
            [words[::-1], words]
        )
        for words in (odd, plain)
    ]
    np.testing.assert_allclose(*scores)


def test_the_scorer_is_named():
    model = estimate([["a"]], 3)
    assert LanguageModel(model, True).signature.endswith("order:3|scorer:kenlm")
    assert LanguageModel(model, False).signature.endswith("scorer:numpy-fallback")
