"""Every setting, with its meaning, its default and the values that it allows.

A setting has a dotted name, such as `train.steps`. `Settings.updated` changes some, and lets
pydantic parse and check the new values. `xstyle settings` prints the docstring under each field.
"""

import hashlib
import re
from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass, field, replace
from functools import cache
from typing import Annotated, Any, Literal, NamedTuple, TypeVar, get_type_hints
from urllib.parse import urlsplit

from annotated_types import Interval

from xstyle.errors import InputError, unknown_name

LONGEST_HISTORY = 20  # posts (persona paper, Sec. 5.1). Dev and test cases carry no more.
DEVICES = ("cpu", "cuda", "mps")
KNOBS = ("habits", "context", "drift", "rarity", "distractors")  # of the planted corpus
ADDRESS = "prompted.address"
PLACEHOLDER = re.compile(r"\{(text|to|history|limit)\}")  # in a prompt
_WITHHELD = re.compile(r"withheld-[0-9a-f]{12}")
_SENTIMENTS = ({"neg", "pos"}, {"negative", "positive"})
_MOST_WEIGHTS = 10**9  # 16 GB, with their gradients and Adam's state

# The upper limits refuse at once what no machine could compute.
Whole = Annotated[int, Interval(ge=0, le=10**9)]
Count = Annotated[int, Interval(ge=1, le=10**9)]
Width = Annotated[int, Interval(ge=1, le=4096)]
Depth = Annotated[int, Interval(ge=1, le=64)]
Batch = Annotated[int, Interval(ge=1, le=8192)]
Updates = Annotated[int, Interval(ge=0, le=10**4)]
Number = Annotated[float, Interval(ge=0, le=1e36)]  # a larger one overflows 32 bits at once
Factor = Annotated[float, Interval(ge=0, le=10**4)]
Share = Annotated[float, Interval(ge=0, le=1)]
BelowOne = Annotated[float, Interval(ge=0, lt=1)]
Reversal = Literal["auto", "sentiment", "nothing"]
_Schedule = TypeVar("_Schedule", bound=NamedTuple)

# The settings that an earlier release had: their prefix, their names, and the upgrade step.
_REMOVALS = (
    ("aids.", "copy_gate", "use aids.pointer"),
    ("aids.", "style_noise", "use aids.noise, which knows nothing of styles"),
    (
        "aids.",
        "anchor cross_posts cut_long edit_price edit_rules excerpts half_batches history_word_skip "
        "history_words link_flag other_voices realism samples search_weight spans stand_ins "
        "voice_reward word_discount",
        "leave it out, as the papers' models now learn by their own losses alone",
    ),
    (
        "voice.",
        "counts cross_posts cuts drafts editor length_weight pointers price profiles signatures "
        "style_weight weight",
        "leave it out, as persona+ now tunes a pretrained model, with the settings under plus.",
    ),
    (
        "referee.",
        "back_weight candidates channel_weight content_price fluency_weight margin model_weight "
        "style_weight taught_fluency taught_price teacher_share updates",
        "leave it out, as mssrnet+ now tunes a pretrained model, with the settings under plus.",
    ),
    ("mssrnet.", "penalty", "leave it out, as it is fixed at its old default"),
    (
        "baseline.",
        "alignment_rate alignment_weight dropout entropy_weight filters markers shuffle",
        "leave it out, as it is fixed at its old default",
    ),
    ("rival.", "kept", "leave it out, as dirr and bartm now keep the whole pretrained model"),
    (
        "rival.",
        "bartm_back_steps bartm_final_steps bartm_pair_steps classifier_steps dgst_clean_steps "
        "dgst_joint_steps dgst_noisy_steps dgst_warm_steps dirr_cycle_steps dirr_language_steps "
        "dirr_reward_steps dirr_warm_steps",
        "use rival.budget, which multiplies the steps of every phase",
    ),
    (
        "rival.",
        "bartm_rate bartm_warm_rate dgst_rate dgst_warm_rate dirr_rate dirr_warm_rate",
        "use rival.rate_factor, which multiplies the learning rate of every phase",
    ),
    (
        "rival.",
        "bartm_confidence bartm_similarity centred_rewards dgst_noise filters pair_confidence "
        "tokens",
        "leave it out, or use rival.schedule=paper for the authors' values",
    ),
)
REMOVED = {prefix + name: step for prefix, names, step in _REMOVALS for name in names.split()}


