"""The small networks that judge DIRR's and BARTM's rewrites in training."""

import torch
from torch import Tensor, nn

from xstyle.corpus.vocabulary import PAD
from xstyle.layers.attention import Sequences
from xstyle.layers.convolutions import ConvolutionalScorer

CRITIC_RATE = 3e-3
_WIDTH = 32


class Critic(nn.Module):
    """A small network with subword vectors of its own."""

    def __init__(self, subwords: int) -> None:
        super().__init__()
        self.table = nn.Parameter(0.1 * torch.randn(subwords, _WIDTH))

    def embed(self, ids: Tensor) -> Sequences:
        return Sequences(nn.functional.embedding(ids, self.table), ids != PAD)


class StyleClassifier(Critic):
    """For each style, convolutions of widths 1 to 5. It gives their logits: (B, K)."""

    def __init__(self, subwords: int, styles: int, filters: int) -> None:
        super().__init__(subwords)
        self.heads = nn.ModuleList(ConvolutionalScorer(_WIDTH, filters) for _ in range(styles))

    def forward(self, posts: Sequences) -> Tensor:
        return torch.stack([head(*posts) for head in self.heads], dim=1)


class Naturalness(Critic):
    """A bidirectional LSTM. A positive logit says that a person wrote the post: (B,)."""

    def __init__(self, subwords: int) -> None:
        super().__init__(subwords)
        self.lstm = nn.LSTM(_WIDTH, _WIDTH, bidirectional=True)
        self.verdict = nn.Linear(2 * _WIDTH, 1)

    def forward(self, posts: Sequences) -> Tensor:
        packed = nn.utils.rnn.pack_padded_sequence(
            posts.vectors, posts.is_real.sum(dim=1).cpu(), batch_first=True, enforce_sorted=False
        )
        _, (last, _) = self.lstm(packed)  # (2, B, H)
        return self.verdict(torch.cat(last.unbind(), dim=1))[:, 0]
