"""The speed benchmarks. Each times some work of ours beside a rival that does the same work.

At the presets' width of 64, calling an operation costs about as much as its arithmetic, so the
training ratios are higher at the papers' width of 256.
"""

import tempfile
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack
from functools import partial
from itertools import repeat
from pathlib import Path
from random import Random
from statistics import median
from typing import Any, NamedTuple

import torch
from torch import nn

from xstyle.corpus.dataset import Case, Dataset
from xstyle.corpus.examples import END, Request
from xstyle.layers.decoding import SLACK, Memory, TextDecoder
from xstyle.layers.tensors import SoftWords, Texts, length_mask, padded, until_end
from xstyle.layers.transformer import MultiHeadAttention
from xstyle.metrics.evaluator import Evaluator
from xstyle.metrics.personalisation import CANDIDATES, Trial
from xstyle.plus.history import Ids
from xstyle.plus.persona import BartRewriter
from xstyle.presets import UNAIDED
from xstyle.settings import Settings
from xstyle.systems.model import Model, build
from xstyle.terminal import say
from xstyle.training.backbone import LoRALinear
from xstyle.training.generator import Item, TransformerGenerator
from xstyle.training.loop import take_step
from xstyle.training.method import Phase, Step
from xstyle.training.profile import evenly_spaced

_ROUNDS, _FEWEST_ROUNDS, _ENOUGH_SECONDS = 7, 3, 4.0

# Given posts and a number of steps, the subwords that it writes for each.
Rival = Callable[[Sequence[Ids], int], list[list[int]]]

_BATCH, _POSTS, _SINGLE_POSTS = 64, 1000, 8
GENERATE = "transformers' generate, float32"

_STEPS = 3  # batches in a round of timing
_SQUARE = 1024  # the side of the matrices that find the peak
_PASSES = 3  # a backward pass multiplies twice as much as the forward one

_ACCURACY, _SELF_BLEU, _TARGET = 0.85, 55, 10
# The preset's schedule aims at the best model, and this one at the soonest to reach the goal.
_AIDED_SCHEDULE = {
    "model.beam": 1,
    "mssrnet.teacher_steps": 120,
    "train.warm_steps": 70,
    "train.critic_steps": 5,
    "train.generator_updates": 1,
    "train.rate": 2e-3,
}
# Without aids, teacher and decoder start from nothing, and the rates never decay.
_UNAIDED_SCHEDULE = {
    "mssrnet.teacher_steps": 600,
    "train.warm_steps": 1200,
    "train.warm_rate": 2e-3,
    "train.rate": 5e-4,
}
# The unaided schedule is not tuned, and may pass the goal between two checks. So it counts as
# having got there at this share of the goal: a near miss must not become a large lower bound.
_NEAR = 0.9
_SAMPLE = 400  # dev cases in a first check
_FIRST_CHECK, _CHECK_GROWTH = 5.0, 1.12  # seconds; then whenever the time has grown by this factor


class Ratio(NamedTuple):
    """One line of the table. It has a target if it is the benchmark's own figure."""

    work: str
    against: str
    ours: float | None  # None if it never finished
    theirs: float
    unit: str
    ratio: float | None  # more is better
    target: float | None = None
    is_lower_bound: bool = False
    note: str = ""

    @classmethod
    def of_times(
        cls, work: str, against: str, ours: float, theirs: float, target: float | None = None
    ) -> "Ratio":
        return cls(work, against, 1000 * ours, 1000 * theirs, "ms", theirs / ours, target)


def _side_by_side(*works: Callable[[], object], fewest: int = _FEWEST_ROUNDS) -> list[float]:
    """Each work's median CPU seconds. They take turns, so that other load slows all alike."""
    times: list[list[float]] = [[] for _ in works]
    started = time.process_time()
    for done in range(_ROUNDS):
        if done >= fewest and time.process_time() - started > _ENOUGH_SECONDS:
            break
        for work, taken in zip(works, times, strict=True):
            taken.append(_seconds(work))
    return [median(taken) for taken in times]


