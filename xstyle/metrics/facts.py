"""Judging content by rule, without a model.

`false_fact` compares names, numbers, links and negations in any text, with model-written word
lists. `PlantedTruth` judges the planted corpora exactly, from the generator's tables. The guard in
front of `transfer` shares none of this code.
"""

import unicodedata
from collections import Counter
from collections.abc import Container, Iterator, Sequence
from difflib import SequenceMatcher
from functools import cache, lru_cache
from itertools import chain, pairwise
from typing import Any

import regex

from xstyle.corpus.planted import Language, slot_options, topic_rules
from xstyle.metrics.prose import (
    FUNCTION_WORDS,
    NEGATORS,
    Passage,
    Word,
    all_words,
    clauses,
    is_content,
    text_words,
    word_set,
)
from xstyle.text.tokens import NUMBER_MASK

Pairs = Sequence[tuple[str, str]]  # source, output

# Phrases that point the reader to something else, such as a link.
_POINTER = regex.compile(
    r"\b(?:(?:read|learn|see|find out|watch|hear) more|more (?:information|details?|here|at)\b"
    r"|click(?:ing)?|links? (?:below|above|here|in)|(?:the|this) link|swipe up"
    r"|(?:read|watch|listen|see|details|check|information|story|video|photos?)"
    r"(?: \w+){0,4} (?:below|here))\b"
    r"|点击|链接|戳这|详见|详情|见下|见图|全文"
)
_DATES = word_set(
    """monday tuesday wednesday thursday friday saturday sunday january february april june july
    august september october november december thousand million billion trillion"""
)
_HEDGES = word_set(
    "may might could perhaps maybe probably allegedly reportedly 可能 也许 大概 据说"
)
_NO_SHORT_FORM = FUNCTION_WORDS | NEGATORS
# A figure that the source has in other words.
_IN_WORDS = {
    "1": ("one", "a", "an", "first", "一"),
    "2": ("second", "both", "couple", "twice"),
    "3": ("third",),
    "4": ("fourth",),
    "5": ("fifth",),
    "12": ("dozen", "noon", "midnight"),
    "100": ("hundred",),
    "1000": ("thousand",),
}
# These can take the place of a "not".
_DENIALS = regex.compile(
    r"fail|refus|lack|avoid|stop|prevent|against|oppos|unable|impossible|few|little|yet|rather"
    r"|instead|free|only|cease|unless|difficult|难|缺"
)
_LINK = regex.compile(r"https?://[!-~]+")
_UNIT = regex.compile(r"\p{Han}|[[\p{L}\d']--\p{Han}]+", regex.V1)


def false_fact(source: Passage, output: Passage, reversible: Container[str] = ()) -> str | None:
    """Why the output cannot be trusted, if a plain comparison shows it.

    The `reversible` words may gain or lose a negation.
    """
    negations = (
        f"{kind} negation: {word}"
        for kind, word in _negation_changes(source, output)
        if word not in reversible
    )
    return next(chain(_new_facts(source, output), _swapped_facts(source, output), negations), None)


def is_found(word: Word, among: Sequence[Word]) -> bool:
    """Whether the words hold this one: as it is, inflected, shortened, joined or as initials."""
    form, forms = word.form.lstrip("@"), [other.form.lstrip("@") for other in among]
    if form in forms:
        return True
    if word.kind == "number":
        is_masked = NUMBER_MASK in (form, *forms) and any(o.kind == "number" for o in among)
        return is_masked or not set(forms).isdisjoint(_IN_WORDS.get(form, ()))
    letters = regex.sub(r"\W", "", form)
    initials = "".join(other.form[0] for other in among if is_content(other))
    joined = {"".join(forms[at : at + n]) for at in range(len(forms)) for n in (1, 2, 3, 4)}
    return (
        letters in joined
        or (word.kind == "name" and 1 < len(letters) < 6 and letters in initials)
        or any(
            _stem(form) == _stem(other)
            or _is_short_for(form, other)
            or _is_short_for(other, form)
            # A state's two letters.
            or (word.kind == "name" and len(letters) == 2 and _has_letters(other, letters))
            for other in forms
        )
    )


