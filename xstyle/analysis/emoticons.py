"""Emoticon use: emoji, typed faces, and Weibo's bracketed codes such as [捂脸]."""

from collections import Counter
from collections.abc import Callable
from functools import cache
from typing import Any

import regex

from xstyle.corpus.dataset import Dataset
from xstyle.corpus.tokens import Segmentation

_FACE = (
    r"(?![©®™])[\p{Extended_Pictographic}\p{Regional_Indicator}].*"
    r"|[:;=]-?[)(dpDP]|<3|\^_*\^"
)
_CODE = r"\[(?!\d+\])\w{1,8}\]"  # but not a footnote's [1]
_FAVOURITES = 8
_FEWEST_USES = 5  # a rarer bracket is more likely a word of someone's post than a code


def emoticon_test(segmentation: Segmentation) -> Callable[[str], bool]:
    """Tell whether a token is an emoticon. Outside Chinese, brackets hold asides like [video]."""
    pattern = regex.compile(f"{_FACE}|{_CODE}" if segmentation == "jieba" else _FACE)
    return cache(lambda token: bool(pattern.fullmatch(token)))


def emoticon_use(dataset: Dataset) -> list[dict[str, Any]]:
    """One row per style, over all its training posts."""
    is_emoticon = emoticon_test(dataset.segmentation)
    rows = []
    for style in dataset.styles:
        posts = [
            list(filter(is_emoticon, post.tokens)) for post in dataset.train if post.style == style
        ]
        uses = Counter(emoticon for post in posts for emoticon in post)
        rows.append(
            {
                "style": style,
                "posts": len(posts),
                "share_of_posts": sum(map(bool, posts)) / len(posts),
                "per_100_posts": 100 * uses.total() / len(posts),
                "distinct": len(uses),
                "favourites": {
                    emoticon: count
                    for emoticon, count in uses.most_common(_FAVOURITES)
                    if count >= _FEWEST_USES
                },
            }
        )
    return rows
