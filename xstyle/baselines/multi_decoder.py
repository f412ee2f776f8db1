"""MultiDecoder (Fu et al. 2018): hide the style from the code, and give each style a decoder."""

from collections.abc import Sequence
from typing import cast

import torch
from torch import Tensor, nn

from xstyle.baselines.recurrent import RecurrentGenerator, RecurrentMethod, code_width
from xstyle.layers.recurrent import Decoder, Encoder, start_as_stack
from xstyle.settings import Settings
from xstyle.training.method import Learner, Losses, Phase, Step
from xstyle.training.ngrams import Ids
from xstyle.training.profile import Profile
from xstyle.training.training_set import TrainingSet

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
        self.learners["classifier"] = Learner(self.classifier, settings)

    def phases(self) -> list[Phase]:
        return [Phase("adversarial", self.steps(), self.step)]

    def step(self, step: Step) -> Losses:
        """q minimises cross-entropy. The autoencoder minimises NLL - weight * entropy(q)."""
        generator, baseline = self.generator, self.settings.baseline
        posts, styles = self.draw(step.rng)
        codes = generator.read(posts)
        mistakes = nn.functional.cross_entropy(self.classifier(codes.detach()), styles)
        self.learners["classifier"].descend(mistakes, baseline.rate, step)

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
        self.learners["generator"].descend(loss, baseline.rate, step)
        return {"self": nll.item(), "discriminator": mistakes.item(), "entropy": entropy.item()}
