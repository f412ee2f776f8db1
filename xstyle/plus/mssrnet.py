"""`mssrnet+`: MSSRNet's teacher marks the words that carry style, and a pretrained masked language
model, told the target style, writes others in their place.
"""

import math
from collections import Counter
from collections.abc import Iterator, Sequence
from difflib import SequenceMatcher
from functools import cached_property, lru_cache
from itertools import accumulate
from random import Random
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn.functional import cross_entropy, logsigmoid

from xstyle.corpus.examples import END, PAD, SPECIALS, UNKNOWN, Example
from xstyle.layers.decoding import WRITTEN
from xstyle.layers.tensors import Texts, length_mask, map_buckets, padded
from xstyle.papers.mssrnet import PooledTransformer
from xstyle.settings import Settings
from xstyle.text.tokens import is_word
from xstyle.training.backbone import LoRARewriter
from xstyle.training.generator import DEFAULT_STRENGTH, Draft, Generator, Item, Script, Tokens
from xstyle.training.method import Losses, Method, Phase, Step
from xstyle.training.ngrams import TrigramModel
from xstyle.training.profile import Profile, by_style, thinned
from xstyle.training.training_set import TrainingSet, context_vectors, style_log_ratios

Place = tuple[Item, int]
_SCOPE = 2  # words after an edit that it may have negated
_SURE = 2.0  # log-odds of the target style that are enough, at the usual strength
_STYLE, _GIVING_UP = 4.0, 14.0  # for each log-odds short of that, and at most
_ROUGHEST = 12.0  # beyond this, the counts have merely never seen the words


class Traits(NamedTuple):
    """What is known of a rewrite before its misfit is measured."""

    odds: float  # the teacher's log-odds of the target style
    log_probability: float  # of the fills
    leftover: float  # how far the words that it keeps lean to another style
    lost: float  # words gone that carried content, and no style
    added: int
    repeats: int  # more words said twice than in the post
    unlikeness: float  # of its new words to those that they replace
    roughness: float

    def merit(self, strength: float) -> float:
        force = strength / DEFAULT_STRENGTH
        short = _STYLE * float(np.logaddexp(0, _SURE * force - self.odds)) + 5 * self.leftover
        return (
            self.log_probability
            - force * min(short, _GIVING_UP * force)
            - 3 * self.lost
            - 0.3 * self.added
            - 2 * self.repeats
            - 1.5 * self.unlikeness
            - 0.25 * min(self.roughness, _ROUGHEST)
        )


class Pool(NamedTuple):
    """A post's rewrites. The first is the post itself, which wins if every other is poor."""

    item: Item
    drafts: list[Draft]
    traits: list[Traits]
    misfits: dict[int, float]  # of those that have been on a shortlist

    def shortlist(self, strength: float, count: int) -> list[int]:
        others = range(1, len(self.drafts) if strength else 1)
        return [0, *sorted(others, key=lambda n: -self.traits[n].merit(strength))[:count]]

    def ranked(self, strength: float, shortlist: Sequence[int]) -> list[Draft]:
        """Best first, down to the post itself."""
        order = sorted(shortlist, key=lambda n: self.misfits[n] - self.traits[n].merit(strength))
        return [self.drafts[number] for number in order[: order.index(0) + 1]]


def untouched(script: Script) -> Iterator[int]:
    """The places in the source of the kept words that no edit stands just before."""
    for at, move in enumerate(script.moves):
        before = script.moves[max(0, at - _SCOPE) : at]
        if move >= 0 and before == (*range(max(0, move - _SCOPE), move),):
            yield move


def neighbours(item: Item, script: Script) -> Iterator[tuple[Place, Place]]:
    """Each kept word that has a new neighbour: its place in the post, and in the rewrite."""
    moves, rewritten = (-1, *script.moves, len(item.source)), item._replace(source=script.words)
    for at, (left, move, right) in enumerate(zip(moves, moves[1:], moves[2:], strict=False)):
        is_intact = (left == move - 1 if move else at == 0) and right == move + 1
        if move >= 0 and not is_intact and is_word(item.source[move]):
            yield (item, move), (rewritten, at)


