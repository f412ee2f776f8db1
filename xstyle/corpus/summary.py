"""The report of `xstyle data`: what a corpus holds, and what became of each record.

It warns where there is too little to learn from, and where a surface cue, such as a link or the
length, tells a post's platform whatever its wording.
"""

import json
import re
import statistics
from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import asdict, dataclass
from typing import Any, NamedTuple

import numpy as np
import regex

from xstyle.corpus.dataset import Case, Dataset
from xstyle.corpus.examples import SPLITS, Corpus, Post
from xstyle.corpus.preparation import choose_tokeniser, prepare
from xstyle.corpus.readers.cells import format_time
from xstyle.corpus.readers.collector import ReadResult
from xstyle.corpus.sources import Sources, read_corpus
from xstyle.errors import InputError
from xstyle.settings import DataSettings
from xstyle.terminal import aligned
from xstyle.text.platforms import find_platform
from xstyle.text.tokens import cached_tokeniser, count_words

_FORMAT = 1
_SAMPLE = 5000  # posts of each style, for lengths and cues
_ENOUGH_TRAINING = 1000  # posts of each style
_ENOUGH_TEST = 200  # a share then has a 95% interval of about 7 points either way
_ENOUGH_AUTHORS = 10  # UMA and MRR rank an author among ten
_STRONG_CUE = 0.5  # of the way from chance to certainty
# What accents, quotation marks and emoji turn into when UTF-8 is taken for Windows-1252.
_GARBLED = regex.compile(r"â[€\x80]|ð[Ÿ\x9f]|Ã[\xa1-\xbf]")
_OTHERS_WORDS = regex.compile(r"^RT @|//@")
_MARKS = {
    "a link": r"https?://|www\.",
    "a mention": r"(?<![A-Za-z0-9])@\w",
    "a hashtag": r"#\w",
    "a [code] emoticon": r"\[[\p{L}\d]{1,8}\]",
    "an emoji": r"\p{Emoji_Presentation}|\ufe0f",
    "a line break": r"\n",
    "two spaces in a row": r"  ",
    "a digit": r"\d",
    "an ampersand": r"&",
    "an exclamation mark": r"[!！]",
    "a question mark": r"[?？]",
    "a final full stop": r"[.。]$",
    "a capital letter": r"\p{Lu}",
}

_LISTED = 12  # rows of a long list; --json has them all
_CUES_SHOWN = 5
_UNPRINTABLE = re.compile(r"[\x00-\x09\x0b-\x1f\x7f-\x9f\ud800-\udfff]")

_Facts = Mapping[str, Any]


@dataclass(frozen=True)
class Summary:
    """The report of `xstyle data`."""

    corpus: Corpus
    read: ReadResult
    facts: dict[str, Any]  # what `to_json` gives

    def to_json(self) -> str:
        return json.dumps(self.facts, indent=1, allow_nan=False)

    def to_text(self) -> str:
        return _render(self.facts)


class Cue(NamedTuple):
    """The share of each style's posts with a mark, and how well the mark alone tells the style."""

    name: str
    shares: dict[str, float]
    accuracy: float  # balanced, so that chance is one over the number of styles


