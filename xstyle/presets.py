"""The presets, each stated as its differences from the default settings."""

from collections.abc import Mapping
from typing import Any

from xstyle.errors import unknown_name
from xstyle.settings import Settings
from xstyle.systems.table import find_system

PRESETS: dict[str, dict[str, Any]] = {
    "smoke": {
        "data.planted_authors": 12,
        "data.planted_posts": 800,
        "train.warm_steps": 20,
        "train.critic_steps": 4,
        "train.steps": 4,
        "train.checks": 2,
        "train.dev_cases": 20,
        "train.batch": 16,
        "model.width": 32,
        "model.feed_forward": 64,
        "model.layers": 1,
        "eval.resamples": 100,
        "eval.personal_cases": 20,
        "eval.judge_steps": 20,
    },
    "laptop": {},
    "full": {},
    "paper": {},
}


def resolve_settings(
    preset: str,
    system: str | None = None,
    overrides: Mapping[str, Any] | None = None,
    *,
    generated: bool = False,
) -> Settings:
    """Apply the preset, then the system's variant, then the user's overrides."""
    if preset not in PRESETS:
        raise unknown_name("preset", preset, PRESETS)
    variant = find_system(system).variant if system else {}
    return Settings().updated({**PRESETS[preset], **variant, **(overrides or {})}).checked()
