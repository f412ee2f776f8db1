"""How an author's history reaches the pretrained model in `persona+`.

`HistoryPath` is the persona paper's history encoder, bi-attention and gates. It runs beside the
backbone, whose width is D, at a smaller width W. Its output is added to the backbone's states
through a layer that starts at zero, so at first it changes nothing. `HistoryPointer` is our own.
"""

import zlib
from abc import abstractmethod
from collections import Counter
from collections.abc import Sequence
from itertools import pairwise
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor, nn

from xstyle.corpus.examples import Answer, Request
from xstyle.layers.tensors import length_mask, padded
from xstyle.layers.transformer import KeysValues, MultiHeadAttention, Sequences
from xstyle.papers.persona import BiAttention, HistoryEncoder, RoutingGate
from xstyle.plus.pairs import TrainingPair
from xstyle.settings import Settings
from xstyle.training.backbone import LoRARewriter
from xstyle.training.generator import TextGenerator

Ids = tuple[int, ...]
History = tuple[Ids, ...]  # each post's subwords, between a start mark and an end mark
_CACHED_POSTS = 2**14  # history posts
_OPENING_LENGTH, _ENDING_LENGTH = 3, 6  # subwords
_FEATURES = 9
_SENTINEL_BIAS = 10.0  # log-odds of not pointing, at first


class HistoryRewriter(LoRARewriter, TextGenerator):
    """What the English and the Chinese network of `persona+` have in common."""

    @property
    def history_posts(self) -> int:
        return self.settings.history.posts

    @property
    def has_strength(self) -> bool:
        return True

    @abstractmethod
    def score(self, pairs: Sequence[TrainingPair]) -> Tensor:
        """log p of each pair's target, under teacher forcing: (B,)."""

    @abstractmethod
    def length(self, text: str) -> int:
        """How many choices it takes to generate a text."""

    @abstractmethod
    def rewrite(self, requests: Sequence[Request], shorten: bool, sample: int = 0) -> list[Answer]:
        """Each `sample` number gives its own random choices."""

    def candidates(self, requests: Sequence[Request], width: int) -> list[list[str]]:
        samples = [self.rewrite(requests, False, sample) for sample in range(1, width + 1)]
        return [list(dict.fromkeys(a.text for a in own)) for own in zip(*samples, strict=True)]

    def log_likelihood(self, requests: Sequence[Request], outputs: Sequence[str]) -> Tensor:
        pairs = zip(requests, outputs, strict=True)
        return self.score([TrainingPair(asked, text, self.is_long(asked)) for asked, text in pairs])


def sampling_seed(post: str, sample: int) -> str:
    """A seed that depends on nothing else, so that a rewrite can be repeated in any batch."""
    return f"{zlib.crc32(ascii(post).encode())}/{sample}"


class HistoryPath(nn.Module):
    """The history encoder and the bi-attention (Eqs. 3 to 9), and a route for each layer."""

    def __init__(self, backbone_width: int, routes: int, settings: Settings) -> None:
        super().__init__()
        width, heads, own = settings.model.width, settings.model.heads, settings.history
        self.words, self.post = (_down_projection(backbone_width, width) for _ in range(2))
        self.encoder = HistoryEncoder(width, own.layers)
        self.no_history = nn.Parameter(torch.zeros(1, width))
        self.bi_attention = BiAttention(
            width, heads, post_aware=own.post_aware, history_aware=own.history_aware
        )
        self.widen = _up_projection(width, backbone_width)
        self.routes = nn.ModuleList(
            HistoryRoute(backbone_width, width, heads) for _ in range(routes)
        )
        self._cache: dict[Ids, Tensor] = {}  # while nothing is being trained
        self.register_load_state_dict_post_hook(HistoryPath._clear_cache)

    def train(self, mode: bool = True) -> "HistoryPath":
        if mode:
            self._clear_cache()
        return super().train(mode)

    def forward(
        self, post: Sequences, histories: Sequence[History], table: Tensor
    ) -> tuple[Tensor, tuple[KeysValues, ...]]:
        """v_p in the backbone's width, and v_h as each route reads it."""
        narrow = Sequences(self.post(post.vectors.float()), post.mask)
        enriched, history = self.bi_attention(narrow, self._vectors(histories, table))
        addition = self.widen(enriched.vectors - narrow.vectors).to(post.vectors.dtype)
        routes = (route.attention.keys_values(history) for route in self.routes)  # type: ignore
        return post.vectors + addition, tuple(routes)

    def _vectors(self, histories: Sequence[History], table: Tensor) -> Sequences:
        """z_h: one vector for each earlier post, (B, M, W)."""
        if len(self._cache) > _CACHED_POSTS:
            self._clear_cache()
        cache = {} if self.training or torch.is_grad_enabled() else self._cache
        posts = list(dict.fromkeys(post for history in histories for post in history))
        if new := [post for post in posts if post not in cache]:
            distinct, places = padded(new, table.device).unique(return_inverse=True)
            words = nn.functional.embedding(places, self.words(table[distinct].float()))
            found = self.encoder(Sequences(words, length_mask(new, table.device)))
            cache.update(zip(new, found.unbind(), strict=True))
        vectors = torch.stack([self.no_history[0], *(cache[post] for post in posts)])
        numbers = {post: number for number, post in enumerate(posts, 1)}
        rows = [[numbers[post] for post in history] or [0] for history in histories]
        chosen = nn.functional.embedding(padded(rows, table.device), vectors)
        return Sequences(chosen, length_mask(rows, table.device))

    def _clear_cache(self, *_: object) -> None:
        self._cache = {}


