"""The judges of one corpus, and the metrics of style, content and fluency that they give.

A judge is a model that scores outputs. Those that learn from the corpus are built from its training
split on first use, and cached.
"""

import gc
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from scipy.special import expit

from xstyle.cache import cached_folder, is_intact, stage_key
from xstyle.corpus.dataset import Dataset
from xstyle.corpus.planted import language_of
from xstyle.metrics.catalogue import Floats, Measure, Measures, Rewrites, TokenTuple, per_token
from xstyle.metrics.classifiers import (
    LENGTH_BLIND_SIGNATURE,
    AuthorshipJudge,
    LengthBlindJudge,
    StyleJudge,
    TransformerJudge,
    has_fasttext,
    load_judge,
    save_judge,
    train_authorship_judge,
    train_length_blind_judge,
    train_style_judge,
    train_transformer_judge,
)
from xstyle.metrics.facts import PlantedTruth
from xstyle.metrics.language_model import LanguageModel, estimate
from xstyle.metrics.meaning import PretrainedJudge, judge_models
from xstyle.metrics.overlap import stock_phrases
from xstyle.metrics.prose import one_sided_words
from xstyle.settings import EvalSettings
from xstyle.text.tokens import HAN

STAGE = "judges"
# The module whose code builds each judge. A packed run names its judges' folders by these keys,
# so they cannot change.
_BUILT_BY = {
    "style_judge": "xstyle.metrics.classifiers",
    "length_blind": "xstyle.metrics.classifiers",
    "transformer_training": "xstyle.metrics.classifiers",
    "authorship": "xstyle.metrics.classifiers",
    "language_model": "xstyle.metrics.language_model",
    "sentiment": "xstyle.metrics.prose",
}
_GOOD = 0.8  # a factor of `joint` that needs no remark


class Judges:
    """No judge sees a system, its outputs or its seed, so all systems get the same ones."""

    def __init__(self, dataset: Dataset, settings: EvalSettings) -> None:
        self.packed: Path | None = None  # the trained judges of a packed run
        self.folders: dict[str, Path] = {}  # of the judges in use, by their names in a packed run
        self._dataset = dataset
        self._settings = settings
        self._language_models: dict[int, LanguageModel] = {}

    @cached_property
    def fasttext(self) -> StyleJudge:
        data, installed = self._dataset, has_fasttext()
        folder = self._folder(
            "style_judge",
            lambda folder: train_style_judge(folder, data.train, data.styles, installed),
            ["fasttext-community", "fasttext"] if installed else ["scikit-learn"],
            fasttext=installed,
        )
        return StyleJudge(folder)

    @cached_property
    def length_blind(self) -> LengthBlindJudge:
        data = self._dataset
        folder = self._folder(
            "length_blind",
            lambda folder: train_length_blind_judge(folder, data.train, data.styles),
            ["scikit-learn"],
        )
        return LengthBlindJudge(folder)

    @cached_property
    def transformer(self) -> TransformerJudge:
        data, steps = self._dataset, self._settings.judge_steps

        def build(folder: Path) -> None:
            train_transformer_judge(folder, data.train, data.styles, steps)

        return TransformerJudge(self._folder("transformer_training", build, ["torch"], steps=steps))

    @cached_property
    def authorship(self) -> AuthorshipJudge:
        data = self._dataset
        folder = self._folder(
            "authorship",
            lambda folder: train_authorship_judge(folder, data.train, data.tokeniser),
            ["jieba"],
        )
        return AuthorshipJudge(folder)

    @cached_property
    def content(self) -> PretrainedJudge | PlantedTruth:
        """The judge of meaning, faithfulness and grammar."""
        data = self._dataset
        if data.generated:
            return PlantedTruth(language_of(data))
        return PretrainedJudge(judge_models(data, self._settings), self._sentiment_words)

    def _sentiment_words(self) -> frozenset[str] | None:
        if not self._dataset.reverses_sentiment:
            return None

        def build(folder: Path) -> None:
            save_judge(folder, {"words": one_sided_words(self._dataset.train)}, {})

        return frozenset(load_judge(self._folder("sentiment", build))[0]["words"])

    def language_model(self, order: int) -> LanguageModel:
        """One model of all styles' training text."""

        def build(folder: Path) -> None:
            sentences = [post.tokens for post in self._dataset.train]
            LanguageModel(estimate(sentences, order)).save(folder)

        if order not in self._language_models:
            folder = self._folder("language_model", build, order=order)
            self._language_models[order] = LanguageModel.load(folder)
        return self._language_models[order]

    def _folder(
        self,
        judge: str,
        build: Callable[[Path], None],
        packages: Sequence[str] = (),
        **inputs: Any,
    ) -> Path:
        inputs = {**inputs, "judge": judge, "data": self._dataset.fingerprint}
        # Unlike a cache key, the name leaves out library versions, which differ between machines.
        name = f"{judge}-{stage_key(inputs, [])}"
        if self.packed and is_intact(self.packed / name):
            self.folders[name] = self.packed / name
        else:
            key = stage_key(inputs, [_BUILT_BY[judge]], ["numpy", *packages])
            with _without_cycle_collection():
                self.folders[name] = cached_folder(STAGE, key, build)
        return self.folders[name]


def accuracy(rewrites: Rewrites) -> Measure:
    return _share_in_target_style(rewrites, rewrites.judges.fasttext)


def accuracy_transformer(rewrites: Rewrites) -> Measure:
    return _share_in_target_style(rewrites, rewrites.judges.transformer)


def accuracy_length_blind(rewrites: Rewrites) -> Measure:
    return Measure.mean(_style_margins(rewrites, rewrites.outputs) > 0, LENGTH_BLIND_SIGNATURE)


