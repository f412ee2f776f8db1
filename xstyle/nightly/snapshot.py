"""A run or a reference, read into memory for a comparison.

The module also says which of its scores are the headline ones, which decide the verdict, and how
two runs differ in their data, settings, code, time and memory.
"""

import math
from collections import defaultdict
from collections.abc import Collection, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Any

from xstyle.errors import InputError
from xstyle.metrics.catalogue import ALL, REAL_TEXT, Row
from xstyle.metrics.intervals import CaseScores, keep_metrics, read_cases
from xstyle.report.tables import reference_folder
from xstyle.runs.folder import CASES, WITH_TEXT, Entry, RunFolder
from xstyle.runs.plan import UNTRAINED
from xstyle.runs.provenance import NAMING_SETTINGS, PRIVATE_NAME, Manifest, Records, renamed
from xstyle.systems.table import HUMAN, PROMPTED, SYSTEMS
from xstyle.terminal import duration, say

UNFINISHED = ("running", "stopped", "failed")
MAIN_SYSTEMS = ("persona", "style-transformer", "mssrnet", "persona+", "mssrnet+", PROMPTED)
_OF_ANY_SYSTEM = (
    *("joint", "accuracy", "meaning", "faithful", "self_bleu", "perplexity", "degenerate"),
    "habit_recovery",
)
_OF_HISTORY = ("uma_real", "steer", "steer_paired")
# These check the metrics: real posts must keep their scores, and gaming a metric must not pay.
_OF_CONTROLS = {
    REAL_TEXT: ("accuracy", "steer"),
    "copy": ("accuracy", "self_bleu"),
    HUMAN: ("joint",),
    "stock-phrase": ("joint",),
    "telling-word": ("joint",),
}
# Shared machines easily vary by half, so only more than that is worth a warning.
_SLOWER, _SLOWER_SECONDS = 2, 30
_LARGER, _LARGER_MEGABYTES = 1.5, 300
_MOST_MODULES = 12
ScoreKey = tuple[str, str, str]  # system, metric, direction


@dataclass(frozen=True)
class Snapshot:
    """A run's manifest, its rows on the test split, and each case's headline scores."""

    manifest: Manifest
    rows: list[Row]
    cases: dict[tuple[str, int | None, str], CaseScores]  # by system, seed and metric

    @classmethod
    def read(cls, path: Path | str, stale: bool = False) -> "Snapshot":
        """Without `stale`, the rows that earlier code computed are left out."""
        folder = RunFolder(path)
        manifest = folder.manifest
        with _refusing_damage(path):
            folder.verify(folder.current(), (*WITH_TEXT, CASES), missing_ok=True)
            rows = [Row.from_record(row) for row in folder.rows(stale)]
            if not all(math.isfinite(number) for row in rows for number in row[5:9]):
                raise ValueError
            seeds = defaultdict(set)
            for entry in folder.current():
                seeds[entry["system"]].add(entry["seed"])
            cases = {
                (system, each.seed, each.metric): each
                for system in seeds
                for each in read_cases(headline_cases(folder, system, seeds[system]))
                if each.split == "test"
            }
            differences(manifest, manifest)  # a missing field shows now, not after the training
            list(resource_warnings(manifest, manifest))
        return cls(manifest, [row for row in rows if row.split == "test"], cases)

    def with_names_of(self, other: Manifest) -> "Snapshot":
        """Use the corpus and style names of a run on the same data. A reference may hide them."""
        ours, theirs = self.manifest["data"], other["data"]
        if ours["checksum"] != theirs["checksum"]:
            return self
        rows = renamed([row.to_record() for row in self.rows], self.manifest, other)
        name = theirs["name"] if ours["name"] == PRIVATE_NAME else ours["name"]
        data = ours | {"styles": theirs["styles"], "name": name}
        return Snapshot(
            self.manifest | {"data": data}, list(map(Row.from_record, rows)), self.cases
        )

    def with_rows(self, rows: list[Row]) -> "Snapshot":
        return replace(self, rows=rows)

    @property
    def systems(self) -> list[str]:
        return list(dict.fromkeys(row.system for row in self.rows if row.system not in UNTRAINED))

    @cached_property
    def scores(self) -> dict[ScoreKey, list[Row]]:
        """Each score's rows, one for each seed."""
        scores = defaultdict(list)
        for row in self.rows:
            scores[row.system, row.metric, row.direction].append(row)
        return dict(scores)

    @cached_property
    def entries(self) -> dict[tuple[str, int | None], Entry]:
        """The manifest's experiments, by system and seed."""
        return {(entry["system"], entry["seed"]): entry for entry in self.manifest["experiments"]}

    def cases_of(self, rows: Collection[Row]) -> list[CaseScores]:
        """The scores of single cases behind some rows. Empty unless every row has them."""
        keys = [(row.system, row.seed, row.metric) for row in rows if row.direction == ALL]
        found = [self.cases[key] for key in keys if key in self.cases]
        return found if len(found) == len(rows) else []


def read_reference(path: Path | str) -> Snapshot:
    """Read a finished run. A missing `runs/reference/NAME` means the one that comes with xstyle."""
    path = Path(path)
    is_ours = path.parent == Path("runs", "reference") and reference_folder(path.name).is_dir()
    if is_ours and not path.exists():
        say(f"There is no {path} here, so the reference is the one that comes with xstyle.")
        path = reference_folder(path.name)
    reference = Snapshot.read(path, stale=True)
    status = reference.manifest["status"]
    if status in UNFINISHED or not reference.rows:
        state = f"is {status}" if reference.rows else "has no scores"
        raise InputError(f"the reference {path} {state}: give a finished run")
    return reference


