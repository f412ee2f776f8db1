"""A post as the guard reads it: a list of terms, each in one normal spelling.

A term is a word, set phrase, number, link, mention, emoji or symbol. "Can't" and "cannot" give the
same terms, as do "five" and "5". `Lexicon` holds the word lists that classify them. Names are
guessed from capitals in mid-sentence. A missed name must stay like any other word, but is not
listed among the names that a shortened post leaves out.
"""

import tomllib
import unicodedata
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from decimal import Decimal
from functools import cache
from importlib.resources import files
from itertools import takewhile
from typing import Literal

import regex

from xstyle.text.platforms import find_links, mention_pattern
from xstyle.text.tokens import HAN, segmenter

Words = tuple[str, ...]
_DOUBLES_LAST_LETTER = regex.compile(
    r"^[^aeiou]*[aeiou][^aeiouwxy]$|(?:mit|cur|gin|bid)$"
)  # stop, permit

_BELOW_TWENTY = (
    "zero one two three four five six seven eight nine ten eleven twelve thirteen fourteen "
    "fifteen sixteen seventeen eighteen nineteen"
)
_TENS = "twenty thirty forty fifty sixty seventy eighty ninety"
_ORDINALS = "first second third fourth fifth sixth seventh eighth ninth tenth eleventh twelfth"
_VALUES = (
    {word: value for value, word in enumerate(_BELOW_TWENTY.split())}
    | {word: 10 * value for value, word in enumerate(_TENS.split(), 2)}
    | {digit: value for value, digit in enumerate("零一二三四五六七八九")}
    | {"两": 2}
)
_PLACES = {"hundred": 100, "十": 10, "百": 100, "千": 1000}
_GROUPS = {"thousand": 10**3, "million": 10**6, "billion": 10**9, "trillion": 10**12}
_GROUPS |= {"万": 10**4, "亿": 10**8}
_FIGURES = regex.compile(r"(?:[1-9][0-9]{0,2}(?:,[0-9]{3}){1,6}|[1-9][0-9]{0,17}|0)(?:\.[0-9]+)?")
_ORDINAL_VALUES = {word: str(value) for value, word in enumerate(_ORDINALS.split(), 1)}
# After a sum of money only: "5m" alone may be metres or minutes.
_MONEY_SCALES = {"m": "million", "mil": "million", "b": "billion", "bn": "billion", "t": "trillion"}

Kind = Literal["word", "character", "name", "number", "link", "mention", "emoji", "symbol"]
NO_BREAK, CLAUSE, SENTENCE = range(3)
_LONGEST_PHRASE = 5
_LETTER = r"[[\p{L}\p{M}]--\p{Han}]"
_TOKEN = regex.compile(
    r"(?P<title>\b(?i:mrs?|ms|dr|prof|sens?|reps?|gov|gen|lt|sgt|col|capt|st|mt|ft|jr|sr|vs|pres"
    r"|sec|dept|amer|ave|approx|tues|thurs|jan|feb|aug|sept|oct|nov|dec)\.(?!\.)"
    r"|\b(?:[A-HJ-Z]\.(?= \p{Lu})"
    r"|No\.(?= ?\d)|(?:Mon|Tue|Wed|Thu|Fri|Sat|Sun|Mar|Apr)\.(?= [\p{Ll}\d])))"
    r"|(?P<dotted>(?<![A-Za-z])(?:[A-Za-z]\.){2,}(?:[A-Z]\b)?(?![A-Za-z])|(?<![A-Za-z])(?i:[ap]\.m|u\.s)\b)"
    r"|(?P<address>(?:[A-Za-z0-9][A-Za-z0-9_+-]{0,63}[.@]){1,8}[a-z]{2,}(?![A-Za-z]))"
    r"|(?P<short>\b(?i:w/(?:o\b|out\b|in\b)?|b/c\b|(?:b4|gr8|2day|2nite|2morrow|2moro|_num_)\b)"
    r"|(?<!\S)/s\b)"
    r"|(?P<emoji>\[[\p{L}\d]{1,8}\]|(?:[:;=]-?[)(]|(?<!\w)(?::-?[DPp]|<3)|\^_*\^)(?![A-Za-z0-9])"
    r"|\p{Regional_Indicator}{2}|(?=\p{Extended_Pictographic})\X)"
    r"|(?P<number>(?:(?<![\w.…])\.)?\d+(?:[.,:]\d+)*)"
    rf"|(?P<word>{_LETTER}+(?:['’]{_LETTER}+)*|(?<=\w ?)['’](?:s|m|d|re|ve|ll)\b)"
    r"|(?P<han>\p{Han}{1,200})"
    r"|(?P<symbol>(?<=\d)[-–—~～](?=[$£€]?\d)|(?<![\w-])[-−~](?=[$£€]?\d)|!=)"
    r"|(?P<stop>[.!?。！？…]+|\n)"
    r"|(?P<pause>[,;:，；：、()（）—–|~～•]|-{2,}|(?<!\S)-|-(?!\S))"
    r"|(?P<quote>[\"“”「」『』《》‘’']|``)"
    r"|(?P<tag>[\#＃])"
    r"|(?P<other>[^\s\p{Cf}\p{Cc}*_-])",
    regex.V1,
)
_MENTIONS = [regex.compile(mention_pattern(chinese=each), regex.V1) for each in (False, True)]
_CAMEL = regex.compile(r"\p{Lu}+(?!\p{Ll})|(?:Mc)?\p{Lu}?[^\p{Lu}]+")
_CLITIC = regex.compile(r"(.*?)(n't|'s|'m|'d|'re|'ve|'ll)")
_CLITICS = {"n't": "not", "'m": "is", "'re": "is", "'ve": "have", "'ll": "will", "'d": "would"}
_BEFORE_NOT = {"ca": "can", "wo": "will", "sha": "shall", "ai": "is"}
_TAKE_IS = frozenset({"it", "he", "she", "that", "there", "here", "what", "who", "where", "how"})
_IS_OR_HAS = ("'s", "’s")
_ELONGATED = regex.compile(r"(\p{L})\1{2,}")
_LAUGH = regex.compile(r"(?:ha){2,}h?|lo+l|哈{2,}")
_EMOJI_MODIFIER = regex.compile(r"[\ufe0f\p{Emoji_Modifier}]")
_CURRENCIES = frozenset("$£€¥￥")
_QUOTATION = regex.compile(
    r'"[^"]*"|“[^“”]*[”"]|「[^「」]*」|『[^『』]*』|《[^《》]*》|``[^`]*?\'\''
    r"|(?<!\w)['‘](?=\w)(?!(?:s|m|d|re|ve|ll)\b)(?:[^'‘’\n]|(?<=\w)['’](?=\w))*+['’](?!\w)"
)


