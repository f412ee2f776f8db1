"""Comparing a run with a reference, for `xstyle compare` and `xstyle run --against`.

This module decides which rows can be compared, and gathers the checks into a verdict. A run under
`--against` has a red verdict from its start until the comparison passes, so that no crash or kill
can leave a green one.
"""

from collections import defaultdict
from collections.abc import Collection, Iterator
from contextlib import contextmanager, suppress
from dataclasses import replace
from pathlib import Path

from xstyle.errors import InputError, RunError, Stopped, TrainingError, unknown_name
from xstyle.files import not_ours, write_files
from xstyle.metrics.catalogue import ALL, METRICS, Row, revision
from xstyle.nightly.checks import Findings
from xstyle.nightly.snapshot import (
    UNFINISHED,
    Snapshot,
    differences,
    headline_metrics,
    headline_systems,
    read_reference,
    resource_warnings,
)
from xstyle.report.page import write_report
from xstyle.runs.folder import MANIFEST, REPORT, RunFolder
from xstyle.runs.plan import UNTRAINED, Names, parse_names
from xstyle.runs.provenance import Manifest, now
from xstyle.runs.run import Run
from xstyle.runs.verdict import (
    RED,
    UNCOUNTED,
    WHOLE_RUN,
    Check,
    State,
    Verdict,
    foreign_files,
    has_verdict,
)

_RENEW = "make a new reference with `xstyle accept --force`"


def compare(
    reference: Path | str,
    run: Path | str,
    *,
    only: Names | None = None,
    out: Path | str | None = None,
    force: bool = False,
) -> Verdict:
    """Judge `run` against `reference`. With `out`, write the verdict's files to that folder.

    `only` names the systems to judge besides the controls. By default the run must have them all.
    `force` replaces files in `out` that xstyle did not write.
    """
    if out and Path(out).is_file():
        raise InputError(f"{out} is a file: give --out a folder")
    try:
        for path in foreign_files(Path(out)) if out and not force else ():
            raise not_ours(path)
        old, new = read_reference(reference), Snapshot.read(run)
        named = None if only is None else parse_names(only)
        for name in named or ():
            if name not in (*old.systems, *new.systems, *UNTRAINED):
                raise unknown_name("system", name, [*old.systems, *UNTRAINED])
        verdict = judge(old, new, named)
    except BaseException:
        # An earlier green verdict must not stay there.
        if out and (not foreign_files(Path(out)) or has_verdict(Path(out))):
            _broken("comparable", "the runs could not be compared").write(Path(out))
        raise
    if out:
        write_files(verdict.files(Path(out)), force=True)
    return verdict


def judge(
    old: Snapshot,
    new: Snapshot,
    only: Collection[str] | None = None,
    seeds: Collection[int] | None = None,
) -> Verdict:
    """The verdict on `new`. `only` and `seeds` limit it to some of that run's experiments."""
    check_only(old, only)
    _check_data(old, new.manifest)
    old = old.with_names_of(new.manifest)
    asked = {*(old.systems if only is None else only), *UNTRAINED}
    wanted = old.with_rows([row for row in old.rows if row.system in asked])
    requested = new.with_rows([row for row in new.rows if _is_requested(row, new, asked, seeds)])
    found = Findings(wanted, requested, list(_run_checks(new.manifest)))
    if not new.manifest["data"].get("leaked"):
        headline = {*headline_systems([*old.systems, *UNTRAINED]), *(only or ())}
        _drop_incomparable(found, headline)
        _find_missing(found, headline)
        found.judge_outputs()
        found.judge_scores(headline)
        found.judge_claims()
        if not found.margins and all(check.state == "passed" for check in found.checks):
            causes = "; ".join(found.warnings[:1]) or "none could fail"
            raise InputError(f"no headline score can be judged ({causes}): {_RENEW}")
    warnings = [
        *found.warnings,
        *resource_warnings(old.manifest, new.manifest),
        *_unjudged(old, new, only),
    ]
    earlier = {entry["system"] for entry in new.manifest["experiments"] if entry.get("stale")}
    if lost := sorted(earlier & {c.system for c in found.checks if c.state == "missing"}):
        warnings.append(f"stale or damaged, so counted as missing: {', '.join(lost)}")
    return Verdict(
        found.checks,
        warnings,
        differences(old.manifest, new.manifest),
        new.manifest.get("models", {}),
        new.manifest.get("timings", {}).get("started", ""),
        [system for system in old.systems if system not in asked],
        {title: lines for title, lines in found.notes.items() if lines},
        found.margins,
    )


