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
from xstyle.course import display
from xstyle.course.widgets import show_rewrite
from xstyle.errors import InputError
from xstyle.systems import table
from xstyle.systems.model import Model
from xstyle.systems.table import code_checksum, name_of
from xstyle.systems.transfer import entailment
from xstyle.text.punctuation import split_thread
from xstyle.text.tokens import Tokeniser

MODELS = Path(__file__).parents[1] / "fixtures" / "format-1-models"
LINK = "https://example.com/a/long/path"
WATER = "The council and the mayor say the water is safe to drink. It is not."
WALK = " ".join(f"On day {n} we walked along the coast and swam in the sea." for n in range(1, 9))


@pytest.fixture
def writing(monkeypatch):
    """A stored model for Twitter and Facebook, whose raw rewrites come from a function."""

    def make(write):
        model = xstyle.load_model(MODELS / "persona")
        generator = model.generator
        generator.profile = replace(generator.profile, styles=("facebook", "twitter"), longest=999)

        def rewrite(requests, **_):
            return [Answer(write(request.text), 0.0) for request in requests]

        monkeypatch.setattr(model, "rewrite", rewrite)
        monkeypatch.setattr(model, "beams", lambda requests, *_: [["Tea &amp"] for _ in requests])
        return model

    return make


def first_sentence(text):
    return regex.match(r"[^.]*\.?\s*", text)[0].replace(" and ", " & ")


@pytest.mark.parametrize("shorten", [False, True])
def test_a_model_that_cuts_cannot_drop_a_denial(writing, shorten):
    rewrite = writing(first_sentence).transfer(WATER, "twitter", shorten=shorten)
    assert rewrite == WATER.replace(" and ", " & ")
    assert (rewrite.source, rewrite.parts, rewrite.notices) == (WATER, [rewrite], [])


def test_when_nothing_passes_the_post_comes_back_with_the_reason(writing):
    rewrite = writing(lambda text: text.replace("12", "20")).transfer("We have 12.", "twitter")
    assert rewrite == "We have 12."
    assert "loses the number “12” and adds the number “20”" in rewrite.notices[0]
    assert pickle.loads(pickle.dumps(rewrite)).notices == rewrite.notices


def test_a_long_post_is_whole_and_has_its_thread(writing):
    rewrite = writing(first_sentence).transfer(WALK, "twitter")
    assert rewrite == WALK.replace(" and ", " & ") == " ".join(rewrite.parts)
    assert [len(part) <= 280 and part.endswith(".") for part in rewrite.parts] == [True, True]
    assert writing(first_sentence).transfer(WALK, "facebook").parts == [rewrite]


def test_a_very_long_post_is_whole_too(writing):
    text = "\n".join([WALK] * 12)
    assert writing(first_sentence).transfer(text, "twitter") == text.replace(" and ", " & ")


def test_shorten_gives_one_post_and_says_what_went(writing):
    rewrite = writing(str).transfer(WALK, "twitter", shorten=True)
    assert rewrite.parts == [rewrite] == [WALK[: WALK.index(" On day 6")]]
    assert rewrite.notices[-1] == "Names and numbers left out: 6, 7, 8"


def test_a_post_that_cannot_be_shortened_says_so(writing):
    text = " ".join(f"Do not open door {n} before the guard has come." for n in range(9))
    rewrite = writing(first_sentence).transfer(text, "twitter", shorten=True)
    assert " ".join(rewrite.parts) == text
    assert any(notice.startswith("Not shortened") for notice in rewrite.notices)


def test_an_edit_never_takes_a_shortened_post_past_the_limit(writing):
    text = "Salt & " + "x" * 272 + "."
    rewrite = writing(lambda text: text.replace("&", "and")).transfer(text, "twitter", shorten=True)
    assert rewrite.parts == [text]


def test_alternatives_are_guarded_and_distinct(writing, monkeypatch):
    model = writing(lambda text: text.replace("and", "&"))
    beams = ["Tea & cake.", "Tea and ham.", "Tea and cake!", "tea and cake"]
    monkeypatch.setattr(model, "beams", lambda requests, *_: [beams for _ in requests])
    rewrite = model.transfer("Tea and cake.", "twitter", alternatives=5)
    assert [rewrite, *rewrite.alternatives] == ["Tea & cake.", "Tea and cake!", "tea and cake"]
    with pytest.raises(InputError, match="alternatives=-1"):
        model.transfer("Tea.", "twitter", alternatives=-1)


