"""A packed run's `kit/`: its prepared posts, and its judges ready trained."""

import json
from pathlib import Path

from xstyle.corpus.dataset import Dataset
from xstyle.errors import InputError
from xstyle.metrics.evaluator import Evaluator
from xstyle.runs.provenance import source_digest

FORMAT = 1
KIT = "kit"
_HEADER = "kit.json"


def kit_files(dataset: Dataset, evaluator: Evaluator) -> dict[str, bytes]:
    files = {_HEADER: json.dumps({"format": FORMAT, "source": source_digest()}).encode()}
    files |= {f"data/{name}": data for name, data in dataset.to_files().items()}
    if len(dataset.styles) > 1:
        evaluator.prepare()
    for name, folder in evaluator.judges.folders.items():
        files |= {f"judges/{name}/{path.name}": path.read_bytes() for path in folder.iterdir()}
    return {f"{KIT}/{name}": data for name, data in sorted(files.items())}


def kit_dataset(run: Path) -> Dataset | None:
    if _header(run) is None:
        return None
    try:
        return Dataset.load(run / KIT / "data")
    except (OSError, ValueError, KeyError, TypeError):
        raise _damaged(run) from None


def kit_judges(run: Path) -> Path | None:
    """Only for the xstyle that packed them. Any other trains its own, from the posts."""
    header = _header(run)
    return run / KIT / "judges" if header and header.get("source") == source_digest() else None


def _header(run: Path) -> dict[str, object] | None:
    path = run / KIT / _HEADER
    if not path.is_file():
        return None
    try:
        header = dict(json.loads(path.read_bytes()))
    except (ValueError, TypeError):
        raise _damaged(run) from None
    if header.get("format") != FORMAT:
        raise InputError(f"{path} has format {header.get('format')!r}: upgrade xstyle")
    return header


def _damaged(run: Path) -> InputError:
    return InputError(f"{run / KIT} is damaged: unpack the run again")