class _Section:
    __pydantic_config__: Any = {"use_attribute_docstrings": True}  # noqa: RUF012


@dataclass(frozen=True, kw_only=True)
class DataSettings(_Section):
    """How a corpus is read and prepared. Defaults are the persona paper's (Secs. 3.1 and 5.1)."""

    seed: Annotated[int, Interval(ge=0, le=2**32 - 1)] = 0
    """The seed of the splits and of a planted corpus. Training has its own."""
    min_words: Whole = 3
    """Posts with fewer words are left out."""
    max_words: Count = 100
    """Posts with more words are left out."""
    held_out: Count = 2000
    """The posts in the dev split, and again in the test split: at most a twentieth of all."""
    planted_authors: Count = 200
    """The authors in a planted (generated) corpus."""
    planted_posts: Annotated[int, Interval(ge=1, le=10**7)] = 30000
    """The posts in a planted corpus."""
    habits: Share = 1.0
    """Planted corpus: the strength of authors' habits. At 0, all use the platform's wording."""
    context: Share = 0.4
    """Planted corpus: the share of habits that depend on the next word, the place or the topic."""
    drift: Share = 0.4
    """Planted corpus: the share of habits that change on some day."""
    rarity: Share = 0.6
    """Planted corpus: the share of particles left out, so that few posts show that habit."""
    distractors: Share = 0.15
    """Planted corpus: the share of posts that quote another author, with that author's habits."""
    reverses: Reversal = "auto"
    """The part of a post's meaning that a change of style reverses. `auto` goes by the styles'
    names, such as pos and neg."""
    columns: str = ""
    """Names the columns that are not recognised, as in text=Body,user=Who."""
    user: str = ""
    """The author of posts whose file names none."""
    platform: str = ""
    """The platform, or style, of posts whose file names none."""
    accounts: str = ""
    """The path of a table that links one person's accounts across platforms."""
    date_order: Literal["auto", "day-first", "month-first", "year-first"] = "auto"
    """How to read a date such as 03/04/24."""
    zone: str = ""
    """The time zone of times that state none. By default +08:00 for Weibo and Douban, else UTC."""
    encoding: str = ""
    """The encoding of text files that are not Unicode. By default it is detected."""
    keep_private: bool = False
    """Also read the posts that their author hid. Messages are never read."""
    drop_private: bool = False
    """Leave hidden posts out, even if data.keep_private is set."""
    drop_reposts: bool = False
    """Also leave out the author's own comment on a repost."""
    skip_broken: bool = False
    """Count and list broken records, instead of stopping at the first."""

    @property
    def keeps_private(self) -> bool:
        return self.keep_private and not self.drop_private


@dataclass(frozen=True, kw_only=True)
class ModelSettings(_Section):
    """The sizes of the Transformer networks, and how they decode."""

    width: Width = 64
    """The size of the hidden vectors: an even multiple of model.heads."""
    layers: Depth = 2
    """The layers of the encoder."""
    decoder_layers: Annotated[int, Interval(ge=0, le=64)] = 0
    """The layers of the decoder. 0 means as many as model.layers."""
    heads: Width = 2
    """The attention heads in each layer."""
    feed_forward: Annotated[int, Interval(ge=1, le=32768)] = 128
    """The inner size of each feed-forward block."""
    critic_layers: Depth = 1
    """The layers of the discriminator, or of MSSRNet's critics."""
    vocabulary: Count = 20000
    """The most words in the vocabulary (persona paper, Sec. 3.1)."""
    dropout: BelowOne = 0.0
    """The dropout rate in training."""
    beam: Annotated[int, Interval(ge=1, le=256)] = 1
    """The width of the beam search. 1 decodes greedily."""


