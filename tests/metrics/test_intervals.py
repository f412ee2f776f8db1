import numpy as np
import pytest
from scipy import stats

from xstyle.metrics.catalogue import Measure
from xstyle.metrics.intervals import bootstrap, cluster_sums, paired_difference


def test_interval_matches_scipys_bootstrap():
    values = np.random.default_rng(0).exponential(size=300)
    measure = Measure.mean(values, "")
    found = bootstrap(measure, measure.statistics, 4000)
    peer = stats.bootstrap((values,), np.mean, method="percentile", random_state=0)
    assert found.value == pytest.approx(values.mean())
    assert found[1:] == pytest.approx(tuple(peer.confidence_interval), abs=0.01)


def test_copies_within_a_cluster_add_no_certainty():
    values = np.random.default_rng(0).normal(size=30)
    once, tenfold = Measure.mean(values, ""), Measure.mean(np.repeat(values, 10), "")
    sums = cluster_sums(tenfold.statistics, np.repeat(range(30), 10).tolist())
    assert bootstrap(tenfold, sums, 500) == pytest.approx(bootstrap(once, once.statistics, 500))


def test_a_score_without_a_finite_value_is_left_out():
    measure = Measure(np.array([[3.0, 0.0], [1.0, 0.0]]), "")
    assert bootstrap(measure, measure.statistics, 50) is None


def test_p_value_matches_an_exact_permutation_test():
    chance = np.random.default_rng(3)
    first = chance.normal(size=12)
    second = first + chance.normal(0.3, 0.7, size=12)
    one, other = Measure.mean(first, ""), Measure.mean(second, "")
    estimate, p_value = paired_difference(one, one.statistics, other.statistics, 5000)
    exact = stats.permutation_test((first - second,), np.mean, permutation_type="samples")
    assert estimate.value == pytest.approx((first - second).mean())
    assert p_value == pytest.approx(exact.pvalue, abs=0.02)


def test_a_system_does_not_differ_from_itself():
    measure = Measure.mean([0.1, 0.7, 0.2], "")
    assert paired_difference(measure, *[measure.statistics] * 2, 100) == ((0, 0, 0), 1)
