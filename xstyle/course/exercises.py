"""The notebooks' exercises: each check says at once whether an answer is right, and if not, why.

An exercise in code is a `Task` in `TASKS`, under the name of the student's function. The replies to
the multiple-choice questions are in questions.toml.
"""

import copy
import math
import tomllib
from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from functools import cache
from importlib.resources import files
from itertools import chain, pairwise
from pathlib import Path
from typing import Any, Literal, NamedTuple

import numpy as np
import torch
from sacrebleu.metrics import BLEU
from scipy import stats
from torch import Tensor
from torch.nn import functional

from xstyle.analysis.linguistics import holm
from xstyle.course import display
from xstyle.errors import InputError, unknown_name
from xstyle.layers.transformer import Sequences
from xstyle.metrics.personalisation import rank_credit
from xstyle.papers.mssrnet import AttentionPooling
from xstyle.papers.persona import PersonaGenerator, RoutingGate
from xstyle.runs.run import CHECKED, Run
from xstyle.systems.table import method_class, name_of
from xstyle.training.backbone import LoRALinear
from xstyle.training.generator import Item
from xstyle.training.profile import Profile

Outcome = Literal["right", "wrong", "blank"]
Answer = Callable[..., Any]
_LONGEST_VALUE = 300  # characters shown
_LOOKS = {
    "right": ("✓ Right.", "#009E73"),
    "wrong": ("✗ Not yet.", "#D55E00"),
    "blank": ("○ Not answered.", "#808080"),
}


class Mark(NamedTuple):
    outcome: Outcome
    remark: str = ""


class Task(NamedTuple):
    """`right` answers by another route than the printed solution: xstyle's code, or a library's."""

    cases: Sequence[tuple[Any, ...]]
    right: Answer
    mistakes: Mapping[str, Answer]  # a hint, for an answer that agrees with this wrong one
    needs_gradient: bool = False  # whether a gradient must pass through the answer

    def mark(self, answer: Answer) -> Mark:
        given = []
        for case in self.cases:
            try:
                given.append(answer(*copy.deepcopy(case)))
            except Exception as error:
                return Mark("wrong", f"{type(error).__name__}: {error}\nin {_call(answer, case)}")
        if all(value is ... for value in given):
            return Mark("blank", "Replace the three dots, and run the cell again.")
        if any(value is None for value in given):
            return Mark("wrong", "Your function returns nothing. Is a `return` missing?")
        pairs = list(zip(self.cases, given, strict=True))
        wrong = [(case, value) for case, value in pairs if not agree(value, self.right(*case))]
        if not wrong and self.needs_gradient and not getattr(given[0], "requires_grad", False):
            return Mark("wrong", "The values are right, but no gradient passes through them.")
        if not wrong:
            return Mark("right", f"All {len(pairs)} cases agree.")
        for hint, mistake in self.mistakes.items():
            if all(agree(value, mistake(*case)) for case, value in pairs):
                return Mark("wrong", hint)
        case, value = wrong[0]
        expected = _short(self.right(*case))
        return Mark("wrong", f"{_call(answer, case)}\ngave {_short(value)}\nand not {expected}")


def check(answer: Answer) -> Answer:
    """Try a function as soon as it is defined. Its name says which exercise it answers."""
    if answer.__name__ not in TASKS:
        raise unknown_name("exercise", answer.__name__, TASKS)
    _tell(TASKS[answer.__name__].mark(answer))
    return answer


def choose(question: str, letter: str) -> None:
    """Answer a multiple-choice question."""
    if question not in questions():
        raise unknown_name("question", question, questions())
    remarks, letter = dict(questions()[question]), str(letter).strip().lower()
    right = remarks.pop("right")
    if letter in remarks:
        _tell(Mark("right" if letter == right else "wrong", remarks[letter]))
    else:
        _tell(Mark("blank", f"Put one of {', '.join(remarks)} in place of {letter!r}."))


@cache
def questions() -> dict[str, Any]:
    return tomllib.loads(files(__package__).joinpath("questions.toml").read_text(encoding="utf-8"))


