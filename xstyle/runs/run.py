"""A run as a notebook sees it: ask for experiments, then read their results."""

import os
from collections.abc import Mapping, Sequence
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any

import pandas as pd

from xstyle.cache import find_folder, in_use, note_use
from xstyle.corpus.dataset import Dataset
from xstyle.corpus.readers.reading import SUBSTITUTE
from xstyle.corpus.sources import Sources
from xstyle.errors import InputError, unknown_name
from xstyle.formats.runs import stored_settings
from xstyle.metrics.catalogue import COLUMNS
from xstyle.metrics.evaluator import Evaluator
from xstyle.runs.experiments import UNTRAINED, Experiment, Outcome, run_experiment
from xstyle.runs.folder import MODELS, REPORT, Entry, Manifest, RunFolder, kit_dataset, kit_judges
from xstyle.runs.plan import STAGE, Names, Plan, Seeds, default_folder, load_dataset, parse_names
from xstyle.runs.verdict import Verdict
from xstyle.runs.workers import Workers
from xstyle.settings import DEVICES, Settings
from xstyle.systems.table import OUTSIDE, PROMPTED, SYSTEMS
from xstyle.terminal import duration

if TYPE_CHECKING:
    from xstyle.runs.scoring import Likelihood, Outputs
    from xstyle.systems.model import Model

CHAIN_VARIABLE = "XSTYLE_IN_CHAIN"  # set by `xstyle run`, which has computed every experiment
ADDRESS_VARIABLE = "XSTYLE_CHAIN_ADDRESS"  # the one that `xstyle run` was given
MARKER = "xstyle_complete"
_COLUMNS = {
    "outputs": ["id", "seed", "user", "source_style", "target_style", "source", "output"],
    "curves": ["seed", "step", "phase", "name", "value"],
    "snapshots": ["seed", "step", "source", "target_style", "output"],
}


def open_run(
    run_dir: Path | str | None = None,
    *,
    corpus: "Sources | None" = None,
    preset: str = "laptop",
    seeds: Seeds = 0,
    only: Names | None = None,
    settings: Mapping[str, Any] | None = None,
) -> "Run":
    """Start or extend the run of a corpus. Without `corpus`, open `run_dir` as it stands."""
    if corpus is None or os.environ.get(CHAIN_VARIABLE):
        if run_dir is None:
            raise InputError("there is nothing to open: give a corpus, or a run's folder")
        folder = RunFolder(run_dir)
        if settings and dict(settings) != folder.manifest["identity"]["overrides"]:
            raise InputError("other settings make another run: give its corpus and a new run_dir")
        return Run(folder)
    plan = Plan(corpus, preset, seeds=seeds, only=only, overrides=settings)
    folder = RunFolder(run_dir or default_folder(corpus, preset))
    if folder.claim(plan) and (folder.path / REPORT).exists():
        from xstyle.report.page import write_report

        write_report(Run(folder))  # so that it says which results are from earlier code
    return Run(folder, plan)


