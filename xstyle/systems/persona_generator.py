"""The persona paper's generator (Secs. 4.3 and 4.4), and its variants."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor, nn

from xstyle.corpus.vocabulary import PAD, SPECIALS
from xstyle.layers.attention import Sequences
from xstyle.layers.decoder import Memory, Routing, WordBag
from xstyle.layers.history import BiAttention, HistoryEncoder
from xstyle.layers.padding import in_groups, padded
from xstyle.layers.transformer import Encoder
from xstyle.settings import Settings
from xstyle.systems.generator import Item, Tokens
from xstyle.systems.profile import Profile
from xstyle.systems.transformer_generator import TransformerGenerator

_LSTM_WASTE = 1000
# By Zipf's law, 2,000 words of anyone's text use the word of rank r about 200 / r times.
_USES_AT_RANK_ONE = 200


class ReadPosts(NamedTuple):
    """Every distinct history post of a batch, encoded once."""

    vectors: Tensor  # (1 + N, D); row 0 stands for an empty history
    rows: dict[Tokens, int]
    ids: dict[Tokens, np.ndarray]


class PersonaGenerator(TransformerGenerator):
    """A post encoder and a history encoder, bi-attention between them, and a routed decoder.

    `history.entry` chooses the variant: "gate" is the full model, "sum" Persona-C,
    "encoder" Persona-S and "start" Persona-T. With `history.posts=0` it is the
    Style Transformer's generator.
    """

    def __init__(self, profile: Profile, settings: Settings) -> None:
        history, width = settings.history, settings.model.width
        routing: Routing = "post"
        if history.posts and history.entry in ("gate", "sum"):
            routing = "gate" if history.entry == "gate" else "sum"
        super().__init__(profile, settings, routing)
        self.style_tokens = nn.Embedding(len(profile.styles), width)
        self.link = nn.Parameter(torch.randn(width) / 2) if settings.aids.link_flag else None
        self.post_encoder = Encoder(self.shape())
        if not history.posts:
            return
        skip = settings.aids.history_word_skip
        self.history_encoder = HistoryEncoder(width, history.layers, word_skip=skip)
        self.no_history = nn.Parameter(torch.zeros(1, width))
        if routing != "post":
            self.bi_attention = BiAttention(
                width,
                settings.model.heads,
                post_aware=history.post_aware,
                history_aware=history.history_aware,
            )
        for layer in self.writer.decoder.stack:
            if skip and layer.history_route is not None:
                layer.history_route.start_transparent()

    @property
    def history_posts(self) -> int:
        return self.settings.history.posts

    def read_context(self, items: Sequence[Item]) -> ReadPosts | None:
        if not self.history_posts:
            return None
        posts = list(dict.fromkeys(post for item in items for post in item.history))
        clipped = [self.clipped(post) for post in posts]

        def read(rows: list[int]) -> Tensor:
            ids = self.ids([clipped[row] for row in rows])
            return self.history_encoder(Sequences(self.embedding(ids), ids != PAD))

        vectors = [in_groups(read, list(map(len, clipped)), _LSTM_WASTE, most=512)] if posts else []
        encode = self.profile.vocabulary.encode
        return ReadPosts(
            torch.cat([self.no_history, *vectors]),
            {post: row for row, post in enumerate(posts, 1)},
            {post: np.array(encode(post), dtype=np.int64) for post in posts},
        )

    def histories(self, items: Sequence[Item], read: ReadPosts) -> Sequences:
        """z_h: one vector for each of an item's earlier posts, (B, M, D)."""
        rows = padded([[read.rows[p] for p in item.history] or [0] for item in items], self.device)
        is_real = rows != 0
        is_real[:, 0] = True
        return Sequences(nn.functional.embedding(rows, read.vectors), is_real)

    def encode(self, source: Sequences, items: Sequence[Item], context: ReadPosts | None) -> Memory:
        style_token = self.style_tokens(self.styles(items))[:, None]  # (B, 1, D)
        if self.link is not None:
            has_link = torch.tensor([[[item.has_link]] for item in items], device=self.device)
            source = source._replace(vectors=source.vectors + has_link * self.link)
        if context is None:
            return Memory(self.post_encoder(source, style_token))
        history, entry = self.histories(items, context), self.settings.history.entry
        words = self.favoured_words(items, context) if self.settings.aids.history_words else None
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

    def clipped(self, post: Tokens) -> Tokens:
        """A long post's opening and ending, where habits show most."""
        limit = self.settings.history.tokens
        if len(post) <= limit:
            return post
        return post[: limit // 2] + post[limit // 2 - limit :]
