"""The standard parts of a pre-norm Transformer: attention, embeddings, the encoder and the decoder.

B is the batch, T a text's tokens, S an output's steps, D the width, H the number of heads and V
the size of the vocabulary.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple, cast

import numpy as np
import torch
from torch import Tensor, nn

from xstyle.layers.tensors import Texts, Words, select_rows

_POSITIONS = 256


@dataclass(frozen=True)
class TransformerConfig:
    """The sizes of one Transformer stack."""

    width: int
    layers: int
    heads: int
    feed_forward: int
    dropout: float = 0.0


class Sequences(NamedTuple):
    """A padded batch of vector sequences."""

    vectors: Tensor  # (B, T, D)
    mask: Tensor  # (B, T), False at padding

    def mean(self) -> Tensor:
        weights = self.mask / self.mask.sum(dim=1, keepdim=True)  # (B, T)
        return (weights.unsqueeze(-1) * self.vectors).sum(dim=1)  # (B, D)

    def padded_to(self, length: int) -> "Sequences":
        more, pad = (0, length - self.mask.shape[1]), nn.functional.pad
        return Sequences(pad(self.vectors, (0, 0, *more)), pad(self.mask, more))


class KeysValues(NamedTuple):
    """What is attended to, split into H heads."""

    keys: Tensor  # (B, H, T, D / H)
    values: Tensor  # (B, H, T, D / H)
    bias: Tensor  # added to the scores (B, H, queries, T): 0, or minus infinity to hide a key


class MultiHeadAttention(nn.Module):
    """softmax(Q K^T / sqrt(d_k)) V in several heads (persona paper, Eqs. 5 to 7)."""

    def __init__(self, width: int, heads: int, dropout: float = 0.0) -> None:
        super().__init__()
        self.heads, self.dropout = heads, dropout
        self.query = nn.Linear(width, width)
        self.key = nn.Linear(width, width, bias=False)
        self.value = nn.Linear(width, width)
        self.merge = nn.Linear(width, width)

    def keys_values(self, attended: Sequences) -> KeysValues:
        """Project the attended vectors once, for any number of queries and decoding steps."""
        bias = torch.where(attended.mask, 0.0, -torch.inf)[:, None, None]
        return KeysValues(*self.project(attended.vectors), bias)

    def project(self, vectors: Tensor) -> tuple[Tensor, Tensor]:
        return self._split(self.key(vectors)), self._split(self.value(vectors))

    def weights(self, queries: Tensor, attended: KeysValues) -> Tensor:
        """Eqs. 5 and 6: (B, H, queries, T). On a CPU this is faster than the fused kernel."""
        scaled = self.query(queries) / attended.keys.shape[-1] ** 0.5
        return (self._split(scaled) @ attended.keys.mT + attended.bias).softmax(dim=-1)

    def forward(self, queries: Tensor, attended: KeysValues) -> Tensor:
        mixed = self.weights(queries, attended) @ attended.values  # Eq. 7
        merged = self.merge(mixed.transpose(1, 2).flatten(2))  # (B, queries, D)
        return torch.dropout(merged, self.dropout, self.training) if self.dropout else merged

    def init_identity(self) -> None:
        """Start by passing attended vectors on unchanged, which a short run is slow to learn."""
        nn.init.eye_(self.value.weight)
        nn.init.eye_(self.merge.weight)

    def _split(self, vectors: Tensor) -> Tensor:
        return vectors.unflatten(-1, (self.heads, -1)).transpose(1, 2).contiguous()


class Embedding(nn.Module):
    """Word vectors, and learned position vectors that start as sinusoids."""

    def __init__(self, words: int, width: int) -> None:
        super().__init__()
        self.words = nn.Parameter(torch.randn(words, width) / width**0.5)  # (V, D)
        angles = torch.arange(_POSITIONS)[:, None] / 1000 ** torch.linspace(0, 1, width // 2)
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

    def init_towards(self, vectors: np.ndarray, share: float) -> None:
        """Start the word vectors that share of the way to given ones (V, D)."""
        self.words.data.lerp_(torch.from_numpy(vectors).to(self.words.device), share)

    def position_vectors(self, first: int, count: int) -> Tensor:
        """The vectors (count, D) of positions `first`, `first` + 1, ..."""
        if first + count <= _POSITIONS:
            return self.positions[first : first + count]
        indices = torch.arange(first, first + count, device=self.positions.device)
        return self.positions[indices.clamp(max=_POSITIONS - 1)]

    def with_positions(self, words: Words, first: int = 0) -> Tensor:
        """Word vectors plus position vectors, from position `first` on."""
        vectors = self(words)
        return vectors + self.position_vectors(first, vectors.shape[1])

    def sequences(self, texts: Texts) -> Sequences:
        """Texts as an encoder takes them."""
        return Sequences(self.with_positions(texts.words), texts.mask)


def _feed_forward(config: TransformerConfig) -> nn.Sequential:
    return nn.Sequential(
        nn.LayerNorm(config.width),
        nn.Linear(config.width, config.feed_forward),
        nn.ReLU(),
        nn.Linear(config.feed_forward, config.width),
        *([nn.Dropout(config.dropout)] if config.dropout else []),
    )


class EncoderLayer(nn.Module):
    """Self-attention, then a feed-forward network, each with a residual connection."""

    def __init__(self, config: TransformerConfig) -> None:
        super().__init__()
        self.norm = nn.LayerNorm(config.width)
        self.attention = MultiHeadAttention(config.width, config.heads, config.dropout)
        self.feed_forward = _feed_forward(config)

    def forward(self, vectors: Tensor, mask: Tensor) -> Tensor:
        normed = self.norm(vectors)
        vectors = vectors + self.attention(
            normed, self.attention.keys_values(Sequences(normed, mask))
        )
        return vectors + self.feed_forward(vectors)


class Encoder(nn.Module):
    """Encode tokens, perhaps behind some leading vectors, such as a style token or <cls>."""

    def __init__(self, config: TransformerConfig) -> None:
        super().__init__()
        self.layers = nn.ModuleList(EncoderLayer(config) for _ in range(config.layers))
        self.norm = nn.LayerNorm(config.width)

    def forward(self, tokens: Sequences, leading: Tensor | None = None) -> Sequences:
        vectors, mask = tokens  # (B, T, D); leading: (B, L, D), which take no position
        if leading is not None:
            vectors = torch.cat([leading, vectors], dim=1)  # (B, L + T, D)
            mask = nn.functional.pad(mask, (leading.shape[1], 0), value=True)
        for layer in self.layers:
            vectors = layer(vectors, mask)
        return Sequences(self.norm(vectors), mask)


@dataclass
class LayerCache:
    """One layer's keys and values, so that each decoding step only computes its own."""

    post: KeysValues
    history: KeysValues | None = None
    output: KeysValues | None = None  # of the steps so far, for self-attention

    def select(self, rows: Tensor) -> "LayerCache":
        output = self.output
        if output is not None:  # its mask is the same for every row
            output = output._replace(keys=output.keys[rows], values=output.values[rows])
        return LayerCache(select_rows(self.post, rows), select_rows(self.history, rows), output)


