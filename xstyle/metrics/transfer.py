"""Signs that outputs or references do not belong to the sources beside them.

What is measured on a system's outputs: style, content, fluency, and all three at once.
"""

from collections.abc import Callable, Iterable, Sequence
from functools import cached_property
from statistics import fmean
from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from scipy.special import expit

from xstyle.corpus.dataset import Case, Dataset
from xstyle.hub import Unavailable
from xstyle.metrics.catalogue import METRICS
from xstyle.metrics.classifiers import LENGTH_BLIND_RECIPE
from xstyle.metrics.intervals import Floats, Measure, Measures
from xstyle.metrics.judges import Judges
from xstyle.metrics.language_model import perplexity
from xstyle.metrics.overlap import (
    STOCK_RECIPE,
    Stock,
    TokenTuple,
    fault_measures,
    find_stock,
    ref_bleu_measures,
    self_bleu_measures,
    tokenise_outputs,
)
from xstyle.text.tokens import HAN, is_word

Words = frozenset[str]
_SAMPLE = 60  # outputs compared with every source
_LEAST_OVERLAP = 0.1
_CLEAR_MATCH = 0.4


def misalignment(
    outputs: Sequence[Sequence[str]], sources: Sequence[Sequence[str]], what: str = "outputs"
) -> str | None:
    """A warning, if outputs resemble other lines' sources, or hardly resemble any."""
    texts, originals = [list(map(_words, side)) for side in (outputs, sources)]
    written = [place for place, text in enumerate(texts) if text]
    if not written:
        return None
    own = {place: _jaccard(texts[place], originals[place]) for place in written}
    sample = written[:: max(1, len(written) // _SAMPLE)]
    strays = sum(
        max(_jaccard(texts[place], source) for source in originals)
        >= max(_CLEAR_MATCH, 3 * own[place])
        for place in sample
    )
    if 4 * strays > len(sample):
        return (
            f"the {what} look shuffled or shifted: {strays} of {len(sample)} sampled resemble "
            "another line's source much more than their own"
        )
    if (mean := fmean(own.values())) < _LEAST_OVERLAP:
        return (
            f"the {what} hardly overlap their sources ({mean:.0%} of words): "
            "check that the files, their order and the corpus are the right ones"
        )
    return None


def _words(tokens: Sequence[str]) -> Words:
    return frozenset(filter(is_word, tokens))


def _jaccard(one: Words, other: Words) -> float:
    shared = len(one & other)
    return shared / (len(one) + len(other) - shared)


_GOOD = 0.8  # a factor of `joint` that needs no remark


class Rewrites:
    """One system's outputs beside their cases. Only what is asked for is computed.

    `read` holds the places of the outputs that the pretrained judges read: by default, all.
    """

    def __init__(
        self,
        dataset: Dataset,
        judges: Judges,
        cases: Sequence[Case],
        texts: Sequence[str],
        read: Sequence[int] | None = None,
    ) -> None:
        self._dataset, self._judges, self._cases, self._texts = dataset, judges, cases, texts
        self.sources = [case.example.tokens for case in cases]
        self.outputs, retokenised = tokenise_outputs(
            texts, [case.example.text for case in cases], dataset.tokeniser
        )
        self._source_styles = [dataset.styles.index(case.example.style) for case in cases]
        self._targets = [dataset.styles.index(case.target) for case in cases]
        self._read = list(range(len(cases)) if read is None else read)
        self._pairs = [(cases[place].example.text, texts[place]) for place in self._read]
        self.notices: list[str] = []
        self.left_out: dict[str, str] = {}  # metric -> the model that it lacks
        if retokenised:
            self.notices.append("the outputs were not tokenised, so they were cut like the corpus")

    def measures(self, names: Iterable[str]) -> Measures:
        """Those of the named metrics that outputs alone decide, and that apply."""
        families: dict[str, Callable[[], Measures]] = {
            "joint": lambda: {"joint": self._joint},
            "meaning": lambda: {"meaning": self._meaning},
            "faithful": lambda: {"faithful": self._faithful},
            "grammar": lambda: {"grammar": self._grammar},
            "stock": self._stock_share,
            "fasttext": lambda: {"accuracy": self._accuracy(self._judges.fasttext)},
            "length_blind": self._length_blind,
            "transformer": lambda: {
                "accuracy_transformer": self._accuracy(self._judges.transformer)
            },
            "self_bleu": lambda: self_bleu_measures(self.outputs, self.sources),
            "ref_bleu": self._ref_bleu,
            "5gram": lambda: self._perplexity("perplexity", 5),
            "3gram": lambda: self._perplexity("perplexity_3gram", 3),
            "faults": lambda: self._faults,
            "habits": self._habits,
        }
        found: Measures = {}
        wanted = list(names)
        for family in dict.fromkeys(METRICS[name].family for name in wanted):
            try:
                found |= families[family]() if family in families else {}
            except Unavailable as missing:
                self.left_out[family] = str(missing)
        return {name: found[name] for name in wanted if name in found}

    def reasons(self) -> list[str | None]:
        """Why each output that was read has the `joint` that it has."""
        reasons: list[str | None] = [None] * len(self._cases)
        factors = (self._style_gained, self._meaning.per_case(), self._grammar.per_case())
        for place, lie in zip(self._read, self._lies, strict=True):
            style, meaning, grammar = (factor[place] for factor in factors)
            phrase = self._stock[place].phrase
            blank = "" if HAN.search("".join(phrase)) else " "
            remarks = {
                f"unfaithful ({lie})": lie,
                f"stock phrase ({blank.join(phrase)})": phrase,
                "no style gained" if style < 0.05 else "little style gained": style < 0.5,
                "content lost": meaning < _GOOD,
                "less well formed": grammar < _GOOD,
            }
            found = "; ".join(remark for remark, applies in remarks.items() if applies)
            if not self.outputs[place]:
                found = "empty"
            elif self.outputs[place] == self.sources[place]:
                found = "a copy"
            reasons[place] = (
                f"{found or 'no fault found'}: "
                f"style {style:.2f} × meaning {meaning:.2f} × grammar {grammar:.2f}"
            )
        return reasons

    def _accuracy(self, judge: Any) -> Measure:
        """An empty output has no style, whatever a classifier guesses."""
        right = judge.logits(self.outputs).argmax(axis=1) == self._targets
        return Measure.mean(right & [bool(output) for output in self.outputs], judge.recipe)

    def _length_blind(self) -> Measures:
        passes = self._leads(self.outputs) > 0
        return {"accuracy_length_blind": Measure.mean(passes, LENGTH_BLIND_RECIPE)}

    def _leads(self, texts: Sequence[TokenTuple]) -> Floats:
        return self._judges.length_blind.leads(texts, self._source_styles, self._targets)

    def _ref_bleu(self) -> Measures:
        tokeniser = self._dataset.tokeniser
        references = [[tokeniser(text) for text in case.references] for case in self._cases]
        return ref_bleu_measures(self.outputs, references)

    def _perplexity(self, name: str, order: int) -> Measures:
        counted, uncounted = perplexity(self._judges.language_model(order), self.outputs)
        return {name: counted, f"{name}_ends_uncounted": uncounted}

    @cached_property
    def _faults(self) -> Measures:
        return fault_measures(self.outputs, self.sources)

    def _habits(self) -> Measures:
        if self._dataset.habits is None:
            return {}
        from xstyle.metrics.overlap import habit_scores

        scores = habit_scores(self._dataset, self._cases, self._texts)
        return {"habit_recovery": Measure.mean(scores, "truth:planted")}

    @cached_property
    def _stock(self) -> list[Stock]:
        return find_stock(self._cases, self.outputs)

    def _stock_share(self) -> Measures:
        return {"stock": Measure.mean([bool(each.phrase) for each in self._stock], STOCK_RECIPE)}

    @cached_property
    def _meaning(self) -> Measure:
        recipe = self._judges.reader.recipe("meaning")
        return self._of_those_read(self._judges.reader.meaning(self._pairs), recipe)

    @cached_property
    def _lies(self) -> list[str | None]:
        return self._judges.reader.lies(self._pairs)

    @cached_property
    def _faithful(self) -> Measure:
        recipe = self._judges.reader.recipe("faithful")
        return self._of_those_read([not lie for lie in self._lies], recipe)

    @cached_property
    def _grammar(self) -> Measure:
        recipe = self._judges.reader.recipe("grammar")
        return self._of_those_read(self._judges.reader.grammar(self._pairs), recipe)

    @cached_property
    def _style_gained(self) -> Floats:
        """How much likelier the target style is than it was, without any stock phrase."""
        after, before = (
            expit(self._leads(texts))
            for texts in ([each.rest for each in self._stock], self.sources)
        )
        return np.maximum(after - before, 0)

    @cached_property
    def _joint(self) -> Measure:
        recipe = f"style:length-blind-gain|{self._judges.reader.recipe('joint')}"
        factors = [each.per_case() for each in (self._meaning, self._grammar, self._faithful)]
        return self._of_those_read(np.prod([self._style_gained, *factors], 0)[self._read], recipe)

    def _of_those_read(self, values: ArrayLike, recipe: str) -> Measure:
        column = np.full(len(self._cases), np.nan)
        column[self._read] = values
        is_sample = len(self._read) < len(column)
        return Measure.mean(column, recipe + f"|read:{len(self._read)}" * is_sample)
