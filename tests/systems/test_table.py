"""The settings that each row reads, and a user's own method: in the table and in a run."""

import json
import shutil
import sys
from random import Random

import pytest

import xstyle
from xstyle.corpus.examples import Request
from xstyle.course.exercises import check_method
from xstyle.errors import InputError
from xstyle.presets import resolve_settings
from xstyle.runs.plan import Plan, load_dataset
from xstyle.settings import Settings
from xstyle.systems import table
from xstyle.systems.model import Model, build
from xstyle.systems.table import SYSTEMS, System, method_class, name_of
from xstyle.training.loop import take_step

pytestmark = pytest.mark.usefixtures("no_figures")
DOTTED = {name for name in Settings().flat() if "." in name}
BACKWARDS = '''"""Writes each post backwards."""
from xstyle.papers.persona import Persona, PersonaGenerator
from xstyle.training.generator import Draft, Script

class BackwardsGenerator(PersonaGenerator):
    def generate(self, items):
        return [Draft(Script(i.source[::-1], (-1,) * len(i.source)), 0.0) for i in items]

class Backwards(Persona):
    generator_class = BackwardsGenerator
'''


@pytest.fixture(autouse=True)
def no_own_methods():
    yield
    table.OWN.clear()


@pytest.fixture
def read(monkeypatch):
    """The dotted names of the settings that are read, except to copy or check them all."""
    names, usual = set(), Settings()
    sections = {type(getattr(usual, name.split(".")[0])): name.split(".")[0] for name in DOTTED}

    def record(section, key):
        caller = sys._getframe(1)
        is_plumbing = caller.f_globals["__name__"] == "dataclasses" or (
            caller.f_code.co_name in ("checked", "check", "__eq__", "__hash__")
            and caller.f_globals["__name__"] == "xstyle.settings"
        )
        if not is_plumbing and (name := f"{sections[type(section)]}.{key}") in DOTTED:
            names.add(name)
        return object.__getattribute__(section, key)

    for kind in sections:
        monkeypatch.setattr(kind, "__getattribute__", record, raising=False)
    return names


@pytest.mark.slow
@pytest.mark.parametrize(
    ("system", "corpus"),
    [
        *((name, "planted-en") for name in {r.method: n for n, r in SYSTEMS.items()}.values()),
        ("persona+", "planted"),  # Chinese posts have another network
    ],
)
def test_a_row_names_just_the_sections_that_its_system_reads(system, corpus, read):
    row, settings = SYSTEMS[system], resolve_settings("smoke", system, {"train.batch": 2})
    dataset = load_dataset(corpus, settings.data)
    settings, request = settings.updated({"train.dev_cases": 2}), dataset.cases("dev")[0].request
    read.clear()
    model, method = build(system, dataset, settings)
    for phase in method.phases():
        assert take_step(phase, model.generator, Random(0), 0.0)
    if not row.is_external:
        method.validator(dataset, model)
    in_training = set(read)
    read.clear()
    loaded = Model.from_files(files := model.to_files())
    if row.is_external:
        assert request.text in loaded.generator.prompt(request, False)
    else:
        assert loaded.transfer(*request)
        assert loaded.log_likelihood([request], [request.text])
    assert read <= json.loads(files["model.json"])["settings"].keys()
    assert [name for name in in_training if not row.reads(name)] == []
    assert {*row.sections} <= {name.split(".")[0] for name in in_training | read}


def test_the_rows_of_one_class_name_the_same_sections():
    rows = SYSTEMS.values()
    assert len({(row.method, row.sections) for row in rows}) == len({row.method for row in rows})


def test_a_row_that_names_no_sections_reads_them_all_whatever_its_class_is_called():
    row = System("mine", "", "xstyle.baselines.mine:DGST")
    assert {name.split(".")[0] for name in DOTTED if not row.reads(name)} == {"eval"}


@pytest.mark.slow
@pytest.mark.parametrize("setting", ["mssrnet.teacher_steps", "rival.words", "prompted.posts"])
def test_any_setting_retrains_a_users_method_and_is_stored_with_it(setting, untrained, tmp_path):
    (tmp_path / "mine.py").write_text(BACKWARDS)
    name = name_of(tmp_path / "mine.py")
    plans = [Plan("planted-en", "smoke", only=[], overrides={setting: n}) for n in (2, 3)]
    assert len({plan.experiment(name, 0).keys("cpu").model for plan in plans}) == 2
    model, _ = untrained(name, **{setting: 3})
    assert Model.from_files(model.to_files()).settings.flat()[setting] == 3


