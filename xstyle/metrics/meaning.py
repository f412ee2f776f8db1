"""Meaning, faithfulness and grammar of real text, as three pretrained models judge them.

The models are downloaded once and never trained. The weights and thresholds below were fitted on
half of the public human ratings, and docs/metrics.md gives the agreement on the other half. Chinese
uses the same weights, unchecked against people.
"""

from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from functools import cached_property, lru_cache
from itertools import pairwise
from operator import ne
from typing import Any, ClassVar, Generic, NamedTuple, TypeVar

import numpy as np
from numpy.typing import NDArray
from scipy.special import expit

from xstyle.corpus.dataset import Dataset
from xstyle.errors import InputError
from xstyle.hub import Source, load, locate
from xstyle.metrics.facts import Pairs, false_fact, is_found
from xstyle.metrics.prose import (
    SENTIMENT_SEEDS,
    Passage,
    Sentence,
    Word,
    all_words,
    is_content,
    neutral,
    reversible,
    sentences,
    text_words,
    to_text,
)
from xstyle.settings import EvalSettings
from xstyle.terminal import counted
from xstyle.text.tokens import HAN, choose_segmentation

Item = TypeVar("Item", str, tuple[str, str])
Vector = NDArray[np.floating]

MODELS = {
    "english": {
        "embedder": Source(
            "sentence-transformers/all-MiniLM-L6-v2",
            "1110a243fdf4706b3f48f1d95db1a4f5529b4d41",
            91,
        ),
        "entailment": Source(
            "cross-encoder/nli-deberta-v3-xsmall", "a150876415327c80daeff35ca6f68f5ed8cf5c24", 292
        ),
        "language_model": Source(
            "distilbert/distilgpt2", "2290a62682d06624634c1f46a6ad5be0f47f38aa", 355
        ),
    },
    "chinese": {
        "embedder": Source(
            "sentence-transformers/paraphrase-multilingual-MiniLM-L12-v2",
            "e8f8c211226b894fcb81acc59f3b34ba3efd5f42",
            480,
        ),
        "entailment": Source(
            "MoritzLaurer/mDeBERTa-v3-base-xnli-multilingual-nli-2mil7",
            "b5113eb38ab63efdd7f280f8c144ea8b13f978ce",
            574,
        ),
        "language_model": Source(
            "google-bert/bert-base-chinese", "8f23c25b06e129b6c986331a13d8d025a92cf0ea", 412
        ),
    },
}
_USES = {
    "meaning": ("embedder", "entailment"),
    "faithful": ("embedder", "entailment"),
    "grammar": ("language_model",),
    "joint": ("embedder", "entailment", "language_model"),
}
_UNRELATED = 0.2  # cosine, below which the entailment model is not asked
_NEVER = np.log(np.array([1e-3, 0.1], dtype=np.float32))  # stands in for its answer there
_DENIED = 0.5  # probability of contradiction
_UNSUPPORTED = 0.02  # probability of entailment
_NEAR_A_SEED = {False: 0.68, True: 0.85}  # cosine, by whether the word is Chinese
# This model's log-probabilities are about half the English one's, which the thresholds suit.
_SHARPENED = {MODELS["chinese"]["entailment"]: 2}
_USUAL_EDIT = 12  # tokens: a longer edit is judged by its average
_SLIGHT = frozenset({"a", "an", "the", "very", "really"})
_LONGEST = 192  # tokens: texts come a sentence or two at a time
_BATCH = 1024  # tokens
_STRIDE = 3  # a masked model hides every third token at a time


class Change(NamedTuple):
    """Sentences of the source, and those of the output that stand for them. Either may be none."""

    old: Passage
    new: Passage


