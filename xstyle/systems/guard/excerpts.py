"""Which sentences a shortened post may leave out.

It leaves out those that the model cut, and then others from the end. These always stay:

- the post's only link, its first sentence, and a short last one, which often holds a catch;
- a correction or warning ("Just kidding", "unless", an allergy), and bad news after good;
- a negation, condition or hedge that is short, addresses the reader, or concerns a kept sentence;
- what a kept sentence refers back to, and what follows a question or a colon;
- after someone else's claim, the next sentence and the last, where the author may answer it.

A post that fits already loses only thanks, a pointer to a link, or a plain sentence about "I" or
"we". The rules go by words, so they can drop a long sentence that undercuts the rest without any
listed word. Notices therefore quote what was left out.
"""

from bisect import bisect_left
from collections import defaultdict
from collections.abc import Callable, Collection, Iterator, Sequence
from functools import cached_property
from itertools import pairwise

import regex

from xstyle.systems.guard.alignment import align, split_compounds
from xstyle.systems.guard.optional import annotated_terms
from xstyle.systems.guard.terms import SENTENCE, Term, quotations
from xstyle.text.tokens import HAN

_MIN_EXCERPT_TERMS = 5  # a shorter opening, such as "Great job, airline.", depends on what follows
_MIN_STANDALONE_TERMS = 5  # a shorter sentence, such as "It is not.", depends on what it follows
_LONGEST_LISTED = 200  # characters
_MIN_LONG_TERMS = 12  # a shorter sentence with a negation is taken to be about the one before
_ALWAYS_QUALIFY = ("corrections", "warnings", "ironic", "verdicts")
_MAY_QUALIFY = ("negations", "conditions", "contrasts", "hedges", "limits")
_POINTS_BACK = frozenset({"it", "this", "that", "so", "true", "case", "这", "那", "它"})
_JOINS = frozenset({"and", "or", "but"})
_LOCAL_ANAPHORS = frozenset(
    {"which", "because", "also", "their", "its"}
)  # mostly within their sentence
_FUNCTION_WORDS = ("prepositions", "pronouns", "determiners", "joiners", "anaphors", "emphasis")
_OPENING_MARKS = regex.compile(r"(?:(?<!\S)[\"'`(\[*-]+\s?|[“‘（「『《#]+)*$")
_OPEN_ENDING = regex.compile(r"(?:[?？…]|\.\.)\W*$")
_PRESENTS = regex.compile(r"(?i)\bhere(?:['’]s| is| are)\b")
_ENDS_SENTENCE = regex.compile(r"[.!?。！？]\W$")
_OPENS_LIST = regex.compile(
    r"[:：]\W*$|(?i:\b(?:the following|as follows|see below)\b)(?![^:]*:\s*[“\"])|如下"
)


def shortened(
    post: str, rewrite: str, fits: Callable[[str], bool], is_long: bool = False
) -> tuple[str, list[str]] | None:
    """An excerpt of `post` that fits, and notices of what it leaves out. None if none is safe.

    A post that `is_long` for its platform may lose as much as one that does not fit at all.
    """
    for is_last_resort in (False,) if fits(post) else (False, True):
        sentences = Sentences(post, is_last_resort)
        if kept := sentences.shortened(rewrite, fits, is_long):
            return sentences.excerpt(kept), list(sentences.omissions(kept))
    return None


