"""Look inside a trained model of either paper, for the notebooks and widgets.

For the persona model, these show one post in several authors' styles, and how the decoder uses the
history. For MSSRNet, they show what its vectors hold: its Figures 1 and 4, and linear probes.
"""

from collections import Counter
from collections.abc import Sequence
from contextlib import ExitStack
from random import Random
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
import torch
from numpy.typing import NDArray
from sklearn.linear_model import RidgeClassifier
from sklearn.manifold import TSNE
from sklearn.model_selection import KFold, cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from torch import Tensor

from xstyle.corpus.dataset import Case, Dataset
from xstyle.corpus.examples import Request
from xstyle.errors import InputError
from xstyle.formats.models import MSSRNetNetwork
from xstyle.layers.tensors import Texts
from xstyle.layers.transformer import MultiHeadAttention, Sequences
from xstyle.papers.mssrnet import MSSRNetGenerator
from xstyle.papers.persona import PersonaGenerator, RoutedLayer
from xstyle.plus.history import HistoryRoute
from xstyle.systems.model import Model
from xstyle.training.generator import Tokens

# These differ in their decoders alone, which nothing here reads.
WithStyleVectors = MSSRNetGenerator | MSSRNetNetwork

END_MARK = "(end)"
_DRAWN = 150  # posts in a view
_PROBED_WORDS = 50  # the commonest
_PROBED_TOKENS = 4000


class Trace(NamedTuple):
    """One rewrite, seen from inside. Attention is averaged over heads and layers."""

    steps: pd.DataFrame  # per output token: token, is_copied (in the source), history_share
    attention: pd.DataFrame  # output tokens down, history posts across; rows sum to 1


class _Encodings(NamedTuple):
    """A batch of posts as each of the three encoders sees it."""

    ids: torch.Tensor
    content: Sequences  # C, Eq. 2
    style: Sequences  # S_y, Eq. 1
    teacher: Sequences  # S_x, Eq. 6


def first_case(dataset: Dataset) -> Case:
    """A dev case to teach with: short, with a long history, and with several words to change."""

    def suitability(case: Case) -> tuple[int, bool, int]:
        tokens = case.example.tokens
        wanted = dataset.tokeniser(case.references[0]) if case.references else tokens
        return len(case.history), len(tokens) < 30, len(set(tokens) - set(wanted))

    return max(dataset.cases("dev")[:30], key=suitability)


def voices(model: Model, dataset: Dataset, case: Case, authors: int) -> pd.DataFrame:
    """One post rewritten under its author's history, and under those of others drawn at random."""
    others = [name for name in dataset.histories.authors(case.target) if name != case.voice]
    histories = {case.voice: case.history} | {
        name: dataset.histories.of(name, case.target, model.generator.history_posts)
        for name in Random(0).sample(others, min(authors - 1, len(others)))
    }
    rows = [
        {
            "author": name,
            "their latest post": history[-1].text if history else "",
            "source": case.example.text,
            "output": str(
                model.transfer(case.example.text, case.target, [p.text for p in history])
            ),
        }
        for name, history in histories.items()
    ]
    return pd.DataFrame(rows)


def has_gate(model: Model) -> bool:
    """Whether a model is the paper's network with the gate of Eq. 13, and so can be traced."""
    is_persona = isinstance(model.generator, PersonaGenerator)
    return is_persona and model.uses_history and model.settings.history.entry == "gate"


@torch.no_grad()
def trace(model: Model, request: Request, strength: float | None = None) -> Trace:
    """Rewrite one post, then replay the rewrite with hooks on each history route and gate.

    The replay gives one row for each token, where a beam search has one for each candidate.
    """
    generator, item = model.on_tokens, model.item(request)
    if not (has_gate(model) and item.history):
        raise InputError("a trace needs a history, and a model with a routing gate such as persona")
    with generator.at_strength(strength):
        words = generator.generate([item])[0].script.words
    weights: list[Tensor] = []
    alphas: list[Tensor] = []

    def on_route(route: MultiHeadAttention, inputs: Sequence[Any], _: Tensor) -> None:
        weights.append(route.weights(*inputs)[0].mean(dim=0))

    with ExitStack() as hooks:
        for layer in generator.modules():
            if isinstance(layer, RoutedLayer) and layer.gate is not None:
                hooks.enter_context(layer.history_route.register_forward_hook(on_route))
                hooks.enter_context(
                    layer.gate.register_forward_hook(lambda _, __, out: alphas.append(out[1][0]))
                )
        generator.log_likelihood([item], [words])
    posts = list(request.history[-len(item.history) :])
    if not weights or weights[0].shape[-1] != len(posts):
        raise InputError(f"{model.system} does not attend post by post, so it cannot be traced")
    tokens = [*words, END_MARK]
    steps = {
        "token": tokens,
        "is_copied": [*(word in item.source for word in words), True],
        "history_share": (1 - torch.stack(alphas).mean(dim=(0, 2))).tolist(),
    }
    attention = pd.DataFrame(torch.stack(weights).mean(dim=0).tolist(), tokens, posts)
    return Trace(pd.DataFrame(steps), attention)


