"""Kinds of number that a setting can be, each with the values that it allows.

How a corpus is read and prepared.

The settings that the Transformer systems share, the baselines', and the evaluator's.

The settings of MSSRNet.

The settings of the two systems that tune a pretrained model.

The settings of MSSRNet's rivals that have networks of their own.

The settings of the prompted language model, and the rules for a server's address.

Every setting under one dotted name, and the checks on their values.

What a new experiment may ask for. A stored model is not held to these: it has been trained.
"""

import hashlib
import math
import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import asdict, dataclass, field, is_dataclass, replace
from typing import Annotated, Any, Literal, NamedTuple, get_args, get_origin, get_type_hints
from urllib.parse import urlsplit

from xstyle.errors import InputError, unknown_name


class Range(NamedTuple):
    allows: Callable[[float], bool]
    wanted: str  # completes "choose ..."


Count = Annotated[int, Range(lambda number: number >= 1, "1 or more")]
Share = Annotated[float, Range(lambda number: number <= 1, "a share from 0 to 1")]
Chance = Annotated[float, Range(lambda number: number < 1, "a share below 1")]


Reversal = Literal["auto", "sentiment", "nothing"]
LONGEST_HISTORY = 20  # posts (persona paper, Sec. 5.1)
KNOBS = ("habits", "context", "drift", "rarity", "distractors")  # of the planted corpus
_SENTIMENTS = ({"neg", "pos"}, {"negative", "positive"})


@dataclass(frozen=True, kw_only=True)
class DataSettings:
    """The `data.` settings. Defaults are the persona paper's (Secs. 3.1 and 5.1)."""

    seed: int = 0  # of the splits and the planted corpus, apart from the training seed
    min_words: int = 3
    max_words: int = 100
    held_out: int = 2000  # posts in dev, and again in test; at most a twentieth of the corpus
    planted_authors: int = 200
    planted_posts: int = 30000
    habits: float = 1.0  # planted corpus: 0 gives every author the platform's usual wording
    context: float = 0.4  # share of habits that depend on the next word, the place or the topic
    drift: float = 0.4  # share of habits that change, on a day of their own
    rarity: float = 0.6  # share of particles left out, so that few posts show that habit
    distractors: float = 0.15  # share of posts that quote another author, with that one's habits
    reverses: Reversal = "auto"  # the part of a post's meaning that a change of style turns round
    # Reading. Each of these is also a flag of `xstyle data`.
    columns: str = ""  # "text=Body,user=Who": columns whose names are not recognised
    user: str = ""  # the author of posts whose file names none
    platform: str = ""  # the platform of posts whose file names none
    accounts: str = ""  # path of a table that links one person's accounts across platforms
    date_order: Literal["auto", "day-first", "month-first", "year-first"] = "auto"  # of 03/04/24
    zone: str = ""  # of times that state none; by default +08:00 for Weibo and Douban, else UTC
    encoding: str = ""  # of text files that are not Unicode; by default it is detected
    keep_private: bool = False  # also read posts that their author hid, but never messages
    drop_private: bool = False  # leave them out even if `keep_private` is set
    drop_reposts: bool = False  # also leave out the author's own comment on a repost
    skip_broken: bool = False  # count and list broken records instead of stopping at the first

    @property
    def keeps_private(self) -> bool:
        return self.keep_private and not self.drop_private


def reverses_sentiment(declared: Reversal, styles: Sequence[str]) -> bool:
    """Whether a rewrite is meant to turn praise into blame. By default the styles' names tell."""
    if declared == "auto":
        return any(names <= {style.lower() for style in styles} for names in _SENTIMENTS)
    return declared == "sentiment"


@dataclass(frozen=True, kw_only=True)
class ModelSettings:
    """The `model.` settings: sizes, and how to decode."""

    width: Count = 64
    layers: Count = 2
    decoder_layers: int = 0  # 0 for as many as `layers`
    heads: Count = 2
    feed_forward: Count = 128
    critic_layers: Count = 1
    vocabulary: Count = 20000  # persona paper, Sec. 3.1
    dropout: Chance = 0.0
    beam: Count = 1  # 1 decodes greedily


@dataclass(frozen=True, kw_only=True)
class HistorySettings:
    """The `history.` settings: how the persona model reads an author's earlier posts."""

    posts: int = 20  # persona paper, Table 7; 0 gives the Style Transformer
    tokens: Count = 24  # read from each post: its start and its end
    layers: Count = 1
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
    max_epochs: Count = 30  # a small corpus gets proportionally fewer steps
    batch: Count = 24
    warm_rate: float = 5e-3
    rate: float = 3e-3
    adapt_rate: float = 3e-4
    critic_rate: float = 1e-3
    momentum: Chance = 0.9  # Adam's first beta
    discriminator: Literal["multi-class", "conditional"] = "multi-class"
    critic_updates: int = 1  # per adversarial round
    generator_updates: int = 1
    self_weight: float = 0.25  # the three weights are the Style Transformer's
    cycle_weight: float = 0.5
    style_weight: float = 1.0
    checks: Count = 3  # dev checks in each phase
    dev_cases: Count = 200


