"""Normalise a post into sentences of plain words, before its meaning is compared with another's.

Case, slang, emoji and hash signs are style, so they are removed or spelt out. Where the styles
reverse sentiment, `neutral` removes that too. The word lists are model-written.
"""

import unicodedata
from collections import Counter, defaultdict
from collections.abc import Container, Iterator, Sequence
from functools import lru_cache
from itertools import groupby
from math import log
from typing import Literal, NamedTuple

import regex

from xstyle.corpus.examples import Example
from xstyle.text.tokens import (
    HAN,
    LINK,
    MENTION,
    NUMBER_MASK,
    SENTENCE_END,
    Tokeniser,
    is_address,
    is_word,
)

Kind = Literal["word", "name", "number", "mention", "link", "tag", "mark"]


class Word(NamedTuple):
    """A `tag` is a hashtag outside any sentence. A `mark` is punctuation."""

    form: str
    kind: Kind = "word"


Sentence = tuple[Word, ...]
Passage = Sequence[Sentence]


def word_set(words: str) -> frozenset[str]:
    return frozenset(words.split())


def _table(entries: str) -> dict[str, list[str]]:
    pairs = (entry.split("=") for entry in entries.split())
    return {short: full.split("_") for shorts, full in pairs for short in shorts.split(",")}


NEGATORS = word_set(
    "not no never none nobody nothing nowhere neither nor without hardly barely "
    "不 没 没有 无 未 别 非 勿 莫 毫无 从未 从不"
)
FUNCTION_WORDS = word_set(
    """a an the this that these those my your his her its our their i me you he him she it we us
    they them who whom whose which what am is are was were be been being do does did have has had
    will would to of in on at by for with from as about into and but or so then than there here
    also just very really quite truly too such 's
    的 地 得 了 着 过 是 在 和 与 跟 也 就 都 还 又 很 太 挺 好 真 真的 真是 非常 特别 超 超级 这 那
    这个 那个 这部 一个 我 你 他 她 它 我们 你们 他们 把 被 给 对 而 但 但是 可是 不过 有"""
)
_INTERJECTIONS = word_set(
    """lol lmao lmfao rofl omg tbh ngl fr imo imho smh btw fyi icymi wow yay woohoo hey hi hello
    oh ah ugh hmm um uh whoa yikes oops alas honestly frankly literally please pls plz y'all folks
    lowkey highkey deadass bruh bro dude yo yep yup yeah welp istg omfg wtf
    啊 呀 吧 呢 啦 哦 噢 喔 嘛 哇 耶 哟 呗 嗯 唉 哎 哎呀 天哪"""
)
_JOINERS = word_set("but because so although though while 但 但是 可是 不过 而是")
_LAUGHTER = regex.compile(r"(?:ha|he){2,}h?|[哈呵嘿嘻]+|2333*")
_SPELT_OUT = _table(
    """&=and w/,w=with w/o,w/out=without w/in=within b/c,bc,cuz,coz=because b4=before u,ya=you
    ur=your r=are ppl=people thx,thanx,ty=thanks thru=through tho=though abt=about re=about
    gov't,govt=government nat'l,natl=national int'l,intl=international info=information
    congrats=congratulations yr=year yrs=years hr=hour hrs=hours min=minute mins=minutes wk=week
    mtg=meeting dept=department 2day=today tonite,2nite=tonight tmrw,tmr,2morrow=tomorrow
    gr8=great pic=photo pics=photos bday=birthday fav,fave=favorite vs,vs.=versus
    bout,'bout=about til,'til=until em,'em=them nothin=nothing somethin=something 跟,与=和
    gonna=going_to wanna=want_to gotta=have_to kinda=kind_of idk=i_do_not_know rn=right_now
    asap=as_soon_as_possible sen,sen.=senator sens.=senators rep.=representative gov.=governor
    pres=president potus=president u.s.,u.s,usa,u.s.a.=us a.m.=am p.m.=pm percent=%
    can't,cant,cannot=can_not won't,wont=will_not shan't=shall_not ain't,aint=is_not dont=do_not
    doesnt=does_not didnt=did_not isnt=is_not arent=are_not wasnt=was_not werent=were_not
    wouldnt=would_not couldnt=could_not shouldnt=should_not havent=have_not hasnt=has_not
    im=i_am ive=i_have let's=let_us jan.=january feb.=february aug.=august sept.=september
    oct.=october nov.=november dec.=december"""
)
_CLITICS = {"n't": "not", "'m": "am", "'re": "are", "'ve": "have", "'ll": "will", "'d": "would"}
_WITH_CLITIC = regex.compile(r"(.*?)(n't|'(?:m|re|ve|ll|d|s))")
_BEFORE_IS = word_set("it he she that there here what who where how")
_UNITS = "zero one two three four five six seven eight nine ten eleven twelve thirteen fourteen"
_TEENS = "fifteen sixteen seventeen eighteen nineteen"
_TENS = "twenty thirty forty fifty sixty seventy eighty ninety"
_NUMBERS = {word: value for value, word in enumerate(f"{_UNITS} {_TEENS}".split())}
_NUMBERS |= {word: 10 * tens for tens, word in enumerate(_TENS.split(), 2)}
_SCALES = {"k": "thousand", "m": "million", "mil": "million", "b": "billion", "bn": "billion"}
_FIGURE = regex.compile(r"([$£€¥]?)(\d+(?:[.,:/]\d+)*)(\D*)")
_HAN_NUMBER = regex.compile(
    r"(第?)([二两三四五六七八九十百千万亿][零一二两三四五六七八九十百千万亿]*)(.?)"
)
_HAN_DIGITS = {**dict(zip("零一二三四五六七八九", range(10), strict=True)), "两": 2}
_HAN_SCALES = {"十": 10, "百": 100, "千": 1000, "万": 10**4, "亿": 10**8}
_NO_COUNT = word_set("十分 千万 万一 百万 十足 万分 万万 百般")
_NEGATED = regex.compile(r"(并|绝|决|毫|从|还|也)?(不|没有|没|未)(\p{Han}{0,2})")
_NOT_NEGATED = word_set("不过 不错 不少 不仅 不但 不断 不管 不久 不禁 不然 不得不 不愧 未来")
# Undo a benchmark's tokenising.
_LOOSE = regex.compile(
    r"(?<=\w) (?=n't\b|'(?:s|m|d|re|ve|ll)\b|%)|(?<=[$]) |(?<=\p{Han}) +(?=\p{Han})|``|''|-[lr]rb-"
)
_HUMPS = regex.compile(r"\p{Lu}+(?!\p{Ll})|\p{Lu}?\p{Ll}+|\d+|\p{Han}+")
_STRETCHED = regex.compile(r"(\p{Latin})\1{2,}")
_DROPPED_G = regex.compile(r"^(go|do|be|say|try|com|hav|mak|lov|talk|look|work|feel|chill|gett)in$")
_EMOTICON = regex.compile(r"\[.*\]|[:;=].+|<3")
_PAUSES = {",": ",", ";": ",", ":": ":", "、": ",", "-": ",", "--": ",", "–": ",", "—": ","}

