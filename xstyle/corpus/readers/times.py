"""Times as files spell them, and as Unix seconds."""

import math
import re
import unicodedata
from collections.abc import Callable, Iterable
from contextlib import suppress
from datetime import UTC, date, datetime, timedelta, timezone, tzinfo
from typing import Any
from zoneinfo import ZoneInfo

from xstyle.corpus.readers.documents import BrokenRecord, flag, quoted
from xstyle.errors import InputError

Moment = tuple[float | None, bool]  # Unix seconds, and whether only the day is known
Place = Callable[[int], str]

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


def usual_zone(platform: str) -> tzinfo:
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


class Clock:
    """Read one table's times. What a single value leaves open, the whole column may settle."""

    def __init__(self, times: Iterable[tuple[int, Any]], order: str, place: Place) -> None:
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

    def read(self, value: Any, zone: tzinfo) -> Moment:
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


def _settle_order(dates: dict[tuple[str, ...], tuple[int, str]], place: Place) -> str:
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
