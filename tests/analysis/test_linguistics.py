import json
import random
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats
from sklearn.linear_model import LinearRegression

from xstyle.analysis import Dictionary, analyse, linguistics, load_dictionary
from xstyle.analysis.dictionary import emoticon_test
from xstyle.analysis.linguistics import cliffs_delta, clustered_fit, holm, sample_rates
from xstyle.corpus.dataset import Dataset
from xstyle.corpus.examples import Example
from xstyle.corpus.planted import HABIT_FEATURES, MIXES, generate, planted_differences, tables
from xstyle.corpus.preparation import prepare
from xstyle.plots import papers
from xstyle.settings import DataSettings
from xstyle.text.tokens import Tokeniser


def planted(language, **changes):
    settings = replace(DataSettings(planted_authors=80, planted_posts=9600, held_out=20), **changes)
    return prepare(generate(language, settings), settings)


def written(posts):
    """A dataset of (style, author, text), in order of time."""
    train = [
        Example(str(time), text, tuple(text.split()), style, user, time, time)
        for time, (style, user, text) in enumerate(posts)
    ]
    styles = tuple(sorted({post.style for post in train}))
    has_authors = any(post.user for post in train)
    return Dataset("mine", "0", "words", styles, has_authors, [], [], lambda: train)


def chatter(style, authors, posts, *, words=10, family=0.02):
    rng = random.Random(style)
    return [
        (style, author, " ".join(rng.choices(["mom", "zzz"], [family, 1 - family], k=words)))
        for _ in range(posts)
        for author in authors
    ]


def found(analysis, measure):
    """Each difference found, as category -> the style that has more."""
    return {
        row["category"]: row["first"] if row["delta"] > 0 else row["second"]
        for row in analysis["differences"]
        if row["differs"] and row["measure"] == measure
    }


def predicted(analysis, history):
    return {
        (row["style"], row["response"])
        for row in analysis["coefficients"]
        if row["significant"] and row["history"] == history and row["response"] == row["predictor"]
    }


@pytest.fixture(scope="module", params=["zh", "en"])
def language(request):
    return request.param


@pytest.fixture(scope="module")
def analysis(language):
    return analyse(planted(language, context=0, drift=0, rarity=0, distractors=0))


@pytest.mark.parametrize("measure", ["posts", "words"])
@pytest.mark.slow
def test_the_planted_differences_are_found_and_no_others(language, analysis, measure):
    assert set(planted_differences(language)) == {"family", "health", "work", "emoticons"}
    assert found(analysis, measure) == planted_differences(language)


def test_what_the_platform_chooses_touches_only_its_own_category(language):
    tokeniser = Tokeniser("jieba" if language == "zh" else "words")
    for name in (*MIXES["person"], *MIXES["occasion"]):
        for word in tables(language)["words"][name].split():
            matches = load_dictionary().matches(tokeniser(word))
            categories = {category for _, weights in matches for category in weights}
            assert categories == {name} - {"acquaintance", "errand"}, word


@pytest.mark.slow
def test_history_predicts_the_planted_habits_and_a_strangers_predicts_nothing(language, analysis):
    styles = tables(language)["platforms"]
    assert predicted(analysis, "own") == {(s, name) for s in styles for name in HABIT_FEATURES}
    assert not any(r["significant"] for r in analysis["coefficients"] if r["history"] != "own")
    r2 = pd.DataFrame(analysis["fits"]).query("response == 'swear'").groupby("history")
    assert r2["held_out_r2"].min()["own"] > 0.5 > 0.01 > r2["held_out_r2"].max()["shuffled"]


@pytest.mark.slow
def test_the_knobs_hide_no_planted_difference_and_not_the_common_habit():
    """Quotations spread a chance surplus of one habit over a platform, and laughter grows rare."""
    analysis, styles = analyse(planted("zh")), tables("zh")["platforms"]
    for measure in ("posts", "words"):
        differences = found(analysis, measure).items()
        assert {k: v for k, v in differences if k not in HABIT_FEATURES} == planted_differences(
            "zh"
        )
    assert {(style, "swear") for style in styles} <= predicted(analysis, "own")
    assert {name for _, name in predicted(analysis, "own")} <= set(HABIT_FEATURES)
    assert not predicted(analysis, "shuffled")


@pytest.mark.slow
def test_without_habits_history_predicts_nothing():
    analysis = analyse(planted("en", habits=0, planted_posts=3200))
    assert analysis["coefficients"]
    assert not any(row["significant"] for row in analysis["coefficients"])