def _tell(mark: Mark) -> None:
    opening, colour = _LOOKS[mark.outcome]
    text = f"{opening} {mark.remark}"
    display.show(display.note_html(text, colour), text, **{CHECKED: mark.outcome})


def check_method(file: str | Path, run: Run) -> bool:
    """Try the file's generator on two histories, untrained. Returns whether it is right."""
    try:
        mark = _mark_method(file, run)
    except InputError as error:
        mark = Mark("wrong", str(error))
    except Exception as error:
        mark = Mark("wrong", f"{file} raised {type(error).__name__}: {error}")
    _tell(mark)
    return mark.outcome == "right"


def agree(given: Any, expected: Any) -> bool:
    """Equal up to rounding, whether they are tensors, arrays, lists or numbers."""
    try:
        if isinstance(expected, str | set):
            kinds = str if isinstance(expected, str) else (set, frozenset, list, tuple)
            return isinstance(given, kinds) and type(expected)(given) == expected
        one, other = (
            np.asarray(value.detach() if isinstance(value, torch.Tensor) else value)
            for value in (given, expected)
        )
        if other.dtype.kind == "U":
            return bool(one.tolist() == other.tolist())
        return one.shape == other.shape and np.allclose(one, other, rtol=1e-4, atol=1e-5)
    except (TypeError, ValueError, RuntimeError):
        return False


def _call(answer: Answer, case: tuple[Any, ...]) -> str:
    return f"{answer.__name__}({', '.join(map(_short, case))})"


def _short(value: Any) -> str:
    if isinstance(value, torch.Tensor):
        value = value.detach()
    elif isinstance(value, np.ndarray | np.generic):
        value = value.round(6).tolist() if value.dtype.kind == "f" else value.tolist()
    text = " ".join(repr(value).split())
    return text if len(text) <= _LONGEST_VALUE else f"{text[:_LONGEST_VALUE]}…"


@torch.no_grad()
def _mark_method(file: str | Path, run: Run) -> Mark:
    settings = run.settings.updated({"history.posts": 20})
    profile = Profile.of(run.dataset, settings.model.vocabulary)
    generator = method_class(name_of(file)).generator_class(profile, settings).eval()
    if not isinstance(generator, PersonaGenerator):
        return Mark("wrong", "Its `generator_class` should be a subclass of PersonaGenerator.")
    posts = tuple(post.tokens for post in run.dataset.train[:4])
    items = [Item(posts[0], 0, posts[1:]), Item(posts[0], 0, posts[1:2])]
    whole = PersonaGenerator.histories(generator, items)
    given: object = generator.histories(items)
    if given is ...:
        return Mark("blank", "Replace the three dots, and run both cells again.")
    if not isinstance(given, Sequences):
        return Mark("wrong", "Return Sequences(vectors, mask).")
    shapes = [tuple(part.shape) for part in given]
    if shapes != (wanted := [(2, 1, settings.model.width), (2, 1)]):
        return Mark("wrong", f"For two histories the shapes should be {wanted}, not {shapes}.")
    if given.mask.dtype != torch.bool:
        return Mark("wrong", f"`mask` is a mask of True and False, not {given.mask.dtype}.")
    if agree(given.vectors[:, 0], whole.vectors.mean(dim=1)):
        return Mark("wrong", "A short history is padded, and your mean includes the padding.")
    if not (agree(given.vectors[:, 0], whole.mean()) and given.mask.all()):
        return Mark("wrong", "Each history should become one real vector: the mean of its posts'.")
    return Mark("right", "Each history becomes the mean of its posts.")


# The exercises on data and its analysis

_Posts = list[tuple[int, str]]
_TIMELINE = [(1, "a"), (3, "b"), (4, "c"), (7, "d"), (9, "e")]


def _added(source: list[str], output: list[str]) -> set[str]:
    return set(np.setdiff1d(output, source).tolist())


def _latest(posts: _Posts, stop: int, limit: int) -> list[str]:
    return [text for _, text in posts[max(0, stop - limit) : stop]]


def _earlier(posts: _Posts, before: int) -> int:
    return int(np.searchsorted([time for time, _ in posts], before))


def _to_cover(counts: list[int], share: float) -> int:
    return int(np.searchsorted(np.cumsum(counts) / sum(counts), share)) + 1


