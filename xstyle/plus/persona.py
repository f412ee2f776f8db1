"""`persona+`: BART, fine-tuned with LoRA to rewrite a post in the voice of the author's history.

It is our own system. `history` adds the persona paper's modules to BART, `pairs` makes the
training data, and `decoding` chooses each subword. It reads a post as typed, with each link masked
and then put back. Chinese posts have another network, in `chinese`, and the same training.
"""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import lru_cache, partial
from random import Random
from typing import TYPE_CHECKING, Any, NamedTuple

import regex
import torch
from torch import Tensor, nn

from xstyle.corpus.dataset import Dataset
from xstyle.corpus.examples import Answer, Example, Request
from xstyle.layers.tensors import length_buckets, length_mask, padded, restore_order, select_rows
from xstyle.layers.transformer import KeysValues, Sequences
from xstyle.plus.chinese import PunctuationEditor, PunctuationSampler
from xstyle.plus.decoding import (
    COMMON_SUBWORDS,
    Hypothesis,
    Lexicon,
    Shortlist,
    SubwordTable,
    verify_draft,
)
from xstyle.plus.history import (
    History,
    HistoryPath,
    HistoryPointer,
    HistoryRewriter,
    Ids,
    RecurringBigrams,
    sampling_seed,
)
from xstyle.plus.pairs import PairSampler, TrainingPair, expand_short_forms, held_out_authors
from xstyle.settings import Settings
from xstyle.text.platforms import find_links, replace_spans
from xstyle.training.backbone import key_value_cache
from xstyle.training.generator import Rewriter
from xstyle.training.method import DEV_SCORE, Losses, Method, Phase, Scores, Step, Validator
from xstyle.training.profile import Profile
from xstyle.training.training_set import TrainingSet

if TYPE_CHECKING:
    from xstyle.systems.model import Model


_LINK_WORD = "URL"  # stands for each link, which would take a dozen subwords
_LINK_PATTERN = regex.compile(_LINK_WORD)
_LONG_WORD = regex.compile(r"\w{3,}")
_TUNED_ENCODER_LAYERS = 2  # the top ones; below them no gradient is needed
_MAX_SUBWORDS = 480  # a longer post is given back as it is
_PASTED_POSTS = 5
_TRAINING_PADDING, _DECODING_PADDING, _MAX_BATCH = 150, 600, 64
_DRAFT_BUDGET = 48  # subwords that a pass can check at little more cost than one
_LONGEST_DRAFT = 16


class _Encoded(NamedTuple):
    """All that the decoder reads of a batch."""

    post: Sequences
    condition: Tensor  # (B, 1, D): the target style, and whether parts may be left out
    routes: tuple[KeysValues, ...]
    recurring: RecurringBigrams | None
    keys: Tensor | None

    def rows(self, rows: Tensor) -> "_Encoded":
        routes = tuple(select_rows(route, rows) for route in self.routes)
        return select_rows(self._replace(routes=None), rows)._replace(routes=routes)  # type: ignore


