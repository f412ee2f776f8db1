"""DIRR and BARTM on tiny models with random weights, against the transformers package itself."""

import math
from itertools import product
from random import Random

import pytest
import tokenizers
import torch
import transformers

from tests.trained import train_model
from xstyle.baselines.finetuning import Pair, length_penalty, sentence_bleu
from xstyle.corpus.dataset import Dataset
from xstyle.corpus.examples import Example, Request
from xstyle.errors import InputError
from xstyle.presets import resolve_settings
from xstyle.systems.model import Model, build
from xstyle.training.generator import Item
from xstyle.training.loop import TrainingState
from xstyle.training.method import Step

pytestmark = pytest.mark.slow

VERDICTS = {"cold": "grim", "mild": "fair", "warm": "grand"}
PARTS = ("soup", "bread", "green tea"), ("today", "as it always is")
POSTS = [
    Example(str(number), text, tuple(text.split()), style)
    for number, ((style, verdict), thing, day, _) in enumerate(
        product(VERDICTS.items(), *PARTS, range(3))
    )
    for text in [f"{thing} was {verdict} {day} ."]
]
REVIEWS = Dataset("toy", "toy", "spaces", tuple(VERDICTS), False, POSTS[::9], [], lambda: POSTS)
SMALL = {"train.batch": 4}
TRAINED = {"down", "up", "style_vectors"}
STEP = Step(Random(0), 0.0)


@pytest.fixture(scope="module")
def folders(tmp_path_factory):
    """A GPT-2 and a BART as the hub has them. Most words take several subwords."""
    torch.manual_seed(0)
    bpe = tokenizers.ByteLevelBPETokenizer()
    marks = {"bos_token": "<s>", "pad_token": "<pad>", "eos_token": "</s>"}
    bpe.train_from_iterator([p.text for p in POSTS], 280, special_tokens=list(marks.values()))
    tokeniser = transformers.PreTrainedTokenizerFast(
        tokenizer_object=tokenizers.Tokenizer.from_str(bpe.to_str()), **marks
    )
    both = {"vocab_size": 280, "bos_token_id": 0, "eos_token_id": 2}
    stack = {"layers": 1, "attention_heads": 4, "ffn_dim": 16}
    stacks = {f"{side}_{k}": v for side in ("encoder", "decoder") for k, v in stack.items()}
    gpt2 = transformers.GPT2Config(
        n_embd=16, n_head=4, n_layer=2, n_positions=64, initializer_range=0.3, **both
    )
    bart = transformers.BartConfig(
        d_model=16, max_position_embeddings=64, init_std=0.3, **stacks, **both
    )
    models = {
        "dirr": transformers.GPT2LMHeadModel(gpt2),
        "bartm": transformers.BartForConditionalGeneration(bart),
    }
    found = {system: tmp_path_factory.mktemp(system) for system in models}
    for system, model in models.items():
        model.save_pretrained(found[system])
        tokeniser.save_pretrained(found[system])
    return found


def settings(system, folder, **rival):
    changes = {f"rival.{name}": value for name, value in rival.items()}
    return resolve_settings("smoke", system, {**SMALL, f"rival.{system}_model": folder, **changes})


def keep_every_pair(patch):
    for threshold in ("_LEAST_CONFIDENCE", "_LEAST_SIMILARITY"):
        patch.setattr(f"xstyle.baselines.finetuning.{threshold}", 0)


def method_of(system, folders, **rival):
    torch.manual_seed(0)
    return build(system, REVIEWS, settings(system, folders[system], **rival))[1]


@pytest.fixture(scope="module", params=["dirr", "bartm"])
def trained(request, folders):
    """BARTM has a BART for each style."""
    chosen = settings(request.param, folders[request.param], bartm_shared=False)
    with pytest.MonkeyPatch.context() as patch:
        keep_every_pair(patch)
        return train_model(request.param, REVIEWS, chosen, 0, progress=False)


