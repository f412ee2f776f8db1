"""The persona paper's section 3: do platforms differ, and does history predict style?"""

from xstyle.analysis.categories import load_dictionary
from xstyle.analysis.dictionary import Dictionary
from xstyle.analysis.tables import analyse

__all__ = ["Dictionary", "analyse", "load_dictionary"]
