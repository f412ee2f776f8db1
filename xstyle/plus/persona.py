"""Training `persona+`: one loss, the likelihood of each pair's target."""

from collections.abc import Sequence
from dataclasses import replace
from random import Random
from typing import TYPE_CHECKING

import torch

from xstyle.corpus.dataset import Dataset
from xstyle.corpus.examples import Example
from xstyle.plus.bart import BartRewriter
from xstyle.plus.chinese import MarkExamples, PunctuationEditor
from xstyle.plus.examples import Examples, Pair, strangers
from xstyle.settings import Settings
from xstyle.training.generator import Rewriter
from xstyle.training.method import DEV_SCORE, Losses, Method, Phase, Scores, Step, Validator
from xstyle.training.profile import Profile
from xstyle.training.training_set import TrainingSet

if TYPE_CHECKING:
    from xstyle.systems.model import Model


class PersonaPlus(Method):
    """For Chinese, no pretrained encoder-decoder is needed: it edits a post's marks alone."""

    generator_class = BartRewriter
    generator: BartRewriter | PunctuationEditor
    warm_phases = 0

    def __init__(
        self,
        generator: BartRewriter | PunctuationEditor,
        training_set: TrainingSet,
        settings: Settings,
    ) -> None:
        super().__init__(generator, training_set, settings)
        unseen = strangers(training_set.posts, settings.plus.strangers)
        self.examples = self.examples_of([p for p in training_set.posts if p.user not in unseen])

    @classmethod
    def generator_for(cls, profile: Profile) -> type[Rewriter]:
        return PunctuationEditor if profile.segmentation == "jieba" else cls.generator_class

    @classmethod
    def adaptation(cls) -> type[Method]:
        return Adapting

    def examples_of(self, posts: Sequence[Example]) -> Examples | MarkExamples:
        kind = MarkExamples if isinstance(self.generator, PunctuationEditor) else Examples
        return kind(posts, self.training_set.histories, self.generator.profile, self.settings)

    def validator(self, dataset: Dataset, model: "Model") -> Validator:
        examples, rng = self.examples_of(dataset.dev), Random(0)
        pairs = [examples.draw(rng) for _ in range(self.settings.train.dev_cases)]
        return LikelihoodCheck(self.generator, pairs, dataset)

    def phases(self) -> list[Phase]:
        return [Phase("tuning", self.settings.train.steps, self.step)]

    def loss(self, pairs: Sequence[Pair]) -> torch.Tensor:
        return -self.generator.score(pairs).mean()

    def step(self, step: Step) -> Losses:
        train = self.settings.train
        loss = self.loss([self.examples.draw(step.rng) for _ in range(train.batch)])
        rate = train.adapt_rate if self.is_adapting else train.rate
        self.optimiser.zero_grad()
        loss.backward()
        self.optimiser.step(rate, step.progress)
        return {"self": loss.item()}


class Adapting(PersonaPlus):
    """More of the same training, on a user's posts. Generated voices keep it reading histories."""

    is_adapting = True

    def __init__(
        self,
        generator: BartRewriter | PunctuationEditor,
        training_set: TrainingSet,
        settings: Settings,
    ) -> None:
        own = replace(settings.plus, strangers=0, generated_voices=0.3)
        train = replace(settings.train, steps=settings.train.adapt_steps)
        super().__init__(generator, training_set, replace(settings, plus=own, train=train))

    def validator(self, dataset: Dataset, model: "Model") -> Validator:
        examples, rng = self.examples_of(dataset.dev), Random(0)
        posts = rng.sample(dataset.dev, min(len(dataset.dev), self.settings.train.dev_cases))
        pairs = [examples.in_own_voice(post, rng) for post in posts]
        return LikelihoodCheck(self.generator, pairs, dataset)

    def phases(self) -> list[Phase]:
        return [Phase("adaptation", self.settings.train.steps, self.step)]


class LikelihoodCheck:
    """Merit is the geometric mean of the probability of each choice in some dev targets."""

    def __init__(
        self, generator: BartRewriter | PunctuationEditor, pairs: Sequence[Pair], dataset: Dataset
    ) -> None:
        self._generator, self._pairs = generator, pairs
        cases = dataset.cases("dev")
        some = Random(0).sample(cases, min(len(cases), len(pairs)))
        self.requests = [case.request for case in some] or [pair.request for pair in pairs]

    @torch.no_grad()
    def check(self, model: "Model") -> Scores:
        choices = sum(self._generator.length(pair.target) for pair in self._pairs)
        return {DEV_SCORE: float((self._generator.score(self._pairs).sum() / choices).exp())}