class Run:
    """The experiments on one corpus under one set of settings. `open_run` makes one."""

    def __init__(self, folder: RunFolder, plan: Plan | None = None) -> None:
        self._folder, self._plan = folder, plan
        self.path = folder.path
        self.preset: str = folder.manifest["identity"]["preset"]

    def __repr__(self) -> str:
        return f"<Run on {self.manifest['data']['name']} at preset {self.preset}>"

    @property
    def manifest(self) -> Manifest:
        return self._folder.manifest

    @property
    def seeds(self) -> list[int]:
        """The training seeds, in the order they were first asked for."""
        entries = self.manifest["experiments"]
        present = {entry["seed"] for entry in entries if entry.get("added") not in OUTSIDE}
        present.update(self._plan.seeds if self._plan else ())
        return [seed for seed in self.manifest["seeds"] if seed in present]

    @property
    def systems(self) -> list[str]:
        """The systems that the run includes. The controls are there besides."""
        names = {*self.stored, *(self._plan.systems if self._plan else ())} - {*UNTRAINED}
        return [name for name in SYSTEMS if name in names] + sorted(names - {*SYSTEMS})

    @property
    def notices(self) -> list[str]:
        """What a reader of the scores should know, such as why a metric is missing."""
        notices = [SUBSTITUTE] if self.manifest["data"].get("trained_on_substitute") else []
        entries = self.manifest["experiments"]
        for cause, some in (
            ("are from earlier code or libraries", [e for e in entries if _is_outdated(e)]),
            ("have damaged or missing files", [e for e in entries if e.get("damaged")]),
        ):
            if some:
                notices.append(
                    f"the results of {_names(some, entries)} {cause}. They stay until they are "
                    "run again, and no verdict counts them"
                )
        notices += [notice for entry in entries for notice in entry["notices"]]
        return list(dict.fromkeys(notices))

    @property
    def verdict(self) -> Verdict | None:
        """What the last command found, if it ran against a reference."""
        return Verdict.read(self.path)

    @property
    def trained(self) -> list[str]:
        """Those of `systems` that are ready and up to date: asking for them computes nothing."""
        current = self._current()
        return [name for name in self.systems if name in current]

    @property
    def stored(self) -> list[str]:
        """The systems and controls whose files can be read, those of earlier code included."""
        entries = self.manifest["experiments"]
        whole = [entry["system"] for entry in entries if not entry.get("damaged")]
        return list(dict.fromkeys(whole))

    @cached_property
    def settings(self) -> Settings:
        """The preset with the overrides, before any system's variant."""
        return stored_settings(self.manifest)

    @cached_property
    def dataset(self) -> Dataset:
        if self._plan:
            return self._plan.dataset
        data = self.manifest["data"]
        if packed := kit_dataset(self.path):
            return packed
        if cached := find_folder(STAGE, data["cache_key"]):
            return Dataset.load(cached)
        if data["generated"]:
            dataset = load_dataset(data["name"], self.settings.data)
            if dataset.fingerprint == data["checksum"]:
                return dataset
        raise InputError(
            f"the posts of {data['name']} are not in this machine's cache, and a run does not "
            "hold them: open the run with corpus= set to their path, "
            "or ask for one packed --with-posts"
        )

    @cached_property
    def evaluator(self) -> Evaluator:
        evaluator = Evaluator(self.dataset, self.settings.eval)
        evaluator.judges.handed = kit_judges(self.path)
        return evaluator

    def add(
        self,
        system: "Outputs | Model",
        *,
        name: str | None = None,
        settings: Mapping[str, Any] | None = None,
        log_likelihood: "Likelihood | None" = None,
    ) -> str:
        """Add one more row to this run, even a packed one, and return its name in the tables.

        `system` is a system's name, your own method's `.py` file, a file or list of outputs, a
        function `(text, to, history) -> str`, or a model from `xstyle.prompted`. `settings` hold
        for this row alone. A function's `log_likelihood(text, to, history, output)` gives it UMA
        and MRR. Adding under the same name again replaces the row.
        """
        from xstyle.report.page import write_report
        from xstyle.runs.additions import Addition

        addition = Addition(self, self._address, system, name, settings, log_likelihood)
        name = addition.row.name
        if name in SYSTEMS and name in self.trained:
            return name
        experiments = addition.experiments()
        self.require([])  # the controls, which the report sets it beside
        compute(self._folder, experiments, Workers())
        for entry in self.manifest["experiments"]:
            is_replaced = entry["system"] == name and "added" in entry
            if is_replaced and all(entry["seed"] != each.seed for each in experiments):
                self._folder.forget(name, entry["seed"])
        write_report(self)
        return name

    def require(self, systems: Names | None = None) -> list[str]:
        """Compute what is missing of these systems, and return those that are up to date."""
        names = self.systems if systems is None else parse_names(systems)
        if self._plan:
            wanted = [name for name in names if name in self._plan.systems]
            compute(self._folder, self._plan.experiments(wanted), Workers())
        current = self._current()
        return [name for name in names if name in current]

    def results(self) -> pd.DataFrame:
        """Every row of `results.json`. `notices` says if some are from earlier code."""
        return pd.DataFrame(self._folder.rows(), columns=COLUMNS).astype({"seed": "Int64"})

    def outputs(self, system: str, seed: int | None = None) -> pd.DataFrame:
        """A system's rewrites, in the order of `dataset.cases("test")`, for its first seed."""
        return self._table("outputs", system, seed)

    def curves(self, system: str, seed: int | None = None) -> pd.DataFrame:
        """The losses and dev scores logged during training."""
        return self._table("curves", system, seed)

    def snapshots(self, system: str, seed: int | None = None) -> pd.DataFrame:
        """A few dev posts as the system rewrote them at times during training."""
        return self._table("snapshots", system, seed)

    def model(self, system: str) -> "Model":
        from xstyle.systems.model import Model

        entries = self._entries(system)
        if (kind := entries[0].get("added")) in OUTSIDE:
            raise InputError(f"{system} came from a {kind}, so the run holds its outputs alone")
        self._folder.verify(entries, [MODELS])
        if not self._folder.has_text:
            raise InputError(f"{self.path} holds scores alone: ask for a run packed --with-posts")
        model = Model.load(self.path / MODELS / system)
        return model.served_at(self._address) if system == PROMPTED else model

    def complete(self, notebook: str) -> None:
        """Mark a notebook as run to its end. `xstyle run` fails one that lacks the mark."""
        from IPython.display import display

        display({"text/plain": f"{notebook} is complete."}, metadata={MARKER: notebook}, raw=True)

    @property
    def _address(self) -> str:
        """The server that the user named in opening this run. Its files name none."""
        if self._plan:
            return self._plan.address
        return os.environ.get(ADDRESS_VARIABLE, "") if os.environ.get(CHAIN_VARIABLE) else ""

    def _current(self) -> set[str]:
        return {entry["system"] for entry in self._folder.current()}

    def _entries(self, system: str) -> list[Entry]:
        """A system's experiments in the order of their seeds, the stale ones last."""
        self.require([system])
        entries = [entry for entry in self.manifest["experiments"] if entry["system"] == system]
        if not entries:
            raise unknown_name("system in this run", system, [*self.stored, *self.systems])
        order = [*self.seeds, *(entry["seed"] for entry in entries)]
        return sorted(entries, key=lambda e: (e["stale"], "damaged" in e, order.index(e["seed"])))

    def _table(self, kind: str, system: str, seed: int | None) -> pd.DataFrame:
        entries = {entry["seed"]: entry for entry in self._entries(system)}
        if seed is not None and seed not in entries:
            raise InputError(f"{system} has no seed {seed} in this run: choose from {[*entries]}")
        chosen = next(iter(entries)) if seed is None else seed
        self._folder.verify([entries[chosen]], [kind])
        records = [line for line in self._folder.records(kind, system) if line["seed"] == chosen]
        return pd.DataFrame(records, columns=None if records else _COLUMNS[kind])


