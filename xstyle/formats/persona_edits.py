"""The parts of a tokenised post: its sentences, final marks, closing phrase and last hashtags.

Bigram models of how a platform writes, and of how the author of a history does.

What a format-1 `persona+` counted in its training posts, as kept among its weights.

An edit to a post: making some, and reading them off a script.

The openings and endings that `persona+` offers for a post.
"""

import json
import zlib
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from functools import lru_cache
from itertools import accumulate
from typing import Any, NamedTuple

import numpy as np
import safetensors.numpy
from numpy.typing import NDArray
from scipy import sparse

from xstyle.corpus.examples import END, START, Vocabulary, is_hashtag
from xstyle.formats.editing import REPLACE, VoiceSettings
from xstyle.text.tokens import SENTENCE_END, is_word
from xstyle.training.generator import Item, Script, Tokens
from xstyle.training.ngrams import Floats, look_up
from xstyle.training.profile import Profile

COLONS, STOPS = frozenset(":："), frozenset(".。")
FINAL_MARKS = COLONS | STOPS | frozenset("!！")
DASHES = frozenset(["-", "–", "—", "--"])


def sentences(tokens: Sequence[str]) -> list[list[str]]:
    """Split after final marks. Closing quotes and hashtags stay with the sentence before."""
    found: list[list[str]] = [[]]
    before, is_closed = "", False
    for token in tokens:
        is_quote = token in '"”)'
        if is_closed and not (is_quote or is_hashtag(token)) and len(found[-1]) > 3:
            found.append([])
        found[-1].append(token)
        before, is_closed = token, _ends_sentence(before if is_quote else token)
    return found


def sentence_ends(tokens: Sequence[str]) -> list[int]:
    """How many tokens there are up to the end of each sentence."""
    return list(accumulate(map(len, sentences(tokens))))


def trailing_hashtags(tokens: Tokens) -> Tokens:
    start = len(tokens)
    while start and is_hashtag(tokens[start - 1]):
        start -= 1
    return tokens[start:]


def marks_start(tokens: Tokens, stop: int) -> int:
    """Where the final marks just before `stop` begin. The first token is never one of them."""
    while stop > 1 and tokens[stop - 1] in FINAL_MARKS:
        stop -= 1
    return stop


@lru_cache(maxsize=2**16)
def _ends_sentence(token: str) -> bool:
    return bool(SENTENCE_END.fullmatch(token))


Ids = NDArray[np.int64]
Author = str | int  # a name while training, and a number in a model
_DISCOUNT = 0.8
_PRIOR_WORDS = 400  # of everyone's, added to an author's own
_PRIOR_PAIRS = 10  # likewise after each word, times the root of the author's uses of it
_RECENT, _ELSEWHERE = 2, 0.5  # weights of the history, and of stored posts in other styles
_DOUBT = 3000  # the prior words in recognising a history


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
        self._costs = np.log1p(np.asarray(self._gains.sum(axis=1))[:, 0] / _DOUBT)
        self._gains.data /= _DOUBT * self.rates[self._gains.indices]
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


Features = dict[str, float]
_LONGEST = 200  # tokens: longer posts are all alike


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


SMALL_EDIT = 2  # tokens


class Edit(NamedTuple):
    """Put `words` in place of the source's tokens from `start` up to `stop`."""

    start: int
    stop: int
    words: Tokens

    def between_neighbours(self, ids: Sequence[int], vocabulary: Vocabulary) -> list[int]:
        """Its words' ids and one on either side. The source's `ids` run from START to END."""
        return [ids[self.start], *vocabulary.encode(self.words), ids[self.stop + 1]]


def edited(source: Tokens, edits: Iterable[Edit]) -> Tokens:
    """The source after edits that do not touch each other."""
    words = list(source)
    for start, stop, written in sorted(edits, reverse=True):
        words[start:stop] = written
    return tuple(words)


def edits_of(source: Tokens, script: Script) -> list[Edit]:
    """The edits that turn `source` into the script's words."""
    edits, cursor, written = [], 0, []
    for word, move in zip((*script.words, ""), (*script.moves, len(source)), strict=True):
        if move < 0 and move != REPLACE:
            written.append(word)
            continue
        place = cursor if move == REPLACE else move
        if written or place > cursor:
            edits.append(Edit(cursor, place, tuple(written)))
        if move == REPLACE:
            edits.append(Edit(place, place + 1, (word,)))
        cursor, written = place + 1, []
    return edits


_CLOSERS = frozenset(["?", "？", '"', "”", ")", "…", "..."])  # need no final mark after them
_POINTER_WORDS = 7  # a longer sentence that ends in "live" or "more" is no pointer


class Marks(NamedTuple):
    """A corpus's own full stop and colon, and whether each style may do without a final mark."""

    stop: str
    colon: str
    ends_bare: list[bool]

    def options(self, last: str, own: Tokens, item: Item) -> tuple[Tokens, list[Tokens]]:
        """For a post whose `last` token has the marks `own`: the marks to put before a further
        sentence, and all that it may end with. An exclamation always stays."""
        if not (STOPS | COLONS).issuperset(own):
            return own, [own]
        is_open = is_word(last)  # not closed by a question mark or a quote
        stop = own if STOPS.intersection(own) else (self.stop,) * is_open
        marks = [own, stop, *[()] * self.ends_bare[item.style]]
        return stop, marks + [(self.colon,)] * (item.has_link and is_open)


