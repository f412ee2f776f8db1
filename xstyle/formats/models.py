"""The generators of models in formats 1 and 2, which `earlier_generator` builds.

The Transformer systems were then an editing network (`editing.py`) behind each paper's encoders,
and DIRR and BARTM stored the whole of a pruned GPT-2 or BART.
"""

import json
import math
from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from functools import cache, partial
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor, nn

from xstyle.baselines.finetuning import BARTMGenerator, DIRRGenerator
from xstyle.baselines.pretrained import Backbone, PretrainedGenerator
from xstyle.corpus.examples import END, PAD, SPECIALS, UNKNOWN
from xstyle.errors import InputError
from xstyle.formats.editing import (
    EDIT,
    INVENT,
    EditingAids,
    Memory,
    RefereeSettings,
    VoiceSettings,
    WordBag,
    Written,
    align,
    stored_section,
)
from xstyle.formats.editing_generator import SCORING_PADDING, EditingGenerator
from xstyle.formats.persona_counts import Tables, Voice, Wording, step_probabilities
from xstyle.formats.persona_edits import Editor
from xstyle.layers.tensors import Texts, map_buckets, padded
from xstyle.layers.transformer import DecoderLayer, Encoder, Sequences
from xstyle.papers.mssrnet import Fusion, MSSRNetGenerator, PooledTransformer, StyleGenerator
from xstyle.papers.persona import BiAttention, HistoryEncoder, PersonaGenerator, RoutedLayer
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
    truncate_middle,
)
from xstyle.training.ngrams import Floats, TrigramModel, ngrams
from xstyle.training.profile import Profile

_PERSONA_AIDS = EditingAids()
_LSTM_PADDING = 1000
# By Zipf's law, 2,000 words of anyone's text use the word of rank r about 200 / r times.
_USES_AT_RANK_ONE = 200
_SHARE_WITHOUT_PAIRS = (
    0.3  # of their share, for counts whose moves were learnt from no real cross-post
)
_MSSRNET_AIDS = EditingAids(spans=True, word_discount=0.35)
_TEACHER_PADDING = 1000  # padded tokens that cost as much as another batch
_MARGIN_RANGE = 8.0  # log-odds that strength adds from 0 to 1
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


class ReadPosts(NamedTuple):
    """Every distinct history post of a batch, encoded once."""

    vectors: Tensor  # (1 + N, D); row 0 stands for an empty history
    rows: dict[Tokens, int]
    ids: dict[Tokens, np.ndarray]


class WordGatedEncoder(HistoryEncoder):
    """With `word_skip`, a post's vector also holds its word vectors, each scaled by a gate."""

    def __init__(self, width: int, layers: int, *, word_skip: bool) -> None:
        super().__init__(width, layers)
        self.word_gate = nn.Linear(2 * width, 1) if word_skip else None

    def forward(self, posts: Sequences) -> Tensor:
        ahead, behind = self.states(posts)
        last = self.last_states(ahead, behind, posts.mask)
        if self.word_gate is None:
            return last
        gates = self.word_gate(torch.cat([ahead, behind, posts.vectors], dim=-1)).sigmoid()[..., 0]
        summed = ((gates * posts.mask)[:, None] @ posts.vectors)[:, 0]
        return last + summed / posts.mask.sum(dim=1, keepdim=True).sqrt()


