"""Each platform's rules: what a link, mention or hashtag is, and how long a post may be.

A style needs no row in `PLATFORMS`. Without one it has no length limit, and its mentions and
hashtags are found by their look. `＠` and `＃` count as `@` and `#`.

Patterns are for `regex.V1`. A repeat that can fail is bounded, so that no text takes more than
linear time.
"""

import unicodedata
from collections.abc import Callable, Iterable
from dataclasses import dataclass

import regex

Span = tuple[int, int]

# Links, which all platforms read alike.
UNSPACED = regex.compile(  # a letter of a script whose prose may follow a link without a space
    r"[[\p{scx=Han}\p{scx=Hiragana}\p{scx=Katakana}\p{Hangul}\p{Thai}]&&\p{L}--\p{Latin}]", regex.V1
)
_LABELS = r"(?:[A-Za-z0-9-]{1,63}\.){1,6}"
_GENERIC = (
    r"(?:com|org|net|gov|edu|mil|int|info|biz|social|app|dev|xyz|blog|wiki|tech|online|museum"
    r"|cn|io|COM|ORG|GOV)"
)
# "bbc.co.uk" and "lemonde.fr" are sites, but "done.we" lacks a space. So "moss.it" is missed.
_COUNTRY = (
    r"(?:(?<=\.(?:com?|org|net|gov|edu|ac)\.)"
    r"|(?<=[A-Za-z0-9]{2}\.)(?!a[hmnst]|b[ey]|[dgnst]o|h[aei]|i[dfmnst]|m[ey]|o[fhknr]|u[ps]|we))"
    r"[a-z]{2}"
)
SITE = rf"{_LABELS}(?:{_GENERIC}|{_COUNTRY})(?![\p{{Latin}}0-9])"
BARE_SITE = regex.compile(rf"(?<![A-Za-z0-9@＠#＃._-])(?=[A-Za-z0-9])(?>{SITE})(?!@)", regex.V1)
MAILBOX = rf"[A-Za-z0-9._+-]{{1,64}}+@{_LABELS}[A-Za-z]{{2,}}"
_IN_LINK = r'[[!-~\p{L}\p{M}]--["<>()\[\]]]'


def _link(character: str) -> regex.Pattern[str]:
    return regex.compile(
        r"(?:(?i:https?://)(?=[\p{L}0-9])|(?<![A-Za-z0-9@])(?i:www)\.(?=[A-Za-z0-9])"
        rf"|(?<![A-Za-z0-9@＠-]){_LABELS}(?:{_GENERIC}|[a-z]{{2}})/)"
        rf"(?:{character}|\({_IN_LINK}{{0,200}}\)|\[\w{{0,40}}\](?==)"
        rf"|[–‐‑’·・\u200c](?=\w){character})*(?<![.,;:!?'*])",
        regex.V1,
    )


_LINK_TO_SPACE = _link(_IN_LINK)
_LINK_IN_CHINESE = _link(  # Chinese is part of it only as a page's name or a query's value
    rf"(?:[{_IN_LINK}--{UNSPACED.pattern}]"
    rf"|(?<=[=_]|//|[^/]/[^/\s]{{1,200}}/){UNSPACED.pattern}++)"
)
_LETTER = regex.compile(r"\p{L}")

# Names after an @, and hashtags.
_ASCII_NAME = r"[A-Za-z0-9_]++(?!\p{Latin})"
_DOTTED_NAME = rf"{_ASCII_NAME}(?:\.{_ASCII_NAME})*"
_DOMAIN_NAME = rf"(?:{_LABELS}[A-Za-z][A-Za-z0-9-]{{0,62}}(?<!-)|{_ASCII_NAME})"
_PERSON_NAME = r"(?:[\p{Latin}0-9_][\p{Latin}\p{M}0-9_]*|\w+)"
_WEIBO_NAME = r"[\w-]{1,30}"
# "@Lucy的小屋" is one name on Weibo, and a name before prose on Twitter. Weibo's editor ends a
# name with a space or colon, and allows 30 half-width characters.
_CLOSED_WEIBO_NAME = r"[A-Za-z0-9_-]{1,18}+(?:\p{Han}[A-Za-z0-9_-]{0,12}+){1,6}+(?=[\s:：])"
_CHINESE_NAME = rf"(?:[\p{{Latin}}0-9_-]{{1,30}}|{_WEIBO_NAME})"