# A word whose vector is near one of these carries sentiment, in any corpus.
SENTIMENT_SEEDS = word_set(
    """good great excellent wonderful nice best love enjoy recommend happy friendly polite helpful
    delicious clean fast bad terrible awful horrible poor worst hate dislike avoid disappointed sad
    rude useless boring disgusting dirty slow overpriced 好吃 难吃 喜欢 讨厌 满意 失望 差 棒 好"""
)
_MODALS = ("will", "would", "can", "could", "should", "again", "会", "再", "想")
_LOG_ODDS = 1.8  # about six to one
_SMOOTHING = 3e-6  # share of words
_FEWEST_USES = 3


@lru_cache(maxsize=2**14)
def sentences(text: str) -> tuple[Sentence, ...]:
    """Each sentence's words in lower case, with short forms spelt out and numbers as figures."""
    found: list[list[Word]] = [[]]
    for word in _words(text):
        is_end = word.kind == "mark" and word.form in ".?"
        if word.kind != "mark":
            found[-1].append(word)
        elif found[-1]:
            found[-1][:] = [*_trimmed(found[-1]), word]
        if is_end and found[-1]:
            found.append([])
    return tuple(_with_tags(words) for words in found if words)


def text_words(sentence: Sequence[Word]) -> list[Word]:
    """The words without punctuation, links and closing hashtags."""
    return [word for word in sentence if word.kind not in ("mark", "link", "tag")]


def is_content(word: Word) -> bool:
    return word.form not in FUNCTION_WORDS and word.kind not in ("mark", "link", "tag")