class HistoryRoute(nn.Module):
    """A decoder layer's attention to the history, and its gate (the paper's Eqs. 12 to 14)."""

    def __init__(self, backbone_width: int, width: int, heads: int) -> None:
        super().__init__()
        self.previous, self.post = (_down_projection(backbone_width, width) for _ in range(2))
        self.attention, self.gate = MultiHeadAttention(width, heads), RoutingGate(width)
        self.attention.init_identity()
        self.widen = _up_projection(width, backbone_width)

    def forward(self, previous: Tensor, from_post: Tensor, history: KeysValues) -> Tensor:
        """`from_post` (B, S, D) is what the backbone's own attention to the post gave: Eq. 11."""
        from_history = self.attention(self.previous(previous.float()), history)  # Eq. 12
        mixed, _ = self.gate(self.post(from_post.float()), from_history)  # Eqs. 13 and 14
        return from_post + self.widen(mixed).to(from_post.dtype)


class RecurringBigrams(NamedTuple):
    """Each history's H bigrams of subwords whose second subword is in two posts or more."""

    before: Tensor  # (B, H)
    tokens: Tensor  # (B, H)
    features: Tensor  # (B, H, F)
    mask: Tensor  # (B, H)

    @classmethod
    def of(cls, histories: Sequence[History], device: torch.device) -> "RecurringBigrams":
        found = {history: _bigram_table(history) for history in set(histories)}
        tables = [torch.from_numpy(found[history]) for history in histories]
        table = nn.utils.rnn.pad_sequence(tables, batch_first=True).to(device)
        return cls(table[..., 0].long(), table[..., 1].long(), table[..., 2:], table[..., 2] > 0)


class HistoryPointer(nn.Module):
    """Lets the next subword be copied from the history, as in Merity et al. (2017).

    One vector for each post could not spell out a sign-off. The pointer sees how often and where a
    subword recurs, so it also copies words and emoji that training never showed.
    """

    def __init__(self, backbone_width: int, width: int) -> None:
        super().__init__()
        self.state, self.key = (_down_projection(backbone_width, width) for _ in range(2))
        self.query, self.sentinel = nn.Linear(width, width), nn.Linear(width, 1)
        self.weights = nn.Linear(width, 2 * _FEATURES)  # anywhere, and after the same subword
        nn.init.constant_(self.sentinel.bias, _SENTINEL_BIAS)

    def keys(self, recurring: RecurringBigrams, table: Tensor) -> Tensor:
        distinct, places = recurring.tokens.unique(return_inverse=True)
        return nn.functional.embedding(places, self.key(table[distinct].float()))  # (B, H, W)

    def forward(
        self, states: Tensor, latest: Tensor, recurring: RecurringBigrams, keys: Tensor
    ) -> Tensor:
        """The probability of not copying, and then of copying each bigram: (B, S, 1 + H)."""
        state = self.state(states.float())
        anywhere, following = self.weights(state).chunk(2, dim=-1)
        follows = latest[..., None] == recurring.before[:, None]  # (B, S, H)
        scores = self.query(state) @ keys.mT / keys.shape[-1] ** 0.5
        scores = scores + anywhere @ recurring.features.mT
        scores = scores + follows * (following @ recurring.features.mT)
        scores = scores.masked_fill(~recurring.mask[:, None], -torch.inf)
        return torch.cat([self.sentinel(state), scores], dim=-1).softmax(dim=-1)


def _up_projection(width: int, backbone_width: int) -> nn.Linear:
    """From W to D. It starts at zero."""
    layer = nn.Linear(width, backbone_width)
    for parameter in layer.parameters():
        nn.init.zeros_(parameter)
    return layer


def _down_projection(backbone_width: int, width: int) -> nn.Module:
    return nn.Sequential(nn.Linear(backbone_width, width), nn.LayerNorm(width))


def _bigram_table(history: History) -> np.ndarray:
    """A row for each bigram: its two subwords, then features of how often they occur."""
    tokens, pairs = Counter[int](), Counter[Ids]()
    openings, endings = Counter[int](), Counter[int]()
    for post in history:
        tokens.update(set(post[1:]))
        pairs.update(set(pairwise(post)))
        openings.update(set(post[1:_OPENING_LENGTH]))
        endings.update(set(post[-_ENDING_LENGTH:]))
    rows = [
        (before, token, tokens[token], count, openings[token], endings[token])
        for (before, token), count in sorted(pairs.items())
        if tokens[token] > 1
    ]
    if not rows:
        return np.zeros((1, 2 + _FEATURES), dtype=np.float32)
    counted = np.array(rows, dtype=np.float32)
    shares = counted[:, 2:] / len(history)
    rarity = np.log1p(counted[:, 1:2]) / 5  # subwords are numbered from the commonest
    parts = np.ones_like(rarity), shares, np.log(shares[:, :2]) / 2, rarity, rarity * shares[:, :1]
    return np.hstack([counted[:, :2], *parts])
