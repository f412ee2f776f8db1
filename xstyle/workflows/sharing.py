"""Copies of a run for others: a zip archive (`pack`), or its scores as a reference (`accept`)."""

import io
import itertools
import json
import os
import re
import tempfile
import zipfile
from collections.abc import Iterable, Mapping
from operator import itemgetter
from pathlib import Path

from xstyle.corpus.dataset import Dataset
from xstyle.errors import InputError
from xstyle.files import (
    EARLIER,
    check_replaceable,
    encode,
    json_bytes,
    write_atomically,
    write_files,
    write_folder,
)
from xstyle.metrics.evaluator import Evaluator
from xstyle.nightly.comparison import judge
from xstyle.nightly.snapshot import Snapshot, headline_cases, headline_systems, read_reference
from xstyle.report.page import render_report
from xstyle.runs.folder import (
    CASES,
    CONTENTS,
    HISTORY,
    KIT,
    KIT_FORMAT,
    KIT_HEADER,
    MANIFEST,
    MODELS,
    REPORT,
    RESULTS,
    RESULTS_FORMAT,
    WITH_TEXT,
    RunFolder,
    describe_records,
    json_lines,
)
from xstyle.runs.plan import UNTRAINED
from xstyle.runs.provenance import (
    Manifest,
    Records,
    anonymous,
    origin,
    renamed,
    source_digest,
    without_accounts,
)
from xstyle.runs.run import Run
from xstyle.runs.verdict import FILES as VERDICT_FILES
from xstyle.runs.verdict import Verdict
from xstyle.terminal import say
from xstyle.workflows.notebooks import (
    REPOSITORY_VARIABLE,
    manual_files,
    notebook_bytes,
    notebook_folder,
    read_notebook,
    with_outputs,
    with_parameters,
    with_repository,
    without_outputs,
)

# A list of what is safe, not of what is not, so that a new kind of file stays out by default.
_WITHOUT_TEXT = (HISTORY, "curves/*.jsonl", f"{CASES}/*.jsonl")
_SHEET = "ratings/sheet.csv"  # the blank one that a lesson writes. Filled ones stay out
_STUDENT_WORK = re.compile(r"notebooks/[^/]+\.(?:ipynb|py)")
_WHY_WITHHELD = {
    "private": "The corpus is not known to be public",
    "restricted": "The corpus's terms forbid passing its posts on",
}


def pack(
    run: Path | str,
    out: Path | str | None = None,
    *,
    text: bool = True,
    posts: bool = False,
    force: bool = False,
) -> Path:
    """Zip a run. With `posts`, or if its corpus is generated, every notebook opens on it.

    Without `text`, or by default if the corpus is private, it holds only scores and curves: no
    post, vocabulary, weights or notebook, and no name of an author, a file or a folder.
    The archive is `<run>.zip`, or `run-<checksum>.zip` where the run's folder is named after a
    private corpus.
    """
    folder = RunFolder(run)
    manifest, name = folder.manifest, folder.path.resolve().name
    if posts and not text:
        raise InputError("--no-text leaves out the posts that --with-posts adds: choose one")
    folder.verify()
    source, data = origin(manifest), manifest["data"]
    is_whole = posts or (text and source == "public")
    inner = name if is_whole or source != "private" else _anonymous_name(manifest)
    is_named_after_corpus = name == f"{data['name']}-{manifest['identity']['preset']}"
    stem = f"{inner}-no-text" if not text else inner if is_named_after_corpus else name
    target = Path(out or f"{stem}.zip")
    check_replaceable(target, force=force)
    files = _whole_run(folder, posts) if is_whole else _scores_alone(folder)
    write_files({target: _zipped(inner, files)}, force=force)
    if text and not is_whole:
        say(
            f"{_WHY_WITHHELD[source]}, so the archive holds scores and curves alone. "
            "--with-posts adds the posts, models and notebooks."
        )
    return target


