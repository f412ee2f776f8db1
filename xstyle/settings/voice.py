"""The settings of our own additions to the persona model."""

from dataclasses import dataclass


@dataclass(frozen=True, kw_only=True)
class VoiceSettings:
    """The `voice.` settings: what `persona+` adds."""