@dataclass(slots=True)
class Term:
    """A word, number, link or symbol. Punctuation is not a term, but the `boundary` before one."""

    key: str  # the normal spelling
    kind: Kind
    start: int  # in the post, in characters
    end: int
    boundary: int = NO_BREAK
    hashtag: int = 0  # which of the post's hashtags it is in, from 1
    sentence: int = 0
    clause: int = 0
    may_drop: bool = False  # this and the next are set by `optional.annotated_terms`
    may_add: bool = False

    def is_in(self, *classes: str) -> bool:
        return lexicon().has(self.key, *classes)


def read_terms(text: str) -> list[Term]:
    """Contractions are spelt out, numbers are in figures, and a set phrase is one term."""
    spelt = [term for token in _tokens(text) for term in _normalised(token)]
    terms = _join_phrases(_join_numbers(spelt, text))
    sentence = clause = -1
    for term in terms:
        sentence += term.boundary == SENTENCE
        clause += term.boundary != NO_BREAK or term.key in ("and", "but")
        term.sentence, term.clause = sentence, clause
    return terms


def quotations(text: str) -> list[regex.Match[str]]:
    """Each quoted passage, with its quotation marks."""
    return list(_QUOTATION.finditer(text))


class Lexicon:
    """The word lists of English and Chinese together. Underscores join the words of a phrase."""

    def __init__(self) -> None:
        self.classes: dict[str, set[str]] = defaultdict(set)
        self.spellings: dict[str, Words] = {}
        self.abbreviations: set[tuple[str, str]] = set()
        self.pictures: dict[str, set[str]] = defaultdict(set)  # what each emoji may stand beside
        self.past_forms: set[str] = set()
        self.past_tenses: dict[str, str] = {}  # by the past participle
        self._senses: dict[str, set[tuple[str, int]]] = defaultdict(set)
        for language in ("english", "chinese"):
            tables = tomllib.loads((files(__package__) / f"{language}.toml").read_text("utf-8"))
            for name, entries in (tables["classes"] | tables["emoji"]).items():
                self.classes[name].update(entries.split())
            for usual, *others in _lines(tables["spellings"]["lines"]):
                self.spellings.update(dict.fromkeys(others, tuple(usual.split("_"))))
            for word, *shorter in _lines(tables["abbreviations"]["lines"]):
                self.abbreviations.update((word, short) for short in shorter)
            for emoji, *words in _lines(tables["pictures"]["lines"]):
                for each in emoji.split(","):
                    self.pictures[each].update(words)
            self._add_synonyms(tables["synonyms"])
        self.entries = set(self._senses).union(*self.classes.values())
        phrases = (entry.split("_") for entry in (*self.entries, *self.spellings))
        self.phrase_starts = {words[0] for words in phrases if len(words) > 1}

    def has(self, word: str, *classes: str) -> bool:
        """Whether a word is in any of these classes, such as "negations"."""
        return any(word in self.classes[name] for name in classes)

    def are_synonyms(self, word: str, other: str) -> bool:
        """Whether two words share a sense, in the same tense or number."""
        return word in self._senses and not self._senses[word].isdisjoint(
            self._senses.get(other, ())
        )

    def _add_synonyms(self, table: dict[str, str]) -> None:
        pasts = {verb: forms for verb, *forms in _lines(table.get("irregular", ""))}
        self.past_forms.update(*pasts.values())
        self.past_tenses.update((forms[-1], forms[0]) for forms in pasts.values())
        for part in ("verbs", "nouns", "others"):
            for group in _lines(table.get(part, "")):
                sense = " ".join(group)
                for entry in group:
                    forms = [entry]
                    if part == "nouns":
                        forms.append({"child": "children", "man": "men"}.get(entry, _with_s(entry)))
                    elif part == "verbs":
                        verb, joint, rest = entry.partition("_")
                        forms += [form + joint + rest for form in _conjugated(verb, pasts)]
                    for inflection, form in enumerate(forms):
                        self._senses[form].add((sense, inflection))


