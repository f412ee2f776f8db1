"""The generator that DIRR and BARTM share: GPT-2 or BART, over the subwords of the corpus.

B is the batch, T a text's subwords, D the width, and C the number of candidates: the subwords that
the softmax runs over.

Training and decoding use the subwords of the `rival.words` commonest words and of the posts at
hand. `log_likelihood` uses all. Both pretrained models are English, and spell Chinese in bytes,
which takes several times as many subwords.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Sequence
from copy import deepcopy
from itertools import accumulate, chain, pairwise, product
from typing import Any, ClassVar, NamedTuple, cast

import torch
from torch import Tensor, nn

from xstyle.corpus.examples import END, PAD, SPECIALS, START, UNKNOWN
from xstyle.layers.decoding import WRITTEN
from xstyle.layers.tensors import length_buckets, padded, restore_order, select_rows
from xstyle.layers.transformer import Sequences
from xstyle.settings import Settings
from xstyle.text.surface import align_to_source
from xstyle.training.backbone import (
    Kind,
    add_lora,
    device_for,
    key_value_cache,
    load_backbone,
    omit_frozen_weights,
)
from xstyle.training.generator import Draft, Generator, Item, Script, Tokens
from xstyle.training.ngrams import Ids
from xstyle.training.profile import Profile

Decode = Callable[[Tensor], Tensor]  # takes the output's next vectors, and gives their states
_STYLE_GAIN = 5.0  # the style vectors are new, so they must learn faster than the rest
_STYLE_SIZE = 0.25  # at first, against a subword's vector
_BUCKET_ROWS, _BUCKET_PADDING = 64, 50  # see `length_buckets`


class Spellings:
    """Each word of a vocabulary as subwords. Padding, start and end keep their own ids."""

    def __init__(self, by_word: Sequence[Ids]) -> None:
        self.by_word = [tuple(spelling) for spelling in by_word]
        self._words = {spelling: word for word, spelling in enumerate(self.by_word)}
        # A word's first subword holds the space before it, so it can be no other's second.
        self._openers = {spelling[0] for spelling in self.by_word}

    @classmethod
    def renumbered(cls, special: Ids, words: Sequence[Ids]) -> tuple["Spellings", list[int]]:
        """Number the subwords in order of first use. Also gives each one's old number."""
        old = [*special, *dict.fromkeys(chain.from_iterable(words))]
        new = {subword: number for number, subword in enumerate(old)}
        spelt = [[new[subword] for subword in word] for word in words]
        return cls([*([n] for n in range(len(special))), *spelt]), old

    def count(self, words: int | None = None) -> int:
        """How many subwords it takes to spell the first `words`, or all."""
        return 1 + max(chain.from_iterable(self.by_word[:words]))

    def spell(self, words: Ids) -> list[int]:
        return [subword for word in words for subword in self.by_word[word]]

    def read(self, subwords: Ids, source: Ids = ()) -> list[int]:
        """Back to words. A misspelt one is the `source` word that starts alike, or else unknown."""
        starts = [n for n, subword in enumerate(subwords) if not n or subword in self._openers]
        alike = {self.by_word[word][0]: word for word in source}
        return [
            self._words.get(tuple(subwords[start:stop]), alike.get(subwords[start], UNKNOWN))
            for start, stop in pairwise([*starts, len(subwords)])
        ]