def describe(sources: Sources, settings: DataSettings | None = None) -> Summary:
    """Read and prepare a corpus. One that cannot be trained on is still described."""
    settings = settings or DataSettings()
    corpus, result = read_corpus(sources, settings)
    warnings, dataset = [], None
    try:
        dataset = prepare(corpus, settings)
        warnings += size_warnings(dataset)
    except InputError as error:
        if corpus.posts:
            warnings.append(f"No new model can be trained on these posts. {error}.")
    platforms, cues = _platforms(corpus.posts)
    platforms_of = Counter(user for user, _ in {(post.user, post.style) for post in corpus.posts})
    del platforms_of[None]
    linked = sum(count > 1 for count in platforms_of.values())
    warnings += _quality_warnings(result, cues)
    if result.private and settings.keeps_private:
        warnings.append("Private posts are kept, and a model can repeat what it was trained on.")
    if platforms_of and not linked and len(platforms) > 1:
        warnings.append(
            "No author has posts on two platforms, so rewrites borrow another author's voice. "
            "If accounts belong to one person, link them with --user or --accounts."
        )
    facts = {
        "format": _FORMAT,
        "name": corpus.name,
        "generated": corpus.generated,
        "records": sum(file.records for file in result.files),
        "posts": len(corpus.posts),
        "commented_reposts": sum(file.commented_reposts for file in result.files),
        "private": result.private,
        "dropped": dict(sum((file.dropped for file in result.files), Counter()).most_common()),
        "files": [vars(file) for file in result.files],
        "skipped": dict(sorted(result.skipped.items())),
        "broken": result.broken,
        "authors": len(platforms_of),
        "linked_authors": linked,
        "cross_posts": len(corpus.cross_posts),
        "platforms": platforms,
        "cues": [cue._asdict() for cue in cues],
        "prepared": _dataset_facts(dataset) if dataset else None,
        "settings": asdict(settings),
        "notices": list((dataset or corpus).notices),
        "warnings": warnings,
    }
    return Summary(corpus, result, facts)


def size_warnings(dataset: Dataset, *, adapting: bool = False) -> list[str]:
    """Warnings to show before training, where there is too little to learn from or to score."""
    found: list[str] = []
    if len(dataset.styles) == 1:  # only ever adapted to, and never scored
        return found
    sizes = Counter(example.style for example in dataset.train)
    few = [f"{sizes[s]:,} on {s}" for s in dataset.styles if sizes[s] < _ENOUGH_TRAINING]
    if few and not adapting:
        found.append(
            f"Few training posts ({', '.join(few)}): below {_ENOUGH_TRAINING:,} a platform, expect "
            "a new model mostly to copy. Adapt a trained one with `xstyle train --from MODEL`."
        )
    if len(dataset.test) < _ENOUGH_TEST:
        found.append(
            f"The test split has {len(dataset.test)} posts, so its scores will be very uncertain."
        )
    authors = min(len(dataset.histories.authors(style)) for style in dataset.styles)
    if dataset.has_authors and authors < _ENOUGH_AUTHORS:
        found.append(
            f"UMA and MRR need {_ENOUGH_AUTHORS} authors on a platform, and one has {authors}."
        )
    return found


def surface_cues(
    texts: Mapping[str, Sequence[str]], lengths: Mapping[str, Sequence[int]]
) -> list[Cue]:
    """Every mark and the best threshold of length, the strongest first. Both are keyed by style."""
    cues = []
    for name, pattern in _MARKS.items():
        search = regex.compile(pattern).search
        found = {style: [bool(search(text)) for text in texts[style]] for style in texts}
        cues.append(_cue(name, {style: float(np.mean(found[style])) for style in found}))
    sizes = {style: np.array(lengths[style]) for style in lengths}
    cuts = (
        _cue(f"over {cut} words", {style: float(np.mean(sizes[style] > cut)) for style in sizes})
        for cut in np.unique(np.concatenate(list(sizes.values())))
    )
    cues.append(max(cuts, key=lambda cue: cue.accuracy))
    return sorted(cues, key=lambda cue: -cue.accuracy)


def _cue(name: str, shares: dict[str, float]) -> Cue:
    # The best rule guesses the style where the mark is commonest, and without it, rarest.
    return Cue(name, shares, (max(shares.values()) + 1 - min(shares.values())) / len(shares))


def _platforms(posts: Sequence[Post]) -> tuple[dict[str, Any], list[Cue]]:
    by_style: dict[str, list[Post]] = defaultdict(list)
    for post in posts:
        by_style[post.style].append(post)
    tokeniser = choose_tokeniser(posts)
    texts, lengths, platforms = {}, {}, {}
    for style, own in sorted(by_style.items()):
        places = np.linspace(0, len(own) - 1, min(len(own), _SAMPLE)).astype(int)
        texts[style] = [own[place].text for place in places]
        cut = cached_tokeniser(tokeniser, style)
        lengths[style] = [count_words(cut(text)) for text in texts[style]]
        platforms[style] = _platform_facts(own, lengths[style])
    return platforms, surface_cues(texts, lengths) if len(platforms) > 1 else []


