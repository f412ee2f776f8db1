"""The presets: the sizes and the lengths of training that go with each name.

Each table states only its differences from the default settings. `resolve_settings` applies them
in order: the preset, its sizes for a family of systems, the system's variant, and the user's own.
A preset changes sizes and steps, never the method.
"""

from collections.abc import Mapping
from dataclasses import fields
from typing import Any

from xstyle.corpus.sources import Kind
from xstyle.errors import unknown_name
from xstyle.settings import AidSettings, Settings, check_limits
from xstyle.systems.table import find_system

Changes = dict[str, Any]

UNAIDED = {f"aids.{aid.name}": 0 for aid in fields(AidSettings)} | {"aids.author_run": 1}
PRESETS: dict[str, Changes] = {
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
        "eval.read_cases": 20,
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
        "eval.personal_cases": 2000,
        "eval.read_cases": 0,
    },
    "paper": {
        "model.width": 256,  # persona paper, Sec. 5.1
        "model.heads": 4,
        "model.layers": 3,
        "model.critic_layers": 3,  # our reading: it gives the classifier no depth
        "model.feed_forward": 1024,  # from here on the paper is silent: the Style Transformer's
        "history.layers": 3,
        "history.tokens": 100,
        "train.warm_steps": 500,
        "train.critic_steps": 0,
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
        "eval.read_cases": 0,
        **UNAIDED,
        "baseline.stack_start": False,  # our aids for the recurrent baselines and DGST
        "baseline.sampled_softmax": False,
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
# The sizes of DGST, DIRR and BARTM. "planted" is preset laptop on a planted corpus.
_RIVALS: dict[str, Changes] = {
    "smoke": {"rival.dgst_state": 48, "rival.dirr_model": "random", "rival.bartm_model": "random"},
    "planted": {"rival.dgst_state": 128},
    "laptop": {},
    "full": {"rival.dgst_state": 384, "rival.words": 4000},
    "paper": {"rival.dgst_state": 512, "rival.words": 0, "rival.bartm_shared": False},
}

# At `laptop`, both papers' models have these on each kind of corpus.
_LAPTOP: dict[Kind, Changes] = {
    "generated": {
        "model.layers": 1,
        "history.tokens": 32,
        "aids.writable_words": 140,
        "aids.author_run": 24,
        "train.batch": 48,
        "train.warm_steps": 360,
        "train.warm_rate": 4e-3,
        "train.critic_rate": 2e-3,
        "train.rate": 1e-3,
        "train.checks": 2,
    },
    "posts": {
        "model.layers": 1,
        "aids.writable_words": 600,
        "aids.author_run": 24,
        "aids.noise": 0.4,
        "train.batch": 32,
        "train.warm_steps": 1000,
        "train.warm_rate": 4e-3,
        "train.critic_rate": 2e-3,
        "train.rate": 1e-3,
        "train.checks": 2,
    },
    "sentences": {
        "model.width": 96,
        "model.heads": 3,
        "model.feed_forward": 192,
        "model.layers": 1,
        "aids.writable_words": 1500,
        "train.batch": 96,
        "train.warm_steps": 2400,
        "train.warm_rate": 4e-3,
        "train.critic_rate": 3e-3,
        "train.rate": 5e-4,
        "train.checks": 2,
        "train.dev_cases": 500,
    },
}
# At the Style Transformer's 0.5, a short run learns to copy its input.
_CYCLE = {"train.cycle_weight": 0.1}
_PERSONA: dict[str, Changes] = {
    "smoke": {**_CYCLE, "aids.writable_words": 140},
    "generated": {**_CYCLE, "train.critic_steps": 250, "train.steps": 24},
    "posts": {**_CYCLE, "train.critic_steps": 800, "train.steps": 60},
    "sentences": {**_CYCLE, "train.critic_steps": 2000, "train.steps": 150},
    "full": _CYCLE,
    "paper": {},
}
_ALGORITHM_1 = {"train.critic_updates": 1, "train.generator_updates": 5, "train.self_weight": 1}
_MSSRNET: dict[str, Changes] = {
    "smoke": {
        "aids.writable_words": 140,
        "mssrnet.teacher_steps": 10,
        "mssrnet.reconstruction_updates": 1,
        "train.generator_updates": 1,
        "train.steps": 2,
    },
    "generated": {
        "mssrnet.teacher_steps": 200,
        "train.batch": 32,
        "train.warm_steps": 200,
        "train.critic_steps": 10,
        "train.steps": 4,
    },
    "posts": {
        "mssrnet.teacher_steps": 1000,
        "train.warm_steps": 800,
        "train.critic_steps": 40,
        "train.steps": 10,
    },
    "sentences": {
        "mssrnet.teacher_steps": 3000,
        "train.critic_steps": 100,
        "train.steps": 20,
        "train.style_weight": 2,
        "mssrnet.text_critic_weight": 0.12,
    },
    "full": {
        "mssrnet.style_layers": 2,
        "mssrnet.teacher_steps": 4000,
        "train.critic_steps": 1000,
        "train.steps": 600,
    },
    "paper": {
        "model.layers": 6,  # Sec. 4.4
        "model.feed_forward": 512,
        "model.critic_layers": 1,
        "model.dropout": 0.1,
        "mssrnet.style_layers": 3,
        "train.momentum": 0.5,
        "train.batch": 96,
        "train.steps": 14545,  # 160,000 batches, at 11 a round
        "train.checks": 32,
        # From here on the paper is silent: the first two are its released recipe's.
        "model.beam": 5,
        "train.warm_steps": 2000,
        "mssrnet.imitation_weight": 1,
        "mssrnet.text_critic_weight": 1,
        "mssrnet.style_critic_weight": 1,
        "mssrnet.teacher_steps": 10000,
        "mssrnet.teacher_rate": 1e-4,
    },
}

_TINY = {"plus.backbone": "random", "plus.precision": "float32", "plus.guard": "none"}
_PERSONA_PLUS: Changes = {
    "threads": 2,  # on one, it would take over 45 minutes
    "model.width": 128,  # of the layers that read the history
    "model.heads": 4,
    "history.layers": 1,
    "history.tokens": 32,
    "train.batch": 24,
    "train.steps": 600,
    "train.adapt_steps": 100,
    "train.rate": 1e-3,
    "train.adapt_rate": 3e-4,
    "train.checks": 3,
    "train.dev_cases": 200,
    "eval.personal_cases": 100,  # each costs ten rewrites and thirty likelihoods
}
_MSSRNET_PLUS: Changes = {
    "model.width": 96,  # of the teacher
    "model.heads": 3,
    "model.feed_forward": 192,
    "model.beam": 3,
    "mssrnet.teacher_steps": 3000,
    "aids.writable_words": 4000,
    "aids.author_run": 1,
    "train.batch": 48,
    "train.steps": 600,
    "train.rate": 1e-3,
    "train.checks": 1,
    "train.dev_cases": 100,
}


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
    changes = _budget(preset, row.family if row else "own", kind) | dict(row.variant if row else {})
    return check_limits(Settings().updated({**changes, **(overrides or {})}))


def _budget(preset: str, family: str, kind: Kind) -> Changes:
    """A preset as it stands for one family of systems on one kind of corpus."""
    is_class = preset == "laptop" and kind == "generated"
    schedule = "planted" if is_class else preset
    changes = PRESETS[preset] | _RIVALS[schedule] | {"rival.schedule": schedule}
    if is_class:
        changes |= _ON_GENERATED
    if preset == "laptop" and kind == "sentences":
        changes["eval.read_cases"] = 1000
    if family in ("persona", "mssrnet"):
        changes |= _paper_budget(preset, family, kind)
    if family.endswith("+"):
        changes |= _plus_budget(preset, family)
    return changes


def _paper_budget(preset: str, family: str, kind: Kind) -> Changes:
    """Every variant of a paper's model gets the same."""
    shared, name = (_LAPTOP[kind], kind) if preset == "laptop" else ({}, preset)
    return shared | (_ALGORITHM_1 | _MSSRNET[name] if family == "mssrnet" else _PERSONA[name])


def _plus_budget(preset: str, family: str) -> Changes:
    """No paper gives their sizes, so `paper` is `full`."""
    if preset == "smoke":
        return _TINY | {"plus.rank": 4, "train.rate": 3e-3, "mssrnet.teacher_steps": 10}
    laptop = _PERSONA_PLUS if family == "persona+" else _MSSRNET_PLUS
    if preset == "laptop":
        return laptop
    longer = {"train.steps": 20 * laptop["train.steps"], "train.rate": 5e-4, "train.checks": 8}
    return laptop | longer | {"aids.rate_decay": True, "eval.personal_cases": 2000}