def all_words(passage: Passage) -> list[Word]:
    """Everything but the punctuation, and then the words inside the closing hashtags."""
    words = [word for sentence in passage for word in sentence if word.kind != "mark"]
    return words + [part for word in words if word.kind == "tag" for part in _untagged(word)]


def clauses(passage: Passage) -> Iterator[list[Word]]:
    for sentence in passage:
        for is_break, words in groupby(sentence, lambda w: w.kind == "mark" or w.form in _JOINERS):
            if not is_break:
                yield list(words)


def to_text(passage: Passage) -> str:
    """Sentences as a pretrained model expects to see them."""
    lines = []
    for sentence in passage:
        words = _trimmed([word for word in sentence if word.kind not in ("link", "tag")])
        if not words:
            continue
        forms = [{"i": "I", NUMBER_MASK: "5"}.get(form, form.lstrip("@")) for form, _ in words]
        line = " ".join(forms) + ("?" if sentence[-1].form == "?" else ".")
        if HAN.search(line):
            line = regex.sub(r" (?![a-zI\d])|(?<![a-zI\d]) ", "", line[:-1].replace(" ,", "，"))
            lines.append(line + ("？" if sentence[-1].form == "?" else "。"))
        else:
            line = regex.sub(r" (?=[,:%]|'s\b)|(?<=[$£€¥]) ", "", line)
            lines.append(line[0].upper() + line[1:])
    return " ".join(lines)


def one_sided_words(posts: Sequence[Example]) -> list[str]:
    """The words that one style's posts use far more than another's."""
    counts: dict[str, Counter[str]] = defaultdict(Counter)
    for post in posts:
        counts[post.style].update({token.lower() for token in post.tokens})
    sizes = [(count, count.total()) for count in counts.values()]
    found = []
    for word, uses in sum(counts.values(), Counter()).items():
        logs = [log((count[word] + 0.5) / size + _SMOOTHING) for count, size in sizes]
        if uses >= _FEWEST_USES and max(logs) - min(logs) > _LOG_ODDS:
            found.append(word)
    return sorted(found)


def neutral(passage: Passage, sentiment: Container[str]) -> Passage:
    """Every run of sentiment words becomes "good", and negations go. Names and numbers stay."""

    def without(sentence: Sentence) -> Iterator[Word]:
        kept = (word for word in sentence if word.form not in NEGATORS)
        for is_sentiment, run in groupby(kept, lambda word: _is_sentiment(word, sentiment)):
            words = list(run)
            yield from (
                [Word("好" if HAN.match(words[0].form) else "good")] if is_sentiment else words
            )

    return tuple(tuple(without(sentence)) for sentence in passage)


def reversible(source: Passage, output: Passage, sentiment: Container[str]) -> set[str]:
    """The words whose negation is part of the sentiment: "not fresh", "we will not return".

    In "I did not order it, but it was good", the negation states a fact.
    """
    is_implied = not any(_is_sentiment(word, sentiment) for each in source for word in each)
    return {
        word.form
        for clause in clauses([*source, *output])
        if is_implied or any(_is_sentiment(w, sentiment) or w.form in _MODALS for w in clause)
        for word in clause
    }


def _words(raw: str) -> Iterator[Word]:
    text = _LOOSE.sub("", unicodedata.normalize("NFKC", raw))
    is_chinese = bool(HAN.search(text))
    tokens = list(Tokeniser("jieba" if is_chinese else "words").scan(text))
    initials = [text[start] for form, start, _ in tokens if form.isalpha() and len(form) > 3]
    # In a headline or a shout, a capital marks no name.
    capitals_mark_names = (
        4 * sum(map(str.isupper, initials[1:])) < 3 * len(initials[1:]) + is_chinese
    )
    opens, last = True, 0
    for form, start, end in tokens:
        typed = text[start:end]
        if "\n" in text[last:start]:
            opens = True
            yield Word(".", "mark")
        last = end
        if form == LINK or is_address(form):
            yield Word(typed, "link")
        elif form == MENTION:
            yield Word(typed.lower(), "mention")
        elif SENTENCE_END.fullmatch(form):
            yield Word("?" if "?" in form else ".", "mark")
        elif form in _PAUSES:
            yield Word(_PAUSES[form], "mark")
        elif form[0] == "#" and is_word(form):
            yield Word(" ".join(_HUMPS.findall(typed)).lower() or form[1:], "tag")
        elif form in "&%$" or (is_word(form) and not _EMOTICON.fullmatch(form)):
            is_name = (
                capitals_mark_names and not opens and typed[0].isupper() and not _is_shout(typed)
            )
            yield from _spelt_out(form, "name" if is_name else "word")
        opens = (not is_word(form) and form not in ",&;") or form in _INTERJECTIONS


