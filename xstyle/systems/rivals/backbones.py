"""GPT-2 and BART behind one face: vectors in, the states that predict the next subword out."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping
from itertools import product
from typing import Any, ClassVar

import torch
from torch import Tensor, nn

from xstyle.corpus.vocabulary import END, START
from xstyle.layers.attention import Sequences
from xstyle.plus.backbone import Kind

Reader = Callable[[Tensor], Tensor]  # takes the output's next vectors, and gives their states


class Backbone(nn.Module, ABC):
    """The layers of a pretrained model, without its table of subwords."""

    kind: ClassVar[Kind]
    setting: ClassVar[str]  # that names the model
    opening: ClassVar[tuple[int, ...]]  # the marks before an output

    def __init__(self, body: Any) -> None:
        super().__init__()
        self.body: Any = body
        body.set_input_embeddings(nn.Identity())

    def forget_fixed_weights(self) -> None:
        """Make them buffers that no checkpoint or saved model holds."""
        for module in self.modules():
            for name, weight in list(module.named_parameters(recurse=False)):
                if not weight.requires_grad:
                    delattr(module, name)
                    module.register_buffer(name, weight.data, persistent=False)

    @property
    def longest(self) -> int:
        """The subwords that a source, and likewise an output, may have."""
        return self.body.config.max_position_embeddings // 2 - 2

    @staticmethod
    @abstractmethod
    def marks(tokeniser: Any) -> list[int]:
        """The subwords that serve as padding, the start mark and the end mark."""

    @abstractmethod
    def reader(self, source: Sequences, *, stepwise: bool) -> Reader:
        """Start on a batch. A `stepwise` reader remembers its calls; another serves for one."""


class GPT2Backbone(Backbone):
    """One stack reads the source, then continues it with the output."""

    kind, setting, opening = "decoder", "rival.dirr_model", (END,)

    def __init__(self, body: Any) -> None:
        super().__init__(body)
        for layer in body.h:
            layer.mlp.act = nn.GELU("tanh")  # GPT-2's own, as one operation
            for owner, name in product((layer.attn, layer.mlp), ("c_attn", "c_fc", "c_proj")):
                if stored := getattr(owner, name, None):  # a linear layer, kept transposed
                    linear = nn.Linear(stored.nx, stored.nf, device="meta")
                    is_trained = stored.weight.requires_grad
                    linear.weight = nn.Parameter(stored.weight.T.contiguous(), is_trained)
                    linear.bias = stored.bias
                    setattr(owner, name, linear)

    @staticmethod
    def marks(tokeniser: Any) -> list[int]:
        line_break = tokeniser.encode("\n", add_special_tokens=False)[0]
        return [tokeniser.eos_token_id, tokeniser.eos_token_id, line_break]

    def reader(self, source: Sequences, *, stepwise: bool) -> Reader:
        unread, is_real = source
        memory: dict[str, Any] = {}

        def read(vectors: Tensor) -> Tensor:
            nonlocal unread, is_real
            is_real = nn.functional.pad(is_real, (0, vectors.shape[1]), value=True)
            inputs, unread = torch.cat([unread, vectors], dim=1), unread[:, :0]
            places = is_real.cumsum(dim=1)[:, -inputs.shape[1] :] - 1  # padding takes no place
            result = self.body(
                inputs_embeds=inputs,
                attention_mask=is_real,
                position_ids=places,
                use_cache=stepwise,
                **memory,
            )
            memory.update(_cache(result))
            return result.last_hidden_state[:, -vectors.shape[1] :]

        return read

    def forward(self, vectors: Tensor) -> Tensor:
        """As a plain language model."""
        return self.body(inputs_embeds=vectors, use_cache=False).last_hidden_state


class BartBackbone(Backbone):
    """An encoder reads the source, and a decoder attends to it."""

    kind, setting, opening = "encoder-decoder", "rival.bartm_model", (END, START)

    @staticmethod
    def marks(tokeniser: Any) -> list[int]:
        return [tokeniser.pad_token_id, tokeniser.bos_token_id, tokeniser.eos_token_id]

    def reader(self, source: Sequences, *, stepwise: bool) -> Reader:
        config, is_real = self.body.config, source.is_real
        scale = config.d_model**0.5 if config.scale_embedding else 1.0
        encoded = self.body.encoder(inputs_embeds=scale * source.vectors, attention_mask=is_real)
        memory: dict[str, Any] = {}

        def read(vectors: Tensor) -> Tensor:
            result = self.body.decoder(
                inputs_embeds=scale * vectors,
                encoder_hidden_states=encoded.last_hidden_state,
                encoder_attention_mask=is_real,
                use_cache=stepwise,
                **memory,
            )
            memory.update(_cache(result))
            return result.last_hidden_state

        return read


def _cache(result: Mapping[str, Any]) -> dict[str, Any]:
    """The keys and values so far, under whichever name this release of transformers uses."""
    for name in ("cache", "past_key_values"):
        if name in result:
            return {name: result[name]}
    return {}