@dataclass(frozen=True, kw_only=True)
class HistorySettings(_Section):
    """How the persona model reads an author's earlier posts: that paper's Tables 5 to 7."""

    posts: Annotated[int, Interval(ge=0, le=LONGEST_HISTORY)] = 20
    """The posts that it reads (persona paper, Table 7). 0 gives the Style Transformer."""
    tokens: Batch = 24
    """The tokens that it reads from each post, taken from its start and its end."""
    layers: Depth = 1
    """The layers of the history's encoder."""
    entry: Literal["gate", "sum", "encoder", "start"] = "gate"
    """Where the history enters: by attention in the decoder, gated or summed; as an extra token
    in the encoder; or as the decoder's start token."""
    post_aware: bool = True
    """Whether the post attends to the history (Eq. 8)."""
    history_aware: bool = True
    """Whether the history attends to the post (Eq. 9)."""


@dataclass(frozen=True, kw_only=True)
class TrainSettings(_Section):
    """The length of training, the learning rates and the weights of the losses."""

    warm_steps: Whole = 800
    """The steps of the warm start, which trains by reconstruction alone."""
    critic_steps: Whole = 800
    """The steps that then train the discriminator alone, on real posts."""
    steps: Whole = 140
    """The adversarial rounds that follow. For persona+ and mssrnet+, the fine-tuning steps."""
    adapt_steps: Whole = 200
    """The steps that replace those three, when training starts from a model (--from)."""
    max_epochs: Count = 30
    """If the warm start would pass over the corpus more often, every phase is shortened alike."""
    batch: Batch = 24
    """The posts in a batch."""
    warm_rate: Number = 5e-3
    """The learning rate of the warm start."""
    rate: Number = 3e-3
    """The generator's learning rate after the warm start."""
    adapt_rate: Number = 3e-4
    """The learning rate when training starts from a model (--from)."""
    critic_rate: Number = 1e-3
    """The learning rate of the discriminator, or of MSSRNet's critics."""
    momentum: BelowOne = 0.9
    """The first beta of the Adam optimiser."""
    discriminator: Literal["multi-class", "conditional"] = "multi-class"
    """Whether the discriminator names a post's style, or is told a style and accepts or rejects."""
    critic_updates: Updates = 1
    """The discriminator's updates in each round (N_dr in MSSRNet's Algorithm 1)."""
    generator_updates: Updates = 1
    """The generator's updates in each round (N_adr in MSSRNet's Algorithm 1)."""
    self_weight: Number = 0.25
    """The weight of the reconstruction loss. The three defaults are the Style Transformer's."""
    cycle_weight: Number = 0.5
    """The weight of the cycle loss, for rewriting a post and then rewriting it back."""
    style_weight: Number = 1.0
    """The weight of the style loss."""
    checks: Annotated[int, Interval(ge=1, le=10**5)] = 3
    """How often in each phase the model is scored on dev posts, to choose a checkpoint."""
    dev_cases: Count = 200
    """The dev posts that each check uses."""


@dataclass(frozen=True, kw_only=True)
class AidSettings(_Section):
    """Our additions, which let the papers' models learn on a CPU. Preset `paper` has none."""

    pointer: bool = True
    """Whether the decoder may copy a token from the source."""
    writable_words: Whole = 4000
    """The decoder generates only so many of the commonest words, and copies others. 0 is all."""
    noise: Share = 0.5
    """The share of the writable words that are replaced in the input of a reconstruction."""
    tied_embeddings: bool = True
    """Whether the output layer shares its weights with the word vectors."""
    count_embeddings: bool = True
    """Whether the word vectors and the output's bias are initialised from corpus counts."""
    identity_start: bool = True
    """Whether attention and the LSTM are initialised to pass word vectors on unchanged."""
    author_run: Batch = 8
    """An author's consecutive posts that a batch draws together, as their histories overlap."""
    rate_decay: bool = True
    """Whether the learning rate falls in the course of each phase, which allows a higher peak."""


