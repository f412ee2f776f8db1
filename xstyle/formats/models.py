"""MSSRNet's encoders, before the editing decoder.

The generator of a format-1 `mssrnet+`, which reranks its beam.

DIRR and BARTM of format 1, which stored the whole of a pruned GPT-2 or BART.

Models of formats 1 and 2, when the Transformer systems were an editing network.

Format-1 MSSRNet models. In `mssrnet+`, a referee reranks the network's rewrites.
"""

import json
from collections import Counter
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from xstyle.corpus.examples import END
from xstyle.errors import InputError
from xstyle.formats.editing import (
    EditingAids,
    Memory,
    RefereeSettings,
    VoiceSettings,
    stored_section,
)
from xstyle.formats.editing_generator import EditingGenerator
from xstyle.formats.persona import PersonaNetwork, PersonaPlusGenerator
from xstyle.layers.tensors import Texts, map_buckets
from xstyle.layers.transformer import Encoder, Sequences
from xstyle.papers.mssrnet import Fusion, MSSRNetGenerator, PooledTransformer, StyleGenerator
from xstyle.papers.persona import PersonaGenerator
from xstyle.plus.chinese import PunctuationEditor
from xstyle.plus.mssrnet import SpanFiller
from xstyle.plus.persona import BartRewriter
from xstyle.settings import Settings
from xstyle.training.generator import (
    DEFAULT_STRENGTH,
    Draft,
    Item,
    Rewriter,
    Tokens,
    TransformerGenerator,
)
from xstyle.training.ngrams import TrigramModel, ngrams
from xstyle.training.profile import Profile

_AIDS = EditingAids(spans=True, word_discount=0.35)


class MSSRNetNetwork(EditingGenerator):
    """The teacher is saved with it."""

    def __init__(self, profile: Profile, settings: Settings, aids: EditingAids = _AIDS) -> None:
        super().__init__(profile, settings, aids)
        own = settings.mssrnet
        config = self.transformer_config(own.style_layers)
        self.style_generator = StyleGenerator(
            len(profile.styles), config, sequential=own.sequential
        )
        self.content_encoder = Encoder(self.transformer_config())
        self.fusion = Fusion(settings.model.width)
        self.teacher = PooledTransformer(len(profile.vocabulary), len(profile.styles), config)

    def encode(self, source: Sequences, items: Sequence[Item], context: None) -> Memory:
        style = self.style_generator(source, self.styles(items))
        return Memory(self.fusion(self.content_encoder(source), style))


_WASTE = 1000  # padded tokens that cost as much as another batch
_MARGIN_RANGE = 8.0  # log-odds that the dial adds from end to end