def check_only(reference: Snapshot, only: Collection[str] | None) -> None:
    """Refuse to judge the controls alone, unless they were asked for by name."""
    if only is not None and not only and reference.systems:  # as from a script's unset variable
        raise InputError("--only names no system: name some, or leave it out to judge them all")
    trained = [name for name in only or () if name not in UNTRAINED]
    if trained and not set(trained) & set(reference.systems):
        raise unknown_name("system in the reference", trained[0], reference.systems or UNTRAINED)


@contextmanager
def red_if_refused(path: Path) -> Iterator[None]:
    """Wrap the steps before `judging`, so that a refused run leaves no green verdict behind.

    A command line that cannot be parsed never gets here, and leaves the last verdict as it was.
    """
    folder = RunFolder(path)
    _turn_red(folder, _broken("started", "the run has not started"))
    try:
        yield
    except BaseException as error:
        if not any(note.startswith(RED) for note in getattr(error, "__notes__", ())):
            verdict = _broken("started", _cause(error, folder))
            error.add_note(verdict.line)
            if _turn_red(folder, verdict) and isinstance(error, Exception):
                with suppress(Exception):
                    write_report(Run(folder))
        raise


@contextmanager
def judging(
    folder: RunFolder, reference: Snapshot, only: Collection[str] | None, seeds: Collection[int]
) -> Iterator[None]:
    """Judge the work done inside. If it raises, the red line is added to the error as a note."""
    unfinished = replace(
        _broken("finished", "the run has not finished"),
        differences=differences(reference.manifest, folder.manifest),
        started=now(),
    )
    unfinished.write(folder.path)
    (folder.path / REPORT).unlink(missing_ok=True)
    has_begun = False
    try:
        _check_data(reference, folder.manifest)
        has_begun = True
        yield
        judge(reference, Snapshot.read(folder.path), only, seeds).write(folder.path)
    except BaseException as error:
        checks = _broken("finished", _cause(error, folder)).checks
        models = folder.manifest.get("models", {}) if has_begun else {}
        verdict = replace(unfinished, checks=checks, models=models)
        error.add_note(verdict.line)
        with suppress(Exception):  # as on a full disk, where the first error is the one to report
            verdict.write(folder.path)
            if isinstance(error, Exception):
                write_report(Run(folder))
        raise
    write_report(Run(folder))


def _check_data(reference: Snapshot, manifest: Manifest) -> None:
    """Refuse a run on other data, unless leaked test posts are the cause: that gets a verdict."""
    is_same = reference.manifest["data"]["checksum"] == manifest["data"]["checksum"]
    if not is_same and (reason := reference.manifest.get("results_only")):
        raise InputError(
            f"the reference is results only ({reason.rstrip('.')}): make one of your own run with "
            "`xstyle accept RUN --out DIR`"
        )
    if not is_same and not manifest["data"].get("leaked"):
        changes = differences(reference.manifest, manifest)
        causes = [*changes["data"], *changes.get("settings", [])[:3], *changes.get("code", [])[-1:]]
        raise InputError(
            f"the data is not the reference's ({'; '.join(causes)}), so no score compares: "
            f"use its corpus and settings, or {_RENEW}"
        )


def _broken(name: str, cause: str) -> Verdict:
    return Verdict([Check(WHOLE_RUN, name, "broken", cause)])


def _run_checks(manifest: Manifest) -> Iterator[Check]:
    status, leaked = manifest["status"], manifest["data"].get("leaked", 0)
    state: State = "broken" if status in UNFINISHED else "passed"
    yield Check(WHOLE_RUN, "finished", state, f"the run's status is {status}")
    detail = f"{leaked:,} test posts are in the training split"
    yield Check(WHOLE_RUN, "no leak", "broken" if leaked else "passed", detail)


def _is_requested(
    row: Row, run: Snapshot, systems: Collection[str], seeds: Collection[int] | None
) -> bool:
    """A file of outputs has its own seeds, whichever the command trained."""
    is_added = "added" in run.entries.get((row.system, row.seed), {})
    return row.system in systems and (seeds is None or row.seed in (None, *seeds) or is_added)