@dataclass(frozen=True, kw_only=True)
class AidSettings:
    """The `aids.` settings: our additions, which let the papers' models learn on a CPU."""

    pointer: bool = True  # the decoder may copy a source token
    writable_words: int = 4000  # the pointer carries rarer words; 0 for no limit
    noise: Share = 0.5  # of the writable words, replaced in the input of a reconstruction
    tied_embeddings: bool = True
    count_embeddings: bool = True  # start word vectors and the output's bias from counts
    identity_start: bool = True  # attention and the LSTM start by passing word vectors on
    author_run: Count = 8  # consecutive posts drawn together, whose histories overlap
    rate_decay: bool = True


@dataclass(frozen=True, kw_only=True)
class BaselineSettings:
    """The `baseline.` settings: the four recurrent baselines of the persona paper's Table 4."""

    budget: float = 3.0  # steps for each of train.warm_steps
    rate: float = 3e-3
    state: Count = 192  # of the GRUs in delete-*; the two others take parts of it
    embedding: Count = 64
    words: Count = 4000  # rarer ones are unknown, and are put back from the input
    stack_start: bool = True  # first weights that already copy, roughly
    sampled_softmax: bool = True  # train over each batch's own words
    code: float = 2.8  # cross-alignment, multi-decoder: units for each token of a usual post
    dropout: Chance = 0.2  # cross-alignment: of the word vectors that the encoder reads
    shuffle: int = 1  # cross-alignment: places that an input word may move
    filters: Count = 16  # cross-alignment: of each width, in a discriminator
    alignment_rate: float = 5e-4  # cross-alignment: after its warm start
    alignment_weight: float = 0.5  # cross-alignment
    entropy_weight: float = 20.0  # multi-decoder
    salience: float = 15.0  # delete-*: Li et al.'s threshold for Yelp
    markers: Count = 4000  # delete-*: of each style, at most
    decoder_vote: float = 8.0  # delete-and-retrieve: in choosing an output, to the n-grams' 1


@dataclass(frozen=True, kw_only=True)
class EvalSettings:
    """The `eval.` settings: what scoring may cost."""

    resamples: Count = 1000  # of the bootstrap
    personal_cases: Count = 500  # test cases rewritten under ten histories
    judge_steps: int = 600  # of the Transformer judge
    read_cases: int = 400  # of a run's test cases, those that the pretrained judges read; 0 is all
    # Each is a name on the Hugging Face hub or a folder; by default, one for the corpus's language.
    embedder: str = ""
    entailment: str = ""
    language_model: str = ""


@dataclass(frozen=True, kw_only=True)
class MSSRNetSettings:
    """The `mssrnet.` settings. N_dr and N_adr of Algorithm 1 are `train.*_updates`."""

    sequential: bool = True  # a style vector for each token; else one for each style
    taught: bool = True  # Eqs. 14 to 16
    style_layers: Count = 1  # of the style generator and the teacher
    teacher_steps: int = 600
    teacher_rate: float = 3e-3
    reconstruction_updates: int = 5  # N_rc
    unknown_noise: Share = 0.1  # Eq. 12
    imitation_weight: float = 3.0  # Eq. 14
    polarity_weight: float = 1.0  # Eq. 15
    text_critic_weight: float = 0.03  # Eq. 13
    style_critic_weight: float = 0.004
    penalty: float = 10.0  # on the critics' gradients, as Gulrajani et al. weigh it


@dataclass(frozen=True, kw_only=True)
class PlusSettings:
    """The `plus.` settings. The budget is `train.steps` batches of `train.batch`."""

    # A hub name or a folder, perhaps with @REVISION. By default, one that suits the system and the
    # language. `random` is a tiny one that needs no download, and knows no language.
    backbone: str = ""
    rank: Count = 32  # of the trained change to each of the backbone's matrices
    precision: Literal["auto", "float32", "bfloat16"] = "auto"  # bfloat16 where it is fast
    guard: str = ""  # the entailment model that lets a rewording pass, or `none`

    # persona+
    wiring: Literal["paper", "pasted"] = "paper"  # pasted puts the history before the post
    pointer: bool = True  # it may copy a token that recurs in the history
    cross_posts: Share = 0.2  # of the training examples
    generated_voices: Share = 0.6  # of the other examples
    strangers: Chance = 0.2  # of the authors, if there are 20 or more: never trained on


