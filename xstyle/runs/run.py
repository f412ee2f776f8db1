"""A run as Python code sees it: ask for experiments, add your own systems, read the results."""

import os
import re
import runpy
import sys
from collections.abc import Callable, Mapping, Sequence
from dataclasses import asdict, replace
from functools import cached_property
from pathlib import Path
from pkgutil import resolve_name
from typing import TYPE_CHECKING, Any

import pandas as pd

from xstyle.cache import find_folder
from xstyle.corpus.dataset import Dataset
from xstyle.corpus.examples import SUBSTITUTE
from xstyle.corpus.sources import Sources
from xstyle.errors import InputError, unknown_name
from xstyle.formats.runs import lost_overrides, stored_overrides, stored_settings
from xstyle.metrics.catalogue import COLUMNS
from xstyle.metrics.evaluator import Evaluator
from xstyle.metrics.submissions import Submission, has_prefix, system_name
from xstyle.presets import resolve_settings
from xstyle.runs.experiments import compute_missing
from xstyle.runs.folder import MODELS, REPORT, Entry, RunFolder
from xstyle.runs.plan import (
    DATA_STAGE,
    UNTRAINED,
    Experiment,
    Names,
    Plan,
    Seeds,
    default_folder,
    load_dataset,
    parse_names,
)
from xstyle.runs.provenance import Manifest
from xstyle.runs.scoring import Likelihood, Outputs, misalignments, submissions_of
from xstyle.runs.verdict import Verdict
from xstyle.runs.workers import Workers
from xstyle.settings import ADDRESS, PromptedSettings, Settings, without_address
from xstyle.systems.table import OUTSIDE, OWN, PROMPTED, SYSTEMS, System, find_system, name_of
from xstyle.terminal import say

if TYPE_CHECKING:
    from xstyle.systems.model import Model


CHAIN_VARIABLE = "XSTYLE_IN_CHAIN"  # set by `xstyle run`, which has computed every experiment
ADDRESS_VARIABLE = "XSTYLE_CHAIN_ADDRESS"  # the one that `xstyle run` was given
MARKER = "xstyle_complete"  # in the metadata of a notebook's last output
CHECKED = "xstyle_check"  # in the metadata of an exercise's output: how the answer was marked
_COLUMNS = {
    "outputs": ["id", "seed", "user", "source_style", "target_style", "source", "output"],
    "curves": ["seed", "step", "phase", "name", "value"],
    "snapshots": ["seed", "step", "source", "target_style", "output"],
}
_NAME = re.compile(r"[A-Za-z0-9][A-Za-z0-9._+-]{0,63}")  # it names files, on any system
_FUNCTION = re.compile(r"(.+\.py):(\w+)")
_TRIALS = "eval.personal_cases"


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
        _write_report(Run(folder))  # so that it says which results are from earlier code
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
        """The contents of `manifest.json`: what was run, on what, and with which code."""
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
                    f"the results of {_list_systems(some, entries)} {cause}. They stay until "
                    "they are run again, and no verdict counts them"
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
        """The prepared posts, from the run's `kit/` or the cache, or generated again."""
        if self._plan:
            return self._plan.dataset
        data = self.manifest["data"]
        if packed := self._folder.packed_dataset():
            return packed
        if cached := find_folder(DATA_STAGE, data["cache_key"]):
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
        """Scores any outputs with the judges that scored this run."""
        evaluator = Evaluator(self.dataset, self.settings.eval)
        evaluator.judges.packed = self._folder.packed_judges()
        return evaluator

    def add(
        self,
        system: "Outputs | Model",
        *,
        name: str | None = None,
        settings: Mapping[str, Any] | None = None,
        log_likelihood: Likelihood | None = None,
    ) -> str:
        """Add one more row to this run, even a packed one, and return its name in the tables.

        `system` is a system's name, your own method's `.py` file, a file or list of outputs, a
        function `(text, to, history) -> str`, or a model from `xstyle.prompted`. `settings` hold
        for this row alone. A function's `log_likelihood(text, to, history, output)` gives it UMA
        and MRR. Adding under the same name again replaces the row.

        The run keeps the outputs and scores but no copy of your code, so opening it runs nothing
        of yours. A function's answers are not cached: if they are costly, add a file instead.
        """
        addition = _Addition(self, self._address, system, name, settings, log_likelihood)
        name = addition.row.name
        if name in SYSTEMS and name in self.trained:
            return name
        experiments = addition.experiments()
        self.require([])  # the controls, for the report to compare it with
        compute_missing(self._folder, experiments, Workers())
        for entry in self.manifest["experiments"]:
            is_replaced = entry["system"] == name and "added" in entry
            if is_replaced and all(entry["seed"] != each.seed for each in experiments):
                self._folder.remove_experiment(name, entry["seed"])
        _write_report(self)
        return name

    def require(self, systems: Names | None = None) -> list[str]:
        """Compute what is missing of these systems, and return those that are up to date."""
        names = self.systems if systems is None else parse_names(systems)
        if self._plan:
            wanted = [name for name in names if name in self._plan.systems]
            compute_missing(self._folder, self._plan.experiments(wanted), Workers())
        current = self._current()
        return [name for name in names if name in current]

    def results(self) -> pd.DataFrame:
        """Every row of `results.json`. `notices` says if some are from earlier code."""
        return pd.DataFrame(self._folder.rows(), columns=COLUMNS).astype({"seed": "Int64"})

    def outputs(self, system: str, seed: int | None = None) -> pd.DataFrame:
        """A system's rewrites, in the order of `dataset.cases("test")`, for its first seed.

        MSSRNet's Tables 4 to 6 show such rewrites side by side.
        """
        return self._table("outputs", system, seed)

    def curves(self, system: str, seed: int | None = None) -> pd.DataFrame:
        """The losses and dev scores logged during training."""
        return self._table("curves", system, seed)

    def snapshots(self, system: str, seed: int | None = None) -> pd.DataFrame:
        """A few dev posts as the system rewrote them at times during training."""
        return self._table("snapshots", system, seed)

    def model(self, system: str) -> "Model":
        """A system's trained model, for its first seed."""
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
        records = self._folder.seed_records(kind, system, chosen)
        return pd.DataFrame(records, columns=None if records else _COLUMNS[kind])


