"""The output layer: a decoder state to a distribution over words."""

import torch
from torch import Tensor, nn

from xstyle.layers.decoder import WordBag
from xstyle.layers.transformer import Embedding


class WordLayer(nn.Module):
    """A softmax over the vocabulary's `count` commonest words.

    Our addition: two kinds of word get a bonus, whose size the state decides. One is the
    twin of the source word at the cursor (`#jobs` for `jobs`). The other is each word
    that the history uses more than most people do.
    """

    def __init__(self, count: int, width: int, *, tied: bool) -> None:
        super().__init__()
        self.count = count
        self.table = None if tied else nn.Parameter(torch.randn(count, width) / width**0.5)
        self.bias = nn.Parameter(torch.zeros(count))
        self.bonus = nn.Linear(width, 2)
        nn.init.zeros_(self.bonus.weight)
        self.bonus.bias.data = torch.tensor([6.0, 1.0])

    def forward(
        self, states: Tensor, embedding: Embedding, twins: Tensor | None, favoured: WordBag | None
    ) -> Tensor:
        """Log-probabilities (N, count) for states (N, D). A twin (N,) of 0 stands for none."""
        table = embedding.words[: self.count] if self.table is None else self.table
        logits = nn.functional.linear(states, table, self.bias)
        bonus = self.bonus(states)  # (N, 2)
        if twins is not None:
            logits.scatter_add_(1, twins[:, None], bonus[:, :1] * (twins[:, None] != 0))
        if favoured is not None:
            logits.scatter_add_(1, favoured.words, bonus[:, 1:] * favoured.strengths)
        return logits.log_softmax(dim=-1)
