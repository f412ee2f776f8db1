"""The scores of our runs on real corpora, which come with the package."""

import json
from pathlib import Path

import pandas as pd

import xstyle
from xstyle.runs.run import open_run

STUDIES, STUDIES_FORMAT = "studies.json", 1


def reference_folder(corpus: str) -> Path:
    """In an installed package, or else in the checkout."""
    package = Path(xstyle.__file__).parent
    installed = package / "reference" / corpus
    return installed if installed.is_dir() else package.parent / "runs" / "reference" / corpus


def reference_results(corpus: str) -> pd.DataFrame:
    return open_run(reference_folder(corpus)).results()


def reference_table(corpus: str, name: str) -> pd.DataFrame:
    """A table that `benchmarks/studies.py` wrote, indexed by its first column."""
    document = json.loads((reference_folder(corpus) / STUDIES).read_bytes())
    table = pd.DataFrame(document["tables"][name])
    return table.set_index(table.columns[0])
