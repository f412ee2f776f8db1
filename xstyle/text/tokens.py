"""Cut a post into tokens, and record where each stood, so that a rewrite can be put together.

A `Token` is what a model reads: lower-cased, with mentions masked and links left out. A `Piece` is
a token or link as the post spells it, with the whitespace around it. A hashtag, emoji or emoticon
is one token. Traditional Chinese is cut where its simplified form would be.
"""

import sys
import warnings
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cache, lru_cache
from itertools import chain
from typing import Any, Literal, NamedTuple

import regex

from xstyle.text.platforms import (
    MAILBOX,
    SITE,
    UNSPACED,
    find_links,
    hashtag_pattern,
    mention_pattern,
)

Segmentation = Literal["words", "jieba", "spaces"]

MENTION = "@USER"
LINK = "<LINK>"  # only `Tokeniser.scan` gives it: a link is no token
NUMBER_MASK = "_num_"  # the Yelp benchmark's own
_CACHE_SIZE = 2**18  # distinct words; text repeats them, so most look-ups are hits

# A repeat that can fail is bounded, so that no text takes more than linear time.
# Unlike a link, the address of a mailbox or a site is part of its sentence.
_ADDRESS = rf"(?<![A-Za-z0-9])(?=[A-Za-z0-9])(?:{MAILBOX}|{SITE})"
_LETTER = r"[[\p{L}\p{M}\d_]--\p{Han}]"
_AT_IN_WORD = r"@(?<=\p{Latin}@)(?<!\b(?i:[RM]T)@)(?=\p{Latin})"  # "f@ck", but not "RT@name"
_WORD = (
    rf"(?:[$£€¥￥](?=\d))?{_LETTER}+"
    rf"(?:(?:['’-]|(?<=\d)[.,:/](?=\d)|{_AT_IN_WORD}){_LETTER}+)*(?:(?<=\d)%)?"
)
_PLAIN_WORD = r"[A-Za-z]++(?=[ ,])"  # most tokens are, and trying it first is only for speed
_HAN_RUN = r"\p{Han}{1,200}"  # jieba is quadratic in a run that it has no words for
_ABBREVIATION = (
    r"(?i:(?:[a-z]\.){2,}|w/(?:o\b|out\b|in\b)?|b/c\b|[a-z]{1,2}&[a-z]{1,2}\b"
    r"|(?:mrs?|ms|dr|prof|sens?|reps?|gov|gen|lt|sgt|col|capt|st|mt|ft|jr|sr|vs"
    r"|jan|feb|aug|sept|oct|nov|dec)\.(?!\.))"
)
_POSSESSIVE = r"(?<=\w)['’]s\b"  # after a mention or hashtag
_EMOTICON = r"\[[\p{L}\d]{1,8}\]|(?:[:;=]-?[)(]|(?<!\w)(?:[:;]-?[DPdp]|<3)|\^_*\^)(?![A-Za-z0-9])"
_MARKS = r"\.{2,}|-{2,}|—+|[!?！？]+|…+|。+|[~～]+"
_SYMBOL = r"\p{Regional_Indicator}{1,2}|(?![\s\p{Cc}\p{Cf}])\X"

_SPACED = regex.compile(r"\S+")
_IS_WORD = regex.compile(r"[\p{L}\d]")
_IS_NUMBER = regex.compile(rf"[\d\p{{No}}]|^{NUMBER_MASK}$")
_IS_ADDRESS = regex.compile(_ADDRESS, regex.V1)
_CLITIC = r"(?:n't|'(?:s|m|d|re|ve|ll))"
_TREEBANK_PARTS = regex.compile(rf"(\$?)(.+?)({_CLITIC}|%|)")
_TOKENISED_SIGN = regex.compile(rf"\s[.!?]+\s*$|\s[.,]\s|(?<!\S)(?:{_CLITIC}|``|''|_num_)(?!\S)")
_TYPED_SIGN = regex.compile(rf"[\p{{Lu}}’\"]|\w[.,!?](?!\S)|\w{_CLITIC}\b|://")
_PLAIN_MARKS = str.maketrans("‘’“”＃", "''\"\"#")
HAN = regex.compile(r"\p{Han}")
CLITIC = regex.compile(_CLITIC)
SENTENCE_END = regex.compile(r"[.!?。！？…]+")


class Token(NamedTuple):
    """A normalised token, and the span of the text that it came from."""

    form: str
    start: int
    end: int


