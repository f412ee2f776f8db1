import csv
import gc
import os
import random
import shutil
import tempfile
from concurrent.futures import Future
from contextlib import ExitStack, contextmanager, nullcontext
from pathlib import Path

import pytest
from hypothesis import settings

settings.register_profile("quick", derandomize=True, deadline=None, max_examples=50, database=None)
settings.load_profile("quick")
gc.set_threshold(50_000)  # at the default, a twentieth of the time goes on seeking cycles

# No test downloads a model, or depends on one that happens to be cached. The hub's client reads
# these on import, so a fixture would be too late. A test that wants the hub starts a process with
# the user's own values, which are kept under XSTYLE_TEST_.
_no_models = tempfile.TemporaryDirectory()
for name, value in {"HF_HUB_OFFLINE": "1", "HF_HUB_CACHE": _no_models.name}.items():
    os.environ.setdefault(f"XSTYLE_TEST_{name}", os.environ.get(name, ""))
    os.environ[name] = value

PARAMETERS = "corpus = None\npreset = None\nrun_dir = None\nseeds = 0\nonly = None\nsettings = {}"


@pytest.fixture(scope="session")
def shared():
    """The folder of real corpora beside the checkout, which users do not have."""
    folder = Path(__file__).resolve().parents[2] / "shared"
    if not (folder / "data").is_dir():
        pytest.skip("needs the real corpora in ../shared")
    return folder


@pytest.fixture(scope="session", autouse=True)
def private_cache(tmp_path_factory):
    """Keep tests out of the user's cache."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("XSTYLE_CACHE", str(tmp_path_factory.mktemp("cache")))
        yield


@pytest.fixture(scope="session")
def planted():
    from xstyle.presets import resolve_settings
    from xstyle.runs.plan import load_dataset

    return load_dataset("planted-en", resolve_settings("smoke").data)


@pytest.fixture(scope="session")
def untrained(planted):
    """Build a system's model and method, with any settings."""
    import torch

    from xstyle.presets import resolve_settings
    from xstyle.systems.model import build

    def make(system="persona", preset="smoke", **settings):
        torch.manual_seed(0)
        return build(system, planted, resolve_settings(preset, system, settings))

    return make


@pytest.fixture(scope="session")
def backbones(planted, tmp_path_factory):
    """Folders that stand for pretrained models."""
    import torch

    from xstyle.training.backbone import _random
    from xstyle.training.profile import Profile

    folders = {}
    for kind in ("encoder-decoder", "masked"):
        torch.manual_seed(0)
        folders[kind] = tmp_path_factory.mktemp(kind)
        for part in _random(kind, Profile.of(planted, 20000)):
            part.save_pretrained(folders[kind])
    return folders


@pytest.fixture
def chat_server(monkeypatch):
    """Start OpenAI-compatible servers on loopback, with no key or proxy in the environment."""
    from tests.chat_server import ChatServer

    for name in list(os.environ):
        if name.startswith("OPENAI_") or name.lower().endswith("_proxy"):
            monkeypatch.delenv(name)
    with ExitStack() as servers:
        yield lambda *arguments: servers.enter_context(ChatServer(*arguments))


@contextmanager
def jobs_in_this_process():
    """A new worker would spend seconds on its imports."""

    def submit(function, job, label):
        future = Future()
        try:
            future.set_result(function(job))
        except Exception as error:
            future.set_exception(error)
        return future

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("xstyle.runs.workers.Workers._executor", lambda *_: nullcontext(submit))
        yield


@pytest.fixture(scope="module")
def without_workers():
    with jobs_in_this_process():
        yield


@pytest.fixture
def no_figures(monkeypatch):
    """Reports and exports without their figures, which take a second to draw."""
    for module in ("exports", "page"):
        monkeypatch.setattr(f"xstyle.report.{module}.report_figures", lambda results: {})


@pytest.fixture
def no_report(monkeypatch):
    """Blank reports, for a test that reads none."""
    for module in ("workflows.sharing", "report.page"):
        monkeypatch.setattr(f"xstyle.{module}.render_report", lambda *_, **__: "")


@pytest.fixture
def displayed(monkeypatch):
    """What a notebook would show: each text, or "figure"."""
    from xstyle.course import display

    outputs = []
    monkeypatch.setattr(display, "display", lambda data, **_: outputs.append(data))
    return lambda: [data["text/plain"] if isinstance(data, dict) else "figure" for data in outputs]


@pytest.fixture(scope="session")
def write_notebook():
    import nbformat

    def write(path, *code, parameters=PARAMETERS):
        cells = [nbformat.v4.new_code_cell(parameters, metadata={"tags": ["parameters"]})]
        cells += map(nbformat.v4.new_code_cell, code)
        path.parent.mkdir(exist_ok=True)
        nbformat.write(nbformat.v4.new_notebook(cells=cells), path)
        return path

    return write


@pytest.fixture(scope="session")
def command():
    """Run the `xstyle` command in this process."""
    from typer.testing import CliRunner

    from xstyle.cli import app

    return lambda *words, **options: CliRunner().invoke(app, list(map(str, words)), **options)


@pytest.fixture(scope="session")
def posts(tmp_path_factory):
    """A table in which every post holds the word `quokka`, and a piece of HTML."""
    rng, path = random.Random(0), tmp_path_factory.mktemp("private") / "posts.csv"
    words = [start + end for start in "bdfgklmnprst" for end in ("ane", "ilo", "umo", "ora")]
    with path.open("w", newline="", encoding="utf-8") as file:
        table = csv.writer(file)
        table.writerow(["user", "platform", "time", "text"])
        for number in range(240):
            style, end = [("blog", "indeed."), ("chat", "lol!")][number % 2]
            text = f"quokka {' '.join(rng.sample(words, 6))} <script> {end}"
            table.writerow([f"wombat{number % 3}", style, f"{1900 + number // 2}-01-15", text])
    return path


@pytest.fixture(scope="session")
def chain(tmp_path_factory, write_notebook):
    folder = tmp_path_factory.mktemp("chain")
    write_notebook(
        folder / "01_posts.ipynb",
        "import os, sys\nimport xstyle\nprint(os.getcwd(), xstyle.__file__, sys.prefix)",
        "run = xstyle.open_run(run_dir, corpus=corpus, preset=preset, settings=settings)",
        "print(run.dataset.train[0].text, run.require(['persona', 'dgst']))",
        "run.complete('01_posts')",
    )
    return folder


@pytest.fixture(scope="session")
def finished(tmp_path_factory, posts, chain):
    """One real run. Tests that change it work on a copy."""
    import xstyle

    out = tmp_path_factory.mktemp("runs") / "mine {1}"
    with jobs_in_this_process():
        return xstyle.run(posts, "smoke", only="persona", out=out, jobs=1, notebooks=chain)


@pytest.fixture
def copied(finished, tmp_path):
    """A copy of the finished run's folder."""
    return Path(shutil.copytree(finished.path, tmp_path / "copy"))
