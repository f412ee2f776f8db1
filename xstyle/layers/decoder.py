"""The Transformer decoder, with one attention route to the post and perhaps one to a history."""

from dataclasses import dataclass
from typing import Literal, NamedTuple

import torch
from torch import Tensor, nn

from xstyle.layers.attention import KeysValues, MultiHeadAttention, Sequences
from xstyle.layers.padding import rows_of
from xstyle.layers.transformer import Shape, feed_forward

Routing = Literal["gate", "sum", "post"]


class WordBag(NamedTuple):
    """Words that a history favours, padded with strength zero."""

    words: Tensor  # (B, K) ids
    strengths: Tensor  # (B, K)


class Memory(NamedTuple):
    """All that an encoder hands to the decoder."""

    post: Sequences  # any leading vectors, then one vector per source token
    history: Sequences | None = None
    start: Tensor | None = None  # (B, D), in place of the start token
    favoured: WordBag | None = None


@dataclass
class LayerCache:
    """One layer's keys and values, so that each decoding step only computes its own."""

    post: KeysValues
    history: KeysValues | None
    written: KeysValues | None = None

    def select(self, rows: Tensor) -> "LayerCache":
        written = self.written
        if written is not None:  # its mask is the same for every row
            written = written._replace(keys=written.keys[rows], values=written.values[rows])
        return LayerCache(rows_of(self.post, rows), rows_of(self.history, rows), written)


class RoutingGate(nn.Module):
    """Mix the two routes, feature by feature (persona paper, Eqs. 13 and 14).

    alpha = sigmoid(W [o_p; o_h] + b),    o = alpha * o_p + (1 - alpha) * o_h
    """

    def __init__(self, width: int) -> None:
        super().__init__()
        self.linear = nn.Linear(2 * width, width)

    def forward(self, from_post: Tensor, from_history: Tensor) -> tuple[Tensor, Tensor]:
        """Return the mixture and alpha, the post's share: both (B, S, D)."""
        alpha = self.linear(torch.cat([from_post, from_history], dim=-1)).sigmoid()
        return alpha * from_post + (1 - alpha) * from_history, alpha


class DecoderLayer(nn.Module):
    """Self-attention, the attention routes (persona paper, Eqs. 11 and 12), then feed-forward."""

    def __init__(self, shape: Shape, routing: Routing) -> None:
        super().__init__()
        width, heads = shape.width, shape.heads
        self.self_norm, self.route_norm = nn.LayerNorm(width), nn.LayerNorm(width)
        self.self_attention = MultiHeadAttention(width, heads, shape.dropout)
        self.post_route = MultiHeadAttention(width, heads, shape.dropout)
        self.history_route = None if routing == "post" else MultiHeadAttention(width, heads)
        self.gate = RoutingGate(width) if routing == "gate" else None
        self.feed_forward = feed_forward(shape)

    def begin(self, memory: Memory) -> LayerCache:
        route, history = self.history_route, memory.history
        read = None if route is None or history is None else route.read(history)
        return LayerCache(self.post_route.read(memory.post), read)

    def forward(self, states: Tensor, cache: LayerCache) -> Tensor:
        normed = self.self_norm(states)  # (B, S, D)
        states = states + self.self_attention(normed, self._written(normed, cache))
        queries = self.route_norm(states)
        routed = states + self.post_route(queries, cache.post)  # Eq. 11
        if self.history_route is not None:
            recalled = self.history_route(queries, cache.history)  # Eq. 12
            routed = self.gate(routed, states + recalled)[0] if self.gate else routed + recalled
        return routed + self.feed_forward(routed)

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


class Decoder(nn.Module):
    """A stack of layers. Call `begin`, then feed it a whole output at once or step by step."""

    def __init__(self, shape: Shape, routing: Routing) -> None:
        super().__init__()
        self.stack = [DecoderLayer(shape, routing) for _ in range(shape.layers)]
        self.layers = nn.ModuleList(self.stack)
        self.norm = nn.LayerNorm(shape.width)

    def begin(self, memory: Memory) -> list[LayerCache]:
        return [layer.begin(memory) for layer in self.stack]

    def forward(self, inputs: Tensor, caches: list[LayerCache]) -> Tensor:
        for layer, cache in zip(self.stack, caches, strict=True):
            inputs = layer(inputs, cache)
        return self.norm(inputs)  # (B, S, D)