class RefereedGenerator(MSSRNetNetwork):
    """Writes several rewrites, and returns the one that its referee likes best."""

    reads_strength = True
    referee: RefereeSettings

    def __init__(self, profile: Profile, settings: Settings, *aids: EditingAids) -> None:
        super().__init__(profile, settings, *aids)
        self.counts = TrigramModel()

    @torch.no_grad()
    def generate(self, items: Sequence[Item]) -> list[Draft]:
        count = self.referee.candidates
        if self.strength == 0:
            return self.copies(items)
        if not count:
            return super().generate(items)
        pairs = zip(self.candidates(items, count), self.copies(items), strict=True)
        choices = [[*drafts, copy] for drafts, copy in pairs]
        merits = np.split(self.merits(items, choices), np.cumsum(list(map(len, choices)))[:-1])
        return [drafts[own.argmax()] for drafts, own in zip(choices, merits, strict=True)]

    def merits(self, items: Sequence[Item], choices: Sequence[Sequence[Draft]]) -> np.ndarray:
        """Style reached, content kept, fluency, and the model's own belief there and back."""
        own = self.referee
        asked = [item for item, drafts in zip(items, choices, strict=True) for _ in drafts]
        outputs = [draft.script.words for drafts in choices for draft in drafts]
        odds, encode = self._odds_of(outputs, self.styles(asked)), self.profile.vocabulary.encode
        roughness = self.counts.disfluency(
            [encode(i.source) for i in asked], [*map(encode, outputs)]
        )
        margin = own.margin + _MARGIN_RANGE * (self.strength - DEFAULT_STRENGTH)
        weight = own.style_weight * (self.strength / DEFAULT_STRENGTH) ** 2
        merits = -weight * np.logaddexp(0, margin - odds) - own.fluency_weight * roughness
        merits -= own.content_price * np.array(
            [content_lost(item.source, words) for item, words in zip(asked, outputs, strict=True)]
        )
        merits += own.model_weight * np.array([d.log_probability for ds in choices for d in ds])
        if own.channel_weight:
            styles = np.repeat(self._source_styles(items), list(map(len, choices))).tolist()
            back = list(map(Item, outputs, styles))
            returns = self.log_likelihood(back, [item.source for item in asked])
            merits += own.channel_weight * returns.cpu().numpy()
        return merits

    def odds(self, ids: Tensor, styles: Tensor) -> Tensor:
        """The log-odds of each post's target style, by the teacher and by counts."""
        counted = torch.from_numpy(self.counts.log_likelihoods(_unpadded(ids))).float()
        share = self.referee.teacher_share
        scores = share * self.teacher(Texts.of(ids)) + (1 - share) * counted.to(self.device)
        rivals = scores.scatter(1, styles[:, None], -torch.inf).logsumexp(dim=1)
        return scores.gather(1, styles[:, None])[:, 0] - rivals

    def _odds_of(self, posts: Sequence[Tokens], styles: Tensor) -> np.ndarray:
        def odds(rows: list[int]) -> Tensor:
            return self.odds(self.ids([posts[row] for row in rows]), styles[rows])

        return map_buckets(odds, list(map(len, posts)), _WASTE).cpu().numpy()

    def _source_styles(self, items: Sequence[Item]) -> np.ndarray:
        """A request does not say, so take the likeliest style but the target."""
        scores = self.counts.log_likelihoods(
            [self.profile.vocabulary.encode(i.source) for i in items]
        )
        scores[np.arange(len(items)), [item.style for item in items]] = -np.inf
        return scores.argmax(axis=1)


def _unpadded(ids: Tensor) -> list[tuple[int, ...]]:
    return [tuple(row[: row.index(END)]) for row in ids.tolist()]


def content_lost(source: Tokens, output: Tokens) -> float:
    """Tokens, pairs and triples that only one side has, halved: 6 for a word changed mid-post."""
    ours, theirs = Counter(ngrams(source, 3)), Counter(ngrams(output, 3))
    return ((ours - theirs).total() + (theirs - ours).total()) / 2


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


_THEN: dict[type[Rewriter], type[Rewriter]] = {
    PersonaGenerator: PersonaNetwork,
    MSSRNetGenerator: MSSRNetNetwork,
    BartRewriter: PersonaPlusGenerator,
    PunctuationEditor: PersonaPlusGenerator,
    SpanFiller: RefereedGenerator,
}


def earlier_generator(
    today: type[Rewriter], profile: Profile, settings: Settings, stored: Mapping[str, Any]
) -> Rewriter:
    """The network that such a model's weights fit, where its system now has `today`."""
    if hasattr(today, "backbone_class"):  # DIRR or BARTM, which are in a layer above this one
        return type(today.__name__, (PrunedGenerator, today), {})(profile, settings)
    kind = _THEN.get(today, today)
    if issubclass(kind, EditingGenerator):
        generator = kind(profile, settings, stored_section(EditingAids, "aids", stored))
        if isinstance(generator, PersonaPlusGenerator):
            generator.voice = stored_section(VoiceSettings, "voice", stored)
        if isinstance(generator, RefereedGenerator):
            generator.referee = stored_section(RefereeSettings, "referee", stored)
        return generator
    if issubclass(kind, TransformerGenerator):
        raise InputError(
            f"these weights are of an earlier network than {today.__name__} inherits from: train "
            "the method again, or let its file's generator inherit from PersonaNetwork "
            "(xstyle.formats.persona) or MSSRNetNetwork (xstyle.formats.models)"
        )
    return kind(profile, settings)