def accept(
    run: Path | str,
    out: Path | str | None = None,
    *,
    add: bool = False,
    posts: bool = False,
    force: bool = False,
) -> Path:
    """Copy a finished run's scores and manifest, which hold no text, to `runs/reference/NAME`.

    It keeps each case's headline scores too, under a hashed id.
    A private corpus's goes to `runs/reference/run-CHECKSUM`, unless the other is there already.
    With `add`, the reference keeps its rows of the systems that this run lacks. With `posts`, it
    keeps the names of a private corpus and its styles. A run whose verdict is red needs `force`.
    The checksum changes with the data, so give a lasting reference a name with `out`.
    """
    folder = RunFolder(run)
    original = folder.manifest
    if original["status"] != "complete" and not (force and original["status"] == "partial"):
        raise InputError(f"{run} is {original['status']}: run its command to the end first")
    if leaked := original["data"].get("leaked"):
        raise InputError(f"{run} trained on {leaked:,} of its test posts: mend the splits first")
    target = Path(out or _reference_folder(original, keep_names=posts))
    if target.is_file() or any((target / name).exists() for name in (*WITH_TEXT, "scores")):
        raise InputError(f"{target} is not a reference: choose another folder with --out")
    manifest = without_accounts(original) if posts else anonymous(original)
    manifest["experiments"] = [entry for entry in manifest["experiments"] if not entry["stale"]]
    rows = renamed(folder.rows(stale=False), original, manifest)
    if not rows:
        raise InputError(f"{run} has no scores that are up to date: run its command again")
    only = {row["system"] for row in rows} if add else None
    if add and (target / MANIFEST).exists():
        rows = _merge_with_reference(manifest, rows, RunFolder(target), keep_names=posts)
    if not force:
        _refuse_red(folder, target, only)
    files = _case_files(manifest, folder, RunFolder(target), only)
    files |= {RESULTS: _results_file(rows), MANIFEST: json_bytes(manifest)}
    replaced = _back_up(target, files)
    for name, data in files.items():
        write_atomically(target / name, data)
    for name in replaced - files.keys():
        (target / name).unlink()
    return target


def _whole_run(folder: RunFolder, posts: bool) -> dict[str, bytes]:
    run = Run(folder)
    patterns = [f"{name}{below}" for name in (*CONTENTS, *VERDICT_FILES) for below in ("", "/**/*")]
    files = _read_files(folder.path, patterns)
    if not posts and (added := _added_by_user(folder.manifest, files)):
        say(f"Left out, as they may be private: {', '.join(added)}. --with-posts adds them.")
        files = {name: data for name, data in files.items() if name not in added}
    files |= _handout_if_possible(run, asked=posts)
    return files | {RESULTS: _results_file(folder.rows()), REPORT: encode(render_report(run))}


def _added_by_user(manifest: Manifest, names: Iterable[str]) -> list[str]:
    """The files that xstyle did not write, but for a student's notebooks and methods."""
    own = {*CONTENTS, *VERDICT_FILES}
    for entry in manifest["experiments"]:
        own.update(f"{kind}/{entry['system']}.jsonl" for kind in entry["records"])
        own.update(f"{MODELS}/{entry['system']}/{name}" for name in entry.get("model", ()))
    return sorted(name for name in names if name not in own and not _STUDENT_WORK.fullmatch(name))


def _scores_alone(folder: RunFolder) -> dict[str, bytes]:
    original = folder.manifest
    manifest, files = anonymous(original), _read_files(folder.path, list(_WITHOUT_TEXT))
    for entry in manifest["experiments"]:
        if scores := renamed(folder.records("scores", entry["system"]), original, manifest):
            files[f"scores/{entry['system']}.jsonl"] = json_lines(scores)
            describe_records(entry, "scores", [r for r in scores if r["seed"] == entry["seed"]])
    files[RESULTS] = _results_file(renamed(folder.rows(), original, manifest))
    files[MANIFEST] = json_bytes(manifest)
    with tempfile.TemporaryDirectory(prefix="xstyle-") as scratch:
        write_folder(copy := Path(scratch, "run"), files)  # so the report can show nothing else
        return files | {REPORT: encode(render_report(Run(RunFolder(copy)), examples=False))}


