"""What `mssrnet+` learns of a planted sentiment, and its parts on worked examples."""

import math
from random import Random

import pytest
import regex
import torch

from tests.toys import MOODS, THINGS, share_right, trained_on_moods
from xstyle.corpus.examples import Request
from xstyle.errors import InputError
from xstyle.plus.mssrnet import MaskedPost, neighbours, templates, untouched
from xstyle.presets import resolve_settings
from xstyle.runs.plan import load_dataset
from xstyle.systems.model import Model, build
from xstyle.training.generator import Item, Script
from xstyle.training.method import Step


@pytest.fixture(scope="module")
def plus(moods):
    budget = {"train.steps": 150, "mssrnet.teacher_steps": 150, "train.rate": 1e-2, "model.beam": 2}
    return Model.from_files(trained_on_moods("mssrnet+", moods, **budget).to_files())


@pytest.mark.slow
def test_the_teacher_marks_the_planted_word_and_mostly_first(plus, moods):
    items = [plus.item(case.request) for case in moods.cases("test")]
    marked = plus.generator.select_words(items)
    assert all(8 in places for places in marked)
    # Attention can move a word's evidence to another token.
    assert sum(places[0] == 8 for places in marked) > 0.7 * len(items)
    assert plus.generator.opinions == {word for words in MOODS.values() for word in words}


@pytest.mark.slow
def test_a_fills_search_scores_it_as_teacher_forcing_does(plus, moods):
    item = plus.item(moods.cases("test")[0].request)
    with torch.no_grad():
        (posts,) = plus.generator._beam_search([item], [[8]])
        drafts = [post.draft for post in posts if post.spans == ((8, 9),)]
        drafts = [each for each in drafts if not {*each.script.words[8:-2]} & {*item.source}]
        forced = plus.generator.log_likelihood([item] * len(drafts), [d[0].words for d in drafts])
    assert len(drafts) > 2
    assert forced.tolist() == pytest.approx([each[1] for each in drafts], abs=1e-3)


@pytest.mark.parametrize(
    ("words", "moves", "beside", "away"),
    [
        ("the soup was cold today", (0, 1, 2, 3, 4), [], [0, 1, 2, 3, 4]),
        ("the soup was very hot today", (0, 1, 2, -1, -1, 4), [(2, 2), (4, 5)], [0, 1, 2]),
        ("soup was cold", (1, 2, 3), [(1, 0), (3, 2)], [3]),
        ("well the soup was cold today", (-1, 0, 1, 2, 3, 4), [(0, 1)], [2, 3, 4]),
    ],
)
def test_the_words_beside_an_edit_worked_by_hand(words, moves, beside, away):
    item = Item(("the", "soup", "was", "cold", "today"), 0)
    script = Script(tuple(words.split()), moves)
    assert [(old, new) for (_, old), (_, new) in neighbours(item, script)] == beside
    assert list(untouched(script)) == away


def test_the_backbone_reads_sixteen_words_on_each_side_of_a_blank():
    words = tuple(map(str, range(100)))
    read = MaskedPost.of(Item(words, 0), [(3, 4), (60, 62)]).context()
    assert read == [*words[:3], None, *words[4:20], *words[44:60], None, *words[62:78]]


@pytest.mark.slow
def test_a_step_on_long_posts_reads_no_more_than_one_on_sentences(tmp_path):
    rng = Random(0)
    for split, count in (("train", 100), ("dev", 4), ("test", 4)):
        for style, words in MOODS.items():
            lines = (" ".join(rng.choices([*THINGS, *words], k=60)) for _ in range(count))
            (tmp_path / f"{split}.{style}").write_text("\n".join(lines))
    settings = resolve_settings("smoke", "mssrnet+", {"train.batch": 32, "data.max_words": 100})
    dataset = load_dataset(tmp_path, settings.data)
    assert {len(post.tokens) for post in dataset.train} == {60}
    model, method = build("mssrnet+", dataset, settings)
    read = []
    model.generator.backbone.base_model.register_forward_pre_hook(
        lambda _, args, given: read.append(len(given["inputs_embeds"])), with_kwargs=True
    )
    method.filling_step(Step(rng, 0.5))
    assert 32 * 16 / 61 <= sum(read) <= 32 * 16 / 17 + 1


def test_templates_worked_by_hand():
    source = ("the", "soup", "was", "cold", ",", "staff", "rude")
    assert templates(source, [3, 6], frozenset(source)) == [
        [(3, 4)],
        [(3, 4), (6, 7)],
        [(6, 7)],
        [(3, 3), (6, 7)],
        [(2, 4), (6, 7)],
    ]


@pytest.mark.slow
@pytest.mark.parametrize(
    "text", ["", ".", "https://example.com/a", "<mask> 12 @ann", "bane " * 600]
)
def test_odd_posts_keep_their_facts(plus, text):
    (answer,) = plus.rewrite([Request(text, "sad")])
    assert regex.findall(r"[\d/@.]", answer.text) == regex.findall(r"[\d/@.]", text)
    assert math.isfinite(answer.log_probability)


@pytest.mark.slow
def test_the_dial_runs_from_copying_to_transfer(plus, moods, untrained):
    post = moods.test[0]
    assert share_right(plus, moods, strength=1) > 0.9
    assert plus.transfer(post.text, "sad", strength=0) == post.text
    assert plus.rewrite([Request(post.text, "sad")]) == plus.rewrite(
        [Request(post.text, "sad")], strength=0.5
    )
    with pytest.raises(InputError, match="from 0 to 1"):
        plus.transfer(post.text, "sad", strength=float("nan"))
    plain, _ = untrained("mssrnet", **{"aids.pointer": False})
    with pytest.raises(InputError, match="no strength dial"):
        plain.transfer(post.text, plain.styles[0], strength=0.5)
