import ast
import os
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest

from xstyle import cache
from xstyle.cache import cache_sizes, free_cache, fresh_cache
from xstyle.files import read_folder, write_atomically, write_folder
from xstyle.runs.plan import dataset_key
from xstyle.settings import DataSettings

COMMIT = "0a" * 20


@pytest.fixture(autouse=True)
def empty_cache(tmp_path, monkeypatch):
    monkeypatch.setenv("XSTYLE_CACHE", str(tmp_path / "cache"))


class Builder:
    calls = 0

    def __call__(self, folder):
        self.calls += 1
        (folder / "weights").write_bytes(b"12345")


def test_an_entry_is_built_once_however_many_ask_at_once():
    build = Builder()
    with ThreadPoolExecutor(4) as pool:
        folders = set(pool.map(lambda _: cache.cached_folder("model", "k", build), range(8)))
    assert build.calls == 1
    assert read_folder(folders.pop()) == {"weights": b"12345"}


@pytest.mark.parametrize(
    "damage",
    [
        lambda folder: (folder / "weights").write_bytes(b"12346"),
        lambda folder: (folder / "weights").unlink(),
        lambda folder: (folder / ".checksums.json").write_text("{"),
    ],
)
def test_a_damaged_entry_is_rebuilt(damage):
    build = Builder()
    damage(cache.cached_folder("model", "k", build))
    assert cache.find_folder("model", "k") is None
    assert read_folder(cache.cached_folder("model", "k", build)) == {"weights": b"12345"}


def test_an_interrupted_build_is_never_served():
    def interrupted(folder):
        (folder / "weights").write_bytes(b"12")
        raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        cache.cached_folder("model", "k", interrupted)
    assert cache.cached_files("model", "k", lambda: {"whole": b"1"}) == {"whole": b"1"}


@pytest.mark.parametrize(
    ("name", "text", "changes"),
    [
        ("train.py", "from xstyle.layers import attention  # a comment\n", False),
        ("plots.py", "colour = 2\n", False),
        ("layers/attention.py", '"""A."""\ndef f():\n  "B."\n  from .deep import x\n', False),
        ("words.txt", "b\n", False),  # no module beside it loads data
        ("layers/attention.py", "def f():\n    from .deep import x\n    return 2\n", True),
        ("layers/deep.py", "from importlib.resources import files\nx = 2\n", True),
        ("layers/words.txt", "b\n", True),
    ],
)
def test_a_key_follows_what_a_stage_imports(tmp_path, monkeypatch, name, text, changes):
    package = tmp_path / "xstyle"
    sources = {
        "__init__.py": "if TYPE_CHECKING:\n    import xstyle.plots\n",
        "train.py": "from xstyle.layers import attention\n",
        "plots.py": "colour = 1\n",
        "layers/__init__.py": "",
        "layers/attention.py": "def f():\n    from .deep import x\n",
        "layers/deep.py": "from importlib.resources import files\nx = 1\n",
        "layers/words.txt": "a\n",
    }
    monkeypatch.setattr(cache, "_PACKAGE", package)
    monkeypatch.setattr(cache, "_read_module", cache._read_module.__wrapped__)
    write_folder(package, {path: source.encode() for path, source in sources.items()})
    before = cache.stage_key({}, ["xstyle.train"])
    (package / name).write_text(text)
    assert (cache.stage_key({}, ["xstyle.train"]) != before) == changes


def test_every_data_file_lies_beside_a_module_that_keys_know_to_load_data():
    sources = {path: path.read_text(encoding="utf-8") for path in cache._PACKAGE.rglob("*.py")}
    loaders = {
        path.parent
        for path, text in sources.items()
        if "resources" in text and "importlib.resources" in cache._imports(ast.parse(text), "")
    }
    covered = {path for folder in loaders for path in cache._data_files(folder)}
    data = {path for path in cache._PACKAGE.rglob("*") if path.suffix in cache._DATA_SUFFIXES}
    assert data and data == covered


def test_the_digest_of_code_is_the_one_that_stored_models_hold():
    assert (
        cache.code_digest(ast.parse('def f(x=1):\n    "Doc."\n    return x'))[:16]
        == "0ad6d7016f3a775b"
    )


