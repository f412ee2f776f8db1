"""How posts open and close: final marks, labels, sign-offs and phrases that lead to a link."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from xstyle.corpus.examples import Example
from xstyle.corpus.tokens import has_link, is_word
from xstyle.corpus.vocabulary import is_hashtag
from xstyle.layers.scripts import LONGEST_EDIT
from xstyle.settings.voice import VoiceSettings
from xstyle.systems.edits import Edit
from xstyle.systems.endings import FINAL_MARKS, sentences
from xstyle.systems.generator import Item, Tokens
from xstyle.systems.ngrams import Floats
from xstyle.systems.profile import Profile

DASHES = frozenset(["-", "–", "—", "--"])
_COLONS, _STOPS = frozenset(":："), frozenset(".。")
_CLOSERS = frozenset(["?", "？", '"', "”", ")", "…", "..."])  # need no final mark after them
_POSSESSIVES = {"my", "our"}  # "read my statement" claims whose the link is
_FEWEST_USES = 4  # of a closing phrase
_POINTING = 10  # the commonest phrases before links, whose words show that a post has one already
_POINTER_WORDS = 7  # a longer sentence that ends in "live" or "more" is no pointer
_BARE = 0.01  # share of a style's posts that end in a word, from which no mark is needed
_CLOSES = 0.01  # share of a word's uses before a final mark, from which a sentence may end there
_LABEL = 0.7  # share of a hashtag's uses that trail the post, from which it is no part of the text
_SHORT_FORM, _DOTTED = 4, 0.6  # letters; share of its uses
_HABIT = 0.15  # share of an author's posts; a rarer hashtag belongs to a topic
_FUNCTION_WORDS = 50  # the commonest
_FORMULAIC = 0.1  # share of a word's uses in closing phrases, from which it names no subject
_UNSUITED = (0.05, 0.7)  # shares of posts too unlike those with a pointer, and with the opening
_PRIOR_USES = 5


class Habits(NamedTuple):
    """What the training posts attest. Phrases are tokens joined by spaces."""

    stop: str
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
    suits: Floats  # (2, V): what each word says for a pointer, and for the opening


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


def learn_habits(profile: Profile, posts: Sequence[Example]) -> Habits:
    uses = Counter(word for post in posts for word in post.tokens)
    closes = Counter(
        w for post in posts for w, mark in pairwise(post.tokens) if mark in FINAL_MARKS
    )
    trails = Counter(tag for post in posts for tag in _trailing(post.tokens))
    sizes = Counter(key for post in posts for key in (post.style, (post.user, post.style)))
    bare = Counter(post.style for post in posts if is_word(post.tokens[-1]))
    tags = Counter((tag, p.user, p.style) for p in posts for tag in _trailing(p.tokens))
    closings = [_closing(post.tokens, profile) for post in posts]
    linked = Counter(c for c, p in zip(closings, posts, strict=True) if c and has_link(p.text))
    commonest = [c for c, count in linked.most_common(_POINTING) if count >= _FEWEST_USES]
    # Only variants of the very commonest are safe: "watch live" would claim what the link is.
    first = [word for closing in commonest[:1] for word in closing if is_word(word)]
    core = set(first)
    in_closings = Counter(word for closing in closings for word in closing)
    neutral = {*core, *FINAL_MARKS, *profile.vocabulary.words[:_FUNCTION_WORDS]}
    neutral |= {word for word, count in in_closings.items() if count > _FORMULAIC * uses[word]}
    neutral -= _POSSESSIVES
    is_pointer = [len(core.intersection(c)) > 1 and neutral.issuperset(c) for c in closings]
    pointers = Counter(
        (p.style, c) for p, c, yes in zip(posts, closings, is_pointer, strict=True) if yes
    )
    opening = _opening(profile, posts)
    opens = [post.tokens[0].lstrip("#") == opening for post in posts]
    return Habits(
        stop=max(sorted(_STOPS), key=uses.__getitem__),
        colon=max(sorted(_COLONS), key=uses.__getitem__),
        ends_bare=[bare[style] > _BARE * sizes[style] for style in profile.styles],
        open_words=[
            w for w in uses if is_word(w) and closes[w] + trails[w] + 1 < _CLOSES * uses[w]
        ],
        dotted=[w for w in closes if len(w) <= _SHORT_FORM and closes[w] > _DOTTED * uses[w]],
        labels=[tag for tag in trails if trails[tag] > _LABEL * (uses[tag] + 1)],
        signatures=sorted({t for (t, u, s), n in tags.items() if n > _HABIT * sizes[u, s] > 3}),
        pointers=[
            [" ".join(c) for (s, c), n in pointers.items() if s == style and n >= _FEWEST_USES]
            for style in profile.styles
        ],
        pointing=sorted({word for closing in commonest for word in closing if is_word(word)}),
        commonest=first,
        opening=opening,
        suits=_lifts(profile, posts, closings, [is_pointer, opens]),
    )


class Frames:
    """The openings and endings that a post may take."""

    def __init__(self, profile: Profile, habits: Habits, settings: VoiceSettings) -> None:
        self._profile, self._habits, self._settings = profile, habits, settings
        self._open, self._labels = frozenset(habits.open_words), frozenset(habits.labels)
        self._signatures, self._pointing = frozenset(habits.signatures), frozenset(habits.pointing)
        self._dotted = frozenset(habits.dotted)
        self._pointers = [[tuple(p.split()) for p in some] for some in habits.pointers]

    def split(self, tokens: Tokens) -> tuple[Tokens, Ending]:
        """A post's body and its ending. "Time to repeal #obamacare" is all body."""
        stop = len(tokens) - len(_trailing(tokens[1:]))
        if tokens[stop - 1] not in FINAL_MARKS | {"?"}:
            while stop < len(tokens) and (
                tokens[stop] not in self._labels or tokens[stop - 1] in self._open
            ):
                stop += 1
        start = stop
        while start > 1 and tokens[start - 1] in FINAL_MARKS:
            start -= 1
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
        tags = Counter(tag for post in item.history for tag in dict.fromkeys(_trailing(post)))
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
        habits, last = self._habits, body[-1]
        yield own
        is_open = is_word(last)  # not closed by a question mark or a quote
        is_hanging = last in self._open and _COLONS.issuperset(own.marks)
        if is_hanging or not (is_open or last in _CLOSERS):
            return
        is_loud = not (_STOPS | _COLONS).issuperset(own.marks)
        stop = own.marks if is_loud or _STOPS.intersection(own.marks) else (habits.stop,) * is_open
        marks = [own.marks]
        if not is_loud:
            marks += [stop, *[()] * habits.ends_bare[item.style]]
            marks += [(habits.colon,)] * (item.has_link and is_open)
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
        is_labelled = {label, f"#{label}"}.intersection(source) or _COLONS.intersection(source[:6])
        if not (label and self._settings.signatures and item.has_link) or is_labelled:
            return []
        found = [post[:2] for post in item.history if post[:1] in [(label,), (f"#{label}",)]]
        found = [start for start in dict.fromkeys(found) if not is_word(start[-1])]
        return found if is_word(source[0]) and self._suits(source, 1) else []

    def _suits(self, tokens: Tokens, row: int) -> bool:
        return bool(self._habits.suits[row, self._profile.vocabulary.encode(tokens)].sum() > 0)