class Sentences:
    """A post cut into sentences. `texts` add up to the post.

    `is_last_resort` is for a post that fits in no other way. A long sentence then stays only on
    clear signs that it qualifies the rest, and a quotation may end early.
    """

    def __init__(self, post: str, is_last_resort: bool = False) -> None:
        self.post, self._terms, self._is_last_resort = post, annotated_terms(post), is_last_resort
        quoted = {n: each[0] for each in quotations(post) for n in range(*each.span())[1:]}
        self._closing_quotes: dict[int, str] = {}  # of each sentence that starts inside a quotation
        starts, self._sentence_numbers, is_due = [0], [0] * bool(self._terms), False
        for before, term in pairwise(self._terms):
            # Links, hashtags and emoji after a stop stay with the sentence before them.
            is_due = is_due or term.boundary == SENTENCE
            if is_due and not self._is_trailing(term):
                start = _OPENING_MARKS.search(post, before.end, term.start).start()
                if start not in quoted:
                    starts.append(start)
                elif is_last_resort and _ENDS_SENTENCE.search(quoted[start]):
                    self._closing_quotes[len(starts)] = quoted[start][-1]
                    starts.append(start)
                is_due = False
            self._sentence_numbers.append(len(starts) - 1)
        self.texts = [post[start:end] for start, end in pairwise([*starts, len(post)])]
        self._terms_of: dict[int, list[Term]] = defaultdict(list)
        for term, number in zip(self._terms, self._sentence_numbers, strict=True):
            self._terms_of[number].append(term)

    def shortened(
        self, rewrite: str, fits: Callable[[str], bool], is_long: bool = False
    ) -> Collection[int] | None:
        """The sentences to keep: those of `rewrite` if they fit, and else fewer. None if too many
        must stay."""
        is_too_long = is_long or not fits(self.post)
        if not self._with_needed([], fits, is_too_long):
            return None
        wanted = sorted(self._kept_in(rewrite))
        counts = range(len(wanted) + 1)
        most = bisect_left(counts, True, key=lambda n: not fits(self.excerpt(wanted[:n])))
        attempts = (
            self._with_needed(wanted[:count], fits, is_too_long)
            for count in reversed(counts[:most])
        )
        return next(filter(None, attempts), None)

    def excerpt(self, kept: Collection[int]) -> str:
        """These sentences. A post's only link stays, whichever sentence held it."""
        if len(kept) == len(self.texts):
            return self.post
        text = ""
        for number in sorted(kept):
            text += self.texts[number]
            if number + 1 in self._closing_quotes and number + 1 not in kept:
                text = f"{text.rstrip().rstrip('.。')}…{self._closing_quotes[number + 1]} "
        text = text.rstrip()
        link = self._only_link
        return text if link in text else f"{text} {link}"

    def omissions(self, kept: Collection[int]) -> Iterator[str]:
        """Notices of what an excerpt leaves out."""
        gone = [number for number in range(len(self.texts)) if number not in kept]
        if not gone:
            return
        text = " ".join(" ".join(self.texts[n] for n in gone).replace(self._only_link, "").split())
        yield f"Left out: “{text[:_LONGEST_LISTED]}{'…' * (len(text) > _LONGEST_LISTED)}”"
        excerpt = self.excerpt(kept)
        facts = (fact for number in gone for fact in self._facts(number) if fact not in excerpt)
        if listed := ", ".join(dict.fromkeys(facts)):
            yield f"Names and numbers left out: {listed}"

    def _is_trailing(self, term: Term) -> bool:
        is_label = term.hashtag and regex.match(r"\w*#?\s*(?:$|#|http)", self.post, pos=term.start)
        return term.kind in ("link", "emoji") or bool(is_label)

    @cached_property
    def _only_link(self) -> str:
        links = [term.key for term in self._terms if term.kind == "link" and "/" in term.key]
        return links[0] if len(links) == 1 else ""

    def _facts(self, number: int) -> Iterator[str]:
        """Each run of names, numbers, mentions and links, as it is written."""
        start = end = None
        for term in self._terms_of[number]:
            is_fact = term.kind in ("name", "number", "mention", "link") or bool(term.hashtag)
            is_unit = term.kind == "word" and end is not None and term.start <= end
            if start is not None and (term.boundary or not (is_fact or is_unit)):
                yield self.post[start:end]
                start = end = None
            if is_fact or (is_unit and start is not None):
                start, end = term.start if start is None else start, max(end or 0, term.end)
        if start is not None:
            yield self.post[start:end]

    def _kept_in(self, rewrite: str) -> set[int]:
        """The sentences of which a rewrite has half the words, or more."""
        kept, _ = align(self._terms, annotated_terms(split_compounds(rewrite, self.post)))
        votes: dict[int, int] = defaultdict(int)
        for place, (term, number) in enumerate(
            zip(self._terms, self._sentence_numbers, strict=True)
        ):
            if not term.may_drop and term.kind != "link":
                votes[number] += 1 if place in kept else -1
        return {number for number in range(len(self.texts)) if votes[number] >= 0}

    def _with_needed(
        self, wanted: Sequence[int], fits: Callable[[str], bool], is_too_long: bool
    ) -> set[int] | None:
        """Add the first sentence, all that may qualify another, and all that these depend on."""
        count, kept = len(self.texts), {0, *wanted}
        while fits(self.excerpt(kept)):
            terms = [
                term for number in kept for term in self._terms_of[number] if _is_content(term)
            ]
            needed = {number + 1 for number in kept if self._needs_next(number, is_too_long)}
            needed |= {number - 1 for number in kept if self._needs_previous(number)}
            lists = [number for number in kept if _OPENS_LIST.search(self.texts[number])]
            needed.update(range(min(lists, default=count), count))
            said, rest = {term.key for term in terms}, set(range(count)) - kept
            needed.update(n for n in rest if self._qualifies(n, said, n - 1 in kept))
            if any(map(self._reports, kept)):  # the author's own view may come last
                needed.update([n for n in range(count) if not self._is_farewell(n)][-1:])
            if not is_too_long:
                needed.update(number for number in rest if not self._is_dispensable(number))
            if rest and len(terms) < _MIN_EXCERPT_TERMS:
                needed.add(min(rest))
            if not any(term.is_in("blame", "bad_news") for term in terms):
                # Bad news after good may be irony, or the point of the post.
                ahead = rest & {max(kept) + 1, count - 1}
                needed.update(number for number in ahead if self._is_bad_news(number))
            if not needed & rest:
                return kept
            kept |= needed & rest
        return None

    def _has(self, number: int, *classes: str) -> bool:
        return any(term.is_in(*classes) for term in self._terms_of[number])

    def _is_bad_news(self, number: int) -> bool:
        is_short = len(self._terms_of[number]) < _MIN_LONG_TERMS
        if is_short:
            return self._has(number, "bad_news", "blame")
        return self._has(number, "bad_news") and not self._is_last_resort

    def _reports(self, number: int) -> bool:
        """Whether a sentence gives someone else's claim, other than in quotation marks."""
        terms = self._terms_of[number]
        return not (self._is_last_resort and number + 1 in self._closing_quotes) and any(
            term.is_in("reports")
            and (term.is_in("beliefs") or {"i", "we"}.isdisjoint(t.key for t in terms[:n][-3:]))
            for n, term in enumerate(terms)
        )

    def _is_dispensable(self, number: int) -> bool:
        """Whether a sentence only thanks, points to a link, or says what the author did.

        A post that fits already loses no other kind.
        """
        if self._has(number, *_MAY_QUALIFY, "blame", "bad_news"):
            return False
        is_own = any(term.key in ("i", "we") for term in self._terms_of[number][:4])
        return is_own or self._is_farewell(number)

    def _is_farewell(self, number: int) -> bool:
        has_link = any(term.kind == "link" for term in self._terms_of[number])
        return has_link or any(
            t.is_in("farewells", "pointer_verbs") for t in self._terms_of[number][:1]
        )

    def _qualifies(self, number: int, said: set[str], follows: bool) -> bool:
        """Whether a sentence may reverse or limit others, which hold the words `said`.

        `follows` is whether it comes straight after one of them.
        """
        terms = self._terms_of[number]
        if self._has(number, *_ALWAYS_QUALIFY) or "/s" in self.texts[number].split():
            return True
        if terms[0].is_in("contrasts", "negations") or terms[0].key in ("do", "update", "note"):
            return True
        is_last = number == len(self.texts) - 1
        is_hope = terms[0].key in ("i", "we") and any(t.is_in("intentions") for t in terms[:4])
        is_plain = self._is_farewell(number) or (self._is_last_resort and is_hope)
        if is_last and len(terms) < _MIN_LONG_TERMS and not is_plain:
            return True  # where a punchline or a catch usually stands
        marked = {term.clause for term in terms if term.is_in(*_MAY_QUALIFY)}
        if marked and (len(terms) < _MIN_LONG_TERMS or HAN.search(self.texts[number])):
            return True
        negated = {term.clause for term in terms if term.is_in("negations")}
        denied = {term.key for term in terms if term.clause in negated}
        if self._is_last_resort:
            marked = {term.clause for term in terms if term.is_in("negations", "limits")}
            points_back = follows and not _POINTS_BACK.isdisjoint(denied - {"that"})
            is_about = len(denied & said) > (not follows) or points_back
            is_about = is_about or any(term.key == "only" for term in terms)
        else:
            is_about = not denied.isdisjoint(said | _POINTS_BACK)
        return is_about or any(
            term.clause in marked and term.key in ("you", "your") for term in terms
        )

    def _needs_next(self, number: int, is_too_long: bool) -> bool:
        """Whether a sentence announces the next, or reports a claim that the next may answer."""
        if _OPEN_ENDING.search(self.texts[number]) or self._reports(number):
            return True
        if _PRESENTS.search(self.texts[number]) and not self._is_last_resort:
            return True
        # Only what follows can show that praise is ironic, so it goes only if it must.
        return not (number or is_too_long) and self._has(number, "praise")

    def _needs_previous(self, number: int) -> bool:
        if number in self._closing_quotes:
            return True
        terms = self._terms_of[number]
        is_short = sum(term.kind != "link" for term in terms) < _MIN_STANDALONE_TERMS
        if [term.key for term in terms[:2]] == ["there", "is"]:
            terms = terms[1:]
        inward = _JOINS | _LOCAL_ANAPHORS if self._is_last_resort else _JOINS
        refers = any(
            term.is_in("anaphors") and not (term.may_drop or term.key in inward) for term in terms
        )
        return is_short or refers or any(term.is_in("anaphors", "contrasts") for term in terms[:1])


def _is_content(term: Term) -> bool:
    is_auxiliary = term.key in ("is", "was", "be", "have", "can")
    return not (
        term.may_drop or is_auxiliary or term.kind == "link" or term.is_in(*_FUNCTION_WORDS)
    )
