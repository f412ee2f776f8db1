"""The editor of a format-1 `persona+`, which chooses among edits after the network has written.

`Offers` lists every edit that a post may take, and `Editor` takes the set with the highest score.
"""

from collections import Counter, defaultdict
from collections.abc import Callable, Iterator, Sequence
from functools import lru_cache
from itertools import accumulate, pairwise
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from xstyle.corpus.examples import END, START, Vocabulary, is_hashtag
from xstyle.formats.editing import (
    EDIT,
    REPLACE,
    VoiceSettings,
    align,
)
from xstyle.formats.persona_counts import Features, Habits, Ids, Platform, Rule, Tables, Voice
from xstyle.text.tokens import SENTENCE_END, is_word
from xstyle.training.generator import Item, Script, Tokens
from xstyle.training.ngrams import Floats
from xstyle.training.profile import LONGER, Profile

COLONS, STOPS = frozenset(":："), frozenset(".。")
FINAL_MARKS = COLONS | STOPS | frozenset("!！")
DASHES = frozenset(["-", "–", "—", "--"])
SMALL_EDIT = 2  # tokens
_CLOSERS = frozenset(["?", "？", '"', "”", ")", "…", "..."])  # need no final mark after them
_POINTER_WORDS = 7  # a longer sentence that ends in "live" or "more" is no pointer
_SHORTEST_EXCERPT = 0.5  # of the target style's usual length
_EXCERPTS = 3
_SURPRISE = 6.0  # nats: more is mostly a rare word's
_WORD_PRICE = 0.15  # of each token added: the gain counts right n-grams, but not wrong ones
# Without cross-posts no gain can be learnt: our edits then cost, and the network's are trusted.
_DEFAULT_GAINS, _TRUST = {"reword": -0.5, "cut share": -1.0}, 6.0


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


class Edit(NamedTuple):
    """Put `words` in place of the source's tokens from `start` up to `stop`."""

    start: int
    stop: int
    words: Tokens

    def between_neighbours(self, ids: Sequence[int], vocabulary: Vocabulary) -> list[int]:
        """Its words' ids and one on either side. The source's `ids` run from START to END."""
        return [ids[self.start], *vocabulary.encode(self.words), ids[self.stop + 1]]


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


class Offer(NamedTuple):
    """An edit, and the features from which its gain is predicted."""

    edit: Edit
    kind: str
    features: Features
    cut: int = 0  # where the sentences that it cuts begin, if it cuts any


class Offers:
    """Rewordings by rule, an opening label, and each ending for the post and its excerpts."""

    def __init__(
        self, profile: Profile, rules: Sequence[Rule], habits: Habits, settings: VoiceSettings
    ) -> None:
        self._profile, self._settings = profile, settings
        self.frames = Frames(profile, habits, settings)
        self._rules: dict[tuple[int, str], list[tuple[Tokens, Tokens, Rule]]] = defaultdict(list)
        for rule in rules:
            old, new = tuple(rule.old.split()), tuple(rule.new.split())
            self._rules[rule.style, old[0]].append((old, new, rule))

    def __call__(self, item: Item, platform: Platform) -> list[Offer]:
        ends = sentence_ends(item.source)
        found = list(self._rewordings(item, ends, platform.count))
        found += [
            Offer(Edit(0, 0, words), "opening", {"opening": 1})
            for words in self.frames.openings(item)
        ]
        found += [Offer(e, "repointing", {"repointing": 1}) for e in self.frames.repointings(item)]
        signatures = self.frames.signatures(item)
        for end in [*self._excerpts(item, ends), len(item.source)]:
            body, own = self.frames.split(item.source[:end])
            lost = _cut_features(ends, end)
            for ending in dict.fromkeys(self.frames.endings(body, own, item, signatures)):
                if ending != own or lost:
                    edit = Edit(len(body), len(item.source), ending.words)
                    features = lost | _ending_features(own, ending, item, bool(lost))
                    found.append(Offer(edit, ending.kind or "ending", features, end * bool(lost)))
        return found

    def _excerpts(self, item: Item, ends: Sequence[int]) -> list[int]:
        """Where a post may stop, if it is too long for a style whose posts are short."""
        lengths = self._profile.usual_length
        usual = lengths[self._profile.styles[item.style]]
        is_long = len(item.source) > usual and LONGER * usual < max(lengths.values())
        if not (self._settings.cuts and is_long):
            return []
        late = (end for end in ends[:-1] if end >= _SHORTEST_EXCERPT * usual)
        return [end for end in late if self.frames.may_cut(item.source[:end])][:_EXCERPTS]

    def _rewordings(
        self, item: Item, ends: Sequence[int], count: Callable[[Ids], Ids]
    ) -> Iterator[Offer]:
        source, vocabulary = item.source, self._profile.vocabulary
        ids, size = [START, *vocabulary.encode(source), END], len(vocabulary)
        body = len(self.frames.split(source)[0])
        for place, word in enumerate(source[:body]):
            for old, new, rule in self._rules.get((item.style, word), ()):
                stop = place + len(old)
                if source[place:stop] != old or stop > body:
                    continue
                if rule.kind == "start" and (place or "?" in source[: ends[0]]):
                    continue  # "Want to help?" does not mean "I want to help"
                edit = Edit(place, stop, new)
                if rule.joins:
                    run = np.array(edit.between_neighbours(ids, vocabulary))
                    if (count(run[:-1] * size + run[1:])[[0, -1]] > 1).sum() < rule.joins:
                        continue
                # A cross-post often keeps just the first sentence, so less is at stake after it.
                stake = 1.0 if place < ends[0] else min(1.0, ends[0] / len(source) + 0.2)
                names = ("reword", rule.kind, f"{rule.old} > {rule.new}")
                yield Offer(edit, rule.kind, dict.fromkeys(names, stake))


