"""`mssrnet+`: a masked language model replaces the words that carry a post's style.

It is our own system, and reads no history.

1. Select. MSSRNet's teacher, a small style classifier, picks up to four words that contradict the
   target style. Word counts add opinions that it overlooks.
2. Fill. The pretrained model has been tuned to restore a post's selected words, given its style.
   Given another style, it writes up to four words in each blank, or none, for several `templates`.
3. Rank. `_Features.score` weighs style against content and fluency. The post itself is a
   candidate, and wins if every rewrite is poor.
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

Span = tuple[int, int]
_Position = tuple[Item, int]
_EMPTY = PAD  # in the output layer: the choice to leave a blank empty
_MAX_PADDING, _MAX_BATCH, _CACHED_POSTS = 100, 64, 4096
# Selecting
_MAX_SELECTED = 4  # words
_NEUTRAL_LOG_ODDS = 1.0  # of the old style, below which no more are selected
_OPINION = math.log(2.5)  # the log-ratio of an opinion word's rates in two styles
_COUNTED_TOKENS = 2_500_000  # of each style
# Filling
_MAX_FILL, _MAX_SUBWORDS = 4, 400  # words in a blank; subwords in a post
_CONTEXT = 16  # words on each side of a blank that the backbone reads
_TOP_WORDS, _BEAM_MARGIN = 8, 3.0  # for each blank; nats behind the best finished fill
_RATE_MULTIPLIER = 10.0  # the new parameters must learn faster than the backbone
# Ranking
_TARGET_LOG_ODDS = 2.0  # of the target style: enough at the default strength
_STYLE_WEIGHT, _MAX_STYLE_PENALTY = 4.0, 14.0  # for each unit short of that; in all
_NEGATION_SCOPE = 2  # words after an edit that it may have negated
_COMMON, _RARE = 3.0, 7.0  # -log p of a function word, and of a content word
_MAX_DISFLUENCY = 12.0  # beyond this, the counts have merely never seen the words
_SHORTLIST, _TOLERANCE = 5, 1.0  # rewrites whose context loss is measured; nats of it that are free


class MaskedPost(NamedTuple):
    """A post whose `spans` are blanks, which are filled from the first on."""

    item: Item
    spans: tuple[Span, ...]
    fills: tuple[Tokens, ...]  # what has been written in each so far
    is_open: tuple[bool, ...]
    log_probability: float = 0.0

    @classmethod
    def of(cls, item: Item, spans: Sequence[Span]) -> "MaskedPost":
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
        return [w for at, w in enumerate(words) if any(abs(at - b) <= _CONTEXT for b in blanks)]

    def after(self, word: str | None, is_last: bool, log_probability: float) -> "MaskedPost":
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


class _Features(NamedTuple):
    """What a candidate rewrite is ranked by, apart from its context loss."""

    log_odds: float  # the teacher's log-odds of the target style
    log_probability: float  # of the fills
    leftover: float  # how strongly the words that it keeps belong to another style
    lost: float  # words gone that carried content, and no style
    added: int
    repeats: int  # more words said twice than in the post
    dissimilarity: float  # of its new words to those that they replace
    disfluency: float

    def score(self, strength: float) -> float:
        """Higher is better. The penalties are in nats, and their weights were chosen on dev.

        More `strength` asks the teacher to be surer, and makes keeping the post cost more.
        """
        scale = strength / DEFAULT_STRENGTH
        shortfall = float(np.logaddexp(0, _TARGET_LOG_ODDS * scale - self.log_odds))
        style_penalty = _STYLE_WEIGHT * shortfall + 5 * self.leftover
        return (
            self.log_probability
            - scale * min(style_penalty, _MAX_STYLE_PENALTY * scale)
            - 3 * self.lost
            - 0.3 * self.added
            - 2 * self.repeats
            - 1.5 * self.dissimilarity
            - 0.25 * min(self.disfluency, _MAX_DISFLUENCY)
        )


class _Candidates(NamedTuple):
    """A post's candidate rewrites. The first is the post itself."""

    item: Item
    drafts: list[Draft]
    features: list[_Features]
    context_losses: dict[int, float]  # of those that have been on a shortlist

    def shortlist(self, strength: float, count: int) -> list[int]:
        others = range(1, len(self.drafts) if strength else 1)
        return [0, *sorted(others, key=lambda n: -self.features[n].score(strength))[:count]]

    def ranked(self, strength: float, shortlist: Sequence[int]) -> list[Draft]:
        """Best first, down to the post itself."""
        costs = {n: self.context_losses[n] - self.features[n].score(strength) for n in shortlist}
        order = sorted(shortlist, key=costs.__getitem__)
        return [self.drafts[number] for number in order[: order.index(0) + 1]]


