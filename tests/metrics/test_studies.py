import pytest

from tests.toys import MOODS
from xstyle.errors import InputError
from xstyle.metrics.evaluator import Evaluator
from xstyle.metrics.studies import (
    compute_reference,
    stored_reference,
    transferred_shares,
    try_cheats,
)
from xstyle.systems.table import CHEATS

pytestmark = pytest.mark.slow


def test_a_student_sees_which_metric_catches_a_cheat(planted_evaluator):
    table = try_cheats(
        planted_evaluator, {"mine": lambda post, to: post, "half": lambda post, to: post[:8]}
    )
    sentiment = table.drop("human").map(lambda cell: cell.split()[1])
    assert list(sentiment.loc["mine", ["meaning", "joint"]]) == ["fooled", "caught"]
    assert list(sentiment.loc["half", ["meaning", "stock"]]) == ["caught", "fooled"]
    with pytest.raises(InputError, match="not text"):
        try_cheats(planted_evaluator, {"mine": lambda post, to: None})


def test_metrics_are_correlated_with_each_study_apart(reviews, good, tmp_path):
    (tmp_path / "outputs").mkdir()
    for style, texts in (("neg", good[:30]), ("pos", good[30:])):
        (tmp_path / "outputs" / f"good.{style}").write_text("\n".join(texts))
    lines = ["source,output,target,study,style,content,fluency"]
    for study, (high, low) in {"fair": (5, 1), "contrary": (1, 5)}.items():
        for case, text in zip(reviews.cases(), good, strict=True):
            lines.append(f"{case.example.text},{text},{case.target},{study},{high},3,")
            lines.append(f"{case.example.text},{case.example.text},{case.target},{study},{low},3,")
    (tmp_path / "r.csv").write_text("\n".join(lines))
    found = compute_reference(reviews, tmp_path / "outputs", tmp_path / "r.csv")
    accuracy = found.correlations.query("metric == 'accuracy'").set_index("study")["spearman"]
    assert accuracy.to_dict() == pytest.approx({"fair": 1, "contrary": -1})
    assert set(found.scores["system"]) == {"copy", *CHEATS, "human", "good", "real-text"}
    assert list(stored_reference().scores) == list(found.scores)


@pytest.mark.slow
def test_stylistic_tokens_are_the_planted_ones(moods):
    evaluator, cases = Evaluator(moods), moods.cases("test")
    copied = transferred_shares(evaluator, [case.example.text for case in cases])
    assert list(copied["stylistic tokens"]) == [(case.example.tokens[8],) for case in cases]
    assert set(copied["share"]) == {0}
    right = [c.example.text.replace(c.example.tokens[8], MOODS[c.target][0]) for c in cases]
    assert set(transferred_shares(evaluator, right)["share"]) == {1}
