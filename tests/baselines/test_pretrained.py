"""Words as a pretrained model's subwords. The generator is tested in `test_finetuning.py`."""

from xstyle.baselines.pretrained import Spellings
from xstyle.corpus.examples import UNKNOWN


def test_spellings_are_renumbered_and_read_back():
    spellings, old = Spellings.renumbered([90, 90, 91], [[50], [60, 70], [60], [80, 70, 70]])
    assert old == [90, 90, 91, 50, 60, 70, 80]
    assert spellings.spell([6, 4, 5]) == [6, 5, 5, 4, 5, 4]
    assert spellings.read([6, 5, 5, 4, 5, 4]) == [6, 4, 5]
    assert spellings.read([4, 6, 5]) == [5, UNKNOWN]
    assert spellings.read([4, 6, 5], source=[6]) == [5, 6]
    assert (spellings.count(5), spellings.count()) == (6, 7)