def _handout_if_possible(run: Run, asked: bool) -> dict[str, bytes]:
    if not (asked or run.manifest["data"]["generated"]):
        return {}
    try:
        return _handout_files(run)
    except InputError:
        if asked:
            raise
        say("This xstyle cannot generate the run's posts again, so the archive is no handout.")
        return {}


def _handout_files(run: Run) -> dict[str, bytes]:
    """What a class needs to open a run without training: its kit, notebooks and the manual."""
    files = _kit_files(run.dataset, run.evaluator) | manual_files()
    files |= _read_files(run.path, [_SHEET])
    for path in sorted(notebook_folder().glob("*.ipynb")):
        notebook, executed = read_notebook(path), run.path / "notebooks" / path.name
        if executed.is_file() and (run.path / KIT).is_dir():
            # Of a handout already, so it may hold a lecturer's edits or answers.
            if os.environ.get(REPOSITORY_VARIABLE):
                kept = with_repository(read_notebook(executed))
                files[f"notebooks/{path.name}"] = notebook_bytes(kept)
            continue
        notebook = without_outputs(notebook)
        if executed.is_file():
            notebook = with_outputs(notebook, read_notebook(executed))
        values = {"corpus": None, "preset": run.preset, "run_dir": "..", "seeds": run.seeds}
        notebook = with_repository(with_parameters(notebook, values))
        files[f"notebooks/{path.name}"] = notebook_bytes(notebook)
    return files


def _kit_files(dataset: Dataset, evaluator: Evaluator) -> dict[str, bytes]:
    """The prepared posts and the trained judges, by their paths in the run."""
    files = {KIT_HEADER: json.dumps({"format": KIT_FORMAT, "source": source_digest()}).encode()}
    files |= {f"data/{name}": data for name, data in dataset.to_files().items()}
    if len(dataset.styles) > 1:
        evaluator.prepare()
    for name, folder in evaluator.judges.folders.items():
        files |= {f"judges/{name}/{path.name}": path.read_bytes() for path in folder.iterdir()}
    return {f"{KIT}/{name}": data for name, data in sorted(files.items())}


def _zipped(name: str, files: Mapping[str, bytes]) -> bytes:
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w", zipfile.ZIP_DEFLATED) as archive:
        for inner, data in sorted(files.items()):
            archive.writestr(f"{name}/{inner}", data)
    return buffer.getvalue()


def _reference_folder(manifest: Manifest, keep_names: bool) -> Path:
    """References are committed and shared, so a new folder does not name a private corpus."""
    named = Path("runs", "reference", manifest["data"]["name"])
    if keep_names or origin(manifest) != "private" or named.exists():
        return named
    return named.with_name(_anonymous_name(manifest))


def _refuse_red(folder: RunFolder, target: Path, only: set[str] | None) -> None:
    """Refuse a run that is red by its own verdict, or against the reference that it replaces."""
    cure = "mend that, or accept it all the same with --force"
    if (own := Verdict.read(folder.path)) and not own.is_green:
        raise InputError(f"the verdict of {folder.path} is {own.line}: {cure}")
    new = Snapshot.read(folder.path)
    if not any((target / name).exists() for name in (MANIFEST, RESULTS)):
        return
    try:
        old = read_reference(target)
        verdict = judge(old, new, None if only is None else only & {*old.systems, *UNTRAINED})
    except InputError as error:
        raise InputError(
            f"{target} holds files that {folder.path} cannot be judged by, so only --force "
            f"replaces them ({error})"
        ) from None
    if not verdict.is_green:
        if set(old.systems) - set(new.systems) and only is None:
            cure = f"keep the reference's other systems with --add, or else {cure}"
        raise InputError(f"against {target}, {folder.path} is {verdict.line}: {cure}")


