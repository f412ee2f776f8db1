"""The guard's verdict on a rewrite, and its repair, which undoes only the offending edits.

The word lists decide first. If they refuse, and only ordinary words differ, an entailment model
may accept the rewrite as a rewording. It is never asked about a name, number, negation, condition
or hedge. In English it also recognises bad news that the lists miss. Chinese has no such model, so
its lists hold everyday setbacks too, such as 挂科 (to fail an exam).
"""

from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import lru_cache
from itertools import pairwise

import regex

from xstyle.corpus.rewrite import Change, changes
from xstyle.systems.guard.alignment import (
    Alignment,
    align,
    contiguous_runs,
    expand_initials,
    expand_short_forms,
    split_compounds,
    unsafe_breaks,
    unsafe_moves,
)
from xstyle.systems.guard.optional import (
    annotated_terms,
    has_simpler_syntax,
    is_lighthearted,
    suits_post,
)
from xstyle.systems.guard.terms import NO_BREAK, SENTENCE, Term, quotations
from xstyle.text.platforms import find_links, replace_spans
from xstyle.text.tokens import HAN, Tokeniser

_SIGNATURE_SHARE, _MIN_SIGNED_POSTS = 0.4, 3  # a signature is an opening or a sign-off
_MAX_SIGNATURE = 5  # tokens
_CLAIMS = ("negations", "conditions", "hedges", "corrections", "warnings", "pointer_verbs", "times")
_TOKENISER = Tokeniser("jieba")
_LONGEST_QUOTED = 60  # characters, in a reason
_LONG_CHANGE, _ACCIDENTAL_MATCH = 5, 2  # tokens
# Each of these is optional, yet none means another.
_NOT_INTERCHANGEABLE = ({"i", "we", "it", "you", "there"}, {"is", "was", "have"}, {"because", "so"})
_DANGLING_COLON = regex.compile(r"[:：](?:\s|#\w+|\p{Extended_Pictographic})*(?:$|[.!?。！？])")
_STRAY_STOP = regex.compile(
    r"[。！？\p{Extended_Pictographic}]\ufe0f?\s*[.!]|[。！？] \p{Han}|\p{Han}\.(?![\w.])"
)
_CHINESE_FAILURE = regex.compile("(?:没有?|未)(?:能|通过|考|过|成功|录取|赶上|抢到|买到|选上|钱)")
_EXCLAMATION = regex.compile(r"[!！～]|~(?!\d)")
_BRACKET = regex.compile(r"(?<![:;=]-?)[()（）]")  # and no smiley
_CLASS_NAMES = {"negations": "negation", "conditions": "condition", "hedges": "hedge"}
# No model is trusted to say that one of these may come or go.
_QUALIFIERS = (
    *("negations", "conditions", "hedges", "corrections", "warnings", "limits", "reports"),
    *("contrasts", "attitudes", "beliefs", "negated", "ironic", "verdicts"),
)
_FACTS = ("times", "days", "months", "pronouns", "pointer_verbs", "bad_news")
_SMALL_WORDS = ("articles", "prepositions", "joiners", "emphasis", "intensifiers", "own_states")
_MOST_REWORDED, _MOST_OMITTED = 0.4, 0.4  # of a rewrite's terms, and of its source's


