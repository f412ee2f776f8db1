"""What the training loop asks of a method: its phases, its optimisers and its validation."""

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
from torch import nn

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

Losses = dict[str, float]  # by the name of the curve that shows each
Scores = dict[str, float]
DEV_SCORE = "dev merit"  # the curve whose highest point chooses the checkpoint
DIVERGED = (
    "the loss or its gradient is not a number: lower train.warm_rate and train.rate, "
    "or for a baseline, baseline.rate or rival.rate_factor"
)
_MAX_GRADIENT_NORM = 5.0
_WARM_UP = 0.03  # the share of a phase over which the learning rate rises
_CLASSIFIER_POSTS = 30000
_COUNTED_SHARE = 0.35  # the rest stays random, or words with the same neighbours would be alike
_INPUT_BIAS, _FORGET_BIAS = -1.0, 3.0


class Step(NamedTuple):
    """What the loop gives each step. Drawing only from `rng` and torch makes a run resumable."""

    rng: Random
    progress: float  # through the phase, from 0 to 1


class Phase(NamedTuple):
    """A stage of training, in which the loop calls `run` a number of times."""

    name: str
    steps: int
    run: Callable[[Step], Losses]  # one step: draw a batch, and update a network
    validates: bool = True  # whether the loop scores the generator on dev during this phase
    may_be_chosen: bool = True  # whether a checkpoint from this phase may become the model


class Optimiser:
    """Adam, with gradient clipping and a learning-rate schedule. It is used as torch's are:

        optimiser.zero_grad()
        loss.backward()
        optimiser.step(learning_rate, step.progress)

    It updates the parameters of `network`, except those of a `frozen` part.
    """

    def __init__(
        self, network: nn.Module, settings: Settings, frozen: nn.Module | None = None
    ) -> None:
        self.network, self._has_schedule = network, settings.aids.rate_decay
        fixed = set(frozen.parameters()) if frozen else set()
        self._parameters = [p for p in network.parameters() if p.requires_grad and p not in fixed]
        betas = settings.train.momentum, 0.98
        self.adam = torch.optim.Adam(self._parameters, betas=betas, fused=True)

    def zero_grad(self) -> None:
        for parameter in self._parameters:
            # Adam needs dense gradients. An embedding's sparse one is added to this.
            parameter.grad = torch.zeros_like(parameter)

    def step(self, learning_rate: float, progress: float) -> None:
        """With `aids.rate_decay`, the rate rises to `learning_rate`, and falls from mid-phase."""
        if self._has_schedule:
            learning_rate *= min(0.1 + progress / _WARM_UP, 1, 0.05 + 2 * (1 - progress))
        self.adam.param_groups[0]["lr"] = learning_rate
        if not nn.utils.clip_grad_norm_(self._parameters, _MAX_GRADIENT_NORM).isfinite():
            raise TrainingError(DIVERGED)
        self.adam.step()


class Method(ABC):
    """A way of training a generator.

    A new method is one file with a subclass of this, and one row in `systems/table.py`. The
    subclass names its network in `generator_class` (see `training/generator.py`), and lists its
    steps in `phases`. A step draws posts from `self.training_set`, computes a loss with
    `self.generator`, updates it with `self.optimiser`, and returns the losses to be plotted.

    Sizes, step counts and rates are in `self.settings`, from the preset of the row's `family`.
    A further network, such as a discriminator, is made in `__init__` and given to `add_optimiser`.
    The loop does the rest: validation, checkpoints, resuming and curves.
    """

    generator_class: ClassVar[type[Rewriter]]
    training_set_class: ClassVar[type[TrainingSet]] = TrainingSet
    # The first so many phases are the warm start. It is cached, and shared by experiments that
    # differ only in settings whose names start with one of `later_settings`.
    warm_phases: ClassVar[int] = 1
    later_settings: ClassVar[tuple[str, ...]] = ()
    is_adapting = False  # whether it starts from a trained model, which it must then beat on dev

    def __init__(
        self,
        generator: Rewriter,
        training_set: TrainingSet,
        settings: Settings,
        frozen: nn.Module | None = None,
    ) -> None:
        """`self.optimiser` leaves alone any `frozen` part of the generator."""
        self.generator, self.training_set, self.settings = generator, training_set, settings
        self.optimiser = Optimiser(generator, settings, frozen)
        self.optimisers = {"generator": self.optimiser}

    @abstractmethod
    def phases(self) -> list[Phase]:
        """The schedule, in order."""

    def add_optimiser(self, name: str, network: nn.Module) -> Optimiser:
        """An optimiser for a further network. Checkpoints hold both, and the model neither."""
        self.optimisers[name] = Optimiser(network, self.settings)
        return self.optimisers[name]

    def validator(self, dataset: Dataset, model: "Model") -> "Validator":
        """What chooses among its checkpoints."""
        return StyleValidator(dataset, self.settings.train.dev_cases)

    @classmethod
    def generator_for(cls, profile: Profile) -> type[Rewriter]:
        """Override this where the network depends on the corpus, such as on its language."""
        return cls.generator_class

    @classmethod
    def adaptation(cls) -> "type[Method] | None":
        """Its own way of adapting a trained model, if it has one."""
        return None


