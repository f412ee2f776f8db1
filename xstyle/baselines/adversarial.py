"""The two baselines that train an autoencoder against an adversary.

CrossAlignment (Shen et al. 2017) makes the decoder's hidden states on a transfer look like those
on a real post. MultiDecoder (Fu et al. 2018) hides the style from the code, and gives each style
its own decoder.

In both, the change of style depends on the narrow code, which makes the decoder guess. With a wider
one, MultiDecoder copies its input in spite of its adversary. CrossAlignment has most of its
accuracy by the end of its warm start.
"""

import math
from collections.abc import Sequence
from itertools import chain
from random import Random
from typing import NamedTuple, cast

import torch
from torch import Tensor, nn
from torch.nn.functional import softplus

from xstyle.baselines.networks import GRUDecoder, GRUEncoder, TextCNN, init_as_stack
from xstyle.baselines.recurrent import RecurrentGenerator, RecurrentMethod, code_width
from xstyle.corpus.examples import END, PAD, START
from xstyle.settings import Settings
from xstyle.training.method import Losses, Phase, Step
from xstyle.training.ngrams import Ids
from xstyle.training.profile import Profile
from xstyle.training.training_set import TrainingSet

# CrossAlignment
_TEMPERATURE = 0.1
_MAX_DISCRIMINATOR_LOSS = 1.2  # above this, the generator ignores the discriminators
_DISCRIMINATED_STEPS = 20
_STYLE_SHARE = 0.4  # of baseline.state
_DROPOUT = 0.2  # of the word vectors that the encoder reads; the authors have 0.5
_SHUFFLE = 1  # places that an input word may move; the authors have 3
_FILTERS = 16  # of each width, in a discriminator; the authors have 128
_ADVERSARIAL_RATE = 5e-4
_ADVERSARIAL_WEIGHT = 0.5  # the authors have 1
# MultiDecoder
_CLASSIFIER_WIDTH = 256
_ENTROPY_WEIGHT = 20.0  # the authors have 1
_CODE_SHARE = 0.8  # of CrossAlignment's code, which noise on the input already blurs


class CrossAlignmentGenerator(RecurrentGenerator):
    """A GRU's state is [style; content]. The decoder gets the content under a new style."""

    word_scores: Tensor  # (V, K): log p(word | style)

    def __init__(self, profile: Profile, settings: Settings) -> None:
        sizes, styles = settings.baseline, len(profile.styles)
        style_width = math.ceil(sizes.state * _STYLE_SHARE)
        width = style_width + code_width(profile, settings)
        super().__init__(profile, settings, GRUEncoder(sizes.embedding, width, _DROPOUT))
        self.style_width = style_width
        self.read_style = nn.Parameter(0.3 * torch.randn(styles, self.style_width))
        self.write_style = nn.Parameter(0.5 * torch.randn(styles, self.style_width))
        self.decoder = GRUDecoder(sizes.embedding, width)
        self.register_buffer("word_scores", torch.zeros(len(self.may_generate), styles))
        if sizes.stack_start:
            init_as_stack(self.encoder, [self.decoder], reserved=self.style_width)

    def encode_content(self, posts: Sequence[Ids], styles: Tensor) -> Tensor:
        """The content z: read from [style; 0], and keep the units after the style's."""
        zeros = self.encoder.width - self.style_width
        initial = nn.functional.pad(self.read_style[styles], (0, zeros))
        return self.encode(posts, initial)[:, self.style_width :]

    def first_state(self, content: Tensor, styles: Tensor) -> Tensor:
        """The decoder's first state, [style; z]."""
        return torch.cat([self.write_style[styles], content], dim=1)

    def codes(self, sources: Sequence[Ids], style: int) -> Tensor:
        # A request names no source style: take the likeliest of the others, by naive Bayes.
        ids = self.padded_ids([[PAD, *source] for source in sources])
        scores = (self.word_scores[ids] * (ids != PAD)[..., None]).sum(dim=1)
        scores[:, style] = -torch.inf
        own = scores.argmax(dim=1)
        return self.first_state(self.encode_content(sources, own), torch.full_like(own, style))[
            :, None
        ]

    def decoder_of(self, style: int) -> GRUDecoder:
        return self.decoder


class HiddenStates(NamedTuple):
    """What a discriminator reads: a decoder's first hidden state, and the next few."""

    states: Tensor  # (B, T, H)
    mask: Tensor  # (B, T)

    @classmethod
    def of(cls, first: Tensor, later: Tensor, mask: Tensor) -> "HiddenStates":
        states = torch.cat([first[:, None], later[:, :_DISCRIMINATED_STEPS]], dim=1)
        return cls(states, nn.functional.pad(mask[:, :_DISCRIMINATED_STEPS], (1, 0), value=True))