@dataclass(frozen=True)
class Guard:
    """Compares a rewrite with its source. `history` holds the author's own earlier posts."""

    reverses_sentiment: bool = False
    history: Sequence[str] = ()
    opinions: frozenset[str] = frozenset()  # more words that may change if sentiment is reversed
    # Whether a premise entails a hypothesis. It may accept rewordings that the word lists refuse.
    entails: Callable[[str, str], bool] | None = None
    may_omit: bool = False  # whether such a rewording may leave out parts of a sentence
    is_bad_news: Callable[[str], bool] | None = None  # for what the word lists do not know as such

    def objection(self, source: str, rewrite: str) -> str | None:
        """The first reason found to refuse `rewrite`, such as: loses the number “12”."""
        if rewrite == source:
            return None
        if _quoted_words(source) != _quoted_words(rewrite):
            return "changes a quotation"
        if reason := self._difference(*self._comparable(source, rewrite)):
            return reason
        return "makes light of bad news" if self._makes_light(source, rewrite) else None

    def _makes_light(self, source: str, rewrite: str) -> bool:
        """Whether the rewrite adds something cheerful to bad news."""
        old = annotated_terms(source)
        had = {term.key for term in old}
        is_louder = len(_EXCLAMATION.findall(rewrite)) > len(_EXCLAMATION.findall(source))
        if not (
            is_louder
            or any(is_lighthearted(t) and t.key not in had for t in annotated_terms(rewrite))
        ):
            return False
        if any(term.is_in("bad_news") for term in old):
            return True
        if self.reverses_sentiment:
            return False
        if HAN.search(source):  # the model reads English only
            return any(term.is_in("solemn") for term in old) or bool(
                _CHINESE_FAILURE.search(source)
            )
        return bool(self.is_bad_news and self.is_bad_news(source))

    def _difference(self, source: str, rewrite: str) -> str | None:
        """The first objection, unless normal syntax or the entailment model removes them all."""
        reason = next(self._objections(source, rewrite, normalise=False), None)
        # Read word by word, “passed away” would no longer be bad news.
        is_idiom = any(
            "_" in term.key and term.is_in("bad_news") for term in annotated_terms(source)
        )
        if reason and not is_idiom and (has_simpler_syntax(source) or has_simpler_syntax(rewrite)):
            reason = reason if any(self._objections(source, rewrite, normalise=True)) else None
        return None if reason and self._is_rewording(source, rewrite) else reason

    def omissions(self, source: str, rewrite: str) -> list[str]:
        """The runs of words that a rewrite which passed has left out."""
        source, rewrite = self._comparable(source, rewrite)
        old, new = annotated_terms(source), annotated_terms(rewrite)
        lost, added = self._unmatched(old, new, *align(old, new))
        if len(lost) <= len(added):
            return []
        return [_quoted(source[old[run[0]].start : old[run[-1]].end]) for run in _runs(lost)]

    def repair(
        self, source: str, rewrite: str, fits: Callable[[str], bool] = lambda text: True
    ) -> str:
        """`rewrite` if it passes and `fits`, and else `source` with those of its edits that do."""

        def passes(text: str, guard: Guard) -> bool:
            return (
                fits(text)
                and _is_well_punctuated(source, text)
                and not guard.objection(source, text)
            )

        if passes(rewrite, self):
            return rewrite
        strict = replace(self, entails=None)  # half of a rewording is seldom a sentence
        stretches = _merged(changes(source, rewrite))
        chosen = ["".join(stretch.old) for stretch in stretches]
        for place, (old, new) in enumerate(stretches):
            for attempt in _partial_edits(old, new):
                text = "".join([*chosen[:place], attempt, *chosen[place + 1 :]])
                if passes(text, strict):
                    chosen[place] = attempt
                    break
        return "".join(chosen)

    def _comparable(self, source: str, rewrite: str) -> tuple[str, str]:
        """Both texts without the differences that only spelling or a signature makes."""
        rewrite = expand_initials(_without_signatures(rewrite, source, self.history), source)
        source, rewrite = expand_short_forms(source, rewrite), expand_short_forms(rewrite, source)
        return split_compounds(source, rewrite), split_compounds(rewrite, source)

    def _unmatched(
        self, old: Sequence[Term], new: Sequence[Term], kept: Alignment, moved: Alignment
    ) -> tuple[list[int], list[int]]:
        """The places of the terms that are lost, and of those that are added, but may not be."""
        pairs = kept | moved
        arrived = set(pairs.values())
        lost = [n for n, term in enumerate(old) if n not in pairs and not term.may_drop]
        added = [
            n
            for n, term in enumerate(new)
            if n not in arrived and not (term.may_add and suits_post(term, old, self.history))
        ]
        if self.reverses_sentiment and self.opinions:
            return self._beyond_opinions(old, lost), self._beyond_opinions(new, added)
        return lost, added

    def _beyond_opinions(self, terms: Sequence[Term], places: Sequence[int]) -> list[int]:
        """In a clause that gives an opinion, its words and the small ones may change."""

        def is_opinion(term: Term) -> bool:
            return term.key in self.opinions or term.is_in("praise", "blame")

        clauses = {term.clause for term in terms if is_opinion(term)}
        return [
            place
            for place in places
            if terms[place].kind != "word"
            or terms[place].clause not in clauses
            or terms[place].is_in("warnings", "days", "months")
            or not (is_opinion(terms[place]) or terms[place].is_in("negations", *_SMALL_WORDS))
        ]

    def _is_rewording(self, source: str, rewrite: str) -> bool:
        """Whether only plain words differ, and the entailment model sees no new claim."""
        if self.entails is None or self.reverses_sentiment:
            return False
        old, new = annotated_terms(source), annotated_terms(rewrite)
        kept, moved = align(old, new)
        lost, added = self._unmatched(old, new, kept, moved)
        lost_terms, added_terms = [old[place] for place in lost], [new[place] for place in added]
        facts = [
            *added_terms,
            *(term for term in lost_terms if not self.may_omit or term.kind == "link"),
        ]
        if (
            any(term.is_in(*_QUALIFIERS) or term.key == "?" for term in (*lost_terms, *added_terms))
            or any(term.kind != "word" or term.hashtag or term.is_in(*_FACTS) for term in facts)
            or any(old[place].kind != "word" for place in moved)
            or any(old[place].is_in(*_QUALIFIERS) for place in moved)
            or any(_swaps(old, new, kept))
            or len(added_terms) > _MOST_REWORDED * len(new)
            or len(lost_terms) > _MOST_OMITTED * len(old)
            or _cuts_too_much(old, {*kept, *moved}, lost)
            or any(self._defects(source, rewrite, old, new))
        ):
            return False
        return self.entails(source, rewrite) and (self.may_omit or self.entails(rewrite, source))

    def _objections(self, source: str, rewrite: str, normalise: bool) -> Iterator[str]:
        """Every reason that the word lists give to refuse a rewrite."""
        old, new = (
            annotated_terms(text, self.reverses_sentiment, normalise) for text in (source, rewrite)
        )
        kept, moved = align(old, new)
        pairs = kept | moved
        lost, added = self._unmatched(old, new, kept, moved)
        said = [
            f"{verb} {_described(text, terms, _runs(places)[0])}"
            for verb, text, terms, places in (
                ("loses", source, old, lost),
                ("adds", rewrite, new, added),
            )
            if places
        ]
        if said:
            yield " and ".join(said)
        if source.strip() and not (pairs or (new and self.reverses_sentiment)):
            yield "keeps nothing of the post"
        for run in unsafe_moves(old, new, kept, moved):
            yield f"moves {_described(source, old, run)}"
        for run in unsafe_breaks(old, new, kept, moved):
            yield f"breaks {_quoted(source[old[run[0]].start : old[run[-1]].end])} differently"
        for was, now in _swaps(old, new, kept):
            yield f"turns “{source[was.start : was.end]}” into “{rewrite[now.start : now.end]}”"
        yield from self._defects(source, rewrite, old, new)

    def _defects(
        self, source: str, rewrite: str, old: Sequence[Term], new: Sequence[Term]
    ) -> Iterator[str]:
        if len(_DANGLING_COLON.findall(rewrite)) > len(_DANGLING_COLON.findall(source)):
            yield "ends on a colon that leads to nothing"
        if _repeated_words(new) > _repeated_words(old):
            yield "repeats a word"
        if self.reverses_sentiment and self._count_opinions(new) < self._count_opinions(old):
            yield "drops an opinion"

    def _count_opinions(self, terms: Sequence[Term]) -> int:
        """How many sentences praise or blame."""
        verdicts = (t for t in terms if t.is_in("praise", "blame") or t.key in self.opinions)
        return len({term.sentence for term in verdicts})