Span = tuple[int, int]
NOTHING = PAD  # in the output layer: the choice to leave a blank empty
_MOST_MARKED, _NEUTRAL = 4, 1.0  # words; log-odds of the old style at which marking stops
_LONGEST_FILL, _LONGEST = 4, 500  # words; subwords that the backbone reads
_REACH = 16  # words on each side of a blank that the backbone reads
_WORDS_TRIED, _HOPELESS = 8, 3.0  # for each blank; nats behind a template's best finished fill
_GAIN = 10.0  # the new vectors must learn faster than the backbone
_OPINION = math.log(2.5)  # of a word's rate in one style to that in another
_COMMON, _RARE = 3.0, 7.0  # -log p of a word that says nothing, and of one that says much
_COUNTED_TOKENS = 2_500_000  # of each style
_WASTE, _ITEMS, _REMEMBERED = 100, 64, 4096
_SHORTLIST, _TOLERATED = 5, 1.0  # rewrites whose misfit is measured; nats that count as none


class Blanked(NamedTuple):
    """A post whose `spans` are being rewritten, from the first on."""

    item: Item
    spans: tuple[Span, ...]
    fills: tuple[Tokens, ...]  # what has been written in each so far
    is_open: tuple[bool, ...]
    log_probability: float = 0.0

    @classmethod
    def of(cls, item: Item, spans: Sequence[Span]) -> "Blanked":
        return cls(item, tuple(spans), ((),) * len(spans), (True,) * len(spans))

    def steps(self) -> Iterator[tuple[str | None, int]]:
        """Each word and the place that it copies. None stands for an open blank's next word."""
        source, done = self.item.source, 0
        for (start, stop), fill, is_open in zip(self.spans, self.fills, self.is_open, strict=True):
            yield from zip(source[done:start], range(done, start), strict=True)
            yield from ((word, WRITTEN) for word in (*fill, *[None] * is_open))
            done = stop
        yield from zip(source[done:], range(done, len(source)), strict=True)

    def context(self) -> list[str | None]:
        """The open blanks and the words near them. A whole long post would cost too much."""
        words = [word for word, _ in self.steps()]
        blanks = [at for at, word in enumerate(words) if word is None]
        return [w for at, w in enumerate(words) if any(abs(at - b) <= _REACH for b in blanks)]

    def after(self, word: str | None, is_last: bool, log_probability: float) -> "Blanked":
        """With a word written in the first open blank, or with that blank left empty."""
        at = self.is_open.index(True)
        fill = self.fills[at] + ((word,) if word else ())
        return self._replace(
            fills=(*self.fills[:at], fill, *self.fills[at + 1 :]),
            is_open=(*self.is_open[:at], not is_last, *self.is_open[at + 1 :]),
            log_probability=self.log_probability + log_probability,
        )

    @property
    def draft(self) -> Draft:
        steps = [(word, move) for word, move in self.steps() if word]
        script = Script(tuple(word for word, _ in steps), tuple(move for _, move in steps))
        return Draft(script, self.log_probability)


