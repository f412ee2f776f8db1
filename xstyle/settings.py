"""Every setting, the presets, and the rule that combines them."""

import math
from collections.abc import Mapping
from dataclasses import asdict, dataclass, field, fields, replace
from typing import Any, Literal, get_args, get_type_hints

from xstyle.corpus.settings import DataSettings
from xstyle.errors import InputError, unknown_name


@dataclass(frozen=True, kw_only=True)
class ModelSettings:
    width: int = 96
    layers: int = 2
    heads: int = 4


@dataclass(frozen=True, kw_only=True)
class TrainSettings:
    warm_steps: int = 2000
    steps: int = 200


@dataclass(frozen=True, kw_only=True)
class EvalSettings:
    """The `eval.` settings: what scoring may cost."""

    resamples: int = 1000  # of the bootstrap
    personal_cases: int = 1000  # test cases rewritten under ten histories
    judge_steps: int = 600  # of the Transformer judge


@dataclass(frozen=True, kw_only=True)
class Settings:
    """All that decides an experiment besides its corpus, system and seed."""

    data: DataSettings = field(default_factory=DataSettings)
    model: ModelSettings = field(default_factory=ModelSettings)
    train: TrainSettings = field(default_factory=TrainSettings)
    eval: EvalSettings = field(default_factory=EvalSettings)
    device: Literal["auto", "cpu", "cuda"] = "auto"
    threads: int = 1  # per experiment, whatever the number of jobs

    def flat(self) -> dict[str, Any]:
        """Every setting under its dotted name."""
        flat = {}
        for name, value in asdict(self).items():
            if isinstance(value, dict):
                flat.update({f"{name}.{key}": inner for key, inner in value.items()})
            else:
                flat[name] = value
        return flat

    def updated(self, changes: Mapping[str, Any]) -> "Settings":
        """Apply dotted settings, given as values or as the text of a command line."""
        known = self.flat()
        settings = self
        for name, value in changes.items():
            if name not in known:
                raise unknown_name("setting", name, known)
            section, _, key = name.rpartition(".")
            owner = getattr(settings, section) if section else settings
            owner = replace(owner, **{key: _parse(name, value, get_type_hints(type(owner))[key])})
            settings = replace(settings, **{section: owner}) if section else owner
        return settings


def _parse(name: str, value: Any, kind: Any) -> Any:
    return value if kind not in (int, float) else kind(value)
