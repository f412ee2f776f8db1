"""Check a rewrite for placeholders, and for links, mentions and numbers that it has damaged."""

import re
from collections.abc import Collection, Iterable

import regex

from xstyle.errors import unknown_name
from xstyle.text.platforms import (
    BARE_SITE,
    PLATFORMS,
    UNSPACED,
    Platform,
    Span,
    find_links,
    find_platform,
    mention_pattern,
    replace_spans,
)

_PLACEHOLDER = re.compile(r"<unk[^\s>]*>?|@USER\b|<LINK>|<pad>|</?s>|_num_")
_WORD = re.compile(r"\w")
_NUMBER = re.compile(r"\d+(?:[.,:]\d+)*")


def blemishes(source: str, output: str, platform: Platform | str | None = None) -> list[str]:
    """List what makes a rewrite unfit to publish: placeholders, damaged links, new numbers.

    With a `platform`, a text over its length limit is reported too.
    """
    if isinstance(platform, str):
        platform = _platform_named(platform)
    links_in, prose_in = _links_and_prose(source)
    links_out, prose_out = _links_and_prose(output, links_in)
    new_sites = {site.lower() for site in BARE_SITE.findall(prose_out)}
    new_sites -= set(BARE_SITE.findall(source.lower()))
    found: dict[str, Iterable[str]] = {
        "placeholder": set(_PLACEHOLDER.findall(output)) - set(_PLACEHOLDER.findall(source)),
        "lost link": links_in - links_out,
        "mangled link": (links_out - links_in) | new_sites,
        "mangled mention": _mangled_mentions(prose_in, prose_out, platform) - {"@USER"},
        "new number": set(_NUMBER.findall(prose_out)) - set(_NUMBER.findall(prose_in)),
    }
    if platform and platform.limit and (length := platform.length(output)) > platform.limit:
        found["too long"] = [f"{length} characters as {platform.name} counts, of {platform.limit}"]
    return [f"{kind}: {text}" for kind, texts in found.items() for text in sorted(texts)]


def _platform_named(style: str) -> Platform:
    platform = find_platform(style)
    if platform is None:
        raise unknown_name("platform", style, list(PLATFORMS))
    return platform


def _links_and_prose(text: str, known: Collection[str] = ()) -> tuple[set[str], str]:
    """A text's links, and the rest of it.

    Where a link with Chinese in it ends depends on the prose, so a `known` link is matched whole.
    """
    chinese = sorted(filter(UNSPACED.search, known), key=len)
    spans: list[Span] = []
    for start, end in find_links(text):
        for link in chinese:
            if text.startswith(link, start) and not _WORD.match(text, start + len(link)):
                end = max(end, start + len(link))
        if not spans or spans[-1][1] <= start:
            spans.append((start, end))
    return {text[start:end] for start, end in spans}, replace_spans(text, spans, " ")


def _mentions(text: str, *styles: str) -> list[regex.Match[str]]:
    return list(regex.finditer(mention_pattern(styles), text, regex.V1))


def _mangled_mentions(source: str, output: str, platform: Platform | None) -> set[str]:
    """The output's mentions that name somebody whom the source does not."""
    likeliest = _mentions(source)
    if platform:
        names = {match[0] for match in likeliest + _mentions(source, platform.name)}
        return {match[0] for match in _mentions(output, platform.name)} - names
    # Weibo's rule reads the most as a name, so it sees Chinese that ran into one.
    names = {match[0] for match in likeliest + _mentions(source, "weibo")}
    run_on = {match[0] for match in likeliest if UNSPACED.match(source, match.end())}
    longest = {match.start(): match[0] for match in _mentions(output, "weibo")}
    mangled = set()
    for match in _mentions(output):
        name = longest.get(match.start(), "")
        name = name if UNSPACED.search(name) else match[0]
        if name not in names and UNSPACED.split(name)[0] not in run_on:
            mangled.add(name)
    return mangled
