"""A server's ways of failing, where posts and keys go, and a model on this machine."""

import math
import threading

import pytest
import torch

import xstyle
from tests.chat_server import completion, error
from tests.systems.served import POST, served, written
from xstyle.cache import cache_root
from xstyle.errors import InputError, RunError
from xstyle.hub import Source
from xstyle.systems.language_models import CUT_OFF, TOO_LONG, LocalModel, Query

PROMPTS = [" ".join("abcdef"[n * k % 6] for k in range(1, 2 + n % 7)) for n in range(24)]


def test_a_higher_limit_asks_again_only_for_what_was_cut_off(chat_server):
    server = chat_server(lambda text: completion("x", "length") if text == "long" else "y")
    for limit in (5, 5, 9):
        assert written(served(server, max_tokens=limit), "short", "long") == ["y", ""]
    asked = [request["max_completion_tokens"] for request in server.requests]
    assert (server.prompts, asked) == (["short", "long", "long"], [5, 5, 9])


def test_rate_limits_and_server_errors_are_waited_out(chat_server):
    answers = iter([error(429), error(503), "done"])
    assert written(served(chat_server(lambda _: next(answers))), POST) == ["done"]


def test_work_that_stopped_carries_on(chat_server):
    server = chat_server(lambda text: error(429) if text == "c" else text.upper())
    model = served(server, retries=1, parallel=1)
    with pytest.raises(RunError, match=r"429.*kept"):
        written(model, "a", "b", "c")
    server.answer = str.upper
    assert written(model, "a", "b", "c") == ["A", "B", "C"]
    assert server.prompts == ["a", "b", "c", "c", "c"]


def test_a_server_that_never_answers_times_out(chat_server):
    released = threading.Event()
    server = chat_server(lambda _: str(released.wait()))
    try:
        with pytest.raises(RunError, match=r"prompted\.timeout"):
            written(served(server, timeout=0.05, retries=0), POST)
    finally:
        released.set()


@pytest.mark.parametrize(
    ("answer", "kind", "cure"),
    [
        (error(401), InputError, "OPENAI_API_KEY"),
        (error(404), InputError, "model's name"),
        (error(400, param="temperature"), InputError, "temperature=1"),
        (error(429, code="insufficient_quota"), RunError, "credit"),
        ((200, b"<html>", {"Content-Type": "text/html"}), RunError, "/v1"),
        ((200, b"{", {}), RunError, "/v1"),
        ((200, {"choices": []}, {}), RunError, "/v1"),
    ],
)
def test_a_wrong_set_up_costs_one_request_and_names_the_cure(chat_server, answer, kind, cure):
    server = chat_server(lambda _: answer)
    with pytest.raises(kind, match=cure):
        written(served(server, retries=0), "a", "b", "c")
    assert len(server.requests) == 1


def test_the_key_is_sent_but_never_shown_or_stored(chat_server, monkeypatch):
    monkeypatch.setenv("OPENAI_API_KEY", "sk-quokka\n")
    server = chat_server(lambda text: error(401, "bad key sk-quokka") if text == "b" else text)
    with pytest.raises(InputError, match="bad key") as raised:
        written(served(server), "a", "b")
    assert server.headers[0]["Authorization"] == "Bearer sk-quokka"
    stored = [path.read_text() for path in cache_root().glob("stages/replies/*/*")]
    assert '["a", null]' in stored
    assert "sk-quokka" not in "".join([str(raised.value), *stored])


def test_posts_go_to_the_given_address_alone(chat_server, monkeypatch):
    other = chat_server()
    for name in ("OPENAI_BASE_URL", "HTTP_PROXY", "ALL_PROXY"):
        monkeypatch.setenv(name, other.address)
    assert written(served(chat_server(str.upper)), "a") == ["A"]
    moved = error(307, headers={"Location": f"{other.address}/chat/completions"})
    with pytest.raises(InputError, match="redirect"):
        written(served(chat_server(lambda _: moved)), "a")
    with pytest.raises(InputError, match="could not be downloaded"):
        written(xstyle.prompted("some/model"), "a")
    assert other.requests == []


