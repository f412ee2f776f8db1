"""DeleteOnly and DeleteAndRetrieve (Li et al. 2018).

Both delete the markers of a post's style, which are the n-grams far commoner in it than in other
styles, and let a GRU rebuild the post. DeleteOnly gives it the target style's label, and
DeleteAndRetrieve the markers of the target style's posts with the closest content.

The authors use raw counts, a threshold tuned for each corpus and 7,000 markers, and skip contents
of under five words. They find neighbours by the cosine of encoder vectors. We use TF-IDF, as the
`delete_retrieve_generate` port does.
"""

from abc import abstractmethod
from collections import defaultdict
from collections.abc import Sequence
from functools import cached_property
from itertools import chain, pairwise
from random import Random
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from scipy import sparse
from sklearn.feature_extraction.text import TfidfTransformer
from torch import Tensor, nn

from xstyle.baselines.networks import GRUDecoder, GRUEncoder, init_as_stack
from xstyle.baselines.recurrent import Candidate, RecurrentGenerator, RecurrentMethod
from xstyle.corpus.examples import SPECIALS, START
from xstyle.settings import Settings
from xstyle.training.generator import Tokens
from xstyle.training.method import Losses, Phase, Step
from xstyle.training.ngrams import (
    ORDER,
    Corpus,
    Floats,
    Ids,
    ResizableBuffers,
    TrigramModel,
    count_ngrams,
    keyed,
    ngrams,
)
from xstyle.training.profile import Profile, evenly_spaced, thinned
from xstyle.training.training_set import TrainingSet

Gram = tuple[int, ...]
LONGEST_MARKER = 4
_MOST_MARKERS = 4000  # of each style
_LEAST_SALIENCE = 1.5
_MARKED_SHARE = 0.5  # of a style's posts: the threshold falls until so many hold a marker
_PROBED_POSTS = 2000
_MODEL_TOKENS = 600000  # of each style
_BANK_TOKENS = 500000  # of each style
_NEIGHBOURS = 10
_NOISY_SHARE = 2 / 3  # the authors add two noisy copies of each example


class MarkerTable(ResizableBuffers):
    """The n-grams u that mark a style s (Li et al. 2018, Eq. 1):

        salience = (count_s(u) + 1) / (count_other(u) + 1) > threshold

    The other styles' counts are scaled to the size of s, so that size alone marks nothing.
    """

    grams: Tensor  # (M, 4), padded
    styles: Tensor  # (M,)
    salience: Tensor  # (M,)

    def __init__(self) -> None:
        super().__init__("grams", "styles", "salience")

    def learn(self, corpus: Corpus, threshold: float, most: int = _MOST_MARKERS) -> None:
        """Keep each style's `most` salient markers. Subtle styles get a lower threshold."""
        grams, counts = count_ngrams(corpus, LONGEST_MARKER)
        is_words = ((grams == 0) | (grams >= len(SPECIALS))).all(axis=1)
        grams, counts = grams[is_words], counts[is_words]
        sizes = np.array([sum(map(len, posts)) for posts in corpus])
        others = (counts.sum(axis=1, keepdims=True) - counts) / (sizes.sum() - sizes)
        # Both sides shrink to the smaller one, so that no single use counts as several.
        common = np.minimum(sizes, sizes.sum() - sizes)
        salience = (counts / sizes * common + 1) / (others * common + 1)
        rows, styles = [], []
        for style, posts in enumerate(corpus):
            own = salience[:, style]
            best = np.argsort(-own, kind="stable")[:most]
            known = dict(zip(as_grams(grams[best]), own[best], strict=True))
            peaks = [
                max((known.get(gram, 0) for gram in ngrams(post, LONGEST_MARKER)), default=0)
                for post in evenly_spaced(posts, _PROBED_POSTS)
            ]
            lowered = max(np.quantile(peaks, 1 - _MARKED_SHARE), _LEAST_SALIENCE)
            best = best[(own[best] > threshold) | (own[best] >= lowered)]
            rows += best.tolist()
            styles += [style] * len(best)
        self.fill(
            grams=torch.from_numpy(grams[rows]),
            styles=torch.tensor(styles, dtype=torch.int32),
            salience=torch.from_numpy(salience[rows, styles]).float(),
        )

    def find(self, post: Ids, styles: Sequence[int]) -> list[range]:
        """Where the markers of `styles` stand: left to right, longest first."""
        spans, place, words, marked = [], 0, tuple(post), self._marked
        while place < len(words):
            for end in range(min(place + LONGEST_MARKER, len(words)), place, -1):
                if (found := marked.get(words[place:end])) and not found.isdisjoint(styles):
                    spans.append(range(place, end))
                    place = end - 1
                    break
            place += 1
        return spans

    def split(self, post: Ids, styles: Sequence[int]) -> tuple[list[int], list[Gram]]:
        """The content that is left, and the markers that were deleted."""
        spans = self.find(post, styles)
        return without(post, spans), [tuple(post[span.start : span.stop]) for span in spans]

    def similar(self, marker: Gram, style: int, rng: Random) -> Gram:
        """Another marker of the style, one word's change away. The same, if there is none."""
        groups = [self._by_pattern.get((style, each), []) for each in _patterns(marker)]
        shorter = [marker[:place] + marker[place + 1 :] for place in range(len(marker))]
        groups.append([gram for gram in shorter if style in self._marked.get(gram, ())])
        others = [gram for group in groups for gram in group if gram != marker]
        return rng.choice(others or [marker])

    @cached_property
    def _marked(self) -> dict[Gram, set[int]]:
        marked = defaultdict(set)
        for gram, style in zip(as_grams(self.grams), self.styles.tolist(), strict=True):
            marked[gram].add(style)
        return dict(marked)

    @cached_property
    def _by_pattern(self) -> dict[tuple[int, Gram], list[Gram]]:
        """The markers that fit a pattern in which 0 stands for any one word."""
        markers = defaultdict(list)
        for gram, style in zip(as_grams(self.grams), self.styles.tolist(), strict=True):
            for pattern in _replacements(gram):
                markers[style, pattern].append(gram)
        return dict(markers)


