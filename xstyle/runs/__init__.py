"""Experiments, the run folder, the notebook chain and the report."""

from typing import TYPE_CHECKING

from xstyle.lazy import lazy_exports

if TYPE_CHECKING:
    from xstyle.runs.run import Run, open_run

__all__ = ["Run", "open_run"]
__getattr__ = lazy_exports(__name__, dict.fromkeys(__all__, "xstyle.runs.run"))