@dataclass(frozen=True)
class Tokeniser:
    """Lower-case a post, drop its links, mask its mentions and cut it into words.

    `spaces` is for benchmarks that come tokenised, whose lines it leaves as they stand.
    `styles` are those that a text may be in, whose platforms settle where a mention ends.
    """

    segmentation: Segmentation = "words"
    styles: tuple[str, ...] = ()

    def __call__(self, text: str) -> tuple[str, ...]:
        if self.segmentation == "spaces":
            return tuple(map(sys.intern, text.split()))
        return tuple(sys.intern(token.form) for token in self.spans(text))

    def spans(self, text: str) -> Iterator[Token]:
        """Yield each token with its place in `text`.

        Under `spaces`, typed text is cut as the benchmarks were: `wasn't!` is `was n't !`.
        """
        return (token for token in self.scan(text) if token.form != LINK)

    def scan(self, text: str, *, segment: bool = True) -> Iterator[Token]:
        """Yield the tokens and the links. Without `segment`, Chinese stays in whole runs."""
        if self.segmentation != "spaces":
            chinese = self.segmentation == "jieba"
            return _scan(text, _pattern(self.styles, chinese=chinese), segment and chinese)
        if self.is_tokenised(text):
            return (Token(match[0], *match.span()) for match in _SPACED.finditer(text))
        return _as_treebank(text)

    def is_tokenised(self, text: str) -> bool:
        """Whether `text` is a line as the benchmark has them, and not as a person types."""
        if self.segmentation != "spaces":
            return False
        return bool(_TOKENISED_SIGN.search(text)) or not _TYPED_SIGN.search(text)


@dataclass(slots=True)
class Piece:
    """A token or link. The fields after `text` describe its place in the source, if it has one."""

    form: str
    text: str
    place: int | None = None  # its index among the source's pieces
    before: str = ""  # the whitespace on each side
    after: str = ""
    began_sentence: bool = False
    side: Literal["opens", "closes"] | None = None  # of a quote or bracket
    had_partner: bool = True  # False for a quote or bracket that was unmatched in the source

    def copy(self) -> "Piece":
        """Quicker than `copy.copy`, and called for every token of every rewrite."""
        spelling = (self.form, self.text, self.place, self.before, self.after)
        return Piece(*spelling, self.began_sentence, self.side, self.had_partner)

    def follows(self, other: "Piece") -> bool:
        """Whether this stood directly after `other` in the source."""
        return other.place is not None and self.place == other.place + 1


def read_pieces(text: str, tokeniser: Tokeniser, *, segment: bool = True) -> list[Piece]:
    """Cut a text into pieces that, with the spaces around them, spell it exactly."""
    tokens = list(tokeniser.scan(text, segment=segment))
    ends = [0, *(token.end for token in tokens)]
    starts = [*(token.start for token in tokens), len(text)]
    spaces = [text[end:start] for end, start in zip(ends, starts, strict=True)]
    pieces = [
        Piece(form, text[start:end], place, spaces[place], spaces[place + 1])
        for place, (form, start, end) in enumerate(tokens)
    ]
    for piece, begins in zip(pieces, sentence_starts(pieces, spaces[:-1]), strict=True):
        piece.began_sentence = begins
    return pieces


def sentence_starts(pieces: Sequence[Piece], spaces: Sequence[str]) -> list[bool]:
    """Mark the first word of each sentence or line, given the space before each piece."""
    starts, is_due = [], True
    for piece, space in zip(pieces, spaces, strict=True):
        form = piece.form
        is_due = is_due or "\n" in space
        if form.isalpha() or (form != LINK and form[0] != "[" and is_word(form)):
            starts.append(is_due)
            is_due = False
        else:
            starts.append(False)
            # A sentence often goes on after an ellipsis.
            is_due = is_due or bool(SENTENCE_END.fullmatch(form) and form[:2] not in ("..", "…"))
    return starts


def cached_tokeniser(tokeniser: Tokeniser, *styles: str) -> Callable[[str], tuple[str, ...]]:
    """A faster `tokeniser` for many posts: no English token spans a space, so words are cached."""
    tokeniser = replace(tokeniser, styles=styles or tokeniser.styles)
    if tokeniser.segmentation != "words":
        return tokeniser
    cut = lru_cache(_CACHE_SIZE)(tokeniser)

    def cut_words(text: str) -> tuple[str, ...]:
        if not text.isascii() and UNSPACED.search(text):  # where a link ends depends on the rest
            return tokeniser(text)
        return tuple(chain.from_iterable(map(cut, text.split(" "))))

    return cut_words


