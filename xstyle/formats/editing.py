"""The decoder of format-1 models, which edits its source. No new model has it.

It tells an output as moves over the source: copy that token, replace it, or write a word. A copy
gate chooses the move, and an output layer then chooses the word. B is the batch, S the output's
steps, T the source's tokens and D the width.
"""

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, fields
from difflib import SequenceMatcher
from typing import Any, NamedTuple, TypeVar

import torch
from torch import Tensor, nn

from xstyle.corpus.examples import END, PAD, START, UNKNOWN
from xstyle.layers.transformer import Decoder, Embedding, Sequences
from xstyle.training.generator import Script

# These three are settings that only a stored editing network has. Each model states its own.
Section = TypeVar("Section", "EditingAids", "VoiceSettings", "RefereeSettings")
EDIT = -1  # a written word, in a run short enough to be a change of wording
REPLACE = -2  # a stand-in for the next source token, which it uses up
INVENT = -3  # a written word in a longer run: content that the source does not hold
WRITING_MOVES = 3  # the three above: all that are not copies
LONGEST_EDIT = 9
NEAR = 4  # skips this long or longer share one bias
LONGEST_DROP = 3  # a longer skip must be a whole clause
CUES = 5
STAND_INS = 10  # for each word: its twin (`#jobs` for `jobs`), then words that fill its frames
LEAST_LIKELY = math.log(0.2)  # of a word, given its move: less is a guess, and copying is safer
SLACK = 14  # steps allowed beyond the source's length


def stored_section(kind: type[Section], name: str, stored: Mapping[str, Any]) -> Section:
    return kind(**{field.name: stored[f"{name}.{field.name}"] for field in fields(kind)})


@dataclass(frozen=True, kw_only=True)
class EditingAids:
    """The parts of the network."""

    copy_gate: bool = True
    edit_rules: bool = True  # decoding writes freely, and cuts, only between clauses
    history_words: bool = True  # favour the words that the history uses
    history_word_skip: bool = True
    link_flag: bool = True  # tell the encoder that the post has a link
    spans: bool = False  # edit anywhere
    word_discount: float = 0.0  # beam search forgives this share of a written word's log p


@dataclass(frozen=True, kw_only=True)
class VoiceSettings:
    """The editor of `persona+`."""

    counts: float  # of each step's probability; the network has the rest
    editor: bool  # choose among edits; without it the network's rewrite stands
    drafts: bool  # offer the network's edits
    cuts: bool  # offer to keep only the first sentences
    pointers: bool  # offer a phrase that leads to the post's link
    signatures: bool  # offer the history's usual hashtag, sign-off and opening label
    style_weight: float  # of log p(target style | wording)
    length_weight: float  # of log p(target style | length)
    weight: float  # of log p(wording | voice) / p(wording)
    price: float  # of any edit


@dataclass(frozen=True, kw_only=True)
class RefereeSettings:
    """The reranking of `mssrnet+`."""

    candidates: int  # 0 takes the beam's best
    teacher_share: float  # of the style's log-odds; the rest comes from counts
    margin: float  # log-odds that a rewrite should reach
    style_weight: float
    fluency_weight: float
    content_price: float
    model_weight: float  # of log p(rewrite | post)
    channel_weight: float  # of log p(post | rewrite)


def align(source: Sequence[str], output: Sequence[str]) -> Script:
    """Explain `output` as copies from `source`, left to right, and written words between."""
    blocks = SequenceMatcher(None, source, output, autojunk=False).get_matching_blocks()
    moves: list[int] = []
    cursor = 0
    for number, (place, start, size) in enumerate(blocks):
        if size == 1:
            after = blocks[number + 1]
            gap_before = max(place - cursor, start - len(moves))
            gap_after = max(after.a - place, after.b - start) - 1
            if min(gap_before, gap_after) > LONGEST_EDIT:
                continue  # a stray "the" shared by two unrelated passages
        written = start - len(moves)
        moves += [EDIT if written <= LONGEST_EDIT else INVENT] * written
        moves += range(place, place + size)
        cursor = place + size
    return Script(tuple(output), tuple(moves))


def with_replacements(
    source: Sequence[str], script: Script, is_stand_in: Callable[[str, str], bool]
) -> Script:
    """Retell as REPLACE each edit that stands in for the source token that it displaces."""
    moves, cursor = [EDIT if move == REPLACE else move for move in script.moves], 0
    copied = set(moves)
    for step, word in enumerate(script.words):
        if moves[step] >= 0:
            cursor = moves[step] + 1
        elif cursor < len(source) and cursor not in copied and is_stand_in(source[cursor], word):
            moves[step], cursor = REPLACE, cursor + 1
    return Script(script.words, tuple(moves))


