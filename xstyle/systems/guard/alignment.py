"""The alignment of a rewrite's terms with its source's, and the changes of order that are safe.

First both texts are spelt alike where they differ only in compounds, short forms or initials.
`align` then matches their terms. A term that moves, or a punctuation mark that comes or goes, can
change who did what: `unsafe_moves` and `unsafe_breaks` find those cases.
"""

from collections.abc import Iterator, Sequence
from difflib import SequenceMatcher
from itertools import pairwise

import regex

from xstyle.systems.guard.terms import NO_BREAK, SENTENCE, Term, lexicon
from xstyle.text.tokens import HAN

Alignment = dict[int, int]  # a term's position in the source, to its position in the rewrite
_WORD = regex.compile(r"(?<![\w@/.'’-])#?[A-Za-z]+(?![\w@/'’]|\.\w)")
_HASHTAG = regex.compile(r"(?<![\w/])#\w+")
_CAPITALISED = regex.compile(r"\b(?:[A-Z][a-z]+ (?:of |and |for )?){1,4}[A-Z][a-z]+\b")
_CONTRACTED = regex.compile(r"[a-z]+'[a-z]+|[a-z][^aeiouy\W\d]{2,}")  # nat'l, wknd
_MORE_THAN = regex.compile(r"(?i)\b(?:more than|over|at least) (\$?[\d,]+)")
_LEGISLATION = regex.compile(r"\blegislation\b")
_LAWMAKING = regex.compile(r"(?i)\b(?:senat|congress|bipartisan|amendment|vote|introduc|passed)")
_SHORT_FORMS = [
    (regex.compile(rf"(?i)\b{short}\b"), regex.compile(rf"(?i)\b{full}\b"))
    for short, full in {
        "its": "it(?:['’]s| is)",
        "lets": "let(?:['’]s| us)",
        "this am": "this morning",
        "this pm": "this afternoon",
        "a decade": "(?:10|ten) years",
        "a century": "(?:100|one hundred) years",
        "a dozen": "(?:12|twelve)",
        "can(?:no|['’])t": "(?:won['’]t|will not) be able to",
        "anymore": "any longer",
        "twice": "(?:2|two) times",
        "half an hour": "(?:30|thirty) minutes",
        "an hour": "(?:1|one) hour",
        "at noon": r"at 12 ?p\.?m",
    }.items()
]

_GOVERNING = ("until", "by", "from", "to", "for", "of", "since", "before", "after", "not")
_AND = ("and", "because")
_NOUN_MARKS = ("articles", "determiners", "pronouns")
_TIMES = ("times", "days", "months")


def split_compounds(text: str, other: str) -> str:
    """`text`, with a word such as #fiscalcliff cut up where `other` has it as several."""
    tags = {tag.lower(): tag for tag in _HASHTAG.findall(other) if not tag.islower()}
    text = _HASHTAG.sub(lambda tag: tags.get(tag[0], tag[0]), text)
    theirs = [word.lstrip("#").lower() for word in _WORD.findall(other.replace("-", " "))]
    own = {word.lstrip("#").lower() for word in _WORD.findall(text)}.difference(theirs)
    if not own:
        return text
    runs = {
        "".join(run): run
        for size in (2, 3, 4, 5)
        for run in zip(*(theirs[n:] for n in range(size)), strict=False)
    }

    def cut(match: regex.Match[str]) -> str:
        word = match[0].lstrip("#").lower()
        if word not in own or word not in runs:
            return match[0]
        if match[0][0] == "#":
            return "#" + "".join(map(str.capitalize, runs[word]))
        # "notable" is not "not able".
        is_risky = any(lexicon().has(each, "negations", "articles") for each in runs[word])
        is_risky = is_risky or runs[word][0] == "re"  # nor is "resign" "re-sign"
        return match[0] if is_risky or word in lexicon().spellings else " ".join(runs[word])

    return _WORD.sub(cut, text)


def expand_short_forms(text: str, other: str) -> str:
    """`text`, with a form such as "its" or "this AM" read as what `other` has in its place."""
    for short, full in _SHORT_FORMS:
        if short.search(text) and not short.search(other) and (found := full.search(other)):
            text = short.sub(found[0], text)
    if found := _MORE_THAN.search(other):
        text = regex.sub(rf"(?<!\S){regex.escape(found[1])}\+", lambda _: found[0], text)
    # A phone bill is no legislation.
    return _LEGISLATION.sub("bill", text) if _LAWMAKING.search(other) else text


