"""A run on disk: its manifest, and each experiment's scores, outputs, curves and model.

The manifest holds a checksum of every file, so damage is noticed. An experiment's results stay
until new ones replace them, even once the code that computed them has changed. A packed run also
has a `kit/`, with its prepared posts and its trained judges.

`outputs/SYSTEM.jsonl` has the fields id, seed, user, source_style, target_style, source and output.
Where they were computed, it also has that output's joint, meaning, faithful, grammar and stock, and
the `reason` for them. `curves/` has seed, step, phase, name and value. `snapshots/` has seed, step,
source, target_style and output. `metrics.catalogue.Row` describes `scores/`, and
`metrics.intervals.read_cases` describes `cases/`.
"""

import hashlib
import json
import shutil
import time
from collections.abc import Collection, Iterable, Iterator, Mapping
from contextlib import contextmanager, nullcontext
from pathlib import Path
from typing import Any, NamedTuple

import safetensors
from filelock import FileLock, Timeout

from xstyle.corpus.dataset import Dataset
from xstyle.errors import InputError, Stopped
from xstyle.files import encode, json_bytes, set_aside, write_atomically, write_folder, write_json
from xstyle.metrics.catalogue import FORMAT as RESULTS_FORMAT
from xstyle.runs.plan import UNTRAINED, Experiment, Files, Plan
from xstyle.runs.provenance import (
    Manifest,
    Records,
    installation_digest,
    now,
    provenance,
    source_digest,
)
from xstyle.runs.verdict import FILES as VERDICT_FILES
from xstyle.runs.verdict import foreign_files
from xstyle.systems.table import OWN, SYSTEMS

Entry = dict[str, Any]  # one of the manifest's `experiments`

FORMAT = 1
KIT_FORMAT = 1
MANIFEST, RESULTS, REPORT = "manifest.json", "results.json", "report.html"
HISTORY = "past-runs.jsonl"  # each command's headline scores
CASES = "cases"
MODELS = "models"
KIT = "kit"
KIT_HEADER = "kit.json"
_RECORD_KINDS = ("scores", CASES, "outputs", "curves", "snapshots")  # a .jsonl for each system
_KINDS = (*_RECORD_KINDS, MODELS)
WITH_TEXT = ("outputs", "snapshots", MODELS)  # the folders that hold users' words
CONTENTS = (MANIFEST, RESULTS, REPORT, HISTORY, "notebooks", *_KINDS)
_CURE = "choose another folder with --out (in a notebook, run_dir)"
_DAMAGED_KIT = "is damaged: unpack the run again"


class Outcome(NamedTuple):
    """What an experiment gives. `records` maps "scores", "outputs" and so on to their lines."""

    records: dict[str, Records]
    model: Files | None
    facts: dict[str, Any]  # for the manifest: device, chosen step, notices, timings


