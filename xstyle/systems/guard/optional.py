"""Put a few constructions in their plainest form, so that a paraphrase meets its source.

No grammar is parsed. A phrase that is cut wrongly gives an order of words that matches nothing.

Which terms of a post carry no claim, so that a rewrite may drop them or add them.
"""

import unicodedata
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace
from functools import lru_cache
from itertools import pairwise

import regex

from xstyle.systems.guard.terms import SENTENCE, Term, lexicon, read_terms, with_ing
from xstyle.text.tokens import HAN

_LONGEST = 5  # terms in a noun phrase
_ENDS_PHRASE = ("prepositions", "joiners", "times", "time_modifiers", "adjunct_openers")


def plainest(terms: Sequence[Term]) -> list[Term]:
    """Passives become active, "X's Y" is "Y of X", "gave X Y" is "gave Y to X", and so on."""
    row = [part for term in terms for part in _in_parts(term)]
    for place in range(1, len(row) - 1):
        for rule in (_because, _active, _past, _future, _of, _to, _no, _gerund):
            is_inside = rule is _because or not any(term.gap for term in row[place : place + 2])
            if place < len(row) - 1 and is_inside:
                rule(row, place)
    return row


def _in_parts(term: Term) -> list[Term]:
    """Apart, "turn off" can be matched with "turn the lights off", and "unsafe" with "not safe"."""
    if term.is_in("negated") and term.kind == "word":
        return [replace(term, key="not"), replace(term, key=term.key[2:], gap=0)]
    verb, _, particle = term.key.partition("_")
    if not lexicon().has(particle, "movable", "prepositions"):
        return [replace(term)]
    return [replace(term, key=verb), replace(term, key=particle, gap=0)]


def _active(row: list[Term], place: int) -> None:
    if [term.key for term in row[place : place + 3 : 2]] != ["was", "by"]:
        return
    start, end = _phrase_start(row, place), _phrase_end(row, place + 3)
    doer, verb = row[place + 3 : end], row[place + 1]
    if doer and start < place and (row[start].gap or row[start - 1].is_in("joiners")):
        past = replace(verb, key=lexicon().past_tenses.get(verb.key, verb.key))
        _put(row, start, end, [*doer, past, *row[start:place]])


def _because(row: list[Term], place: int) -> None:
    """ "X, so Y" is "Y because X", unless a negation could reach over the "because"."""
    so = row[place]
    if so.key != "so" or not row[place + 1].is_in("pronouns"):
        return
    own = [n for n, term in enumerate(row) if term.sentence == so.sentence]
    cause, effect = row[own[0] : place], row[place + 1 : own[-1] + 1]
    is_plain = not any(term.is_in("joiners", "conditions", "reports") for term in cause + effect)
    if cause and is_plain and not any(term.is_in("negations", "hedges") for term in effect):
        _put(row, own[0], own[-1] + 1, [*effect, replace(so, key="because"), *cause])


def _past(row: list[Term], place: int) -> None:
    verb = row[place + 1]
    if row[place].key == "have" and (past := lexicon().past_tenses.get(verb.key)):
        _put(row, place + 1, place + 2, [replace(verb, key=past)])


def _future(row: list[Term], place: int) -> None:
    """ "will be holding" is "will hold": both become "will holding"."""
    verb = row[place + 1]
    if row[place].key != "will" or verb.kind != "word" or verb.key.endswith("ing"):
        return
    if verb.key != "be":
        _put(row, place + 1, place + 2, [replace(verb, key=with_ing(verb.key))])
    elif any(term.key.endswith("ing") for term in row[place + 2 : place + 3]):
        _put(row, place + 1, place + 2, [])


def _of(row: list[Term], place: int) -> None:
    if row[place].key == "'s" and not row[place - 1].is_in("times"):
        start = place - 1
        while start and not row[start].gap and row[start - 1].kind == "name":
            start -= 1
        of = replace(row[place], key="of", kind="word")
        _put(row, start, place + 2, [row[place + 1], of, *row[start:place]])


def _to(row: list[Term], place: int) -> None:
    taker = row[place]
    if row[place - 1].is_in("giving") and (taker.kind != "word" or taker.is_in("pronouns")):
        end = _phrase_end(row, place + 1)
        if end > place + 1 and row[place + 1].is_in("articles", "determiners"):
            to = replace(taker, key="to", kind="word")
            _put(row, place, end, [*row[place + 1 : end], to, taker])


