"""What MSSRNet and `mssrnet+` learn of a planted sentiment."""

import math
from random import Random

import pytest
import regex
import torch

from tests.trained import train_model
from xstyle.analysis.probes import probe, probes, style_strengths
from xstyle.baselines.span_noise import SpanNoise
from xstyle.corpus.examples import Request
from xstyle.errors import InputError
from xstyle.metrics.evaluator import Evaluator
from xstyle.metrics.studies import transferred_shares
from xstyle.plus.mssrnet import MaskedPost, neighbours, templates, untouched
from xstyle.presets import resolve_settings
from xstyle.runs.plan import load_dataset
from xstyle.systems.model import Model, build
from xstyle.training.generator import Item, Script
from xstyle.training.method import Step

MOODS = {"glad": ("superb", "lovely"), "sad": ("awful", "dreary"), "shocked": ("wild", "unreal")}
THINGS = [start + end for start in "bdfgklmn" for end in ("ane", "ilo", "umo")]


@pytest.fixture(scope="module")
def moods(tmp_path_factory):
    """Three styles, each told by one word of a sentence."""
    folder, chance = tmp_path_factory.mktemp("moods"), Random(0)
    for split, count in (("train", 400), ("dev", 10), ("test", 10)):
        for style, words in MOODS.items():
            lines = (
                "the {} by the {} near {} was {} today .\n".format(
                    *chance.sample(THINGS, 3), chance.choice(words)
                )
                for _ in range(count)
            )
            (folder / f"{split}.{style}").write_text("".join(lines))
    return load_dataset(folder, resolve_settings("smoke").data)


def trained(system, dataset, **changes):
    budget = {"train.warm_steps": 120, "mssrnet.teacher_steps": 40, **changes}
    settings = resolve_settings("smoke", system, budget, kind="sentences")
    return train_model(system, dataset, settings, 0, progress=False).model


@pytest.fixture(scope="module")
def model(moods):
    return trained("mssrnet", moods)


def share_right(model, dataset, **options):
    """Right is the same sentence with a word of the target's in the telling place."""
    cases = dataset.cases("test")
    answers = model.rewrite([case.request for case in cases], **options)
    return sum(
        any(a.text.split() == [*c.example.tokens[:8], w, "today", "."] for w in MOODS[c.target])
        for a, c in zip(answers, cases, strict=True)
    ) / len(cases)


def test_it_learns_three_styles_and_keeps_the_rest(model, moods):
    assert share_right(Model.from_files(model.to_files()), moods) > 0.9


def test_the_teacher_weighs_the_telling_word_most(model, moods):
    post = moods.test[0]
    table = style_strengths(model, post.text, post.style, "sad")
    assert table.sum().tolist() == pytest.approx([1, 1], abs=1e-5)
    assert table["teacher's weight"].idxmax() in MOODS[post.style]


def test_a_probe_finds_what_is_there_and_no_more(model, moods):
    noise, labels = torch.randn(300, 4, generator=torch.manual_seed(0)), torch.arange(300) % 2
    assert probe(noise.numpy(), labels.numpy()) < 0.6
    assert probe((noise + 3 * labels[:, None]).numpy(), labels.numpy()) > 0.95
    read = probes(model, [p.text for p in moods.test], [p.style for p in moods.test])
    assert read.loc["always the commonest", "style read"] == pytest.approx(1 / 3)


def test_stylistic_tokens_are_the_planted_ones(moods):
    evaluator, cases = Evaluator(moods), moods.cases("test")
    copied = transferred_shares(evaluator, [case.example.text for case in cases])
    assert list(copied["stylistic tokens"]) == [(case.example.tokens[8],) for case in cases]
    assert set(copied["share"]) == {0}
    right = [c.example.text.replace(c.example.tokens[8], MOODS[c.target][0]) for c in cases]
    assert set(transferred_shares(evaluator, right)["share"]) == {1}


def test_span_noise_swaps_the_marker_alone(moods):
    method = build("mssrnet", moods, resolve_settings("smoke", "mssrnet"))[1]
    posts, rng = method.training_set, Random(0)
    spoil = SpanNoise(posts.profile, posts.posts, posts.word_vectors)
    for post in [post for post in moods.train if post.style == "glad"][:50]:
        spoilt = spoil(post, "sad", rng)
        assert spoilt[:8] + spoilt[9:] == post.tokens[:8] + post.tokens[9:]
        assert spoilt[8] in MOODS["sad"]


def test_span_noise_survives_a_style_that_its_sample_lacks(model, moods):
    profile, post = model.generator.profile, moods.test[0]
    noise = SpanNoise(profile, [post], torch.ones(len(profile.vocabulary), 2).numpy())
    assert noise(post, "sad", Random(0)) == post.tokens


def test_the_conditional_discriminator_learns_whether_a_style_fits(moods):
    system = "style-transformer-conditional"
    torch.manual_seed(0)
    settings = resolve_settings("smoke", system, {"train.critic_rate": 5e-3}, kind="sentences")
    _, method = build(system, moods, settings)
    for number in range(120):
        method.real_posts_step(Step(Random(number), 0.3))
    posts = method.generator.texts([post.tokens for post in moods.test if post.style == "sad"])
    own, other = (
        -method.discriminator(posts, torch.tensor([moods.styles.index(s)] * len(posts.words))).real
        for s in ("sad", "glad")
    )
    assert max(own) < math.log(2) < min(other)


@pytest.fixture(scope="module")
def plus(moods):
    budget = {"train.steps": 150, "mssrnet.teacher_steps": 150, "train.rate": 1e-2, "model.beam": 2}
    return Model.from_files(trained("mssrnet+", moods, **budget).to_files())


def test_the_teacher_marks_the_planted_word_and_mostly_first(plus, moods):
    items = [plus.item(case.request) for case in moods.cases("test")]
    marked = plus.generator.marked(items)
    assert all(8 in places for places in marked)
    # Attention can move a word's evidence to another token.
    assert sum(places[0] == 8 for places in marked) > 0.7 * len(items)
    assert plus.generator.opinions == {word for words in MOODS.values() for word in words}


def test_a_fills_search_scores_it_as_teacher_forcing_does(plus, moods):
    item = plus.item(moods.cases("test")[0].request)
    with torch.no_grad():
        (posts,) = plus.generator.filled([item], [[8]])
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


def test_a_step_on_long_posts_reads_no_more_than_one_on_sentences(tmp_path):
    chance = Random(0)
    for split, count in (("train", 100), ("dev", 4), ("test", 4)):
        for style, words in MOODS.items():
            lines = (" ".join(chance.choices([*THINGS, *words], k=60)) for _ in range(count))
            (tmp_path / f"{split}.{style}").write_text("\n".join(lines))
    settings = resolve_settings("smoke", "mssrnet+", {"train.batch": 32, "data.max_words": 100})
    dataset = load_dataset(tmp_path, settings.data)
    assert {len(post.tokens) for post in dataset.train} == {60}
    model, method = build("mssrnet+", dataset, settings)
    read = []
    model.generator.backbone.base_model.register_forward_pre_hook(
        lambda _, args, given: read.append(len(given["inputs_embeds"])), with_kwargs=True
    )
    method.filling_step(Step(chance, 0.5))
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


@pytest.mark.parametrize(
    "text", ["", ".", "https://example.com/a", "<mask> 12 @ann", "bane " * 600]
)
def test_odd_posts_keep_their_facts(plus, text):
    (answer,) = plus.rewrite([Request(text, "sad")])
    assert regex.findall(r"[\d/@.]", answer.text) == regex.findall(r"[\d/@.]", text)
    assert math.isfinite(answer.log_probability)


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
