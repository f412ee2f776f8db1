import random

import pytest

from tests.toys import moods  # noqa: F401
from xstyle.corpus.examples import Corpus, Post
from xstyle.corpus.preparation import prepare
from xstyle.metrics.evaluator import Evaluator
from xstyle.presets import resolve_settings
from xstyle.runs.plan import load_dataset
from xstyle.settings import DataSettings, EvalSettings

QUICK = EvalSettings(resamples=200, personal_cases=60, judge_steps=40)
FILLER = [first + second for first in "bcdfghjklm" for second in ("a", "en", "ip", "ot", "ul")]
TONES = {"neg": ("awful", "rude", "stale"), "pos": ("great", "kind", "fresh")}
SIGN_OFFS = ["cheers", "folks", "alas", "truly", "hooray"]
TOWNS = ["Avon", "Brook", "Crewe", "Derby", "Ely", "Frome", "Goole", "Hove"]
WORDS = ["[PAD]", "[UNK]", "[CLS]", "[SEP]", "[MASK]", "the", "soup", "was", "hot", "cold", "."]


def _review(rng, tone):
    words = [*rng.sample(FILLER, 5), rng.choice(TONES[tone])]
    return " ".join([*words, "."])


@pytest.fixture(scope="session")
def benchmark(tmp_path_factory):
    """A tokenised corpus in which one word gives the tone, with two references."""
    folder = tmp_path_factory.mktemp("reviews")
    rng = random.Random(0)
    for tone, other in (("neg", "pos"), ("pos", "neg")):
        for split, size in (("train", 300), ("dev", 30), ("test", 30)):
            lines = [_review(rng, tone) for _ in range(size)]
            (folder / f"{split}.{tone}").write_text("\n".join(lines) + "\n", encoding="utf-8")
        for number in range(2):
            swapped = [" ".join([*line.split()[:-2], TONES[other][number], "."]) for line in lines]
            (folder / f"ref{number}.{tone}").write_text("\n".join(swapped), encoding="utf-8")
    return folder


@pytest.fixture(scope="session")
def reviews(benchmark):
    return Evaluator(load_dataset(benchmark, DataSettings()), QUICK)


@pytest.fixture(scope="session")
def make_evaluator():
    """Blog posts are long and chat posts short. `voice` is what sets one author apart."""

    def make(authors=15, linked=True, voice="sign-off", styles=("blog", "chat"), marked=0.8):
        rng = random.Random(1)
        posts = []
        for time in range(1500):
            author, style = rng.randrange(authors), rng.choice(styles)
            words = rng.choices(FILLER, k=rng.randint(*((18, 30) if style == "blog" else (5, 9))))
            if rng.random() < marked:
                words.insert(rng.randrange(len(words)), f"{style}ish")
            if voice == "sign-off":
                words.append(SIGN_OFFS[author % len(SIGN_OFFS)])
            else:  # four authors to a town, so that its name is not merely rare
                town = TOWNS[author // 4]
                words[2:2] = [town, f"#{town}pol", str(100 + author // 4)]
            user = f"author{author}" + ("" if linked else style)
            posts.append(Post(" ".join(words), style, user, float(time)))
        return Evaluator(prepare(Corpus("posts", posts), DataSettings()), QUICK)

    return make


@pytest.fixture(scope="session")
def social(make_evaluator):
    return make_evaluator()


@pytest.fixture(scope="session")
def overall():
    return lambda rows: {row.metric: row.value for row in rows if row.direction == "all"}


@pytest.fixture(scope="session", params=["planted", "planted-en"])
def planted_evaluator(request):
    settings = resolve_settings("smoke", overrides={"data.planted_posts": 2400})
    return Evaluator(load_dataset(request.param, settings.data), settings.eval)


@pytest.fixture(scope="session")
def stand_ins(tmp_path_factory):
    """Tiny random models, as folders."""
    import torch
    import transformers as hf

    torch.manual_seed(0)
    sizes = {"vocab_size": len(WORDS), "hidden_size": 8, "num_hidden_layers": 1}
    sizes |= {"num_attention_heads": 2, "initializer_range": 0.5}
    bert = {**sizes, "intermediate_size": 8}
    labels = {"contradiction": 0, "neutral": 1, "entailment": 2}
    names = {place: name for name, place in labels.items()}
    networks = {
        "masked": hf.BertForMaskedLM(hf.BertConfig(**bert)),
        "causal": hf.GPT2LMHeadModel(hf.GPT2Config(**sizes, bos_token_id=2, eos_token_id=3)),
        "nli": hf.BertForSequenceClassification(
            hf.BertConfig(**bert, label2id=labels, id2label=names)
        ),
    }
    tokeniser = hf.BertTokenizer(vocab={word: place for place, word in enumerate(WORDS)})
    folders = {}
    for name, network in networks.items():
        folders[name] = str(tmp_path_factory.mktemp(name))
        network.eval().save_pretrained(folders[name])
        tokeniser.save_pretrained(folders[name])
    return folders, networks, tokeniser


@pytest.fixture
def good(reviews):
    return [case.references[0] for case in reviews.cases()]