def expand_initials(rewrite: str, source: str) -> str:
    """`rewrite`, with the source's name in the place of new initials, such as EPA."""
    for name in _CAPITALISED.findall(source):
        name = name.removeprefix("The ")
        for part in (name, name.partition(" ")[2]):  # "Lincoln HS"
            initials = "".join(filter(str.isupper, part))
            if initials[1:] and initials not in source and part not in rewrite:
                rewrite = regex.sub(rf"(?<![\w@/.]){initials}\b", part, rewrite)
    return rewrite


def align(old: Sequence[Term], new: Sequence[Term]) -> tuple[Alignment, Alignment]:
    """The terms that kept their order, and those that moved."""
    needed = {term.key for term in old if not term.may_drop}
    needed |= {term.key for term in new if not term.may_add}
    # Articles and the like are left out at first, or they would pull the wrong words together.
    left = [n for n, term in enumerate(old) if term.key in needed]
    right = [n for n, term in enumerate(new) if term.key in needed]
    keys = [old[n].key for n in left], [new[n].key for n in right]
    kept: Alignment = {}
    for block in SequenceMatcher(None, *keys, autojunk=False).get_matching_blocks():
        kept.update(zip(left[block.a :][: block.size], right[block.b :], strict=False))
    start = first = 0
    for end, last in [*kept.items(), (len(old), len(new))]:
        for place in range(start, end):
            found = next(
                (n for n in range(first, last) if _is_equivalent(old[place], new[n])), None
            )
            if found is not None:
                kept[place], first = found, found + 1
        start, first = end + 1, last + 1
    spare = sorted(set(range(len(new))).difference(kept.values()))
    moved: Alignment = {}
    for place, term in enumerate(old):
        if place not in kept:
            fitting = [
                n
                for n in spare
                if _is_equivalent(term, new[n]) and not (term.may_drop and new[n].may_add)
            ]
            if fitting:
                expected = moved.get(place - 1, place - 1) + 1
                moved[place] = min(fitting, key=lambda n: abs(n - expected))
                spare.remove(moved[place])
    return dict(sorted(kept.items())), moved


def unsafe_moves(
    old: Sequence[Term], new: Sequence[Term], kept: Alignment, moved: Alignment
) -> Iterator[list[int]]:
    """Each run of the source whose move may change who did what, or when."""
    pairs = kept | moved
    for run in contiguous_runs(moved):
        first = run[0]
        crossed = sorted(
            place
            for place, now in pairs.items()
            if (place < first) != (now < pairs[first]) and place not in run
        )
        if not all(old[place].may_drop for place in crossed) and not (
            _may_cross(old, new, pairs, run, crossed)
            or _may_cross(old, new, pairs, crossed, run)
            or _is_swapped_pair(old, new, pairs, sorted(run + crossed))
        ):
            yield run


def unsafe_breaks(
    old: Sequence[Term], new: Sequence[Term], kept: Alignment, moved: Alignment
) -> Iterator[list[int]]:
    """Neighbours in the source between which punctuation came or went, and changed the sense."""
    framed = {term.sentence for term in old if term.is_in("conditions", "reports")}
    anchors = [(i, j) for i, j in kept.items() if not (old[i].may_drop and new[j].may_add)]
    arrivals = set(moved.values())
    for (i, j), (k, m) in pairwise(anchors):
        if any(n in moved for n in range(i, k)) or arrivals.intersection(range(j, m)):
            continue
        before, after = _strongest_break(old[i + 1 : k + 1]), _strongest_break(new[j + 1 : m + 1])
        left, right = old[i], old[k]
        if before == after:
            continue
        if right.kind == "link" or right.hashtag not in (0, left.hashtag):
            ends_clearly = left.hashtag or left.kind != "word" or left.is_in(*_TIMES)
            is_open = left.is_in("prepositions", "negations") or (
                right.hashtag and not ends_clearly
            )
            is_wrong = bool(is_open) and NO_BREAK in (before, after)
        elif NO_BREAK not in (before, after):
            is_joined = _has_and(old[i + 1 : k]) or _has_and(new[j + 1 : m])
            reaches_back = right.sentence in framed and (is_joined or right.is_in("conditions"))
            is_wrong = left.sentence in framed or reaches_back
            is_wrong = is_wrong or (is_joined and _is_embedded(old, i))
        elif left.is_in("negations") or left.key == "will" or left.kind == right.kind == "number":
            is_wrong = True
        elif before == SENTENCE:  # a run-on, in which these could belong to either side
            ambiguous = (*_TIMES, "negations", "conditions")
            is_wrong = left.is_in(*ambiguous) or right.is_in(*ambiguous)
        elif after == SENTENCE:
            is_wrong = not (right.key in ("but", "i") or left.kind == "link")
        elif right.kind == "name" and before and left.kind == "word":  # "Let's eat, Grandma"
            is_wrong = not left.is_in("greetings", "praise", *_TIMES)
        else:
            is_wrong = _has_and(old[i + 1 : k]) != _has_and(new[j + 1 : m])
        if is_wrong:
            yield list(range(i, k + 1))


