"""What greedy decoding would choose at every step of some drafts, from one decoder pass."""

from collections import defaultdict
from collections.abc import Callable
from functools import lru_cache

import numpy as np
import torch
from torch import Tensor

from xstyle.layers.copying import NEAR, Cursor, EditRules
from xstyle.layers.decoder import Memory
from xstyle.layers.folded import HIDDEN, Array, FoldedDecoder, of_linear
from xstyle.layers.padding import rows_of
from xstyle.layers.scripts import EDIT, INVENT, REPLACE, WRITING_MOVES
from xstyle.layers.writer import LEAST_LIKELY, PAD, SLACK, START, CopyingWriter, has_room

Choice = tuple[int, int]  # a move and its word
Found = tuple[list[int], list[float]]  # words, and log p of each given its move
# The columns of `FoldedWriter.heads`: the skips' biases first, and the state itself last.
_BARRED, _WRITE = NEAR + 1, NEAR + 2
_BONUS = _WRITE + WRITING_MOVES
_RANKS = _BONUS + 1
_ZERO = np.float32(0)


class FoldedWriter:
    """A `CopyingWriter`'s weights as they are now, arranged for `Verifier`."""

    def __init__(self, plain: CopyingWriter, is_writable: Tensor) -> None:
        self.plain, self.is_writable = plain, is_writable
        self.decoder = decoder = FoldedDecoder(plain.decoder)
        gate, onto = plain.copy_gate, decoder.stream.addition
        self.width = width = len(onto)
        self.words = _array(plain.embedding.words)
        # What is added up to make a step's input, each already on the decoder's stream.
        self.previous = self.words @ onto * width**0.5
        self.positions = _array(plain.embedding.positions) @ onto
        self.runs = _array(gate.run.weight + gate.at_cursor.bias) @ onto
        self.runs[:, -1] = decoder.stream.last
        self.cues = _array(gate.cues.weight).T @ onto
        keys = _array(gate.key.weight).T @ (decoder.exit @ of_linear(gate.query)).T / width**0.5
        self.reader = np.hstack([_array(gate.at_cursor.weight).T @ onto, keys])
        barred = np.eye(width + 1, 1, -width, dtype=np.float32) * HIDDEN
        heads = map(of_linear, (gate.write, plain.stand_in.bonus, plain.stand_in.rank))
        same = np.eye(width + 1, width, dtype=np.float32)
        self.heads = decoder.exit @ np.hstack([of_linear(gate.skip), barred, *heads, same])