class SpanFiller(LoRARewriter, Generator):
    """A blank is filled a word at a time, each with the odds that it is the blank's last."""

    is_writable: Tensor
    leanings: Tensor  # (V,): the widest log-ratio of a word's rates in two styles

    def __init__(self, profile: Profile, settings: Settings) -> None:
        super().__init__(profile, settings)
        self.fetch("masked")
        self.tune(self.backbone.base_model.encoder.layer)
        vocabulary, styles, width = profile.vocabulary, len(profile.styles), self.table.shape[1]
        shape = self.transformer_config(settings.mssrnet.style_layers)
        self.teacher = PooledTransformer(len(vocabulary), styles, shape)
        self.counts = TrigramModel()
        self.register_buffer("leanings", torch.zeros(len(vocabulary)))
        self._subwords = lru_cache(maxsize=2**16)(lambda word: self.spell(f" {word}"))
        count = len(SPECIALS) + (settings.aids.writable_words or len(vocabulary))
        self._forms = vocabulary.forms[:count]
        spelt = [self._subwords(form) or [self.subwords.unk_token_id] for form in self._forms]
        self._spellings = torch.tensor([number for word in spelt for number in word])
        self._offsets = torch.tensor([0, *accumulate(map(len, spelt[:-1]))])
        # The output layer is over the corpus's words. Each has the mean of its subwords' vectors.
        owner = next(each for each in self.backbone.modules() if hasattr(each, "decoder"))
        known = torch.stack([owner.decoder.bias.detach()[word].float().mean() for word in spelt])
        owner.decoder = nn.Identity()
        self.bias = nn.Parameter(known.repeat(styles, 1) / _GAIN)
        self.style_vectors = nn.Parameter(torch.zeros(styles, width))
        self.nothing, self.last = nn.Linear(width, 1), nn.Linear(width, width + 1)
        nn.init.zeros_(self.last.weight)
        is_writable = [form in profile.plain_words for form in self._forms]
        self.register_buffer("is_writable", torch.tensor(is_writable), persistent=False)
        self._pools: dict[Item, Pool] = {}  # while nothing is being trained
        self.register_load_state_dict_post_hook(SpanFiller._forget)

    def train(self, mode: bool = True) -> "SpanFiller":
        if mode:
            self._forget()
        return super().train(mode)

    @property
    def has_strength(self) -> bool:
        return True

    @cached_property
    def opinions(self) -> frozenset[str]:
        leaning = zip(self.profile.vocabulary.forms, self.leanings.tolist(), strict=True)
        return self.profile.plain_words.intersection(w for w, lean in leaning if lean > _OPINION)

    # The teacher

    def odds(self, ids: Tensor, styles: Tensor) -> tuple[Tensor, Tensor]:
        """The log-odds of the target style, for each post (B,), and each token's part (B, T)."""
        states = self.teacher.states(Texts.of(ids))
        weights, scores = self.teacher.pooling.weights(states), self.teacher.output(states.vectors)

        def lead(scores: Tensor) -> Tensor:
            is_target = nn.functional.one_hot(styles, scores.shape[-1]).bool()[:, None]
            rivals = scores.masked_fill(is_target, -torch.inf).logsumexp(dim=-1)
            return (scores * is_target).sum(dim=-1) - rivals

        return lead(weights[:, None] @ scores)[:, 0], weights * lead(scores)

    @torch.no_grad()
    def marked(self, items: Sequence[Item]) -> list[list[int]]:
        """The words that stand most against the target style, the most telling first.

        One after another is hidden from the teacher, until it no longer sees another style.
        """
        ids, styles = self.ids([item.source for item in items]), self.styles(items)
        plain = self.profile.plain_words
        may = [[word in plain and is_word(word) for word in (*item.source, "")] for item in items]
        is_free, found = padded(may, self.device).bool(), [[] for _ in items]  # type: ignore
        for number in range(_MOST_MARKED):
            whole, parts = self.odds(ids, styles)
            worst, places = parts.masked_fill(~is_free, torch.inf).min(dim=1)
            is_needed = worst.isfinite() & ((whole < -_NEUTRAL) | (number == 0))
            for row in is_needed.nonzero()[:, 0].tolist():
                found[row].append(place := int(places[row]))
                ids[row, place], is_free[row, place] = UNKNOWN, False
        return found

    # The masked language model

    def word_vectors(self) -> Tensor:
        spellings, offsets = self._spellings.to(self.device), self._offsets.to(self.device)
        return nn.functional.embedding_bag(spellings, self.table, offsets)

    def next_words(self, posts: Sequence[Blanked]) -> tuple[Tensor, Tensor]:
        """For every open blank, each word's log p, and the log-odds that it ends the blank."""
        blank, rows = self.subwords.mask_token_id, []
        for post in posts:
            spelt = ([blank] if word is None else self._subwords(word) for word in post.context())
            rows.append(self._framed([number for word in spelt for number in word]))
        ids, mask = padded(rows, self.device), length_mask(rows, self.device)
        styles = self.styles([post.item for post in posts])
        inputs = self.table[ids] + self.style_vectors[styles, None].to(self.table.dtype)
        body = self.backbone.base_model
        states = body(inputs_embeds=inputs, attention_mask=mask).last_hidden_state
        head = next(each for each in self.backbone.children() if each is not body)
        is_blank, vectors = (ids == blank) & mask, self.word_vectors()
        blanks, styles = states[is_blank], styles[is_blank.nonzero()[:, 0]]
        scores = (head(blanks) @ vectors.T).float() + _GAIN * self.bias[styles]
        is_begun = [bool(f) for p in posts for f, o in zip(p.fills, p.is_open, strict=True) if o]
        nothing = _GAIN * self.nothing(blanks.float())
        nothing = nothing.masked_fill(nothing.new_tensor(is_begun).bool()[:, None], -1e4)
        ends = self.last(blanks.float())
        return (
            torch.cat([nothing, scores[:, NOTHING + 1 :]], dim=1).log_softmax(dim=1),
            (ends[:, 1:].to(vectors.dtype) @ vectors.T).float() + ends[:, :1],
        )

    def _framed(self, subwords: list[int]) -> list[int]:
        start = self.subwords.cls_token_id or self.subwords.bos_token_id or 0
        return [start, *subwords, self.subwords.sep_token_id or self.subwords.eos_token_id]

    def choice_scores(self, posts: Sequence[Blanked], rests: Sequence[Tokens]) -> Tensor:
        """For every open blank, log p of the next step towards the words that it still lacks."""
        words, ends = self.next_words(posts)
        ids = [self.profile.vocabulary.encode(rest)[0] if rest else NOTHING for rest in rests]
        wanted = torch.tensor(ids, device=self.device)[:, None]
        wanted = wanted.masked_fill(wanted >= len(self._forms), UNKNOWN)
        sizes = torch.tensor(list(map(len, rests)), device=self.device)
        ending = logsigmoid(ends.gather(1, wanted)[:, 0] * torch.where(sizes > 1, -1, 1))
        return words.gather(1, wanted)[:, 0] + ending * (sizes > 0)

    def log_likelihood(self, items: Sequence[Item], outputs: Sequence[Tokens]) -> Tensor:
        """Of the words in which each output differs from its source, given where they stand."""
        steps = [
            (row, post, rest)
            for row, (item, output) in enumerate(zip(items, outputs, strict=True))
            if self._can_read(item.source + output)
            for post, rest in _forced(item, output)
        ]

        def first_blanks(rows: list[int]) -> Tensor:
            posts = [steps[row][1] for row in rows]
            counts = [sum(post.is_open) for post in posts]
            rests = [steps[row][2] for row, n in zip(rows, counts, strict=True) for _ in range(n)]
            return self.choice_scores(posts, rests)[[0, *accumulate(counts[:-1])]]

        totals = 0 * self.style_vectors[0, 0].expand(len(items))  # a copy has no blanks
        if not steps:
            return totals
        scores = map_buckets(first_blanks, [len(post.item.source) for _, post, _ in steps], _WASTE)
        return totals.index_add(0, torch.tensor([s[0] for s in steps], device=self.device), scores)

    def _can_read(self, words: Tokens) -> bool:
        return 0 < sum(len(self._subwords(word)) for word in words) < _LONGEST - 100

    # Rewriting

    def generate(self, items: Sequence[Item]) -> list[Draft]:
        return [drafts[0] for drafts in self.candidates(items, 1)]

    @torch.no_grad()
    def candidates(self, items: Sequence[Item], width: int) -> list[list[Draft]]:
        found: list[list[Draft]] = []
        for start in range(0, len(items), _ITEMS):
            pools = self.pools(items[start : start + _ITEMS])
            shortlists = [pool.shortlist(self.strength, _SHORTLIST) for pool in pools]
            self.measure_misfits(pools, shortlists)
            for pool, shortlist in zip(pools, shortlists, strict=True):
                found.append(pool.ranked(self.strength, shortlist)[:width])
        return found

    def pools(self, items: Sequence[Item]) -> list[Pool]:
        """Each item's rewrites. They are kept, as another strength only ranks them anew."""
        if len(self._pools) > _REMEMBERED:
            self._forget()
        if new := [item for item in dict.fromkeys(items) if item not in self._pools]:
            marked = list(map(self._with_opinions, new, self.marked(new)))
            for item, posts in zip(new, self.filled(new, marked), strict=True):
                posts.sort(key=lambda post: post.log_probability)
                distinct = {post.draft.script.words: post for post in posts}
                distinct.pop((), None)
                distinct.pop(item.source, None)
                drafts = [post.draft for post in (Blanked.of(item, ()), *distinct.values())]
                self._pools[item] = Pool(item, drafts, self.traits(item, drafts), {0: 0.0})
        return [self._pools[item] for item in items]

    def _with_opinions(self, item: Item, marked: Sequence[int]) -> list[int]:
        """With one opinion hidden, the teacher may overlook a second. Word counts do not."""
        against, _ = self.counts.word_scores(
            self.profile.vocabulary.encode(item.source), item.style
        )
        leaning = [int(at) for at in np.argsort(-against) if against[at] > 1.5 * _OPINION]
        opinions = (at for at in leaning if item.source[at] in self.opinions)
        return list(dict.fromkeys([*marked[:1], *opinions, *marked]))[:_MOST_MARKED]

    def _forget(self, *_: object) -> None:
        self._pools = {}

    def filled(self, items: Sequence[Item], marked: Sequence[list[int]]) -> list[list[Blanked]]:
        """A beam search in each of an item's templates."""
        beams = [
            (row, [Blanked.of(item, spans)], [])  # type: ignore[var-annotated]
            for row, (item, places) in enumerate(zip(items, marked, strict=True))
            if self._can_read(item.source)
            for spans in templates(item.source, places, self.profile.plain_words)
        ]
        while waiting := [post for _, active, _ in beams for post in active]:
            grown = iter(self._grown(waiting))
            for _, active, finished in beams:
                posts = [post for _ in active for post in next(grown)]
                posts.sort(key=lambda post: -post.log_probability)
                finished += [post for post in posts if not any(post.is_open)][:_WORDS_TRIED]
                bar = max((post.log_probability for post in finished), default=-math.inf)
                hopeful = [
                    p for p in posts if any(p.is_open) and p.log_probability > bar - _HOPELESS
                ]
                active[:] = hopeful[: self.settings.model.beam]
        found: list[list[Blanked]] = [[] for _ in items]
        for row, _, finished in beams:
            found[row] += finished
        return found

    def _grown(self, posts: Sequence[Blanked]) -> list[list[Blanked]]:
        """Each post's likeliest next steps."""

        def best(rows: list[int]) -> Tensor:
            words, ends = self.next_words([posts[row] for row in rows])
            first = [0, *accumulate(sum(posts[row].is_open) for row in rows[:-1])]
            allowed = self.is_writable.clone()
            allowed[NOTHING] = True
            top = words[first].masked_fill(~allowed, -1e4).topk(min(_WORDS_TRIED, len(allowed)))
            return torch.stack([top.indices, top.values, ends[first].gather(1, top.indices)], dim=2)

        found = map_buckets(best, [len(post.item.source) for post in posts], _WASTE).tolist()
        return [
            [step for word, *scores in row for step in self._steps(post, int(word), *scores)]
            for post, row in zip(posts, found, strict=True)
        ]

    def _steps(self, post: Blanked, word: int, score: float, odds: float) -> Iterator[Blanked]:
        if score < -1e3:
            return
        if word == NOTHING:
            yield post.after(None, True, score)
            return
        ending = min(odds, 0) - math.log1p(math.exp(-abs(odds)))
        yield post.after(self._forms[word], True, score + ending)
        if len(post.fills[post.is_open.index(True)]) + 1 < _LONGEST_FILL:
            yield post.after(self._forms[word], False, score + ending - odds)

    def traits(self, item: Item, drafts: Sequence[Draft]) -> list[Traits]:
        encode, outputs = self.profile.vocabulary.encode, [each.script.words for each in drafts]
        odds, _ = self.odds(self.ids(outputs), self.styles([item] * len(drafts)))
        rough = self.counts.disfluency([encode(item.source)] * len(drafts), [*map(encode, outputs)])
        against, surprise = self.counts.word_scores(encode(item.source), item.style)
        neutral = np.clip(2 - 2 * against / _OPINION, 0, 1)
        telling = np.clip((surprise - _COMMON) / (_RARE - _COMMON), 0, 1)
        content = dict(zip(item.source, neutral * telling, strict=True))
        source, found = Counter(item.source), []
        for draft, own, roughness in zip(drafts, odds.tolist(), rough, strict=True):
            output = Counter(draft.script.words)
            lost, new = tuple((source - output).elements()), tuple((output - source).elements())
            leftover = sum(max(0, against[at] - _OPINION) for at in untouched(draft.script))
            repeats = max(0, output.total() - len(output) - (source.total() - len(source)))
            gone = sum(content[word] for word in lost)
            changes = gone, len(new), repeats, self._unlikeness(lost, new)
            found.append(Traits(own, draft.log_probability, leftover, *changes, roughness))
        return found

    def _unlikeness(self, lost: Tokens, new: Tokens) -> float:
        """Summed over the lost words. A word and its opposite have vectors that are much alike."""
        if not (lost and new):
            return float(len(lost))
        old, now = (
            torch.stack([self.table[self._subwords(word)].float().mean(dim=0) for word in words])
            - self._centre
            for words in (lost, new)
        )
        likeness = torch.cosine_similarity(old[:, None], now, dim=2).nan_to_num()
        return float((1 - likeness.amax(dim=1).clamp(0, 0.6) / 0.6).sum())

    @cached_property
    def _centre(self) -> Tensor:
        return self.word_vectors().float().mean(dim=0)

    def measure_misfits(self, pools: Sequence[Pool], wanted: Sequence[Sequence[int]]) -> None:
        """How much less likely the words beside a rewrite's edits have become.

        A fill can suit its blank and still spoil what follows: "great cleaned".
        """
        jobs = [
            (pool, number, sides)
            for pool, numbers in zip(pools, wanted, strict=True)
            for number in numbers
            if number not in pool.misfits
            for sides in neighbours(pool.item, pool.drafts[number].script)
        ]
        asked = list(dict.fromkeys(side for *_, sides in jobs for side in sides))

        def hidden(rows: list[int]) -> Tensor:
            some = [asked[row] for row in rows]
            posts = [Blanked.of(item, [(at, at + 1)]) for item, at in some]
            return self.choice_scores(posts, [item.source[at : at + 1] for item, at in some])

        lengths = [len(item.source) for item, _ in asked]
        found = map_buckets(hidden, lengths, _WASTE).tolist() if asked else []
        scores = dict(zip(asked, found, strict=True))
        for pool, numbers in zip(pools, wanted, strict=True):
            pool.misfits.update({n: 0.0 for n in numbers if n not in pool.misfits})
        for pool, number, (before, after) in jobs:
            pool.misfits[number] += max(0.0, scores[before] - scores[after] - _TOLERATED)


