"""The cache of finished stages, such as a prepared corpus, a trained model or its scores.

An entry is a folder, named by a key that hashes all that the stage depends on: its inputs, the
versions of its libraries, and the code of its modules with all that they import from xstyle.
Comments, docstrings and layout do not count. A module that imports `importlib.resources` also
depends on the data files beside it. Any entry may be deleted; a damaged one is built again.
"""

import ast
import hashlib
import json
import os
import shutil
import time
import uuid
from collections import Counter
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from functools import cache
from importlib import metadata
from pathlib import Path
from typing import Any

from filelock import FileLock, Timeout
from platformdirs import user_cache_path

from xstyle.files import file_digest, read_folder, write_json
from xstyle.terminal import waiting

FORMAT = 1
SCOPE_VARIABLE = "XSTYLE_CACHE_SCOPE"  # in the environment, so that workers and kernels inherit it
_USE_VARIABLE = "XSTYLE_CACHE_USE"  # the file that lists what this run uses; inherited likewise
_CHECKSUMS = ".checksums.json"
_PACKAGE = Path(__file__).parent
_DATA_SUFFIXES = (".txt", ".tsv", ".csv", ".json", ".toml", ".dic")
_FRESH, _DOWNLOADS = "fresh-", "downloads"
_DOWNLOAD = "*-" + "[0-9a-f]" * 40 + "*"  # a repository and its commit
_SAME_NIGHT_HOURS = 12
_DECLARED: dict[str, str] = {}  # the source of each module from outside xstyle


def cache_root() -> Path:
    """`XSTYLE_CACHE`, or else the user's cache folder."""
    chosen = os.environ.get("XSTYLE_CACHE")
    return Path(chosen).expanduser().absolute() if chosen else user_cache_path("xstyle", False)


def stage_folder(stage: str) -> Path:
    """Where a stage's entries lie. A scope, which `--fresh` makes, has its own entries."""
    return cache_root() / "stages" / os.environ.get(SCOPE_VARIABLE, "") / stage


def stage_key(
    inputs: Mapping[str, Any], modules: Sequence[str], packages: Sequence[str] = ()
) -> str:
    """Hash a stage's inputs, its modules with all they import from xstyle, and library versions."""
    sources = {name: _read_module(name)[0] for name in _reachable(modules)}
    versions = {name: package_version(name) for name in packages}
    text = json.dumps([FORMAT, inputs, sources, versions], sort_keys=True)
    return hashlib.sha256(text.encode()).hexdigest()[:24]


def code_digest(tree: ast.AST) -> str:
    """A checksum of code that ignores comments, docstrings, layout and Python's version.

    Models of users' own methods store it, so it must not change.
    """
    return hashlib.sha256(repr(_plain(tree)).encode()).hexdigest()


def declare_module(name: str, source: str) -> None:
    """Let keys cover a module from outside xstyle. Its name must change with its code."""
    _DECLARED[name] = source


@cache
def package_version(name: str) -> str | None:
    try:
        return metadata.version(name)
    except metadata.PackageNotFoundError:
        return None


def cached_folder(stage: str, key: str, build: Callable[[Path], None]) -> Path:
    """The folder that `build` fills. It is built once, and again only if found damaged."""
    with building(stage, key) as draft:
        if draft:
            build(draft)
    return stage_folder(stage) / key


@contextmanager
def building(stage: str, key: str) -> Iterator[Path | None]:
    """An empty folder that becomes the entry when the block ends, or None if the entry exists."""
    folder = stage_folder(stage) / key
    # A run looks under the lock, as `xstyle clean` may be deleting the entry just now.
    if not note_use(key) and is_intact(folder):
        yield None
        return
    with _locked(folder):
        if is_intact(folder):  # another process may have built it while this one waited
            yield None
            return
        draft = folder.with_name(f"{key}.part")
        shutil.rmtree(draft, ignore_errors=True)
        draft.mkdir()
        try:
            with waiting(f"Preparing {stage}, once"):
                yield draft
            write_json(draft / _CHECKSUMS, _checksums(draft))
            shutil.rmtree(folder, ignore_errors=True)
            draft.rename(folder)
        finally:
            shutil.rmtree(draft, ignore_errors=True)


def cached_files(stage: str, key: str, make: Callable[[], Mapping[str, bytes]]) -> dict[str, bytes]:
    """`cached_folder`, for a stage whose product fits in memory."""

    def build(folder: Path) -> None:
        for name, data in make().items():
            (folder / name).write_bytes(data)

    return read_folder(cached_folder(stage, key, build))


def find_folder(stage: str, key: str) -> Path | None:
    """An entry that is there and undamaged, without building it."""
    note_use(key)
    folder = stage_folder(stage) / key
    return folder if is_intact(folder) else None