@dataclass(frozen=True, kw_only=True)
class RivalSettings:
    """The `rival.` settings: DGST, DIRR and BARTM."""

    dgst_state: Count = 192
    dgst_noise: Share = 0.1  # p: the share of words overwritten
    dgst_warm_rate: float = 3e-3
    dgst_rate: float = 4e-4
    dgst_joint_steps: int = 1400  # of the warm start, with one generator for all styles
    dgst_warm_steps: int = 400  # then with one for each
    dgst_noisy_steps: int = 150
    dgst_clean_steps: int = 60  # at p = 0

    # DIRR and BARTM alike.
    words: int = 1000  # a rarer word is written only where the input has it; 0 for no limit
    tokens: float = 6.0  # in a batch, for each of train.batch
    classifier_steps: int = 600
    filters: Count = 16  # of each width, in the style classifier
    pair_confidence: Share = 0.85  # that the classifier must have in a synthetic pair
    centred_rewards: bool = True  # subtract the batch's mean

    dirr_model: str = "openai-community/gpt2"  # a name on the Hugging Face hub, or a folder
    dirr_noise: Share = 0.9  # of the batches that are rebuilt from rough rewrites
    dirr_warm_rate: float = 1e-3
    dirr_rate: float = 1.5e-4
    dirr_warm_steps: int = 500
    dirr_language_steps: int = 80  # of the GPT-2 that judges fluency
    dirr_cycle_steps: int = 200  # stage 1
    dirr_reward_steps: int = 20  # stage 2

    bartm_model: str = "facebook/bart-base"
    bartm_shared: bool = True  # one BART that is told the target style; else one for each
    bartm_warm_rate: float = 1e-3
    bartm_rate: float = 5e-5
    bartm_pair_steps: int = 700  # stage 1
    bartm_back_steps: int = 60  # stage 2
    bartm_final_steps: int = 80  # stage 3
    bartm_confidence: Share = 0.95  # stage 3 keeps the pairs that pass these two
    bartm_similarity: Share = 0.8


ADDRESS = "prompted.address"
PLACEHOLDER = re.compile(r"\{(text|to|history|limit)\}")
_WITHHELD = re.compile(r"withheld-[0-9a-f]{12}")


@dataclass(frozen=True, kw_only=True)
class PromptedSettings:
    """The `prompted.` settings."""

    # A hub name, perhaps with @REVISION, or a folder. With `address`, the server's name for it.
    model: str = ""
    address: str = field(default="", repr=False)  # of an OpenAI-compatible server; never stored
    prompt: str = ""  # with {text}, and perhaps {to}, {history} and {limit}
    history: Literal["none", "latest", "similar"] = "latest"  # which earlier posts it is shown
    posts: Count = 5  # how many
    temperature: float = 0.0
    max_tokens: int = 0  # of a reply; 0 for the server's own limit, or one by the post's length
    likelihoods: bool = True  # a model on this machine also scores texts, for UMA and MRR
    guarded: bool = False  # score it as `transfer --shorten` gives it, like the + systems
    parallel: Count = 4  # requests to a server at once
    timeout: float = 120.0  # seconds, for one request
    retries: int = 6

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
        if not self.timeout:
            raise InputError("prompted.timeout=0: choose a number of seconds above 0")
        if self.address and not is_withheld(self.address):
            _check_address(self.address)
        if self.address and not self.model:
            raise InputError("a server needs the name of a model: give --llm (prompted.model)")


def base_url(address: str) -> str:
    return address.strip().rstrip("/").removesuffix("/chat/completions")


def is_withheld(address: str) -> bool:
    return bool(_WITHHELD.fullmatch(address))


def without_address(settings: Mapping[str, Any]) -> dict[str, Any]:
    """Dotted settings as they are stored and read back. A checksum tells two servers apart, but
    leads to neither, so that nobody's run or model can make xstyle send posts anywhere."""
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


_WIDTH, _DEPTH = 4096, 64
_MOST = {
    **dict.fromkeys(("model.width", "baseline.state", "baseline.embedding"), _WIDTH),
    **dict.fromkeys(("rival.dgst_state", "rival.filters", "baseline.filters"), _WIDTH),
    **dict.fromkeys(("model.layers", "model.decoder_layers", "model.critic_layers"), _DEPTH),
    **dict.fromkeys(("history.layers", "mssrnet.style_layers"), _DEPTH),
    **dict.fromkeys(("model.beam", "plus.rank"), 256),
    **dict.fromkeys(("train.critic_updates", "train.generator_updates"), 10**4),
    **dict.fromkeys(("mssrnet.reconstruction_updates", "baseline.budget"), 10**4),
    **dict.fromkeys(("train.batch", "aids.author_run", "history.tokens"), 8192),
    **dict.fromkeys(("train.checks", "eval.resamples"), 10**5),
    **dict.fromkeys(("threads", "rival.tokens", "baseline.shuffle", "prompted.parallel"), 1024),
    "model.feed_forward": 8 * _WIDTH,
    "baseline.code": 64,
    "prompted.temperature": 2,
    "prompted.timeout": 86400,
    "data.seed": 2**32 - 1,
    "data.planted_posts": 10**7,
}
_MOST_OF_KIND = {int: 10**9, float: 1e36}  # a larger rate or weight overflows 32 bits at once
_MOST_WEIGHTS = 10**9  # 16 GB, with their gradients and Adam's state


def check_limits(settings: Settings) -> Settings:
    """Refuse what no machine could compute, and settings that contradict each other."""
    flat, data, model = settings.checked().flat(), settings.data, settings.model
    for name, value in flat.items():
        if (most := _MOST.get(name, _MOST_OF_KIND.get(type(value)))) and value > most:
            raise InputError(f"{name}={value}: choose {most:,} or less")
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
