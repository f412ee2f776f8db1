"""The judges of one dataset: each built from its training split on first use, and cached."""

import gc
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from functools import cached_property
from pathlib import Path
from typing import Any

from xstyle.cache import cached_folder, is_intact, stage_key
from xstyle.corpus.dataset import Dataset
from xstyle.corpus.planted import language_of
from xstyle.metrics.classifiers import (
    AuthorshipJudge,
    LengthBlindJudge,
    StyleJudge,
    has_fasttext,
    load_judge,
    save_judge,
    train_authorship_judge,
    train_length_blind_judge,
    train_style_judge,
)
from xstyle.metrics.facts import PlantedTruth
from xstyle.metrics.language_model import LanguageModel, estimate
from xstyle.metrics.meaning import Reader, judge_models
from xstyle.metrics.prose import one_sided_words
from xstyle.metrics.transformer_judge import TransformerJudge
from xstyle.settings import EvalSettings

STAGE = "judges"
# A kit names each judge's folder by these keys, so they cannot change.
_BUILT_BY = {
    "language_model": "xstyle.metrics.language_model",
    "sentiment": "xstyle.metrics.prose",
    "transformer_training": "xstyle.metrics.transformer_training",
}


class Judges:
    """No judge sees a system, its outputs or its seed, so all systems face the same ones."""

    def __init__(self, dataset: Dataset, settings: EvalSettings) -> None:
        self.handed: Path | None = None  # a folder of ready ones, which a packed run brings
        self.folders: dict[str, Path] = {}  # of those in use, by their names there
        self._dataset = dataset
        self._settings = settings
        self._language_models: dict[int, LanguageModel] = {}

    @cached_property
    def fasttext(self) -> StyleJudge:
        data, real = self._dataset, has_fasttext()
        folder = self._folder(
            "style_judge",
            lambda folder: train_style_judge(folder, data.train, data.styles, real),
            ["fasttext-community", "fasttext"] if real else ["scikit-learn"],
            fasttext=real,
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
            from xstyle.metrics.transformer_training import train_transformer_judge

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
    def reader(self) -> Reader | PlantedTruth:
        """The judge of meaning, faithfulness and grammar."""
        data = self._dataset
        if data.generated:
            return PlantedTruth(language_of(data))
        return Reader(judge_models(data, self._settings), self._sentiment_words)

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
        # Unlike a key, the name leaves out the versions of libraries, which vary over a class.
        name = f"{judge}-{stage_key(inputs, [])}"
        if self.handed and is_intact(self.handed / name):
            self.folders[name] = self.handed / name
        else:
            key = stage_key(
                inputs, [_BUILT_BY.get(judge, "xstyle.metrics.classifiers")], ["numpy", *packages]
            )
            with _without_cycle_collection():
                self.folders[name] = cached_folder(STAGE, key, build)
        return self.folders[name]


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
