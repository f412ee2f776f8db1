"""Every edit that a post may take.

What each offer would change in a post's pairs of words, and so in any score summed over them.

Choosing the edits that are worth most together.

The copy gate's moves and words, as counts alone would choose them.

The persona paper's encoders before the editing decoder, with shorter paths from the history.

The persona network, with an editor after it and a model of the history's wording beside it.

Format-1 persona models. In `persona+`, the network proposes edits and counts decide.
"""

import math
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from functools import cache, partial
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor, nn

from xstyle.corpus.examples import END, PAD, SPECIALS, START, UNKNOWN
from xstyle.formats.editing import (
    EDIT,
    INVENT,
    REPLACE,
    EditingAids,
    Memory,
    VoiceSettings,
    WordBag,
    Written,
    align,
)
from xstyle.formats.editing_generator import SCORING_WASTE, EditingGenerator
from xstyle.formats.persona_edits import (
    SMALL_EDIT,
    Edit,
    Ending,
    Features,
    Frames,
    Habits,
    Ids,
    Platform,
    Rule,
    Tables,
    Voice,
    Wording,
    edits_of,
    sentence_ends,
)
from xstyle.layers.tensors import map_buckets, padded
from xstyle.layers.transformer import DecoderLayer, Encoder, Sequences
from xstyle.papers.persona import BiAttention, HistoryEncoder, RoutedLayer
from xstyle.settings import Settings
from xstyle.training.generator import Draft, Item, Script, Tokens, truncate_middle
from xstyle.training.ngrams import Floats
from xstyle.training.profile import LONGER, Profile

_SHORTEST_EXCERPT = 0.5  # of the target style's usual length
_EXCERPTS = 3


class Offer(NamedTuple):
    """An edit, and the features from which its gain is predicted."""

    edit: Edit
    kind: str
    features: Features
    cut: int = 0  # where the sentences that it cuts begin, if it cuts any


class Offers:
    """Rewordings by rule, an opening label, and each ending for the post and its excerpts."""

    def __init__(
        self, profile: Profile, rules: Sequence[Rule], habits: Habits, settings: VoiceSettings
    ) -> None:
        self._profile, self._settings = profile, settings
        self.frames = Frames(profile, habits, settings)
        self._rules: dict[tuple[int, str], list[tuple[Tokens, Tokens, Rule]]] = defaultdict(list)
        for rule in rules:
            old, new = tuple(rule.old.split()), tuple(rule.new.split())
            self._rules[rule.style, old[0]].append((old, new, rule))

    def __call__(self, item: Item, platform: Platform) -> list[Offer]:
        ends = sentence_ends(item.source)
        found = list(self._rewordings(item, ends, platform.count))
        found += [
            Offer(Edit(0, 0, words), "opening", {"opening": 1})
            for words in self.frames.openings(item)
        ]
        found += [Offer(e, "repointing", {"repointing": 1}) for e in self.frames.repointings(item)]
        signatures = self.frames.signatures(item)
        for end in [*self._excerpts(item, ends), len(item.source)]:
            body, own = self.frames.split(item.source[:end])
            lost = _cut_features(ends, end)
            for ending in dict.fromkeys(self.frames.endings(body, own, item, signatures)):
                if ending != own or lost:
                    edit = Edit(len(body), len(item.source), ending.words)
                    features = lost | _ending_features(own, ending, item, bool(lost))
                    found.append(Offer(edit, ending.kind or "ending", features, end * bool(lost)))
        return found

    def _excerpts(self, item: Item, ends: Sequence[int]) -> list[int]:
        """Where a post may stop, if it is too long for a style whose posts are short."""
        lengths = self._profile.usual_length
        usual = lengths[self._profile.styles[item.style]]
        is_long = len(item.source) > usual and LONGER * usual < max(lengths.values())
        if not (self._settings.cuts and is_long):
            return []
        late = (end for end in ends[:-1] if end >= _SHORTEST_EXCERPT * usual)
        return [end for end in late if self.frames.may_cut(item.source[:end])][:_EXCERPTS]

    def _rewordings(
        self, item: Item, ends: Sequence[int], count: Callable[[Ids], Ids]
    ) -> Iterator[Offer]:
        source, vocabulary = item.source, self._profile.vocabulary
        ids, size = [START, *vocabulary.encode(source), END], len(vocabulary)
        body = len(self.frames.split(source)[0])
        for place, word in enumerate(source[:body]):
            for old, new, rule in self._rules.get((item.style, word), ()):
                stop = place + len(old)
                if source[place:stop] != old or stop > body:
                    continue
                if rule.kind == "start" and (place or "?" in source[: ends[0]]):
                    continue  # "Want to help?" does not mean "I want to help"
                edit = Edit(place, stop, new)
                if rule.joins:
                    run = np.array(edit.between_neighbours(ids, vocabulary))
                    if (count(run[:-1] * size + run[1:])[[0, -1]] > 1).sum() < rule.joins:
                        continue
                # A cross-post often keeps just the first sentence, so less is at stake after it.
                stake = 1.0 if place < ends[0] else min(1.0, ends[0] / len(source) + 0.2)
                names = ("reword", rule.kind, f"{rule.old} > {rule.new}")
                yield Offer(edit, rule.kind, dict.fromkeys(names, stake))


