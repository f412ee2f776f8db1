"""BLEU through sacreBLEU, on text that is tokenised already."""

from collections.abc import Sequence

import numpy as np
from sacrebleu.metrics import BLEU

from xstyle.corpus.examples import Tokens
from xstyle.metrics.intervals import Floats, Measure, Measures

LONGEST = 5  # n-gram that any of our scores counts


def self_bleu_measures(outputs: Sequence[Tokens], sources: Sequence[Tokens]) -> Measures:
    counts = _match_counts(outputs, [[source] for source in sources])
    return {
        "self_bleu": _corpus(counts, "source"),
        "self_bleu_sentence": _sentence_mean(counts, "source"),
        # With effective order a three-word post is scored on 1- to 3-grams, and can reach 100.
        "bleu5": _sentence_mean(counts, "source", order=LONGEST, effective_order=True),
        "bleu5_short": Measure.mean(counts[:, 0] < LONGEST, f"under:{LONGEST}"),
    }


def ref_bleu_measures(
    outputs: Sequence[Tokens], references: Sequence[Sequence[Tokens]]
) -> Measures:
    """Cases without a reference are left out."""
    most = max(map(len, references), default=0)
    if not most:
        return {}
    first = _match_counts(outputs, [texts[:1] for texts in references])
    every = _match_counts(outputs, references) if most > 1 else first
    return {
        "ref_bleu": _corpus(first, "1"),
        "ref_bleu_sentence": _sentence_mean(first, "1"),
        "ref_bleu_all": _corpus(every, str(most)),
    }


def _match_counts(outputs: Sequence[Tokens], references: Sequence[Sequence[Tokens]]) -> Floats:
    """Per case: the two lengths, the matches of each order, the n-grams of each order."""
    counter = BLEU(tokenize="none", force=True, max_ngram_order=LONGEST, effective_order=True)
    counts = np.full((len(outputs), 2 + 2 * LONGEST), np.nan)
    for place, (output, texts) in enumerate(zip(outputs, references, strict=True)):
        if texts:
            found = counter.sentence_score(" ".join(output), [" ".join(text) for text in texts])
            counts[place] = [found.sys_len, found.ref_len, *found.counts, *found.totals]
    return counts


def _bleu(counts: Floats, order: int, smoothing: str, effective_order: bool = False) -> Floats:
    scores = [
        BLEU.compute_bleu(
            correct=row[2 : 2 + order],
            total=row[2 + LONGEST : 2 + LONGEST + order],
            sys_len=row[0],
            ref_len=row[1],
            smooth_method=smoothing,
            effective_order=effective_order,
            max_ngram_order=order,
        ).score
        for row in counts.astype(np.int64).tolist()
    ]
    return np.array(scores, dtype=np.float64)


def corpus_bleu(sums: Floats) -> Floats:
    return _bleu(sums, order=4, smoothing="exp")


def _corpus(counts: Floats, against: str) -> Measure:
    recipe = f"bleu:corpus|order:4|smooth:exp|refs:{against}"
    return Measure(counts, recipe, corpus_bleu)


def _sentence_mean(
    counts: Floats, against: str, order: int = 4, effective_order: bool = False
) -> Measure:
    scores = np.full(len(counts), np.nan)
    known = ~np.isnan(counts[:, 0])
    scores[known] = _bleu(counts[known], order, "none", effective_order)
    short = "effective-order" if effective_order else "zero"
    recipe = f"bleu:sentence-mean|order:{order}|smooth:none|short:{short}|refs:{against}"
    return Measure.mean(scores, recipe)