def test_the_document_is_plain_json_without_posts_or_authors():
    dataset = written(
        chatter("a", "abcdefghij", 30) + chatter("b", [f"ann{n}" for n in range(9)], 30)
    )
    text = json.dumps(analyse(dataset), allow_nan=False)
    assert json.loads(text) == analyse(dataset)
    assert json.loads(text)["format"] == 1
    assert "zzz" not in text
    assert "ann1" not in text
    assert "authors differ between styles" in text
    assert "to 10 a and 9 b authors of 30 posts" in text
    assert "the b regression shrinks from 5,000 posts to 243" in text  # 27 of 30 have a history


@pytest.mark.slow
def test_longer_posts_differ_per_post_but_not_per_word():
    authors = [f"u{number}" for number in range(30)]
    analysis = analyse(written(chatter("a", authors, 40, words=40) + chatter("b", authors, 40)))
    assert (found(analysis, "posts"), found(analysis, "words")) == ({"family": "a"}, {})


@pytest.mark.slow
def test_writing_more_posts_is_no_difference():
    authors = [f"u{number}" for number in range(100)]
    posts = chatter("a", authors, 100, family=0.005) + chatter("b", authors, 6, family=0.005)
    assert found(analyse(written(posts)), "posts") == {}


def test_rates_come_from_the_latest_posts_and_words():
    old = [("a", user, "mom mom") for user in "abcdefgh"]
    new = [(s, user, "dad :) and , so on") for s in "ab" for user in "abcdefgh" for _ in range(5)]
    for measure, size, rate in (("posts", 5, 100), ("words", 20, 250)):
        sample = sample_rates(written(old + new), load_dictionary(), measure)
        assert (sample.size, sample.linked) == (size, True)
        assert (sample.rates["a"][["family", "emoticons"]] == rate).all(axis=None)


@pytest.mark.parametrize("author", [None, "me"])
@pytest.mark.slow
def test_three_styles_without_enough_authors_compare_batches(author):
    posts = [
        chatter(s, [author], 900, family=f) for s, f in zip("abc", (0.02, 0.02, 0.1), strict=True)
    ]
    analysis = analyse(written([post for style in posts for post in style]))
    rows = pd.DataFrame(analysis["differences"]).query("differs and measure == 'posts'")
    pairs = rows[["category", "first", "second"]].to_numpy().tolist()
    assert pairs == [["family", "a", "c"], ["family", "b", "c"]]
    assert {row["unit"] for row in analysis["samples"]} == {"batches"}
    assert analysis["coefficients"] == []
    assert "skipped" in analysis["notices"][-1]


@given(
    st.lists(
        st.tuples(
            st.sampled_from("ab"),
            st.sampled_from([None, *"stuvwxyz"]),
            st.sampled_from(["", "!", "i love mom", "zzz :)"]),
        )
    )
)
@pytest.mark.slow
def test_any_small_corpus_gives_finite_tables(posts):
    tiny = Dictionary("tiny", ("family",), {"mom": {"family": 1}})
    analysis = analyse(written([("a", None, "!"), ("b", None, "!"), *posts]), tiny)
    assert all(0 <= row["p"] <= row["p_holm"] <= 1 for row in analysis["differences"])
    assert len(analysis["differences"]) == 4


def test_a_dictionary_in_another_language_is_noticed():
    chinese = replace(load_dictionary(), terms={"妈妈": {"family": 1}})
    analysis = analyse(written(chatter("a", "stuvwxyz", 9) + chatter("b", "stuvwxyz", 9)), chinese)
    assert "matches 0.0% of the words" in analysis["notices"][0]
    assert analysis["coefficients"] == []


def test_emoticons():
    tokens = Tokeniser("jieba")("哈哈[捂脸]👍🏽 ❤️ 🇨🇳 :) :D ^_^ [1] © 3 # (好)")
    expected = ["[捂脸]", "👍🏽", "❤️", "🇨🇳", ":)", ":d", "^_^"]
    assert list(filter(emoticon_test("jieba"), tokens)) == expected
    assert not emoticon_test("words")("[video]")
    rows = analyse(written([("a", None, ":) :) hi"), ("a", None, "hi"), ("b", None, "hi")]))
    assert [(r["share_of_posts"], r["per_100_posts"]) for r in rows["emoticons"]] == [
        (0.5, 100),
        (0, 0),
    ]


