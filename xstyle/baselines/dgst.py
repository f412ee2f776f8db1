"""DGST (Li et al. 2020): each style's generator learns to undo the other's rewrites.

The authors train four-layer bidirectional LSTMs of 128 units for 149 epochs, from random weights.
Ours are the recurrent baselines' GRUs. Preset `laptop` trains them for about a third of an epoch of
Yelp, most of it a warm start, as random noise alone teaches transfer too slowly.

The GRUs learn to copy within minutes. They train under teacher forcing, not on their own argmax,
which is quicker and lets a rewrite change the length.
"""

from collections.abc import Sequence
from functools import partial
from random import Random
from typing import NamedTuple, cast

import numpy as np
import torch
from torch import Tensor, nn

from xstyle.baselines.networks import GRUDecoder, GRUEncoder, init_as_stack
from xstyle.baselines.recurrent import RecurrentGenerator, RecurrentMethod
from xstyle.baselines.span_noise import SpanNoise
from xstyle.corpus.examples import END, PAD, SPECIALS, START
from xstyle.settings import Settings
from xstyle.training.method import Losses, Phase, Step
from xstyle.training.ngrams import Ids, joined
from xstyle.training.profile import Profile
from xstyle.training.training_set import TrainingSet, style_log_ratios

_COMMON_WORDS = 500  # in training, a rewrite chooses among these and its batch's words
_SLACK = 3  # words by which it may outgrow the batch's longest post


class Schedule(NamedTuple):
    joint_steps: int  # of the warm start, with one generator for all styles
    warm_steps: int  # then with one for each
    noisy_steps: int
    clean_steps: int  # at p = 0
    noise: float = 0.1  # p: the share of words that are overwritten
    warm_rate: float = 3e-3
    rate: float = 4e-4  # low, so that a short phase does not undo the warm start


SCHEDULES = {
    "smoke": Schedule(12, 4, 3, 2),
    "planted": Schedule(200, 25, 15, 10),
    "laptop": Schedule(1400, 400, 150, 60),
    "full": Schedule(10000, 4000, 4000, 1000),
    "paper": Schedule(0, 0, 100000, 50000, noise=0.3, rate=1e-3),  # the authors count epochs
}


class DGSTGenerator(RecurrentGenerator):
    """An encoder and a decoder for each style. They share only the word vectors."""

    def __init__(self, profile: Profile, settings: Settings) -> None:
        sizes = settings.baseline.embedding, settings.rival.dgst_state
        encoders = [GRUEncoder(*sizes) for _ in profile.styles]
        decoders = [GRUDecoder(*sizes) for _ in profile.styles]
        super().__init__(profile, settings, encoders[0])
        self.further_encoders, self.decoders = nn.ModuleList(encoders[1:]), nn.ModuleList(decoders)
        if settings.baseline.stack_start:
            for encoder, decoder in zip(encoders, decoders, strict=True):
                init_as_stack(encoder, [decoder])

    def codes(self, sources: Sequence[Ids], style: int) -> Tensor:
        encoder = [self.encoder, *self.further_encoders][style]
        return encoder(self.words, self.reversed_ids(sources))[:, None]

    def decoder_of(self, style: int) -> GRUDecoder:
        return cast(GRUDecoder, self.decoders[style])

    @torch.no_grad()
    def argmax(self, sources: Sequence[Ids], style: int) -> list[Ids]:
        """Greedy rewrites for training: `generate` without its limits, and far quicker."""
        choices = torch.arange(END, len(self.may_generate), device=self.device)
        if self.settings.baseline.sampled_softmax:
            choices = torch.cat(
                [choices[:_COMMON_WORDS], self.padded_ids(sources).flatten()]
            ).unique()
            choices = choices[choices >= END]
        decoder, logits_of = self.decoder_of(style), self.words.output_layer(choices)
        state, written = decoder.init_state(self.codes(sources, style)[:, 0]), []
        word = choices.new_full((len(sources),), START)
        for _ in range(max(map(len, sources)) + _SLACK):
            state = decoder.step(self.words(word), state)
            word = choices[logits_of(decoder.output(state.hidden)).argmax(dim=-1)]
            written.append(word)
        rows = torch.stack(written, dim=1).tolist()
        return [row[: [*row, END].index(END)] for row in rows]


