"""Pretrained models (backbones): loading one, and fine-tuning it by LoRA.

A setting names a model on the Hugging Face hub, or a folder. Only safetensors weights are read,
and no downloaded code is run. The name `random` gives a tiny untrained model, for preset `smoke`.

A backbone's own weights are frozen. A saved model holds only what was trained, with the backbone's
name and revision, so opening it on another machine fetches that backbone.
"""

from collections.abc import Iterable, Mapping
from functools import partial
from typing import Any, Literal

import torch
from torch import Tensor, nn

from xstyle.errors import InputError
from xstyle.hub import Source, load, try_locate
from xstyle.settings import Settings
from xstyle.training.generator import Rewriter
from xstyle.training.profile import Profile

Kind = Literal["encoder-decoder", "masked", "decoder"]
RANDOM = "random"
_DEFAULTS: dict[Kind, Source] = {
    "encoder-decoder": Source(
        "facebook/bart-base", "aadd2ab0ae0c8268c7c9693540e9904811f36177", 558
    ),
    "masked": Source(
        "distilbert/distilroberta-base", "fb53ab8802853c8e4fbdbcd0529f21fc6f459b2b", 331
    ),
    "decoder": Source("openai-community/gpt2", "607a30d783dfa663caf39e06633721c8d4cfcd7e", 548),
}
_CHINESE = Source(  # not bert-base-chinese, which judges `grammar`
    "google-bert/bert-base-multilingual-cased", "3f076fdb1ab68d5b2880cb87a0886f315b8146f8", 714
)
_TYPES = {
    "encoder-decoder": ("bart",),
    "masked": ("bert", "roberta", "xlm-roberta"),
    "decoder": ("gpt2",),
}
_CLASSES = {
    "encoder-decoder": "AutoModelForSeq2SeqLM",
    "masked": "AutoModelForMaskedLM",
    "decoder": "AutoModelForCausalLM",
}
_RANDOM_WIDTH, _RANDOM_WORDS = 32, 400


class LoRARewriter(Rewriter):
    """A rewriter around a pretrained model. Its saved weights are only those that it trains."""

    backbone: Any
    subwords: Any  # the backbone's tokeniser

    def fetch(self, kind: Kind) -> None:
        """Load the backbone that `plus.backbone` names."""
        self.subwords, self.backbone = load_backbone(kind, "plus.backbone", self)
        if self.settings.plus.backbone != RANDOM:
            self.backbone.to(_precision(self.settings))
        omit_frozen_weights(self, "backbone.")

    def tune(self, layers: Iterable[nn.Module]) -> None:
        add_lora(layers, self.settings.plus.rank)

    @property
    def table(self) -> Tensor:
        """The backbone's subword vectors: (V, D)."""
        return self.backbone.get_input_embeddings().weight

    def spell(self, text: str) -> list[int]:
        """Subwords. A post that spells out a special token, such as <mask>, cannot act as one."""
        return self.subwords(text, add_special_tokens=False, split_special_tokens=True)["input_ids"]

    def load_state_dict(self, *args: Any, **kwargs: Any) -> Any:
        if self.device.type == "cpu":
            self.to(device_for(self.settings))
        return super().load_state_dict(*args, **kwargs)


class LoRALinear(nn.Module):
    """A frozen linear layer plus a trained change of low rank: LoRA (Hu et al., 2022).

    y = W x + b + B A x,    where B starts at zero
    """

    def __init__(self, fixed: nn.Linear, rank: int) -> None:
        super().__init__()
        self.fixed = fixed
        self.down = nn.Parameter(torch.randn(rank, fixed.in_features) / fixed.in_features**0.5)
        self.up = nn.Parameter(torch.zeros(fixed.out_features, rank))
        self._merged: Tensor | None = None  # W + B A, kept while nothing is being trained
        self.register_load_state_dict_post_hook(LoRALinear._clear_merged)

    def train(self, mode: bool = True) -> "LoRALinear":
        if mode:
            self._clear_merged()
        return super().train(mode)

    def forward(self, inputs: Tensor) -> Tensor:
        linear, weight = nn.functional.linear, self.fixed.weight
        if self.training or torch.is_grad_enabled():
            low = linear(inputs, self.down.to(inputs.dtype))
            return self.fixed(inputs) + linear(low, self.up.to(inputs.dtype))
        if self._merged is None or self._merged.device != weight.device:
            self._merged = (weight.float() + self.up @ self.down).to(weight.dtype)
        return linear(inputs, self._merged, self.fixed.bias)

    def _clear_merged(self, *_: object) -> None:
        self._merged = None


def add_lora(layers: Iterable[nn.Module], rank: int) -> None:
    """Give every linear map in these layers of a backbone a trainable change of low rank."""
    for layer in layers:
        for owner in list(layer.modules()):
            for name, child in owner.named_children():
                if isinstance(child, nn.Linear):
                    setattr(owner, name, LoRALinear(child, rank))


def load_backbone(kind: Kind, setting: str, rewriter: Rewriter) -> tuple[Any, Any]:
    """The tokeniser and network that a setting names. The rewriter's settings gain its revision."""
    named, profile = rewriter.settings.flat()[setting], rewriter.profile
    if named == RANDOM:  # no hub has it, so all of it is trained and saved
        subwords, network = _random(kind, profile)
    else:
        is_chinese = kind == "masked" and profile.segmentation == "jieba"
        source = _source(setting, named, _CHINESE if is_chinese else _DEFAULTS[kind])

        def class_for(config: Any) -> str:
            if config.model_type not in _TYPES[kind]:
                raise InputError(
                    f"{setting}={source.name} is a {config.model_type} model: "
                    f"choose one of the type {' or '.join(_TYPES[kind])}"
                )
            return _CLASSES[kind]

        subwords, network = load(source, class_for)
        network.requires_grad_(False)
        rewriter.settings = rewriter.settings.updated({setting: f"{source.name}@{source.revision}"})
    network.set_attn_implementation("eager")  # on a CPU, the fused gradient is slow
    for module in network.modules():
        for name in ("p", "dropout", "activation_dropout"):  # so short a training needs none
            if isinstance(getattr(module, name, None), float):
                setattr(module, name, 0.0)
        for name, buffer in list(module.named_buffers(recurse=False)):
            module.register_buffer(name, buffer, persistent=False)
    return subwords, network


