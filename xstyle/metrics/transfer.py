"""What is measured on a system's outputs: style, content, fluency, and all three at once."""

from collections.abc import Callable, Iterable, Sequence
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from xstyle.corpus.dataset import Case, Dataset
from xstyle.metrics import length_blind
from xstyle.metrics.bleu import overlap, ref_bleu_measures, self_bleu_measures
from xstyle.metrics.catalogue import METRICS
from xstyle.metrics.faults import fault_measures
from xstyle.metrics.intervals import Measure, Measures
from xstyle.metrics.judges import Judges
from xstyle.metrics.language_model import perplexity
from xstyle.metrics.tokenising import Tokens, tokenise_outputs

_FLUENT_PERCENTILE = 95  # of real dev posts' perplexities
_DEV_POSTS = 1000  # are enough to find it


class Rewrites:
    """One system's outputs beside their cases. Only what is asked for is computed."""

    def __init__(
        self, dataset: Dataset, judges: Judges, cases: Sequence[Case], texts: Sequence[str]
    ) -> None:
        self._dataset, self._judges, self._cases, self._texts = dataset, judges, cases, texts
        self.sources = [case.example.tokens for case in cases]
        self.outputs, retokenised = tokenise_outputs(
            texts, [case.example.text for case in cases], dataset.tokeniser
        )
        self._source_styles = [dataset.styles.index(case.example.style) for case in cases]
        self._targets = [dataset.styles.index(case.target) for case in cases]
        self.notices: list[str] = []
        if retokenised:
            self.notices.append("the outputs were not tokenised, so they were cut like the corpus")

    def measures(self, names: Iterable[str]) -> Measures:
        """Those of the named metrics that outputs alone decide, and that apply."""
        families: dict[str, Callable[[], Measures]] = {
            "joint": self._joint,
            "fasttext": lambda: {"accuracy": self._accuracy(self._judges.fasttext)},
            "length_blind": self._length_blind,
            "transformer": lambda: {
                "accuracy_transformer": self._accuracy(self._judges.transformer)
            },
            "self_bleu": lambda: self_bleu_measures(self.outputs, self.sources),
            "ref_bleu": self._ref_bleu,
            "5gram": lambda: self._five_gram,
            "3gram": lambda: self._perplexity("perplexity_3gram", 3),
            "faults": lambda: self._faults,
            "habits": self._habits,
        }
        found: Measures = {}
        wanted = list(names)
        for family in dict.fromkeys(METRICS[name].family for name in wanted):
            if family in families:
                found |= families[family]()
        return {name: found[name] for name in wanted if name in found}

    def _accuracy(self, judge: Any) -> Measure:
        """An empty output has no style, whatever a classifier guesses."""
        right = judge.logits(self.outputs).argmax(axis=1) == self._targets
        return Measure.mean(right & [bool(output) for output in self.outputs], judge.recipe)

    def _worded_as_target(self, texts: Sequence[Tokens]) -> NDArray[np.bool_]:
        return self._judges.length_blind.passes(texts, self._source_styles, self._targets)

    def _length_blind(self) -> Measures:
        passes = self._worded_as_target(self.outputs)
        return {"accuracy_length_blind": Measure.mean(passes, length_blind.RECIPE)}

    def _ref_bleu(self) -> Measures:
        tokeniser = self._dataset.tokeniser
        references = [[tokeniser(text) for text in case.references] for case in self._cases]
        return ref_bleu_measures(self.outputs, references)

    @cached_property
    def _five_gram(self) -> Measures:
        return self._perplexity("perplexity", 5)

    def _perplexity(self, name: str, order: int) -> Measures:
        counted, uncounted = perplexity(self._judges.language_model(order), self.outputs)
        return {name: counted, f"{name}_ends_uncounted": uncounted}

    @cached_property
    def _faults(self) -> Measures:
        return fault_measures(self.outputs, self.sources)

    def _habits(self) -> Measures:
        if self._dataset.habits is None:
            return {}
        from xstyle.metrics.habits import habit_scores

        scores = habit_scores(self._dataset, self._cases, self._texts)
        return {"habit_recovery": Measure.mean(scores, "truth:planted")}

    def _joint(self) -> Measures:
        """Per output: the share of words kept, if it gained the style and is fluent, else 0."""
        gained = self._worded_as_target(self.outputs) & ~self._worded_as_target(self.sources)
        sound = self._faults["degenerate"].per_case() == 0
        kept = np.array(list(map(overlap, self.outputs, self.sources)))
        model, dev = self._judges.language_model(5), self._dataset.dev
        real = [post.tokens for post in dev[:: -(-len(dev) // _DEV_POSTS)]]
        # A source full of rare words sets its own, higher ceiling. Only candidates need theirs.
        candidates = np.flatnonzero(gained & sound)
        known = perplexity(model, real + [self.sources[at] for at in candidates])[0].per_case()
        ceilings = np.maximum(
            known[len(real) :], np.percentile(known[: len(real)], _FLUENT_PERCENTILE)
        )
        fluent = np.zeros(len(kept), dtype=bool)
        fluent[candidates] = self._five_gram["perplexity"].per_case()[candidates] <= ceilings
        recipe = f"style:length-blind-gain|content:word-f1|fluent:p{_FLUENT_PERCENTILE}"
        return {"joint": Measure.mean(kept * fluent, f"{recipe}|{model.recipe}")}
