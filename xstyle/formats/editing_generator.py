"""What the editing networks of format 1 share: scoring, greedy decoding and beam search."""

from abc import abstractmethod
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np
import regex
import torch
from torch import Tensor, nn

from xstyle.corpus.examples import END, PAD, SPECIALS, UNKNOWN, is_hashtag
from xstyle.formats.editing import (
    EDIT,
    INVENT,
    REPLACE,
    SLACK,
    STAND_INS,
    START,
    WRITING_MOVES,
    Cursor,
    EditingAids,
    EditingDecoder,
    EditRules,
    Memory,
    Reading,
    Source,
    WordDecoder,
    WordLayer,
    Written,
    align,
    has_room,
    with_replacements,
)
from xstyle.layers.tensors import length_buckets, padded, restore_order, select_rows
from xstyle.layers.transformer import (
    Decoder,
    DecoderLayer,
    Embedding,
    LayerCache,
    LayerFactory,
    Sequences,
)
from xstyle.settings import Settings
from xstyle.text.tokens import SENTENCE_END
from xstyle.training.generator import DEFAULT_STRENGTH, Draft, Generator, Item, Script, Tokens
from xstyle.training.profile import Profile

# Tokens of padding that cost as much as running another batch.
SCORING_PADDING, _DECODING_PADDING = 200, 2000
_STRENGTH_RANGE, _SURE_TO_COPY = 14.0, 100.0  # in log odds
_CLAUSE_MARK = regex.compile(r"[,;:，；：|—–]|-+")


@dataclass(frozen=True)
class _Hypotheses:
    """N outputs of equal length so far. Call `step`, choose, then carry on from `after`."""

    writer: WordDecoder
    is_writable: Tensor
    memory: Memory  # by source, as is `reading`; the rest is by output
    reading: Reading | None
    owners: Tensor  # (N,): each output's source
    source: Source
    rules: EditRules | None
    caches: list[LayerCache]
    cursor: Cursor
    written: Written
    scores: Tensor  # (N,): log p so far

    @classmethod
    def start(
        cls,
        writer: WordDecoder,
        memory: Memory,
        source: Source,
        is_writable: Tensor,
        rules: EditRules | None,
    ) -> "_Hypotheses":
        zeros, nothing = torch.zeros_like(source.end), source.words[:, :0]
        return cls(
            writer,
            is_writable,
            memory,
            writer.read(memory, source) if isinstance(writer, EditingDecoder) else None,
            torch.arange(len(zeros), device=zeros.device),
            source,
            rules,
            writer.decoder.init_caches(memory.post, memory.history),
            Cursor(zeros, zeros),
            Written(nothing, nothing),
            zeros[:, 0].float(),
        )

    def select(self, rows: Tensor) -> "_Hypotheses":
        """Keep, or repeat, these outputs."""
        names = ("owners", "source", "rules", "cursor", "written", "scores")
        chosen = {name: select_rows(getattr(self, name), rows) for name in names}
        return replace(self, caches=[cache.select(rows) for cache in self.caches], **chosen)

    def step(self) -> tuple[Tensor, Tensor]:
        """The decoder's states (N, D), and log p of each move (N, T + 3): -inf where barred."""
        writer, cursor, step = self.writer, self.cursor, self.written.words.shape[1]
        previous = self.written.words[:, -1:] if step else torch.full_like(cursor.run, START)
        opening = self.memory._replace(start=select_rows(self.memory.start, self.owners))
        inputs = writer.inputs(opening, previous, step)
        if not isinstance(writer, EditingDecoder) or self.reading is None:
            states = writer.decoder(inputs, self.caches)[:, 0]
            moves = states.new_full(
                (len(states), self.source.words.shape[1] + WRITING_MOVES), -torch.inf
            )
            moves[:, EDIT] = 0
            return states, moves
        reading = select_rows(self.reading, self.owners)
        states = writer.decoder(inputs + writer.hint(reading, cursor), self.caches)
        moves = writer.copy_gate(states, reading.keys, cursor, reading.can_replace)[:, 0]
        may_write = has_room(step, *cursor) & self.is_writable.any()
        if self.rules is not None:
            moves[:, :INVENT].masked_fill_(~self.rules.may_copy(cursor), -torch.inf)
            may_write &= self.rules.may_write(cursor)
        moves[:, INVENT] = -torch.inf
        moves[:, EDIT].masked_fill_(~may_write[:, 0], -torch.inf)
        return states[:, 0], moves

    def named(self, columns: Tensor) -> Tensor:
        """Columns of `step`'s moves as source places, EDIT or REPLACE."""
        places = self.source.words.shape[1]
        return torch.where(columns < places, columns, columns - places - WRITING_MOVES)

    def words(self, move: int, states: Tensor, rows: Tensor) -> tuple[Tensor, Tensor]:
        """log p of the words that `rows` may write by EDIT or REPLACE, and their ids."""
        writer, owners = self.writer, self.owners[rows]
        if move == REPLACE:
            assert isinstance(writer, EditingDecoder) and self.reading is not None
            place = self.cursor.place[rows, 0]
            options, strengths = self.source.stand_ins[rows, place], self.reading.strengths
            scores = writer.stand_in(
                states[rows], writer.embedding, options, strengths[owners, place]
            )
            return scores, options
        scores = writer.word_scores(self.memory, owners, states[rows])
        ids = torch.arange(scores.shape[1], device=scores.device)
        is_barred = ~self.is_writable
        if self.reading is None:  # nothing else makes a decoder without a copy gate stop
            is_late = self.written.words.shape[1] >= self.source.end[rows] + SLACK
            is_barred = is_barred | (is_late & (ids != END))
        return scores.masked_fill(is_barred, -torch.inf), ids.expand_as(scores)

    def after(self, move: Tensor, word: Tensor, score: Tensor) -> "_Hypotheses":
        """Once each output has made a move (N, 1), whose word and log p (N,) these are."""
        words, moves = self.written
        return replace(
            self,
            cursor=self.cursor.after(move).within(self.source.end),
            written=Written(torch.cat([words, word], dim=1), torch.cat([moves, move], dim=1)),
            scores=self.scores + score,
        )