class _Addition:
    """What `Run.add` was given, as a row of the table of systems and its experiments.

    The name and settings are checked on construction, before any work is done.
    """

    def __init__(
        self,
        run: Run,
        address: str,
        system: Any,
        name: str | None,
        settings: Mapping[str, Any] | None,
        log_likelihood: Likelihood | None,
    ) -> None:
        """`address` is the language model server that the run was opened with, if any."""
        self._run, self._address = run, address
        self._log_likelihood, self._changes = log_likelihood, dict(settings or {})
        if getattr(system, "system", None) == PROMPTED:  # a model
            own = asdict(system.settings.prompted)
            self._changes = {f"prompted.{key}": own[key] for key in own} | self._changes
            system = PROMPTED
        if isinstance(system, str) and (found := _FUNCTION.fullmatch(system)):
            name, system = name or _as_name(found[2]), _load_function(Path(found[1]), found[2])
        if log_likelihood and not callable(system):
            raise InputError("log_likelihood goes with a function: leave it out")
        self._outputs: Outputs | None = None if _names_a_system(system) else system
        self._base = find_system(name_of(system)) if self._outputs is None else None
        self.settings = self._resolve_settings()
        self.row = self._variant_row(self._base, name) if self._base else _outside_row(system, name)
        self._check()

    def experiments(self) -> list[Experiment]:
        """A function is called here, in this process: it need not be one that can be pickled."""
        run, name = self._run, self.row.name
        own = None if name in SYSTEMS else self.row
        files, judges = run.dataset.to_files(), RunFolder(run.path.resolve()).packed_judges()
        one = Experiment(name, None, self.settings, files, own=own, judges=judges)
        if self._outputs is not None:
            return [
                replace(one, seed=each.seed, given=each) for each in self._submissions(run.dataset)
            ]
        if lost := lost_overrides(run.manifest):
            say(f"{name} is trained without this run's removed settings: {', '.join(lost)}.")
        seeds = run.seeds or run.manifest["seeds"]
        if one.is_external and own and not self.settings.prompted.temperature:
            seeds = seeds[:1]  # the others would give the same replies
        return [replace(one, seed=seed) for seed in seeds]

    def _submissions(self, dataset: Dataset) -> list[Submission]:
        assert self._outputs is not None
        evaluator = Evaluator(dataset, self.settings.eval)
        found = submissions_of(self._outputs, evaluator, "test", self._log_likelihood)
        found = [each._replace(system=self.row.name) for each in found]
        if len(found) > 1 and None in (each.seed for each in found):
            raise InputError("some outputs have a `seed` and some have none: give each its own")
        return [
            each._replace(notices=tuple(misalignments(evaluator, [each], "test"))) for each in found
        ]

    def _resolve_settings(self) -> Settings:
        run, base, changes = self._run, self._base, self._changes
        Settings().updated(changes)  # refuses a misspelt name
        is_prompted = bool(base and base.name == PROMPTED)
        for name in changes.keys() - {_TRIALS}:
            if name.startswith(("data.", "eval.")):
                raise InputError(f"{name} would make the rows incomparable: start another run")
            if not base or (name.startswith("prompted.") != is_prompted and "." in name):
                raise InputError(f"{name} means nothing to what is being added: leave it out")
        overrides = without_address(stored_overrides(run.manifest))
        if "prompted.model" in changes:  # another model is not on the run's server
            overrides.pop(ADDRESS, None)
        elif self._address:
            overrides[ADDRESS] = self._address
        return self._settings_with(overrides | changes)

    def _settings_with(self, overrides: Mapping[str, Any]) -> Settings:
        data, system = self._run.manifest["data"], self._base.name if self._base else None
        kind = data.get("kind", "generated" if data["generated"] else "posts")
        return resolve_settings(self._run.preset, system, overrides, kind=kind)

    def _variant_row(self, base: System, name: str | None) -> System:
        """Under its own name a system has the run's settings. With others it needs another."""
        usual = self._settings_with(stored_overrides(self._run.manifest)).flat()
        changed = {key: value for key, value in self.settings.flat().items() if value != usual[key]}
        if not changed and name in (None, base.name):
            return base
        if name == base.name:
            raise InputError(f"{name} stands for this run's own settings: choose another name")
        if base.name == PROMPTED:
            usual_name, summary = _describe_prompted(self.settings.prompted)
        else:
            # Text may be a path, which a manifest must not hold.
            shown = (k if isinstance(v, str) else f"{k}={v}" for k, v in changed.items())
            usual_name = f"{base.name}-variant"
            summary = base.name + f" with {', '.join(shown)}" * bool(changed)
        name = usual_name if name is None else name
        return replace(base, name=name, summary=summary, base=base.name)

    def _check(self) -> None:
        row, manifest = self.row, self._run.manifest
        data = manifest["data"]
        if row.needs_authors and not data["has_authors"]:
            raise InputError(f"{row.name} reads histories, and {data['name']} names no authors")
        if self._base and manifest["identity"]["start_from"]:
            raise InputError(
                f"{self._run.path} is an adapted model's run: train {row.name} in another"
            )
        if not self._base and len(data["styles"]) == 1:
            raise InputError(f"{self._run.path} has posts in one style, so it has no cases")
        if row is not self._base:
            _check_name(row.name)
        for entry in manifest["experiments"]:
            is_same = (entry["system"], entry.get("added")) == (row.name, row.base)
            if entry["system"].lower() == row.name.lower() and not is_same:
                raise InputError(
                    f"this run's {entry['system']} is another kind of system, whose results would "
                    "be lost: choose another name, with --name (in Python, name=)"
                )


