import json
from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from sacrebleu.metrics import BLEU
from sacrebleu.significance import PairedTest
from scipy import stats

from xstyle.metrics.catalogue import Measure, Row
from xstyle.metrics.intervals import (
    CaseScores,
    bootstrap,
    can_pair,
    case_gap,
    cluster_sums,
    jackknife,
    keep_metrics,
    paired_difference,
    paired_gap,
    read_cases,
)
from xstyle.metrics.overlap import self_bleu_measures
from xstyle.metrics.personalisation import LatestPostModel

GROUPS = 20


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
    rng = np.random.default_rng(3)
    first = rng.normal(size=12)
    second = first + rng.normal(0.3, 0.7, size=12)
    one, other = Measure.mean(first, ""), Measure.mean(second, "")
    estimate, p_value = paired_difference(one, one.statistics, other.statistics, 5000)
    exact = stats.permutation_test((first - second,), np.mean, permutation_type="samples")
    assert estimate.value == pytest.approx((first - second).mean())
    assert p_value == pytest.approx(exact.pvalue, abs=0.02)


def test_a_system_does_not_differ_from_itself():
    measure = Measure.mean([0.1, 0.7, 0.2], "")
    assert paired_difference(measure, *[measure.statistics] * 2, 100) == ((0, 0, 0), 1)


@pytest.fixture(scope="module")
def stored(social):
    outputs = [" ".join(case.example.tokens[n % 3 :]) for n, case in enumerate(social.cases())]
    rows = social.score(outputs, system="cut", seed=4)
    rows += social.score_personalisation(LatestPostModel(), system="cut", seed=4)
    return rows, json.loads(json.dumps(social.case_records("cut", 4), allow_nan=False))


@pytest.mark.slow
def test_every_row_can_be_computed_again_from_the_stored_cases(social, stored):
    rows, records = stored
    scores = {each.metric: each for each in read_cases(records)}
    assert {"self_bleu", "perplexity", "uma", "mrr", "uma_real", "steer_paired"} <= set(scores)
    for row in rows:
        own = scores[row.metric].within(row.direction, social.dataset.styles)
        assert (own.value, len(set(own.ids))) == (pytest.approx(row.value, rel=1e-5), row.n)
        assert (own.system, own.seed, own.signature) == ("cut", 4, row.signature)


@pytest.mark.slow
def test_cases_are_grouped_by_author_and_name_nobody(social, stored):
    whole, trials = stored[1]
    authors = [case.example.user for case in social.cases()]
    assert len(set(zip(authors, whole["groups"], strict=True))) == len(set(authors))
    assert len(set(whole["groups"])) == len(set(authors))
    assert set(trials["ids"]) < set(whole["ids"])
    text = json.dumps(stored[1])
    assert not any(name in text for name in (*authors, *social.dataset.styles))


@pytest.mark.slow
def test_some_metrics_can_be_kept_alone(stored):
    (record,) = keep_metrics(stored[1], ["steer"])
    assert [each.metric for each in read_cases([record])] == ["steer"]


def rows(table, first_seed=0):
    """A system's rows, from its score for each seed and group of cases."""
    without = (table.sum(axis=1, keepdims=True) - table) / (table.shape[1] - 1)
    return [
        Row("s", first_seed + seed, "test", "all", "m", value, 0, 0, 1, "m", tuple(without[seed]))
        for seed, value in enumerate(table.mean(axis=1))
    ]


def bounds(gap, level=0.05):
    return pytest.approx(gap.interval(level)[1:], abs=1e-5)


@pytest.mark.parametrize("seeds", [1, 4])
def test_where_only_cases_vary_it_is_the_paired_t_test_over_cases(seeds):
    one, other = np.random.default_rng(0).random((2, GROUPS))

    def scored(values):
        measure = Measure.mean(values, "")
        stored = jackknife(measure, measure.statistics)
        return [row._replace(jackknife=stored) for row in rows(np.tile(values, (seeds, 1)))]

    gap = paired_gap(scored(one), scored(other))
    assert stats.ttest_rel(one, other).confidence_interval(0.95) == bounds(gap)
    assert gap.seeds == seeds


