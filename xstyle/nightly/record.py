"""What a verdict reads of a run or a reference: its manifest, its rows and each case's scores."""

import math
from collections import defaultdict
from collections.abc import Collection, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path

from xstyle.errors import InputError
from xstyle.metrics.catalogue import ALL, REAL_TEXT, Row
from xstyle.metrics.paired import CaseScores, keep_metrics, read_cases
from xstyle.report.references import differences, growth, reference_folder
from xstyle.runs.experiments import UNTRAINED, Records
from xstyle.runs.folder import CASES, WITH_TEXT, Entry, Manifest, RunFolder
from xstyle.runs.plan import PRIVATE_NAME, renamed
from xstyle.systems.table import HUMAN, PROMPTED, SYSTEMS
from xstyle.terminal import say

UNFINISHED = ("running", "stopped", "failed")
MAIN_SYSTEMS = ("persona", "style-transformer", "mssrnet", "persona+", "mssrnet+", PROMPTED)
_OF_ANY_SYSTEM = (
    *("joint", "accuracy", "meaning", "faithful", "self_bleu", "perplexity", "degenerate"),
    "habit_recovery",
)
_OF_HISTORY = ("uma_real", "steer", "steer_paired")
# These watch the judges: real posts must keep their scores, and cheats must gain nothing.
_OF_CONTROLS = {
    REAL_TEXT: ("accuracy", "steer"),
    "copy": ("accuracy", "self_bleu"),
    HUMAN: ("joint",),
    "stock-phrase": ("joint",),
    "telling-word": ("joint",),
}

Place = tuple[str, str, str]  # system, metric, direction


def headline_systems(systems: Collection[str]) -> list[str]:
    """The papers' main systems, the `+` ones and the user's own; without any of those, all."""
    trained = [name for name in systems if name not in UNTRAINED]
    main = [name for name in trained if name in MAIN_SYSTEMS or name not in SYSTEMS]
    return [*(main or trained), *(name for name in systems if name in _OF_CONTROLS)]


def headline_metrics(system: str) -> tuple[str, ...]:
    if system in _OF_CONTROLS:
        return _OF_CONTROLS[system]
    reads_history = system not in SYSTEMS or system == PROMPTED or SYSTEMS[system].needs_authors
    return _OF_ANY_SYSTEM + _OF_HISTORY * reads_history


def headline_cases(folder: RunFolder, system: str, seeds: Collection[int | None]) -> Records:
    """The stored cases of a system's headline metrics. Earlier releases stored none."""
    records = [record for record in folder.records(CASES, system) if record["seed"] in seeds]
    return keep_metrics(records, headline_metrics(system))


@dataclass(frozen=True)
class Record:
    """A run as it was when read."""

    manifest: Manifest
    rows: list[Row]
    cases: dict[tuple[str, int | None, str], CaseScores]  # by system, seed and metric

    @classmethod
    def read(cls, path: Path | str, stale: bool = False) -> "Record":
        """Without `stale`, the rows that earlier code computed are left out."""
        folder = RunFolder(path)
        manifest = folder.manifest
        with _undamaged(path):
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
            list(growth(manifest, manifest))
        return cls(manifest, [row for row in rows if row.split == "test"], cases)

    def named_as(self, other: Manifest) -> "Record":
        """With the names that another run of the same data has. A reference may withhold them."""
        ours, theirs = self.manifest["data"], other["data"]
        if ours["checksum"] != theirs["checksum"]:
            return self
        rows = renamed([row.to_record() for row in self.rows], self.manifest, other)
        name = theirs["name"] if ours["name"] == PRIVATE_NAME else ours["name"]
        data = ours | {"styles": theirs["styles"], "name": name}
        return Record(self.manifest | {"data": data}, list(map(Row.from_record, rows)), self.cases)

    def keeping(self, rows: list[Row]) -> "Record":
        return replace(self, rows=rows)

    @property
    def systems(self) -> list[str]:
        return list(dict.fromkeys(row.system for row in self.rows if row.system not in UNTRAINED))

    @cached_property
    def places(self) -> dict[Place, list[Row]]:
        """Each score's rows, one for each seed."""
        places = defaultdict(list)
        for row in self.rows:
            places[row.system, row.metric, row.direction].append(row)
        return dict(places)

    @cached_property
    def entries(self) -> dict[tuple[str, int | None], Entry]:
        """The manifest's experiments, by system and seed."""
        return {(entry["system"], entry["seed"]): entry for entry in self.manifest["experiments"]}

    def cases_of(self, rows: Collection[Row]) -> list[CaseScores]:
        """Those behind some pooled rows, or none unless every row has them."""
        keys = [(row.system, row.seed, row.metric) for row in rows if row.direction == ALL]
        found = [self.cases[key] for key in keys if key in self.cases]
        return found if len(found) == len(rows) else []


def read_reference(path: Path | str) -> Record:
    """`runs/reference/NAME` is the one that comes with xstyle, where there is no such folder."""
    path = Path(path)
    is_ours = path.parent == Path("runs", "reference") and reference_folder(path.name).is_dir()
    if is_ours and not path.exists():
        say(f"There is no {path} here, so the reference is the one that comes with xstyle.")
        path = reference_folder(path.name)
    reference = Record.read(path, stale=True)
    status = reference.manifest["status"]
    if status in UNFINISHED or not reference.rows:
        state = f"is {status}" if reference.rows else "has no scores"
        raise InputError(f"the reference {path} {state}: give a finished run")
    return reference


@contextmanager
def _undamaged(path: Path | str) -> Iterator[None]:
    try:
        yield
    except InputError:
        raise
    except (KeyError, TypeError, ValueError, AttributeError):
        raise InputError(
            f"{path} has a damaged manifest or row: restore it, or run its command again"
        ) from None
