"""The table of systems. A new method is one module and one row here."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

from xstyle.errors import unknown_name

CONTROLS = ("copy", "resize", "retrieve")


@dataclass(frozen=True)
class System:
    """A named method: the class that implements it, and the settings that make this variant."""

    name: str
    summary: str
    method: str  # "module:Class", imported only when needed, so that checking a name is quick
    variant: Mapping[str, Any] = field(default_factory=dict)
    needs_authors: bool = False
    in_default_chain: bool = True


def _persona(suffix: str, summary: str, **history: Any) -> System:
    """A variant of the persona model, told by how it reads history."""
    return System(
        f"persona{suffix}",
        summary,
        "xstyle.systems.persona:Persona",
        {f"history.{name}": value for name, value in history.items()},
        needs_authors=True,
        in_default_chain=not history,
    )


_ROWS = (
    _persona("", "the persona paper's full model"),
    System(
        "style-transformer",
        "the multi-class Style Transformer, which is the persona model without history",
        "xstyle.systems.persona:Persona",
        {"history.posts": 0},
    ),
    _persona("-s", "mean history as an extra encoder token", entry="encoder"),
    _persona("-t", "mean history as the decoder's start token", entry="start"),
    _persona("-c", "the two attention routes added, without a gate", entry="sum"),
    _persona("-no-post-aware", "the post does not attend to history", post_aware=False),
    _persona("-no-history-aware", "history does not attend to the post", history_aware=False),
    _persona("-no-bi-attention", "neither attends", post_aware=False, history_aware=False),
    *(_persona(f"-history-{n}", f"histories of {n} posts", posts=n) for n in (5, 10, 15)),
)
SYSTEMS = {system.name: system for system in _ROWS}


def find_system(name: str) -> System:
    if name not in SYSTEMS:
        raise unknown_name("system", name, SYSTEMS)
    return SYSTEMS[name]
