"""What a format-1 `persona+` counted in its training posts, and the models made from the counts.

They are bigram models of how a platform writes and of how the author of a history does, and a
model of the copy gate's moves.

Such a model holds each author's word pairs, so keep it as private as its corpus.
"""

import json
import zlib
from collections.abc import Sequence
from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np
import safetensors.numpy
from numpy.typing import NDArray
from scipy import sparse

from xstyle.corpus.examples import END, START
from xstyle.formats.editing import (
    EDIT,
    INVENT,
    REPLACE,
)
from xstyle.training.generator import Tokens
from xstyle.training.ngrams import Floats, look_up
from xstyle.training.profile import Profile

Ids = NDArray[np.int64]
Author = str | int  # a name while training, and a number in a model
_DISCOUNT = 0.8
_PRIOR_WORDS = 400  # of everyone's, added to an author's own
_PRIOR_PAIRS = 10  # likewise after each word, times the root of the author's uses of it
_RECENT, _ELSEWHERE = 2, 0.5  # weights of the history, and of stored posts in other styles
_RECOGNITION_PRIOR = 3000  # the prior words in recognising a history
Features = dict[str, float]
_LONGEST = 200  # tokens: longer posts are all alike
NEXT, SKIP, FINISH = range(3)  # copy the token at the cursor, a later one, or the end mark
_WRITING = {EDIT: 3, INVENT: 4, REPLACE: 5}
_KINDS = 6


class PairCounts(NamedTuple):
    """How often each word follows another: a run of sorted pairs for each style, then profile."""

    pairs: Ids  # before * V + word
    counts: Ids
    starts: Ids  # of each run, and the last one's end
    profiles: list[tuple[Author, int]]  # an author and a style

    def run(self, number: int) -> tuple[Ids, Ids]:
        span = slice(*self.starts[number : number + 2])
        return self.pairs[span], self.counts[span]

    def numbered(self) -> "PairCounts":
        """The same counts, with a number in place of each author's name."""
        numbers: dict[Author, int] = {}
        return self._replace(
            profiles=[(numbers.setdefault(name, len(numbers)), s) for name, s in self.profiles]
        )


def pairs_of(ids: Sequence[int], size: int) -> Ids:
    """A post's neighbouring words as numbers, from its start mark to its end mark."""
    marked = np.array([START, *ids, END])
    return marked[:-1] * size + marked[1:]


class Platform:
    """p(word | the word before) in one style, with absolute discounting."""

    def __init__(self, counts: PairCounts, style: int, size: int) -> None:
        self.size, self._all = size, counts
        self._pairs, self._counts = counts.run(style)
        before, words = np.divmod(self._pairs, size)
        self.uses = np.bincount(words, self._counts, size)
        self.rates = (self.uses + 0.5) / (self.uses + 0.5).sum()
        totals = np.bincount(before, self._counts, size)
        self._shares = (self._counts - _DISCOUNT) / totals[before]
        self._rest = 1 - np.bincount(before, self._shares, size)
        self._seen = sparse.csr_matrix((self._shares, (before, words)), (size, size))
        first = len(counts.starts) - 1 - len(counts.profiles)
        self.runs = {user: n for n, (user, s) in enumerate(counts.profiles, first) if s == style}
        rows = [sparse.csr_matrix(self.words_of(*counts.run(n))) for n in self.runs.values()]
        self._gains = sparse.vstack(rows or [sparse.csr_matrix((0, size))], format="csr")
        self._costs = np.log1p(np.asarray(self._gains.sum(axis=1))[:, 0] / _RECOGNITION_PRIOR)
        self._gains.data /= _RECOGNITION_PRIOR * self.rates[self._gains.indices]
        self._gains = self._gains.log1p().tocsc()

    def __call__(self, pairs: Ids) -> Floats:
        before, words = np.divmod(pairs, self.size)
        return look_up(self._pairs, self._shares, pairs) + self._rest[before] * self.rates[words]

    def count(self, pairs: Ids) -> Ids:
        return look_up(self._pairs, self._counts, pairs)

    def words_of(self, pairs: Ids, counts: Ids) -> Floats:
        return np.bincount(pairs % self.size, counts, self.size).astype(np.float64, copy=False)

    def expected(self, lifts: Floats) -> Floats:
        """The mean lift of the word that follows each word."""
        return self._seen @ lifts + self._rest * (self.rates @ lifts)

    def recognise(self, pairs: Ids, counts: Ids) -> Author | None:
        """The stored author likeliest to write these words, if likelier than just anyone."""
        if not self.runs or not len(pairs):
            return None
        scores = self._gains[:, pairs % self.size] @ counts - counts.sum() * self._costs
        return list(self.runs)[scores.argmax()] if scores.max() > 0 else None

    def stored(self, author: Author | None) -> tuple[Ids, Ids]:
        """An author's pairs and their counts, which are empty for a stranger."""
        return self._all.run(self.runs[author]) if author in self.runs else _counted([])