def test_a_key_follows_inputs_and_versions_but_not_their_order(monkeypatch):
    key = cache.stage_key({"a": 1, "b": 2}, [], ["numpy"])
    assert cache.stage_key({"b": 2, "a": 1}, [], ["numpy"]) == key
    assert cache.stage_key({"a": 1, "b": 3}, [], ["numpy"]) != key
    monkeypatch.setattr(cache, "package_version", lambda name: "0.0")
    assert cache.stage_key({"a": 1, "b": 2}, [], ["numpy"]) != key


def test_fresh_ignores_the_cache_but_resumes_its_own_unfinished_work(tmp_path):
    build = Builder()
    cache.cached_folder("model", "k", build)
    with pytest.raises(KeyboardInterrupt), fresh_cache(tmp_path):
        cache.cached_folder("model", "k", build)
        raise KeyboardInterrupt
    for expected in (2, 3):
        with fresh_cache(tmp_path):
            cache.cached_folder("model", "k", build)
        assert build.calls == expected
    assert cache.find_folder("model", "k")


def test_cleaning_spares_downloads_strangers_and_work_in_progress():
    cache.cached_folder("model", "old", Builder())
    names = (f"downloads/yelp-{COMMIT}/train", "thesis/draft.tex", "downloads/tax-return.pdf")
    kept = [cache.cache_root() / name for name in names]
    for path in kept:
        write_atomically(path, b"123")
    assert cache_sizes()["downloads"] == 3
    assert free_cache(older_than_days=1) == 0

    def build_while_cleaning(folder):
        Builder()(folder)
        cleaner = threading.Thread(target=free_cache)
        cleaner.start()
        cleaner.join()

    assert (cache.cached_folder("model", "new", build_while_cleaning) / "weights").exists()
    assert cache.find_folder("model", "old") is None
    assert all(path.exists() for path in kept)
    free_cache(downloads=True)
    assert [path.exists() for path in kept] == [False, True, True]


def test_cleaning_leaves_what_a_live_run_uses_and_frees_the_rest():
    for key in ("judge", "unused"):
        cache.cached_folder("judges", key, Builder())
    checkpoints = [cache.stage_folder("checkpoints") / key for key in ("training", "abandoned")]
    download = cache.cache_root() / "downloads" / f"posts-{COMMIT}.tar.gz"
    for path in (*checkpoints, download):
        write_atomically(path, b"123")

    def build_while_cleaning(folder):
        Builder()(folder)
        free_cache(downloads=True)

    with cache.in_use():
        cache.cached_folder("judges", "judge", Builder())
        cache.cached_folder("model", "training", Builder())
        cache.cached_folder("public", "corpus", build_while_cleaning)
    assert [path.exists() for path in (*checkpoints, download)] == [True, False, True]
    assert [bool(cache.find_folder("judges", key)) for key in ("judge", "unused")] == [True, False]
    free_cache(downloads=True)
    assert not cache_sizes()


@pytest.mark.parametrize("library", ["OpenCC", "chardet", "openpyxl", "scikit-learn"])
def test_a_corpus_is_prepared_again_after_an_upgrade_of(library, monkeypatch):
    version, before = cache.package_version, dataset_key("a.csv", DataSettings(), "")
    assert version(library)
    monkeypatch.setattr(cache, "package_version", lambda n: "0" if n == library else version(n))
    assert dataset_key("a.csv", DataSettings(), "") != before


def test_a_killed_run_protects_nothing():
    cache.cached_folder("model", "k", Builder())
    write_atomically(cache.cache_root() / "in-use" / ("a" * 32), b"k\n")
    assert free_cache() > 0


@pytest.mark.parametrize(("hours", "is_judged", "builds"), [(1, 1, 1), (19, 1, 2), (19, 0, 1)])
def test_a_judged_fresh_run_carries_on_no_earlier_night(tmp_path, hours, is_judged, builds):
    build = Builder()
    with pytest.raises(KeyboardInterrupt), fresh_cache(tmp_path):
        cache.cached_folder("model", "k", build)
        raise KeyboardInterrupt
    for path in cache.cache_root().rglob("*"):
        os.utime(path, (path.stat().st_mtime - hours * 3600,) * 2)
    with fresh_cache(tmp_path, is_judged):
        cache.cached_folder("model", "k", build)
    assert build.calls == builds
