"""The Transformer's layers again, for inference on a CPU. Read the plain ones first.

At a laptop's sizes, calling an operation costs as much as its arithmetic. So these use NumPy,
whose calls are cheaper than torch's, and multiply out beforehand the weights that always follow
one another. A vector here ends in a 1, so that a matrix's last row is its bias. N is B * T.
"""

from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor, nn

from xstyle.layers.attention import MultiHeadAttention, Sequences
from xstyle.layers.decoder import Decoder, DecoderLayer, Memory
from xstyle.layers.history import BiAttention
from xstyle.layers.transformer import Encoder

Array = np.ndarray
HIDDEN = np.float32(-1e30)  # as a score; infinity would not survive a matrix product


def affine(weight: Tensor, bias: Tensor | None = None) -> Array:
    """A linear layer as one matrix (inputs + 1, outputs)."""
    last = weight.new_zeros(len(weight)) if bias is None else bias
    return torch.cat([weight.T, last[None]]).detach().numpy()


def of_linear(linear: Any) -> Array:
    return affine(linear.weight, linear.bias)


def keeping_one(matrix: Array) -> Array:
    """The same map, whose results also end in a 1."""
    return np.hstack([matrix, np.eye(len(matrix), 1, 1 - len(matrix), dtype=np.float32)])


class Attended(NamedTuple):
    """Vectors that serve as both keys and values."""

    vectors: Array  # (B, T, D + 1)
    hidden: Array | None  # (B, T, 1 or W * H): added to the scores

    @classmethod
    def of(cls, sequences: Sequences) -> "Attended":
        return cls(_with_one(sequences.vectors.numpy()), _hidden(sequences.is_real.numpy()))

    def select(self, rows: list[int]) -> "Attended":
        return Attended(self.vectors[rows], None if self.hidden is None else self.hidden[rows])


def _with_one(vectors: Array) -> Array:
    extended = np.empty((*vectors.shape[:2], vectors.shape[2] + 1), np.float32)
    extended[..., :-1], extended[..., -1] = vectors, 1
    return extended


def _hidden(is_real: Array) -> Array | None:
    return (~is_real * HIDDEN)[..., None] if b"\0" in is_real.tobytes() else None


class Stream:
    """The residual stream, kept so that a LayerNorm is only a division by the vector's length.

    Its last place holds the root of epsilon, and all that is added to it has a mean of zero.
    A routing gate can see the mean, though: with `keeps_mean`, each norm takes it away anew.
    """

    def __init__(self, norm: nn.LayerNorm, *, keeps_mean: bool = False) -> None:
        width = len(norm.weight)
        centring = np.eye(width + 1, dtype=np.float32)
        centring[:-1, :-1] -= 1 / width
        self._centring = centring if keeps_mean else None
        self.last = (width * norm.eps) ** 0.5
        # Takes plain vectors (N, D) onto the stream.
        self.addition = np.eye(width, width + 1, dtype=np.float32) if keeps_mean else centring[:-1]

    def unit(self, stream: Array) -> Array:
        if self._centring is not None:
            stream = stream.dot(self._centring)
        unit = stream / np.sqrt(np.vecdot(stream, stream))[:, None]
        unit[:, -1] = 1
        return unit

    @staticmethod
    def rest_of(norm: Any) -> Array:
        """The matrix from `unit`'s result to the norm's own."""
        return keeping_one(affine(norm.weight.diag() * len(norm.weight) ** 0.5, norm.bias))


