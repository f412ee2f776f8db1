"""Attention pooling, and the two kinds of network that MSSRNet builds on it."""

import torch
from torch import Tensor, nn

from xstyle.layers.attention import Sequences
from xstyle.layers.transformer import Embedding, Encoder, Shape


class AttentionPooling(nn.Module):
    """A weighted mean of a sequence's vectors (MSSRNet, Eq. 7). Padding weighs nothing.

    v = sum_i softmax_i(v_1 . s_i) s_i
    """

    def __init__(self, width: int) -> None:
        super().__init__()
        self.query = nn.Parameter(torch.zeros(width))  # v_1; it starts as the plain mean

    def weights(self, tokens: Sequences) -> Tensor:
        scores = tokens.vectors @ self.query  # (B, T)
        return scores.masked_fill(~tokens.is_real, -torch.inf).softmax(dim=1)

    def forward(self, tokens: Sequences) -> Tensor:
        return (self.weights(tokens)[..., None] * tokens.vectors).sum(dim=1)  # (B, D)


class PooledTransformer(nn.Module):
    """Encode, pool, and give one score for each style.

    With a softmax on the scores it is MSSRNet's teacher (Eqs. 6 to 8), and without one its
    text critic (Eq. 11).
    """

    def __init__(self, words: int, styles: int, shape: Shape) -> None:
        super().__init__()
        self.embedding = Embedding(words, shape.width)
        self.encoder = Encoder(shape)
        self.pooling = AttentionPooling(shape.width)
        self.output = nn.Linear(shape.width, styles)

    def embed(self, tokens: Tensor, is_real: Tensor) -> Sequences:
        """Ids (B, T) or, by Eq. 5, distributions over the vocabulary (B, T, V)."""
        return Sequences(self.embedding.placed(tokens), is_real)

    def states(self, tokens: Tensor, is_real: Tensor) -> Sequences:
        return self.encoder(self.embed(tokens, is_real))  # Eq. 6: (B, T, D)

    def head(self, states: Sequences) -> Tensor:
        return self.output(self.pooling(states))  # Eqs. 7 and 8: (B, styles)

    def forward(self, tokens: Tensor, is_real: Tensor) -> Tensor:
        return self.head(self.states(tokens, is_real))


class StyleCritic(nn.Module):
    """Score a sequence of style vectors for each style (MSSRNet, Eqs. 9 and 10).

    d = W Avg(MLP(S)) + b
    """

    def __init__(self, width: int, styles: int) -> None:
        super().__init__()
        self.mlp = nn.Sequential(
            nn.Linear(width, width), nn.ReLU(), nn.Linear(width, width), nn.ReLU()
        )
        self.pooling = AttentionPooling(width)
        self.output = nn.Linear(width, styles)

    def forward(self, styles: Sequences) -> Tensor:
        pooled = self.pooling(Sequences(self.mlp(styles.vectors), styles.is_real))  # Eq. 9
        return self.output(pooled)  # Eq. 10: (B, styles)
