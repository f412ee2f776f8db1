"""A run against a reference: what changed beyond noise."""

import math
from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from statistics import fmean

from xstyle.errors import InputError, unknown_name
from xstyle.metrics.catalogue import METRICS
from xstyle.metrics.rows import ALL, Row
from xstyle.runs.differences import differences, growth
from xstyle.runs.experiments import UNTRAINED
from xstyle.runs.folder import Manifest, RunFolder
from xstyle.runs.plan import Names, parse_names
from xstyle.runs.variation import TRAINING, limits
from xstyle.runs.verdict import WHOLE_RUN, Check, State, Verdict

_UNFINISHED = ("running", "stopped", "failed")
_Place = tuple[str, str, str, str]  # system, split, direction, metric


@dataclass(frozen=True)
class Record:
    """A run's manifest and rows as they were when read. Its final losses are rows too."""

    manifest: Manifest
    rows: list[Row]

    @classmethod
    def read(cls, path: Path | str) -> "Record":
        folder = RunFolder(path)
        manifest = folder.manifest
        with _undamaged(path):
            rows = [Row.from_record(row) for row in folder.rows()]
            if not all(math.isfinite(number) for row in rows for number in row[5:9]):
                raise ValueError
            rows += [
                Row(entry["system"], entry["seed"], TRAINING, ALL, name, loss, loss, loss, 0, "")
                for entry in folder.current()
                for name, loss in entry.get("losses", {}).items()
            ]
            differences(manifest, manifest)  # a missing field shows now, not after the training
            list(growth(manifest, manifest))
        return cls(manifest, rows)

    @property
    def systems(self) -> list[str]:
        return list(dict.fromkeys(row.system for row in self.rows if row.system not in UNTRAINED))


def compare(
    reference: Path | str,
    run: Path | str,
    *,
    only: Names | None = None,
    out: Path | str | None = None,
) -> Verdict:
    """Judge `run` against `reference`. With `out`, write the verdict's files to that folder.

    `only` names the systems to judge besides the controls. By default the run must have them all.
    """
    if out and Path(out).is_file():
        raise InputError(f"{out} is a file: give --out a folder")
    try:
        old, new = read_reference(reference), Record.read(run)
        named = None if only is None else parse_names(only)
        for name in named or ():
            if name not in (*old.systems, *new.systems, *UNTRAINED):
                raise unknown_name("system", name, [*old.systems, *UNTRAINED])
        verdict = judge(old, new, named)
    except InputError:
        if out:  # or an earlier green one would stay there
            broken("comparable", "the runs could not be compared").write(Path(out))
        raise
    if out:
        verdict.write(Path(out))
    return verdict


def read_reference(path: Path | str) -> Record:
    reference = Record.read(path)
    status = reference.manifest["status"]
    if status in _UNFINISHED or not reference.rows:
        state = f"is {status}" if reference.rows else "has no scores"
        raise InputError(f"the reference {path} {state}: give a finished run")
    return reference


def check_only(reference: Record, only: Iterable[str]) -> None:
    """Refuse to judge the controls alone in the name of systems that the reference lacks."""
    trained = [name for name in only if name not in UNTRAINED]
    if trained and not set(trained) & set(reference.systems):
        raise unknown_name("system in the reference", trained[0], reference.systems or UNTRAINED)


def check_data(reference: Record, manifest: Manifest) -> None:
    """Refuse other data at once. A leak is other data too, but it earns a red verdict."""
    is_same = reference.manifest["data"]["checksum"] == manifest["data"]["checksum"]
    if not is_same and not manifest["data"].get("leaked"):
        changes = differences(reference.manifest, manifest)
        causes = [*changes["data"], *changes.get("settings", [])[:3], *changes.get("code", [])[-1:]]
        raise InputError(
            f"the data is not the reference's ({'; '.join(causes)}), so no score compares: "
            "use its corpus and settings, or make a new reference with `xstyle accept`"
        )