class Ending(NamedTuple):
    """The end of a post, after its last word."""

    marks: Tokens
    labels: Tokens = ()
    phrase: Tokens = ()
    kind: str = ""  # of what is added: "pointer", "hashtag" or "sign-off"

    @property
    def words(self) -> Tokens:
        if self.kind == "pointer":
            return self.marks + self.phrase + self.labels
        return self.marks + self.labels + self.phrase


class Frames:
    """The openings and endings that a post may take."""

    def __init__(self, profile: Profile, habits: Habits, settings: VoiceSettings) -> None:
        self._profile, self._habits, self._settings = profile, habits, settings
        self._open, self._labels = frozenset(habits.open_words), frozenset(habits.labels)
        self._signatures, self._pointing = frozenset(habits.signatures), frozenset(habits.pointing)
        self._dotted = frozenset(habits.dotted)
        self._marks = Marks(habits.stop, habits.colon, habits.ends_bare)
        self._pointers = [[tuple(p.split()) for p in some] for some in habits.pointers]

    def split(self, tokens: Tokens) -> tuple[Tokens, Ending]:
        """A post's body and its ending. "Time to repeal #obamacare" is all body."""
        stop = len(tokens) - len(trailing_hashtags(tokens[1:]))
        if tokens[stop - 1] not in FINAL_MARKS | {"?"}:
            while stop < len(tokens) and (
                tokens[stop] not in self._labels or tokens[stop - 1] in self._open
            ):
                stop += 1
        start = marks_start(tokens, stop)
        return tokens[:start], Ending(tokens[start:stop], tokens[stop:])

    def may_cut(self, kept: Tokens) -> bool:
        """Whether the last sentence surely ends here, as it does not in "115 N. Main Street"."""
        word = kept[-2]
        return kept[-1] != "." or not (word in self._dotted or (len(word) == 1 and word.isalpha()))

    def signatures(self, item: Item) -> list[Ending]:
        """The hashtag and the sign-off that recur in the history, unless the post has them."""
        if not self._settings.signatures:
            return []
        ends = Counter(post[-2:] for post in item.history if _is_signed(post))
        tags = Counter(
            tag for post in item.history for tag in dict.fromkeys(trailing_hashtags(post))
        )
        usual = [
            Ending((), (), (tag,), "hashtag")
            for tag, uses in tags.most_common()
            if uses > 1 and (tag in self._signatures or 2 * uses > max(len(item.history), 10))
        ]
        signed = [Ending((), (), end, "sign-off") for end, n in ends.most_common(1) if n > 1]
        return [
            each
            for each in usual[:1] + signed
            if each.phrase[-1] in self._profile.vocabulary
            and not {each.phrase[-1], each.phrase[-1].strip("#")}.intersection(item.source)
        ]

    def endings(
        self, body: Tokens, own: Ending, item: Item, signatures: Sequence[Ending]
    ) -> Iterator[Ending]:
        """What may follow `body` in place of its own ending. Only a link is ever pointed to."""
        yield own
        last = body[-1]
        is_hanging = last in self._open and COLONS.issuperset(own.marks)
        if is_hanging or not (is_word(last) or last in _CLOSERS):
            return
        stop, marks = self._marks.options(last, own.marks, item)
        kept = tuple(label for label in own.labels if label not in self._profile.plain_words)
        for mark in marks:
            yield from (Ending(mark, labels) for labels in (own.labels, kept))
        for each in signatures:
            for mark in marks if each.kind == "hashtag" else [stop]:
                yield each._replace(marks=mark, labels=own.labels)
        points = self._pointing.intersection(body[-6:])
        if self._settings.pointers and item.has_link and not points and self._suits(body, 0):
            yield from (Ending(stop, kept, each, "pointer") for each in self._pointers[item.style])

    def repointings(self, item: Item) -> Iterator[Edit]:
        """Other ways to end a post's own pointer: "Watch here:" as "Watch below."."""
        body, own = self.split(item.source)
        *verb, place = self._habits.commonest or [""]
        is_pointer = body[-1] in self._pointing and len(sentences(body)[-1]) < _POINTER_WORDS
        if self._settings.pointers and item.has_link and is_pointer:
            for pointer in self._pointers[item.style]:
                rest = pointer[len(verb) :]
                if list(pointer[: len(verb)]) == verb and is_word(rest[0]) and rest[0] != place:
                    start = len(body) - (body[-1] == place)
                    yield Edit(start, len(item.source), rest + own.labels)

    def points_nowhere(self, item: Item, edit: Edit) -> bool:
        """Whether an edit brings a pointer's last word, such as "below", to a post with no link."""
        new = set(edit.words).difference(item.source[edit.start : edit.stop])
        return not item.has_link and any(each[-2] in new for each in self._pointers[item.style])

    def openings(self, item: Item) -> list[Tokens]:
        """The commonest opening label as the history writes it, for a link that it suits."""
        label, source = self._habits.opening, item.source
        is_labelled = {label, f"#{label}"}.intersection(source) or COLONS.intersection(source[:6])
        if not (label and self._settings.signatures and item.has_link) or is_labelled:
            return []
        found = [post[:2] for post in item.history if post[:1] in [(label,), (f"#{label}",)]]
        found = [start for start in dict.fromkeys(found) if not is_word(start[-1])]
        return found if is_word(source[0]) and self._suits(source, 1) else []

    def _suits(self, tokens: Tokens, row: int) -> bool:
        return bool(self._habits.suits[row, self._profile.vocabulary.encode(tokens)].sum() > 0)


def _is_signed(tokens: Tokens) -> bool:
    """Whether a post ends like "Thank you. - Jo"."""
    return (
        len(tokens) > 3
        and tokens[-3] in FINAL_MARKS
        and tokens[-2] in DASHES
        and tokens[-1].isalpha()
    )