class Verifier:
    """Judges drafts for one batch of sources (B, T), which have these stand-ins (B, T, K).

    With a `discount`, a move and its word are chosen together, as by `beam_search` of width one.
    With None, the move comes first, as in `CopyingWriter.decode`.
    `rules` is called once, if at all.
    """

    def __init__(
        self,
        writer: FoldedWriter,
        memory: Memory,
        sources: Array,
        stand_ins: Array,
        rules: Callable[[], EditRules | None],
        discount: float | None,
    ) -> None:
        self._writer, self._memory, self._discount = writer, memory, discount
        self._get_rules, self._rules = rules, list[EditRules | None]()
        self.length = sources.shape[1]
        self.spare_step = self.length + SLACK  # that no output reaches, so padding may write there
        self._cache = writer.decoder.begin(memory, self.spare_step + 1)
        self._owners = np.arange(len(sources))[:, None]
        # From here on, a token is a place in the sources put end to end.
        self._sources, self._stand_ins = sources.ravel(), stand_ins.reshape(sources.size, -1)
        self._read()

    def _read(self) -> None:
        """As `CopyingWriter.read`."""
        writer, count, exists = self._writer, len(self._owners), self._stand_ins != PAD
        cues = np.zeros((len(exists), len(writer.cues)), np.float32)
        cues[:, :2] = exists[:, :2]
        self._strengths = None
        if self._memory.favoured is not None:
            known, owners = writer.plain.words.count, self._owners.repeat(self.length, 0)
            table = np.zeros((count, known + 1), np.float32)
            words, strengths = (part.numpy() for part in self._memory.favoured)
            table[self._owners, words] = strengths
            self._strengths = table[owners, np.minimum(self._stand_ins, known)]
            cues[:, 2] = table[owners[:, 0], np.minimum(self._sources, known)]
            cues[:, 3], cues[:, 4] = self._strengths[:, 0], self._strengths[:, 1:].max(1)
        vectors = self._memory.post.vectors.numpy()[:, -self.length :]
        read = vectors.reshape(len(cues), -1).dot(writer.reader)
        self._hints = read[:, : writer.width + 1] + cues.dot(writer.cues)
        if count > 1:
            read[self._sources == PAD, -1] = HIDDEN
        self._keys = read[:, writer.width + 1 :].reshape(count, self.length, -1).mT
        self._no_stand_in = np.where(np.logical_or.reduce(exists, 1), _ZERO, HIDDEN)

    def keep(self, rows: list[int]) -> None:
        """Forget all but these of the present rows."""
        self._cache = self._cache.select(rows)
        self._owners, self._keys = self._owners[rows], self._keys[rows]

    def __call__(
        self, drafts: Array, seen: int, before: Callable[[int], list[int]]
    ) -> tuple[dict[int, Choice], list[float]]:
        """Drafts (4, B * W) give each step's previous word, number, cursor place and run.

        All steps' numbers are below `seen`, and `before` gives the words that precede one.
        Returns the choices other than to copy at the cursor, and every choice's log p.
        """
        places, length = drafts[2], self.length
        tokens = (places.reshape(len(self._owners), -1) + self._owners * length).ravel()
        units = self._decode(drafts, tokens, seen)
        heads = units.dot(self._writer.heads)
        scores = self._move_scores(units, heads, places, tokens)
        picked = scores[np.arange(len(scores)), places].tolist()
        best = scores.argmax(1)
        doubtful = ((best != places) & (drafts[0] != PAD)).nonzero()[0].tolist()
        leading, cursors = best.tolist(), places.tolist()
        choices: dict[int, Choice] = {}
        checked: set[int] = set()
        written: dict[tuple[int, int], tuple[int, float]] = {}
        # Looking closer at a move can only lower its score, so look only at one that leads.
        while doubtful:
            waiting: dict[int | None, list[int]] = defaultdict(list)  # None: for the rules
            for at in doubtful:
                move = leading[at] if leading[at] < length else leading[at] - length - WRITING_MOVES
                if (at, move) in written:
                    word, picked[at] = written[at, move]
                    choices[at] = move, word
                elif 0 <= move <= cursors[at]:  # behind it only if the scores are not numbers
                    continue
                elif move != REPLACE and at not in checked:
                    waiting[None].append(at)
                elif move < 0:
                    waiting[move].append(at)
                else:
                    choices[at] = move, self._sources.item(tokens.item(at) - cursors[at] + move)
                    picked[at] = scores.item(at, move)
            doubtful = [at for steps in waiting.values() for at in steps]
            for kind, steps in waiting.items():
                if kind is None:
                    scores[steps] += self._barred(tokens[steps], drafts[:, steps])
                    checked.update(steps)
                    continue
                asked = tokens.take(steps), heads.take(steps, 0)
                if kind == REPLACE:
                    found = self._stand_in(*asked)
                else:
                    found = self._word(*asked, drafts[3, steps].tolist(), [*map(before, steps)])
                for at, word, extra in zip(steps, *found, strict=True):
                    written[at, kind] = word, scores.item(at, kind) + extra
                    if self._discount is not None:
                        scores[at, kind] += (1 - self._discount) * extra
                    elif not extra > LEAST_LIKELY:
                        scores[at, kind] = HIDDEN
            if doubtful:
                leading = scores.argmax(1).tolist()
        return choices, picked

    def _decode(self, drafts: Array, tokens: Array, seen: int) -> Array:
        writer, steps = self._writer, drafts[1].reshape(len(self._owners), -1)
        stream = writer.previous.take(drafts[0], 0)
        stream += writer.positions.take(drafts[1], 0, mode="clip")
        if self._memory.start is not None and drafts[0, 0] == START:
            stream[:: steps.shape[1]] = self._memory.start.numpy() @ writer.decoder.stream.addition
        stream += self._hints.take(tokens, 0)
        stream += writer.runs.take(drafts[3], 0)
        return writer.decoder(stream, self._cache, steps, seen)

    def _move_scores(self, units: Array, heads: Array, places: Array, tokens: Array) -> Array:
        """As `CopyGate`: (B * W, T + 3)."""
        columns = _columns(self.length).take(places, 0)
        columns += np.arange(0, heads.size, heads.shape[1])[:, None]
        scores = heads.take(columns)
        copying = units.reshape(len(self._owners), -1, units.shape[1]) @ self._keys
        scores[:, :INVENT] += copying.reshape(len(scores), -1)
        scores[:, REPLACE] += self._no_stand_in.take(tokens)
        return torch.from_numpy(scores).log_softmax(1).numpy()

    def _barred(self, tokens: Array, drafts: Array) -> Array:
        """What to add to the moves' scores, so that none is chosen that is not allowed."""
        _, steps, places, runs = drafts
        allowed = np.ones((len(tokens), self.length + WRITING_MOVES), dtype=bool)
        allowed[:, INVENT] = False
        allowed[:, EDIT] = has_room(steps, places, runs)
        self._rules = self._rules or [self._get_rules()]
        if (rules := rows_of(self._rules[0], torch.from_numpy(tokens // self.length))) is not None:
            cursor = Cursor(torch.from_numpy(places[:, None]), torch.from_numpy(runs[:, None]))
            allowed[:, :INVENT] = rules.may_copy(cursor).numpy()
            allowed[:, EDIT] &= rules.may_write(cursor).numpy()[:, 0]
        return np.where(allowed, _ZERO, HIDDEN)

    def _stand_in(self, tokens: Array, heads: Array) -> Found:
        """As `StandInLayer`, keeping the likeliest."""
        rivals, width = self._stand_ins.take(tokens, 0), self._writer.width
        logits = np.vecdot(self._writer.words.take(rivals, 0), heads[:, None, -width:])
        logits += heads[:, _RANKS:-width]
        if self._strengths is not None:
            logits += heads[:, _BONUS, None] * self._strengths.take(tokens, 0)
        logits[rivals == PAD] = HIDDEN
        totals = np.logaddexp.reduce(logits, 1).tolist()
        best = [*enumerate(logits.argmax(1).tolist())]
        return [rivals.item(at) for at in best], [logits.item(at) - totals[at[0]] for at in best]

    def _word(self, tokens: Array, heads: Array, runs: list[int], before: list[list[int]]) -> Found:
        """As `CopyingWriter._best_word`. A beam of one may repeat itself."""
        writer, owners = self._writer, torch.from_numpy(tokens // self.length)
        states = torch.from_numpy(heads[:, -writer.width :])
        scores = writer.plain.word_scores(self._memory, owners, states)
        every = scores.masked_fill_(~writer.is_writable, -torch.inf).numpy()
        if self._discount is None:
            for row, run, words in zip(every, runs, before, strict=True):
                row[[word for word in words[1 - max(run, 2) :] if word < len(row)]] = -np.inf
        return every.argmax(1).tolist(), every.max(1).tolist()


def _array(weight: Tensor) -> Array:
    return weight.detach().numpy()


@lru_cache(maxsize=128)
def _columns(length: int) -> Array:
    """For each place of the cursor, which of the heads scores each move: (T, T + 3)."""
    skipped = np.arange(length) - np.arange(length)[:, None]
    writing = np.broadcast_to(_WRITE + np.arange(WRITING_MOVES), (length, WRITING_MOVES))
    return np.hstack([np.where(skipped < 0, _BARRED, np.minimum(skipped, NEAR)), writing])
