"""The baselines' small networks: a GRU encoder and decoder without attention, and a text CNN.

B is the batch, T a text's tokens, N all the tokens of a batch, E the width of a word vector and H
that of a GRU's state.
"""

from collections.abc import Callable
from typing import Any, NamedTuple

import torch
from torch import Tensor, nn
from torch.nn.utils.rnn import PackedSequence, pack_padded_sequence, pad_packed_sequence

from xstyle.corpus.examples import END, PAD, START

_INPUT_GAIN, _OUTPUT_GAIN = 2.0, 4.0
_OPEN = 3.0  # a gate's bias, for a gate that starts 95% open
_WIDEST_FILTER = 5
# What a saved model calls the weights of a GRU.
_STORED_AS = {
    "gru.weight_ih_l0": "gru.drive.weight",
    "gru.bias_ih_l0": "gru.drive.bias",
    "gru.weight_hh_l0": "gru.recur.weight",
}
_UNUSED_BIAS, _CONTEXT = "gru.bias_hh_l0", "context.weight"


class TiedEmbedding(nn.Module):
    """Word vectors, shared by every input and by the output softmax."""

    shares: Tensor  # (V,): each word's share of the training text

    def __init__(self, count: int, width: int) -> None:
        super().__init__()
        self.vectors = nn.Parameter(torch.randn(count, width) / width**0.5)
        self.bias = nn.Parameter(torch.zeros(count))
        self.register_buffer("shares", torch.full((count,), 1 / count))

    def forward(self, ids: Tensor) -> Tensor:
        return _INPUT_GAIN * nn.functional.embedding(ids, self.vectors, sparse=True)

    def output_layer(self, words: Tensor | None = None) -> Callable[[Tensor], Tensor]:
        """A function from outputs (N, E) to the logits of every word, or of `words` alone."""
        embed = nn.functional.embedding
        vectors = self.vectors if words is None else embed(words, self.vectors, sparse=True)
        bias = self.bias if words is None else self.bias[words]
        return lambda outputs: nn.functional.linear(_OUTPUT_GAIN * outputs, vectors, bias)

    def log_probability(
        self, outputs: Tensor, targets: Tensor, *, sampled: bool, negatives: Tensor | None = None
    ) -> Tensor:
        """log p of each target (N,).

        A sampled softmax (Jean et al. 2015) runs over the batch's own words, and any `negatives`.
        Each is divided by its probability of being in a batch, to stand for the absent words.
        """
        if sampled:
            every = targets if negatives is None else torch.cat([targets, negatives])
            words, indices = every.unique(return_inverse=True)
            targets = indices[: len(targets)]
            presence = -torch.expm1(-len(targets) * self.shares[words])
            logits = self.output_layer(words)(outputs) - presence.log()
        else:
            logits = self.output_layer()(outputs)
        return -nn.functional.cross_entropy(logits, targets, reduction="none")


class _GRUModule(nn.Module):
    """Holds a one-layer `nn.GRU`, whose input is a word vector and perhaps a context vector.

    The GRU has one bias, as in Cho et al. (2014). Its weights are initialised, and saved, as
    those of separate linear layers for the word, the state and the context.
    """

    def __init__(self, embedding: int, width: int, context: int = 0) -> None:
        super().__init__()
        self.embedding, self.width = embedding, width
        with torch.random.fork_rng(devices=[]):  # these initial weights are replaced
            self.gru = nn.GRU(embedding + context, width, batch_first=True)
        word, state = nn.Linear(embedding, 3 * width), nn.Linear(width, 3 * width, bias=False)
        with torch.no_grad():
            input_weight, state_weight, bias, unused_bias = self.gru.parameters()
            input_weight[:, :embedding] = word.weight
            state_weight.copy_(state.weight)
            bias.copy_(word.bias)
            unused_bias.zero_().requires_grad_(False)
        self.register_state_dict_post_hook(_GRUModule._to_stored_names)
        self.register_load_state_dict_pre_hook(_GRUModule._from_stored_names)

    def _to_stored_names(self, state: dict[str, Tensor], prefix: str, *_: Any) -> None:
        del state[prefix + _UNUSED_BIAS]
        if self.gru.input_size > self.embedding:
            weight = state[f"{prefix}gru.weight_ih_l0"]
            state[f"{prefix}gru.weight_ih_l0"] = weight[:, : self.embedding].contiguous()
            state[prefix + _CONTEXT] = weight[:, self.embedding :].contiguous()
        for name, stored in _STORED_AS.items():
            state[prefix + stored] = state.pop(prefix + name)

    def _from_stored_names(self, state: dict[str, Tensor], prefix: str, *_: Any) -> None:
        for name, stored in _STORED_AS.items():
            state[prefix + name] = state.pop(prefix + stored)
        if self.gru.input_size > self.embedding:
            parts = state[f"{prefix}gru.weight_ih_l0"], state.pop(prefix + _CONTEXT)
            state[f"{prefix}gru.weight_ih_l0"] = torch.cat(parts, dim=1)
        state[prefix + _UNUSED_BIAS] = torch.zeros(3 * self.width)


