"""A run's rewrites, laid out for people to review.

`browse` writes one offline page with every test post and each system's rewrite. `write_sheet` and
`read_sheets` carry out a blind human evaluation, as in MSSRNet's Figure 6.
"""

import base64
import hashlib
import json
import re
import unicodedata
from collections.abc import Iterable, Iterator, Mapping
from importlib.resources import files
from pathlib import Path
from typing import Any, NamedTuple

import pandas as pd
from markupsafe import Markup

from xstyle.corpus.planted import gloss
from xstyle.corpus.readers.documents import BrokenRecord, FileRules, documents_in
from xstyle.corpus.readers.records import Table
from xstyle.corpus.readers.tables import open_tables
from xstyle.corpus.rewrite import changes
from xstyle.errors import InputError, unknown_name
from xstyle.files import check_replaceable, encode, write_files
from xstyle.metrics.catalogue import Measure
from xstyle.metrics.intervals import (
    ASPECTS,
    bootstrap,
    cluster_sums,
    krippendorff_alpha,
    read_cases,
)
from xstyle.report.exports import EXPORT
from xstyle.report.page import render_page
from xstyle.report.sweeps import SWEEP
from xstyle.report.tables import chosen_systems, csv_bytes, ranked_systems
from xstyle.runs.folder import RunFolder
from xstyle.runs.plan import Names, parse_names
from xstyle.runs.provenance import origin
from xstyle.runs.run import Run, open_run
from xstyle.systems.table import CONTROLS, HUMAN
from xstyle.terminal import say

# A failed check, by the metric and the value of it that mean failure.
_FAILURES = {
    "unfaithful": ("faithful", 0),
    "wrong style": ("accuracy", 0),
    "stock phrase": ("stock", 1),
    "repeats words": ("repeating", 1),
    "unknown word": ("unknown", 1),
}
_REMARKS = ("content lost", "less well formed", "no style gained")  # of an output's `reason`
_TOP_RATING = 5  # the paper's scale runs from 0
_RATED_CONTROLS = ("copy", "resize", "retrieve")  # those that a sheet may include
_ITEM = "item"
_CODE_PREFIX = "r1"  # a version. Its letter keeps a spreadsheet from reading a code as a number
_RESAMPLES = 1000
Record = dict[str, Any]
Key = tuple[str, str, str]  # a case: its post's id and text, and the target style


def browse(
    run: Path | str,
    out: Path | str | None = None,
    *,
    only: Names | None = None,
    seed: int | None = None,
    posts: bool = False,
    force: bool = False,
) -> Path:
    """Write a page of a run's outputs, by default `RUN/export/outputs.html`.

    A run does not hold the authors' histories, so those of a private corpus need `posts`.
    Without `only`, the page has every system and the human references, and no other control.

    Its filters for unfaithful, content lost, less well formed and no style gained find only outputs
    that the pretrained judges scored, which `eval.read_cases` limits.
    """
    if Path(run, SWEEP).is_file():
        raise InputError(f"{run} is a sweep: give one of the runs in its points/ folder")
    folder = RunFolder(run)
    opened = Run(folder)
    if not folder.has_text:
        raise InputError(f"{run} holds scores alone: give a run that has its outputs/ folder")
    target = Path(out or folder.path / EXPORT / "outputs.html")
    check_replaceable(target, force=force)
    names = chosen_systems(only, ranked_systems(opened.results()))
    if only is None:
        names = [name for name in names if name not in CONTROLS or name == HUMAN] or names
    if seed is not None and seed not in opened.seeds:
        raise InputError(f"{run} has no seed {seed}: choose from {opened.seeds}")
    outputs = {name: found for name in names if (found := _outputs(opened, name, seed))}
    if not outputs:
        raise InputError(f"{run} has no outputs yet: run its command to the end first")
    histories, history_note = _histories(opened, posts)
    write_files(
        {target: encode(_browser_page(opened, outputs, histories, history_note))}, force=force
    )
    if history_note:
        say(f"Note: {history_note}")
    return target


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
    items = _rateable_items(opened, opened.systems if only is None else parse_names(only))
    cases = items.drop_duplicates(["id", "target_style"]).sample(frac=1, random_state=0)
    rank = cases.groupby("source_style").cumcount()  # as many posts of each style
    drawn = cases.iloc[rank.argsort(kind="stable")[:posts]][["id", "target_style"]]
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
    items = _rateable_items(opened, [*opened.systems, *_RATED_CONTROLS])
    paths = [sheets] if isinstance(sheets, str | Path) else sheets
    known = set(items[_ITEM])
    records: list[list[Any]] = []
    for path in dict.fromkeys(Path(path).resolve() for path in paths):
        with documents_in(path) as documents:
            for document in filter(FileRules().may_hold_posts, documents):
                for table in open_tables(document, (_ITEM, *ASPECTS), ""):
                    records += _ratings_in(table, known)
    given = pd.DataFrame(records, columns=["rater", _ITEM, *ASPECTS])
    given = given.astype(dict.fromkeys(ASPECTS, float)).dropna(subset=ASPECTS, how="all")
    if given.empty:
        raise InputError(
            f"the sheets hold no ratings: fill in {', '.join(ASPECTS)} from 0 to {_TOP_RATING}"
        )
    return Ratings(_means(items, given, {record[1] for record in records}), _agreement(given))