@torch.no_grad()
def plain_backbone(rewriter: BartRewriter) -> Any:
    """transformers' own BART in float32, with the trained changes added to its weights."""
    weights = {
        name.replace(".fixed.", ".").replace(".learnt.", "."): value.float()
        for name, value in rewriter.backbone.state_dict().items()
        if not name.endswith((".up", ".down"))
    }
    for name, module in rewriter.backbone.named_modules():
        if isinstance(module, LoRALinear):
            weights[f"{name}.weight"] = weights[f"{name}.weight"] + module.up @ module.down
    config = rewriter.backbone.config
    network: nn.Module = type(rewriter.backbone)(type(config).from_dict(config.to_dict()))
    network.load_state_dict(weights | {"final_logits_bias": rewriter.backbone.final_logits_bias})
    return network.eval()


def transformers_rival(rewriter: BartRewriter) -> Rival:
    """Greedy `generate` with its cache. With no end mark to look for, it filters no scores."""
    from transformers import GenerationConfig

    network = plain_backbone(rewriter)
    network.generation_config = GenerationConfig(
        decoder_start_token_id=network.config.decoder_start_token_id,
        pad_token_id=network.config.pad_token_id,
    )

    @torch.inference_mode()
    def write(posts: Sequence[Ids], steps: int) -> list[list[int]]:
        ids, mask = padded(posts, rewriter.device), length_mask(posts, rewriter.device)
        written = network.generate(ids, attention_mask=mask, max_new_tokens=steps)
        return list(written[:, 1:].tolist())

    return write


def ctranslate2_rival(rewriter: BartRewriter) -> Rival:
    """A float32 `Translator` with a beam of one."""
    import ctranslate2

    with tempfile.TemporaryDirectory() as folder:
        for part in (plain_backbone(rewriter), rewriter.subwords):
            part.save_pretrained(folder)
        converted = str(Path(folder, "converted"))
        ctranslate2.converters.TransformersConverter(folder).convert(converted)
        translator = ctranslate2.Translator(converted, compute_type="float32", intra_threads=1)

    def write(posts: Sequence[Ids], steps: int) -> list[list[int]]:
        results = translator.translate_batch(
            [rewriter.subwords.convert_ids_to_tokens(list(post)) for post in posts],
            beam_size=1,
            min_decoding_length=steps,
            max_decoding_length=steps,
        )
        return [rewriter.subwords.convert_tokens_to_ids(result.hypotheses[0]) for result in results]

    return write


def batches(rewriter: BartRewriter, cases: Sequence[Case], rival: Rival) -> list[Ratio]:
    """Rewrite many posts, unguarded, in the same length-sorted batches. It is timed only once."""
    requests = sorted(_requests(cases, _POSTS), key=lambda each: rewriter.length(each.text))
    groups = [requests[first : first + _BATCH] for first in range(0, len(requests), _BATCH)]
    ours, theirs = _against(rewriter, groups, [rival], rounds=1)
    return [Ratio.of_times(f"{len(requests):,} posts", GENERATE, ours, theirs, target=2)]


def latency(rewriter: BartRewriter, cases: Sequence[Case], rivals: dict[str, Rival]) -> list[Ratio]:
    """Rewrite a few posts one by one, unguarded."""
    groups = [[request] for request in _requests(cases, _SINGLE_POSTS)]
    for group in groups:
        rewriter.rewrite(group, shorten=False)  # it keeps what it has read of a history
    ours, *others = (
        taken / len(groups) for taken in _against(rewriter, groups, [*rivals.values()])
    )
    work = "One post, history already read"
    return [
        Ratio.of_times(work, name, ours, theirs, target=3 if name == GENERATE else None)
        for name, theirs in zip(rivals, others, strict=True)
    ]


