"""The base classes of the networks that rewrite posts, which the papers call generators.

A new method's generator subclasses one of three, and is built as `cls(profile, settings)`:

    TransformerGenerator    Write only `encode`. The decoder, the pointer, soft decoding and beam
                            search are here. Both papers' generators are of this kind.
    Generator               Any network over the corpus's tokens. Write `generate` and
                            `log_likelihood`. For a GRU, subclass `RecurrentGenerator` in
                            baselines/recurrent.py, which has both; baselines/dgst.py shows how.
    TextGenerator           Any model over posts as they are typed. Write `rewrite`, `candidates`
                            and `log_likelihood`.

Its `state_dict` is all that is saved, so whatever it learns must be a parameter or a buffer.
The ids PAD, START, END and UNKNOWN are in corpus/examples.py, and WRITTEN in layers/decoding.py.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import NamedTuple

import torch
from torch import Tensor, nn

from xstyle.corpus.examples import END, PAD, Answer, Example, Request
from xstyle.layers.decoding import Memory, TextDecoder
from xstyle.layers.tensors import (
    Texts,
    length_buckets,
    map_buckets,
    padded,
    restore_order,
    select_rows,
)
from xstyle.layers.transformer import (
    Decoder,
    DecoderLayer,
    Embedding,
    LayerFactory,
    Sequences,
    TransformerConfig,
)
from xstyle.settings import Settings
from xstyle.training.profile import LONGER, Profile

Tokens = tuple[str, ...]
DEFAULT_STRENGTH = 0.5
# Tokens of padding that cost as much as running another batch.
_SCORING_PADDING, _HISTORY_PADDING, _DECODING_PADDING = 300, 1000, 2000
_STRENGTH_RANGE = 8.0  # in log odds of copying


class Item(NamedTuple):
    """A tokenised request: one input of a generator."""

    source: Tokens
    style: int  # the style to write in, as an index into `profile.styles`
    history: tuple[Tokens, ...] = ()  # the author's earlier posts in that style, oldest first
    has_link: bool = False  # links are no tokens, but a post may point to one


class Script(NamedTuple):
    """An output's words, aligned to its source, so that a copied word keeps its spelling."""

    words: tuple[str, ...]
    moves: tuple[int, ...]  # for each word, the source position that it copies, or else WRITTEN


class Draft(NamedTuple):
    """One output of a generator, which beam search calls a hypothesis."""

    script: Script
    log_probability: float


class Rewriter(nn.Module, ABC):
    """The part of a method that is saved, and that rewrites posts."""

    def __init__(self, profile: Profile, settings: Settings) -> None:
        super().__init__()
        self.profile, self.settings = profile, settings
        self.strength = DEFAULT_STRENGTH  # from 0, to keep the post, to 1

    @property
    def has_strength(self) -> bool:
        """Whether `at_strength` changes its rewrites."""
        return False

    @contextmanager
    def at_strength(self, strength: float | None) -> Iterator[None]:
        """Inside this block, change more of a post (above 0.5) or less."""
        self.strength = DEFAULT_STRENGTH if strength is None else strength
        try:
            yield
        finally:
            self.strength = DEFAULT_STRENGTH

    @property
    def history_posts(self) -> int:
        """How many earlier posts it reads."""
        return 0

    @property
    def device(self) -> torch.device:
        return next(self.parameters()).device

    @property
    def opinions(self) -> frozenset[str]:
        """Words that it has learnt to carry sentiment, which the guard lets change."""
        return frozenset()

    @property
    def reads_any_length(self) -> bool:
        """Whether it takes a long post whole. Other generators are given it in parts."""
        return False

    @property
    def fallback_candidates(self) -> int:
        """How many `candidates` to try if the guard refuses a rewrite. With 0, other strengths."""
        return 0

    def failure(self, request: Request) -> str | None:
        """Why the latest batch held no rewrite of a request, such as "was cut off"."""
        return None

    def notices(self) -> list[str]:
        """Warnings about the latest batch of rewrites."""
        return []


