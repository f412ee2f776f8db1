"""Known answers on real corpora: from sacreBLEU, fastText and `lmplz`, each run on its own."""

import numpy as np
import pytest

from xstyle.corpus.preparation import prepare
from xstyle.corpus.sources import load_corpus
from xstyle.metrics.evaluator import Evaluator
from xstyle.metrics.studies import stored_reference
from xstyle.metrics.submissions import read_submissions
from xstyle.settings import DataSettings, EvalSettings
from xstyle.systems.controls import control_outputs

pytestmark = pytest.mark.slow

TOLERANCES = {
    "accuracy": 0.03,
    "self_bleu": 0.1,
    "self_bleu_sentence": 0.1,
    "ref_bleu": 0.1,
    "ref_bleu_all": 0.1,
    "unchanged": 0,
}
YELP = {
    "copy": (0.025, 100.00, 100.00, 31.43, 64.05, 1.000),
    "BackTranslation": (0.947, 2.81, 0.47, 2.46, 5.04, 0.000),
    "CrossAlignment": (0.745, 20.74, 13.24, 9.06, 17.92, 0.003),
    "DIRR": (0.923, 61.43, 52.61, 29.73, 59.70, 0.005),
    "DeleteAndRetrieve": (0.881, 36.75, 29.12, 16.00, 30.89, 0.012),
    "DeleteOnly": (0.843, 34.57, 28.63, 14.81, 28.96, 0.014),
    "DualRL": (0.874, 59.01, 50.82, 27.95, 55.02, 0.052),
    "MultiDecoder": (0.481, 40.07, 37.75, 14.54, 27.79, 0.205),
    "RetrieveOnly": (0.981, 2.62, 0.67, 1.65, 2.91, 0.000),
    "StyleEmbedding": (0.080, 67.43, 69.18, 21.06, 42.09, 0.524),
    "StyleTransformerCond": (0.908, 53.33, 45.35, 24.63, 48.73, 0.021),
    "StyleTransformerMulti": (0.848, 63.14, 55.22, 28.32, 55.29, 0.068),
    "UnpairedRL": (0.505, 46.09, 38.27, 18.84, 37.11, 0.076),
}
LMPLZ = [
    (9_649, 0.184573, 1.2218, 1.80028),
    (417_314, 0.682918, 1.07668, 1.43198),
    (1_326_751, 0.799177, 1.13892, 1.38296),
    (2_060_500, 0.875761, 1.19995, 1.42685),
    (2_333_550, 0.914107, 1.19317, 1.32668),
]


def evaluator_of(path):
    return Evaluator(prepare(load_corpus(path), DataSettings()), EvalSettings(resamples=10))


def misses(found, system):
    expected = zip(TOLERANCES.items(), YELP[system], strict=True)
    return [name for (name, slack), value in expected if abs(found[name] - value) > slack]


@pytest.fixture(scope="module")
def yelp(shared):
    return evaluator_of(shared / "data" / "yelp")


@pytest.fixture
def published(yelp, shared, overall):
    def scores(system, metrics):
        if system == "copy":
            outputs = [case.example.text for case in yelp.cases()]
        else:
            outputs = read_submissions(shared / "data/yelp/outputs" / system, yelp.cases())[
                0
            ].outputs
        return overall(yelp.score(outputs, system=system, metrics=metrics))

    return scores


@pytest.mark.parametrize("system", YELP)
def test_published_yelp_outputs(published, system):
    assert misses(published(system, TOLERANCES), system) == []


def test_untokenised_outputs_and_the_stored_figures(published, yelp):
    found = published("BARTM", ["self_bleu", "stock", "perplexity"])
    assert found["self_bleu"] == pytest.approx(60, abs=1.5)
    assert [notice for notice in yelp.notices if "tokenised" in notice] == yelp.notices[-1:]
    stored = (
        stored_reference()
        .scores.query("system == 'BARTM' and direction == 'all'")
        .set_index("metric")["value"]
    )
    assert found == pytest.approx(stored[list(found)].to_dict(), abs=0.005)


def test_the_stored_figures_meet_the_known_answers():
    scores = stored_reference().scores.query("direction == 'all'")
    stored = scores.pivot(index="system", columns="metric", values="value")
    assert [misses(stored.loc[system], system) for system in YELP] == [[]] * len(YELP)


def test_kneser_ney_matches_lmplz(yelp):
    model = yelp.judges.language_model(5).model
    assert [len(order.keys) for order in model.orders] == [row[0] for row in LMPLZ]
    np.testing.assert_allclose(model.discounts, [row[1:] for row in LMPLZ], atol=1e-4, rtol=0)


def test_resizing_senate_posts_gains_nothing(shared, overall):
    senate, name = evaluator_of(shared / "data" / "senate"), "accuracy_length_blind"
    copy, resize = (
        control_outputs(each, senate.dataset, senate.cases()) for each in ("copy", "resize")
    )
    (gain,) = senate.paired_test(resize, copy, metrics=[name])
    assert gain.difference < 0.05
    assert overall(senate.judge_rows(metrics=[name]))[name] > gain.second + 0.4