def judge(
    old: Record,
    new: Record,
    only: Collection[str] | None = None,
    seeds: Collection[int] | None = None,
) -> Verdict:
    """`only` and `seeds` choose among the experiments that the new run's folder has gathered."""
    check_only(old, only or ())
    check_data(old, new.manifest)
    asked = {*(old.systems if only is None else only), *UNTRAINED}
    before = _grouped(row for row in old.rows if row.system in asked)
    after = _grouped(row for row in new.rows if seeds is None or row.seed in (None, *seeds))
    checks, warnings = list(_whole_run(new.manifest)), list(growth(old.manifest, new.manifest))
    if not new.manifest["data"].get("leaked"):
        _check_signatures(before, after)
        expected: dict[str, set[int | None]] = defaultdict(set)
        for (system, *_), rows in after.items():
            expected[system].update(row.seed for row in rows)
        scored = [
            _check(rows, after.get(place, []), expected[place[0]], old.manifest)
            for place, rows in before.items()
        ]
        checks += scored
        warnings += _too_good(scored)
    unjudged = [s for s in new.systems if s not in old.systems and (only is None or s in only)]
    if unjudged:
        warnings.append(f"not in the reference, so not judged: {', '.join(unjudged)}")
    return Verdict(
        checks,
        warnings,
        differences(old.manifest, new.manifest),
        new.manifest.get("models", {}),
        new.manifest.get("timings", {}).get("started", ""),
        [system for system in old.systems if system not in asked],
    )


def broken(name: str, cause: str) -> Verdict:
    return Verdict([Check(WHOLE_RUN, name, "broken", cause)])


def _whole_run(manifest: Manifest) -> Iterator[Check]:
    status, leaked = manifest["status"], manifest["data"].get("leaked", 0)
    state: State = "broken" if status in _UNFINISHED else "passed"
    yield Check(WHOLE_RUN, "finished", state, f"the run's status is {status}")
    detail = f"{leaked:,} test posts are in the training split"
    yield Check(WHOLE_RUN, "no leak", "broken" if leaked else "passed", detail)


def _grouped(rows: Iterable[Row]) -> dict[_Place, list[Row]]:
    groups = defaultdict(list)
    for row in rows:
        groups[row.system, row.split, row.direction, row.metric].append(row)
    return dict(groups)


def _check_signatures(before: dict[_Place, list[Row]], after: dict[_Place, list[Row]]) -> None:
    unlike = {
        one.metric: (one.signature.split("|"), other.signature.split("|"))
        for place, rows in before.items()
        for one in rows
        for other in after.get(place, ())
        if one.signature != other.signature
    }
    for metric, (old, new) in unlike.items():
        then, now = ("|".join(p for p in a if p not in b) for a, b in ((old, new), (new, old)))
        more = f" (as have {len(unlike) - 1} more metrics)" if len(unlike) > 1 else ""
        raise InputError(
            f"{metric} has another signature{more}: {then or 'nothing'} became "
            f"{now or 'nothing'}. Measure both runs alike, or make a new reference with "
            "`xstyle accept`"
        )


def _check(old: Sequence[Row], new: Sequence[Row], seeds: set[int | None], of: Manifest) -> Check:
    first = old[0]
    name = first.metric if first.direction == ALL else f"{first.metric} ({first.direction})"
    if not new or {row.seed for row in new} != seeds:
        return Check(first.system, name, "missing", "is missing" + " for a seed" * bool(new))
    then, now = fmean(row.value for row in old), fmean(row.value for row in new)
    detail = f"was {then:.4g}, now {now:.4g}"
    room = limits(old, len(new), of["data"]["name"], of["identity"]["preset"])
    better = METRICS[first.metric].better if first.metric in METRICS else "neither"
    # A control has nothing to learn and a loss no best value, so any large move is a fault.
    is_two_sided = first.seed is None or first.split == TRAINING
    if room is None or (better == "neither" and not is_two_sided):
        return Check(first.system, name, "passed", detail)
    limit = room.high if now > then else room.low
    used = round(abs((now - then) / (limit - then)), 3)
    if not is_two_sided and (now > then) == (better == "higher"):
        used = -used
    state: State = "regressed" if used > 1 else "passed"
    return Check(first.system, name, state, f"{detail} (limit {limit:.4g})", used)


def _too_good(checks: Iterable[Check]) -> Iterator[str]:
    best: dict[str, Check] = {}
    for check in sorted(checks, key=lambda check: check.used):
        if check.used < -1:
            best.setdefault(check.system, check)
    for check in best.values():
        yield f"better than noise explains: {check}. Rule out a leak before accepting the run"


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
