"""What a run is asked to compute: a corpus, settings, systems and seeds.

A `Plan` checks every name and value before any work is done, and lists one `Experiment` for each
system and seed. An experiment's cache keys say what its results depend on. `experiments.py`
computes them.
"""

import hashlib
import json
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import asdict, dataclass, field, replace
from functools import cached_property, lru_cache
from pathlib import Path
from typing import Any, NamedTuple

from xstyle.cache import cached_files, stage_key
from xstyle.corpus.dataset import Dataset
from xstyle.corpus.examples import SPLITS, SUBSTITUTE, Split
from xstyle.corpus.readers.exports import READER_MODULES
from xstyle.corpus.sources import Sources, corpus_kind, corpus_name, load_corpus, source_fingerprint
from xstyle.errors import InputError
from xstyle.metrics.catalogue import REAL_TEXT, scoring_modules
from xstyle.metrics.submissions import Submission
from xstyle.presets import resolve_settings
from xstyle.runs.provenance import Manifest, describe_origin
from xstyle.settings import ADDRESS, DataSettings, EvalSettings, PromptedSettings, Settings
from xstyle.systems.table import (
    CONTROLS,
    GUARD_MODULE,
    HUMAN,
    OLD_FORMATS_MODULE,
    OWN,
    SYSTEMS,
    System,
    find_system,
    name_of,
)

Names = str | Iterable[str]
Seeds = int | str | Iterable[int]
Files = Mapping[str, bytes]

UNTRAINED = (REAL_TEXT, *CONTROLS)  # the rows of every run that need no training
_REVISION = 3  # raise it when experiments.py changes what a stage holds
DATA_STAGE = "data"
# A new version of one of these libraries recomputes the stage that uses it.
_READING_PACKAGES = ("chardet", "cbor2", "openpyxl", "pyarrow", "python-dateutil", "tzdata")
_PREPARING_PACKAGES = ("jieba", "regex", "OpenCC", "numpy", "scipy", "scikit-learn")
_TRAINING_PACKAGES = ("torch", "numpy", "scikit-learn", "sacrebleu", "jieba", "regex")
_JUDGING_PACKAGES = ("scipy", "kenlm", "fasttext", "fasttext-community", "transformers")
_SCORING_PACKAGES = (*_TRAINING_PACKAGES, *_JUDGING_PACKAGES)


class Keys(NamedTuple):
    """Where the cache keeps each stage of an experiment."""

    model: str
    outputs: str
    scores: str


