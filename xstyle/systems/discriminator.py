"""The Style Transformer's two discriminators, of which the persona paper takes the first."""

from typing import NamedTuple

import torch
from torch import Tensor, nn

from xstyle.layers.attention import Sequences
from xstyle.layers.transformer import Embedding, Encoder, Shape

FAKE = 0  # the class of transfers; style s is class 1 + s


class Verdicts(NamedTuple):
    """Log-probabilities (B,) about posts that are each said to be in some style."""

    genuine: Tensor  # it is a real post, in that style
    fake: Tensor
    real: Tensor  # it is a real post, in any style; 0 where that is never asked


class Discriminator(nn.Module):
    """Multi-class: is this post of style 1, ..., K, or a transfer?

    Conditional: told a style, is this a real post of it? All classes but FAKE then mean yes.
    Both read the output at a leading <cls> token (persona paper, Sec. 5.1).
    """

    def __init__(self, words: int, styles: int, shape: Shape, *, conditional: bool) -> None:
        super().__init__()
        self.embedding = Embedding(words, shape.width)
        self.cls = nn.Parameter(torch.randn(shape.width))
        self.encoder = Encoder(shape)
        self.output = nn.Linear(shape.width, 1 + styles)
        self.conditional = conditional
        # Both kinds hold these, so that they can share a warm start.
        start = torch.randn(styles, shape.width, generator=torch.Generator().manual_seed(0))
        self.style_tokens = nn.Parameter(start)

    def verdicts(self, tokens: Tensor, is_real: Tensor, styles: Tensor) -> Verdicts:
        """Judge ids (B, T), or distributions over the vocabulary (B, T, V)."""
        embedded = Sequences(self.embedding.placed(tokens), is_real)
        if self.conditional:
            leading = (self.cls + self.style_tokens[styles])[:, None]
        else:
            leading = self.cls.expand(len(tokens), 1, -1)
        scores = self.output(self.encoder(embedded, leading).vectors[:, 0]).log_softmax(dim=-1)
        real = scores[:, FAKE + 1 :].logsumexp(dim=1)
        if self.conditional:
            return Verdicts(real, scores[:, FAKE], torch.zeros_like(real))
        return Verdicts(scores.gather(1, 1 + styles[:, None])[:, 0], scores[:, FAKE], real)