def is_intact(folder: Path) -> bool:
    try:
        return bool(json.loads((folder / _CHECKSUMS).read_bytes()) == _checksums(folder))
    except (OSError, ValueError):
        return False


@contextmanager
def fresh_cache(run_folder: Path, is_judged: bool = False) -> Iterator[None]:
    """Work in an empty cache. It is kept only while the run is unfinished, so that it resumes.

    A run that `is_judged` resumes only recent work: last night's must not pass as tonight's.
    """
    digest = hashlib.sha256(os.fsencode(run_folder.resolve())).hexdigest()[:12]
    cutoff = time.time() - _SAME_NIGHT_HOURS * 3600 if is_judged else 0
    # A cluster's workers keep their part of it, so the next run must not get the same name.
    begun = (path.name for path in _scopes(_FRESH + digest) if _last_written(path) > cutoff)
    with cache_scope(next(begun, f"{_FRESH}{digest}-{uuid.uuid4().hex[:8]}")):
        yield
        shutil.rmtree(stage_folder(""), ignore_errors=True)


@contextmanager
def cache_scope(scope: str) -> Iterator[None]:
    """Enter the cache of a fresh run, and drop those of its folder's earlier ones."""
    if scope.startswith(_FRESH):
        for earlier in _scopes(scope.rpartition("-")[0]):
            if earlier.name != scope:
                shutil.rmtree(earlier, ignore_errors=True)
        note_use(scope)
    outer = os.environ.get(SCOPE_VARIABLE, "")
    os.environ[SCOPE_VARIABLE] = scope
    try:
        yield
    finally:
        os.environ[SCOPE_VARIABLE] = outer


@contextmanager
def in_use() -> Iterator[None]:
    """Keep `xstyle clean` from every entry that is asked for inside, by any child process too."""
    if os.environ.get(_USE_VARIABLE):
        yield
        return
    listing = cache_root() / "in-use" / uuid.uuid4().hex
    try:
        with _locked(listing):  # the lock ends with the process, however that ends
            listing.touch()
            os.environ[_USE_VARIABLE] = str(listing)
            yield
    finally:
        os.environ.pop(_USE_VARIABLE, None)
        _forget(listing)


def note_use(*keys: str) -> bool:
    """List keys as in use. Returns False outside `in_use`, where nothing is listed."""
    if listing := os.environ.get(_USE_VARIABLE):
        with suppress(FileNotFoundError), Path(listing).open("a", encoding="utf-8") as file:
            file.write("".join(f"{key}\n" for key in keys))
    return bool(listing)


def keys_in_use() -> set[str]:
    """What the live runs have listed."""
    live = []
    for listing in cache_root().glob(f"in-use/{'[0-9a-f]' * 32}"):
        if not is_locked(listing):  # its run was killed
            _forget(listing)
            continue
        with suppress(FileNotFoundError):
            live.append(listing.read_text(encoding="utf-8"))
    return set("".join(live).split())


def is_locked(entry: Path) -> bool:
    try:
        with _locked(entry, timeout=0):
            return False
    except Timeout:
        return True


def cache_sizes() -> Counter[str]:
    """The bytes that each stage holds, and those of the downloaded corpora."""
    sizes: Counter[str] = Counter()
    for stage, entry in _entries(downloads=True):
        sizes[stage] += _size(entry)
    return sizes


def free_cache(older_than_days: float = 0, downloads: bool = False) -> int:
    """Delete entries, sparing any that is being built or that a live run uses. Returns bytes."""
    freed, cutoff = 0, time.time() - older_than_days * 86400
    for stage, entry in _entries(downloads):
        lock = entry.with_name(f"{entry.name.removesuffix('.part')}.lock")
        with suppress(Timeout, FileNotFoundError), FileLock(lock, timeout=0):
            if entry.stat().st_mtime <= cutoff and not _is_used(stage, entry):
                freed += _size(entry)
                if entry.is_dir() and not entry.is_symlink():
                    shutil.rmtree(entry)
                else:
                    entry.unlink()
    return freed


def _reachable(modules: Sequence[str]) -> set[str]:
    found: set[str] = set()
    unread = list(modules)
    while unread:
        name = unread.pop()
        if name not in found:
            found.add(name)
            unread.extend(_read_module(name)[1])
    return found


