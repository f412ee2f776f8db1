import numpy as np
import pytest
import sacrebleu
from hypothesis import given
from hypothesis import strategies as st

from xstyle.metrics.overlap import fault_measures, ref_bleu_measures, self_bleu_measures
from xstyle.metrics.submissions import tokenise_outputs
from xstyle.text.tokens import Tokeniser

SPACES = Tokeniser("spaces")
sentence = st.lists(st.sampled_from("abc"), max_size=9)


def total(measure):
    return measure.scores(measure.statistics[measure.applies].sum(axis=0)[None])[0]


@given(st.lists(st.tuples(sentence, *[sentence.filter(len)] * 2), min_size=1, max_size=6))
def test_both_aggregations_are_sacrebleus(triples):
    outputs, first, second = (list(map(" ".join, side)) for side in zip(*triples, strict=True))
    found = ref_bleu_measures([triple[0] for triple in triples], [triple[1:] for triple in triples])
    corpus = sacrebleu.BLEU(tokenize="none")
    unsmoothed = sacrebleu.BLEU(tokenize="none", smooth_method="none")
    each = [unsmoothed.corpus_score([o], [[r]]).score for o, r in zip(outputs, first, strict=True)]
    assert total(found["ref_bleu"]) == pytest.approx(corpus.corpus_score(outputs, [first]).score)
    both = corpus.corpus_score(outputs, [first, second]).score
    assert total(found["ref_bleu_all"]) == pytest.approx(both)
    assert total(found["ref_bleu_sentence"]) == pytest.approx(np.mean(each))
    assert found["ref_bleu_all"].recipe == "bleu:corpus|order:4|smooth:exp|refs:2"


def test_cases_without_a_reference_are_left_out():
    text = list("abcde")
    found = ref_bleu_measures([text, ["z"]], [[text], []])["ref_bleu"]
    assert (total(found), found.applies.tolist()) == (100, [True, False])
    assert ref_bleu_measures([text], [[]]) == {}


def test_bleu5_by_hand_and_on_a_short_post():
    found = self_bleu_measures([list("abcdez"), list("abc")], [list("abcdef"), list("abc")])
    by_hand = 100 * (5 / 6 * 4 / 5 * 3 / 4 * 2 / 3 * 1 / 2) ** (1 / 5)
    np.testing.assert_allclose(found["bleu5"].per_case(), [by_hand, 100])
    assert found["bleu5_short"].per_case().tolist() == [0, 1]


def test_chinese_is_scored_by_words():
    jieba = Tokeniser("jieba")
    source = jieba("今天天气很好我们出去玩")
    assert total(self_bleu_measures([source], [source])["self_bleu"]) == 100
    edited = jieba("今天天气很好他们出去玩")
    assert 0 < total(self_bleu_measures([edited], [source])["self_bleu"]) < 100


@pytest.mark.parametrize(
    ("source", "output", "faults"),
    [
        ("it was good .", "it was good .", {"unchanged"}),
        ("it was good .", "it was very very bad ! ! !", set()),
        ("it was good .", "", {"empty"}),
        ("it was good .", "it was bad bad bad .", {"repeating"}),
        ("it was good .", "it was it was bad .", {"repeating"}),
        ("it was good .", "the soup was bad and the soup was bad", {"repeating"}),
        ("ha ha ha good", "ha ha ha bad", set()),
        ("it was good .", "it was <unk> .", {"unknown"}),
        ("it was good .", "unk", {"unknown"}),
        ("<unk> was good .", "<unk> was bad .", set()),
    ],
)
def test_faults(source, output, faults):
    found = fault_measures([SPACES(output)], [SPACES(source)])
    degenerate = {"degenerate"} if faults - {"unchanged"} else set()
    assert {name for name in found if total(found[name])} == faults | degenerate


@pytest.mark.parametrize(
    ("source", "typed"),
    [
        ("it was n't good , sadly .", "It wasn't good, sadly."),
        ("It was n't good , Ann .", "It wasn't good, Ann."),
        ("我们 喜欢 北京 。", "我们喜欢北京。"),
    ],
)
def test_typed_outputs_are_cut_like_a_tokenised_corpus(source, typed):
    assert tokenise_outputs([typed], [source], SPACES) == ([SPACES(source)], True)


def test_a_tokenised_system_stands_as_it_is_despite_a_stray_line():
    outputs = ["good food ."] * 9 + ["good food."]
    tokens, recut = tokenise_outputs(outputs, ["bad food ."] * 10, SPACES)
    assert (tokens[-1], recut) == (("good", "food."), False)


def test_tokenised_outputs_meet_a_typed_corpus():
    words, source = Tokeniser("words"), "It wasn't Ann's, sadly."
    assert tokenise_outputs(["it was n't ann 's , sadly ."], [source], words)[0] == [words(source)]
