"""One spelling for the names, labels and text that files spell in many ways."""

import math
import re
import unicodedata
from functools import lru_cache
from typing import Any

from xstyle.corpus.readers.problems import BrokenRecord, quoted

_PLATFORMS = {
    "weibo": ("微博", "新浪微博", "sinaweibo"),
    "douban": ("豆瓣",),
    "twitter": ("推特", "twitter/x", "x/twitter", "x(twitter)"),
    "facebook": ("脸书", "臉書"),
}
_PLATFORM_OF = {alias: name for name, aliases in _PLATFORMS.items() for alias in (name, *aliases)}
_SEPARATORS = re.compile(r"[\s_\-\ufeff]+")
_INVISIBLE = re.compile(r"\x1b\[[0-9;]*m|[\x00-\x08\x0e-\x1f\u200b\ufeff]")
_HALF_CHARACTER = re.compile(r"[\ud800-\udfff]")  # what is left of an emoji that was cut in two
_NEEDS_CLEANING = re.compile(r"[\x00-\x08\n\r\x0e-\x1f\xa0\u200b\ufeff\ud800-\udfff]")
_ROUNDED = re.compile(r"\d(?:[.,]\d+)?[eE]\+\d+")
_DRESSED_NUMBER = re.compile(r'(\d+)\.0+|="(\d+)"|\'(\d+)')
_SHEET_ERRORS = {"#NAME?", "#VALUE!", "#REF!", "#DIV/0!", "#ERROR!"}
_YES = {"true", "yes", "y", "1", "是"}
_PRIVATE = {"private", "onlyme", "self", "私密", "仅自己可见", "自己可见", "仅自己"}


@lru_cache(maxsize=4096)
def column_key(name: str) -> str:
    """A column's name without its letter case, width, spaces and underscores."""
    return _SEPARATORS.sub("", unicodedata.normalize("NFKC", name)).casefold()


def known_platform(name: str) -> str | None:
    return _PLATFORM_OF.get(column_key(name).rstrip("."))


def as_text(value: Any) -> str:
    """A cell as text, free of what saving and copying add to it unseen."""
    if value is None or (isinstance(value, float) and math.isnan(value)):
        return ""
    if isinstance(value, float) and value.is_integer():
        value = int(value)
    if isinstance(value, dict | list | bytes):
        raise BrokenRecord(f"{quoted(value)} stands where text should")
    text = str(value)
    if _NEEDS_CLEANING.search(text):
        text = _HALF_CHARACTER.sub("\ufffd", _INVISIBLE.sub("", text)).replace("\xa0", " ")
        lines = text.replace("\r\n", "\n").replace("\r", "\n").split("\n")
        text = "\n".join(line.rstrip(" ") for line in lines)
    return unicodedata.normalize("NFC", text).strip()


def as_post_text(value: Any) -> str:
    text = as_text(value)
    if text in _SHEET_ERRORS:
        raise BrokenRecord(f"a spreadsheet took the text for a formula and left {text}")
    return text


def as_account(value: Any) -> str | None:
    """An account's name or number. A number that has lost digits would merge two people."""
    name = as_text(value)
    if _ROUNDED.fullmatch(name) or (isinstance(value, float) and abs(value) >= 1e15):
        raise BrokenRecord(
            f"the account {quoted(value)} has been rounded", "save that column as text"
        )
    number = _DRESSED_NUMBER.fullmatch(name)
    return number[number.lastindex or 0] if number else name or None


def is_yes(value: Any) -> bool:
    return as_text(value).casefold() in _YES


def is_no(value: Any) -> bool:
    return as_text(value).casefold() in ("false", "no", "n", "0", "否")


def is_private(visibility: Any) -> bool:
    return isinstance(visibility, str) and column_key(visibility) in _PRIVATE


def inner(value: Any, *keys: str) -> Any:
    """Look into nested objects, giving None where one is missing or is something else."""
    for key in keys:
        value = value.get(key) if isinstance(value, dict) else None
    return value


def items_of(value: Any) -> list[Any]:
    return value if isinstance(value, list) else []