@pytest.mark.parametrize("system", ["dirr", "bartm"])
def test_untrained_likelihoods_are_the_librarys_own(system, folders):
    generator = method_of(system, folders).generator.eval()
    generator.style_vectors.data.zero_()
    tokeniser = transformers.AutoTokenizer.from_pretrained(folders[system])
    kind = "AutoModelForCausalLM" if system == "dirr" else "AutoModelForSeq2SeqLM"
    theirs = getattr(transformers, kind).from_pretrained(folders[system])

    def ids(text):
        return tokeniser.encode(text, add_special_tokens=False)

    end = ids("\n") if system == "dirr" else [2]
    forms = generator.profile.vocabulary.forms[3:]
    marks = [2, 2, *end] if system == "dirr" else [1, 0, 2]
    menu = [*marks, *{subword for form in forms for subword in ids(f" {form}")}]
    pairs, expected = [(POSTS[0], POSTS[-1]), (POSTS[-1], POSTS[20])], []
    for source, output in pairs:
        x, y = ids(f" {source.text}") + end, ids(f" {output.text}") + end
        if system == "dirr":
            result = theirs(torch.tensor([[2, *x, *end, *y[:-1]]]))
        else:
            result = theirs(torch.tensor([[0, *x]]), None, torch.tensor([[2, 0, *y[:-1]]]))
        logits = result.logits[0, -len(y) :]
        expected.append((logits[range(len(y)), y] - logits[:, menu].logsumexp(dim=1)).sum())
    ours = generator.log_likelihood(
        [Item(source.tokens, 0) for source, _ in pairs], [output.tokens for _, output in pairs]
    )
    torch.testing.assert_close(ours, torch.stack(expected), rtol=1e-3, atol=0)


def test_every_stage_runs_with_its_losses(trained):
    later = {
        "dirr": {
            "language model": {"language model"},
            "cycle": {"self", "style", "cycle"},
            "rewards": {"self", "style", "naturalness", "similarity", "fluency", "discriminator"},
        },
        "bartm": {
            "back-translation": {"cycle", "style reward", "BLEU reward"},
            "own pairs": {"cycle", "BLEU reward", "pairs kept"},
        },
    }
    for phase, names in later[trained.model.system].items():
        assert names <= {row["name"] for row in trained.curves if row["phase"] == phase}


def test_stepwise_writing_agrees_with_one_pass_and_ignores_its_neighbours(trained):
    generator = trained.model.generator
    sources, styles = [generator.spell(p.tokens) for p in POSTS[::20]], torch.tensor([2, 0, 1])
    outputs, scores = generator.decode(sources, styles)
    forced = generator.teacher_force(sources, outputs, styles)
    torch.testing.assert_close(scores, forced.log_chosen.sum(dim=1), rtol=1e-4, atol=1e-4)
    assert generator.decode(sources[:1], styles[:1])[0] == outputs[:1]


def test_a_saved_model_holds_only_what_was_trained_and_can_be_adapted(trained):
    model, loaded = trained.model, Model.from_files(trained.model.to_files())
    requests = [Request(post.text, "warm") for post in POSTS[::20]]
    assert {name.rpartition(".")[2] for name in loaded.generator.state_dict()} == TRAINED
    assert loaded.rewrite(requests) == model.rewrite(requests)
    _, adaptation = build(model.system, REVIEWS, model.settings, start_from=loaded)
    assert all(map(math.isfinite, adaptation.step(STEP).values()))


def test_what_lies_beyond_the_last_position_is_kept(trained):
    source = (*POSTS[0].tokens * 12, "bread", "42")
    (draft,) = trained.model.generator.generate([Item(source, 1)])
    assert draft.script.words[-20:] == source[-20:]


