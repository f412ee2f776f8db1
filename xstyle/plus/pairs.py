"""The pairs of source and target that `persona+` is trained on. There are three kinds.

- A cross-post: an author's two versions of one post, less the target's sentences with new content.
- The author's voice: a post without its short forms, hashtags and emoji, and the real post.
- A generated voice: such a stripped post, and the same with random changes of case, short forms,
  punctuation, emoji and sign-off. Its history is other posts in that voice. One corpus's authors
  often sound alike, so these pairs are what teach the model to read a history.

No target says anything that its source does not, or the model would learn to invent.
"""

import tomllib
from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import cache, partial
from importlib.resources import files
from itertools import combinations
from random import Random
from typing import Any, NamedTuple

import numpy as np
import regex
from scipy import sparse
from sklearn.feature_extraction.text import TfidfVectorizer

from xstyle.corpus.examples import Example, Histories, Request
from xstyle.settings import Settings
from xstyle.text.platforms import find_links, replace_spans
from xstyle.training.profile import Profile, evenly_spaced

LINK = "\ue000"  # stands for a link, which no transform may touch
Transform = Callable[[str, Random], str]
EMOJI = regex.compile(r"(?:(?=\p{Extended_Pictographic}|\p{Regional_Indicator})\X)")
_HASHTAG = regex.compile(r"(?<![\w&])#(\p{L}\w*)")
_LAST_HASHTAG = regex.compile(
    rf"(?<=[.!?:\"”){LINK}\p{{So}}\ufe0f]|#\w+) #\p{{L}}\w*(?=[ {LINK}]*$)"
)
_CAMEL = regex.compile(r"(?<=\p{Ll})(?=\p{Lu})|(?<=\p{Lu}{2})(?=\p{Lu}\p{Ll}{2})")
_QUOTED = regex.compile(r'("[^"]*"|“[^”]*”)')
_STOP = regex.compile(r"(?<=\p{Ll}{3}|\b\p{Ll}{2}|\d|\p{Lu}{2})(?<!\b\p{Lu}\p{Ll}{1,3})(?:\.|!+)")
_INNER_STOP = regex.compile(_STOP.pattern + r" (?=\p{L})")
_ENDING = regex.compile(rf"(.*?)([.!]*)((?: {LINK})*)", regex.DOTALL)
_KEYWORD = regex.compile(r"(?<![\w#@'’-])\p{L}{5,}(?![\w'’-])")
_SUBJECT = regex.compile(r"^I(?:['’]m| am) (?=\p{Ll}+ (?:to|that|for|of|at|with)\b)(\p{Ll})")

CrossPost = tuple[Example, Example]
_MIN_COSINE = 0.35
_MAX_SECONDS_APART = 2 * 24 * 3600  # of the two versions of a cross-post
_MOST_PAIRS = 20000
_CHUNK = 128

_ANY_LINK = "https://example.org/a"
_FEWEST_AUTHORS = 20  # with fewer, none are held out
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
_LONG_SHARE, _NO_HISTORY_SHARE = 0.06, 0.06
_USUAL_HASHTAG = 0.25  # of a history's posts: a rarer hashtag belongs to a topic
_MIN_KEPT = 0.85  # of a source's words: a target with fewer has left something out
_CROSS_POST_SHARE = 0.2  # of the training examples, at most
_MOST_USES = 4  # of a cross-post, in a whole training
_VOICE_WORDS = slice(300, 6000)  # of the vocabulary


class TrainingPair(NamedTuple):
    """A request and its correct answer. `omits` is whether that leaves out part of the post."""

    request: Request
    target: str
    omits: bool = False


