"""From an encoder's output to words: teacher forcing, soft decoding and beam search.

B is the batch, S the output's steps, T the source's tokens, D the width, and K the number of
words that can be written. At each step one softmax chooses among K words and T source tokens.
"""

import math
from dataclasses import dataclass
from typing import NamedTuple

import torch
from torch import Tensor, nn

from xstyle.corpus.examples import END, PAD, SPECIALS, START, UNKNOWN
from xstyle.layers.tensors import (
    SoftWords,
    Texts,
    probabilities,
    select_rows,
    until_end,
)
from xstyle.layers.transformer import Decoder, Embedding, LayerCache, Sequences

WRITTEN = -1  # in place of a source position, for a word that was not copied
SLACK = 4  # steps allowed beyond the source's length
_IMPOSSIBLE = 1e-12  # stands for a probability of 0 under a logarithm
_FIRST_WORD = len(SPECIALS)
_POINTER_SLOPE = 4.0  # log odds lost for each position between a step and a source token
_HEAD_SLOPE = 3.0  # likewise in the first head that attends to the post; an eighth in the next
_LEAST_COPIED = math.log(0.01)  # of a written word's probability, for it to count as a copy


class Memory(NamedTuple):
    """The encoder's output, which the decoder attends to."""

    post: Sequences  # any leading vectors, then one for each source token
    history: Sequences | None = None
    start: Tensor | None = None  # (B, D), in place of the start token


class Decoded(NamedTuple):
    """Outputs that end in END and are padded with PAD."""

    words: Tensor  # (B, S)
    positions: Tensor  # (B, S): the source position that each word is copied from, or WRITTEN
    scores: Tensor  # (B,): log p


@dataclass
class DecodingState:
    """What is computed once for a batch of sources, and the steps taken so far."""

    caches: list[LayerCache]
    start: Tensor  # (B, 1, D): the first input
    table: Tensor  # (K, D): the output layer's weights
    keys: Sequences  # (B, T, D): the pointer's
    distances: Tensor  # (steps, T): |t - j|
    position_bias: Tensor | None  # (H, steps, leading + T): added to the post's attention scores
    step: int = 0

    def select(self, rows: Tensor) -> None:
        self.caches = [cache.select(rows) for cache in self.caches]
        self.keys = select_rows(self.keys, rows)


class Pointer(nn.Module):
    """Our addition: step t may copy source token j, with the score

        h_t . (W v_j / sqrt(D) + e_j) - 4 |t - j| + b

    for the decoder's state h, the encoder's vector v and the token's own word vector e. So the
    decoder starts by copying, and is likelier to copy a word that it would have written anyway.
    """

    def __init__(self, width: int) -> None:
        super().__init__()
        self.key = nn.Linear(width, width)
        self.bias = nn.Parameter(torch.tensor(2.0))
        nn.init.zeros_(self.key.weight)
        nn.init.zeros_(self.key.bias)

    def keys(self, encoded: Tensor, embedded: Tensor) -> Tensor:
        """`embedded` is sqrt(D) e, as `Embedding` gives it."""
        return (self.key(encoded) + embedded) / encoded.shape[-1] ** 0.5

    def forward(self, states: Tensor, keys: Sequences, distances: Tensor) -> Tensor:
        scores = states @ keys.vectors.mT + (self.bias - _POINTER_SLOPE * distances)  # (B, S, T)
        return scores.masked_fill(~keys.mask[:, None], -torch.inf)


