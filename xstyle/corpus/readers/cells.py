"""Read the value in a table's cell: a text, an account, an audience or a time.

Exports and spreadsheets write each of these in many ways, and this module gives each one form.
A value that could only be guessed at raises `BrokenRecord`.
"""

import math
import re
import unicodedata
from collections.abc import Callable, Iterable
from contextlib import suppress
from datetime import UTC, date, datetime, timedelta, timezone, tzinfo
from functools import lru_cache
from typing import Any
from zoneinfo import ZoneInfo

from xstyle.corpus.readers import documents
from xstyle.corpus.readers.documents import BrokenRecord, flag, kind_of, quoted
from xstyle.errors import InputError
from xstyle.text.platforms import find_platform

_Moment = tuple[float | None, bool]  # Unix seconds, and whether only the day is known
_Place = Callable[[int], str]  # from a row's number to its file and line, for an error

_CANONICAL_NAMES = ("weibo", "douban", "twitter", "facebook")  # the persona paper's platforms
_SEPARATORS = re.compile(r"[\s_\-\ufeff]+")
_INVISIBLE = re.compile(r"\x1b\[[0-9;]*m|[\x00-\x08\x0e-\x1f\u200b\ufeff]")
_HALF_CHARACTER = re.compile(r"[\ud800-\udfff]")  # what is left of an emoji that was cut in two
_NEEDS_CLEANING = re.compile(r"[\x00-\x08\n\r\x0e-\x1f\xa0\u200b\ufeff\ud800-\udfff]")
_ROUNDED = re.compile(r"\d(?:[.,]\d+)?[eE]\+\d+")
_FORMATTED_NUMBER = re.compile(r'(\d+)\.0+|="(\d+)"|\'(\d+)')
_GROUPED_NUMBER = re.compile(r"\d{1,3}(?:[,. ]\d{3})+|[０-９]+")
_SHEET_ERRORS = {"#NAME?", "#VALUE!", "#REF!", "#DIV/0!", "#ERROR!"}
_YES = {"true", "yes", "y", "1", "是"}
_NO = {"false", "no", "n", "f", "0", "否"}
_PUBLIC = {
    *("public", "unlisted", "everyone", "anyone", "all", "visible", "published", "membernetwork"),
    *("公开", "公開", "所有人", "所有人可见", "", "无", "none", "null", "nan", "na", "n/a", *_NO),
}
_DIRECT = {"direct", "dm", "directmessage", "privatemessage", "specified", "私信"}

_DAY = 86400
_BEIJING = timezone(timedelta(hours=8))
_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
_MISSING = ("", "无", "null", "none", "nan", "nat", "n/a", "na", "-")
_ISO = re.compile(r"\d{4}-\d\d-\d\d(?:[T ]\d\d:\d\d.*)?")
_ZONED_DAY = re.compile(r"(\d{4}-\d\d-\d\d)([+-]\d\d:\d\d|Z)")
_NUMBER = re.compile(r"\d{1,19}(?:\.\d+)?")
# Perhaps after a weekday or a time of day.
_UNORDERED = re.compile(r"(?:\D|\d\d?:[\d:]+ ){0,20}(\d\d?)[/.-](\d\d?)[/.-](\d{4}|\d\d?)(?!\d)")
# dateutil would guess the order of other numbers. A date starts with its year, or names its month.
_ORDERED = re.compile(
    r"(?i)(?<![\d+])\d{4}\D{1,2}\d\d?\D{1,2}\d|^(?:19|20)\d{6}\D"
    r"|jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec"
)
_OFFSET = re.compile(r"(?:UTC|GMT)?([+-])(\d{1,2})(?::?(\d\d))?", re.IGNORECASE)
_ORDERS = {"day-first": (2, 1, 0), "month-first": (2, 0, 1), "year-first": (0, 1, 2)}
_SHEET_EPOCH = 25569  # 1970-01-01, as a spreadsheet counts days
_EARLIEST = datetime(1990, 1, 1, tzinfo=UTC).timestamp()  # of a time that is given as a count
_RESPELLINGS = [
    (re.compile(r"(\d+) ?年 ?(\d+) ?月 ?(\d+) ?[日号]?"), r"\1-\2-\3 "),
    (re.compile(r"(?:星期|周)[一二三四五六日天]"), ""),
    (re.compile(r"(\d+)[时点](\d+)分(\d+)秒"), r"\1:\2:\3"),
    (re.compile(r"(\d+)[时点](\d+)分?"), r"\1:\2"),
    (re.compile(r"上午 ?([\d:]+)"), r"\1 AM"),
    (re.compile(r"(?:下午|晚上) ?([\d:]+)"), r"\1 PM"),
    (re.compile(r"(?:UTC|GMT)(?=[+-])"), " "),  # dateutil would turn the sign round
]


