"""What a class hands in, the open project, and the leaderboard. No student's code runs here.

The project's test posts are a planted corpus with a secret seed. Students have the generator, so a
known seed would give them every right answer, and one of 32 bits could be found by trying them all.
"""

import io
import json
import secrets
import tempfile
import zipfile
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial
from itertools import combinations
from pathlib import Path, PurePosixPath
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from xstyle.errors import InputError, unknown_name
from xstyle.files import encode, write_json
from xstyle.metrics.catalogue import METRICS, NEED_A_MODEL, Floats, Measure, Measures
from xstyle.metrics.evaluator import Evaluator
from xstyle.metrics.intervals import bootstrap, cluster_sums, clusters_of, paired_difference
from xstyle.metrics.submissions import Submission, read_submissions, template
from xstyle.presets import resolve_settings
from xstyle.report.page import render_page
from xstyle.report.significance import LEVEL
from xstyle.report.tables import csv_bytes
from xstyle.runs.folder import json_lines
from xstyle.runs.plan import load_dataset
from xstyle.runs.scoring import misalignments
from xstyle.systems.controls import control_outputs

PROJECT = "project"  # the name of its score
POSTS = "project-posts.jsonl"
# The project's marks rise evenly between two scores. Each platform's commonest words, which need
# no history, score under the first. The solution in assignments/ scores over the second.
POINTS, NO_MARKS, FULL_MARKS = 20, 0.35, 0.75
_CORPUS = "planted-en"
_FACTORS = ("habit_recovery", "meaning", "grammar", "faithful")
_SHOWN = ("joint", *_FACTORS, "stock", "unchanged")
_CONTROLS = ("copy", "stock-phrase")
_LARGEST = 100_000_000  # bytes of one file, once unpacked
_RANKED = tuple(
    name for name in METRICS if name not in NEED_A_MODEL and METRICS[name].better != "neither"
)

Files = dict[str, bytes]


class Entry(NamedTuple):
    """One student's outputs as scored, or in `notes` why they could not be."""

    name: str
    measures: Measures
    notes: str = ""
    is_control: bool = False


@dataclass(frozen=True)
class Leaderboard:
    """`table` has a row for each student and control: the best first, the unscored last."""

    table: pd.DataFrame
    metric: str
    evaluator: Evaluator

    def csv(self) -> bytes:
        names = self.table["cannot be told from"].map("; ".join)
        return csv_bytes(self.table.assign(**{"cannot be told from": names}).round(4))

    def page(self) -> bytes:
        is_scored = self.table[self.metric].notna()
        shown = [name for name in _SHOWN if name in self.table and name != self.metric]
        summaries = {name: metric.summary for name, metric in METRICS.items()}
        summaries[PROJECT] = f"{' × '.join(_FACTORS)}, post by post"
        page = render_page(
            "leaderboard.html.jinja",
            __package__,
            metric=self.metric,
            shown=shown,
            summaries=summaries,
            rows=self.table[is_scored].to_dict("records"),
            failed=self.table[~is_scored].to_dict("records"),
            scale=max(self.table["high"].max(), 1e-9),
            dataset=self.evaluator.dataset,
            posts=len(self.evaluator.cases()),
            notices=self.evaluator.notices,
            number=lambda value: "–" if pd.isna(value) else f"{value:.3f}",
        )
        return encode(page)


def read_export(place: Path, suffix: str) -> dict[str, Callable[[], Files]]:
    """By student, a function that reads their files with this suffix, or raises `InputError`.

    `place` is what a learning platform exports: a folder or a zip with one file, folder or zip for
    each student. A student's name is that entry's, whole, as it holds the platform's identifiers.
    """
    if not (place.is_dir() or zipfile.is_zipfile(place)):
        raise InputError(f"{place} is neither a folder nor a whole .zip: give the submissions'")
    entries = _children(place if place.is_dir() else zipfile.Path(place))
    if [entry.name for entry in entries] == [place.stem] and entries[0].is_dir():
        entries = _children(entries[0])  # a zip of the folder
    stems = [entry.name if entry.is_dir() else PurePosixPath(entry.name).stem for entry in entries]
    students: dict[str, Callable[[], Files]] = {}
    counts = Counter(stems)
    for entry, stem in zip(entries, stems, strict=True):
        # Blackboard adds a receipt for each student, and Brightspace an index.
        is_receipt = entry.name.endswith(".txt") and any(s.startswith(f"{stem}_") for s in stems)
        if not is_receipt and entry.name != "index.html":
            name = _printable(stem if counts[stem] == 1 else entry.name)
            students[name] = partial(_read_files, entry, suffix)
    if not students:
        raise InputError(f"{place} is empty: give the folder that holds the submissions")
    return students


