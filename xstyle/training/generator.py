"""What every generator can do.

What the papers' generators share: an embedding, a decoder, and batching by length.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import NamedTuple

import torch
from torch import Tensor, nn

from xstyle.corpus.examples import END, PAD, Answer, Example, Request
from xstyle.layers.decoding import Memory, TextDecoder
from xstyle.layers.tensors import Texts, in_groups, in_row_order, padded, rows_of, similar_lengths
from xstyle.layers.transformer import Decoder, DecoderLayer, Embedding, LayerKind, Sequences, Shape
from xstyle.settings import Settings
from xstyle.training.profile import LONGER, Profile

Tokens = tuple[str, ...]
USUAL_STRENGTH = 0.5


class Item(NamedTuple):
    """A tokenised request."""

    source: Tokens
    style: int  # the style to write in
    history: tuple[Tokens, ...] = ()
    has_link: bool = False  # links are no tokens, but a post may point to one


class Script(NamedTuple):
    """An output's words. For each, the source position that it copies, or a negative number."""

    words: tuple[str, ...]
    moves: tuple[int, ...]


class Draft(NamedTuple):
    """A tokenised answer."""

    script: Script
    log_probability: float


def clipped(post: Tokens, limit: int) -> Tokens:
    """At most `limit` tokens of a post: its opening and its ending."""
    return post if len(post) <= limit else post[: limit // 2] + post[limit // 2 - limit :]


class Rewriter(nn.Module, ABC):
    """The part of a method that is saved, and that rewrites posts."""

    def __init__(self, profile: Profile, settings: Settings) -> None:
        super().__init__()
        self.profile, self.settings = profile, settings
        self.strength = USUAL_STRENGTH  # from 0, to keep the post, to 1

    @property
    def has_strength(self) -> bool:
        """Whether `dialled` changes its rewrites."""
        return False

    @contextmanager
    def dialled(self, strength: float | None) -> Iterator[None]:
        """Rewrite more boldly, or less, inside this block."""
        self.strength = USUAL_STRENGTH if strength is None else strength
        try:
            yield
        finally:
            self.strength = USUAL_STRENGTH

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
        """Rewrite each item."""

    def candidates(self, items: Sequence[Item], width: int) -> list[list[Draft]]:
        """At most `width` rewrites of each item, best first. Empty without a beam search."""
        return [[] for _ in items]

    @abstractmethod
    def log_likelihood(self, items: Sequence[Item], outputs: Sequence[Tokens]) -> Tensor:
        """log p(output | item), summed over tokens and the end mark: (B,)."""

    def copies(self, items: Sequence[Item]) -> list[Draft]:
        """Each item's source, unchanged."""
        scores = self.log_likelihood(items, [item.source for item in items]).tolist()
        scripts = [Script(item.source, tuple(range(len(item.source)))) for item in items]
        return list(map(Draft, scripts, scores))

    def ids(self, posts: Sequence[Tokens]) -> Tensor:
        """Posts as padded ids, each closed by the end mark: (B, T)."""
        encode = self.profile.vocabulary.encode
        return padded([[*encode(post), END] for post in posts], self.device)

    def ids_of(self, posts: Sequence[Example]) -> Tensor:
        return self.ids([post.tokens for post in posts])

    def texts(self, posts: Sequence[Tokens]) -> Texts:
        return Texts.of(self.ids(posts))

    def styles(self, items: Sequence[Item]) -> Tensor:
        """The styles to write in: (B,)."""
        return torch.tensor([item.style for item in items], device=self.device)

    def shape(self, layers: int | None = None) -> Shape:
        model = self.settings.model
        return Shape(
            model.width, layers or model.layers, model.heads, model.feed_forward, model.dropout
        )


# Padded tokens that cost as much as starting another group.
_SCORING_WASTE, _HISTORY_WASTE, _DECODING_WASTE = 300, 1000, 2000
_DIAL_RANGE = 8.0  # in log odds of copying


class Condition(NamedTuple):
    """What a batch of rewrites is asked to be."""

    styles: Tensor  # (B,)
    history: Sequences | None = None  # (B, M, D): a vector for each earlier post


class TransformerGenerator(Generator):
    """A method's own encoder, before a Transformer decoder. A subclass provides `encode`."""

    def __init__(
        self, profile: Profile, settings: Settings, layer: LayerKind = DecoderLayer
    ) -> None:
        super().__init__(profile, settings)
        aids = settings.aids
        self.decoder = TextDecoder(
            Embedding(len(profile.vocabulary), settings.model.width),
            Decoder(self.shape(settings.model.decoder_layers), layer),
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
        """All that the decoder may attend to."""

    def soft_rewrite(self, source: Texts, condition: Condition) -> Texts:
        """A rewrite as a distribution for each word, through which gradients pass."""
        return self.decoder.soft(self.encode(source, condition), source)

    def log_likelihood(self, items: Sequence[Item], outputs: Sequence[Tokens]) -> Tensor:
        pairs = zip(items, outputs, strict=True)
        lengths = [max(len(item.source), len(output)) for item, output in pairs]
        groups, scores = [], []
        for rows, source, memory in self._encoded(items, lengths, _SCORING_WASTE):
            target = self.ids([outputs[row] for row in rows])
            groups.append(rows)
            scores.append(self.decoder.log_likelihood(memory, Texts.of(source), target))
        return in_row_order(groups, scores)

    def generate(self, items: Sequence[Item]) -> list[Draft]:
        return [drafts[0] for drafts in self.candidates(items, self.settings.model.beam)]

    @torch.no_grad()
    def candidates(self, items: Sequence[Item], width: int) -> list[list[Draft]]:
        if self.strength == 0:
            return [[draft] for draft in self.copies(items)]
        drafts: list[list[Draft]] = [[] for _ in items]
        lengths = [len(item.source) for item in items]
        bonus = _DIAL_RANGE * (USUAL_STRENGTH - self.strength)
        for rows, source, memory in self._encoded(items, lengths, _DECODING_WASTE):
            found = self.decoder.search(memory, source, width, bonus)
            words, places, scores = (part.tolist() for part in found)
            for number, score in enumerate(scores):
                row = rows[number * len(rows) // len(scores)]
                if score > -torch.inf:
                    script = self._script(items[row].source, words[number], places[number])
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
        posts = [clipped(post, self.settings.history.tokens) for post in numbers]

        def encode(group: list[int]) -> Tensor:
            ids = self.ids([posts[row] for row in group])
            return encoder(Sequences(self.embedding(ids), ids != PAD))

        found = (
            [in_groups(encode, list(map(len, posts)), _HISTORY_WASTE, most=512)] if posts else []
        )
        table = padded(rows, self.device)
        is_real = table != 0
        is_real[:, 0] = True
        return Sequences(nn.functional.embedding(table, torch.cat([empty, *found])), is_real)

    def _encoded(
        self, items: Sequence[Item], lengths: Sequence[int], waste: int
    ) -> Iterator[tuple[list[int], Tensor, Memory]]:
        """Groups of similar length: their rows, their sources' ids, and the encoder's output."""
        condition = self.condition(items)
        for rows in similar_lengths(lengths, waste):
            source = self.ids([items[row].source for row in rows])
            own = rows_of(condition, torch.tensor(rows, device=self.device))
            yield rows, source, self.encode(Texts.of(source), own)

    def _script(self, source: Tokens, words: list[int], places: list[int]) -> Script:
        """An output as words, where copies keep the source's unknown ones."""
        length, forms = words.index(END), self.profile.vocabulary.forms
        steps = zip(words[:length], places, strict=False)
        written = tuple(forms[word] if place < 0 else source[place] for word, place in steps)
        return Script(written, tuple(places[:length]))