def _delta(first: list[int], second: list[int]) -> float:
    return float(2 * stats.mannwhitneyu(first, second).statistic / (len(first) * len(second)) - 1)


def _scaled_by_rank(p_values: list[float]) -> np.ndarray:
    ranks = np.argsort(np.argsort(p_values))
    return (np.array(p_values) * (len(p_values) - ranks)).clip(max=1)


_ON_DATA = {
    "added_words": Task(
        [
            (["so", "good", "."], ["so", "so", "good", "lol", "!"]),
            (["tea", "and", "cake"], ["tea", "&", "cake"]),
            (["as", "it", "was"], ["as", "it", "was"]),
        ],
        _added,
        {
            "Those are the words that were removed.": lambda one, other: _added(other, one),
            "That includes the removed words too.": lambda one, other: set(one) ^ set(other),
        },
    ),
    "history": Task(
        [(_TIMELINE, 8, 2), (_TIMELINE, 4, 3), (_TIMELINE, 1, 2), (_TIMELINE, 10, 4)],
        lambda posts, before, limit: _latest(posts, _earlier(posts, before), limit),
        {
            "A post from that very moment may be the answer itself: use <, not <=.": (
                lambda posts, before, limit: _latest(posts, _earlier(posts, before + 1), limit)
            ),
            "Those are the earliest posts. Keep the latest.": (
                lambda posts, before, limit: [text for time, text in posts if time < before][:limit]
            ),
        },
    ),
    "words_to_cover": Task(
        [([1, 6, 3], 0.5), ([2, 1, 4, 1], 0.75), ([1, 1, 5, 3], 0.85), ([2, 2], 1.0)],
        lambda counts, share: _to_cover(sorted(counts, reverse=True), share),
        {
            "Take the commonest words first.": _to_cover,
            "One short: a place in a list is one less than a count.": (
                lambda counts, share: _to_cover(sorted(counts, reverse=True), share) - 1
            ),
        },
    ),
    "cliffs_delta": Task(
        [([3, 4, 5], [1, 2]), ([1, 2, 2], [2, 3]), ([0, 5, 9, 9], [1, 5, 6])],
        _delta,
        {
            "The sign is reversed.": lambda a, b: _delta(b, a),
            "That is P(a > b) alone.": lambda a, b: np.greater.outer(a, b).mean(),
            "A tie counts for neither side.": lambda a, b: 2 * np.greater.outer(a, b).mean() - 1,
        },
    ),
    "holm_adjusted": Task(
        [([0.01, 0.04, 0.03],), ([0.5, 0.001, 0.02, 0.6],), ([0.7, 0.8],)],
        holm,
        {
            "That is Bonferroni's correction. Holm's factor falls by one with each rank.": (
                lambda p: (np.array(p) * len(p)).clip(max=1)
            ),
            "Nearly. A larger p-value may not end below a smaller one's.": _scaled_by_rank,
            "Right values, but return them in the order given.": lambda p: np.sort(holm(p)),
        },
    ),
}


# The exercises on the models and their training

_rng = torch.Generator().manual_seed(0)  # its own, so that importing moves no notebook's seed


def _random(*shape: int) -> Tensor:
    return torch.randn(shape, generator=_rng).round(decimals=1)


def _attended(z_p: Tensor, z_h: Tensor, scale: float | None = None) -> Tensor:
    return functional.scaled_dot_product_attention(z_p, z_h, z_h, scale=scale)


def _routed(o_p: Tensor, o_h: Tensor, weight: Tensor, bias: Tensor) -> Tensor:
    gate = RoutingGate(len(bias))
    gate.linear.load_state_dict({"weight": weight, "bias": bias})
    return gate(o_p, o_h)[0]


def _pooled(styles: Tensor, query: Tensor, mask: Tensor) -> Tensor:
    pooling = AttentionPooling(len(query))
    pooling.query.data = query
    return pooling(Sequences(styles[None], mask[None]))[0]


def _soft(scores: Tensor, table: Tensor) -> Tensor:
    words = torch.arange(len(table)).expand_as(scores)
    return functional.embedding_bag(words, table, mode="sum", per_sample_weights=scores.softmax(1))


