"""The counts by which `mssrnet+` tells a rough rewrite."""

import math
from collections import Counter
from random import Random

import pytest

from xstyle.training.ngrams import TrigramModel


def test_word_counts_match_a_plain_trigram_model():
    chance = Random(0)
    corpus = [[chance.choices(range(6, 9 + n), k=4) for _ in range(20)] * 2 for n in (0, 1)]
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
