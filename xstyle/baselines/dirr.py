"""DIRR (Liu et al. 2021): GPT-2 learns by a cycle first, then from direct rewards."""

import math
from collections.abc import Sequence
from copy import deepcopy
from random import Random
from typing import NamedTuple

import torch
from torch import Tensor
from torch.nn.functional import softplus

from xstyle.baselines.finetuning import CRITIC_RATE, Finetuning, Naturalness, Pair
from xstyle.baselines.pretrained import Forced, GPT2Backbone, Ids, PretrainedGenerator
from xstyle.corpus.examples import START
from xstyle.settings import Settings
from xstyle.training.method import Learner, Losses, Phase, Step
from xstyle.training.training_set import TrainingSet

_CYCLE_STAGE = {"self": 1.0, "style": 1.0, "cycle": 2.0}  # the authors' weights
_REWARD_STAGE = {"self": 1.0, "style": 2.0, "naturalness": 0.5, "similarity": 20.0, "fluency": 2.0}
_LATER_CLASSIFIER_RATE = 3e-4  # its batches are small now


class Schedule(NamedTuple):
    warm_steps: int
    language_steps: int  # of the GPT-2 that scores fluency
    cycle_steps: int  # stage 1
    reward_steps: int  # stage 2
    warm_rate: float = 1e-3
    rate: float = 1.5e-4
    noise: float = 0.9  # the share of the batches that are reconstructed from rough rewrites


SCHEDULES = {
    "smoke": Schedule(4, 2, 2, 2),
    "planted": Schedule(150, 20, 20, 20),
    "laptop": Schedule(500, 80, 200, 20),
    "full": Schedule(4000, 1000, 600, 300, warm_rate=5e-4, rate=5e-5),
    # The authors stop by dev scores, and tune every weight at a tenth of this rate.
    "paper": Schedule(1000, 10000, 10000, 5000, warm_rate=1e-4, rate=1e-4, noise=0),
}


class DIRRGenerator(PretrainedGenerator):
    backbone_class = GPT2Backbone


