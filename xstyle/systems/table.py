"""The table of systems. A new method is one module, and one row of `_ROWS`.

A user's own method needs no row here: `name_of` makes one from its file. Importing this module
does not import torch, so a command can check a system's name quickly.
"""

import ast
import linecache
import re
import sys
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from pkgutil import resolve_name
from types import ModuleType
from typing import TYPE_CHECKING, Any, Literal

from xstyle.cache import code_digest, declare_module
from xstyle.errors import InputError, unknown_name

if TYPE_CHECKING:
    from xstyle.training.method import Method

HUMAN = "human"  # the references, scored as if a system had written them
PROMPTED = "prompted"
OUTSIDE = ("file", "function")  # the kinds of system of which a run holds only outputs
# Controls that try to raise a score without rewriting anything.
CHEATS = ("stock-phrase", "stock-variants", "telling-word", "shuffled")
CONTROLS = ("copy", "resize", "retrieve", HUMAN, *CHEATS)
# The guard's module. Models import it by name, so that a change to it retrains nothing.
GUARD_MODULE = "xstyle.systems.transfer"
# Likewise for the networks of earlier releases, which only a model that is adapted can depend on.
OLD_FORMATS_MODULE = "xstyle.formats.models"
# Which of a preset's sizes a system takes. "own" reads a section of the settings that is its own.
Family = Literal["persona", "mssrnet", "persona+", "mssrnet+", "own"]
# A user's method takes the family of the module that its base class comes from.
_FAMILIES: dict[str, Family] = {
    "xstyle.papers.persona.": "persona",
    "xstyle.papers.mssrnet.": "mssrnet",
    "xstyle.plus.persona.": "persona+",
    "xstyle.plus.mssrnet.": "mssrnet+",
    "xstyle.baselines.": "own",
}
# The sections of the settings that any system may read.
_SHARED_SECTIONS = ("data", "model", "train", "aids", "device", "threads")


@dataclass(frozen=True)
class System:
    """A named method: the class that implements it, and the settings that make this variant."""

    name: str
    summary: str
    method: str  # "module:Class", imported only when needed, so that checking a name is quick
    variant: Mapping[str, Any] = field(default_factory=dict)  # settings that it changes
    needs_authors: bool = False
    is_main: bool = False  # trained on a real corpus when no system is named
    in_chain: bool = True  # trained on a planted corpus, and at `smoke`, when none is named
    family: Family = "persona"
    # The sections of the settings that it reads besides the shared ones. None allows for them all.
    sections: tuple[str, ...] | None = None
    is_guarded: bool = False  # scored as users get it from `transfer --shorten`
    guard_setting: str | None = None  # a setting that takes the place of `is_guarded`
    # Whether it calls a model that xstyle neither trains nor stores, and which may be on a server.
    # Such a system may not repeat its outputs exactly.
    is_external: bool = False
    source: str | None = field(default=None, repr=False)  # the code of a user's own file
    # Of a row that a user named: the system that it is a variant of, or its kind in OUTSIDE.
    base: str | None = None

    def reads(self, setting: str) -> bool:
        """Whether a setting can affect this system's model.

        No other is stored with the model or enters its cache key. No method may read `eval.`.
        """
        section = setting.partition(".")[0]
        if self.sections is None:
            return section != "eval"
        return setting == "plus.guard" or section in (*_SHARED_SECTIONS, *self.sections)


def _persona(suffix: str, summary: str, **history: Any) -> System:
    """A variant of the persona model. `history` holds the settings under `history.` that differ."""
    return System(
        f"persona{suffix}",
        summary,
        "xstyle.papers.persona:Persona",
        {f"history.{name}": value for name, value in history.items()},
        needs_authors=True,
        is_main=not history,
        sections=("history",),
    )


def _baseline(
    name: str, summary: str, method: str, sections: tuple[str, ...], *, in_chain: bool = True
) -> System:
    method = f"xstyle.baselines.{method}"
    return System(name, summary, method, family="own", sections=sections, in_chain=in_chain)


def _mssrnet(suffix: str, summary: str, **changes: Any) -> System:
    return System(
        f"mssrnet{suffix}",
        summary,
        "xstyle.papers.mssrnet:MSSRNet",
        {f"mssrnet.{name}": value for name, value in changes.items()},
        is_main=not changes,
        family="mssrnet",
        sections=("mssrnet",),
    )