def contiguous_runs(pairs: Alignment) -> Iterator[list[int]]:
    """The source positions of `pairs`, in runs that are unbroken in both texts."""
    run: list[int] = []
    for place in sorted(pairs):
        if run and not (place - run[-1] <= 2 and 0 < pairs[place] - pairs[run[-1]] <= 2):
            yield run
            run = []
        run.append(place)
    if run:
        yield run


def _is_equivalent(old: Term, new: Term) -> bool:
    """Whether `new` is `old` itself, an abbreviation of it or a synonym."""
    if old.key == new.key or (old.key, new.key) in lexicon().abbreviations:
        return True
    are_plurals = old.key[-1:] == new.key[-1:] == "s"
    if are_plurals and (old.key[:-1], new.key[:-1]) in lexicon().abbreviations:
        return True
    if old.kind != "word" or new.kind not in ("word", "name"):
        return False
    if all(term.is_in("intensifiers") for term in (old, new)):
        return (old.may_drop and new.may_add) or not {"rather", "just", "so"} & {old.key, new.key}
    return lexicon().are_synonyms(old.key, new.key) or _is_contraction(new.key, old.key)


def _is_contraction(short: str, word: str) -> bool:
    if not _CONTRACTED.fullmatch(short) or short[0] != word[0] or HAN.search(word):
        return False
    letters = iter(word)
    is_most = short[-1] == word[-1] and 2 * len(short) + (len(short) > 3) >= len(word)
    return is_most and all(letter in letters for letter in short.replace("'", ""))


def _strongest_break(terms: Sequence[Term]) -> int:
    """The strongest boundary before any of these terms. An emoji or "and" counts as a comma."""
    return max(max(term.boundary, term.kind == "emoji", term.key in _AND) for term in terms)


def _is_embedded(terms: Sequence[Term], place: int) -> bool:
    """Whether a term follows words such as "I doubt", which an "and" would carry on."""
    before = [term for term in terms[:place] if term.sentence == terms[place].sentence]
    is_denied = any(term.is_in("negations") for term in before)
    return any(term.is_in("attitudes") or (is_denied and term.key == "that") for term in before)


def _has_and(terms: Sequence[Term]) -> bool:
    return any(term.key in _AND for term in terms)