def _cut_features(ends: Sequence[int], end: int) -> Features:
    """How much is lost of each later sentence. The more that stays, the less of it was wanted."""
    features: Features = defaultdict(float)
    for number, (start, stop) in enumerate(pairwise(ends)):
        if start >= end:
            size = (stop - start) / 10
            features[f"cut sentence {min(number, 3)}"] += size
            features["cut share"] += 30 * size / ends[-1]
            features["cut early"] += 10 * size / start
            features["cut last"] += size * (stop == ends[-1])
    return dict(features)


def _ending_features(own: Ending, new: Ending, item: Item, is_cut: bool) -> Features:
    features = {"labels lost": float(len(own.labels) - len(new.labels))}
    if new.marks != own.marks:
        change = f"marks {' '.join(own.marks)} > {' '.join(new.marks)}"
        features |= {change: 1, f"{change}, link {item.has_link}, cut {is_cut}": 1}
    return features | ({new.kind: 1} if new.kind else {})


class Changes:
    """The pairs of words that each offer takes from a post, and those that it brings."""

    def __init__(self, profile: Profile, source: Tokens, offers: Sequence[Offer]) -> None:
        vocabulary = profile.vocabulary
        ids, self._size = [START, *vocabulary.encode(source), END], len(source) + 1
        runs = [ids, *(offer.edit.between_neighbours(ids, vocabulary) for offer in offers)]
        before = np.array([word for run in runs for word in run[:-1]])
        self.pairs: Ids = before * len(vocabulary) + [w for run in runs for w in run[1:]]
        self._ends = np.cumsum([len(run) - 1 for run in runs])
        self.starts, self.stops = np.array([offer.edit[:2] for offer in offers]).T
        self._cuts = np.array([offer.cut for offer in offers])

    def __call__(self, values: Floats, *, with_cuts: bool = True) -> Floats:
        """How each offer changes the post's sum of `values`, which has one for each pair."""
        sums = np.concatenate([[0], values.cumsum()])
        stops = self.stops if with_cuts else np.where(self._cuts, self._cuts, self.stops)
        return np.diff(sums[self._ends]) - sums[stops + 1] + sums[self.starts]

    def total(self, values: Floats) -> float:
        return float(values[: self._size].sum())

    def in_voice(self, voice: Voice) -> tuple[Floats, Floats]:
        """The changes in log p(voice) / p(anyone), and in log p(anyone).

        The first is summed over whole pairs. Given the word before, it would favour a word that
        the author never uses, as nothing is then surprising after it.
        What is cut counts in neither: a topic that the history lacks is no reason to lose it.
        """
        own, anyone = np.log(voice(self.pairs))
        voiced = own + np.log(voice.lifts(self.pairs)) - anyone
        return self(voiced, with_cuts=False), self(anyone, with_cuts=False)


_SURPRISE = 6.0  # nats: more is mostly a rare word's
_WORD_PRICE = 0.15  # of each token added: the gain counts right n-grams, but not wrong ones
# Without cross-posts no gain can be learnt: our edits then cost, and the network's are trusted.
_UNTAUGHT, _TRUST = {"reword": -0.5, "cut share": -1.0}, 6.0