def test_where_only_seeds_vary_it_is_a_t_test_over_seeds():
    one, other = np.random.default_rng(0).random((2, 5))
    ours, theirs = (rows(np.tile(side[:, None], GROUPS)) for side in (one, other))
    paired = stats.ttest_rel(one, other).confidence_interval(0.99)
    assert paired == bounds(paired_gap(ours, theirs[::-1]), 0.01)
    alone = stats.ttest_1samp(one - 0.1, 0).confidence_interval(0.95)
    assert alone == bounds(paired_gap(ours, 0.1))
    fewer = paired_gap(ours, theirs[:3])
    welch = stats.ttest_ind(one, other[:3], equal_var=False).confidence_interval(0.95)
    value, low, high = fewer.interval()
    assert value == pytest.approx(one.mean() - other[:3].mean()) and fewer.seeds == 3
    assert low < welch.low and welch.high < high < value + 2 * (welch.high - value)


@pytest.mark.parametrize(
    ("seeds", "rivals", "by_seed", "by_group", "by_both"),
    [(5, 5, 1, 2, 1), (3, 3, 1, 1, 0.3), (5, 3, 1, 2, 1), (5, 5, 0, 0, 1), (3, 3, 0, 1, 0.3)],
)
@pytest.mark.slow
def test_the_interval_covers_a_planted_gap(seeds, rivals, by_seed, by_group, by_both):
    rng, trials = np.random.default_rng(0), 600

    def scores(count, mean, difficulty):
        noise = by_seed * rng.normal(size=(count, 1)) + by_group * rng.normal(size=GROUPS)
        return rows(mean + difficulty + noise + by_both * rng.normal(size=(count, GROUPS)))

    gaps = []
    for difficulty in 50 * rng.normal(size=(trials, GROUPS)):  # pairing must cancel it
        gaps.append(paired_gap(scores(seeds, 3, difficulty), scores(rivals, 0, difficulty)))
    for level, most in ((0.05, 0.065), (0.01, 0.02)):
        intervals = [gap.interval(level) for gap in gaps]
        assert np.mean([not low <= 3 <= high for _, low, high in intervals]) <= most
    margins = [gap.interval().high - gap.value for gap in gaps]
    assert np.median(margins) < 2 * 1.96 * np.std([gap.value for gap in gaps])


@settings(max_examples=30, derandomize=True, deadline=None)
@given(st.integers(0, 10**6), st.integers(2, 5), st.integers(2, 5), st.integers(2, GROUPS))
def test_swapping_sides_mirrors_it_and_more_seeds_narrow_it(seed, ours, theirs, groups):
    rng = np.random.default_rng(seed)
    one, other = rows(rng.random((ours, groups))), rows(rng.random((theirs, groups)))
    gap = paired_gap(one, other)
    value, low, high = gap.interval()
    assert paired_gap(other, one).interval() == pytest.approx((-value, -high, -low))
    assert gap.interval(0.01).high > high > value
    assert gap.case_variance >= 0
    if groups > 5:
        assert gap.interval(seeds=50).high < high


def test_rows_of_other_data_or_without_a_jackknife_do_not_pair():
    one, other = rows(np.ones((2, GROUPS)))
    assert can_pair([one, other])
    assert not can_pair([one, other._replace(signature="m|data:other")])
    assert not can_pair([one, other._replace(jackknife=())])
    assert not can_pair([one._replace(jackknife=())])


def cases(values, authors=None, seed=0):
    measure = values if isinstance(values, Measure) else Measure.mean(values, "")
    places = np.arange(len(measure.statistics))
    groups, directions = places if authors is None else authors, np.full(len(places), "0>1")
    return CaseScores("s", seed, "test", "m", "m", places.astype(str), groups, directions, measure)