def _platform_facts(posts: Sequence[Post], lengths: Sequence[int]) -> dict[str, Any]:
    authors = Counter(post.user for post in posts if post.user is not None)
    dated = [post for post in posts if post.time is not None]
    ends = [pick(dated, key=lambda post: post.time or 0) for pick in (min, max) if dated]
    days = [format_time(post.time or 0, post.whole_day, post.style)[:10] for post in ends]
    low, median, high = np.percentile(lengths, [5, 50, 95], method="nearest").tolist()
    rules = find_platform(posts[0].style)
    limit, length = (rules.limit, rules.length) if rules else (None, len)
    return {
        "posts": len(posts),
        "limit": limit,
        "over_limit": limit and sum(length(post.text) > limit for post in posts),
        "authors": len(authors),
        "median_posts_per_author": statistics.median_low(authors.values()) if authors else None,
        "undated": len(posts) - len(dated),
        "first_day": days[0] if days else None,
        "last_day": days[1] if days else None,
        "sampled": len(lengths),
        "words": {"p5": low, "median": median, "p95": high},
    }


def _dataset_facts(dataset: Dataset) -> dict[str, Any]:
    cases = dataset.cases("test")
    return {
        "train": len(dataset.train),
        "dev": len(dataset.dev),
        "test": len(dataset.test),
        "dropped": dict(dataset.dropped),
        "segmentation": dataset.segmentation,
        "test_cases": len(cases),
        "with_reference": sum(bool(case.references) for case in cases),
        "history": _history_coverage(cases) if dataset.has_authors else None,
    }


def _history_coverage(cases: Sequence[Case]) -> Mapping[str, int]:
    """How many test cases have a history in the target style, and whose it is."""
    own = [len(case.history) for case in cases if case.history and case.voice == case.example.user]
    none = sum(not case.history for case in cases)
    return {
        "own": len(own),
        "borrowed": len(cases) - len(own) - none,
        "none": none,
        "median_posts": statistics.median_low(own) if own else 0,
    }


def _quality_warnings(result: ReadResult, cues: Sequence[Cue]) -> Iterator[str]:
    posts = result.posts
    if garbled := sum(bool(_GARBLED.search(post.text)) for post in posts):
        yield (
            f"Posts with garbled characters, such as `â€™` ({garbled:,}): their file was saved or "
            "read in the wrong encoding. Give the original export, or mend the file."
        )
    if nameless := sum(post.user is None and post.split is None for post in posts):
        yield (
            f"Posts without an author ({nameless:,}) get no history and are in none. "
            "If they are one person's, pass --user NAME."
        )
    if undated := result.undated:
        yield f"Undated posts ({undated:,}) must stand oldest first, or histories will look ahead."
    if reposts := sum(bool(_OTHERS_WORDS.search(post.text)) for post in posts if "@" in post.text):
        yield (
            f"Posts with `RT @` or `//@` ({reposts:,}) hold other people's words. Only a known "
            "export has them cut out; a plain table is taken as it stands."
        )
    for cue in cues[:1]:
        baseline = 1 / len(cue.shares)
        if cue.accuracy >= baseline + _STRONG_CUE * (1 - baseline):
            yield (
                f"Having {cue.name} is enough to tell the platform {cue.accuracy:.0%} of the time, "
                "so a rewrite can score a high accuracy without any other change."
            )


# The report as text.


def _render(facts: _Facts) -> str:
    parts = (_record_lines, _platform_lines, _prepared_lines, _cue_lines, _notice_lines)
    sections = ["\n".join(part(facts)) for part in parts]
    # Names come from users' files, and must not send control codes to the terminal.
    return _UNPRINTABLE.sub("?", "\n\n".join(filter(None, sections)))


