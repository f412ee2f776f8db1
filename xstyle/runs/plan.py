"""Prepared corpora, through the cache.

What a run is asked to compute. Every name and value is checked here, before any work.

Whose posts a run was made from, and what a copy for others must not say of them.
"""

import os
from collections.abc import Iterable, Iterator, Mapping, Sequence
from copy import deepcopy
from dataclasses import asdict, replace
from functools import cached_property
from pathlib import Path
from typing import Any, Literal

from xstyle.cache import cached_files, stage_key
from xstyle.corpus.dataset import Dataset
from xstyle.corpus.planted import PLANTED
from xstyle.corpus.public import PUBLIC_NAMES
from xstyle.corpus.readers.documents import documents_in
from xstyle.corpus.readers.records import as_text
from xstyle.corpus.sources import Sources, corpus_kind, corpus_name, load_corpus, source_fingerprint
from xstyle.errors import InputError
from xstyle.presets import resolve_settings
from xstyle.runs.experiments import UNTRAINED, Experiment, Files, Records, digest_files, untrained
from xstyle.settings import ADDRESS, DataSettings, Settings
from xstyle.systems.table import CONTROLS, OWN, SYSTEMS, find_system, name_of
from xstyle.text.platforms import find_platform

STAGE = "data"
_READING = ("chardet", "cbor2", "openpyxl", "pyarrow", "python-dateutil", "tzdata")
_PREPARING = ("jieba", "regex", "OpenCC", "numpy", "scipy", "scikit-learn")


def load_dataset(sources: Sources, settings: DataSettings) -> Dataset:
    """Read and prepare a corpus, unless the cache has it already."""
    key = dataset_key(sources, settings, source_fingerprint(sources, settings))
    return Dataset.from_files(dataset_files(sources, settings, key))


def dataset_files(
    sources: Sources, settings: DataSettings, key: str, *, adapting: bool = False
) -> dict[str, bytes]:
    def make() -> dict[str, bytes]:
        from xstyle.corpus.preparation import prepare  # with scikit-learn, seconds to import

        return prepare(load_corpus(sources, settings), settings, adapting=adapting).to_files()

    return cached_files(STAGE, key, make)


def dataset_key(
    sources: Sources, settings: DataSettings, fingerprint: str, *, adapting: bool = False
) -> str:
    inputs = {
        "content": fingerprint,  # covers the accounts table too
        "name": corpus_name(sources),
        "settings": asdict(replace(settings, accounts="")),
        "adapting": adapting,
    }
    modules = ["xstyle.corpus.sources", "xstyle.corpus.preparation"]
    return stage_key(inputs, modules, [*_READING, *_PREPARING])


Names = str | Iterable[str]
Seeds = int | str | Iterable[int]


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
        self._reading = given.data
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
            self.settings(system)

    def settings(self, system: str | None = None) -> Settings:
        variant = None if system in UNTRAINED else system
        overrides = self.overrides | {ADDRESS: self.address}
        return resolve_settings(self.preset, variant, overrides, kind=self.kind)

    @cached_property
    def identity(self) -> dict[str, Any]:
        """Two plans may share a run folder if they agree on this."""
        return {
            "corpus": source_fingerprint(self.corpus, self._reading),
            "preset": self.preset,
            "overrides": self.overrides,
            "start_from": self.start_from and digest_files(self.start_from),
        }

    @cached_property
    def dataset_key(self) -> str:
        content = self.identity["corpus"]
        return dataset_key(self.corpus, self._reading, content, adapting=bool(self.start_from))

    @cached_property
    def dataset(self) -> Dataset:
        return Dataset.from_files(self._dataset_files)

    @cached_property
    def _dataset_files(self) -> Files:
        adapting = bool(self.start_from)
        return dataset_files(self.corpus, self._reading, self.dataset_key, adapting=adapting)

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
        """The judges first, as every score waits for them. The quick controls fill the last gap."""
        judges, *controls = (self.experiment(name, None) for name in untrained(self.dataset))
        trained = [self.experiment(name, seed) for seed in self.seeds for name in systems]
        return [judges, *trained, *controls] if len(self.dataset.styles) > 1 else trained


def default_folder(corpus: Sources, preset: str) -> Path:
    """`runs/<corpus>-<preset>`, the same place whether asked from a notebook or beside it."""
    above = Path("..") if Path.cwd().name.partition("-")[0] == "notebooks" else Path()
    return above / "runs" / f"{corpus_name(corpus)}-{preset}"