_ROWS = (
    _persona("", "the persona paper's full model"),
    System(
        "style-transformer",
        "the multi-class Style Transformer, which is the persona model without history",
        "xstyle.papers.persona:Persona",
        {"history.posts": 0},
        is_main=True,
        sections=("history",),
    ),
    _persona("-s", "mean history as an extra encoder token", entry="encoder"),
    _persona("-t", "mean history as the decoder's start token", entry="start"),
    _persona("-c", "the two attention routes added, without a gate", entry="sum"),
    _persona("-no-post-aware", "the post does not attend to history", post_aware=False),
    _persona("-no-history-aware", "history does not attend to the post", history_aware=False),
    _persona("-no-bi-attention", "neither attends", post_aware=False, history_aware=False),
    *(_persona(f"-history-{n}", f"histories of {n} posts", posts=n) for n in (5, 10, 15)),
    *(
        System(
            f"persona-no-{loss}-loss",
            f"without the {loss} loss, Eq. {equation}",
            "xstyle.papers.persona:Persona",
            {f"train.{loss}_weight": 0},
            needs_authors=True,
            sections=("history",),
            in_chain=False,
        )
        for loss, equation in (("style", 17), ("cycle", 18))
    ),
    _baseline(
        "cross-alignment",
        "one decoder, whose hidden states must pass for the target style's",
        "adversarial:CrossAlignment",
        ("baseline",),
    ),
    _baseline(
        "multi-decoder",
        "a code that hides the style, and one decoder for each style",
        "adversarial:MultiDecoder",
        ("baseline",),
    ),
    _baseline(
        "delete-only",
        "delete the style's markers, and rebuild under the target's label",
        "deletion:DeleteOnly",
        ("baseline",),
    ),
    _baseline(
        "delete-and-retrieve",
        "delete the style's markers, and rebuild with those of similar target posts",
        "deletion:DeleteAndRetrieve",
        ("baseline",),
    ),
    _mssrnet("", "MSSRNet's full model"),
    _mssrnet("-no-sequential", "one vector for each style, not for each token", sequential=False),
    _mssrnet("-no-teacher", "without Eqs. 14 to 16", taught=False),
    _mssrnet("-no-critics", "without Eq. 13", text_critic_weight=0, style_critic_weight=0),
    System(
        "mssrnet-warm-start",
        "MSSRNet's warm start alone, without any round of Algorithm 1",
        "xstyle.papers.mssrnet:MSSRNet",
        {"train.critic_steps": 0, "train.steps": 0},
        family="mssrnet",
        sections=("mssrnet",),
    ),
    System(
        "style-transformer-conditional",
        "the Style Transformer whose discriminator is told the style",
        "xstyle.papers.persona:Persona",
        {"history.posts": 0, "train.discriminator": "conditional"},
        sections=("history",),
    ),
    _baseline(
        "dgst",
        "two generators that learn from each other's rewrites, with no critic",
        "dgst:DGST",
        ("baseline", "rival"),
    ),
    _baseline(
        "dirr", "GPT-2, tuned by rewards", "finetuning:DIRR", ("plus", "rival"), in_chain=False
    ),
    _baseline(
        "bartm", "BART, back-translating", "finetuning:BARTM", ("plus", "rival"), in_chain=False
    ),
    System(
        "mssrnet+",
        "ours: a pretrained masked language model rewrites the words that MSSRNet's teacher marks",
        "xstyle.plus.mssrnet:MSSRNetPlus",
        in_chain=False,
        family="mssrnet+",
        sections=("mssrnet", "plus"),
        is_guarded=True,
    ),
    System(
        "persona+",
        "ours: the persona paper's wiring on a pretrained model",
        "xstyle.plus.persona:PersonaPlus",
        needs_authors=True,
        in_chain=False,
        family="persona+",
        sections=("history", "plus"),
        is_guarded=True,
    ),
    System(
        PROMPTED,
        "a language model that is asked for a rewrite, without training",
        "xstyle.systems.prompted:Prompted",
        in_chain=False,
        family="own",
        sections=("prompted",),
        guard_setting="prompted.guarded",
        is_external=True,
    ),
)
SYSTEMS = {system.name: system for system in _ROWS}
# The names under which the same methods' outputs were published.
PUBLISHED_AS = {
    "BARTM": "bartm",
    "CrossAlignment": "cross-alignment",
    "DIRR": "dirr",
    "DeleteAndRetrieve": "delete-and-retrieve",
    "DeleteOnly": "delete-only",
    "MultiDecoder": "multi-decoder",
    "StyleTransformerCond": "style-transformer-conditional",
    "StyleTransformerMulti": "style-transformer",
}
OWN: dict[str, System] = {}  # the users' own methods that this process has registered