@pytest.mark.parametrize("system", ["dirr", "bartm"])
def test_a_checkpoint_from_the_last_stage_resumes_exactly(system, folders, monkeypatch):
    keep_every_pair(monkeypatch)
    first, second = (method_of(system, folders) for _ in range(2))
    for phase in first.phases():
        phase.run(Step(Random(0), 0.0))
    assert TrainingState(second.optimisers).restore(TrainingState(first.optimisers).to_bytes())
    losses = []
    for method in (first, second):
        torch.manual_seed(1)
        losses.append([method.phases()[-1].run(Step(Random(n), 0.5)) for n in range(2)])
    assert losses[0] == losses[1]


def test_a_missing_or_wrong_model_is_refused_in_one_line(folders, tmp_path):
    wrong = "rival.dirr_model=.* is a bart"
    for folder, cause in ((tmp_path, "cannot load the model"), (folders["bartm"], wrong)):
        with pytest.raises(InputError, match=f"^{cause}.*$"):
            build("dirr", REVIEWS, settings("dirr", folder))


@pytest.mark.parametrize(("centred", "expected"), [(False, [-1.5, -0.5]), (True, [-0.5, 0.5])])
def test_reinforce_raises_the_better_rewarded_output(centred, expected, folders):
    per_token = torch.tensor([-1.0, -2.0], requires_grad=True)
    method = method_of("dirr", folders)
    method.shared = method.shared._replace(centres_rewards=centred)
    method.reinforce_loss([3, 1], per_token).backward()
    assert per_token.grad.tolist() == expected


def test_dirr_rewards_and_the_gradient_of_its_soft_outputs(folders):
    method = method_of("dirr", folders)
    post, other = (method.generator.spell(POSTS[n].tokens) for n in (0, -1))
    pairs = [Pair(post, post, 0, 1), Pair(post, post * 3, 0, 1), Pair(post, other, 0, 2)]
    same, tripled, changed = method.similarity_rewards(pairs)
    assert (same, tripled) == pytest.approx((1, math.exp(-0.5)))
    assert changed < length_penalty(len(post), len(other)) - 0.01
    for _ in range(15):
        method.language_model_optimiser.zero_grad()
        method.language_model_predictions([post]).nll.backward()
        method.language_model_optimiser.step(0.01, 0.5)
    assert method.fluency_rewards([Pair(post[::-1], post, 0, 1)]) > 1
    method.style_logits(method.teacher_force(pairs), pairs).sum().backward()
    assert method.generator.style_vectors.grad.any(dim=1).tolist() == [False, True, True]


def test_bartm_rewards_and_filters_under_known_beliefs(folders, monkeypatch):
    method = method_of("bartm", folders)
    texts = ("soup was grim today .", "soup was grand today .", "soup was fair today .", "tea")
    grim, grand, fair, tea = (tuple(method.generator.spell(text.split())) for text in texts)
    sure = (0.01, 0.01, 0.98)
    beliefs = {grim: sure[::-1], grand: sure, fair: (0.2, 0.7, 0.1), tea: sure}
    monkeypatch.setattr(method, "logits", lambda ids: torch.tensor([beliefs[i] for i in ids]).log())
    pairs = [Pair(grim, grand, 0, 2), Pair(grim, fair, 0, 1), Pair(grim, tea, 0, 2)]
    assert method.style_rewards(pairs).tolist() == pytest.approx([0.97, 0.5, 0.97])
    assert method.confident(pairs, 0.83) == pairs
    assert method.confident(pairs, 0.85) == pairs[::2]
    assert method.select(pairs) == pairs[:1]


def test_rewards_on_worked_examples():
    assert length_penalty(4, 4) == 1
    assert length_penalty(3, 9) == length_penalty(9, 3) == pytest.approx(math.exp(-0.5))
    precisions = 4 / 5 * 3 / 4 * 2 / 3 * 1 / 2
    assert sentence_bleu([3, 4, 5, 6, 9], [3, 4, 5, 6, 7]) == pytest.approx(precisions**0.25)
    assert sentence_bleu([], [3]) == 0