@pytest.mark.parametrize("name", ["persona.unaided", "persona+", "mssrnet+", "delete-only"])
def test_a_stored_model_keeps_the_facts(name):
    model = xstyle.load_model(MODELS / name)
    text = f"I did not pay @ann the 12 euros on Friday. Sorry! {LINK}"
    requests = [Request(text, style, ("An earlier post.",)) for style in model.styles]
    for rewrite in model.transfer_requests(requests, alternatives=2):
        for each in (rewrite, *rewrite.alternatives):
            assert regex.search(rf"(?i)(not|n't) pay @ann .*12 euros .*Friday.*{LINK}", each)


def test_a_model_remembers_what_its_corpus_reverses():
    model = xstyle.load_model(MODELS / "persona")
    profile = model.generator.profile
    assert replace(profile, styles=("neg", "pos")).reverses_sentiment
    assert not profile.reverses_sentiment
    model.generator.profile = replace(profile, reverses="sentiment")
    assert Model.from_files(model.to_files()).generator.profile.reverses_sentiment
    assert "corpus" not in json.loads(model.to_files()["vocabulary.json"])


UNCUT = [LINK, "@a_long_name_to_keep", "👨‍👩‍👧‍👦", "e\u0301"]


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


def test_the_command_keeps_notices_off_its_lines(writing, monkeypatch):
    model = writing(lambda text: text.replace("12", "20"))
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


METHOD = '''"""Mine."""
from xstyle.papers.persona import Persona

class Mine(Persona):
    rate = 0
'''
NO_CYCLE = """def cycle_loss(self, outputs, posts):
        return 0 * super().cycle_loss(outputs, posts)"""


@pytest.fixture
def own(tmp_path):
    """A method's file, and a model of it as format 1 stored it."""
    file, folder = tmp_path / "mine.py", tmp_path / "model"
    file.write_text(METHOD)
    folder.mkdir()
    for path in (MODELS / "persona").iterdir():
        data = path.read_bytes()
        if path.name == "model.json":
            data = json.dumps(json.loads(data) | {"system": "mine"}).encode()
        (folder / path.name).write_bytes(data)
    yield file, folder
    table.OWN.clear()


def test_a_format_1_model_of_ones_own_opens_once_its_import_is_changed(own, caplog):
    file, folder = own
    no_cycle = METHOD.replace("rate = 0", NO_CYCLE)
    file.write_text(no_cycle.replace("papers", "systems"))
    with pytest.raises(InputError, match=r"xstyle\.papers\.persona"):
        xstyle.load_model(folder, method=file)
    file.write_text(no_cycle)
    asked = [Request("omg the soup was so good today!", "blog")]
    theirs = xstyle.load_model(MODELS / "persona").rewrite(asked)
    assert xstyle.load_model(folder, method=file).rewrite(asked) == theirs
    assert "does not record the code" in caplog.text


def test_a_model_refuses_code_that_did_not_train_it(own, untrained):
    file, folder = own
    for name, data in untrained(name_of(file))[0].to_files().items():
        (folder / name).write_bytes(data)
    file.write_text(METHOD.replace("Mine.", "Reworded.") + "# a remark\n")
    assert xstyle.load_model(folder, method=file).system == "mine"
    for edited in ("rate = 1", "rate = None", "rate = 0\nraise SystemExit"):
        file.write_text(METHOD.replace("rate = 0", edited))
        with pytest.raises(InputError, match=r"other code.*train it again"):
            xstyle.load_model(folder, method=file)


def test_the_codes_checksum_is_the_same_on_every_python(own):
    own[0].write_text(METHOD.replace("papers", "systems"))
    assert code_checksum(name_of(own[0])) == "887badc4125625e1"


def test_the_playground_shows_notices_and_the_thread(writing, monkeypatch):
    shown = []
    monkeypatch.setattr(display, "display", lambda data, **_: shown.append(data["text/plain"]))
    show_rewrite(writing(str), Request(WALK, "twitter"), 0.5)
    assert "as a thread it has 2 parts" in shown[1]
    assert regex.search(r"1 +On day 1.*\n2 +On day 6", shown[2])


def test_the_command_reads_private_history_only_when_asked(writing, monkeypatch, tmp_path):
    model, file, histories = writing(str), tmp_path / "posts.csv", []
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