def project_posts(key: Path, preset: str) -> bytes:
    """The test posts for students, with histories and without references. Makes a missing key."""
    if not key.exists():
        secret = {"seed": secrets.token_hex(16), "preset": preset}
        write_json(key, secret | {"checksum": _secret_evaluator(**secret).dataset.fingerprint})
    return json_lines(template(project_evaluator(key).cases()))


def project_evaluator(key: Path) -> Evaluator:
    """Scores outputs for the posts that `project_posts` made from this key."""
    try:
        secret = json.loads(key.read_bytes())
        seed, preset, checksum = secret["seed"], secret["preset"], secret["checksum"]
        evaluator = _secret_evaluator(seed, preset)
    except (OSError, ValueError, LookupError, TypeError):
        raise InputError(
            f"{key} is missing, or is not the key that `xstyle assign` wrote: name that with --key"
        ) from None
    if evaluator.dataset.fingerprint != checksum:
        raise InputError(f"{key} now gives other posts: use the xstyle that made it")
    return evaluator


def project_score(evaluator: Evaluator, outputs: Sequence[str]) -> Measure:
    """The share of the author's habits that a rewrite gets right, if it keeps what the post says.

    `joint` alone would reward each platform's commonest words, and `habit_recovery` alone a post
    from the history. So each output's habits count only as far as its content is kept.
    """
    factors = evaluator.per_output(outputs, metrics=_FACTORS)
    if "habit_recovery" not in factors:
        raise InputError(f"`{PROJECT}` needs a planted corpus: choose another --metric")
    return Measure.mean(np.prod(list(factors.values()), axis=0))


def project_marks(score: float) -> float:
    return round(POINTS * min(1, max(0, (score - NO_MARKS) / (FULL_MARKS - NO_MARKS))), 1)


def grade_project(place: Path, key: Path) -> pd.DataFrame:
    """A row for each student, with the marks that their outputs earn."""
    rows = []
    for entry in _entries(place, project_evaluator(key), [PROJECT]):
        score = round(entry.measures[PROJECT].value, 4) if entry.measures else None
        rows.append((entry.name, project_marks(score or 0), POINTS, score, entry.notes))
    return pd.DataFrame(rows, columns=["student", "marks", "out of", "score", "notes"])


def rank(place: Path, evaluator: Evaluator, metric: str) -> Leaderboard:
    """Rank the students and two controls, with a paired test between every two.

    A row's best rank counts only those significantly above it, and its worst rank all that are not
    significantly below it. The tests are not corrected for their number.
    """
    if metric not in (PROJECT, *_RANKED):
        raise unknown_name("metric to rank by", metric, (PROJECT, *_RANKED))
    metrics, cases = list(dict.fromkeys([metric, *_SHOWN])), evaluator.cases()
    entries = []
    for name in _CONTROLS:
        measures = _measure(evaluator, control_outputs(name, evaluator.dataset, cases), metrics)
        entries.append(Entry(f"{name} (control)", measures, is_control=True))
    if metric not in entries[0].measures:
        raise InputError(f"`{metric}` cannot be computed here: choose another --metric")
    entries += _entries(place, evaluator, metrics)
    sign = -1 if metric != PROJECT and METRICS[metric].better == "lower" else 1
    scored = [entry for entry in entries if entry.measures]
    scored.sort(key=lambda entry: -sign * entry.measures[metric].value)
    leads = [entry.measures[metric] for entry in scored]
    resamples, clusters = evaluator.settings.resamples, clusters_of(cases)
    sums = [_sums(lead, clusters) for lead in leads]
    alike = np.eye(len(scored), dtype=bool)
    for one, other in combinations(range(len(scored)), 2):
        found = paired_difference(leads[one], sums[one], sums[other], resamples)
        alike[one, other] = alike[other, one] = not found or found[1] >= LEVEL
    rows: list[dict[str, Any]] = []
    for at, entry in enumerate(scored):
        value, low, high = bootstrap(leads[at], sums[at], resamples) or (np.nan,) * 3
        others = [scored[other].name for other in np.flatnonzero(alike[at]) if other != at]
        rows.append(
            {"student": entry.name, "control": entry.is_control}
            | {"best rank": 1 + at - alike[at, :at].sum(), "worst rank": at + alike[at, at:].sum()}
            | {metric: value, "low": low, "high": high, "cannot be told from": others}
            | {name: entry.measures[name].value for name in metrics[1:] if name in entry.measures}
            | {"notes": entry.notes}
        )
    blank = {"control": False, "cannot be told from": []}
    rows += [blank | {"student": e.name, "notes": e.notes} for e in entries if not e.measures]
    table = pd.DataFrame(rows).astype({"best rank": "Int64", "worst rank": "Int64"})
    return Leaderboard(table, metric, evaluator)


