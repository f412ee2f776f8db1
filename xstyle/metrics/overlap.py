"""The metrics that compare an output's tokens with its source or references, without a model.

They are BLEU, plain faults such as an empty or looping output, and stock phrases: what a system
adds to many authors' posts, whatever the post or its author.
"""

from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from difflib import SequenceMatcher
from functools import lru_cache
from itertools import groupby, pairwise
from typing import NamedTuple

import numpy as np
import regex
from sacrebleu.metrics import BLEU

from xstyle.corpus.dataset import Case
from xstyle.corpus.examples import Tokens
from xstyle.metrics.catalogue import Floats, Measure, Measures, Rewrites, TokenTuple
from xstyle.metrics.prose import FUNCTION_WORDS, NEGATORS
from xstyle.text.tokens import is_word

_MAX_ORDER = 5  # the longest n-gram that any BLEU here counts
_PHRASE = 4  # tokens: a phrase this long seldom comes twice in a post

# Stock phrases
_FEWEST = 3  # posts, and authors, that must have gained a phrase
_SHARE = 0.01  # of one direction's outputs
_HABIT = 0.1  # of an author's history
_RUN = 4  # new words in a row count even where they replace others
_PUNCTUATION = regex.compile(r"[\p{P}~～`]+")
_PLAIN = FUNCTION_WORDS | NEGATORS | {"n't", "'m", "'re", "'ve", "'ll", "'d"}


class Stock(NamedTuple):
    """An output's stock words, and the output without them."""

    phrase: TokenTuple
    rest: TokenTuple


class _Addition(NamedTuple):
    places: tuple[int, ...]
    phrase: TokenTuple
    is_last: bool = False


def self_bleu(rewrites: Rewrites) -> Measures:
    return self_bleu_measures(rewrites.outputs, rewrites.sources)


def ref_bleu(rewrites: Rewrites) -> Measures:
    tokeniser = rewrites.dataset.tokeniser
    references = [[tokeniser(text) for text in case.references] for case in rewrites.cases]
    return ref_bleu_measures(rewrites.outputs, references)


def faults(rewrites: Rewrites) -> Measures:
    return fault_measures(rewrites.outputs, rewrites.sources)


def stock(rewrites: Rewrites) -> Measure:
    has_phrase = [bool(each.phrase) for each in rewrites.once(stock_phrases)]
    return Measure.mean(has_phrase, f"posts:{_FEWEST}|share:{_SHARE}|habit:{_HABIT}")


def stock_phrases(rewrites: Rewrites) -> list[Stock]:
    return find_stock(rewrites.cases, rewrites.outputs)