def omit_frozen_weights(network: nn.Module, part: str = "") -> None:
    """Keep a backbone's frozen weights out of the network's `state_dict`, and so out of saved
    models and checkpoints. Their names start with `part`."""
    network.register_state_dict_post_hook(partial(_drop_frozen, part))
    network.register_load_state_dict_pre_hook(partial(_supply_frozen, part))


def key_value_cache(output: Mapping[str, Any]) -> dict[str, Any]:
    """The cached keys and values in a model's output, as keyword arguments for its next step.

    Their name differs between releases of transformers.
    """
    return {name: value for name, value in output.items() if hasattr(value, "reorder_cache")}


def device_for(settings: Settings) -> str:
    """Where a stored backbone runs. One that was trained on a GPU opens without one too."""
    return "cuda" if settings.device != "cpu" and torch.cuda.is_available() else "cpu"


def _frozen(network: nn.Module, part: str) -> dict[str, Tensor]:
    """The weights that are not saved. A tied weight is saved under its first name only."""
    trained = {name for name, weight in network.named_parameters() if weight.requires_grad}
    every = network.named_parameters(remove_duplicate=False)
    return {name: weight for name, weight in every if name.startswith(part) and name not in trained}


def _drop_frozen(
    part: str, network: nn.Module, state: dict[str, Any], prefix: str, *_: Any
) -> None:
    for name in _frozen(network, part):
        del state[prefix + name]


def _supply_frozen(
    part: str, network: nn.Module, state: dict[str, Any], prefix: str, *_: Any
) -> None:
    state.update({prefix + name: weight for name, weight in _frozen(network, part).items()})


def _source(setting: str, named: str, default: Source) -> Source:
    """The model that a setting names, at the revision that is on hand."""
    source = Source.parse(named)
    name, revision = source.name, source.revision or ""
    if not named or (name == default.name and revision in ("", default.revision)):
        source = default
    if not (found := try_locate(source)):
        raise InputError(
            f"the backbone {source.name} could not be fetched: check the name and the connection "
            f"to the Hugging Face hub, or give {setting} a folder with its safetensors weights"
        )
    if found.label != "folder":
        return source._replace(revision=found.revision)
    if revision not in ("", found.revision):
        raise InputError(
            f"{name} holds other weights than the backbone that this model was trained on: put "
            "those back, or train again"
        )
    return Source(str(found.folder.resolve()), found.revision)


def _precision(settings: Settings) -> torch.dtype:
    """`auto` is bfloat16 on a processor or GPU that has instructions for it, and else float32.

    int8 is not offered: it is faster, but changes most of `persona+`'s rewrites. The papers'
    systems stay in float32, as torch's LSTM may refuse bfloat16 on a CPU.
    """
    if settings.plus.precision != "auto":
        return getattr(torch, settings.plus.precision)
    if device_for(settings) == "cuda":
        return torch.bfloat16 if torch.cuda.is_bf16_supported(False) else torch.float32
    # Without these instructions, a processor is many times slower in bfloat16.
    is_fast = torch.cpu._is_avx512_bf16_supported() or torch.cpu._is_amx_tile_supported()
    return torch.bfloat16 if is_fast else torch.float32


def _random(kind: Kind, profile: Profile) -> tuple[Any, Any]:
    """A tiny untrained model, whose subwords are bytes and the corpus's commonest words."""
    import tokenizers
    import transformers

    marks = {"bos": "<s>", "pad": "<pad>", "eos": "</s>", "unk": "<unk>", "mask": "<mask>"}
    byte_level = tokenizers.pre_tokenizers.ByteLevel(add_prefix_space=False, use_regex=False)
    pieces = [*marks.values(), *sorted(byte_level.alphabet())]
    tokeniser = tokenizers.Tokenizer(
        tokenizers.models.BPE({p: n for n, p in enumerate(pieces)}, [])
    )
    tokeniser.pre_tokenizer, tokeniser.decoder = byte_level, tokenizers.decoders.ByteLevel()
    named = {f"{role}_token": mark for role, mark in marks.items()}
    subwords = transformers.PreTrainedTokenizerFast(tokenizer_object=tokeniser, **named)
    words = [word for word in profile.vocabulary.words[:_RANDOM_WORDS] if word.isascii()]
    subwords.add_tokens([f" {word}" for word in words])
    sizes = {"vocab_size": len(subwords), "max_position_embeddings": 1024}
    width = _RANDOM_WIDTH
    if kind == "decoder":
        config = transformers.GPT2Config(n_embd=width, n_layer=1, n_head=2, **sizes)
        return subwords, transformers.GPT2LMHeadModel(config)
    if kind == "masked":
        sizes |= {"hidden_size": width, "intermediate_size": 2 * width}
        config = transformers.RobertaConfig(num_hidden_layers=1, num_attention_heads=2, **sizes)
        return subwords, transformers.RobertaForMaskedLM(config)
    for side in ("encoder", "decoder"):
        sizes |= {f"{side}_layers": 1, f"{side}_attention_heads": 2, f"{side}_ffn_dim": 2 * width}
    config = transformers.BartConfig(d_model=width, init_std=0.1, **sizes)
    return subwords, transformers.BartForConditionalGeneration(config)
