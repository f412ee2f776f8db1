"""Real corpora by name, built on first use from pinned public sources."""

import importlib
import sys
from pathlib import Path

from xstyle.cache import cached_folder, stage_key
from xstyle.corpus.public.catalogue import CATALOGUE
from xstyle.corpus.public.downloads import read_source
from xstyle.errors import unknown_name

__all__ = ["PUBLIC_NAMES", "fetch_public", "public_credit"]

PUBLIC_NAMES = tuple(CATALOGUE)


def fetch_public(name: str) -> Path:
    """The folder that holds a public corpus. Only the first call downloads and builds it."""
    credit = public_credit(name)
    entry = CATALOGUE[name]
    module, function = f"{__name__}.{entry.builder}".rsplit(".", 1)

    def build(folder: Path) -> None:
        print(credit, file=sys.stderr)
        sources = [read_source(source) for source in entry.sources]
        print(f"Building {name}, once only.", file=sys.stderr)
        for file, data in getattr(importlib.import_module(module), function)(*sources).items():
            (folder / file).write_bytes(data)

    inputs = {"name": name, "checksums": [source.checksum for source in entry.sources]}
    return cached_folder("public", stage_key(inputs, [module], entry.packages), build)


def public_credit(name: str) -> str:
    """Whom to credit for a public corpus, and the terms of its use."""
    if name not in CATALOGUE:
        raise unknown_name("public corpus", name, PUBLIC_NAMES)
    return f"{name}. Credit: {CATALOGUE[name].credit} Terms: {CATALOGUE[name].terms}"
