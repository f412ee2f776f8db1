"""DIRR and BARTM, which fine-tune a pretrained model with rewards.

DIRR (Liu et al. 2021) trains GPT-2 with a cycle loss, then with direct rewards. BARTM (Lai, Toral
and Nissim 2021) trains BART on synthetic pairs, then by back-translation, then on its own outputs.

The authors measure similarity by paraphrase-trained vectors (DIRR) and by BLEURT (BARTM). Our word
vectors come from the corpus's counts, which need no download and suit any language.

The authors start DIRR's stage 2 from stage 1's best checkpoint. Ours starts from the last, as stage
1 is too short to overfit. Their BARTM trains a fresh BART in stage 3, whose warm start would double
our time, and decodes with a beam of 5.

DIRR's critics learn from the generator's own batches, as decoding is the slow part. Its rewrites
may outgrow the input, so as to add "not". BARTM's synthetic pairs are rough rewrites, as the
authors' antonym lists cover only English sentiment. With `rival.bartm_shared`, one BART sees every
post, where each of two would see half.
"""

import math
from collections.abc import Sequence
from copy import deepcopy
from random import Random
from statistics import fmean
from typing import NamedTuple

import numpy as np
import torch
from sacrebleu.metrics import BLEU
from torch import Tensor, nn
from torch.nn.functional import softplus

from xstyle.baselines.networks import TextCNN
from xstyle.baselines.pretrained import BartBackbone, GPT2Backbone, Predictions, PretrainedGenerator
from xstyle.baselines.span_noise import SpanNoise
from xstyle.corpus.examples import END, PAD, START, Example
from xstyle.layers.transformer import Sequences
from xstyle.settings import Settings
from xstyle.training.method import Losses, Method, Phase, Step
from xstyle.training.ngrams import Ids
from xstyle.training.training_set import TrainingSet

_CRITIC_RATE = 3e-3
_WIDTH = 32
_PAIR_CONFIDENCE = 0.85  # that the classifier must have in a synthetic pair
_CLASSIFIER_BATCH = 96
_POOL = 10  # synthetic pairs drawn for each that a batch needs
_CYCLE_STAGE = {"self": 1.0, "style": 1.0, "cycle": 2.0}  # the authors' weights
_REWARD_STAGE = {"self": 1.0, "style": 2.0, "naturalness": 0.5, "similarity": 20.0, "fluency": 2.0}
_LATER_CLASSIFIER_RATE = 3e-4  # its batches are small now
_BLEU = BLEU(tokenize="none", effective_order=True)
_LEAST_CONFIDENCE, _LEAST_SIMILARITY = 0.95, 0.8  # of a pair that stage 3 keeps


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
        self.heads = nn.ModuleList(TextCNN(_WIDTH, filters) for _ in range(styles))

    def forward(self, posts: Sequences) -> Tensor:
        return torch.stack([head(*posts) for head in self.heads], dim=1)


class Naturalness(Critic):
    """A bidirectional LSTM. A positive logit says that a person wrote the post: (B,)."""

    def __init__(self, subwords: int) -> None:
        super().__init__(subwords)
        self.lstm = nn.LSTM(_WIDTH, _WIDTH, bidirectional=True)
        self.output = nn.Linear(2 * _WIDTH, 1)

    def forward(self, posts: Sequences) -> Tensor:
        packed = nn.utils.rnn.pack_padded_sequence(
            posts.vectors, posts.mask.sum(dim=1).cpu(), batch_first=True, enforce_sorted=False
        )
        _, (last, _) = self.lstm(packed)  # (2, B, H)
        return self.output(torch.cat(last.unbind(), dim=1))[:, 0]


class Pair(NamedTuple):
    """A source and its answer, in subwords, and the style of each."""

    source: Ids
    answer: Ids
    source_style: int
    style: int

    def reversed(self) -> "Pair":
        return Pair(self.answer, self.source, self.style, self.source_style)