# People quote Mastodon's, Bluesky's and Instagram's handles everywhere. A capital after the stop
# is more often a new sentence.
_SERVER = rf"@{_LABELS}[A-Za-z]{{2,}}"
_HANDLE_END = (
    rf"(?:(?:-{{1,2}}[A-Za-z0-9]{{1,63}}){{0,8}}"
    rf"(?:\.(?:{_LABELS})?{_GENERIC}(?![\w-])|\.[a-z0-9_][A-Za-z0-9_]*+(?:-{{1,2}}[a-z0-9]++)*+)++)?"
    rf"(?:{_SERVER})?"
)
# Inside a word, as in "f@ck", an @ starts no mention.
_AT = (
    r"[@＠](?:(?<![\p{Latin}0-9][*#$%]{0,2}.)|(?=\p{Han})|(?<=\b(?i:[RM]T).)"
    r"|(?<=(?<![\p{Latin}0-9])(?:[@＠][\w-]{1,30}){1,8}.))"  # names may follow one another
    r"(?!\d{1,2}(?::\d\d|(?i:[ap]m)?\b))"  # nor does "@3pm"
)
_REDDIT_USER = r"(?<![\w/])/?u/[A-Za-z0-9_-]{3,20}"
_SUBREDDIT = r"(?<![\w/])/?r/[A-Za-z0-9_]{2,21}"

_LATIN_HASHTAG = r"[#＃][\w--\p{Han}]+"
_HASHTAG = rf"(?<![A-Za-z])[#＃]\w+|{_LATIN_HASHTAG}"  # "C#很难" has none
_TOPIC = r"[#＃][^#＃\n]{1,60}(?:(?<!\s)[#＃]|[#＃](?!\w))"
_WEIBO_HASHTAG = rf"{_TOPIC}|{_LATIN_HASHTAG}"

# A post's length.
_SHORT_LINK = "x" * 23  # what any link counts as on Twitter and Mastodon
_WEIBO_SHORT_LINK = "x" * 20
_GRAPHEME = regex.compile(r"\X")
_EMOJI = regex.compile(
    r"(?=\p{Emoji_Presentation}|\p{Emoji}[\ufe0f\u20e3\p{Emoji_Modifier}]"
    r"|\p{Extended_Pictographic}\u200d)\X"
)
_HEAVY = regex.compile(r"[^\x00-\u10ff\u2000-\u200d\u2010-\u201f\u2032-\u2037]")
_FULL_WIDTH = regex.compile(r"[^\x00-\xff]")
_REMOTE_MENTION = regex.compile(rf"(?<![\w/])(@[\w.-]{{1,64}}+){_SERVER}")

_SEPARATORS = regex.compile(r"[\s_.\-\ufeff]+")


@dataclass(frozen=True)
class Platform:
    """A row of `PLATFORMS`. A Mastodon server or a paid account may allow longer posts."""

    name: str
    limit: int | None  # of an ordinary post from a free account, as `length` counts
    length: Callable[[str], int] = len
    mention: str = _PERSON_NAME  # the name after the @
    hashtag: str = _HASHTAG
    aliases: tuple[str, ...] = ()


def find_platform(style: str) -> Platform | None:
    """The platform that a style names, in any letter case or by another of its names."""
    return _BY_ALIAS.get(_SEPARATORS.sub("", unicodedata.normalize("NFKC", style)).casefold())


def find_links(text: str) -> list[Span]:
    """Where a text's links stand. A site's bare name is not among them.

    A link runs to the next space. In Chinese, Japanese, Korean or Thai, prose may follow it with no
    space, so those scripts belong to it only as a page's name (`/wiki/青苔`) or after `=` or `_`.
    """
    if "/" not in text and "www." not in text.lower():  # most posts, and the patterns are slow
        return []
    links = [link.span() for link in _LINK_TO_SPACE.finditer(text)]
    if links and not text.isascii() and UNSPACED.search(text):
        prose = replace_spans(text, links, " ")
        if UNSPACED.search(prose) or not _LETTER.search(prose):
            return [link.span() for link in _LINK_IN_CHINESE.finditer(text)]
    return links