def _no(row: list[Term], place: int) -> None:
    if (row[place].key, row[place + 1].key) == ("not", "any"):
        _put(row, place, place + 2, [replace(row[place], key="no")])
    elif row[place].key == "not" and [t.key for t in row[place + 1 : place + 3]] == ["be", "any"]:
        _put(row, place, place + 3, [row[place + 1], replace(row[place], key="no")])


def _gerund(row: list[Term], place: int) -> None:
    """Only after praise: "stopped to smoke" is not "stopped smoking"."""
    if (
        row[place].key == "to"
        and row[place - 1].is_in("praise", "occasions")
        and row[place + 1].kind == "word"
    ):
        _put(row, place, place + 2, [replace(row[place + 1], key=with_ing(row[place + 1].key))])


def _phrase_start(row: Sequence[Term], end: int) -> int:
    start = end
    while start > max(0, end - _LONGEST) and not row[start].gap:
        if row[start - 1].is_in("joiners"):
            break
        start -= 1
    return start


def _phrase_end(row: Sequence[Term], start: int) -> int:
    end = start
    while end < min(len(row), start + _LONGEST) and not row[end].gap:
        if row[end].is_in(*_ENDS_PHRASE) or row[end].kind in ("link", "emoji", "symbol"):
            break
        end += 1
    return end


def _put(row: list[Term], start: int, end: int, terms: Sequence[Term]) -> None:
    """The break before the stretch stays at its start."""
    gap = row[start].gap
    row[start:end] = [replace(term, gap=0 if place else gap) for place, term in enumerate(terms)]


_EDGE = Term("", "word", 0, 0, SENTENCE)  # what stands before a post, and after it
_OPENING = ("click", "open", "follow", "visit", "trust", "use")
_AFTER_VERB = ("articles", "determiners", "prepositions")  # unlike "has baked beans"
_TONES = ("cheerful", "neutral", "gloomy")
_Freedom = tuple[bool, bool]  # whether a term may be dropped, and whether it may be added
# Flags, food, animals, weather, arrows and charts could tell what the post does not.
_DECORATION = regex.compile(
    r"[\p{Extended_Pictographic}--[\u2190-\u27bf\u2b00-\u2bff\U0001f300-\U0001f37f"
    r"\U0001f400-\U0001f43f\U0001f4c8\U0001f4c9\U0001f950-\U0001f9ae]]",
    regex.V1,
)
_SUBJECTS = ("pronouns", "determiners", "articles", "asides", "addressees")
_AMOUNTS = ("percent", "points", "cents", "dollars", "pounds", "euros", "degrees")
_DURATIONS = ("minutes", "hours", "days", "weeks", "months", "years")


def read(text: str, reverses_sentiment: bool = False, plain: bool = False) -> Sequence[Term]:
    """The terms of `text`, each marked with whether it is optional where it stands."""
    return _read(text, reverses_sentiment, plain)  # one cache key, however it is called


def is_rephrased(text: str) -> bool:
    """Whether `text` has a construction with a plainer form."""
    return [term.key for term in read(text)] != [term.key for term in read(text, plain=True)]


@lru_cache(maxsize=512)
def _read(text: str, reverses_sentiment: bool, plain: bool) -> Sequence[Term]:
    terms = plainest(read_terms(text)) if plain else read_terms(text)
    row = [_EDGE, _EDGE, *terms, _EDGE, _EDGE]
    for place, term in enumerate(terms):
        if term.kind == "word" and not (term.tag and row[place + 1].tag == term.tag):
            near = row[place : place + 5]
            term.may_drop, term.may_add = _filler(*near) or _grammar_word(*near)
        elif term.kind == "emoji":
            # "I ❤️ NY" has an emoji for a verb.
            is_word = row[place + 1].is_in("pronouns") and not (term.gap or row[place + 3].gap)
            is_extra = term.gap or term.is_in(*_TONES) or _shows(term, terms)  # not "Contains 🥜"
            term.may_drop = bool(is_extra) and not (is_word or term.is_in("ironic", "verdicts"))
            term.may_add = not is_word
    _mark_implied(terms)
    _mark_pointers(terms)
    _mark_labels(terms)
    if reverses_sentiment:
        _mark_opinions(terms)
    return terms


def is_light(term: Term) -> bool:
    """Whether a term sets a tone that bad news has no room for."""
    return _sets_tone(term) and not term.is_in("neutral", "gloomy", "alarms")