class Outputs(NamedTuple):
    """Any number of outputs for each source of a batch."""

    written: Written  # (N, S)
    owners: Tensor  # (N,): the source's row
    scores: Tensor  # (N,): log p, but for any discount


@torch.no_grad()
def beam_search(
    writer: WordDecoder,
    memory: Memory,
    source: Source,
    is_writable: Tensor,
    rules: EditRules | None,
    width: int,
    discount: float = 0.0,
) -> Outputs:
    """The `width` best outputs found for each source, in the sources' order, best first.

    A score is log p, less the share `discount` of each written word's. An edit's probability is
    spread over many words and a copy's is not, so the likeliest output is often no edit at all.
    """
    hypotheses = _Hypotheses.start(writer, memory, source, is_writable, rules)
    finished = []
    bar = hypotheses.scores.new_full((len(hypotheses.owners), width), -torch.inf)  # finished scores
    while len(hypotheses.owners):
        moves, words, scores = _continuations(hypotheses, width, discount)  # each (N, options)
        totals = (hypotheses.scores[:, None] + scores).flatten()
        parents = torch.arange(len(scores), device=scores.device).repeat_interleave(scores.shape[1])
        owners = hypotheses.owners[parents]
        viable = (totals > bar[owners, -1]).nonzero()[:, 0]  # a score can only fall
        kept = viable[_best_of_each(owners[viable], totals[viable], width)]
        taken = (part.flatten()[kept] for part in (moves, words, scores))
        move, word, score = taken
        hypotheses = hypotheses.select(parents[kept]).after(move[:, None], word[:, None], score)
        hypotheses, done = _without_finished(hypotheses)
        finished.append(done)
        ended = bar.new_full((len(bar), len(done.owners)), -torch.inf)
        ended[done.owners, torch.arange(len(done.owners), device=bar.device)] = done.scores
        bar = torch.cat([bar, ended], dim=1).topk(width, dim=1).values
    every = _joined(finished)
    return select_rows(every, _best_of_each(every.owners, every.scores, width))