def uma(model: Model, trials: Sequence[Trial]) -> list[Ratio]:
    """Rewrite each trial's post under its ten histories. The rival makes one call a history."""
    by_trial = [[model.item(request) for request in trial.requests] for trial in trials]
    passes = [list(items) for items in zip(*by_trial, strict=True)]
    together, generate = [item for items in by_trial for item in items], model.on_tokens.generate
    seconds = _side_by_side(lambda: generate(together), lambda: [*map(generate, passes)])
    ours, theirs = (taken / len(trials) for taken in seconds)
    work = f"UMA over {CANDIDATES} histories"
    return [Ratio.of_times(work, "ten separate passes", ours, theirs, target=3)]


def adversarial_step(dataset: Dataset, settings: Settings) -> Ratio:
    """MSSRNet's adversarial step without aids: forward, backward and update.

    The rival has the same layers, but pads batches of any lengths, and runs the decoder over the
    whole prefix at each step.
    """
    methods: list[Any] = [build("mssrnet", dataset, settings.updated(UNAIDED))[1] for _ in range(2)]
    plain = methods[1]
    plain.generator.decoder.soft_decode = partial(soft_without_cache, plain.generator.decoder)
    plain.training_set.draw_bucket = plain.training_set.draw

    def steps(method: Any) -> Callable[[], object]:
        return lambda: [method.adversarial_step(Step(Random(n), 0.0)) for n in range(_STEPS)]

    ours, theirs = (taken / _STEPS for taken in _side_by_side(*map(steps, methods)))
    work = f"One adversarial step, width {settings.model.width}"
    return Ratio.of_times(work, "padded batches, no cache", ours, theirs, target=3)


def soft_without_cache(decoder: TextDecoder, memory: Memory, source: Texts) -> Texts:
    """`soft_decode` as with `nn.TransformerDecoder`: no cached keys or values, and no pointer."""
    state, stack = decoder.init_state(memory, source, 1), decoder.decoder
    bias = decoder.bias.index_fill(0, torch.arange(END), -torch.inf)  # no padding or start mark
    inputs, choices = [state.start], []

    def soft(written: torch.Tensor) -> SoftWords:
        return SoftWords(written, written[..., :0], source.words)

    for step in range(1, source.mask.shape[1] + SLACK + 1):
        states = stack(torch.cat(inputs, dim=1), stack.init_caches(memory.post, memory.history))
        choices.append(nn.functional.linear(states[:, -1:], state.table, bias).softmax(dim=-1))
        inputs.append(decoder.embedding.with_positions(soft(choices[-1]), step))
    words = soft(torch.cat(choices, dim=1))
    return Texts(words, until_end(words))


def teacher_forcing(system: str, dataset: Dataset, settings: Settings) -> Ratio:
    """The useful FLOPs a second in steps of reconstruction, from tokens to updated weights.

    The peak is the faster of torch and NumPy at multiplying two large float32 matrices.
    """
    model, method = build(system, dataset, settings.updated({"aids.count_embeddings": False}))
    generator, data, rng = model.generator, method.training_set, Random(0)
    assert isinstance(generator, TransformerGenerator)
    draws = (data.draw_bucket(settings.train.batch, rng) for _ in range(_STEPS))
    batches = [list(map(data.in_own_style, posts)) for posts in draws]
    useful = _PASSES * sum(forward_flops(generator, items) for items in batches)

    def train() -> None:
        for items in batches:
            loss = -generator.log_likelihood(items, [item.source for item in items]).mean()
            method.optimiser.zero_grad()
            loss.backward()
            method.optimiser.step(settings.train.rate, 0.5)

    square = torch.randn(_SQUARE, _SQUARE)
    array = square.numpy()
    seconds, *products = _side_by_side(train, lambda: square @ square, lambda: array @ array)
    ours, peak = useful / seconds / 1e9, 2 * _SQUARE**3 / min(products) / 1e9
    work = f"Teacher-forced training, width {settings.model.width}"
    return Ratio(work, "matrix multiply peak", ours, peak, "GFLOP/s", ours / peak, target=0.4)


