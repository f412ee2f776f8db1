"""The deletion baselines' tables, on worked examples."""

from random import Random

import pytest

from xstyle.baselines.deletion import MarkerBank, MarkerTable, StyleModels, as_grams


def test_markers_have_the_papers_salience_and_go_longest_first():
    table = MarkerTable()
    table.learn([[[6, 7, 8]] * 39 + [[9, 9, 9]], [[6, 9, 8]] * 39 + [[7, 9, 9]]], 15, 100)
    salience = dict(zip(as_grams(table.grams), table.salience.tolist(), strict=True))
    assert salience[7,] == pytest.approx((39 + 1) / (1 + 1))
    assert (6,) not in salience
    assert table.split([8, 6, 7, 8, 6, 9, 7], [0]) == ([8, 6, 9], [(6, 7, 8), (7,)])
    near = {table.similar((6, 7), 0, Random(seed)) for seed in range(20)}
    assert near == {(7,), (6, 7, 8)}


def test_a_subtle_style_gets_markers_and_a_merely_larger_one_gets_none():
    table = MarkerTable()
    table.learn([[[6]] * 80 + [[7]] * 20, [[6]] * 20 + [[7]] * 80], 15, 100)
    assert as_grams(table.grams) == [(6,), (7,)]
    table.learn([[[6, 7]] * 1000, [[6, 7]] * 20], 15, 100)
    assert not len(table.grams)


def test_each_styles_language_model_prefers_its_own_word_order():
    models = StyleModels()
    models.learn([[[6, 7, 8]] * 50, [[8, 7, 6]] * 50])
    assert models.log_perplexities([[6, 7, 8]], 0) < 0.1
    assert models.log_perplexities([[6, 7, 8]], 1) > 2


def test_markers_are_borrowed_from_the_target_post_with_the_closest_content():
    posts = [[[6, 10]] * 20 + [[7, 11]] * 20, [[6, 12]] * 20 + [[7, 13]] * 20]
    table, bank = MarkerTable(), MarkerBank(14)
    table.learn(posts, 15, 2)
    bank.learn(posts, table)
    assert bank.nearest([[7], [9, 6]], 1, 2) == [[[13], [13]], [[12], [12]]]
    assert bank.nearest([[7]], 0, 1) == [[[11]]]