class Editor:
    """Rewrites a post as the set of offers with the highest worth:

    expected gain - price + force * (log p(style) + log p(voice) / p(anyone))
    """

    def __init__(self, profile: Profile, tables: Tables, settings: VoiceSettings) -> None:
        self._profile, self._tables, self._settings = profile, tables, settings
        self._offers = Offers(profile, tables.rules, tables.habits, settings)

    def __call__(self, item: Item, draft: Tokens, voice: Voice, strength: float) -> Script:
        """`draft` is the network's rewrite. Strength 0.5 gives the settings' own weights."""
        settings, source, guide = self._settings, item.source, self._tables.style
        offers = self.offers(item, draft, voice) if strength and source else []
        if not offers:
            return _script(source, [])
        force, price = (2 * strength) ** 3, settings.price / (2 * strength)
        changes = Changes(self._profile, source, offers)
        voiced, fluent = changes.in_voice(voice)
        weights = self._tables.gains[item.style] or _UNTAUGHT
        gains = np.array(
            [
                sum(weights.get(name, 0) * value for name, value in features.items())
                for features in described(offers, voiced, fluent)
            ]
        )
        evidence = guide.evidence(changes.pairs, item.style)
        growth = [len(offer.edit.words) for offer in offers] - (changes.stops - changes.starts)
        prices = price + _WORD_PRICE * np.maximum(growth, 0)
        trust = _TRUST * np.array([offer.kind == "draft" for offer in offers])
        own = gains + force * (settings.weight * voiced + trust) - prices
        start = changes.total(evidence)

        def worth(sums: Floats) -> Floats:
            lengths = np.maximum(len(source) + sums[:, 2].astype(np.int64), 0)
            style = settings.style_weight * guide.by_wording(
                start + sums[:, 1], lengths, item.style
            )
            length = settings.length_weight * guide.by_length(lengths, item.style)
            return sums[:, 0] + force * (style + length)

        effects = np.stack([own, changes(evidence), growth], axis=1)
        chosen = best_set(effects, _clashes(offers), worth)
        return _script(source, [offers[number].edit for number in np.flatnonzero(chosen)])

    def offers(self, item: Item, draft: Tokens, voice: Voice) -> list[Offer]:
        offers = self._offers(item, voice.platform)
        return [*offers, *self._drafted(item, draft, offers)] if self._settings.drafts else offers

    def _drafted(self, item: Item, draft: Tokens, offers: Sequence[Offer]) -> Iterator[Offer]:
        """The network's edits. Where cross-posts have taught better, only new small ones."""
        source, known = item.source, {offer.edit for offer in offers}
        body = len(self._offers.frames.split(source)[0])
        for edit in edits_of(source, align(source, draft)):
            if self._offers.frames.points_nowhere(item, edit):
                continue
            if not self._tables.gains[item.style]:
                yield Offer(edit, "draft", {})
            elif (
                edit not in known
                and edit.stop <= body
                and 0 < len(edit.words) == edit.stop - edit.start <= SMALL_EDIT
            ):
                yield Offer(edit, "swap", {"reword": 1, "swap": 1})


def described(offers: Sequence[Offer], voiced: Floats, fluent: Floats) -> Iterator[Features]:
    """Each offer's features, with how much nearer it comes to the voice and to the platform."""
    clipped = (values.clip(-_SURPRISE, _SURPRISE).tolist() for values in (voiced, fluent))
    for offer, voice, fluency in zip(offers, *clipped, strict=True):
        stake = offer.features.get("reword", 1)
        more = {f"{offer.kind} voice": stake * voice, f"{offer.kind} fluency": stake * fluency}
        yield offer.features | more


def best_set(
    effects: Floats, clashes: NDArray[np.bool_], worth: Callable[[Floats], Floats]
) -> NDArray[np.bool_]:
    """Hill-climb to a set of rows of `effects`, no two clashing, whose sum has a high worth.

    A move drops a row, or takes one in place of those that it clashes with.
    """
    chosen = np.zeros(len(effects), dtype=bool)
    best = worth(np.zeros_like(effects[:1]))[0]
    while True:
        moves = chosen & ~clashes
        np.fill_diagonal(moves, ~chosen)
        values = worth(moves @ effects)
        if not values.max() > best + 1e-9:
            return chosen
        chosen, best = moves[values.argmax()], values.max()


def _clashes(offers: Sequence[Offer]) -> NDArray[np.bool_]:
    """Which offers overlap. A repointing brings its own final mark."""
    starts = np.array([offer.edit.start for offer in offers])
    stops = np.array([offer.edit.stop + (offer.kind == "repointing") for offer in offers])
    overlaps = starts[:, None] < stops
    return (starts[:, None] == starts) | (overlaps & overlaps.T)


