"""The settings in a run's manifest, which an earlier release may have written."""

from collections.abc import Mapping
from typing import Any

from xstyle.settings import Settings

# A planted corpus from before these knobs is the one that has them all at 0.
_WITHOUT_KNOBS = {f"data.{knob}": 0 for knob in ("context", "drift", "rarity", "distractors")}
_RENAMED = {"aids.copy_gate": "aids.pointer"}


def stored_settings(manifest: Mapping[str, Any]) -> Settings:
    """The run's settings that still exist."""
    return Settings.from_stored(implied_overrides(manifest) | _renamed(manifest["settings"]))


def stored_overrides(manifest: Mapping[str, Any]) -> dict[str, Any]:
    """The run's overrides, as a system that is added today can take them."""
    renamed, known = _renamed(manifest["identity"]["overrides"]), Settings().flat()
    return implied_overrides(manifest) | {name: renamed[name] for name in renamed if name in known}


def lost_overrides(manifest: Mapping[str, Any]) -> list[str]:
    """The run's overrides that no longer have any effect."""
    return sorted({*manifest["identity"]["overrides"]} - {*Settings().flat(), *_RENAMED})


def implied_overrides(manifest: Mapping[str, Any]) -> dict[str, Any]:
    """The settings under which today's code generates the run's planted corpus."""
    is_earlier = manifest["data"]["generated"] and "data.context" not in manifest["settings"]
    return _WITHOUT_KNOBS if is_earlier else {}


def _renamed(stored: Mapping[str, Any]) -> dict[str, Any]:
    return {_RENAMED.get(name, name): value for name, value in stored.items()}
