"""What every generator can do."""

from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import NamedTuple

import torch
from torch import Tensor, nn

from xstyle.corpus.vocabulary import END, PAD
from xstyle.layers.padding import padded
from xstyle.layers.scripts import Script
from xstyle.layers.transformer import Shape
from xstyle.settings import Settings
from xstyle.systems.profile import Profile

Tokens = tuple[str, ...]
USUAL_STRENGTH = 0.5


class Item(NamedTuple):
    """A tokenised request."""

    source: Tokens
    style: int  # the style to write in
    history: tuple[Tokens, ...] = ()
    has_link: bool = False  # links are no tokens, but a post may point to one


class Draft(NamedTuple):
    """A tokenised answer."""

    script: Script
    log_probability: float


class Posts(NamedTuple):
    """Real posts or rewrites, for a classifier or a critic to read."""

    tokens: Tensor  # ids (B, S), or distributions (B, S, V)
    is_real: Tensor  # (B, S)

    @classmethod
    def of(cls, ids: Tensor) -> "Posts":
        return cls(ids, ids != PAD)

    def padded_to(self, length: int) -> "Posts":
        more, pad = (0, length - self.is_real.shape[1]), nn.functional.pad
        return Posts(
            pad(self.tokens, (0, 0) * (self.tokens.dim() - 2) + more), pad(self.is_real, more)
        )


class Generator(nn.Module, ABC):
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

    @abstractmethod
    def generate(self, items: Sequence[Item]) -> list[Draft]:
        """Rewrite each item."""

    @abstractmethod
    def log_likelihood(self, items: Sequence[Item], outputs: Sequence[Tokens]) -> Tensor:
        """log p(output | item), summed over tokens and the end mark: (B,)."""

    def ids(self, posts: Sequence[Tokens]) -> Tensor:
        """Posts as padded ids, each closed by the end mark: (B, T)."""
        encode = self.profile.vocabulary.encode
        return padded([[*encode(post), END] for post in posts], self.device)

    def posts(self, posts: Sequence[Tokens]) -> Posts:
        return Posts.of(self.ids(posts))

    def shape(self, layers: int | None = None) -> Shape:
        model = self.settings.model
        return Shape(
            model.width, layers or model.layers, model.heads, model.feed_forward, model.dropout
        )