def _cut_features(ends: Sequence[int], end: int) -> Features:
    """How much is lost of each later sentence. The more that stays, the less of it was wanted."""
    features: Features = defaultdict(float)
    for number, (start, stop) in enumerate(pairwise(ends)):
        if start >= end:
            size = (stop - start) / 10
            features[f"cut sentence {min(number, 3)}"] += size
            features["cut share"] += 30 * size / ends[-1]
            features["cut early"] += 10 * size / start
            features["cut last"] += size * (stop == ends[-1])
    return dict(features)


def _ending_features(own: Ending, new: Ending, item: Item, is_cut: bool) -> Features:
    features = {"labels lost": float(len(own.labels) - len(new.labels))}
    if new.marks != own.marks:
        change = f"marks {' '.join(own.marks)} > {' '.join(new.marks)}"
        features |= {change: 1, f"{change}, link {item.has_link}, cut {is_cut}": 1}
    return features | ({new.kind: 1} if new.kind else {})


class Changes:
    """The pairs of words that each offer takes from a post, and those that it brings."""

    def __init__(self, profile: Profile, source: Tokens, offers: Sequence[Offer]) -> None:
        vocabulary = profile.vocabulary
        ids, self._size = [START, *vocabulary.encode(source), END], len(source) + 1
        runs = [ids, *(offer.edit.between_neighbours(ids, vocabulary) for offer in offers)]
        before = np.array([word for run in runs for word in run[:-1]])
        self.pairs: Ids = before * len(vocabulary) + [w for run in runs for w in run[1:]]
        self._ends = np.cumsum([len(run) - 1 for run in runs])
        self.starts, self.stops = np.array([offer.edit[:2] for offer in offers]).T
        self._cuts = np.array([offer.cut for offer in offers])

    def __call__(self, values: Floats, *, with_cuts: bool = True) -> Floats:
        """How each offer changes the post's sum of `values`, which has one for each pair."""
        sums = np.concatenate([[0], values.cumsum()])
        stops = self.stops if with_cuts else np.where(self._cuts, self._cuts, self.stops)
        return np.diff(sums[self._ends]) - sums[stops + 1] + sums[self.starts]

    def total(self, values: Floats) -> float:
        return float(values[: self._size].sum())

    def in_voice(self, voice: Voice) -> tuple[Floats, Floats]:
        """The changes in log p(voice) / p(anyone), and in log p(anyone).

        The first is summed over whole pairs. Given the word before, it would favour a word that
        the author never uses, as nothing is then surprising after it.
        What is cut counts in neither: a topic that the history lacks is no reason to lose it.
        """
        own, anyone = np.log(voice(self.pairs))
        voiced = own + np.log(voice.lifts(self.pairs)) - anyone
        return self(voiced, with_cuts=False), self(anyone, with_cuts=False)