def _trailing(tokens: Tokens) -> Tokens:
    start = len(tokens)
    while start and is_hashtag(tokens[start - 1]):
        start -= 1
    return tokens[start:]


def _is_signed(tokens: Tokens) -> bool:
    """Whether a post ends like "Thank you. - Jo"."""
    return (
        len(tokens) > 3
        and tokens[-3] in FINAL_MARKS
        and tokens[-2] in DASHES
        and tokens[-1].isalpha()
    )


def _closing(tokens: Tokens, profile: Profile) -> Tokens:
    """A short last sentence of plain words, or nothing."""
    if tokens[-1] not in FINAL_MARKS:
        return ()
    *before, last = sentences(tokens[-2 * LONGEST_EDIT :])
    is_plain = profile.plain_words.issuperset(last) and not any(map(is_hashtag, last))
    is_whole = 1 < len(last) < LONGEST_EDIT and is_word(last[-2])
    return tuple(last) if before and is_plain and is_whole else ()


def _opening(profile: Profile, posts: Sequence[Example]) -> str:
    users = defaultdict(set)
    for post in posts:
        if post.tokens[0] in profile.plain_words and _COLONS.intersection(post.tokens[1:2]):
            users[post.tokens[0]].add(post.user)
    label = max(users, key=lambda word: len(users[word]), default="")
    return label if 2 * len(users[label]) > len({post.user for post in posts}) else ""


def _lifts(
    profile: Profile,
    posts: Sequence[Example],
    closings: Sequence[Tokens],
    kinds: Sequence[Sequence[bool]],
) -> Floats:
    """For each kind of post, the log of how much more it uses each word than all posts do,
    less the bar that a post's mean must pass."""
    vocabulary = profile.vocabulary
    bodies = [p.tokens[: len(p.tokens) - len(c)] for p, c in zip(posts, closings, strict=True)]
    ids = np.array(vocabulary.encode(word for body in bodies for word in body))
    sizes = np.array(list(map(len, bodies)))
    rates = np.bincount(ids, minlength=len(vocabulary)) / len(ids)
    uses = np.array([np.bincount(ids, np.repeat(k, sizes), len(vocabulary)) for k in kinds])
    lifts = np.log((uses + _PRIOR_USES) / (uses.sum(axis=1, keepdims=True) * rates + _PRIOR_USES))
    means = np.add.reduceat(lifts[:, ids], sizes.cumsum() - sizes, axis=1) / sizes
    return lifts - [[np.quantile(row, share)] for row, share in zip(means, _UNSUITED, strict=True)]
