"""Where a run's results came from: the code, the libraries, the machine and the corpus.

A manifest records all four, and never names a path, host or account of this machine. A private
corpus's name and styles can still identify a person, so `anonymous` removes them from a copy that
is to be shared.

The fields of `manifest.json`, whose `format` is 1:

- `status`: running, complete, stopped, failed, or partial if only notebooks have filled the run.
- `identity`: the corpus's checksum, the preset, the overrides, and a `--from` model's checksum.
- `data`: the corpus's name, kind, origin, styles, sizes and checksum, and its leaked test posts.
- `settings`, `seeds`, and the systems that were `skipped` for lack of authors.
- `code`, `modules`, `packages` and `machine`: versions, and each source file's checksum.
- `timings` and `models`: the last command's length, and how many models it trained and reused.
- `experiments`: each one's cache key, checksums, notices and final losses, and whether it is
  `stale` or `damaged`. An added row says what it was `added` from: a file, function or system.
- `notebooks`: each executed notebook's key and seconds.
- `results_only`: in a reference whose training set cannot be built, the reason.
"""

import hashlib
import os
import platform
from collections.abc import Iterator
from copy import deepcopy
from datetime import UTC, datetime
from functools import cache
from pathlib import Path
from typing import Any, Literal

import psutil
from threadpoolctl import threadpool_limits

import xstyle
from xstyle.cache import package_version
from xstyle.corpus.dataset import Dataset
from xstyle.corpus.planted import PLANTED
from xstyle.corpus.public import PUBLIC_NAMES
from xstyle.corpus.readers.cells import as_text
from xstyle.corpus.readers.documents import documents_in
from xstyle.corpus.sources import Sources, source_fingerprint
from xstyle.text.platforms import find_platform

Origin = Literal["public", "restricted", "private"]
Manifest = dict[str, Any]
Records = list[dict[str, Any]]

NAMING_SETTINGS = ("data.user", "data.accounts", "data.columns")  # whose values can name a person
RESTRICTED = ("weibo-douban",)  # built in, but its terms forbid passing the texts on
PRIVATE_NAME, _WITHHELD = "private corpus", "withheld"
_BUILT_IN = (*PLANTED, *PUBLIC_NAMES)
_USUAL_STYLES = ("0", "1", "neg", "pos", "negative", "positive", "formal", "informal")
_PACKAGES = (
    "torch",
    "numpy",
    "scipy",
    "pandas",
    "scikit-learn",
    "sacrebleu",
    "kenlm",
    "fasttext",
    "fasttext-community",
    "jieba",
    "regex",
    "safetensors",
    "papermill",
)


def provenance() -> dict[str, Any]:
    """The manifest's `code`, `modules`, `packages` and `machine`."""
    versions = {name: package_version(name) for name in _PACKAGES}
    return {
        "code": {"version": xstyle.__version__, "source": source_digest()},
        "modules": {name: hashlib.sha256(text).hexdigest()[:8] for name, text in _sources()},
        "packages": {name: version for name, version in versions.items() if version},
        "machine": {
            "system": platform.system(),
            "architecture": platform.machine(),
            "python": platform.python_version(),
            "cores": psutil.cpu_count(),
            "memory_gigabytes": round(psutil.virtual_memory().total / 2**30),
        },
    }


@cache
def machine_digest() -> str:
    """Equal for two machines whose arithmetic is the same, to the last bit.

    Libraries choose their routines by the processor and by environment variables, so the results
    of a few sums are part of it.

    To get the numbers of xstyle's own references on a newer x86 processor, take an empty cache and
    set `ATEN_CPU_CAPABILITY=avx2`, `ONEDNN_MAX_CPU_ISA=AVX2`, `OPENBLAS_CORETYPE=Haswell` and
    `NPY_DISABLE_CPU_FEATURES="X86_V4 AVX512_ICL AVX512_SPR"`.
    """
    import numpy as np
    import torch

    x = np.random.default_rng(0).standard_normal((200, 333), dtype=np.float32)
    t = torch.from_numpy(x)
    with threadpool_limits(1):
        tensors = t @ t.T, t.T @ t, t.softmax(1), t.sum(1), torch.nn.functional.gelu(t)
        arrays = x @ x.T, np.exp(x), *(tensor.numpy() for tensor in tensors)
    processor: dict[str, Any] = getattr(torch.cpu, "get_capabilities", dict)()  # not in PyTorch 2.6
    features = sorted(processor.items())
    names = [platform.system(), platform.machine(), platform.python_version(), features]
    whole = b"".join(array.tobytes() for array in arrays) + repr(names).encode()
    return hashlib.sha256(whole).hexdigest()[:16]


