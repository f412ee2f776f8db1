"""Score the published Yelp outputs, for the figures that come with the package.

Run `python benchmarks/published.py YELP RATINGS`. YELP is the folder of split files, with the
systems' files in `outputs/`, and RATINGS is the table of human ratings.
"""

import json
import sys
from pathlib import Path

import pandas as pd

from xstyle.files import write_atomically
from xstyle.metrics.evaluator import Evaluator
from xstyle.metrics.studies import FORMAT, compute_reference
from xstyle.presets import resolve_settings
from xstyle.runs.plan import load_dataset

TABLE = Path(__file__).resolve().parents[1] / "xstyle" / "metrics" / "published_yelp.json"


def lines(table: pd.DataFrame) -> str:
    """One record a line, so that a change shows in a diff."""
    return ",\n".join(map(json.dumps, table.round(4).to_dict("records")))


def main(yelp: Path, ratings: Path) -> None:
    settings = resolve_settings("laptop", kind="sentences")
    evaluator = Evaluator(load_dataset(yelp, settings.data), settings.eval)
    reference = compute_reference(evaluator, yelp / "outputs", ratings)
    tables = (f'"{name}": [\n{lines(table)}\n]' for name, table in reference._asdict().items())
    write_atomically(TABLE, f'{{"format": {FORMAT}, {", ".join(tables)}}}\n'.encode())


if __name__ == "__main__":
    if len(sys.argv) != 3:
        sys.exit(__doc__)
    main(*map(Path, sys.argv[1:]))
