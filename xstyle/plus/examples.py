"""Finding cross-posts: an author's two versions of one post, in two styles.

What `persona+` learns from: cross-posts, and posts to restore once their voice is stripped.

No target says anything that its source does not, or the model would learn to invent.
"""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from itertools import combinations
from random import Random
from typing import NamedTuple

import numpy as np
import regex
from scipy import sparse
from sklearn.feature_extraction.text import TfidfVectorizer

from xstyle.corpus.examples import Example, Histories, Request
from xstyle.plus.voices import LINK, Voice, plain, spelt_out, split_hashtags
from xstyle.settings import Settings
from xstyle.text.platforms import find_links, replace_spans
from xstyle.training.profile import Profile, evenly_spaced

CrossPost = tuple[Example, Example]
_LEAST_COSINE = 0.35
_APART = 2 * 24 * 3600  # seconds, at most
_MOST_PAIRS = 20000
_CHUNK = 128


def find_cross_posts(posts: Sequence[Example]) -> list[CrossPost]:
    """Posts by one author, days apart at most, that are each other's nearest by TF-IDF.

    A post sent twice in the same words is no rewrite.
    """
    timelines: dict[str, dict[str, list[int]]] = defaultdict(lambda: defaultdict(list))
    for row in sorted(range(len(posts)), key=lambda row: posts[row].start):
        if (user := posts[row].user) is not None:
            timelines[user][posts[row].style].append(row)
    vectors = TfidfVectorizer(analyzer=_words, sublinear_tf=True).fit_transform(posts)
    times = np.array([post.start for post in posts])
    pairs = [
        (posts[one], posts[other])
        for styles in timelines.values()
        for ours, theirs in combinations(styles.values(), 2)
        for one, other in _nearest(vectors, times, np.array(ours), np.array(theirs))
        if _letters(posts[one]) != _letters(posts[other])
    ]
    return list(evenly_spaced(pairs, _MOST_PAIRS))


def _nearest(
    vectors: sparse.csr_matrix, times: np.ndarray, ours: np.ndarray, theirs: np.ndarray
) -> Iterator[tuple[int, int]]:
    found: list[tuple[float, int, int]] = []
    for start in range(0, len(ours), _CHUNK):
        rows = ours[start : start + _CHUNK]
        first, last = np.searchsorted(times[theirs], times[rows[[0, -1]]] + [-_APART, _APART])
        if len(near := theirs[first:last]):
            cosines = (vectors[rows] @ vectors[near].T).toarray()
            cosines *= abs(times[rows, None] - times[near]) < _APART
            found += zip(cosines.max(axis=1), rows, near[cosines.argmax(axis=1)], strict=True)
    taken = set()
    for cosine, one, other in sorted(found, reverse=True):
        if cosine >= _LEAST_COSINE and other not in taken:
            taken.add(other)
            yield one, other


def _words(post: Example) -> list[str]:
    return [token.strip("#") or token for token in post.tokens]


def _letters(post: Example) -> str:
    return "".join(filter(str.isalnum, "".join(post.tokens)))


_ANY_LINK = "https://example.org/a"
_FEWEST_AUTHORS = 20  # from which some are held out
_SENTENCE_BREAK = regex.compile(
    r"(?<=(?:\p{Ll}{3}|\b\p{Ll}{2}|\d|\p{Lu}{2}|[)\"”])[.!?]+[\"”]?)(?<!\b\p{Lu}\p{Ll}{1,3}\.)"
    r" (?=[\p{Lu}\"“])"
)
_WORD = regex.compile(r"@?\w+")
_SMALL_WORDS = frozenset(
    regex.findall(
        r"\w+",
        "a an the and or to of in on at for from by with about as is are was were be been am has "
        "have had s m re ve ll i my we our it its this that here so",
    )
)
_USUAL_WORDS, _LONG_WORDS, _CUT_WORDS = 28, 80, 75  # the longest source, of each kind
_LONG_SHARE, _NO_HISTORY = 0.06, 0.06
_HABIT = 0.25  # of a history's posts: a rarer hashtag belongs to a topic
_WHOLE = 0.85  # of a source's words: a target with fewer has left something out
_CROSS_POST_SHARE = 0.2  # of the training examples, at most
_MOST_USES = 4  # of a cross-post, in a whole training
_VOICE_WORDS = slice(300, 6000)  # of the vocabulary


class Pair(NamedTuple):
    """A request and its right answer. `cuts` is whether that leaves part of the post out."""

    request: Request
    target: str
    cuts: bool = False


def strangers(posts: Sequence[Example], share: float) -> frozenset[str]:
    """The authors that training never sees. They are the same for every seed."""
    authors = sorted({post.user for post in posts if post.user is not None})
    count = round(share * len(authors)) if len(authors) >= _FEWEST_AUTHORS else 0
    return frozenset(Random(0).sample(authors, count))


