"""The sizes and budgets of the `+` systems, as differences from each preset."""

from typing import Any

Changes = dict[str, Any]

_TINY = {"plus.backbone": "random", "plus.precision": "float32", "plus.guard": "none"}
_PERSONA: Changes = {
    "threads": 2,  # on one, it would pass its 45 minutes
    "model.width": 128,  # of the history's path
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
_MSSRNET: Changes = {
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


def budget(preset: str, family: str) -> Changes:
    """No paper gives their sizes, so `paper` is `full`."""
    if preset == "smoke":
        return _TINY | {"plus.rank": 4, "train.rate": 3e-3, "mssrnet.teacher_steps": 10}
    laptop = _PERSONA if family == "persona+" else _MSSRNET
    if preset == "laptop":
        return laptop
    longer = {"train.steps": 20 * laptop["train.steps"], "train.rate": 5e-4, "train.checks": 8}
    return laptop | longer | {"aids.rate_decay": True, "eval.personal_cases": 2000}
