"""English glosses of the generated Chinese corpus, for a reader with no Chinese."""

from xstyle.glosses.glossary import gloss

__all__ = ["gloss"]
