"""The table of systems. A new method is one module and one row here."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any, Literal

from xstyle.errors import unknown_name

HUMAN = "human"  # the references, scored as if a system had written them
PROMPTED = "prompted"
OUTSIDE = ("file", "function")  # the kinds of system of which a run holds only outputs
CHEATS = ("stock-phrase", "stock-variants", "telling-word", "shuffled")
CONTROLS = ("copy", "resize", "retrieve", HUMAN, *CHEATS)
# The guard's module. Models import it by name, so that a change to it retrains nothing.
PUBLISHING = "xstyle.systems.publishing"
# Which of a preset's sizes a system takes. "own" reads a section of the settings that is its own.
Family = Literal["persona", "mssrnet", "persona+", "mssrnet+", "own"]


@dataclass(frozen=True)
class System:
    """A named method: the class that implements it, and the settings that make this variant."""

    name: str
    summary: str
    method: str  # "module:Class", imported only when needed, so that checking a name is quick
    variant: Mapping[str, Any] = field(default_factory=dict)
    needs_authors: bool = False
    is_main: bool = False  # trained on a real corpus when no system is named
    in_chain: bool = True  # trained on a planted corpus, and at `smoke`, when none is named
    family: Family = "persona"
    is_guarded: bool = False  # scored as users get it from `transfer --shorten`
    guard_setting: str | None = None  # a setting that decides that instead
    # Whether it calls a model that xstyle neither trains nor stores, and which may be on a server.
    # Such a system reads the settings under `prompted.`, and may not repeat its outputs exactly.
    is_external: bool = False
    source: str | None = field(default=None, repr=False)  # of a user's own file
    # Of a row that a user named: the system that it is a variant of, or its kind in OUTSIDE.
    base: str | None = None


def _persona(suffix: str, summary: str, **history: Any) -> System:
    """A variant of the persona model, told by how it reads history."""
    return System(
        f"persona{suffix}",
        summary,
        "xstyle.papers.persona:Persona",
        {f"history.{name}": value for name, value in history.items()},
        needs_authors=True,
        is_main=not history,
    )


def _baseline(name: str, summary: str, method: str) -> System:
    return System(name, summary, f"xstyle.baselines.{method}", family="own")


def _mssrnet(suffix: str, summary: str, **own: Any) -> System:
    return System(
        f"mssrnet{suffix}",
        summary,
        "xstyle.papers.mssrnet:MSSRNet",
        {f"mssrnet.{name}": value for name, value in own.items()},
        is_main=not own,
        family="mssrnet",
    )


def _rival(name: str, summary: str, method: str, in_chain: bool = False) -> System:
    module = f"xstyle.baselines.{name}:{method}"
    return System(name, summary, module, family="own", in_chain=in_chain)


_ROWS = (
    _persona("", "the persona paper's full model"),
    System(
        "style-transformer",
        "the multi-class Style Transformer, which is the persona model without history",
        "xstyle.papers.persona:Persona",
        {"history.posts": 0},
        is_main=True,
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
        )
        for loss, equation in (("style", 17), ("cycle", 18))
    ),
    _baseline(
        "cross-alignment",
        "one decoder, whose hidden states must pass for the target style's",
        "cross_alignment:CrossAlignment",
    ),
    _baseline(
        "multi-decoder",
        "a code that hides the style, and one decoder for each style",
        "multi_decoder:MultiDecoder",
    ),
    _baseline(
        "delete-only",
        "delete the style's markers, and rebuild under the target's label",
        "deletion:DeleteOnly",
    ),
    _baseline(
        "delete-and-retrieve",
        "delete the style's markers, and rebuild with those of similar target posts",
        "deletion:DeleteAndRetrieve",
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
    ),
    System(
        "style-transformer-conditional",
        "the Style Transformer whose discriminator is told the style",
        "xstyle.papers.persona:Persona",
        {"history.posts": 0, "train.discriminator": "conditional"},
    ),
    _rival(
        "dgst", "two generators that learn from each other's rewrites, with no critic", "DGST", True
    ),
    _rival("dirr", "GPT-2, tuned by rewards", "DIRR"),
    _rival("bartm", "BART, back-translating", "BARTM"),
    System(
        "mssrnet+",
        "ours: a pretrained masked language model rewrites the words that MSSRNet's teacher marks",
        "xstyle.plus.mssrnet:MSSRNetPlus",
        in_chain=False,
        family="mssrnet+",
        is_guarded=True,
    ),
    System(
        "persona+",
        "ours: the persona paper's wiring on a pretrained model",
        "xstyle.plus.persona:PersonaPlus",
        needs_authors=True,
        in_chain=False,
        family="persona+",
        is_guarded=True,
    ),
    System(
        PROMPTED,
        "a language model that is asked for a rewrite, without training",
        "xstyle.systems.prompted:Prompted",
        in_chain=False,
        family="own",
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
OWN: dict[str, System] = {}  # the users' files that this process has been given


def find_system(name: str) -> System:
    known = SYSTEMS | OWN
    if name not in known:
        raise unknown_name("system", name, known)
    return known[name]