class Reconstruction(NamedTuple):
    """A batch, rebuilt under teacher forcing."""

    nll: Tensor
    content: Tensor  # z: (B, Z)
    styles: Tensor  # (B,)
    real: HiddenStates
    words: Tensor  # the distinct ids in it


class CrossAlignment(RecurrentMethod):
    """Reconstruction, plus one discriminator per style."""

    generator_class = CrossAlignmentGenerator
    generator: CrossAlignmentGenerator

    def __init__(
        self, generator: CrossAlignmentGenerator, training_set: TrainingSet, settings: Settings
    ) -> None:
        super().__init__(generator, training_set, settings)
        self.discriminators = nn.ModuleList(
            TextCNN(generator.encoder.width, _FILTERS) for _ in self.posts
        ).to(generator.device)
        self.discriminator_optimiser = self.add_optimiser("discriminator", self.discriminators)
        for style, posts in enumerate(self.posts):
            ids = generator.padded_ids([list(chain.from_iterable(posts))])[0]
            counts = ids.bincount(minlength=len(generator.may_generate)) + 1
            generator.word_scores[:, style] = (counts / counts.sum()).log()

    def phases(self) -> list[Phase]:
        return [
            # No validation: a checkpoint from here would be a plain autoencoder.
            Phase("warm start", self.steps(0.7), self.warm_step, validates=False),
            Phase("adversarial", self.steps(0.22), self.adversarial_step),
        ]

    def reconstruct(self, rng: Random) -> Reconstruction:
        """Rebuild a batch from its locally shuffled words, in its own styles."""
        generator = self.generator
        posts, styles = self.draw(rng)
        content = generator.encode_content(
            [shuffled(post, _SHUFFLE, rng) for post in posts], styles
        )
        first = generator.first_state(content, styles)
        forced = generator.teacher_force(generator.decoder, first, posts)
        nll = self.nll(forced.outputs, forced.targets, len(posts))
        real = HiddenStates.of(first.detach(), forced.hidden.detach(), forced.mask)
        return Reconstruction(nll, content, styles, real, forced.targets.unique())

    def warm_step(self, step: Step) -> Losses:
        nll = self.reconstruct(step.rng).nll
        self.optimiser.zero_grad()
        nll.backward()
        self.optimiser.step(self.settings.baseline.rate, step.progress)
        return {"self": nll.item()}

    def adversarial_step(self, step: Step) -> Losses:
        """Update the discriminators, then the generator on NLL - sum_k log D_k(fake)."""
        generator, baseline = self.generator, self.settings.baseline
        nll, content, styles, real, batch_words = self.reconstruct(step.rng)
        targets = (styles + step.rng.randrange(1, len(self.posts))) % len(self.posts)
        fake = self.free_running(
            generator.first_state(content, targets), batch_words, real.states.shape[1] - 1
        )
        detached = HiddenStates(fake.states.detach(), fake.mask)
        by_style = self._discriminator_losses(real, styles, as_real=True)
        by_style = by_style + self._discriminator_losses(detached, targets, as_real=False)
        self.discriminator_optimiser.zero_grad()
        by_style.sum().backward()
        self.discriminator_optimiser.step(baseline.rate, step.progress)

        loss, losses = nll, {"self": nll.item(), "discriminator": by_style.mean().item()}
        if (by_style < _MAX_DISCRIMINATOR_LOSS).all():
            adversarial = self._discriminator_losses(fake, targets, as_real=True).sum()
            loss, losses["style"] = nll + _ADVERSARIAL_WEIGHT * adversarial, adversarial.item()
        self.optimiser.zero_grad()
        loss.backward()
        self.optimiser.step(_ADVERSARIAL_RATE, step.progress)
        return losses

    def free_running(self, first: Tensor, batch_words: Tensor, steps: int) -> HiddenStates:
        """Let the decoder read its own Gumbel-softmax samples, through which gradients flow."""
        words, decoder = self.generator.words, self.generator.decoder
        choices = batch_words
        if not self.settings.baseline.sampled_softmax:
            choices = torch.arange(END, len(words.bias), device=first.device)
        vectors, logits_of = words(choices), words.output_layer(choices)
        inputs = words(choices.new_full((len(first),), START))
        state, is_open = decoder.init_state(first), torch.ones_like(first[:, 0], dtype=torch.bool)
        states, mask = [], []
        for _ in range(steps):
            state = decoder.step(inputs, state)
            states.append(state.hidden)
            mask.append(is_open)
            sample = gumbel_softmax(logits_of(decoder.output(state.hidden)))
            inputs = sample @ vectors
            is_open = is_open & (choices[sample.argmax(dim=-1)] != END)
        return HiddenStates.of(first, torch.stack(states, dim=1), torch.stack(mask, dim=1))

    def _discriminator_losses(
        self, hidden: HiddenStates, styles: Tensor, *, as_real: bool
    ) -> Tensor:
        """Each style's discriminator's cross-entropy on that style's rows: (K,)."""
        losses = []
        for style, discriminator in enumerate(self.discriminators):
            scores = discriminator(hidden.states[styles == style], hidden.mask[styles == style])
            losses.append(softplus(-scores if as_real else scores).mean())
        return torch.stack(losses)


