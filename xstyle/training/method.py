"""The dev check that chooses a checkpoint. It shares nothing with the judges that score it.

What the training loop asks of a method: phases of steps, and the parts to checkpoint.

First weights from which a small model learns in minutes. Each kind is one of the `aids.`.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from itertools import pairwise
from random import Random
from typing import TYPE_CHECKING, ClassVar, NamedTuple, Protocol

import numpy as np
import torch
from sacrebleu.metrics import BLEU
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.linear_model import SGDClassifier
from torch import Tensor, nn

from xstyle.corpus.dataset import Dataset
from xstyle.corpus.examples import START, UNKNOWN, Request
from xstyle.errors import TrainingError
from xstyle.layers.transformer import Embedding, MultiHeadAttention
from xstyle.settings import Settings
from xstyle.training.generator import Rewriter, TransformerGenerator
from xstyle.training.profile import Profile
from xstyle.training.training_set import TrainingSet, context_vectors

if TYPE_CHECKING:
    from xstyle.systems.model import Model


_SAMPLE = 30000
MERIT = "dev merit"
Figures = dict[str, float]


class DevCheck(Protocol):
    requests: list[Request]  # the first few are rewritten for the snapshots

    def check(self, model: "Model") -> Figures:
        """Figures on dev, among them `MERIT`, of which more is better."""


class Guide:
    """A linear style classifier and sacreBLEU, applied to a fixed sample of the dev split."""

    def __init__(self, dataset: Dataset, cases: int) -> None:
        chance = Random(0)
        sample = chance.sample(dataset.train, min(_SAMPLE, len(dataset.train)))
        self._vectoriser = TfidfVectorizer(analyzer=_words_and_pairs, sublinear_tf=True)
        self._classifier = SGDClassifier(
            "log_loss", alpha=1e-5, max_iter=10, tol=None, class_weight="balanced", random_state=0
        )
        features = self._vectoriser.fit_transform([post.tokens for post in sample])
        self._classifier.fit(features, [post.style for post in sample])
        every = dataset.cases("dev")
        self._cases = chance.sample(every, min(cases, len(every)))
        self.requests = [case.request for case in self._cases]
        self._tokeniser = dataset.tokeniser

    def check(self, model: "Model") -> Figures:
        """Merit is the geometric mean of style accuracy and content kept.

        Content is BLEU against the source and, where dev has them, against the references.
        """
        cases = self._cases
        outputs = [answer.text for answer in model.rewrite(self.requests)]
        features = self._vectoriser.transform(map(self._tokeniser, outputs))
        hits = self._classifier.predict(features) == [case.target for case in cases]
        figures = {
            "dev accuracy": float(hits.mean()),
            "dev self_bleu": self._bleu(outputs, [case.example.text for case in cases]),
        }
        content = figures["dev self_bleu"]
        if all(case.references for case in cases):
            content = self._bleu(outputs, [case.references[0] for case in cases])
            figures["dev ref_bleu"] = content
        figures[MERIT] = float(np.sqrt(hits.mean() * content / 100))
        return figures

    def _bleu(self, outputs: Sequence[str], references: Sequence[str]) -> float:
        ours, theirs = ([" ".join(self._tokeniser(t)) for t in ts] for ts in (outputs, references))
        return BLEU(tokenize="none", force=True).corpus_score(ours, [theirs]).score


class AdaptationGuide:
    """How well a model restores the dev posts from the original model's rewrites of them.

    A few hundred posts, perhaps all from one platform, could train no style classifier.
    """

    def __init__(self, dataset: Dataset, cases: int, original: "Model") -> None:
        chance = Random(0)
        self._posts = chance.sample(dataset.dev, min(cases, len(dataset.dev)))
        there = [
            Request(post.text, chance.choice([s for s in original.styles if s != post.style]))
            for post in self._posts
        ]
        limit = original.generator.history_posts
        self.requests = []
        for post, answer in zip(self._posts, original.rewrite(there), strict=True):
            history = dataset.histories.of(post.user or "", post.style, limit, before=post.start)
            self.requests.append(Request(answer.text, post.style, tuple(p.text for p in history)))

    def check(self, model: "Model") -> Figures:
        """Merit is the geometric mean of the probability of each token."""
        total = sum(model.log_likelihood(self.requests, [post.text for post in self._posts]))
        return {MERIT: float(np.exp(total / sum(len(post.tokens) + 1 for post in self._posts)))}


def _words_and_pairs(tokens: Sequence[str]) -> list[str]:
    return [*tokens, *map(" ".join, pairwise(["<s>", *tokens, "</s>"]))]


Losses = dict[str, float]
_CLIP = 5.0
_RAMP = 0.03  # share of a phase over which the rate rises


class Step(NamedTuple):
    """One step's own random numbers, and how far through its phase it is (0 to 1)."""

    rng: Random
    progress: float