def judge_models(dataset: Dataset, settings: EvalSettings) -> dict[str, Source]:
    """The models for a corpus's language, except where the settings name others."""
    sample = [post.text for post in dataset.dev[:: 1 + len(dataset.dev) // 200]]
    is_chinese = dataset.segmentation == "jieba" or choose_segmentation(sample) == "jieba"
    return {
        role: Source(name) if (name := getattr(settings, role)) else default
        for role, default in MODELS["chinese" if is_chinese else "english"].items()
    }


class PretrainedJudge:
    """Scores (source, output) pairs.

    `one_sided` gives a corpus's sentiment words, or None if its styles should mean the same.
    """

    def __init__(
        self, models: Mapping[str, Source], one_sided: Callable[[], frozenset[str] | None]
    ) -> None:
        self._models, self._load_one_sided = models, one_sided
        self._embedder = Embedder(models["embedder"])
        self._entailment = Entailment(models["entailment"])
        self._scorer = TokenScorer(models["language_model"])

    def signature(self, metric: str) -> str:
        """Raises `Unavailable` if a model that the metric needs cannot be had."""
        parts = [f"{role}:{locate(self._models[role]).signature}" for role in _USES[metric]]
        reverses = metric != "grammar" and self._one_sided is not None
        return "|".join(parts + ["reverses:sentiment"] * reverses)

    def meaning(self, pairs: Pairs) -> list[float]:
        """The mean over the source's sentences, weighted by length.

        A kept sentence scores 1 and a dropped one 0. A reworded one scores the cosine of the two
        sentence vectors, times a factor from 0.3 to 1 for entailment in both directions.
        """
        changes = [found for pair in pairs for found in _changes(*pair)]
        reworded = [change for change in dict.fromkeys(changes) if change.old and change.new]
        plain = self._without_sentiment(reworded)
        similarity = (self._cosines(reworded) + self._cosines(plain)) / 2
        both_ways = self._entails(plain) + self._entails([Change(b, a) for a, b in plain])
        agreement = expit(0.3 * (both_ways[:, 0] - both_ways[:, 1] - 6))
        kept = similarity.clip(0, 1) * (0.3 + 0.7 * agreement)
        scores = {
            change: 1.0 if _is_slight(compared) else float(score)
            for change, compared, score in zip(reworded, plain, kept, strict=True)
        }
        return [
            _mean_over(
                sentences(source),
                [(change.old, scores.get(change, 0)) for change in _changes(source, output)],
            )
            for source, output in pairs
        ]

    def factual_errors(self, pairs: Pairs) -> list[str | None]:
        """What each output invents or reverses, or None. An omission is not an error.

        Besides `false_fact`'s rules, a sentence fails if it contradicts the source, or if it has
        a new content word and does not follow from the source. Where sentiment is reversed this
        is lenient: a short, generic opinion passes, and only `meaning` shows the loss.
        """
        passages = [(sentences(source), sentences(output)) for source, output in pairs]
        sentiment = self._sentiment_words([side for pair in passages for side in pair])
        errors = [
            false_fact(old, new, () if sentiment is None else reversible(old, new, sentiment))
            for old, new in passages
        ]
        claims = [
            (place, Change(change.old or passages[place][0], change.new))
            for place, pair in enumerate(pairs)
            for change in _changes(*pair)
            if change.new and not errors[place]
        ]
        plain = self._without_sentiment([claim for _, claim in claims])
        probabilities = np.exp(self._entails(plain))
        for (place, claim), compared, (follows, denied) in zip(
            claims, plain, probabilities, strict=True
        ):
            gained = _words_not_in(compared.new, passages[place][0], sentiment)
            is_denied, is_new = denied > _DENIED, follows < _UNSUPPORTED and bool(gained)
            if sentiment is not None:
                # The opposite opinion may need a word or two of its own.
                lost = _words_not_in(compared.old, claim.new, sentiment)
                is_denied &= bool(gained)
                is_new &= len(gained) >= min(3, len(lost) + 2) or _is_one_swap(compared)
            if (is_denied or is_new) and not errors[place]:
                fault = "contradicts the source" if is_denied else "not in the source"
                errors[place] = f"{fault}: {' '.join(gained[:6]) or to_text(claim.new)}"
        return errors

    def grammar(self, pairs: Pairs) -> list[float]:
        """The mean over the output's sentences, by length. One that the source has scores 1."""
        changes = {found: None for pair in pairs for found in _changes(*pair) if found.new}
        texts = [to_text(side) for change in changes for side in change if side]
        tokens = dict(zip(texts, self._scorer(texts), strict=True))
        # A masked model sees both sides of a token, and is about half as surprised.
        scale = np.array([1, 2, 2]) if texts and self._scorer.is_masked else 1
        scores = {
            change: _well_formed(
                tokens[to_text(change.old)] * scale if change.old else np.zeros((0, 3)),
                tokens[to_text(change.new)] * scale,
                max(0, _repeats(change.new) - _repeats(change.old)),
            )
            for change in changes
        }
        return [
            _mean_over(
                sentences(output),
                [
                    (change.new, scores[change] * (change.new[0] not in sentences(source)))
                    for change in _changes(source, output)
                    if change.new
                ],
            )
            if _length(sentences(output)) or not _length(sentences(source))
            else 0.0
            for source, output in pairs
        ]

    @cached_property
    def _one_sided(self) -> frozenset[str] | None:
        return self._load_one_sided()

    def _sentiment_words(self, passages: Sequence[Passage]) -> frozenset[str] | None:
        """The words that carry sentiment, where the styles reverse it."""
        if self._one_sided is None:
            return None
        words = sorted({word.form for each in passages for word in _content(each)})
        examples = np.array(self._embedder(sorted(SENTIMENT_SEEDS)))
        vectors = zip(words, self._embedder(words), strict=True)
        return self._one_sided.union(
            SENTIMENT_SEEDS,
            (w for w, v in vectors if (examples @ v).max() > _NEAR_A_SEED[bool(HAN.match(w))]),
        )

    def _without_sentiment(self, changes: list[Change]) -> list[Change]:
        sentiment = self._sentiment_words([side for change in changes for side in change])
        if sentiment is None:
            return changes
        return [Change(neutral(old, sentiment), neutral(new, sentiment)) for old, new in changes]

    def _cosines(self, changes: Sequence[Change]) -> Vector:
        texts = [to_text(side) for change in changes if not _is_slight(change) for side in change]
        vectors = iter(self._embedder(texts))
        return np.array([1 if _is_slight(c) else next(vectors) @ next(vectors) for c in changes])

    def _entails(self, changes: Sequence[Change]) -> Vector:
        """(changes, 2): the log-probabilities that `new` follows from `old`, and is denied."""
        logs = np.tile(_NEVER, (len(changes), 1))
        is_slight = np.array(list(map(_is_slight, changes)), dtype=bool)
        logs[is_slight] = 0, -9
        asked = np.flatnonzero((self._cosines(changes) >= _UNRELATED) & ~is_slight).tolist()
        pairs = [(to_text(changes[at].old), to_text(changes[at].new)) for at in asked]
        sharpness = _SHARPENED.get(self._models["entailment"], 1)
        logs[asked] = np.maximum(sharpness * np.reshape(self._entailment(pairs), (-1, 2)), -10)
        return logs


class _Pretrained(Generic[Item]):
    """A pretrained model, run in batches and once for each distinct text."""

    loader: ClassVar[str]

    def __init__(self, source: Source) -> None:
        self.source = source
        self._known: dict[Item, Vector] = {}

    def __call__(self, items: Iterable[Item]) -> list[Vector]:
        import torch

        wanted = list(items)
        new = [item for item in dict.fromkeys(wanted) if item not in self._known]
        if new:
            tokeniser, network = self._loaded
            encoded = tokeniser(self._inputs(new), truncation=True, max_length=_LONGEST)
            batches = _batches([len(ids) for ids in encoded["input_ids"]])
            for places in counted(batches, "Reading the outputs"):
                chosen = {key: [rows[at] for at in places] for key, rows in encoded.items()}
                with torch.inference_mode():
                    found = self._forward(network, tokeniser.pad(chosen, return_tensors="pt"))
                self._known.update(zip((new[at] for at in places), found, strict=True))
        return [self._known[item] for item in wanted]

    def _inputs(self, items: list[Item]) -> list[Any]:
        return items

    def _forward(self, network: Any, batch: Any) -> Iterable[Vector]:
        raise NotImplementedError

    def _class(self, config: Any) -> str:
        return self.loader

    @cached_property
    def _loaded(self) -> tuple[Any, Any]:
        return load(self.source, self._class)


class Embedder(_Pretrained[str]):
    """A text as a unit vector: the mean of its tokens' last states."""

    loader = "AutoModel"

    def _forward(self, network: Any, batch: Any) -> Iterable[Vector]:
        sums = (network(**batch).last_hidden_state * batch["attention_mask"][..., None]).sum(1)
        return (sums / sums.norm(dim=1, keepdim=True)).numpy()


class Entailment(_Pretrained[tuple[str, str]]):
    """For (premise, claim), the log-probabilities that the claim follows, and that it is denied."""

    loader = "AutoModelForSequenceClassification"

    def _forward(self, network: Any, batch: Any) -> Iterable[Vector]:
        labels = {name.lower(): place for name, place in network.config.label2id.items()}
        if not {"entailment", "contradiction"} <= set(labels):
            raise InputError(
                f"{self.source.name} has no labels `entailment` and `contradiction`: give "
                "eval.entailment a model trained for natural language inference"
            )
        logs = network(**batch).logits.log_softmax(dim=1)
        return logs[:, [labels["entailment"], labels["contradiction"]]].numpy()


class TokenScorer(_Pretrained[str]):
    """For each token: its number, its surprisal, and the surprisal expected there (the entropy).

    A causal model sees the words before a token. A masked one sees both sides, every
    third token being hidden in turn.
    """

    @property
    def is_masked(self) -> bool:
        return _is_masked(self._loaded[1].config)

    def _class(self, config: Any) -> str:
        return "AutoModelForMaskedLM" if _is_masked(config) else "AutoModelForCausalLM"

    def _inputs(self, items: list[str]) -> list[Any]:
        tokeniser = self._loaded[0]
        adds_start = self.is_masked or tokeniser("")["input_ids"]
        return items if adds_start else [tokeniser.eos_token + item for item in items]

    def _forward(self, network: Any, batch: Any) -> Iterable[Vector]:
        import torch

        ids, lengths = batch["input_ids"], batch["attention_mask"].sum(dim=1)
        table = torch.stack([ids.float()] * 3, dim=2)  # (B, T, 3)

        def fill(row: int, places: slice, logits: Any) -> None:
            logs = logits.log_softmax(dim=1)  # (t, V)
            table[row, places, 1] = -logs.gather(1, ids[row, places, None])[:, 0]
            table[row, places, 2] = -(logs.exp() * logs).sum(dim=1)

        if not self.is_masked:
            for row, logits in enumerate(network(**batch, use_cache=False).logits):
                fill(row, slice(1, None), logits[:-1])
            return [table[row, 1:length].numpy() for row, length in enumerate(lengths)]
        place = torch.arange(ids.shape[1])
        for first in range(1, 1 + _STRIDE):
            hidden = (
                (place % _STRIDE == first % _STRIDE) & (place > 0) & (place < lengths[:, None] - 1)
            )
            masked = ids.masked_fill(hidden, self._loaded[0].mask_token_id)
            for row, logits in enumerate(network(**{**batch, "input_ids": masked}).logits):
                fill(row, slice(first, None, _STRIDE), logits[first::_STRIDE])
        return [table[row, 1 : length - 1].numpy() for row, length in enumerate(lengths)]


def _is_masked(config: Any) -> bool:
    return any(name.endswith("ForMaskedLM") for name in config.architectures or ())


def _batches(lengths: Sequence[int]) -> list[list[int]]:
    """Texts of like length, so that little is padding."""
    batches: list[list[int]] = []
    for place in sorted(range(len(lengths)), key=lengths.__getitem__):
        if not batches or (len(batches[-1]) + 1) * lengths[place] > _BATCH:
            batches.append([])
        batches[-1].append(place)
    return batches


@lru_cache(maxsize=2**13)
def _changes(source: str, output: str) -> tuple[Change, ...]:
    """Set aside the sentences that both have, and match up the rest by their words."""
    sides = [[each for each in sentences(text) if text_words(each)] for text in (source, output)]
    shared = Counter(map(_key, sides[0])) & Counter(map(_key, sides[1]))
    old, new = (list(_unshared(side, shared.copy())) for side in sides)
    old_words, new_words = ([{w.form for w in _content([s])} for s in side] for side in (old, new))
    groups: list[set[int]] = []  # of places in `old`, and of ~places in `new`

    def link(one: int, other: int) -> None:
        joined = [group for group in groups if not group.isdisjoint((one, other))]
        groups[:] = [group for group in groups if group not in joined]
        groups.append({one, other}.union(*joined))

    for place, words in enumerate(new_words):
        common = [len(words & each) for each in old_words]
        if any(common):
            link(int(np.argmax(common)), ~place)
    for place, words in enumerate(old_words):  # two sentences may have been joined
        common = [len(words & each) for each in new_words]
        if any(common) and 2 * max(common) >= len(words):
            link(place, ~int(np.argmax(common)))
    groups.append(set(range(-len(new), len(old))).difference(*groups))
    return tuple(
        Change(
            tuple(each for place, each in enumerate(old) if place in group),
            tuple(each for place, each in enumerate(new) if ~place in group),
        )
        for group in groups
        if group
    )


def _key(sentence: Sentence) -> tuple[str, ...]:
    return (*(word.form for word in text_words(sentence)), "?" * (sentence[-1].form == "?"))


def _unshared(passage: Passage, shared: Counter[tuple[str, ...]]) -> Iterator[Sentence]:
    for sentence in passage:
        shared[_key(sentence)] -= 1
        if shared[_key(sentence)] < 0:
            yield sentence


def _is_slight(change: Change) -> bool:
    """Whether only articles, stress or the places of full stops differ."""
    old, new = (
        [form for each in side if each for form in _key(each) if form and form not in _SLIGHT]
        for side in change
    )
    return old == new


def _is_one_swap(change: Change) -> bool:
    old, new = ([word for each in side for word in text_words(each)] for side in change)
    return len(old) == len(new) and sum(map(ne, old, new)) == 1


def _content(passage: Passage) -> list[Word]:
    return [word for sentence in passage for word in sentence if is_content(word)]


def _words_not_in(passage: Passage, other: Passage, sentiment: frozenset[str] | None) -> list[str]:
    known = all_words(other)
    words = dict.fromkeys(_content(passage))
    return [w.form for w in words if w.form not in (sentiment or ()) and not is_found(w, known)]


def _length(passage: Passage) -> int:
    return sum(len(text_words(sentence)) for sentence in passage)


def _mean_over(whole: Passage, parts: Sequence[tuple[Passage, float]]) -> float:
    """What is in no part scores 1."""
    lost = sum(_length(part) * (1 - score) for part, score in parts)
    return 1 - lost / max(1, _length(whole))


def _repeats(passage: Passage) -> int:
    words = _content(passage)
    return len(words) - len({word.form for word in words})


def _well_formed(old: Vector, new: Vector, repeats: int) -> float:
    """Score the tokens that have a new predecessor. `old` and `new` are `TokenScorer` rows.

    The score falls with their surprisal, with an unlikely ending, and with repeated content words.
    """
    ids, surprisal, entropy = new.T
    known = set(pairwise([-1, *old[:, 0]]))
    is_new = np.array([pair not in known for pair in pairwise([-1, *ids])])
    # A source that surprises the model excuses an output that does.
    allowance = 0.154 + 0.02 * max(0, old[:, 1].mean() - 5) if len(old) else 0.154
    costs = (
        0.037 * surprisal
        + 0.016 * surprisal * np.isin(ids, old[:, 0])  # a kept word that no longer fits
        + 0.016 * np.maximum(surprisal - entropy - 2, 0)
        - allowance
    )[is_new]
    # In points of a five-point rating.
    loss = costs.sum() / max(1, len(costs) / _USUAL_EDIT) + 0.226 * min(repeats, 2)
    loss += 0.121 * surprisal[-1] * is_new[-3:].any()  # the sentence cannot end here
    return float(min(1, expit(1.7 - 2 * loss) / expit(1.7)))