def _script(source: Tokens, edits: Sequence[Edit]) -> Script:
    """The edited post. What an edit leaves as it was is copied, and so keeps its spelling."""
    words, moves = list(source), list(range(len(source)))
    for start, stop, written in sorted(edits, reverse=True):
        inner = align(source[start:stop], written).moves
        words[start:stop] = written
        moves[start:stop] = [start + move if move >= 0 else EDIT for move in inner]
    return Script(tuple(words), tuple(moves))


NEXT, SKIP, FINISH = range(3)  # copy the token at the cursor, a later one, or the end mark
_WRITING = {EDIT: 3, INVENT: 4, REPLACE: 5}
_KINDS = 6


def walk(moves: Sequence[int], length: int) -> tuple[Ids, Ids, Ids]:
    """For each move over a source of `length` tokens: its kind, its state and the cursor before.

    A state is the previous move's kind, and whether the source is used up.
    """
    kinds, cursors, cursor = [], [], 0
    for move in moves:
        cursors.append(cursor)
        if move < 0:
            kinds.append(_WRITING[move])
            cursor = min(cursor + (move == REPLACE), length)
        else:
            kinds.append(NEXT if move == cursor else FINISH if move == length else SKIP)
            cursor = move + 1
    places = np.array(cursors)
    return np.array(kinds), 2 * np.array([_KINDS, *kinds[:-1]]) + (places == length), places


def step_probabilities(
    counts: Floats, voice: Voice, source: Sequence[int], words: Sequence[int], moves: Sequence[int]
) -> Floats:
    """p(move, word) for each of `words` and the end mark, given the steps before.

    Written words come from the voice. A word that is less likely in the voice than in anyone's
    is that much less likely to be copied.
    """
    kinds, states, cursors = walk(moves, len(source))
    before = np.array([START, *words]) * voice.platform.size
    following = np.array([[*words, END], np.array([*source, END])[cursors]])
    own, anyone = (each.reshape(2, -1) for each in voice((before + following).ravel()))
    between = len(source) - 1 - cursors  # tokens after the cursor's, and before the end mark
    weights = counts[states]
    weights[:, NEXT] *= np.minimum(own[1] / anyone[1], 1)
    weights[:, SKIP] *= between > 0
    weights[:, FINISH] *= between >= 0
    chances = weights[np.arange(len(kinds)), kinds] / weights.sum(axis=1)
    chances /= np.where(kinds == SKIP, between, 1)
    return chances * np.where(kinds > FINISH, own[0], 1)


_AIDS = EditingAids()
_LSTM_WASTE = 1000
# By Zipf's law, 2,000 words of anyone's text use the word of rank r about 200 / r times.
_USES_AT_RANK_ONE = 200


class ReadPosts(NamedTuple):
    """Every distinct history post of a batch, encoded once."""

    vectors: Tensor  # (1 + N, D); row 0 stands for an empty history
    rows: dict[Tokens, int]
    ids: dict[Tokens, np.ndarray]


class WordGatedEncoder(HistoryEncoder):
    """With `word_skip`, a post's vector also holds its word vectors, each scaled by a gate."""

    def __init__(self, width: int, layers: int, *, word_skip: bool) -> None:
        super().__init__(width, layers)
        self.word_gate = nn.Linear(2 * width, 1) if word_skip else None

    def forward(self, posts: Sequences) -> Tensor:
        ahead, behind = self.states(posts)
        last = self.last_states(ahead, behind, posts.mask)
        if self.word_gate is None:
            return last
        gates = self.word_gate(torch.cat([ahead, behind, posts.vectors], dim=-1)).sigmoid()[..., 0]
        summed = ((gates * posts.mask)[:, None] @ posts.vectors)[:, 0]
        return last + summed / posts.mask.sum(dim=1, keepdim=True).sqrt()


