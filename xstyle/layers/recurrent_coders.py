"""An encoder that squeezes a post into one vector, and a decoder that unfolds it. No attention."""

from collections.abc import Callable
from typing import NamedTuple

import torch
from torch import Tensor, nn

from xstyle.layers.recurrent import GRU, Packing

_INPUT_GAIN, _OUTPUT_GAIN = 2.0, 4.0
_OPEN = 3.0  # a gate's bias, for a gate that starts 95% open


class WordTable(nn.Module):
    """Word vectors, shared by every input and by the softmax."""

    shares: Tensor

    def __init__(self, count: int, width: int) -> None:
        super().__init__()
        self.vectors = nn.Parameter(torch.randn(count, width) / width**0.5)
        self.bias = nn.Parameter(torch.zeros(count))
        self.register_buffer("shares", torch.full((count,), 1 / count))  # of the training text

    def forward(self, ids: Tensor) -> Tensor:
        return _INPUT_GAIN * nn.functional.embedding(ids, self.vectors, sparse=True)

    def scorer(self, words: Tensor | None = None) -> Callable[[Tensor], Tensor]:
        """A function from outputs (N, E) to the logits of every word, or of `words` alone."""
        embed = nn.functional.embedding
        vectors = self.vectors if words is None else embed(words, self.vectors, sparse=True)
        bias = self.bias if words is None else self.bias[words]
        return lambda outputs: nn.functional.linear(_OUTPUT_GAIN * outputs, vectors, bias)

    def log_probability(
        self, outputs: Tensor, targets: Tensor, *, sampled: bool, rivals: Tensor | None = None
    ) -> Tensor:
        """log p of each target (N,).

        A sampled softmax (Jean et al. 2015) runs over the batch's own words, and any `rivals`.
        Dividing each by its chance of being in a batch makes it stand for the absent rare words.
        """
        if sampled:
            every = targets if rivals is None else torch.cat([targets, rivals])
            words, places = every.unique(return_inverse=True)
            targets = places[: len(targets)]
            presence = -torch.expm1(-len(targets) * self.shares[words])
            logits = self.scorer(words)(outputs) - presence.log()
        else:
            logits = self.scorer()(outputs)
        return -nn.functional.cross_entropy(logits, targets, reduction="none")


class Encoder(nn.Module):
    """A GRU's last state."""

    def __init__(self, embedding: int, width: int, dropout: float = 0.0) -> None:
        super().__init__()
        self.gru, self.width = GRU(embedding, width), width
        self.dropout = nn.Dropout(dropout)

    def forward(self, words: WordTable, ids: Tensor, first: Tensor | None = None) -> Tensor:
        """Encode padded ids (B, T) as (B, H)."""
        packing = Packing.of(ids != 0)
        drive = self.gru.drive(self.dropout(words(packing.pack(ids))))
        first = drive.new_zeros(len(ids), self.width) if first is None else first
        return self.gru(drive, first, packing)[packing.last]


class Cue(NamedTuple):
    """All that a decoder knows of its input: a first state, and a drive for every step."""

    state: Tensor  # (B, H)
    drive: Tensor | None  # (B, 3H)


class Decoder(nn.Module):
    """A GRU language model, conditioned on a code c.

    With `context`, it starts from tanh(W c) and reads c at every step. Without, c is its first
    state. With two `pieces`, its output layer is a maxout.
    """

    def __init__(self, embedding: int, width: int, context: int = 0, pieces: int = 1) -> None:
        super().__init__()
        self.gru, self.pieces = GRU(embedding, width), pieces
        self.opening = nn.Linear(context, width) if context else None
        self.context = nn.Linear(context, 3 * width, bias=False) if context else None
        self.readout = nn.Linear(width, pieces * embedding)

    def cue(self, code: Tensor) -> Cue:
        if self.opening is None or self.context is None:
            return Cue(code, None)
        return Cue(self.opening(code).tanh(), self.context(code))

    def forward(self, inputs: Tensor, cue: Cue, packing: Packing) -> Tensor:
        """The states (N, H) under teacher forcing, for packed word vectors (N, E)."""
        return self.gru(self.drive(inputs, cue, packing.rows), cue.state, packing)

    def drive(self, inputs: Tensor, cue: Cue, rows: Tensor) -> Tensor:
        drive = self.gru.drive(inputs)
        return drive if cue.drive is None else drive + cue.drive.index_select(0, rows)

    def output(self, states: Tensor) -> Tensor:
        """What is compared with the word vectors: (N, E)."""
        outputs = self.readout(states)
        return outputs if self.pieces == 1 else torch.maximum(*outputs.chunk(2, dim=-1))


@torch.no_grad()
def start_as_stack(encoder: Encoder, decoders: list[Decoder], reserved: int = 0) -> None:
    """Our addition: first weights under which the networks already copy, roughly.

    With a rotation U and open gates, the encoder pushes each word, h <- U h + A x, and the
    decoder pops it, h <- U'(h - A x), which leaves the next word on top for A' to read.
    The state's first `reserved` units take no part in it. All weights then train freely.
    """
    width, embedding = encoder.width, encoder.gru.drive.in_features
    turn, slot = torch.zeros(width, width), torch.zeros(width, embedding)
    nn.init.orthogonal_(turn[reserved:, reserved:])
    nn.init.orthogonal_(slot[reserved:])

    def wire(gru: GRU, recur: Tensor, drive: Tensor) -> None:
        for layer, block in ((gru.recur, recur), (gru.drive, drive)):
            layer.weight.mul_(0.2)[2 * width :] += block
        reset, update, new = gru.drive.bias.view(3, width)[:, reserved:]
        reset.fill_(_OPEN), update.fill_(-_OPEN), new.zero_()
        gru.drive.bias[width : width + reserved : 2] = _OPEN  # half of them hold their value

    wire(encoder.gru, 1.05 * turn, 0.8 * slot)
    for decoder in decoders:
        wire(decoder.gru, 1.15 * turn.T, -0.8 * turn.T @ slot)
        decoder.readout.weight.mul_(0.2).add_(slot.T.repeat(decoder.pieces, 1))
        if decoder.opening is not None and decoder.context is not None:
            decoder.opening.weight.mul_(0.2)[:, :width] += torch.eye(width)
            decoder.context.weight.mul_(0.2)
