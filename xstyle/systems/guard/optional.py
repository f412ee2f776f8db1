"""Which terms of a post make no claim, so that a rewrite may drop them or add them.

Whether a word is optional depends on its neighbours: "very" is in "very good", but not in "not
very good". A post can also be read with its syntax normalised, so that a passive matches its
active. These are rules over neighbouring terms, with no parser. A phrase that they cut wrongly
gives a word order that matches nothing, so such a mistake refuses a rewrite.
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

_MAX_NOUN_PHRASE = 5  # terms in a noun phrase
_ENDS_PHRASE = ("prepositions", "joiners", "times", "time_modifiers", "adjunct_openers")

_EDGE = Term("", "word", 0, 0, SENTENCE)  # pads a post at both ends
_LINK_VERBS = ("click", "open", "follow", "visit", "trust", "use")
_AFTER_VERB = ("articles", "determiners", "prepositions")  # unlike "has baked beans"
_TONES = ("cheerful", "neutral", "gloomy")
_Permissions = tuple[bool, bool]  # whether a term may be dropped, and whether it may be added
# Flags, food, animals, weather, arrows and charts could tell what the post does not.
_DECORATION = regex.compile(
    r"[\p{Extended_Pictographic}--[\u2190-\u27bf\u2b00-\u2bff\U0001f300-\U0001f37f"
    r"\U0001f400-\U0001f43f\U0001f4c8\U0001f4c9\U0001f950-\U0001f9ae]]",
    regex.V1,
)
_SUBJECTS = ("pronouns", "determiners", "articles", "asides", "addressees")
_AMOUNTS = ("percent", "points", "cents", "dollars", "pounds", "euros", "degrees")
_DURATIONS = ("minutes", "hours", "days", "weeks", "months", "years")


def annotated_terms(
    text: str, reverses_sentiment: bool = False, normalise: bool = False
) -> Sequence[Term]:
    """The terms of `text`, with `may_drop` and `may_add` set. `normalise` simplifies the syntax."""
    return _annotated_terms(
        text, reverses_sentiment, normalise
    )  # one cache key, however it is called


def has_simpler_syntax(text: str) -> bool:
    """Whether normalising the syntax changes `text`."""
    return [term.key for term in annotated_terms(text)] != [
        term.key for term in annotated_terms(text, normalise=True)
    ]


def is_lighthearted(term: Term) -> bool:
    """Whether a term, such as "lol" or a party emoji, is too cheerful for bad news."""
    return _sets_tone(term) and not term.is_in("neutral", "gloomy", "alarms")


def suits_post(added: Term, source: Sequence[Term], history: Sequence[str]) -> bool:
    """Whether an addition fits the post: no joy at bad news, no new subject or language."""
    if added.is_in("pointer_verbs") and _is_chinese([added]) != _is_chinese(source):
        return False
    if not _sets_tone(added):
        return True
    if added.is_in("neutral") or any(term.key == added.key for term in source):
        return True
    is_bad_news = any(term.is_in("bad_news") for term in source)
    if _is_festive(added):
        is_glad = any(term.is_in("praise", "greetings") for term in source)
        is_denied = any(term.is_in("negations") for term in source) and not is_glad
        return not (
            is_bad_news or is_denied or any(term.is_in("blame", "solemn") for term in source)
        )
    if added.is_in("cheerful", "laughter"):
        return not (is_bad_news or any(term.is_in("solemn") for term in source))
    if added.is_in("gloomy"):
        return not any(term.is_in("praise") for term in source) or any(
            term.is_in("blame", "bad_news", "negations", "contrasts") for term in source
        )
    if added.is_in("alarms"):
        return any(term.is_in("warnings", "bad_news", "negations", "limits") for term in source)
    if added.is_in("verdicts") or is_bad_news:
        return False
    # From an author who always writes it, an emoji takes nothing back and names nothing.
    is_habitual = sum(added.key in post.lower() for post in history) > 1
    if is_habitual or added.is_in("ironic"):
        return is_habitual
    return bool(_DECORATION.match(added.key)) or _illustrates(added, source)


@lru_cache(maxsize=512)
def _annotated_terms(text: str, reverses_sentiment: bool, normalise: bool) -> Sequence[Term]:
    terms = _normalise_syntax(read_terms(text)) if normalise else read_terms(text)
    row = [_EDGE, _EDGE, *terms, _EDGE, _EDGE]
    for place, term in enumerate(terms):
        if term.kind == "word" and not (term.hashtag and row[place + 1].hashtag == term.hashtag):
            near = row[place : place + 5]
            term.may_drop, term.may_add = _filler_permissions(*near) or _function_word_permissions(
                *near
            )
        elif term.kind == "emoji":
            # "I ❤️ NY" has an emoji for a verb.
            is_word = row[place + 1].is_in("pronouns") and not (
                term.boundary or row[place + 3].boundary
            )
            is_extra = (
                term.boundary or term.is_in(*_TONES) or _illustrates(term, terms)
            )  # not "Contains 🥜"
            term.may_drop = bool(is_extra) and not (is_word or term.is_in("ironic", "verdicts"))
            term.may_add = not is_word
    _mark_implied(terms)
    _mark_pointers(terms)
    _mark_closing_hashtags(terms)
    if reverses_sentiment:
        _mark_opinions(terms)
    return terms


def _filler_permissions(
    second_left: Term, left: Term, term: Term, right: Term, second_right: Term
) -> _Permissions | None:
    """May a word that only sets the tone be dropped, and added? None for any other word."""
    key, starts, ends = term.key, bool(term.boundary), bool(right.boundary) or right.kind == "emoji"
    is_negated = _is_negated(second_left, left, term)
    opens = starts or (bool(left.boundary) and left.is_in("interjections", "calls"))
    if term.is_in("interjections", "laughter"):
        # "He answered honestly" has no interjection.
        is_optional = starts or not (is_negated or (ends and key.endswith("ly")))
    elif term.is_in("particles"):
        is_optional = ends or right.is_in("particles", "laughter")
    elif term.is_in("asides") and opens and (ends or key == "so"):
        is_optional = not (right.key == "that" or right.is_in("negations"))
    elif term.is_in("calls") and starts and right.is_in(*_SUBJECTS):
        is_optional = True
    elif term.is_in("addressees") and opens and not starts and ends:  # "Hi all,"
        is_optional = left.key in ("hi", "hey", "hello", "attention")
    elif term.is_in("closings") and starts and (right is _EDGE or right.kind == "emoji"):
        is_optional = True
    elif (
        (key in ("太", "好") and right.is_in("praise", "blame"))
        or (second_left.key, key) == ("太", "了")
        or (key in ("far", "way") and right.key == "too")
    ):
        is_optional = not is_negated
    elif term.is_in("urgings") and (starts or left.key in ("please", "so", "and")):
        is_optional = not ends
    elif key in ("big", "huge", "real", "true") and right.is_in("occasions"):
        is_optional = True
    elif term.is_in("intensifiers"):  # "not very good" is not "not good"
        is_idiom = right.key in ("than", "that", "far") or left.key in ("would", "or", "if", "a")
        is_idiom = is_idiom and key in ("rather", "so", "just")
        is_optional = not (is_negated or is_idiom or (ends and not starts))
        is_feeling = key != "just" and right.is_in("praise", "blame", "own_verbs")
        is_feeling = is_feeling or (key == "just" and right.is_in("intentions", "requests"))
        return is_optional, is_optional and (is_feeling or not term.is_in("extremes"))
    else:
        return None
    return is_optional, is_optional


def _function_word_permissions(
    second_left: Term, left: Term, term: Term, right: Term, second_right: Term
) -> _Permissions:
    """May a function word be dropped between these neighbours, as in a headline, and added?"""
    key, starts, ends = term.key, bool(term.boundary), bool(right.boundary) or right.kind == "emoji"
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
        verb = second_right if is_adverb or right.key in ("is", "was", "have") else right
        is_clear = starts and not ends and lexicon().has(verb.key.partition("_")[0], "own_verbs")
        is_stated = _is_past(verb) or verb.key in ("been", "not") or right.is_in("own_states")
        is_own = is_clear or (term.boundary == SENTENCE and is_stated)
        return is_own and not ends, is_clear and key == "i"
    if key == "is":  # "he is fired" is not "he fired"
        is_optional = not (starts or ends or (_is_past(right) and not right.is_in("own_verbs")))
        if not is_optional and not (starts or ends):
            return not left.is_in("pronouns") and left.kind != "name", False
    elif key == "was":
        is_optional = left.key in ("i", "we", "it") and bool(left.boundary) and not ends
        is_optional = is_optional and (
            right.is_in("own_verbs", "praise") or second_right.is_in("occasions")
        )
        is_optional = is_optional and not right.key.endswith("ing")
        return (
            is_optional,
            is_optional and left.key == "it",
        )  # "Glad to say" is not "I was glad to say"
    elif key == "have":
        is_verb = (
            left.is_in("pronouns") or second_right.boundary or second_right.is_in(*_AFTER_VERB)
        )
        is_verb = (
            is_verb
            or second_right.kind != "word"
            or second_right.is_in("pronouns", "times", "movable")
        )
        is_optional = bool(is_verb) and _is_past(right) and not (starts or ends)
        is_optional = is_optional or (right.key == "been" and left.key in ("i", "we"))
    elif key == "it":  # "It was great to meet you"
        verb = second_right if right.key in ("is", "was") else _EDGE
        is_optional = term.boundary == SENTENCE and verb.is_in("praise")
        is_optional = is_optional or (
            term.boundary == SENTENCE and verb.key in ("time", "important", "a", "an")
        )
    elif key in ("my", "our"):
        return not (ends or _is_negated(second_left, left, term)), False
    elif key == "that" and term.boundary == SENTENCE:  # "That's the best yet"
        is_optional = right.key == "is" and second_right.is_in("articles")
    elif key in ("by", "for"):  # "delayed by two hours", "waited for two hours"
        is_lasting = left.is_in("lasting") and second_right.key in _DURATIONS
        is_shift = left.is_in("shifted") and second_right.key in (*_DURATIONS, *_AMOUNTS)
        is_optional = (
            right.kind == "number" and not starts and (is_shift if key == "by" else is_lasting)
        )
    elif key == "that":
        is_optional = not (starts or ends) and right.is_in("pronouns", "articles", "determiners")
        is_optional = is_optional and not left.is_in(
            "joiners"
        )  # "and that" continues what was reported
    elif key == "on":
        is_optional = right.is_in("days", "months") and not ends
    elif key == "at":
        is_optional = second_right.key in ("a.m.", "p.m.") and not left.is_in("prepositions")
    elif key == "th":  # "May 3rd"
        is_optional = any(each.is_in("months") for each in (second_left, right, second_right))
    elif key == "of":
        is_optional = left.key == "th" and right.is_in("months")
    elif key == "to":
        is_optional = left.key in ("thanks", "congratulations") and not (starts or ends)
    elif key == "我":
        return term.boundary == SENTENCE and right.is_in(
            "times", "own_verbs", "intensifiers"
        ), False
    elif key in ("all", "you") and left.key == "thanks":
        is_optional = not starts and (ends or right.key == "for")
    elif key == "all":  # "Thanks to all our nurses"
        is_optional = (second_left.key, left.key) == ("thanks", "to") and right.is_in(
            "determiners", "articles"
        )
    elif key == "any":  # "if you have any questions"
        is_optional = second_left.key == "you" and left.key in ("have", "need") and not ends
    else:
        is_optional = key in ("and", "o'clock") or (key == "的" and not starts)
        is_optional = is_optional and not (
            key == "的" and ends and not second_left.is_in("intensifiers")
        )
    return is_optional, is_optional


def _mark_implied(terms: Sequence[Term]) -> None:
    """Words that the rest of their sentence implies: "(Do you) need a lift?"."""
    qualified, asked = (
        _qualified_sentences(terms),
        {term.sentence for term in terms if term.key == "?"},
    )
    for term, after in pairwise(terms):
        if term.key == "because" and term.boundary != SENTENCE and after.is_in("pronouns"):
            term.may_drop = term.sentence not in qualified  # both halves are still said
        elif term.key == "所以" and "因为" in (each.key for each in terms):
            term.may_drop = term.may_add = True
        elif term.boundary == SENTENCE and term.key == "there" and after.key == "is":
            term.may_drop = term.may_add = term.sentence not in asked
        elif term.boundary == SENTENCE and term.sentence in asked and term.key in ("do", "is"):
            term.may_drop = term.may_add = after.key in ("you", "anyone", "anybody")
            if after.key == "you":
                after.may_drop = after.may_add = True


def _mark_pointers(terms: Sequence[Term]) -> None:
    """Mark a phrase such as "Read more here:", which is optional only just before a link."""
    for place, link in enumerate(terms):
        if link.kind != "link" or "/" not in link.key:
            continue
        stop = place
        while stop and terms[stop - 1].hashtag:
            stop -= 1
        start = stop
        while start and terms[start - 1].is_in("pointer_verbs", "pointer_words", "articles"):
            start -= 1
        pointer = terms[next((n for n in range(start, stop) if terms[n].boundary), stop) : stop]
        if not any(term.is_in("pointer_verbs") for term in pointer):
            ends_in_place = stop and link.boundary and terms[stop - 1].key in ("here", "below")
            pointer = terms[stop - 1 : stop] if ends_in_place else []
        is_warned = any(  # "Do not click this"
            term.is_in("corrections") or (term.is_in("negations") and after.key in _LINK_VERBS)
            for term, after in pairwise(terms)
        )
        for term in pointer:
            term.may_drop, term.may_add = True, not is_warned


def _mark_closing_hashtags(terms: Sequence[Term]) -> None:
    """A closing hashtag is optional if it only gives a mood, or repeats what is asserted."""
    hashtags: dict[int, list[Term]] = defaultdict(list)
    end = len(terms)
    while end and (terms[end - 1].hashtag or terms[end - 1].kind in ("link", "emoji")):
        end -= 1
    for term in terms[end:]:
        hashtags[term.hashtag].append(term)
    hashtags.pop(0, None)
    if not hashtags:
        return
    qualified = _qualified_sentences(terms[:end])
    words = [term.key.replace("_", "") for term in terms[:end] if term.sentence not in qualified]
    runs = {"".join(words[n : n + size]) for n in range(len(words)) for size in range(1, 7)}
    for hashtag_terms in hashtags.values():
        name = "".join(term.key.replace("_", "") for term in hashtag_terms)
        is_mood = len(hashtag_terms) == 1 and hashtag_terms[0].is_in(
            "moods", "interjections", "labels"
        )
        if is_mood or not runs.isdisjoint((name, name + "s", name.removesuffix("s"))):
            for term in hashtag_terms:
                term.may_drop = term.may_add = True


def _mark_opinions(terms: Sequence[Term]) -> None:
    """Praise and blame may change, and so may a negation that leads up to them in its clause."""
    clauses = {term.clause for term in terms if term.is_in("praise", "blame")}
    intent = {term.clause for term in terms if term.key in ("will", "would", "never")}
    clauses |= intent & {term.clause for term in terms if term.is_in("customer_actions")}
    clauses -= {term.clause for term in terms if term.is_in("warnings") and not term.is_in("blame")}
    ends = {
        term.clause: term.end for term in terms if term.is_in("praise", "blame", "customer_actions")
    }
    for term in terms:
        is_opinion = term.is_in("praise", "blame", "emphasis", "intensifiers")
        is_opinion = is_opinion or (
            term.is_in("negations") and term.end <= ends.get(term.clause, 0)
        )
        if term.kind == "word" and term.clause in clauses and is_opinion:
            term.may_drop = term.may_add = True


def _qualified_sentences(terms: Sequence[Term]) -> set[int]:
    """The sentences that do not plainly assert all that they say."""
    return {term.sentence for term in terms if term.is_in("negations", "conditions", "hedges")}


def _sets_tone(term: Term) -> bool:
    return term.kind == "emoji" or _is_festive(term) or term.is_in("laughter")


def _is_festive(term: Term) -> bool:
    return term.is_in("festive") or bool(term.hashtag and term.is_in("moods"))


def _is_chinese(terms: Sequence[Term]) -> bool:
    return 2 * sum(bool(HAN.match(term.key)) for term in terms) > len(terms)


def _illustrates(emoji: Term, terms: Sequence[Term]) -> bool:
    """Whether an emoji is a picture of something that the post names."""
    name = unicodedata.name(emoji.key[0], "").lower()
    shown = {word for word in name.split() if len(word) > 2} - {"with", "and", "face", "sign"}
    shown |= lexicon().pictures[emoji.key]
    stems = {stem for term in terms for stem in (term.key, term.key.removesuffix("s"))}
    return any(word in stems or (word[:4] in stems and word[4:]) for word in shown)  # snowflake


def _is_past(term: Term) -> bool:
    return (term.key.endswith("ed") and len(term.key) > 4) or term.key in lexicon().past_forms


def _is_negated(second_left: Term, left: Term, term: Term) -> bool:
    return not term.boundary and (
        left.is_in("negations") or (second_left.is_in("negations") and not left.boundary)
    )


def _normalise_syntax(terms: Sequence[Term]) -> list[Term]:
    """Passives become active, "X's Y" is "Y of X", "gave X Y" is "gave Y to X", and so on."""
    row = [part for term in terms for part in _split_term(term)]
    for place in range(1, len(row) - 1):
        for rule in (
            _so_to_because,
            _passive_to_active,
            _perfect_to_past,
            _unify_future,
            _possessive_to_of,
            _dative_to_prepositional,
            _not_any_to_no,
            _infinitive_to_gerund,
        ):
            is_inside = rule is _so_to_because or not any(
                term.boundary for term in row[place : place + 2]
            )
            if place < len(row) - 1 and is_inside:
                rule(row, place)
    return row


def _split_term(term: Term) -> list[Term]:
    """Once split, "turn off" matches "turn the lights off", and "unsafe" matches "not safe"."""
    if term.is_in("negated") and term.kind == "word":
        return [replace(term, key="not"), replace(term, key=term.key[2:], boundary=0)]
    verb, _, particle = term.key.partition("_")
    if not lexicon().has(particle, "movable", "prepositions"):
        return [replace(term)]
    return [replace(term, key=verb), replace(term, key=particle, boundary=0)]


def _passive_to_active(row: list[Term], place: int) -> None:
    if [term.key for term in row[place : place + 3 : 2]] != ["was", "by"]:
        return
    start, end = _phrase_start(row, place), _phrase_end(row, place + 3)
    agent, verb = row[place + 3 : end], row[place + 1]
    if agent and start < place and (row[start].boundary or row[start - 1].is_in("joiners")):
        past = replace(verb, key=lexicon().past_tenses.get(verb.key, verb.key))
        _splice(row, start, end, [*agent, past, *row[start:place]])


def _so_to_because(row: list[Term], place: int) -> None:
    """Turn "X, so Y" into "Y because X", unless a negation could reach over the "because"."""
    so = row[place]
    if so.key != "so" or not row[place + 1].is_in("pronouns"):
        return
    own = [n for n, term in enumerate(row) if term.sentence == so.sentence]
    cause, effect = row[own[0] : place], row[place + 1 : own[-1] + 1]
    is_plain = not any(term.is_in("joiners", "conditions", "reports") for term in cause + effect)
    if cause and is_plain and not any(term.is_in("negations", "hedges") for term in effect):
        _splice(row, own[0], own[-1] + 1, [*effect, replace(so, key="because"), *cause])


def _perfect_to_past(row: list[Term], place: int) -> None:
    verb = row[place + 1]
    if row[place].key == "have" and (past := lexicon().past_tenses.get(verb.key)):
        _splice(row, place + 1, place + 2, [replace(verb, key=past)])


def _unify_future(row: list[Term], place: int) -> None:
    """Turn both "will be holding" and "will hold" into "will holding"."""
    verb = row[place + 1]
    if row[place].key != "will" or verb.kind != "word" or verb.key.endswith("ing"):
        return
    if verb.key != "be":
        _splice(row, place + 1, place + 2, [replace(verb, key=with_ing(verb.key))])
    elif any(term.key.endswith("ing") for term in row[place + 2 : place + 3]):
        _splice(row, place + 1, place + 2, [])


def _possessive_to_of(row: list[Term], place: int) -> None:
    if row[place].key == "'s" and not row[place - 1].is_in("times"):
        start = place - 1
        while start and not row[start].boundary and row[start - 1].kind == "name":
            start -= 1
        of = replace(row[place], key="of", kind="word")
        _splice(row, start, place + 2, [row[place + 1], of, *row[start:place]])


def _dative_to_prepositional(row: list[Term], place: int) -> None:
    recipient = row[place]
    if row[place - 1].is_in("giving") and (recipient.kind != "word" or recipient.is_in("pronouns")):
        end = _phrase_end(row, place + 1)
        if end > place + 1 and row[place + 1].is_in("articles", "determiners"):
            to = replace(recipient, key="to", kind="word")
            _splice(row, place, end, [*row[place + 1 : end], to, recipient])


def _not_any_to_no(row: list[Term], place: int) -> None:
    if (row[place].key, row[place + 1].key) == ("not", "any"):
        _splice(row, place, place + 2, [replace(row[place], key="no")])
    elif row[place].key == "not" and [t.key for t in row[place + 1 : place + 3]] == ["be", "any"]:
        _splice(row, place, place + 3, [row[place + 1], replace(row[place], key="no")])


def _infinitive_to_gerund(row: list[Term], place: int) -> None:
    """Only after praise: "stopped to smoke" is not "stopped smoking"."""
    if (
        row[place].key == "to"
        and row[place - 1].is_in("praise", "occasions")
        and row[place + 1].kind == "word"
    ):
        _splice(row, place, place + 2, [replace(row[place + 1], key=with_ing(row[place + 1].key))])


def _phrase_start(row: Sequence[Term], end: int) -> int:
    start = end
    while start > max(0, end - _MAX_NOUN_PHRASE) and not row[start].boundary:
        if row[start - 1].is_in("joiners"):
            break
        start -= 1
    return start


def _phrase_end(row: Sequence[Term], start: int) -> int:
    end = start
    while end < min(len(row), start + _MAX_NOUN_PHRASE) and not row[end].boundary:
        if row[end].is_in(*_ENDS_PHRASE) or row[end].kind in ("link", "emoji", "symbol"):
            break
        end += 1
    return end


def _splice(row: list[Term], start: int, end: int, terms: Sequence[Term]) -> None:
    """Replace a stretch of terms. The boundary before it stays at its start."""
    boundary = row[start].boundary
    row[start:end] = [
        replace(term, boundary=0 if place else boundary) for place, term in enumerate(terms)
    ]
