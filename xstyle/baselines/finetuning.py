"""The small networks that judge DIRR's and BARTM's rewrites in training.

What DIRR and BARTM share in training: a style classifier, synthetic pairs and rewards.
"""

from collections.abc import Sequence
from random import Random
from statistics import fmean
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor, nn

from xstyle.baselines.pretrained import Forced, Ids, PretrainedGenerator
from xstyle.corpus.examples import PAD, Example
from xstyle.layers.convolutions import ConvolutionalScorer
from xstyle.layers.transformer import Sequences
from xstyle.settings import Settings
from xstyle.training.method import Learner, Losses, Method, Phase, Step
from xstyle.training.spans import SpanNoise
from xstyle.training.training_set import TrainingSet

CRITIC_RATE = 3e-3
_WIDTH = 32
_PAIR_CONFIDENCE = 0.85  # that the classifier must have in a synthetic pair


class SharedSchedule(NamedTuple):
    classifier_steps: int
    filters: int = 16  # of each width, in the style classifier
    tokens: int = 6  # in a batch, for each of train.batch
    # Subtract the batch's mean, as a reward near 1 only repeats what the model already does.
    centres_rewards: bool = True


SHARED_SCHEDULES = {
    "smoke": SharedSchedule(10),
    "planted": SharedSchedule(200),
    "laptop": SharedSchedule(600),
    "full": SharedSchedule(3000),
    "paper": SharedSchedule(10000, filters=256, tokens=2, centres_rewards=False),
}


class Critic(nn.Module):
    """A small network with subword vectors of its own."""

    def __init__(self, subwords: int) -> None:
        super().__init__()
        self.table = nn.Parameter(0.1 * torch.randn(subwords, _WIDTH))

    def embed(self, ids: Tensor) -> Sequences:
        return Sequences(nn.functional.embedding(ids, self.table), ids != PAD)


class StyleClassifier(Critic):
    """For each style, convolutions of widths 1 to 5. It gives their logits: (B, K)."""

    def __init__(self, subwords: int, styles: int, filters: int) -> None:
        super().__init__(subwords)
        self.heads = nn.ModuleList(ConvolutionalScorer(_WIDTH, filters) for _ in range(styles))

    def forward(self, posts: Sequences) -> Tensor:
        return torch.stack([head(*posts) for head in self.heads], dim=1)


class Naturalness(Critic):
    """A bidirectional LSTM. A positive logit says that a person wrote the post: (B,)."""

    def __init__(self, subwords: int) -> None:
        super().__init__(subwords)
        self.lstm = nn.LSTM(_WIDTH, _WIDTH, bidirectional=True)
        self.verdict = nn.Linear(2 * _WIDTH, 1)

    def forward(self, posts: Sequences) -> Tensor:
        packed = nn.utils.rnn.pack_padded_sequence(
            posts.vectors, posts.is_real.sum(dim=1).cpu(), batch_first=True, enforce_sorted=False
        )
        _, (last, _) = self.lstm(packed)  # (2, B, H)
        return self.verdict(torch.cat(last.unbind(), dim=1))[:, 0]


_CLASSIFIER_BATCH = 96
_POOL = 10  # synthetic pairs drawn for each that a batch needs


class Pair(NamedTuple):
    """A source and its answer, in subwords, and the style of each."""

    source: Ids
    answer: Ids
    source_style: int
    style: int

    def reversed(self) -> "Pair":
        return Pair(self.answer, self.source, self.style, self.source_style)


