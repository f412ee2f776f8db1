"""Every setting, the presets, and the rule that combines them."""

import math
from collections.abc import Mapping
from dataclasses import asdict, dataclass, field, fields, replace
from typing import Any, Literal, get_args, get_origin, get_type_hints

from xstyle.corpus.settings import DataSettings
from xstyle.errors import InputError, unknown_name


@dataclass(frozen=True, kw_only=True)
class ModelSettings:
    """The `model.` settings: sizes."""

    width: int = 64
    layers: int = 2
    heads: int = 2
    feed_forward: int = 128
    critic_layers: int = 1
    vocabulary: int = 20000  # persona paper, Sec. 3.1


@dataclass(frozen=True, kw_only=True)
class HistorySettings:
    """The `history.` settings: how the persona model reads an author's earlier posts."""

    posts: int = 20  # persona paper, Table 7; 0 gives the Style Transformer
    tokens: int = 24  # read from each post: its start and its end
    layers: int = 1
    # Where history enters: a gated route, a summed one, the encoder, or the decoder's start.
    entry: Literal["gate", "sum", "encoder", "start"] = "gate"
    post_aware: bool = True  # Eq. 8
    history_aware: bool = True  # Eq. 9


@dataclass(frozen=True, kw_only=True)
class TrainSettings:
    """The `train.` settings: the budget, in steps, and the losses."""

    warm_steps: int = 3000  # of reconstruction alone
    critic_steps: int = 300  # of the discriminator alone, on real posts
    steps: int = 200  # adversarial rounds
    adapt_steps: int = 200  # in place of the three, when starting from a trained model
    max_epochs: int = 30  # a small corpus gets proportionally fewer steps
    batch: int = 32
    warm_rate: float = 3e-3
    rate: float = 3e-4
    critic_rate: float = 1e-3
    critic_updates: int = 1  # per adversarial round
    generator_updates: int = 1
    self_weight: float = 0.25  # the three weights are the Style Transformer's
    cycle_weight: float = 0.5
    style_weight: float = 1.0
    checks: int = 4  # dev checks in each phase
    dev_cases: int = 300


@dataclass(frozen=True, kw_only=True)
class AidSettings:
    """The `aids.` settings: our additions, which let the papers' models learn on a CPU."""

    copy_gate: bool = True
    clause_cuts: bool = True  # decoding may drop a few plain words, or whole clauses
    tied_embeddings: bool = True
    count_embeddings: bool = True  # start word vectors from co-occurrence counts
    writable_words: int = 4000  # the copy gate carries rarer words; 0 for no limit
    style_noise: float = 0.9  # share of reconstructions whose input is put in another style
    cross_posts: float = 0.7  # chance that a training cross-post is rebuilt from its twin
    history_words: bool = True  # favour the words that the history uses
    history_word_skip: bool = True
    history_word_loss: float = 0.3  # weight of predicting a post's words from its history
    author_run: int = 4  # consecutive posts drawn together, whose histories overlap
    samples: int = 3  # rewrites per post for the policy gradient; 0 for soft decoding
    rate_decay: bool = True
    temperature: float = 0.7
    edit_bonus: float = 0.0
    anchor: float = 0.5
    voice: float = 0.0
    policy_weight: float = 10.0


@dataclass(frozen=True, kw_only=True)
class EvalSettings:
    """The `eval.` settings: what scoring may cost."""

    resamples: int = 1000  # of the bootstrap
    personal_cases: int = 1000  # test cases rewritten under ten histories
    judge_steps: int = 600  # of the Transformer judge


@dataclass(frozen=True, kw_only=True)
class Settings:
    """All that decides an experiment besides its corpus, system and seed."""

    data: DataSettings = field(default_factory=DataSettings)
    model: ModelSettings = field(default_factory=ModelSettings)
    history: HistorySettings = field(default_factory=HistorySettings)
    train: TrainSettings = field(default_factory=TrainSettings)
    aids: AidSettings = field(default_factory=AidSettings)
    eval: EvalSettings = field(default_factory=EvalSettings)
    device: Literal["auto", "cpu", "cuda"] = "auto"
    threads: int = 1  # per experiment, whatever the number of jobs

    def flat(self) -> dict[str, Any]:
        """Every setting under its dotted name."""
        flat = {}
        for name, value in asdict(self).items():
            if isinstance(value, dict):
                flat.update({f"{name}.{key}": inner for key, inner in value.items()})
            else:
                flat[name] = value
        return flat

    def updated(self, changes: Mapping[str, Any]) -> "Settings":
        """Apply dotted settings, given as values or as the text of a command line."""
        known = self.flat()
        settings = self
        for name, value in changes.items():
            if name not in known:
                raise unknown_name("setting", name, known)
            section, _, key = name.rpartition(".")
            owner = getattr(settings, section) if section else settings
            owner = replace(owner, **{key: _parse(name, value, get_type_hints(type(owner))[key])})
            settings = replace(settings, **{section: owner}) if section else owner
        return settings

    def checked(self) -> "Settings":
        """Refuse settings that cannot work, alone or together."""
        flat, model = self.flat(), self.model
        for name in _AT_LEAST_ONE:
            if flat[name] < 1:
                raise InputError(f"{name}={flat[name]}: choose 1 or more")
        for name in _SHARES:
            if flat[name] > 1:
                raise InputError(f"{name}={flat[name]}: choose a share from 0 to 1")
        if model.width % model.heads or model.width % 2:
            raise InputError(
                f"model.width={model.width}: choose an even multiple of model.heads={model.heads}"
            )
        if self.aids.samples == 1 or bool(self.aids.samples) != self.aids.copy_gate:
            raise InputError(
                f"aids.samples={self.aids.samples}: choose 2 or more with aids.copy_gate=true, "
                "and 0 (soft decoding) with aids.copy_gate=false"
            )
        return self


_AT_LEAST_ONE = (
    *(f"model.{setting.name}" for setting in fields(ModelSettings)),
    *("history.tokens", "history.layers", "aids.author_run", "threads"),
    *("train.batch", "train.max_epochs", "train.checks", "train.dev_cases"),
    *("data.held_out", "data.max_words", "data.planted_authors", "data.planted_posts"),
    *("eval.resamples", "eval.personal_cases"),
)
_SHARES = ("data.habits", "aids.style_noise", "aids.cross_posts")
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