def _merge_with_reference(
    manifest: Manifest, rows: Records, earlier: RunFolder, keep_names: bool
) -> Records:
    """Add the reference's other systems to `manifest`, and return the rows with theirs."""
    theirs, systems = earlier.manifest, {row["system"] for row in rows}
    safe = theirs if keep_names else anonymous(theirs)
    if manifest["identity"] not in (theirs["identity"], safe["identity"]) or (
        theirs["data"]["checksum"] != manifest["data"]["checksum"]
    ):
        raise InputError(f"{earlier.path} has another corpus or other settings: leave out --add")
    earlier.verify(earlier.current(), [CASES])
    kept = [e for e in safe["experiments"] if e["system"] not in systems and not e["stale"]]
    manifest["experiments"] = [
        *(entry for entry in manifest["experiments"] if entry["system"] in systems),
        *({"source": theirs["code"]["source"]} | entry for entry in kept),
    ]
    manifest["seeds"] = list(dict.fromkeys([*manifest["seeds"], *theirs["seeds"]]))
    if "results_only" in theirs:
        manifest["results_only"] = theirs["results_only"]
    others = [row for row in earlier.rows(stale=False) if row["system"] not in systems]
    # In a run's own order, so that a committed reference changes only where its scores did.
    manifest["experiments"].sort(key=itemgetter("system"))
    return sorted(rows + renamed(others, theirs, manifest), key=itemgetter("system"))


def _case_files(
    manifest: Manifest, run: RunFolder, earlier: RunFolder, added: set[str] | None
) -> dict[str, bytes]:
    """The headline systems' cases, which `manifest` is made to describe."""
    run.verify(run.current(), [CASES])
    entries, files = manifest["experiments"], {}
    for entry in entries:
        entry["records"].pop(CASES, None)
        entry.get("checksums", {}).pop(CASES, None)
    for system in headline_systems({entry["system"] for entry in entries}):
        own = {entry["seed"]: entry for entry in entries if entry["system"] == system}
        if records := headline_cases(
            run if added is None or system in added else earlier, system, own
        ):
            lines = (json.dumps(record, separators=(",", ":")) + "\n" for record in records)
            files[f"{CASES}/{system}.jsonl"] = encode("".join(lines))
            for seed, entry in own.items():
                describe_records(entry, CASES, [r for r in records if r["seed"] == seed])
    return files


def _back_up(target: Path, files: Mapping[str, bytes]) -> set[str]:
    """Copy the files that `files` replace to a folder of their own. Returns their names."""
    old = {name: (target / name).read_bytes() for name in files if (target / name).is_file()}
    if MANIFEST in old:
        old |= _read_files(target, [f"{CASES}/*.jsonl"])
    if old and old != files:
        places = (target / EARLIER / str(number) for number in itertools.count(1))
        place = next(place for place in places if not place.exists())
        write_folder(place, old)
        say(f"The reference that this replaces is kept in {place}.")
    return set(old)


def _anonymous_name(manifest: Manifest) -> str:
    """What stands for a private corpus in the name of a file."""
    return f"run-{manifest['data']['checksum'][:8]}"


def _results_file(rows: Records) -> bytes:
    return json_bytes({"format": RESULTS_FORMAT, "rows": rows})


def _read_files(folder: Path, patterns: list[str]) -> dict[str, bytes]:
    """A run's own files: nothing hidden, and no link to a file elsewhere."""
    return {
        path.relative_to(folder).as_posix(): path.read_bytes()
        for pattern in patterns
        for path in folder.glob(pattern)
        if path.is_file()
        and path.resolve().is_relative_to(folder.resolve())
        and not any(part.startswith(".") for part in path.relative_to(folder).parts)
    }