def _may_cross(
    old: Sequence[Term], new: Sequence[Term], pairs: Alignment, run: list[int], crossed: list[int]
) -> bool:
    """Whether `run` is a phrase that means the same on either side of `crossed`."""
    phrase, rest = old[run[0] : run[-1] + 1], [old[place] for place in crossed]
    there = sorted(pairs[place] for place in run)
    if any(n in crossed for n in range(run[0], run[-1])):
        return False
    if all(term.hashtag or term.kind == "link" for term in (*phrase, *rest)):
        return sum(term.kind == "link" for term in (*phrase, *rest)) < 2 and (
            _is_closing(old, min(run[0], crossed[0]))
        )
    if _are_sentences(old, run) and _are_sentences(new, there):
        refers_back = any(term.is_in("anaphors", "corrections", "negations") for term in old)
        return not refers_back and _are_sentences(old, crossed)
    if len({term.sentence for term in (*phrase, *rest)}) > 1:
        return False
    if len({new[pairs[place]].sentence for place in (*run, *crossed)}) > 1:
        return False
    if len(phrase) == len(rest) == 1 and phrase[0].is_in("months"):
        return rest[0].kind == "number"
    if _is_time(phrase) and _is_time(rest):  # "tomorrow at 10 a.m."
        return not _is_governed(old, min(run[0], crossed[0]), max(run[-1], crossed[-1])) and (
            len({term.clause for term in (*phrase, *rest)}) == 1
            and sum(term.kind == "number" for term in (*phrase, *rest)) == 1
        )
    is_broken = any(  # but not by the comma of a date
        term.boundary and not (term.kind == "number" or term.is_in("months")) for term in rest[1:]
    )
    is_compound = any(term.is_in("joiners", "reports") and term.key != "or" for term in rest)
    if is_broken or is_compound or any(term.key == "and" for term in old[crossed[0] : crossed[-1]]):
        return False
    if len(phrase) == 1 and phrase[0].is_in("movable"):
        return not any(term.is_in("negations", "prepositions", "movable") for term in rest)
    if _is_time(phrase):
        # "Yesterday I promised to pay" is not "I promised to pay yesterday".
        has_infinitive = any(
            old[n].key == "to" and old[n + 1].kind == "word" and not old[n + 1].is_in(*_NOUN_MARKS)
            for n in crossed
            if n + 1 < len(old)
        )
        return not (
            has_infinitive or any(term.is_in(*_TIMES, "conditions") for term in rest)
        ) and not (_is_governed(old, run[0], run[-1]) or _is_governed(new, there[0], there[-1]))
    # "If it rains, we stay in" has the phrase at an edge of its sentence, as has "We stay in if…".
    is_whole = all(
        terms[places[-1] + 1 :][:1] == []
        or terms[places[-1] + 1].boundary
        or terms[places[0]].boundary
        for terms, places in ((old, run), (new, there))
    )
    is_fronted = SENTENCE in (old[run[0]].boundary, new[there[0]].boundary)
    is_alone = not any(term.key == phrase[0].key for term in rest)
    return phrase[0].is_in("adjunct_openers") and is_whole and is_fronted and is_alone


def _is_closing(terms: Sequence[Term], start: int) -> bool:
    """Whether only hashtags and links follow, and they are no part of a sentence."""
    is_all = all(term.hashtag or term.kind in ("link", "emoji") for term in terms[start:])
    return is_all and bool(terms[start].boundary or not terms[start - 1].is_in("prepositions"))


def _is_time(phrase: Sequence[Term]) -> bool:
    return any(term.is_in(*_TIMES) for term in phrase) and all(
        term.is_in(*_TIMES, "time_modifiers") or term.kind == "number" or term.key == "th"
        for term in phrase
    )


def _is_governed(terms: Sequence[Term], first: int, last: int) -> bool:
    """Whether a time is part of a longer phrase: "until Monday", "today's"."""
    before = "" if terms[first].boundary else terms[first - 1].key
    after = terms[last + 1].key if terms[last + 1 :] else ""
    return after == "'s" or before in _GOVERNING


def _are_sentences(terms: Sequence[Term], places: Sequence[int]) -> bool:
    sentences = {terms[place].sentence for place in places}
    return all(
        place in places or term.may_drop
        for place, term in enumerate(terms)
        if term.sentence in sentences
    )


def _is_swapped_pair(
    old: Sequence[Term], new: Sequence[Term], pairs: Alignment, places: list[int]
) -> bool:
    """Whether "tea and cake" has become "cake and tea"."""
    first, last = places[0], places[-1]
    there = pairs[last], pairs[first]
    joints = [
        [term.key for term in terms[start + 1 : end] if not term.is_in("articles")]
        for terms, (start, end) in ((old, (first, last)), (new, there))
    ]
    if joints[0] != joints[1] or joints[0] not in (["and"], ["or"], ["和"], ["或"]):
        return False
    ends_clause = not old[last + 1 :] or bool(old[last + 1].boundary)
    ends_phrase = ends_clause or old[last + 1].is_in("prepositions", *_TIMES)
    is_alike = old[first].kind == old[last].kind != "number"
    return bool(old[first].boundary) or (is_alike and ends_phrase and old[first - 1].kind != "name")