def _without_signatures(rewrite: str, source: str, history: Sequence[str]) -> str:
    """`rewrite` without the author's usual opening or sign-off, where it may gain them."""
    for at_end in (True, False):
        usual = _signatures(tuple(history), at_end)
        if not usual:
            continue
        tokens = list(_TOKENISER.spans(rewrite))
        had = _affixes(source, at_end)
        for affix in reversed(_affixes(rewrite, at_end)):
            if affix in usual and affix not in had and len(affix) < len(tokens):
                own = tokens[-len(affix) :] if at_end else tokens[: len(affix)]
                start, end = own[0].start, own[-1].end
                if _is_harmless_signature(rewrite[start:end], source, history):
                    rewrite = (rewrite[:start].rstrip(" ") + rewrite[end:]).strip()
                break
    return rewrite


@lru_cache(maxsize=256)
def _signatures(history: tuple[str, ...], at_end: bool) -> set[tuple[str, ...]]:
    """The sign-offs, or the openings, that enough of a history's posts share."""
    counts = Counter(affix for post in history for affix in _affixes(post, at_end))
    enough = max(_MIN_SIGNED_POSTS, _SIGNATURE_SHARE * len(history))
    return {
        affix for affix, count in counts.items() if count >= enough and _stands_apart(affix, at_end)
    }


def _affixes(text: str, at_end: bool) -> list[tuple[str, ...]]:
    """A post's first or last token, its first or last two, and so on."""
    tokens = _TOKENISER(replace_spans(text, find_links(text), " "))
    sizes = range(1, min(len(tokens), _MAX_SIGNATURE) + 1)
    return [tokens[-size:] if at_end else tokens[:size] for size in sizes]


def _stands_apart(affix: tuple[str, ...], at_end: bool) -> bool:
    """Whether it can be a signature. An opening ends in punctuation, and a sign-off follows it."""
    if at_end:
        return affix[0][0] not in ".!?。！？,，" and any(map(str.isalpha, "".join(affix)))
    return len(affix) > 1 and affix[-1] in (",", ":", "!", "，", "：", "！", "-", "—")


def _is_harmless_signature(signature: str, source: str, history: Sequence[str]) -> bool:
    old = annotated_terms(source)
    return all(
        term.kind not in ("number", "link", "mention")
        and not term.is_in(*_CLAIMS)
        and suits_post(term, old, history)
        for term in annotated_terms(signature)
    )


