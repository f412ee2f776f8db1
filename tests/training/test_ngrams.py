"""Counts and the trigram model, against plain counting."""

import math
from collections import Counter
from random import Random

import numpy as np
import pytest

from xstyle.baselines.deletion import as_grams
from xstyle.corpus.examples import END, START
from xstyle.training.ngrams import TrigramModel, count_ngrams, look_up, ngrams


def test_ngram_counts_match_plain_counting():
    rng = Random(0)
    posts = [[rng.choices(range(6, 10), k=rng.randrange(7)) for _ in range(40)] for _ in "abc"]
    plain = [
        Counter(
            (START, *post, END)[place : place + size]
            for post in own
            for size in range(1, 5)
            for place in range(len(post) + 3 - size)
        )
        for own in posts
    ]
    grams, counts = count_ngrams(posts, 4)
    twice = [gram for gram, count in sum(plain, Counter()).items() if count > 1]
    expected = {gram: [own[gram] for own in plain] for gram in twice}
    assert dict(zip(as_grams(grams), counts.tolist(), strict=True)) == expected


def test_ngrams_are_listed_shortest_first_and_never_overrun_the_post():
    assert ["".join(run) for run in ngrams("abc", 4)] == ["a", "b", "c", "ab", "bc", "abc"]
    assert not list(ngrams([], 3))


def test_a_missing_key_is_looked_up_as_zero():
    keys, rows, wanted = np.array([3, 7]), np.array([[1, 2], [5, 6]]), np.array([7, 0, 9, 3])
    assert look_up(keys, rows, wanted).tolist() == [[5, 6], [0, 0], [0, 0], [1, 2]]
    assert look_up(keys, rows[:, 0], wanted).tolist() == [5, 0, 0, 1]
    assert look_up(keys[:0], rows[:0], wanted).tolist() == [[0, 0]] * 4


def test_word_counts_match_a_plain_trigram_model():
    rng = Random(0)
    corpus = [[rng.choices(range(6, 9 + n), k=4) for _ in range(20)] * 2 for n in (0, 1)]
    counts = TrigramModel()
    counts.learn(corpus)
    posts = [[6, 7, 8], [9], [], [8, 8, 30, 6]]
    for style, own in enumerate(corpus):
        edged = [(1, *post, 2) for post in own]
        seen = Counter(p[at : at + n] for p in edged for n in (1, 2, 3) for at in range(7 - n))
        for post, found in zip(posts, counts.log_likelihoods(posts)[:, style], strict=True):
            words, total = (1, *post, 2), 0
            for at in range(1, len(words)):
                p = (seen[words[at : at + 1]] + 0.5) / (6 * len(own) + 1)
                for start in range(at - 1, max(at - 3, -1), -1):
                    p = (seen[words[start : at + 1]] + 10 * p) / (seen[words[start:at]] + 10)
                total += math.log(p)
            assert found == pytest.approx(total)


def test_only_new_and_unattested_joins_are_rough():
    counts = TrigramModel()
    counts.learn([[[6, 7, 8]] * 50, [[6, 9, 8]] * 50])
    sources, outputs = [[6, 7, 8], [8, 7, 6], [6, 7, 8]], [[6, 9, 8], [8, 7, 6], [8, 7, 6]]
    attested, untouched, reversed_ = counts.disfluency(sources, outputs)
    assert attested == untouched == 0 < reversed_
