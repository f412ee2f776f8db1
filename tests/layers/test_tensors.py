"""The mask of a soft text, and bucketing by length."""

import torch
from hypothesis import given
from hypothesis import strategies as st

from xstyle.corpus.examples import END
from xstyle.layers.tensors import (
    SoftWords,
    length_buckets,
    restore_order,
    until_end,
)


def test_a_soft_text_stops_where_the_end_mark_is_first_likeliest():
    """At the third step, the end mark wins only as written and copied together."""
    written = torch.zeros(1, 4, 8)
    written[0, :, END] = torch.tensor([0.1, 0.2, 0.3, 0.0])
    written[0, :, 6] = torch.tensor([0.9, 0.0, 0.4, 1.0])
    copied = torch.tensor([[[0, 0], [0.8, 0], [0, 0.3], [0, 0]]])
    assert until_end(SoftWords(written, copied, torch.tensor([[9, END]]))).tolist() == [
        [True, True, True, False]
    ]


@given(st.lists(st.integers(0, 99), min_size=1, max_size=40), st.integers(0, 200))
def test_grouping_by_length_loses_and_moves_no_row(lengths, max_padding):
    groups = list(length_buckets(lengths, max_padding, max_rows=7))
    results = [torch.tensor([lengths[row] for row in group]) for group in groups]
    assert restore_order(groups, results).tolist() == lengths
    assert max(map(len, groups)) <= 7