class FoldedAttention:
    """The query takes in the key's weights, and the merge the value's: two projections, not four.

    In each head, (x W_q) . (m W_k) = (x W_q W_k^T) . m. The three matrices given are applied to
    the queries and to the attended vectors beforehand, and to the result afterwards.
    """

    def __init__(
        self, plain: MultiHeadAttention, queries: Array, attended: Array, result: Array
    ) -> None:
        def by_head(matrix: Array) -> Array:  # (H, D + 1, D / H)
            return matrix.reshape(len(matrix), plain.heads, -1).swapaxes(0, 1)

        query = by_head(queries @ of_linear(plain.query))
        key, value = (by_head(attended @ of_linear(part)) for part in (plain.key, plain.value))
        self._query = np.hstack([*(query @ key.mT)]) / key.shape[2] ** 0.5
        merge = of_linear(plain.merge) @ result
        self._merge = np.vstack([*(value @ merge[:-1].reshape(plain.heads, key.shape[2], -1))])
        self._merge[-1] += merge[-1]

    def __call__(self, queries: Array, vectors: Array, hidden: Array | None) -> Array:
        """Attend with queries (B * W, D + 1) to the parts of an `Attended`."""
        asked = queries.dot(self._query).reshape(len(vectors), -1, vectors.shape[2])
        weights = vectors @ asked.mT  # (B, T, W * H): NumPy reduces a middle axis fastest
        if hidden is not None:
            weights += hidden
        weights -= np.maximum.reduce(weights, 1, keepdims=True)
        np.exp(weights, weights)
        weights /= np.add.reduce(weights, 1, keepdims=True)
        return (weights.mT @ vectors).reshape(len(queries), -1).dot(self._merge)


class _FeedForward:
    def __init__(self, plain: Any, stream: Stream) -> None:
        self._up = stream.rest_of(plain[0]) @ keeping_one(of_linear(plain[1]))
        self._down = of_linear(plain[3]) @ stream.addition
        self._zeros = np.zeros(len(self._down), np.float32)  # a scalar 0 takes a slower loop

    def __call__(self, unit: Array) -> Array:
        inner = unit.dot(self._up)
        return np.maximum(inner, self._zeros, out=inner).dot(self._down)


class FoldedEncoder:
    """Stands in for an `Encoder`. Equal neighbours, as in UMA's ten requests, are encoded once."""

    def __init__(self, plain: Encoder) -> None:
        self._stream = stream = Stream(plain.norm)
        self._exit = stream.rest_of(plain.norm)[:, :-1].copy()
        self._layers = []
        layer: Any
        for layer in plain.layers:
            normed = stream.rest_of(layer.norm)
            attention = FoldedAttention(layer.attention, normed, normed, stream.addition)
            self._layers.append((attention, _FeedForward(layer.feed_forward, stream)))

    def __call__(self, tokens: Sequences, leading: Tensor | None = None) -> Sequences:
        vectors, is_real = tokens.vectors.numpy(), tokens.is_real.numpy()
        if leading is not None:
            first = leading.numpy()
            vectors = np.concatenate([first, vectors], 1)
            is_real = np.concatenate([np.ones(first.shape[:2], bool), is_real], 1)
        if len(vectors) == 1:
            encoded = self._encode(vectors, is_real)
        else:
            differs = (vectors[1:] != vectors[:-1]).any((1, 2))
            is_new = np.append(True, differs | (is_real[1:] != is_real[:-1]).any(1))
            encoded = self._encode(vectors[is_new], is_real[is_new])[is_new.cumsum() - 1]
        return Sequences(torch.from_numpy(encoded), torch.from_numpy(is_real))

    def _encode(self, vectors: Array, is_real: Array) -> Array:
        unit, hidden = self._stream.unit, _hidden(is_real)
        stream = vectors.reshape(is_real.size, -1).dot(self._stream.addition)
        stream[:, -1] = self._stream.last
        for attention, feed_forward in self._layers:
            normed = unit(stream)
            stream += attention(normed, normed.reshape(*is_real.shape, -1), hidden)
            stream += feed_forward(unit(stream))
        return unit(stream).dot(self._exit).reshape(vectors.shape)


class FoldedBiAttention:
    """Stands in for a `BiAttention`."""

    def __init__(self, plain: BiAttention) -> None:
        self._ways = []
        for way in (plain.post_aware, plain.history_aware):
            same = np.eye(way.query.in_features + 1 if way else 1, dtype=np.float32)
            self._ways.append(way and FoldedAttention(way, same, same, same[:-1, :-1]))

    def __call__(self, post: Sequences, history: Sequences) -> list[Sequences]:
        sides = [post, history]
        read = [Attended.of(side) for side in sides]
        for own, way in enumerate(self._ways):
            if way:
                vectors = read[own].vectors
                added = way(vectors.reshape(-1, vectors.shape[2]), *read[1 - own])
                enriched = vectors[..., :-1] + added.reshape(*vectors.shape[:2], -1)
                sides[own] = Sequences(torch.from_numpy(enriched), sides[own].is_real)
        return sides