class GRUEncoder(_GRUModule):
    """Encodes a post as one vector: a GRU's last state."""

    def __init__(self, embedding: int, width: int, dropout: float = 0.0) -> None:
        super().__init__(embedding, width)
        self.dropout = nn.Dropout(dropout)

    def forward(self, words: TiedEmbedding, ids: Tensor, initial: Tensor | None = None) -> Tensor:
        """Encode padded ids (B, T) as (B, H), from the `initial` state (B, H) or from zeros."""
        packed = pack(ids, ids != PAD)
        vectors = packed._replace(data=self.dropout(words(packed.data)))
        _, last = self.gru(vectors, None if initial is None else initial[None])
        return last[0]


class DecoderState(NamedTuple):
    """All that a decoder knows of the source, and of what it has written."""

    hidden: Tensor  # (B, H)
    context: Tensor  # (B, C): read at every step. C may be 0


class GRUDecoder(_GRUModule):
    """A GRU language model, conditioned on a code c.

    With a `context` width, it starts from tanh(W c) and reads c at every step. Without, c is its
    initial state. With two `pieces`, its output layer is a maxout.
    """

    def __init__(self, embedding: int, width: int, context: int = 0, pieces: int = 1) -> None:
        super().__init__(embedding, width, context)
        self.opening = nn.Linear(context, width) if context else None  # W
        if context:
            weight = nn.Linear(context, 3 * width, bias=False).weight
            self.gru.get_parameter("weight_ih_l0").data[:, embedding:] = weight.data
        self.readout, self.pieces = nn.Linear(width, pieces * embedding), pieces

    def init_state(self, code: Tensor) -> DecoderState:
        if self.opening is None:
            return DecoderState(code, code[:, :0])
        return DecoderState(self.opening(code).tanh(), code)

    def forward(self, vectors: Tensor, mask: Tensor, state: DecoderState) -> Tensor:
        """Teacher forcing: the hidden states (B, T, H) after each word vector (B, T, E)."""
        context = state.context[:, None].expand(-1, vectors.shape[1], -1)
        inputs = pack(torch.cat([vectors, context], dim=-1), mask)
        hidden, _ = self.gru(inputs, state.hidden[None].contiguous())
        return pad_packed_sequence(hidden, batch_first=True)[0]

    def step(self, vectors: Tensor, state: DecoderState) -> DecoderState:
        """Read one more word vector (B, E)."""
        inputs = torch.cat([vectors, state.context], dim=-1)[:, None]
        _, hidden = self.gru(inputs, state.hidden[None].contiguous())
        return state._replace(hidden=hidden[0])

    def output(self, hidden: Tensor) -> Tensor:
        """What the softmax compares with the word vectors: (N, E)."""
        outputs = self.readout(hidden)
        return outputs if self.pieces == 1 else torch.maximum(*outputs.chunk(2, dim=-1))


def pack(batch: Tensor, mask: Tensor) -> PackedSequence:
    """A padded batch (B, T, ...) in the form in which a recurrent layer skips the padding."""
    # torch's own sort orders ties differently on each processor, and dropout follows that order.
    lengths, order = mask.sum(dim=1).sort(descending=True, stable=True)
    packed = pack_padded_sequence(batch[order], lengths.cpu(), batch_first=True)
    return PackedSequence(packed.data, packed.batch_sizes, order)