def _secret_evaluator(seed: str, preset: str) -> Evaluator:
    settings = resolve_settings(preset)
    data = replace(settings.data, seed=int(seed, 16))
    return Evaluator(load_dataset(_CORPUS, data), replace(settings.eval, read_cases=0))


def _entries(place: Path, evaluator: Evaluator, metrics: Sequence[str]) -> Iterator[Entry]:
    for name, read in read_export(place, ".jsonl").items():
        try:
            submission = _read_outputs(read(), evaluator)
        except InputError as error:
            yield Entry(name, {}, str(error))
            continue
        measures = _measure(evaluator, submission.outputs, metrics)
        if np.isfinite(measures[metrics[0]].value):
            yield Entry(name, measures, "; ".join(misalignments(evaluator, [submission], "test")))
        else:
            yield Entry(name, {}, f"these outputs have no `{metrics[0]}`")


def _read_outputs(files: Files, evaluator: Evaluator) -> Submission:
    """A student's one set of outputs. More would be more tries at the test posts."""
    names = [name for name in files if not name.endswith(POSTS)] or list(files)
    if len(names) != 1:
        raise InputError(f"several .jsonl files: {', '.join(names)}" if names else "no .jsonl file")
    with tempfile.TemporaryDirectory(prefix="xstyle-") as scratch:
        path = Path(scratch, "outputs.jsonl")
        path.write_bytes(files[names[0]])
        try:
            first, *others = read_submissions(path, evaluator.cases())
        except InputError as error:
            raise InputError(_printable(str(error).replace(str(path), names[0]))) from None
    if others:
        raise InputError(f"{names[0]} holds the outputs of several seeds: hand in those of one")
    return first


def _measure(evaluator: Evaluator, outputs: Sequence[str], metrics: Sequence[str]) -> Measures:
    measures = evaluator.measures(outputs, metrics=[name for name in metrics if name != PROJECT])
    return measures | ({PROJECT: project_score(evaluator, outputs)} if PROJECT in metrics else {})


def _sums(measure: Measure, clusters: Sequence[Any]) -> Floats:
    """By author. A case that the metric does not apply to adds nothing, so all rows line up."""
    return cluster_sums(np.where(measure.applies[:, None], measure.statistics, 0), clusters)


def _children(folder: Any) -> list[Any]:
    """Without hidden files and Jupyter's checkpoints, or links that could lead anywhere."""
    found = (child for child in folder.iterdir() if not child.name.startswith((".", "__MACOSX")))
    kept = (child for child in found if not (isinstance(child, Path) and child.is_symlink()))
    return sorted(kept, key=lambda child: child.name)


def _read_files(entry: Any, suffix: str) -> Files:
    try:
        return dict(_walk(entry, suffix, zips=2))
    except InputError:
        raise
    except Exception as error:  # a damaged or encrypted zip raises one of many kinds
        raise InputError(_printable(f"{entry.name} cannot be read: {error}")) from None


def _walk(entry: Any, suffix: str, zips: int) -> Iterator[tuple[str, bytes]]:
    """`entry` is a path on disk or in a zip. Zips are opened in memory, at most `zips` deep."""
    name = _printable(entry.name)
    if entry.is_dir():
        children = _children(entry)
    elif name.lower().endswith(".zip") and zips:
        children, zips = _children(zipfile.Path(io.BytesIO(_read(entry)))), zips - 1
    else:
        if name.lower().endswith(suffix):
            yield name, _read(entry)
        return
    for child in children:
        for inner, data in _walk(child, suffix, zips):
            yield f"{name}/{inner}", data


def _read(entry: Any) -> bytes:
    with entry.open("rb") as file:
        data: bytes = file.read(_LARGEST + 1)
    if len(data) > _LARGEST:
        raise InputError(f"{_printable(entry.name)} is larger than {_LARGEST // 10**6} MB")
    return data


def _printable(text: str) -> str:
    """A file's name need not be valid Unicode."""
    return encode(text).decode()
