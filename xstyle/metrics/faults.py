"""Outputs that are no rewrite: unchanged, empty, looping or holding unknown-word marks."""

from collections import Counter
from collections.abc import Sequence

import numpy as np

from xstyle.corpus.tokens import is_word
from xstyle.metrics.intervals import Measure, Measures
from xstyle.metrics.tokenising import Tokens

_PHRASE = 4  # tokens: a phrase this long seldom comes twice in a post


def fault_measures(outputs: Sequence[Tokens], sources: Sequence[Tokens]) -> Measures:
    pairs = list(zip(outputs, sources, strict=True))
    empty = [not output for output in outputs]
    repeating = [bool(_repeats(output) - _repeats(source)) for output, source in pairs]
    unknown = [_marks(output) > _marks(source) for output, source in pairs]
    flags = {
        "unchanged": [output == source for output, source in pairs],
        "empty": empty,
        "repeating": repeating,
        "unknown": unknown,
        "degenerate": np.any([empty, repeating, unknown], axis=0).tolist(),
    }
    return {name: Measure.mean(values, "") for name, values in flags.items()}


def is_unknown_mark(token: str) -> bool:
    """`<unk>`, `[UNK]`, `_unk` and the like."""
    return token.strip("<>[]_").lower() == "unk"


def _marks(tokens: Tokens) -> int:
    return sum(map(is_unknown_mark, tokens))


def _repeats(tokens: Tokens) -> set[Tokens]:
    """A word three times running, two or three twice running, or a phrase twice anywhere."""
    if len(set(tokens)) > len(tokens) - 2:
        return set()
    phrases = Counter(tokens[start : start + _PHRASE] for start in range(len(tokens)))
    found = {phrase for phrase, count in phrases.items() if count > 1}
    for size, times in ((1, 3), (2, 2), (3, 2)):
        for start in range(len(tokens) - size * times + 1):
            span = tokens[start : start + size]
            if tokens[start : start + size * times] == span * times:
                found.add(span)
    return {span for span in found if any(map(is_word, span))}