class PersonaNetwork(EditingGenerator):
    """It is wired by the `history.` settings, as `PersonaGenerator` is."""

    def __init__(self, profile: Profile, settings: Settings, aids: EditingAids = _AIDS) -> None:
        history, width = settings.history, settings.model.width
        is_routed = history.posts > 0 and history.entry in ("gate", "sum")
        routed = partial(RoutedLayer, gated=history.entry == "gate")
        super().__init__(profile, settings, aids, routed if is_routed else DecoderLayer)
        self.style_tokens = nn.Embedding(len(profile.styles), width)
        self.link = nn.Parameter(torch.randn(width) / 2) if aids.link_flag else None
        self.post_encoder = Encoder(self.transformer_config())
        if not history.posts:
            return
        skip = aids.history_word_skip
        self.history_encoder = WordGatedEncoder(width, history.layers, word_skip=skip)
        self.no_history = nn.Parameter(torch.zeros(1, width))
        if is_routed:
            self.bi_attention = BiAttention(
                width,
                settings.model.heads,
                post_aware=history.post_aware,
                history_aware=history.history_aware,
            )
        for layer in self.writer.decoder.stack:
            if skip and isinstance(layer, RoutedLayer):
                layer.history_route.init_identity()

    @property
    def history_posts(self) -> int:
        return self.settings.history.posts

    def read_context(self, items: Sequence[Item]) -> ReadPosts | None:
        if not self.history_posts:
            return None
        posts = list(dict.fromkeys(post for item in items for post in item.history))
        short = [truncate_middle(post, self.settings.history.tokens) for post in posts]

        def read(rows: list[int]) -> Tensor:
            ids = self.ids([short[row] for row in rows])
            return self.history_encoder(Sequences(self.embedding(ids), ids != PAD))

        vectors = (
            [map_buckets(read, list(map(len, short)), _LSTM_WASTE, max_rows=512)] if posts else []
        )
        encode = self.profile.vocabulary.encode
        return ReadPosts(
            torch.cat([self.no_history, *vectors]),
            {post: row for row, post in enumerate(posts, 1)},
            {post: np.array(encode(post), dtype=np.int64) for post in posts},
        )

    def histories(self, items: Sequence[Item], read: ReadPosts) -> Sequences:
        """z_h: one vector for each of an item's earlier posts, (B, M, D)."""
        rows = padded([[read.rows[p] for p in item.history] or [0] for item in items], self.device)
        mask = rows != 0
        mask[:, 0] = True
        return Sequences(nn.functional.embedding(rows, read.vectors), mask)

    def encode(self, source: Sequences, items: Sequence[Item], context: ReadPosts | None) -> Memory:
        style_token = self.style_tokens(self.styles(items))[:, None]  # (B, 1, D)
        if self.link is not None:
            has_link = torch.tensor([[[item.has_link]] for item in items], device=self.device)
            source = source._replace(vectors=source.vectors + has_link * self.link)
        if context is None:
            return Memory(self.post_encoder(source, style_token))
        history, entry = self.histories(items, context), self.settings.history.entry
        words = self.favoured_words(items, context) if self.aids.history_words else None
        if entry == "encoder":
            leading = torch.cat([style_token, history.mean()[:, None]], dim=1)
            return Memory(self.post_encoder(source, leading), favoured=words)
        post = self.post_encoder(source, style_token)  # Eq. 2
        if entry == "start":
            return Memory(post, start=history.mean(), favoured=words)
        post, history = self.bi_attention(post, history)  # Eqs. 5 to 9
        return Memory(post, history, favoured=words)

    def favoured_words(self, items: Sequence[Item], read: ReadPosts) -> WordBag:
        """Our addition: log(1 + uses * rarity) for each word in an item's history."""
        bags = {}
        for history in {item.history for item in items}:
            ids = np.concatenate([[PAD], *(read.ids[post] for post in history)])
            bags[history] = np.unique(ids * (ids < self.writer.words.count), return_counts=True)
        words, uses = zip(*(bags[item.history] for item in items), strict=True)
        ranks = padded(words, self.device)  # the vocabulary is in order of frequency
        strengths = (padded(uses, self.device) * ranks / _USES_AT_RANK_ONE).log1p()
        return WordBag(ranks, strengths * (ranks >= len(SPECIALS)))


_UNTAUGHT_SHARE = 0.3  # of their share, for counts whose moves were learnt from no real cross-post