class PairSampler:
    """Draws training pairs from English posts. `histories` holds the authors' earlier posts."""

    def __init__(
        self, posts: Sequence[Example], histories: Histories, profile: Profile, settings: Settings
    ) -> None:
        self._histories, self._settings, self._styles = histories, settings, profile.styles
        self._by_style: dict[str, list[Example]] = defaultdict(list)
        for post in posts:
            self._by_style[post.style].append(post)
        self._posts = posts
        self._words = [w for w in profile.vocabulary.words[_VOICE_WORDS] if w.isalpha()] or ["ok"]
        self.cross_posts = [
            pair for two in find_cross_posts(posts) for pair in self._cross_post_pairs(*two)
        ]
        drawn = settings.train.steps * settings.train.batch
        self._cross_share = min(
            _CROSS_POST_SHARE, _MOST_USES * len(self.cross_posts) / max(1, drawn)
        )

    def draw(self, rng: Random) -> TrainingPair:
        if rng.random() < self._cross_share:
            return rng.choice(self.cross_posts)
        post = rng.choice(self._by_style[rng.choice(sorted(self._by_style))])
        is_generated = rng.random() < self._settings.plus.generated_voices
        return self.in_generated_voice(post, rng) if is_generated else self.in_own_voice(post, rng)

    def in_own_voice(self, post: Example, rng: Random) -> TrainingPair:
        """Restore a real post, given what its author had written before it."""
        history = self._history(post) if rng.random() > _NO_HISTORY_SHARE else ()
        target = _excerpt(_masked(post.text), rng)
        body, hashtags = _split_hashtags(target)
        topics = [hashtag for hashtag in hashtags if not _is_usual(hashtag, history)]
        source = " ".join(
            [expand_short_forms(body) if rng.random() < 0.5 else strip_voice(body), *topics]
        )
        source = Voice(rng)(source, rng) if rng.random() < 0.4 else source
        return _pair(source, post.style, history, target)

    def in_generated_voice(self, post: Example, rng: Random) -> TrainingPair:
        """A post in a random voice, which only a history of other posts reveals."""
        voice, count = Voice(rng, self._words), rng.choice((4, 8, 12, 20))
        earlier = (_stripped_excerpt(each.text, rng) for each in rng.choices(self._posts, k=count))
        history, text = (
            [voice(each, rng) for each in earlier],
            _stripped_excerpt(post.text, rng, may_be_long=True),
        )
        source = Voice(rng)(text, rng) if rng.random() < 0.4 else text
        return _pair(source, rng.choice(self._styles), history, voice(text, rng))

    def _history(self, post: Example) -> tuple[str, ...]:
        limit = self._settings.history.posts
        earlier = self._histories.of(post.user or "", post.style, limit, before=post.start)
        return tuple(each.text for each in earlier)

    def _cross_post_pairs(self, one: Example, other: Example) -> Iterator[TrainingPair]:
        """Each way between two versions of a post, with what the source lacks taken out."""
        for old, new in ((one, other), (other, one)):
            history, source = self._history(new), _masked(old.text)
            source = _first_sentences(source, _CUT_WORDS)
            if target := _supported_part(_masked(new.text), source, history):
                said = _stems(_split_hashtags(source)[0])
                omits = len(said & _stems(target)) < _MIN_KEPT * len(said)
                if not omits or len(old.tokens) > len(new.tokens):
                    yield _pair(source, new.style, history, target)._replace(omits=omits)


def held_out_authors(posts: Sequence[Example], share: float) -> frozenset[str]:
    """The authors that training never sees. They are the same for every seed."""
    authors = sorted({post.user for post in posts if post.user is not None})
    count = round(share * len(authors)) if len(authors) >= _FEWEST_AUTHORS else 0
    return frozenset(Random(0).sample(authors, count))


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


class _WordSwaps:
    """Replaces whole words, outside quotations."""

    def __init__(self, swaps: Mapping[str, str]) -> None:
        self._swaps = swaps

    def __call__(self, text: str, rng: Random) -> str:
        def swap(found: regex.Match[str]) -> str:
            words = found[0].replace("’", "'")
            if words in self._swaps:
                return self._swaps[words]
            # Elsewhere a capital marks a name.
            is_first = found.string[: found.start()].rstrip()[-1:] in ".!?"
            lower = self._swaps.get(words.lower(), "") if is_first else ""
            return lower[0].upper() + lower[1:] if lower else found[0]

        parts = _QUOTED.split(text)
        parts[::2] = [_swappable().sub(swap, part) for part in parts[::2]]
        return "".join(parts)