@dataclass(frozen=True, kw_only=True)
class MSSRNetSettings(_Section):
    """MSSRNet's own parts and losses."""

    sequential: bool = True
    """Whether each token gets a style vector. Otherwise each style has just one."""
    taught: bool = True
    """Whether the style generator learns from the teacher (Eqs. 14 to 16)."""
    style_layers: Depth = 1
    """The layers of the style generator and of the teacher."""
    teacher_steps: Whole = 600
    """The steps that train the teacher, which is a style classifier."""
    teacher_rate: Number = 3e-3
    """The teacher's learning rate."""
    reconstruction_updates: Updates = 5
    """The reconstruction updates in each round (N_rc in Algorithm 1)."""
    unknown_noise: Share = 0.1
    """The share of the input's tokens that are replaced by the unknown token (Eq. 12)."""
    imitation_weight: Number = 3.0
    """The weight of the loss for imitating the teacher's style vectors (Eq. 14)."""
    polarity_weight: Number = 1.0
    """The weight of the style polarity loss (Eq. 15)."""
    text_critic_weight: Number = 0.03
    """The weight of the loss from the critic of texts (Eq. 13)."""
    style_critic_weight: Number = 0.004
    """The weight of the loss from the critic of style vectors (Eq. 13)."""


@dataclass(frozen=True, kw_only=True)
class PlusSettings(_Section):
    """persona+ and mssrnet+, which fine-tune a pretrained model for train.steps batches."""

    backbone: str = ""
    """The pretrained model: a Hugging Face name, perhaps with @REVISION, or a folder. By default,
    one that suits the system and the language. `random` is a tiny untrained one, for tests."""
    rank: Annotated[int, Interval(ge=1, le=256)] = 32
    """The rank of the trained change to each pretrained matrix (LoRA), in dirr and bartm too."""
    precision: Literal["auto", "float32", "bfloat16"] = "auto"
    """The pretrained model's number format. `auto` takes bfloat16 where that is fast."""
    guard: str = ""
    """The entailment model with which the guard accepts a rewording: a name, a folder or `none`."""
    wiring: Literal["paper", "pasted"] = "paper"
    """persona+: `paper` attends to the history as that paper does; `pasted` puts the history's
    text before the post."""
    pointer: bool = True
    """persona+: whether it may copy a token that recurs in the history."""
    generated_voices: Share = 0.6
    """persona+: the share of examples whose author's habits are generated, cross-posts aside."""
    strangers: BelowOne = 0.2
    """persona+: the share of authors that are never trained on, if there are 20 or more."""


@dataclass(frozen=True, kw_only=True)
class BaselineSettings(_Section):
    """The recurrent baselines: cross-alignment, multi-decoder, delete-* and, in part, dgst."""

    budget: Factor = 3.0
    """Their training steps, as a multiple of train.warm_steps."""
    rate: Number = 3e-3
    """Their learning rate."""
    state: Width = 192
    """The size of the GRUs in delete-*. The other two baselines take parts of it."""
    embedding: Width = 64
    """The size of the word vectors."""
    words: Count = 4000
    """The words that they know. Rarer ones are put back from the input."""
    stack_start: bool = True
    """Our aid: whether the GRUs are initialised so that they already copy their input, roughly."""
    sampled_softmax: bool = True
    """Our aid: whether the softmax in training covers only the words of the batch."""
    code: Annotated[float, Interval(ge=0, le=64)] = 2.8
    """cross-alignment, multi-decoder: the content vector's units for each token of a usual post."""
    salience: Number = 15.0
    """delete-*: an n-gram marks a style if it is so many times commoner there (Li et al. 2018)."""
    decoder_vote: Number = 8.0
    """delete-and-retrieve: the decoder's weight in choosing an output. The n-gram model's is 1."""