def _outputs(run: Run, system: str, seed: int | None) -> dict[Key, Record]:
    """One seed's records, with those scores of each case that only `cases/` holds."""
    seeds = {entry["seed"] for entry in run.manifest["experiments"] if entry["system"] == system}
    frame = run.outputs(system, seed if seed in seeds else None)
    records: list[Record] = frame.astype(object).where(frame.notna(), None).to_dict("records")  # type: ignore[assignment]
    for scores in read_cases(RunFolder(run.path).records("cases", system)) if records else ():
        is_theirs = (scores.seed, scores.split) == (records[0]["seed"], "test")
        is_check = any(scores.metric == metric for metric, _ in _FAILURES.values())
        if is_theirs and is_check and len(scores.ids) == len(records):
            for record, value in zip(records, scores.per_case().tolist(), strict=True):
                record[scores.metric] = value
    return {(r["id"], r["source"], r["target_style"]): r for r in records}


def _histories(run: Run, asked: bool) -> tuple[dict[Key, Record], str]:
    """Each case's earlier posts, or why the page has none."""
    if not run.manifest["data"]["has_authors"]:
        return {}, ""
    if not asked and origin(run.manifest) != "public":
        return {}, (
            "the histories are left out, as they are more posts of a corpus that may be private. "
            "--with-posts adds them"
        )
    try:
        cases = run.dataset.cases("test")
    except InputError as error:
        if asked:
            raise
        return {}, f"the histories are left out, as {error}"
    return {
        (case.example.id, case.example.text, case.target): {
            "voice": case.voice,
            "history": [post.text for post in reversed(case.history)],
        }
        for case in cases
    }, ""


def _browser_page(
    run: Run,
    outputs: Mapping[str, Mapping[Key, Record]],
    histories: Mapping[Key, Record],
    history_note: str,
) -> str:
    is_generated = run.manifest["data"]["generated"]
    first: dict[Key, Record] = {}
    for records in outputs.values():
        first |= {key: record for key, record in records.items() if key not in first}
    earlier: dict[str, int] = {}  # many cases share a post of their histories
    cases = []
    for key, record in first.items():
        known = histories.get(key, {})
        cases.append(
            {
                "author": record["user"],
                "direction": f"{record['source_style']} → {record['target_style']}",
                "source": record["source"],
                "gloss": gloss(record["source"]) if is_generated else None,
                "voice": known.get("voice"),
                "history": [earlier.setdefault(t, len(earlier)) for t in known.get("history", ())],
                "rewrites": [
                    _rewrite(own[key], is_generated) if key in own else None
                    for own in outputs.values()
                ],
            }
        )
    systems = [
        {"name": name, "seed": next(iter(own.values()))["seed"]} for name, own in outputs.items()
    ]
    script = files("xstyle.report").joinpath("browser.js").read_text(encoding="utf-8")
    return render_page(
        "browser.html.jinja",
        data=run.manifest["data"],
        preset=run.preset,
        history_note=history_note,
        content={"systems": systems, "posts": list(earlier), "cases": cases},
        script=Markup(script),
        script_digest=base64.b64encode(hashlib.sha256(script.encode()).digest()).decode(),
    )


def _rewrite(record: Record, is_generated: bool) -> Record:
    """A part is text that stayed, or a pair of what was removed and what was added."""
    source, output, reason = record["source"], record["output"], record.get("reason") or ""
    parts: list[str | list[str]] = []
    for old, new in changes(source, output, str.strip):
        is_same = [*map(str.strip, old)] == [*map(str.strip, new)]
        parts.append("".join(new) if is_same else ["".join(old), "".join(new)])
    checks = {name: record.get(metric) == bad for name, (metric, bad) in _FAILURES.items()}
    checks |= {name: bool(re.search(f"(^|; ){name}[;:]", reason)) for name in _REMARKS}
    checks |= {"unchanged": output.split() == source.split(), "empty": not output.strip()}
    return {
        "parts": parts,
        "failed": [name for name, has_failed in checks.items() if has_failed],
        "joint": record.get("joint"),
        "reason": reason,
        "gloss": gloss(output) if is_generated else None,
    }


def _rateable_items(run: Run, systems: list[str]) -> pd.DataFrame:
    """Every rewrite of the systems' first seeds, with a hashed code that hides its system."""
    for name in systems:
        if name not in (*run.systems, *_RATED_CONTROLS):
            raise unknown_name("system in this run", name, [*run.systems, *_RATED_CONTROLS])
    tables = [run.outputs(name).assign(system=name) for name in systems if name in run.stored]
    if not any(map(len, tables)):
        raise InputError(
            f"{run.path} holds no rewrites: give a whole run, or name some with --only"
        )
    items = pd.concat(tables, ignore_index=True)
    keys = map(json.dumps, items[["id", "target_style", "output"]].to_numpy().tolist())
    codes = [f"{_CODE_PREFIX}-{hashlib.sha256(key.encode()).hexdigest()[:10]}" for key in keys]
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
    if not 0 <= rating <= _TOP_RATING:
        raise InputError(f"{where} is {cell!r}: write a number from 0 to {_TOP_RATING}, or nothing")
    return rating


def _means(items: pd.DataFrame, given: pd.DataFrame, on_sheets: set[str]) -> pd.DataFrame:
    rated = items.merge(given.groupby(_ITEM, as_index=False)[list(ASPECTS)].mean())
    # A system that was not on the sheet shares rows only where another wrote the same, which is
    # a biased sample of its rewrites.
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