class PersonaNetwork(EditingGenerator):
    """The persona paper's encoders, before the editing decoder."""

    def __init__(
        self, profile: Profile, settings: Settings, aids: EditingAids = _PERSONA_AIDS
    ) -> None:
        history, width = settings.history, settings.model.width
        is_routed = history.posts > 0 and history.entry in ("gate", "sum")
        routed = partial(RoutedLayer, gated=history.entry == "gate")
        super().__init__(profile, settings, aids, routed if is_routed else DecoderLayer)
        self.style_tokens = nn.Embedding(len(profile.styles), width)
        self.link = nn.Parameter(torch.randn(width) / 2) if aids.link_flag else None
        self.post_encoder = Encoder(self.transformer_config())
        if not history.posts:
            return
        skip = aids.history_word_skip
        self.history_encoder = WordGatedEncoder(width, history.layers, word_skip=skip)
        self.no_history = nn.Parameter(torch.zeros(1, width))
        if is_routed:
            self.bi_attention = BiAttention(
                width,
                settings.model.heads,
                post_aware=history.post_aware,
                history_aware=history.history_aware,
            )
        for layer in self.writer.decoder.stack:
            if skip and isinstance(layer, RoutedLayer):
                layer.history_route.init_identity()

    @property
    def history_posts(self) -> int:
        return self.settings.history.posts

    def read_context(self, items: Sequence[Item]) -> ReadPosts | None:
        if not self.history_posts:
            return None
        posts = list(dict.fromkeys(post for item in items for post in item.history))
        short = [truncate_middle(post, self.settings.history.tokens) for post in posts]

        def read(rows: list[int]) -> Tensor:
            ids = self.ids([short[row] for row in rows])
            return self.history_encoder(Sequences(self.embedding(ids), ids != PAD))

        vectors = (
            [map_buckets(read, list(map(len, short)), _LSTM_PADDING, max_rows=512)] if posts else []
        )
        encode = self.profile.vocabulary.encode
        return ReadPosts(
            torch.cat([self.no_history, *vectors]),
            {post: row for row, post in enumerate(posts, 1)},
            {post: np.array(encode(post), dtype=np.int64) for post in posts},
        )

    def histories(self, items: Sequence[Item], read: ReadPosts) -> Sequences:
        """z_h: one vector for each of an item's earlier posts, (B, M, D)."""
        rows = padded([[read.rows[p] for p in item.history] or [0] for item in items], self.device)
        mask = rows != 0
        mask[:, 0] = True
        return Sequences(nn.functional.embedding(rows, read.vectors), mask)

    def encode(self, source: Sequences, items: Sequence[Item], context: ReadPosts | None) -> Memory:
        style_token = self.style_tokens(self.styles(items))[:, None]  # (B, 1, D)
        if self.link is not None:
            has_link = torch.tensor([[[item.has_link]] for item in items], device=self.device)
            source = source._replace(vectors=source.vectors + has_link * self.link)
        if context is None:
            return Memory(self.post_encoder(source, style_token))
        history, entry = self.histories(items, context), self.settings.history.entry
        words = self.favoured_words(items, context) if self.aids.history_words else None
        if entry == "encoder":
            leading = torch.cat([style_token, history.mean()[:, None]], dim=1)
            return Memory(self.post_encoder(source, leading), favoured=words)
        post = self.post_encoder(source, style_token)  # Eq. 2
        if entry == "start":
            return Memory(post, start=history.mean(), favoured=words)
        post, history = self.bi_attention(post, history)  # Eqs. 5 to 9
        return Memory(post, history, favoured=words)

    def favoured_words(self, items: Sequence[Item], read: ReadPosts) -> WordBag:
        """Our addition: log(1 + uses * rarity) for each word in an item's history."""
        bags = {}
        for history in {item.history for item in items}:
            ids = np.concatenate([[PAD], *(read.ids[post] for post in history)])
            bags[history] = np.unique(ids * (ids < self.writer.words.count), return_counts=True)
        words, uses = zip(*(bags[item.history] for item in items), strict=True)
        ranks = padded(words, self.device)  # the vocabulary is in order of frequency
        strengths = (padded(uses, self.device) * ranks / _USES_AT_RANK_ONE).log1p()
        return WordBag(ranks, strengths * (ranks >= len(SPECIALS)))


