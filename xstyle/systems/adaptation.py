"""Adapting a trained model to a few hundred posts."""

from copy import deepcopy

from xstyle.settings import Settings
from xstyle.systems.generator import Generator
from xstyle.systems.lessons import Lessons
from xstyle.systems.method import Losses, Method, Phase, Step


class Adaptation(Method):
    """Back-translation: the model as it came rewrites a post, and learns to restore the post.

    So few posts give no trustworthy word counts for noise, and no discriminator.
    """

    def __init__(self, generator: Generator, lessons: Lessons, settings: Settings) -> None:
        super().__init__(generator, lessons, settings)
        self.generator, self._original = generator, deepcopy(generator).eval()

    def phases(self) -> list[Phase]:
        return [Phase("adaptation", self.settings.train.adapt_steps, self.step)]

    def step(self, step: Step) -> Losses:
        lessons, train = self.lessons, self.settings.train
        posts = lessons.draw(train.batch, step.chance)
        there = [lessons.outward(post, step.chance) for post in posts]
        back = [
            lessons.item(draft.script.words, post, post.style)
            for draft, post in zip(self._original.generate(there), posts, strict=True)
        ]
        loss = -self.generator.log_likelihood(back, [post.tokens for post in posts]).mean()
        self.learners["generator"].descend(loss, train.rate, step)
        return {"cycle": loss.item()}
