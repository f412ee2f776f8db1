"""A run on disk. The manifest lists an experiment only while all its files are whole."""

import json
import shutil
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from filelock import FileLock, Timeout

from xstyle.corpus.dataset import Dataset
from xstyle.corpus.posts import SPLITS
from xstyle.corpus.readers.split_files import SUBSTITUTE
from xstyle.errors import InputError, Stopped
from xstyle.files import encode, write_atomically, write_folder, write_json
from xstyle.metrics.rows import FORMAT as RESULTS_FORMAT
from xstyle.runs.experiments import UNTRAINED, Experiment, Outcome, Records
from xstyle.runs.kit import KIT
from xstyle.runs.plan import Plan
from xstyle.runs.provenance import installation_digest, now, provenance
from xstyle.runs.verdict import FILES as VERDICT_FILES
from xstyle.systems.table import OWN, SYSTEMS

FORMAT = 1
MANIFEST, RESULTS, REPORT = "manifest.json", "results.json", "report.html"
HISTORY = "past-runs.jsonl"
RECORD_KINDS = ("scores", "outputs", "curves", "snapshots")
CONTENTS = (MANIFEST, RESULTS, REPORT, HISTORY, "notebooks", "models", *RECORD_KINDS)
NAMING_SETTINGS = ("data.user", "data.accounts", "data.columns")  # whose values can name a person

Manifest = dict[str, Any]


class RunFolder:
    def __init__(self, path: Path | str) -> None:
        self.path = Path(path)

    @property
    def manifest(self) -> Manifest:
        if not (self.path / MANIFEST).is_file():
            raise InputError(
                f"{self.path} is not a run, as it has no {MANIFEST}: give a folder that "
                "`xstyle run` wrote, or an unpacked archive of one"
            )
        return self._document(MANIFEST, FORMAT, "experiments")

    def rows(self) -> Records:
        if not (self.path / RESULTS).exists():
            return []
        return list(self._document(RESULTS, RESULTS_FORMAT, "rows")["rows"])

    def records(self, kind: str, system: str) -> Records:
        """The lines of `<kind>/<system>.jsonl`, of every seed. A damaged file counts as missing."""
        try:
            lines = (self.path / kind / f"{system}.jsonl").read_bytes().splitlines()
            return [json.loads(line) for line in lines]
        except (FileNotFoundError, ValueError):
            return []

    def current(self) -> list[dict[str, Any]]:
        """The manifest's entries for the experiments that are not stale."""
        return [entry for entry in self.manifest["experiments"] if not entry.get("stale")]

    def check(self, plan: Plan) -> None:
        """Refuse a folder that holds another run, or files that a run would overwrite."""
        cure = "choose another folder with --out (in a notebook, run_dir)"
        if self.path.is_file():
            raise InputError(f"{self.path} is a file: {cure}")
        if not (self.path / MANIFEST).exists():
            for name in filter(lambda name: (self.path / name).exists(), CONTENTS):
                raise InputError(f"{self.path} is not a run but holds {name}: {cure}")
        elif (stored := self.manifest["identity"]) != plan.identity:
            difference = _difference(stored, plan.identity)
            raise InputError(f"{self.path} holds a run with {difference}: {cure}")

    def claim(self, plan: Plan) -> None:
        """Start a run here or extend it, setting aside what other code or packages computed."""
        self.check(plan)
        described = _describe(plan)  # reads the corpus, so bad input leaves no folder behind
        with self._locked():
            self.check(plan)
            is_new, is_handout = not (self.path / MANIFEST).exists(), (self.path / KIT).is_dir()
            manifest = _new_manifest() if is_new else self.manifest
            manifest.update(described, **provenance())
            manifest["seeds"] = list(dict.fromkeys([*manifest["seeds"], *plan.seeds]))
            for entry in manifest["experiments"]:
                is_current = _is_current(entry, plan)
                if not (is_current or entry["stale"] or "installation" in entry) and is_handout:
                    raise InputError(
                        f"{self.path} was packed with other code or libraries, and would lose its "
                        "results: open it with corpus = None and use run.add, or choose another "
                        "folder with --out (in a notebook, run_dir)"
                    )
                is_stale = not (is_current and self._is_whole(entry))
                if is_stale != entry["stale"]:
                    entry["stale"], manifest["status"] = is_stale, "partial"
                    self._remove(REPORT, *VERDICT_FILES)
            for last in ("experiments", "notebooks", "modules"):  # after what people read
                manifest[last] = manifest.pop(last)
            self._save(manifest)

    def holds(self, experiment: Experiment) -> bool:
        return experiment.key in {entry["key"] for entry in self.current()}

    def store(self, experiment: Experiment, outcome: Outcome) -> None:
        system, seed = experiment.system, experiment.seed
        with self._locked():
            manifest = self.manifest
            entries = manifest["experiments"]
            # A system's seeds share their files, so its stale ones must not stay beside this one.
            entries[:] = [
                old
                for old in entries
                if old["system"] != system or not (old["stale"] or old["seed"] == seed)
            ]
            self._save(manifest)
            # A running command has a red verdict there, which must outlive a kill.
            self._remove(REPORT, *(() if manifest["status"] == "running" else VERDICT_FILES))
            siblings = [old for old in entries if old["system"] == system]
            others = [old["seed"] for old in siblings]
            for kind, records in outcome.records.items():
                self._write_records(kind, system, records, keep=others)
            entry: dict[str, Any] = {
                "system": system,
                "seed": seed,
                "key": experiment.key,
                "stale": False,
                "records": {kind: len(records) for kind, records in outcome.records.items()},
            }
            if experiment.own:
                entry["installation"] = installation_digest()
            if outcome.model and seed == min([seed, *others], key=manifest["seeds"].index):
                write_folder(self.path / "models" / system, outcome.model)
                for old in siblings:
                    old.pop("model", None)
                entry["model"] = {name: len(data) for name, data in outcome.model.items()}
            entries.append({**entry, **outcome.facts})
            self._save(manifest)

    def update(self, **changes: Any) -> None:
        with self._locked():
            write_json(self.path / MANIFEST, {**self.manifest, **changes})

    @contextmanager
    def held(self, plan: Plan) -> Iterator[None]:
        """Keep other commands out of the folder, and clear what the last one left behind."""
        self.check(plan)
        _ = plan.dataset  # bad input is refused before the folder is made
        self._make()
        lock = FileLock(self.path / ".command.lock")
        try:
            lock.acquire(timeout=0)
        except Timeout:
            raise InputError(
                f"another xstyle command is writing to {self.path}: wait, or choose another --out"
            ) from None
        try:
            if any((self.path / name).exists() for name in VERDICT_FILES):
                self._remove(REPORT, *VERDICT_FILES)
            self.claim(plan)
            self._remove_drafts()
            yield
        finally:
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

    def _remove(self, *names: str) -> None:
        for name in names:
            (self.path / name).unlink(missing_ok=True)

    def _remove_drafts(self) -> None:
        """Those of writes that a kill cut short."""
        with self._locked():
            for inner in ("", "notebooks", "models", *RECORD_KINDS):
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
        rows = [
            row
            for entry in entries
            if not entry["stale"]
            for row in self.records("scores", entry["system"])
            if row["seed"] == entry["seed"]
        ]
        write_json(self.path / MANIFEST, manifest)
        write_json(self.path / RESULTS, {"format": RESULTS_FORMAT, "rows": rows})

    def _write_records(self, kind: str, system: str, new: Records, keep: list[int]) -> None:
        kept = [record for record in self.records(kind, system) if record["seed"] in keep]
        ordered = sorted([*kept, *new], key=lambda record: record["seed"] or 0)
        lines = "".join(json.dumps(record, ensure_ascii=False) + "\n" for record in ordered)
        write_atomically(self.path / kind / f"{system}.jsonl", encode(lines))

    def _is_whole(self, entry: dict[str, Any]) -> bool:
        system = entry["system"]
        for kind, count in entry["records"].items():
            if sum(line["seed"] == entry["seed"] for line in self.records(kind, system)) != count:
                return False
        model = self.path / "models" / system
        return all(
            (model / name).is_file() and (model / name).stat().st_size == size
            for name, size in entry.get("model", {}).items()
        )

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


