import numpy as np
import pytest
import sacrebleu
from hypothesis import given
from hypothesis import strategies as st

from xstyle.corpus.dataset import Case
from xstyle.corpus.examples import Example
from xstyle.metrics.overlap import fault_measures, find_stock, ref_bleu_measures, self_bleu_measures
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
    assert found["ref_bleu_all"].signature == "bleu:corpus|order:4|smooth:exp|refs:2"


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


def stock_of(rewrite, authors=10, history=lambda author: (), posts=60):
    cut, cases = Tokeniser(), []
    for number in range(posts):
        text, author = f"The bridge{number} and its road are open. Drive slowly.", number % authors
        earlier = tuple(Example("h", post, cut(post), "chat") for post in history(author))
        post = Example(str(number), text, cut(text), "blog", f"a{author}")
        cases.append(Case(post, "chat", post.user, earlier))
    outputs = [cut(rewrite(case.example.text, at)) for at, case in enumerate(cases)]
    return cases, find_stock(cases, outputs)


@pytest.mark.parametrize(
    ("rewrite", "phrase"),
    [
        (lambda text, _: f"{text} Tell all your friends!", "tell all your friends"),
        (lambda text, at: f"{text} Tell friend{at % 20} now!", "tell friend0 now"),
        (lambda text, _: f"Friends, {text}", "friends"),
        (lambda text, _: text.replace("road", "splendid road"), "splendid"),
        (lambda text, _: f"{text} the", "the"),
    ],
)
def test_a_phrase_added_for_everyone_is_struck_out(rewrite, phrase):
    cases, found = stock_of(rewrite, authors=7)
    assert found[0].phrase == tuple(phrase.split())
    assert [each.rest for each in found] == [case.example.tokens for case in cases]


def test_it_is_found_where_it_replaces_a_cut_sentence():
    _, found = stock_of(lambda text, _: text.replace("Drive slowly.", "See the map below."))
    assert {each.phrase for each in found} == {("see", "the", "map", "below")}


@pytest.mark.parametrize(
    "rewrite",
    [
        lambda text, _: text.replace("and", "&").replace("road", "#road"),
        lambda text, _: text.replace("are open", "are not open"),
        lambda text, at: f"{text} #bridge{at}",
        lambda text, at: f"{text} Cheers!" if at % 10 == 0 else text,  # one author's posts
    ],
)
def test_rewording_is_no_stock_phrase(rewrite):
    assert not any(each.phrase for each in stock_of(rewrite)[1])


def test_an_authors_own_habit_is_no_stock_phrase():
    def history(author):
        return ["Off to work. Cheers!" if author < 5 else "Cheers went up at noon."] * 5

    cases, found = stock_of(lambda text, _: f"{text} Cheers!", history=history)
    assert [bool(each.phrase) for each in found] == [case.voice >= "a5" for case in cases]
