"""Multi-head attention, with keys and values that can be computed once and reused.

Embeddings and the pre-norm Transformer encoder.

The Transformer decoder's layers, with keys and values that are computed once.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple, cast

import numpy as np
import torch
from torch import Tensor, nn

from xstyle.layers.tensors import Texts, Words, rows_of


class Sequences(NamedTuple):
    """A padded batch of vector sequences."""

    vectors: Tensor  # (B, T, D)
    is_real: Tensor  # (B, T), False at padding

    def mean(self) -> Tensor:
        weights = self.is_real / self.is_real.sum(dim=1, keepdim=True)  # (B, T)
        return (weights.unsqueeze(-1) * self.vectors).sum(dim=1)  # (B, D)

    def padded_to(self, length: int) -> "Sequences":
        more, pad = (0, length - self.is_real.shape[1]), nn.functional.pad
        return Sequences(pad(self.vectors, (0, 0, *more)), pad(self.is_real, more))


class KeysValues(NamedTuple):
    """What is attended to, split into H heads."""

    keys: Tensor  # (B, H, T, D / H)
    values: Tensor  # (B, H, T, D / H)
    hidden: Tensor  # added to the scores (B, H, queries, T): 0, or minus infinity to hide a key


class MultiHeadAttention(nn.Module):
    """softmax(Q K^T / sqrt(d_k)) V in several heads (persona paper, Eqs. 5 to 7)."""

    def __init__(self, width: int, heads: int, dropout: float = 0.0) -> None:
        super().__init__()
        self.heads, self.dropout = heads, dropout
        self.query = nn.Linear(width, width)
        self.key = nn.Linear(width, width, bias=False)
        self.value = nn.Linear(width, width)
        self.merge = nn.Linear(width, width)

    def read(self, attended: Sequences) -> KeysValues:
        hidden = torch.where(attended.is_real, 0.0, -torch.inf)[:, None, None]
        return KeysValues(*self.project(attended.vectors), hidden)

    def project(self, vectors: Tensor) -> tuple[Tensor, Tensor]:
        return self._split(self.key(vectors)), self._split(self.value(vectors))

    def weights(self, queries: Tensor, attended: KeysValues) -> Tensor:
        """Eqs. 5 and 6: (B, H, queries, T). Spelt out, this beats the fused kernel on a CPU."""
        scaled = self.query(queries) / attended.keys.shape[-1] ** 0.5
        return (self._split(scaled) @ attended.keys.mT + attended.hidden).softmax(dim=-1)

    def forward(self, queries: Tensor, attended: KeysValues) -> Tensor:
        mixed = self.weights(queries, attended) @ attended.values  # Eq. 7
        merged = self.merge(mixed.transpose(1, 2).flatten(2))  # (B, queries, D)
        return torch.dropout(merged, self.dropout, self.training) if self.dropout else merged

    def start_transparent(self) -> None:
        """Begin by passing attended vectors on unchanged: a short run is slow to learn that."""
        nn.init.eye_(self.value.weight)
        nn.init.eye_(self.merge.weight)

    def _split(self, vectors: Tensor) -> Tensor:
        return vectors.unflatten(-1, (self.heads, -1)).transpose(1, 2).contiguous()


POSITIONS = 256


@dataclass(frozen=True)
class Shape:
    """The sizes of one Transformer stack."""

    width: int
    layers: int
    heads: int
    feed_forward: int
    dropout: float = 0.0


class Embedding(nn.Module):
    """Word vectors, and learned position vectors that start as sinusoids."""

    def __init__(self, words: int, width: int) -> None:
        super().__init__()
        self.words = nn.Parameter(torch.randn(words, width) / width**0.5)  # (V, D)
        angles = torch.arange(POSITIONS)[:, None] / 1000 ** torch.linspace(0, 1, width // 2)
        self.positions = nn.Parameter(torch.cat([angles.sin(), angles.cos()], dim=1))
        self.scale = width**0.5

    def forward(self, words: Words) -> Tensor:
        """Word vectors (B, T, D). A distribution gets the mean under it (MSSRNet, Eq. 5)."""
        if isinstance(words, Tensor):
            # A dense gradient would fill the whole table with zeros at every look-up.
            return nn.functional.embedding(words, self.words, sparse=True) * self.scale
        written, copied, source = words
        vectors = written @ self.words[: written.shape[-1]] * self.scale
        return vectors + copied @ self(source) if copied.shape[-1] else vectors

    def move_towards(self, vectors: np.ndarray, share: float) -> None:
        """Start the word vectors that share of the way to given ones (V, D)."""
        self.words.data.lerp_(torch.from_numpy(vectors).to(self.words.device), share)

    def at(self, first: int, count: int) -> Tensor:
        """The vectors (count, D) of positions `first`, `first` + 1, ..."""
        if first + count <= POSITIONS:
            return self.positions[first : first + count]
        places = torch.arange(first, first + count, device=self.positions.device)
        return self.positions[places.clamp(max=POSITIONS - 1)]

    def placed(self, words: Words, first: int = 0) -> Tensor:
        """Word vectors plus position vectors, from position `first` on."""
        vectors = self(words)
        return vectors + self.at(first, vectors.shape[1])

    def read(self, texts: Texts) -> Sequences:
        """Texts as an encoder takes them."""
        return Sequences(self.placed(texts.words), texts.is_real)


def feed_forward(shape: Shape) -> nn.Sequential:
    return nn.Sequential(
        nn.LayerNorm(shape.width),
        nn.Linear(shape.width, shape.feed_forward),
        nn.ReLU(),
        nn.Linear(shape.feed_forward, shape.width),
        *([nn.Dropout(shape.dropout)] if shape.dropout else []),
    )


class EncoderLayer(nn.Module):
    """Self-attention, then a feed-forward network, each with a residual connection."""

    def __init__(self, shape: Shape) -> None:
        super().__init__()
        self.norm = nn.LayerNorm(shape.width)
        self.attention = MultiHeadAttention(shape.width, shape.heads, shape.dropout)
        self.feed_forward = feed_forward(shape)

    def forward(self, vectors: Tensor, is_real: Tensor) -> Tensor:
        normed = self.norm(vectors)
        vectors = vectors + self.attention(normed, self.attention.read(Sequences(normed, is_real)))
        return vectors + self.feed_forward(vectors)


class Encoder(nn.Module):
    """Encode tokens, perhaps behind some leading vectors, such as a style token or <cls>."""

    def __init__(self, shape: Shape) -> None:
        super().__init__()
        self.layers = nn.ModuleList(EncoderLayer(shape) for _ in range(shape.layers))
        self.norm = nn.LayerNorm(shape.width)

    def forward(self, tokens: Sequences, leading: Tensor | None = None) -> Sequences:
        vectors, is_real = tokens  # (B, T, D); leading: (B, L, D), which take no position
        if leading is not None:
            vectors = torch.cat([leading, vectors], dim=1)  # (B, L + T, D)
            is_real = nn.functional.pad(is_real, (leading.shape[1], 0), value=True)
        for layer in self.layers:
            vectors = layer(vectors, is_real)
        return Sequences(self.norm(vectors), is_real)


@dataclass
class LayerCache:
    """One layer's keys and values, so that each decoding step only computes its own."""

    post: KeysValues
    history: KeysValues | None = None
    written: KeysValues | None = None

    def select(self, rows: Tensor) -> "LayerCache":
        written = self.written
        if written is not None:  # its mask is the same for every row
            written = written._replace(keys=written.keys[rows], values=written.values[rows])
        return LayerCache(rows_of(self.post, rows), rows_of(self.history, rows), written)


