"""The two Wasserstein critics' game (Eq. 13), with the gradient penalty that it leaves out."""

from collections.abc import Callable
from typing import NamedTuple

import torch
from torch import Tensor, nn

from xstyle.layers.attention import Sequences
from xstyle.layers.pooling import PooledTransformer, StyleCritic
from xstyle.layers.transformer import Shape
from xstyle.systems.generator import Posts


class Game(NamedTuple):
    """The critic wants a wide gap and a small penalty."""

    gap: Tensor  # mean D(real) - mean D(fake)
    penalty: Tensor


def for_styles(scores: Tensor, styles: Tensor) -> Tensor:
    """A critic has one output for each style, (B, K). The label picks one: (B,)."""
    return scores.gather(1, styles[:, None])[:, 0]


def play(
    critic: Callable[[Sequences], Tensor], real: Sequences, fake: Sequences, styles: Tensor
) -> Game:
    """Eq. 13, and (|grad D| - 1)^2 for each token, at a random point between real and fake."""
    share = torch.rand_like(real.vectors[:, :1, :1])
    between = torch.lerp(real.vectors, fake.vectors, share).detach().requires_grad_()
    is_real = real.is_real | fake.is_real
    score = for_styles(critic(Sequences(between, is_real)), styles)
    (slopes,) = torch.autograd.grad(score.sum(), between, create_graph=True)
    penalty = (slopes[is_real].norm(dim=1) - 1).square().mean()
    gap = for_styles(critic(real), styles).mean() - for_styles(critic(fake), styles).mean()
    return Game(gap, penalty)


class Critics(nn.Module):
    """One critic reads style vectors (Eqs. 9 and 10), and the other reads text (Eq. 11)."""

    def __init__(self, words: int, styles: int, shape: Shape) -> None:
        super().__init__()
        self.style = StyleCritic(shape.width, styles)
        self.text = PooledTransformer(words, styles, shape)

    def style_game(self, taught: Sequences, made: Sequences, styles: Tensor) -> Game:
        """The teacher's vectors are real, and the style generator's are fake."""
        return play(self.style, taught, made, styles)

    def text_game(self, real: Posts, fake: Posts, styles: Tensor) -> Game:
        """Posts are real, and rewrites are fake. Slopes are taken over their embeddings (Eq. 5)."""
        critic, length = self.text, max(real.is_real.shape[1], fake.is_real.shape[1])
        posts, rewrites = (critic.embed(*each.padded_to(length)) for each in (real, fake))
        return play(lambda post: critic.head(critic.encoder(post)), posts, rewrites, styles)