class PersonaPlusGenerator(PersonaNetwork):
    """`persona+`: the network proposes edits, and the editor chooses. Training skips the editor."""

    reads_strength = True
    voice: VoiceSettings
    _packed = torch.zeros(0, dtype=torch.uint8)

    def get_extra_state(self) -> Tensor:
        """The tables as bytes, since their sizes depend on the training posts."""
        return self._packed

    def set_extra_state(self, state: Tensor) -> None:
        if not (len(state) and torch.equal(state.cpu(), self._packed)):
            self.keep(state.cpu().numpy().tobytes())

    def keep(self, tables: bytes) -> None:
        """Authors' names are dropped here, so that no model is saved with them, adapted or new."""
        self.tables = Tables.from_bytes(tables)
        if any(isinstance(author, str) for author, _ in self.tables.counts.profiles):
            self.tables = self.tables._replace(counts=self.tables.counts.numbered())
            tables = self.tables.to_bytes()
        self._packed = torch.frombuffer(bytearray(tables), dtype=torch.uint8)
        self._wording = Wording(self.profile, self.tables.counts)
        self._editor = Editor(self.profile, self.tables, self.voice)

    @torch.no_grad()
    def generate(self, items: Sequence[Item]) -> list[Draft]:
        if self.training:
            return super().generate(items)
        context, is_greedy = self.read_context(items), self.settings.model.beam == 1
        drafts = self.decode(items, context) if is_greedy else super().generate(items)
        moves, scripts, steps = cache(self.moves), [], []
        for item, draft in zip(items, drafts, strict=True):
            voice, script = self._wording.voice(item.history, item.style), draft.script
            if self.voice.editor or not self.strength:
                script = self._editor(item, script.words, voice, self.strength)
            scripts.append(script)
            steps.append(self._counted(item, script.words, voice, moves))
        scores = self._mixed(items, [script.words for script in scripts], steps, context)
        return list(map(Draft, scripts, scores.tolist()))

    def log_likelihood(self, items: Sequence[Item], outputs: Sequence[Tokens]) -> Tensor:
        if self.training:
            return super().log_likelihood(items, outputs)
        moves, steps = cache(self.moves), []
        for item, output in zip(items, outputs, strict=True):
            voice = self._wording.voice(item.history, item.style)
            steps.append(self._counted(item, output, voice, moves))
        return self._mixed(items, outputs, steps, self.read_context(items))

    def moves(self, source: Tokens, output: Tokens, style: int) -> list[int]:
        """The copy gate's moves from `source` to `output`."""
        return self._moves(Item(source, style), align(source, output), self.stand_ins.cpu().numpy())

    def _counted(
        self, item: Item, output: Tokens, voice: Voice, find_moves: Callable[..., list[int]]
    ) -> tuple[list[int], Floats]:
        moves, encode = find_moves(item.source, output, item.style), self.profile.vocabulary.encode
        counts = self.tables.moves[item.style]
        return moves, step_probabilities(counts, voice, encode(item.source), encode(output), moves)

    def _mixed(
        self,
        items: Sequence[Item],
        outputs: Sequence[Tokens],
        steps: Sequence[tuple[list[int], Floats]],
        context: Any,
    ) -> Tensor:
        """log p of each output, where every step is a mixture of the network and the counts."""
        share = self.voice.counts * (1 if any(self.tables.gains) else _SHARE_WITHOUT_PAIRS)
        if not (share and self.aids.copy_gate):  # a plain decoder makes no moves
            scripts = [align(i.source, output) for i, output in zip(items, outputs, strict=True)]
            return self.score(items, scripts, context)
        lengths = [max(len(i.source), len(o)) for i, o in zip(items, outputs, strict=True)]
        totals, rare = torch.zeros(len(items), device=self.device), self._rare_shares()
        for rows, source, memory in self._memories(items, lengths, context, SCORING_PADDING):
            words = self.ids([outputs[row] for row in rows])
            moves = padded([steps[row][0] for row in rows], self.device)
            network = self.writer.log_likelihood(memory, source, Written(words, moves))
            styles = self.styles([items[row] for row in rows])[:, None]
            network = network + rare[styles, words] * ((moves == EDIT) | (moves == INVENT))
            counted = torch.ones_like(network)  # padding has probability 1 under both
            for line, row in zip(counted, rows, strict=True):
                line[: len(steps[row][1])] = torch.from_numpy(steps[row][1]).float()
            theirs = network + (math.log1p(-share) if share < 1 else -math.inf)
            totals[rows] = torch.logaddexp(theirs, (share * counted).log()).sum(dim=1)
        return totals

    def _rare_shares(self) -> Tensor:
        """The network has one output for all rare words. The log of each one's share of it."""
        rates = np.array([platform.rates for platform in self._wording.platforms])
        numbers = np.arange(rates.shape[1])
        is_rare = (numbers >= self.writer.words.count) | (numbers == UNKNOWN)
        shares = np.log(rates / rates[:, is_rare].sum(axis=1, keepdims=True)) * is_rare
        return torch.tensor(shares, dtype=torch.float32, device=self.device)


class MSSRNetNetwork(EditingGenerator):
    """MSSRNet's encoders, before the editing decoder. The teacher is saved with it."""

    def __init__(
        self, profile: Profile, settings: Settings, aids: EditingAids = _MSSRNET_AIDS
    ) -> None:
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


