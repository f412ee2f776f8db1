"""Training MSSRNet: Eqs. 12 to 16, in the order of Algorithm 1."""

from collections import defaultdict
from collections.abc import Sequence
from random import Random
from statistics import fmean
from typing import ClassVar

import torch
from torch import Tensor
from torch.nn.functional import cross_entropy, mse_loss

from xstyle.corpus.examples import Example
from xstyle.corpus.vocabulary import SPECIALS, UNKNOWN
from xstyle.layers.attention import Sequences
from xstyle.layers.transformer import Embedding
from xstyle.settings import Settings
from xstyle.systems.generator import Item, Posts
from xstyle.systems.lessons import Lessons
from xstyle.systems.method import Learner, Losses, Method, Phase, Step
from xstyle.systems.mssrnet.critics import Critics, for_styles
from xstyle.systems.mssrnet.generator import MSSRNetGenerator
from xstyle.systems.sampling import Sampler, TextLoss


class MSSRNet(Method):
    """Train the teacher, warm the generator up, then take rounds of Algorithm 1."""

    generator_class = MSSRNetGenerator
    warm_phases = 2
    later_settings: ClassVar[tuple[str, ...]] = (
        *("train.critic_steps", "train.critic_rate", "train.critic_updates"),
        *("train.steps", "train.rate", "train.generator_updates", "train.adapt_"),
        *("train.self_weight", "train.style_weight", "train.cycle_weight"),
        *("aids.samples", "aids.anchor", "aids.edit_price", "mssrnet.reconstruction_updates"),
        *("mssrnet.polarity_weight", "mssrnet.penalty", "aids.realism"),
        *("mssrnet.text_critic_weight", "mssrnet.style_critic_weight"),
    )

    def __init__(self, generator: MSSRNetGenerator, lessons: Lessons, settings: Settings) -> None:
        super().__init__(generator, lessons, settings, frozen=generator.teacher)
        self.generator, self.teacher = generator, generator.teacher
        self._start_from_counts(generator.embedding, self.teacher.embedding)
        self.sampler = Sampler(generator)
        networks = {"teacher": self.teacher, "anchor": self.sampler.anchor}
        self.learners |= {name: Learner(network, settings) for name, network in networks.items()}
        self._add_critics()

    def _add_critics(self) -> None:
        generator, settings = self.generator, self.settings
        sizes = len(generator.profile.vocabulary), len(generator.profile.styles)
        self.critics = Critics(*sizes, generator.shape(settings.model.critic_layers))
        self.learners["critics"] = Learner(self.critics.to(generator.device), settings)
        self._start_from_counts(self.critics.text.embedding)

    def _start_from_counts(self, *embeddings: Embedding) -> None:
        if self.settings.aids.count_embeddings:
            for embedding in embeddings:
                embedding.move_towards(self.lessons.leaning_vectors, 0.8)

    def phases(self) -> list[Phase]:
        train = self.settings.train
        return [
            Phase("teacher", self.settings.mssrnet.teacher_steps, self.teacher_step, False),
            Phase("warm start", train.warm_steps, self.warm_step),
            Phase("critics", train.critic_steps * self._has_critics, self.critic_step, False),
            Phase("adversarial", train.steps, self.round),
        ]

    def teacher_step(self, step: Step) -> Losses:
        """The teacher is an ordinary style classifier, trained first and then frozen."""
        posts = self.lessons.draw_alike(2 * self.settings.train.batch, step.chance)
        loss = cross_entropy(self.teacher.train()(*self._posts(posts)), self._own_styles(posts))
        self.learners["teacher"].descend(loss, self.settings.mssrnet.teacher_rate, step)
        return {"teacher": loss.item()}

    def warm_step(self, step: Step) -> Losses:
        posts = self._draw(step.chance)
        losses = {"self": self.self_loss(posts, step.chance)}
        if self.settings.mssrnet.taught:
            losses["imitation"] = self.imitation_loss(self._halved(self._halved(posts)))
        total = losses["self"] + self.settings.mssrnet.imitation_weight * losses.get("imitation", 0)
        self.learners["generator"].descend(total, self.settings.train.warm_rate, step)
        return {name: loss.item() for name, loss in losses.items()}

    def round(self, step: Step) -> Losses:
        """Algorithm 1, lines 4 to 14."""
        train = self.settings.train
        if step.progress == 0:
            self.sampler.drop_anchor()
        updates = [self.reconstruction_step] * self.settings.mssrnet.reconstruction_updates
        updates += [self.critic_step] * train.critic_updates * self._has_critics
        # Without critics these steps are still taken, so that a comparison differs in them alone.
        updates += [self.adversarial_step] * train.generator_updates
        figures = defaultdict(list)
        for update in updates:
            for name, value in update(step).items():
                figures[name].append(value)
        return {name: fmean(values) for name, values in figures.items()}

    def reconstruction_step(self, step: Step) -> Losses:
        """Eq. 12 and, from the teacher, Eqs. 14 to 16."""
        own, train = self.settings.mssrnet, self.settings.train
        posts = self._halved(self._draw(step.chance))
        rebuilding = self.self_loss(posts, step.chance)
        total, figures = train.self_weight * rebuilding, {"self": rebuilding.item()}
        if own.taught:
            items = [self.lessons.outward(post, step.chance) for post in posts]
            imitation, polarity = self.imitation_loss(posts), self.polarity_loss(posts, items)
            text, figures["text polarity"] = self.on_rewrites(items, self.text_polarity_loss)
            total += train.self_weight * own.imitation_weight * imitation
            total += own.polarity_weight * polarity + train.style_weight * text
            figures |= {"imitation": imitation.item(), "style polarity": polarity.item()}
        self.learners["generator"].descend(total, train.rate, step)
        return figures

    def critic_step(self, step: Step) -> Losses:
        """Eq. 13 for both critics. A rewrite is set against a real post of its target style."""
        chance, generator = step.chance, self.generator
        posts = self._draw(chance)
        items = [self.lessons.outward(post, chance) for post in posts]
        real = self._posts(self.lessons.peers(items, chance))
        with torch.no_grad():
            if self.settings.aids.copy_gate:
                fake = Posts.of(self.sampler.rewrites(items).words)
            else:
                fake = generator.soft_rewrites(items)
            few = self._halved(posts)
            styles = self._own_styles(few)
            vectors = self.taught_vectors(few), self.style_vectors(few, styles)
        style = self.critics.style_game(*vectors, styles)
        text = self.critics.text_game(real, fake, generator.styles(items))
        loss = self.settings.mssrnet.penalty * (style.penalty + text.penalty) - style.gap - text.gap
        self.learners["critics"].descend(loss, self.settings.train.critic_rate, step)
        return {"style gap": style.gap.item(), "text gap": text.gap.item()}

    def adversarial_step(self, step: Step) -> Losses:
        """Eq. 13 for the generator: raise both critics' scores of a transfer."""
        own, posts = self.settings.mssrnet, self._halved(self._draw(step.chance))
        items = [self.lessons.outward(post, step.chance) for post in posts]
        targets = self.generator.styles(items)
        style = -for_styles(self.critics.style(self.style_vectors(posts, targets)), targets).mean()
        text, _ = self.on_rewrites(items, self.text_critic_loss)
        total = own.style_critic_weight * style + text
        self.learners["generator"].descend(total, self.settings.train.rate, step)
        return {}

    def self_loss(self, posts: Sequence[Example], chance: Random) -> Tensor:
        """Eq. 12: rebuild each post from a noisy copy, in its own style."""
        items, answers = zip(*(self.lessons.reconstruction(p, chance) for p in posts), strict=True)
        spoilt = [
            self._with_unknowns(item, chance) if item.source is post.tokens else item
            for item, post in zip(items, posts, strict=True)
        ]
        return -self.generator.log_likelihood(spoilt, answers).mean()

    def imitation_loss(self, posts: Sequence[Example]) -> Tensor:
        """Eq. 14: in a post's own style, the style generator should give the teacher's vectors."""
        made, taught = (
            self.style_vectors(posts, self._own_styles(posts)),
            self.taught_vectors(posts),
        )
        return mse_loss(made.vectors[made.is_real], taught.vectors[made.is_real])

    def polarity_loss(self, posts: Sequence[Example], transfers: Sequence[Item]) -> Tensor:
        """Eq. 15: the teacher's head should read the style asked for, own or other, from S_y."""
        styles = torch.cat([self._own_styles(posts), self.generator.styles(transfers)])
        return cross_entropy(
            self.teacher.head(self.style_vectors([*posts, *posts], styles)), styles
        )

    def text_polarity_loss(self, rewrites: Posts, styles: Tensor) -> Tensor:
        """Eq. 16: the teacher should give each rewrite its target style."""
        return cross_entropy(self.teacher.eval()(*rewrites), styles, reduction="none")

    def text_critic_loss(self, rewrites: Posts, styles: Tensor) -> Tensor:
        scores = for_styles(self.critics.text(*rewrites), styles)
        return -self.settings.mssrnet.text_critic_weight * scores

    def on_rewrites(self, items: Sequence[Item], loss: TextLoss) -> tuple[Tensor, float]:
        """A loss on the generator's own rewrites, to descend, and its value.

        The paper's gradient passes through soft words (Eq. 5). A copy gate's skips have no soft
        form, so there the loss of real rewrites is lowered, on average, by drawing them.
        """
        if self.settings.aids.copy_gate:
            estimate = self.sampler.estimate(items, loss)
            return estimate.loss, estimate.cost
        mean = loss(self.generator.soft_rewrites(items), self.generator.styles(items)).mean()
        return mean, mean.item()

    def style_vectors(self, posts: Sequence[Example], styles: Tensor) -> Sequences:
        generator = self.generator
        return generator.style_generator(generator.embed(self._posts(posts).tokens), styles)

    @torch.no_grad()
    def taught_vectors(self, posts: Sequence[Example]) -> Sequences:
        """Eq. 6. For a model with one vector for all tokens, the teacher gives its pooled one."""
        states = self.teacher.eval().states(*self._posts(posts))
        if self.settings.mssrnet.sequential:
            return states
        pooled = self.teacher.pooling(states)[:, None]
        return states._replace(vectors=pooled.expand_as(states.vectors))

    @property
    def _has_critics(self) -> bool:
        own = self.settings.mssrnet
        return bool(own.text_critic_weight or own.style_critic_weight)

    def _with_unknowns(self, item: Item, chance: Random) -> Item:
        share = self.settings.mssrnet.unknown_noise
        words = (SPECIALS[UNKNOWN] if chance.random() < share else word for word in item.source)
        return item._replace(source=tuple(words))

    def _draw(self, chance: Random) -> list[Example]:
        return self.lessons.draw_alike(self.settings.train.batch, chance)

    def _halved(self, posts: list[Example]) -> list[Example]:
        return posts[::2] if self.settings.aids.half_batches else posts

    def _posts(self, posts: Sequence[Example]) -> Posts:
        return self.generator.posts([post.tokens for post in posts])

    def _own_styles(self, posts: Sequence[Example]) -> Tensor:
        return torch.tensor(self.lessons.own_styles(posts), device=self.generator.device)
