"""Verdicts on runs whose scores are made up, so that the right answer is known."""

import shutil

import numpy as np
import pandas as pd
import pytest
from scipy import stats

from tests.report.conftest import WOBBLE, pair
from xstyle.report.claims import judge_claims, overall_verdict, untested_claims, verdicts_for
from xstyle.report.page import render_report
from xstyle.report.significance import effect, in_words


def judged(run, rival, metric, system="persona"):
    return judge_claims(run).set_index("claim").loc[f"{system} beats {rival} on {metric}"]


@pytest.mark.parametrize(
    ("lead", "verdict", "words"),
    [  # the paper's lead is 0.098
        (0.2 + WOBBLE, "holds", "no smaller than the paper's 0.098"),
        (0.02 + WOBBLE, "holds", "but smaller than the paper's 0.098"),
        (-0.02 + WOBBLE, "does not hold", "reversed"),
        (WOBBLE, "does not hold", "clearly smaller than the paper's 0.098"),
        (0.05 + 30 * WOBBLE, "cannot tell", "seeds would decide it"),
        (np.array([0.3]), "cannot tell", "one seed"),
    ],
)
def test_each_verdict_and_its_reason(make, lead, verdict, words):
    found = judged(make(pair(lead)), "persona-s", "accuracy")
    assert found["verdict"] == verdict and words in found["reason"]


def test_the_interval_is_corrected_for_seventeen_claims_and_so_is_the_forecast(make):
    lead = 0.06 + 20 * WOBBLE
    assert 0.05 / 17 < stats.ttest_1samp(lead, 0).pvalue < 0.05
    run = make(pair(lead))
    assert effect(run, "persona", "persona-s")["verdict"].item() == "better"
    found = judged(run, "persona-s", "accuracy")
    low, high = stats.ttest_1samp(lead, 0).confidence_interval(1 - 0.05 / 17)
    assert found["verdict"] == "cannot tell" and f"{-low:.3f} to {high:.3f}" in found["reason"]
    margins = {n: stats.t.isf(0.025 / 17, n - 1) * lead.std(ddof=1) / n**0.5 for n in range(6, 30)}
    assert found["seeds needed"] == min(n for n, margin in margins.items() if margin < 0.06)


def test_seeds_cannot_make_up_for_too_few_cases(make):
    found = judged(make(pair(0.05 + WOBBLE), by_case=0.3), "persona-s", "accuracy")
    assert pd.isna(found["seeds needed"]) and "seeds would not decide" in found["reason"]


def test_lower_perplexity_is_a_lead_and_the_papers_gap_is_a_share(make):
    metric = "perplexity_ends_uncounted"
    scores = {"mssrnet": {metric: 8 + WOBBLE}, "mssrnet-no-teacher": {metric: [10.0] * 5}}
    found = judged(make(scores), "mssrnet-no-teacher", metric, "mssrnet")
    assert found["verdict"] == "holds"
    assert f"no smaller than the paper's {10 * (1 - 67.2 / 75.3):.3f}" in found["reason"]


@pytest.mark.parametrize(
    ("literal", "real", "expected"),
    [
        ((0.1, 0.05), (0.5, 0.3), ("holds", "does not count", "holds")),
        ((0.1, 0.05), (0.1, 0.05), ("cannot tell", "does not count", "does not count")),
        ((0.1, 0.05), (0.5, 0.5), ("does not hold", "does not count", "too small")),
        ((0.2, 0.2), (0.5, 0.3), ("holds", "too small", "holds")),
        ((0.2, 0.3), (0.5, 0.3), ("cannot tell", "reversed", "holds")),
    ],
)
def test_a_measure_counts_only_where_persona_beats_chance(make, literal, real, expected):
    scores = {
        "persona": {"uma": literal[0] + WOBBLE, "uma_real": real[0] + WOBBLE},
        "persona-s": {"uma": [literal[1]] * 5, "uma_real": [real[1]] * 5},
    }
    found = judged(make(scores), "persona-s", "uma")
    assert tuple(found[["verdict", "literal", "real"]]) == expected


