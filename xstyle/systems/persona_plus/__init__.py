"""`persona+`: the persona network proposes, and counts from the training posts decide."""

from xstyle.systems.persona_plus.method import PersonaPlus

__all__ = ["PersonaPlus"]
