"""Text style transfer in an author's own voice."""

from typing import TYPE_CHECKING

from xstyle.errors import InputError
from xstyle.lazy import lazy_exports

if TYPE_CHECKING:
    from xstyle.corpus.sources import read_history as read_history
    from xstyle.corpus.summary import describe as describe
    from xstyle.runs.browser import browse as browse
    from xstyle.runs.comparison import compare as compare
    from xstyle.runs.exports import export as export
    from xstyle.runs.models import load_model as load_model
    from xstyle.runs.models import prompted as prompted
    from xstyle.runs.pipeline import run as run
    from xstyle.runs.pipeline import train as train
    from xstyle.runs.rescoring import rescore as rescore
    from xstyle.runs.run import open_run as open_run
    from xstyle.runs.scoring import cases_to_rewrite as cases_to_rewrite
    from xstyle.runs.scoring import score as score
    from xstyle.runs.sharing import accept as accept
    from xstyle.runs.sharing import pack as pack
    from xstyle.runs.sweeps import sweep as sweep

__version__ = "0.2.0"
_HOMES = {
    "accept": "xstyle.runs.sharing",
    "browse": "xstyle.runs.browser",
    "cases_to_rewrite": "xstyle.runs.scoring",
    "compare": "xstyle.runs.comparison",
    "describe": "xstyle.corpus.summary",
    "export": "xstyle.runs.exports",
    "load_model": "xstyle.runs.models",
    "open_run": "xstyle.runs.run",
    "pack": "xstyle.runs.sharing",
    "prompted": "xstyle.runs.models",
    "read_history": "xstyle.corpus.sources",
    "rescore": "xstyle.runs.rescoring",
    "run": "xstyle.runs.pipeline",
    "score": "xstyle.runs.scoring",
    "sweep": "xstyle.runs.sweeps",
    "train": "xstyle.runs.pipeline",
}
__all__ = ["InputError", *_HOMES]
__getattr__ = lazy_exports(__name__, _HOMES)