def _record_lines(facts: _Facts) -> Iterator[str]:
    origin = " (generated, not real posts)" if facts["generated"] else ""
    yield f"{facts['name']}{origin}: {facts['posts']:,} posts from {facts['records']:,} records\n"
    files = [[f["path"], f["format"], f["records"], f["posts"]] for f in facts["files"]]
    yield from _truncated(_aligned([["File", "Read as", "Records", "Posts"], *files]), _LISTED + 1)
    counts = [["Kept", facts["posts"]]]
    if facts["commented_reposts"]:
        counts.append(["  of these, comments on a repost", facts["commented_reposts"]])
    counts += [[f"Dropped: {reason}", count] for reason, count in facts["dropped"].items()]
    if facts["private"]:
        counts.append(["Private posts, kept or dropped", facts["private"]])
    yield ""
    yield from _aligned(counts)
    yield from _truncated([f"Broken: {problem}" for problem in facts["broken"]])
    yield from _truncated(
        [f"Not read: {path} {reason}" for path, reason in facts["skipped"].items()]
    )


def _platform_lines(facts: _Facts) -> Iterator[str]:
    if not facts["platforms"]:
        return
    rows = [["Platform", "Posts", "Authors", "Words: 5%", "median", "95%", "Undated", "Dates"]]
    for style, own in facts["platforms"].items():
        dates = f"{own['first_day']} to {own['last_day']}" if own["first_day"] else "-"
        sizes = own["posts"], own["authors"], *own["words"].values(), own["undated"]
        rows.append([style, *sizes, dates])
    yield from _truncated(_aligned(rows), _LISTED + 1)
    for style, own in facts["platforms"].items():
        if own["over_limit"]:
            yield (
                f"Posts over the limit of {own['limit']:,} on {style}, as it counts length: "
                f"{own['over_limit']:,}. They are kept."
            )
    yield (
        f"Authors: {facts['authors']:,}; on more than one platform: {facts['linked_authors']:,}; "
        f"cross-posts: {facts['cross_posts']:,}"
    )


def _prepared_lines(facts: _Facts) -> Iterator[str]:
    if not (prepared := facts["prepared"]):
        return
    rows = [[f"  {split}", prepared[split]] for split in SPLITS]
    rows += [[f"  dropped: {reason}", count] for reason, count in prepared["dropped"].items()]
    yield "The kept posts, prepared for training"
    yield from _aligned(rows)
    cases = prepared["test_cases"]
    yield f"Test cases: {cases:,}; with a reference: {prepared['with_reference']:,}"
    if history := prepared["history"]:
        typical = f" (median {history['median_posts']} posts)" if history["own"] else ""
        yield (
            f"History in the target style: the author's own {history['own'] / cases:.0%}{typical}, "
            f"borrowed {history['borrowed'] / cases:.0%}, none {history['none'] / cases:.0%}"
        )
    else:
        yield "No authors, so no histories."


def _cue_lines(facts: _Facts) -> Iterator[str]:
    if not facts["cues"]:
        return
    styles = list(facts["platforms"])[:_LISTED]
    rows = [["Posts with", *styles, "tells the platform"]]
    for cue in facts["cues"][:_CUES_SHOWN]:
        rows.append([cue["name"], *(cue["shares"][style] for style in styles), cue["accuracy"]])
    yield from _aligned(rows)
    sample = max(own["sampled"] for own in facts["platforms"].values())
    yield (
        f"Chance is {1 / len(facts['platforms']):.0%}. "
        f"Lengths and cues are from up to {sample:,} posts a platform."
    )


def _notice_lines(facts: _Facts) -> Iterator[str]:
    yield from _truncated([f"Note: {notice}" for notice in facts["notices"]])
    yield from (f"Warning: {warning}" for warning in facts["warnings"])


def _truncated(lines: Sequence[str], most: int = _LISTED) -> Sequence[str]:
    if len(lines) <= most + 1:
        return lines
    return [*lines[:most], f"... and {len(lines) - most:,} more, which --json lists"]


def _aligned(rows: Sequence[Sequence[Any]]) -> list[str]:
    """Columns of text to the left and of numbers to the right."""
    cells = [[_cell(value) for value in row] for row in rows]
    return aligned(cells, right=[not isinstance(value, str) for value in rows[-1]])


def _cell(value: Any) -> str:
    if isinstance(value, str):
        return value.replace("\n", " ")
    return f"{value:.0%}" if isinstance(value, float) else f"{value:,}"