def perplexity_5gram(rewrites: Rewrites) -> Measures:
    counted, uncounted = perplexity(rewrites.judges.language_model(5), rewrites.outputs)
    return {"perplexity": counted, "perplexity_ends_uncounted": uncounted}


def perplexity_3gram(rewrites: Rewrites) -> Measures:
    counted, uncounted = perplexity(rewrites.judges.language_model(3), rewrites.outputs)
    return {"perplexity_3gram": counted, "perplexity_3gram_ends_uncounted": uncounted}


def perplexity(model: LanguageModel, texts: Sequence[TokenTuple]) -> tuple[Measure, Measure]:
    """Sentence ends are always scored. The first measure counts them; the second does not."""
    logs = model.log_probabilities(texts)
    lengths = np.array([len(text) for text in texts])
    return (
        Measure(
            np.stack([logs, lengths + 1], axis=1), f"{model.signature}|ends:counted", per_token
        ),
        Measure(np.stack([logs, lengths], axis=1), f"{model.signature}|ends:uncounted", per_token),
    )


def meaning(rewrites: Rewrites) -> Measure:
    judge = rewrites.judges.content
    return _on_sample(rewrites, judge.signature("meaning"), judge.meaning(_pairs(rewrites)))


def faithful(rewrites: Rewrites) -> Measure:
    signature = rewrites.judges.content.signature("faithful")
    return _on_sample(rewrites, signature, [not error for error in rewrites.once(_factual_errors)])


def grammar(rewrites: Rewrites) -> Measure:
    judge = rewrites.judges.content
    return _on_sample(rewrites, judge.signature("grammar"), judge.grammar(_pairs(rewrites)))


def joint(rewrites: Rewrites) -> Measure:
    """The product of style gained, meaning, grammar and faithfulness, output by output."""
    signature = f"style:length-blind-gain|{rewrites.judges.content.signature('joint')}"
    factors = [rewrites.once(metric).per_case() for metric in (meaning, grammar, faithful)]
    product = np.prod([rewrites.once(_style_gained), *factors], axis=0)
    return _on_sample(rewrites, signature, product[list(rewrites.sample)])


def joint_reasons(rewrites: Rewrites) -> list[str | None]:
    """Why each output has the `joint` that it has. None for those outside the sample."""
    reasons: list[str | None] = [None] * len(rewrites.cases)
    factors = [rewrites.once(_style_gained)]
    factors += [rewrites.once(metric).per_case() for metric in (meaning, grammar)]
    for at, error in zip(rewrites.sample, rewrites.once(_factual_errors), strict=True):
        style, kept, well_formed = (factor[at] for factor in factors)
        phrase = rewrites.once(stock_phrases)[at].phrase
        blank = "" if HAN.search("".join(phrase)) else " "
        remarks = {
            f"unfaithful ({error})": error,
            f"stock phrase ({blank.join(phrase)})": phrase,
            "no style gained" if style < 0.05 else "little style gained": style < 0.5,
            "content lost": kept < _GOOD,
            "less well formed": well_formed < _GOOD,
        }
        found = "; ".join(remark for remark, applies in remarks.items() if applies)
        if not rewrites.outputs[at]:
            found = "empty"
        elif rewrites.outputs[at] == rewrites.cases[at].example.tokens:
            found = "a copy"
        reasons[at] = (
            f"{found or 'no fault found'}: "
            f"style {style:.2f} × meaning {kept:.2f} × grammar {well_formed:.2f}"
        )
    return reasons


def _share_in_target_style(rewrites: Rewrites, judge: StyleJudge | TransformerJudge) -> Measure:
    """An empty output has no style, whatever a classifier guesses."""
    right = judge.logits(rewrites.outputs).argmax(axis=1) == _target_ids(rewrites)
    return Measure.mean(right & [bool(output) for output in rewrites.outputs], judge.signature)


def _style_gained(rewrites: Rewrites) -> Floats:
    """How much likelier the target style is than it was, without any stock phrase."""
    outputs = [each.rest for each in rewrites.once(stock_phrases)]
    after, before = (expit(_style_margins(rewrites, side)) for side in (outputs, rewrites.sources))
    return np.maximum(after - before, 0)


def _style_margins(rewrites: Rewrites, texts: Sequence[TokenTuple]) -> Floats:
    sources = [rewrites.dataset.styles.index(case.example.style) for case in rewrites.cases]
    return rewrites.judges.length_blind.margins(texts, sources, _target_ids(rewrites))


def _target_ids(rewrites: Rewrites) -> list[int]:
    return [rewrites.dataset.styles.index(case.target) for case in rewrites.cases]


def _factual_errors(rewrites: Rewrites) -> list[str | None]:
    return rewrites.judges.content.factual_errors(_pairs(rewrites))


def _pairs(rewrites: Rewrites) -> list[tuple[str, str]]:
    return [(rewrites.cases[at].example.text, rewrites.texts[at]) for at in rewrites.sample]


def _on_sample(rewrites: Rewrites, signature: str, values: ArrayLike) -> Measure:
    """The mean of values for the sampled cases. The signature says if those are not all."""
    column = np.full(len(rewrites.cases), np.nan)
    column[list(rewrites.sample)] = values
    if len(rewrites.sample) < len(column):
        signature += f"|read:{len(rewrites.sample)}"
    return Measure.mean(column, signature)


@contextmanager
def _without_cycle_collection() -> Iterator[None]:
    """Building makes millions of small objects and no cycles, which Python would keep seeking."""
    was_on = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if was_on:
            gc.enable()