@pytest.fixture(scope="module", params=["chat", "encoder-decoder"])
def local(request, tmp_path_factory):
    """A tiny model with random weights, in a folder."""
    import transformers
    from tokenizers import Tokenizer, models, pre_tokenizers

    words = Tokenizer(models.WordLevel({w: n for n, w in enumerate("_.abcdef")}, unk_token="a"))
    words.pre_tokenizer = pre_tokenizers.WhitespaceSplit()
    tokeniser = transformers.PreTrainedTokenizerFast(
        tokenizer_object=words, pad_token="_", eos_token="."
    )
    marks = {"vocab_size": 8, "pad_token_id": 0, "eos_token_id": 1, "bos_token_id": 0}
    torch.manual_seed(1)
    if request.param == "chat":
        tokeniser.chat_template = "f {{ messages[0].content }} e"
        sizes = {
            "n_embd": 16,
            "n_layer": 1,
            "n_head": 2,
            "n_positions": 30,
            "initializer_range": 1.0,
        }
        config = transformers.GPT2Config(**marks, **sizes, tie_word_embeddings=False)
        network = transformers.GPT2LMHeadModel(config)
    else:
        sizes = {"d_model": 16, "d_kv": 8, "d_ff": 16, "num_layers": 1, "num_heads": 2}
        config = transformers.T5Config(**marks, **sizes, decoder_start_token_id=0)
        network = transformers.T5ForConditionalGeneration(config)
        for weights in network.parameters():
            torch.nn.init.normal_(weights)
    folder = tmp_path_factory.mktemp("model")
    for part in (tokeniser, network):
        part.save_pretrained(folder)
    return folder, tokeniser, network.eval()


@pytest.mark.slow
def test_a_local_model_writes_and_scores_as_transformers_does(local):
    folder, tokeniser, network = local
    model = LocalModel(Source(str(folder)), "cpu")
    replies = model.replies([Query(prompt, 0, 0, 6) for prompt in PROMPTS])
    assert len({len(reply.text) for reply in replies}) > 1  # so rows leave the batch at odd times
    for prompt, reply in zip(PROMPTS, replies, strict=True):
        asked = tokeniser(f"f {prompt} e" if tokeniser.chat_template else prompt).input_ids
        peer = network.generate(
            torch.tensor([asked]),
            max_new_tokens=6,
            output_scores=True,
            return_dict_in_generate=True,
        )
        tokens = peer.sequences[0, -len(peer.scores) :].tolist()
        if tokens[-1] != 1:
            assert reply == ("", CUT_OFF)
        elif 0 not in tokens:
            assert reply.text == tokeniser.decode(tokens[:-1])
            steps = network.compute_transition_scores(peer.sequences, peer.scores, None, True)
            found = model.log_likelihoods([prompt], [reply.text])
            assert found == pytest.approx([float(steps.sum())], abs=1e-3)


@pytest.mark.slow
def test_a_sample_depends_on_its_seed_and_not_on_its_batch(local, monkeypatch, tmp_path):
    model = LocalModel(Source(str(local[0])), "cpu")
    questions = [Query("a b", 2, seed, 12) for seed in range(12)]
    together = model.replies(questions)
    monkeypatch.setenv("XSTYLE_CACHE", str(tmp_path))
    assert [model.replies([question])[0] for question in questions] == together
    assert len(set(together)) > 2


@pytest.mark.slow
def test_a_prompt_beyond_the_models_context_fails_alone(local):
    if local[2].config.is_encoder_decoder:
        pytest.skip("T5 has no fixed context")
    model, long = LocalModel(Source(str(local[0])), "cpu"), "a " * 30
    replies = model.replies([Query(long, 0, 0, 6), Query("a", 0, 0, 6)])
    assert [reply.failure == TOO_LONG for reply in replies] == [True, False]
    assert math.isnan(model.log_likelihoods([long], ["a"])[0])
