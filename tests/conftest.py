import gc
import os
import tempfile
from contextlib import ExitStack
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
    from xstyle.systems.building import build

    def make(system="persona", preset="smoke", **settings):
        torch.manual_seed(0)
        return build(system, planted, resolve_settings(preset, system, settings))

    return make


@pytest.fixture
def chat_server(monkeypatch):
    """Start OpenAI-compatible servers on loopback, with no key or proxy in the environment."""
    from tests.chat_server import ChatServer

    for name in list(os.environ):
        if name.startswith("OPENAI_") or name.lower().endswith("_proxy"):
            monkeypatch.delenv(name)
    with ExitStack() as servers:
        yield lambda *arguments: servers.enter_context(ChatServer(*arguments))
