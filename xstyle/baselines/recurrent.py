"""What the recurrent baselines share in rewriting and in training.

A GRU encodes the post as one vector, the code, and a second GRU writes the output from it.
"""

import math
from abc import abstractmethod
from collections.abc import Iterator, Sequence
from itertools import chain
from random import Random
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from xstyle.baselines.networks import GRUDecoder, GRUEncoder, TiedEmbedding, beam_search
from xstyle.corpus.examples import END, PAD, SPECIALS, START, UNKNOWN
from xstyle.layers.decoding import WRITTEN
from xstyle.layers.tensors import padded, restore_order
from xstyle.settings import Settings
from xstyle.text.surface import align_to_source, is_copy_only
from xstyle.training.generator import Draft, Generator, Item, Script, Tokens
from xstyle.training.method import Method
from xstyle.training.ngrams import Ids, joined
from xstyle.training.profile import Profile, by_style
from xstyle.training.training_set import TrainingSet, context_vectors

_GROUP_TOKENS = 1000  # of input at once: bounds memory
_POST_TOKENS = 30  # a batch holds as many tokens as `train.batch` posts of this length
_SAMPLE_TOKENS = 500000  # to count word vectors from


class Candidate(NamedTuple):
    """One output of the search, without its end token."""

    ids: Ids
    log_probability: float

    @property
    def per_token(self) -> float:
        return self.log_probability / (len(self.ids) + 1)


class TeacherForced(NamedTuple):
    """A decoder's run along B posts, which have N tokens in all."""

    hidden: Tensor  # (B, T, H)
    mask: Tensor  # (B, T)
    outputs: Tensor  # (N, E): the input of the softmax
    targets: Tensor  # (N,)

    def sum_by_post(self, scores: Tensor) -> Tensor:
        """From a score for each token (N,) to each post's total (B,)."""
        return scores.new_zeros(self.mask.shape).masked_scatter(self.mask, scores).sum(dim=1)