@dataclass(frozen=True, kw_only=True)
class RivalSettings(_Section):
    """The systems that MSSRNet's paper compares with: dgst, dirr and bartm."""

    schedule: Literal["smoke", "planted", "laptop", "full", "paper"] = "laptop"
    """Which preset's steps, learning rates and noise they train with. `planted` is `laptop` on a
    planted corpus. Each system's module has the table."""
    budget: Factor = 1.0
    """Multiplies the steps of every phase of the schedule."""
    rate_factor: Number = 1.0
    """Multiplies the generator's learning rates in the schedule."""
    words: Whole = 1000
    """dirr, bartm: they generate only so many of the commonest words, and copy others. 0 is all."""
    dgst_state: Width = 192
    """The size of dgst's GRUs."""
    dirr_model: str = "openai-community/gpt2"
    """The GPT-2 that dirr fine-tunes: a Hugging Face name, perhaps with @REVISION, or a folder."""
    bartm_model: str = "facebook/bart-base"
    """The BART that bartm fine-tunes: a Hugging Face name, perhaps with @REVISION, or a folder."""
    bartm_shared: bool = True
    """Whether bartm has one BART that is told the target style. Otherwise each style has one."""

    def choose(self, schedules: Mapping[str, _Schedule]) -> _Schedule:
        """The named schedule, with its fields that end in `steps` or `rate` multiplied."""
        chosen = schedules[self.schedule]
        values = chosen._asdict().items()
        steps = {name: round(n * self.budget) for name, n in values if name.endswith("steps")}
        rates = {name: rate * self.rate_factor for name, rate in values if name.endswith("rate")}
        return chosen._replace(**steps, **rates)


@dataclass(frozen=True, kw_only=True)
class PromptedSettings(_Section):
    """The system `prompted`, a language model that is asked for a rewrite."""

    model: str = ""
    """A Hugging Face name, perhaps with @REVISION, or a folder. On a server, its name there."""
    address: str = field(default="", repr=False)
    """The URL of an OpenAI-compatible server. It is never stored."""
    prompt: str = ""
    """Your own prompt, with {text}, and perhaps {to}, {history} and {limit}."""
    history: Literal["none", "latest", "similar"] = "latest"
    """Which of the author's earlier posts the prompt shows."""
    posts: Count = 5
    """How many of them it shows."""
    temperature: Annotated[float, Interval(ge=0, le=2)] = 0.0
    """The sampling temperature. 0 decodes greedily."""
    max_tokens: Whole = 0
    """The longest reply. 0 takes the server's own limit, or else one by the post's length."""
    likelihoods: bool = True
    """Whether a model on this machine also scores texts, which UMA and MRR need."""
    guarded: bool = False
    """Whether to score it behind the guard, as `xstyle transfer --shorten` gives it."""
    parallel: Annotated[int, Interval(ge=1, le=1024)] = 4
    """The requests that are sent to a server at once."""
    timeout: Annotated[float, Interval(gt=0, le=86400)] = 120.0
    """The seconds to wait for one reply."""
    retries: Whole = 6
    """How often a failed request is sent again."""

    def check(self) -> None:
        """No message repeats the address, as it may hold a password."""
        if "://" in self.model:
            raise InputError(
                "prompted.model is an address: give that as --address (prompted.address), and "
                "the server's name for the model as --llm (prompted.model)"
            )
        if self.prompt and "{text}" not in self.prompt:
            raise InputError(
                "the prompt has no {text}: write that where the post should stand. "
                "--prompt takes a file, and prompted.prompt the prompt itself"
            )
        if self.address and not is_withheld(self.address):
            _check_address(self.address)
        if self.address and not self.model:
            raise InputError("a server needs the name of a model: give --llm (prompted.model)")


