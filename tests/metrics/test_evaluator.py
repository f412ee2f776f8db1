import json
import math

import pytest

from xstyle.corpus.examples import Corpus, Post
from xstyle.corpus.preparation import prepare
from xstyle.errors import InputError
from xstyle.metrics.catalogue import Row, results_document
from xstyle.metrics.evaluator import Evaluator
from xstyle.metrics.personalisation import LatestPostModel
from xstyle.settings import DataSettings


def sources(evaluator):
    return [case.example.text for case in evaluator.cases()]


def references(evaluator):
    return [case.references[0] for case in evaluator.cases()]


@pytest.mark.slow
def test_copying_is_in_plain_view(reviews, overall):
    found = overall(reviews.score(sources(reviews), system="copy"))
    assert [found[name] for name in ("unchanged", "self_bleu", "accuracy")] == [1, 100, 0]
    assert "habit_recovery" not in found


def test_a_one_way_model_shows_in_its_directions(reviews):
    outputs = references(reviews)[:30] + sources(reviews)[30:]
    rows = reviews.score(outputs, system="half", seed=3, metrics=["accuracy"])
    found = [(row.direction, row.value, row.n) for row in rows]
    assert found == [("all", 0.5, 60), ("neg>pos", 1, 30), ("pos>neg", 0, 30)]
    assert rows[0].low < 0.5 < rows[0].high
    assert [
        Row.from_record(r) for r in json.loads(json.dumps(results_document(rows)))["rows"]
    ] == rows


@pytest.mark.slow
def test_empty_outputs_are_scored_and_no_row_holds_nan(reviews, overall):
    rows = reviews.score([""] * 60, system="mute")
    assert all(math.isfinite(row.high) and row.low <= row.value <= row.high for row in rows)
    assert {row.n for row in rows if row.direction == "all"} == {60}
    found = overall(rows)
    assert found["empty"] == 1
    assert found["accuracy"] == found["accuracy_length_blind"] == found["self_bleu"] == 0
    assert "perplexity" in found
    assert "perplexity_ends_uncounted" not in found


@pytest.mark.slow
def test_signatures_name_the_measurement_and_not_the_system(reviews, social):
    def signatures(evaluator, outputs, **labels):
        return {row.metric: row.signature for row in evaluator.score(outputs, **labels)}

    one = signatures(reviews, sources(reviews), system="a", seed=1)
    assert one == signatures(reviews, references(reviews), system="b", seed=2)
    assert one["self_bleu"] != signatures(social, sources(social), system="a")["self_bleu"]
    assert one["ref_bleu_all"].endswith(
        "tok:spaces|case:kept|bleu:corpus|order:4|smooth:exp|refs:2"
    )


def test_intervals_are_over_authors_where_there_are_some(social):
    outputs = [
        case.example.text if case.example.user < "author3" else "" for case in social.cases()
    ]
    row = social.score(outputs, system="x", metrics=["empty"])[0]
    over_posts = 2 * 1.96 * math.sqrt(row.value * (1 - row.value) / row.n)
    assert row.high - row.low > 1.5 * over_posts


def test_paired_test_finds_a_real_difference(reviews):
    (found,) = reviews.paired_test(references(reviews), sources(reviews), metrics=["accuracy"])
    assert (found.first, found.second, found.difference, found.n) == (1, 0, 1, 60)
    assert found.p_value < 0.01


def test_ref_bleu_is_compared_one_direction_at_a_time(reviews):
    half = references(reviews)[:30] + sources(reviews)[30:]
    found = reviews.paired_test(half, references(reviews), metrics=["ref_bleu"])
    assert [(each.direction, each.difference < 0) for each in found] == [
        ("neg>pos", False),
        ("pos>neg", True),
    ]


@pytest.mark.slow
def test_three_styles_have_six_directions(make_evaluator):
    evaluator = make_evaluator(styles=("blog", "chat", "memo"), marked=1)
    outputs = [
        case.example.text.replace(f"{case.example.style}ish", f"{case.target}ish")
        for case in evaluator.cases()
    ]
    rows = evaluator.score(outputs, system="x", metrics=["accuracy_length_blind"])
    assert len({row.direction for row in rows}) == 7
    assert min(row.value for row in rows) > 0.8


@pytest.mark.slow
def test_the_smallest_corpus_is_scored_with_notices(overall):
    posts = [
        Post(f"{style} w{number}a w{number}b w{number}c", style, "me", float(number))
        for style in ("blog", "chat")
        for number in range(10)
    ]
    evaluator = Evaluator(prepare(Corpus("tiny", posts), DataSettings()))
    names = ["stock", "accuracy", "perplexity"]
    assert list(overall(evaluator.score(sources(evaluator), system="x", metrics=names))) == names
    assert evaluator.score_personalisation(LatestPostModel(), system="x", seed=0) == []
    assert "fallback discounts" in evaluator.notices[0]
    assert "UMA and MRR rank 10 authors" in evaluator.notices[1]


def test_bad_requests_are_refused(reviews):
    with pytest.raises(InputError, match="1 outputs for 60 cases"):
        reviews.score(["one"], system="x")
    with pytest.raises(InputError, match="did you mean 'accuracy'"):
        reviews.score(sources(reviews), system="x", metrics=["acuracy"])
    with pytest.raises(InputError, match="unknown split"):
        reviews.score([], system="x", split="train")
