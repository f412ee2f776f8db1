"""Things to play with in a notebook. Where nobody is there to play, each shows a still."""

from xstyle.widgets.playground import playground
from xstyle.widgets.scrubber import scrubber

__all__ = ["playground", "scrubber"]
