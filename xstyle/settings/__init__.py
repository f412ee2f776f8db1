"""Every setting under one dotted name, and the checks on their values."""

import math
from collections.abc import Iterator, Mapping
from dataclasses import asdict, dataclass, field, is_dataclass, replace
from typing import Any, Literal, get_args, get_origin, get_type_hints

from xstyle.corpus.histories import LONGEST_HISTORY
from xstyle.corpus.settings import KNOBS, DataSettings
from xstyle.errors import InputError, unknown_name
from xstyle.settings.mssrnet import MSSRNetSettings
from xstyle.settings.plus import PlusSettings
from xstyle.settings.prompted import PromptedSettings, without_address
from xstyle.settings.ranges import Count, Range, Share
from xstyle.settings.rivals import RivalSettings
from xstyle.settings.sections import (
    AidSettings,
    BaselineSettings,
    EvalSettings,
    HistorySettings,
    ModelSettings,
    TrainSettings,
)

DEVICES = ("cpu", "cuda", "mps")
_NO_SEARCH = "leave it out, as the papers' models now learn by their own losses alone"
# Settings that an earlier release had, each with its upgrade step.
REMOVED = {
    "aids.copy_gate": "use aids.pointer",
    "aids.style_noise": "use aids.noise, which knows nothing of styles, or rival.dirr_noise",
    "rival.kept": "leave it out, as dirr and bartm now keep the whole pretrained model",
    **dict.fromkeys(
        (
            *("aids.edit_rules", "aids.stand_ins", "aids.cross_posts", "aids.history_words"),
            *("aids.history_word_skip", "aids.link_flag", "aids.excerpts", "aids.cut_long"),
            *("aids.other_voices", "aids.realism", "aids.search_weight", "aids.edit_price"),
            *("aids.voice_reward", "aids.word_discount", "aids.spans", "aids.half_batches"),
            *("aids.samples", "aids.anchor"),
        ),
        _NO_SEARCH,
    ),
    **dict.fromkeys(
        (
            *("voice.counts", "voice.profiles", "voice.editor", "voice.cross_posts"),
            "voice.drafts",
            *("voice.cuts", "voice.pointers", "voice.signatures", "voice.style_weight"),
            *("voice.length_weight", "voice.weight", "voice.price", "referee.updates"),
            *("referee.taught_fluency", "referee.taught_price", "referee.back_weight"),
            *("referee.candidates", "referee.teacher_share", "referee.margin"),
            *("referee.style_weight", "referee.fluency_weight", "referee.content_price"),
            *("referee.model_weight", "referee.channel_weight"),
        ),
        "leave it out, as the + systems now tune a pretrained model, with the settings under plus.",
    ),
}


@dataclass(frozen=True, kw_only=True)
class Settings:
    """All that decides an experiment besides its corpus, system and seed."""

    data: DataSettings = field(default_factory=DataSettings)
    model: ModelSettings = field(default_factory=ModelSettings)
    history: HistorySettings = field(default_factory=HistorySettings)
    train: TrainSettings = field(default_factory=TrainSettings)
    aids: AidSettings = field(default_factory=AidSettings)
    mssrnet: MSSRNetSettings = field(default_factory=MSSRNetSettings)
    plus: PlusSettings = field(default_factory=PlusSettings)
    baseline: BaselineSettings = field(default_factory=BaselineSettings)
    rival: RivalSettings = field(default_factory=RivalSettings)
    prompted: PromptedSettings = field(default_factory=PromptedSettings)
    eval: EvalSettings = field(default_factory=EvalSettings)
    device: Literal["auto", "cpu", "cuda", "mps"] = "auto"
    threads: Count = 1  # per experiment, whatever the number of jobs

    def flat(self) -> dict[str, Any]:
        """Every setting under its dotted name, as it may be stored."""
        flat = {}
        for name, value in asdict(self).items():
            if isinstance(value, dict):
                flat.update({f"{name}.{key}": inner for key, inner in value.items()})
            else:
                flat[name] = value
        return without_address(flat)

    def updated(self, changes: Mapping[str, Any]) -> "Settings":
        """Apply dotted settings, given as values or as the text of a command line."""
        known = self.flat()
        settings = self
        for name, value in changes.items():
            if name in REMOVED:
                raise InputError(f"the setting {name} was removed in version 0.2: {REMOVED[name]}")
            if name not in known:
                raise unknown_name("setting", name, known)
            section, _, key = name.rpartition(".")
            owner: Any = getattr(settings, section) if section else settings
            owner = replace(owner, **{key: _parse(name, value, get_type_hints(type(owner))[key])})
            settings = replace(settings, **{section: owner}) if section else owner
        return settings

    def checked(self) -> "Settings":
        """Refuse settings that cannot work, alone or together."""
        flat, model = self.flat(), self.model
        for name, allowed in _RANGES.items():
            if not allowed.allows(flat[name]):
                raise InputError(f"{name}={flat[name]}: choose {allowed.wanted}")
        if self.history.posts > LONGEST_HISTORY:
            raise InputError(
                f"history.posts={self.history.posts}: choose {LONGEST_HISTORY} or fewer, "
                "as dev and test cases carry no more"
            )
        if model.width % model.heads or model.width % 2:
            raise InputError(
                f"model.width={model.width}: choose an even multiple of model.heads={model.heads}"
            )
        self.prompted.check()
        return self


def _ranges(section: type, prefix: str = "") -> Iterator[tuple[str, Range]]:
    for name, kind in get_type_hints(section, include_extras=True).items():
        if isinstance(kind, type) and is_dataclass(kind):
            yield from _ranges(kind, f"{name}.")
        yield from ((prefix + name, allowed) for allowed in getattr(kind, "__metadata__", ()))


_DATA_COUNTS = ("held_out", "max_words", "planted_authors", "planted_posts")
_RANGES = {
    **dict(_ranges(Settings)),
    **{f"data.{name}": get_args(Count)[1] for name in _DATA_COUNTS},
    **{f"data.{name}": get_args(Share)[1] for name in KNOBS},
}
_TRUTH = {"true": True, "yes": True, "1": True, "false": False, "no": False, "0": False}


def _parse(name: str, value: Any, kind: Any) -> Any:
    text = str(value).strip()
    if kind is bool:
        if text.lower() not in _TRUTH:
            raise InputError(f"{name}={text!r}: choose true or false")
        return _TRUTH[text.lower()]
    if kind in (int, float):
        try:
            number = kind(text)
        except ValueError:
            number = math.nan
        if not 0 <= number < math.inf:
            wanted = "a whole number" if kind is int else "a number"
            raise InputError(f"{name}={text!r}: choose {wanted}, 0 or more")
        return number
    if get_origin(kind) is Literal and text not in get_args(kind):
        raise unknown_name(f"value of {name}", text, get_args(kind))
    return str(value)