def parse_names(names: Names) -> list[str]:
    """Accept a list, or the comma-separated text of a command line. A `.py` file is a method."""
    parts = names.split(",") if isinstance(names, str) else map(str, names)
    return list(dict.fromkeys(name_of(part.strip()) for part in parts if part.strip()))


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


NAMING_SETTINGS = ("data.user", "data.accounts", "data.columns")  # whose values can name a person
RESTRICTED = ("weibo-douban",)  # built in, but its terms forbid passing the texts on
PRIVATE_NAME, WITHHELD = "private corpus", "withheld"
_BUILT_IN = (*PLANTED, *PUBLIC_NAMES)
_USUAL_STYLES = ("0", "1", "neg", "pos", "negative", "positive", "formal", "informal")

Origin = Literal["public", "restricted", "private"]
Manifest = dict[str, Any]


def describe_origin(plan: Plan) -> dict[str, Any]:
    """For the manifest's `data`. A corpus is built in only if it was asked for by its name."""
    sources = list(plan.corpus) if isinstance(plan.corpus, list | tuple) else [plan.corpus]
    own = [source for source in sources if not (isinstance(source, str) and source in _BUILT_IN)]
    if not own:
        found = "restricted" if set(sources) & set(RESTRICTED) else "public"
        return {"origin": found, "naming_styles": []}
    files = "/".join(name for source in own for name in _file_names(source)).casefold()
    authors = {str(post.user).casefold() for post in plan.dataset.train}
    styles = filter(_may_name, plan.dataset.styles)
    naming = [style for style in styles if style.casefold() in files or style.casefold() in authors]
    return {"origin": "private", "naming_styles": naming}


def origin(manifest: Manifest) -> Origin:
    """An adapted model holds the posts that it came from, and those are unknown."""
    data, identity = manifest["data"], manifest["identity"]
    if identity["start_from"] or any(map(identity["overrides"].get, NAMING_SETTINGS)):
        return "private"
    if data["name"] in PLANTED and identity["corpus"] == source_fingerprint(data["name"]):
        return "public"
    found: Origin = data.get("origin", "private")
    return found


def without_accounts(manifest: Manifest) -> Manifest:
    """Blank the reading options that can name a person, and the paths of local models."""
    manifest = deepcopy(manifest)
    for settings in (manifest["settings"], manifest["identity"]["overrides"]):
        for name, value in settings.items():
            is_path = isinstance(value, str) and (value.startswith("~") or Path(value).anchor)
            if is_path or (value and name in NAMING_SETTINGS):
                settings[name] = WITHHELD
    return manifest


def anonymous(manifest: Manifest) -> Manifest:
    """The manifest without any name from a private corpus. The styles keep their order."""
    is_private, manifest = origin(manifest) == "private", without_accounts(manifest)
    if not is_private:
        return manifest
    data = manifest["data"]
    naming = data.get("naming_styles", [*filter(_may_name, data["styles"])])
    styles = {s: f"style-{n}" for n, s in enumerate(data["styles"], 1) if s in naming}
    telling = [data["name"], *styles, '"', "“"]  # a notice may quote a post
    for entry in manifest["experiments"]:
        entry["notices"] = [n for n in entry["notices"] if not any(t in n for t in telling)]
    for settings in (manifest["settings"], manifest["identity"]["overrides"]):
        if styles and settings.get("data.platform"):
            settings["data.platform"] = WITHHELD
        if settings.get("prompted.prompt"):  # it may quote posts
            settings["prompted.prompt"] = WITHHELD
    data["styles"] = [styles.get(style, style) for style in data["styles"]]
    data.update(name=PRIVATE_NAME, origin="private", naming_styles=[])
    return manifest


def renamed(rows: Records, old: Manifest, new: Manifest) -> Records:
    """The rows of `old`, with their directions named as in `new`, which is of the same data."""
    pairs = list(zip(old["data"]["styles"], new["data"]["styles"], strict=True))
    names = {f"{a}>{b}": f"{c}>{d}" for a, c in pairs for b, d in pairs}
    return [row | {"direction": names.get(row["direction"], row["direction"])} for row in rows]


def _may_name(style: str) -> bool:
    return not find_platform(style) and style.casefold() not in _USUAL_STYLES


def _file_names(source: Any) -> Iterator[str]:
    if isinstance(source, str | os.PathLike) and (path := Path(source).expanduser()).exists():
        yield path.name
        with documents_in(path) as documents:
            yield from (as_text(str(document.path)) for document in documents)
