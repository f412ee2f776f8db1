"""The prompted model: its prompts, what it keeps of a reply, and its settings."""

import json

import pytest
from hypothesis import given
from hypothesis import strategies as st
from typer.testing import CliRunner

import xstyle
from tests.chat_server import completion, error
from tests.systems.served import POST, served, written
from xstyle.cli import app
from xstyle.corpus.examples import Request
from xstyle.errors import InputError

HISTORY = ["Parks are for all.", "Vote on Tuesday!", "My dog is ill."]


@pytest.mark.parametrize(
    ("history", "posts", "shown"),
    [
        ("none", 2, ""),
        ("latest", 2, "Earlier:\n- Vote on Tuesday!\n- My dog is ill.\n\n"),
        ("similar", 1, "Earlier:\n- Parks are for all.\n\n"),
    ],
)
def test_the_prompt_holds_the_chosen_posts(chat_server, history, posts, shown):
    server = chat_server()
    model = served(
        server, "Earlier:\n{history}\n\nFor {to} {as}: {text}", history=history, posts=posts
    )
    written(model, POST, history=HISTORY)
    assert server.prompts == [f"{shown}For twitter {{as}}: {POST}"]


@given(st.lists(st.sampled_from(["{text}", "{history}", "{to}", "\\1", "\n\n", "a"])).map("".join))
def test_a_post_is_never_read_as_part_of_the_template(text):
    rewriter = xstyle.prompted(prompt="<{text}>{to}").generator
    assert rewriter.prompt(Request(text, "chat")) == f"<{text}>chat"


def test_the_limit_is_stated_only_for_a_post_to_shorten(chat_server):
    server, long = chat_server(), " ".join([POST] * 12)
    model = xstyle.prompted("m", address=server.address)
    for text, shorten in ((long, True), (long, False), (POST, True)):
        model.rewrite([Request(text, "twitter")], shorten=shorten)
    assert ["280" in prompt for prompt in server.prompts] == [True, False, False]


@pytest.mark.parametrize(
    ("source", "reply", "post"),
    [
        ("a", '"b c"', "b c"),
        ("a", '"b" or "c"', '"b" or "c"'),
        ('"a"', '"b"', '"b"'),
        ("a", "<think>\nhm\n</think>\n\nb", "b"),
        ("a", "Sure! Here is the rewritten post:\n\n“b”", "b"),
        ("Here is my plan:\na", "Here's my plan:\nb", "Here's my plan:\nb"),
        ("a", "```text\nb\n```", "b"),
    ],
)
def test_a_reply_loses_only_its_wrapping(chat_server, source, reply, post):
    assert written(served(chat_server(lambda _: reply)), source) == [post]


def test_transfer_is_guarded(chat_server):
    fine = served(chat_server(lambda _: "We open 12 new parks today!"))
    assert fine.transfer(POST, "twitter") == "We open 12 new parks today!"
    false = served(chat_server(lambda _: "We open 13 new parks today.")).transfer(POST, "twitter")
    assert false == POST
    assert "12" in false.notices[0]


def test_only_a_change_of_sentiment_may_reverse_it(chat_server):
    model = served(chat_server(lambda _: "The soup was terrible."))
    assert model.transfer("The soup was great.", "negative") == "The soup was terrible."
    assert model.transfer("The soup was great.", "twitter") == "The soup was great."


@pytest.mark.parametrize(
    ("answer", "cause"),
    [
        (completion(None, refusal="I cannot help."), "was refused"),
        (completion("We open", "content_filter"), "was refused"),
        (error(400, code="content_filter"), "was refused"),
        (completion("We open 12 new parks", "length"), "was cut off"),
        (completion(" \n"), "was empty"),
        (completion(None, "tool_calls"), "was empty"),
        (error(400, code="context_length_exceeded"), "too long"),
    ],
)
def test_a_failed_reply_is_no_rewrite(chat_server, answer, cause):
    model = served(chat_server(lambda _: answer))
    assert written(model, POST) == [""]
    rewrite = model.transfer(POST, "twitter")
    assert rewrite == POST
    assert cause in rewrite.notices[0]


@pytest.mark.parametrize(
    ("settings", "cause"),
    [
        ({"model": "m", "address": "http://me:quokka@127.0.0.1/v1"}, "OPENAI_API_KEY"),
        ({"model": "m", "address": "http://127.0.0.1/v1?key=quokka"}, "OPENAI_API_KEY"),
        ({"model": "m", "address": "127.0.0.1:8000/quokka"}, "no URL"),
        ({"model": "m", "address": "http://127.0.0.1:quokka"}, "no URL"),
        ({"model": "http://me:quokka@127.0.0.1/v1"}, "--address"),
        ({"address": "http://127.0.0.1/quokka"}, "--llm"),
        ({"prompt": "prompt.txt"}, "no {text}"),
        ({"history": "similiar"}, "similar"),
    ],
)
def test_bad_settings_are_refused_without_repeating_a_secret(settings, cause):
    with pytest.raises(InputError, match=cause) as raised:
        xstyle.prompted(**settings)
    assert "quokka" not in str(raised.value)


def test_a_first_rewrite_needs_no_run(chat_server, tmp_path):
    server = chat_server(lambda _: "We open 12 new parks today!")
    (tmp_path / "prompt.txt").write_bytes("{history}\r\n\r\n“{text}”\r\n".encode("utf-16"))
    (tmp_path / "posts.txt").write_text("\n".join(HISTORY))
    flags = ["--llm", "m", "--address", server.address, "--prompt", tmp_path / "prompt.txt"]
    flags += ["--history", tmp_path / "posts.txt", "--set", "prompted.posts=1", "--json"]
    words = ["transfer", "prompted", "--to", "twitter", *map(str, flags)]
    result = CliRunner().invoke(app, words, input=f"{POST}\n\n")
    texts = [json.loads(line)["text"] for line in result.stdout.splitlines()]
    assert texts == ["We open 12 new parks today!", ""]
    assert server.prompts == [f"- My dog is ill.\n\n“{POST}”"]