class DIRR(Finetuning):
    """Greedy transfers, judged through their distributions by critics and as text by rewards."""

    generator_class = DIRRGenerator
    warm_phases = 2

    def __init__(
        self, generator: DIRRGenerator, training_set: TrainingSet, settings: Settings
    ) -> None:
        super().__init__(generator, training_set, settings)
        self.schedule = settings.rival.choose(SCHEDULES)
        self.naturalness = Naturalness(len(generator.table)).to(generator.device)
        self.language_model = deepcopy(generator.backbone())
        self.learners["naturalness"] = Learner(self.naturalness, settings)
        self.learners["language model"] = Learner(self.language_model, settings)

    def phases(self) -> list[Phase]:
        schedule = self.schedule
        return [
            self.classifier_phase(),
            # No dev check: a checkpoint from here would not be DIRR.
            Phase("warm start", schedule.warm_steps, self.warm_step, trains_generator=False),
            Phase("language model", schedule.language_steps, self.language_step, False),
            Phase("cycle", schedule.cycle_steps, self.cycle_step),
            Phase("rewards", schedule.reward_steps, self.reward_step),
        ]

    def warm_step(self, step: Step) -> Losses:
        loss = self.reconstruction(step.rng)
        self.learners["generator"].descend(loss, self.schedule.warm_rate, step)
        return {"self": loss.item()}

    def language_step(self, step: Step) -> Losses:
        """Train the GPT-2 that judges fluency. It starts from what the generator has learnt."""
        if not step.progress:
            self.language_model.load_state_dict(self.generator.backbone().state_dict())
        loss = self.predicted([pair.answer for pair in self.real(step.rng)]).nll
        self.learners["language model"].descend(loss, self.schedule.warm_rate, step)
        return {"language model": loss.item()}

    def cycle_step(self, step: Step) -> Losses:
        """Stage 1: L_rec + L_cls + 2 L_cycle. The classifier learns in half of the steps."""
        generator, real = self.generator, self.real(step.rng)
        transfers = self.transferred(real, generator)
        forced = self.follow(transfers)
        posts, soft = [pair.answer for pair in real], forced.soft(generator.table)
        terms = {
            "self": self.reconstruction(step.rng),
            "style": softplus(-self.style_logits(forced, transfers)).mean(),
            "cycle": generator.force(soft, posts, self.styles(real), forced.menu).nll,
        }
        figures = self._descend(terms, _CYCLE_STAGE, step)
        if step.rng.random() < 0.5:
            figures |= self._teach_classifier(real, transfers, forced, step)
        return figures

    def reward_step(self, step: Step) -> Losses:
        """Stage 2: L_rec + 2 L_cls + 0.5 L_nat + 20 L_sim + 2 L_flu. Both critics learn."""
        real = self.real(step.rng)
        transfers = self.transferred(real, self.generator)
        forced = self.follow(transfers)
        terms = {
            "self": self.reconstruction(step.rng),
            "style": softplus(-self.style_logits(forced, transfers)).mean(),
            "naturalness": softplus(-self.naturalness(forced.soft(self.naturalness.table))).mean(),
            "similarity": self.reinforce(self.similarity_rewards(transfers), forced.per_token),
            "fluency": self.reinforce(self.fluency_rewards(transfers), forced.per_token),
        }
        figures = self._descend(terms, _REWARD_STAGE, step)
        figures |= self._teach_classifier(real, transfers, forced, step)
        return figures | self._teach_naturalness(real, forced, step)

    def reconstruction(self, rng: Random) -> Tensor:
        """L_rec. With the aid, most batches are rebuilt from rough rewrites and not as they are."""
        is_noised = rng.random() < self.schedule.noise
        return self.supervised(self.synthetic(rng) if is_noised else self.real(rng))

    def style_logits(self, forced: Forced, transfers: Sequence[Pair]) -> Tensor:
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
        outputs, sources = self.predicted(posts).per_token.view(2, -1)
        return outputs - sources

    def predicted(self, posts: Sequence[Ids]) -> Forced:
        """The language model's run along the posts."""
        generator, menu = self.generator, self.generator.menu(*posts)
        before = generator.embed([[START, *post] for post in posts]).vectors[:, :-1]
        logits = self.language_model(before) @ generator.table[menu].float().T
        return Forced.of(logits, generator.closed(posts), menu)

    def _descend(self, terms: dict[str, Tensor], weights: dict[str, float], step: Step) -> Losses:
        loss = torch.stack([weight * terms[name] for name, weight in weights.items()]).sum()
        self.learners["generator"].descend(loss, self.schedule.rate, step)
        return {name: term.item() for name, term in terms.items()}

    def _teach_classifier(
        self, real: Sequence[Pair], transfers: Sequence[Pair], forced: Forced, step: Step
    ) -> Losses:
        fakes = self.style_logits(_detached(forced), transfers)
        loss = self.classifier_loss(real) + softplus(fakes).mean() / 2
        self.learners["classifier"].descend(loss, _LATER_CLASSIFIER_RATE, step)
        return {"discriminator": loss.item()}

    def _teach_naturalness(self, real: Sequence[Pair], forced: Forced, step: Step) -> Losses:
        critic = self.naturalness
        people = critic(critic.embed(self.generator.closed([pair.answer for pair in real])))
        fakes = critic(_detached(forced).soft(critic.table))
        loss = softplus(-people).mean() + softplus(fakes).mean()
        self.learners["naturalness"].descend(loss, CRITIC_RATE, step)
        return {"naturalness discriminator": loss.item()}


def length_penalty(one: int, other: int) -> float:
    """exp(0.25 (1 - longer / shorter))."""
    return math.exp(0.25 * (1 - max(one, other) / max(1, min(one, other))))


def _detached(forced: Forced) -> Forced:
    return forced._replace(log_shares=forced.log_shares.detach())
