"""Interpolated modified Kneser-Ney (Chen and Goodman 1998), as KenLM's `lmplz` estimates it.

An n-gram is one integer, its key: the place of its first n-1 words among the sorted keys of the
order below, times the vocabulary size, plus its last word. So counting is sorting.
"""

from collections.abc import Iterable, Sequence
from itertools import chain
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

Integers = NDArray[np.int64]
UNKNOWN, START, END = range(3)
MARKS = ("<unk>", "<s>", "</s>")
FALLBACK_DISCOUNTS = (0.5, 1.0, 1.5)  # those of `lmplz --discount_fallback`
_NEVER = -99.0  # ARPA's log-probability of <s>


class Order(NamedTuple):
    """The n-grams of one length, sorted by key. Logarithms are to base 10."""

    keys: Integers
    log_probabilities: NDArray[np.float32]
    log_backoffs: NDArray[np.float32]


class NgramModel(NamedTuple):
    words: list[str]  # numbered from len(MARKS), so a post may hold `<s>` as a word
    orders: list[Order]
    discounts: list[tuple[float, ...]]  # per order: D1, D2, D3+


class _Counts(NamedTuple):
    keys: Integers
    counts: Integers
    suffixes: Integers  # the place of the last n-1 words in the order below
    opens_sentence: NDArray[np.bool_]


def estimate(sentences: Sequence[Sequence[str]], order: int) -> NgramModel:
    words = list(dict.fromkeys(chain.from_iterable(sentences)))
    size = len(MARKS) + len(words)
    tables = _count(word_stream(sentences, number_words(words)), size, order)
    orders: list[Order] = []
    discounts = []
    lower = np.array([1 / (size - 1)])  # below the unigrams, all words but <s> are equally likely
    for length, table in enumerate(tables, 1):
        counts = table.counts
        if length < order:
            # Kneser-Ney's idea: a shorter n-gram counts the different words seen before it.
            before = np.bincount(tables[length].suffixes, minlength=len(counts))
            counts = np.where(table.opens_sentence, counts, before)
        discounts.append(_discounts(counts))
        taken = np.array([0, *discounts[-1]])[np.minimum(counts, 3)]
        contexts = table.keys // size
        totals = np.bincount(contexts, counts, minlength=len(lower))
        freed = np.bincount(contexts, taken, minlength=len(lower))
        backoffs = np.divide(freed, totals, out=np.ones(len(lower)), where=totals > 0)
        lower = (counts - taken) / totals[contexts] + backoffs[contexts] * lower[table.suffixes]
        if orders:
            orders[-1].log_backoffs[:] = np.log10(backoffs)
        logs = np.log10(lower).astype(np.float32)
        orders.append(Order(table.keys, logs, np.zeros_like(logs)))
    orders[0].log_probabilities[START] = _NEVER
    return NgramModel(words, orders, discounts)


def number_words(words: Iterable[str]) -> dict[str, int]:
    return {word: place for place, word in enumerate(words, len(MARKS))}


def word_stream(sentences: Iterable[Sequence[str]], numbers: dict[str, int]) -> Integers:
    """All sentences in one array, each between its start and end marks."""
    marked = ([START, *[numbers.get(word, UNKNOWN) for word in text], END] for text in sentences)
    return np.fromiter(chain.from_iterable(marked), dtype=np.int64)


def _count(stream: Integers, size: int, order: int) -> list[_Counts]:
    unigrams = np.bincount(stream[stream != START], minlength=size)
    every = np.arange(size)
    tables = [_Counts(every, unigrams, np.zeros_like(every), every == START)]
    places = stream  # of the n-gram that ends at each position, or -1 where there is none
    for _ in range(1, order):
        ends = np.flatnonzero((stream[1:] != START) & (places[:-1] >= 0)) + 1
        keys, found, counts = np.unique(
            places[ends - 1] * size + stream[ends], return_inverse=True, return_counts=True
        )
        suffixes = np.empty_like(keys)
        suffixes[found] = places[ends]
        tables.append(_Counts(keys, counts, suffixes, tables[-1].opens_sentence[keys // size]))
        places = np.full_like(stream, -1)
        places[ends] = found
    return tables


def _discounts(counts: Integers) -> tuple[float, ...]:
    """Chen and Goodman's estimates, from how many n-grams have a count of 1, 2, 3 and 4."""
    having = np.bincount(np.minimum(counts, 5), minlength=6)
    if not having[1:4].all():
        return FALLBACK_DISCOUNTS
    scale = having[1] / (having[1] + 2 * having[2])
    found = tuple(float(k - (k + 1) * scale * having[k + 1] / having[k]) for k in (1, 2, 3))
    return found if min(found) > 0 else FALLBACK_DISCOUNTS
