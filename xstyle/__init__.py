"""Text style transfer in an author's own voice."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from xstyle.errors import InputError

if TYPE_CHECKING:
    from xstyle.corpus.sources import read_history as read_history
    from xstyle.corpus.summary import describe as describe
    from xstyle.nightly.comparison import compare as compare
    from xstyle.report.exports import export as export
    from xstyle.report.review import browse as browse
    from xstyle.runs.run import open_run as open_run
    from xstyle.runs.scoring import cases_to_rewrite as cases_to_rewrite
    from xstyle.runs.scoring import score as score
    from xstyle.systems.model import load_model as load_model
    from xstyle.systems.prompted import prompted as prompted
    from xstyle.workflows.pipeline import rescore as rescore
    from xstyle.workflows.pipeline import run as run
    from xstyle.workflows.pipeline import train as train
    from xstyle.workflows.sharing import accept as accept
    from xstyle.workflows.sharing import pack as pack
    from xstyle.workflows.sweeps import sweep as sweep

__version__ = "0.2.0"
_HOMES = {
    "accept": "xstyle.workflows.sharing",
    "browse": "xstyle.report.review",
    "cases_to_rewrite": "xstyle.runs.scoring",
    "compare": "xstyle.nightly.comparison",
    "describe": "xstyle.corpus.summary",
    "export": "xstyle.report.exports",
    "load_model": "xstyle.systems.model",
    "open_run": "xstyle.runs.run",
    "pack": "xstyle.workflows.sharing",
    "prompted": "xstyle.systems.prompted",
    "read_history": "xstyle.corpus.sources",
    "rescore": "xstyle.workflows.pipeline",
    "run": "xstyle.workflows.pipeline",
    "score": "xstyle.runs.scoring",
    "sweep": "xstyle.workflows.sweeps",
    "train": "xstyle.workflows.pipeline",
}
__all__ = ["InputError", *_HOMES]


def __getattr__(name: str) -> Any:
    """Import a function's module on first use, which keeps `import xstyle` quick."""
    if name not in _HOMES:
        raise AttributeError(f"module 'xstyle' has no attribute {name!r}")
    return getattr(import_module(_HOMES[name]), name)
