"""The small networks that the baselines are built from."""

from collections.abc import Callable
from itertools import accumulate, pairwise
from typing import Any, NamedTuple

import torch
from torch import Tensor, nn


class Packing(NamedTuple):
    """The N real places of a padded batch, step by step, longest sequence first."""

    rows: Tensor  # (N,)
    steps: Tensor  # (N,)
    sizes: list[int]  # how many sequences reach each step
    last: Tensor  # (B,): where among the N each row ends

    @classmethod
    def of(cls, mask: Tensor) -> "Packing":
        """Every row of `mask` (B, T) needs a real place."""
        lengths = mask.sum(dim=1)
        order = lengths.argsort(descending=True, stable=True)
        steps, ranks = mask[order].T.nonzero(as_tuple=True)
        sizes = steps.bincount()
        last = (sizes.cumsum(dim=0) - sizes)[lengths - 1] + order.argsort()
        return cls(order[ranks], steps, sizes.tolist(), last)

    def pack(self, table: Tensor) -> Tensor:
        """(B, T, ...) to (N, ...)."""
        return table[self.rows, self.steps]

    def unpack(self, values: Tensor) -> Tensor:
        """(N, ...) to (B, T, ...), with zeros for padding."""
        table = values.new_zeros(len(self.last), len(self.sizes), *values.shape[1:])
        return table.index_put((self.rows, self.steps), values)


class GRU(nn.Module):
    """The gated recurrent unit (Cho et al. 2014).

        r = sigmoid(W_r x + U_r h),  z = sigmoid(W_z x + U_z h)
        n = tanh(W_n x + r * U_n h),  h' = z * h + (1 - z) * n

    It takes `drive` = W x ready made, so that a constant context is multiplied only once.
    """

    def __init__(self, inputs: int, width: int) -> None:
        super().__init__()
        self.drive = nn.Linear(inputs, 3 * width)
        self.recur = nn.Linear(width, 3 * width, bias=False)

    def step(self, drive: Tensor, state: Tensor) -> Tensor:
        """One step: (B, 3H) and (B, H) give (B, H)."""
        return _cell(drive, self.recur(state), state)[0]

    def forward(self, drive: Tensor, first: Tensor, packing: Packing) -> Tensor:
        """Every state (N, H), from packed drives (N, 3H) and the first states (B, H)."""
        first = first[packing.rows[: len(first)]]
        return _Unroll.apply(drive, first, self.recur.weight, packing.sizes)


def _cell(drive: Tensor, echo: Tensor, state: Tensor) -> tuple[Tensor, Tensor, Tensor]:
    """The next state, the gates [r, z] and the candidate n. `echo` is U h."""
    widths = [2 * state.shape[1], state.shape[1]]
    (drive_gates, drive_new), (echo_gates, echo_new) = drive.split(widths, 1), echo.split(widths, 1)
    gates = (drive_gates + echo_gates).sigmoid_()
    reset, update = gates.chunk(2, dim=1)
    new = torch.addcmul(drive_new, reset, echo_new).tanh_()
    return torch.lerp(new, state, update), gates, new


class _Unroll(torch.autograd.Function):
    """Back-propagation through time. Autograd would form U's gradient anew at every step."""

    @staticmethod
    def forward(ctx: Any, drive: Tensor, state: Tensor, weight: Tensor, sizes: list[int]) -> Tensor:
        trail, transposed = [], weight.T.contiguous()
        for part in drive.split(sizes):
            before = state[: len(part)]
            echo = before @ transposed
            state, gates, new = _cell(part, echo, before)
            trail.append((state, before, echo[:, -state.shape[1] :], gates, new))
        states, *rest = (torch.cat(column) for column in zip(*trail, strict=True))
        ctx.save_for_backward(weight, *rest)
        ctx.sizes = sizes
        return states

    @staticmethod
    def backward(ctx: Any, *gradients: Tensor) -> tuple[Tensor, Tensor, Tensor, None]:
        weight, before, echo_new, gates, new = ctx.saved_tensors
        reset, update = gates.chunk(2, dim=1)
        # How the next state moves with what enters n, r and z.
        by_new = (1 - update) * (1 - new * new)
        by_reset = by_new * echo_new * reset * (1 - reset)
        by_update = (before - new) * update * (1 - update)
        to_echo = torch.stack([by_reset, by_update, by_new * reset], dim=1)  # (N, 3, H)
        to_state, carried = gradients[0].clone(), before[:0]
        for start, end in reversed(list(pairwise([0, *accumulate(ctx.sizes)]))):
            here = to_state[start:end]
            here[: len(carried)] += carried
            echo = to_echo[start:end].mul_(here[:, None]).flatten(1)
            carried = torch.addmm(here * update[start:end], echo, weight)
        to_weight = to_echo.flatten(1).T @ before
        to_echo[:, 2] = by_new * to_state  # the drive differs from the echo only in its last third
        return to_echo.flatten(1), carried, to_weight, None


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