class Voice:
    """p(word | the word before) for one author, which sums to 1 after every word.

    The platform's model is rescaled by how much more the author uses each word, there and
    `elsewhere`, and is then the prior for the author's own pairs.
    """

    def __init__(
        self, platform: Platform, runs: Sequence[tuple[Ids, Ids]], elsewhere: Floats
    ) -> None:
        self.platform, self._runs = platform, runs
        uses = sum((platform.words_of(*run) for run in runs), np.zeros(platform.size))
        self._lifts = uses / platform.rates + elsewhere + _PRIOR_WORDS
        self._expected = platform.expected(self._lifts)
        uses[START], uses[END] = uses[END], 0  # now how often each word comes first in a pair
        self._totals = uses

    def __call__(self, pairs: Ids) -> tuple[Floats, Floats]:
        """Each pair's probability in this voice, and in anyone's."""
        before, words = np.divmod(pairs, self.platform.size)
        anyone, totals = self.platform(pairs), self._totals[before]
        prior = anyone * self._lifts[words] / self._expected[before]
        weight = _PRIOR_PAIRS * np.sqrt(1 + totals)
        own = sum(look_up(*run, pairs) for run in self._runs)
        return (own + weight * prior) / (totals + weight), anyone

    def lifts(self, pairs: Ids) -> Floats:
        """How many times more than anyone the author uses each pair's first word."""
        return self._lifts[pairs // self.platform.size] / (self.platform.rates @ self._lifts)


class Wording:
    """Every style's model, and the voice of any history."""

    def __init__(self, profile: Profile, counts: PairCounts) -> None:
        self._vocabulary, size = profile.vocabulary, len(profile.vocabulary)
        self.platforms = [Platform(counts, style, size) for style in range(len(profile.styles))]
        self.pairs = lru_cache(maxsize=2**15)(self._pairs)  # histories repeat
        self.voice = lru_cache(maxsize=16)(self._voice)

    def voice_of(self, author: Author | None, style: int, history: Sequence[Ids] = ()) -> Voice:
        platform, (pairs, counts) = self.platforms[style], _counted(history)
        elsewhere = np.zeros(platform.size)
        for other in self.platforms:
            if other is not platform:
                elsewhere += _ELSEWHERE * other.words_of(*other.stored(author)) / other.rates
        return Voice(platform, [(pairs, _RECENT * counts), platform.stored(author)], elsewhere)

    def _pairs(self, post: Tokens) -> Ids:
        return pairs_of(self._vocabulary.encode(post), len(self._vocabulary))

    def _voice(self, history: tuple[Tokens, ...], style: int) -> Voice:
        posts = list(map(self.pairs, history))
        return self.voice_of(self.platforms[style].recognise(*_counted(posts)), style, posts)


def _counted(posts: Sequence[Ids]) -> tuple[Ids, Ids]:
    return np.unique(np.concatenate([np.zeros(0, dtype=np.int64), *posts]), return_counts=True)


class StyleWeights(NamedTuple):
    """Logistic regression on words and pairs, and each style's share of the posts of a length."""

    pairs: Ids
    pair_weights: Floats  # (styles, pairs)
    word_weights: Floats  # (styles, V)
    biases: Floats  # (styles,)
    lengths: Floats  # (styles, _LONGEST + 1): log p(style | length)

    def evidence(self, pairs: Ids, style: int) -> Floats:
        """What each pair, with its second word, says for the style."""
        words = self.word_weights[style]
        return look_up(self.pairs, self.pair_weights[style], pairs) + words[pairs % len(words)]

    def by_wording(self, evidence: Floats, lengths: Ids, style: int) -> Floats:
        """log p(style | wording) for posts with that much evidence in all."""
        return -np.logaddexp(0, -self.biases[style] - evidence / np.sqrt(lengths + 1))

    def by_length(self, lengths: Ids, style: int) -> Floats:
        return self.lengths[style, np.minimum(lengths, _LONGEST)]


class Habits(NamedTuple):
    """What the training posts attest. Phrases are tokens joined by spaces."""

    stop: str  # these three are `Marks`
    colon: str
    ends_bare: list[bool]  # for each style
    open_words: list[str]  # no sentence ends with them
    dotted: list[str]  # short words that a stop mostly follows, which may be part of them
    labels: list[str]  # hashtags that trail posts
    signatures: list[str]  # hashtags that some author uses whatever the topic
    pointers: list[list[str]]  # for each style
    pointing: list[str]
    commonest: list[str]  # the words of the commonest pointer, such as "read more here"
    opening: str  # the label that most authors put before a colon, such as "icymi", or ""
    suits: Floats


class Rule(NamedTuple):
    """Write `new` for `old`, in a style. Phrases are tokens joined by spaces."""

    style: int
    kind: str  # "swap", "drop", "start" (of a post), "spelling", "tag" or "untag"
    old: str
    new: str
    joins: int


_PARTS: dict[str, Any] = {"counts": PairCounts, "style": StyleWeights, "habits": Habits}


class Tables(NamedTuple):
    """Arrays and JSON values only, so that loading them runs nothing."""

    counts: PairCounts
    style: StyleWeights
    habits: Habits
    rules: list[Rule]
    gains: list[Features]  # for each target style; empty without cross-posts
    moves: Floats

    def to_bytes(self) -> bytes:
        values = self._asdict()
        for part in _PARTS:
            values |= {f"{part}.{key}": value for key, value in values.pop(part)._asdict().items()}
        arrays = {
            key: np.ascontiguousarray(values.pop(key))
            for key in list(values)
            if isinstance(values[key], np.ndarray)
        }
        arrays["json"] = np.frombuffer(json.dumps(values).encode(), dtype=np.uint8)
        return zlib.compress(safetensors.numpy.save(arrays), 1)

    @classmethod
    def from_bytes(cls, data: bytes) -> "Tables":
        try:
            values: dict[str, Any] = safetensors.numpy.load(zlib.decompress(data))
        except zlib.error as error:
            raise ValueError("the counts are damaged") from error
        values |= json.loads(values.pop("json").tobytes())
        for part, kind in _PARTS.items():
            values[part] = kind(*(values.pop(f"{part}.{key}") for key in kind._fields))
        values["rules"] = list(map(Rule._make, values["rules"]))
        return cls(**values)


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
    probabilities = weights[np.arange(len(kinds)), kinds] / weights.sum(axis=1)
    probabilities /= np.where(kinds == SKIP, between, 1)
    return probabilities * np.where(kinds > FINISH, own[0], 1)