class RerankingGenerator(MSSRNetNetwork):
    """`mssrnet+`: it writes several rewrites by beam search, and reranks them."""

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
        scores = np.split(
            self.rerank_scores(items, choices), np.cumsum(list(map(len, choices)))[:-1]
        )
        return [drafts[own.argmax()] for drafts, own in zip(choices, scores, strict=True)]

    def rerank_scores(
        self, items: Sequence[Item], choices: Sequence[Sequence[Draft]]
    ) -> np.ndarray:
        """Style reached, content kept, fluency, and the model's log p in both directions."""
        own = self.referee
        asked = [item for item, drafts in zip(items, choices, strict=True) for _ in drafts]
        outputs = [draft.script.words for drafts in choices for draft in drafts]
        odds, encode = self._odds_of(outputs, self.styles(asked)), self.profile.vocabulary.encode
        disfluency = self.counts.disfluency(
            [encode(i.source) for i in asked], [*map(encode, outputs)]
        )
        margin = own.margin + _MARGIN_RANGE * (self.strength - DEFAULT_STRENGTH)
        weight = own.style_weight * (self.strength / DEFAULT_STRENGTH) ** 2
        scores = -weight * np.logaddexp(0, margin - odds) - own.fluency_weight * disfluency
        scores -= own.content_price * np.array(
            [content_lost(item.source, words) for item, words in zip(asked, outputs, strict=True)]
        )
        scores += own.model_weight * np.array([d.log_probability for ds in choices for d in ds])
        if own.channel_weight:
            styles = np.repeat(self._source_styles(items), list(map(len, choices))).tolist()
            back = list(map(Item, outputs, styles))
            returns = self.log_likelihood(back, [item.source for item in asked])
            scores += own.channel_weight * returns.cpu().numpy()
        return scores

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

        return map_buckets(odds, list(map(len, posts)), _TEACHER_PADDING).cpu().numpy()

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


class _PrunedGenerator(PretrainedGenerator):
    """It takes its backbones from the stored weights."""

    def load_backbones(self) -> None:
        """Nothing is fetched."""

    def load_state_dict(self, state_dict: Mapping[str, Any], *args: Any, **kwargs: Any) -> Any:
        if not self.backbones:
            record = json.loads(state_dict["blueprint"].cpu().numpy().tobytes())
            for name in ("blueprint", "table"):
                self.register_buffer(name, state_dict[name].clone())
            copies = range(record["copies"])
            backbones = [
                _empty(self.backbone_class, record["backbone"], state_dict) for _ in copies
            ]
            self.install(backbones, record["spellings"])
        return super().load_state_dict(state_dict, *args, **kwargs)


class PrunedDIRR(_PrunedGenerator, DIRRGenerator):
    pass


class PrunedBARTM(_PrunedGenerator, BARTMGenerator):
    pass


def _empty(kind: Any, record: Mapping[str, Any], stored: Mapping[str, Any]) -> Backbone:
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


_EARLIER: dict[type[Rewriter], type[Rewriter]] = {
    PersonaGenerator: PersonaNetwork,
    MSSRNetGenerator: MSSRNetNetwork,
    BartRewriter: PersonaPlusGenerator,
    PunctuationEditor: PersonaPlusGenerator,
    SpanFiller: RerankingGenerator,
    DIRRGenerator: PrunedDIRR,
    BARTMGenerator: PrunedBARTM,
}


def earlier_generator(
    today: type[Rewriter], profile: Profile, settings: Settings, stored: Mapping[str, Any]
) -> Rewriter:
    """The network that such a model's weights fit, where its system now has `today`."""
    kind = _EARLIER.get(today, today)
    if issubclass(kind, EditingGenerator):
        generator = kind(profile, settings, stored_section(EditingAids, "aids", stored))
        if isinstance(generator, PersonaPlusGenerator):
            generator.voice = stored_section(VoiceSettings, "voice", stored)
        if isinstance(generator, RerankingGenerator):
            generator.referee = stored_section(RefereeSettings, "referee", stored)
        return generator
    is_pretrained = issubclass(kind, PretrainedGenerator) and not issubclass(kind, _PrunedGenerator)
    if is_pretrained or issubclass(kind, TransformerGenerator):
        raise InputError(
            f"these weights are of an earlier network than {today.__name__} inherits from: train "
            "the method again, or let its file's generator inherit from PersonaNetwork, "
            "MSSRNetNetwork, PrunedDIRR or PrunedBARTM, in xstyle.formats.models"
        )
    return kind(profile, settings)