class RecurrentGenerator(Generator):
    """A subclass says how a post is encoded, which decoder writes, and which output is chosen."""

    may_generate: Tensor  # (V,): the words that an output may hold though its source does not
    beam = 1

    def __init__(self, profile: Profile, settings: Settings, encoder: GRUEncoder) -> None:
        super().__init__(profile, settings)
        sizes = settings.baseline
        forms = profile.vocabulary.forms[: len(SPECIALS) + sizes.words]
        self.words = TiedEmbedding(len(forms), sizes.embedding)
        self.encoder = encoder
        self._known = frozenset(forms[len(SPECIALS) :])
        may_generate = [form in self._known and not is_copy_only(form) for form in forms]
        self.register_buffer("may_generate", torch.tensor(may_generate), persistent=False)

    @abstractmethod
    def codes(self, sources: Sequence[Ids], style: int) -> Tensor:
        """For each source, C equally likely codes from which to write it in `style`: (B, C, D)."""

    @abstractmethod
    def decoder_of(self, style: int) -> GRUDecoder: ...

    def choose(self, candidates: Sequence[Candidate], style: int) -> Candidate:
        """The best by log-probability per token."""
        return max(candidates, key=lambda each: each.per_token)

    def content(self, source: Tokens, style: int) -> Tokens:
        """The part of the source that the encoder reads."""
        return source

    def padded_ids(self, posts: Sequence[Ids]) -> Tensor:
        """Padded ids (B, T), in which the rarer words are unknown."""
        ids = padded(posts, self.device)
        return ids.masked_fill(ids >= len(self.may_generate), UNKNOWN)

    def reversed_ids(self, posts: Sequence[Ids]) -> Tensor:
        """The posts backwards, so that the encoder reads the first word last: (B, T)."""
        return self.padded_ids([[END, *post[::-1], START] for post in posts])

    def encode(self, posts: Sequence[Ids], initial: Tensor | None = None) -> Tensor:
        """The encoder's last state (B, H)."""
        return self.encoder(self.words, self.reversed_ids(posts), initial)

    def teacher_force(
        self, decoder: GRUDecoder, codes: Tensor, posts: Sequence[Ids]
    ) -> TeacherForced:
        """Run a decoder along the posts, from codes (B, D)."""
        ids = self.padded_ids([[START, *post, END] for post in posts])
        inputs, targets = ids[:, :-1], ids[:, 1:]
        mask = targets != PAD
        hidden = decoder(self.words(inputs), mask, decoder.init_state(codes))
        return TeacherForced(hidden, mask, decoder.output(hidden[mask]), targets[mask])

    def log_likelihood(self, items: Sequence[Item], outputs: Sequence[Tokens]) -> Tensor:
        groups, scores = [], []
        for rows, style, codes in self._encoded(items):
            groups.append(rows)
            scores.append(self._score(codes, style, [outputs[row] for row in rows]))
        return restore_order(groups, scores)

    @torch.no_grad()
    def generate(self, items: Sequence[Item]) -> list[Draft]:
        drafts = {}
        for rows, style, codes in self._encoded(items):
            sources = [items[row].source for row in rows]
            contents = [self.content(source, style) for source in sources]
            found = self._search(codes, style, contents, list(map(len, sources)))
            outputs = [
                self._to_words(self.choose(candidates, style).ids if candidates else (), content)
                or source
                for candidates, content, source in zip(found, contents, sources, strict=True)
            ]
            scores = self._score(codes, style, outputs).tolist()
            for row, output, score in zip(rows, outputs, scores, strict=True):
                drafts[row] = Draft(Script(output, (WRITTEN,) * len(output)), score)
        return [drafts[row] for row in range(len(items))]

    def _encoded(self, items: Sequence[Item]) -> Iterator[tuple[list[int], int, Tensor]]:
        """Groups of one target style and similar length: their rows, style and codes."""
        encode = self.profile.vocabulary.encode
        for style in sorted({item.style for item in items}):
            waiting = [row for row, item in enumerate(items) if item.style == style]
            waiting.sort(key=lambda row: -len(items[row].source))
            while waiting:
                count = math.ceil(_GROUP_TOKENS / (len(items[waiting[0]].source) + 1))
                rows, waiting = waiting[:count], waiting[count:]
                yield rows, style, self.codes([encode(items[row].source) for row in rows], style)

    def _score(self, codes: Tensor, style: int, outputs: Sequence[Tokens]) -> Tensor:
        """log of each output's mean probability over its codes: (B,)."""
        decoder, posts = self.decoder_of(style), list(map(self.profile.vocabulary.encode, outputs))
        totals = []
        for code in codes.unbind(dim=1):
            forced = self.teacher_force(decoder, code, posts)
            scores = self.words.log_probability(forced.outputs, forced.targets, sampled=False)
            totals.append(forced.sum_by_post(scores))
        return torch.stack(totals).logsumexp(dim=0) - math.log(len(totals))

    def _search(
        self, codes: Tensor, style: int, contents: Sequence[Tokens], lengths: Sequence[int]
    ) -> list[list[Candidate]]:
        """The codes of a source share the beam."""
        decoder, (count, each, _) = self.decoder_of(style), codes.shape
        limits = torch.tensor([length * 3 // 2 + 8 for length in lengths], device=self.device)
        # A number, a mention or the unknown token may be written only as often as the input has it.
        own = self.padded_ids([[PAD, *self.profile.vocabulary.encode(post)] for post in contents])
        quotas = (
            (self.may_generate * limits[:, None]).scatter_add(1, own, (own != PAD).long()).int()
        )
        ids, scores = beam_search(
            decoder,
            self.words,
            decoder.init_state(codes.flatten(0, 1)),
            quotas=quotas.repeat_interleave(each, dim=0),
            limits=limits.repeat_interleave(each),
            beam=max(1, self.beam // each),
        )
        by_source = ids.reshape(count, -1, ids.shape[-1]).tolist(), scores.view(count, -1).tolist()
        return [
            [
                Candidate(output[: output.index(END)], score)
                for output, score in zip(*pair, strict=True)
                if score > -math.inf
            ]
            for pair in zip(*by_source, strict=True)
        ]

    def _to_words(self, ids: Ids, content: Tokens) -> Tokens:
        """Each unknown token becomes one of the input's rare words, or nothing."""
        forms = [self.profile.vocabulary.forms[number] for number in ids]
        return tuple(token.form for token in align_to_source(content, forms, known=self._known))


class RecurrentMethod(Method):
    """Batches of about equal work on any corpus, and a budget tied to the Transformers'."""

    generator: RecurrentGenerator

    def __init__(
        self, generator: RecurrentGenerator, training_set: TrainingSet, settings: Settings
    ) -> None:
        super().__init__(generator, training_set, settings)
        profile = generator.profile
        self.examples = list(by_style(training_set.posts, profile.styles).values())
        self.posts: list[list[Ids]] = [
            [profile.vocabulary.encode(post.tokens) for post in own] for own in self.examples
        ]
        # A batch holds equally many posts of each style.
        round_tokens = sum(sum(map(len, posts)) / len(posts) + 1 for posts in self.posts)
        self.per_style = max(2, round(settings.train.batch * _POST_TOKENS / round_tokens))
        self._init_embedding(round_tokens)

    def steps(self, share: float = 1.0) -> int:
        """The budget. A method whose steps are slower takes a `share` of it."""
        return math.ceil(share * self.settings.baseline.budget * self.settings.train.warm_steps)

    def draw(self, rng: Random) -> tuple[list[Ids], Tensor]:
        """A batch of posts, style after style, and their styles."""
        posts = [post for own in self.posts for post in rng.choices(own, k=self.per_style)]
        return posts, torch.arange(len(posts), device=self.generator.device) // self.per_style

    def nll(self, outputs: Tensor, targets: Tensor, posts: int) -> Tensor:
        """Summed over tokens and averaged over posts."""
        sampled = self.settings.baseline.sampled_softmax
        return (
            -self.generator.words.log_probability(outputs, targets, sampled=sampled).sum() / posts
        )

    @torch.no_grad()
    def _init_embedding(self, round_tokens: float) -> None:
        """Initialise the embedding from the frequencies and contexts of words in such batches."""
        words, rng = self.generator.words, Random(0)
        count = min(round(_SAMPLE_TOKENS / round_tokens), max(map(len, self.posts)))
        stream = joined(list(chain(*(rng.choices(own, k=count) for own in self.posts))))
        stream[stream >= len(words.bias)] = UNKNOWN
        counts = np.bincount(stream[stream != START], minlength=len(words.bias)) + 0.5
        words.shares.copy_(torch.from_numpy(counts / counts.sum()).float())
        words.bias.copy_(words.shares.log())
        if self.settings.aids.count_embeddings:
            vectors = torch.from_numpy(context_vectors(stream, *words.vectors.shape))
            words.vectors.mul_(0.7).add_(vectors.to(words.vectors), alpha=0.7)


def code_width(profile: Profile, settings: Settings, share: float = 1.0) -> int:
    """A code too narrow for every word of a post, so that the decoder must rely on the style."""
    usual = sum(profile.usual_length.values()) / len(profile.styles)
    return max(1, min(round(share * settings.baseline.code * usual), settings.baseline.state))
