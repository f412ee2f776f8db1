"""How a history reaches a pretrained model: the persona paper's wiring, and a pointer of ours.

The wiring runs beside the backbone, at a smaller width W. What it adds to the backbone's states
passes through a layer that starts at zero, so at first it changes nothing.

The words that `persona+` may write: the post's, those that recur in its history, common ones.

Training compares each subword with few rivals, for speed. Among all of them the model would write
"annaline" for "Anna".
"""

from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from itertools import pairwise
from typing import NamedTuple

import numpy as np
import regex
import torch
from numpy.typing import NDArray
from torch import Tensor, nn

from xstyle.layers.tensors import length_mask, padded
from xstyle.layers.transformer import KeysValues, MultiHeadAttention, Sequences
from xstyle.papers.persona import BiAttention, HistoryEncoder, RoutingGate
from xstyle.settings import Settings

Ids = tuple[int, ...]
History = tuple[Ids, ...]  # each post's subwords, between a start mark and an end mark
_REMEMBERED = 2**14  # history posts
_OPENING, _ENDING = 3, 6  # subwords
_FEATURES = 9
_SENTINEL = 10.0  # log-odds of not pointing, at first


def _widening(width: int, backbone_width: int) -> nn.Linear:
    layer = nn.Linear(width, backbone_width)
    for parameter in layer.parameters():
        nn.init.zeros_(parameter)
    return layer


def _narrowing(backbone_width: int, width: int) -> nn.Module:
    return nn.Sequential(nn.Linear(backbone_width, width), nn.LayerNorm(width))


class HistoryRoute(nn.Module):
    """A decoder layer's second route, and its gate (the persona paper's Eqs. 12 to 14)."""

    def __init__(self, backbone_width: int, width: int, heads: int) -> None:
        super().__init__()
        self.previous, self.post = (_narrowing(backbone_width, width) for _ in range(2))
        self.attention, self.gate = MultiHeadAttention(width, heads), RoutingGate(width)
        self.attention.init_identity()
        self.widen = _widening(width, backbone_width)

    def forward(self, previous: Tensor, from_post: Tensor, history: KeysValues) -> Tensor:
        """`from_post` (B, S, D) is what the backbone's own attention to the post gave: Eq. 11."""
        from_history = self.attention(self.previous(previous.float()), history)  # Eq. 12
        mixed, _ = self.gate(self.post(from_post.float()), from_history)  # Eqs. 13 and 14
        return from_post + self.widen(mixed).to(from_post.dtype)


class HistoryPath(nn.Module):
    """The history encoder and the bi-attention (Eqs. 3 to 9), and a route for each layer."""

    def __init__(self, backbone_width: int, routes: int, settings: Settings) -> None:
        super().__init__()
        width, heads, own = settings.model.width, settings.model.heads, settings.history
        self.words, self.post = (_narrowing(backbone_width, width) for _ in range(2))
        self.encoder = HistoryEncoder(width, own.layers)
        self.no_history = nn.Parameter(torch.zeros(1, width))
        self.bi_attention = BiAttention(
            width, heads, post_aware=own.post_aware, history_aware=own.history_aware
        )
        self.widen = _widening(width, backbone_width)
        self.routes = nn.ModuleList(
            HistoryRoute(backbone_width, width, heads) for _ in range(routes)
        )
        self._read: dict[Ids, Tensor] = {}  # while nothing is being trained
        self.register_load_state_dict_post_hook(HistoryPath._forget)

    def train(self, mode: bool = True) -> "HistoryPath":
        if mode:
            self._forget()
        return super().train(mode)

    def forward(
        self, post: Sequences, histories: Sequence[History], table: Tensor
    ) -> tuple[Tensor, tuple[KeysValues, ...]]:
        """v_p in the backbone's width, and v_h as each route reads it."""
        narrow = Sequences(self.post(post.vectors.float()), post.mask)
        enriched, history = self.bi_attention(narrow, self._vectors(histories, table))
        recalled = self.widen(enriched.vectors - narrow.vectors).to(post.vectors.dtype)
        routes = (route.attention.keys_values(history) for route in self.routes)  # type: ignore
        return post.vectors + recalled, tuple(routes)

    def _vectors(self, histories: Sequence[History], table: Tensor) -> Sequences:
        """z_h: one vector for each earlier post, (B, M, W)."""
        if len(self._read) > _REMEMBERED:
            self._forget()
        read = {} if self.training or torch.is_grad_enabled() else self._read
        posts = list(dict.fromkeys(post for history in histories for post in history))
        if new := [post for post in posts if post not in read]:
            distinct, places = padded(new, table.device).unique(return_inverse=True)
            words = nn.functional.embedding(places, self.words(table[distinct].float()))
            found = self.encoder(Sequences(words, length_mask(new, table.device)))
            read.update(zip(new, found.unbind(), strict=True))
        vectors = torch.stack([self.no_history[0], *(read[post] for post in posts)])
        numbers = {post: number for number, post in enumerate(posts, 1)}
        rows = [[numbers[post] for post in history] or [0] for history in histories]
        chosen = nn.functional.embedding(padded(rows, table.device), vectors)
        return Sequences(chosen, length_mask(rows, table.device))

    def _forget(self, *_: object) -> None:
        self._read = {}