def _write_report(run: Run) -> None:
    # Imported by name. The report is built from a `Run`, so it sits above this module, but
    # `Run.add` and `open_run` promise to leave it up to date.
    resolve_name("xstyle.report.page:write_report")(run)


def _is_outdated(entry: Entry) -> bool:
    return bool(entry.get("stale")) and not entry.get("damaged")


def _list_systems(some: Sequence[Entry], entries: Sequence[Entry]) -> str:
    """Their systems, with the seed where not all of a system's seeds are among them."""
    mixed = {entry["system"] for entry in entries if entry not in some}
    names = (e["system"] + f" (seed {e['seed']})" * (e["system"] in mixed) for e in some)
    return ", ".join(dict.fromkeys(names))


def _load_function(path: Path, name: str) -> Callable[..., str]:
    """Run a user's file, as Python would but without its `__main__` block."""
    if not (path := path.expanduser()).is_file():
        raise InputError(f"cannot read {path}: check its path")
    sys.path.append(str(path.resolve().parent))  # for the files beside it
    defined = runpy.run_path(str(path))
    functions = [key for key in defined if callable(defined[key]) and not key.startswith("_")]
    if not callable(defined.get(name)):
        raise unknown_name(f"function in {path}", name, functions or ["(it has none)"])
    return defined[name]