@dataclass(frozen=True)
class Experiment:
    """One system on one corpus with one seed: all that a worker needs to compute it.

    A control has no seed. Nor has `real-text`, which trains the judges and scores real posts.
    """

    system: str
    seed: int | None
    settings: Settings
    dataset: Files = field(repr=False)
    start_from: Files | None = field(default=None, repr=False)  # a model to adapt
    own: System | None = None  # the system's row, if a user wrote it or named it
    judges: Path | None = None  # a packed run's trained judges, which score all its rows
    split: Split = "test"  # the posts that are rewritten and scored
    given: Submission | None = field(default=None, repr=False)  # outputs that were made elsewhere

    @property
    def label(self) -> str:
        return "judges" if self.system == REAL_TEXT else label(self.system, self.seed)

    @property
    def method(self) -> str:
        """The system that makes the outputs. A variant's row has another name."""
        return (self.own and self.own.base) or self.system

    @property
    def has_model(self) -> bool:
        return self.system not in UNTRAINED and not self.given

    @property
    def is_external(self) -> bool:
        return self.has_model and find_system(self.method).is_external

    @property
    def is_guarded(self) -> bool:
        if not self.has_model:
            return False
        row = find_system(self.method)
        return self.settings.flat()[row.guard_setting] if row.guard_setting else row.is_guarded

    def keys(self, device: str) -> Keys:
        """Each stage's key includes the one before, so a change recomputes only what follows."""
        settings = self.settings.flat()
        scoring = {name: settings.pop(name) for name in list(settings) if name.startswith("eval.")}
        inputs: dict[str, Any] = {
            "revision": _REVISION,
            "system": self.method,
            "data": hashlib.sha256(self.dataset["dataset.json"]).hexdigest(),
        }
        if self.given:
            modules = ["xstyle.metrics.submissions"]
            inputs["given"] = hashlib.sha256(ascii(self.given).encode()).hexdigest()
        elif self.system in UNTRAINED:
            modules = ["xstyle.systems.controls"]
        else:
            row = find_system(self.method)
            modules = ["xstyle.systems.model", row.method.partition(":")[0]]
            modules += [OLD_FORMATS_MODULE] * bool(self.start_from)
            inputs.update({name: settings[name] for name in filter(row.reads, settings)})
            inputs.update(seed=self.seed, device=device)
            inputs["start_from"] = self.start_from and _digest(self.start_from)
        if self.is_external:
            inputs["weights"] = _folder_checksum(self.settings.prompted)
        model = stage_key(inputs, modules, _TRAINING_PACKAGES)
        decoders = ["xstyle.corpus.dataset", *[GUARD_MODULE] * self.is_guarded]
        outputs = stage_key({"model": model, "split": self.split}, decoders)
        # Scores made offline lack some metrics, and must not pass for whole ones later.
        header, dev = self.dataset["dataset.json"], self.dataset["dev.jsonl"]
        pretrained = _pretrained_judges(header, dev, self.settings.eval)
        scoring.update(outputs=outputs, threads=self.settings.threads, judges=pretrained)
        scoring["row"] = self.system
        scores = stage_key(scoring, scoring_modules(), _SCORING_PACKAGES)
        return Keys(model, outputs, scores)

    @property
    def key(self) -> str:
        """What a run folder remembers, to tell whether its copy of the results is still current."""
        return self.keys(self.settings.device).scores