def _continuations(
    hypotheses: _Hypotheses, width: int, discount: float
) -> tuple[Tensor, Tensor, Tensor]:
    """Every copy, and the likeliest words of each other move: moves, words and log p."""
    states, moves = hypotheses.step()
    rows, copied = torch.arange(len(moves), device=moves.device), hypotheses.source.words
    places = torch.arange(copied.shape[1], device=moves.device).expand_as(copied)
    options = [(places, copied, moves[:, : copied.shape[1]])]
    for kind in (EDIT, REPLACE):
        if moves[:, kind].isfinite().any():
            scores, words = hypotheses.words(kind, states, rows)
            scores, columns = scores.nan_to_num(-torch.inf, neginf=-torch.inf).topk(
                min(width, scores.shape[1])
            )
            named = torch.full_like(columns, kind)
            scores = moves[:, kind, None] + (1 - discount) * scores
            options.append((named, words.gather(1, columns), scores))
    named, words, scores = (torch.cat(parts, dim=1) for parts in zip(*options, strict=True))
    return named, words, scores


def _best_of_each(owners: Tensor, scores: Tensor, count: int) -> Tensor:
    """The places of each owner's `count` highest scores, by owner and then by score."""
    order = scores.argsort(descending=True, stable=True)
    order = order[owners[order].argsort(stable=True)]
    grouped = owners[order]
    rank = torch.arange(len(order), device=order.device) - torch.searchsorted(grouped, grouped)
    return order[rank < count]


def _without_finished(hypotheses: _Hypotheses) -> tuple[_Hypotheses, Outputs]:
    is_done = hypotheses.written.words[:, -1] == END
    done = select_rows(Outputs(hypotheses.written, hypotheses.owners, hypotheses.scores), is_done)
    return hypotheses.select((~is_done).nonzero()[:, 0]) if is_done.any() else hypotheses, done


def _joined(parts: Sequence[Outputs]) -> Outputs:
    steps = parts[-1].written.words.shape[1]

    def stacked(tensors: Sequence[Tensor]) -> Tensor:
        return torch.cat([nn.functional.pad(each, (0, steps - each.shape[1])) for each in tensors])

    written, owners, scores = zip(*parts, strict=True)
    words, moves = map(stacked, zip(*written, strict=True))
    return Outputs(Written(words, moves), torch.cat(owners), torch.cat(scores))