def test_a_bound_on_one_measure_decides_nothing_while_the_other_is_open():
    assert overall_verdict(["too small", "cannot tell"]) == "cannot tell"
    assert overall_verdict(["reversed", "cannot tell"]) == "does not hold"


def test_one_seed_of_a_rival_will_do_only_where_no_seed_can_change_its_score(make):
    scores = {
        "persona": {"accuracy": 0.9 + WOBBLE, "mrr_real": 0.6 + WOBBLE},
        "style-transformer": {"accuracy": [0.5], "mrr_real": [0.2929]},
    }
    run = make(scores)
    assert judged(run, "style-transformer", "mrr")["verdict"] == "holds"
    assert "one seed" in judged(run, "style-transformer", "accuracy")["reason"]


@pytest.mark.parametrize("by_checksum", [True, False])
def test_one_model_under_two_names_counts_once(make, by_checksum):
    twins = ["style-transformer", "style-transformer-conditional"]
    scores = {name: {"accuracy": 0.5 + WOBBLE} for name in twins}
    scores[twins[1]] |= {"grammar": [1.0] * 5} if by_checksum else {}
    scores |= {name: {"accuracy": [0.9] * 5} for name in ("mssrnet", "mssrnet-no-teacher")}
    run = make(scores, weights=dict.fromkeys(twins, "abc") if by_checksum else None)
    first, second, itself = (
        judged(run, rival, "accuracy", "mssrnet") for rival in (*twins, "mssrnet-no-teacher")
    )
    assert first["verdict"] == "holds"
    assert second["verdict"] == itself["verdict"] == "not tested"
    assert "identical to style-transformer" in second["reason"]
    assert "identical" in in_words(effect(run, *twins))


def test_every_claim_is_listed_tested_or_not(make):
    run = make(pair(0.2 + WOBBLE))
    tested = judged(run, "persona-s", "accuracy")
    assert {"holds", "0.800 vs 0.600", "0.715 vs 0.617"} <= set(map(str, tested))
    untested = [claim for own in untested_claims(judge_claims(run)).values() for claim in own]
    assert any(claim.startswith("mssrnet beats dirr on accuracy, self_bleu") for claim in untested)


def test_old_and_stale_rows_get_no_verdict(make):
    old = make(pair(0.2 + WOBBLE), paired=False)
    assert judged(old, "persona-s", "accuracy")["verdict"] == "cannot tell"
    assert effect(old, "persona", "persona-s")["verdict"].item() == "not testable"
    stale = judged(make(pair(0.2 + WOBBLE), stale=["persona-s"]), "persona-s", "accuracy")
    assert stale["verdict"] == "not tested" and "earlier code" in stale["reason"]


def test_one_seed_stands_beside_the_references_verdicts(make, tmp_path, monkeypatch):
    shutil.copytree(make(pair(0.2 + WOBBLE)).path, tmp_path / "planted")
    monkeypatch.setattr("xstyle.report.tables.reference_folder", lambda name: tmp_path / name)
    monkeypatch.setattr("xstyle.report.page.report_figures", lambda results: {})
    monkeypatch.setattr("xstyle.report.page._references", list)
    one = pair(np.array([-0.3]))
    run = make(one)
    verdicts = verdicts_for(run)
    [row] = verdicts.table.query("verdict == 'holds'").to_dict("records")
    assert (row["the reference"], row["this run"]) == ("0.800 vs 0.600", "0.300 vs 0.600")
    page = render_report(run, examples=False)
    assert "no verdict of its own" in page and "verdicts are those of the stored reference" in page
    assert "In the reference, on accuracy the lead is 0.200" in page
    assert "mean history as an extra encoder token" in page
    assert "persona beats persona-t on accuracy, uma, mrr" in page
    assert "other posts" in verdicts_for(make(one, checksum="other")).whose
    assert verdicts_for(make(pair(WOBBLE))).whose == "this run"
    monkeypatch.setattr("xstyle.report.tables.origin", lambda manifest: "private")
    assert verdicts_for(make(one, checksum="a user's own")).whose == "this run"