class Voice:
    """A random writing style: a few text transforms, each applied to its own share of posts."""

    def __init__(self, rng: Random, words: Sequence[str] = ()) -> None:
        """With `words`, it may make a sign-off, an opening or a hashtag of any of them."""
        self._rng, self._words = rng, words
        self._transforms: list[tuple[Transform, float]] = []
        self._add_wording()
        self._add_layout()
        self._add_extras()
        if self._happens(0.3):
            self._transforms.append((lambda text, _: text.lower(), rng.choice((1, 1, 0.9))))
        elif self._happens(0.02):
            self._transforms.append((lambda text, _: text.upper(), 1))

    def __call__(self, text: str, rng: Random) -> str:
        for transform, rate in self._transforms:
            text = transform(text, rng) if rng.random() < rate else text
        return text

    def _happens(self, probability: float) -> bool:
        return self._rng.random() < probability

    def _add(self, transform: Transform) -> None:
        self._transforms.append((transform, self._rng.choice((1, 1, 0.9, 0.7, 0.5, 0.3))))

    def _sample_words(self, name: str, most: int) -> list[str]:
        return self._rng.sample(word_list("english", name), self._rng.randint(1, most))

    def _swaps(self, name: str, share: float) -> _WordSwaps:
        rng, variants = self._rng, _variants(name).items()
        chosen = {u: some[0] if self._happens(0.7) else rng.choice(some) for u, some in variants}
        return _WordSwaps({usual: chosen[usual] for usual in chosen if self._happens(share)})

    def _add_wording(self) -> None:
        register = self._rng.random()
        if register < 0.25:  # formal
            standard = _WordSwaps(_standard("casual", "contractions") | {"Thanks": "Thank you"})
            self._transforms += [(standard, 1), (partial(_set_stops, ".", "."), 1)]
            return
        if register > 0.5:
            self._transforms.append((self._swaps("contractions", 0.95), 1))
        if register > 0.7:
            self._transforms.append((self._swaps("casual", 0.6), 1))
        if self._happens(0.35):
            self._transforms.append((self._swaps("short", self._rng.choice((0.2, 0.5, 0.9))), 1))
        if self._happens(0.3):
            self._add(lambda text, _: _SUBJECT.sub(lambda found: found[1].upper(), text))
        if self._happens(0.06):
            self._transforms.append(
                (lambda text, _: regex.sub(r"(?<=\w)['’](?=[tm]\b)", "", text), 1)
            )
        if self._happens(0.4):
            last = self._rng.choice(("!", "!", "!", "!!", "!!!", "", "", "", "...", " ~"))
            between = last if last[:1] in ("!", ".") and self._happens(0.7) else "."
            self._add(partial(_set_stops, between, last))

    def _add_layout(self) -> None:
        if self._happens(0.04):
            self._add(lambda text, _: _INNER_STOP.sub(lambda found: f"{found[0][:-1]}\n", text))
        if self._happens(0.1):
            self._add(_hashtag_a_word)

    def _add_extras(self) -> None:
        rng = self._rng
        if self._happens(0.1):
            is_invented = self._words and self._happens(0.4)
            openers = (
                [self._random_word() + rng.choice(",:!")]
                if is_invented
                else self._sample_words("openers", 2)
            )
            self._add(partial(_prepend, openers))
        if self._happens(0.2):
            is_invented = self._words and self._happens(0.6)
            self._add(
                partial(
                    _append,
                    [self._sign_off()] if is_invented else self._sample_words("closers", 2),
                    [],
                )
            )
        if self._happens(0.25):
            cheerful, quiet = (
                self._sample_words("cheerful_emoji", 3),
                self._sample_words("quiet_emoji", 1),
            )
            some = cheerful + quiet * self._happens(0.3)
            some = [each * 2 for each in some] if self._happens(0.1) else some
            self._add(
                partial(_append, some, self._sample_words("sad_emoji", 1) * self._happens(0.3))
            )
        if self._happens(0.12):
            self._add(_append_keyword)
        if self._happens(0.1):
            is_invented = self._words and self._happens(0.5)
            signature = (
                ["#" + self._random_word() + self._random_word() * self._happens(0.5)]
                if is_invented
                else []
            )
            self._add(partial(_append, signature or self._sample_words("moods", 3), signature))

    def _random_word(self) -> str:
        word = self._rng.choice(self._words)
        return word.capitalize() if self._happens(0.6) else word

    def _sign_off(self) -> str:
        rng = self._rng
        initials = "".join(rng.sample("ABCDEFGHJKLMNPRSTW", rng.randint(1, 2)))
        name = rng.choice(
            (initials, self._random_word(), f"{self._random_word()} {self._random_word()}")
        )
        marks = rng.choice(("- ", "-", "— ", "– ", "~", "// ", "", "", "^"))
        return marks + name + rng.choice(("", "", "", ".", "!"))