def _cuts_too_much(terms: Sequence[Term], staying: set[int], lost: Sequence[int]) -> bool:
    """Whether a sentence is gone whole, or words that a negation or a condition covered.

    "I never drink when driving" does not say "I never drink".
    """
    shortened = {terms[place].sentence for place in lost}
    covered = {term.sentence for term in terms if term.is_in("negations", "conditions")}
    is_cut = len(lost) > 1 and not shortened.isdisjoint(covered)
    return is_cut or not shortened <= {terms[place].sentence for place in staying}


def _swaps(
    old: Sequence[Term], new: Sequence[Term], kept: Alignment
) -> Iterator[tuple[Term, Term]]:
    """Optional words that took each other's place, as "I" for "we"."""
    for (i, j), (k, m) in pairwise([(-1, -1), *kept.items(), (len(old), len(new))]):
        for group in _NOT_INTERCHANGEABLE if k - i > 1 and m - j > 1 else ():
            lost_terms = [term for term in old[i + 1 : k] if term.key in group]
            added_terms = [term for term in new[j + 1 : m] if term.key in group]
            if lost_terms and added_terms:
                yield lost_terms[0], added_terms[0]


def _runs(places: Sequence[int]) -> list[list[int]]:
    return list(contiguous_runs({place: place for place in places}))


def _quoted_words(text: str) -> list[list[str]]:
    return [regex.findall(r"\w+|[&?#]", match[0].lower()) for match in quotations(text)]


def _repeated_words(terms: Sequence[Term]) -> int:
    return sum(
        one.key == two.key
        and one.key.isascii()
        and one.kind == "word"
        and not (two.boundary or two.hashtag)
        for one, two in pairwise(terms)
    )


def _described(text: str, terms: Sequence[Term], run: Sequence[int]) -> str:
    first, last = terms[run[0]], terms[run[-1]]
    words = _quoted(
        "#" * (text[first.start - 1 : first.start] == "#") + text[first.start : last.end]
    )
    kind = next((name for group, name in _CLASS_NAMES.items() if first.is_in(group)), first.kind)
    return f"the {kind} {words}" if kind not in ("word", "character") and len(run) == 1 else words


def _quoted(text: str) -> str:
    text = " ".join(text.split())
    return f"“{text if len(text) <= _LONGEST_QUOTED else text[:_LONGEST_QUOTED] + '…'}”"


def _merged(stretches: Sequence[Change]) -> list[Change]:
    """Make a word or two that match by accident, beside a long change, part of that change."""
    merged: list[Change] = []
    for old, new in stretches:
        if old != new and len(merged) > 1 and len(merged[-1].old) <= _ACCIDENTAL_MATCH:
            (before, after), (between, _) = merged[-2:]
            if max(map(len, (old, new, before, after))) >= _LONG_CHANGE:
                merged[-2:] = [Change(before + between + old, after + between + new)]
                continue
        merged.append(Change(old, new))
    return merged


def _partial_edits(old: Sequence[str], new: Sequence[str]) -> Iterator[str]:
    """A change whole, and then, where it swaps token for token, without its last or first ones."""
    if "".join(old).lower() == "".join(new).lower():  # a capital follows from another edit
        return
    yield "".join(new)
    if len(old) == len(new) < _LONG_CHANGE:
        for cut in range(len(old) - 1, 0, -1):
            yield "".join([*new[:cut], *old[cut:]])
            yield "".join([*old[:-cut], *new[-cut:]])


def _is_well_punctuated(source: str, text: str) -> bool:
    """Whether `text` runs no two sentences together, and gains no stray stop or bracket.

    A stop in the place of a colon is stray too: "Map. Read more here".
    """
    joined = _neighbours(text, NO_BREAK) - _neighbours(source, NO_BREAK)
    return (
        joined.isdisjoint(_neighbours(source, SENTENCE))
        and len(_STRAY_STOP.findall(text)) <= len(_STRAY_STOP.findall(source))
        and _words_before(":", source).isdisjoint(
            _words_before(".", text) - _words_before(".", source)
        )
        and _open_brackets(text) == _open_brackets(source)
    )


def _words_before(mark: str, text: str) -> set[str]:
    return set(regex.findall(rf"\b(\w+)[{mark}](?!\S)", text.lower()))


def _open_brackets(text: str) -> int:
    return sum(1 if mark in "(（" else -1 for mark in _BRACKET.findall(text))


def _neighbours(text: str, boundary: int) -> set[tuple[str, str]]:
    words = (
        pair for pair in pairwise(annotated_terms(text)) if pair[1].kind not in ("link", "emoji")
    )
    return {
        (one.key, two.key) for one, two in words if two.boundary == boundary and not two.hashtag
    }