@cache
def lexicon() -> Lexicon:
    return Lexicon()


def with_ing(verb: str) -> str:
    return (verb if verb.endswith("ee") or verb == "be" else _stem(verb)) + "ing"


def _tokens(text: str) -> Iterator[Term]:
    """The terms as they are written, each with its boundary, hashtag and kind."""
    is_headline = _is_headline(text)
    boundary, hashtags, hashtag_end, is_first = SENTENCE, 0, -1, True
    for group, start, end in _spans(text):
        written = text[start:end]
        if group == "stop":
            if "?" in written or "？" in written:
                yield Term("?", "symbol", start, end)
            trails_off = written[:2] in ("..", "…") and not text[end : end + 2].strip().isupper()
            boundary = max(boundary, CLAUSE if trails_off else SENTENCE)
            is_first = True
        elif group == "pause":
            boundary, is_first = max(boundary, CLAUSE), is_first or written not in ",，"
        elif group == "tag":
            if start > hashtag_end:
                topic = regex.match(r"[^#\n]{0,60}\p{Han}[^#\s]{0,60}(?=#)|\w*", text, pos=end)
                hashtags, hashtag_end = hashtags + 1, topic.end()
        elif group == "quote":
            is_first = is_first or text[end : end + 1].isupper()
        else:
            hashtag = hashtags if start < hashtag_end else 0
            for key, kind, first, last in _keys(group, written, start, bool(hashtag)):
                is_capital = text[first].isupper() and key != "i" and not key.startswith("i'")
                if kind == "word" and is_capital and not (is_first or is_headline):
                    is_stressed = text[first:last].isupper() and key in lexicon().entries
                    kind = "word" if is_stressed and len(key) > 2 else "name"
                yield Term(key, kind, first, last, boundary, hashtag)
                boundary, is_first = NO_BREAK, kind in ("emoji", "link")
            if group == "dotted" and regex.match(r" \p{Lu}", text, pos=end):
                ends = regex.match(r" (?![A-Z]{2}|\w+day)", text, pos=end) and key[0] in "ap"
                boundary, is_first = (SENTENCE, True) if ends else (NO_BREAK, False)


def _spans(text: str) -> Iterator[tuple[str, int, int]]:
    """The kind and place of each token. A link or mention is one, whatever it holds."""
    start, mentions = 0, _MENTIONS[bool(HAN.search(text))]
    for first, last in [*find_links(text), (len(text), len(text))]:
        for mention in mentions.finditer(text, start, first):
            yield from _between(text, start, mention.start())
            yield "mention", mention.start(), mention.end()
            start = mention.end()
        yield from _between(text, start, first)
        if first < last:
            yield "link", first, last
        start = last


def _between(text: str, start: int, end: int) -> Iterator[tuple[str, int, int]]:
    return ((match.lastgroup, *match.span()) for match in _TOKEN.finditer(text, start, end))


def _is_headline(text: str) -> bool:
    """Whether capitals are everywhere, and so mark no names."""
    initials = regex.findall(r"(?<!\S)(\p{Lu}|\p{Ll})\p{L}{3}", text)
    return len(initials) > 2 and all(map(str.isupper, initials)) and not HAN.search(text)