class TextGenerator(Rewriter):
    """Reads and writes posts as they are typed, with their capitals, spacing and links."""

    @abstractmethod
    def rewrite(self, requests: Sequence[Request], shorten: bool) -> list[Answer]:
        """With `shorten`, it may leave out parts of a post that `is_long`."""

    @abstractmethod
    def candidates(self, requests: Sequence[Request], width: int) -> list[list[str]]:
        """At most `width` other rewrites for each request."""

    @abstractmethod
    def log_likelihood(self, requests: Sequence[Request], outputs: Sequence[str]) -> Tensor:
        """log p(output | request): (B,)."""

    def is_long(self, request: Request) -> bool:
        """Whether a post is longer than usual for the target, if that has short posts."""
        usual = self.profile.usual_length[request.target]
        is_short_style = max(self.profile.usual_length.values()) > LONGER * usual
        return is_short_style and len(self.profile.tokeniser(request.text)) > usual


class Generator(Rewriter):
    """Reads and writes the corpus's own tokens."""

    @abstractmethod
    def generate(self, items: Sequence[Item]) -> list[Draft]:
        """One rewrite for each item."""

    def candidates(self, items: Sequence[Item], width: int) -> list[list[Draft]]:
        """At most `width` rewrites of each item, best first. Empty without a beam search."""
        return [[] for _ in items]

    @abstractmethod
    def log_likelihood(self, items: Sequence[Item], outputs: Sequence[Tokens]) -> Tensor:
        """log p(output | item), summed over tokens and the end token: (B,)."""

    def copies(self, items: Sequence[Item]) -> list[Draft]:
        """Each item's source, unchanged."""
        scores = self.log_likelihood(items, [item.source for item in items]).tolist()
        scripts = [Script(item.source, tuple(range(len(item.source)))) for item in items]
        return list(map(Draft, scripts, scores))

    def ids(self, posts: Sequence[Tokens]) -> Tensor:
        """Posts as padded ids, each closed by the end token: (B, T)."""
        encode = self.profile.vocabulary.encode
        return padded([[*encode(post), END] for post in posts], self.device)

    def ids_of(self, posts: Sequence[Example]) -> Tensor:
        return self.ids([post.tokens for post in posts])

    def texts(self, posts: Sequence[Tokens]) -> Texts:
        return Texts.of(self.ids(posts))

    def styles(self, items: Sequence[Item]) -> Tensor:
        """The styles to write in: (B,)."""
        return torch.tensor([item.style for item in items], device=self.device)

    def transformer_config(self, layers: int | None = None) -> TransformerConfig:
        """The sizes under `model.` in the settings, perhaps with another number of layers."""
        model = self.settings.model
        return TransformerConfig(
            model.width, layers or model.layers, model.heads, model.feed_forward, model.dropout
        )


class Condition(NamedTuple):
    """What a batch of rewrites is conditioned on, besides its sources."""

    styles: Tensor  # (B,)
    history: Sequences | None = None  # (B, M, D): a vector for each earlier post