class DecoderLayer(nn.Module):
    """Self-attention, attention to the encoded post, then a feed-forward network."""

    def __init__(self, config: TransformerConfig) -> None:
        super().__init__()
        width, heads = config.width, config.heads
        self.self_norm, self.route_norm = nn.LayerNorm(width), nn.LayerNorm(width)
        self.self_attention = MultiHeadAttention(width, heads, config.dropout)
        self.post_route = MultiHeadAttention(width, heads, config.dropout)
        self.feed_forward = _feed_forward(config)

    def init_cache(self, post: Sequences, history: Sequences | None) -> LayerCache:
        return LayerCache(self.post_route.keys_values(post))

    def forward(self, states: Tensor, cache: LayerCache, bias: Tensor | None = None) -> Tensor:
        """`states` is (B, S, D). `bias` (H, S, T) is added to the scores over the post."""
        normed = self.self_norm(states)
        states = states + self.self_attention(normed, self._extend(normed, cache))
        post = cache.post if bias is None else cache.post._replace(bias=cache.post.bias + bias)
        states = self.attend(states, post, cache.history)
        return states + self.feed_forward(states)

    def attend(self, states: Tensor, post: KeysValues, history: KeysValues | None) -> Tensor:
        return states + self.post_route(self.route_norm(states), post)

    def _extend(self, normed: Tensor, cache: LayerCache) -> KeysValues:
        """Add these steps to the cache. A step sees itself and those before it."""
        steps = normed.shape[1]
        keys, values = self.self_attention.project(normed)
        if cache.output is not None:
            keys = torch.cat([cache.output.keys, keys], dim=2)
            values = torch.cat([cache.output.values, values], dim=2)
        future = keys.new_full((steps, keys.shape[2]), -torch.inf).triu(keys.shape[2] - steps + 1)
        cache.output = KeysValues(keys, values, future)
        return cache.output


LayerFactory = Callable[[TransformerConfig], DecoderLayer]


class Decoder(nn.Module):
    """A stack of layers. Call `init_caches`, then feed it a whole output or one step at a time."""

    def __init__(self, config: TransformerConfig, layer: LayerFactory = DecoderLayer) -> None:
        super().__init__()
        self.layers = nn.ModuleList(layer(config) for _ in range(config.layers))
        self.norm = nn.LayerNorm(config.width)

    @property
    def stack(self) -> list[DecoderLayer]:
        """`layers`, for the type checker."""
        return cast(list[DecoderLayer], self.layers)

    def init_caches(self, post: Sequences, history: Sequences | None = None) -> list[LayerCache]:
        return [layer.init_cache(post, history) for layer in self.stack]

    def forward(
        self, inputs: Tensor, caches: list[LayerCache], bias: Tensor | None = None
    ) -> Tensor:
        for layer, cache in zip(self.stack, caches, strict=True):
            inputs = layer(inputs, cache, bias)
        return self.norm(inputs)  # (B, S, D)