class Cursor(NamedTuple):
    """Where the decoder stands before each step."""

    place: Tensor  # (B, S): the first source token not yet copied, replaced or skipped
    run: Tensor  # (B, S): words written since then, or LONGEST_EDIT + 1 when inventing

    @classmethod
    def before(cls, moves: Tensor) -> "Cursor":
        """The cursor before each of the moves (B, S), and after the last: (B, S + 1)."""
        moves = nn.functional.pad(moves, (1, 0), value=EDIT)
        steps = torch.arange(moves.shape[1], device=moves.device)
        is_copy, replaced = moves >= 0, (moves == REPLACE).cumsum(dim=1)
        since_copy = replaced - _latest(replaced * is_copy)
        run = steps - _latest(steps * (is_copy | (moves == REPLACE)))
        run = torch.where(moves == INVENT, LONGEST_EDIT + 1, run.clamp(max=LONGEST_EDIT + 1))
        return cls(_latest(moves + 1) + since_copy, run)

    def after(self, move: Tensor) -> "Cursor":
        """The cursor once a move (B, 1) other than INVENT is made."""
        place = torch.where(move < 0, self.place + (move == REPLACE), move + 1)
        return Cursor(place, (self.run + 1) * (move == EDIT))

    def within(self, end: Tensor) -> "Cursor":
        """The cursor held at the end token (B, 1), which a finished output has passed."""
        return self._replace(place=torch.minimum(self.place, end))


class CopyGate(nn.Module):
    """One softmax over the moves: copy source token j, INVENT, REPLACE or EDIT.

    Our addition to the papers' decoders, which spend a short budget just learning to copy.
    Copying only goes forwards, so skipping tokens deletes them, and copying the source's
    end token finishes the output. Unknown words pass through like any other.
    """

    def __init__(self, width: int) -> None:
        super().__init__()
        self.at_cursor, self.cues = nn.Linear(width, width), nn.Linear(CUES, width, bias=False)
        self.run = nn.Embedding(LONGEST_EDIT + 2, width)
        self.query, self.key = nn.Linear(width, width), nn.Linear(width, width, bias=False)
        self.skip = nn.Linear(width, NEAR + 1)
        self.write = nn.Linear(width, 3)
        with torch.no_grad():
            self.skip.bias.copy_(torch.tensor([3.0, 0.0, -1.0, -1.0, -3.0]))  # start as a copier
            self.cues.weight.normal_()

    def hints(self, source: Tensor, cues: Tensor) -> Tensor:
        """What the decoder is told when the cursor stands at each source token: (B, T, D)."""
        return self.at_cursor(source) + self.cues(cues)

    def forward(
        self, states: Tensor, keys: Sequences, cursor: Cursor, can_replace: Tensor
    ) -> Tensor:
        """Log-probabilities (B, S, T + 3), so that the three negative moves index from the end."""
        skipped = _places(keys.mask) - cursor.place[..., None]  # (B, S, T)
        copying = self.query(states) @ keys.vectors.mT / states.shape[-1] ** 0.5
        copying = copying + self.skip(states).gather(-1, skipped.clamp(0, NEAR))
        copying = copying.masked_fill((skipped < 0) | ~keys.mask[:, None], -torch.inf)
        writing = self.write(states)
        writing[..., REPLACE].masked_fill_(~can_replace.gather(1, cursor.place), -torch.inf)
        return torch.cat([copying, writing], dim=-1).log_softmax(dim=-1)


class EditRules(NamedTuple):
    """What decoding may do. Inside a clause it replaces words, or drops a few plain ones.
    Only between clauses may it write freely, or cut."""

    is_boundary: Tensor  # (B, T): a clause may begin or end just before this token
    is_fact: Tensor  # (B, T): a name, number, mention or unknown word
    is_long: Tensor  # (B,): too long for the target style, so clauses with facts may go

    def may_write(self, cursor: Cursor) -> Tensor:
        return self.is_boundary.gather(1, cursor.place)  # (B, 1)

    def may_copy(self, cursor: Cursor) -> Tensor:
        """Which source tokens (B, T) may be copied next."""
        skipped = _places(self.is_fact) - cursor.place
        facts_before = self.is_fact.cumsum(dim=1) - self.is_fact.long()
        keeps_facts = facts_before == facts_before.gather(1, cursor.place)
        is_clause = self.is_boundary & self.may_write(cursor)
        is_short = skipped <= LONGEST_DROP * (cursor.run == 0)
        is_cut = is_clause & (skipped > LONGEST_DROP) & self.is_long[:, None]
        return (keeps_facts & (is_short | is_clause)) | is_cut


