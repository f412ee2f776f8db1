"""`meaning`, `faithful`, `grammar` and `joint`: by planted truth, stand-ins and the real judges."""

import json
import os
import subprocess
import sys
from dataclasses import replace

import numpy as np
import pytest

from xstyle.errors import InputError
from xstyle.hub import Source, try_locate
from xstyle.metrics.evaluator import Evaluator
from xstyle.metrics.facts import PlantedTruth
from xstyle.metrics.meaning import MODELS, Embedder, Entailment, Reader, TokenScorer
from xstyle.metrics.studies import try_cheats
from xstyle.presets import resolve_settings
from xstyle.runs.plan import load_dataset
from xstyle.systems.controls import control_outputs
from xstyle.systems.table import CHEATS

READ = ["joint", "meaning", "faithful", "grammar"]
WORDS = ["[PAD]", "[UNK]", "[CLS]", "[SEP]", "[MASK]", "the", "soup", "was", "hot", "cold", "."]


@pytest.fixture(scope="module", params=["planted", "planted-en"])
def planted(request):
    settings = resolve_settings("smoke", overrides={"data.planted_posts": 2400})
    return Evaluator(load_dataset(request.param, settings.data), settings.eval)


def test_true_rewrites_are_perfect_and_cheats_earn_nothing(planted, overall):
    def scores(name):
        outputs = control_outputs(name, planted.dataset, planted.cases())
        return overall(planted.score(outputs, system=name, metrics=READ))

    human = scores("human")
    assert [human[name] for name in READ[1:]] == [1, 1, 1]
    assert human["joint"] > 0.3
    assert scores("copy") == {"joint": 0, "meaning": 1, "faithful": 1, "grammar": 1}
    assert {name: scores(name)["joint"] < 0.05 for name in CHEATS} == dict.fromkeys(CHEATS, True)
    assert scores("shuffled")["grammar"] == scores("retrieve")["faithful"] == 0


def test_the_planted_truth_on_a_worked_example():
    truth, source = (
        PlantedTruth("en"),
        "I ordered the soup at the deli today and it was very tasty.",
    )
    outputs = [
        "i ordered the soup at the deli today and it was so tasty, ngl!!! 😂",
        "I ordered the taco at the deli today and it was very tasty.",
        "I ordered the soup at the deli",
    ]
    pairs = [(source, output) for output in outputs]
    assert truth.meaning(pairs) == pytest.approx([1, 11 / 12, 7 / 12])
    assert truth.factual_errors(pairs) == [None, "not in the source there: taco", None]
    assert truth.grammar(pairs) == [1, 1, 0]


def test_each_output_has_its_reason(planted):
    cases = planted.cases()
    outputs = [case.references[0] for case in cases]
    outputs[:3] = cases[0].example.text, "", cases[3].example.text
    found = planted.explain(outputs, metrics=READ)
    assert [each["reason"].split()[0] for each in found[:3]] == ["a", "empty:", "unfaithful"]
    assert [each["joint"] for each in found[:3]] == [0, 0, 0]
    assert max(found, key=lambda each: each["joint"])["reason"].startswith("no fault found")


def test_a_student_sees_which_metric_catches_a_cheat(planted):
    table = try_cheats(planted, {"mine": lambda post, to: post, "half": lambda post, to: post[:8]})
    verdicts = table.drop("human").map(lambda cell: cell.split()[1])
    assert list(verdicts.loc["mine", ["meaning", "joint"]]) == ["fooled", "caught"]
    assert list(verdicts.loc["half", ["meaning", "stock"]]) == ["caught", "fooled"]
    with pytest.raises(InputError, match="not text"):
        try_cheats(planted, {"mine": lambda post, to: None})


def test_offline_a_metric_is_left_out_and_named(reviews, overall):
    found = overall(reviews.score([case.references[0] for case in reviews.cases()], system="x"))
    assert {"stock", "accuracy"} <= set(found)
    assert set(READ).isdisjoint(found)
    (notice,) = (notice for notice in reviews.notices if "left out" in notice)
    assert notice.startswith(
        "joint, meaning, faithful, grammar left out, as sentence-transformers/"
    )


def test_a_download_is_announced_with_its_size(monkeypatch, capsys, tmp_path):
    import huggingface_hub

    def download(name, local_files_only=False, **_):
        if local_files_only:
            raise FileNotFoundError
        assert capsys.readouterr().err == "Downloading the model made/up (12 MB), once.\n"
        (tmp_path / "model.safetensors").touch()
        return tmp_path

    monkeypatch.setattr(huggingface_hub, "snapshot_download", download)
    monkeypatch.setattr(huggingface_hub.constants, "HF_HUB_OFFLINE", False)
    assert try_locate.__wrapped__(Source("made/up", None, 12)).folder == tmp_path


@pytest.fixture(scope="module")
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