class Editor:
    """Rewrites a post as the set of offers with the highest score:

    expected gain - price + force * (log p(style) + log p(voice) / p(anyone))
    """

    def __init__(self, profile: Profile, tables: Tables, settings: VoiceSettings) -> None:
        self._profile, self._tables, self._settings = profile, tables, settings
        self._offers = Offers(profile, tables.rules, tables.habits, settings)

    def __call__(self, item: Item, draft: Tokens, voice: Voice, strength: float) -> Script:
        """`draft` is the network's rewrite. Strength 0.5 gives the settings' own weights."""
        settings, source, classifier = self._settings, item.source, self._tables.style
        offers = self.offers(item, draft, voice) if strength and source else []
        if not offers:
            return _script(source, [])
        force, price = (2 * strength) ** 3, settings.price / (2 * strength)
        changes = Changes(self._profile, source, offers)
        voiced, fluent = changes.in_voice(voice)
        weights = self._tables.gains[item.style] or _DEFAULT_GAINS
        gains = np.array(
            [
                sum(weights.get(name, 0) * value for name, value in features.items())
                for features in described(offers, voiced, fluent)
            ]
        )
        evidence = classifier.evidence(changes.pairs, item.style)
        growth = [len(offer.edit.words) for offer in offers] - (changes.stops - changes.starts)
        prices = price + _WORD_PRICE * np.maximum(growth, 0)
        trust = _TRUST * np.array([offer.kind == "draft" for offer in offers])
        own = gains + force * (settings.weight * voiced + trust) - prices
        start = changes.total(evidence)

        def score(sums: Floats) -> Floats:
            lengths = np.maximum(len(source) + sums[:, 2].astype(np.int64), 0)
            style = settings.style_weight * classifier.by_wording(
                start + sums[:, 1], lengths, item.style
            )
            length = settings.length_weight * classifier.by_length(lengths, item.style)
            return sums[:, 0] + force * (style + length)

        effects = np.stack([own, changes(evidence), growth], axis=1)
        chosen = best_set(effects, _clashes(offers), score)
        return _script(source, [offers[number].edit for number in np.flatnonzero(chosen)])

    def offers(self, item: Item, draft: Tokens, voice: Voice) -> list[Offer]:
        offers = self._offers(item, voice.platform)
        return [*offers, *self._drafted(item, draft, offers)] if self._settings.drafts else offers

    def _drafted(self, item: Item, draft: Tokens, offers: Sequence[Offer]) -> Iterator[Offer]:
        """The network's edits. Where cross-posts have taught better, only new small ones."""
        source, known = item.source, {offer.edit for offer in offers}
        body = len(self._offers.frames.split(source)[0])
        for edit in edits_of(source, align(source, draft)):
            if self._offers.frames.points_nowhere(item, edit):
                continue
            if not self._tables.gains[item.style]:
                yield Offer(edit, "draft", {})
            elif (
                edit not in known
                and edit.stop <= body
                and 0 < len(edit.words) == edit.stop - edit.start <= SMALL_EDIT
            ):
                yield Offer(edit, "swap", {"reword": 1, "swap": 1})


def described(offers: Sequence[Offer], voiced: Floats, fluent: Floats) -> Iterator[Features]:
    """Each offer's features, with how much nearer it comes to the voice and to the platform."""
    clipped = (values.clip(-_SURPRISE, _SURPRISE).tolist() for values in (voiced, fluent))
    for offer, voice, fluency in zip(offers, *clipped, strict=True):
        stake = offer.features.get("reword", 1)
        more = {f"{offer.kind} voice": stake * voice, f"{offer.kind} fluency": stake * fluency}
        yield offer.features | more


def best_set(
    effects: Floats, clashes: NDArray[np.bool_], score: Callable[[Floats], Floats]
) -> NDArray[np.bool_]:
    """Hill-climb to a set of rows of `effects`, no two clashing, whose sum has a high score.

    A move drops a row, or takes one in place of those that it clashes with.
    """
    chosen = np.zeros(len(effects), dtype=bool)
    best = score(np.zeros_like(effects[:1]))[0]
    while True:
        moves = chosen & ~clashes
        np.fill_diagonal(moves, ~chosen)
        values = score(moves @ effects)
        if not values.max() > best + 1e-9:
            return chosen
        chosen, best = moves[values.argmax()], values.max()


def _clashes(offers: Sequence[Offer]) -> NDArray[np.bool_]:
    """Which offers overlap. A repointing brings its own final mark."""
    starts = np.array([offer.edit.start for offer in offers])
    stops = np.array([offer.edit.stop + (offer.kind == "repointing") for offer in offers])
    overlaps = starts[:, None] < stops
    return (starts[:, None] == starts) | (overlaps & overlaps.T)


def _script(source: Tokens, edits: Sequence[Edit]) -> Script:
    """The edited post. What an edit leaves as it was is copied, and so keeps its spelling."""
    words, moves = list(source), list(range(len(source)))
    for start, stop, written in sorted(edits, reverse=True):
        inner = align(source[start:stop], written).moves
        words[start:stop] = written
        moves[start:stop] = [start + move if move >= 0 else EDIT for move in inner]
    return Script(tuple(words), tuple(moves))
