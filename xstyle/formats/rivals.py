"""DIRR and BARTM of format 1, which stored the whole of a pruned GPT-2 or BART."""

import json
from collections.abc import Mapping
from typing import Any

import torch
from torch import nn

# All that is read of a stored configuration. Other entries could name code to run.
_GPT2 = (
    *("n_embd", "n_head", "n_inner", "n_layer", "n_positions", "layer_norm_epsilon"),
    *("scale_attn_weights", "scale_attn_by_inverse_layer_idx"),
)
_BART = (
    *("d_model", "max_position_embeddings", "activation_function", "scale_embedding"),
    *("encoder_layers", "encoder_attention_heads", "encoder_ffn_dim"),
    *("decoder_layers", "decoder_attention_heads", "decoder_ffn_dim"),
)
_FAMILIES = {  # the name in transformers, the sizes, and the kinds of dropout
    "decoder": ("GPT2", _GPT2, ("attn_pdrop", "embd_pdrop", "resid_pdrop")),
    "encoder-decoder": ("Bart", _BART, ("dropout", "attention_dropout", "activation_dropout")),
}


class PrunedGenerator:
    """Mixed into today's generator, so that it takes its backbones from the stored weights."""

    def fill(self) -> None:
        """Nothing is fetched."""

    def load_state_dict(self: Any, stored: Mapping[str, Any]) -> Any:
        if not self.backbones:
            record = json.loads(stored["blueprint"].cpu().numpy().tobytes())
            for name in ("blueprint", "table"):
                self.register_buffer(name, stored[name].clone())
            copies = range(record["copies"])
            backbones = [_empty(self.backbone_class, record["backbone"], stored) for _ in copies]
            self.install(backbones, record["spellings"])
        return nn.Module.load_state_dict(self, stored)


def _empty(kind: Any, record: Mapping[str, Any], stored: Mapping[str, Any]) -> nn.Module:
    """A backbone whose linear layers are as narrow as the stored ones."""
    import transformers

    family, sizes, dropouts = _FAMILIES[kind.kind]
    chosen = {name: record[name] for name in sizes} | dict.fromkeys(dropouts, 0.0)
    config = getattr(transformers, f"{family}Config")(**chosen)
    with torch.device("meta"):
        backbone = kind(getattr(transformers, f"{family}Model")(config))
        for name, layer in list(backbone.named_modules()):
            if isinstance(layer, nn.Linear):
                outputs, inputs = stored[f"backbones.0.{name}.weight"].shape
                backbone.set_submodule(name, nn.Linear(inputs, outputs))
    for layer in backbone.modules():
        if hasattr(layer, "split_size"):  # GPT-2 holds its queries, keys and values in one layer
            layer.split_size = layer.c_proj.in_features
    return backbone.to_empty(device="cpu")
