"""A convolutional network that gives a sequence one score."""

import torch
from torch import Tensor, nn

_WIDEST = 5


class ConvolutionalScorer(nn.Module):
    """Convolutions of widths 1 to 5 over vectors (B, T, D), max-pooled into one logit: (B,)."""

    def __init__(self, width: int, filters: int) -> None:
        super().__init__()
        # Every tap of every width in one product, which is quicker on a CPU than five Conv1d.
        self.taps = nn.Linear(width, filters * sum(range(_WIDEST + 1)))
        self.verdict = nn.Linear(filters * _WIDEST, 1)
        self.filters = filters

    def forward(self, states: Tensor, is_real: Tensor) -> Tensor:
        length = states.shape[1]
        taps = nn.functional.pad(self.taps(states) * is_real[..., None], (0, 0, 0, _WIDEST - 1))
        columns = iter(taps.split(self.filters, dim=-1))
        maps = [
            torch.stack([next(columns)[:, tap : tap + length] for tap in range(size)]).sum(dim=0)
            for size in range(1, _WIDEST + 1)
        ]
        features = torch.cat(maps, dim=-1).masked_fill(~is_real[..., None], -torch.inf)
        return self.verdict(nn.functional.leaky_relu(features.max(dim=1).values))[:, 0]
