"""What `transfer` gives, whatever the model writes."""

import json
import pickle
from dataclasses import replace
from pathlib import Path

import pytest
import regex
from hypothesis import given, settings
from hypothesis import strategies as st
from typer.testing import CliRunner

import xstyle
from xstyle.cli import app
from xstyle.corpus.examples import Answer, Request
from xstyle.errors import InputError
from xstyle.systems.transfer import entailment
from xstyle.text.punctuation import split_thread
from xstyle.text.tokens import Tokeniser

MODELS = Path(__file__).parents[1] / "fixtures" / "format-1-models"
LINK = "https://example.com/a/long/path"
WATER = "The council and the mayor say the water is safe to drink. It is not."
WALK = " ".join(f"On day {n} we walked along the coast and swam in the sea." for n in range(1, 9))

UNCUT = [LINK, "@a_long_name_to_keep", "👨‍👩‍👧‍👦", "e\u0301"]


@pytest.fixture
def scripted(monkeypatch):
    """A stored model for Twitter and Facebook, whose raw rewrites come from a function."""

    def make(write):
        model = xstyle.load_model(MODELS / "persona")
        generator = model.generator
        generator.profile = replace(generator.profile, styles=("facebook", "twitter"), longest=999)

        def rewrite(requests, **_):
            return [Answer(write(request.text), 0.0) for request in requests]

        monkeypatch.setattr(model, "rewrite", rewrite)
        monkeypatch.setattr(
            model, "candidates", lambda requests, *_: [["Tea &amp"] for _ in requests]
        )
        return model

    return make


def first_sentence(text):
    return regex.match(r"[^.]*\.?\s*", text)[0].replace(" and ", " & ")


@pytest.mark.parametrize("shorten", [False, True])
def test_a_model_that_cuts_cannot_drop_a_denial(scripted, shorten):
    rewrite = scripted(first_sentence).transfer(WATER, "twitter", shorten=shorten)
    assert rewrite == WATER.replace(" and ", " & ")
    assert (rewrite.source, rewrite.parts, rewrite.notices) == (WATER, [rewrite], [])


def test_when_nothing_passes_the_post_comes_back_with_the_reason(scripted):
    rewrite = scripted(lambda text: text.replace("12", "20")).transfer("We have 12.", "twitter")
    assert rewrite == "We have 12."
    assert "loses the number “12” and adds the number “20”" in rewrite.notices[0]
    assert pickle.loads(pickle.dumps(rewrite)).notices == rewrite.notices


def test_a_long_post_is_whole_and_has_its_thread(scripted):
    rewrite = scripted(first_sentence).transfer(WALK, "twitter")
    assert rewrite == WALK.replace(" and ", " & ") == " ".join(rewrite.parts)
    assert [len(part) <= 280 and part.endswith(".") for part in rewrite.parts] == [True, True]
    assert scripted(first_sentence).transfer(WALK, "facebook").parts == [rewrite]


@pytest.mark.slow
def test_a_very_long_post_is_whole_too(scripted):
    text = "\n".join([WALK] * 12)
    assert scripted(first_sentence).transfer(text, "twitter") == text.replace(" and ", " & ")


def test_shorten_gives_one_post_and_says_what_went(scripted):
    rewrite = scripted(str).transfer(WALK, "twitter", shorten=True)
    assert rewrite.parts == [rewrite] == [WALK[: WALK.index(" On day 6")]]
    assert rewrite.notices[-1] == "Names and numbers left out: 6, 7, 8"


def test_a_post_that_cannot_be_shortened_says_so(scripted):
    text = " ".join(f"Do not open door {n} before the guard has come." for n in range(9))
    rewrite = scripted(first_sentence).transfer(text, "twitter", shorten=True)
    assert " ".join(rewrite.parts) == text
    assert any(notice.startswith("Not shortened") for notice in rewrite.notices)


def test_an_edit_never_takes_a_shortened_post_past_the_limit(scripted):
    text = "Salt & " + "x" * 272 + "."
    rewrite = scripted(lambda text: text.replace("&", "and")).transfer(
        text, "twitter", shorten=True
    )
    assert rewrite.parts == [text]


