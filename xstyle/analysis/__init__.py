"""The persona paper's section 3: do platforms differ, and does history predict style?"""

from xstyle.analysis.dictionary import Dictionary, load_dictionary
from xstyle.analysis.linguistics import analyse

__all__ = ["Dictionary", "analyse", "load_dictionary"]