def _drop_incomparable(found: Findings, headline: Collection[str]) -> None:
    """Remove, with a warning, the reference's rows that earlier code measured differently."""
    old, new = found.old, found.new
    kept: list[Row] = []
    causes: dict[str, dict[str, None]] = defaultdict(dict)
    for (system, metric, direction), rows in old.scores.items():
        later = new.scores.get((system, metric, direction), ())
        pairs = [
            (one, other) for one in rows for other in later if one.signature != other.signature
        ]
        if not pairs:
            kept += rows
            continue
        cause = _why_incomparable(*pairs[0], old, new)
        causes[cause][metric] = None
        if system in headline and direction == ALL and metric in headline_metrics(system):
            found.notes[UNCOUNTED].append(f"{system} {metric}, as the reference has {cause}")
    found.old = old.with_rows(kept)
    found.warnings += [
        f"the reference has {cause} of {', '.join(metrics)}, so those rows are not judged: "
        "renew it with `xstyle accept`"
        for cause, metrics in causes.items()
    ]


def _why_incomparable(one: Row, other: Row, old: Snapshot, new: Snapshot) -> str:
    """Why two rows' signatures differ. It is an error unless the reference's code is older."""
    age = revision(other.signature) - revision(one.signature)
    if age > 0:
        return "an older revision"
    before, after = one.signature.split("|"), other.signature.split("|")
    then, now = (
        "|".join(part for part in a if part not in b) or "nothing"
        for a, b in ((before, after), (after, before))
    )
    entry = old.entries.get((one.system, one.seed), {})
    source = entry.get("source", old.manifest["code"]["source"])
    if age < 0 or source == new.manifest["code"]["source"]:
        raise InputError(
            f"{one.metric} has another signature: {then} became {now}. Measure both runs alike, "
            f"or {_RENEW}"
        )
    return f"another measurement ({then}, now {now})"


def _find_missing(found: Findings, headline: Collection[str]) -> None:
    """Every system must be there, and a headline score for each of the system's seeds."""
    seeds = defaultdict(set)
    for row in found.new.rows:
        seeds[row.system].add(row.seed)
    systems = dict.fromkeys(row.system for row in found.old.rows)
    missing = [
        Check(name, "experiment", "missing", "is missing") for name in systems - seeds.keys()
    ]
    minor: dict[str, None] = {}
    for key in found.old.scores:
        system, metric, direction = key
        there = {row.seed for row in found.new.scores.get(key, ())}
        if there == seeds.get(system, there):
            continue
        if system in headline and direction == ALL and metric in headline_metrics(system):
            missing.append(
                Check(system, metric, "missing", "is missing" + " for a seed" * bool(there))
            )
        else:
            minor[metric] = None
    detail = f"all {len(systems)} systems and controls have their scores"
    found.checks += sorted(missing) or [Check(WHOLE_RUN, "nothing missing", "passed", detail)]
    if minor and not missing:
        found.warnings.append(f"in the reference, but not in the run: rows of {', '.join(minor)}")


def _unjudged(old: Snapshot, new: Snapshot, only: Collection[str] | None) -> Iterator[str]:
    if systems := [s for s in new.systems if s not in old.systems and (only is None or s in only)]:
        yield f"not in the reference, so not judged: {', '.join(systems)}"
    known = {row.metric for row in old.rows}
    if added := {row.metric: None for row in new.rows if row.metric in METRICS.keys() - known}:
        yield f"metrics not in the reference, so not judged: {', '.join(added)}"


def _turn_red(folder: RunFolder, verdict: Verdict) -> bool:
    """Replace the folder's verdict, if it has one and no other command is using the folder."""
    with suppress(InputError, OSError):
        if has_verdict(folder.path):
            with folder.exclusive():
                verdict.write(folder.path)
                if (folder.path / MANIFEST).exists():
                    (folder.path / REPORT).unlink(missing_ok=True)
                return True
    return False


def _cause(error: BaseException, folder: RunFolder) -> str:
    if isinstance(error, KeyboardInterrupt):
        return "the run was interrupted"
    if isinstance(error, InputError | RunError | Stopped | TrainingError):
        return str(error).replace(str(folder.path.absolute()), "<run>")
    return f"the run crashed: {getattr(error, 'strerror', None) or type(error).__name__}"
