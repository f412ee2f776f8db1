"""The guard's one model: whether a rewording follows from its source, and what is bad news."""

import logging
from functools import cache, cached_property, lru_cache
from typing import Any

import torch

from xstyle.errors import InputError
from xstyle.hub import Source, load, on_hand
from xstyle.text.platforms import find_links, replace_spans

# Not the model of the metric `faithful`, which must not guard what it scores.
_DEFAULT = Source(
    "cross-encoder/nli-deberta-v3-small", "fa2804872c3b4bd748f38c0185cc85775361e735", 568
)
_SURE = 0.9
_LONGEST = 320  # subwords
_UNHAPPY = "I am unhappy."  # of seven claims, it best told apart the posts of benchmarks/voices
_log = logging.getLogger(__name__)


class Entailment:
    """A model of natural language inference. It is fetched when it is first asked."""

    def __init__(self, source: Source, device: str = "cpu") -> None:
        self._source, self._device = source, device
        self._verdict = lru_cache(maxsize=1024)(self._read)  # a repair asks again and again

    def follows(self, premise: str, claim: str) -> bool:
        return self._verdict(premise, claim, False).get("entailment", 0) > _SURE

    def is_bad_news(self, post: str) -> bool:
        """Whether the post speaks more for its writer's being unhappy than against it."""
        verdict = self._verdict(post, _UNHAPPY, True)
        return verdict.get("entailment", 0) > verdict.get("contradiction", 0.5)

    @cached_property
    def _loaded(self) -> tuple[Any, Any, list[str]] | None:
        name = self._source.name
        if not on_hand(self._source):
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
    def _read(self, premise: str, claim: str, may_cut: bool) -> dict[str, float]:
        """Each label's probability. There are none without the model, or for too long a pair."""
        if not self._loaded:
            return {}
        tokeniser, network, labels = self._loaded
        cutting = {"truncation": "only_first", "max_length": _LONGEST} if may_cut else {}
        read = tokeniser(_prose(premise), _prose(claim), return_tensors="pt", **cutting)
        if read["input_ids"].shape[1] > _LONGEST:
            return {}
        logits = network(**read.to(self._device)).logits[0]
        return dict(zip(labels, logits.softmax(dim=0).tolist(), strict=True))


@cache
def entailment(named: str, device: str = "cpu") -> Entailment | None:
    """The model that `plus.guard` names."""
    return None if named == "none" else Entailment(Source(named) if named else _DEFAULT, device)


def _prose(text: str) -> str:
    return " ".join(replace_spans(text, find_links(text), " ").replace("#", "").split())