@lru_cache(maxsize=4096)
def column_key(name: str) -> str:
    """A column's name without its letter case, width, spaces and underscores."""
    return _SEPARATORS.sub("", unicodedata.normalize("NFKC", name)).casefold()


@lru_cache(maxsize=4096)
def platform_key(label: str) -> str:
    """One key for all the names of a platform, or for all letter cases of another label."""
    platform = find_platform(label)
    return platform.name if platform else label.casefold()


@lru_cache(maxsize=4096)
def style_name(label: str) -> str:
    """The style of a label. Models store it, so most labels stay as the user wrote them."""
    is_initials = label.isascii() and len(label) < 3
    return key if (key := platform_key(label)) in _CANONICAL_NAMES and not is_initials else label


def as_text(value: Any) -> str:
    """A cell as text, without invisible characters, and with one kind of line end."""
    if value is None or (isinstance(value, float) and math.isnan(value)):
        return ""
    if isinstance(value, float) and value.is_integer():
        value = int(value)
    if isinstance(value, dict | list | bytes):
        raise BrokenRecord(f"{kind_of(value)} stands where text should")
    text = str(value)
    require_post_size(text)
    if _NEEDS_CLEANING.search(text):
        text = _HALF_CHARACTER.sub("\ufffd", _INVISIBLE.sub("", text)).replace("\xa0", " ")
        lines = text.replace("\r\n", "\n").replace("\r", "\n").split("\n")
        text = "\n".join(line.rstrip(" ") for line in lines)
    return unicodedata.normalize("NFC", text).strip()


def require_post_size(text: str) -> None:
    most = documents.POST_BYTES
    if 4 * len(text) > most and len(text.encode(errors="replace")) > most:
        cause = f"it is longer than the limit of {most:,} bytes for one post"
        raise BrokenRecord(cause, "shorten or remove it")


def as_post_text(value: Any) -> str:
    """`as_text`, for a post, which a spreadsheet may have replaced by an error such as #NAME?."""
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
    number = _FORMATTED_NUMBER.fullmatch(name)
    if not number and _GROUPED_NUMBER.fullmatch(name):
        return re.sub(r"\D", "", unicodedata.normalize("NFKC", name))
    return number[number.lastindex or 0] if number else name or None


def author(value: Any) -> str | None:
    """An account, given by itself or as a profile."""
    if isinstance(value, dict):
        names = ("screen_name", "username", "_id", "id", "name")
        value = next((value[name] for name in names if value.get(name)), None)
    return as_account(value)


def is_yes(value: Any) -> bool:
    return as_text(value).casefold() in _YES


def is_no(value: Any) -> bool:
    return as_text(value).casefold() in _NO


def is_private(visibility: Any) -> bool:
    """Audiences have many names, so any that is not known to be public counts as private."""
    return _audience(visibility) not in _PUBLIC


def is_direct(visibility: Any) -> bool:
    return _audience(visibility) in _DIRECT


def nested(value: Any, *keys: str) -> Any:
    """Look into nested objects, giving None where one is missing or is something else."""
    for key in keys:
        value = value.get(key) if isinstance(value, dict) else None
    return value


def items_of(value: Any) -> list[Any]:
    """The value if it is a list, and else an empty list."""
    return value if isinstance(value, list) else []


