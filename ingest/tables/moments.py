"""One cell as a time or a time of day, as databases, spreadsheets and statistics packages write them."""

import math
import re
from contextlib import suppress
from datetime import UTC, datetime, timedelta, timezone, tzinfo
from typing import Literal, NamedTuple, cast
from zoneinfo import ZoneInfo, ZoneInfoNotFoundError

from ccrwatch.ingest.batch import DAY_MS
from ccrwatch.ingest.tables.cells import MISSING, AmbiguousError, tidied
from ccrwatch.ingest.tables.numbers import parse_number
from ccrwatch.ingest.times import EPOCH, MILLISECOND

DateOrder = Literal["day-first", "month-first", "year-first"]

DAY_AND_MONTH = r"([0-9]{1,2})([/. -])([0-9]{1,2})[/. -]([0-9]{2,4})"  # 01/02/2024 has two readings
SERIAL_ORIGIN_MS = -25_569 * DAY_MS  # a spreadsheet counts days from 1899-12-30
USUAL_LAST_YEAR = 2068  # as in POSIX


class DateStyle(NamedTuple):
    """What a column's cells do not say one by one."""

    order: DateOrder | None = None
    unit_ms: int | None = None  # what a plain number counts
    origin_ms: int = 0  # and from when
    last_year: int = USUAL_LAST_YEAR  # the latest that two digits can mean


_MONTHS = "january february march april may june july august september october november december".split()  # noqa: SIM905
_MONTH_NAME = re.compile(rf"(?<![a-z])({'|'.join(name[:3] for name in _MONTHS)})")
_CLOCK = (
    r"(?P<hour>\d{1,2})[:.](?P<minute>\d\d)(?:[:.](?P<second>\d\d)(?:[.,:](?P<fraction>\d+))?)?"
    r" ?(?:(?P<half>[ap])\.?m\.?)? ?(?P<offset>z|[+-]\d\d?(?::?\d\d)?)?"
)
_TIME_OF_DAY = re.compile(_CLOCK)
_DATE = re.compile(
    r"(?P<a>\d{1,4}|[a-z]{3,9})(?P<mark>[-/. ]|\. |(?<=\d)(?=[a-z]{3}\d))(?P<b>\d{1,2}|[a-z]{3,9})"
    rf"(?:(?P=mark)|, )(?P<c>\d{{4}}|\d\d?)(?:(?:[-t:_]|,? ){_CLOCK})?"
)
_COMPACT = re.compile(r"(19|20)\d\d(0[1-9]|1[0-2])[0-3]\d[0-2]\d[0-5]\d")
_UNIX_DIGITS_PER_MS = {9: 0.001, 10: 0.001, 12: 1, 13: 1, 16: 1000, 19: 1_000_000}
_ZONE_HOURS = {
    name: hours
    for hours, names in {
        -10: "HST", -9: "AKST", -8: "PST AKDT", -7: "MST PDT", -6: "MDT", -5: "EST CDT", -4: "EDT", -3: "BRT",
        0: "UTC GMT UT WET", 1: "CET MEZ WEST BST WAT", 2: "CEST MESZ EET SAST", 3: "EEST MSK EAT",
        8: "SGT HKT AWST", 9: "JST KST", 9.5: "ACST", 10: "AEST", 10.5: "ACDT", 11: "AEDT", 12: "NZST",
        13: "NZDT",
    }.items()
    for name in names.split()
}  # fmt: skip
_SHARED_ZONE_NAMES = ("IST", "CST", "AST")
_ZONE = re.compile(
    r" ?\[?(?P<place>(?<![A-Za-z])[A-Z][A-Za-z]+(?:/[A-Z][A-Za-z_-]+)+)\]?$| \([A-Za-z ]+\)$"
    rf"|(?i: ?(?<![a-z])(?P<name>{'|'.join([*_ZONE_HOURS, *_SHARED_ZONE_NAMES])})(?![a-z]))"
)


class AmbiguousZoneError(AmbiguousError):
    """IST is the time of India, of Ireland and of Israel."""


def parse_moment_ms(text: str, style: DateStyle = DateStyle()) -> float:  # noqa: B008
    """NaN for a missing value. Raises ValueError for anything else that is not a date or time.

    Without a unit, a number is Unix time or YYYYMMDD[hhmm[ss[SSS]]]. Without a zone, a time is UTC.
    """
    typed = tidied(text)
    if typed.lower() in MISSING or typed.startswith("0000-00-00"):  # MySQL's empty date
        return math.nan
    if style.unit_ms is not None:
        with suppress(ValueError, OverflowError):
            return _counted_ms(parse_number(typed, "point") * style.unit_ms, style.origin_ms)
    whole, _, fraction = typed.partition(".")
    if (whole + fraction).isdigit():
        if len(whole) in (14, 17) or _COMPACT.fullmatch(whole):
            typed = f"{whole[:8]}T{whole[8:14]:0<6}.{whole[14:] or fraction or 0}"
        elif len(whole) in _UNIX_DIGITS_PER_MS:
            per_ms = _UNIX_DIGITS_PER_MS[len(whole)]
            return round(float(typed) * 1000) if per_ms < 1 else int(whole) // int(per_ms)
        elif not fraction.strip("0"):
            typed = whole
    try:
        typed, zone = _without_zone(typed)
        moment = _moment(typed.lower(), style)
        return (moment.replace(tzinfo=moment.tzinfo or zone) - EPOCH) // MILLISECOND
    except (OverflowError, ZoneInfoNotFoundError, OSError):
        raise ValueError(text) from None


