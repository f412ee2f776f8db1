"""A GRU over sequences of unequal length, which spends nothing on padding."""

from itertools import accumulate, pairwise
from typing import Any, NamedTuple

import torch
from torch import Tensor, nn


class Packing(NamedTuple):
    """The N real places of a padded batch, step by step, longest sequence first."""

    rows: Tensor  # (N,)
    steps: Tensor  # (N,)
    sizes: list[int]  # how many sequences reach each step
    last: Tensor  # (B,): where among the N each row ends

    @classmethod
    def of(cls, is_real: Tensor) -> "Packing":
        """Every row of `is_real` (B, T) needs a real place."""
        lengths = is_real.sum(dim=1)
        order = lengths.argsort(descending=True, stable=True)
        steps, ranks = is_real[order].T.nonzero(as_tuple=True)
        sizes = steps.bincount()
        last = (sizes.cumsum(dim=0) - sizes)[lengths - 1] + order.argsort()
        return cls(order[ranks], steps, sizes.tolist(), last)

    def pack(self, table: Tensor) -> Tensor:
        """(B, T, ...) to (N, ...)."""
        return table[self.rows, self.steps]

    def unpack(self, values: Tensor) -> Tensor:
        """(N, ...) to (B, T, ...), with zeros for padding."""
        table = values.new_zeros(len(self.last), len(self.sizes), *values.shape[1:])
        return table.index_put((self.rows, self.steps), values)


class GRU(nn.Module):
    """The gated recurrent unit (Cho et al. 2014).

        r = sigmoid(W_r x + U_r h),  z = sigmoid(W_z x + U_z h)
        n = tanh(W_n x + r * U_n h),  h' = z * h + (1 - z) * n

    It takes `drive` = W x ready made, so that a constant context is multiplied only once.
    """

    def __init__(self, inputs: int, width: int) -> None:
        super().__init__()
        self.drive = nn.Linear(inputs, 3 * width)
        self.recur = nn.Linear(width, 3 * width, bias=False)

    def step(self, drive: Tensor, state: Tensor) -> Tensor:
        """One step: (B, 3H) and (B, H) give (B, H)."""
        return _cell(drive, self.recur(state), state)[0]

    def forward(self, drive: Tensor, first: Tensor, packing: Packing) -> Tensor:
        """Every state (N, H), from packed drives (N, 3H) and the first states (B, H)."""
        first = first[packing.rows[: len(first)]]
        return _Unroll.apply(drive, first, self.recur.weight, packing.sizes)


def _cell(drive: Tensor, echo: Tensor, state: Tensor) -> tuple[Tensor, Tensor, Tensor]:
    """The next state, the gates [r, z] and the candidate n. `echo` is U h."""
    widths = [2 * state.shape[1], state.shape[1]]
    (drive_gates, drive_new), (echo_gates, echo_new) = drive.split(widths, 1), echo.split(widths, 1)
    gates = (drive_gates + echo_gates).sigmoid_()
    reset, update = gates.chunk(2, dim=1)
    new = torch.addcmul(drive_new, reset, echo_new).tanh_()
    return torch.lerp(new, state, update), gates, new


class _Unroll(torch.autograd.Function):
    """Back-propagation through time. Autograd would form U's gradient anew at every step."""

    @staticmethod
    def forward(ctx: Any, drive: Tensor, state: Tensor, weight: Tensor, sizes: list[int]) -> Tensor:
        trail, transposed = [], weight.T.contiguous()
        for part in drive.split(sizes):
            before = state[: len(part)]
            echo = before @ transposed
            state, gates, new = _cell(part, echo, before)
            trail.append((state, before, echo[:, -state.shape[1] :], gates, new))
        states, *rest = (torch.cat(column) for column in zip(*trail, strict=True))
        ctx.save_for_backward(weight, *rest)
        ctx.sizes = sizes
        return states

    @staticmethod
    def backward(ctx: Any, *gradients: Tensor) -> tuple[Tensor, Tensor, Tensor, None]:
        weight, before, echo_new, gates, new = ctx.saved_tensors
        reset, update = gates.chunk(2, dim=1)
        # How the next state moves with what enters n, r and z.
        by_new = (1 - update) * (1 - new * new)
        by_reset = by_new * echo_new * reset * (1 - reset)
        by_update = (before - new) * update * (1 - update)
        to_echo = torch.stack([by_reset, by_update, by_new * reset], dim=1)  # (N, 3, H)
        to_state, carried = gradients[0].clone(), before[:0]
        for start, end in reversed(list(pairwise([0, *accumulate(ctx.sizes)]))):
            here = to_state[start:end]
            here[: len(carried)] += carried
            echo = to_echo[start:end].mul_(here[:, None]).flatten(1)
            carried = torch.addmm(here * update[start:end], echo, weight)
        to_weight = to_echo.flatten(1).T @ before
        to_echo[:, 2] = by_new * to_state  # the drive differs from the echo only in its last third
        return to_echo.flatten(1), carried, to_weight, None