class DGST(RecurrentMethod):
    """No discriminator: a generator that has only ever written one style drifts towards it."""

    generator_class = DGSTGenerator
    generator: DGSTGenerator

    def __init__(
        self, generator: DGSTGenerator, training_set: TrainingSet, settings: Settings
    ) -> None:
        super().__init__(generator, training_set, settings)
        self.schedule = settings.rival.choose(SCHEDULES)
        self._span_noise = SpanNoise(
            generator.profile, training_set.sample, training_set.word_vectors
        )
        self._words = range(len(SPECIALS), len(generator.may_generate))
        size = len(generator.profile.vocabulary)
        counts = np.stack([np.bincount(joined(own), minlength=size) for own in self.posts])
        self._log_ratios = style_log_ratios(counts.T).T.tolist()  # by style, then word

    def phases(self) -> list[Phase]:
        schedule = self.schedule
        return [
            # No validation: a checkpoint from these two would not be DGST.
            Phase("joint start", schedule.joint_steps, self.joint_step, validates=False),
            Phase("warm start", schedule.warm_steps, self.warm_step, validates=False),
            Phase("noisy", schedule.noisy_steps, partial(self.dual_step, schedule.noise)),
            Phase("clean", schedule.clean_steps, partial(self.dual_step, 0.0)),
        ]

    def joint_step(self, step: Step) -> Losses:
        """Our addition: at first one generator restores posts of all styles, which is quicker."""
        pairs = [
            pair
            for style in range(len(self.posts))
            for pair in self.synthetic_pairs(style, step.rng)
        ]
        loss = self.losses(pairs, 0).mean()
        self.optimiser.zero_grad()
        loss.backward()
        self.optimiser.step(self.schedule.warm_rate, step.progress)
        return {"self": loss.item()}

    def warm_step(self, step: Step) -> Losses:
        """Our addition: copies of that generator carry on, each with its own style."""
        generator = self.generator
        if not step.progress and self.schedule.joint_steps:
            for style, encoder in enumerate(generator.further_encoders, start=1):
                encoder.load_state_dict(generator.encoder.state_dict())
                generator.decoder_of(style).load_state_dict(generator.decoder_of(0).state_dict())
        losses = [self.losses(self.synthetic_pairs(s, step.rng), s) for s in range(len(self.posts))]
        loss = torch.cat(losses).mean()
        self.optimiser.zero_grad()
        loss.backward()
        self.optimiser.step(self.schedule.warm_rate / 2, step.progress)
        return {"self": loss.item()}

    def synthetic_pairs(self, style: int, rng: Random) -> list[tuple[Ids, Ids]]:
        """(rough rewrite, post): of twice as many, those whose rewrite is least like the style."""
        training_set, encode = self.training_set, self.generator.profile.vocabulary.encode
        pairs: list[tuple[Ids, Ids]] = [
            (
                encode(self._span_noise(post, training_set.other_style(post, rng), rng)),
                encode(post.tokens),
            )
            for post in rng.choices(self.examples[style], k=2 * self.per_style)
        ]
        pairs.sort(key=lambda pair: sum(map(self._log_ratios[style].__getitem__, pair[0])))
        return pairs[: self.per_style]

    def dual_step(self, noise: float, step: Step) -> Losses:
        """CE(f_s(N(x)), x) + CE(f_s(N(argmax f_t(x))), x), summed over the styles s."""
        count, losses = len(self.posts), []
        turn = step.rng.randrange(1, count)
        for style, own in enumerate(self.posts):
            posts = step.rng.choices(own, k=self.per_style)
            rewrites = self.generator.argmax(posts, (style + turn) % count)
            sources = [overwritten(p, noise, self._words, step.rng) for p in posts + rewrites]
            pairs = list(zip(sources, posts + posts, strict=True))
            losses.append(self.losses(pairs, style).view(2, -1).mean(dim=1))
        reconstruction, cycle = torch.stack(losses).sum(dim=0)
        self.optimiser.zero_grad()
        (reconstruction + cycle).backward()
        self.optimiser.step(self.schedule.rate, step.progress)
        return {"self": reconstruction.item(), "cycle": cycle.item()}

    def losses(self, pairs: Sequence[tuple[Ids, Ids]], style: int) -> Tensor:
        """The cross-entropy of each answer given its source, under one style's generator: (B,)."""
        generator, decoder = self.generator, self.generator.decoder_of(style)
        sources, answers = zip(*pairs, strict=True)
        forced = generator.teacher_force(decoder, generator.codes(sources, style)[:, 0], answers)
        # A softmax over the answers' words alone would never penalise copying a word of the other
        # style. So the sources' words are in it too.
        ids, sampled = generator.padded_ids(sources), self.settings.baseline.sampled_softmax
        scores = generator.words.log_probability(
            forced.outputs, forced.targets, sampled=sampled, negatives=ids[ids != PAD]
        )
        return -forced.sum_by_post(scores)


def overwritten(post: Ids, share: float, words: Sequence[int], rng: Random) -> Ids:
    """The noise N: about `share` of the places get one of `words`, drawn evenly."""
    return [rng.choice(words) if rng.random() < share else word for word in post]