def _keys(
    group: str, written: str, start: int, in_hashtag: bool
) -> Iterator[tuple[str, Kind, int, int]]:
    """A token's key, kind, start and end. A hashtag or a run of Chinese gives several."""
    end, key = start + len(written), unicodedata.normalize("NFKC", written).lower().strip()
    if group == "han":
        for word, kind in _chinese_words(written):
            yield word, kind, start, start + len(word)
            start += len(word)
    elif group == "word" and in_hashtag:
        for part in _CAMEL.finditer(written):
            yield (
                part[0].lower().replace("’", "'"),
                "word",
                start + part.start(),
                start + part.end(),
            )
    elif group in ("link", "address"):
        yield written if group == "link" else key, "link", start, end
    elif group == "mention":
        yield key, "mention", start, end
    elif group == "emoji":
        yield _EMOJI_MODIFIER.sub("", written.lower()) or written, "emoji", start, end
    elif group == "number" or key == "_num_":
        yield key, "number", start, end
    elif group in ("symbol", "other"):
        yield key or written, "symbol", start, end
    else:
        key = key.removesuffix(".") if group == "title" else key
        yield key.replace("’", "'") or written, "word", start, end


def _chinese_words(run: str) -> Iterator[tuple[str, Kind]]:
    """Listed words, and else single characters, since an edit can change how the rest is cut."""
    known = lexicon()
    words, place = list(segmenter().cut(run, HMM=False)), 0
    while place < len(words):
        joined = ["".join(words[place : place + size]) for size in (1, 2, 3)][: len(words) - place]
        listed = [word for word in joined if word in known.entries or word in known.spellings]
        word = listed[-1] if listed else words[place]
        place += joined.index(word) + 1
        if listed or len(word) == 1 or _LAUGH.fullmatch(word):
            yield word, "word"
        else:
            yield from _split_in_two(word) or ((character, "character") for character in word)


def _split_in_two(word: str) -> list[tuple[str, Kind]]:
    """The dictionary has some pairs of listed words as one, such as 非常高兴."""
    known = lexicon()
    for cut in range(1 if word[0] in "很挺真太好我不" else 2, len(word)):
        halves = word[:cut], word[cut:]
        if all(half in known.entries or half in known.spellings for half in halves):
            return [(half, "word") for half in halves]
    return []


def _normalised(token: Term) -> Iterator[Term]:
    """A token in its standard spelling. A contraction gives two terms."""
    key, spellings = token.key, lexicon().spellings
    if token.kind in ("word", "name"):
        key = "haha" if _LAUGH.fullmatch(key) else key
        if _ELONGATED.search(key) and key.isascii():  # sooo, goood
            once = _ELONGATED.sub(r"\1", key)
            twice = _ELONGATED.sub(r"\1\1", key)
            key = next((each for each in (twice, once) if each in lexicon().entries), key)
    elif token.kind != "symbol" or key in _CURRENCIES:
        yield token
        return
    keys: list[str] = [key]
    if "'" in key and key not in spellings and (parts := _CLITIC.fullmatch(key)):
        stem, clitic = parts.groups()
        stem = _BEFORE_NOT.get(stem, stem) if clitic == "n't" else stem
        keys = [stem, "is" if clitic == "'s" and stem in _TAKE_IS else _CLITICS.get(clitic, clitic)]
    usual = [word for each in keys if each for word in spellings.get(each, (each,))]
    if usual == [token.key]:
        yield token
        return
    for place, word in enumerate(usual):
        kind: Kind = "name" if token.kind == "name" and not place else "word"
        yield replace(token, key=word, kind=kind, boundary=NO_BREAK if place else token.boundary)


