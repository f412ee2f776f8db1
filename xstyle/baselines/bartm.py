"""BARTM (Lai, Toral and Nissim 2021): BART learns from synthetic pairs, then from its own."""

from collections.abc import Sequence
from copy import deepcopy
from typing import NamedTuple

import torch
from sacrebleu.metrics import BLEU
from torch import Tensor

from xstyle.baselines.finetuning import Finetuning, Pair
from xstyle.baselines.pretrained import BartBackbone, Ids, PretrainedGenerator
from xstyle.corpus.examples import END
from xstyle.settings import Settings
from xstyle.training.method import Learner, Losses, Phase, Step
from xstyle.training.training_set import TrainingSet

_BLEU = BLEU(tokenize="none", effective_order=True)

_LEAST_CONFIDENCE, _LEAST_SIMILARITY = 0.95, 0.8  # of a pair that stage 3 keeps


class Schedule(NamedTuple):
    pair_steps: int  # stage 1
    back_steps: int  # stage 2
    final_steps: int  # stage 3
    warm_rate: float = 1e-3
    rate: float = 5e-5


SCHEDULES = {
    "smoke": Schedule(4, 2, 2),
    "planted": Schedule(150, 20, 20),
    "laptop": Schedule(700, 60, 80),
    "full": Schedule(4000, 400, 600, warm_rate=5e-4),
    # The authors stop by dev scores, and tune every weight at a tenth of this rate.
    "paper": Schedule(10000, 3000, 10000, warm_rate=1e-4, rate=1e-4),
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
        self.schedule = settings.rival.choose(SCHEDULES)
        self.annotator = deepcopy(generator)  # writes stage 3's pairs
        self.learners["annotator"] = Learner(self.annotator, settings)  # only to be checkpointed

    def phases(self) -> list[Phase]:
        schedule = self.schedule
        return [
            self.classifier_phase(),
            # No dev check: a checkpoint from here would have met no reward.
            Phase("warm start", schedule.pair_steps, self.pair_step, trains_generator=False),
            Phase("back-translation", schedule.back_steps, self.back_step),
            Phase("own pairs", schedule.final_steps, self.final_step),
        ]

    def pair_step(self, step: Step) -> Losses:
        """Stage 1: synthetic pairs that the classifier is sure of."""
        loss = self.supervised(self.synthetic(step.rng))
        self.learners["generator"].descend(loss, self.schedule.warm_rate, step)
        return {"self": loss.item()}

    def back_step(self, step: Step) -> Losses:
        """Stage 2: A samples y from x and is rewarded for its style. B learns y to x."""
        there = self.transferred(self.real(step.rng), self.generator, sample=True)
        rewards = self.style_rewards(there)
        loss, figures = self.rewarded([pair.reversed() for pair in there])
        loss = loss + self.reinforce(rewards, self.follow(there).per_token)
        self.learners["generator"].descend(loss, self.schedule.rate, step)
        return {**figures, "style reward": rewards.mean().item()}

    def final_step(self, step: Step) -> Losses:
        """Stage 3: the best of stage 2's transfers, learnt in both directions."""
        if not step.progress:
            self.annotator.load_state_dict(self.generator.state_dict())
        pairs = self.select(self.transferred(self.real(step.rng), self.annotator))
        if not pairs:
            return {"pairs kept": 0.0}
        loss, figures = self.rewarded([*pairs, *(pair.reversed() for pair in pairs)])
        self.learners["generator"].descend(loss, self.schedule.rate, step)
        return {**figures, "pairs kept": len(pairs) / self.batch}

    def select(self, pairs: Sequence[Pair]) -> list[Pair]:
        """The pairs that change the style and keep the content."""
        pairs = self.confident(pairs, _LEAST_CONFIDENCE)
        alike = zip(pairs, self.similarities(pairs), strict=True)
        return [pair for pair, similarity in alike if similarity > _LEAST_SIMILARITY]

    def rewarded(self, pairs: Sequence[Pair]) -> tuple[Tensor, Losses]:
        """The answers' NLL, plus rewards for the style and BLEU of a sample drawn along them."""
        forced = self.follow(pairs)
        places = torch.distributions.Categorical(logits=forced.log_shares.detach()).sample()
        drawn = forced.log_shares.gather(2, places[..., None])[..., 0] * forced.is_real
        rows = zip(forced.menu[places].tolist(), pairs, strict=True)
        samples = [[s for s in row[: len(pair.answer)] if s > END] for row, pair in rows]
        both = list(zip(samples, pairs, strict=True))
        bleus = drawn.new_tensor([sentence_bleu(sample, pair.answer) for sample, pair in both])
        styles = self.style_rewards([pair._replace(answer=sample) for sample, pair in both])
        penalty = self.reinforce(styles + bleus, forced._replace(log_chosen=drawn).per_token)
        figures = {"cycle": forced.nll.item(), "BLEU reward": bleus.mean().item()}
        return forced.nll + penalty, figures

    def style_rewards(self, pairs: Sequence[Pair]) -> Tensor:
        """p(target style) - p(source style) of each answer: (B,)."""
        asked = [(pair.style, pair.source_style) for pair in pairs]
        target, source = self.beliefs([pair.answer for pair in pairs], asked).unbind(dim=1)
        return target - source


def sentence_bleu(output: Ids, reference: Ids) -> float:
    """Over subwords, from 0 to 1."""
    ours, theirs = (" ".join(map(str, ids)) for ids in (output, reference))
    return _BLEU.sentence_score(ours, [theirs]).score / 100