def _gap(real: Tensor, fake: Tensor) -> Tensor:
    return real.mean() - fake.mean()


def _penalty(slopes: Tensor) -> Tensor:
    return 10 * functional.mse_loss(slopes, torch.ones_like(slopes))


def _distinct_pairs(outputs: list[list[str]]) -> float:
    counts = Counter(chain.from_iterable(map(pairwise, outputs)))
    return len(counts) / counts.total()


_ON_MODELS = {
    "attend": Task(
        [(_random(3, 4), _random(2, 4)), (_random(1, 2), _random(3, 2))],
        _attended,
        {
            "Eq. 6 divides by the root of the width.": lambda p, h: _attended(p, h, scale=1),
            "The softmax should run over the earlier posts, not over the tokens.": (
                lambda p, h: (p @ h.T / p.shape[1] ** 0.5).softmax(dim=0) @ h
            ),
            "Those are the weights of Eq. 5. Now take Eq. 7's weighted mean.": (
                lambda p, h: (p @ h.T / p.shape[1] ** 0.5).softmax(dim=1)
            ),
        },
    ),
    "route": Task(
        [(_random(d), _random(d), _random(d, 2 * d), _random(d)) for d in (2, 3)],
        _routed,
        {
            "Alpha is the post's share, not the history's.": (
                lambda o_p, o_h, weight, bias: _routed(o_p, o_h, -weight, -bias)
            ),
            "The bias is missing.": lambda o_p, o_h, w, bias: _routed(o_p, o_h, w, 0 * bias),
        },
    ),
    "pool": Task(
        [
            (_random(3, 2), _random(2), torch.tensor([True, True, False])),
            (_random(4, 3), _random(3), torch.tensor([True] * 4)),
        ],
        _pooled,
        {
            "Right for full rows, but padding must weigh nothing.": (
                lambda styles, query, mask: _pooled(styles, query, torch.ones_like(mask))
            ),
            "Mask before the softmax, so that the real tokens' weights still add up to 1.": (
                lambda styles, query, mask: ((styles @ query).softmax(0) * mask) @ styles
            ),
            "A score of zero still gets weight. Mask with minus infinity.": (
                lambda styles, query, mask: (styles @ query * mask).softmax(0) @ styles
            ),
        },
    ),
    "soft_embedding": Task(
        [(_random(2, 3), _random(3, 2)), (_random(1, 4), _random(4, 3))],
        _soft,
        {
            "That picks one word, and so has no gradient.": lambda s, table: table[s.argmax(dim=1)],
            "Turn the scores into probabilities first.": lambda scores, table: scores @ table,
        },
    ),
    "style_cross_entropy": Task(
        [(_random(2, 3), torch.tensor([0, 1])), (_random(3, 4), torch.tensor([2, 0, 1]))],
        lambda scores, styles: functional.cross_entropy(scores, styles + 1),
        {
            "Class 0 holds the fakes, so style s is class s + 1.": functional.cross_entropy,
            "Keep the class of fakes in the softmax: the generator must avoid it.": (
                lambda scores, styles: functional.cross_entropy(scores[:, 1:], styles)
            ),
            "Take the mean over posts, not the sum.": (
                lambda scores, styles: functional.cross_entropy(scores, styles + 1, reduction="sum")
            ),
        },
    ),
    "straight_through": Task(
        [
            (torch.tensor(p, requires_grad=True),)
            for p in ([[0.2, 0.7, 0.1], [0.5, 0.1, 0.4]], [[0.1, 0.9]])
        ],
        lambda p: torch.eye(p.shape[1])[p.argmax(dim=1)] - (p.detach() - p),
        {
            "That is soft decoding. The value should be one-hot.": lambda p: p,
            "Adding p changed the value. Subtract a copy that has no gradient.": (
                lambda p: torch.eye(p.shape[1])[p.argmax(dim=1)] + p
            ),
        },
        needs_gradient=True,
    ),
    "distinct_2": Task(
        [([["a", "b", "a", "b"], ["a", "b"]],), ([["so", "so", "so"], ["so", "good", "!"]],)],
        _distinct_pairs,
        {
            "A pair should not run from one output into the next.": (
                lambda outputs: _distinct_pairs([list(chain(*outputs))])
            ),
            "Pool the outputs' pairs. Collapse is repetition across outputs.": (
                lambda outputs: np.mean([_distinct_pairs([words]) for words in outputs])
            ),
        },
    ),
    "critic_loss": Task(
        [(_random(n), _random(n), _random(n).abs()) for n in (2, 3)],
        lambda real, fake, slopes: _penalty(slopes) - _gap(real, fake),
        {
            "The critic wants a wide gap, so its loss holds minus the gap.": (
                lambda real, fake, slopes: _penalty(slopes) + _gap(real, fake)
            ),
            "The penalty is missing.": lambda real, fake, slopes: -_gap(real, fake),
            "The penalty pulls each slope towards 1, not towards 0.": (
                lambda real, fake, slopes: _penalty(slopes + 1) - _gap(real, fake)
            ),
        },
    ),
}


