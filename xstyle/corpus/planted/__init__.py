"""The planted corpus: generated posts whose right rewrites and platform differences are known."""

from xstyle.corpus.planted.generator import HABIT_FEATURES, PLANTED, generate, planted_differences
from xstyle.corpus.planted.grammar import Language, language_of, slot_options

__all__ = [
    "HABIT_FEATURES",
    "PLANTED",
    "Language",
    "generate",
    "language_of",
    "planted_differences",
    "slot_options",
]