class TransformerGenerator(Generator):
    """A method's own encoder, before a Transformer decoder. A subclass provides `encode`."""

    def __init__(
        self, profile: Profile, settings: Settings, layer: LayerFactory = DecoderLayer
    ) -> None:
        super().__init__(profile, settings)
        aids = settings.aids
        self.decoder = TextDecoder(
            Embedding(len(profile.vocabulary), settings.model.width),
            Decoder(self.transformer_config(settings.model.decoder_layers), layer),
            words=aids.writable_words,
            tied=aids.tied_embeddings,
            pointer=aids.pointer,
        )

    @property
    def embedding(self) -> Embedding:
        return self.decoder.embedding

    @property
    def has_strength(self) -> bool:
        return self.decoder.pointer is not None

    def condition(self, items: Sequence[Item]) -> Condition:
        """The items' styles, and whatever else the method reads besides the source."""
        return Condition(self.styles(items))

    @abstractmethod
    def encode(self, source: Texts, condition: Condition) -> Memory:
        """The vectors that the decoder attends to: any of its own, then one for each token."""

    def soft_rewrite(self, source: Texts, condition: Condition) -> Texts:
        """A rewrite as a distribution for each word, through which gradients pass."""
        return self.decoder.soft_decode(self.encode(source, condition), source)

    def log_likelihood(self, items: Sequence[Item], outputs: Sequence[Tokens]) -> Tensor:
        pairs = zip(items, outputs, strict=True)
        lengths = [max(len(item.source), len(output)) for item, output in pairs]
        buckets, scores = [], []
        for rows, source, memory in self._encoded(items, lengths, _SCORING_PADDING):
            target = self.ids([outputs[row] for row in rows])
            buckets.append(rows)
            scores.append(self.decoder.log_likelihood(memory, Texts.of(source), target))
        return restore_order(buckets, scores)

    def generate(self, items: Sequence[Item]) -> list[Draft]:
        return [drafts[0] for drafts in self.candidates(items, self.settings.model.beam)]

    @torch.no_grad()
    def candidates(self, items: Sequence[Item], width: int) -> list[list[Draft]]:
        if self.strength == 0:
            return [[draft] for draft in self.copies(items)]
        drafts: list[list[Draft]] = [[] for _ in items]
        lengths = [len(item.source) for item in items]
        bonus = _STRENGTH_RANGE * (DEFAULT_STRENGTH - self.strength)
        for rows, source, memory in self._encoded(items, lengths, _DECODING_PADDING):
            found = self.decoder.beam_search(memory, source, width, bonus)
            words, positions, scores = (part.tolist() for part in found)
            for number, score in enumerate(scores):
                row = rows[number * len(rows) // len(scores)]
                if score > -torch.inf:
                    script = self._script(items[row].source, words[number], positions[number])
                    drafts[row].append(Draft(script, score))
        return drafts

    def read_histories(
        self, items: Sequence[Item], encoder: Callable[[Sequences], Tensor], empty: Tensor
    ) -> Sequences:
        """A vector for each of an item's earlier posts (B, M, D), or `empty` (1, D) if it has none.

        Histories overlap, so each distinct post goes through the `encoder` once.
        """
        numbers: dict[Tokens, int] = {}
        rows = [[numbers.setdefault(p, len(numbers) + 1) for p in i.history] or [0] for i in items]
        posts = [truncate_middle(post, self.settings.history.tokens) for post in numbers]

        def encode(bucket: list[int]) -> Tensor:
            ids = self.ids([posts[row] for row in bucket])
            return encoder(Sequences(self.embedding(ids), ids != PAD))

        found = (
            [map_buckets(encode, list(map(len, posts)), _HISTORY_PADDING, max_rows=512)]
            if posts
            else []
        )
        table = padded(rows, self.device)
        mask = table != 0
        mask[:, 0] = True
        return Sequences(nn.functional.embedding(table, torch.cat([empty, *found])), mask)

    def _encoded(
        self, items: Sequence[Item], lengths: Sequence[int], max_padding: int
    ) -> Iterator[tuple[list[int], Tensor, Memory]]:
        """Buckets of similar length: their rows, their sources' ids, and the encoder's output."""
        condition = self.condition(items)
        for rows in length_buckets(lengths, max_padding):
            source = self.ids([items[row].source for row in rows])
            own = select_rows(condition, torch.tensor(rows, device=self.device))
            yield rows, source, self.encode(Texts.of(source), own)

    def _script(self, source: Tokens, words: list[int], positions: list[int]) -> Script:
        """An output as words, where copies keep the source's unknown ones."""
        length, forms = words.index(END), self.profile.vocabulary.forms
        steps = zip(words[:length], positions, strict=False)
        written = tuple(
            forms[word] if position < 0 else source[position] for word, position in steps
        )
        return Script(written, tuple(positions[:length]))


def truncate_middle(post: Tokens, limit: int) -> Tokens:
    """At most `limit` tokens of a post: its opening and its ending."""
    return post if len(post) <= limit else post[: limit // 2] + post[limit // 2 - limit :]