# The exercises on metrics and results

_Point = tuple[float, float]


def _precision(output: list[str], reference: list[str]) -> float:
    bleu = BLEU(tokenize="none", effective_order=True)
    score = bleu.sentence_score(" ".join(output), [" ".join(reference)])
    return score.counts[0] / score.totals[0]


def _perplexity(logs: list[float], tokens: int) -> float:
    return math.exp(-math.log(10) * sum(logs) / tokens)


def _markers(own: dict[str, int], other: dict[str, int], threshold: float, added: int) -> set[str]:
    return {word for word, n in own.items() if n + added > threshold * (other.get(word, 0) + added)}


def _above_the_line(system: _Point, copy: _Point, retrieve: _Point) -> bool:
    content, style = zip(retrieve, copy, strict=True)
    return bool(system[1] > np.interp(system[0], content, style))


def _verdict(low: float, high: float, papers_gap: float) -> str:
    if low > 0:
        return "holds"
    return "does not hold" if high < papers_gap else "cannot tell"


_ON_SCORES = {
    "precision": Task(
        [
            (["the", "the", "the", "soup"], ["the", "soup", "was", "cold", "."]),
            (["i", "love", "it"], ["i", "hate", "it"]),
            (["so", "so", "so", "good"], ["so", "so", "bad"]),
        ],
        _precision,
        {
            "'the the the' should not score: clip each word's count at the reference's.": (
                lambda output, reference: np.isin(output, reference).mean()
            ),
            "That is recall. Divide by the output's length.": lambda a, b: _precision(b, a),
        },
    ),
    "perplexity": Task(
        [([-2.0], [3]), ([-3.0, -9.0], [2, 4]), ([-1.5, -4.0, -2.5], [1, 5, 2])],
        lambda logs, lengths: _perplexity(logs, sum(lengths) + len(lengths)),
        {
            "Count each sentence's end as a token too.": (
                lambda logs, lengths: _perplexity(logs, sum(lengths))
            ),
            "Pool the tokens first. A mean of perplexities depends most on the worst sentence.": (
                lambda logs, lengths: np.mean(
                    [_perplexity([log], n + 1) for log, n in zip(logs, lengths, strict=True)]
                )
            ),
        },
    ),
    "uma": Task(
        [([-1, -5, -5],), ([-3, -1, -3],), ([-2, -2, -7],), ([-4] * 10,)],
        lambda scores: rank_credit(scores)[0],
        {
            "A tie is not a win: this gives a model that ignores history a perfect score.": (
                lambda scores: scores[0] == max(scores)
            ),
            "A tie is not a loss either. What would a random order earn?": (
                lambda scores: scores[0] > max(scores[1:])
            ),
        },
    ),
    "chance_mrr": Task(
        [(1,), (2,), (10,), (20,)],
        lambda candidates: rank_credit([0] * candidates)[1],
        {
            "That is chance for UMA.": lambda candidates: 1 / candidates,
            "The mean of 1 / rank is not 1 / the mean rank.": lambda count: 2 / (count + 1),
        },
    ),
    "style_markers": Task(
        [
            ({"superb": 30, "soup": 40, "zesty": 1}, {"soup": 38, "superb": 1}, 5),
            ({"lol": 9, "the": 90, "omg": 4}, {"the": 80, "lol": 1}, 4.5),
            ({"meh": 9, "yum": 10}, {"meh": 1, "yum": 1}, 5),
        ],
        lambda own, other, threshold: _markers(own, other, threshold, added=1),
        {
            "Without the added ones, any word seen once becomes a marker.": (
                lambda own, other, threshold: _markers(own, other, threshold, added=0)
            )
        },
    ),
    "is_above_the_line": Task(
        [
            ((60, 0.5), (100, 0.1), (10, 0.9)),
            ((20, 0.7), (100, 0.1), (10, 0.9)),
            ((95, 0.2), (100, 0.1), (10, 0.9)),
            ((55, 0.5), (100, 0.3), (0, 1.0)),
            ((60, 0.4), (100, 0.1), (10, 0.9)),
        ],
        _above_the_line,
        {
            "Beating each control at its worst is too easy. Find the line between them.": (
                lambda system, copy, retrieve: system[0] > retrieve[0] and system[1] > copy[1]
            )
        },
    ),
    "false_alarm": Task(
        [(1, 0.05), (9, 0.05), (40, 0.05), (3, 0.5)],
        lambda tests, level: stats.binom.sf(0, tests, level),
        {
            "That is the number expected, which can exceed 1.": lambda tests, level: tests * level,
            "That is the probability of none.": lambda tests, level: stats.binom.pmf(
                0, tests, level
            ),
        },
    ),
    "verdict": Task(
        [
            (0.1, 0.3, 0.2),
            (0.01, 0.05, 0.2),
            (-0.3, -0.1, 0.2),
            (-0.05, 0.05, 0.2),
            (-0.1, 0.3, 0.2),
        ],
        _verdict,
        {
            "A lead that is above zero holds, even if it is smaller than the paper's.": (
                lambda low, high, gap: "does not hold" if high < gap else _verdict(low, high, gap)
            ),
            "An interval can allow zero, and still exclude a lead as large as the paper's.": (
                lambda low, high, _: _verdict(low, high, 0)
            ),
        },
    ),
    "paired_error": Task(
        [
            ([1.0, 1.0, 0.0, 1.0, 0.0], [1.0, 0.0, 1.0, 0.0, 0.0]),
            ([0.9, 0.2, 0.6], [0.7, 0.1, 0.2]),
        ],
        lambda first, second: stats.sem(np.subtract(first, second)),
        {
            "That treats the two as independent. Subtract post by post first.": (
                lambda first, second: math.hypot(stats.sem(first), stats.sem(second))
            ),
            "Nearly: use the sample's standard deviation, with ddof=1.": (
                lambda first, second: stats.sem(np.subtract(first, second), ddof=0)
            ),
        },
    ),
}