def _sets_tone(term: Term) -> bool:
    return term.kind == "emoji" or _is_festive(term) or term.is_in("laughter")


def _is_festive(term: Term) -> bool:
    return term.is_in("festive") or bool(term.tag and term.is_in("moods"))


def suits(added: Term, source: Sequence[Term], history: Sequence[str]) -> bool:
    """Whether an addition fits the post: no joy at bad news, no new subject or language."""
    if added.is_in("pointer_verbs") and _is_chinese([added]) != _is_chinese(source):
        return False
    if not _sets_tone(added):
        return True
    if added.is_in("neutral") or any(term.key == added.key for term in source):
        return True
    is_grave = any(term.is_in("grave") for term in source)
    if _is_festive(added):
        is_glad = any(term.is_in("praise", "greetings") for term in source)
        is_denied = any(term.is_in("negations") for term in source) and not is_glad
        return not (is_grave or is_denied or any(term.is_in("blame", "solemn") for term in source))
    if added.is_in("cheerful", "laughter"):
        return not (is_grave or any(term.is_in("solemn") for term in source))
    if added.is_in("gloomy"):
        return not any(term.is_in("praise") for term in source) or any(
            term.is_in("blame", "grave", "negations", "contrasts") for term in source
        )
    if added.is_in("alarms"):
        return any(term.is_in("warnings", "grave", "negations", "limits") for term in source)
    if added.is_in("verdicts") or is_grave:
        return False
    # From an author who always writes it, an emoji takes nothing back and names nothing.
    is_habit = sum(added.key in post.lower() for post in history) > 1
    if is_habit or added.is_in("ironic"):
        return is_habit
    return bool(_DECORATION.match(added.key)) or _shows(added, source)


def _is_chinese(terms: Sequence[Term]) -> bool:
    return 2 * sum(bool(HAN.match(term.key)) for term in terms) > len(terms)


def _shows(emoji: Term, terms: Sequence[Term]) -> bool:
    """Whether an emoji is a picture of something that the post names."""
    name = unicodedata.name(emoji.key[0], "").lower()
    shown = {word for word in name.split() if len(word) > 2} - {"with", "and", "face", "sign"}
    shown |= lexicon().pictures[emoji.key]
    stems = {stem for term in terms for stem in (term.key, term.key.removesuffix("s"))}
    return any(word in stems or (word[:4] in stems and word[4:]) for word in shown)  # snowflake


def _is_past(term: Term) -> bool:
    return (term.key.endswith("ed") and len(term.key) > 4) or term.key in lexicon().past_forms


def _is_negated(far: Term, left: Term, term: Term) -> bool:
    return not term.gap and (left.is_in("negations") or (far.is_in("negations") and not left.gap))


def _filler(far: Term, left: Term, term: Term, right: Term, beyond: Term) -> _Freedom | None:
    """The freedom of a word that only sets the tone. None for any other word."""
    key, starts, ends = term.key, bool(term.gap), bool(right.gap) or right.kind == "emoji"
    is_negated = _is_negated(far, left, term)
    opens = starts or (bool(left.gap) and left.is_in("interjections", "calls"))
    if term.is_in("interjections", "laughter"):
        # "He answered honestly" has no interjection.
        is_free = starts or not (is_negated or (ends and key.endswith("ly")))
    elif term.is_in("particles"):
        is_free = ends or right.is_in("particles", "laughter")
    elif term.is_in("asides") and opens and (ends or key == "so"):
        is_free = not (right.key == "that" or right.is_in("negations"))
    elif term.is_in("calls") and starts and right.is_in(*_SUBJECTS):
        is_free = True
    elif term.is_in("addressees") and opens and not starts and ends:  # "Hi all,"
        is_free = left.key in ("hi", "hey", "hello", "attention")
    elif term.is_in("closings") and starts and (right is _EDGE or right.kind == "emoji"):
        is_free = True
    elif (
        (key in ("太", "好") and right.is_in("praise", "blame"))
        or (far.key, key) == ("太", "了")
        or (key in ("far", "way") and right.key == "too")
    ):
        is_free = not is_negated
    elif term.is_in("urgings") and (starts or left.key in ("please", "so", "and")):
        is_free = not ends
    elif key in ("big", "huge", "real", "true") and right.is_in("occasions"):
        is_free = True
    elif term.is_in("intensifiers"):  # "not very good" is not "not good"
        is_idiom = right.key in ("than", "that", "far") or left.key in ("would", "or", "if", "a")
        is_idiom = is_idiom and key in ("rather", "so", "just")
        is_free = not (is_negated or is_idiom or (ends and not starts))
        is_feeling = key != "just" and right.is_in("praise", "blame", "own_verbs")
        is_feeling = is_feeling or (key == "just" and right.is_in("intentions", "requests"))
        return is_free, is_free and (is_feeling or not term.is_in("extremes"))
    else:
        return None
    return is_free, is_free


