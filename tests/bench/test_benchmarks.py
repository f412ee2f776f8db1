"""The benchmarks measure what they say, against rivals that do the same work."""

import json

import pytest
import torch
from torch.utils.flop_counter import FlopCounterMode

from xstyle.bench import benchmarks, suite
from xstyle.bench.suite import Results
from xstyle.errors import InputError
from xstyle.layers.decoding import TextDecoder
from xstyle.presets import UNAIDED, resolve_settings

pytestmark = pytest.mark.slow


@pytest.fixture
def generator_and_items(untrained, planted):
    """Build a system's generator, and two items of different lengths."""

    def make(system, **changes):
        model, _ = untrained(system, **{"aids.count_embeddings": False}, **changes)
        long, other = (model.item(case.request) for case in planted.cases("dev")[:2])
        return model.generator, [long, other._replace(source=("zzz", "."))]

    return make


def test_the_uncached_rival_gives_our_soft_words_and_gradients(generator_and_items):
    generator, items = generator_and_items("persona", **{"aids.pointer": False})
    source, found = generator.texts([item.source for item in items]), []
    for soft in (TextDecoder.soft_decode, benchmarks.soft_without_cache):
        memory = generator.encode(source, generator.condition(items))
        words, mask = soft(generator.decoder, memory, source)
        (slope,) = torch.autograd.grad(words.written.square().sum(), generator.style_tokens.weight)
        found.append((words.written, mask, slope))
    torch.testing.assert_close(*found, atol=1e-4, rtol=1e-3)


@pytest.mark.parametrize("pointer", [True, False])
def test_useful_flops_are_torchs_count_without_the_padding(generator_and_items, pointer):
    generator, items = generator_and_items("style-transformer", **{"aids.pointer": pointer})

    def counted(some):
        with FlopCounterMode(display=False) as counter:
            generator.log_likelihood(some, [item.source for item in some])
        return counter.get_total_flops()

    useful = benchmarks.forward_flops(generator, items)
    assert useful == counted(items[:1]) + counted(items[1:]) < counted(items)


def test_a_side_that_never_gets_there_gives_a_bound():
    there, copying = benchmarks.DevScores(30, 0.9, 60), benchmarks.DevScores(200, 0.1, 95)
    both, bound = (
        benchmarks.goal_ratio(there, there._replace(seconds=90), 540),
        benchmarks.goal_ratio(there, copying, 540),
    )
    assert (both.ratio, both.is_lower_bound, bound.ratio, bound.is_lower_bound) == (
        3,
        False,
        18,
        True,
    )
    near = benchmarks.DevScores(240, 0.9, 52)  # counts for the rival, and not for us
    assert (
        benchmarks.goal_ratio(there, near, 540).ratio,
        benchmarks.goal_ratio(near, there, 540).ratio,
    ) == (8, None)
    results = Results(
        "yelp", False, "laptop", {"goal": [benchmarks.goal_ratio(copying, there, 540)]}, {}
    )
    assert "never" in str(results) and "missed" in str(results)


def test_training_stops_at_the_first_check_that_is_good_enough(planted, monkeypatch):
    monkeypatch.setattr(benchmarks, "_FIRST_CHECK", 0)
    monkeypatch.setattr(benchmarks, "_CHECK_GROWTH", 0)  # after every step
    short = {"mssrnet.teacher_steps": 1, "train.batch": 4, **UNAIDED}
    settings, accuracies = resolve_settings("smoke", "mssrnet", short), iter([0.1, 0.8, 0.9, 1])

    def evaluate(model, seconds):
        return benchmarks.DevScores(seconds, next(accuracies), 60)

    assert (
        benchmarks.train_until(evaluate, planted, settings, patience=999, enough=1).accuracy == 0.9
    )


def test_bench_measures_and_says_what_it_skips(monkeypatch):
    monkeypatch.setattr("xstyle.bench.benchmarks._ROUNDS", 1)
    results = suite.bench(preset="smoke", only="goal,adversarial", settings={"train.batch": 4})
    record = json.loads(results.to_json())
    (row,) = record["rows"]
    assert (row["benchmark"], row["ratio"]) == (
        "adversarial",
        pytest.approx(row["theirs"] / row["ours"]),
    )
    assert "Skipped goal: it trains for minutes" in str(results)
    assert list(record["skipped"]) == ["goal"]
    assert "train that on this corpus first" in str(suite.bench(only="latency"))
    with pytest.raises(InputError, match="latency"):
        suite.bench(only="latancy")
