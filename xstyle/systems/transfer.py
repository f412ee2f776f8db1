"""From a model's raw rewrites to posts that keep their meaning and fit their platform.

The guard sees the model's first choice, and undoes its offending edits. If nothing is left, the
model is asked again: sentence by sentence or without omissions, then at a lower and a higher
strength. `mssrnet+` and `prompted` offer their other candidates instead. If none passes, the post
comes back unchanged, with a notice of the reason.

A rewrite over its platform's limit becomes a thread, unless `shorten` can leave out sentences. On
a post that is long for a platform of short posts, `persona+` may then also drop up to two words in
five, if the entailment model agrees. Notices list all that was left out.
"""

import logging
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import cache, cached_property, lru_cache, partial
from typing import Any

import torch

from xstyle.corpus.examples import Request
from xstyle.corpus.rewrite import Rewrite
from xstyle.errors import InputError
from xstyle.hub import Source, load, try_locate
from xstyle.systems.guard import Guard
from xstyle.systems.guard.excerpts import Sentences, shortened
from xstyle.systems.model import Model
from xstyle.text.platforms import find_links, find_platform, replace_spans
from xstyle.text.punctuation import join_parts, split_long, split_thread
from xstyle.training.generator import DEFAULT_STRENGTH, TextGenerator

# Not the model of the metric `faithful`, which must not guard what it scores.
_DEFAULT_MODEL = Source(
    "cross-encoder/nli-deberta-v3-small", "fa2804872c3b4bd748f38c0185cc85775361e735", 568
)
_MIN_ENTAILMENT = 0.9
_MAX_SUBWORDS = 320  # subwords
_UNHAPPY = "I am unhappy."  # a post that entails this is bad news
_log = logging.getLogger(__name__)

_LONGEST_PART = 128  # tokens that the model reads at once
_LONGEST_PASSAGE = 1500  # characters that the guard reads at once, where sentences allow
_STRENGTH_STEP = 0.15
_BEAMS = 4


@dataclass
class _Passage:
    """A post, or some sentences of a long one, with the rewrites of it that have passed."""

    request: Request
    guard: Guard
    fits: Callable[[str], bool]
    may_repair: bool  # whether a rewrite that fails may pass with some of its edits undone
    passed: list[str] = field(default_factory=list)
    refusal: str | None = None  # of the model's first choice
    postponed: list[str] = field(default_factory=list)  # candidates that wait for the next round

    def offer(self, candidate: str) -> None:
        """Keep a candidate, or its repair, if that passes and is new."""
        text = self.guard.repair(self.request.text, candidate, self.fits)
        is_new = text.strip() != self.request.text.strip() and text not in self.passed
        if is_new and (self.may_repair or text == candidate):
            self.passed.append(text)

    def choice(self, number: int) -> str:
        """The rewrite of this rank, or else the best, or else the source."""
        return [*self.passed[number:], *self.passed, self.request.text][0]