class Phase(NamedTuple):
    """A stretch of training. The dev split is checked in those that change the generator."""

    name: str
    steps: int
    run: Callable[[Step], Losses]
    trains_generator: bool = True
    may_be_chosen: bool = True  # whether its checkpoints may become the trained model

    def take(self, generator: Rewriter, rng: Random, progress: float) -> Losses:
        """One step, in which torch's random numbers too follow from `rng`."""
        torch.manual_seed(rng.getrandbits(63))
        generator.train()
        return self.run(Step(rng, progress))


class Learner:
    """A network and its optimiser, which leaves alone any `frozen` part."""

    def __init__(
        self, network: nn.Module, settings: Settings, frozen: nn.Module | None = None
    ) -> None:
        self.network, self._decays = network, settings.aids.rate_decay
        fixed = set(frozen.parameters()) if frozen else set()
        trained = (each for each in network.parameters() if each.requires_grad)
        self._parameters = [each for each in trained if each not in fixed]
        betas = settings.train.momentum, 0.98
        self.optimiser = torch.optim.Adam(self._parameters, betas=betas, fused=True)

    def descend(self, loss: Tensor, rate: float, step: Step) -> None:
        """Take one step down `loss`."""
        if self._decays:
            rate *= min(0.1 + step.progress / _RAMP, 1, 0.05 + 2 * (1 - step.progress))
        self.optimiser.param_groups[0]["lr"] = rate
        parameters = self._parameters
        for parameter in parameters:
            parameter.grad = torch.zeros_like(parameter)  # dense, for sparse gradients to add to
        loss.backward(inputs=parameters)
        size = nn.utils.clip_grad_norm_(parameters, _CLIP)
        if not (loss.isfinite() and size.isfinite()):
            raise TrainingError(
                "the loss or its gradient is not a number: lower train.warm_rate and train.rate, "
                "or for a baseline, baseline.rate or rival.rate_factor"
            )
        self.optimiser.step()


class Method(ABC):
    """A way of training a generator."""

    generator_class: ClassVar[type[Rewriter]]
    training_set_class: ClassVar[type[TrainingSet]] = TrainingSet
    warm_phases: ClassVar[int] = 1  # how many phases, from the first, make the warm start
    # Settings that the warm start never reads, so that runs differing in them can share it.
    later_settings: ClassVar[tuple[str, ...]] = ()
    is_adapting = False  # whether it starts from a trained model, which it must then beat

    def __init__(
        self,
        generator: Rewriter,
        training_set: TrainingSet,
        settings: Settings,
        frozen: nn.Module | None = None,
    ) -> None:
        self.training_set, self.settings = training_set, settings
        self.learners = {"generator": Learner(generator, settings, frozen)}

    @classmethod
    def generator_for(cls, profile: Profile) -> type[Rewriter]:
        return cls.generator_class

    @classmethod
    def adaptation(cls) -> "type[Method] | None":
        """Its own way of adapting a trained model, if it has one."""
        return None

    def guide(self, dataset: Dataset, model: "Model") -> DevCheck:
        """What chooses among its checkpoints."""
        return Guide(dataset, self.settings.train.dev_cases)

    @abstractmethod
    def phases(self) -> list[Phase]:
        """The schedule, in order."""


_COUNTED_SHARE = 0.35  # the rest stays random, or words with the same neighbours would be alike
_INPUT_BIAS, _FORGET_BIAS = -1.0, 3.0


@torch.no_grad()
def initialise(generator: TransformerGenerator, posts: TrainingSet, *others: Embedding) -> None:
    """Apply the aids that are on. `others` are the word vectors of the method's other networks."""
    aids = generator.settings.aids
    if aids.count_embeddings:
        vectors = context_vectors(posts.stream, *generator.embedding.words.shape)
        for embedding in (generator.embedding, *others):
            embedding.move_towards(vectors, _COUNTED_SHARE)
        _start_at_frequencies(generator, posts)
    if aids.identity_start:
        for module in generator.modules():
            if isinstance(module, MultiHeadAttention):
                module.start_transparent()
        lstms = [module for module in generator.modules() if isinstance(module, nn.LSTM)]
        for number, lstm in enumerate(lstms):
            _start_as_a_sum(lstm, half=2 * number // len(lstms))


def _start_at_frequencies(generator: TransformerGenerator, posts: TrainingSet) -> None:
    bias = generator.decoder.bias
    uses = 1 + torch.from_numpy(posts.stream).bincount(minlength=len(posts.profile.vocabulary))
    uses[START] = 1
    shares = uses[: len(bias)] / uses.sum()
    shares[UNKNOWN] += uses[len(bias) :].sum() / uses.sum()
    bias.copy_(shares.log())


def _start_as_a_sum(lstm: nn.LSTM, half: int) -> None:
    """Forget little, and add up one half of the inputs' features, so that words stay readable."""
    inputs, recurrent, bias, _ = lstm.parameters()
    size = lstm.hidden_size  # the gates are stacked as input, forget, cell and output
    bias[:size] += _INPUT_BIAS
    bias[size : 2 * size] += _FORGET_BIAS
    inputs[2 * size : 3 * size] = torch.eye(2 * size)[half * size :][:size]
    recurrent.mul_(0.2)