def gumbel_softmax(logits: Tensor) -> Tensor:
    """A nearly one-hot sample of each row (Jang et al. 2017).

    Our departure: its gradient is that at temperature 1. At 0.1 it is mostly zero and now
    and then huge, and compounds from step to step until it outweighs the reconstruction's.
    """
    noisy = logits - (-torch.rand_like(logits).clamp_(min=1e-9).log_()).log_()
    smooth = noisy.softmax(dim=-1)
    with torch.no_grad():
        # The floor keeps out denormal numbers, which slow a CPU many times over.
        sharp = ((noisy - noisy.amax(dim=-1, keepdim=True)) / _TEMPERATURE).clamp_(min=-30)
        shift = sharp.softmax(dim=-1) - smooth
    return smooth + shift


def shuffled(post: Ids, reach: int, rng: Random) -> Ids:
    """Move each word by at most `reach` places."""
    keys = [place + (reach + 1) * rng.random() for place in range(len(post))]
    return [word for _, word in sorted(zip(keys, post, strict=True))]


class MultiDecoderGenerator(RecurrentGenerator):
    """One encoder, which is not told the target. The target style only selects the decoder."""

    beam = 5

    def __init__(self, profile: Profile, settings: Settings) -> None:
        sizes, width = settings.baseline, code_width(profile, settings, _CODE_SHARE)
        super().__init__(profile, settings, GRUEncoder(sizes.embedding, width))
        decoders = [GRUDecoder(sizes.embedding, width, width) for _ in profile.styles]
        self.decoders = nn.ModuleList(decoders)
        if sizes.stack_start:
            init_as_stack(self.encoder, decoders)

    def codes(self, sources: Sequence[Ids], style: int) -> Tensor:
        return self.encode(sources)[:, None]

    def decoder_of(self, style: int) -> GRUDecoder:
        return cast(GRUDecoder, self.decoders[style])


class MultiDecoder(RecurrentMethod):
    """A classifier q learns the style from the code c, while the encoder makes it unsure."""

    generator_class = MultiDecoderGenerator

    def __init__(
        self, generator: MultiDecoderGenerator, training_set: TrainingSet, settings: Settings
    ) -> None:
        super().__init__(generator, training_set, settings)
        width = generator.encoder.width
        self.classifier = nn.Sequential(
            # Standardised, or the encoder would hide the style by making it faint.
            nn.BatchNorm1d(width, affine=False, track_running_stats=False),
            nn.Linear(width, _CLASSIFIER_WIDTH),
            nn.ReLU(),
            nn.Linear(_CLASSIFIER_WIDTH, len(self.posts)),
        ).to(generator.device)
        self.classifier_optimiser = self.add_optimiser("classifier", self.classifier)

    def phases(self) -> list[Phase]:
        return [Phase("adversarial", self.steps(), self.step)]

    def step(self, step: Step) -> Losses:
        """q minimises cross-entropy. The autoencoder minimises NLL - weight * entropy(q)."""
        generator, baseline = self.generator, self.settings.baseline
        posts, styles = self.draw(step.rng)
        codes = generator.encode(posts)
        classifier_loss = nn.functional.cross_entropy(self.classifier(codes.detach()), styles)
        self.classifier_optimiser.zero_grad()
        classifier_loss.backward()
        self.classifier_optimiser.step(baseline.rate, step.progress)

        outputs, targets = [], []
        for style, own in enumerate(codes.split(self.per_style)):
            decoder, first = generator.decoder_of(style), style * self.per_style
            forced = generator.teacher_force(decoder, own, posts[first : first + self.per_style])
            outputs.append(forced.outputs)
            targets.append(forced.targets)
        nll = self.nll(torch.cat(outputs), torch.cat(targets), len(posts))
        log_p = self.classifier(codes).log_softmax(dim=-1)
        entropy = -(log_p.exp() * log_p).sum(dim=-1).mean()
        loss = nll - _ENTROPY_WEIGHT * entropy
        self.optimiser.zero_grad()
        loss.backward()
        self.optimiser.step(baseline.rate, step.progress)
        return {
            "self": nll.item(),
            "discriminator": classifier_loss.item(),
            "entropy": entropy.item(),
        }