class TextDecoder(nn.Module):
    """A Transformer decoder and its output layer: p(y_t | y_<t, memory)."""

    def __init__(
        self, embedding: Embedding, decoder: Decoder, *, words: int, tied: bool, pointer: bool
    ) -> None:
        """With a `pointer`, only the commonest `words` are written, and the rest are copied."""
        super().__init__()
        size, width = embedding.words.shape
        self.embedding, self.decoder = embedding, decoder
        self.count = min(size, _FIRST_WORD + words) if pointer and words else size
        self.table = None if tied else nn.Parameter(torch.randn(self.count, width) / width**0.5)
        self.bias = nn.Parameter(torch.zeros(self.count))
        self.pointer = Pointer(width) if pointer else None
        # The words that cannot be written share the unknown word's probability equally.
        self._rare_share = -math.log(size - self.count + _FIRST_WORD - UNKNOWN)

    def log_likelihood(self, memory: Memory, source: Texts, target: Tensor) -> Tensor:
        """log p of the ids `target` (B, S) under teacher forcing: (B,)."""
        state = self.init_state(memory, source, target.shape[1])
        inputs = torch.cat([state.start, self.embedding.with_positions(target[:, :-1], 1)], dim=1)
        return self._sum_log_probabilities(self(inputs, state), source, target)

    def free_running_log_likelihood(self, memory: Memory, source: Texts, target: Tensor) -> Tensor:
        """The same, but each step's input is the previous step's distribution, not the target."""
        scores, _ = self._free_running(memory, source, target.shape[1])
        return self._sum_log_probabilities(scores, source, target)

    def soft_decode(self, memory: Memory, source: Texts) -> Texts:
        """Soft decoding: a distribution for each word, through which gradients pass."""
        steps = source.mask.shape[1] + (1 if self.pointer else SLACK)
        _, choices = self._free_running(memory, source, steps)
        words = SoftWords(choices[..., : self.count], choices[..., self.count :], source.words)
        return Texts(words, until_end(words))

    @torch.no_grad()
    def beam_search(
        self, memory: Memory, source: Tensor, width: int, bonus: float = 0.0
    ) -> Decoded:
        """Beam search from the ids `source`: `width` rows for each, best first. 1 is greedy.

        `bonus` is added to the log odds of copying.
        """
        state = self.init_state(memory, Texts.of(source), source.shape[1] + SLACK)
        state.distances = state.distances - bonus / _POINTER_SLOPE
        batch_rows = torch.arange(len(source), device=source.device)[:, None]
        last_step = (source != PAD).sum(dim=1, keepdim=True) + SLACK - 1
        words = positions = source[:, :0]
        scores, inputs = torch.zeros_like(batch_rows, dtype=state.start.dtype), state.start
        is_finished = torch.zeros_like(batch_rows, dtype=torch.bool)
        while not is_finished.all():
            options, found = self._options(self(inputs, state)[:, 0], source)
            ending = torch.full_like(options, -torch.inf)
            ending[:, END] = options[:, END].masked_fill(is_finished[:, 0], 0)
            options = torch.where(is_finished | (state.step > last_step), ending, options)
            beams = scores.shape[1]
            totals = (scores.reshape(-1, 1) + options).reshape(len(batch_rows), -1)
            scores, best = totals.topk(min(width, totals.shape[1]), dim=1)
            rows, column = (batch_rows * beams + best // options.shape[1]).flatten(), best.flatten()
            column = (column % options.shape[1])[:, None]
            if width > 1:
                state.select(rows)
                source, last_step = source[rows], last_step[rows]
            position = found[rows[:, None], column]
            word = torch.where(column < self.count, column, source.gather(1, position.clamp(min=0)))
            word = word.masked_fill(is_finished[rows], PAD)
            words = torch.cat([words[rows], word], dim=1)
            positions = torch.cat([positions[rows], position], dim=1)
            is_finished = (word <= END) | scores.isinf().reshape(-1, 1)  # fewer outputs than beams
            inputs = self.embedding.with_positions(word, state.step)
        return Decoded(words, positions, scores.flatten())

    def init_state(self, memory: Memory, source: Texts, steps: int) -> DecodingState:
        """Compute what all the steps share, for an output of at most `steps` tokens."""
        length, vectors = source.mask.shape[1], memory.post.vectors
        caches = self.decoder.init_caches(memory.post, memory.history)
        first = torch.full_like(source.mask[:, :1], START, dtype=torch.long)
        start = (
            self.embedding.with_positions(first) if memory.start is None else memory.start[:, None]
        )
        table = self.embedding.words[: self.count] if self.table is None else self.table
        positions = torch.arange(max(steps, length), device=vectors.device, dtype=vectors.dtype)
        distances = (positions[:steps, None] - positions[:length]).abs()
        if self.pointer is None:
            nothing = Sequences(vectors[:, :0], source.mask[:, :0])
            return DecodingState(caches, start, table, nothing, distances, None)
        keys = self.pointer.keys(vectors[:, -length:], self.embedding(source.words))
        # Attention to the post also favours nearby positions. Leading vectors count as 1 away.
        heads = torch.arange(caches[0].post.keys.shape[1], device=vectors.device)[:, None, None]
        away = nn.functional.pad(distances, (vectors.shape[1] - length, 0), value=1)
        position_bias = -_HEAD_SLOPE / 8**heads * away
        return DecodingState(
            caches, start, table, Sequences(keys, source.mask), distances, position_bias
        )

    def forward(self, inputs: Tensor, state: DecodingState) -> Tensor:
        """Take S more steps on embedded inputs (B, S, D): log p of each choice, (B, S, K + T)."""
        steps = slice(state.step, state.step + inputs.shape[1])
        state.step = steps.stop
        position_bias = None if state.position_bias is None else state.position_bias[:, steps]
        states = self.decoder(inputs, state.caches, position_bias)
        scores = nn.functional.linear(states, state.table, self.bias)
        if self.pointer:
            copied = self.pointer(states, state.keys, state.distances[steps])
            scores = torch.cat([scores, copied], dim=-1)
        return scores.log_softmax(dim=-1)

    def _free_running(self, memory: Memory, source: Texts, steps: int) -> tuple[Tensor, Tensor]:
        """Each step's log-probabilities, and the distribution fed to the next: (B, S, K + T)."""
        state, embedding = self.init_state(memory, source, steps), self.embedding
        written = embedding.words[: self.count] * embedding.scale
        copied = embedding(source.words)[:, : state.keys.mask.shape[1]]
        forbidden = self._forbidden(state.keys.mask.shape[1])
        inputs, scores, choices = state.start, [], []
        for position in embedding.position_vectors(1, steps).unbind():
            scores.append(self(inputs, state))
            soft = (scores[-1] + forbidden).softmax(dim=-1)
            choices.append(soft)
            word_scores, of_source = soft.split([self.count, copied.shape[1]], dim=-1)
            inputs = word_scores @ written + of_source @ copied + position
        return torch.cat(scores, dim=1), torch.cat(choices, dim=1)

    def _sum_log_probabilities(self, scores: Tensor, source: Texts, target: Tensor) -> Tensor:
        """log p of each target (B,). A word's probability is that of all choices that give it."""
        if self.pointer is None:
            picked = scores.gather(-1, target[..., None])[..., 0]
        else:
            is_rare = (target >= self.count) | ((target >= UNKNOWN) & (target < _FIRST_WORD))
            written = scores.gather(-1, target.masked_fill(is_rare, UNKNOWN)[..., None])
            written = written + self._rare_share * is_rare[..., None]
            is_same = probabilities(source.words, target).mT  # (B, S, T)
            copied = scores[..., self.count :] + (is_same + _IMPOSSIBLE).log()
            picked = torch.cat([written, copied], dim=-1).logsumexp(dim=-1)
        return picked.masked_fill(target == PAD, 0).sum(dim=1)

    def _forbidden(self, length: int) -> Tensor:
        """-inf for the special tokens that no output holds. A pointer copies the unknown words."""
        forbidden = self.bias.new_zeros(self.count + length)
        forbidden[[PAD, START]] = -torch.inf
        if self.pointer:
            forbidden[UNKNOWN:_FIRST_WORD] = -torch.inf
        return forbidden

    def _options(self, scores: Tensor, source: Tensor) -> tuple[Tensor, Tensor]:
        """log p of each distinct word (B, K + T), and the source position that it would copy.

        A word that can be written keeps its column. Any other has its likeliest source token's.
        """
        options = scores + self._forbidden(scores.shape[1] - self.count)
        positions = torch.full_like(options, WRITTEN, dtype=torch.long)
        if self.pointer is None:
            return options, positions
        copied = scores[:, self.count :]
        is_same = source[:, :, None] == source[:, None]  # (B, T, T)
        same_word = copied[:, None].masked_fill(~is_same, -torch.inf)
        likeliest, total = same_word.argmax(dim=-1), same_word.logsumexp(dim=-1)
        likeliest = likeliest.masked_fill(source == PAD, source.shape[1] - 1)
        is_written = (source < self.count) & ((source >= _FIRST_WORD) | (source == END))
        columns = torch.where(is_written, source, self.count + likeliest)
        written = torch.where(
            is_written, options.gather(1, columns), self._rare_share + scores[:, UNKNOWN, None]
        )
        options[:, self.count :] = -torch.inf
        options.scatter_(
            1, columns, torch.logaddexp(written, total).masked_fill(source == PAD, -torch.inf)
        )
        is_copy = ~is_written | (total > written + _LEAST_COPIED)
        return options, positions.scatter_(1, columns, likeliest.masked_fill(~is_copy, WRITTEN))