class Plan:
    """A corpus, a preset and overrides, with the systems (`only` and `also`) and seeds to train."""

    def __init__(
        self,
        corpus: Sources,
        preset: str,
        *,
        seeds: Seeds = 0,
        only: Names | None = None,
        overrides: Mapping[str, Any] | None = None,
        start_from: Files | None = None,
        also: Iterable[str] = (),
    ) -> None:
        if not isinstance(overrides, Mapping | None):
            raise InputError(f"settings={overrides!r}: give a mapping like {{'train.steps': 2}}")
        self.corpus, self.preset, self.start_from = corpus, preset, start_from
        self.seeds = _parse_seeds(seeds)
        self.kind = corpus_kind(corpus)
        given = resolve_settings(preset, None, overrides, kind=self.kind)
        self._data_settings = given.data
        self.address = given.prompted.address  # `overrides` has only its checksum
        parsed = given.flat()
        self.overrides = {name: parsed[name] for name in sorted(overrides or {})}
        if self.overrides.get("data.accounts"):
            # Its content counts, through the corpus's checksum. Its path must not be stored.
            self.overrides["data.accounts"] = Path(self.overrides["data.accounts"]).name
        everything = preset == "smoke" or self.kind == "generated"
        self._wanted = _wanted_systems(only, everything=everything)
        self._wanted += [name for name in also if name in SYSTEMS and name not in self._wanted]
        for system in self._wanted:
            self.settings(system)  # refuses an override that does not suit the system

    def settings(self, system: str | None = None) -> Settings:
        """The preset, then the system's own variant of it, then the overrides."""
        variant = None if system in UNTRAINED else system
        overrides = self.overrides | {ADDRESS: self.address}
        return resolve_settings(self.preset, variant, overrides, kind=self.kind)

    @cached_property
    def identity(self) -> dict[str, Any]:
        """Two plans may share a run folder if they agree on this."""
        return {
            "corpus": source_fingerprint(self.corpus, self._data_settings),
            "preset": self.preset,
            "overrides": self.overrides,
            "start_from": self.start_from and _digest(self.start_from),
        }

    @cached_property
    def dataset_key(self) -> str:
        content = self.identity["corpus"]
        return dataset_key(
            self.corpus, self._data_settings, content, adapting=bool(self.start_from)
        )

    @cached_property
    def dataset(self) -> Dataset:
        return Dataset.from_files(self._dataset_files)

    @cached_property
    def _dataset_files(self) -> Files:
        adapting = bool(self.start_from)
        return _prepared_files(
            self.corpus, self._data_settings, self.dataset_key, adapting=adapting
        )

    def share_dataset(self, other: "Plan") -> None:
        """Use the copy in memory of another plan that has the same `dataset_key`."""
        self.dataset, self._dataset_files = other.dataset, other._dataset_files

    @property
    def skipped(self) -> list[str]:
        """The systems that read an author's history, where the corpus names no authors."""
        if self.dataset.has_authors:
            return []
        return [name for name in self._wanted if find_system(name).needs_authors]

    @property
    def systems(self) -> list[str]:
        return [name for name in self._wanted if name not in self.skipped]

    def experiment(self, system: str, seed: int | None) -> Experiment:
        start_from = None if system in UNTRAINED else self.start_from
        settings, files = self.settings(system), self._dataset_files
        return Experiment(system, seed, settings, files, start_from, OWN.get(system))

    def experiments(self, systems: Sequence[str]) -> list[Experiment]:
        """The judges first, as every score waits for them. The quick controls come last."""
        judges, *controls = (self.experiment(name, None) for name in untrained(self.dataset))
        trained = [self.experiment(name, seed) for seed in self.seeds for name in systems]
        return [judges, *trained, *controls] if len(self.dataset.styles) > 1 else trained

    def describe(self) -> Manifest:
        """The fields of the manifest that follow from the plan."""
        dataset = self.dataset
        return {
            "identity": self.identity,
            "data": {
                "name": dataset.name,
                "kind": self.kind,
                "generated": dataset.generated,
                "trained_on_substitute": SUBSTITUTE in dataset.notices,
                "checksum": dataset.fingerprint,
                "cache_key": self.dataset_key,
                "styles": list(dataset.styles),
                "has_authors": dataset.has_authors,
                "leaked": _leaked(dataset),
                **describe_origin(self.corpus, dataset),
                "posts": {split: len(getattr(dataset, split)) for split in SPLITS},
            },
            "settings": self.settings().flat(),
            "skipped": self.skipped,
        }

    def difference(self, stored: dict[str, Any]) -> str:
        """In words, the first thing in which a stored identity differs from this plan's."""
        asked = self.identity
        if stored["preset"] != asked["preset"]:
            return f"preset {stored['preset']!r}, not {asked['preset']!r}"
        for name in sorted({*stored["overrides"], *asked["overrides"]}):
            old, new = (side["overrides"].get(name, "the preset's") for side in (stored, asked))
            if old != new:
                return f"other settings ({name} is {old}, not {new})"
        return "another corpus" if stored["corpus"] != asked["corpus"] else "another starting model"


def load_dataset(sources: Sources, settings: DataSettings) -> Dataset:
    """Read and prepare a corpus, unless the cache has it already."""
    key = dataset_key(sources, settings, source_fingerprint(sources, settings))
    return Dataset.from_files(_prepared_files(sources, settings, key))


def dataset_key(
    sources: Sources, settings: DataSettings, fingerprint: str, *, adapting: bool = False
) -> str:
    inputs = {
        "content": fingerprint,  # covers the accounts table too
        "name": corpus_name(sources),
        "settings": asdict(replace(settings, accounts="")),
        "adapting": adapting,
    }
    modules = ["xstyle.corpus.sources", "xstyle.corpus.preparation", *READER_MODULES]
    return stage_key(inputs, modules, [*_READING_PACKAGES, *_PREPARING_PACKAGES])