def tuning(dataset: Dataset, settings: Settings) -> Ratio:
    """Steps of `persona+`, against the usual way to tune its backbone: every weight in float32,
    one padded batch, and the whole vocabulary. Only our side also reads the histories."""
    method: Any = build("persona+", dataset, settings)[1]
    rewriter, rng = method.generator.train(), Random(0)
    pairs = [method.examples.draw(rng) for _ in range(settings.train.batch)]
    sources = [rewriter.ids(pair.request.text) for pair in pairs]
    targets = [rewriter.ids(pair.target) for pair in pairs]
    plain = plain_backbone(rewriter)
    optimiser = torch.optim.AdamW(plain.parameters(), lr=1e-5)

    def ours() -> None:
        method.optimiser.zero_grad()
        method.loss(pairs).backward()
        method.optimiser.step(1e-5, 0.5)

    def theirs() -> None:
        device = rewriter.device
        labels = padded(targets, device).masked_fill(~length_mask(targets, device), -100)
        plain(padded(sources, device), length_mask(sources, device), labels=labels).loss.backward()
        optimiser.step()
        optimiser.zero_grad()

    tokens = sum(map(len, sources + targets))
    own, usual = (tokens / taken for taken in _side_by_side(ours, theirs))
    against = "the plain float32 loop, padded"
    return Ratio("Training persona+", against, own, usual, "tokens/s", own / usual, target=2)


@torch.no_grad()
def forward_flops(generator: TransformerGenerator, items: Sequence[Item]) -> int:
    """The matrix products that reconstruction needs. Each post goes alone, so none is padding."""
    conditions, products = [generator.condition([item]) for item in items], []

    def count(module: nn.Module, inputs: Any, output: Any) -> None:
        if isinstance(module, nn.Linear):
            products.append(output.numel() * module.in_features)
        elif isinstance(module, TextDecoder):  # the scores of words and of source tokens
            products.append(output.numel() * inputs[0].shape[-1])
        elif isinstance(module, MultiHeadAttention):  # the scores, and then the mixing
            products.append(2 * output.numel() * inputs[1].keys.shape[2])
        elif isinstance(module, nn.LSTM):
            products.append(4 * output[0].numel() * (module.input_size + module.hidden_size))

    with ExitStack() as hooks:
        for module in generator.modules():
            hooks.enter_context(module.register_forward_hook(count))
        for post in {post for item in items for post in item.history}:
            generator.condition([items[0]._replace(history=(post,))])
        for item, condition in zip(items, conditions, strict=True):
            ids = generator.ids([item.source])
            memory = generator.encode(Texts.of(ids), condition)
            generator.decoder.log_likelihood(memory, Texts.of(ids), ids)
    return 2 * sum(products)


class DevScores(NamedTuple):
    """A model's dev scores, after so many CPU seconds of training."""

    seconds: float
    accuracy: float
    self_bleu: float

    @property
    def share(self) -> float:
        """Of the goal: 1 or more once both its parts are met."""
        return min(self.accuracy / _ACCURACY, self.self_bleu / _SELF_BLEU)

    def __str__(self) -> str:
        scores = f"accuracy {self.accuracy:.3f} at self-BLEU {self.self_bleu:.1f}"
        return f"{scores} after {self.seconds:.0f} s"


def time_to_goal(dataset: Dataset, settings: Settings, patience: float) -> Ratio:
    """The CPU time that MSSRNet takes to reach fixed dev scores, with our aids and without.

    Each side has one seed, decodes greedily, and may train for `patience` CPU seconds. It is scored
    on a sample of dev whenever its time has grown by 12%, and on all of dev near the goal.
    """
    evaluator, cases = Evaluator(dataset, settings.eval), dataset.cases("dev")
    sample = Random(0).sample(cases, min(_SAMPLE, len(cases)))

    def evaluate(model: Model, seconds: float) -> DevScores:
        scores = DevScores(seconds, *_scores(evaluator, sample, model))
        if scores.share >= 0.99:
            scores = DevScores(seconds, *_scores(evaluator, cases, model))
        say(f"  {scores}")
        return scores

    aided = settings.updated(_AIDED_SCHEDULE)
    ours = train_until(evaluate, dataset, aided, patience, enough=1)
    theirs = train_until(
        evaluate, dataset, aided.updated(UNAIDED | _UNAIDED_SCHEDULE), patience, enough=_NEAR
    )
    return goal_ratio(ours, theirs, patience)