def _latest(values: Tensor) -> Tensor:
    return values.cummax(dim=1).values


def _places(tokens: Tensor) -> Tensor:
    return torch.arange(tokens.shape[1], device=tokens.device)


class WordBag(NamedTuple):
    """Words that a history favours, padded with strength zero."""

    words: Tensor  # (B, K) ids
    strengths: Tensor  # (B, K)


class Memory(NamedTuple):
    """The encoder's output, for the editing decoder."""

    post: Sequences  # any leading vectors, then one vector per source token
    history: Sequences | None = None
    start: Tensor | None = None  # (B, D), in place of the start token
    favoured: WordBag | None = None


class WordLayer(nn.Module):
    """A softmax over the vocabulary's `count` commonest words.

    Our addition: each word of the history gets a bonus that grows with its uses there and
    its rarity elsewhere. The state decides the bonus's scale.
    """

    def __init__(self, count: int, width: int, *, tied: bool) -> None:
        super().__init__()
        self.count = count
        self.table = None if tied else nn.Parameter(torch.randn(count, width) / width**0.5)
        self.bias = nn.Parameter(torch.zeros(count))
        self.bonus = _bonus(width)

    def forward(self, states: Tensor, embedding: Embedding, favoured: WordBag | None) -> Tensor:
        """Log-probabilities (N, count) for states (N, D)."""
        table = embedding.words[: self.count] if self.table is None else self.table
        logits = nn.functional.linear(states, table, self.bias)
        if favoured is not None:
            logits.scatter_add_(1, favoured.words, self.bonus(states) * favoured.strengths)
        return logits.log_softmax(dim=-1)


class StandInLayer(nn.Module):
    """A softmax over the few words that may replace the source word at the cursor."""

    def __init__(self, width: int) -> None:
        super().__init__()
        self.rank = nn.Linear(width, STAND_INS)
        self.bonus = _bonus(width)

    def forward(
        self, states: Tensor, embedding: Embedding, words: Tensor, strengths: Tensor
    ) -> Tensor:
        """Log-probabilities (N, K) for states (N, D), over ids (N, K) in which 0 is no word."""
        fit = (embedding(words) @ states[..., None])[..., 0] / states.shape[-1] ** 0.5
        logits = fit + self.rank(states) + self.bonus(states) * strengths
        return logits.masked_fill(words == 0, -torch.inf).log_softmax(dim=-1)


def _bonus(width: int) -> nn.Linear:
    layer = nn.Linear(width, 1)
    nn.init.zeros_(layer.weight)
    nn.init.ones_(layer.bias)
    return layer


def has_room(step: int, place: Tensor, run: Tensor) -> Tensor:
    """Whether a word may be written at a cursor: its run is short, and copying the rest of the
    source still fits the steps left."""
    return (run < LONGEST_EDIT) & (step - place < SLACK)


class Source(NamedTuple):
    """Posts that end in END and are padded with PAD."""

    words: Tensor  # (B, T)
    stand_ins: Tensor  # (B, T, K): the words that may replace each, or PAD

    @property
    def end(self) -> Tensor:
        """The place of each end token: (B, 1)."""
        return (self.words != PAD).sum(dim=1, keepdim=True) - 1


class Written(NamedTuple):
    """Outputs that end in END and are padded with PAD."""

    words: Tensor  # (B, S)
    moves: Tensor  # (B, S): a source place, EDIT, REPLACE or INVENT