@cache
def _read_module(module: str) -> tuple[str, tuple[str, ...]]:
    """The digest of a module's code and data files, and the xstyle modules that it imports."""
    if module in _DECLARED:
        imported = _imports(ast.parse(_DECLARED[module]), "")
        return module, tuple(name for name in imported if _source_path(name))
    path = _source_path(module)
    if path is None:
        raise ModuleNotFoundError(f"{module} is not a module of xstyle")
    tree = ast.parse(path.read_bytes())
    digest, parent = hashlib.sha256(code_digest(tree).encode()), module.rpartition(".")[0]
    names = {parent, *_imports(tree, module if path.name == "__init__.py" else parent)}
    if "importlib.resources" in names:
        for data in sorted(_data_files(path.parent)):
            digest.update(data.name.encode() + data.read_bytes().replace(b"\r\n", b"\n"))
    return digest.hexdigest(), tuple(name for name in names if _source_path(name))


def _source_path(module: str) -> Path | None:
    top, *parts = module.split(".")
    if top != "xstyle":
        return None
    base = _PACKAGE.joinpath(*parts)
    for path in (base / "__init__.py", base.with_suffix(".py")):
        # Comparing names keeps a class `Model` apart from `model.py` where paths ignore case.
        if path.is_file() and path.resolve().name == path.name:
            return path
    return None


def _imports(node: ast.AST, package: str) -> Iterator[str]:
    if isinstance(node, ast.Import):
        yield from (alias.name for alias in node.names)
    elif isinstance(node, ast.ImportFrom):
        anchor = package.rsplit(".", node.level - 1)[0] if node.level else None
        base = ".".join(filter(None, (anchor, node.module)))
        yield base
        yield from (f"{base}.{alias.name}" for alias in node.names)
    elif not (isinstance(node, ast.If) and ast.unparse(node.test).endswith("TYPE_CHECKING")):
        for child in ast.iter_child_nodes(node):
            if not isinstance(child, ast.expr):
                yield from _imports(child, package)


def _data_files(folder: Path) -> Iterator[Path]:
    """Word lists and other tables that a package keeps beside its code."""
    for path in folder.glob("[!._]*"):
        if path.is_dir() and not (path / "__init__.py").exists():
            yield from _data_files(path)
        elif path.suffix in _DATA_SUFFIXES:
            yield path


def _plain(node: object) -> object:
    """A syntax tree without docstrings, or the empty fields that each version of Python adds."""
    if isinstance(node, list):
        return [_plain(each) for each in node if not _is_docstring(each)]
    if not isinstance(node, ast.AST):
        return ascii(node)
    if isinstance(node, ast.Constant):
        return ascii(node.value)
    fields = sorted(ast.iter_fields(node))
    plain = ((name, _plain(value)) for name, value in fields if value is not None)
    return [type(node).__name__, *(field for field in plain if field[1] != [])]


def _is_docstring(node: object) -> bool:
    return isinstance(node, ast.Expr) and isinstance(node.value, ast.Constant)


def _forget(listing: Path) -> None:
    for path in (listing, listing.with_suffix(".lock")):
        with suppress(OSError):
            path.unlink()


@contextmanager
def _locked(folder: Path, timeout: float = -1) -> Iterator[None]:
    folder.parent.mkdir(parents=True, exist_ok=True)
    with FileLock(folder.with_name(f"{folder.name}.lock"), timeout=timeout):
        yield


def _checksums(folder: Path) -> dict[str, str]:
    paths = (path for path in folder.rglob("[!.]*") if path.is_file())
    return {path.relative_to(folder).as_posix(): file_digest(path) for path in sorted(paths)}


def _is_used(stage: str, entry: Path) -> bool:
    if stage == _DOWNLOADS:  # they are read only while a corpus is built
        drafts = cache_root().glob("stages/**/public/*.part")
        return any(is_locked(draft.with_suffix("")) for draft in drafts)
    return bool(keys_in_use() & {*entry.name.split("."), entry.parents[1].name})


def _scopes(prefix: str) -> list[Path]:
    return sorted(cache_root().glob(f"stages/{prefix}-*"))


def _last_written(scope: Path) -> float:
    return max(path.stat().st_mtime for path in (scope, *scope.iterdir()))


def _entries(downloads: bool) -> list[tuple[str, Path]]:
    """Only xstyle's own folders, as `XSTYLE_CACHE` may name one that holds other things too."""
    root = cache_root()
    stages = [*root.glob("stages/*"), *root.glob(f"stages/{_FRESH}*/*")]
    stages += [root / _DOWNLOADS] if downloads else []
    return [
        (stage.name, entry)
        for stage in stages
        if not stage.name.startswith(_FRESH)
        for entry in stage.glob(_DOWNLOAD if stage.name == _DOWNLOADS else "*")
        if entry.suffix != ".lock"
    ]


def _size(entry: Path) -> int:
    size = 0
    with suppress(FileNotFoundError):  # a live run renames its drafts
        size = sum(path.stat().st_size for path in (entry, *entry.rglob("*")) if path.is_file())
    return size