def test_cases_are_matched_by_id_and_give_scipys_p_value():
    rng = np.random.default_rng(0)
    one, other = rng.random((2, 60))
    shuffled = cases(other).take(rng.permutation(50))  # and it lacks ten
    gap = case_gap([cases(one)], [shuffled])
    assert gap.p_value == pytest.approx(stats.ttest_rel(one[:50], other[:50]).pvalue, rel=1e-3)
    against = case_gap([cases(one)], 0.4)
    assert against.p_value == pytest.approx(stats.ttest_1samp(one, 0.4).pvalue, rel=1e-3)
    assert case_gap([cases(one)], [cases(one)]).p_value == 1


def test_a_few_cases_that_agree_exactly_give_no_certainty():
    gap = case_gap([cases([0.6] * 3)], [cases([0.5] * 3)])
    assert gap.p_value == pytest.approx(stats.binomtest(3, 3).pvalue)


def test_an_author_counts_once_however_many_posts_they_have():
    one, other = np.random.default_rng(1).random((2, 12, 30))
    authors = np.repeat(np.arange(12), 30)
    gap = case_gap([cases(one.ravel(), authors)], [cases(other.ravel(), authors)])
    expected = stats.ttest_rel(one.mean(axis=1), other.mean(axis=1))
    assert gap.p_value == pytest.approx(expected.pvalue, rel=1e-3)


def test_cases_that_were_measured_differently_or_by_one_author_give_no_test():
    one = cases(np.arange(9.0))
    assert case_gap([one], [replace(one, signature="other")]) is None
    assert case_gap([one], []) is None
    assert case_gap([cases(np.arange(9.0), np.zeros(9, int))], 0.0) is None


@pytest.mark.parametrize("kept", [0.8, 0.785, 0.77])
@pytest.mark.slow
def test_corpus_bleu_gets_about_the_p_value_of_sacrebleus_randomisation_test(kept, monkeypatch):
    monkeypatch.setenv("SACREBLEU_SEED", "1")
    rng = np.random.default_rng(0)
    sources = rng.integers(50, size=(200, 12)).astype(str)
    outputs = [np.where(rng.random(sources.shape) < p, sources, "x").tolist() for p in (0.8, kept)]
    measures = [self_bleu_measures(each, sources.tolist())["self_bleu"] for each in outputs]
    gap = case_gap([cases(measures[0])], [cases(measures[1])])
    named = [(str(n), list(map(" ".join, each))) for n, each in enumerate(outputs)]
    references = [list(map(" ".join, sources))]
    _, found = PairedTest(named, {"bleu": BLEU(tokenize="none")}, references, "ar", 2000)()
    first, second = found["BLEU"]
    assert gap.value == pytest.approx(first.score - second.score)
    assert gap.p_value == pytest.approx(second.p_value, abs=0.03)


@pytest.mark.parametrize(("seeds", "by_seed"), [(1, 0), (3, 0.2)])
@pytest.mark.slow
def test_equal_methods_seldom_differ_though_a_test_over_single_cases_says_they_do(seeds, by_seed):
    """Shares, from 15 authors of very unequal size, each of whom suits one method better."""
    rng, trials = np.random.default_rng(0), 300
    authors = np.repeat(np.arange(15), rng.geometric(1 / 25, size=15))

    def method():
        suits = rng.normal(0, 0.7, 15)[authors] + rng.normal(0, by_seed, (seeds, 1))
        return (suits + rng.logistic(size=suits.shape) > 0).astype(float)

    ours, naive = [], []
    for one, other in ((method(), method()) for _ in range(trials)):
        sides = [[cases(v, authors, seed) for seed, v in enumerate(side)] for side in (one, other)]
        ours.append(case_gap(*sides).p_value)
        naive.append(stats.ttest_rel(one.mean(axis=0), other.mean(axis=0)).pvalue)
    assert 0.005 <= np.mean(np.array(ours) < 0.05) <= 0.065
    assert np.mean(np.array(naive) < 0.05) > 0.2