# The exercises on MSSRNet's gradient penalty and its results

_CRITIC_WEIGHT = _random(3).requires_grad_()
_WORD_WEIGHTS = {"tasty": 4.0, "fresh": 2.0, "very": 1.0, "rude": -3.0}


def _critic(points: Tensor) -> Tensor:
    return (points @ _CRITIC_WEIGHT).tanh()


def _gradients(points: Tensor) -> Tensor:
    """The gradient of `_critic` at each point, by the chain rule."""
    return (1 - _critic(points).square())[:, None] * _CRITIC_WEIGHT


def _word_score(tokens: list[str]) -> float:
    return 1 + sum(_WORD_WEIGHTS.get(token, 0) for token in tokens)


def _heaviest(tokens: list[str], share: float, size: Callable[[float], float] = float) -> set[str]:
    """Hiding a token lowers `_word_score` by that token's weight."""
    drops = {token: size(_WORD_WEIGHTS.get(token, 0)) for token in tokens}
    threshold = share * max(drops.values())
    return {token for token, drop in drops.items() if drop > 0 and drop >= threshold}


def _unbeaten(systems: dict[str, _Point], margins: int) -> set[str]:
    """Those that no other matches on both scores, and beats on at least `margins` of them."""
    scores = np.array(list(systems.values()))
    leads = scores[:, None] - scores  # (leader, follower, score)
    is_beaten = ((leads >= 0).all(axis=2) & ((leads > 0).sum(axis=2) >= margins)).any(axis=0)
    return {name for name, beaten in zip(systems, is_beaten, strict=True) if not beaten}