class GuardedTransfer:
    """Offers the guard one candidate after another, in batches over all the requests."""

    def __init__(self, model: Model, strength: float | None, alternatives: int) -> None:
        self._model, self._strength, self._alternatives = model, strength, alternatives
        generator = model.generator
        self._profile = generator.profile
        self._text_generator = generator if isinstance(generator, TextGenerator) else None
        self._fallbacks = generator.fallback_candidates
        self._failures: dict[str, str | None] = {}  # why a text got no rewrite at all
        # `mssrnet+` ranks many rewrites, and its next best beats a repair of its best.
        self._ranks_candidates = bool(generator.opinions)
        rewords = self._text_generator and self._profile.segmentation != "jieba"
        nli = entailment(model.settings.plus.guard, generator.device.type) if rewords else None
        self._guard = Guard(
            self._profile.reverses_sentiment,
            opinions=generator.opinions,
            entails=nli.entails if nli else None,
            is_bad_news=nli.is_bad_news if nli else None,
        )

    def __call__(self, requests: Sequence[Request], shorten: bool) -> list[Rewrite]:
        posts = [
            self._split_post(request, draft, shorten)
            for request, draft in zip(
                requests, self._raw_rewrites(requests, shorten=shorten), strict=True
            )
        ]
        passages = [passage for own, _ in posts for passage in own]
        # A post that the model chose to leave alone needs no second try.
        waiting = [passage for passage in passages if passage.refusal or self._alternatives]
        for candidates in self._later_rounds():
            waiting = [passage for passage in waiting if len(passage.passed) <= self._alternatives]
            if not waiting:
                break
            offers = candidates([passage.request for passage in waiting])
            for passage, texts in zip(waiting, offers, strict=True):
                for text in (*texts, *passage.postponed):
                    passage.offer(text)
                passage.postponed.clear()
        return [
            self._assemble(request, own, notices, shorten)
            for request, (own, notices) in zip(requests, posts, strict=True)
        ]

    def _split_post(
        self, request: Request, draft: str, shorten: bool
    ) -> tuple[list[_Passage], list[str]]:
        """Settle which sentences stay, and offer the model's first choice for them."""
        guard = replace(self._guard, history=request.history)
        text, fits = request.text, _always
        notices: list[str] = []
        is_short = len(text) <= _LONGEST_PASSAGE
        if shorten:
            fits = partial(_fits, request.target)
            if not (is_short and fits(draft) and not guard.objection(text, draft)):
                is_long = bool(self._text_generator and self._text_generator.is_long(request))
                if excerpt := shortened(text, draft, fits, is_long):
                    text, notices = excerpt
                    guard = replace(guard, may_omit=is_long)
                else:
                    fits = _always
        if len(text) <= _LONGEST_PASSAGE:
            pieces, drafts = [request._replace(text=text)], [draft]
        else:
            pieces = [request._replace(text=piece) for piece in _split_passages(text)]
            drafts = self._raw_rewrites(pieces)
        passages = []
        for piece, first in zip(pieces, drafts, strict=True):
            # Passages that do not grow cannot take the whole past the limit.
            fits_passage = fits if len(pieces) == 1 or fits is _always else _no_longer_than(piece)
            passage = _Passage(piece, guard, fits_passage, may_repair=not self._ranks_candidates)
            failure = self._failures.get(request.text if len(pieces) == 1 else piece.text)
            passage.refusal = failure or guard.objection(piece.text, first)
            if passage.refusal and len(Sentences(first).texts) < len(Sentences(piece.text).texts):
                passage.postponed.append(first)  # it has no edits for the sentences that it cut
            else:
                passage.offer(first)
            passages.append(passage)
        return passages, notices

    def _later_rounds(self) -> Iterator[Callable[[Sequence[Request]], Sequence[Sequence[str]]]]:
        """Functions that give further candidates, in the order in which to try them."""
        if self._ranks_candidates or self._fallbacks:
            yield self._candidates
            return
        by_sentence = not self._text_generator  # `persona+` would sign off every sentence
        yield lambda requests: [[text] for text in self._raw_rewrites(requests, by_sentence)]
        if self._model.generator.has_strength and self._strength != 0:
            usual = DEFAULT_STRENGTH if self._strength is None else self._strength
            for step in (-_STRENGTH_STEP, _STRENGTH_STEP):
                yield partial(self._at_strength, min(1.0, max(0.0, usual + step)))
        if self._alternatives and self._strength != 0:
            yield self._candidates

    def _at_strength(self, strength: float, requests: Sequence[Request]) -> list[list[str]]:
        return [
            [text] for text in GuardedTransfer(self._model, strength, 0)._raw_rewrites(requests)
        ]

    def _candidates(self, requests: Sequence[Request]) -> list[list[str]]:
        whole = [request for request in requests if len(self._parts(request.text)) == 1]
        width = max(self._fallbacks or _BEAMS, 2 * self._alternatives)
        found = dict(zip(whole, self._model.candidates(whole, width, self._strength), strict=True))
        return [found.get(request, []) for request in requests]

    def _raw_rewrites(
        self, requests: Sequence[Request], by_sentence: bool = False, shorten: bool = False
    ) -> list[str]:
        """The model's own rewrites. Sentence by sentence, a model that cuts can cut none."""
        split = [
            [
                part
                for text in (Sentences(request.text).texts if by_sentence else [request.text])
                for part in self._parts(text)
            ]
            for request in requests
        ]
        asked = [
            request._replace(text=part)
            for request, parts in zip(requests, split, strict=True)
            for part in parts
        ]
        answers = self._model.rewrite(asked, strength=self._strength, shorten=shorten)
        self._failures |= {each.text: self._model.failure(each) for each in asked}
        outputs = (
            each.text if self._model.failure(each) else answer.text
            for each, answer in zip(asked, answers, strict=True)
        )
        drafts = [[next(outputs) for _ in parts] for parts in split]
        return [join_parts(texts, self._profile.tokeniser) for texts in drafts]

    def _parts(self, text: str) -> list[str]:
        if self._model.generator.reads_any_length:
            return [text]
        return split_long(text, self._profile.tokeniser, min(self._profile.longest, _LONGEST_PART))

    def _assemble(
        self, request: Request, passages: Sequence[_Passage], notices: list[str], shorten: bool
    ) -> Rewrite:
        """Join a post's passages, cut the result into a thread if need be, and add the notices."""
        count = min(1 + self._alternatives, max(1, *(len(each.passed) for each in passages)))
        text, *others = ("".join(each.choice(n) for each in passages) for n in range(count))
        for each in passages:
            if each.guard.may_omit and (
                gone := each.guard.omissions(each.request.text, each.choice(0))
            ):
                notices.append(f"Words left out: {', '.join(gone)}")
        refusal = next((each.refusal for each in passages if each.refusal), None)
        if refusal and text == request.text:
            notices.append(f"Left unchanged: the model's rewrite {refusal}, and no other passed.")
        elif text == request.text and text.strip() and self._strength != 0:
            notices.append("Left unchanged: the model found nothing to change.")
        parts, platform = [text], find_platform(request.target)
        if platform and not _fits(request.target, text):
            parts = split_thread(text, self._profile.tokeniser, partial(_fits, request.target))
            limit = f"{platform.name}'s limit of {platform.limit:,}"
            if shorten:
                notices.append("Not shortened: leaving out more could change what the post says.")
            notices.append(f"Over {limit}: as a thread it has {len(parts)} parts.")
            if not all(_fits(request.target, part) for part in parts):
                notices.append(f"A link or mention is itself over {limit}, and cannot be cut.")
        return Rewrite(text, request.text, parts, notices, others)


