"""Human evaluation (MSSRNet, Figure 6): a blind sheet to fill in, and what the filled ones say."""

import hashlib
import json
import unicodedata
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any, NamedTuple

import pandas as pd

from xstyle.corpus.readers.documents import BrokenRecord, documents_in
from xstyle.corpus.readers.records import Table
from xstyle.corpus.readers.tables import open_tables
from xstyle.errors import InputError, unknown_name
from xstyle.files import write_files
from xstyle.metrics.intervals import ASPECTS, Measure, bootstrap, cluster_sums, krippendorff_alpha
from xstyle.report.tables import csv_bytes
from xstyle.runs.folder import RunFolder
from xstyle.runs.plan import Names, parse_names
from xstyle.runs.run import Run, open_run

BEST = 5  # the paper's scale runs from 0
CONTROLS = ("copy", "resize", "retrieve")  # those that are worth a rater's time
_ITEM = "item"
_FORMAT = "r1"  # opens every item's code; as letters, it also keeps a spreadsheet from rounding it
_RESAMPLES = 1000


class Ratings(NamedTuple):
    """`means` has system, metric, value, low, high and n. `agreement` has a row per aspect."""

    means: pd.DataFrame
    agreement: pd.DataFrame


def write_sheet(
    run: Path | str,
    out: Path | str,
    *,
    only: Names | None = None,
    posts: int = 20,
    force: bool = False,
) -> Path:
    """A shuffled CSV of rewrites, which names no system. Equal rewrites share a row."""
    out, opened = Path(out), open_run(run)
    if posts < 1:
        raise InputError(f"--posts {posts}: choose 1 or more")
    if out.suffix.lower() != ".csv":
        raise InputError(f"{out} would be a CSV file: give --out a name that ends in .csv")
    if only is None:
        RunFolder(run).verify(kinds=["outputs"])
    items = _items(opened, opened.systems if only is None else parse_names(only))
    cases = items.drop_duplicates(["id", "target_style"]).sample(frac=1, random_state=0)
    turns = cases.groupby("source_style").cumcount()  # as many posts of each style
    drawn = cases.iloc[turns.argsort(kind="stable")[:posts]][["id", "target_style"]]
    sheet = items.merge(drawn).drop_duplicates(_ITEM).sort_values(_ITEM)  # codes are hashes
    sheet = sheet[[_ITEM, "source", "target_style", "output"]].assign(**dict.fromkeys(ASPECTS, ""))
    # Even a blank sheet stays, as someone may have it open and unsaved.
    if out.is_file() and not force and out.read_bytes() != csv_bytes(sheet):
        raise InputError(f"{out} exists, and may hold ratings: give --out a new name, or --force")
    write_files({out: csv_bytes(sheet)}, force=force)
    return out


def read_sheets(run: Path | str, sheets: Path | str | Iterable[Path | str]) -> Ratings:
    """Means with intervals over posts, and agreement. Each file, or tab, is one rater's."""
    opened = open_run(run)
    RunFolder(run).verify(kinds=["outputs"])
    items = _items(opened, [*opened.systems, *CONTROLS])
    paths = [sheets] if isinstance(sheets, str | Path) else sheets
    known = set(items[_ITEM])
    records: list[list[Any]] = []
    for path in dict.fromkeys(Path(path).resolve() for path in paths):
        with documents_in(path) as documents:
            for document in filter(lambda document: document.is_readable, documents):
                for table in open_tables(document, (_ITEM, *ASPECTS), ""):
                    records += _ratings_in(table, known)
    given = pd.DataFrame(records, columns=["rater", _ITEM, *ASPECTS])
    given = given.astype(dict.fromkeys(ASPECTS, float)).dropna(subset=ASPECTS, how="all")
    if given.empty:
        raise InputError(
            f"the sheets hold no ratings: fill in {', '.join(ASPECTS)} from 0 to {BEST}"
        )
    return Ratings(_means(items, given, {record[1] for record in records}), _agreement(given))


def _items(run: Run, systems: list[str]) -> pd.DataFrame:
    """Every rewrite of the systems' first seeds, under a code that only the run can undo."""
    for name in systems:
        if name not in (*run.systems, *CONTROLS):
            raise unknown_name("system in this run", name, [*run.systems, *CONTROLS])
    tables = [run.outputs(name).assign(system=name) for name in systems if name in run.stored]
    if not any(map(len, tables)):
        raise InputError(
            f"{run.path} holds no rewrites: give a whole run, or name some with --only"
        )
    items = pd.concat(tables, ignore_index=True)
    keys = map(json.dumps, items[["id", "target_style", "output"]].to_numpy().tolist())
    codes = [f"{_FORMAT}-{hashlib.sha256(key.encode()).hexdigest()[:10]}" for key in keys]
    return items.assign(**{_ITEM: codes})


def _ratings_in(table: Table, known: set[str]) -> Iterator[list[Any]]:
    for column in (_ITEM, *ASPECTS):
        if column not in table.keys:
            raise InputError(f"{table.label} has no `{column}` column: keep the sheet's header")
    seen = set()
    for number, row in table.rows:
        where = table.place(number)
        if isinstance(row, BrokenRecord):
            raise InputError(f"{where}: {row}; {row.cure}")
        item = str(row.get(_ITEM) or "").strip().lower()
        if item not in known:
            raise InputError(
                f"{where}: item {item!r} is not of this run: remove the row, or give the run "
                "that the sheet was written from, as it was then"
            )
        if item in seen:
            raise InputError(f"{where}: item {item} is there twice: give each rater's own file")
        seen.add(item)
        yield [table.label, item, *(_rating(row.get(name), f"{where}: {name}") for name in ASPECTS)]


def _rating(cell: Any, where: str) -> float | None:
    if cell is None or not str(cell).strip():
        return None
    try:
        rating = float(unicodedata.normalize("NFKC", str(cell)).replace(",", "."))
    except ValueError:
        rating = -1
    if not 0 <= rating <= BEST:
        raise InputError(f"{where} is {cell!r}: write a number from 0 to {BEST}, or nothing")
    return rating


def _means(items: pd.DataFrame, given: pd.DataFrame, on_sheets: set[str]) -> pd.DataFrame:
    rated = items.merge(given.groupby(_ITEM, as_index=False)[list(ASPECTS)].mean())
    # A system that was not on the sheet shares rows only where it wrote what another did, which
    # is no fair sample of its rewrites.
    listed = items[items[_ITEM].isin(on_sheets)]["system"].value_counts()
    rated = rated[rated["system"].map(listed) == listed.max()]
    rows = []
    for system, own in rated.groupby("system", sort=False):
        for aspect in ASPECTS:
            if len(some := own.dropna(subset=aspect)):
                measure = Measure.mean(some[aspect], aspect)
                sums = cluster_sums(measure.statistics, list(some["id"]))
                rows.append(
                    (system, aspect, *(bootstrap(measure, sums, _RESAMPLES) or ()), len(some))
                )
    return pd.DataFrame(rows, columns=["system", "metric", "value", "low", "high", "n"])


def _agreement(given: pd.DataFrame) -> pd.DataFrame:
    rows = [
        {
            "aspect": aspect,
            "raters": given.dropna(subset=aspect)["rater"].nunique(),
            "ratings": given[aspect].count(),
            "alpha": krippendorff_alpha(given[aspect], given[_ITEM]),
        }
        for aspect in ASPECTS
    ]
    return pd.DataFrame(rows).astype({"alpha": float})