@dataclass(frozen=True, kw_only=True)
class EvalSettings(_Section):
    """The cost of scoring, and the pretrained judges. Changing these retrains nothing."""

    resamples: Annotated[int, Interval(ge=1, le=10**5)] = 1000
    """The bootstrap resamples behind each confidence interval."""
    personal_cases: Count = 500
    """The test posts that are rewritten with ten authors' histories, to score personalisation."""
    judge_steps: Whole = 600
    """The steps that train the Transformer style classifier among the judges."""
    read_cases: Whole = 400
    """The test posts of a run that the pretrained judges score. 0 is all."""
    embedder: str = ""
    """The sentence encoder: a Hugging Face name or a folder. By default, one for the language."""
    entailment: str = ""
    """The entailment model: a Hugging Face name or a folder. By default, one for the language."""
    language_model: str = ""
    """The language model: a Hugging Face name or a folder. By default, one for the language."""


@dataclass(frozen=True, kw_only=True)
class Settings(_Section):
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
    """Where to train. `auto` takes a CUDA GPU if there is one; `mps` is an Apple GPU."""
    threads: Annotated[int, Interval(ge=1, le=1024)] = 1
    """The CPU threads of each experiment, whatever the number of jobs."""

    @classmethod
    def from_stored(cls, stored: Mapping[str, Any]) -> "Settings":
        """The settings in a model or a run, which another release may have written.

        Unknown ones are ignored, and missing ones take their defaults. The upper limits do not
        apply to what has already been computed.
        """
        known = {name: value for name, value in without_address(stored).items() if name in _types()}
        return cls()._with({n: _parse(n, value, is_stored=True) for n, value in known.items()})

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
        return self._with({name: _parse(name, value) for name, value in changes.items()})

    def checked(self) -> "Settings":
        """Refuse settings from which no network can be built."""
        model = self.model
        if model.width % model.heads or model.width % 2:
            raise InputError(
                f"model.width={model.width}: choose an even multiple of model.heads={model.heads}"
            )
        self.prompted.check()
        return self

    def _with(self, values: Mapping[str, Any]) -> "Settings":
        settings = self
        for name, value in values.items():
            section, _, key = name.rpartition(".")
            owner: Any = getattr(settings, section) if section else settings
            owner = replace(owner, **{key: value})
            settings = replace(settings, **{section: owner}) if section else owner
        return settings


class Description(NamedTuple):
    meaning: str
    allowed: str  # such as "a whole number from 1 to 64"


def describe_settings() -> dict[str, Description]:
    """Each setting's meaning and allowed values, under its dotted name."""
    from pydantic import TypeAdapter

    schema = TypeAdapter(Settings).json_schema()
    found = {}
    for name in _types():
        section, _, key = name.rpartition(".")
        owner = schema["$defs"][type(getattr(Settings(), section)).__name__] if section else schema
        own = owner["properties"][key]
        found[name] = Description(" ".join(own["description"].split()), _allowed(own))
    return found


def check_limits(settings: Settings) -> Settings:
    """Refuse a new experiment's settings if they contradict each other, or fit no machine."""
    data, model = settings.checked().data, settings.model
    if data.min_words > data.max_words:
        raise InputError(
            f"data.min_words={data.min_words} is above data.max_words={data.max_words}, so no post "
            "would be kept: lower the first, or raise the second"
        )
    depths = {
        "model.layers": model.layers,
        "model.decoder_layers": model.decoder_layers or model.layers,
        "model.critic_layers": model.critic_layers,
        "history.layers": settings.history.layers,
        "mssrnet.style_layers": settings.mssrnet.style_layers,
    }
    weights = sum(depths.values()) * model.width * (4 * model.width + 2 * model.feed_forward)
    if weights > _MOST_WEIGHTS:
        deepest = max(depths, key=depths.__getitem__)
        raise InputError(
            f"model.width={model.width}, model.feed_forward={model.feed_forward} and "
            f"{deepest}={depths[deepest]} make over a billion weights: lower one of them"
        )
    return settings