class SpanFiller(LoRARewriter, Generator):
    """Fills each blank a word at a time, and predicts with each word whether the blank ends."""

    is_writable: Tensor
    leanings: Tensor  # (V,): the largest log-ratio of a word's rates in two styles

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
        self.bias = nn.Parameter(known.repeat(styles, 1) / _RATE_MULTIPLIER)
        self.style_vectors = nn.Parameter(torch.zeros(styles, width))
        self.nothing, self.last = nn.Linear(width, 1), nn.Linear(width, width + 1)
        nn.init.zeros_(self.last.weight)
        is_writable = [form in profile.plain_words for form in self._forms]
        self.register_buffer("is_writable", torch.tensor(is_writable), persistent=False)
        self._rankings: dict[Item, _Candidates] = {}  # while nothing is being trained
        self.register_load_state_dict_post_hook(SpanFiller._clear_cache)

    def train(self, mode: bool = True) -> "SpanFiller":
        if mode:
            self._clear_cache()
        return super().train(mode)

    @property
    def has_strength(self) -> bool:
        return True

    @cached_property
    def opinions(self) -> frozenset[str]:
        by_ratio = zip(self.profile.vocabulary.forms, self.leanings.tolist(), strict=True)
        return self.profile.plain_words.intersection(w for w, ratio in by_ratio if ratio > _OPINION)

    # The teacher

    def style_log_odds(self, ids: Tensor, styles: Tensor) -> tuple[Tensor, Tensor]:
        """The log-odds of the target style, for each post (B,), and each token's part (B, T)."""
        states = self.teacher.states(Texts.of(ids))
        weights, scores = self.teacher.pooling.weights(states), self.teacher.output(states.vectors)

        def of_target(scores: Tensor) -> Tensor:
            is_target = nn.functional.one_hot(styles, scores.shape[-1]).bool()[:, None]
            rivals = scores.masked_fill(is_target, -torch.inf).logsumexp(dim=-1)
            return (scores * is_target).sum(dim=-1) - rivals

        return of_target(weights[:, None] @ scores)[:, 0], weights * of_target(scores)

    @torch.no_grad()
    def select_words(self, items: Sequence[Item]) -> list[list[int]]:
        """The positions of the words that most contradict the target style, strongest first.

        One after another is hidden from the teacher, until it no longer sees another style.
        """
        ids, styles = self.ids([item.source for item in items]), self.styles(items)
        plain = self.profile.plain_words
        may = [[word in plain and is_word(word) for word in (*item.source, "")] for item in items]
        is_free, found = padded(may, self.device).bool(), [[] for _ in items]  # type: ignore
        for number in range(_MAX_SELECTED):
            whole, parts = self.style_log_odds(ids, styles)
            worst, places = parts.masked_fill(~is_free, torch.inf).min(dim=1)
            is_needed = worst.isfinite() & ((whole < -_NEUTRAL_LOG_ODDS) | (number == 0))
            for row in is_needed.nonzero()[:, 0].tolist():
                found[row].append(place := int(places[row]))
                ids[row, place], is_free[row, place] = UNKNOWN, False
        return found

    # The masked language model

    def word_vectors(self) -> Tensor:
        spellings, offsets = self._spellings.to(self.device), self._offsets.to(self.device)
        return nn.functional.embedding_bag(spellings, self.table, offsets)

    def next_words(self, posts: Sequence[MaskedPost]) -> tuple[Tensor, Tensor]:
        """For every open blank, each word's log p, and the log-odds that it ends the blank."""
        blank, rows = self.subwords.mask_token_id, []
        for post in posts:
            spelt = ([blank] if word is None else self._subwords(word) for word in post.context())
            rows.append(self._with_special_tokens([number for word in spelt for number in word]))
        ids, mask = padded(rows, self.device), length_mask(rows, self.device)
        styles = self.styles([post.item for post in posts])
        inputs = self.table[ids] + self.style_vectors[styles, None].to(self.table.dtype)
        body = self.backbone.base_model
        states = body(inputs_embeds=inputs, attention_mask=mask).last_hidden_state
        head = next(each for each in self.backbone.children() if each is not body)
        is_blank, vectors = (ids == blank) & mask, self.word_vectors()
        blanks, styles = states[is_blank], styles[is_blank.nonzero()[:, 0]]
        scores = (head(blanks) @ vectors.T).float() + _RATE_MULTIPLIER * self.bias[styles]
        is_begun = [bool(f) for p in posts for f, o in zip(p.fills, p.is_open, strict=True) if o]
        nothing = _RATE_MULTIPLIER * self.nothing(blanks.float())
        nothing = nothing.masked_fill(nothing.new_tensor(is_begun).bool()[:, None], -1e4)
        ends = self.last(blanks.float())
        return (
            torch.cat([nothing, scores[:, _EMPTY + 1 :]], dim=1).log_softmax(dim=1),
            (ends[:, 1:].to(vectors.dtype) @ vectors.T).float() + ends[:, :1],
        )

    def _with_special_tokens(self, subwords: list[int]) -> list[int]:
        start = self.subwords.cls_token_id or self.subwords.bos_token_id or 0
        return [start, *subwords, self.subwords.sep_token_id or self.subwords.eos_token_id]

    def choice_scores(self, posts: Sequence[MaskedPost], rests: Sequence[Tokens]) -> Tensor:
        """For every open blank, log p of the next step towards the words that it still lacks."""
        words, ends = self.next_words(posts)
        ids = [self.profile.vocabulary.encode(rest)[0] if rest else _EMPTY for rest in rests]
        chosen = torch.tensor(ids, device=self.device)[:, None]
        chosen = chosen.masked_fill(chosen >= len(self._forms), UNKNOWN)
        sizes = torch.tensor(list(map(len, rests)), device=self.device)
        ending = logsigmoid(ends.gather(1, chosen)[:, 0] * torch.where(sizes > 1, -1, 1))
        return words.gather(1, chosen)[:, 0] + ending * (sizes > 0)

    def log_likelihood(self, items: Sequence[Item], outputs: Sequence[Tokens]) -> Tensor:
        """Of the words in which each output differs from its source, given where they stand."""
        steps = [
            (row, post, rest)
            for row, (item, output) in enumerate(zip(items, outputs, strict=True))
            if self.can_read(item.source + output)
            for post, rest in _forced_steps(item, output)
        ]

        def first_blanks(rows: list[int]) -> Tensor:
            posts = [steps[row][1] for row in rows]
            counts = [sum(post.is_open) for post in posts]
            rests = [steps[row][2] for row, n in zip(rows, counts, strict=True) for _ in range(n)]
            return self.choice_scores(posts, rests)[[0, *accumulate(counts[:-1])]]

        totals = 0 * self.style_vectors[0, 0].expand(len(items))  # a copy has no blanks
        if not steps:
            return totals
        scores = map_buckets(
            first_blanks, [len(post.item.source) for _, post, _ in steps], _MAX_PADDING
        )
        return totals.index_add(0, torch.tensor([s[0] for s in steps], device=self.device), scores)

    def can_read(self, words: Tokens) -> bool:
        return 0 < sum(len(self._subwords(word)) for word in words) < _MAX_SUBWORDS

    # Rewriting

    def generate(self, items: Sequence[Item]) -> list[Draft]:
        return [drafts[0] for drafts in self.candidates(items, 1)]

    @torch.no_grad()
    def candidates(self, items: Sequence[Item], width: int) -> list[list[Draft]]:
        found: list[list[Draft]] = []
        for start in range(0, len(items), _MAX_BATCH):
            rankings = self._rank(items[start : start + _MAX_BATCH])
            shortlists = [ranking.shortlist(self.strength, _SHORTLIST) for ranking in rankings]
            self._measure_context_losses(rankings, shortlists)
            for ranking, shortlist in zip(rankings, shortlists, strict=True):
                found.append(ranking.ranked(self.strength, shortlist)[:width])
        return found

    def _rank(self, items: Sequence[Item]) -> list[_Candidates]:
        """Each item's candidates. They are cached, as another strength only changes their order."""
        if len(self._rankings) > _CACHED_POSTS:
            self._clear_cache()
        if new := [item for item in dict.fromkeys(items) if item not in self._rankings]:
            selected = list(map(self._with_opinions, new, self.select_words(new)))
            for item, posts in zip(new, self._beam_search(new, selected), strict=True):
                posts.sort(key=lambda post: post.log_probability)
                distinct = {post.draft.script.words: post for post in posts}
                distinct.pop((), None)
                distinct.pop(item.source, None)
                drafts = [post.draft for post in (MaskedPost.of(item, ()), *distinct.values())]
                self._rankings[item] = _Candidates(
                    item, drafts, self._features(item, drafts), {0: 0.0}
                )
        return [self._rankings[item] for item in items]

    def _with_opinions(self, item: Item, selected: Sequence[int]) -> list[int]:
        """With one opinion hidden, the teacher may overlook a second. Word counts do not."""
        ids = self.profile.vocabulary.encode(item.source)
        against, _ = self.counts.word_scores(ids, item.style)
        by_ratio = [int(at) for at in np.argsort(-against) if against[at] > 1.5 * _OPINION]
        opinions = (at for at in by_ratio if item.source[at] in self.opinions)
        return list(dict.fromkeys([*selected[:1], *opinions, *selected]))[:_MAX_SELECTED]

    def _clear_cache(self, *_: object) -> None:
        self._rankings = {}

    def _beam_search(
        self, items: Sequence[Item], selected: Sequence[list[int]]
    ) -> list[list[MaskedPost]]:
        """A beam search in each of an item's templates."""
        beams = [
            (row, [MaskedPost.of(item, spans)], [])  # type: ignore[var-annotated]
            for row, (item, places) in enumerate(zip(items, selected, strict=True))
            if self.can_read(item.source)
            for spans in templates(item.source, places, self.profile.plain_words)
        ]
        while waiting := [post for _, active, _ in beams for post in active]:
            expanded = iter(self._expand(waiting))
            for _, active, finished in beams:
                posts = [post for _ in active for post in next(expanded)]
                posts.sort(key=lambda post: -post.log_probability)
                finished += [post for post in posts if not any(post.is_open)][:_TOP_WORDS]
                best = max((post.log_probability for post in finished), default=-math.inf)
                close = (post for post in posts if post.log_probability > best - _BEAM_MARGIN)
                active[:] = [post for post in close if any(post.is_open)][
                    : self.settings.model.beam
                ]
        found: list[list[MaskedPost]] = [[] for _ in items]
        for row, _, finished in beams:
            found[row] += finished
        return found

    def _expand(self, posts: Sequence[MaskedPost]) -> list[list[MaskedPost]]:
        """Each post's likeliest next steps."""

        def best(rows: list[int]) -> Tensor:
            words, ends = self.next_words([posts[row] for row in rows])
            first = [0, *accumulate(sum(posts[row].is_open) for row in rows[:-1])]
            allowed = self.is_writable.clone()
            allowed[_EMPTY] = True
            top = words[first].masked_fill(~allowed, -1e4).topk(min(_TOP_WORDS, len(allowed)))
            return torch.stack([top.indices, top.values, ends[first].gather(1, top.indices)], dim=2)

        found = map_buckets(best, [len(post.item.source) for post in posts], _MAX_PADDING).tolist()
        return [
            [step for word, *scores in row for step in self._steps(post, int(word), *scores)]
            for post, row in zip(posts, found, strict=True)
        ]

    def _steps(
        self, post: MaskedPost, word: int, score: float, log_odds: float
    ) -> Iterator[MaskedPost]:
        if score < -1e3:
            return
        if word == _EMPTY:
            yield post.after(None, True, score)
            return
        ending = min(log_odds, 0) - math.log1p(math.exp(-abs(log_odds)))
        yield post.after(self._forms[word], True, score + ending)
        if len(post.fills[post.is_open.index(True)]) + 1 < _MAX_FILL:
            yield post.after(self._forms[word], False, score + ending - log_odds)

    def _features(self, item: Item, drafts: Sequence[Draft]) -> list[_Features]:
        encode, outputs = self.profile.vocabulary.encode, [each.script.words for each in drafts]
        log_odds, _ = self.style_log_odds(self.ids(outputs), self.styles([item] * len(drafts)))
        disfluencies = self.counts.disfluency(
            [encode(item.source)] * len(drafts), [*map(encode, outputs)]
        )
        against, surprisal = self.counts.word_scores(encode(item.source), item.style)
        neutral = np.clip(2 - 2 * against / _OPINION, 0, 1)
        informative = np.clip((surprisal - _COMMON) / (_RARE - _COMMON), 0, 1)
        content = dict(zip(item.source, neutral * informative, strict=True))
        source, found = Counter(item.source), []
        for draft, own, disfluency in zip(drafts, log_odds.tolist(), disfluencies, strict=True):
            output = Counter(draft.script.words)
            lost, new = tuple((source - output).elements()), tuple((output - source).elements())
            leftover = sum(max(0, against[at] - _OPINION) for at in untouched(draft.script))
            repeats = max(0, output.total() - len(output) - (source.total() - len(source)))
            gone = sum(content[word] for word in lost)
            changes = gone, len(new), repeats, self._dissimilarity(lost, new)
            found.append(_Features(own, draft.log_probability, leftover, *changes, disfluency))
        return found

    def _dissimilarity(self, lost: Tokens, new: Tokens) -> float:
        """Summed over the lost words. Opposites have similar vectors, so they cost little."""
        if not (lost and new):
            return float(len(lost))
        old, now = (
            torch.stack([self.table[self._subwords(word)].float().mean(dim=0) for word in words])
            - self._centre
            for words in (lost, new)
        )
        similarity = torch.cosine_similarity(old[:, None], now, dim=2).nan_to_num()
        return float((1 - similarity.amax(dim=1).clamp(0, 0.6) / 0.6).sum())

    @cached_property
    def _centre(self) -> Tensor:
        return self.word_vectors().float().mean(dim=0)

    def _measure_context_losses(
        self, rankings: Sequence[_Candidates], chosen: Sequence[Sequence[int]]
    ) -> None:
        """How much less likely the words beside a rewrite's edits have become.

        A fill can suit its blank and still break what follows, as in "great cleaned".
        """
        jobs = [
            (ranking, number, sides)
            for ranking, numbers in zip(rankings, chosen, strict=True)
            for number in numbers
            if number not in ranking.context_losses
            for sides in neighbours(ranking.item, ranking.drafts[number].script)
        ]
        distinct_sides = list(dict.fromkeys(side for *_, sides in jobs for side in sides))

        def masked_scores(rows: list[int]) -> Tensor:
            some = [distinct_sides[row] for row in rows]
            posts = [MaskedPost.of(item, [(at, at + 1)]) for item, at in some]
            return self.choice_scores(posts, [item.source[at : at + 1] for item, at in some])

        lengths = [len(item.source) for item, _ in distinct_sides]
        found = map_buckets(masked_scores, lengths, _MAX_PADDING).tolist() if distinct_sides else []
        scores = dict(zip(distinct_sides, found, strict=True))
        for ranking, numbers in zip(rankings, chosen, strict=True):
            for number in numbers:
                ranking.context_losses.setdefault(number, 0.0)
        for ranking, number, (before, after) in jobs:
            ranking.context_losses[number] += max(0.0, scores[before] - scores[after] - _TOLERANCE)


