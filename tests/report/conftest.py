"""Runs and samples whose scores are made up, so that the right answer is known."""

import json
import zlib
from itertools import count

import numpy as np
import pytest

import xstyle
from xstyle.metrics.catalogue import Measure, Row, results_document
from xstyle.metrics.intervals import CaseScores
from xstyle.report.significance import Column, Sample
from xstyle.report.tables import reference_folder

WOBBLE = np.array([-2, -1, 0, 1, 2]) * 0.001
PLANTED = reference_folder("planted")


@pytest.fixture
def make(tmp_path):
    """A run from each system's score on each metric, seed by seed."""
    numbers = count()

    def write(scores, by_case=0.0, weights=None, stale=(), paired=True, **data):
        rows = []
        for system, metrics in scores.items():
            noise = np.random.default_rng(zlib.crc32(system.encode())).normal(size=20)
            for metric, values in metrics.items():
                for seed, value in enumerate(map(float, values)):
                    without = tuple(value + by_case * (noise - noise.mean()) / 19) * paired
                    scored = metric, value, value, value, 20, metric, without
                    rows.append(Row(system, seed, "test", "all", *scored))
        manifest = json.loads((PLANTED / "manifest.json").read_bytes())
        manifest["seeds"] = sorted({row.seed for row in rows})
        manifest["data"].update(data)
        manifest["experiments"] = [
            {"system": system, "seed": seed, "stale": system in stale, "records": {}}
            | {"notices": [], "checksums": {"weights.safetensors": (weights or {}).get(system)}}
            for system, seed in dict.fromkeys(row[:2] for row in rows)
        ]
        folder = tmp_path / str(next(numbers))
        folder.mkdir()
        (folder / "manifest.json").write_text(json.dumps(manifest))
        (folder / "results.json").write_text(json.dumps(results_document(rows)))
        return xstyle.open_run(folder)

    return write


def pair(lead, metric="accuracy"):
    return {"persona": {metric: 0.6 + lead}, "persona-s": {metric: np.full(len(lead), 0.6)}}


MEANING, STOCK = Column("meaning", "all"), Column("stock", "all")


def sample(values, column=MEANING, with_cases=True):
    """`values` has a line for each seed, and each case is by another author."""
    rows, cases = [], []
    for seed, own in enumerate(np.atleast_2d(values)):
        place, mean = ("s", seed, "test"), own.mean()
        signature, ids = f"{column.metric}|rev:1|judge:a_b", np.arange(len(own))
        numbers = mean, mean - 0.01, mean + 0.02, len(own)
        rows.append(Row(*place, column.direction, column.metric, *numbers, signature))
        described = ids.astype(str), ids, ids.astype(str), Measure.mean(own, "")
        cases.append(CaseScores(*place, column.metric, signature, *described))
    return Sample(rows, cases * with_cases)
