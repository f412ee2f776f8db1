"""Anyone's outputs, cut into tokens as the corpus was.

BLEU through sacreBLEU, on text that is tokenised already.

Outputs that are no rewrite: unchanged, empty, looping or holding unknown-word marks.

`habit_recovery`: does a rewrite use the words that its author was generated to prefer?

Stock phrases: what a system adds to many authors' posts, whatever the post or its author.
"""

import unicodedata
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from difflib import SequenceMatcher
from functools import lru_cache
from itertools import groupby, pairwise
from typing import NamedTuple

import numpy as np
import regex
from numpy.typing import NDArray
from sacrebleu.metrics import BLEU

from xstyle.corpus.dataset import Case, Dataset
from xstyle.corpus.examples import Tokens
from xstyle.corpus.planted import language_of, slot_options
from xstyle.metrics.intervals import Floats, Measure, Measures
from xstyle.metrics.prose import FUNCTION_WORDS, NEGATORS
from xstyle.text.tokens import CLITIC, HAN, Tokeniser, choose_segmentation, is_word

TokenTuple = tuple[str, ...]
_LOOSE_CLITIC = regex.compile(rf"(?i)(?<=\p{{L}}) (?={CLITIC.pattern}\b)")
_EVIDENT = 0.3  # more of the outputs than of the sources look typed; a stray few do not count


def tokenise_outputs(
    outputs: Sequence[str], sources: Sequence[str], tokeniser: Tokeniser
) -> tuple[list[TokenTuple], bool]:
    """The tokens, and whether typed outputs had to be brought to a tokenised corpus's form.

    Otherwise a difference of convention (`didn't.` for `did n't .`) would count as an edit.
    """
    if tokeniser.segmentation != "spaces":
        texts = (
            output if _LOOSE_CLITIC.search(source) else _LOOSE_CLITIC.sub("", output)
            for output, source in zip(outputs, sources, strict=True)
        )
        return [tokeniser(text) for text in texts], False
    is_chinese = choose_segmentation(sources) == "jieba"

    def looks_typed(text: str) -> bool:
        return len(text.split()) == 1 if is_chinese else not tokeniser.is_tokenised(text)

    typed = sum(map(looks_typed, outputs)) - sum(map(looks_typed, sources))
    if typed <= _EVIDENT * len(outputs):
        return [tokeniser(output) for output in outputs], False
    cutter = Tokeniser("jieba") if is_chinese else tokeniser
    keeps_case = 2 * sum(source != source.lower() for source in sources) > len(sources)
    return [
        tuple(text[start:end] if keeps_case else form for form, start, end in cutter.spans(text))
        for text in outputs
    ], True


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


_PHRASE = 4  # tokens: a phrase this long seldom comes twice in a post


def fault_measures(outputs: Sequence[TokenTuple], sources: Sequence[TokenTuple]) -> Measures:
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


def _marks(tokens: TokenTuple) -> int:
    return sum(map(is_unknown_mark, tokens))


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


def habit_scores(
    dataset: Dataset, cases: Sequence[Case], outputs: Sequence[str]
) -> NDArray[np.float64]:
    """Per case, the share of the reference's slots that the output fills with the same word:
    the author's habit on the target platform, in that context and on that day.

    A slot that also holds a rival option is wrong, so listing every option scores 0.
    """
    scores = np.full(len(cases), np.nan)
    if not dataset.habits:
        return scores
    finder = _OptionFinder(dataset)
    for place, (case, output) in enumerate(zip(cases, outputs, strict=True)):
        if case.references and case.voice == case.example.user:
            expected, found = finder(case.references[0]), finder(output)
            right = [found[slot] == words for slot, words in expected.items() if words]
            scores[place] = np.mean(right) if right else np.nan
    return scores


class _OptionFinder:
    """Find each slot's options in a text, whatever its case, spacing or width of punctuation."""

    def __init__(self, dataset: Dataset) -> None:
        self._tokeniser = dataset.tokeniser
        options = slot_options(language_of(dataset))
        self._forms = {slot: {word: _folded(word) for word in options[slot]} for slot in options}
        self._han = {word for words in options.values() for word in words if HAN.match(word)}

    def __call__(self, text: str) -> dict[str, set[str]]:
        tokens = [_folded(token) for token in self._tokeniser(text)]
        # In a clumsy rewrite jieba may glue an option to its neighbour. No content word holds
        # an option, so Chinese ones are safely found as substrings.
        joined = "".join(tokens)
        present = {*tokens, *(word for word in self._han if word in joined)}
        return {
            slot: {word for word, form in forms.items() if form in present}
            for slot, forms in self._forms.items()
        }


def _folded(token: str) -> str:
    return unicodedata.normalize("NFKC", token)


_FEWEST = 3  # posts, and authors, that must have gained a phrase
_SHARE = 0.01  # of one direction's outputs
_HABIT = 0.1  # of an author's history
_RUN = 4  # new words in a row count even where they replace others
STOCK_RECIPE = f"posts:{_FEWEST}|share:{_SHARE}|habit:{_HABIT}"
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


def find_stock(cases: Sequence[Case], outputs: Sequence[TokenTuple]) -> list[Stock]:
    """One system's outputs are read together, one target style at a time."""
    additions = [
        [each for each in _additions(case.example.tokens, output) if not _is_habit(each, case)]
        for case, output in zip(cases, outputs, strict=True)
    ]
    posts: dict[str, set[str]] = defaultdict(set)
    authors: dict[str, set[str | None]] = defaultdict(set)
    gainers: dict[tuple[str, TokenTuple], dict[str, str | None]] = defaultdict(dict)
    for case, found in zip(cases, additions, strict=True):
        posts[case.target].add(case.example.text)
        authors[case.target].add(case.voice)
        for each in found:
            gainers[case.target, each.phrase][case.example.text] = case.voice
    stock = {
        (target, phrase)
        for (target, phrase), gained in gainers.items()
        if len(gained) >= max(_FEWEST, _SHARE * len(posts[target]))
        and len(set(gained.values())) >= min(_FEWEST, len(authors[target]))
    }
    return [
        _struck(
            case.example.tokens,
            output,
            {at for each in found if (case.target, each.phrase) in stock for at in each.places},
        )
        for case, output, found in zip(cases, outputs, additions, strict=True)
    ]


def _additions(source: TokenTuple, output: TokenTuple) -> Iterator[_Addition]:
    """Words put in where none was taken out, new sentences and hashtags, and long new runs."""
    old, places = _said(source), [at for at, token in enumerate(output) if not _is_mark(token)]
    new = _said(output)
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
        words = _said(post.tokens)
        if phrase[0] in words:
            starts = [len(words) - size] if addition.is_last else range(len(words))
            uses += any(words[start : start + size] == phrase for start in starts)
    return uses > 0 and uses >= _HABIT * len(case.history)


def _struck(source: TokenTuple, output: TokenTuple, places: set[int]) -> Stock:
    if not places:
        return Stock((), output)
    rest = tuple(token for at, token in enumerate(output) if at not in places)
    # The marks that came with the phrase go too.
    rest = source if _said(rest) == _said(source) else rest
    return Stock(tuple(output[at] for at in sorted(places)), rest)


@lru_cache(maxsize=2**16)
def _said(tokens: TokenTuple) -> TokenTuple:
    return tuple(token for token in tokens if not _is_mark(token))


@lru_cache(maxsize=2**16)
def _is_mark(token: str) -> bool:
    return bool(_PUNCTUATION.fullmatch(token)) and token not in ("&", ":)", ";)", ":(")