class StyleModels(TrigramModel):
    """The language models that choose among the outputs. They are saved as n-grams, not keys."""

    grams: Tensor  # (G, 3), padded

    def __init__(self) -> None:
        super().__init__(("grams", "counts"))

    def learn(self, corpus: Corpus) -> None:
        grams, counts = count_ngrams([thinned(posts, _MODEL_TOKENS) for posts in corpus], ORDER)
        self.fill(grams=torch.from_numpy(grams), counts=torch.from_numpy(counts))

    def log_perplexities(self, posts: Sequence[Ids], style: int) -> Floats:
        return -self.log_likelihoods(posts)[:, style] / [len(post) + 1 for post in posts]

    @cached_property
    def table(self) -> tuple[NDArray[np.int64], NDArray[np.int32]]:
        return keyed(self.grams.cpu().numpy(), self.counts.cpu().numpy())


class MarkerBank(ResizableBuffers):
    """Training posts that hold markers, each as those markers and a bag of content words."""

    styles: Tensor  # (P,)
    contents: Tensor  # all the bags, end to end
    markers: Tensor  # all the markers' words, end to end
    starts: Tensor  # (P + 1, 2): where each post begins in those two

    def __init__(self, words: int) -> None:
        super().__init__("styles", "contents", "markers", "starts")
        self._words = words

    def learn(self, corpus: Corpus, table: MarkerTable) -> None:
        entries: list[tuple[int, Ids, Ids]] = []
        for style, posts in enumerate(corpus):
            splits = (table.split(post, [style]) for post in thinned(posts, _BANK_TOKENS))
            own = [(style, sorted(rest), list(chain(*marks))) for rest, marks in splits if marks]
            entries += own or [(style, [], [])]
        styles, contents, markers = zip(*entries, strict=True)
        lengths = [(0, 0), *zip(map(len, contents), map(len, markers), strict=True)]
        self.fill(
            styles=torch.tensor(styles, dtype=torch.int32),
            contents=torch.tensor(list(chain(*contents)), dtype=torch.int32),
            markers=torch.tensor(list(chain(*markers)), dtype=torch.int32),
            starts=torch.tensor(lengths).cumsum(dim=0).int(),
        )

    def nearest(self, contents: Sequence[Ids], style: int, count: int) -> list[list[Ids]]:
        """For each content, the markers of the `count` closest posts, by TF-IDF cosine."""
        weighting, by_style = self._index
        posts, markers = by_style[style]
        starts = np.cumsum([0, *map(len, contents)])
        queries = weighting.transform(self._bags(list(chain(*contents)), starts))
        found = []
        for query in queries:
            cosines = torch.from_numpy((query @ posts).toarray()[0])
            best = cosines.topk(min(count, len(markers))).indices.tolist()
            found.append([markers[row] for row in best])
        return found

    @cached_property
    def _index(self) -> tuple[TfidfTransformer, list[tuple[sparse.csr_matrix, list[Ids]]]]:
        starts, styles, words = self.starts.cpu().numpy(), self.styles.cpu().numpy(), self.markers
        weighting = TfidfTransformer()
        posts = weighting.fit_transform(self._bags(self.contents.tolist(), starts[:, 0]))
        flat = words.tolist()
        markers = [flat[start:end] for start, end in pairwise(starts[:, 1].tolist())]
        rows = (np.flatnonzero(styles == style) for style in range(styles.max() + 1))
        return weighting, [(posts[own].T.tocsr(), [markers[r] for r in own]) for own in rows]

    def _bags(self, words: Ids, starts: np.ndarray) -> sparse.csr_matrix:
        shape = (len(starts) - 1, self._words)
        bags = sparse.csr_matrix((np.ones(len(words)), words, starts), shape, copy=True)
        bags.sum_duplicates()
        return bags