class RunFolder:
    """Reads and writes a run's files.

    A command holds one lock from start to end (`reserved`, `exclusive`). Each write holds another,
    so that notebooks can share a folder. An experiment is *stale* if today's code and libraries
    would give it another cache key, or if its files are damaged.
    """

    def __init__(self, path: Path | str) -> None:
        self.path = Path(path)
        self._claimed: dict[str, Any] | None = None  # the identity that this object computes for
        self._is_exclusive = False

    @property
    def manifest(self) -> Manifest:
        if not (self.path / MANIFEST).is_file():
            raise InputError(
                f"{self.path} is not a run, as it has no {MANIFEST}: give a folder that "
                "`xstyle run` wrote, or an unpacked archive of one"
            )
        return self._document(MANIFEST, FORMAT, "experiments")

    def rows(self, stale: bool = True) -> Records:
        """The stored results, with or without those of stale experiments."""
        entries = [entry for entry in self.manifest["experiments"] if entry.get("stale")]
        rows = self._results()
        if not stale:
            earlier = set(map(_system_and_seed, entries))
            return [row for row in rows if _system_and_seed(row) not in earlier]
        # The first release dropped stale rows from results.json, but left them in scores/.
        listed = set(map(_system_and_seed, rows))
        dropped = [entry for entry in entries if _system_and_seed(entry) not in listed]
        return rows + self._scores(dropped, [])

    def records(self, kind: str, system: str) -> Records:
        """The lines of `<kind>/<system>.jsonl`, of every seed."""
        return _read_records(self.path / kind / f"{system}.jsonl")

    def seed_records(self, kind: str, system: str, seed: int | None) -> Records:
        return [record for record in self.records(kind, system) if record["seed"] == seed]

    def current(self) -> list[Entry]:
        """The manifest's entries for the experiments that are not stale."""
        return [entry for entry in self.manifest["experiments"] if not entry.get("stale")]

    @property
    def has_text(self) -> bool:
        """False for a reference, and for an archive that left out the posts and models."""
        return any((self.path / kind).exists() for kind in WITH_TEXT)

    def packed_dataset(self) -> Dataset | None:
        """The posts in `kit/`, if the run was packed with them."""
        if self._kit_header() is None:
            return None
        try:
            return Dataset.load(self.path / KIT / "data")
        except (OSError, ValueError, KeyError, TypeError):
            raise InputError(f"{self.path / KIT} {_DAMAGED_KIT}") from None

    def packed_judges(self) -> Path | None:
        """The judges in `kit/`, if this very code packed them. Any other trains its own."""
        header = self._kit_header() or {}
        return self.path / KIT / "judges" if header.get("source") == source_digest() else None

    def verify(
        self,
        entries: Iterable[Entry] | None = None,
        kinds: Collection[str] = _KINDS,
        missing_ok: bool = False,
    ) -> None:
        """Refuse the first damaged file of these experiments, which are by default all."""
        missing_ok = missing_ok or not self.has_text
        for entry in self.manifest["experiments"] if entries is None else entries:
            for path in _damaged_files(self.path, entry, kinds):
                if path.exists() or not missing_ok:
                    raise InputError(
                        f"{path} is {'damaged' if path.exists() else 'missing'}: restore it, or "
                        f"repeat the command that computed {entry['system']}"
                    )

    def check(self, plan: Plan) -> None:
        """Refuse a folder that holds another run, or files that a run would overwrite."""
        if self.path.is_file():
            raise InputError(f"{self.path} is a file: {_CURE}")
        if not (self.path / MANIFEST).exists():
            there = [name for name in CONTENTS if (self.path / name).exists()]
            for name in (*there, *(path.name for path in foreign_files(self.path))):
                raise InputError(f"{self.path} is not a run but holds {name}: {_CURE}")
        elif (stored := self.manifest)["identity"] != plan.identity and not _is_retry(stored, plan):
            difference = plan.difference(stored["identity"])
            raise InputError(f"{self.path} holds a run with {difference}: {_CURE}")

    def claim(self, plan: Plan) -> bool:
        """Start a run here or extend it. Returns whether any experiment's staleness changed.

        What other code or packages computed is marked stale, as is what is damaged.
        """
        self.check(plan)
        described = plan.describe()  # reads the corpus, so bad input leaves no folder behind
        with self._locked():
            self.check(plan)
            is_new = not (self.path / MANIFEST).exists()
            if not is_new and self.manifest["identity"] != plan.identity:
                self._clear()
                is_new = True
            manifest = _new_manifest() if is_new else self.manifest
            manifest.update(described, **provenance())
            manifest["seeds"] = list(dict.fromkeys([*manifest["seeds"], *plan.seeds]))
            changes = [self._update_staleness(entry, plan) for entry in manifest["experiments"]]
            if any(changes):
                manifest["status"] = "partial"
                self._remove_verdict()
            for last in ("experiments", "notebooks", "modules"):  # the long fields go last
                manifest[last] = manifest.pop(last)
            self._save(manifest)
        self._claimed = plan.identity
        return any(changes)

    def holds(self, experiment: Experiment) -> bool:
        """Whether the folder has this experiment's results, up to date."""
        return experiment.key in {entry["key"] for entry in self.current()}

    def store(self, experiment: Experiment, outcome: Outcome) -> None:
        """Write the files, then the manifest. Checksums tell if a crash came between.

        Of a system's models, only that of the first seed is kept.
        """
        system, seed = experiment.system, experiment.seed
        with self._changing() as manifest:
            entries = manifest["experiments"]
            entries[:] = [old for old in entries if _system_and_seed(old) != (system, seed)]
            siblings = [old for old in entries if old["system"] == system]
            entry = _new_entry(system, seed, experiment.key)
            for kind, records in outcome.records.items():
                self._write_records(entry, kind, records, siblings)
            if texts := [record["output"] for record in outcome.records.get("outputs", ())]:
                entry["outputs_digest"] = _checksums({"texts": json_bytes(texts)})["texts"]
            if experiment.own:
                entry["installation"] = installation_digest()
            seeds = [seed, *(old["seed"] for old in siblings if not old["stale"])]
            if outcome.model and seed == min(seeds, key=manifest["seeds"].index):
                write_folder(self.path / MODELS / system, outcome.model)
                for old in siblings:
                    for name in old.pop("model", ()):
                        old.get("checksums", {}).pop(name, None)
                entry["model"] = {name: len(data) for name, data in outcome.model.items()}
                entry.setdefault("checksums", {}).update(_checksums(outcome.model))
            entries.append({**entry, **outcome.facts})

    def replace_scores(
        self,
        system: str,
        seed: int | None,
        rows: Records,
        notices: Iterable[str],
        outputs: Records | None = None,
        cases: Records | None = None,
    ) -> None:
        """Swap one experiment's scores and notices. All else stays, its staleness included.

        One that the run lacks, such as a new control, is added. `outputs` are the stored ones
        with new scores of their own.
        """
        with self._changing() as manifest:
            entries = manifest["experiments"]
            if (system, seed) not in map(_system_and_seed, entries):
                entries.append(_new_entry(system, seed, key="rescored") | {"seconds": {}})
            siblings = [entry for entry in entries if entry["system"] == system]
            entry = siblings.pop([each["seed"] for each in siblings].index(seed))
            self._write_records(entry, "scores", rows, siblings)
            for kind, records in (("outputs", outputs), (CASES, cases)):
                if records is not None:
                    self._write_records(entry, kind, records, siblings)
            entry["notices"] = list(notices)

    def remove_experiment(self, system: str, seed: int | None) -> None:
        """Remove one experiment's entry and records."""
        with self._changing() as manifest:
            entries = manifest["experiments"]
            (entry,) = (each for each in entries if _system_and_seed(each) == (system, seed))
            entries.remove(entry)
            siblings = [each for each in entries if each["system"] == system]
            for kind in list(entry["records"]):
                self._write_records(entry, kind, [], siblings)

    def update(self, **changes: Any) -> None:
        """Set fields of the manifest."""
        with self._locked():
            write_json(self.path / MANIFEST, {**self.manifest, **changes})

    @contextmanager
    def reserved(self, plan: Plan) -> Iterator[None]:
        """Keep other commands out of the folder, and clear what the last one left behind."""
        self.check(plan)
        _ = plan.dataset  # bad input is refused before the folder is made
        with self.exclusive():
            if any((self.path / name).exists() for name in VERDICT_FILES):
                self._delete(REPORT)
                self._remove_verdict()
            if self.claim(plan):
                self._delete(REPORT)  # the command writes it again
            self._remove_drafts()
            yield

    @contextmanager
    def exclusive(self) -> Iterator[None]:
        """Refuse at once if another command is writing here."""
        self._make()
        lock = FileLock(self.path / ".command.lock")
        try:
            lock.acquire(timeout=0)
        except Timeout:
            raise InputError(
                f"another xstyle command is writing to {self.path}: wait, or choose another --out"
            ) from None
        try:
            self._is_exclusive = True
            yield
        finally:
            self._is_exclusive = False
            lock.release()

    @contextmanager
    def timed(self) -> Iterator[None]:
        """Record when a command began and how it ended."""
        start, status = time.monotonic(), "failed"
        timings: dict[str, Any] = {"started": now()}
        self.update(status="running", timings=timings, models={})
        try:
            yield
            status = "complete"
        except (KeyboardInterrupt, Stopped):
            status = "stopped"
            raise
        finally:
            timings["seconds"] = round(time.monotonic() - start, 1)
            self.update(status=status, timings=timings)

    @contextmanager
    def _locked(self) -> Iterator[None]:
        self._make()
        with FileLock(self.path / ".files.lock"):
            yield

    @contextmanager
    def _changing(self) -> Iterator[Manifest]:
        """Yield the manifest for a change of results, and remove the outdated report."""
        with self._locked():
            manifest = self.manifest
            if self._claimed not in (None, manifest["identity"]):
                raise InputError(f"{self.path} was started again with other settings: {_CURE}")
            self._delete(REPORT)
            if manifest["status"] != "running":  # a running command's red verdict outlives a kill
                self._remove_verdict()
            yield manifest
            self._save(manifest)

    def _update_staleness(self, entry: Entry, plan: Plan) -> bool:
        """Mark an entry as stale, damaged or neither, and return whether that changed."""
        is_current = _is_current(entry, plan)
        is_handout = (self.path / KIT).is_dir()
        if not (is_current or entry["stale"] or "installation" in entry) and is_handout:
            raise InputError(
                f"{self.path} was packed with other code or libraries, and would lose its "
                f"results: open it with corpus = None and use run.add, or {_CURE}"
            )
        before = entry["stale"], entry.pop("damaged", False)
        if is_damaged := any(_damaged_files(self.path, entry, _KINDS)):
            entry["damaged"] = True
        entry["stale"] = is_damaged or not is_current
        return before != (entry["stale"], is_damaged)

    def _clear(self) -> None:
        """Before a retry, drop the controls that ran under the failed settings."""
        with nullcontext() if self._is_exclusive else self.exclusive():
            for entry in self.manifest["experiments"]:
                self._delete(*(f"{kind}/{entry['system']}.jsonl" for kind in _RECORD_KINDS))
            self._delete(RESULTS, REPORT)
            self._remove_verdict()

    def _remove_verdict(self) -> None:
        for path in foreign_files(self.path):
            set_aside(path)
        self._delete(*VERDICT_FILES)

    def _delete(self, *names: str) -> None:
        for name in names:
            (self.path / name).unlink(missing_ok=True)

    def _remove_drafts(self) -> None:
        """Delete the temporary files of writes that a kill cut short."""
        with self._locked():
            for inner in ("", "notebooks", *_KINDS):
                for draft in (self.path / inner).glob(".*.????????.part"):
                    shutil.rmtree(draft) if draft.is_dir() else draft.unlink()

    def _make(self) -> None:
        try:
            self.path.mkdir(parents=True, exist_ok=True)
        except (PermissionError, NotADirectoryError, FileExistsError, FileNotFoundError) as error:
            raise InputError(
                f"cannot make {self.path} ({error.strerror}): choose another folder with --out"
            ) from None

    def _save(self, manifest: Manifest) -> None:
        """Write the manifest and the results, in an order that does not depend on `--jobs`."""
        entries = manifest["experiments"]
        entries.sort(key=lambda entry: (entry["system"], entry["seed"] or 0))
        try:
            earlier = self._results()
        except InputError:  # scores/ has them too
            earlier = []
        rows = self._scores(entries, earlier)
        write_json(self.path / MANIFEST, manifest)
        write_json(self.path / RESULTS, {"format": RESULTS_FORMAT, "rows": rows})

    def _results(self) -> Records:
        if not (self.path / RESULTS).exists():
            return []
        return list(self._document(RESULTS, RESULTS_FORMAT, "rows")["rows"])

    def _scores(self, entries: Iterable[Entry], earlier: Records) -> Records:
        """The experiments' rows: from scores/ where that is whole, and else from `earlier`."""
        rows = []
        for entry in entries:
            if any(_damaged_files(self.path, entry, ["scores"])):
                rows += [row for row in earlier if _system_and_seed(row) == _system_and_seed(entry)]
            else:
                rows += self.seed_records("scores", entry["system"], entry["seed"])
        return rows

    def _write_records(self, entry: Entry, kind: str, new: Records, siblings: list[Entry]) -> None:
        """A system's seeds share one file."""
        system, others = entry["system"], [sibling["seed"] for sibling in siblings]
        kept = [record for record in self.records(kind, system) if record["seed"] in others]
        ordered = sorted([*kept, *new], key=lambda record: record["seed"] or 0)
        write_atomically(self.path / kind / f"{system}.jsonl", json_lines(ordered))
        describe_records(entry, kind, new)

    def _kit_header(self) -> dict[str, Any] | None:
        path = self.path / KIT / KIT_HEADER
        if not path.is_file():
            return None
        try:
            header = dict(json.loads(path.read_bytes()))
        except (ValueError, TypeError):
            raise InputError(f"{self.path / KIT} {_DAMAGED_KIT}") from None
        if header.get("format") != KIT_FORMAT:
            raise InputError(f"{path} has format {header.get('format')!r}: upgrade xstyle")
        return header

    def _document(self, name: str, known_format: int, required: str) -> dict[str, Any]:
        path = self.path / name
        try:
            document = json.loads(path.read_bytes())
            found = document["format"]
            if found == known_format:
                _ = document[required]
                return dict(document)
        except (ValueError, KeyError, TypeError):
            raise InputError(f"{path} is damaged: restore it, or run into another --out") from None
        raise InputError(f"{path} has format {found!r}, not {known_format}: upgrade xstyle")