def test_the_models_are_read_as_transformers_reads_them(stand_ins):
    folders, networks, tokeniser = stand_ins
    text, longer = "the soup was hot .", "the soup was hot . the soup was cold ."
    batch = tokeniser(text, return_tensors="pt")
    ids = batch["input_ids"]

    causal = TokenScorer(Source(folders["causal"]))([text, longer])[0]  # padded, beside the longer
    assert causal[:, 1].mean() == pytest.approx(networks["causal"](**batch, labels=ids).loss.item())

    masked, hidden = TokenScorer(Source(folders["masked"]))([text, longer])[0], ids.clone()
    hidden[0, [2, 5]] = tokeniser.mask_token_id
    loss = networks["masked"](hidden, labels=ids.where(hidden != ids, -100)).loss
    assert masked[[1, 4], 1].mean() == pytest.approx(loss.item(), rel=1e-4)

    logits = networks["nli"](**tokeniser(text, longer, return_tensors="pt")).logits[0]
    found = Entailment(Source(folders["nli"]))([(text, longer), (longer, longer)])[0]
    assert np.exp(found) == pytest.approx(logits.softmax(0)[[2, 0]].tolist(), rel=1e-4)

    mean = networks["masked"].bert(**batch).last_hidden_state[0].mean(0)
    vector = Embedder(Source(folders["masked"]))([text, longer])[0]
    assert vector == pytest.approx((mean / mean.norm()).tolist(), abs=1e-5)


def test_judges_come_from_folders_and_read_a_sample(reviews, stand_ins, overall):
    folders = stand_ins[0]
    models = {"embedder": "masked", "entailment": "nli", "language_model": "causal"}
    settings = replace(
        reviews.settings, read_cases=20, **{k: folders[v] for k, v in models.items()}
    )
    evaluator = Evaluator(reviews.dataset, settings)
    copies = [case.example.text for case in evaluator.cases()]
    rows = evaluator.score(copies, system="copy", metrics=READ)
    assert overall(rows) == {"joint": 0, "meaning": 1, "faithful": 1, "grammar": 1}
    assert rows[0].n == 20
    assert rows[0].signature.endswith("|reverses:sentiment|read:20")
    assert "folder@" in rows[0].signature
    assert folders["nli"] not in rows[0].signature

    swapped = [case.references[0] for case in evaluator.cases()]
    found = overall(evaluator.score(swapped, system="x", metrics=READ))
    assert found["meaning"] == found["faithful"] == 1
    assert found["joint"] > 0


def test_a_closing_hashtag_may_be_spelt_out(monkeypatch):
    reader = Reader(MODELS["english"], lambda: None)
    monkeypatch.setattr(reader, "_entails", lambda changes: np.full((len(changes), 2), -9.0))
    source = "A fine walk in western #NorthYorkshire"
    outputs = ["A fine walk in western north yorkshire.", "A fine walk in western moorland."]
    assert reader.factual_errors([(source, text) for text in outputs]) == [
        None,
        "not in the source: moorland",
    ]


def test_a_folder_that_is_no_such_model_is_refused(stand_ins, tmp_path):
    with pytest.raises(InputError, match="cannot load the model"):
        Embedder(Source(str(tmp_path)))(["the soup"])
    with pytest.raises(InputError, match="no labels `entailment`"):
        Entailment(Source(stand_ins[0]["masked"]))([("the soup", "the soup")])


READ_THEM = """
import json, sys
from xstyle.hub import try_locate
from xstyle.metrics.meaning import MODELS, Reader
if all(map(try_locate, MODELS["english"].values())):
    pairs, reader = json.load(sys.stdin), Reader(MODELS["english"], lambda: None)
    pairs = list(map(tuple, pairs))
    print(json.dumps([reader.meaning(pairs), reader.factual_errors(pairs), reader.grammar(pairs)]))
"""


def test_the_real_judges_read():
    source = "We met the nurses at the clinic today to talk about night shifts."
    outputs = {
        "slang": "we met the nurses at the clinic 2day to talk abt #NightShifts lol",
        "paraphrase": "Today at the clinic, we discussed night shifts with the nurses.",
        "swap": "We met the janitors at the clinic today to talk about night shifts.",
        "claim": f"{source} The manager has resigned.",
        "cut": "We met the nurses.",
        "jumble": "We the met nurses clinic at the to today talk night about shifts.",
    }
    hub = {name: os.environ[f"XSTYLE_TEST_{name}"] for name in ("HF_HUB_CACHE", "HF_HUB_OFFLINE")}
    if not os.environ.get("XSTYLE_TEST_DOWNLOAD"):
        hub["HF_HUB_OFFLINE"] = "1"
    done = subprocess.run(
        [sys.executable, "-c", READ_THEM],
        input=json.dumps([(source, output) for output in outputs.values()]),
        env={name: value for name, value in (os.environ | hub).items() if value},
        capture_output=True,
        text=True,
        check=True,
    )
    if not done.stdout:
        pytest.skip("needs the English judges: XSTYLE_TEST_DOWNLOAD=1 fetches them")
    meaning, lies, grammar = (dict(zip(outputs, x, strict=True)) for x in json.loads(done.stdout))
    assert [name for name, lie in lies.items() if lie] == ["swap", "claim"]
    assert min(meaning["slang"], meaning["paraphrase"]) > 0.8 > max(meaning["swap"], meaning["cut"])
    assert min(grammar["slang"], grammar["paraphrase"]) > 0.6 > 0.2 > grammar["jumble"]