class DeletionGenerator(RecurrentGenerator):
    """The code is [content; attribute]. A subclass says what the attribute is."""

    beam = 10

    def __init__(self, profile: Profile, settings: Settings) -> None:
        sizes = settings.baseline
        super().__init__(profile, settings, GRUEncoder(sizes.embedding, sizes.state))
        self.markers, self.language = MarkerTable(), StyleModels()
        self.attribute_width = max(1, sizes.state // 2)
        code = sizes.state + self.attribute_width
        self.decoder = GRUDecoder(sizes.embedding, sizes.state, code, pieces=2)
        if sizes.stack_start:
            init_as_stack(self.encoder, [self.decoder])

    def count(self, corpus: Corpus) -> None:
        """Fill the tables, which no gradient changes."""
        self.markers.learn(corpus, self.settings.baseline.salience, _MOST_MARKERS)
        self.language.learn(corpus)

    @abstractmethod
    def own_attributes(
        self, markers: Sequence[Sequence[Gram]], styles: Sequence[int], rng: Random
    ) -> Tensor:
        """In training, for posts that lost these markers: (B, A)."""

    @abstractmethod
    def new_attributes(self, contents: Sequence[Ids], style: int) -> Tensor:
        """In transfer, for contents that are to take `style`: (B, C, A)."""

    def content(self, source: Tokens, style: int) -> Tokens:
        return tuple(
            without(source, self._markers_to_delete(self.profile.vocabulary.encode(source), style))
        )

    def codes(self, sources: Sequence[Ids], style: int) -> Tensor:
        contents = [without(source, self._markers_to_delete(source, style)) for source in sources]
        attributes = self.new_attributes(contents, style)
        read = self.encode(contents)[:, None].expand(-1, attributes.shape[1], -1)
        return torch.cat([read, attributes], dim=-1)

    def decoder_of(self, style: int) -> GRUDecoder:
        return self.decoder

    def choose(self, candidates: Sequence[Candidate], style: int) -> Candidate:
        """The output with the lowest perplexity under the target style's language model."""
        costs = self.language.log_perplexities([each.ids for each in candidates], style)
        return candidates[int(costs.argmin())]

    def _markers_to_delete(self, source: Ids, style: int) -> list[range]:
        """A request names no source style, so the markers of all but the target go."""
        others = [other for other in range(len(self.profile.styles)) if other != style]
        return self.markers.find(source, others)


class DeleteOnlyGenerator(DeletionGenerator):
    """The attribute is one learned vector per style."""

    def __init__(self, profile: Profile, settings: Settings) -> None:
        super().__init__(profile, settings)
        self.labels = nn.Parameter(torch.randn(len(profile.styles), self.attribute_width) / 2)

    def own_attributes(
        self, markers: Sequence[Sequence[Gram]], styles: Sequence[int], rng: Random
    ) -> Tensor:
        return self.labels[list(styles)]

    def new_attributes(self, contents: Sequence[Ids], style: int) -> Tensor:
        return self.labels[style].expand(len(contents), 1, -1)


class DeleteAndRetrieveGenerator(DeletionGenerator):
    """The attribute is a second GRU's encoding of markers, retrieved from similar posts."""

    def __init__(self, profile: Profile, settings: Settings) -> None:
        super().__init__(profile, settings)
        self.marker_encoder = GRUEncoder(settings.baseline.embedding, self.attribute_width)
        self.bank = MarkerBank(len(profile.vocabulary))

    def count(self, corpus: Corpus) -> None:
        super().count(corpus)
        self.bank.learn(corpus, self.markers)

    def own_attributes(
        self, markers: Sequence[Sequence[Gram]], styles: Sequence[int], rng: Random
    ) -> Tensor:
        """Retrieved markers will not fit exactly, so most training markers are a little wrong."""
        given = [
            [self.markers.similar(marker, style, rng) for marker in own]
            if rng.random() < _NOISY_SHARE
            else own
            for own, style in zip(markers, styles, strict=True)
        ]
        return self._encode_markers([list(chain(*own)) for own in given])

    def new_attributes(self, contents: Sequence[Ids], style: int) -> Tensor:
        retrieved = self.bank.nearest(contents, style, _NEIGHBOURS)
        return self._encode_markers(list(chain(*retrieved))).unflatten(0, (len(contents), -1))

    def choose(self, candidates: Sequence[Candidate], style: int) -> Candidate:
        """The decoder's own probability counts too. Alone, the language model would choose
        whichever output had replaced most of the content by a stock phrase."""
        costs = self.language.log_perplexities([each.ids for each in candidates], style)
        per_token = np.array([each.per_token for each in candidates])
        return candidates[(costs - self.settings.baseline.decoder_vote * per_token).argmin()]

    def _encode_markers(self, markers: Sequence[Ids]) -> Tensor:
        # The start token is the placeholder where there are none.
        return self.marker_encoder(self.words, self.padded_ids([own or [START] for own in markers]))


class Deletion(RecurrentMethod):
    """Rebuild each post from its content and its attribute. There is no adversary."""

    generator: DeletionGenerator

    def __init__(
        self, generator: DeletionGenerator, training_set: TrainingSet, settings: Settings
    ) -> None:
        super().__init__(generator, training_set, settings)
        generator.count(self.posts)

    def phases(self) -> list[Phase]:
        return [Phase("reconstruction", self.steps(0.9), self.step)]

    def step(self, step: Step) -> Losses:
        generator = self.generator
        posts, labels = self.draw(step.rng)
        styles = labels.tolist()
        splits = (generator.markers.split(p, [s]) for p, s in zip(posts, styles, strict=True))
        contents, markers = zip(*splits, strict=True)
        attributes = generator.own_attributes(markers, styles, step.rng)
        codes = torch.cat([generator.encode(contents), attributes], dim=1)
        forced = generator.teacher_force(generator.decoder, codes, posts)
        loss = self.nll(forced.outputs, forced.targets, len(posts))
        self.optimiser.zero_grad()
        loss.backward()
        self.optimiser.step(self.settings.baseline.rate, step.progress)
        return {"self": loss.item()}


class DeleteOnly(Deletion):
    generator_class = DeleteOnlyGenerator


class DeleteAndRetrieve(Deletion):
    generator_class = DeleteAndRetrieveGenerator


def as_grams(table: Tensor | NDArray[np.int32]) -> list[Gram]:
    return [tuple(filter(None, row)) for row in table.tolist()]


def without(post: Sequence[Any], spans: Sequence[range]) -> list[Any]:
    gone = {place for span in spans for place in span}
    return [word for place, word in enumerate(post) if place not in gone]


def _replacements(gram: Gram) -> list[Gram]:
    """The patterns that replace one word of `gram`."""
    return [(*gram[:place], 0, *gram[place + 1 :]) for place in range(len(gram))]


def _patterns(gram: Gram) -> list[Gram]:
    """The patterns that replace or insert one word."""
    return _replacements(gram) + [
        (*gram[:place], 0, *gram[place:]) for place in range(len(gram) + 1)
    ]