class Recurring(NamedTuple):
    """The H pairs of neighbouring subwords in each history whose second is in two posts or more."""

    before: Tensor  # (B, H)
    tokens: Tensor  # (B, H)
    features: Tensor  # (B, H, F)
    mask: Tensor  # (B, H)

    @classmethod
    def of(cls, histories: Sequence[History], device: torch.device) -> "Recurring":
        found = {history: _recurring(history) for history in set(histories)}
        tables = [torch.from_numpy(found[history]) for history in histories]
        table = nn.utils.rnn.pad_sequence(tables, batch_first=True).to(device)
        return cls(table[..., 0].long(), table[..., 1].long(), table[..., 2:], table[..., 2] > 0)


def _recurring(history: History) -> np.ndarray:
    """A row for each pair: its two subwords, then in what shares of the posts they occur."""
    tokens, pairs, openings, endings = (
        Counter[int](),
        Counter[Ids](),
        Counter[int](),
        Counter[int](),
    )
    for post in history:
        tokens.update(set(post[1:]))
        pairs.update(set(pairwise(post)))
        openings.update(set(post[1:_OPENING]))
        endings.update(set(post[-_ENDING:]))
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


class HistoryPointer(nn.Module):
    """Our addition: the next subword may be one that recurs in the history (Merity et al., 2017).

    It reads how often and where a subword recurs, so it also carries habits that training never
    showed. One vector for each post could not spell out a sign-off.
    """

    def __init__(self, backbone_width: int, width: int) -> None:
        super().__init__()
        self.state, self.key = (_narrowing(backbone_width, width) for _ in range(2))
        self.query, self.sentinel = nn.Linear(width, width), nn.Linear(width, 1)
        self.weights = nn.Linear(width, 2 * _FEATURES)  # anywhere, and after the same subword
        nn.init.constant_(self.sentinel.bias, _SENTINEL)

    def keys(self, recurring: Recurring, table: Tensor) -> Tensor:
        distinct, places = recurring.tokens.unique(return_inverse=True)
        return nn.functional.embedding(places, self.key(table[distinct].float()))  # (B, H, W)

    def forward(self, states: Tensor, latest: Tensor, recurring: Recurring, keys: Tensor) -> Tensor:
        """The probability (B, S, 1 + H) of not pointing, and then that of each pair."""
        state = self.state(states.float())
        anywhere, following = self.weights(state).chunk(2, dim=-1)
        follows = latest[..., None] == recurring.before[:, None]  # (B, S, H)
        scores = self.query(state) @ keys.mT / keys.shape[-1] ** 0.5
        scores = scores + anywhere @ recurring.features.mT
        scores = scores + follows * (following @ recurring.features.mT)
        scores = scores.masked_fill(~recurring.mask[:, None], -torch.inf)
        return torch.cat([self.sentinel(state), scores], dim=-1).softmax(dim=-1)


COMMON = 3000  # the first subwords, which every training softmax includes
_WORD_PIECE = regex.compile(r"([Ġ ]?)([A-Za-z0-9])")  # Ġ is BART's sign for a space
_EMOJI_PIECE = regex.compile("Ġ?(?:ðŁ|â[ĺĻļĽľĿŀ])")  # first bytes of U+1Fxxx and U+2600 to U+27BF
_ASCII_PIECE = regex.compile("[ -~ĠĊ]*")  # Ċ is a line break
_PUNCTUATION_BYTES = "âĢ"  # they open curly quotes, dashes and the ellipsis
_LONE_LETTER = regex.compile("Ġ(?![aAIw])[A-Za-z]")  # as in "we r here"; w is for "w/"


