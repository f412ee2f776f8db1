"""Batches of texts as tensors: padding, bucketing by length, and soft words.

B is the batch, T a text's tokens and S an output's steps. A `mask` is True at the tokens and False
at the padding.
"""

from collections.abc import Callable, Iterator, Sequence
from typing import Any, NamedTuple, TypeVar, cast

import numpy as np
import torch
from torch import Tensor

from xstyle.corpus.examples import END, PAD

Batch = TypeVar("Batch")
_MAX_ROWS = 256


class SoftWords(NamedTuple):
    """A distribution over the vocabulary for each of S steps, as soft decoding gives it.

    It is kept in two parts that sum to 1, so that no tensor is as large as the whole vocabulary.
    """

    written: Tensor  # (B, S, K): the probability of each of the K commonest words
    copied: Tensor  # (B, S, T): of copying each token of `source`. Without a pointer, T is 0
    source: "Tensor | SoftWords"  # ids (B, T), or an earlier soft text


Words = Tensor | SoftWords  # ids (B, S), or distributions


class Texts(NamedTuple):
    """Posts or rewrites, each closed by the end token and then padded."""

    words: Words
    mask: Tensor  # (B, S), False at padding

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


def until_end(words: SoftWords) -> Tensor:
    """A soft text's mask (B, S): True up to the first step at which the end token is likeliest."""
    with torch.no_grad():
        ends = torch.full_like(words.written[:, :1, 0], END, dtype=torch.long)
        likeliest = torch.cat([words.written, words.copied], dim=-1).amax(dim=-1)
        is_end = probabilities(words, ends)[..., 0] >= likeliest
    return is_end.cumsum(dim=1) - is_end.long() == 0


def padded(rows: Sequence[Sequence[int] | np.ndarray], device: torch.device) -> Tensor:
    """Stack rows of unequal length into (B, T), filling with zeros."""
    table = np.zeros((len(rows), max(map(len, rows))), dtype=np.int64)
    for number, row in enumerate(rows):
        table[number, : len(row)] = row
    return torch.from_numpy(table).to(device)


def length_mask(rows: Sequence[Sequence[object]], device: torch.device) -> Tensor:
    """False where rows of these lengths are padded: (B, T)."""
    lengths = torch.tensor(list(map(len, rows)), device=device)
    return torch.arange(int(lengths.max()), device=device) < lengths[:, None]


def select_rows(batch: Batch, rows: Tensor) -> Batch:
    """Those rows of a tensor, or of every tensor in a named tuple, however nested."""
    if isinstance(batch, tuple):
        kind: Any = type(batch)
        return cast(Batch, kind(*(select_rows(part, rows) for part in batch)))
    if not isinstance(batch, Tensor):
        return batch
    return cast(Batch, batch[rows] if rows.dtype == torch.bool else batch.index_select(0, rows))


def length_buckets(
    lengths: Sequence[int], max_padding: int, max_rows: int = _MAX_ROWS
) -> Iterator[list[int]]:
    """Group row numbers by length, longest first.

    A bucket is closed once it holds more than `max_padding` tokens of padding, which should cost
    about as much as running another batch does.
    """
    bucket: list[int] = []
    padding = 0
    for row in sorted(range(len(lengths)), key=lambda row: -lengths[row]):
        if bucket and (padding > max_padding or len(bucket) == max_rows):
            yield bucket
            bucket, padding = [], 0
        bucket.append(row)
        padding += lengths[bucket[0]] - lengths[row]
    if bucket:
        yield bucket


def restore_order(buckets: Sequence[Sequence[int]], results: Sequence[Tensor]) -> Tensor:
    """Join the buckets' results, in the rows' original order."""
    rows = torch.tensor([row for bucket in buckets for row in bucket], device=results[0].device)
    return torch.cat(list(results))[rows.argsort()]


def map_buckets(
    function: Callable[[list[int]], Tensor],
    lengths: Sequence[int],
    max_padding: int,
    max_rows: int = _MAX_ROWS,
) -> Tensor:
    """Call `function` on the row numbers of each bucket. Results come in the rows' order."""
    buckets = list(length_buckets(lengths, max_padding, max_rows))
    return restore_order(buckets, list(map(function, buckets)))
