"""What the pointer reads of a history."""

import torch

from xstyle.plus.history import RecurringBigrams


def test_recurring_subwords_worked_by_hand():
    history = ((0, 7, 9, 2), (0, 8, 9, 2), (0, 7, 5, 2), (0, 6, 2))
    found = RecurringBigrams.of([history, ()], torch.device("cpu"))
    rows = zip(*(part[0].tolist() for part in found[:3]), strict=True)
    probabilities = {(before, token): tuple(row[1:3]) for before, token, row in rows if token != 2}
    assert probabilities == {(0, 7): (0.5, 0.5), (7, 9): (0.5, 0.25), (8, 9): (0.5, 0.25)}
    assert not found.mask[1].any()