class EditingGenerator(Generator):
    """An encoder of the method's own, before a Transformer decoder."""

    stand_ins: Tensor
    is_writable: Tensor
    reads_strength = False  # true of a subclass that applies `strength` itself

    def __init__(
        self,
        profile: Profile,
        settings: Settings,
        aids: EditingAids,
        layer: LayerFactory = DecoderLayer,
    ) -> None:
        super().__init__(profile, settings)
        self.aids, vocabulary = aids, profile.vocabulary
        count = len(vocabulary)
        if aids.copy_gate and settings.aids.writable_words:
            count = min(count, len(SPECIALS) + settings.aids.writable_words)
        # The decoder. Stored weights have it under this name.
        self.writer = (EditingDecoder if aids.copy_gate else WordDecoder)(
            Embedding(len(vocabulary), settings.model.width),
            Decoder(self.transformer_config(settings.model.decoder_layers), layer),
            WordLayer(count, settings.model.width, tied=settings.aids.tied_embeddings),
        )
        # With a copy gate, facts can only be copied. Without one, they must be written.
        is_writable = [
            form in profile.plain_words if aids.copy_gate else number >= END
            for number, form in enumerate(vocabulary.forms[:count])
        ]
        self.register_buffer("is_writable", torch.tensor(is_writable), persistent=False)
        table = torch.zeros(len(profile.styles), len(vocabulary), STAND_INS, dtype=torch.int32)
        self.register_buffer("stand_ins", table)

    @property
    def embedding(self) -> Embedding:
        return self.writer.embedding

    @property
    def has_strength(self) -> bool:
        return self.reads_strength or isinstance(self.writer, EditingDecoder)

    @contextmanager
    def at_strength(self, strength: float | None) -> Iterator[None]:
        """Shift the copy gate's odds of copying the next token. At 0.5 they are as trained."""
        if strength in (None, DEFAULT_STRENGTH) or self.reads_strength:
            with super().at_strength(strength):
                yield
            return
        assert isinstance(self.writer, EditingDecoder)
        bias = self.writer.copy_gate.skip.bias.detach()
        trained = bias.clone()
        bias[0] += _STRENGTH_RANGE * (DEFAULT_STRENGTH - strength) if strength else _SURE_TO_COPY
        try:
            yield
        finally:
            bias.copy_(trained)

    def read_context(self, items: Sequence[Item]) -> Any:
        """Work that all the items share, done once and given to `encode`."""
        return None

    @abstractmethod
    def encode(self, source: Sequences, items: Sequence[Item], context: Any) -> Memory:
        """Encode the items, whose embedded sources are `source`."""

    def embed(self, ids: Tensor) -> Sequences:
        return Sequences(self.embedding.with_positions(ids), ids != PAD)

    def log_likelihood(self, items: Sequence[Item], outputs: Sequence[Tokens]) -> Tensor:
        scripts = [align(item.source, output) for item, output in zip(items, outputs, strict=True)]
        return self.score(items, scripts, self.read_context(items))

    def score(self, items: Sequence[Item], scripts: Sequence[Script], context: Any) -> Tensor:
        """log p of each script under teacher forcing: (B,)."""
        pairs = list(zip(items, scripts, strict=True))
        lengths = [max(len(item.source), len(script.words)) for item, script in pairs]
        groups, scores, stand_ins = [], [], self.stand_ins.cpu().numpy()
        for rows, source, memory in self._memories(items, lengths, context, SCORING_PADDING):
            moves = [self._moves(*pairs[row], stand_ins) for row in rows]
            words = self.ids([scripts[row].words for row in rows])
            output = Written(words, padded(moves, self.device))
            per_token = self.writer.log_likelihood(memory, source, output)
            groups.append(rows)
            scores.append(per_token.sum(dim=1))
        return restore_order(groups, scores)

    def score_written(
        self, source: Source, memory: Memory, written: Written, owners: Tensor
    ) -> Tensor:
        """log p (N,) of outputs that belong to the rows `owners` of an encoded batch."""
        asked = select_rows(memory, owners), select_rows(source, owners)
        return self.writer.log_likelihood(*asked, written).sum(dim=1)

    def generate(self, items: Sequence[Item]) -> list[Draft]:
        with torch.no_grad():
            if self.settings.model.beam > 1 or self.aids.spans:
                return [drafts[0] for drafts in self.candidates(items, self.settings.model.beam)]
            return self.decode(items, self.read_context(items))

    @torch.no_grad()
    def candidates(self, items: Sequence[Item], width: int) -> list[list[Draft]]:
        """Each item's likeliest rewrites by beam search, at most `width` of them, best first."""
        drafts: list[list[Draft]] = [[] for _ in items]
        lengths, context = [len(item.source) for item in items], self.read_context(items)
        discount = self.aids.word_discount
        for rows, source, memory in self._memories(items, lengths, context, _DECODING_PADDING):
            rules = self.edit_rules([items[row] for row in rows])
            written, owners, _ = beam_search(
                self.writer, memory, source, self.is_writable, rules, width, discount
            )
            parts = (*written, owners, self.score_written(source, memory, written, owners))
            for words, moves, owner, score in zip(*(p.tolist() for p in parts), strict=True):
                row = rows[owner]
                drafts[row].append(Draft(self.script(items[row].source, words, moves), score))
        return drafts

    @torch.no_grad()
    def decode(self, items: Sequence[Item], context: Any) -> list[Draft]:
        """Decode greedily."""
        drafts = {}
        lengths = [len(item.source) for item in items]
        for rows, source, memory in self._memories(items, lengths, context, _DECODING_PADDING):
            rules = self.edit_rules([items[row] for row in rows])
            written, scores = self.writer.decode(memory, source, self.is_writable, rules)
            outputs = zip(written.words.tolist(), written.moves.tolist(), scores, strict=True)
            for row, (words, moves, score) in zip(rows, outputs, strict=True):
                drafts[row] = Draft(self.script(items[row].source, words, moves), float(score))
        return [drafts[row] for row in range(len(items))]

    def read(self, items: Sequence[Item], context: Any) -> tuple[Source, Memory]:
        """Encode the items as one padded batch."""
        ids = self.ids([item.source for item in items])
        source = Source(ids, self.stand_ins[self.styles(items)[:, None], ids].long())
        return source, self.encode(self.embed(ids), items, context)

    def _memories(
        self, items: Sequence[Item], lengths: Sequence[int], context: Any, max_padding: int
    ) -> Iterator[tuple[list[int], Source, Memory]]:
        for rows in length_buckets(lengths, max_padding):
            yield rows, *self.read([items[row] for row in rows], context)

    def _moves(self, item: Item, script: Script, stand_ins: np.ndarray) -> list[int]:
        """The script's moves as the copy gate makes them, down to copying the end token."""
        encode, table = self.profile.vocabulary.encode, stand_ins[item.style]

        def is_stand_in(displaced: str, word: str) -> bool:
            old, new = encode([displaced, word])
            return new in table[old].tolist()

        return [*with_replacements(item.source, script, is_stand_in).moves, len(item.source)]

    def script(self, source: Tokens, words: list[int], moves: list[int]) -> Script:
        """The decoder's output as words, where copies keep the source's unknown ones."""
        length = next((step for step, word in enumerate(words) if word < UNKNOWN), len(words))
        forms = self.profile.vocabulary.forms
        steps = zip(words[:length], moves, strict=False)
        return Script(
            tuple(forms[word] if move < 0 else source[move] for word, move in steps),
            tuple(moves[:length]),
        )

    def edit_rules(self, items: Sequence[Item]) -> EditRules | None:
        if not self.aids.edit_rules:
            return None
        profile = self.profile
        facts = [[*(word not in profile.plain_words for word in item.source), 0] for item in items]
        is_long = [
            len(item.source) > profile.usual_length[profile.styles[item.style]] for item in items
        ]
        gaps = [
            [True] * (len(item.source) + 1) if self.aids.spans else _boundaries(item.source)
            for item in items
        ]
        return EditRules(
            padded(gaps, self.device).bool(),
            padded(facts, self.device).bool(),
            torch.tensor(is_long, device=self.device) & (not self.aids.spans),
        )


def _boundaries(tokens: Tokens) -> list[bool]:
    """For each gap, from before the first token to after the last: may a clause end here?"""
    is_mark = [
        bool(SENTENCE_END.fullmatch(token) or _CLAUSE_MARK.fullmatch(token)) for token in tokens
    ]
    gaps = [
        before or after for before, after in zip([True, *is_mark], [*is_mark, True], strict=True)
    ]
    for place in range(1, len(tokens)):
        closes_quote = tokens[place] in '"”)' and is_mark[place - 1]
        in_final_tags = all(map(is_hashtag, tokens[place:]))
        gaps[place + 1] |= closes_quote
        gaps[place] |= in_final_tags
    return gaps
