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

    warm_steps: int = 800  # of reconstruction alone
    critic_steps: int = 800  # of the discriminator alone, on real posts
    steps: int = 140  # adversarial rounds
    adapt_steps: int = 200  # in place of the three, when starting from a trained model
    max_epochs: int = 30  # a small corpus gets proportionally fewer steps
    batch: int = 24
    warm_rate: float = 5e-3
    rate: float = 3e-3
    adapt_rate: float = 3e-4
    critic_rate: float = 1e-3
    critic_updates: int = 1  # per adversarial round
    generator_updates: int = 1
    self_weight: float = 0.25  # the three weights are the Style Transformer's
    cycle_weight: float = 0.5
    style_weight: float = 1.0
    checks: int = 3  # dev checks in each phase
    dev_cases: int = 200


@dataclass(frozen=True, kw_only=True)
class AidSettings:
    """The `aids.` settings: our additions, which let the papers' models learn on a CPU."""

    copy_gate: bool = True
    edit_rules: bool = True  # decoding writes freely, and cuts, only between clauses
    stand_ins: bool = True  # the copy gate may replace a word with one that fills its frames
    tied_embeddings: bool = True
    count_embeddings: bool = True  # start word vectors from co-occurrence counts
    writable_words: int = 4000  # the copy gate carries rarer words; 0 for no limit
    style_noise: float = 0.9  # share of reconstructions whose input is put in another style
    cross_posts: float = 0.7  # chance that a training cross-post is rebuilt from its twin
    history_words: bool = True  # favour the words that the history uses
    history_word_skip: bool = True
    link_flag: bool = True  # tell the encoder that the post has a link
    author_run: int = 8  # consecutive posts drawn together, whose histories overlap
    rate_decay: bool = True
    excerpts: float = 0.7  # share of the real posts that the discriminator sees cut short
    cut_long: bool = True  # search keeps only the first sentences of an overlong post
    other_voices: float = 0.5  # share of transfers made in the voice of an author drawn by lot
    realism: float = 0.05  # how much search fears the class of fakes; 1 gives Eq. 17
    search_weight: float = 8.0  # of imitating the rewrite that search found
    edit_price: float = 0.02  # what an edit must save in style loss
    voice_reward: float = 0.2  # weight of words that the history favours


@dataclass(frozen=True, kw_only=True)
class BaselineSettings:
    """The `baseline.` settings: the four recurrent baselines of the persona paper's Table 4."""

    budget: float = 3.0  # steps for each of train.warm_steps
    rate: float = 3e-3
    state: int = 192  # of the GRUs in delete-*; the two others take parts of it
    embedding: int = 64
    words: int = 4000  # rarer ones are unknown, and are put back from the input
    stack_start: bool = True  # first weights that already copy, roughly
    sampled_softmax: bool = True  # train over each batch's own words
    code: float = 2.8  # cross-alignment, multi-decoder: units for each token of a usual post
    dropout: float = 0.2  # cross-alignment: of the word vectors that the encoder reads
    shuffle: int = 1  # cross-alignment: places that an input word may move
    filters: int = 16  # cross-alignment: of each width, in a discriminator
    alignment_rate: float = 5e-4  # cross-alignment: after its warm start
    alignment_weight: float = 0.5  # cross-alignment
    entropy_weight: float = 20.0  # multi-decoder
    salience: float = 15.0  # delete-*: Li et al.'s threshold for Yelp
    markers: int = 4000  # delete-*: of each style, at most
    decoder_vote: float = 8.0  # delete-and-retrieve: in choosing an output, to the n-grams' 1


@dataclass(frozen=True, kw_only=True)
class EvalSettings:
    """The `eval.` settings: what scoring may cost."""

    resamples: int = 1000  # of the bootstrap
    personal_cases: int = 500  # test cases rewritten under ten histories
    judge_steps: int = 600  # of the Transformer judge


@dataclass(frozen=True, kw_only=True)
class Settings:
    """All that decides an experiment besides its corpus, system and seed."""

    data: DataSettings = field(default_factory=DataSettings)
    model: ModelSettings = field(default_factory=ModelSettings)
    history: HistorySettings = field(default_factory=HistorySettings)
    train: TrainSettings = field(default_factory=TrainSettings)
    aids: AidSettings = field(default_factory=AidSettings)
    baseline: BaselineSettings = field(default_factory=BaselineSettings)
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
            owner: Any = getattr(settings, section) if section else settings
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
        if self.baseline.dropout >= 1:
            raise InputError(f"baseline.dropout={self.baseline.dropout}: choose a share below 1")
        if self.history.posts > _LONGEST_HISTORY:
            raise InputError(
                f"history.posts={self.history.posts}: choose {_LONGEST_HISTORY} or fewer, "
                "as dev and test cases carry no more"
            )
        if model.width % model.heads or model.width % 2:
            raise InputError(
                f"model.width={model.width}: choose an even multiple of model.heads={model.heads}"
            )
        return self


_AT_LEAST_ONE = (
    *(f"model.{setting.name}" for setting in fields(ModelSettings)),
    *("history.tokens", "history.layers", "aids.author_run", "threads"),
    *("train.batch", "train.max_epochs", "train.checks", "train.dev_cases"),
    *("data.held_out", "data.max_words", "data.planted_authors", "data.planted_posts"),
    *(f"baseline.{name}" for name in ("state", "embedding", "words", "filters", "markers")),
    *("eval.resamples", "eval.personal_cases"),
)
_SHARES = (
    "data.habits",
    "aids.style_noise",
    "aids.cross_posts",
    "aids.excerpts",
    "aids.other_voices",
)
_LONGEST_HISTORY = 20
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