def parse_clock_s(text: str) -> float:
    """Seconds since midnight, on the clock as it is written. NaN for a missing value."""
    typed = tidied(text)
    if typed.lower() in MISSING:
        return math.nan
    parts = _TIME_OF_DAY.fullmatch(_ZONE.sub("", typed).lower())
    if not parts or ":" not in typed:
        raise ValueError(text)
    return _since_midnight(parts).total_seconds()


def _counted_ms(count_ms: float, origin_ms: int) -> int:
    """A spreadsheet saves too few decimals of a day for milliseconds."""
    return origin_ms + round(count_ms / 1000) * 1000 if origin_ms else round(count_ms)


def _without_zone(typed: str) -> tuple[str, tzinfo]:
    zone: tzinfo = UTC
    for found in _ZONE.finditer(typed):
        name = (found["name"] or "").upper()
        if name in _SHARED_ZONE_NAMES:
            if not re.search(r"\d:\d\d", typed):
                raise ValueError(typed)
            if not re.search(r":\d\d(\.\d+)? ?[+-]\d\d", typed):
                raise AmbiguousZoneError(typed)
        elif name:
            zone = timezone(timedelta(hours=_ZONE_HOURS[name]))
        elif found["place"]:
            zone = ZoneInfo(found["place"])
    return _ZONE.sub("", typed), zone


def _moment(typed: str, style: DateStyle) -> datetime:
    if not typed.isascii():
        typed = re.sub("[年月]", "-", typed).replace("日", "")
    if parts := _DATE.fullmatch(typed):
        day = _date(parts, style)
        return (day + _since_midnight(parts)).replace(tzinfo=_offset(parts)) if parts["hour"] else day
    if len(typed) < 60 and _MONTH_NAME.search(typed):
        return _in_words(typed)
    return datetime.fromisoformat(typed.upper())


def _in_words(typed: str) -> datetime:
    """Such as "Fri, 3rd January 2025". dateutil makes up a part that is absent, so it is asked twice."""
    from dateutil.parser import parse

    one, other = (parse(typed, default=datetime(year, year % 10, year % 10)) for year in (2001, 2003))
    if one != other or not re.search(r"\b\d{4}\b", typed):
        raise ValueError(typed)
    return cast(datetime, one)


def _date(parts: re.Match[str], style: DateStyle) -> datetime:
    first, second, third = parts["a"], parts["b"], parts["c"]
    order = style.order
    if len(first) == 4 and first.isdigit():
        order = "year-first"
    elif first.isalpha():
        order = "month-first"
    elif second.isalpha():
        order = "day-first"
    elif order is None or (order == "year-first" and len(third) == 4):
        is_open = int(first) != int(second) and max(int(first), int(second)) <= 12
        if is_open and "." not in parts["mark"]:  # with dots, the day is first unless something says not
            raise AmbiguousError(parts[0])
        order = "month-first" if int(second) > 12 else "day-first"
    year, month, day = {
        "year-first": (first, second, third),
        "day-first": (third, second, first),
        "month-first": (third, first, second),
    }[order]
    if len(year) not in (2, 4):
        raise ValueError(parts[0])
    full_year = int(year) if len(year) == 4 else style.last_year - (style.last_year - int(year)) % 100
    return datetime(full_year, _month(month), int(day))


def _month(text: str) -> int:
    if text.isdigit():
        return int(text)
    return next((number for number, name in enumerate(_MONTHS, 1) if name.startswith(text)), 0)


def _since_midnight(parts: re.Match[str]) -> timedelta:
    hour, minute, second = int(parts["hour"]), int(parts["minute"]), int(parts["second"] or 0)
    if hour > 23 or minute > 59 or second > 59:
        raise ValueError(parts[0])
    if parts["half"]:
        hour = hour % 12 + 12 * (parts["half"] == "p")
    microseconds = int(f"{parts['fraction'] or '':0<6}"[:6])
    return timedelta(0, (hour * 60 + minute) * 60 + second, microseconds)


def _offset(parts: re.Match[str]) -> tzinfo | None:
    offset = parts["offset"]
    if offset in (None, "z"):
        return UTC if offset else None
    digits = offset[1:].replace(":", "")
    hours, minutes = divmod(int(digits), 100) if len(digits) > 2 else (int(digits), 0)
    return timezone(timedelta(hours=hours, minutes=minutes) * (-1 if offset[0] == "-" else 1))