def test_holm_worked_example():
    assert holm([0.01, 0.04, 0.03, 0.6]) == pytest.approx([0.04, 0.09, 0.09, 0.6])
    assert holm([0.01, 0.04, 0.03, 0.005]) == pytest.approx([0.03, 0.06, 0.06, 0.02])
    assert holm([0.7, 0.8]).tolist() == [1, 1]
    assert holm([]).tolist() == []


@given(*[st.lists(st.integers(0, 5), min_size=2, max_size=20)] * 2)
def test_cliffs_delta_is_a_rescaled_mann_whitney(first, second):
    rng = np.random.default_rng(0)
    delta, low, high = cliffs_delta(np.array(first), np.array(second), paired=False, rng=rng)
    wins = stats.mannwhitneyu(first, second, method="asymptotic").statistic
    assert delta == pytest.approx(2 * wins / (len(first) * len(second)) - 1)
    assert low - 1e-9 <= delta <= high + 1e-9


def test_the_fit_equals_refitting_without_each_author():
    rng, authors = np.random.default_rng(0), np.repeat(range(12), 20)
    x = rng.normal(size=(12, 2))[authors] + 0.1 * rng.normal(size=(240, 2))
    y = x @ [[1.0], [0.0]] + rng.normal(size=(12, 1))[authors]
    whole = LinearRegression().fit(x, y).coef_.T
    parts = [LinearRegression().fit(x[authors != a], y[authors != a]) for a in range(12)]
    errors = np.sqrt(11 / 12 * sum((part.coef_.T - whole) ** 2 for part in parts))
    guesses = np.concatenate([part.predict(x[authors == a]) for a, part in enumerate(parts)])
    fit = clustered_fit(x, y, authors)
    assert fit.coefficients == pytest.approx(whole)
    assert fit.margins == pytest.approx(2.201 * errors, rel=1e-3)  # t with 11 degrees of freedom
    assert fit.held_out_r2 == pytest.approx(1 - ((y - guesses) ** 2).mean() / y.var())


def test_repeated_authors_fool_the_usual_errors_but_not_ours():
    rng, authors = np.random.default_rng(0), np.repeat(range(20), 30)
    x = rng.normal(size=(20, 1))[authors]
    y = rng.normal(size=(20, 400))[authors] + rng.normal(size=(600, 400))
    usual = stats.pearsonr(x, y, axis=0).pvalue
    assert (
        (clustered_fit(x, y, authors).p_values < 0.05).mean() < 0.08 < 0.4 < (usual < 0.05).mean()
    )


def test_two_rare_features_that_never_meet_are_no_finding():
    x, y = np.zeros((2, 3000, 1))
    x[:30], y[30:90] = 1, 1
    assert clustered_fit(x, y, np.arange(3000) % 100).p_values.item() > 0.2


def test_the_papers_tables_are_in_place():
    assert linguistics.paper_differences().loc["leisure", "weibo_mean"] == 19.49
    cells = linguistics.paper_coefficients().set_index(["style", "response", "predictor"])
    assert cells.loc[("douban", "first_person", "family"), "coefficient"] == 0.150
    assert cells.loc[("weibo", "health", "health"), "significant"]
    assert len(cells) == 128


@pytest.mark.slow
def test_the_figures_show_the_tables_numbers_and_keep_names_as_text(analysis):
    styles = {"first": "$a^$", "second": "b"}
    differences = pd.DataFrame(analysis["differences"]).assign(**styles)
    effects = papers.effect_sizes(differences)
    dots = effects.axes[0].collections[-1].get_offsets()[:, 0]
    assert dots.tolist() == differences.query("measure == 'posts'")["delta"].tolist()

    cells = linguistics.paper_coefficients()
    grids = papers.coefficient_grids(cells, "$a^$")
    assert [text.get_text() for text in grids.axes[0].texts[:4]] == [".26*", "-.01", ".05", ".15*"]

    gap = papers.distribution_gap({"$a^$": [1, 2, 3, 4], "b": [3, 4, 5, 6]}, "$a^$")
    assert gap.axes[0].get_legend_handles_labels()[1][-1] == "widest gap, 0.50"

    shares = papers.emoticon_shares(pd.DataFrame(analysis["emoticons"]).assign(style="$a^$"))
    assert shares.axes[0].patches[0].get_width() == analysis["emoticons"][0]["share_of_posts"]
    for figure in (effects, grids, gap, shares):
        figure.draw_without_rendering()  # raises if a name were read as mathematics