class DecoderLayer(nn.Module):
    """Self-attention, attention to the encoded post, then a feed-forward network."""

    def __init__(self, shape: Shape) -> None:
        super().__init__()
        width, heads = shape.width, shape.heads
        self.self_norm, self.route_norm = nn.LayerNorm(width), nn.LayerNorm(width)
        self.self_attention = MultiHeadAttention(width, heads, shape.dropout)
        self.post_route = MultiHeadAttention(width, heads, shape.dropout)
        self.feed_forward = feed_forward(shape)

    def begin(self, post: Sequences, history: Sequences | None) -> LayerCache:
        return LayerCache(self.post_route.read(post))

    def forward(self, states: Tensor, cache: LayerCache, bias: Tensor | None = None) -> Tensor:
        """`states` is (B, S, D). `bias` (H, S, T) is added to the scores over the post."""
        normed = self.self_norm(states)
        states = states + self.self_attention(normed, self._written(normed, cache))
        post = cache.post if bias is None else cache.post._replace(hidden=cache.post.hidden + bias)
        states = self.attend(states, post, cache.history)
        return states + self.feed_forward(states)

    def attend(self, states: Tensor, post: KeysValues, history: KeysValues | None) -> Tensor:
        return states + self.post_route(self.route_norm(states), post)

    def _written(self, normed: Tensor, cache: LayerCache) -> KeysValues:
        """Add these steps to the earlier ones. A step sees itself and those before it."""
        steps = normed.shape[1]
        keys, values = self.self_attention.project(normed)
        if cache.written is not None:
            keys = torch.cat([cache.written.keys, keys], dim=2)
            values = torch.cat([cache.written.values, values], dim=2)
        future = keys.new_full((steps, keys.shape[2]), -torch.inf).triu(keys.shape[2] - steps + 1)
        cache.written = KeysValues(keys, values, future)
        return cache.written


LayerKind = Callable[[Shape], DecoderLayer]


class Decoder(nn.Module):
    """A stack of layers. Call `begin`, then feed it a whole output at once or step by step."""

    def __init__(self, shape: Shape, layer: LayerKind = DecoderLayer) -> None:
        super().__init__()
        self.layers = nn.ModuleList(layer(shape) for _ in range(shape.layers))
        self.norm = nn.LayerNorm(shape.width)

    @property
    def stack(self) -> list[DecoderLayer]:
        """`layers`, for the type checker."""
        return cast(list[DecoderLayer], self.layers)

    def begin(self, post: Sequences, history: Sequences | None = None) -> list[LayerCache]:
        return [layer.begin(post, history) for layer in self.stack]

    def forward(
        self, inputs: Tensor, caches: list[LayerCache], bias: Tensor | None = None
    ) -> Tensor:
        for layer, cache in zip(self.stack, caches, strict=True):
            inputs = layer(inputs, cache, bias)
        return self.norm(inputs)  # (B, S, D)
