"""The Style Transformer's two discriminators, of which the persona paper takes the first."""

from typing import NamedTuple

import torch
from torch import Tensor, nn

from xstyle.layers.attention import Sequences
from xstyle.layers.transformer import Classifier, Shape

FAKE = 0  # the class of transfers; style s is class 1 + s


class Verdicts(NamedTuple):
    """Log-probabilities (B,) about posts that are each said to be in some style."""

    genuine: Tensor  # it is a real post, in that style
    fake: Tensor
    real: Tensor  # it is a real post, in any style; 0 where that is never asked


class Discriminator(Classifier):
    """Multi-class: is this post of style 1, ..., K, or a transfer?

    Conditional: told a style, is this a real post of it? All classes but FAKE then mean yes.
    """

    def __init__(self, words: int, styles: int, shape: Shape, *, conditional: bool) -> None:
        super().__init__(words, 1 + styles, shape)
        self.conditional = conditional
        # Both kinds hold these, so that they can share a warm start.
        start = torch.randn(styles, shape.width, generator=torch.Generator().manual_seed(0))
        self.style_tokens = nn.Parameter(start)

    def verdicts(self, tokens: Tensor, is_real: Tensor, styles: Tensor) -> Verdicts:
        if not self.conditional:
            scores = self(tokens, is_real)
            real = scores[:, FAKE + 1 :].logsumexp(dim=1)
            return Verdicts(scores.gather(1, 1 + styles[:, None])[:, 0], scores[:, FAKE], real)
        embedded = Sequences(self.embedding.placed(tokens), is_real)
        encoded = self.encoder(embedded, (self.cls + self.style_tokens[styles])[:, None])
        scores = self.output(encoded.vectors[:, 0]).log_softmax(dim=-1)
        genuine = scores[:, FAKE + 1 :].logsumexp(dim=1)
        return Verdicts(genuine, scores[:, FAKE], torch.zeros_like(genuine))
