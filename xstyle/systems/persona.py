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
from xstyle.layers.padding import in_row_order, similar_lengths
from xstyle.layers.scripts import align
from xstyle.layers.transformer import Classifier
from xstyle.settings import Settings
from xstyle.systems.generator import Item, Tokens
from xstyle.systems.lessons import Lessons
from xstyle.systems.method import Learner, Losses, Method, Phase, Step
from xstyle.systems.persona_generator import PersonaGenerator
from xstyle.systems.search import Search

FAKE = 0  # the discriminator's class for transfers; style s is class 1 + s
_SOFT_SLACK = 4
_WASTE = 300  # padded tokens that cost as much as another batch


class Outputs(NamedTuple):
    """Posts for the discriminator."""

    tokens: Tensor  # ids (B, S), or distributions (B, S, V)
    is_real: Tensor  # (B, S)


class Transfer(NamedTuple):
    """A batch of transfers and the losses that came of them."""

    outputs: Outputs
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
    )

    def __init__(self, generator: PersonaGenerator, lessons: Lessons, settings: Settings) -> None:
        super().__init__(generator, lessons, settings)
        profile = generator.profile
        self.generator = generator
        shape = generator.shape(settings.model.critic_layers)
        self.discriminator = Classifier(len(profile.vocabulary), 1 + len(profile.styles), shape)
        self.learners["discriminator"] = Learner(self.discriminator.to(generator.device), settings)
        if settings.aids.copy_gate and settings.aids.stand_ins:
            generator.stand_ins.copy_(torch.from_numpy(lessons.proposals.stand_in_table()))
        if settings.aids.count_embeddings:
            vectors = torch.from_numpy(lessons.word_vectors).to(generator.device)
            for embedding in (generator.embedding, self.discriminator.embedding):
                embedding.words.data.lerp_(vectors, 0.6)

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
        transfer = self.searched_transfer if self.settings.aids.copy_gate else self.soft_transfer
        made = []
        for _ in range(train.generator_updates):
            self_loss, figures = self.self_loss(self._draw(step.chance), step.chance)
            outputs, loss, more = transfer(step.chance)
            self.learners["generator"].descend(
                train.self_weight * self_loss + loss, train.rate, step
            )
            made.append(Outputs(outputs.tokens.detach(), outputs.is_real))
            figures |= more
        for _ in range(train.critic_updates):
            with torch.no_grad():
                fakes = made.pop() if made else transfer(step.chance).outputs
            figures |= self.discriminator_step(fakes, step)
        return figures

    def self_loss(self, posts: Sequence[Example], chance: Random) -> tuple[Tensor, Losses]:
        """Eq. 16: rebuild each post in its own style, given its author's history there."""
        items, answers = zip(*(self.lessons.reconstruction(p, chance) for p in posts), strict=True)
        loss = -self.generator.log_likelihood(items, answers).mean()
        return loss, {"self": loss.item()}

    def discriminator_step(self, fakes: Outputs | None, step: Step) -> Losses:
        """Eq. 15: real posts and reconstructions belong to their style, transfers to FAKE."""
        posts = self._draw(step.chance)
        classes = self._classes([self.lessons.profile.style_number(post.style) for post in posts])
        real = [self.lessons.excerpt(post, step.chance) for post in posts]
        batches = [(self._hard(real), classes)]
        if fakes is not None:
            batches.append((fakes, classes.new_full((len(fakes.tokens),), FAKE)))
        if fakes is not None and not self.settings.aids.copy_gate:
            # A copy gate's reconstruction is the post itself, so only soft ones add anything.
            with torch.no_grad():
                items = [self.lessons.item(post.tokens, post, post.style) for post in posts]
                batches.append((self._soft(items), classes))
        scores = torch.cat([self.discriminator(*outputs) for outputs, _ in batches])
        loss = nn.functional.nll_loss(scores, torch.cat([labels for _, labels in batches]))
        self.learners["discriminator"].descend(loss, self.settings.train.critic_rate, step)
        return {"discriminator": loss.item()}

    def soft_transfer(self, chance: Random) -> Transfer:
        """Eqs. 17 and 18 as in the paper, with gradients through soft, free-running decoding."""
        generator, train = self.generator, self.settings.train
        posts = self._draw(chance)
        there = [self.lessons.outward(post, chance) for post in posts]
        outputs = self._soft(there)
        classes = self._classes([item.style for item in there])
        style = nn.functional.nll_loss(self.discriminator(*outputs), classes)  # Eq. 17
        back = [self.lessons.item((), post, post.style) for post in posts]
        source = Sequences(generator.embedding.placed(outputs.tokens), outputs.is_real)
        memory = generator.encode(source, back, generator.read_context(back))
        original = generator.ids([post.tokens for post in posts])
        scores, _ = generator.writer.decode_soft(memory, original.shape[1])
        cycle = nn.functional.nll_loss(scores.mT, original, ignore_index=PAD, reduction="sum")
        cycle = cycle / len(posts)  # Eq. 18
        loss = train.style_weight * style + train.cycle_weight * cycle
        return Transfer(outputs, loss, {"style": style.item(), "cycle": cycle.item()})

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
        few = list(zip(outputs, posts, strict=True))[: 1 + len(posts) // 3]
        back = [self.lessons.item(output, post, post.style) for output, post in few]
        cycle = -generator.log_likelihood(back, [post.tokens for _, post in few]).mean()  # Eq. 18
        style = self.style_losses(outputs, [item.style for item in there])  # Eq. 17
        loss = train.style_weight * aids.search_weight * imitation + train.cycle_weight * cycle
        figures = {"style": fmean(style), "cycle": cycle.item(), "imitation": imitation.item()}
        return Transfer(self._hard(outputs), loss, figures)

    @torch.no_grad()
    def style_losses(
        self, posts: Sequence[Tokens], styles: Sequence[int], realism: float = 1.0
    ) -> list[float]:
        """Eq. 17 for each post, as -log p(style | real) - realism * log p(real)."""
        groups = list(similar_lengths([len(post) for post in posts], _WASTE))
        parts = [self.discriminator(*self._hard([posts[row] for row in rows])) for rows in groups]
        scores = in_row_order(groups, parts)
        wanted = scores.gather(1, self._classes(styles)[:, None])[:, 0]
        real = scores[:, FAKE + 1 :].logsumexp(dim=1)
        return (real - wanted - realism * real).tolist()

    def _draw(self, chance: Random) -> list[Example]:
        return self.lessons.draw(self.settings.train.batch, chance)

    def _classes(self, styles: Sequence[int]) -> Tensor:
        return 1 + torch.tensor(styles, device=self.generator.device)

    def _hard(self, posts: Sequence[Tokens]) -> Outputs:
        ids = self.generator.ids(posts)
        return Outputs(ids, ids != PAD)

    def _soft(self, items: Sequence[Item]) -> Outputs:
        generator = self.generator
        ids = generator.ids([item.source for item in items])
        memory = generator.encode(generator.embed(ids), items, generator.read_context(items))
        scores, is_real = generator.writer.decode_soft(memory, ids.shape[1] + _SOFT_SLACK)
        return Outputs(scores.exp(), is_real)