def usual_zone(platform: str) -> tzinfo:
    """The zone of a time that states none."""
    return _BEIJING if platform in ("weibo", "douban") else UTC


def parse_zone(name: str) -> tzinfo | None:
    """Read `+08:00` or `Asia/Shanghai`."""
    if not name:
        return None
    try:
        if offset := _OFFSET.fullmatch(name.strip()):
            span = timedelta(hours=int(offset[2]), minutes=int(offset[3] or 0))
            return timezone(span if offset[1] == "+" else -span)
        return ZoneInfo(name)
    except (ValueError, KeyError, OSError):
        raise InputError(f"unknown time zone {name!r}: write +08:00 or Asia/Shanghai") from None


def from_unix(seconds: Any) -> Any:
    """Spell out a time that is known to be in seconds, however early. Zero stands for none."""
    if type(seconds) is not int or abs(seconds) > 1e10:
        return seconds
    return (_EPOCH + timedelta(seconds=seconds)).isoformat() if seconds else None


def format_time(seconds: float, whole_day: bool, platform: str) -> str:
    """ISO 8601 that reads back as the same moment."""
    moment = (_EPOCH + timedelta(seconds=seconds)).astimezone(usual_zone(platform))
    if not whole_day:
        return moment.isoformat()
    if (moment.hour, moment.minute) == (0, 0):
        return moment.date().isoformat()
    offset = timedelta(minutes=((_DAY / 2 - seconds) % _DAY - _DAY / 2) // 60)
    there = moment.astimezone(timezone(offset)).isoformat(timespec="seconds")
    return there[:10] + there[19:]


class TimeParser:
    """Read one table's times as Unix seconds.

    It takes ISO 8601, Unix seconds or milliseconds, spreadsheet dates, `202403050815`,
    `2024/3/5 8:15`, `5 March 2024` and `2024年3月5日`. The whole column settles whether
    `03/04/2024` has its day first. A time without its year, month or day is refused.
    """

    def __init__(self, times: Iterable[tuple[int, Any]], order: str, place: _Place) -> None:
        """`times` are numbered, and `place` says where a number stands."""
        unordered: dict[tuple[str, ...], tuple[int, str]] = {}
        self._counts_days = True
        self._latest = datetime.now(UTC).timestamp() + 366 * _DAY
        for number, value in times:
            if isinstance(value, str) and (match := _UNORDERED.match(value)):
                unordered.setdefault(match.groups(), (number, value[match.start(1) : match.end()]))
            elif (amount := _amount(value)) is not None:
                self._counts_days &= amount < 1e5
        self._order = _settle_order(unordered, place) if order == "auto" else order

    def read(self, value: Any, zone: tzinfo) -> _Moment:
        """`zone` applies where the value states none."""
        try:
            moment, whole_day = self._parse(value)
            if moment is None:
                return None, False
            if not 1 < moment.year < 9999:
                raise ValueError
            return (moment if moment.tzinfo else moment.replace(tzinfo=zone)).timestamp(), whole_day
        except (ValueError, ArithmeticError):
            cure = f"write it as 2024-03-05 08:15, ignore times with {flag('columns', 'time=')}"
            raise BrokenRecord(f"{quoted(value)} is not a full date", cure) from None

    def _parse(self, value: Any) -> tuple[datetime | None, bool]:
        if isinstance(value, str) and _ISO.fullmatch(value):
            try:
                return datetime.fromisoformat(value), len(value) == 10
            except ValueError:
                pass  # as with a final `PM` or `UTC`
        if value is None or (isinstance(value, float) and math.isnan(value)):
            return None, False
        if isinstance(value, datetime):  # a cell that holds a date comes as its midnight
            moment = datetime.combine(value.date(), value.timetz())
            return moment, moment.time() == datetime.min.time()
        if isinstance(value, date):
            return datetime(value.year, value.month, value.day), True
        if (amount := _amount(value)) is not None:
            return self._counted(amount)
        if not isinstance(value, str) or len(value) > 100:
            raise ValueError
        text = unicodedata.normalize("NFKC", value).strip()
        return (None, False) if text.casefold() in _MISSING else self._spelt(text)

    def _counted(self, amount: float) -> tuple[datetime, bool]:
        """A number is a date's digits, or a count that ends between 1990 and a year from now."""
        digits = str(int(amount))
        if len(digits) in (8, 10, 12, 14) and amount.is_integer() and "1900" < digits < "2101":
            with suppress(ValueError):
                parts = [int(digits[place : place + 2]) for place in range(4, len(digits), 2)]
                moment = datetime(int(digits[:4]), *parts)  # type: ignore[arg-type]
                # 1901010100 is also a count of seconds, which ends in 2030.
                if len(digits) != 10 or moment.year >= 1990:
                    return moment, len(digits) == 8
        seconds = round((amount - _SHEET_EPOCH) * _DAY) if self._counts_days else amount
        while seconds > 1e11:  # milliseconds, microseconds or nanoseconds
            seconds /= 1000
        if not _EARLIEST <= seconds <= self._latest:
            raise ValueError
        moment = _EPOCH + timedelta(seconds=seconds)
        if self._counts_days:
            return moment.replace(tzinfo=None), amount.is_integer()
        return moment, False

    def _spelt(self, text: str) -> tuple[datetime, bool]:
        from dateutil.parser import parse

        if day := _ZONED_DAY.fullmatch(text):
            return datetime.fromisoformat(f"{day[1]}T00:00{day[2]}"), True
        if match := _UNORDERED.match(text):
            rest = f"{text[: match.start(1)]} {text[match.end() :]}"
            text = f"{_ordered(match.groups(), self._order) or 'no date'} {rest}"
        for pattern, spelling in _RESPELLINGS:
            text = pattern.sub(spelling, text)
        if not _ORDERED.search(text):
            raise ValueError
        # dateutil fills in what is missing, so a second default shows what the text left out.
        moment = parse(text, default=datetime(1, 1, 1), tzinfos=_stated_zone)
        if moment.day != 1 and moment.hour:
            return moment, False
        other = parse(text, default=datetime(4, 3, 2, 1), tzinfos=_stated_zone)
        if moment.date() != other.date():
            raise ValueError
        return moment, moment.hour != other.hour


def _audience(visibility: Any) -> str:
    if isinstance(visibility, dict):  # as the interfaces of Facebook and Weibo give it
        visibility = visibility.get("value", visibility.get("type", "private"))
    return column_key(as_text(visibility)).rstrip(".")


def _amount(value: Any) -> float | None:
    if isinstance(value, str):
        return float(value) if _NUMBER.fullmatch(value.strip()) else None
    is_number = isinstance(value, int | float) and not isinstance(value, bool)
    return float(value) if is_number and abs(value) < 1e19 else None


def _stated_zone(name: str | None, offset: int | None) -> tzinfo | None:
    if name and offset is None:
        raise ValueError  # an abbreviation such as CST means several zones
    return None if offset is None else timezone(timedelta(seconds=offset))


def _ordered(parts: tuple[str, ...], order: str) -> date | None:
    if len(parts[2]) == (4 if order == "year-first" else 1):
        return None
    year, month, day = (int(parts[place]) for place in _ORDERS[order])
    try:
        return date(
            year if len(parts[2]) == 4 else year + (2000 if year < 70 else 1900), month, day
        )
    except ValueError:
        return None


def _settle_order(dates: dict[tuple[str, ...], tuple[int, str]], place: _Place) -> str:
    """The one order of day, month and year that suits the most dates."""
    fits = {order: sum(bool(_ordered(parts, order)) for parts in dates) for order in _ORDERS}
    best = [order for order in _ORDERS if fits[order] == max(fits.values())]
    for parts, (number, value) in dates.items():
        if len({_ordered(parts, order) for order in best}) > 1:
            raise InputError(
                f"{place(number)}: {quoted(value)} can be read {' or '.join(best)}: "
                f"say which, as in {flag('date_order', best[0])}"
            )
    return best[0]