def _join_numbers(tokens: list[Term], text: str) -> list[Term]:
    """Join numerals into numbers, and put each unit after its number."""
    terms: list[Term] = []
    place = 0
    while place < len(tokens):
        token, following = tokens[place], tokens[place + 1 : place + 12]
        before = terms[-1] if terms else Term("", "word", 0, 0)
        place += 1
        if token.key in _ORDINAL_VALUES:
            terms += [replace(token, key=_ORDINAL_VALUES[token.key], kind="number")]
            terms += [replace(token, key="th", kind="word", boundary=NO_BREAK)]
        elif token.kind == "number" or (token.kind != "link" and _is_numeral(token.key)):
            if (before.key, token.key) == ("no", "one") or token.key[0] in "._":
                terms.append(token)
                continue
            scales = {"k": "thousand"} | (_MONEY_SCALES if before.key in _CURRENCIES else {})
            rest = (
                scales.get(term.key, term.key) if not term.boundary else "." for term in following
            )
            key, used = _parse_number([token.key, *takewhile(_is_numeral, rest)])
            place += used - 1
            number = replace(token, key=key, kind="number", end=tokens[place - 1].end)
            if before.key in _CURRENCIES:
                unit = replace(before, key=lexicon().spellings[before.key][0], boundary=NO_BREAK)
                terms[-1:] = [replace(number, boundary=before.boundary, start=before.start), unit]
            else:
                terms.append(number)
        elif before.kind == "number" and not token.boundary:
            written = text[token.start : token.end].lower()
            if written in ("st", "nd", "rd") and token.start == before.end:
                token.key = "th"
            elif written == "am":
                token.key = "a.m."
            elif token.kind == "symbol" and written in "-–—~～":
                token.key = "to"
            elif token.kind == "character":  # a unit
                token.kind = "word"
            terms.append(token)
        else:
            if token.key == "not":  # as the benchmarks cut "ca n't"
                before.key = _BEFORE_NOT.get(before.key, before.key)
            elif (
                token.key in ("been", "got") and text[before.start : before.end][-2:] in _IS_OR_HAS
            ):
                before.key = "have"
            terms.append(token)
    return terms


def _is_numeral(word: str) -> bool:
    return word in _VALUES or word in _PLACES or word in _GROUPS or word[0].isdigit()


def _parse_number(words: Sequence[str]) -> tuple[str, int]:
    """The number that these numerals begin with, in figures, and how many of them spell it.

    Anything that is not a plain quantity, such as 007, 7:30 or 1.2.3, stays as it is written.
    """
    first = words[0]
    if first[0].isdigit() and not _FIGURES.fullmatch(first):
        return first.removesuffix(":00"), 1
    if first[0].isdigit() and not (words[1:] and words[1] in _PLACES | _GROUPS):
        return first.replace(",", "").removesuffix(".00"), 1
    total, group, units = Decimal(0), Decimal(0), Decimal(0)
    used, last_scale = 0, 0
    for word in words:
        if word in _GROUPS:
            total += ((group + units) or 1) * _GROUPS[word]
            group, units, last_scale = Decimal(0), Decimal(0), _GROUPS[word]
        elif word in _PLACES:
            group += (units or 1) * _PLACES[word]
            units, last_scale = Decimal(0), _PLACES[word]
        elif not used:
            units = Decimal(_VALUES[word] if word in _VALUES else word.replace(",", ""))
        elif word not in _VALUES:
            break
        elif word == "零":
            last_scale = 1
        elif last_scale and not units:
            is_short = not word.isascii() and last_scale > 10 and used == len(words) - 1
            units = Decimal(_VALUES[word] * (last_scale // 10 if is_short else 1))  # 三百五 is 350
        elif words[used - 1] in _TENS.split() and _VALUES[word] < 10:
            units += _VALUES[word]
        else:
            break
        used += 1
    return f"{(total + group + units).normalize():f}", used


def _join_phrases(tokens: list[Term]) -> list[Term]:
    """Join the words of each listed phrase into one term."""
    known, terms, place = lexicon(), [], 0
    while place < len(tokens):
        first, size = tokens[place], 1
        if first.key in known.phrase_starts:
            rest = takewhile(
                lambda term: not term.boundary, tokens[place + 1 : place + _LONGEST_PHRASE]
            )
            keys = [first.key, *(term.key for term in rest)]
            for length in range(len(keys), 1, -1):
                phrase = "_".join(keys[:length])
                if phrase in known.entries or phrase in known.spellings:
                    key = "_".join(known.spellings.get(phrase, (phrase,)))
                    size = length
                    first = replace(first, key=key, end=tokens[place + size - 1].end)
                    break
        terms.append(first)
        place += size
    return terms


def _lines(text: str) -> Iterator[list[str]]:
    return filter(None, map(str.split, text.splitlines()))


def _with_s(word: str) -> str:
    if regex.search(r"[^aeiou]y$", word):
        return word[:-1] + "ies"
    return word + ("es" if word.endswith(("s", "sh", "ch", "x", "go")) else "s")


def _stem(verb: str) -> str:
    return verb + verb[-1] if _DOUBLES_LAST_LETTER.search(verb) else verb.removesuffix("e")


def _conjugated(verb: str, pasts: dict[str, list[str]]) -> list[str]:
    """The -s form, the -ing form, the past tense and the past participle."""
    past = pasts.get(verb) or [regex.sub(r"(?<=[^aeiou])y$", "i", _stem(verb)) + "ed"]
    return [_with_s(verb), with_ing(verb), past[0], past[-1]]
