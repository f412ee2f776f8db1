"""Measure how scores vary across seeds, for the verdict's tolerances.

Run `python benchmarks/variation.py RUN...` on runs or references made with `--seeds 3` or more.
Their systems replace their own entries in xstyle/runs/variation.json, and the others stay.
"""

import json
import sys
from collections import defaultdict
from pathlib import Path

from xstyle.files import write_json
from xstyle.runs.comparison import read_reference
from xstyle.runs.variation import Spread, measure_spreads

TABLE = Path(__file__).resolve().parents[1] / "xstyle" / "runs" / "variation.json"


def main(paths: list[str]) -> None:
    rows = defaultdict(dict)
    for run in map(read_reference, paths):
        name, identity = run.manifest["data"]["name"], run.manifest["identity"]
        if identity["overrides"]:
            sys.exit(f"a run on {name} was made with --set: the table is for the presets")
        rows[name, identity["preset"]].update({row[:5]: row for row in run.rows})
    table = {spread[:3]: spread for spread in (Spread(**e) for e in json.loads(TABLE.read_bytes()))}
    for (name, preset), found in rows.items():
        for spread in measure_spreads(found.values(), name, preset):
            table[spread[:3]] = spread
            print(f"{spread.system} on {name} at {preset}: {spread.seeds} seeds")
    write_json(TABLE, [table[key]._asdict() for key in sorted(table)])


if __name__ == "__main__":
    main(sys.argv[1:] or sys.exit(__doc__))