_ON_MSSRNET = {
    "critic_slopes": Task(
        [(_critic, _random(n, 3).requires_grad_()) for n in (2, 4)],
        lambda _, points: _gradients(points).norm(dim=1),
        {
            "Those are the gradients. Return the length of each.": (
                lambda _, points: _gradients(points)
            ),
            "Take one length for each point, not one for the whole batch.": (
                lambda _, points: _gradients(points).norm()
            ),
            "Differentiate the sum of the scores. Their mean divides each gradient by B.": (
                lambda _, points: _gradients(points).norm(dim=1) / len(points)
            ),
        },
        needs_gradient=True,
    ),
    "stylistic": Task(
        [
            (text.split(), _word_score)
            for text in ("very tasty , fresh soup", "fresh soup , rude cook", "the rude cook")
        ],
        lambda tokens, _: _heaviest(tokens, 0.5),
        {
            "Keep every token whose drop is at least half of the largest, not only the largest.": (
                lambda tokens, _: _heaviest(tokens, 1)
            ),
            "A small drop does not count. It must be at least half of the largest.": (
                lambda tokens, _: _heaviest(tokens, 0)
            ),
            "If hiding a token raises the score, it belongs to the other style. Keep the sign.": (
                lambda tokens, _: _heaviest(tokens, 0.5, abs)
            ),
        },
    ),
    "undominated": Task(
        [
            ({"copy": (0.1, 100), "a": (0.8, 50), "b": (0.7, 40), "retrieve": (0.9, 5)},),
            ({"a": (0.8, 50), "b": (0.8, 45), "c": (0.6, 60), "d": (0.6, 60)},),
        ],
        lambda systems: _unbeaten(systems, margins=1),
        {
            "A tie on one score and a lead on the other is enough to dominate.": (
                lambda systems: _unbeaten(systems, margins=2)
            ),
            "No system dominates itself: it must be better on at least one score.": (
                lambda systems: _unbeaten(systems, margins=0)
            ),
        },
    ),
}
# The exercises on pretrained models


def _merged(weight: Tensor, down: Tensor, up: Tensor) -> Tensor:
    layer = LoRALinear(torch.nn.Linear(down.shape[1], len(up), bias=False), len(down))
    layer.load_state_dict({"fixed.weight": weight, "down": down, "up": up})
    return layer(torch.eye(down.shape[1])).T


def _copied(backbone: Tensor, shares: Tensor, tokens: Tensor) -> Tensor:
    return shares[1:] @ torch.eye(len(backbone))[tokens]


_ON_BACKBONES = {
    "merged": Task(
        [
            (_random(3, 3), _random(1, 3), _random(3, 1)),
            (_random(2, 4), _random(2, 4), _random(2, 2)),
        ],
        _merged,
        {"That is the change alone. Add the frozen matrix.": lambda w, a, b: _merged(0 * w, a, b)},
    ),
    "with_pointer": Task(
        [
            (torch.tensor([0.5, 0.3, 0.2]), torch.tensor([0.6, 0.4]), torch.tensor([2])),
            (torch.full((4,), 0.25), torch.tensor([0.2, 0.4, 0.1, 0.3]), torch.tensor([1, 3, 1])),
        ],
        lambda backbone, shares, tokens: shares[0] * backbone + _copied(backbone, shares, tokens),
        {
            "That adds up to more than 1. The backbone gets only the sentinel's share.": (
                lambda backbone, shares, tokens: backbone + _copied(backbone, shares, tokens)
            ),
            "Indexing with += counts a repeated subword only once. Try index_add.": (
                lambda backbone, shares, tokens: (shares[0] * backbone).index_put(
                    (tokens,), shares[0] * backbone[tokens] + shares[1:]
                )
            ),
        },
    ),
}


TASKS = _ON_DATA | _ON_MODELS | _ON_SCORES | _ON_MSSRNET | _ON_BACKBONES
