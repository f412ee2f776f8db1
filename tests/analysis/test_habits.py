import pytest

from xstyle.analysis import habits
from xstyle.corpus.planted import slot_options
from xstyle.text.tokens import Tokeniser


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
def test_the_two_predictors_on_worked_examples(history, source, average, attentive):
    asked = list(map(habits.read, history)), "intensifier", habits.read(source)
    assert (habits.average(*asked), habits.attentive(*asked)) == (average, attentive)


@pytest.mark.slow
def test_attention_gains_where_some_posts_mislead_and_nowhere_else():
    sweep = habits.knob_sweep([0.9])
    gain = sweep["attentive"] - sweep["average"]
    assert sweep.loc[("context", 0)].min() > 0.96  # authors slip 3% of the time
    assert all(gain[knob, 0.9] > 0.05 for knob in ("context", "drift", "distractors"))
    assert abs(gain["context", 0]) < 0.01 and abs(gain["rarity", 0.9]) < 0.01


@pytest.mark.slow
def test_each_knobs_example_shows_two_words_of_one_slot():
    examples = habits.habit_examples()
    assert list(examples["knob"]) == [knob for knob in habits.KNOBS for _ in range(2)]
    for (_, slot), rows in examples.groupby(["knob", "slot"]):
        options = set(slot_options("en")[slot])
        first, second = (options.intersection(Tokeniser("words")(text)) for text in rows["example"])
        assert first != second and first | second == set(rows["commonest word"].dropna())