def goal_ratio(ours: DevScores, theirs: DevScores, patience: float) -> Ratio:
    own_time = ours.seconds if ours.share >= 1 else None
    their_time = theirs.seconds if theirs.share >= _NEAR else patience
    return Ratio(
        f"Time to accuracy {_ACCURACY} at self-BLEU {_SELF_BLEU}",
        "the same model without aids",
        own_time,
        their_time,
        "s",
        own_time and their_time / own_time,
        _TARGET,
        is_lower_bound=theirs.share < _NEAR,
        note=f"Counted: with aids, {ours}; without, {theirs}.",
    )


def train_until(
    evaluate: Callable[[Model, float], DevScores],
    dataset: Dataset,
    settings: Settings,
    patience: float,
    enough: float,
) -> DevScores:
    """The first dev scores that reach `enough` of the goal, or else the nearest.

    Building the model counts as training. Evaluating does not, and does not affect it.
    """
    torch.manual_seed(0)
    started, due, seen = time.process_time(), _FIRST_CHECK, []
    model, method = build("mssrnet", dataset, settings)
    for number, (phase, progress) in enumerate(_schedule(method.phases())):
        take_step(phase, model.generator, Random(number), progress)
        seconds = time.process_time() - started
        if seconds >= patience or (seconds >= due and phase.validates):
            model.generator.eval()
            seen.append(evaluate(model, seconds))
            if seconds >= patience or seen[-1].share >= enough:
                break
            started, due = time.process_time() - seconds, seconds * _CHECK_GROWTH
    return max(seen, key=lambda scores: scores.share)


def _seconds(work: Callable[[], object]) -> float:
    """Repeat what is too brief for the clock, which on Windows ticks every 16 ms."""
    started, repeats = time.process_time(), 0
    while (taken := time.process_time() - started) < 0.05:
        work()
        repeats += 1
    return taken / max(repeats, 1)


def _against(
    rewriter: BartRewriter, groups: list[list[Request]], rivals: Sequence[Rival], rounds: int = 3
) -> list[float]:
    """The rivals run the tuned backbone without the history, so they would write something else.

    Each therefore takes as many steps as our longest rewrite in the group has subwords.
    """
    steps: list[int] = []

    def ours() -> None:
        answers = (rewriter.rewrite(group, shorten=False) for group in groups)
        steps[:] = [max(rewriter.length(each.text) for each in some) for some in answers]

    posts = [[rewriter.ids(request.text) for request in group] for group in groups]
    theirs = (lambda write=write: [*map(write, posts, steps)] for write in rivals)
    return _side_by_side(ours, *theirs, fewest=rounds)


def _requests(cases: Sequence[Case], count: int) -> list[Request]:
    return [case.request for case in evenly_spaced(cases, count)]


def _schedule(phases: Sequence[Phase]) -> Iterator[tuple[Phase, float]]:
    """Each step's phase and progress. The last phase carries on for ever, at its full rate."""
    for phase in phases[:-1]:
        yield from ((phase, number / phase.steps) for number in range(phase.steps))
    yield from repeat((phases[-1], 0.5))


def _scores(evaluator: Evaluator, cases: Sequence[Case], model: Model) -> list[float]:
    outputs = [answer.text for answer in model.rewrite([case.request for case in cases])]
    measures = evaluator.measures(outputs, cases, ["accuracy", "self_bleu"])
    return [measures["accuracy"].value, measures["self_bleu"].value]
