"""A judge on disk: a JSON header and plain arrays, so that loading runs no code."""

import json
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

FORMAT = 1
Arrays = Mapping[str, NDArray[Any]]


def save_judge(folder: Path, header: Mapping[str, Any], arrays: Arrays) -> None:
    document = {"format": FORMAT, "header": header, "arrays": list(arrays)}
    (folder / "judge.json").write_text(json.dumps(document), encoding="utf-8")
    for name, array in arrays.items():
        np.save(folder / f"{name}.npy", array, allow_pickle=False)


def load_judge(folder: Path) -> tuple[dict[str, Any], Arrays]:
    """The arrays are mapped, not read: scoring touches little of a language model."""
    document = json.loads((folder / "judge.json").read_text(encoding="utf-8"))
    arrays = {
        name: np.asarray(np.load(folder / f"{name}.npy", mmap_mode="r", allow_pickle=False))
        for name in document["arrays"]
    }
    return document["header"], arrays