class Entailment:
    """The guard's natural language inference model. It is downloaded when first needed.

    It reads English only. Without it (`plus.guard=none`, or offline) the word lists decide alone.
    """

    def __init__(self, source: Source, device: str = "cpu") -> None:
        self._source, self._device = source, device
        self._probabilities = lru_cache(maxsize=1024)(self._classify)  # repairs repeat pairs

    def entails(self, premise: str, hypothesis: str) -> bool:
        """Whether the model is at least 90% sure that the hypothesis follows from the premise."""
        return (
            self._probabilities(premise, hypothesis, False).get("entailment", 0) > _MIN_ENTAILMENT
        )

    def is_bad_news(self, post: str) -> bool:
        """Whether the post entails "I am unhappy" more than it contradicts it."""
        probabilities = self._probabilities(post, _UNHAPPY, True)
        return probabilities.get("entailment", 0) > probabilities.get("contradiction", 0.5)

    @cached_property
    def _loaded(self) -> tuple[Any, Any, list[str]] | None:
        name = self._source.name
        if not try_locate(self._source):
            _log.warning(
                "%s could not be fetched, so the guard refuses rewordings, and knows bad news by "
                "its word lists alone.",
                name,
            )
            return None
        tokeniser, network = load(self._source, lambda _: "AutoModelForSequenceClassification")
        labels = [label.lower() for _, label in sorted(network.config.id2label.items())]
        if "entailment" not in labels:
            raise InputError(
                f"{name} has no label `entailment`: give plus.guard a model trained for "
                "natural language inference"
            )
        return tokeniser, network.to(self._device), labels

    @torch.inference_mode()
    def _classify(self, premise: str, hypothesis: str, may_cut: bool) -> dict[str, float]:
        """Each label's probability. There are none without the model, or for too long a pair."""
        if not self._loaded:
            return {}
        tokeniser, network, labels = self._loaded
        truncation = {"truncation": "only_first", "max_length": _MAX_SUBWORDS} if may_cut else {}
        inputs = tokeniser(
            _without_links_or_hashes(premise),
            _without_links_or_hashes(hypothesis),
            return_tensors="pt",
            **truncation,
        )
        if inputs["input_ids"].shape[1] > _MAX_SUBWORDS:
            return {}
        logits = network(**inputs.to(self._device)).logits[0]
        return dict(zip(labels, logits.softmax(dim=0).tolist(), strict=True))


@cache
def entailment(named: str, device: str = "cpu") -> Entailment | None:
    """The model that `plus.guard` names."""
    return (
        None if named == "none" else Entailment(Source(named) if named else _DEFAULT_MODEL, device)
    )


def _without_links_or_hashes(text: str) -> str:
    return " ".join(replace_spans(text, find_links(text), " ").replace("#", "").split())


def _always(text: str) -> bool:
    return True


def _fits(style: str, text: str) -> bool:
    platform = find_platform(style)
    return not platform or platform.limit is None or platform.length(text) <= platform.limit


def _no_longer_than(request: Request) -> Callable[[str], bool]:
    platform = find_platform(request.target)
    length = platform.length if platform else len
    return lambda text: length(text) <= length(request.text)


def _split_passages(text: str) -> list[str]:
    passages = [""]
    for sentence in Sentences(text).texts:
        if passages[-1] and len(passages[-1]) + len(sentence) > _LONGEST_PASSAGE:
            passages.append("")
        passages[-1] += sentence
    return passages