class Examples:
    """Draws pairs made from some posts. `histories` has what their authors wrote before."""

    def __init__(
        self, posts: Sequence[Example], histories: Histories, profile: Profile, settings: Settings
    ) -> None:
        self._histories, self._settings, self._styles = histories, settings, profile.styles
        self._shelves: dict[str, list[Example]] = defaultdict(list)
        for post in posts:
            self._shelves[post.style].append(post)
        self._posts = posts
        self._words = [w for w in profile.vocabulary.words[_VOICE_WORDS] if w.isalpha()] or ["ok"]
        self.cross_posts = [pair for two in find_cross_posts(posts) for pair in self._aligned(*two)]
        drawn = settings.train.steps * settings.train.batch
        self._cross_share = min(
            _CROSS_POST_SHARE, _MOST_USES * len(self.cross_posts) / max(1, drawn)
        )

    def draw(self, rng: Random) -> Pair:
        if rng.random() < self._cross_share:
            return rng.choice(self.cross_posts)
        post = rng.choice(self._shelves[rng.choice(sorted(self._shelves))])
        is_generated = rng.random() < self._settings.plus.generated_voices
        return self.in_generated_voice(post, rng) if is_generated else self.in_own_voice(post, rng)

    def in_own_voice(self, post: Example, rng: Random) -> Pair:
        """Restore a real post, given what its author had written before it."""
        history = self._history(post) if rng.random() > _NO_HISTORY else ()
        target = _excerpt(_masked(post.text), rng)
        body, labels = split_hashtags(target)
        topics = [label for label in labels if not _is_habit(label, history)]
        source = " ".join([spelt_out(body) if rng.random() < 0.5 else plain(body), *topics])
        source = Voice(rng)(source, rng) if rng.random() < 0.4 else source
        return _pair(source, post.style, history, target)

    def in_generated_voice(self, post: Example, rng: Random) -> Pair:
        """Give a post a generated voice, of which a history of other posts is the only sign."""
        voice, count = Voice(rng, self._words), rng.choice((4, 8, 12, 20))
        earlier = (_bare(each.text, rng) for each in rng.choices(self._posts, k=count))
        history, text = (
            [voice(each, rng) for each in earlier],
            _bare(post.text, rng, may_be_long=True),
        )
        source = Voice(rng)(text, rng) if rng.random() < 0.4 else text
        return _pair(source, rng.choice(self._styles), history, voice(text, rng))

    def _history(self, post: Example) -> tuple[str, ...]:
        limit = self._settings.history.posts
        earlier = self._histories.of(post.user or "", post.style, limit, before=post.start)
        return tuple(each.text for each in earlier)

    def _aligned(self, one: Example, other: Example) -> Iterator[Pair]:
        """Each way between two versions of a post, with what the source lacks taken out."""
        for old, new in ((one, other), (other, one)):
            history, source = self._history(new), _masked(old.text)
            source = _first_sentences(source, _CUT_WORDS)
            if target := _supported(_masked(new.text), source, history):
                said = _stems(split_hashtags(source)[0])
                cuts = len(said & _stems(target)) < _WHOLE * len(said)
                if not cuts or len(old.tokens) > len(new.tokens):
                    yield _pair(source, new.style, history, target)._replace(cuts=cuts)


def _pair(source: str, style: str, history: Sequence[str], target: str) -> Pair:
    source, target, *posts = (text.replace(LINK, _ANY_LINK) for text in (source, target, *history))
    return Pair(Request(source, style, tuple(posts)), target)


def _masked(text: str) -> str:
    return " ".join(replace_spans(text, find_links(text), LINK).split())


def _without_links(text: str) -> str:
    """A colon that led to a link becomes a stop."""
    text = regex.sub(rf"(?<=\w)(?::| -+) ?{LINK}", ".", text)
    return " ".join(regex.sub(rf"(?::| -+)? ?{LINK}", "", text).split())


def _first_sentences(text: str, words: int) -> str:
    first, *rest = _SENTENCE_BREAK.split(text)
    for sentence in rest:
        if len(f"{first} {sentence}".split()) > words:
            break
        first += f" {sentence}"
    return " ".join(first.split()[: 2 * words])


def _excerpt(text: str, rng: Random, may_be_long: bool = True) -> str:
    """Some sentences in a row, mostly few, since long posts teach no more and cost more."""
    words = _LONG_WORDS if may_be_long and rng.random() < _LONG_SHARE else _USUAL_WORDS
    if len(text.split()) <= words:
        return text
    sentences = _SENTENCE_BREAK.split(text)
    return _first_sentences(" ".join(sentences[rng.randrange(len(sentences)) :]), words)


def _bare(text: str, rng: Random, may_be_long: bool = False) -> str:
    text = _excerpt(_masked(text), rng, may_be_long)
    return plain(text if rng.random() < 0.3 else _without_links(text)) or text


def _is_habit(label: str, history: Sequence[str]) -> bool:
    return sum(label.lower() in post.lower() for post in history) > _HABIT * len(history)


def _stems(text: str) -> set[str]:
    """The start of each word that says something. Numbers and mentions count in full."""
    words = _WORD.findall(spelt_out(text).lower())
    return {word[:4] if word.isalpha() else word for word in words if word not in _SMALL_WORDS}


def _supported(target: str, source: str, history: Sequence[str]) -> str:
    """The sentences of `target` that say only what `source` does, with the source's links."""
    body, labels = split_hashtags(target)
    known, letters = _stems(source), regex.sub(r"\W", "", source.lower())
    initials = "".join(word[0] for word in _WORD.findall(source) if word[0].isupper()).lower()

    def is_known(stem: str) -> bool:
        return stem in known or (len(stem) > 1 and stem.isalpha() and stem in initials)

    links = " ".join([""] + [LINK] * source.count(LINK))
    ends_in_link = body.endswith(LINK) and body.count(LINK) == source.count(LINK) == 1
    sentences = _SENTENCE_BREAK.split(body[:-1].rstrip() if ends_in_link else _without_links(body))
    kept = [each for each in sentences if all(map(is_known, _stems(each)))]
    if not kept or kept[0] != sentences[0] or len(_stems(" ".join(kept))) < 3:
        return ""
    labels = [tag for tag in labels if tag[1:].lower() in letters or _is_habit(tag, history)]
    return " ".join([*kept, *labels]) + links
