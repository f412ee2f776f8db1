"""Training the persona model: self, style and cycle losses against a discriminator (Sec. 4.6)."""

from collections.abc import Sequence
from copy import deepcopy
from random import Random
from typing import NamedTuple

import torch
from torch import Tensor, nn

from xstyle.corpus.examples import Example
from xstyle.corpus.vocabulary import PAD
from xstyle.layers.attention import Sequences
from xstyle.layers.scripts import align
from xstyle.layers.transformer import Classifier
from xstyle.settings import Settings
from xstyle.systems.generator import Item, Tokens
from xstyle.systems.lessons import Lessons
from xstyle.systems.method import Learner, Losses, Method, Phase, Step
from xstyle.systems.persona_generator import PersonaGenerator, ReadPosts

FAKE = 0  # the discriminator's class for transfers; style s is class 1 + s
_SOFT_SLACK = 4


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
        *("train.steps", "train.rate", "train.generator_updates", "aids.samples"),
        *("train.self_weight", "train.cycle_weight", "train.style_weight"),
        *("aids.temperature", "aids.anchor", "aids.voice", "aids.policy_weight"),
    )

    def __init__(self, generator: PersonaGenerator, lessons: Lessons, settings: Settings) -> None:
        super().__init__(generator, lessons, settings)
        profile, width = generator.profile, settings.model.width
        self.generator = generator
        shape = generator.shape(settings.model.critic_layers)
        self.discriminator = Classifier(len(profile.vocabulary), 1 + len(profile.styles), shape)
        self.word_guess = nn.Linear(width, width)
        self.learners["generator"] = Learner(nn.ModuleList([generator, self.word_guess]), settings)
        self.learners["discriminator"] = Learner(self.discriminator, settings)
        self.anchor = deepcopy(generator)  # holds the warm start's weights once that has ended
        self.learners["anchor"] = Learner(self.anchor, settings)
        for learner in self.learners.values():
            learner.network.to(generator.device)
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
        train, figures = self.settings.train, {}
        transfer = self.sampled_transfer if self.settings.aids.samples else self.soft_transfer
        if step.progress == 0:
            self.anchor.load_state_dict(self.generator.state_dict())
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
        scripts = [align(item.source, answer) for item, answer in zip(items, answers, strict=True)]
        context = self.generator.read_context(items)
        loss = -self.generator.score(items, scripts, context).mean()
        figures = {"self": loss.item()}
        if context is not None and (weight := self.settings.aids.history_word_loss):
            guess = self.history_word_loss(items, [post.tokens for post in posts], context)
            loss, figures["history words"] = loss + weight * guess, guess.item()
        return loss, figures

    def history_word_loss(
        self, items: Sequence[Item], posts: Sequence[Tokens], context: ReadPosts
    ) -> Tensor:
        """Our addition: guess a post's words from its history alone, which teaches the
        history encoder from the first step, before the decoder has any use for it."""
        writer, words = self.generator.writer, self.generator.ids(posts)
        count = writer.words.count
        summary = self.word_guess(self.generator.histories(items, context).mean())  # (B, D)
        scores = (summary @ writer.embedding.words[:count].T).log_softmax(dim=-1)
        is_counted = (words != PAD) & (words < count)
        return -(scores.gather(1, words * is_counted) * is_counted).sum(dim=1).mean()

    def discriminator_step(self, fakes: Outputs | None, step: Step) -> Losses:
        """Eq. 15: real posts and reconstructions belong to their style, transfers to FAKE."""
        posts = self._draw(step.chance)
        classes = self._classes([self.lessons.profile.style_number(post.style) for post in posts])
        batches = [(self._hard([post.tokens for post in posts]), classes)]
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

    def sampled_transfer(self, chance: Random) -> Transfer:
        """Eqs. 17 and 18 by policy gradient, since a deletion has no soft form.

        Each post is rewritten several times. Rewrites whose style and cycle losses are
        below their siblings' mean become likelier, and the others less likely.
        """
        generator, train, aids = self.generator, self.settings.train, self.settings.aids
        posts = self.lessons.draw(max(1, train.batch // 2), chance)
        voices = [self.lessons.any_voice(post, chance) for post in posts]
        asked = [self.lessons.outward(post, chance) for post in voices]
        there = [item for item in asked for _ in range(aids.samples)]
        context = generator.read_context(there)
        scripts = [draft.script for draft in generator.decode(there, context, aids.temperature)]
        likelihood = generator.score(there, scripts, context)
        outputs = self._hard([script.words for script in scripts])
        with torch.no_grad():
            classes = self._classes([item.style for item in there])
            style = nn.functional.nll_loss(self.discriminator(*outputs), classes, reduction="none")
            drift = likelihood - self.anchor.score(there, scripts, self.anchor.read_context(there))
        voice = style.new_tensor(
            [
                self.lessons.voice_gain(script.words, voices[row // aids.samples].user, item.style)
                for row, (script, item) in enumerate(zip(scripts, there, strict=True))
            ]
        )
        cost = train.style_weight * style + aids.anchor * drift - aids.voice * voice
        cost = cost.view(-1, aids.samples)
        policy = ((cost - cost.mean(dim=1, keepdim=True)).flatten() * likelihood).mean()
        back = [
            self.lessons.item(script.words, post, post.style)
            for script, post in zip(scripts[:: aids.samples], posts, strict=True)
        ]
        cycle = -generator.log_likelihood(back, [post.tokens for post in posts]).mean()
        loss = aids.policy_weight * policy + train.cycle_weight * cycle
        fakes = Outputs(outputs.tokens[:: aids.samples], outputs.is_real[:: aids.samples])
        figures = {
            "style": style.mean(),
            "cycle": cycle,
            "drift": drift.mean(),
            "voice": voice.mean(),
        }
        return Transfer(fakes, loss, {name: value.item() for name, value in figures.items()})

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
