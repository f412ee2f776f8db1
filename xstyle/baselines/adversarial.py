"""The two adversarial autoencoders: CrossAlignment and MultiDecoder."""

import math
from collections.abc import Sequence
from itertools import chain
from random import Random
from typing import NamedTuple, cast

import torch
from torch import Tensor, nn
from torch.nn.functional import softplus

from xstyle.baselines.networks import Decoder, Encoder, TextCNN, start_as_stack
from xstyle.baselines.recurrent import RecurrentGenerator, RecurrentMethod, code_width
from xstyle.corpus.examples import END, PAD, START
from xstyle.settings import Settings
from xstyle.training.method import Losses, Phase, Step
from xstyle.training.ngrams import Ids
from xstyle.training.profile import Profile
from xstyle.training.training_set import TrainingSet

_TEMPERATURE = 0.1
_TRUSTED = 1.2  # a discriminator whose loss is higher has nothing to teach
_JUDGED_STEPS = 20
_STYLE_SHARE = 0.4  # of baseline.state
_DROPOUT = 0.2  # of the word vectors that the encoder reads; the authors have 0.5
_SHUFFLE = 1  # places that an input word may move; the authors have 3
_FILTERS = 16  # of each width, in a discriminator; the authors have 128
_ADVERSARIAL_RATE = 5e-4
_ADVERSARIAL_WEIGHT = 0.5  # the authors have 1


class CrossAlignmentGenerator(RecurrentGenerator):
    """A GRU's state is [style; content]. The decoder gets the content under a new style."""

    word_scores: Tensor

    def __init__(self, profile: Profile, settings: Settings) -> None:
        sizes, styles = settings.baseline, len(profile.styles)
        style_width = math.ceil(sizes.state * _STYLE_SHARE)
        width = style_width + code_width(profile, settings)
        super().__init__(profile, settings, Encoder(sizes.embedding, width, _DROPOUT))
        self.style_width = style_width
        self.read_style = nn.Parameter(0.3 * torch.randn(styles, self.style_width))
        self.write_style = nn.Parameter(0.5 * torch.randn(styles, self.style_width))
        self.decoder = Decoder(sizes.embedding, width)
        self.register_buffer("word_scores", torch.zeros(len(self.is_free), styles))
        if sizes.stack_start:
            start_as_stack(self.encoder, [self.decoder], reserved=self.style_width)

    def encode(self, posts: Sequence[Ids], styles: Tensor) -> Tensor:
        """The content z: read from [style; 0], and keep the units after the style's."""
        first = nn.functional.pad(
            self.read_style[styles], (0, self.encoder.width - self.style_width)
        )
        return self.read(posts, first)[:, self.style_width :]

    def dress(self, content: Tensor, styles: Tensor) -> Tensor:
        """The decoder's first state, [style; z]."""
        return torch.cat([self.write_style[styles], content], dim=1)

    def codes(self, sources: Sequence[Ids], style: int) -> Tensor:
        # A request names no source style: take the likeliest of the others, by naive Bayes.
        ids = self.table([[PAD, *source] for source in sources])
        scores = (self.word_scores[ids] * (ids != PAD)[..., None]).sum(dim=1)
        scores[:, style] = -torch.inf
        own = scores.argmax(dim=1)
        return self.dress(self.encode(sources, own), torch.full_like(own, style))[:, None]

    def decoder_of(self, style: int) -> Decoder:
        return self.decoder


class Trail(NamedTuple):
    """A decoder's hidden states, its first included."""

    states: Tensor  # (B, T, H)
    mask: Tensor  # (B, T)


