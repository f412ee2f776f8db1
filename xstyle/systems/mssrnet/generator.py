"""MSSRNet's style generator, content encoder and decoder (Sec. 3.1)."""

from collections.abc import Sequence

from torch import Tensor, nn

from xstyle.layers.attention import Sequences
from xstyle.layers.decoder import Memory
from xstyle.layers.pooling import PooledTransformer
from xstyle.layers.transformer import Encoder, Shape
from xstyle.settings import Settings
from xstyle.systems.generator import Item
from xstyle.systems.profile import Profile
from xstyle.systems.transformer_generator import TransformerGenerator


class StyleGenerator(nn.Module):
    """A style vector for each token (Eq. 1).

        h_s, h_1, ..., h_n = Enc([Emb_s(s_y); Emb(X)]),    S_y = h_1, ..., h_n

    Unless `sequential`, every token gets the style's one vector: the paper's first ablation.
    """

    def __init__(self, styles: int, shape: Shape, *, sequential: bool) -> None:
        super().__init__()
        self.style_tokens = nn.Embedding(styles, shape.width)
        self.encoder = Encoder(shape) if sequential else None

    def forward(self, source: Sequences, styles: Tensor) -> Sequences:
        token = self.style_tokens(styles)[:, None]  # (B, 1, D)
        if self.encoder is None:
            return Sequences(token.expand_as(source.vectors), source.is_real)
        return Sequences(self.encoder(source, token).vectors[:, 1:], source.is_real)  # (B, T, D)


class Fusion(nn.Module):
    """Join each token's content and style (Eq. 3): H = W_c C + W_s S_y."""

    def __init__(self, width: int) -> None:
        super().__init__()
        self.content = nn.Linear(width, width, bias=False)
        self.style = nn.Linear(width, width, bias=False)

    def forward(self, content: Sequences, style: Sequences) -> Sequences:
        return Sequences(self.content(content.vectors) + self.style(style.vectors), content.is_real)


class MSSRNetGenerator(TransformerGenerator):
    """The decoder (Eq. 4) reads the fused sequence, and never the style's label itself.

    The teacher takes no part in rewriting. It is saved here so that its vectors can be studied.
    """

    def __init__(self, profile: Profile, settings: Settings) -> None:
        super().__init__(profile, settings)
        own = settings.mssrnet
        shape = self.shape(own.style_layers)
        self.style_generator = StyleGenerator(len(profile.styles), shape, sequential=own.sequential)
        self.content_encoder = Encoder(self.shape())
        self.fusion = Fusion(settings.model.width)
        self.teacher = PooledTransformer(len(profile.vocabulary), len(profile.styles), shape)

    def encode(self, source: Sequences, items: Sequence[Item], context: None) -> Memory:
        style = self.style_generator(source, self.styles(items))  # Eq. 1
        content = self.content_encoder(source)  # Eq. 2
        return Memory(self.fusion(content, style))  # Eq. 3