class WordDecoder(nn.Module):
    """A decoder and its output layer, which writes every word."""

    def __init__(self, embedding: Embedding, decoder: Decoder, words: WordLayer) -> None:
        super().__init__()
        self.embedding, self.decoder, self.words = embedding, decoder, words

    def log_likelihood(self, memory: Memory, source: Source, output: Written) -> Tensor:
        """log p of each output token under teacher forcing: (B, S), zero at padding."""
        states = self.decoder(
            self._forced_inputs(memory, output),
            self.decoder.init_caches(memory.post, memory.history),
        )
        return self._scores_of(memory, states, output.words, output.words != PAD)

    @torch.no_grad()
    def decode(
        self, memory: Memory, source: Source, is_writable: Tensor, rules: EditRules | None
    ) -> tuple[Written, Tensor]:
        """Write greedily. Return the outputs and their log p (B,)."""
        caches, end = self.decoder.init_caches(memory.post, memory.history), source.end
        word, is_open = torch.full_like(end, START), torch.ones_like(end, dtype=torch.bool)
        rows, scores = torch.arange(len(end), device=end.device), []
        words: list[Tensor] = []
        while is_open.any():
            state = self.decoder(self.inputs(memory, word, len(words)), caches)[:, 0]
            every = self.word_scores(memory, rows, state).masked_fill(~is_writable, -torch.inf)
            score, word = every.max(dim=1, keepdim=True)
            words.append(word * is_open)
            scores.append(score * is_open)
            is_open = is_open & (word != END) & (len(words) <= end + SLACK)
        joined = torch.cat(words, dim=1)
        return Written(joined, torch.full_like(joined, EDIT)), torch.cat(scores, dim=1).sum(dim=1)

    def inputs(self, memory: Memory, previous: Tensor, step: int) -> Tensor:
        inputs = self.embedding.with_positions(previous, step)
        if memory.start is not None and step == 0:
            return torch.cat([memory.start[:, None], inputs[:, 1:]], dim=1)
        return inputs

    def _forced_inputs(self, memory: Memory, output: Written) -> Tensor:
        return self.inputs(memory, nn.functional.pad(output.words[:, :-1], (1, 0), value=START), 0)

    def word_scores(self, memory: Memory, rows: Tensor, states: Tensor) -> Tensor:
        """Log-probabilities (N, words) for states (N, D) that belong to the memory's `rows`."""
        bag = memory.favoured and WordBag(*(part[rows] for part in memory.favoured))
        return self.words(states, self.embedding, bag)

    def _scores_of(self, memory: Memory, states: Tensor, words: Tensor, where: Tensor) -> Tensor:
        """log p of `words` (B, S). The softmax is the slowest part, so it runs only `where`."""
        every = self.word_scores(memory, where.nonzero()[:, 0], states[where])
        wanted = words[where].masked_fill(words[where] >= self.words.count, UNKNOWN)
        picked = -nn.functional.nll_loss(every, wanted, reduction="none")
        return torch.zeros_like(states[..., 0]).index_put((where,), picked)


class Reading(NamedTuple):
    """What the copy gate needs of each source token, worked out once."""

    hints: Tensor  # (B, T, D)
    keys: Sequences
    can_replace: Tensor  # (B, T)
    strengths: Tensor  # (B, T, K): how much the history favours each stand-in