class Reconstruction(NamedTuple):
    """A batch, rebuilt under teacher forcing."""

    nll: Tensor
    content: Tensor  # z: (B, Z)
    styles: Tensor  # (B,)
    real: Trail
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
            ids = generator.table([list(chain.from_iterable(posts))])[0]
            uses = ids.bincount(minlength=len(generator.is_free)) + 1
            generator.word_scores[:, style] = (uses / uses.sum()).log()

    def phases(self) -> list[Phase]:
        return [
            # No dev check: a checkpoint from here would be a plain autoencoder.
            Phase("warm start", self.steps(0.7), self.warm_step, validates=False),
            Phase("adversarial", self.steps(0.22), self.adversarial_step),
        ]

    def reconstruct(self, rng: Random) -> Reconstruction:
        """Rebuild a batch from its locally shuffled words, in its own styles."""
        generator = self.generator
        posts, styles = self.draw(rng)
        content = generator.encode([shuffled(post, _SHUFFLE, rng) for post in posts], styles)
        first = generator.dress(content, styles)
        states, targets, packing = generator.force(generator.decoder, first, posts)
        nll = self.nll(generator.decoder.output(states), targets, len(posts))
        later = Trail(packing.unpack(states.detach()), packing.unpack(targets) != PAD)
        return Reconstruction(
            nll, content, styles, _opened(first.detach(), later), targets.unique()
        )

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
        goals = (styles + step.rng.randrange(1, len(self.posts))) % len(self.posts)
        fake = self.run_free(generator.dress(content, goals), batch_words, real.states.shape[1] - 1)
        mistakes = self._losses(real, styles, as_real=True) + self._losses(
            Trail(fake.states.detach(), fake.mask), goals, as_real=False
        )
        self.discriminator_optimiser.zero_grad()
        mistakes.sum().backward()
        self.discriminator_optimiser.step(baseline.rate, step.progress)

        loss, figures = nll, {"self": nll.item(), "discriminator": mistakes.mean().item()}
        if (mistakes < _TRUSTED).all():
            caught = self._losses(fake, goals, as_real=True).sum()
            loss, figures["style"] = nll + _ADVERSARIAL_WEIGHT * caught, caught.item()
        self.optimiser.zero_grad()
        loss.backward()
        self.optimiser.step(_ADVERSARIAL_RATE, step.progress)
        return figures

    def run_free(self, first: Tensor, batch_words: Tensor, steps: int) -> Trail:
        """Let the decoder read its own Gumbel-softmax samples, through which gradients flow."""
        words, decoder = self.generator.words, self.generator.decoder
        choices = batch_words
        if not self.settings.baseline.sampled_softmax:
            choices = torch.arange(END, len(words.bias), device=first.device)
        vectors, logits_of = words(choices), words.scorer(choices)
        inputs = words(choices.new_full((len(first),), START))
        state, is_open = first, torch.ones_like(first[:, 0], dtype=torch.bool)
        states, mask = [], []
        for _ in range(steps):
            state = decoder.gru.step(decoder.gru.drive(inputs), state)
            states.append(state)
            mask.append(is_open)
            sample = gumbel_softmax(logits_of(decoder.output(state)))
            inputs = sample @ vectors
            is_open = is_open & (choices[sample.argmax(dim=-1)] != END)
        return _opened(first, Trail(torch.stack(states, dim=1), torch.stack(mask, dim=1)))

    def _losses(self, trail: Trail, styles: Tensor, *, as_real: bool) -> Tensor:
        """Each style's discriminator's cross-entropy on that style's rows: (K,)."""
        losses = []
        for style, discriminator in enumerate(self.discriminators):
            scores = discriminator(trail.states[styles == style], trail.mask[styles == style])
            losses.append(softplus(-scores if as_real else scores).mean())
        return torch.stack(losses)


def gumbel_softmax(logits: Tensor) -> Tensor:
    """A nearly one-hot sample of each row (Jang et al. 2017).

    Our departure: its gradient is that at temperature 1. At 0.1 it is mostly zero and now
    and then huge, and compounds from step to step until it drowns the reconstruction.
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


def _opened(first: Tensor, later: Trail) -> Trail:
    states = torch.cat([first[:, None], later.states[:, :_JUDGED_STEPS]], dim=1)
    return Trail(states, nn.functional.pad(later.mask[:, :_JUDGED_STEPS], (1, 0), value=True))


_CLASSIFIER_WIDTH = 256
_ENTROPY_WEIGHT = 20.0  # the authors have 1
_CODE_SHARE = 0.8  # of CrossAlignment's code, which noise on the input already blurs


class MultiDecoderGenerator(RecurrentGenerator):
    """One encoder, blind to the target. The target style only selects the decoder."""

    beam = 5

    def __init__(self, profile: Profile, settings: Settings) -> None:
        sizes, width = settings.baseline, code_width(profile, settings, _CODE_SHARE)
        super().__init__(profile, settings, Encoder(sizes.embedding, width))
        decoders = [Decoder(sizes.embedding, width, width) for _ in profile.styles]
        self.decoders = nn.ModuleList(decoders)
        if sizes.stack_start:
            start_as_stack(self.encoder, decoders)

    def codes(self, sources: Sequence[Ids], style: int) -> Tensor:
        return self.read(sources)[:, None]

    def decoder_of(self, style: int) -> Decoder:
        return cast(Decoder, self.decoders[style])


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
        codes = generator.read(posts)
        mistakes = nn.functional.cross_entropy(self.classifier(codes.detach()), styles)
        self.classifier_optimiser.zero_grad()
        mistakes.backward()
        self.classifier_optimiser.step(baseline.rate, step.progress)

        outputs, targets = [], []
        for style, own in enumerate(codes.split(self.per_style)):
            decoder, first = generator.decoder_of(style), style * self.per_style
            forced = generator.force(decoder, own, posts[first : first + self.per_style])
            outputs.append(decoder.output(forced.states))
            targets.append(forced.targets)
        nll = self.nll(torch.cat(outputs), torch.cat(targets), len(posts))
        belief = self.classifier(codes).log_softmax(dim=-1)
        entropy = -(belief.exp() * belief).sum(dim=-1).mean()
        loss = nll - _ENTROPY_WEIGHT * entropy
        self.optimiser.zero_grad()
        loss.backward()
        self.optimiser.step(baseline.rate, step.progress)
        return {"self": nll.item(), "discriminator": mistakes.item(), "entropy": entropy.item()}
