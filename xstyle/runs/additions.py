"""What `run.add` takes, turned into experiments: a system, a file of outputs, or a function.

Stored and prompted models, for those who only want rewrites.
"""

import os
import re
import runpy
import sys
from collections.abc import Callable, Mapping
from dataclasses import asdict, replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

from xstyle.corpus.dataset import Dataset
from xstyle.corpus.readers.documents import open_text
from xstyle.errors import InputError, unknown_name
from xstyle.formats.runs import lost_overrides, stored_overrides
from xstyle.metrics.evaluator import Evaluator
from xstyle.metrics.submissions import Submission, has_prefix, system_name
from xstyle.presets import resolve_settings
from xstyle.runs.experiments import UNTRAINED, Experiment
from xstyle.runs.folder import kit_judges
from xstyle.runs.scoring import Likelihood, Outputs, misalignments, submissions_of
from xstyle.settings import ADDRESS, PromptedSettings, Settings, check_limits, without_address
from xstyle.systems.model import Model
from xstyle.systems.table import OWN, PROMPTED, SYSTEMS, System, find_system, name_of
from xstyle.terminal import say

if TYPE_CHECKING:
    from xstyle.runs.run import Run


_NAME = re.compile(r"[A-Za-z0-9][A-Za-z0-9._+-]{0,63}")  # it names files, on any system
_FUNCTION = re.compile(r"(.+\.py):(\w+)")
_TRIALS = "eval.personal_cases"


class Addition:
    """One more row for a run. Its name and settings are checked before any work is done."""

    def __init__(
        self,
        run: "Run",
        address: str,
        system: Any,
        name: str | None,
        settings: Mapping[str, Any] | None,
        log_likelihood: Likelihood | None,
    ) -> None:
        """`address` is the one that the run was opened with, if any."""
        self._run, self._address = run, address
        self._log_likelihood, self._changes = log_likelihood, dict(settings or {})
        if getattr(system, "system", None) == PROMPTED:  # a model
            own = asdict(system.settings.prompted)
            self._changes = {f"prompted.{key}": own[key] for key in own} | self._changes
            system = PROMPTED
        if isinstance(system, str) and (found := _FUNCTION.fullmatch(system)):
            name, system = name or _plain(found[2]), function_in(Path(found[1]), found[2])
        if log_likelihood and not callable(system):
            raise InputError("log_likelihood goes with a function: leave it out")
        self._outputs: Outputs | None = None if _names_a_system(system) else system
        self._base = find_system(name_of(system)) if self._outputs is None else None
        self.settings = self._resolved()
        self.row = self._variant(self._base, name) if self._base else _outside(system, name)
        self._check()

    def experiments(self) -> list[Experiment]:
        """A function is called here, in this process: it need not be one that can be pickled."""
        run, name = self._run, self.row.name
        own = None if name in SYSTEMS else self.row
        files, judges = run.dataset.to_files(), kit_judges(run.path.resolve())
        one = Experiment(name, None, self.settings, files, own=own, judges=judges)
        if self._outputs is not None:
            return [replace(one, seed=each.seed, given=each) for each in self._given(run.dataset)]
        if lost := lost_overrides(run.manifest):
            say(f"{name} is trained without this run's removed settings: {', '.join(lost)}.")
        seeds = run.seeds or run.manifest["seeds"]
        if one.is_external and own and not self.settings.prompted.temperature:
            seeds = seeds[:1]  # the others would give the same replies
        return [replace(one, seed=seed) for seed in seeds]

    def _given(self, dataset: Dataset) -> list[Submission]:
        assert self._outputs is not None
        evaluator = Evaluator(dataset, self.settings.eval)
        found = submissions_of(self._outputs, evaluator, "test", self._log_likelihood)
        found = [each._replace(system=self.row.name) for each in found]
        if len(found) > 1 and None in (each.seed for each in found):
            raise InputError("some outputs have a `seed` and some have none: give each its own")
        return [
            each._replace(notices=tuple(misalignments(evaluator, [each], "test"))) for each in found
        ]

    def _resolved(self) -> Settings:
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
        return self._with(overrides | changes)

    def _with(self, overrides: Mapping[str, Any]) -> Settings:
        data, system = self._run.manifest["data"], self._base.name if self._base else None
        kind = data.get("kind", "generated" if data["generated"] else "posts")
        return resolve_settings(self._run.preset, system, overrides, kind=kind)

    def _variant(self, base: System, name: str | None) -> System:
        """Under its own name a system has the run's settings. With others it needs another."""
        usual = self._with(stored_overrides(self._run.manifest)).flat()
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