def untrained(dataset: Dataset) -> list[str]:
    """The judges' own rows, then the controls that the corpus allows."""
    has_references = any(post.references for post in dataset.test)
    return [name for name in UNTRAINED if name != HUMAN or has_references]


def label(system: str, seed: int | None) -> str:
    return system if seed is None else f"{system} (seed {seed})"


def default_folder(corpus: Sources, preset: str) -> Path:
    """`runs/<corpus>-<preset>`, the same place whether asked from a notebook or beside it."""
    above = Path("..") if is_notebook_folder(Path.cwd()) else Path()
    return above / "runs" / f"{corpus_name(corpus)}-{preset}"


def is_notebook_folder(folder: Path) -> bool:
    """Whether it is `notebooks` or `notebooks-NAME`, whose runs are kept beside it."""
    return folder.name.partition("-")[0] == "notebooks"


def parse_names(names: Names) -> list[str]:
    """Accept a list, or the comma-separated text of a command line. A `.py` file is a method."""
    parts = names.split(",") if isinstance(names, str) else map(str, names)
    return list(dict.fromkeys(name_of(part.strip()) for part in parts if part.strip()))


def _prepared_files(
    sources: Sources, settings: DataSettings, key: str, *, adapting: bool = False
) -> dict[str, bytes]:
    def make() -> dict[str, bytes]:
        from xstyle.corpus.preparation import prepare  # with scikit-learn, seconds to import

        return prepare(load_corpus(sources, settings), settings, adapting=adapting).to_files()

    return cached_files(DATA_STAGE, key, make)


def _leaked(dataset: Dataset) -> int:
    """How many test posts the training split holds, word for word. Preparation leaves none."""
    training = {post.tokens for post in dataset.train}
    return sum(post.tokens in training for post in dataset.test)


def _wanted_systems(only: Names | None, *, everything: bool) -> list[str]:
    if only is None:
        return [n for n, s in SYSTEMS.items() if (s.in_chain if everything else s.is_main)]
    return [find_system(name).name for name in parse_names(only) if name not in CONTROLS]


def _parse_seeds(seeds: Seeds) -> list[int]:
    parts = list(map(str, seeds)) if isinstance(seeds, list | tuple | range) else [str(seeds)]
    parts = parse_names(",".join(parts).strip("[]"))
    if not parts or not all(part.isdecimal() and int(part) < 2**32 for part in parts):
        raise InputError(f"seeds={seeds!r}: give one or more whole numbers from 0 to 2**32 - 1")
    return list(dict.fromkeys(map(int, parts)))


@lru_cache(maxsize=4)
def _pretrained_judges(header: bytes, dev: bytes, settings: EvalSettings) -> list[str | None]:
    """The signature of each pretrained judge, or None if it is unavailable. May download them."""
    if (facts := json.loads(header))["generated"] or len(facts["styles"]) == 1:
        return []
    from xstyle.hub import try_locate
    from xstyle.metrics.meaning import judge_models

    files = {"dataset.json": header, "dev.jsonl": dev, "test.jsonl": b"", "train.jsonl": b""}
    found = map(try_locate, judge_models(Dataset.from_files(files), settings).values())
    return [model and model.signature for model in found]


def _folder_checksum(settings: PromptedSettings) -> str | None:
    """A model in a folder may be trained further under the same name."""
    from xstyle.hub import Source, locate

    is_folder = (
        settings.model and not settings.address and Path(settings.model).expanduser().is_dir()
    )
    return locate(Source(settings.model)).revision if is_folder else None


def _digest(files: Files) -> str:
    sums = {name: hashlib.sha256(data).hexdigest() for name, data in files.items()}
    return hashlib.sha256(json.dumps(sums, sort_keys=True).encode()).hexdigest()[:16]