class EditingDecoder(WordDecoder):
    """The same decoder behind a copy gate: p(token) = p(move) * p(word | move)."""

    def __init__(self, embedding: Embedding, decoder: Decoder, words: WordLayer) -> None:
        super().__init__(embedding, decoder, words)
        width = embedding.words.shape[1]
        self.copy_gate, self.stand_in = CopyGate(width), StandInLayer(width)

    def log_likelihood(self, memory: Memory, source: Source, output: Written) -> Tensor:
        reading, mask = self.read(memory, source), output.words != PAD
        cursor = Cursor.before(output.moves[:, :-1]).within(source.end)
        inputs = self._forced_inputs(memory, output) + self.hint(reading, cursor)
        states = self.decoder(inputs, self.decoder.init_caches(memory.post, memory.history))
        moves = self.copy_gate(states, reading.keys, cursor, reading.can_replace)  # (B, S, T + 3)
        chosen = output.moves.masked_fill(~mask, EDIT) % moves.shape[-1]
        scores = moves.gather(-1, chosen[..., None])[..., 0] * mask
        is_replaced = output.moves == REPLACE
        at = is_replaced.nonzero()[:, 0], cursor.place[is_replaced]
        options = source.stand_ins[at]  # (N, K)
        every = self.stand_in(states[is_replaced], self.embedding, options, reading.strengths[at])
        picked = every[options == output.words[is_replaced][:, None]]
        scores = scores.index_put((is_replaced,), picked, accumulate=True)
        is_written = (output.moves == EDIT) | (output.moves == INVENT)
        return scores + self._scores_of(memory, states, output.words, is_written)

    @torch.no_grad()
    def decode(
        self, memory: Memory, source: Source, is_writable: Tensor, rules: EditRules | None
    ) -> tuple[Written, Tensor]:
        """At each step take the likeliest allowed move, then its word. INVENT is never allowed."""
        caches, reading, end = (
            self.decoder.init_caches(memory.post, memory.history),
            self.read(memory, source),
            source.end,
        )
        word, is_open = torch.full_like(end, START), torch.ones_like(end, dtype=torch.bool)
        cursor = Cursor(torch.zeros_like(end), torch.zeros_like(end))
        words, total = [word], torch.zeros_like(end, dtype=torch.float32)
        moves: list[Tensor] = []
        while is_open.any():
            step = len(moves)
            state = self.decoder(
                self.inputs(memory, word, step) + self.hint(reading, cursor), caches
            )
            scores = self.copy_gate(state, reading.keys, cursor, reading.can_replace)[:, 0]
            may_write = is_open & has_room(step, *cursor)
            if rules is not None:
                scores[:, :INVENT].masked_fill_(~rules.may_copy(cursor), -torch.inf)
                may_write &= rules.may_write(cursor)
            rank, move = scores[:, :INVENT].max(dim=1, keepdim=True)
            word, score = source.words.gather(1, move), rank.clone()
            for kind, is_allowed in ((REPLACE, is_open), (EDIT, may_write)):
                rows = (is_allowed & (scores[:, kind, None] > rank))[:, 0].nonzero()[:, 0]
                if not len(rows):
                    continue
                if kind == REPLACE:
                    extra, written = self._best_stand_in(reading, source, cursor, rows, state)
                else:
                    recent = torch.cat(words[-LONGEST_EDIT:], dim=1)
                    extra, written = self._best_word(
                        memory, is_writable, recent, cursor, rows, state
                    )
                wins = (extra > LEAST_LIKELY)[:, 0]
                rows, extra = rows[wins], extra[wins]
                word[rows], move[rows], rank[rows] = written[wins], kind, scores[rows, kind, None]
                score[rows] = rank[rows] + extra
            words.append(word * is_open)
            moves.append(move)
            total += score * is_open
            cursor = cursor.after(move).within(end)
            is_open = is_open & (word != END)
        return Written(torch.cat(words[1:], dim=1), torch.cat(moves, dim=1)), total[:, 0]

    def read(self, memory: Memory, source: Source) -> Reading:
        vectors = memory.post.vectors[:, -source.words.shape[1] :]
        every = torch.cat([source.words[..., None], source.stand_ins], dim=-1)  # (B, T, 1 + K)
        strengths = torch.zeros_like(every, dtype=vectors.dtype)
        if memory.favoured is not None:
            table = vectors.new_zeros(len(every), self.words.count + 1).scatter(1, *memory.favoured)
            places = every.flatten(1).clamp(max=self.words.count)
            strengths = table.gather(1, places).view_as(every)
        exists = source.stand_ins != PAD
        own, twin, others = strengths[..., 0], strengths[..., 1], strengths[..., 2:]
        cues = (exists[..., 0], exists[..., 1], own, twin, others.amax(dim=-1))
        return Reading(
            self.copy_gate.hints(vectors, torch.stack(cues, dim=-1)),
            Sequences(self.copy_gate.key(vectors), source.words != PAD),
            exists.any(dim=-1),
            strengths[..., 1:],
        )

    def hint(self, reading: Reading, cursor: Cursor) -> Tensor:
        """Tell the decoder which source token is next: (B, S, D)."""
        rows = torch.arange(len(cursor.place), device=cursor.place.device)[:, None]
        return reading.hints[rows, cursor.place] + self.copy_gate.run(cursor.run)

    def _best_stand_in(
        self, reading: Reading, source: Source, cursor: Cursor, rows: Tensor, state: Tensor
    ) -> tuple[Tensor, Tensor]:
        at = rows, cursor.place[rows, 0]
        options = source.stand_ins[at]
        every = self.stand_in(state[rows, 0], self.embedding, options, reading.strengths[at])
        score, column = every.max(dim=1, keepdim=True)
        return score, options.gather(1, column)

    def _best_word(
        self,
        memory: Memory,
        is_writable: Tensor,
        recent: Tensor,
        cursor: Cursor,
        rows: Tensor,
        state: Tensor,
    ) -> tuple[Tensor, Tensor]:
        """The likeliest word that repeats neither the last one nor any of this run's but its first,
        which is often a stop that will come again."""
        ago = torch.arange(recent.shape[1], 0, -1, device=recent.device)
        is_taken = (ago < cursor.run[rows].clamp(min=2)) & (recent[rows] < self.words.count)
        every = self.word_scores(memory, rows, state[rows, 0]).masked_fill(~is_writable, -torch.inf)
        score, word = every.scatter(1, recent[rows] * is_taken, -torch.inf).max(dim=1, keepdim=True)
        return score, word