def self_bleu_measures(outputs: Sequence[Tokens], sources: Sequence[Tokens]) -> Measures:
    """BLEU against the sources, by sacreBLEU, on text that is tokenised already.

    Sentence scores are not smoothed, so an output with no matching n-gram of the highest order
    scores 0. An output shorter than that order is scored on the orders that it has.
    """
    counts = _match_counts(outputs, [[source] for source in sources])
    return {
        "self_bleu": _corpus(counts, "source"),
        "self_bleu_sentence": _sentence_mean(counts, "source"),
        # With effective order a three-word post is scored on 1- to 3-grams, and can reach 100.
        "bleu5": _sentence_mean(counts, "source", order=_MAX_ORDER, effective_order=True),
        "bleu5_short": Measure.mean(counts[:, 0] < _MAX_ORDER, f"under:{_MAX_ORDER}"),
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


def corpus_bleu(sums: Floats) -> Floats:
    return _bleu(sums, order=4, smoothing="exp")


def _match_counts(outputs: Sequence[Tokens], references: Sequence[Sequence[Tokens]]) -> Floats:
    """Per case: the two lengths, the matches of each order, the n-grams of each order."""
    counter = BLEU(tokenize="none", force=True, max_ngram_order=_MAX_ORDER, effective_order=True)
    counts = np.full((len(outputs), 2 + 2 * _MAX_ORDER), np.nan)
    for place, (output, texts) in enumerate(zip(outputs, references, strict=True)):
        if texts:
            found = counter.sentence_score(" ".join(output), [" ".join(text) for text in texts])
            counts[place] = [found.sys_len, found.ref_len, *found.counts, *found.totals]
    return counts


def _bleu(counts: Floats, order: int, smoothing: str, effective_order: bool = False) -> Floats:
    scores = [
        BLEU.compute_bleu(
            correct=row[2 : 2 + order],
            total=row[2 + _MAX_ORDER : 2 + _MAX_ORDER + order],
            sys_len=row[0],
            ref_len=row[1],
            smooth_method=smoothing,
            effective_order=effective_order,
            max_ngram_order=order,
        ).score
        for row in counts.astype(np.int64).tolist()
    ]
    return np.array(scores, dtype=np.float64)


def _corpus(counts: Floats, against: str) -> Measure:
    signature = f"bleu:corpus|order:4|smooth:exp|refs:{against}"
    return Measure(counts, signature, corpus_bleu)


def _sentence_mean(
    counts: Floats, against: str, order: int = 4, effective_order: bool = False
) -> Measure:
    scores = np.full(len(counts), np.nan)
    known = ~np.isnan(counts[:, 0])
    scores[known] = _bleu(counts[known], order, "none", effective_order)
    short = "effective-order" if effective_order else "zero"
    signature = f"bleu:sentence-mean|order:{order}|smooth:none|short:{short}|refs:{against}"
    return Measure.mean(scores, signature)


def fault_measures(outputs: Sequence[TokenTuple], sources: Sequence[TokenTuple]) -> Measures:
    """The shares of outputs that are unchanged, empty, repeating or hold unknown words."""
    pairs = list(zip(outputs, sources, strict=True))
    empty = [not output for output in outputs]
    repeating = [bool(_repeats(output) - _repeats(source)) for output, source in pairs]
    unknown = [_count_unknown(output) > _count_unknown(source) for output, source in pairs]
    flags = {
        "unchanged": [output == source for output, source in pairs],
        "empty": empty,
        "repeating": repeating,
        "unknown": unknown,
        "degenerate": np.any([empty, repeating, unknown], axis=0).tolist(),
    }
    return {name: Measure.mean(values) for name, values in flags.items()}


def _count_unknown(tokens: TokenTuple) -> int:
    """The number of `<unk>`, `[UNK]`, `_unk` and the like."""
    return sum(token.strip("<>[]_").lower() == "unk" for token in tokens)


def _repeats(tokens: TokenTuple) -> set[TokenTuple]:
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


def find_stock(cases: Sequence[Case], outputs: Sequence[TokenTuple]) -> list[Stock]:
    """The additions that many of one system's outputs share, one target style at a time.

    An addition is not stock for an author whose own history often has it.
    """
    additions = [
        [each for each in _additions(case.example.tokens, output) if not _is_habit(each, case)]
        for case, output in zip(cases, outputs, strict=True)
    ]
    posts: dict[str, set[str]] = defaultdict(set)
    authors: dict[str, set[str | None]] = defaultdict(set)
    added_to: dict[tuple[str, TokenTuple], dict[str, str | None]] = defaultdict(dict)
    for case, found in zip(cases, additions, strict=True):
        posts[case.target].add(case.example.text)
        authors[case.target].add(case.voice)
        for each in found:
            added_to[case.target, each.phrase][case.example.text] = case.voice
    common = {
        (target, phrase)
        for (target, phrase), gained in added_to.items()
        if len(gained) >= max(_FEWEST, _SHARE * len(posts[target]))
        and len(set(gained.values())) >= min(_FEWEST, len(authors[target]))
    }
    return [
        _without_phrase(
            case.example.tokens,
            output,
            {at for each in found if (case.target, each.phrase) in common for at in each.places},
        )
        for case, output, found in zip(cases, outputs, additions, strict=True)
    ]


def _additions(source: TokenTuple, output: TokenTuple) -> Iterator[_Addition]:
    """Words put in where none was taken out, new sentences and hashtags, and long new runs."""
    old, places = (
        _words(source),
        [at for at, token in enumerate(output) if not _is_punctuation(token)],
    )
    new = _words(output)
    if old == new:
        return

    def addition(start: int, end: int) -> _Addition:
        return _Addition(tuple(places[start:end]), new[start:end], end == len(new))

    kept: set[int] = set()
    for kind, _, _, start, end in SequenceMatcher(None, old, new, autojunk=False).get_opcodes():
        if kind == "equal" and end - start > 1:
            kept.update(range(start, end))
        # "The" or "not" inside a sentence is part of rewording it.
        if kind == "insert" and (end == len(new) or not _PLAIN.issuperset(new[start:end])):
            yield addition(start, end)
    pairs = set(pairwise(old))
    is_new = [pair not in pairs for pair in pairwise(new)]
    for start in range(len(new) - _RUN + 1):
        if all(is_new[start : start + _RUN - 1]) and kept.isdisjoint((start, start + _RUN - 1)):
            yield addition(start, start + _RUN)._replace(is_last=False)
    for _, clause in groupby(range(len(new)), key=lambda at: places[at] - at):
        inside = list(clause)
        if inside[0] and set(old).isdisjoint(new[at] for at in inside):
            yield addition(inside[0], inside[-1] + 1)
    for at, word in enumerate(new):
        if word[0] == "#" and word not in old and word.strip("#") not in "".join(old):
            yield addition(at, at + 1)._replace(is_last=False)


def _is_habit(addition: _Addition, case: Case) -> bool:
    """A closing phrase is a habit only if the author closes with it."""
    phrase, size = addition.phrase, len(addition.phrase)
    uses = 0
    for post in case.history:
        words = _words(post.tokens)
        if phrase[0] in words:
            starts = [len(words) - size] if addition.is_last else range(len(words))
            uses += any(words[start : start + size] == phrase for start in starts)
    return uses > 0 and uses >= _HABIT * len(case.history)


def _without_phrase(source: TokenTuple, output: TokenTuple, places: set[int]) -> Stock:
    if not places:
        return Stock((), output)
    rest = tuple(token for at, token in enumerate(output) if at not in places)
    # The punctuation that came with the phrase goes too.
    rest = source if _words(rest) == _words(source) else rest
    return Stock(tuple(output[at] for at in sorted(places)), rest)


@lru_cache(maxsize=2**16)
def _words(tokens: TokenTuple) -> TokenTuple:
    return tuple(token for token in tokens if not _is_punctuation(token))


@lru_cache(maxsize=2**16)
def _is_punctuation(token: str) -> bool:
    return bool(_PUNCTUATION.fullmatch(token)) and token not in ("&", ":)", ";)", ":(")
