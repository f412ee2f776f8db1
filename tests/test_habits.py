from dataclasses import replace

import numpy as np
import pytest

from xstyle.analysis import habits
from xstyle.corpus.dataset import Case
from xstyle.corpus.examples import Example
from xstyle.corpus.planted import generate, slot_options
from xstyle.corpus.preparation import prepare
from xstyle.metrics.personalisation import habit_scores
from xstyle.settings import DataSettings
from xstyle.text.tokens import Tokeniser

SETTINGS = DataSettings(planted_authors=40, planted_posts=2000)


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
def test_chinese_worked_examples(datasets, output, expected):
    assert score(datasets["zh"], "我今天觉得tm好吃！[doge]", output) == expected


@pytest.mark.parametrize("language", ["zh", "en"])
def test_references_win_while_copying_and_listing_every_option_lose(datasets, language):
    dataset = datasets[language]
    cases = dataset.cases("test")
    everything = " ".join(word for words in slot_options(language).values() for word in words)
    assert habit_scores(dataset, cases, [case.references[0] for case in cases]).min() == 1
    assert habit_scores(dataset, cases, [case.example.text for case in cases]).mean() < 0.2
    assert habit_scores(dataset, cases, [everything] * len(cases)).max() == 0


def test_a_corpus_without_habits_has_no_scores(datasets):
    dataset = replace(datasets["en"], habits=None)
    assert np.isnan(habit_scores(dataset, dataset.cases("test")[:2], ["a", "b"])).all()


@pytest.mark.parametrize(
    ("history", "source", "average", "attentive"),
    [
        (
            ["So tasty.", "Ann says: Very tasty.", "Bo says: Very tasty."],
            "Damn tasty.",
            "very",
            "so",
        ),
        (["So bland.", "Very tasty.", "Very tasty."], "The soup was damn bland.", "very", "so"),
        (["Very tasty."] * 3 + ["So tasty."] * 2, "Damn tasty.", "very", "so"),
        (["Very tasty."] * 4 + ["So tasty."], "Damn tasty.", "very", "very"),  # one slip
        (["Very tasty."], "The soup was damn bland.", "very", "very"),  # none in its context
        (["Tasty."], "Damn tasty.", None, None),
    ],
)
def test_the_two_readers_on_worked_examples(history, source, average, attentive):
    asked = list(map(habits.read, history)), "intensifier", habits.read(source)
    assert (habits.average(*asked), habits.attentive(*asked)) == (average, attentive)


def test_attention_gains_where_some_posts_mislead_and_nowhere_else():
    sweep = habits.knob_sweep([0.9])
    gain = sweep["attentive"] - sweep["average"]
    assert sweep.loc[("context", 0)].min() > 0.96  # authors slip 3% of the time
    assert all(gain[knob, 0.9] > 0.05 for knob in ("context", "drift", "distractors"))
    assert abs(gain["context", 0]) < 0.01 and abs(gain["rarity", 0.9]) < 0.01


def test_each_knobs_example_shows_two_words_of_one_slot():
    examples = habits.habit_examples()
    assert list(examples["knob"]) == [knob for knob in habits.KNOBS for _ in range(2)]
    for (_, slot), rows in examples.groupby(["knob", "slot"]):
        options = set(slot_options("en")[slot])
        first, second = (options.intersection(Tokeniser("words")(text)) for text in rows["example"])
        assert first != second and first | second == set(rows["commonest word"].dropna())