def word_list(language: str, name: str) -> list[str]:
    """One of the model-written lists in `voices.toml`."""
    return [entry.replace("_", " ") for entry in _tables(language)[name].split()]


def is_bad_news(text: str, language: str = "english") -> bool:
    return bool(_bad_news_pattern(language).search(text))


def expand_short_forms(text: str) -> str:
    """Short forms in full, and hashtags as words."""
    text = _HASHTAG.sub(lambda found: _CAMEL.sub(" ", found[1]), text)
    return _WordSwaps(_standard("short"))(text, Random(0))


def strip_voice(text: str) -> str:
    """A post without short forms, hashtags, emoji or repeated final punctuation."""
    text = expand_short_forms(" ".join(EMOJI.sub("", _split_hashtags(text)[0]).split()))
    body, stop, links = _ENDING.fullmatch(text).groups()  # type: ignore[union-attr]
    is_open = not stop and body[-1:].isalnum()
    return body + ("." if is_open or len(stop) > 1 else stop) + links


@cache
def _tables(language: str) -> dict[str, Any]:
    return tomllib.loads((files(__package__) / "voices.toml").read_text("utf-8"))[language]


@cache
def _variants(name: str) -> dict[str, list[str]]:
    lines = (line.split() for line in _tables("english")[name].strip().splitlines())
    return {u.replace("_", " "): [v.replace("_", " ") for v in rest] for u, *rest in lines}


@cache
def _bad_news_pattern(language: str) -> regex.Pattern[str]:
    start = r"\b" * (language == "english")
    return regex.compile(rf"(?i){start}(?:{'|'.join(word_list(language, 'bad_news'))})")


@cache
def _swappable() -> regex.Pattern[str]:
    groups = [_variants(name) for name in ("short", "casual", "contractions")]
    forms = {form for group in groups for usual in group for form in (usual, *group[usual])}
    forms |= {form.replace("'", "’") for form in forms} | {f[0].upper() + f[1:] for f in forms}
    return regex.compile(r"(?<![^\s(])\L<forms>(?![\w'’/&-]|\.\w)", forms=forms)


@cache
def _standard(*names: str) -> dict[str, str]:
    ambiguous = set(word_list("english", "ambiguous"))
    pairs = ((v, usual) for name in names for usual, some in _variants(name).items() for v in some)
    return {variant: usual for variant, usual in pairs if variant not in ambiguous}


def _split_hashtags(text: str) -> tuple[str, list[str]]:
    """A post without the hashtags that follow its last sentence, and those hashtags."""
    hashtags = []
    while found := _LAST_HASHTAG.search(text):
        hashtags.append(found[0].strip())
        text = text[: found.start()] + text[found.end() :]
    return text, hashtags[::-1]


def _set_stops(between: str, last: str, text: str, rng: Random) -> str:
    """End sentences with these marks, but exclaim at no bad news."""
    if is_bad_news(text):
        between, last = (("." if "!" in mark else mark) for mark in (between, last))
    body, stop, links = _ENDING.fullmatch(text).groups()  # type: ignore[union-attr]
    parts = _QUOTED.split(body)
    parts[::2] = [_INNER_STOP.sub(f"{between} ", part) for part in parts[::2]]
    return "".join(parts) + (last if stop and not regex.search(r"\.\w$", body) else stop) + links


def _prepend(openers: Sequence[str], text: str, rng: Random) -> str:
    return text if is_bad_news(text) else f"{rng.choice(openers)} {text}"