class Finetuning(Method):
    """Its first phase trains the classifier."""

    def __init__(
        self, generator: PretrainedGenerator, training_set: TrainingSet, settings: Settings
    ) -> None:
        self.generator, self.training_set = generator, training_set
        self.shared = settings.rival.choose(SHARED_SCHEDULES)
        self._span_noise = SpanNoise(
            generator.profile, training_set.sample, training_set.word_vectors
        )
        self._usual = fmean(len(post.tokens) + 1 for post in training_set.posts)
        super().__init__(generator, training_set, settings)
        sizes = len(generator.table), len(generator.profile.styles), self.shared.filters
        self.classifier = StyleClassifier(*sizes).to(generator.device)
        self.learners["classifier"] = Learner(self.classifier, settings)

    @property
    def batch(self) -> int:
        """Posts in a batch, which is about equal work on any corpus."""
        return max(2, round(self.settings.train.batch * self.shared.tokens / self._usual))

    def classifier_phase(self) -> Phase:
        steps = self.shared.classifier_steps
        return Phase("classifier", steps, self.classifier_step, trains_generator=False)

    def classifier_step(self, step: Step) -> Losses:
        posts = self.training_set.draw(_CLASSIFIER_BATCH, step.rng)
        loss = self.classifier_loss([self._unchanged(post, step.rng) for post in posts])
        self.learners["classifier"].descend(loss, CRITIC_RATE, step)
        return {"discriminator": loss.item()}

    def classifier_loss(self, real: Sequence[Pair]) -> Tensor:
        """Each style's head should accept that style's answers, and reject the others."""
        logits = self.logits([pair.answer for pair in real])
        truth = nn.functional.one_hot(self.styles(real), logits.shape[1]).float()
        return nn.functional.binary_cross_entropy_with_logits(logits, truth)

    def logits(self, posts: Sequence[Ids]) -> Tensor:
        return self.classifier(self.classifier.embed(self.generator.closed(posts)))

    @torch.no_grad()
    def beliefs(self, posts: Sequence[Ids], styles: Sequence[Sequence[int]]) -> Tensor:
        """p(style | post), for the same number S of styles asked of each post: (B, S)."""
        shares = self.logits(posts).softmax(dim=1)
        return shares.gather(1, torch.tensor(styles, device=shares.device))

    def confident(self, pairs: Sequence[Pair], least: float) -> list[Pair]:
        """The pairs whose two sides have their styles with a mean probability above `least`."""
        sides = [*pairs, *(pair.reversed() for pair in pairs)]
        beliefs = self.beliefs([side.answer for side in sides], [[side.style] for side in sides])
        means = beliefs.view(2, -1).mean(dim=0).tolist()
        return [pair for pair, mean in zip(pairs, means, strict=True) if mean > least]

    def real(self, rng: Random) -> list[Pair]:
        """A batch of posts, each paired with itself. Its `source_style` is any other."""
        posts = self.training_set.draw_alike(self.batch, rng)
        return [self._unchanged(post, rng) for post in posts]

    def synthetic(self, rng: Random) -> list[Pair]:
        """A batch of about one length: rough rewrites that fool the classifier, and their posts."""
        posts = self.training_set.draw(_POOL * self.batch, rng)
        pool = [self._noised(post, rng) for post in posts]
        pool = self.confident(pool, _PAIR_CONFIDENCE) or pool
        bands = max(1, len(pool) // self.batch)
        pool = sorted(pool[: bands * self.batch], key=lambda p: len(p.source) + len(p.answer))
        return pool[self.batch * rng.randrange(bands) :][: self.batch]

    def styles(self, pairs: Sequence[Pair]) -> Tensor:
        return torch.tensor([pair.style for pair in pairs], device=self.generator.device)

    def supervised(self, pairs: Sequence[Pair]) -> Tensor:
        return self.follow(pairs).nll

    def follow(self, pairs: Sequence[Pair]) -> Forced:
        sources, answers = [pair.source for pair in pairs], [pair.answer for pair in pairs]
        return self.generator.follow(sources, answers, self.styles(pairs))

    def transferred(
        self, real: Sequence[Pair], writer: PretrainedGenerator, *, sample: bool = False
    ) -> list[Pair]:
        """From each real post to the writer's rewrite of it in the other style."""
        asked = [pair.reversed() for pair in real]
        outputs, _ = writer.write([p.source for p in asked], self.styles(asked), sample=sample)
        return [pair._replace(answer=output) for pair, output in zip(asked, outputs, strict=True)]

    def similarities(self, pairs: Sequence[Pair]) -> list[float]:
        """The cosine between each pair's sums of word vectors, which come from counts."""
        vectors, read = self.training_set.word_vectors, self.generator.spellings.read
        sums = [(vectors[read(p.source)].sum(0), vectors[read(p.answer)].sum(0)) for p in pairs]
        return [float(x @ y / max(np.sqrt((x @ x) * (y @ y)), 1e-9)) for x, y in sums]

    def reinforce(self, rewards: Tensor | Sequence[float], per_token: Tensor) -> Tensor:
        """-reward * mean log p of the output, averaged over the batch."""
        gains = torch.as_tensor(rewards).to(per_token)
        if self.shared.centres_rewards:
            gains = gains - gains.mean()
        return -(gains * per_token).mean()

    def _unchanged(self, post: Example, rng: Random) -> Pair:
        number, ids = self.generator.profile.style_number, self.generator.spell(post.tokens)
        return Pair(ids, ids, number(self.training_set.other_style(post, rng)), number(post.style))

    def _noised(self, post: Example, rng: Random) -> Pair:
        pair = self._unchanged(post, rng)
        other = self.generator.profile.styles[pair.source_style]
        rough = self._span_noise(post, other, rng)
        return pair._replace(source=self.generator.spell(rough))