def test_alternatives_are_guarded_and_distinct(scripted, monkeypatch):
    model = scripted(lambda text: text.replace("and", "&"))
    beams = ["Tea & cake.", "Tea and ham.", "Tea and cake!", "tea and cake"]
    monkeypatch.setattr(model, "candidates", lambda requests, *_: [beams for _ in requests])
    rewrite = model.transfer("Tea and cake.", "twitter", alternatives=5)
    assert [rewrite, *rewrite.alternatives] == ["Tea & cake.", "Tea and cake!", "tea and cake"]
    with pytest.raises(InputError, match="alternatives=-1"):
        model.transfer("Tea.", "twitter", alternatives=-1)


@pytest.mark.slow
@pytest.mark.parametrize("name", ["persona.unaided", "persona+", "mssrnet+", "delete-only"])
def test_a_stored_model_keeps_the_facts(name):
    model = xstyle.load_model(MODELS / name)
    text = f"I did not pay @ann the 12 euros on Friday. Sorry! {LINK}"
    requests = [Request(text, style, ("An earlier post.",)) for style in model.styles]
    for rewrite in model.transfer_requests(requests, alternatives=2):
        for each in (rewrite, *rewrite.alternatives):
            assert regex.search(rf"(?i)(not|n't) pay @ann .*12 euros .*Friday.*{LINK}", each)


@settings(max_examples=100, deadline=None, derandomize=True)
@given(
    st.lists(st.sampled_from([*UNCUT, "word", "end.", "天气很好" * 15, "x" * 70]), max_size=15),
    st.integers(len(LINK), 80),
)
def test_a_thread_loses_nothing_and_cuts_no_link_mention_or_grapheme(words, limit):
    text = " ".join(words)
    parts = split_thread(text, Tokeniser("words"), lambda part: len(part) <= limit)
    assert "".join("".join(parts).split()) == "".join(words)
    assert max(map(len, parts)) <= limit
    assert all(sum(part.count(each) for part in parts) == text.count(each) for each in UNCUT)


def command(*words, **options):
    return CliRunner().invoke(app, ["transfer", *map(str, words)], **options)


def test_the_command_keeps_notices_off_its_lines(scripted, monkeypatch):
    model = scripted(lambda text: text.replace("12", "20"))
    monkeypatch.setattr(xstyle, "load_model", lambda *_, **__: model)
    lines = f"We have 12.\n\n{WALK}\n"
    plain = command("model", "--to", "twitter", input=lines)
    assert plain.stdout == lines
    assert plain.stderr.startswith("Line 1: Left unchanged")
    printed = command("model", "--to", "twitter", "--json", "--shorten", input=lines).stdout
    records = list(map(json.loads, printed.splitlines()))
    assert [list(each) for each in records] == [["text", "parts", "notices", "alternatives"]] * 3
    assert records[2]["parts"] == [records[2]["text"]] != [WALK]
    assert "--json" in command("model", "--to", "twitter", "--alternatives", 2, "Hi").stderr
    assert "not UTF-8" in command("model", "--to", "twitter", input="café".encode("cp1252")).stderr


def test_the_command_reads_private_history_only_when_asked(scripted, monkeypatch, tmp_path):
    model, file, histories = scripted(str), tmp_path / "posts.csv", []
    file.write_text("text,visibility\nFor all to see,public\nFor me alone,private\n")
    monkeypatch.setattr(xstyle, "load_model", lambda *_, **__: model)
    monkeypatch.setattr(
        model, "transfer_requests", lambda asked, **_: histories.append(asked[0].history) or []
    )
    for flags in ([], ["--keep-private"]):
        command("model", "--to", "twitter", "--history", file, *flags, "Hi")
    assert histories == [("For all to see",), ("For all to see", "For me alone")]


def test_without_its_model_the_guard_refuses(caplog):
    assert entailment("none") is None
    assert not entailment("nobody/nothing").entails("A shed fell.", "A shed fell down.")
    assert not entailment("nobody/nothing").is_bad_news("A shed fell.")
    assert "refuses rewordings" in caplog.text
