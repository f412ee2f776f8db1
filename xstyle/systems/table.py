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


_PERSONA = "xstyle.systems.persona:Persona"
SYSTEMS = {
    system.name: system
    for system in (
        System("persona", "the persona paper's full model", _PERSONA, needs_authors=True),
        System("style-transformer", "multi-class Style Transformer: no history", _PERSONA),
    )
}


def find_system(name: str) -> System:
    if name not in SYSTEMS:
        raise unknown_name("system", name, SYSTEMS)
    return SYSTEMS[name]
