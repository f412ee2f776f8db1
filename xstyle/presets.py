"""The presets, each stated as its differences from the default settings."""

from collections.abc import Mapping
from dataclasses import fields
from typing import Any

from xstyle.corpus.sources import Kind
from xstyle.errors import unknown_name
from xstyle.settings import AidSettings, Settings
from xstyle.settings.rivals import RIVALS_AT
from xstyle.systems.table import find_system

PRESETS: dict[str, dict[str, Any]] = {
    "smoke": {
        "data.planted_authors": 12,
        "data.planted_posts": 800,
        "train.warm_steps": 20,
        "train.critic_steps": 4,
        "train.steps": 4,
        "train.adapt_steps": 8,
        "train.checks": 1,
        "train.dev_cases": 20,
        "train.batch": 16,
        "baseline.budget": 1,
        "baseline.state": 48,
        "model.width": 32,
        "model.feed_forward": 64,
        "model.layers": 1,
        "eval.resamples": 100,
        "eval.personal_cases": 20,
        "eval.judge_steps": 20,
    },
    "laptop": {},
    "full": {
        "model.width": 128,
        "model.heads": 4,
        "model.layers": 3,
        "model.feed_forward": 256,
        "model.critic_layers": 2,
        "history.tokens": 48,
        "train.warm_steps": 12000,
        "train.critic_steps": 3000,
        "train.steps": 1500,
        "train.batch": 48,
        "train.warm_rate": 2e-3,
        "train.rate": 1e-3,
        "train.checks": 8,
        "train.dev_cases": 1000,
        "aids.writable_words": 0,
        "eval.personal_cases": 2000,
    },
    "paper": {
        "model.width": 256,  # persona paper, Sec. 5.1
        "model.heads": 4,
        "model.layers": 3,
        "model.critic_layers": 3,
        "model.feed_forward": 1024,  # from here on the paper is silent: the Style Transformer's
        "history.layers": 3,
        "history.tokens": 100,
        "train.warm_steps": 500,
        "train.critic_steps": 10,  # so that the discriminator goes first, as in Sec. 4.6
        "train.steps": 20000,  # our choice: its code never stops
        "train.critic_updates": 10,
        "train.generator_updates": 5,
        "train.batch": 128,
        "train.warm_rate": 1e-4,
        "train.rate": 1e-4,
        "train.critic_rate": 1e-4,
        "train.checks": 100,
        "train.dev_cases": 2000,
        "eval.personal_cases": 2000,
        **{f"aids.{aid.name}": 0 for aid in fields(AidSettings)},
        "aids.author_run": 1,
    },
}
# The planted corpora are far easier than real posts, so a class can train every system.
_ON_GENERATED = {
    "train.warm_steps": 240,
    "train.critic_steps": 150,
    "train.steps": 16,
    "train.rate": 1e-3,
    "train.checks": 2,
    "train.dev_cases": 100,
    "eval.personal_cases": 200,
}
_WITH_SPANS: dict[str, dict[str, Any]] = {}
_ON_SENTENCES: dict[str, dict[str, Any]] = {}
_MSSRNET: dict[str, dict[str, Any]] = {}


def resolve_settings(
    preset: str,
    system: str | None = None,
    overrides: Mapping[str, Any] | None = None,
    *,
    kind: Kind = "posts",
) -> Settings:
    """Apply the preset, then the system's variant, then the user's overrides."""
    if preset not in PRESETS:
        raise unknown_name("preset", preset, PRESETS)
    row = find_system(system) if system else None
    family = row.family if row else "own"
    changes = {**PRESETS[preset], **RIVALS_AT.get(preset, {})}
    if family == "mssrnet" or (family == "persona" and kind == "sentences"):
        changes |= _WITH_SPANS.get(preset, {})
    if family != "own" and kind == "sentences":
        changes |= _ON_SENTENCES.get(preset, {})
    if family == "mssrnet":
        changes |= _MSSRNET.get(preset, {})
    if kind == "generated" and preset == "laptop":
        changes |= {**_ON_GENERATED, **RIVALS_AT.get("generated", {})}
    changes |= row.variant if row else {}
    return Settings().updated({**changes, **(overrides or {})}).checked()
