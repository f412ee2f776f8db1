"""From an encoder's memory to words: scoring an output, and decoding one."""

from typing import NamedTuple

import torch
from torch import Tensor, nn

from xstyle.layers.attention import Sequences
from xstyle.layers.copying import CopyGate, Cursor, CutRules
from xstyle.layers.decoder import Decoder, LayerCache, Memory, WordBag
from xstyle.layers.scripts import EDIT, LONGEST_EDIT
from xstyle.layers.transformer import Embedding
from xstyle.layers.words import WordLayer

PAD, START, END, UNKNOWN = range(4)  # as in the vocabulary, which layers may not import
_SLACK = 12  # steps allowed beyond the source's length


class Written(NamedTuple):
    """Outputs that end in END and are padded with PAD."""

    words: Tensor  # (B, S)
    moves: Tensor  # (B, S): a source place, EDIT or INVENT


class Writer(nn.Module):
    """A decoder with its output layer (persona paper, Eq. 10), and perhaps a copy gate."""

    def __init__(
        self, embedding: Embedding, decoder: Decoder, words: WordLayer, *, copying: bool
    ) -> None:
        super().__init__()
        self.embedding, self.decoder, self.words = embedding, decoder, words
        self.copy_gate = CopyGate(embedding.words.shape[1]) if copying else None

    def log_likelihood(
        self, memory: Memory, source: Tensor, twins: Tensor, output: Written
    ) -> Tensor:
        """log p of each output token under teacher forcing: (B, S), zero at padding.

        `twins` (B, T) holds each source word with its # added or removed, or PAD.
        """
        previous = nn.functional.pad(output.words[:, :-1], (1, 0), value=START)
        cursor = Cursor.before(output.moves[:, :-1])
        cursor = cursor._replace(place=torch.minimum(cursor.place, _end(source)))
        states = self._states(memory, source, self.decoder.begin(memory), previous, cursor, 0)
        is_real = output.words != PAD
        scores = torch.zeros_like(states[..., 0])
        is_written = is_real
        if self.copy_gate is not None:
            moves = self.copy_gate(states, self._keys(memory, source), cursor)  # (B, S, T + 2)
            chosen = output.moves.masked_fill(~is_real, EDIT) % moves.shape[-1]
            scores = moves.gather(-1, chosen[..., None])[..., 0] * is_real
            is_written = is_real & (output.moves < 0)
        # The vocabulary softmax is the dearest part, so it runs only where a word is written.
        rows, twins = is_written.nonzero()[:, 0], twins.gather(1, cursor.place)
        words = self._words(memory, rows, states[is_written], twins[is_written])
        wanted = output.words[is_written]
        wanted = wanted.masked_fill(wanted >= self.words.count, UNKNOWN)
        picked = -nn.functional.nll_loss(words, wanted, reduction="none")
        return scores.index_put((is_written,), picked, accumulate=True)

    @torch.no_grad()
    def decode(
        self,
        memory: Memory,
        source: Tensor,
        twins: Tensor,
        is_writable: Tensor,
        rules: CutRules | None,
        temperature: float = 0.0,
        edit_bonus: float = 0.0,
    ) -> tuple[Written, Tensor]:
        """Write greedily, or sample the moves. Return the outputs and their log p (B,)."""
        caches, keys, end = self.decoder.begin(memory), self._keys(memory, source), _end(source)
        word = torch.full_like(end, START)  # (B, 1)
        cursor = Cursor(torch.zeros_like(end), torch.zeros_like(end))
        is_open = torch.ones_like(end, dtype=torch.bool)
        total = torch.zeros_like(end, dtype=torch.float32)
        every_row = torch.arange(len(source), device=source.device)
        words, moves = [], []
        for step in range(source.shape[1] + _SLACK):
            state = self._states(memory, source, caches, word, cursor, step)
            twin = twins.gather(1, cursor.place)
            if self.copy_gate is None:
                score, word = self._best_word(memory, every_row, state, twin, is_writable)
                move = torch.full_like(word, EDIT)
            else:
                scores = self.copy_gate(state, keys, cursor)[:, 0]  # (B, T + 2)
                ranks = _ranks(scores, cursor, rules, temperature, edit_bonus)
                # Once only copying the rest still fits the steps left, stop editing.
                may_edit = is_open & (step - cursor.place < _SLACK - 1)
                rank, move = ranks[:, :-2].max(dim=1, keepdim=True)
                word, score = source.gather(1, move), scores.gather(1, move)
                # A word's log p is at most 0, so only these rows can prefer an edit.
                rows = (may_edit & (ranks[:, EDIT:] > rank))[:, 0].nonzero()[:, 0]
                extra, written = self._best_word(memory, rows, state, twin, is_writable)
                wins = (ranks[rows, EDIT:] + extra > rank[rows])[:, 0]
                rows = rows[wins]
                word[rows], move[rows] = written[wins], EDIT
                score[rows] = scores[rows, EDIT:] + extra[wins]
                place = torch.where(move < 0, cursor.place, torch.minimum(move + 1, end))
                cursor = Cursor(place, (cursor.run + 1) * (move < 0))
            word = word * is_open
            total += score * is_open
            words.append(word)
            moves.append(move)
            is_open = is_open & (word != END) & (step + 1 < end + _SLACK + 1)
            if not is_open.any():
                break
        return Written(torch.cat(words, dim=1), torch.cat(moves, dim=1)), total[:, 0]

    def decode_soft(self, memory: Memory, steps: int) -> tuple[Tensor, Tensor]:
        """Feed each step's whole distribution to the next, so that gradients pass through.

        Returns log-probabilities (B, S, V), and which steps precede or are the first END.
        """
        caches = self.decoder.begin(memory)
        token = torch.full_like(memory.post.is_real[:, :1], START, dtype=torch.long)
        rows, scores = torch.arange(len(token), device=token.device), []
        for step in range(steps):
            state = self.decoder(self._inputs(memory, token, step), caches)
            scores.append(self._words(memory, rows, state[:, 0], None)[:, None])
            token = scores[-1].exp()
        joined = torch.cat(scores, dim=1)
        is_end = joined.argmax(dim=-1) == END
        return joined, is_end.cumsum(dim=1) - is_end.long() == 0

    def _inputs(self, memory: Memory, previous: Tensor, step: int) -> Tensor:
        inputs = self.embedding.placed(previous, step)
        if memory.start is not None and step == 0:
            return torch.cat([memory.start[:, None], inputs[:, 1:]], dim=1)
        return inputs

    def _states(
        self,
        memory: Memory,
        source: Tensor,
        caches: list[LayerCache],
        previous: Tensor,
        cursor: Cursor,
        step: int,
    ) -> Tensor:
        inputs = self._inputs(memory, previous, step)
        if self.copy_gate is not None:
            inputs = inputs + self.copy_gate.hint(_token_vectors(memory, source), cursor)
        return self.decoder(inputs, caches)

    def _keys(self, memory: Memory, source: Tensor) -> Sequences:
        vectors = _token_vectors(memory, source)
        return Sequences(self.copy_gate.key(vectors) if self.copy_gate else vectors, source != PAD)

    def _words(self, memory: Memory, rows: Tensor, states: Tensor, twins: Tensor | None) -> Tensor:
        """Log-probabilities (N, words) for states (N, D) that belong to the memory's `rows`."""
        bag = memory.favoured and WordBag(*(part[rows] for part in memory.favoured))
        return self.words(states, self.embedding, twins if self.copy_gate else None, bag)

    def _best_word(
        self, memory: Memory, rows: Tensor, state: Tensor, twin: Tensor, is_writable: Tensor
    ) -> tuple[Tensor, Tensor]:
        twin = twin[rows]  # (N, 1)
        scores = self._words(memory, rows, state[rows, 0], twin[:, 0])
        is_twin = (torch.arange(scores.shape[1], device=twin.device) == twin) & (twin != PAD)
        best = scores.masked_fill(~(is_writable | is_twin), -torch.inf).max(dim=1, keepdim=True)
        return best.values, best.indices


def _ranks(
    scores: Tensor, cursor: Cursor, rules: CutRules | None, temperature: float, edit_bonus: float
) -> Tensor:
    """The moves' scores as decoding sees them, with forbidden moves at minus infinity."""
    ranks = scores.clone()
    if temperature:
        ranks -= temperature * torch.empty_like(ranks).exponential_().log()  # Gumbel noise
    ranks[:, EDIT:] += edit_bonus * (cursor.run == 0)
    ranks[:, EDIT:].masked_fill_(cursor.run >= LONGEST_EDIT, -torch.inf)
    if rules is not None:
        ranks[:, :-2].masked_fill_(~rules.allowed(cursor.place), -torch.inf)
    return ranks


def _token_vectors(memory: Memory, source: Tensor) -> Tensor:
    return memory.post.vectors[:, -source.shape[1] :]


def _end(source: Tensor) -> Tensor:
    """The place of each source's end mark: (B, 1)."""
    return (source != PAD).sum(dim=1, keepdim=True) - 1