def _grammar_word(far: Term, left: Term, term: Term, right: Term, beyond: Term) -> _Freedom:
    """The freedom of a word between these neighbours, as in a headline."""
    key, starts, ends = term.key, bool(term.gap), bool(right.gap) or right.kind == "emoji"
    if term.is_in("articles"):
        is_needed = right.key in ("few", "little") and right.kind != "name"
        is_needed = is_needed or (key != "the" and right.is_in("units"))
        return not is_needed, not (
            is_needed
            or ends
            or left.is_in("articles", "determiners")
            or right.is_in("pronouns", "determiners")
        )
    if key in ("i", "we"):
        is_adverb = right.is_in("intensifiers", "times", "movable")
        verb = beyond if is_adverb or right.key in ("is", "was", "have") else right
        is_clear = starts and not ends and lexicon().has(verb.key.partition("_")[0], "own_verbs")
        is_stated = _is_past(verb) or verb.key in ("been", "not") or right.is_in("own_states")
        is_own = is_clear or (term.gap == SENTENCE and is_stated)
        return is_own and not ends, is_clear and key == "i"
    if key == "is":  # "he is fired" is not "he fired"
        is_free = not (starts or ends or (_is_past(right) and not right.is_in("own_verbs")))
        if not is_free and not (starts or ends):
            return not left.is_in("pronouns") and left.kind != "name", False
    elif key == "was":
        is_free = left.key in ("i", "we", "it") and bool(left.gap) and not ends
        is_free = is_free and (right.is_in("own_verbs", "praise") or beyond.is_in("occasions"))
        is_free = is_free and not right.key.endswith("ing")
        return is_free, is_free and left.key == "it"  # "Glad to say" is not "I was glad to say"
    elif key == "have":
        is_verb = left.is_in("pronouns") or beyond.gap or beyond.is_in(*_AFTER_VERB)
        is_verb = is_verb or beyond.kind != "word" or beyond.is_in("pronouns", "times", "movable")
        is_free = bool(is_verb) and _is_past(right) and not (starts or ends)
        is_free = is_free or (right.key == "been" and left.key in ("i", "we"))
    elif key == "it":  # "It was great to meet you"
        verb = beyond if right.key in ("is", "was") else _EDGE
        is_free = term.gap == SENTENCE and verb.is_in("praise")
        is_free = is_free or (term.gap == SENTENCE and verb.key in ("time", "important", "a", "an"))
    elif key in ("my", "our"):
        return not (ends or _is_negated(far, left, term)), False
    elif key == "that" and term.gap == SENTENCE:  # "That's the best yet"
        is_free = right.key == "is" and beyond.is_in("articles")
    elif key in ("by", "for"):  # "delayed by two hours", "waited for two hours"
        is_lasting = left.is_in("lasting") and beyond.key in _DURATIONS
        is_shift = left.is_in("shifted") and beyond.key in (*_DURATIONS, *_AMOUNTS)
        is_free = (
            right.kind == "number" and not starts and (is_shift if key == "by" else is_lasting)
        )
    elif key == "that":
        is_free = not (starts or ends) and right.is_in("pronouns", "articles", "determiners")
        is_free = is_free and not left.is_in("joiners")  # "and that" continues what was reported
    elif key == "on":
        is_free = right.is_in("days", "months") and not ends
    elif key == "at":
        is_free = beyond.key in ("a.m.", "p.m.") and not left.is_in("prepositions")
    elif key == "th":  # "May 3rd"
        is_free = any(each.is_in("months") for each in (far, right, beyond))
    elif key == "of":
        is_free = left.key == "th" and right.is_in("months")
    elif key == "to":
        is_free = left.key in ("thanks", "congratulations") and not (starts or ends)
    elif key == "我":
        return term.gap == SENTENCE and right.is_in("times", "own_verbs", "intensifiers"), False
    elif key in ("all", "you") and left.key == "thanks":
        is_free = not starts and (ends or right.key == "for")
    elif key == "all":  # "Thanks to all our nurses"
        is_free = (far.key, left.key) == ("thanks", "to") and right.is_in("determiners", "articles")
    elif key == "any":  # "if you have any questions"
        is_free = far.key == "you" and left.key in ("have", "need") and not ends
    else:
        is_free = key in ("and", "o'clock") or (key == "的" and not starts)
        is_free = is_free and not (key == "的" and ends and not far.is_in("intensifiers"))
    return is_free, is_free