class PersonaPlusGenerator(PersonaNetwork):
    """In training mode it is the network alone."""

    reads_strength = True
    voice: VoiceSettings
    _packed = torch.zeros(0, dtype=torch.uint8)

    def get_extra_state(self) -> Tensor:
        """The tables as bytes, since their sizes depend on the training posts."""
        return self._packed

    def set_extra_state(self, state: Tensor) -> None:
        if not (len(state) and torch.equal(state.cpu(), self._packed)):
            self.keep(state.cpu().numpy().tobytes())

    def keep(self, tables: bytes) -> None:
        """Authors' names are dropped here, so that no model is saved with them, adapted or new."""
        self.tables = Tables.from_bytes(tables)
        if any(isinstance(author, str) for author, _ in self.tables.counts.profiles):
            self.tables = self.tables._replace(counts=self.tables.counts.numbered())
            tables = self.tables.to_bytes()
        self._packed = torch.frombuffer(bytearray(tables), dtype=torch.uint8)
        self._wording = Wording(self.profile, self.tables.counts)
        self._editor = Editor(self.profile, self.tables, self.voice)

    @torch.no_grad()
    def generate(self, items: Sequence[Item]) -> list[Draft]:
        if self.training:
            return super().generate(items)
        context, is_greedy = self.read_context(items), self.settings.model.beam == 1
        drafts = self.decode(items, context) if is_greedy else super().generate(items)
        moves, scripts, steps = cache(self.moves), [], []
        for item, draft in zip(items, drafts, strict=True):
            voice, script = self._wording.voice(item.history, item.style), draft.script
            if self.voice.editor or not self.strength:
                script = self._editor(item, script.words, voice, self.strength)
            scripts.append(script)
            steps.append(self._counted(item, script.words, voice, moves))
        scores = self._mixed(items, [script.words for script in scripts], steps, context)
        return list(map(Draft, scripts, scores.tolist()))

    def log_likelihood(self, items: Sequence[Item], outputs: Sequence[Tokens]) -> Tensor:
        if self.training:
            return super().log_likelihood(items, outputs)
        moves, steps = cache(self.moves), []
        for item, output in zip(items, outputs, strict=True):
            voice = self._wording.voice(item.history, item.style)
            steps.append(self._counted(item, output, voice, moves))
        return self._mixed(items, outputs, steps, self.read_context(items))

    def moves(self, source: Tokens, output: Tokens, style: int) -> list[int]:
        """The copy gate's moves from `source` to `output`."""
        return self._moves(Item(source, style), align(source, output), self.stand_ins.cpu().numpy())

    def _counted(
        self, item: Item, output: Tokens, voice: Voice, find_moves: Callable[..., list[int]]
    ) -> tuple[list[int], Floats]:
        moves, encode = find_moves(item.source, output, item.style), self.profile.vocabulary.encode
        counts = self.tables.moves[item.style]
        return moves, step_probabilities(counts, voice, encode(item.source), encode(output), moves)

    def _mixed(
        self,
        items: Sequence[Item],
        outputs: Sequence[Tokens],
        steps: Sequence[tuple[list[int], Floats]],
        context: Any,
    ) -> Tensor:
        """log p of each output, where every step is the network's or the counts' by lot."""
        share = self.voice.counts * (1 if any(self.tables.gains) else _UNTAUGHT_SHARE)
        if not (share and self.aids.copy_gate):  # a plain decoder makes no moves
            scripts = [align(i.source, output) for i, output in zip(items, outputs, strict=True)]
            return self.score(items, scripts, context)
        lengths = [max(len(i.source), len(o)) for i, o in zip(items, outputs, strict=True)]
        totals, rare = torch.zeros(len(items), device=self.device), self._rare_shares()
        for rows, source, memory in self._memories(items, lengths, context, SCORING_WASTE):
            words = self.ids([outputs[row] for row in rows])
            moves = padded([steps[row][0] for row in rows], self.device)
            network = self.writer.log_likelihood(memory, source, Written(words, moves))
            styles = self.styles([items[row] for row in rows])[:, None]
            network = network + rare[styles, words] * ((moves == EDIT) | (moves == INVENT))
            counted = torch.ones_like(network)  # padding has probability 1 under both
            for line, row in zip(counted, rows, strict=True):
                line[: len(steps[row][1])] = torch.from_numpy(steps[row][1]).float()
            theirs = network + (math.log1p(-share) if share < 1 else -math.inf)
            totals[rows] = torch.logaddexp(theirs, (share * counted).log()).sum(dim=1)
        return totals

    def _rare_shares(self) -> Tensor:
        """The network has one output for all rare words. The log of each one's share of it."""
        rates = np.array([platform.rates for platform in self._wording.platforms])
        numbers = np.arange(rates.shape[1])
        is_rare = (numbers >= self.writer.words.count) | (numbers == UNKNOWN)
        shares = np.log(rates / rates[:, is_rare].sum(axis=1, keepdims=True)) * is_rare
        return torch.tensor(shares, dtype=torch.float32, device=self.device)
