from dataclasses import replace
from itertools import permutations

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from xstyle.corpus.dataset import Case
from xstyle.corpus.examples import Example
from xstyle.corpus.planted import generate, slot_options
from xstyle.corpus.preparation import prepare
from xstyle.metrics.personalisation import (
    ChecksumModel,
    CopyModel,
    LatestPostModel,
    WordOverlapModel,
    habit_scores,
    rank_credit,
)
from xstyle.settings import DataSettings

SETTINGS = DataSettings(planted_authors=40, planted_posts=800)


class Mimic(CopyModel):
    """Ends every post as the history's latest one ends, and expects the same."""

    calls = 0

    def write(self, request):
        return f"{request.text.rpartition(' ')[0]} {request.history[-1].split()[-1]}"

    def score(self, request, text):
        return 0.0 if text.split()[-1] == request.history[-1].split()[-1] else -5.0

    def rewrite(self, requests):
        self.calls += 1
        return super().rewrite(requests)


@pytest.fixture
def scored(overall):
    return lambda evaluator, model: overall(
        evaluator.score_personalisation(model, system="x", seed=0)
    )


@given(st.lists(st.integers(-3, 0), min_size=1, max_size=5))
def test_ties_earn_the_mean_over_every_way_to_break_them(scores):
    orders = permutations(range(len(scores)))
    ranks = np.array([sorted(order, key=lambda at: -scores[at]).index(0) + 1 for order in orders])
    assert rank_credit(scores) == pytest.approx(((ranks == 1).mean(), (1 / ranks).mean()))


def test_rounding_noise_is_a_tie_and_nan_never_wins():
    assert rank_credit([-40.0, -40.00002]) == (0.5, 0.75)
    assert rank_credit([-40.0, -40.01]) == (1, 1)
    assert rank_credit([np.nan, -1.0]) == (0, 0.5)
    assert rank_credit([-np.inf, -np.inf]) == (0.5, 0.75)


def test_ignoring_history_scores_exactly_chance(social, scored):
    found = scored(social, CopyModel())
    assert found["uma"] == found["uma_real"] == found["uma_single"] == 0.1
    assert round(found["mrr"], 4) == round(found["mrr_real"], 4) == 0.2929
    assert found["steer"] == found["steer_paired"] == 0.5


def test_a_true_mimic_wins_steer_and_uma_real_from_one_decoding(social, scored):
    model = Mimic()
    found = scored(social, model)
    assert model.calls == 1
    assert found["steer"] > 0.8
    assert found["steer_paired"] > 0.85
    assert found["uma_real"] > 0.35  # three authors share each sign-off
    assert found["uma"] == 0.1  # it is as sure of every voice


def test_the_control_exposes_the_single_output_reading(social, scored):
    found = scored(social, ChecksumModel())
    assert found["uma_single"] == found["uma_single_control"] == 1
    assert (found["uma"], found["uma_real"], found["steer"]) == (0.1, 0.1, 0.5)


def test_recognising_an_author_wins_uma_but_not_steer(social, scored):
    found = scored(social, WordOverlapModel(social.dataset.tokeniser))
    assert found["uma"] > 0.2
    assert found["steer"] == 0.5


@pytest.mark.slow
def test_names_places_and_numbers_do_not_win_steer(make_evaluator, scored):
    class NameDropper(CopyModel):
        def write(self, request):
            named = [word for word in request.history[-1].split() if not word.islower()]
            return " ".join([request.text, *named])

    evaluator = make_evaluator(voice="town")
    assert len({NameDropper().write(each) for each in evaluator.trials()[0].requests}) > 2
    assert scored(evaluator, NameDropper())["steer"] == 0.5


def test_decoys_are_other_authors_equally_long_and_mostly_earlier(social, make_evaluator):
    trials = social.trials()
    assert trials == make_evaluator().trials()
    assert len(trials) == social.settings.personal_cases
    earlier = []
    for case, authors, histories, _ in trials:
        assert authors[0] == case.example.user
        assert len(set(authors)) == 10
        assert histories[0] == case.history
        for author, history in zip(authors, histories, strict=True):
            assert len(history) == len(case.history)
            assert {(post.user, post.style) for post in history} == {(author, case.target)}
            earlier.append(history[-1].end < case.example.start)
    assert np.mean(earlier) > 0.85


def test_the_real_post_is_held_out_and_by_the_author(social):
    held_out = {(post.user, post.style, post.text) for post in social.dataset.test}
    found = [trial for trial in social.trials() if trial.real_post]
    assert len(found) > 30
    assert {(t.case.example.user, t.case.target, t.real_post) for t in found} <= held_out


@pytest.mark.parametrize(
    ("corpus", "reason"), [({"authors": 4}, "has fewer"), ({"linked": False}, "borrow a voice")]
)
@pytest.mark.slow
def test_only_steer_applies_to_few_or_unlinked_authors(make_evaluator, scored, corpus, reason):
    evaluator = make_evaluator(**corpus)
    found = scored(evaluator, LatestPostModel())
    assert set(found) == {"steer", "steer_paired"}
    assert found["steer"] > 0.8
    assert reason in evaluator.notices[0]


def test_without_authors_there_are_no_rows(reviews, scored):
    assert scored(reviews, CopyModel()) == {}
    assert any("no authors" in notice for notice in reviews.notices)


@pytest.fixture(scope="module")
def datasets():
    return {name: prepare(generate(name, SETTINGS), SETTINGS) for name in ("zh", "en")}


def score(dataset, reference, output):
    example = Example("a-0", "", (), "a", "ann", references={"b": (reference,)})
    return habit_scores(dataset, [Case(example, "b", "ann", ())], [output])[0]


@pytest.mark.parametrize(
    ("output", "expected"),
    [
        ("It was super tasty, tbh!!", 1),
        ("it was SUPER tasty , TBH !! :)", 1),  # the reference has no emoticon slot
        ("It was very tasty, tbh!!", 2 / 3),
        ("It was super very tasty, tbh!", 1 / 3),
        ("It was superb, tbh", 1 / 3),
        ("", 0),
    ],
)
@pytest.mark.slow
def test_english_worked_examples(datasets, output, expected):
    assert score(datasets["en"], "It was super tasty, tbh!!", output) == expected


@pytest.mark.parametrize(
    ("output", "expected"),
    [
        ("我 今天 觉得 TM 好吃 ! [DOGE]", 1),
        ("我国tm好吃！[doge]", 1),  # jieba glues the pronoun to its neighbour
        ("俺我今天觉得非常好吃！[doge]", 0.5),
    ],
)
@pytest.mark.slow
def test_chinese_worked_examples(datasets, output, expected):
    assert score(datasets["zh"], "我今天觉得tm好吃！[doge]", output) == expected


@pytest.mark.parametrize("language", ["zh", "en"])
@pytest.mark.slow
def test_references_win_while_copying_and_listing_every_option_lose(datasets, language):
    dataset = datasets[language]
    cases = dataset.cases("test")
    everything = " ".join(word for words in slot_options(language).values() for word in words)
    assert habit_scores(dataset, cases, [case.references[0] for case in cases]).min() == 1
    assert habit_scores(dataset, cases, [case.example.text for case in cases]).mean() < 0.2
    assert habit_scores(dataset, cases, [everything] * len(cases)).max() == 0


@pytest.mark.slow
def test_a_corpus_without_habits_has_no_scores(datasets):
    dataset = replace(datasets["en"], habits=None)
    assert np.isnan(habit_scores(dataset, dataset.cases("test")[:2], ["a", "b"])).all()