def headline_systems(systems: Collection[str]) -> list[str]:
    """The papers' main systems, the `+` ones and the user's own; without any of those, all."""
    trained = [name for name in systems if name not in UNTRAINED]
    main = [name for name in trained if name in MAIN_SYSTEMS or name not in SYSTEMS]
    return [*(main or trained), *(name for name in systems if name in _OF_CONTROLS)]


def headline_metrics(system: str) -> tuple[str, ...]:
    """The metrics on which a system or control can fail a verdict."""
    if system in _OF_CONTROLS:
        return _OF_CONTROLS[system]
    reads_history = system not in SYSTEMS or system == PROMPTED or SYSTEMS[system].needs_authors
    return _OF_ANY_SYSTEM + _OF_HISTORY * reads_history


def headline_cases(folder: RunFolder, system: str, seeds: Collection[int | None]) -> Records:
    """The stored cases of a system's headline metrics. Earlier releases stored none."""
    records = [record for record in folder.records(CASES, system) if record["seed"] in seeds]
    return keep_metrics(records, headline_metrics(system))


def differences(old: Manifest, new: Manifest) -> dict[str, list[str]]:
    """What changed between two runs, by kind: data, settings, code, packages and machine."""
    found = {
        "data": _changes(*(_data(manifest) for manifest in (old, new))),
        "settings": _changes(_settings(old, new), _settings(new, old)),
        "code": _code(old, new),
        "packages": _changes(old["packages"], new["packages"]),
        "machine": _changes(old["machine"], new["machine"]),
    }
    return {kind: changes for kind, changes in found.items() if changes}


def resource_warnings(old: Manifest, new: Manifest) -> Iterator[str]:
    """What became much slower or larger. Work that a run took from the cache is not timed."""
    before, after = _seconds(old), _seconds(new)
    shared = {name: (before[name], after[name]) for name in after if name in before}
    slower = {name: pair for name, pair in shared.items() if _is_slower(*pair)}
    totals = sum(then for then, _ in shared.values()), sum(now for _, now in shared.values())
    if len(slower) != 1 and _is_slower(*totals):  # one warning for a slower machine, not fifty
        slower = {"the work that both runs did": totals}
    for name, (then, now) in slower.items():
        yield f"time: {name} took {duration(now)}, up from {duration(then)}"
    then, now = _megabytes(old), _megabytes(new)
    if then and now > max(_LARGER * then, then + _LARGER_MEGABYTES):
        yield f"memory: a worker needed {now:,} MB, up from {then:,} MB"


@contextmanager
def _refusing_damage(path: Path | str) -> Iterator[None]:
    try:
        yield
    except InputError:
        raise
    except (KeyError, TypeError, ValueError, AttributeError):
        raise InputError(
            f"{path} has a damaged manifest or row: restore it, or run its command again"
        ) from None


def _changes(old: Mapping[str, Any], new: Mapping[str, Any]) -> list[str]:
    return [
        f"{name} was {old.get(name, 'absent')}, now {new.get(name, 'absent')}"
        for name in {**old, **new}
        if old.get(name) != new.get(name)
    ]


def _data(manifest: Manifest) -> dict[str, Any]:
    data = manifest["data"]
    sizes = {f"{split} posts": count for split, count in data["posts"].items()}
    return {"checksum": data["checksum"], "styles": ", ".join(data["styles"]), **sizes}


def _settings(manifest: Manifest, other: Manifest) -> dict[str, Any]:
    """A reference withholds the settings that name people. Their effect shows in the data.

    A setting that the other run's release lacks is no difference, unless the user set it.
    """
    identity, settings = manifest["identity"], manifest["settings"]
    compared = {*other["settings"], *identity["overrides"]} - {*NAMING_SETTINGS}
    values = {name: value for name, value in settings.items() if name in compared}
    return {"preset": identity["preset"], "starting model": identity["start_from"], **values}


def _code(old: Manifest, new: Manifest) -> list[str]:
    changes = _changes(old["code"], new["code"])
    if changes and "modules" in old and "modules" in new:
        before, after = old["modules"], new["modules"]
        names = sorted(name for name in {*before, *after} if before.get(name) != after.get(name))
        more = f" and {len(names) - _MOST_MODULES} more" if len(names) > _MOST_MODULES else ""
        changes += [f"in {', '.join(names[:_MOST_MODULES])}{more}"] if names else []
    return changes


def _seconds(manifest: Manifest) -> dict[str, float]:
    """The longest that each stage took for any seed."""
    seconds: dict[str, float] = {}
    for entry in manifest["experiments"]:
        for stage, time in ({} if entry.get("stale") else entry["seconds"]).items():
            name = f"the {stage} of {entry['system']}"
            seconds[name] = max(time, seconds.get(name, 0))
    notebooks = manifest["notebooks"].items()
    return seconds | {f"notebook {name}": entry["seconds"] for name, entry in notebooks}


def _is_slower(then: float, now: float) -> bool:
    return now > max(_SLOWER * then, then + _SLOWER_SECONDS)


def _megabytes(manifest: Manifest) -> int:
    working = (entry for entry in manifest["experiments"] if "model" in entry["seconds"])
    return max((entry["worker_peak_megabytes"] for entry in working), default=0)