class Pieces:
    """Which of a backbone's subwords belong to words, and which of those open one."""

    def __init__(self, pieces: Sequence[str], count: int) -> None:
        found = [*map(_WORD_PIECE.match, pieces), *[None] * (count - len(pieces))]
        self.in_word = [bool(match) for match in found]
        self.opens = [bool(match and match[1]) for match in found]
        self.is_capital = [bool(match and match[1] and match[2].isupper()) for match in found]
        self.hashes = {number for number, piece in enumerate(pieces) if piece.endswith("#")}
        self.emoji = [number for number, piece in enumerate(pieces) if _EMOJI_PIECE.match(piece)]
        self.opens_mark = {
            n for n, piece in enumerate(pieces) if piece.endswith(_PUNCTUATION_BYTES)
        }
        self.is_rare_sign, is_letter = np.zeros((2, count), dtype=bool)
        for number, piece in enumerate(pieces):
            is_usual = _PUNCTUATION_BYTES in piece or _ASCII_PIECE.fullmatch(piece)
            self.is_rare_sign[number] = not is_usual
            is_letter[number] = bool(_LONE_LETTER.fullmatch(piece))
        is_common = np.array(self.opens) & (np.arange(count) < COMMON) & ~is_letter
        self.follows_hash = np.array(self.in_word) & ~np.array(self.opens)
        self.is_free = is_common | ~np.array(self.in_word)

    def words(self, text: Ids) -> Iterator[Ids]:
        word: list[int] = []
        for token in text:
            if word and (self.opens[token] or not self.in_word[token]):
                yield tuple(word)
                word = []
            word += [token] * self.in_word[token]


class Lexicon:
    """Follows one rewrite as it is written. `spellings` are its source, then other forms of it."""

    def __init__(self, pieces: Pieces, spellings: Sequence[Ids], history: History) -> None:
        uses = Counter(word for post in history for word in set(pieces.words(post)))
        self._words = {word for text in spellings for word in pieces.words(text)}
        self._own = {word[0] for word in self._words}
        self._words.update(word for word, count in uses.items() if count > 1)
        self._next: dict[Ids, list[int]] = defaultdict(list)
        for word in self._words:
            for done, token in enumerate(word):
                self._next[word[:done]].append(token)
        self._after_hash = [b for a, b in pairwise(spellings[0]) if a in pieces.hashes]
        # Emoji and accented letters must come from the post or the history.
        self._is_foreign = pieces.is_rare_sign.copy()
        self._is_foreign[[token for text in (*spellings, *history) for token in text]] = False
        self._pieces, self._is_hashtag, self._is_in_mark = pieces, False, False
        self._word: Ids = ()

    def menu(self) -> NDArray[np.bool_]:
        """Every subword that could be allowed at some point, and those that training compares."""
        menu = self._pieces.is_free.copy()
        menu[:COMMON] = True
        menu[[*self._after_hash, *(token for word in self._words for token in word)]] = True
        return menu

    def allowed(self) -> NDArray[np.bool_]:
        """Whether each subword may come next. A hash sign needs a word, or several joined."""
        word, pieces = self._word, self._pieces
        is_whole = not word or word in self._words or (len(word) == 1 and pieces.is_free[word[0]])
        allowed = pieces.is_free & is_whole
        if is_whole:
            may_join = self._is_hashtag or not word
            allowed[[token for token in self._next[()] if may_join or pieces.opens[token]]] = True
        allowed[self._next[word]] = True
        if self._is_hashtag and not word:
            allowed &= pieces.follows_hash
            allowed[self._after_hash] = True
        return allowed if self._is_in_mark else allowed & ~self._is_foreign

    def replaces(self, drafted: int, token: int) -> bool:
        """Whether `token` opens a word that the post lacks, where a capitalised one is due."""
        pieces = self._pieces
        return pieces.is_capital[drafted] and pieces.opens[token] and token not in self._own

    def write(self, token: int) -> None:
        pieces = self._pieces
        self._is_in_mark = token in pieces.opens_mark
        if pieces.opens[token] or not pieces.in_word[token]:
            self._is_hashtag = token in pieces.hashes
        begun = self._word if token in self._next[self._word] else ()
        self._word = (*begun, token) if pieces.in_word[token] else ()