def _names_a_system(system: Any) -> bool:
    """Anything else is outputs. A word that names no file is taken for a misspelt system."""
    if not isinstance(system, str | os.PathLike):
        return False
    if system in (*SYSTEMS, *OWN) or str(system).endswith(".py"):
        return True
    path = Path(system).expanduser()
    if "://" in str(system):
        raise InputError(
            "an address needs a model's name too: add `prompted` with --address and --llm "
            "(in Python, add xstyle.prompted(NAME, address=...))"
        )
    if path.is_file() or has_prefix(path):
        return False
    if isinstance(system, str) and re.fullmatch(r"[\w+-]+", system):
        return True
    raise InputError(
        f"{system} is no file of outputs: check its path. For a language model, add `prompted` "
        f"with --llm {system} (in Python, add xstyle.prompted(...))"
    )


def _outside_row(outputs: Outputs, name: str | None) -> System:
    """The row of a function, or of outputs that were made elsewhere."""
    if callable(outputs):
        kind, summary = "function", "the outputs of a Python function"
        usual = getattr(outputs, "__name__", "<")
    else:
        kind, summary = "file", "outputs that were made elsewhere"
        usual = system_name(Path(outputs)) if isinstance(outputs, str | os.PathLike) else "<"
    if name is None and usual.startswith("<"):  # as a lambda's does
        raise InputError("this system has no name for the tables: give one, as name='mine'")
    return System(_as_name(usual) if name is None else name, summary, "", family="own", base=kind)


def _describe_prompted(own: PromptedSettings) -> tuple[str, str]:
    """A row's name and summary. Of a model in a folder, they show only the folder's name."""
    model = _as_name(Path(own.model).name.partition("@")[0])[:40]
    usual = PromptedSettings()
    parts = [model, own.history * (own.history != usual.history)]
    parts += [str(own.posts) * (own.posts != usual.posts), "guarded" * own.guarded]
    histories = {
        "none": "no history",
        "latest": f"up to {own.posts} of the latest posts",
        "similar": f"up to {own.posts} of the most similar posts",
    }
    facts = [
        f"{model or 'the default language model'}{' on a server' * bool(own.address)}",
        f"given {'an edited' if own.prompt else 'the default'} prompt and {histories[own.history]}",
        f"at temperature {own.temperature:g}" * bool(own.temperature),
        "behind the guard" * own.guarded,
    ]
    name = "-".join(filter(None, parts)) or "variant"
    return f"{PROMPTED}-{name}", ", ".join(filter(None, facts))


def _as_name(name: str) -> str:
    return re.sub(r"[^A-Za-z0-9.+]+", "-", name).strip("-.")


def _check_name(name: Any) -> None:
    cure = "choose another, with --name (in Python, name=)"
    if not (isinstance(name, str) and _NAME.fullmatch(name)) or name.endswith((".py", ".")):
        raise InputError(
            f"{name!r} cannot name a row, which takes up to 64 of A-Z, a-z, 0-9 and . _ + -: {cure}"
        )
    if name.lower() in (*SYSTEMS, *UNTRAINED, *OWN):
        raise InputError(f"{name} is the name of one of xstyle's systems or controls: {cure}")