class Validator(Protocol):
    """Scores a model on the dev split. It shares nothing with the judges that score the test."""

    requests: list[Request]  # the first few are rewritten for the snapshots

    def check(self, model: "Model") -> Scores:
        """Scores by the name of their curve, among them `DEV_SCORE`, of which more is better."""


class StyleValidator:
    """A linear style classifier and sacreBLEU, applied to a fixed sample of the dev split."""

    def __init__(self, dataset: Dataset, cases: int) -> None:
        rng = Random(0)
        sample = rng.sample(dataset.train, min(_CLASSIFIER_POSTS, len(dataset.train)))
        self._vectoriser = TfidfVectorizer(analyzer=_unigrams_and_bigrams, sublinear_tf=True)
        self._classifier = SGDClassifier(
            "log_loss", alpha=1e-5, max_iter=10, tol=None, class_weight="balanced", random_state=0
        )
        features = self._vectoriser.fit_transform([post.tokens for post in sample])
        self._classifier.fit(features, [post.style for post in sample])
        every = dataset.cases("dev")
        self._cases = rng.sample(every, min(cases, len(every)))
        self.requests = [case.request for case in self._cases]
        self._tokeniser = dataset.tokeniser

    def check(self, model: "Model") -> Scores:
        """The dev score is the geometric mean of style accuracy and BLEU.

        BLEU is against the references if every case has one, and otherwise against the source.
        """
        cases = self._cases
        outputs = [answer.text for answer in model.rewrite(self.requests)]
        features = self._vectoriser.transform(map(self._tokeniser, outputs))
        hits = self._classifier.predict(features) == [case.target for case in cases]
        bleu = self._bleu(outputs, [case.example.text for case in cases])
        scores = {"dev accuracy": float(hits.mean()), "dev self_bleu": bleu}
        if all(case.references for case in cases):
            bleu = self._bleu(outputs, [case.references[0] for case in cases])
            scores["dev ref_bleu"] = bleu
        return scores | {DEV_SCORE: float(np.sqrt(hits.mean() * bleu / 100))}

    def _bleu(self, outputs: Sequence[str], references: Sequence[str]) -> float:
        ours, theirs = ([" ".join(self._tokeniser(t)) for t in ts] for ts in (outputs, references))
        return BLEU(tokenize="none", force=True).corpus_score(ours, [theirs]).score


def _unigrams_and_bigrams(tokens: Sequence[str]) -> list[str]:
    return [*tokens, *map(" ".join, pairwise(["<s>", *tokens, "</s>"]))]


@torch.no_grad()
def initialise(generator: TransformerGenerator, posts: TrainingSet, *others: Embedding) -> None:
    """Set initial weights from which a small model learns in minutes, if those aids are on.

    `others` are the embeddings of the method's other networks.
    """
    aids = generator.settings.aids
    if aids.count_embeddings:
        vectors = context_vectors(posts.stream, *generator.embedding.words.shape)
        for embedding in (generator.embedding, *others):
            embedding.init_towards(vectors, _COUNTED_SHARE)
        _init_output_bias(generator, posts)
    if aids.identity_start:
        for module in generator.modules():
            if isinstance(module, MultiHeadAttention):
                module.init_identity()
        lstms = [module for module in generator.modules() if isinstance(module, nn.LSTM)]
        for number, lstm in enumerate(lstms):
            _init_as_sum(lstm, half=2 * number // len(lstms))


def _init_output_bias(generator: TransformerGenerator, posts: TrainingSet) -> None:
    """Each word starts with the probability that it has in the corpus."""
    bias = generator.decoder.bias
    counts = 1 + torch.from_numpy(posts.stream).bincount(minlength=len(posts.profile.vocabulary))
    counts[START] = 1
    shares = counts[: len(bias)] / counts.sum()
    shares[UNKNOWN] += counts[len(bias) :].sum() / counts.sum()
    bias.copy_(shares.log())


def _init_as_sum(lstm: nn.LSTM, half: int) -> None:
    """The LSTM starts by summing one half of its inputs' features, and forgetting little."""
    inputs, recurrent, bias, _ = lstm.parameters()
    size = lstm.hidden_size  # the gates are stacked as input, forget, cell and output
    bias[:size] += _INPUT_BIAS
    bias[size : 2 * size] += _FORGET_BIAS
    inputs[2 * size : 3 * size] = torch.eye(2 * size)[half * size :][:size]
    recurrent.mul_(0.2)