def reverses_sentiment(declared: Reversal, styles: Sequence[str]) -> bool:
    """Whether a rewrite is meant to turn praise into blame. By default the styles' names tell."""
    if declared == "auto":
        return any(names <= {style.lower() for style in styles} for names in _SENTIMENTS)
    return declared == "sentiment"


def base_url(address: str) -> str:
    return address.strip().rstrip("/").removesuffix("/chat/completions")


def is_withheld(address: str) -> bool:
    return bool(_WITHHELD.fullmatch(address))


def without_address(settings: Mapping[str, Any]) -> dict[str, Any]:
    """Dotted settings as they are stored and read back, with a checksum in place of the address.

    A checksum tells two servers apart but leads to neither, so that nobody's run or model can
    make xstyle send posts anywhere.
    """
    address = str(settings.get(ADDRESS) or "")
    if not address or is_withheld(address):
        return dict(settings)
    checksum = hashlib.sha256(base_url(address).encode(errors="replace")).hexdigest()
    return {**settings, ADDRESS: f"withheld-{checksum[:12]}"}


def _check_address(address: str) -> None:
    try:
        parts = urlsplit(base_url(address))
        is_web = parts.scheme in ("http", "https") and parts.hostname and parts.port != 0
    except ValueError:
        is_web = False
    if not is_web or re.search(r"[\s\x00-\x1f]", base_url(address)):
        raise InputError("the address is no URL: write it like http://localhost:8000/v1")
    if "@" in parts.netloc or parts.query or parts.fragment:
        raise InputError(
            "the address holds a password or a query: leave that out, and put the key in the "
            "environment variable OPENAI_API_KEY"
        )


@cache
def _types() -> dict[str, Any]:
    """Each setting's annotation, under its dotted name."""
    found: dict[str, Any] = {}
    for name, kind in get_type_hints(Settings, include_extras=True).items():
        if isinstance(kind, type) and issubclass(kind, _Section):
            hints = get_type_hints(kind, include_extras=True)
            found |= {f"{name}.{key}": hints[key] for key in hints if not key.startswith("_")}
        elif not name.startswith("_"):
            found[name] = kind
    return found


@cache
def _validator(kind: Any) -> Any:
    from pydantic import TypeAdapter  # a tenth of a second, which `xstyle --help` is spared

    return TypeAdapter(kind)


def _parse(name: str, value: Any, *, is_stored: bool = False) -> Any:
    if name in REMOVED:
        raise InputError(f"the setting {name} was removed in version 0.2: {REMOVED[name]}")
    if name not in _types():
        raise unknown_name("setting", name, _types())
    if _types()[name] is str:
        return str(value)
    from pydantic import ValidationError

    validator, text = _validator(_types()[name]), str(value).strip()
    try:
        return validator.validate_python(text)
    except ValidationError as error:
        is_too_large = error.errors()[0]["type"] == "less_than_equal"
        if is_stored and is_too_large and not isinstance(value, str) and value >= 0:
            return value
        schema = validator.json_schema()
        if "enum" in schema:
            raise unknown_name(f"value of {name}", text, schema["enum"]) from None
        raise InputError(f"{name}={text or repr(text)}: choose {_allowed(schema)}") from None


def _allowed(schema: Mapping[str, Any]) -> str:
    """The values that a JSON schema allows, in words."""
    if "enum" in schema:
        return ", ".join(schema["enum"][:-1]) + f" or {schema['enum'][-1]}"
    if schema["type"] in ("boolean", "string"):
        return "true or false" if schema["type"] == "boolean" else "text"
    kind = "a whole number" if schema["type"] == "integer" else "a number"
    if "exclusiveMinimum" in schema:
        return f"{kind} above {schema['exclusiveMinimum']}, up to {schema['maximum']:,}"
    if "exclusiveMaximum" in schema:
        return f"{kind} from {schema['minimum']} to below {schema['exclusiveMaximum']}"
    return f"{kind} from {schema['minimum']} to {schema['maximum']:,}"
