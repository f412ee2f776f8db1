"""What a run is asked to compute. Every name and value is checked here, before any work."""

from collections.abc import Iterable, Mapping, Sequence
from functools import cached_property
from pathlib import Path
from typing import Any

from xstyle.corpus.dataset import Dataset
from xstyle.corpus.sources import Sources, corpus_kind, corpus_name, source_fingerprint
from xstyle.errors import InputError
from xstyle.presets import resolve_settings
from xstyle.runs.datasets import dataset_files, dataset_key
from xstyle.runs.experiments import UNTRAINED, Experiment, Files, digest_files, untrained
from xstyle.settings import Settings
from xstyle.settings.prompted import ADDRESS
from xstyle.systems.own import name_of
from xstyle.systems.table import CONTROLS, OWN, SYSTEMS, find_system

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