def find_system(name: str) -> System:
    known = SYSTEMS | OWN
    if name not in known:
        raise unknown_name("system", name, known)
    return known[name]


def name_of(system: str | Path) -> str:
    """A system's name. A path that ends in `.py` is first registered, without being run."""
    return (
        register(_row_for_file(Path(system))).name if str(system).endswith(".py") else str(system)
    )


def register(row: System) -> System:
    """Let this process train and load a method. It replaces any earlier one of the same name."""
    assert row.source is not None
    declare_module(row.method, row.source)
    OWN[row.name] = row
    return row


def method_class(system: str) -> "type[Method]":
    """The class that trains a system. A user's file is run to find it."""
    from xstyle.training.method import Method  # with torch, seconds to import

    row = find_system(system)
    if row.source is None:
        return resolve_name(row.method)
    defined = {
        value
        for value in vars(_import_own(row)).values()
        if isinstance(value, type) and issubclass(value, Method) and value.__module__ == row.method
    }
    if len(defined) != 1:
        raise InputError(
            f"the file of {system} defines {len(defined)} methods: define exactly one subclass of "
            "Method, or of a method such as Persona"
        )
    return defined.pop()


def code_checksum(system: str) -> str | None:
    """A checksum of a user's own file, which ignores comments, layout and Python's version."""
    source = OWN[system].source if system in OWN else None
    if source is None:
        return None
    return code_digest(ast.parse(source))[:16]


def _import_own(row: System) -> ModuleType:
    """Run a user's code, once. The row holds its text, so a cluster needs no copy of the file."""
    if row.method not in sys.modules:
        assert row.source is not None
        module, file = ModuleType(row.method), f"{row.name.replace('-', '_')}.py"
        linecache.cache[file] = (len(row.source), None, row.source.splitlines(True), file)
        sys.modules[row.method] = module  # dataclasses look for it there
        try:
            exec(compile(row.source, file, "exec"), vars(module))
        except BaseException as error:
            del sys.modules[row.method]
            if isinstance(error, ModuleNotFoundError) and str(error.name).startswith("xstyle."):
                raise InputError(
                    f"{file} imports {error.name}, which xstyle does not have: the papers' methods "
                    "are in xstyle.papers.persona and xstyle.papers.mssrnet"
                ) from None
            if isinstance(error, ModuleNotFoundError):
                raise InputError(
                    f"{file} imports {error.name}, which is not to be found: install it, or put "
                    "its folder on PYTHONPATH"
                ) from None
            raise
    return sys.modules[row.method]


def _row_for_file(path: Path) -> System:
    name = path.stem.lower().replace("_", "-")
    if name in (*SYSTEMS, *CONTROLS, "real-text") or not re.fullmatch(r"[a-z][a-z0-9-]*", name):
        raise InputError(
            f"{path} cannot name a method: rename it, in letters, digits and underscores, "
            "to something that no system of xstyle is called"
        )
    try:
        source = path.read_text(encoding="utf-8-sig")
        tree = ast.parse(source)
    except OSError as error:
        raise InputError(f"cannot read {path} ({error.strerror}): check its path") from None
    except UnicodeDecodeError:
        raise InputError(f"{path} is not UTF-8: save it as UTF-8") from None
    except SyntaxError as error:
        raise InputError(f"{path}, line {error.lineno}: {error.msg}; correct it") from None
    return System(
        name,
        (ast.get_docstring(tree) or "your own method").splitlines()[0],
        f"xstyle_own_{code_digest(tree)[:16]}",
        family=_family(tree),
        source=source,
    )


def _family(tree: ast.Module) -> Family:
    """A method takes the sizes and budget of the system that it inherits from."""
    origins = {
        alias.asname or alias.name: f"{getattr(node, 'module', '')}.{alias.name}".lstrip(".")
        for node in ast.walk(tree)
        if isinstance(node, ast.Import | ast.ImportFrom)
        for alias in node.names
    }
    classes = [node for node in tree.body if isinstance(node, ast.ClassDef)]
    for node in reversed(classes):  # a method comes after the parts that it names
        for base in node.bases:
            head, dot, rest = ast.unparse(base).partition(".")
            origin = origins.get(head, head) + dot + rest
            for prefix, family in _FAMILIES.items():
                if origin.startswith(prefix):
                    return family
    return "persona"