class Cache(NamedTuple):
    """All that the decoder attends to. A step is written again when its draft fails."""

    written: list[Array]  # for each layer: (B, steps, D + 1)
    routes: list[Attended]  # the post, and perhaps the history

    def select(self, rows: list[int]) -> "Cache":
        return Cache([each[rows] for each in self.written], [r.select(rows) for r in self.routes])


class FoldedDecoder:
    """A `Decoder` in which each row may stand at a step of its own."""

    def __init__(self, plain: Decoder) -> None:
        self.stream = Stream(plain.norm, keeps_mean=plain.stack[0].gate is not None)
        self.exit = self.stream.rest_of(plain.norm)
        self._layers = [_FoldedDecoderLayer(layer, self.stream) for layer in plain.stack]
        self._heads = plain.stack[0].self_attention.heads

    def begin(self, memory: Memory, steps: int) -> Cache:
        size = len(memory.post.vectors), steps, len(self.exit)
        routes = [Attended.of(side) for side in (memory.post, memory.history) if side is not None]
        return Cache([np.zeros(size, np.float32) for _ in self._layers], routes)

    def __call__(self, stream: Array, cache: Cache, steps: Array, seen: int) -> Array:
        """From inputs on the stream (B * W, D + 1) to states, once multiplied by `exit`.

        `steps` (B, W) are the inputs' numbers. Only those below `seen` are attended to.
        """
        rows, room, _ = cache.written[0].shape
        slots = (steps + np.arange(0, rows * room, room)[:, None]).ravel()
        hidden = _future(room)[:seen].take(steps.repeat(self._heads, 1), 1).swapaxes(0, 1)
        for layer, written in zip(self._layers, cache.written, strict=True):
            unit = written.reshape(rows * room, -1)[slots] = self.stream.unit(stream)
            stream += layer.self_attention(unit, written[:, :seen], hidden)
            stream += layer.routed(stream, self.stream.unit(stream), cache.routes)
            stream += layer.feed_forward(self.stream.unit(stream))
        return self.stream.unit(stream)


@lru_cache(maxsize=128)
def _future(steps: int) -> Array:
    """What hides each step (a row) from those before it (the columns)."""
    return np.tri(steps, k=-1, dtype=np.float32) * HIDDEN


class _FoldedDecoderLayer:
    def __init__(self, plain: DecoderLayer, stream: Stream) -> None:
        own, asking = stream.rest_of(plain.self_norm), stream.rest_of(plain.route_norm)
        self.self_attention = FoldedAttention(plain.self_attention, own, own, stream.addition)
        self._routes = [
            FoldedAttention(route, asking, np.eye(len(own), dtype=np.float32), stream.addition)
            for route in (plain.post_route, plain.history_route)
            if route is not None
        ]
        self._gate = None
        if plain.gate is not None:  # halved, as sigmoid(x) = (1 + tanh(x / 2)) / 2
            gate = of_linear(plain.gate.linear) / 2
            gate = np.insert(gate, len(own) - 1, 0, axis=0)
            gate[-1] /= stream.last
            self._gate = gate @ stream.addition
        self.feed_forward = _FeedForward(plain.feed_forward, stream)

    def routed(self, stream: Array, queries: Array, attended: list[Attended]) -> Array:
        """What the attention routes add to the stream."""
        post = self._routes[0](queries, *attended[0])
        if len(self._routes) == 1:
            return post
        history = self._routes[1](queries, *attended[1])
        if self._gate is None:
            return post + history
        lean = np.tanh(np.concatenate([stream + post, stream + history], 1).dot(self._gate))
        return (post + history + lean * (post - history)) / 2