@torch.no_grad()
def beam_search(
    decoder: Decoder,
    words: WordTable,
    cue: Cue,
    *,
    quotas: Tensor,
    limits: Tensor,
    beam: int,
    marks: tuple[int, int],
) -> tuple[Tensor, Tensor]:
    """Outputs (B, beam, T), each closed by the end mark, and their log p (B, beam), best first.

    Row b gets from 1 to `limits[b]` words, and word w at most `quotas[b, w]` times. `marks` are
    the start and end ids. A beam of 1 is greedy. A place with no output has log p = -inf.
    """
    (start, end), count = marks, len(limits)
    scores = cue.state.new_full((count, beam), -torch.inf)
    scores[:, 0] = 0
    states = cue.state[:, None].repeat(1, beam, 1)  # (B, beam, H)
    written = limits.new_full((count, beam, 1), start)
    every = torch.arange(count).to(limits)[:, None]
    choices = min(beam, quotas.shape[1])
    for step in range(int(limits.max()) + 1):
        is_open = (written[..., -1] != end) & scores.isfinite()
        if not is_open.any():
            break
        rows = is_open.nonzero()[:, 0]
        drive = decoder.drive(words(written[..., -1][is_open]), cue, rows)
        states[is_open] = latest = decoder.gru.step(drive, states[is_open])
        following = words.scorer()(decoder.output(latest)).log_softmax(dim=-1)  # (open, V)
        ending = following[:, end].clone()
        so_far = written[is_open]
        left = quotas[rows].scatter_add_(1, so_far, quotas.new_full(so_far.shape, -1))
        following.masked_fill_(left <= 0, -torch.inf)
        following[limits[rows] <= step] = -torch.inf
        following[:, end] = ending if step else -torch.inf
        # A finished output has one continuation: another end mark, at no cost.
        gains = scores.new_full((count, beam, choices), -torch.inf)
        gains[..., 0] = 0
        ids = written.new_full(gains.shape, end)
        gains[is_open], ids[is_open] = following.topk(choices)
        scores, best = (scores[..., None] + gains).flatten(1).topk(beam)
        parents, chosen = best // choices, ids.flatten(1).gather(1, best)
        states = states[every, parents]
        written = torch.cat([written[every, parents], chosen[..., None]], dim=-1)
    return written[..., 1:], scores


_WIDEST = 5


class TextCNN(nn.Module):
    """Convolutions of widths 1 to 5 over vectors (B, T, D), max-pooled into one logit: (B,)."""

    def __init__(self, width: int, filters: int) -> None:
        super().__init__()
        # Every tap of every width in one product, which is quicker on a CPU than five Conv1d.
        self.taps = nn.Linear(width, filters * sum(range(_WIDEST + 1)))
        self.verdict = nn.Linear(filters * _WIDEST, 1)
        self.filters = filters

    def forward(self, states: Tensor, mask: Tensor) -> Tensor:
        length = states.shape[1]
        taps = nn.functional.pad(self.taps(states) * mask[..., None], (0, 0, 0, _WIDEST - 1))
        columns = iter(taps.split(self.filters, dim=-1))
        maps = [
            torch.stack([next(columns)[:, tap : tap + length] for tap in range(size)]).sum(dim=0)
            for size in range(1, _WIDEST + 1)
        ]
        features = torch.cat(maps, dim=-1).masked_fill(~mask[..., None], -torch.inf)
        return self.verdict(nn.functional.leaky_relu(features.max(dim=1).values))[:, 0]
