"""The settings of MSSRNet's rivals that have networks of their own."""

from dataclasses import dataclass


@dataclass(frozen=True, kw_only=True)
class RivalSettings:
    """The `rival.` settings: DGST, DIRR and BARTM."""


RIVALS_AT: dict[str, dict[str, object]] = {}  # preset, or "generated": its differences
