"""What a manifest says of the code, packages and machine. It names no path, host or account."""

import hashlib
import platform
from datetime import UTC, datetime
from functools import cache
from pathlib import Path
from typing import Any

import psutil

import xstyle
from xstyle.cache import package_version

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
    """
    import numpy as np
    import torch
    from threadpoolctl import threadpool_limits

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


def now() -> str:
    return datetime.now(UTC).isoformat(timespec="seconds")


def installation_digest() -> str:
    """Changes with xstyle's code, and with any package that could move a result."""
    versions = "".join(f"{name} {package_version(name)}" for name in _PACKAGES)
    return hashlib.sha256((source_digest() + versions).encode()).hexdigest()[:16]


@cache
def source_digest() -> str:
    """A checksum of all xstyle's modules: the same in a checkout and in an installed copy."""
    whole = b"".join(name.encode() + text for name, text in _sources())
    return hashlib.sha256(whole).hexdigest()[:16]


@cache
def _sources() -> list[tuple[str, bytes]]:
    package = Path(xstyle.__file__).parent
    names = sorted(path.relative_to(package).as_posix() for path in package.rglob("*.py"))
    return [(name, (package / name).read_bytes().replace(b"\r\n", b"\n")) for name in names]