class Backbone(nn.Module, ABC):
    """The layers of a pretrained model, without its table of subwords."""

    kind: ClassVar[Kind]
    setting: ClassVar[str]  # that names the model
    opening: ClassVar[tuple[int, ...]]  # the special tokens before an output

    def __init__(self, body: Any) -> None:
        super().__init__()
        self.body: Any = body
        body.set_input_embeddings(nn.Identity())

    @property
    def longest(self) -> int:
        """The subwords that a source, and likewise an output, may have."""
        return self.body.config.max_position_embeddings // 2 - 2

    @staticmethod
    @abstractmethod
    def special_ids(tokeniser: Any) -> list[int]:
        """The subwords that serve as padding, the start token and the end token."""

    @abstractmethod
    def start_decoding(self, source: Sequences, *, stepwise: bool) -> Decode:
        """Encode a batch. A `stepwise` decoder caches its steps; another is called only once."""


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
    def special_ids(tokeniser: Any) -> list[int]:
        line_break = tokeniser.encode("\n", add_special_tokens=False)[0]
        return [tokeniser.eos_token_id, tokeniser.eos_token_id, line_break]

    def start_decoding(self, source: Sequences, *, stepwise: bool) -> Decode:
        unread, mask = source
        cache: dict[str, Any] = {}

        def decode(vectors: Tensor) -> Tensor:
            nonlocal unread, mask
            mask = nn.functional.pad(mask, (0, vectors.shape[1]), value=True)
            inputs, unread = torch.cat([unread, vectors], dim=1), unread[:, :0]
            positions = mask.cumsum(dim=1)[:, -inputs.shape[1] :] - 1  # padding takes no place
            result = self.body(
                inputs_embeds=inputs,
                attention_mask=mask,
                position_ids=positions,
                use_cache=stepwise,
                **cache,
            )
            cache.update(key_value_cache(result))
            return result.last_hidden_state[:, -vectors.shape[1] :]

        return decode

    def forward(self, vectors: Tensor) -> Tensor:
        """As a plain language model."""
        return self.body(inputs_embeds=vectors, use_cache=False).last_hidden_state


class BartBackbone(Backbone):
    """An encoder reads the source, and a decoder attends to it."""

    kind, setting, opening = "encoder-decoder", "rival.bartm_model", (END, START)

    @staticmethod
    def special_ids(tokeniser: Any) -> list[int]:
        return [tokeniser.pad_token_id, tokeniser.bos_token_id, tokeniser.eos_token_id]

    def start_decoding(self, source: Sequences, *, stepwise: bool) -> Decode:
        config, mask = self.body.config, source.mask
        scale = config.d_model**0.5 if config.scale_embedding else 1.0
        encoded = self.body.encoder(inputs_embeds=scale * source.vectors, attention_mask=mask)
        cache: dict[str, Any] = {}

        def decode(vectors: Tensor) -> Tensor:
            result = self.body.decoder(
                inputs_embeds=scale * vectors,
                encoder_hidden_states=encoded.last_hidden_state,
                encoder_attention_mask=mask,
                use_cache=stepwise,
                **cache,
            )
            cache.update(key_value_cache(result))
            return result.last_hidden_state

        return decode


class Predictions(NamedTuple):
    """What a model predicts along given outputs and their end tokens."""

    log_probs: Tensor  # (B, T, C), over the candidates
    log_chosen: Tensor  # (B, T), zero at padding
    mask: Tensor  # (B, T)
    candidates: Tensor  # (C,): the subwords that the softmax ran over

    @classmethod
    def of(cls, logits: Tensor, ids: Tensor, candidates: Tensor) -> "Predictions":
        log_probs = logits.log_softmax(dim=-1)
        chosen = log_probs.gather(2, torch.searchsorted(candidates, ids)[..., None])[..., 0]
        return cls(log_probs, chosen * (ids != PAD), ids != PAD, candidates)

    @property
    def per_token(self) -> Tensor:
        """Each output's mean log-probability: (B,)."""
        return self.log_chosen.sum(dim=1) / self.mask.sum(dim=1)

    @property
    def nll(self) -> Tensor:
        """Averaged over the batch's tokens."""
        return -self.log_chosen.sum() / self.mask.sum()

    def soft(self, table: Tensor) -> Sequences:
        """Each place's expected vector under a table (V, D), through which gradients flow."""
        return Sequences(self.log_probs.exp() @ table[self.candidates].float(), self.mask)