def history_attention(model: Model, request: Request, output: str) -> pd.Series | None:
    """The attention that each history post gets (Eq. 12) while the model reads out `output`.

    It is the mean over tokens, heads and layers, indexed by the posts that the model reads, oldest
    first. It is None if the model does not attend to them post by post.
    """
    routes = [
        module.history_route if isinstance(module, RoutedLayer) else module.attention
        for module in model.generator.modules()
        if isinstance(module, RoutedLayer | HistoryRoute)
    ]
    if not (routes and model.uses_history and request.history):
        return None
    weights: list[Tensor] = []

    def on_route(route: MultiHeadAttention, inputs: Sequence[Any], _: Tensor) -> None:
        weights.append(route.weights(*inputs)[0].mean(dim=(0, 1)))

    with ExitStack() as hooks:
        for route in routes:
            hooks.enter_context(route.register_forward_hook(on_route))
        model.log_likelihood([request], [output])
    posts = list(request.history[-model.generator.history_posts :])
    if not weights or len(weights[0]) != len(posts):
        return None
    return pd.Series(torch.stack(weights).mean(dim=0).tolist(), posts)


def style_strengths(model: Model, text: str, style: str, target: str) -> pd.DataFrame:
    """Figure 1: each token's weight in the teacher's pooling, and in the move to `target`."""
    generator, tokens = _generator(model), _tokens(model, text)
    own, other = (_encode(model, [tokens], [name]) for name in (style, target))
    moved = (other.style.vectors - own.style.vectors).norm(dim=-1)[0]
    columns = {
        "teacher's weight": generator.teacher.pooling.weights(own.teacher)[0].detach(),
        "style vector's move": moved / moved.sum(),
    }
    return pd.DataFrame({name: v.tolist() for name, v in columns.items()}, [*tokens, END_MARK])


def views(model: Model, rewrites: pd.DataFrame) -> pd.DataFrame:
    """Figure 4: t-SNE of posts' mean vectors, as view, group, x and y, from a run's outputs."""
    rewrites = rewrites.sample(min(_DRAWN, len(rewrites)), random_state=0)
    styles = list(rewrites["source_style"])
    source = _encode(model, [_tokens(model, text) for text in rewrites["source"]], styles)
    output = _encode(model, [_tokens(model, text) for text in rewrites["output"]], styles)

    def named(kind: str) -> list[str]:
        return [f"{kind}, {style}" for style in styles]

    count = len(styles)
    pairs = {
        "(a) content and style": (source.content, source.style, named("content") + named("style")),
        "(b) content, before and after": (
            source.content,
            output.content,
            ["source"] * count + ["rewrite"] * count,
        ),
        "(c) teacher and student": (
            source.teacher,
            source.style,
            named("teacher") + named("student"),
        ),
    }
    tables = []
    for view, (one, other, groups) in pairs.items():
        vectors = torch.cat([one.mean(), other.mean()]).numpy()
        tsne = TSNE(perplexity=min(30, count / 2), max_iter=400, random_state=0)
        x, y = tsne.fit_transform(vectors).T
        tables.append(pd.DataFrame({"view": view, "group": groups, "x": x, "y": y}))
    return pd.concat(tables, ignore_index=True)


def probes(model: Model, texts: Sequence[str], styles: Sequence[str]) -> pd.DataFrame:
    """How well a linear classifier reads a post's style, and a token's word, from each space.

    Disentangled spaces would leave style at chance in the content vectors, and words at chance
    in the style vectors.
    """
    encodings = _encode(model, [_tokens(model, text) for text in texts], styles)
    mask = encodings.content.mask
    words = encodings.ids[mask].numpy()
    common = [word for word, _ in Counter(words.tolist()).most_common(_PROBED_WORDS)]
    probed = np.flatnonzero(np.isin(words, common))[:_PROBED_TOKENS]
    rows = {
        name: (
            probe(space.mean().numpy(), np.array(styles)),
            probe(space.vectors[mask].numpy()[probed], words[probed]),
        )
        for name, space in (
            ("content vectors", encodings.content),
            ("style vectors", encodings.style),
        )
    }
    rows["always the commonest"] = (
        _commonest_share(styles),
        _commonest_share(words[probed].tolist()),
    )
    return pd.DataFrame.from_dict(rows, orient="index", columns=["style read", "word read"])


def probe(vectors: NDArray[np.float32], labels: NDArray) -> float:
    """Accuracy on held-out rows, over three folds."""
    classifier = make_pipeline(StandardScaler(), RidgeClassifier())
    folds = KFold(3, shuffle=True, random_state=0)
    return float(cross_val_score(classifier, vectors.astype(np.float64), labels, cv=folds).mean())


def _commonest_share(labels: Sequence[object]) -> float:
    return max(Counter(labels).values()) / len(labels)


def _generator(model: Model) -> WithStyleVectors:
    if not isinstance(model.generator, WithStyleVectors):
        raise InputError(f"{model.system} has no style vectors: give an mssrnet model")
    return model.generator


def _tokens(model: Model, text: str) -> Tokens:
    return model.item(Request(text, model.styles[0])).source


@torch.no_grad()
def _encode(model: Model, posts: Sequence[Tokens], styles: Sequence[str]) -> _Encodings:
    generator = _generator(model)
    ids = generator.ids(posts)
    numbers = torch.tensor(list(map(generator.profile.style_number, styles)))
    source = generator.embedding.sequences(Texts.of(ids))
    return _Encodings(
        ids,
        generator.content_encoder(source),
        generator.style_generator(source, numbers),
        generator.teacher.states(Texts.of(ids)),
    )