def installation_digest() -> str:
    """Changes with xstyle's code, and with any package that could move a result."""
    versions = "".join(f"{name} {package_version(name)}" for name in _PACKAGES)
    return hashlib.sha256((source_digest() + versions).encode()).hexdigest()[:16]


@cache
def source_digest() -> str:
    """A checksum of all xstyle's modules: the same in a checkout and in an installed copy."""
    whole = b"".join(name.encode() + text for name, text in _sources())
    return hashlib.sha256(whole).hexdigest()[:16]


def now() -> str:
    return datetime.now(UTC).isoformat(timespec="seconds")


def describe_origin(corpus: Sources, dataset: Dataset) -> dict[str, Any]:
    """For the manifest's `data`. A corpus is built in only if it was asked for by its name."""
    sources = list(corpus) if isinstance(corpus, list | tuple) else [corpus]
    own = [source for source in sources if not (isinstance(source, str) and source in _BUILT_IN)]
    if not own:
        found = "restricted" if set(sources) & set(RESTRICTED) else "public"
        return {"origin": found, "naming_styles": []}
    files = "/".join(name for source in own for name in _file_names(source)).casefold()
    authors = {str(post.user).casefold() for post in dataset.train}
    styles = filter(_may_name, dataset.styles)
    naming = [style for style in styles if style.casefold() in files or style.casefold() in authors]
    return {"origin": "private", "naming_styles": naming}


def origin(manifest: Manifest) -> Origin:
    """Whether a run's posts may be passed on. When in doubt, they are private.

    An adapted model may have memorised the posts that it first learnt from, which are unknown.
    """
    data, identity = manifest["data"], manifest["identity"]
    if identity["start_from"] or any(map(identity["overrides"].get, NAMING_SETTINGS)):
        return "private"
    if data["name"] in PLANTED and identity["corpus"] == source_fingerprint(data["name"]):
        return "public"
    found: Origin = data.get("origin", "private")
    return found


def without_accounts(manifest: Manifest) -> Manifest:
    """Blank the reading options that can name a person, and the paths of local models."""
    manifest = deepcopy(manifest)
    for settings in (manifest["settings"], manifest["identity"]["overrides"]):
        for name, value in settings.items():
            is_path = isinstance(value, str) and (value.startswith("~") or Path(value).anchor)
            if is_path or (value and name in NAMING_SETTINGS):
                settings[name] = _WITHHELD
    return manifest


def anonymous(manifest: Manifest) -> Manifest:
    """The manifest without any name from a private corpus.

    The corpus becomes `private corpus`, and a style that is named after a file or an author becomes
    `style-N`. Notices that hold one of those names, or a quotation, are dropped.
    """
    is_private, manifest = origin(manifest) == "private", without_accounts(manifest)
    if not is_private:
        return manifest
    data = manifest["data"]
    naming = data.get("naming_styles", [*filter(_may_name, data["styles"])])
    styles = {s: f"style-{n}" for n, s in enumerate(data["styles"], 1) if s in naming}
    revealing = [data["name"], *styles, '"', "“"]  # a notice may quote a post
    for entry in manifest["experiments"]:
        entry["notices"] = [n for n in entry["notices"] if not any(t in n for t in revealing)]
    for settings in (manifest["settings"], manifest["identity"]["overrides"]):
        if styles and settings.get("data.platform"):
            settings["data.platform"] = _WITHHELD
        if settings.get("prompted.prompt"):  # it may quote posts
            settings["prompted.prompt"] = _WITHHELD
    data["styles"] = [styles.get(style, style) for style in data["styles"]]
    data.update(name=PRIVATE_NAME, origin="private", naming_styles=[])
    return manifest


def renamed(rows: Records, old: Manifest, new: Manifest) -> Records:
    """The rows of `old`, with their directions named as in `new`, which is of the same data."""
    pairs = list(zip(old["data"]["styles"], new["data"]["styles"], strict=True))
    names = {f"{a}>{b}": f"{c}>{d}" for a, c in pairs for b, d in pairs}
    return [row | {"direction": names.get(row["direction"], row["direction"])} for row in rows]


@cache
def _sources() -> list[tuple[str, bytes]]:
    package = Path(xstyle.__file__).parent
    names = sorted(path.relative_to(package).as_posix() for path in package.rglob("*.py"))
    return [(name, (package / name).read_bytes().replace(b"\r\n", b"\n")) for name in names]


def _may_name(style: str) -> bool:
    """Whether a style's name could be a person's."""
    return not find_platform(style) and style.casefold() not in _USUAL_STYLES


def _file_names(source: Any) -> Iterator[str]:
    if isinstance(source, str | os.PathLike) and (path := Path(source).expanduser()).exists():
        yield path.name
        with documents_in(path) as documents:
            yield from (as_text(str(document.path)) for document in documents)