def json_lines(records: Records) -> bytes:
    return encode("".join(json.dumps(record, ensure_ascii=False) + "\n" for record in records))


def describe_records(entry: Entry, kind: str, records: list[dict[str, Any]]) -> None:
    """Enter the count and checksum of an experiment's records in its manifest entry."""
    entry["records"][kind] = len(records)
    entry.setdefault("checksums", {}).update(_checksums({kind: records}))


def _read_records(path: Path) -> list[dict[str, Any]]:
    """The lines that can be read. Whether any is lost shows against the manifest."""
    records = []
    for line in path.read_bytes().splitlines() if path.is_file() else ():
        try:
            record = json.loads(line)
        except ValueError:
            continue
        if isinstance(record, dict) and "seed" in record:
            records.append(record)
    return records


def _checksums(contents: Mapping[str, bytes | list[dict[str, Any]]]) -> dict[str, str]:
    """Of a model's files, and of one seed's records, whatever their line endings."""
    return {
        name: hashlib.sha256(
            content if isinstance(content, bytes) else json.dumps(content).encode()
        ).hexdigest()[:16]
        for name, content in contents.items()
    }


def _damaged_files(run: Path, entry: Entry, kinds: Collection[str]) -> Iterator[Path]:
    """An experiment's files of these kinds that are missing, cut short or altered."""
    for kind, count in entry["records"].items():
        if kind in kinds:
            path = run / kind / f"{entry['system']}.jsonl"
            records = [line for line in _read_records(path) if line["seed"] == entry["seed"]]
            if len(records) != count or not _is_intact(entry, kind, records):
                yield path
    for name, size in entry.get("model", {}).items() if MODELS in kinds else ():
        path = run / MODELS / entry["system"] / name
        data = path.read_bytes() if path.is_file() else b""
        if len(data) != size or not _is_intact(entry, name, data):
            yield path