def _doubted(terms: Sequence[Term]) -> set[int]:
    """The sentences that do not plainly assert all that they say."""
    return {term.sentence for term in terms if term.is_in("negations", "conditions", "hedges")}


def _mark_implied(terms: Sequence[Term]) -> None:
    """Words that the rest of their sentence implies: "(Do you) need a lift?"."""
    doubted, asked = _doubted(terms), {term.sentence for term in terms if term.key == "?"}
    for term, after in pairwise(terms):
        if term.key == "because" and term.gap != SENTENCE and after.is_in("pronouns"):
            term.may_drop = term.sentence not in doubted  # both halves are still said
        elif term.key == "所以" and "因为" in (each.key for each in terms):
            term.may_drop = term.may_add = True
        elif term.gap == SENTENCE and term.key == "there" and after.key == "is":
            term.may_drop = term.may_add = term.sentence not in asked
        elif term.gap == SENTENCE and term.sentence in asked and term.key in ("do", "is"):
            term.may_drop = term.may_add = after.key in ("you", "anyone", "anybody")
            if after.key == "you":
                after.may_drop = after.may_add = True


def _mark_pointers(terms: Sequence[Term]) -> None:
    """ "Read more here:" is optional just before a link, and nowhere else."""
    for place, link in enumerate(terms):
        if link.kind != "link" or "/" not in link.key:
            continue
        stop = place
        while stop and terms[stop - 1].tag:
            stop -= 1
        start = stop
        while start and terms[start - 1].is_in("pointer_verbs", "pointer_words", "articles"):
            start -= 1
        pointer = terms[next((n for n in range(start, stop) if terms[n].gap), stop) : stop]
        if not any(term.is_in("pointer_verbs") for term in pointer):
            ends_in_place = stop and link.gap and terms[stop - 1].key in ("here", "below")
            pointer = terms[stop - 1 : stop] if ends_in_place else []
        is_warned = any(  # "Do not click this"
            term.is_in("corrections") or (term.is_in("negations") and after.key in _OPENING)
            for term, after in pairwise(terms)
        )
        for term in pointer:
            term.may_drop, term.may_add = True, not is_warned


def _mark_labels(terms: Sequence[Term]) -> None:
    """A closing hashtag is optional if it only gives a mood, or repeats what is asserted."""
    labels: dict[int, list[Term]] = defaultdict(list)
    end = len(terms)
    while end and (terms[end - 1].tag or terms[end - 1].kind in ("link", "emoji")):
        end -= 1
    for term in terms[end:]:
        labels[term.tag].append(term)
    labels.pop(0, None)
    if not labels:
        return
    doubted = _doubted(terms[:end])
    words = [term.key.replace("_", "") for term in terms[:end] if term.sentence not in doubted]
    runs = {"".join(words[n : n + size]) for n in range(len(words)) for size in range(1, 7)}
    for label in labels.values():
        name = "".join(term.key.replace("_", "") for term in label)
        is_mood = len(label) == 1 and label[0].is_in("moods", "interjections", "labels")
        if is_mood or not runs.isdisjoint((name, name + "s", name.removesuffix("s"))):
            for term in label:
                term.may_drop = term.may_add = True


def _mark_opinions(terms: Sequence[Term]) -> None:
    """Praise and blame may change, and so may a negation that leads up to them in its clause."""
    clauses = {term.clause for term in terms if term.is_in("praise", "blame")}
    intent = {term.clause for term in terms if term.key in ("will", "would", "never")}
    clauses |= intent & {term.clause for term in terms if term.is_in("custom")}
    clauses -= {term.clause for term in terms if term.is_in("warnings") and not term.is_in("blame")}
    ends = {term.clause: term.end for term in terms if term.is_in("praise", "blame", "custom")}
    for term in terms:
        is_opinion = term.is_in("praise", "blame", "emphasis", "intensifiers")
        is_opinion = is_opinion or (
            term.is_in("negations") and term.end <= ends.get(term.clause, 0)
        )
        if term.kind == "word" and term.clause in clauses and is_opinion:
            term.may_drop = term.may_add = True