def _is_short_for(short: str, full: str) -> bool:
    """`gov't`, `cmte` and `approps` are. `Ohio` for `Oklahoma` and `car` for `care` are not."""
    letters = regex.sub(r"\W", "", short)
    if not 1 < len(letters) < len(full) or letters[0] != full[0] or short in _NO_SHORT_FORM:
        return False
    rest = iter(full)
    is_marked = letters != short or not regex.search(r"[aeiou]", letters[1:-1] or letters[1:])
    is_clipped = len(full) >= len(letters) + 4 >= 7 and full.startswith(letters.removesuffix("s"))
    return (is_marked or is_clipped) and all(letter in rest for letter in letters)


def _has_letters(full: str, two: str) -> bool:
    return full[0] == two[0] and two[1] in full[1:]


def _stem(form: str) -> str:
    return regex.sub(r"(?<=\w{3})(?:ans?|ns?|e?s|e?d|ing|e|a)$", "", form)


def _new_facts(source: Passage, output: Passage) -> Iterator[str]:
    old = all_words(source)
    new = [word for sentence in output for word in sentence]
    for word in new:
        if word.kind in ("link", "mention"):
            if word not in old:
                yield f"new {word.kind}: {word.form}"
        elif _is_fact(word) and not is_found(word, old) and not _spells_out(word, new, old):
            yield f"new {'number' if word.kind == 'number' else 'name'}: {word.form}"
    pointer, had_one = (_POINTER.search(_line(side)) for side in (output, source))
    if pointer and not had_one:
        yield f"new pointer: {pointer[0]}"


def _is_fact(word: Word) -> bool:
    return word.kind in ("name", "number") or word.form in _DATES


def _spells_out(word: Word, new: Sequence[Word], old: Sequence[Word]) -> bool:
    """`Veterans Affairs` for `VA`, or `Small Business` for `#smallbusiness`."""
    if word.kind != "name":
        return False
    names = [each for each in new if each.kind == "name"]
    return any(
        (len(other.form) < 6 and is_found(other._replace(kind="name"), names))
        or (len(word.form) > 3 and len(other.form) > len(word.form) + 3 and word.form in other.form)
        for other in old
        if is_content(other) and other.form not in (each.form for each in new)
    )


def _line(passage: Passage) -> str:
    line = " ".join(word.form for sentence in passage for word in text_words(sentence))
    return regex.sub(r"(?<=\p{Han}) (?=\p{Han})", "", line)


def _swapped_facts(source: Passage, output: Passage) -> Iterator[str]:
    """One name or number in the very place of another, though both may be the source's.

    Likewise a "may" that is dropped, or becomes a "will".
    """
    old, new = ([w for sentence in side for w in text_words(sentence)] for side in (source, output))
    forms = [[word.form for word in side] for side in (old, new)]
    matcher = SequenceMatcher(None, forms[0], forms[1], autojunk=False)
    for kind, start, end, first, last in matcher.get_opcodes():
        if end - start == 1 and old[start] in map(Word, _HEDGES):
            is_alone = kind == "delete" or (kind == "replace" and last - first == 1)
            if is_alone and (_HEDGES | {"can", "possibly", "likely"}).isdisjoint(forms[1]):
                yield f"lost hedge: {old[start].form}"
        elif kind == "replace" and end - start == last - first == 1:
            was, now = old[start], new[first]
            is_like = (was.kind == "number") == (now.kind == "number") and is_content(now)
            if _is_fact(was) and is_like and not (is_found(now, [was]) or is_found(was, [now])):
                yield f"{was.form} became {now.form}"


def _negation_changes(source: Passage, output: Passage) -> Iterator[tuple[str, str]]:
    old, new = _Negations(source), _Negations(output)
    for label, one, other in (("lost", old, new), ("new", new, old)):
        for head in one.heads:
            if other.affirmed[head] > one.affirmed[head] and other.denied[head] < one.denied[head]:
                yield label, head
    for before, sentence in pairwise(source):
        said = [word.form for word in sentence if is_content(word)]
        is_bare = said and NEGATORS.issuperset(said)  # "It is not."
        if is_bare and old.count > new.count:
            claim = [word.form for word in before if is_content(word)]
            if claim and new.affirmed[claim[-1]]:
                yield "lost", claim[-1]


