import json

import pytest

from xstyle.metrics.intervals import keep_metrics, read_cases
from xstyle.metrics.personalisation import LatestPostModel


@pytest.fixture(scope="module")
def stored(social):
    outputs = [" ".join(case.example.tokens[n % 3 :]) for n, case in enumerate(social.cases())]
    rows = social.score(outputs, system="cut", seed=4)
    rows += social.score_personalisation(LatestPostModel(), system="cut", seed=4)
    return rows, json.loads(json.dumps(social.case_records("cut", 4), allow_nan=False))


def test_every_row_can_be_computed_again_from_the_stored_cases(social, stored):
    rows, records = stored
    scores = {each.metric: each for each in read_cases(records)}
    assert {"self_bleu", "perplexity", "uma", "mrr", "uma_real", "steer_paired"} <= set(scores)
    for row in rows:
        own = scores[row.metric].within(row.direction, social.dataset.styles)
        assert (own.value, len(set(own.ids))) == (pytest.approx(row.value, rel=1e-5), row.n)
        assert (own.system, own.seed, own.signature) == ("cut", 4, row.signature)


def test_cases_are_grouped_by_author_and_name_nobody(social, stored):
    whole, trials = stored[1]
    authors = [case.example.user for case in social.cases()]
    assert len(set(zip(authors, whole["groups"], strict=True))) == len(set(authors))
    assert len(set(whole["groups"])) == len(set(authors))
    assert set(trials["ids"]) < set(whole["ids"])
    text = json.dumps(stored[1])
    assert not any(name in text for name in (*authors, *social.dataset.styles))


def test_some_metrics_can_be_kept_alone(stored):
    (record,) = keep_metrics(stored[1], ["steer"])
    assert [each.metric for each in read_cases([record])] == ["steer"]
