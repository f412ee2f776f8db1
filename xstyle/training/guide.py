"""The dev check that chooses a checkpoint. It shares nothing with the judges that score it."""

from collections.abc import Sequence
from itertools import pairwise
from random import Random
from typing import NamedTuple

import numpy as np
from sacrebleu.metrics import BLEU
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.linear_model import SGDClassifier

from xstyle.corpus.dataset import Dataset
from xstyle.systems.model import Model

_SAMPLE = 30000
_SHOWN = 6


class Check(NamedTuple):
    """How a checkpoint did on dev."""

    figures: dict[str, float]
    examples: list[dict[str, str]]

    @property
    def merit(self) -> float:
        return self.figures["dev merit"]


class Guide:
    """A linear style classifier and sacreBLEU, applied to a fixed sample of the dev split."""

    def __init__(self, dataset: Dataset, cases: int) -> None:
        chance = Random(0)
        sample = chance.sample(dataset.train, min(_SAMPLE, len(dataset.train)))
        self._vectoriser = TfidfVectorizer(analyzer=_words_and_pairs, sublinear_tf=True)
        self._classifier = SGDClassifier(
            "log_loss", alpha=1e-5, max_iter=10, tol=None, class_weight="balanced", random_state=0
        )
        features = self._vectoriser.fit_transform([post.tokens for post in sample])
        self._classifier.fit(features, [post.style for post in sample])
        every = dataset.cases("dev")
        self._cases = chance.sample(every, min(cases, len(every)))
        self._tokeniser = dataset.tokeniser

    def check(self, model: Model) -> Check:
        """Merit is the geometric mean of style accuracy and content kept.

        Content is BLEU against the source and, where dev has them, against the references.
        """
        cases = self._cases
        outputs = [answer.text for answer in model.rewrite([case.request for case in cases])]
        features = self._vectoriser.transform(map(self._tokeniser, outputs))
        hits = self._classifier.predict(features) == [case.target for case in cases]
        figures = {
            "dev accuracy": float(hits.mean()),
            "dev self_bleu": self._bleu(outputs, [case.example.text for case in cases]),
        }
        content = figures["dev self_bleu"]
        if all(case.references for case in cases):
            content = self._bleu(outputs, [case.references[0] for case in cases])
            figures["dev ref_bleu"] = content
        figures["dev merit"] = float(np.sqrt(hits.mean() * content / 100))
        examples = [
            {"source": case.example.text, "target_style": case.target, "output": output}
            for case, output in zip(cases[:_SHOWN], outputs, strict=False)
        ]
        return Check(figures, examples)

    def _bleu(self, outputs: Sequence[str], references: Sequence[str]) -> float:
        ours, theirs = ([" ".join(self._tokeniser(t)) for t in ts] for ts in (outputs, references))
        return BLEU(tokenize="none", force=True).corpus_score(ours, [theirs]).score


def _words_and_pairs(tokens: Sequence[str]) -> list[str]:
    return [*tokens, *map(" ".join, pairwise(["<s>", *tokens, "</s>"]))]
