"""Lists of unequal length as tensors, with little padding."""

from collections.abc import Callable, Iterator, Sequence
from typing import Any, TypeVar, cast

import numpy as np
import torch
from torch import Tensor

Batch = TypeVar("Batch")
_ROWS = 256  # in a group, at most


def padded(rows: Sequence[Sequence[int] | np.ndarray], device: torch.device) -> Tensor:
    """Stack rows into (B, T), filling with zeros."""
    table = np.zeros((len(rows), max(map(len, rows))), dtype=np.int64)
    for number, row in enumerate(rows):
        table[number, : len(row)] = row
    return torch.from_numpy(table).to(device)


def rows_of(batch: Batch, rows: Tensor) -> Batch:
    """Those rows of a tensor, or of every tensor in a named tuple, however nested."""
    if isinstance(batch, tuple):
        kind: Any = type(batch)
        return cast(Batch, kind(*(rows_of(part, rows) for part in batch)))
    if not isinstance(batch, Tensor):
        return batch
    return cast(Batch, batch[rows] if rows.dtype == torch.bool else batch.index_select(0, rows))


def similar_lengths(lengths: Sequence[int], waste: int, most: int = _ROWS) -> Iterator[list[int]]:
    """Group row numbers, longest first, closing a group once it pads more than `waste` tokens."""
    group: list[int] = []
    padding = 0
    for row in sorted(range(len(lengths)), key=lambda row: -lengths[row]):
        if group and (padding > waste or len(group) == most):
            yield group
            group, padding = [], 0
        group.append(row)
        padding += lengths[group[0]] - lengths[row]
    if group:
        yield group


def in_row_order(groups: Sequence[Sequence[int]], results: Sequence[Tensor]) -> Tensor:
    """Join the results of `similar_lengths` groups back into the rows' own order."""
    rows = torch.tensor([row for group in groups for row in group], device=results[0].device)
    return torch.cat(list(results))[rows.argsort()]


def in_groups(
    work: Callable[[list[int]], Tensor], lengths: Sequence[int], waste: int, most: int = _ROWS
) -> Tensor:
    """Do the `work` on each group of rows of similar length. Results come in the rows' order."""
    groups = list(similar_lengths(lengths, waste, most))
    return in_row_order(groups, list(map(work, groups)))