class Finetuning(Method):
    """What the two share: a style classifier, trained first, synthetic pairs and REINFORCE."""

    generator: PretrainedGenerator

    def __init__(
        self, generator: PretrainedGenerator, training_set: TrainingSet, settings: Settings
    ) -> None:
        super().__init__(generator, training_set, settings)
        self.shared = settings.rival.choose(SHARED_SCHEDULES)
        self._span_noise = SpanNoise(
            generator.profile, training_set.sample, training_set.word_vectors
        )
        self._mean_length = fmean(len(post.tokens) + 1 for post in training_set.posts)
        sizes = len(generator.table), len(generator.profile.styles), self.shared.filters
        self.classifier = StyleClassifier(*sizes).to(generator.device)
        self.classifier_optimiser = self.add_optimiser("classifier", self.classifier)

    @property
    def batch(self) -> int:
        """Posts in a batch, which is about equal work on any corpus."""
        return max(2, round(self.settings.train.batch * self.shared.tokens / self._mean_length))

    def classifier_phase(self) -> Phase:
        steps = self.shared.classifier_steps
        return Phase("classifier", steps, self.classifier_step, validates=False)

    def classifier_step(self, step: Step) -> Losses:
        posts = self.training_set.draw(_CLASSIFIER_BATCH, step.rng)
        loss = self.classifier_loss([self._unchanged(post, step.rng) for post in posts])
        self.classifier_optimiser.zero_grad()
        loss.backward()
        self.classifier_optimiser.step(_CRITIC_RATE, step.progress)
        return {"discriminator": loss.item()}

    def classifier_loss(self, real: Sequence[Pair]) -> Tensor:
        """Each style's head should accept that style's answers, and reject the others."""
        logits = self.logits([pair.answer for pair in real])
        truth = nn.functional.one_hot(self.styles(real), logits.shape[1]).float()
        return nn.functional.binary_cross_entropy_with_logits(logits, truth)

    def logits(self, posts: Sequence[Ids]) -> Tensor:
        return self.classifier(self.classifier.embed(self.generator.padded_ids(posts)))

    @torch.no_grad()
    def style_probabilities(self, posts: Sequence[Ids], styles: Sequence[Sequence[int]]) -> Tensor:
        """p(style | post), for the same number S of styles asked of each post: (B, S)."""
        probabilities = self.logits(posts).softmax(dim=1)
        return probabilities.gather(1, torch.tensor(styles, device=probabilities.device))

    def confident(self, pairs: Sequence[Pair], least: float) -> list[Pair]:
        """The pairs whose two sides have their styles with a mean probability above `least`."""
        sides = [*pairs, *(pair.reversed() for pair in pairs)]
        found = self.style_probabilities(
            [side.answer for side in sides], [[side.style] for side in sides]
        )
        means = found.view(2, -1).mean(dim=0).tolist()
        return [pair for pair, mean in zip(pairs, means, strict=True) if mean > least]

    def real_pairs(self, rng: Random) -> list[Pair]:
        """A batch of posts, each paired with itself. Its `source_style` is any other."""
        posts = self.training_set.draw_bucket(self.batch, rng)
        return [self._unchanged(post, rng) for post in posts]

    def synthetic_pairs(self, rng: Random) -> list[Pair]:
        """A batch of about one length: rough rewrites that fool the classifier, and their posts."""
        posts = self.training_set.draw(_POOL * self.batch, rng)
        pool = [self._noised(post, rng) for post in posts]
        pool = self.confident(pool, _PAIR_CONFIDENCE) or pool
        bands = max(1, len(pool) // self.batch)
        pool = sorted(pool[: bands * self.batch], key=lambda p: len(p.source) + len(p.answer))
        return pool[self.batch * rng.randrange(bands) :][: self.batch]

    def styles(self, pairs: Sequence[Pair]) -> Tensor:
        return torch.tensor([pair.style for pair in pairs], device=self.generator.device)

    def supervised_loss(self, pairs: Sequence[Pair]) -> Tensor:
        return self.teacher_force(pairs).nll

    def teacher_force(self, pairs: Sequence[Pair]) -> Predictions:
        sources, answers = [pair.source for pair in pairs], [pair.answer for pair in pairs]
        return self.generator.teacher_force(sources, answers, self.styles(pairs))

    def transferred(
        self, real: Sequence[Pair], generator: PretrainedGenerator, *, sample: bool = False
    ) -> list[Pair]:
        """From each real post to the network's rewrite of it in the other style."""
        asked = [pair.reversed() for pair in real]
        outputs, _ = generator.decode([p.source for p in asked], self.styles(asked), sample=sample)
        return [pair._replace(answer=output) for pair, output in zip(asked, outputs, strict=True)]

    def similarities(self, pairs: Sequence[Pair]) -> list[float]:
        """The cosine between each pair's sums of word vectors, which come from counts."""
        vectors, read = self.training_set.word_vectors, self.generator.spellings.read
        sums = [(vectors[read(p.source)].sum(0), vectors[read(p.answer)].sum(0)) for p in pairs]
        return [float(x @ y / max(np.sqrt((x @ x) * (y @ y)), 1e-9)) for x, y in sums]

    def reinforce_loss(self, rewards: Tensor | Sequence[float], per_token: Tensor) -> Tensor:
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


class DIRRSchedule(NamedTuple):
    warm_steps: int
    language_steps: int  # of the GPT-2 that scores fluency
    cycle_steps: int  # stage 1
    reward_steps: int  # stage 2
    warm_rate: float = 1e-3
    rate: float = 1.5e-4
    noise: float = 0.9  # the share of the batches that are reconstructed from rough rewrites


DIRR_SCHEDULES = {
    "smoke": DIRRSchedule(4, 2, 2, 2),
    "planted": DIRRSchedule(150, 20, 20, 20),
    "laptop": DIRRSchedule(500, 80, 200, 20),
    "full": DIRRSchedule(4000, 1000, 600, 300, warm_rate=5e-4, rate=5e-5),
    # The authors stop by dev scores, and tune every weight at a tenth of this rate.
    "paper": DIRRSchedule(1000, 10000, 10000, 5000, warm_rate=1e-4, rate=1e-4, noise=0),
}


class DIRRGenerator(PretrainedGenerator):
    backbone_class = GPT2Backbone


class DIRR(Finetuning):
    """Transfers are greedy. Critics score their distributions, and rewards their text."""

    generator_class = DIRRGenerator
    warm_phases = 2

    def __init__(
        self, generator: DIRRGenerator, training_set: TrainingSet, settings: Settings
    ) -> None:
        super().__init__(generator, training_set, settings)
        self.schedule = settings.rival.choose(DIRR_SCHEDULES)
        self.naturalness = Naturalness(len(generator.table)).to(generator.device)
        self.language_model = deepcopy(generator.backbone())
        self.naturalness_optimiser = self.add_optimiser("naturalness", self.naturalness)
        self.language_model_optimiser = self.add_optimiser("language model", self.language_model)

    def phases(self) -> list[Phase]:
        schedule = self.schedule
        return [
            self.classifier_phase(),
            # No validation: a checkpoint from here would not be DIRR.
            Phase("warm start", schedule.warm_steps, self.warm_step, validates=False),
            Phase("language model", schedule.language_steps, self.language_step, False),
            Phase("cycle", schedule.cycle_steps, self.cycle_step),
            Phase("rewards", schedule.reward_steps, self.reward_step),
        ]

    def warm_step(self, step: Step) -> Losses:
        loss = self.reconstruction(step.rng)
        self.optimiser.zero_grad()
        loss.backward()
        self.optimiser.step(self.schedule.warm_rate, step.progress)
        return {"self": loss.item()}

    def language_step(self, step: Step) -> Losses:
        """Train the GPT-2 that scores fluency. It starts from what the generator has learnt."""
        if not step.progress:
            self.language_model.load_state_dict(self.generator.backbone().state_dict())
        loss = self.language_model_predictions(
            [pair.answer for pair in self.real_pairs(step.rng)]
        ).nll
        self.language_model_optimiser.zero_grad()
        loss.backward()
        self.language_model_optimiser.step(self.schedule.warm_rate, step.progress)
        return {"language model": loss.item()}

    def cycle_step(self, step: Step) -> Losses:
        """Stage 1: L_rec + L_cls + 2 L_cycle. The classifier learns in half of the steps."""
        generator, real = self.generator, self.real_pairs(step.rng)
        transfers = self.transferred(real, generator)
        forced = self.teacher_force(transfers)
        posts, soft = [pair.answer for pair in real], forced.soft(generator.table)
        terms = {
            "self": self.reconstruction(step.rng),
            "style": softplus(-self.style_logits(forced, transfers)).mean(),
            "cycle": generator.teacher_force_soft(
                soft, posts, self.styles(real), forced.candidates
            ).nll,
        }
        losses = self._update_generator(terms, _CYCLE_STAGE, step)
        if step.rng.random() < 0.5:
            losses |= self._update_classifier(real, transfers, forced, step)
        return losses

    def reward_step(self, step: Step) -> Losses:
        """Stage 2: L_rec + 2 L_cls + 0.5 L_nat + 20 L_sim + 2 L_flu. Both critics learn."""
        real = self.real_pairs(step.rng)
        transfers = self.transferred(real, self.generator)
        forced = self.teacher_force(transfers)
        terms = {
            "self": self.reconstruction(step.rng),
            "style": softplus(-self.style_logits(forced, transfers)).mean(),
            "naturalness": softplus(-self.naturalness(forced.soft(self.naturalness.table))).mean(),
            "similarity": self.reinforce_loss(self.similarity_rewards(transfers), forced.per_token),
            "fluency": self.reinforce_loss(self.fluency_rewards(transfers), forced.per_token),
        }
        losses = self._update_generator(terms, _REWARD_STAGE, step)
        losses |= self._update_classifier(real, transfers, forced, step)
        return losses | self._update_naturalness(real, forced, step)

    def reconstruction(self, rng: Random) -> Tensor:
        """L_rec. With the aid, most batches are rebuilt from rough rewrites and not as they are."""
        is_noised = rng.random() < self.schedule.noise
        return self.supervised_loss(
            self.synthetic_pairs(rng) if is_noised else self.real_pairs(rng)
        )

    def style_logits(self, forced: Predictions, transfers: Sequence[Pair]) -> Tensor:
        """The logit of D(y, t) for each transfer's distributions: (B,)."""
        logits = self.classifier(forced.soft(self.classifier.table))
        return logits.gather(1, self.styles(transfers)[:, None])[:, 0]

    def similarity_rewards(self, transfers: Sequence[Pair]) -> list[float]:
        """cos(e(x), e(y)), less for a change of length."""
        cosines = zip(self.similarities(transfers), transfers, strict=True)
        return [cosine * length_penalty(len(p.source), len(p.answer)) for cosine, p in cosines]

    @torch.no_grad()
    def fluency_rewards(self, transfers: Sequence[Pair]) -> Tensor:
        """nll(x) - nll(y), per token: (B,)."""
        posts = [pair.answer for pair in transfers] + [pair.source for pair in transfers]
        outputs, sources = self.language_model_predictions(posts).per_token.view(2, -1)
        return outputs - sources

    def language_model_predictions(self, posts: Sequence[Ids]) -> Predictions:
        """The language model's run along the posts."""
        generator, candidates = self.generator, self.generator.candidate_ids(*posts)
        before = generator.embed([[START, *post] for post in posts]).vectors[:, :-1]
        logits = self.language_model(before) @ generator.table[candidates].float().T
        return Predictions.of(logits, generator.padded_ids(posts), candidates)

    def _update_generator(
        self, terms: dict[str, Tensor], weights: dict[str, float], step: Step
    ) -> Losses:
        loss = torch.stack([weight * terms[name] for name, weight in weights.items()]).sum()
        self.optimiser.zero_grad()
        loss.backward()
        self.optimiser.step(self.schedule.rate, step.progress)
        return {name: term.item() for name, term in terms.items()}

    def _update_classifier(
        self, real: Sequence[Pair], transfers: Sequence[Pair], forced: Predictions, step: Step
    ) -> Losses:
        fakes = self.style_logits(_detached(forced), transfers)
        loss = self.classifier_loss(real) + softplus(fakes).mean() / 2
        self.classifier_optimiser.zero_grad()
        loss.backward()
        self.classifier_optimiser.step(_LATER_CLASSIFIER_RATE, step.progress)
        return {"discriminator": loss.item()}

    def _update_naturalness(self, real: Sequence[Pair], forced: Predictions, step: Step) -> Losses:
        critic = self.naturalness
        real_logits = critic(
            critic.embed(self.generator.padded_ids([pair.answer for pair in real]))
        )
        fakes = critic(_detached(forced).soft(critic.table))
        loss = softplus(-real_logits).mean() + softplus(fakes).mean()
        self.naturalness_optimiser.zero_grad()
        loss.backward()
        self.naturalness_optimiser.step(_CRITIC_RATE, step.progress)
        return {"naturalness discriminator": loss.item()}


def length_penalty(one: int, other: int) -> float:
    """exp(0.25 (1 - longer / shorter))."""
    return math.exp(0.25 * (1 - max(one, other) / max(1, min(one, other))))


def _detached(forced: Predictions) -> Predictions:
    return forced._replace(log_probs=forced.log_probs.detach())


class BARTMSchedule(NamedTuple):
    pair_steps: int  # stage 1
    back_steps: int  # stage 2
    final_steps: int  # stage 3
    warm_rate: float = 1e-3
    rate: float = 5e-5


BARTM_SCHEDULES = {
    "smoke": BARTMSchedule(4, 2, 2),
    "planted": BARTMSchedule(150, 20, 20),
    "laptop": BARTMSchedule(700, 60, 80),
    "full": BARTMSchedule(4000, 400, 600, warm_rate=5e-4),
    # The authors stop by dev scores, and tune every weight at a tenth of this rate.
    "paper": BARTMSchedule(10000, 3000, 10000, warm_rate=1e-4, rate=1e-4),
}


class BARTMGenerator(PretrainedGenerator):
    backbone_class = BartBackbone

    @property
    def is_shared(self) -> bool:
        return self.settings.rival.bartm_shared


class BARTM(Finetuning):
    """Three stages of supervised learning, each on better pairs than the last."""

    generator_class = BARTMGenerator
    warm_phases = 2

    def __init__(
        self, generator: BARTMGenerator, training_set: TrainingSet, settings: Settings
    ) -> None:
        super().__init__(generator, training_set, settings)
        self.schedule = settings.rival.choose(BARTM_SCHEDULES)
        self.annotator = deepcopy(generator)  # writes stage 3's pairs
        self.add_optimiser("annotator", self.annotator)  # so that checkpoints hold it

    def phases(self) -> list[Phase]:
        schedule = self.schedule
        return [
            self.classifier_phase(),
            # No validation: a checkpoint from here would not have been trained on any reward.
            Phase("warm start", schedule.pair_steps, self.pair_step, validates=False),
            Phase("back-translation", schedule.back_steps, self.back_step),
            Phase("own pairs", schedule.final_steps, self.final_step),
        ]

    def pair_step(self, step: Step) -> Losses:
        """Stage 1: synthetic pairs that the classifier is sure of."""
        loss = self.supervised_loss(self.synthetic_pairs(step.rng))
        self.optimiser.zero_grad()
        loss.backward()
        self.optimiser.step(self.schedule.warm_rate, step.progress)
        return {"self": loss.item()}

    def back_step(self, step: Step) -> Losses:
        """Stage 2: A samples y from x and is rewarded for its style. B learns y to x."""
        transfers = self.transferred(self.real_pairs(step.rng), self.generator, sample=True)
        rewards = self.style_rewards(transfers)
        loss, losses = self.rewarded_loss([pair.reversed() for pair in transfers])
        loss = loss + self.reinforce_loss(rewards, self.teacher_force(transfers).per_token)
        self.optimiser.zero_grad()
        loss.backward()
        self.optimiser.step(self.schedule.rate, step.progress)
        return {**losses, "style reward": rewards.mean().item()}

    def final_step(self, step: Step) -> Losses:
        """Stage 3: the best of stage 2's transfers, learnt in both directions."""
        if not step.progress:
            self.annotator.load_state_dict(self.generator.state_dict())
        pairs = self.select(self.transferred(self.real_pairs(step.rng), self.annotator))
        if not pairs:
            return {"pairs kept": 0.0}
        loss, losses = self.rewarded_loss([*pairs, *(pair.reversed() for pair in pairs)])
        self.optimiser.zero_grad()
        loss.backward()
        self.optimiser.step(self.schedule.rate, step.progress)
        return {**losses, "pairs kept": len(pairs) / self.batch}

    def select(self, pairs: Sequence[Pair]) -> list[Pair]:
        """The pairs that change the style and keep the content."""
        pairs = self.confident(pairs, _LEAST_CONFIDENCE)
        alike = zip(pairs, self.similarities(pairs), strict=True)
        return [pair for pair, similarity in alike if similarity > _LEAST_SIMILARITY]

    def rewarded_loss(self, pairs: Sequence[Pair]) -> tuple[Tensor, Losses]:
        """The answers' NLL, plus rewards for the style and BLEU of a sample drawn along them."""
        forced = self.teacher_force(pairs)
        places = torch.distributions.Categorical(logits=forced.log_probs.detach()).sample()
        drawn = forced.log_probs.gather(2, places[..., None])[..., 0] * forced.mask
        rows = zip(forced.candidates[places].tolist(), pairs, strict=True)
        samples = [[s for s in row[: len(pair.answer)] if s > END] for row, pair in rows]
        both = list(zip(samples, pairs, strict=True))
        bleus = drawn.new_tensor([sentence_bleu(sample, pair.answer) for sample, pair in both])
        styles = self.style_rewards([pair._replace(answer=sample) for sample, pair in both])
        penalty = self.reinforce_loss(styles + bleus, forced._replace(log_chosen=drawn).per_token)
        losses = {"cycle": forced.nll.item(), "BLEU reward": bleus.mean().item()}
        return forced.nll + penalty, losses

    def style_rewards(self, pairs: Sequence[Pair]) -> Tensor:
        """p(target style) - p(source style) of each answer: (B,)."""
        asked = [(pair.style, pair.source_style) for pair in pairs]
        target, source = self.style_probabilities([pair.answer for pair in pairs], asked).unbind(
            dim=1
        )
        return target - source


def sentence_bleu(output: Ids, reference: Ids) -> float:
    """Over subwords, from 0 to 1."""
    ours, theirs = (" ".join(map(str, ids)) for ids in (output, reference))
    return _BLEU.sentence_score(ours, [theirs]).score / 100