def _is_current(entry: dict[str, Any], plan: Plan) -> bool:
    if entry["system"] in (*SYSTEMS, *OWN, *UNTRAINED):
        return bool(entry["key"] == plan.experiment(entry["system"], entry["seed"]).key)
    # A user's method whose file is not at hand stands for as long as all beneath it does.
    return not entry["stale"] and entry.get("installation") == installation_digest()


def _new_manifest() -> Manifest:
    return {"format": FORMAT, "status": "partial", "seeds": [], "experiments": [], "notebooks": {}}


def _describe(plan: Plan) -> Manifest:
    dataset = plan.dataset
    return {
        "identity": plan.identity,
        "data": {
            "name": dataset.name,
            "kind": plan.kind,
            "generated": dataset.generated,
            "trained_on_substitute": SUBSTITUTE in dataset.notices,
            "checksum": dataset.fingerprint,
            "cache_key": plan.dataset_key,
            "styles": list(dataset.styles),
            "has_authors": dataset.has_authors,
            "leaked": _leaked(dataset),
            "posts": {split: len(getattr(dataset, split)) for split in SPLITS},
        },
        "settings": plan.settings().flat(),
        "skipped": plan.skipped,
    }


def _leaked(dataset: Dataset) -> int:
    """How many test posts the training split holds, word for word. Preparation leaves none."""
    training = {post.tokens for post in dataset.train}
    return sum(post.tokens in training for post in dataset.test)


def _difference(stored: dict[str, Any], asked: dict[str, Any]) -> str:
    if stored["preset"] != asked["preset"]:
        return f"preset {stored['preset']!r}, not {asked['preset']!r}"
    for name in sorted({*stored["overrides"], *asked["overrides"]}):
        old, new = (side["overrides"].get(name, "the preset's") for side in (stored, asked))
        if old != new:
            return f"other settings ({name} is {old}, not {new})"
    return "another corpus" if stored["corpus"] != asked["corpus"] else "another starting model"
