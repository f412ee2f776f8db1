import json
import os
import subprocess
import sys

import numpy as np
import pytest

from xstyle.errors import InputError
from xstyle.hub import Source, try_locate
from xstyle.metrics.meaning import MODELS, Embedder, Entailment, PretrainedJudge, TokenScorer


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


@pytest.mark.slow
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


def test_a_closing_hashtag_may_be_spelt_out(monkeypatch):
    judge = PretrainedJudge(MODELS["english"], lambda: None)
    monkeypatch.setattr(judge, "_entails", lambda changes: np.full((len(changes), 2), -9.0))
    source = "A fine walk in western #NorthYorkshire"
    outputs = ["A fine walk in western north yorkshire.", "A fine walk in western moorland."]
    assert judge.factual_errors([(source, text) for text in outputs]) == [
        None,
        "not in the source: moorland",
    ]


@pytest.mark.slow
def test_a_folder_that_is_no_such_model_is_refused(stand_ins, tmp_path):
    with pytest.raises(InputError, match="cannot load the model"):
        Embedder(Source(str(tmp_path)))(["the soup"])
    with pytest.raises(InputError, match="no labels `entailment`"):
        Entailment(Source(stand_ins[0]["masked"]))([("the soup", "the soup")])


READ_THEM = """
import json, sys
from xstyle.hub import try_locate
from xstyle.metrics.meaning import MODELS, PretrainedJudge
if all(map(try_locate, MODELS["english"].values())):
    pairs, judge = json.load(sys.stdin), PretrainedJudge(MODELS["english"], lambda: None)
    pairs = list(map(tuple, pairs))
    print(json.dumps([judge.meaning(pairs), judge.factual_errors(pairs), judge.grammar(pairs)]))
"""


@pytest.mark.slow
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
    meaning, errors, grammar = (dict(zip(outputs, x, strict=True)) for x in json.loads(done.stdout))
    assert [name for name, error in errors.items() if error] == ["swap", "claim"]
    assert min(meaning["slang"], meaning["paraphrase"]) > 0.8 > max(meaning["swap"], meaning["cut"])
    assert min(grammar["slang"], grammar["paraphrase"]) > 0.6 > 0.2 > grammar["jumble"]
