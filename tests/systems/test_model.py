"""What a stored model remembers of its corpus, and of the code that trained it."""

import json
from dataclasses import replace
from pathlib import Path

import pytest

import xstyle
from xstyle.corpus.examples import Request
from xstyle.errors import InputError
from xstyle.systems import table
from xstyle.systems.model import Model
from xstyle.systems.table import code_checksum, name_of

MODELS = Path(__file__).parents[1] / "fixtures" / "format-1-models"

METHOD = '''"""Mine."""
from xstyle.papers.persona import Persona

class Mine(Persona):
    rate = 0
'''
NO_CYCLE = """def cycle_loss(self, outputs, posts):
        return 0 * super().cycle_loss(outputs, posts)"""


def test_a_model_remembers_what_its_corpus_reverses():
    model = xstyle.load_model(MODELS / "persona")
    profile = model.generator.profile
    assert replace(profile, styles=("neg", "pos")).reverses_sentiment
    assert not profile.reverses_sentiment
    model.generator.profile = replace(profile, reverses="sentiment")
    assert Model.from_files(model.to_files()).generator.profile.reverses_sentiment
    assert "corpus" not in json.loads(model.to_files()["vocabulary.json"])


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


@pytest.mark.slow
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