def _is_outdated(entry: Entry) -> bool:
    return bool(entry.get("stale")) and not entry.get("damaged")


def _names(some: Sequence[Entry], entries: Sequence[Entry]) -> str:
    """Their systems, with the seed where not all of a system's seeds are among them."""
    mixed = {entry["system"] for entry in entries if entry not in some}
    names = (e["system"] + f" (seed {e['seed']})" * (e["system"] in mixed) for e in some)
    return ", ".join(dict.fromkeys(names))


def compute(
    folder: RunFolder, experiments: Sequence[Experiment], workers: Workers, again: bool = False
) -> int:
    """Run and store the experiments that the folder lacks. Returns how many models were trained."""
    trained = 0

    def store(experiment: Experiment, outcome: Outcome) -> str:
        nonlocal trained
        folder.store(experiment, outcome)
        seconds = outcome.facts["seconds"]
        trained += "model" in seconds
        stages = ", ".join(f"{stage} in {duration(time)}" for stage, time in seconds.items())
        return stages or "from the cache"

    missing = {each.label: each for each in experiments if again or not folder.holds(each)}
    with in_use():
        # Those that wait their turn may have a checkpoint or a model in the cache already.
        note_use(*(key for job in missing.values() for each in DEVICES for key in job.keys(each)))
        threads = max((job.settings.threads for job in missing.values()), default=1)
        workers.run(run_experiment, missing, store, threads)
    return trained