def templates(source: Tokens, marked: Sequence[int], plain: frozenset[str]) -> list[list[Span]]:
    """Sets of spans to blank: the marked words, fewer of them, and with a neighbour or a gap."""
    if not marked:
        return []
    first, rest = marked[0], [(place, place + 1) for place in marked[1:]]
    is_plain = [word in plain and is_word(word) for word in source]
    options = [[(first, first + 1), *rest[:count]] for count in range(len(rest) + 1)]
    options += [rest] * bool(rest) + [[(first, first), *rest]]
    options += [[(first - 1, first + 1), *rest]] * bool(first and is_plain[first - 1])
    options += [[(first, first + 2), *rest]] * any(is_plain[first + 1 : first + 2])
    return [list(spans) for spans in dict.fromkeys(tuple(_merged(each)) for each in options)]


def _merged(spans: Sequence[Span]) -> list[Span]:
    merged: list[Span] = []
    for start, stop in sorted(spans):
        if merged and start <= merged[-1][1]:
            start, stop = merged[-1][0], max(stop, merged.pop()[1])
        merged.append((start, stop))
    return merged


def _forced(item: Item, output: Tokens) -> Iterator[tuple[Blanked, Tokens]]:
    """The steps from a source to an output, each with the words that its blank still lacks."""
    changes = SequenceMatcher(None, item.source, output, autojunk=False).get_opcodes()
    changes = [change for change in changes if change[0] != "equal"]
    post = Blanked.of(item, [change[1:3] for change in changes])
    for fill in (output[first:last] for *_, first, last in changes):
        for done in range(max(1, len(fill))):
            yield post, fill[done:]
            post = post.after(fill[done] if fill else None, done + 1 >= len(fill), 0.0)


