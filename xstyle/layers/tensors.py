"""Lists of unequal length as tensors, with little padding.

A batch of texts for a network to read: real words, or a distribution for each word.

A home among the weights for tables that are counted, not learnt.
"""

from collections.abc import Callable, Iterator, Sequence
from functools import cached_property
from typing import Any, NamedTuple, TypeVar, cast

import numpy as np
import torch
from torch import Tensor, nn

Batch = TypeVar("Batch")
_ROWS = 256  # in a group, at most


def padded(rows: Sequence[Sequence[int] | np.ndarray], device: torch.device) -> Tensor:
    """Stack rows into (B, T), filling with zeros."""
    table = np.zeros((len(rows), max(map(len, rows))), dtype=np.int64)
    for number, row in enumerate(rows):
        table[number, : len(row)] = row
    return torch.from_numpy(table).to(device)


def length_mask(rows: Sequence[Sequence[object]], device: torch.device) -> Tensor:
    """False where rows of these lengths are padded: (B, T)."""
    lengths = torch.tensor(list(map(len, rows)), device=device)
    return torch.arange(int(lengths.max()), device=device) < lengths[:, None]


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


PAD, START, END, UNKNOWN = range(4)  # as in the vocabulary, which layers may not import


class Soft(NamedTuple):
    """A distribution over the vocabulary for each of S steps.

    It is kept in two parts that sum to 1, so that nothing is as large as the whole vocabulary.
    """

    written: Tensor  # (B, S, K): the probability of each of the K commonest words
    copied: Tensor  # (B, S, T): of each token of `source`. Without a pointer, T is 0
    source: "Tensor | Soft"  # ids (B, T), or an earlier soft text


Words = Tensor | Soft  # ids (B, S), or distributions


class Texts(NamedTuple):
    """Posts or rewrites, each closed by the end mark and then padded."""

    words: Words
    is_real: Tensor  # (B, S), False at padding

    @classmethod
    def of(cls, ids: Tensor) -> "Texts":
        return cls(ids, ids != PAD)


def probabilities(words: Words, wanted: Tensor) -> Tensor:
    """How likely each of the S steps is to be each of the ids `wanted` (B, N): (B, S, N)."""
    if isinstance(words, Tensor):
        return (words[:, :, None] == wanted[:, None]).float()
    written, copied, source = words
    count = written.shape[-1]
    columns = wanted.clamp(max=count - 1)[:, None].expand(-1, written.shape[1], -1)
    found = written.gather(-1, columns) * (wanted < count)[:, None]
    return found + copied @ probabilities(source, wanted) if copied.shape[-1] else found


def until_end(words: Soft) -> Tensor:
    """Which steps (B, S) precede or are the first where the end mark beats every other choice."""
    with torch.no_grad():
        ends = torch.full_like(words.written[:, :1, 0], END, dtype=torch.long)
        likeliest = torch.cat([words.written, words.copied], dim=-1).amax(dim=-1)
        is_end = probabilities(words, ends)[..., 0] >= likeliest
    return is_end.cumsum(dim=1) - is_end.long() == 0


class Buffers(nn.Module):
    """Buffers whose size depends on the corpus, so that they take the size of what is loaded."""

    def __init__(self, *names: str) -> None:
        super().__init__()
        for name in names:
            self.register_buffer(name, torch.zeros(0))

    def fill(self, **tables: Tensor) -> None:
        for name, table in tables.items():
            setattr(self, name, table.to(getattr(self, name).device).contiguous())
        for name, member in vars(type(self)).items():
            if isinstance(member, cached_property):
                vars(self).pop(name, None)

    def _load_from_state_dict(self, state_dict: Any, prefix: str, *args: Any) -> None:
        self.fill(**{name: torch.empty_like(state_dict[prefix + name]) for name in self._buffers})
        super()._load_from_state_dict(state_dict, prefix, *args)