def function_in(path: Path, name: str) -> Callable[..., str]:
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


def _outside(outputs: Outputs, name: str | None) -> System:
    if callable(outputs):
        kind, summary = "function", "the outputs of a Python function"
        usual = getattr(outputs, "__name__", "<")
    else:
        kind, summary = "file", "outputs that were made elsewhere"
        usual = system_name(Path(outputs)) if isinstance(outputs, str | os.PathLike) else "<"
    if name is None and usual.startswith("<"):  # as a lambda's does
        raise InputError("this system has no name for the tables: give one, as name='mine'")
    return System(_plain(usual) if name is None else name, summary, "", family="own", base=kind)


def _describe_prompted(own: PromptedSettings) -> tuple[str, str]:
    """A name and a summary. Of a folder, only the last part."""
    model = _plain(Path(own.model).name.partition("@")[0])[:40]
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


def _plain(name: str) -> str:
    return re.sub(r"[^A-Za-z0-9.+]+", "-", name).strip("-.")


def _check_name(name: Any) -> None:
    cure = "choose another, with --name (in Python, name=)"
    if not (isinstance(name, str) and _NAME.fullmatch(name)) or name.endswith((".py", ".")):
        raise InputError(
            f"{name!r} cannot name a row, which takes up to 64 of A-Z, a-z, 0-9 and . _ + -: {cure}"
        )
    if name.lower() in (*SYSTEMS, *UNTRAINED, *OWN):
        raise InputError(f"{name} is the name of one of xstyle's systems or controls: {cure}")


def load_model(
    folder: Path | str, *, method: Path | str | None = None, address: str | None = None
) -> Model:
    """Open a folder under a run's `models/`. Nothing in it is unpickled or run.

    A model of your own method needs that `method`'s file, which is run. One that was prompted on a
    server needs that server's `address`.
    """
    if method is not None:
        name_of(method)
    folder = Path(folder)
    inside = sorted(path for path in (folder / "models").glob("[!.]*") if path.is_dir())
    if inside:
        raise InputError(f"{folder} is a whole run: give one of its models, such as {inside[0]}")
    return Model.load(folder).served_at(address)


def prompted(model: Path | str | None = None, **settings: Any) -> Model:
    """A language model that rewrites in any style, for `transfer` or for `run.add`.

    `model` is a hub name or a folder, or with `address=` an OpenAI-compatible server's name for
    it. The other arguments are the `prompted.` settings, such as `history=`, and `prompt=`, which
    is its text or a `Path`.
    """
    given = {"model": model, **settings}
    if isinstance(given.get("prompt"), Path):
        given["prompt"] = read_prompt(given["prompt"])
    return prompted_with({f"prompted.{k}": given[k] for k in given if given[k] is not None})


def read_prompt(path: Path) -> str:
    try:
        prompt = open_text(str(path), path.expanduser().read_bytes()).start().strip()
    except OSError as error:
        raise InputError(f"cannot read the prompt {path} ({error.strerror}): give a file") from None
    if "{text}" not in prompt:
        raise InputError(f"{path} has no {{text}}: write that where the post should stand")
    return prompt


def prompted_with(settings: dict[str, Any]) -> Model:
    from xstyle.systems.prompted import AnyStyle

    return AnyStyle(check_limits(Settings().updated(settings)))
