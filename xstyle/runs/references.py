"""The scores of our runs on real corpora, which come with the package."""

from pathlib import Path

import pandas as pd

import xstyle
from xstyle.runs.run import open_run


def reference_folder(corpus: str) -> Path:
    """In an installed package, or else in the checkout."""
    package = Path(xstyle.__file__).parent
    installed = package / "reference" / corpus
    return installed if installed.is_dir() else package.parent / "runs" / "reference" / corpus


def reference_results(corpus: str) -> pd.DataFrame:
    return open_run(reference_folder(corpus)).results()