def _is_intact(entry: Entry, name: str, content: bytes | list[dict[str, Any]]) -> bool:
    if known := entry.get("checksums", {}).get(name):
        return bool(known == _checksums({name: content})[name])
    # Without a checksum, as in the first release's runs, a file must at least parse.
    try:
        if isinstance(content, list):
            return all(record.keys() == content[0].keys() for record in content)
        safetensors.deserialize(content) if name.endswith(".safetensors") else json.loads(content)
    except (ValueError, safetensors.SafetensorError):
        return False
    return True


def _is_current(entry: dict[str, Any], plan: Plan) -> bool:
    if entry["system"] in (*SYSTEMS, *OWN, *UNTRAINED):
        return bool(entry["key"] == plan.experiment(entry["system"], entry["seed"]).key)
    # An added row whose file is not loaded stays current until xstyle or a library changes.
    return not entry["stale"] and entry.get("installation") == installation_digest()


def _is_retry(stored: Manifest, plan: Plan) -> bool:
    """An unfinished run with no model or added system has nothing to lose to other settings."""
    has_model = any({"model", "installation"} & entry.keys() for entry in stored["experiments"])
    is_same_corpus = stored["identity"]["corpus"] == plan.identity["corpus"]
    return is_same_corpus and not has_model and stored["status"] != "complete"


def _system_and_seed(record: dict[str, Any]) -> tuple[str | None, int | None]:
    return record.get("system"), record["seed"]


def _new_entry(system: str, seed: int | None, key: str) -> Entry:
    return {"system": system, "seed": seed, "key": key, "stale": False, "records": {}}


def _new_manifest() -> Manifest:
    return {"format": FORMAT, "status": "partial", "seeds": [], "experiments": [], "notebooks": {}}