@torch.no_grad()
def init_as_stack(encoder: GRUEncoder, decoders: list[GRUDecoder], reserved: int = 0) -> None:
    """Our addition: initial weights under which the networks already copy, roughly.

    With a rotation U and open gates, the encoder pushes each word, h <- U h + A x, and the
    decoder pops it, h <- U'(h - A x), which leaves the next word on top for A' to read.
    The state's first `reserved` units take no part in it. All weights then train freely.
    """
    width, embedding = encoder.width, encoder.embedding
    rotation, slot = torch.zeros(width, width), torch.zeros(width, embedding)  # U and A
    nn.init.orthogonal_(rotation[reserved:, reserved:])
    nn.init.orthogonal_(slot[reserved:])

    def initialise(gru: nn.GRU, of_state: Tensor, of_word: Tensor) -> None:
        input_weight, state_weight, bias, _ = gru.parameters()  # rows: reset, update, new
        state_weight.mul_(0.2)[2 * width :] += of_state
        input_weight.mul_(0.2)[2 * width :, :embedding] += of_word
        reset, update, new = bias.view(3, width)[:, reserved:]
        reset.fill_(_OPEN), update.fill_(-_OPEN), new.zero_()
        bias[width : width + reserved : 2] = _OPEN  # half of the reserved units keep their value

    initialise(encoder.gru, 1.05 * rotation, 0.8 * slot)
    for decoder in decoders:
        initialise(decoder.gru, 1.15 * rotation.T, -0.8 * rotation.T @ slot)
        decoder.readout.weight.mul_(0.2).add_(slot.T.repeat(decoder.pieces, 1))
        if decoder.opening is not None:
            decoder.opening.weight.mul_(0.2)[:, :width] += torch.eye(width)


@torch.no_grad()
def beam_search(
    decoder: GRUDecoder,
    words: TiedEmbedding,
    state: DecoderState,
    *,
    quotas: Tensor,
    limits: Tensor,
    beam: int,
) -> tuple[Tensor, Tensor]:
    """Outputs (B, beam, T), each closed by the end token, and their log p (B, beam), best first.

    Row b gets from 1 to `limits[b]` words, and word w at most `quotas[b, w]` times. A beam of 1 is
    greedy. A place in the beam that has no output has log p = -inf.
    """
    count = len(limits)
    scores = state.hidden.new_full((count, beam), -torch.inf)
    scores[:, 0] = 0
    hidden = state.hidden[:, None].repeat(1, beam, 1)  # (B, beam, H)
    written = limits.new_full((count, beam, 1), START)
    every = torch.arange(count).to(limits)[:, None]
    choices = min(beam, quotas.shape[1])
    for step in range(int(limits.max()) + 1):
        is_open = (written[..., -1] != END) & scores.isfinite()
        if not is_open.any():
            break
        rows, so_far = is_open.nonzero()[:, 0], written[is_open]
        before = DecoderState(hidden[is_open], state.context[rows])
        hidden[is_open] = latest = decoder.step(words(so_far[:, -1]), before).hidden
        following = words.output_layer()(decoder.output(latest)).log_softmax(dim=-1)  # (open, V)
        ending = following[:, END].clone()
        left = quotas[rows].scatter_add_(1, so_far, quotas.new_full(so_far.shape, -1))
        following.masked_fill_(left <= 0, -torch.inf)
        following[limits[rows] <= step] = -torch.inf
        following[:, END] = ending if step else -torch.inf
        # A finished output has one continuation: another end token, at no cost.
        gains = scores.new_full((count, beam, choices), -torch.inf)
        gains[..., 0] = 0
        ids = written.new_full(gains.shape, END)
        gains[is_open], ids[is_open] = following.topk(choices)
        scores, best = (scores[..., None] + gains).flatten(1).topk(beam)
        parents, chosen = best // choices, ids.flatten(1).gather(1, best)
        hidden = hidden[every, parents]
        written = torch.cat([written[every, parents], chosen[..., None]], dim=-1)
    return written[..., 1:], scores


class TextCNN(nn.Module):
    """Convolutions of widths 1 to 5 over vectors (B, T, D), max-pooled into one logit: (B,)."""

    def __init__(self, width: int, filters: int) -> None:
        super().__init__()
        # Every tap of every width in one product, which is quicker on a CPU than five Conv1d.
        self.taps = nn.Linear(width, filters * sum(range(_WIDEST_FILTER + 1)))
        self.output = nn.Linear(filters * _WIDEST_FILTER, 1)
        self.filters = filters

    def forward(self, vectors: Tensor, mask: Tensor) -> Tensor:
        length, padding = vectors.shape[1], (0, 0, 0, _WIDEST_FILTER - 1)
        taps = nn.functional.pad(self.taps(vectors) * mask[..., None], padding)
        columns = iter(taps.split(self.filters, dim=-1))
        maps = [
            torch.stack([next(columns)[:, tap : tap + length] for tap in range(size)]).sum(dim=0)
            for size in range(1, _WIDEST_FILTER + 1)
        ]
        features = torch.cat(maps, dim=-1).masked_fill(~mask[..., None], -torch.inf)
        return self.output(nn.functional.leaky_relu(features.max(dim=1).values))[:, 0]
