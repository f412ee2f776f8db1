"""What the persona model looked at while it wrote one rewrite."""

from collections.abc import Sequence
from contextlib import ExitStack
from typing import Any, NamedTuple

import pandas as pd
import torch
from torch import Tensor

from xstyle.corpus.examples import Request
from xstyle.errors import InputError
from xstyle.layers.attention import MultiHeadAttention
from xstyle.systems.model import Model
from xstyle.systems.persona_generator import PersonaGenerator

END_MARK = "(end)"


class Trace(NamedTuple):
    """One rewrite, seen from inside. Attention is averaged over heads and layers."""

    steps: pd.DataFrame  # per output token: token, is_copied, history_share (1 - alpha)
    attention: pd.DataFrame  # output tokens down, history posts across; rows sum to 1
    favoured: pd.Series  # how strongly the history favours each word, strongest first


@torch.no_grad()
def trace(model: Model, request: Request) -> Trace:
    """Rewrite one post, then replay the rewrite and record the history route and its gate."""
    generator, item = model.generator, model.item(request)
    has_gate = model.uses_history and model.settings.history.entry == "gate"
    if not (isinstance(generator, PersonaGenerator) and has_gate and item.history):
        raise InputError("a trace needs a history, and a model with a routing gate such as persona")
    (draft,) = generator.generate([item])
    context = generator.read_context([item])
    assert context is not None
    weights: list[Tensor] = []
    alphas: list[Tensor] = []

    def on_route(route: MultiHeadAttention, inputs: Sequence[Any], _: Tensor) -> None:
        weights.append(route.weights(*inputs)[0].mean(dim=0))

    with ExitStack() as hooks:
        for layer in generator.writer.decoder.stack:
            assert layer.history_route is not None and layer.gate is not None
            hooks.enter_context(layer.history_route.register_forward_hook(on_route))
            hooks.enter_context(
                layer.gate.register_forward_hook(lambda _, __, mixed: alphas.append(mixed[1][0]))
            )
        generator.score([item], [draft.script], context)
    tokens = [*draft.script.words, END_MARK]
    steps = {
        "token": tokens,
        "is_copied": [*(move >= 0 for move in draft.script.moves), True],
        "history_share": (1 - torch.stack(alphas).mean(dim=(0, 2))).tolist(),
    }
    posts = list(request.history[-len(item.history) :])
    bag, forms = generator.favoured_words([item], context), generator.profile.vocabulary.forms
    favoured = pd.Series(bag.strengths[0].tolist(), [forms[word] for word in bag.words[0]])
    return Trace(
        pd.DataFrame(steps),
        pd.DataFrame(torch.stack(weights).mean(dim=0).tolist(), tokens, posts),
        favoured[favoured > 0].sort_values(ascending=False),
    )
