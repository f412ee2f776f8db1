"""How posts end: a final mark, then perhaps hashtags or a phrase that points to a link."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from functools import lru_cache
from itertools import pairwise

from xstyle.corpus.examples import Example
from xstyle.corpus.tokens import SENTENCE_END, has_link, is_word
from xstyle.corpus.vocabulary import is_hashtag
from xstyle.layers.scripts import LONGEST_EDIT
from xstyle.systems.generator import Item, Tokens
from xstyle.systems.profile import Profile

FINAL_MARKS = frozenset(".:!。：！")
_COLONS, _STOPS = frozenset(":："), frozenset(".。")
_FEWEST_USES = 4  # of a closing phrase
_POINTERS = 10
_BARE = 0.01  # share of a style's posts that end in a word, from which no mark is needed
_HABIT = 0.2  # share of an author's posts; a rarer hashtag belongs to a topic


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


@lru_cache(maxsize=2**16)
def _ends_sentence(token: str) -> bool:
    return bool(SENTENCE_END.fullmatch(token))


class Endings:
    """The endings that the training posts attest."""

    def __init__(self, profile: Profile, train: Sequence[Example]) -> None:
        self._plain = profile.plain_words
        closings: dict[str, Counter[Tokens]] = defaultdict(Counter)
        before_links: Counter[Tokens] = Counter()
        self._uses, self._last_uses = Counter[str](), Counter[str]()
        self._tags: dict[tuple[str | None, str], Counter[str]] = defaultdict(Counter)
        self._posts = Counter((post.user, post.style) for post in train)
        bare = Counter(post.style for post in train if is_word(post.tokens[-1]))
        sizes = Counter(post.style for post in train)
        self._ends_bare = {style: bare[style] > _BARE * sizes[style] for style in profile.styles}
        for post in train:
            tokens = post.tokens
            self._uses.update(tokens)
            self._last_uses.update(w for w, after in pairwise(tokens) if after in FINAL_MARKS)
            self._tags[post.user, post.style].update(filter(is_hashtag, tokens))
            if closing := self._closing(tokens):
                closings[post.style][closing] += 1
                before_links[closing] += has_link(post.text)
        self._stop = max(sorted(_STOPS), key=self._uses.__getitem__)
        self._colon = max(sorted(_COLONS), key=self._uses.__getitem__)
        pointers = [c for c, uses in before_links.most_common(_POINTERS) if uses >= _FEWEST_USES]
        self._pointing = {word for closing in pointers for word in closing if is_word(word)}
        # Only variants of the commonest are safe: "watch live" would claim what the link is.
        commonest = {word for closing in pointers[:1] for word in closing if is_word(word)}
        self._pointers = {
            style: [
                closing
                for closing, uses in closings[style].most_common()
                if uses >= _FEWEST_USES and len(commonest.intersection(closing)) > 1
            ]
            for style in profile.styles
        }

    def start(self, tokens: Tokens) -> int:
        """Where the final marks and the hashtags that merely label the post begin."""
        place = len(tokens)
        while place > 1 and is_hashtag(tokens[place - 1]):
            place -= 1
        if place < len(tokens) and not self.may_close(tokens[place - 1]):
            place += 1  # as in "time to repeal #obamacare"
        while place > 1 and tokens[place - 1] in FINAL_MARKS:
            place -= 1
        return place

    def may_close(self, token: str) -> bool:
        """Whether a sentence can end with this token, as it cannot with "the"."""
        return not is_word(token) or self._last_uses[token] + 1 > 0.04 * self._uses[token]

    def options(self, tokens: Tokens, item: Item, style: str, voice: str | None) -> list[Tokens]:
        """What may stand in place of the post's ending. Only a post with a link points to one."""
        place = self.start(tokens)
        if not place or not self.may_close(tokens[place - 1]):
            return []
        own = tuple(token for token in tokens[place:] if token in FINAL_MARKS)[:1]
        labels = tuple(filter(is_hashtag, tokens[place:]))
        points = bool(self._pointing.intersection(tokens[max(0, place - 5) : place]))
        is_open = is_word(tokens[place - 1])  # not closed by a question mark or a quote
        stop = own if own and own[0] not in _COLONS else (self._stop,) * is_open
        is_loud = bool(own) and own[0] not in _STOPS | _COLONS
        marks = [own]
        if not is_loud:
            marks += [stop, *[()] * self._ends_bare[style]]
            marks += [(self._colon,)] * (item.has_link and is_open)
        habits = [
            (tag,)
            for tag, uses in self._tags[voice, style].most_common(1)
            if uses > _HABIT * self._posts[voice, style]
            and any(tag in post for post in item.history)
            and tag in self._plain
            and not {tag, tag[1:]}.intersection(tokens)
        ]
        kept = tuple(label for label in labels if label not in self._plain)  # no one could retype
        tails = (kept, labels, *((*kept, *habit) for habit in habits))
        options = [(*mark, *tail) for mark in marks for tail in tails]
        if item.has_link and not points:
            options += [(*stop, *closing, *kept) for closing in self._pointers[style][:_POINTERS]]
        return list(dict.fromkeys(options))

    def _closing(self, tokens: Tokens) -> Tokens:
        """A short last sentence of plain words, or nothing."""
        *before, last = sentences(tokens)
        is_plain = self._plain.issuperset(last) and not any(map(is_hashtag, last))
        is_whole = len(last) > 1 and last[-1] in FINAL_MARKS and is_word(last[-2])
        return tuple(last) if before and is_plain and is_whole and len(last) < LONGEST_EDIT else ()
