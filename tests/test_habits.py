from dataclasses import replace

import numpy as np
import pytest

from xstyle.corpus.dataset import Case
from xstyle.corpus.examples import Example
from xstyle.corpus.planted import generate, slot_options
from xstyle.corpus.preparation import prepare
from xstyle.corpus.settings import DataSettings
from xstyle.metrics.habits import habit_scores

SETTINGS = DataSettings(planted_authors=40, planted_posts=2000)


@pytest.fixture(scope="module")
def datasets():
    return {name: prepare(generate(name, SETTINGS), SETTINGS) for name in ("zh", "en")}


def score(dataset, habits, reference, output):
    example = Example("a-0", "", (), "a", "ann", references={"b": (reference,)})
    known = replace(dataset, habits={"ann": {"b": habits}})
    return habit_scores(known, [Case(example, "b", "ann", ())], [output])[0]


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
def test_english_worked_examples(datasets, output, expected):
    habits = {"intensifier": "super", "particle": "tbh", "punctuation": "!!", "emoticon": "👀"}
    assert score(datasets["en"], habits, "It was super tasty, tbh!!", output) == expected


@pytest.mark.parametrize(
    ("output", "expected"),
    [
        ("我 今天 觉得 TM 好吃 ! [DOGE]", 1),
        ("我国tm好吃！[doge]", 1),  # jieba glues the pronoun to its neighbour
        ("俺我今天觉得非常好吃！[doge]", 0.5),
    ],
)
def test_chinese_worked_examples(datasets, output, expected):
    habits = {"pronoun": "我", "intensifier": "tm", "punctuation": "！", "emoticon": "[doge]"}
    assert score(datasets["zh"], habits, "我今天觉得tm好吃！[doge]", output) == expected


@pytest.mark.parametrize("language", ["zh", "en"])
def test_references_win_while_copying_and_listing_every_option_lose(datasets, language):
    dataset = datasets[language]
    cases = dataset.cases("test")
    everything = " ".join(word for words in slot_options(language).values() for word in words)
    assert habit_scores(dataset, cases, [case.references[0] for case in cases]).mean() > 0.94
    assert habit_scores(dataset, cases, [case.example.text for case in cases]).mean() < 0.2
    assert habit_scores(dataset, cases, [everything] * len(cases)).max() == 0


def test_a_corpus_without_habits_has_no_scores(datasets):
    dataset = replace(datasets["en"], habits=None)
    assert np.isnan(habit_scores(dataset, dataset.cases("test")[:2], ["a", "b"])).all()