def choose_segmentation(texts: Iterable[str]) -> Segmentation:
    """Use jieba where a quarter of the posts hold Chinese characters."""
    has_han = [bool(HAN.search(text)) for text in texts]
    return "jieba" if has_han and 4 * sum(has_han) >= len(has_han) else "words"


def has_link(text: str) -> bool:
    return bool(find_links(text))


@lru_cache(_CACHE_SIZE)
def is_word(token: str) -> bool:
    """Whether a token holds a letter or digit, unlike punctuation and emoji."""
    return bool(_IS_WORD.search(token))


def count_words(tokens: Iterable[str]) -> int:
    return sum(map(is_word, tokens))


def is_number(form: str) -> bool:
    """Whether a token holds a figure, as `$1.5`, `7:30pm`, `f-16` and `#top10` do."""
    return bool(_IS_NUMBER.search(form))


def is_address(form: str) -> bool:
    """Whether a token is an e-mail address or the name of a site."""
    return "." in form and bool(_IS_ADDRESS.fullmatch(form))


@cache
def segmenter() -> Any:
    """jieba with its own dictionary."""
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")  # jieba imports pkg_resources, and has invalid escapes
        import jieba

        cutter = jieba.Tokenizer()
        # Left alone, jieba would load whatever lies at jieba.cache in the shared temporary folder.
        cutter.FREQ, cutter.total = cutter.gen_pfdict(cutter.get_dict_file())
    cutter.initialized = True
    return cutter


def simplified(text: str) -> str:
    """Chinese in the script of jieba's dictionary, character for character."""
    simple = _converter("t2s")(text)
    if simple != text and "著" in text:  # Taiwan's 著 is mostly 着, but simplified text has both
        simple = _converter("tw2s")(text)
    return simple if len(simple) == len(text) else text


@cache
def _converter(conversion: str) -> Callable[[str], str]:
    from opencc import OpenCC

    convert: Callable[[str], str] = OpenCC(conversion).convert
    return convert


@cache
def _pattern(styles: tuple[str, ...] = (), *, chinese: bool = False) -> regex.Pattern[str]:
    mention = mention_pattern(styles, chinese=chinese)
    return regex.compile(
        rf"(?=\S)(?:{_PLAIN_WORD}|(?P<han>{_HAN_RUN})|(?P<mention>{mention})"
        rf"|{hashtag_pattern(styles, chinese=chinese)}|{_ADDRESS}|{_ABBREVIATION}|{_WORD}"
        rf"|{_POSSESSIVE}|{_EMOTICON}|{_MARKS}|{_SYMBOL})",
        regex.V1,
    )


def _scan(text: str, pattern: regex.Pattern[str], segment: bool) -> Iterator[Token]:
    start = 0
    for first, last in find_links(text):
        yield from _between_links(text[start:first], start, pattern, segment)
        yield Token(LINK, first, last)
        start = last
    yield from _between_links(text[start:], start, pattern, segment)


def _between_links(
    text: str, offset: int, pattern: regex.Pattern[str], segment: bool
) -> Iterator[Token]:
    for match in pattern.finditer(text):
        start, kind = offset + match.start(), match.lastgroup
        if kind == "han" and segment:
            for word in segmenter().cut(simplified(match[0])):
                end = start + len(word)
                yield Token(text[start - offset : end - offset], start, end)
                start = end
        elif kind == "mention":
            yield Token(MENTION, start, offset + match.end())
        else:
            form = match[0].lower()
            if not form.isalnum():
                # A #topic with spaces# must stay one token when tokens are joined by spaces.
                form = "_".join(form.translate(_PLAIN_MARKS).split())
            yield Token(form, start, offset + match.end())


def _as_treebank(text: str) -> Iterator[Token]:
    in_quote = False
    for form, start, end in _scan(text, _pattern(), segment=False):
        parts = _TREEBANK_PARTS.fullmatch(form)
        if form == '"':
            in_quote = not in_quote
            yield Token("``" if in_quote else "''", start, end)
        elif parts is None or form == "n't":
            yield Token(form, start, end)
        else:
            currency, stem, ending = parts.groups()
            first, last = start + len(currency), end - len(ending)
            cut = [(currency, start, first), (stem, first, last), (ending, last, end)]
            yield from (Token(*part) for part in cut if part[0])
