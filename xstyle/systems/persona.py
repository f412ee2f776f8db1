"""Training the persona model: self, style and cycle losses against a discriminator (Sec. 4.6)."""

from collections.abc import Sequence
from functools import partial
from random import Random
from statistics import fmean
from typing import NamedTuple

import torch
from torch import Tensor, nn

from xstyle.corpus.examples import Example
from xstyle.corpus.vocabulary import PAD
from xstyle.layers.attention import Sequences
from xstyle.layers.padding import in_groups
from xstyle.layers.scripts import align
from xstyle.settings import Settings
from xstyle.systems.discriminator import Discriminator
from xstyle.systems.generator import Posts, Tokens
from xstyle.systems.lessons import Lessons
from xstyle.systems.method import Learner, Losses, Method, Phase, Step
from xstyle.systems.persona_generator import PersonaGenerator
from xstyle.systems.sampling import Sampler
from xstyle.systems.search import Search

_WASTE = 300  # padded tokens that cost as much as another batch


class Transfer(NamedTuple):
    """A batch of transfers and the losses that came of them."""

    outputs: Posts
    styles: Tensor  # those asked for
    loss: Tensor
    figures: Losses


class Persona(Method):
    """Pre-train by reconstruction, then alternate discriminator and generator."""

    generator_class = PersonaGenerator
    later_settings = (
        *("train.critic_steps", "train.critic_rate", "train.critic_updates"),
        *("train.steps", "train.rate", "train.generator_updates"),
        *("train.adapt_steps", "train.adapt_rate"),
        *("train.self_weight", "train.cycle_weight", "train.style_weight"),
        *("aids.excerpts", "aids.cut_long", "aids.other_voices", "aids.realism"),
        *("aids.search_weight", "aids.edit_price", "aids.voice_reward"),
        *("train.discriminator", "aids.samples", "aids.anchor"),
    )

    def __init__(self, generator: PersonaGenerator, lessons: Lessons, settings: Settings) -> None:
        super().__init__(generator, lessons, settings)
        profile = generator.profile
        self.generator = generator
        shape = generator.shape(settings.model.critic_layers)
        sizes, aids = (len(profile.vocabulary), len(profile.styles)), settings.aids
        is_conditional = settings.train.discriminator == "conditional"
        self.discriminator = Discriminator(*sizes, shape, conditional=is_conditional)
        self.learners["discriminator"] = Learner(self.discriminator.to(generator.device), settings)
        if aids.copy_gate and aids.stand_ins:
            generator.stand_ins.copy_(torch.from_numpy(lessons.proposals.stand_in_table()))
        if aids.count_embeddings:
            vectors = lessons.leaning_vectors if aids.spans else lessons.word_vectors
            for embedding in (generator.embedding, self.discriminator.embedding):
                embedding.move_towards(vectors, 0.6)
        self.transfer = self.searched_transfer if aids.copy_gate else self.soft_transfer
        if aids.copy_gate and aids.spans:
            self.transfer, self.sampler = self.sampled_transfer, Sampler(generator)
            self.learners["anchor"] = Learner(self.sampler.anchor, settings)

    def phases(self) -> list[Phase]:
        train = self.settings.train
        return [
            Phase("warm start", train.warm_steps, self.warm_step),
            Phase("discriminator", train.critic_steps, self.real_posts_step, False),
            Phase("adversarial", train.steps, self.adversarial_round),
        ]

    def warm_step(self, step: Step) -> Losses:
        loss, figures = self.self_loss(self._draw(step.chance), step.chance)
        self.learners["generator"].descend(loss, self.settings.train.warm_rate, step)
        return figures

    def real_posts_step(self, step: Step) -> Losses:
        return self.discriminator_step(None, step)

    def adversarial_round(self, step: Step) -> Losses:
        """Update the generator, then the discriminator, on the latest transfers first."""
        train = self.settings.train
        figures: Losses = {}
        if "anchor" in self.learners and step.progress == 0:
            self.sampler.drop_anchor()
        made = []
        for _ in range(train.generator_updates):
            self_loss, figures = self.self_loss(self._draw(step.chance), step.chance)
            made.append(self.transfer(step.chance))
            loss = train.self_weight * self_loss + made[-1].loss
            self.learners["generator"].descend(loss, train.rate, step)
            figures |= made[-1].figures
        for _ in range(train.critic_updates):
            with torch.no_grad():
                fakes = made.pop() if made else self.transfer(step.chance)
            figures |= self.discriminator_step(fakes, step)
        return figures

    def self_loss(self, posts: Sequence[Example], chance: Random) -> tuple[Tensor, Losses]:
        """Eq. 16: rebuild each post in its own style, given its author's history there."""
        items, answers = zip(*(self.lessons.reconstruction(p, chance) for p in posts), strict=True)
        loss = -self.generator.log_likelihood(items, answers).mean()
        return loss, {"self": loss.item()}

    def discriminator_step(self, fakes: Transfer | None, step: Step) -> Losses:
        """Eq. 15: real posts and reconstructions belong to their style, and transfers are fakes."""
        posts, verdicts = self._draw(step.chance), self.discriminator.verdicts
        styles = torch.tensor(self.lessons.own_styles(posts), device=self.generator.device)
        real = self.generator.posts([self.lessons.excerpt(post, step.chance) for post in posts])
        scores = [verdicts(*real, styles).genuine]
        if self.discriminator.conditional:  # a real post under another style's name is a fake too
            others = [self.lessons.outward(post, step.chance) for post in posts]
            scores.append(verdicts(*real, self.generator.styles(others)).fake)
        if fakes is not None:
            tokens, is_real = fakes.outputs
            scores.append(verdicts(tokens.detach(), is_real, fakes.styles).fake)
        if fakes is not None and not self.settings.aids.copy_gate:
            # A copy gate's reconstruction is the post itself, so only soft ones add anything.
            items = [self.lessons.item(post.tokens, post, post.style) for post in posts]
            with torch.no_grad():
                rebuilt = self.generator.soft_rewrites(items)
            scores.append(verdicts(*rebuilt, styles).genuine)
        loss = -torch.cat(scores).mean()
        self.learners["discriminator"].descend(loss, self.settings.train.critic_rate, step)
        return {"discriminator": loss.item()}

    def soft_transfer(self, chance: Random) -> Transfer:
        """Eqs. 17 and 18 as in the Style Transformer, through soft, free-running decoding."""
        generator, train = self.generator, self.settings.train
        posts = self._draw(chance)
        there = [self.lessons.outward(post, chance) for post in posts]
        outputs, styles = generator.soft_rewrites(there), generator.styles(there)
        style = self.style_loss(outputs, styles).mean()  # Eq. 17
        back = [self.lessons.item((), post, post.style) for post in posts]
        source = Sequences(generator.embedding.placed(outputs.tokens), outputs.is_real)
        memory = generator.encode(source, back, generator.read_context(back))
        original = generator.ids([post.tokens for post in posts])
        scores, _ = generator.writer.decode_soft(memory, original.shape[1])
        cycle = nn.functional.nll_loss(scores.mT, original, ignore_index=PAD, reduction="sum")
        cycle = cycle / len(posts)  # Eq. 18
        loss = train.style_weight * style + train.cycle_weight * cycle
        return Transfer(outputs, styles, loss, {"style": style.item(), "cycle": cycle.item()})

    def searched_transfer(self, chance: Random) -> Transfer:
        """Eqs. 17 and 18 for a generator with a copy gate, whose cuts have no soft form.

        Search finds edits that lower the style loss, and the generator learns to make them.
        """
        generator, train, aids = self.generator, self.settings.train, self.settings.aids
        posts = self._draw(chance)
        voices = [self.lessons.any_voice(post, chance) for post in posts]
        there = [self.lessons.outward(post, chance) for post in voices]
        context = generator.read_context(there)
        drafts = [draft.script for draft in generator.decode(there, context)]
        judge = partial(self.style_losses, realism=aids.realism)
        found = Search(self.lessons, aids, judge)(there, voices, drafts)
        scripts = [align(item.source, words) for item, words in zip(there, found, strict=True)]
        imitation = -generator.score(there, scripts, context).mean()
        outputs = [draft.words for draft in drafts]
        cycle = self.cycle_loss(outputs, posts)
        style = self.style_losses(outputs, [item.style for item in there])  # Eq. 17
        loss = train.style_weight * aids.search_weight * imitation + train.cycle_weight * cycle
        figures = {"style": fmean(style), "cycle": cycle.item(), "imitation": imitation.item()}
        return Transfer(self.generator.posts(outputs), generator.styles(there), loss, figures)

    def sampled_transfer(self, chance: Random) -> Transfer:
        """Eqs. 17 and 18 where edits are free: the style loss is lowered by drawing rewrites."""
        train, posts = self.settings.train, self._draw(chance)[::2]
        there = [self.lessons.outward(post, chance) for post in posts]
        judge = partial(self.style_loss, realism=self.settings.aids.realism)
        style = self.sampler.estimate(there, judge)
        cycle = self.cycle_loss(self.sampler.words(there, style.best), posts)
        loss = train.style_weight * style.loss + train.cycle_weight * cycle
        figures = {"style": style.cost, "cycle": cycle.item()}
        return Transfer(Posts.of(style.best.words), self.generator.styles(there), loss, figures)

    def cycle_loss(self, outputs: Sequence[Tokens], posts: Sequence[Example]) -> Tensor:
        """Eq. 18 by teacher forcing, on a third of the posts."""
        few = 1 + len(posts) // 3
        back = self.lessons.way_back(outputs[:few], posts[:few])
        return -self.generator.log_likelihood(*back).mean()

    def style_loss(self, posts: Posts, styles: Tensor, realism: float = 1.0) -> Tensor:
        """Eq. 17 for each post, as -log p(style | real) - realism * log p(real)."""
        genuine, _, real = self.discriminator.verdicts(*posts, styles)
        return real - genuine - realism * real

    @torch.no_grad()
    def style_losses(
        self, posts: Sequence[Tokens], styles: Sequence[int], realism: float = 1.0
    ) -> list[float]:
        """`style_loss` of posts of any lengths."""
        wanted = torch.tensor(styles, device=self.generator.device)

        def losses(rows: list[int]) -> Tensor:
            return self.style_loss(
                self.generator.posts([posts[row] for row in rows]), wanted[rows], realism
            )

        return in_groups(losses, list(map(len, posts)), _WASTE).tolist()

    def _draw(self, chance: Random) -> list[Example]:
        return self.lessons.draw_batch(self.settings.train.batch, chance)