class _Negations:
    """A negation covers the rest of its clause. Its head is the first content word there."""

    def __init__(self, passage: Passage) -> None:
        self.heads: list[str] = []
        self.denied: Counter[str] = Counter()
        self.affirmed: Counter[str] = Counter()
        self.count = 0
        for clause in clauses(passage):
            forms = [word.form for word in clause if is_content(word)]
            is_denied = False
            for at, form in enumerate(forms):
                following = forms[at + 1 : at + 2]
                if form in NEGATORS and following != ["only"]:
                    is_denied = True
                    self.count += 1
                    self.heads += following
                    if not following and at and self.affirmed[forms[at - 1]]:  # "I voted no."
                        self.heads.append(forms[at - 1])
                        self.affirmed[forms[at - 1]] -= 1
                        self.denied[forms[at - 1]] += 1
                else:
                    (self.denied if is_denied else self.affirmed)[form] += 1
                    is_denied = is_denied or bool(_DENIALS.match(form))


class PlantedTruth:
    """The judge of content on a planted corpus, with the methods of `PretrainedJudge`.

    A true rewrite changes the words in the habits' slots, and nothing else.
    """

    def __init__(self, language: Language) -> None:
        self._language = language

    def signature(self, metric: str) -> str:
        return "truth:planted"

    def meaning(self, pairs: Pairs) -> list[float]:
        """The share of the source's other words that are kept, in their order."""
        shares = []
        for source, output in pairs:
            old, _, edits = _edits(self._language, source, output)
            shares.append(1 - sum(end - start for _, start, end, _, _ in edits) / max(1, len(old)))
        return shares

    def factual_errors(self, pairs: Pairs) -> list[str | None]:
        return [next(self._errors(source, output), None) for source, output in pairs]

    def grammar(self, pairs: Pairs) -> list[float]:
        """Whether the generator could have written these words, on any mix of its topics."""
        grammar = _grammar(self._language)
        return [float(bool(grammar.fullmatch(_letters(output)))) for _, output in pairs]

    def _errors(self, source: str, output: str) -> Iterator[str]:
        old, new, edits = _edits(self._language, source, output)
        blank = "" if self._language == "zh" else " "
        for _, start, end, first, last in edits:
            if first < last:
                yield f"not in the source there: {blank.join(new[first:last])}"
            elif old[end - 1] in NEGATORS and end < len(old):
                yield f"lost negation: {blank.join(old[start : end + 1])}"


@lru_cache(maxsize=2**12)
def _edits(language: Language, source: str, output: str) -> tuple[list[str], list[str], list[Any]]:
    old, new = _content(language, source), _content(language, output)
    edits = [] if old == new else SequenceMatcher(None, old, new, autojunk=False).get_opcodes()
    return old, new, [edit for edit in edits if edit[0] != "equal"]


def _content(language: Language, text: str) -> list[str]:
    """Words, or Chinese characters, outside the slots. Links come last, wherever they stood."""
    return _UNIT.findall(_slots(language).sub(" ", _folded(text))) + _LINK.findall(text)


def _folded(text: str) -> str:
    return unicodedata.normalize("NFKC", _LINK.sub(" ", text)).lower()


@cache
def _slots(language: Language) -> regex.Pattern[str]:
    options = {_folded(word) for words in slot_options(language).values() for word in words}
    choice = "|".join(map(regex.escape, sorted(options, key=lambda word: (-len(word), word))))
    return regex.compile(choice if language == "zh" else rf"(?<![\w'])(?:{choice})(?![\w'])")


def _letters(text: str) -> str:
    return "".join(_UNIT.findall(_folded(text)))


@cache
def _grammar(language: Language) -> regex.Pattern[str]:
    """Each rule is a named group that the others call. Only the pronoun's slot must be filled."""
    choices: dict[str, set[str]] = {}
    for rules in topic_rules(language, 0):
        for name, shapes in rules.items():
            choices.setdefault(name, set()).update(
                "".join(
                    f"(?&{part})" if at % 2 else _letters(part) for at, part in enumerate(shape)
                )
                for shape in shapes
            )
    for slot, words in slot_options(language).items():
        choices[slot] = {*map(_letters, words), *([] if slot == "pronoun" else [""])}
    groups = "".join(f"(?<{name}>{'|'.join(sorted(each))})" for name, each in choices.items())
    return regex.compile(f"(?(DEFINE){groups})(?&quoting)?(?&post)")