def _append(usual: Sequence[str], for_bad_news: Sequence[str], text: str, rng: Random) -> str:
    choices = for_bad_news if is_bad_news(text) else usual
    body, stop, links = _ENDING.fullmatch(text).groups()  # type: ignore[union-attr]
    return f"{body}{stop} {rng.choice(choices)}{links}" if choices else text


def _keyword(text: str, rng: Random) -> regex.Match[str] | None:
    """One of the longest words, which are the likeliest to name the subject."""
    unquoted = _QUOTED.sub(lambda quotation: " " * len(quotation[0]), text)
    found = sorted(_KEYWORD.finditer(unquoted), key=lambda each: len(each[0]))
    nouns = [each for each in found if not each[0].endswith(("ly", "ed", "ing"))]
    return rng.choice(nouns[-2:]) if nouns else None


def _hashtag_a_word(text: str, rng: Random) -> str:
    found = _keyword(text, rng)
    return f"{text[: found.start()]}#{text[found.start() :]}" if found else text


def _append_keyword(text: str, rng: Random) -> str:
    tags = [f"#{found[0]}"] if (found := _keyword(text, rng)) else []
    return _append(tags, tags, text, rng)


def _nearest(
    vectors: sparse.csr_matrix, times: np.ndarray, ours: np.ndarray, theirs: np.ndarray
) -> Iterator[tuple[int, int]]:
    found: list[tuple[float, int, int]] = []
    for start in range(0, len(ours), _CHUNK):
        rows = ours[start : start + _CHUNK]
        first, last = np.searchsorted(
            times[theirs], times[rows[[0, -1]]] + [-_MAX_SECONDS_APART, _MAX_SECONDS_APART]
        )
        if len(near := theirs[first:last]):
            cosines = (vectors[rows] @ vectors[near].T).toarray()
            cosines *= abs(times[rows, None] - times[near]) < _MAX_SECONDS_APART
            found += zip(cosines.max(axis=1), rows, near[cosines.argmax(axis=1)], strict=True)
    taken = set()
    for cosine, one, other in sorted(found, reverse=True):
        if cosine >= _MIN_COSINE and other not in taken:
            taken.add(other)
            yield one, other


def _words(post: Example) -> list[str]:
    return [token.strip("#") or token for token in post.tokens]


def _letters(post: Example) -> str:
    return "".join(filter(str.isalnum, "".join(post.tokens)))


def _pair(source: str, style: str, history: Sequence[str], target: str) -> TrainingPair:
    source, target, *posts = (text.replace(LINK, _ANY_LINK) for text in (source, target, *history))
    return TrainingPair(Request(source, style, tuple(posts)), target)


def _masked(text: str) -> str:
    return " ".join(replace_spans(text, find_links(text), LINK).split())


def _without_links(text: str) -> str:
    """A post without its links. A colon that led to one becomes a full stop."""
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
    """A few consecutive sentences. Long posts cost more, and teach no more."""
    words = _LONG_WORDS if may_be_long and rng.random() < _LONG_SHARE else _USUAL_WORDS
    if len(text.split()) <= words:
        return text
    sentences = _SENTENCE_BREAK.split(text)
    return _first_sentences(" ".join(sentences[rng.randrange(len(sentences)) :]), words)


def _stripped_excerpt(text: str, rng: Random, may_be_long: bool = False) -> str:
    text = _excerpt(_masked(text), rng, may_be_long)
    return strip_voice(text if rng.random() < 0.3 else _without_links(text)) or text


def _is_usual(hashtag: str, history: Sequence[str]) -> bool:
    return sum(hashtag.lower() in post.lower() for post in history) > _USUAL_HASHTAG * len(history)


def _stems(text: str) -> set[str]:
    """The first letters of each content word. Numbers and mentions count in full."""
    words = _WORD.findall(expand_short_forms(text).lower())
    return {word[:4] if word.isalpha() else word for word in words if word not in _SMALL_WORDS}


def _supported_part(target: str, source: str, history: Sequence[str]) -> str:
    """The sentences of `target` that say only what `source` does, with the source's links."""
    body, hashtags = _split_hashtags(target)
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
    hashtags = [tag for tag in hashtags if tag[1:].lower() in letters or _is_usual(tag, history)]
    return " ".join([*kept, *hashtags]) + links