@pytest.mark.slow
def test_a_method_in_one_file_joins_the_tables_and_stays(finished, posts, tmp_path, monkeypatch):
    folder, file = shutil.copytree(finished.path, tmp_path / "run"), tmp_path / "Back_wards.py"
    file.write_text(BACKWARDS)
    assert xstyle.open_run(folder).add(file) == "back-wards"
    table.OWN.clear()  # as in another notebook
    run = xstyle.open_run(folder, corpus=posts, preset="smoke", only="persona")
    assert run.trained == ["persona", "back-wards"]
    assert "back-wards" in set(run.results()["system"])
    assert "back-wards" in (folder / "report.html").read_text(encoding="utf-8")
    with pytest.raises(InputError, match="--method"):
        run.model("back-wards")
    model = xstyle.load_model(folder / "models" / "back-wards", method=file)
    assert model.rewrite([Request("bane dilo fumo", "chat")])[0].text == "fumo dilo bane"
    file.write_text(BACKWARDS + "{}['slip']")
    with pytest.raises(InputError, match="other code"):
        xstyle.load_model(folder / "models" / "back-wards", method=file)
    with pytest.raises(InputError, match="other code"):
        run.model("back-wards")
    file.write_text(BACKWARDS)
    name_of(file)

    def is_stale():
        run = xstyle.open_run(folder, corpus=posts, preset="smoke", only="persona")
        return "back-wards" not in run.trained

    assert not is_stale()
    file.write_text(BACKWARDS.replace("[::-1]", "[::2]"))
    name_of(file)
    assert is_stale()
    table.OWN.clear()
    assert is_stale()  # forgetting the file brings nothing back
    file.write_text(BACKWARDS + "# only a comment\n")
    name_of(file)
    assert not is_stale()
    table.OWN.clear()
    monkeypatch.setattr("xstyle.runs.folder.installation_digest", lambda: "upgraded")
    assert is_stale()


@pytest.mark.parametrize(
    ("name", "code", "cause"),
    [
        ("persona.py", BACKWARDS, "rename it"),
        ("my method.py", BACKWARDS, "rename it"),
        ("broken.py", "x = 1\ndef f(:\n", r"broken\.py, line 2"),
        ("empty.py", "from xstyle.papers.persona import Persona", "defines 0 methods"),
        ("two.py", BACKWARDS + "class Again(Backwards): pass", "defines 2 methods"),
        ("needy.py", "import my_helpers", "imports my_helpers.*PYTHONPATH"),
        ("absent.py", None, "cannot read"),
    ],
)
def test_a_file_that_is_no_method_is_refused(tmp_path, name, code, cause):
    if code:
        (tmp_path / name).write_text(code)
    with pytest.raises(InputError, match=cause):
        method_class(name_of(tmp_path / name))


@pytest.mark.parametrize(
    ("imports", "base", "family"),
    [
        ("from xstyle.papers.mssrnet import MSSRNet as Base", "Base", "mssrnet"),
        ("from xstyle.papers import mssrnet", "mssrnet.MSSRNet", "mssrnet"),
        ("import xstyle.papers.mssrnet as m", "m.MSSRNet", "mssrnet"),
        ("import xstyle.baselines.dgst", "xstyle.baselines.dgst.DGST", "own"),
        ("from xstyle.papers.persona import Persona", "Persona", "persona"),
        ("from xstyle.training.method import Method", "Method", "persona"),
    ],
)
def test_a_method_gets_its_parents_sizes_whatever_else_it_imports(tmp_path, imports, base, family):
    borrowed = "from xstyle.baselines.adversarial import gumbel_softmax"
    (tmp_path / "mine.py").write_text(f"{borrowed}\n{imports}\nclass Mine({base}): pass")
    assert table.OWN[name_of(tmp_path / "mine.py")].family == family


@pytest.mark.slow
@pytest.mark.parametrize(
    ("returned", "remark"),
    [
        ("...", "Not answered"),
        ("Sequences(vectors, mask)", "the shapes should be"),
        ("Sequences(vectors.mean(1, keepdim=True), mask[:, :1])", "includes the padding"),
        ("Sequences(vectors[:, :1], mask[:, :1])", "the mean of its posts"),
        ("Sequences(vectors[:, :1], mask[:, :1].float())", "True and False"),
        ("vectors.nothing", "AttributeError"),
    ],
)
def test_the_methods_check_tells_what_is_wrong(finished, tmp_path, displayed, returned, remark):
    lines = ["histories(self, *given):", "vectors, mask = super().histories(*given)"]
    body = "\n        ".join([*lines, f"return {returned}  #"])
    code = BACKWARDS.replace("generate(self, items):\n", body)
    (tmp_path / "mine.py").write_text(f"{code}from xstyle.layers.transformer import Sequences\n")
    assert not check_method(tmp_path / "mine.py", finished)
    assert remark in displayed()[0]