class MSSRNetPlus(Method):
    """Train the teacher. Then learn to put each post's marked words back, given its own style."""

    generator_class = SpanFiller
    generator: SpanFiller
    warm_phases = 0

    def __init__(
        self, generator: SpanFiller, training_set: TrainingSet, settings: Settings
    ) -> None:
        super().__init__(generator, training_set, settings, frozen=generator.teacher)
        self.teacher = generator.teacher
        self.teacher_optimiser = self.add_optimiser("teacher", self.teacher)
        embedding = self.teacher.embedding
        embedding.init_towards(context_vectors(training_set.stream, *embedding.words.shape), 0.35)
        generator.leanings.copy_(_widest_leanings(training_set.sample, generator.profile))
        encode = generator.profile.vocabulary.encode
        shelves = by_style(training_set.posts, generator.profile.styles).values()
        samples = (thinned([post.tokens for post in own], _COUNTED_TOKENS) for own in shelves)
        generator.counts.learn([list(map(encode, posts)) for posts in samples])

    def phases(self) -> list[Phase]:
        return [
            Phase("teacher", self.settings.mssrnet.teacher_steps, self.teacher_step, False),
            Phase("tuning", self.settings.train.steps, self.filling_step),
        ]

    def teacher_step(self, step: Step) -> Losses:
        """Some words are hidden, as they will be when it marks a post."""
        posts = self.training_set.draw_bucket(2 * self.settings.train.batch, step.rng)
        ids, styles = self.generator.ids_of(posts), self.training_set.own_styles(posts)
        is_hidden = torch.rand_like(ids, dtype=torch.float) < self.settings.mssrnet.unknown_noise
        scores = self.teacher(Texts.of(ids.masked_fill(is_hidden & (ids > END), UNKNOWN)))
        loss = cross_entropy(scores, torch.tensor(styles, device=ids.device))
        self.teacher_optimiser.zero_grad()
        loss.backward()
        self.teacher_optimiser.step(self.settings.mssrnet.teacher_rate, step.progress)
        return {"teacher": loss.item()}

    def filling_step(self, step: Step) -> Losses:
        data, rng = self.training_set, step.rng
        posts = data.draw_bucket(self.settings.train.batch, rng)
        self.teacher.eval()
        marked = self.generator.marked([data.in_other_style(post, rng) for post in posts])
        blanked, rests, room = [], [], _REACH * len(posts)  # so long posts cost no more memory
        for post, places in zip(posts, marked, strict=True):
            item = data.in_own_style(post)
            spans = _training_spans(len(item.source), places, rng)
            shown = [rng.randrange(max(1, stop - start)) for start, stop in spans]
            cuts = [(start, start + n, stop) for (start, stop), n in zip(spans, shown, strict=True)]
            if room > 0 and self.generator._can_read(item.source):
                fills = tuple(item.source[start:cut] for start, cut, _ in cuts)
                blanked.append(Blanked.of(item, spans)._replace(fills=fills))
                rests += [item.source[cut:stop] for _, cut, stop in cuts]
                room -= len(blanked[-1].context())
        if not blanked:
            return {}
        loss = -self.generator.choice_scores(blanked, rests).mean()
        self.optimiser.zero_grad()
        loss.backward()
        self.optimiser.step(self.settings.train.rate, step.progress)
        return {"self": loss.item()}


def _training_spans(length: int, marked: Sequence[int], rng: Random) -> list[Span]:
    """The marked words, at times with neighbours. Other blanks teach it when to write no opinion,
    or nothing at all."""
    spans = [
        (max(0, place - (rng.random() < 0.25)), min(length, place + 1 + (rng.random() < 0.15)))
        for place in marked
    ]
    if marked and rng.random() < 0.15:  # the word before, or the gap, with this one in sight
        spans[0] = (max(0, marked[0] - (rng.random() < 0.7)), marked[0])
    if not spans or rng.random() < 0.3:
        start = rng.randrange(length)
        spans.append((start, start + (rng.random() < 0.8)))
    return _merged(spans)


def _widest_leanings(posts: Sequence[Example], profile: Profile) -> Tensor:
    encode, size = profile.vocabulary.encode, len(profile.vocabulary)
    shelves = by_style(posts, profile.styles).values()
    ids = ([number for post in own for number in encode(post.tokens)] for own in shelves)
    uses = np.stack([np.bincount(own, minlength=size) for own in ids], axis=1)
    return torch.from_numpy(np.ptp(style_log_ratios(uses), axis=1))