class MSSRNetPlus(Method):
    """Trains the teacher, and then the backbone to restore each post's selected words."""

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
        generator.leanings.copy_(_max_log_ratios(training_set.sample, generator.profile))
        encode = generator.profile.vocabulary.encode
        groups = by_style(training_set.posts, generator.profile.styles).values()
        samples = (thinned([post.tokens for post in own], _COUNTED_TOKENS) for own in groups)
        generator.counts.learn([list(map(encode, posts)) for posts in samples])

    def phases(self) -> list[Phase]:
        return [
            Phase("teacher", self.settings.mssrnet.teacher_steps, self.teacher_step, False),
            Phase("tuning", self.settings.train.steps, self.filling_step),
        ]

    def teacher_step(self, step: Step) -> Losses:
        """Some words are hidden at random, as they will be when the teacher selects words."""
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
        selected = self.generator.select_words([data.in_other_style(post, rng) for post in posts])
        masked, rests, budget = [], [], _CONTEXT * len(posts)  # so long posts cost no more memory
        for post, places in zip(posts, selected, strict=True):
            item = data.in_own_style(post)
            spans = _training_spans(len(item.source), places, rng)
            shown = [rng.randrange(max(1, stop - start)) for start, stop in spans]
            cuts = [(start, start + n, stop) for (start, stop), n in zip(spans, shown, strict=True)]
            if budget > 0 and self.generator.can_read(item.source):
                fills = tuple(item.source[start:cut] for start, cut, _ in cuts)
                masked.append(MaskedPost.of(item, spans)._replace(fills=fills))
                rests += [item.source[cut:stop] for _, cut, stop in cuts]
                budget -= len(masked[-1].context())
        if not masked:
            return {}
        loss = -self.generator.choice_scores(masked, rests).mean()
        self.optimiser.zero_grad()
        loss.backward()
        self.optimiser.step(self.settings.train.rate, step.progress)
        return {"self": loss.item()}