def _is_shout(typed: str) -> bool:
    """Capitals for stress look like an acronym, but are seldom so short."""
    return typed.isupper() and len(typed) > 4


def _spelt_out(form: str, kind: Kind) -> Iterator[Word]:
    if form in _INTERJECTIONS or _LAUGHTER.fullmatch(form):
        return
    form = _STRETCHED.sub(r"\1", form)
    form = _DROPPED_G.sub(r"\1ing", form)
    if form in _SPELT_OUT:
        yield from map(Word, _SPELT_OUT[form])
    elif parts := _WITH_CLITIC.fullmatch(form):
        stem, clitic = parts.groups()
        yield from _spelt_out(stem, kind) if stem else ()
        yield Word(_CLITICS.get(clitic, "is" if stem in _BEFORE_IS else "'s"))
    elif figure := _FIGURE.fullmatch(form):
        currency, digits, rest = figure.groups()
        yield from map(Word, currency)
        yield Word(regex.sub(r",(?=\d{3})|[:.]00$", "", digits), "number")
        rest = _SCALES.get(rest, rest).strip("-") if currency or rest == "k" else rest.strip("-")
        if rest and rest not in ("st", "nd", "rd", "th"):
            yield from _spelt_out(rest, "word")
    elif all(part in _NUMBERS for part in form.split("-")):
        value = sum(_NUMBERS[part] for part in form.split("-"))
        # "One" is as often a pronoun.
        yield Word("one") if form == "one" else Word(str(value), "number")
    elif "-" in form:
        for part in filter(None, form.split("-")):
            yield from _spelt_out(part, kind)
    elif NUMBER_MASK in form or regex.search(r"\d", form):
        yield Word(NUMBER_MASK if NUMBER_MASK in form else form, "number")
    elif HAN.match(form):
        yield from _chinese(form)
    else:
        yield Word(form, "word" if form in FUNCTION_WORDS or form in NEGATORS else kind)


def _chinese(form: str) -> Iterator[Word]:
    """jieba leaves a negation or a number joined to its neighbour: 不是, 三天."""
    if (negated := _NEGATED.fullmatch(form)) and form not in _NOT_NEGATED:
        yield from map(Word, filter(None, negated.groups()))
    elif (counted := _HAN_NUMBER.fullmatch(form)) and form not in _NO_COUNT:
        order, numeral, unit = counted.groups()
        yield from map(Word, order)
        yield Word(str(_han_value(numeral)), "number")
        yield from map(Word, unit)
    else:
        yield Word(form)


def _han_value(numeral: str) -> int:
    if not any(sign in _HAN_SCALES for sign in numeral):
        return int("".join(str(_HAN_DIGITS[sign]) for sign in numeral))
    largest = max(numeral, key=lambda sign: _HAN_SCALES.get(sign, 0))
    times, _, rest = numeral.partition(largest)
    return (_han_value(times) if times else 1) * _HAN_SCALES[largest] + _han_value(rest or "零")


def _with_tags(words: Sequence[Word]) -> Sentence:
    """A hashtag in mid-sentence is read as words. So is one that ends a phrase: `for #peace`."""
    said = [place for place, word in enumerate(words) if word.kind not in ("tag", "link", "mark")]
    if not said:
        return tuple(words)
    is_closed = words[-1].kind == "mark"
    last = said[-1] + (is_closed or words[said[-1]].form in FUNCTION_WORDS)
    return tuple(
        part
        for place, word in enumerate(words)
        for part in (_untagged(word) if word.kind == "tag" and place <= last else [word])
    )


def _untagged(tag: Word) -> list[Word]:
    return [word for word in _words(tag.form) if word.kind != "mark"]


def _trimmed(words: list[Word]) -> list[Word]:
    while words and words[-1].kind == "mark":
        words = words[:-1]
    while words and words[0].kind == "mark":
        words = words[1:]
    return words


def _is_sentiment(word: Word, sentiment: Container[str]) -> bool:
    is_plain = word.kind == "word" and is_content(word) and word.form not in NEGATORS
    return is_plain and word.form in sentiment