class BartRewriter(HistoryRewriter):
    """Rewrites a post subword by subword, given a target style and a history.

    Ablations: `history.posts=0` reads no history, `plus.pointer=false` has no pointer, and
    `plus.wiring=pasted` puts the last five posts before the source in place of the paper's modules.
    """

    def __init__(self, profile: Profile, settings: Settings) -> None:
        super().__init__(profile, settings)
        self.fetch("encoder-decoder")
        body, width, own = self.backbone.model, self.table.shape[1], settings.plus
        self.tune([*body.encoder.layers[-_TUNED_ENCODER_LAYERS:], *body.decoder.layers])
        body.decoder.embed_positions = _RaggedPositions(body.decoder.embed_positions)
        self.conditions = nn.Parameter(torch.zeros(len(profile.styles) + 1, width))  # last: omit
        has_path = self.history_posts and own.wiring == "paper"
        self.path = HistoryPath(width, len(body.decoder.layers), settings) if has_path else None
        has_pointer = self.history_posts and own.pointer
        self.pointer = HistoryPointer(width, settings.model.width) if has_pointer else None
        self._routes: tuple[KeysValues, ...] = ()  # of the batch that the decoder is reading
        for number, layer in enumerate(body.decoder.layers if has_path else ()):
            layer.encoder_attn.register_forward_hook(partial(self._route, number), with_kwargs=True)
        self._start, self._end = self.subwords.bos_token_id, self.subwords.eos_token_id
        self._opening = (self.backbone.config.decoder_start_token_id, self._start)
        self._banned = sorted({*self.subwords.all_special_ids} - {self._end})
        pieces = self.subwords.convert_ids_to_tokens(list(range(len(self.subwords))))
        self._subword_table = SubwordTable(pieces, len(self.table))
        self.ids = lru_cache(maxsize=2**14)(self._ids_of)  # history posts repeat

    # The network

    def encode(self, requests: Sequence[Request], omits: Sequence[bool]) -> _Encoded:
        sources, histories = [self.ids(r.text) for r in requests], [*map(self._history, requests)]
        if self.settings.plus.wiring == "pasted":
            pasted = (sum(history[-_PASTED_POSTS:], ()) for history in histories)
            sources = [before + source for before, source in zip(pasted, sources, strict=True)]
        mask, table = length_mask(sources, self.device), self.table
        post = self.backbone.model.encoder(padded(sources, self.device), mask).last_hidden_state
        styles = [self.profile.style_number(request.target) for request in requests]
        omitting = torch.tensor(omits, device=self.device)[:, None] * self.conditions[-1]
        condition = (self.conditions[styles] + omitting)[:, None].to(table.dtype)
        routes, recurring, keys = (), None, None
        if self.path:
            post, routes = self.path(Sequences(post, mask), histories, table)
        if self.pointer:
            recurring = RecurringBigrams.of(histories, self.device)
            keys = self.pointer.keys(recurring, table)
        return _Encoded(Sequences(post, mask), condition, routes, recurring, keys)

    def decode(self, encoded: _Encoded, latest: Tensor, positions: Tensor, **cached: Any) -> Any:
        """Run BART's decoder over the subwords `latest` (B, S), at these `positions`."""
        decoder = self.backbone.model.decoder
        decoder.embed_positions.positions, self._routes = positions, encoded.routes
        return decoder(
            inputs_embeds=decoder.embed_tokens(latest) + encoded.condition,
            encoder_hidden_states=encoded.post.vectors,
            encoder_attention_mask=encoded.post.mask,
            use_cache=bool(cached),
            **cached,
        )

    def _route(self, number: int, _: nn.Module, args: Any, kwargs: Any, result: Any) -> Any:
        """A hook on a decoder layer's cross-attention, which mixes in the history."""
        assert self.path
        previous = args[0] if args else kwargs["hidden_states"]
        return self.path.routes[number](previous, result[0], self._routes[number]), *result[1:]

    def next_probabilities(
        self, encoded: _Encoded, states: Tensor, latest: Tensor, shortlist: Shortlist
    ) -> Tensor:
        """Of each next subword: (B, S, V). One off the shortlist can only come from the pointer."""
        logits = nn.functional.linear(states, shortlist.vectors).float()
        listed = logits.masked_fill_(~shortlist.is_allowed[:, None], -torch.inf).softmax(dim=-1)
        probabilities = logits.new_zeros(*states.shape[:2], len(self.table))
        probabilities.index_copy_(2, shortlist.tokens, listed)
        if not (self.pointer and encoded.recurring):
            return probabilities
        pointed = self.pointer(states, latest, encoded.recurring, encoded.keys)
        tokens = encoded.recurring.tokens[:, None].expand(-1, latest.shape[1], -1)
        return probabilities.mul_(pointed[..., :1]).scatter_add_(2, tokens, pointed[..., 1:])

    # Likelihood

    def score(self, pairs: Sequence[TrainingPair]) -> Tensor:
        lengths = [len(self.ids(p.request.text)) + 2 * len(self.ids(p.target)) for p in pairs]
        groups = list(length_buckets(lengths, _TRAINING_PADDING, _MAX_BATCH // 2))
        scores = [self._score([pairs[row] for row in rows]) for rows in groups]
        return restore_order(groups, scores)

    def length(self, text: str) -> int:
        return len(self.ids(text)) - 1

    def _score(self, pairs: Sequence[TrainingPair]) -> Tensor:
        encoded = self.encode([pair.request for pair in pairs], [pair.omits for pair in pairs])
        targets = [self.ids(pair.target) for pair in pairs]
        ids = padded([self._opening[:1] + target for target in targets], self.device)
        positions = torch.arange(ids.shape[1] - 1, device=self.device)[None]
        states = self.decode(encoded, ids[:, :-1], positions).last_hidden_state[:, 1:]
        latest, labels, mask = ids[:, 1:-1], ids[:, 2:], length_mask(targets, self.device)[:, 1:]
        table, columns = self.table, labels[mask]
        if self.training:  # the whole vocabulary would be a third of the work
            read = [token for pair in pairs for token in self.ids(pair.request.text)]
            parts = [
                torch.arange(min(COMMON_SUBWORDS, len(table))),
                torch.tensor(read),
                labels.cpu(),
            ]
            parts += [encoded.recurring.tokens.cpu()] if encoded.recurring else []
            shortlist = torch.cat([part.flatten() for part in parts]).unique().to(self.device)
            table, columns = table[shortlist], torch.searchsorted(shortlist, columns)
        logits = nn.functional.linear(states[mask], table).float()
        scores = -nn.functional.cross_entropy(logits, columns, reduction="none")
        if self.pointer and encoded.recurring:
            pointed = self.pointer(states, latest, encoded.recurring, encoded.keys)
            is_label = encoded.recurring.tokens[:, None] == labels[..., None]
            copied = (pointed[..., 1:] * is_label).sum(dim=-1)[mask]
            kept = pointed[..., 0][mask]
            scores = torch.logaddexp(scores + (kept + 1e-30).log(), (copied + 1e-30).log())
        return scores.new_zeros(mask.shape).masked_scatter(mask, scores).sum(dim=1)

    # Decoding

    @torch.no_grad()
    def rewrite(self, requests: Sequence[Request], shorten: bool, sample: int = 0) -> list[Answer]:
        answers = [Answer(request.text, 0.0) for request in requests]
        readable = [row for row, request in enumerate(requests) if self._can_read(request.text)]
        lengths = [len(self.ids(requests[row].text)) for row in readable]
        for group in (
            length_buckets(lengths, _DECODING_PADDING, _MAX_BATCH) if self.strength else ()
        ):
            asked = [requests[readable[place]] for place in group]
            omits = [shorten and self.is_long(each) for each in asked]
            hypotheses = self._generate(asked, omits, sample)
            for place, request, hypothesis in zip(group, asked, hypotheses, strict=True):
                text = request.text
                if not hypothesis.is_too_long:
                    text = self._text(text, hypothesis)
                answers[readable[place]] = Answer(text, hypothesis.log_probability)
        return answers

    def _generate(
        self, requests: Sequence[Request], omits: Sequence[bool], sample: int
    ) -> list[Hypothesis]:
        """Speculative decoding, in which each pass verifies the source's next subwords.

        A row accepts them up to its first other choice. The rest stay in the cache, masked out.
        """
        encoded = self.encode(requests, omits)
        cache: dict[str, Any] = {}
        hypotheses = [
            Hypothesis(self.ids(each.text), self._history(each), sampling_seed(each.text, sample))
            for each in requests
        ]
        verify = partial(verify_draft, end=self._end, strength=self.strength, sample=sample)
        lexicons = dict(zip(hypotheses, map(self._lexicon, requests), strict=True))
        shortlist = Shortlist.of(lexicons.values(), self.table)
        active, known_ids = hypotheses, [self._opening] * len(hypotheses)
        is_kept = torch.zeros(len(hypotheses), 0, dtype=torch.bool, device=self.device)
        while active:
            size, known = min(_LONGEST_DRAFT, _DRAFT_BUDGET // len(active)), len(known_ids[0])
            fed = [first + each.draft(size) for first, each in zip(known_ids, active, strict=True)]
            latest = padded(fed, self.device)
            steps = torch.arange(known + size, device=self.device)
            positions = is_kept.sum(dim=1, keepdim=True) + steps
            visible = nn.functional.pad(is_kept, (0, len(steps)), value=True)
            result = self.decode(encoded, latest, positions, attention_mask=visible, **cache)
            cache = key_value_cache(result)
            states = result.last_hidden_state[:, known - 1 :]
            probabilities = self.next_probabilities(
                encoded, states, latest[:, known - 1 :], shortlist
            ).cpu()
            probabilities[..., self._banned] = 0
            counts = [
                verify(each, lexicons[each], own)
                for each, own in zip(active, probabilities, strict=True)
            ]
            taken = steps < known - 1 + torch.tensor(counts, device=self.device)[:, None]
            is_kept = torch.cat([is_kept, taken], dim=1)
            rows = [
                row
                for row, each in enumerate(active)
                if each.tokens[-1] != self._end and not each.is_too_long
            ]
            if 0 < len(rows) < len(active):
                staying = torch.tensor(rows, device=self.device)
                encoded, is_kept = encoded.rows(staying), is_kept[staying]
                shortlist = shortlist._replace(is_allowed=shortlist.is_allowed[staying])
                for cached in cache.values():
                    cached.batch_select_indices(staying)
            active = [active[row] for row in rows]
            known_ids = [(each.tokens[-1],) for each in active]  # type: ignore
        return hypotheses

    # Text and subwords

    def _ids_of(self, text: str) -> Ids:
        """With a space in front, the first word is cut as it would be anywhere else."""
        masked = replace_spans(text, find_links(text), _LINK_WORD).strip()
        return self._start, *self.spell(f" {masked}")[:_MAX_SUBWORDS], self._end

    def _history(self, request: Request) -> History:
        half = self.settings.history.tokens // 2 + 1
        posts = map(self.ids, request.history)
        return tuple(
            post if len(post) <= 2 * half else post[:half] + post[-half:] for post in posts
        )

    def _lexicon(self, request: Request) -> Lexicon:
        text = replace_spans(request.text, find_links(request.text), " ")
        text = " ".join(dict.fromkeys(f"{text} {expand_short_forms(text)}".split()))
        forms = [text, text.lower(), text.title(), text.upper()]
        forms += ["#" + "#".join(_LONG_WORD.findall(form)) for form in forms]  # as hashtags
        spellings = [self.ids(request.text), *map(self._ids_of, forms)]
        return Lexicon(self._subword_table, spellings, tuple(map(self.ids, request.history)))

    def _can_read(self, text: str) -> bool:
        return len(self.ids(text)) - 2 < _MAX_SUBWORDS and bool(self.profile.tokeniser(text))

    def _text(self, source: str, hypothesis: Hypothesis) -> str:
        """The output with the source's links put back in order, and with its outer spaces."""
        text = self.subwords.decode(hypothesis.tokens[:-1], clean_up_tokenization_spaces=False)
        links = _masked_parts(source)

        def restored(mark: regex.Match[str]) -> str:
            """A link that stood between spaces must not run into its neighbours."""
            link, (start, end) = next(links, ""), mark.span()
            if link in ("", _LINK_WORD):
                return link
            before, _, after = source.partition(link)
            left = " " * bool(text[:start][-1:].strip() and not before[-1:].strip())
            right = " " * bool(text[end:][:1].strip() and not after[:1].strip())
            return left + link + right

        text = _LINK_PATTERN.sub(restored, text).replace("\ufffd", "")
        text = " ".join([text.strip(), *(link for link in links if link != _LINK_WORD)]).strip()
        return source.replace(source.strip(), text, 1) if text else source


class PersonaPlus(Method):
    """Trains either network with one loss: the negative log-likelihood of each pair's target.

    With 20 authors or more, a share of them (`plus.strangers`) is never trained on, so that the
    model can be tested on voices that it has not seen.
    """

    generator_class = BartRewriter
    generator: HistoryRewriter
    warm_phases = 0

    def __init__(
        self, generator: HistoryRewriter, training_set: TrainingSet, settings: Settings
    ) -> None:
        super().__init__(generator, training_set, settings)
        unseen = held_out_authors(training_set.posts, settings.plus.strangers)
        self.examples = self.sampler_for([p for p in training_set.posts if p.user not in unseen])

    @classmethod
    def generator_for(cls, profile: Profile) -> type[Rewriter]:
        return PunctuationEditor if profile.segmentation == "jieba" else cls.generator_class

    @classmethod
    def adaptation(cls) -> type[Method]:
        return PersonaPlusAdaptation

    def sampler_for(self, posts: Sequence[Example]) -> PairSampler | PunctuationSampler:
        kind = PunctuationSampler if isinstance(self.generator, PunctuationEditor) else PairSampler
        return kind(posts, self.training_set.histories, self.generator.profile, self.settings)

    def validator(self, dataset: Dataset, model: "Model") -> Validator:
        examples, rng = self.sampler_for(dataset.dev), Random(0)
        pairs = [examples.draw(rng) for _ in range(self.settings.train.dev_cases)]
        return _LikelihoodValidator(self.generator, pairs, dataset)

    def phases(self) -> list[Phase]:
        return [Phase("tuning", self.settings.train.steps, self.step)]

    def loss(self, pairs: Sequence[TrainingPair]) -> torch.Tensor:
        return -self.generator.score(pairs).mean()

    def step(self, step: Step) -> Losses:
        train = self.settings.train
        loss = self.loss([self.examples.draw(step.rng) for _ in range(train.batch)])
        rate = train.adapt_rate if self.is_adapting else train.rate
        self.optimiser.zero_grad()
        loss.backward()
        self.optimiser.step(rate, step.progress)
        return {"self": loss.item()}


class PersonaPlusAdaptation(PersonaPlus):
    """The same training on a user's posts. Generated voices keep the model reading histories."""

    is_adapting = True

    def __init__(
        self, generator: HistoryRewriter, training_set: TrainingSet, settings: Settings
    ) -> None:
        own = replace(settings.plus, strangers=0, generated_voices=0.3)
        train = replace(settings.train, steps=settings.train.adapt_steps)
        super().__init__(generator, training_set, replace(settings, plus=own, train=train))

    def validator(self, dataset: Dataset, model: "Model") -> Validator:
        examples, rng = self.sampler_for(dataset.dev), Random(0)
        posts = rng.sample(dataset.dev, min(len(dataset.dev), self.settings.train.dev_cases))
        pairs = [examples.in_own_voice(post, rng) for post in posts]
        return _LikelihoodValidator(self.generator, pairs, dataset)

    def phases(self) -> list[Phase]:
        return [Phase("adaptation", self.settings.train.steps, self.step)]


class _RaggedPositions(nn.Module):
    """BART's position embeddings, for rows that each hold a different number of subwords."""

    def __init__(self, learnt: Any) -> None:
        super().__init__()
        self.learnt, self.positions = learnt, torch.zeros(0)

    def forward(self, *_: object, **__: object) -> Tensor:
        return self.learnt.weight[self.positions + self.learnt.offset]


def _masked_parts(text: str) -> Iterator[str]:
    """What each link mark in a post's subwords stands for: a link, or those very letters."""
    done = 0
    for start, end in [*find_links(text), (len(text), len(text))]:
        yield from _LINK_PATTERN.findall(text[done:start])
        if start < end:
            yield text[start:end]
        done = end


class _LikelihoodValidator:
    """Scores a checkpoint by the geometric mean probability of the dev targets' choices."""

    def __init__(
        self, generator: HistoryRewriter, pairs: Sequence[TrainingPair], dataset: Dataset
    ) -> None:
        self._generator, self._pairs = generator, pairs
        cases = dataset.cases("dev")
        some = Random(0).sample(cases, min(len(cases), len(pairs)))
        self.requests = [case.request for case in some] or [pair.request for pair in pairs]

    @torch.no_grad()
    def check(self, model: "Model") -> Scores:
        choices = sum(self._generator.length(pair.target) for pair in self._pairs)
        return {DEV_SCORE: float((self._generator.score(self._pairs).sum() / choices).exp())}