def untouched(script: Script) -> Iterator[int]:
    """The places in the source of the kept words that no edit stands just before."""
    for at, move in enumerate(script.moves):
        before = script.moves[max(0, at - _NEGATION_SCOPE) : at]
        if move >= 0 and before == (*range(max(0, move - _NEGATION_SCOPE), move),):
            yield move


def neighbours(item: Item, script: Script) -> Iterator[tuple[_Position, _Position]]:
    """Each kept word that has a new neighbour: its place in the post, and in the rewrite."""
    moves, rewritten = (-1, *script.moves, len(item.source)), item._replace(source=script.words)
    for at, (left, move, right) in enumerate(zip(moves, moves[1:], moves[2:], strict=False)):
        is_intact = (left == move - 1 if move else at == 0) and right == move + 1
        if move >= 0 and not is_intact and is_word(item.source[move]):
            yield (item, move), (rewritten, at)


def templates(source: Tokens, selected: Sequence[int], plain: frozenset[str]) -> list[list[Span]]:
    """Sets of spans to blank: the selected words, fewer, and with a neighbour or an insertion."""
    if not selected:
        return []
    first, rest = selected[0], [(place, place + 1) for place in selected[1:]]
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


def _forced_steps(item: Item, output: Tokens) -> Iterator[tuple[MaskedPost, Tokens]]:
    """Teacher forcing from a source to an output: each state, with the words still to come."""
    changes = SequenceMatcher(None, item.source, output, autojunk=False).get_opcodes()
    changes = [change for change in changes if change[0] != "equal"]
    post = MaskedPost.of(item, [change[1:3] for change in changes])
    for fill in (output[first:last] for *_, first, last in changes):
        for done in range(max(1, len(fill))):
            yield post, fill[done:]
            post = post.after(fill[done] if fill else None, done + 1 >= len(fill), 0.0)


def _training_spans(length: int, selected: Sequence[int], rng: Random) -> list[Span]:
    """The selected words, sometimes with their neighbours.

    Blanks elsewhere teach the model when to write no opinion, or nothing at all.
    """
    spans = [
        (max(0, place - (rng.random() < 0.25)), min(length, place + 1 + (rng.random() < 0.15)))
        for place in selected
    ]
    if selected and rng.random() < 0.15:  # the word before, or the gap, with this one in sight
        spans[0] = (max(0, selected[0] - (rng.random() < 0.7)), selected[0])
    if not spans or rng.random() < 0.3:
        start = rng.randrange(length)
        spans.append((start, start + (rng.random() < 0.8)))
    return _merged(spans)


def _max_log_ratios(posts: Sequence[Example], profile: Profile) -> Tensor:
    encode, size = profile.vocabulary.encode, len(profile.vocabulary)
    groups = by_style(posts, profile.styles).values()
    ids = ([number for post in own for number in encode(post.tokens)] for own in groups)
    uses = np.stack([np.bincount(own, minlength=size) for own in ids], axis=1)
    return torch.from_numpy(np.ptp(style_log_ratios(uses), axis=1))
