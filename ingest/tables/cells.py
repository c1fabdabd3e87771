"""What one cell means: a level, a flag, a number or a time. Whole columns take shortcuts to the same."""

import math
import re
import unicodedata
from contextlib import suppress
from datetime import date, datetime
from typing import Literal

import numpy as np

from ccrwatch.ingest.errors import InputError
from ccrwatch.ingest.times import parse_time_ms

DecimalMark = Literal["point", "comma"]
DateOrder = Literal["day-first", "month-first"]

# These mean "no value" among numbers, flags and dates. In a column of text, NA is Namibia.
MISSING = frozenset({"", "na", "n/a", "#n/a", "nan", "nat", "null", "none", "missing", "-", "?", ".", "\\n"})
FLAGS = dict.fromkeys(("1", "true", "t", "yes", "y"), True) | dict.fromkeys(
    ("0", "false", "f", "no", "n"), False
)
LABEL_NAMES = frozenset({"label", "target", "class", "fraud", "isfraud", "iscase", "fraudulent"})

PADDING = " \t\r\n\0\u00a0\u3000"
EITHER_MARK = r"[1-9][0-9]{0,2}[.,][0-9]{3}"  # 1,234 and 1.234 each have two readings
DAY_AND_MONTH = r"([0-9]{1,2})[/-]([0-9]{1,2})[/-][0-9]{2}"  # as has 01/02/2024

_PLAIN_NUMBER = re.compile(r"(\d+\.?\d*|\.\d+)(e[+-]?\d+)?|inf(inity)?", re.ASCII)
_GROUPED = re.compile(r"[1-9]\d{0,2}([ ,.'’])(?:\d{2,3}\1)*\d{3}(?!\1)([.,]\d*)?")
_SIGNED = re.compile(r"([-+(]?)[$€£¥₹ ]*([-+]?)(.*?)[$€£¥₹% ]*([-)]?)", re.DOTALL)
_LONGEST_NUMBER = 100
_PLAIN_PUNCTUATION = str.maketrans("‘’“”–—−", "''\"\"---")
_MONTHS = "january february march april may june july august september october november december".split()  # noqa: SIM905
_DATE = re.compile(
    r"(?P<a>\d{1,4}|[a-z]{3,9})(?P<mark>[-/. ])(?P<b>\d{1,2}|[a-z]{3,9})(?:(?P=mark)|, )(?P<c>\d{1,4})"
    r"(?:(?:t|,? )(?P<hour>\d{1,2})(?P<rest>:\d\d(?::\d\d(?:[.,]\d+)?)?) ?(?P<half>[ap]m)? ?(?P<zone>.*))?"
)
_UNIX_DIGITS_PER_MS = {9: 0.001, 10: 0.001, 12: 1, 13: 1, 16: 1000, 19: 1_000_000}


class AmbiguousError(ValueError):
    """The cell has two readings, and nothing says which is meant."""


def column_key(name: str) -> str:
    """`Case Type`, `case_type` and `caseType` are one column."""
    folded = unicodedata.normalize("NFKC", name).casefold()
    return re.sub(r"[\s_-]", "", folded) or folded


def as_text(value: object) -> str:
    """A value of any type as a CSV file would hold it."""
    if value is None or (isinstance(value, float | np.floating) and math.isnan(value)):
        return ""
    if isinstance(value, float | np.floating):
        return repr(float(value)).removesuffix(".0")
    if isinstance(value, date):
        return value.isoformat()
    text = str(value)
    return "" if text == "<NA>" and not isinstance(value, str) else text.strip(PADDING)


def level_key(text: str) -> str:
    """Levels match whatever their letter case, Unicode form, dashes or full stop, and 12.0 matches 12."""
    key = unicodedata.normalize("NFKC", text).casefold().translate(_PLAIN_PUNCTUATION)
    if key.endswith(".0") and key[:-2].lstrip("-").isdigit():
        return key[:-2]
    return key.removesuffix(".") if key[-2:-1].isalpha() else key


def parse_number(text: str, decimal: DecimalMark | None, unit: str = "") -> float:
    """NaN for a missing value. Raises ValueError for anything else that is not a number."""
    typed = unicodedata.normalize("NFKC", text.removesuffix(unit)).lower().replace("−", "-").strip()
    if typed in MISSING:
        return math.nan
    parts = _SIGNED.fullmatch(typed) if len(typed) <= _LONGEST_NUMBER else None
    signs = parts[1] + parts[2] + parts[4] if parts else None
    if not parts or signs not in ("", "+", "-", "()"):
        raise ValueError(text)
    digits = parts[3]
    grouped = _GROUPED.fullmatch(digits)
    if re.fullmatch(EITHER_MARK, digits):
        if decimal is None:
            raise AmbiguousError(text)
        if ("," in digits) == (decimal == "comma"):
            grouped = None
    digits = (digits.replace(grouped[1], "") if grouped else digits).replace(",", ".")
    if not _PLAIN_NUMBER.fullmatch(digits):
        raise ValueError(text)
    return -float(digits) if signs in ("-", "()") else float(digits)


def parse_moment_ms(text: str, order: DateOrder | None, unit_ms: int | None = None) -> float:
    """NaN for a missing value. Raises ValueError for anything else that is not a date or time.

    A number counts `unit_ms` from 1970. Without a unit it is Unix time or YYYYMMDD[hhmmss[SSS]].
    """
    typed = unicodedata.normalize("NFKC", text).lower()
    if typed in MISSING:
        return math.nan
    if unit_ms is not None:
        with suppress(ValueError, OverflowError):
            return round(parse_number(typed, "point") * unit_ms)
    whole, _, fraction = typed.partition(".")
    if (whole + fraction).isdigit():
        if len(whole) in _UNIX_DIGITS_PER_MS:
            per_ms = _UNIX_DIGITS_PER_MS[len(whole)]
            return round(float(typed) * 1000) if per_ms < 1 else int(whole) // int(per_ms)
        if len(whole) in (14, 17):
            typed = f"{whole[:8]}T{whole[8:14]}.{whole[14:] or fraction or 0}"
    elif parts := _DATE.fullmatch(typed):
        typed = _iso_date(parts, order) + _iso_clock(parts)
    try:
        return parse_time_ms(typed)
    except InputError:
        raise ValueError(text) from None


def _iso_date(parts: re.Match[str], order: DateOrder | None) -> str:
    first, second, third = parts["a"], parts["b"], parts["c"]
    if len(first) == 4 and first.isdigit():
        return f"{first}-{_month(second):02}-{int(third):02}"
    if first.isalpha() or second.isalpha():
        is_day_first = second.isalpha()
    elif parts["mark"] == ".":
        is_day_first = True
    elif order is not None:
        is_day_first = order == "day-first"
    elif int(first) != int(second) and max(int(first), int(second)) <= 12:
        raise AmbiguousError(parts[0])
    else:
        is_day_first = int(first) > 12
    day, month = (first, second) if is_day_first else (second, first)
    year = datetime.strptime(third, "%y").year if len(third) == 2 else third
    return f"{year}-{_month(month):02}-{int(day):02}"


def _month(text: str) -> int:
    return next((number for number, name in enumerate(_MONTHS, 1) if name.startswith(text)), 0) or int(text)


def _iso_clock(parts: re.Match[str]) -> str:
    if parts["hour"] is None:
        return ""
    hour = int(parts["hour"])
    if parts["half"]:
        hour = hour % 12 + 12 * (parts["half"] == "pm")
    return f"T{hour:02}{parts['rest']}{parts['zone'].removeprefix('utc').removeprefix('gmt')}"
