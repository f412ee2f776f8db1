"""The headline scores of past runs, one line for each in `past-runs.jsonl`."""

import hashlib
import json
from collections.abc import Collection
from contextlib import suppress
from pathlib import Path
from typing import Any

import pandas as pd

from xstyle.files import encode, write_atomically
from xstyle.metrics.rows import ALL
from xstyle.runs.differences import without_names
from xstyle.runs.folder import HISTORY
from xstyle.runs.run import Run
from xstyle.runs.tables import PERSONALISATION, TRANSFER

FORMAT = 1
_METRICS = (*TRANSFER, *PERSONALISATION)
_MOST_RUNS = 60  # to plot

Line = dict[str, Any]


def remember(run: Run, systems: Collection[str], seeds: Collection[int]) -> None:
    """Add this command's scores, unless it merely found those of the last one."""
    results, manifest = run.results(), run.manifest
    rows = results[(results["direction"] == ALL) & results["metric"].isin(_METRICS)]
    rows = rows[rows["system"].isin(systems) & rows["seed"].isin(seeds)]
    scores: dict[str, dict[str, float]] = {}
    for key, some in rows.groupby(["signature", "system"]):
        scores.setdefault(key[0], {})[key[1]] = round(float(some["value"].mean()), 5)
    lines = _read(run.path / HISTORY)
    is_repeat = lines and lines[-1]["scores"] == scores and not manifest["models"]["trained"]
    if scores and not is_repeat:
        line = {
            "format": FORMAT,
            "started": manifest["timings"]["started"],
            "identity": _identity(run),
            "source": manifest["code"]["source"],
            "seeds": list(seeds),
            "scores": scores,
        }
        text = "".join(json.dumps(each) + "\n" for each in (*lines, line))
        write_atomically(run.path / HISTORY, encode(text))


def past_scores(run: Run) -> pd.DataFrame:
    """Rows of started, system, metric and value, from this folder and its like beside it."""
    own = _read(run.path / HISTORY)
    lines: dict[str, Line] = {}
    if own:
        beside = run.path.resolve().parent.glob(f"*/{HISTORY}")
        for line in (*(line for path in sorted(beside) for line in _read(path)), *own):
            if line["identity"] == own[-1]["identity"] and line["started"] <= own[-1]["started"]:
                lines[line["started"]] = line
    results = run.results()
    metrics = dict(zip(results["signature"], results["metric"], strict=True))
    rows = [
        (started, system, metrics[signature], value)
        for started in sorted(lines)[-_MOST_RUNS:]
        for signature, values in lines[started]["scores"].items()
        if signature in metrics and metrics[signature] in _METRICS
        for system, value in values.items()
    ]
    rows.sort(key=lambda row: _METRICS.index(row[2]))
    return pd.DataFrame(rows, columns=["started", "system", "metric", "value"])


def _identity(run: Run) -> str:
    """Preset and overrides, but for those that name people. Signatures tell the data."""
    identity = run.manifest["identity"]
    overrides = without_names(identity["overrides"])
    text = json.dumps([identity["preset"], overrides, identity["start_from"]], sort_keys=True)
    return hashlib.sha256(text.encode()).hexdigest()[:16]


def _read(path: Path) -> list[Line]:
    """A damaged line costs one point of a plot, which is no reason to fail a run."""
    lines = []
    with suppress(OSError):
        for text in path.read_bytes().splitlines():
            with suppress(ValueError, KeyError, TypeError):
                line = json.loads(text)
                if line["format"] == FORMAT and {"started", "identity", "scores"} <= set(line):
                    lines.append(line)
    return lines
