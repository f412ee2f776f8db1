"""Our addition: shrink a pretrained model to the heads and neurons that a task needs most."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import torch
from torch import Tensor, nn

_ROUNDS = 8
_RIDGE = 0.3


class Block(NamedTuple):
    """Attention or a feed-forward layer: linear maps into its units, and one out of them."""

    owner: nn.Module
    entries: tuple[str, ...]
    exit: str
    unit: int  # features in a head, or 1 for a neuron

    @property
    def last(self) -> nn.Linear:
        return getattr(self.owner, self.exit)

    @property
    def width(self) -> int:
        return self.last.in_features

    @property
    def size(self) -> int:
        return sum(getattr(self.owner, name).weight.numel() for name in (*self.entries, self.exit))

    def narrow(self, features: Tensor) -> None:
        """Keep only those features."""
        for name in self.entries:
            layer = getattr(self.owner, name)
            # GPT-2 holds its queries, keys and values in one layer.
            rows = torch.arange(layer.out_features).view(-1, self.width)[:, features.cpu()].ravel()
            setattr(self.owner, name, linear(layer.weight[rows], layer.bias[rows]))
        setattr(self.owner, self.exit, linear(self.last.weight[:, features], self.last.bias))
        if hasattr(self.owner, "split_size"):
            setattr(self.owner, "split_size", len(features))  # noqa: B010


def linear(weight: Tensor, bias: Tensor) -> nn.Linear:
    layer = nn.Linear(weight.shape[1], weight.shape[0], device="meta")
    layer.weight, layer.bias = nn.Parameter(weight.contiguous()), nn.Parameter(bias)
    return layer


def prune(blocks: Sequence[Block], loss: Callable[[], Tensor], kept: float) -> None:
    """Cut the blocks to a share of their weights. `loss` runs the model on a fresh batch.

    Each round drops the units whose loss would cost least for their size, to first order
    (Michel et al. 2019). A block keeps at least one.
    """
    whole = sum(block.size for block in blocks)
    for done in range(1, _ROUNDS + 1 if kept < 1 else 0):
        traces = _trace(blocks, loss)
        worths, sizes = [], []
        for block, (features, gradient) in zip(blocks, traces, strict=True):
            mean = features[gradient.any(dim=-1)].mean(dim=0)  # padding has no gradient
            change = ((features - mean) * gradient).sum(dim=1).unflatten(1, (-1, block.unit))
            size = block.size * block.unit / block.width
            worth = change.sum(dim=-1).square().sum(dim=0) / size
            worth[worth.argmax()] = torch.inf
            worths.append(worth)
            sizes.append(torch.full_like(worth, size))
        worth, order = torch.cat(worths).sort(descending=True, stable=True)
        fits = torch.cat(sizes)[order].cumsum(dim=0) <= whole * kept ** (done / _ROUNDS)
        stays = (fits | worth.isinf())[order.argsort()].split([len(each) for each in worths])
        for block, (features, gradient), units in zip(blocks, traces, stays, strict=True):
            drop(block, features[gradient.any(dim=-1)], units.repeat_interleave(block.unit))


@torch.no_grad()
def drop(block: Block, features: Tensor, stays: Tensor) -> None:
    """Narrow a block. By ridge regression on `features` (N, W), the rest make up for the lost."""
    lost = features[:, ~stays] @ block.last.weight[:, ~stays].T  # (N, D)
    kept = features[:, stays]
    spread = kept.std(dim=0)
    spread += 0.1 * spread.mean() + 1e-6
    inputs = (kept - kept.mean(dim=0)) / spread
    gram = inputs @ inputs.T
    gram.diagonal().add_(_RIDGE * len(gram))
    mend = (inputs.T @ torch.linalg.solve(gram, lost - lost.mean(dim=0))).T / spread  # (D, kept)
    block.narrow(stays.nonzero()[:, 0])
    block.last.weight.add_(mend)
    block.last.bias.add_(lost.mean(dim=0) - mend @ kept.mean(dim=0))


def _trace(blocks: Sequence[Block], loss: Callable[[], Tensor]) -> list[tuple[Tensor, Tensor]]:
    """Each block's features (B, T, W) on one batch, and the loss's gradient there."""
    seen: dict[nn.Module, Tensor] = {}
    hooks = [
        block.last.register_forward_pre_hook(lambda layer, inputs: seen.update({layer: inputs[0]}))
        for block in blocks
    ]
    total = loss()
    for hook in hooks:
        hook.remove()
    features = [seen[block.last] for block in blocks]
    gradients = torch.autograd.grad(total, features)
    return [(each.detach(), gradient) for each, gradient in zip(features, gradients, strict=True)]