def replace_spans(text: str, spans: Iterable[Span], filler: str) -> str:
    """The text with `filler` in place of each span."""
    edges = [0, *(edge for span in spans for edge in span), len(text)]
    return filler.join(text[start:end] for start, end in zip(edges[::2], edges[1::2], strict=True))


def mention_pattern(styles: Iterable[str] = (), *, chinese: bool = False) -> str:
    """A mention in a post of one of `styles`: by their rule if they share one, else by its look."""
    name = _shared(styles, lambda platform: platform.mention)
    name = name or f"(?:{_CLOSED_WEIBO_NAME}|{_CHINESE_NAME if chinese else _PERSON_NAME})"
    return f"{_AT}{name}{_HANDLE_END}|{_REDDIT_USER}"


def hashtag_pattern(styles: Iterable[str] = (), *, chinese: bool = False) -> str:
    """A hashtag or subreddit, likewise. Only Chinese has `#topics with spaces#`."""
    hashtag = _shared(styles, lambda platform: platform.hashtag) or f"{_TOPIC}|{_HASHTAG}"
    return f"{hashtag if chinese else _HASHTAG}|{_SUBREDDIT}"


def _shared(styles: Iterable[str], rule: Callable[[Platform], str]) -> str | None:
    rules = {rule(platform) if platform else None for platform in map(find_platform, styles)}
    return rules.pop() if len(rules) == 1 else None


def _graphemes(text: str) -> int:
    return len(_GRAPHEME.findall(text))


def _twitter_length(text: str) -> int:
    """As twitter-text's configuration 3: an emoji or Chinese character weighs 2, a link 23."""
    text = unicodedata.normalize("NFC", text)
    text = BARE_SITE.sub(_SHORT_LINK, replace_spans(text, find_links(text), _SHORT_LINK))
    text = _EMOJI.sub("xx", text)
    return len(text) + len(_HEAVY.findall(text))


def _mastodon_length(text: str) -> int:
    """Only a link with a scheme is shortened, and a mention's server is free."""
    links = [span for span in find_links(text) if "://" in text[span[0] : span[0] + 8]]
    return _graphemes(_REMOTE_MENTION.sub(r"\1", replace_spans(text, links, _SHORT_LINK)))


def _weibo_length(text: str) -> int:
    """Two half-width characters count as one, and a link as 10."""
    text = replace_spans(text, find_links(text), _WEIBO_SHORT_LINK)
    return (len(text) + len(_FULL_WIDTH.findall(text)) + 1) // 2


def _threads_length(text: str) -> int:
    """An emoji counts as its bytes in UTF-8."""
    return len(_EMOJI.sub(lambda emoji: "x" * len(emoji[0].encode()), text))


PLATFORMS = {
    platform.name: platform
    for platform in (
        Platform(
            "twitter",
            280,
            _twitter_length,
            _ASCII_NAME,
            aliases=("x", "推特", "twitter/x", "x/twitter", "x(twitter)"),
        ),
        Platform("facebook", 63_206, aliases=("fb", "脸书", "臉書")),
        Platform(
            "weibo",
            2000,
            _weibo_length,
            _WEIBO_NAME,
            _WEIBO_HASHTAG,
            aliases=("微博", "新浪微博", "sinaweibo"),
        ),
        # A short comment takes 350 characters and a broadcast more; a post may be either.
        Platform("douban", None, len, _WEIBO_NAME, _WEIBO_HASHTAG, aliases=("豆瓣",)),
        Platform("mastodon", 500, _mastodon_length, _ASCII_NAME, aliases=("长毛象", "長毛象")),
        Platform("bluesky", 300, _graphemes, _DOMAIN_NAME, aliases=("bsky",)),
        Platform("threads", 500, _threads_length, _DOTTED_NAME),
        Platform("instagram", 2200, len, _DOTTED_NAME, aliases=("ig", "insta")),
        Platform("linkedin", 3000, aliases=("领英", "領英")),
        Platform("reddit", 40_000, len, _ASCII_NAME),
    )
}
_BY_ALIAS = {alias: row for row in PLATFORMS.values() for alias in (row.name, *row.aliases)}
