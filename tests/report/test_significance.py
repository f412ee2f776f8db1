import numpy as np
import pytest
from scipy import stats

from tests.report.conftest import WOBBLE, pair, sample
from xstyle.report.significance import Sample, effect, in_words


def test_the_interval_of_several_seeds_is_students_where_only_seeds_vary():
    scores = np.array([0.5, 0.55, 0.62])
    expected = stats.ttest_1samp(scores, 0).confidence_interval()
    assert sample(np.tile(scores[:, None], 40)).estimate()[1:] == pytest.approx(expected)
    assert sample(np.tile([[0.9], [1.0]], 40)).estimate().high == 1


@pytest.mark.parametrize(
    ("lead", "words"),
    [
        (0.1 + WOBBLE, "is better on accuracy."),
        (-0.1 + WOBBLE, "is worse on accuracy."),
        (np.array([0.3, -0.01]), "is within noise on accuracy."),
        (np.array([0.3]), "two trained models: another seed may differ."),
    ],
)
def test_an_effect_in_words(make, lead, words):
    assert in_words(effect(make(pair(lead), 0.01), "persona", "persona-s")).endswith(words)


def test_a_difference_uses_single_cases_and_else_the_rows_jackknife():
    ours, theirs = np.random.default_rng(0).uniform(size=(2, 40))
    expected = stats.ttest_rel(ours, theirs).pvalue
    with_cases = [sample(values) for values in (ours, theirs)]
    assert with_cases[0].minus(with_cases[1]).p_value == pytest.approx(expected, rel=1e-4)
    assert with_cases[0].minus(sample(theirs, with_cases=False)) is None

    def jackknifed(values, with_cases):
        """Ten groups of four cases, which is coarser than the cases themselves."""
        [row], cases = sample(values, with_cases=with_cases)
        without = (values.sum() - values.reshape(10, 4).sum(axis=1)) / 36
        return Sample([row._replace(jackknife=tuple(without))], cases)

    by_group = stats.ttest_rel(*(v.reshape(10, 4).mean(axis=1) for v in (ours, theirs))).pvalue
    first = jackknifed(ours, True)
    assert first.minus(jackknifed(theirs, False)).p_value == pytest.approx(by_group, rel=1e-4)
    assert first.minus(jackknifed(theirs, True)).p_value == pytest.approx(expected, rel=1e-4)