class PretrainedGenerator(Generator):
    """The backbone is frozen. Its LoRA weights and a vector for each style are trained.

    LoRA takes less time and memory than tuning every weight, and needs a higher learning rate. A
    style vector that is added to every input is learnt sooner than a style token.
    """

    backbone_class: ClassVar[type[Backbone]]
    table: Tensor  # (V, D): shared by every input and the softmax

    def __init__(self, profile: Profile, settings: Settings) -> None:
        super().__init__(profile, settings)
        self.backbones = nn.ModuleList()  # one for all, or one for each target style
        self.style_vectors = nn.Parameter(torch.empty(0))
        self.load_backbones()

    @property
    def is_shared(self) -> bool:
        return True

    def load_backbones(self) -> None:
        kind = self.backbone_class
        tokeniser, network = load_backbone(kind.kind, kind.setting, self)
        words = [f" {form}" for form in self.profile.vocabulary.forms[UNKNOWN:]]
        spelt = tokeniser(words, add_special_tokens=False, split_special_tokens=True)["input_ids"]
        spellings, subwords = Spellings.renumbered(kind.special_ids(tokeniser), spelt)
        table = network.get_input_embeddings().weight
        self.register_buffer("table", table.detach()[subwords], persistent=table.requires_grad)
        first = kind(network.base_model)
        add_lora([first], self.settings.plus.rank)
        omit_frozen_weights(first)
        others = [deepcopy(first) for _ in self.profile.styles[1:] if not self.is_shared]
        self.install([first, *others], spellings.by_word)

    def install(self, backbones: list[Backbone], spellings: Sequence[Ids]) -> None:
        """Take these backbones, and each word's subwords. `table` must be set already."""
        self.backbones.extend(backbones)
        spread = _STYLE_SIZE / _STYLE_GAIN * self.table.float().std().item()
        shape = len(self.profile.styles), self.table.shape[1]
        self.style_vectors = nn.Parameter(spread * torch.randn(shape))
        self.spellings, words = Spellings(spellings), self.settings.rival.words
        self._common = self.spellings.count(len(SPECIALS) + words if words else None)
        self.to(device_for(self.settings))

    def backbone(self, number: int = 0) -> Backbone:
        return cast(Backbone, self.backbones[number])

    def spell(self, post: Tokens) -> list[int]:
        words = self.profile.vocabulary.encode(post)
        return self.spellings.spell(words)[: self.backbone().longest]

    def padded_ids(self, posts: Sequence[Ids]) -> Tensor:
        """Padded subwords, each row closed by the end token: (B, T)."""
        return padded([[*post, END] for post in posts], self.device)

    def embed(self, posts: Sequence[Ids]) -> Sequences:
        ids = self.padded_ids(posts)
        return Sequences(self.table[ids].float(), ids != PAD)

    def candidate_ids(self, *posts: Ids) -> Tensor:
        """The common subwords and those of the posts, in order. Training looks at no others."""
        if not self.training:
            return torch.arange(len(self.table), device=self.device)
        return torch.tensor(sorted({*range(self._common), *chain(*posts)}), device=self.device)

    def teacher_force_soft(
        self, source: Sequences, outputs: Sequence[Ids], styles: Tensor, candidates: Tensor
    ) -> Predictions:
        """Run along the outputs, from a source that is given as vectors."""
        opening = self.backbone_class.opening
        before = self.table[padded([[*opening, *output] for output in outputs], self.device)]
        states = self._start_decoding(source, styles, stepwise=False)(before.float())
        logits = states[:, len(opening) - 1 :] @ self.table[candidates].float().T
        return Predictions.of(logits, self.padded_ids(outputs), candidates)

    def teacher_force(
        self, sources: Sequence[Ids], outputs: Sequence[Ids], styles: Tensor
    ) -> Predictions:
        """Run along the outputs."""
        return self.teacher_force_soft(
            self.embed(sources), outputs, styles, self.candidate_ids(*sources, *outputs)
        )

    @torch.no_grad()
    def decode(
        self, sources: Sequence[Ids], styles: Tensor, *, sample: bool = False
    ) -> tuple[list[Ids], Tensor]:
        """Greedy or sampled outputs, of common subwords and their source's, and their log p."""
        candidates, longest = self.candidate_ids(*sources), self.backbone().longest
        vectors = self.table[candidates].float()
        allowed = (candidates < self._common).repeat(len(sources), 1)
        allowed.scatter_(1, torch.searchsorted(candidates, self.padded_ids(sources)), True)
        allowed[:, [PAD, START]] = False
        limits = candidates.new_tensor(
            [min(len(source) * 5 // 4 + 3, longest) for source in sources]
        )
        decode = self._start_decoding(self.embed(sources), styles, stepwise=True)
        latest = candidates.new_tensor(self.backbone_class.opening).expand(len(sources), -1)
        scores, is_open, written = vectors.new_zeros(len(sources)), limits > 0, latest[:, :0]
        while is_open.any():
            log_probs = (decode(vectors[latest])[:, -1] @ vectors.T).log_softmax(dim=-1)
            permitted = log_probs.masked_fill(~allowed, -torch.inf)
            latest = (
                permitted.softmax(dim=-1).multinomial(1) if sample else permitted.argmax(1, True)
            )
            latest[limits <= written.shape[1]] = END
            scores += log_probs.gather(1, latest)[:, 0] * is_open
            is_open &= latest[:, 0] != END
            written = torch.cat([written, candidates[latest]], dim=1)
        return [row[: row.index(END)] for row in written.tolist()], scores

    def generate(self, items: Sequence[Item]) -> list[Draft]:
        drafts = {}
        for rows, sources, styles in self._buckets(items):
            outputs, scores = self.decode(sources, styles)
            for row, output, score in zip(rows, outputs, scores.tolist(), strict=True):
                words = self._words(output, items[row].source)
                drafts[row] = Draft(Script(words, (WRITTEN,) * len(words)), score)
        return [drafts[row] for row in range(len(items))]

    def log_likelihood(self, items: Sequence[Item], outputs: Sequence[Tokens]) -> Tensor:
        buckets, scores = [], []
        for rows, sources, styles in self._buckets(items):
            forced = self.teacher_force(sources, [self.spell(outputs[row]) for row in rows], styles)
            buckets.append(rows)
            scores.append(forced.log_chosen.sum(dim=1))
        return restore_order(buckets, scores)

    def _buckets(self, items: Sequence[Item]) -> Iterator[tuple[list[int], list[Ids], Tensor]]:
        sources = [self.spell(item.source) for item in items]
        for rows in length_buckets(list(map(len, sources)), _BUCKET_PADDING, _BUCKET_ROWS):
            styles = torch.tensor([items[row].style for row in rows], device=self.device)
            yield rows, [sources[row] for row in rows], styles

    def _words(self, output: Ids, source: Tokens) -> Tokens:
        """An empty output becomes the source, and what was too long to be read stays as it was."""
        vocabulary = self.profile.vocabulary
        own = vocabulary.encode(source)
        forms = [vocabulary.forms[word] for word in self.spellings.read(output, own)]
        ends = accumulate(len(self.spellings.by_word[word]) for word in own)
        seen = sum(end <= self.backbone().longest for end in ends)
        words = tuple(token.form for token in align_to_source(source, forms, known=vocabulary))
        return words + source[seen:] if words else source

    def _start_decoding(self, source: Sequences, styles: Tensor, *, stepwise: bool) -> Decode:
        """A backbone's decoder, with the target style's vector added to all that it reads."""
        style = _STYLE_GAIN * self.style_vectors[styles, None]  # (B, 1, D)
        start = self.table[START].float().expand_as(style)
        source = Sequences(
            torch.cat([start, source.vectors], dim=1) + style,
            nn.functional.pad(source.mask, (1, 0), value=True),
        )
        owners, parts = styles % len(self.backbones), []
        for number in owners.unique().tolist():
            rows = (owners == number).nonzero()[:, 0]
            decoder = self.backbone(number).start_decoding(
                select_rows(source, rows), stepwise=stepwise
            )
            parts.append((rows, decoder))
        order = torch.cat([rows for rows, _ in parts]).argsort()
        return lambda vectors: torch.cat(
            [decoder(vectors[rows] + style[rows]) for rows, decoder in parts]
        )[order]
