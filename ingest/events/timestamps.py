"""A shortcut for the usual spellings of time. polars' costs as much as all the rest of a small batch."""

import numpy as np

from ccrwatch.ingest.batch import DAY_MS
from ccrwatch.ingest.jit import Bytes, Floats, Ints, kernel

_MONTH_STARTS = np.arange("1900-01", "2200-02", dtype="M8[M]").astype("M8[D]").astype(np.int64)
_DASH, _COLON, _POINT, _PLUS, _SPACE, _T, _Z, _ZERO = b"-:.+ TZ0"


def plain_times_ms(texts: list[str], unit_ms: int, origin_ms: int = 0) -> Floats:
    """As `moments.parse_moment_ms` for whole numbers and RFC 3339 times, and NaN for any other text."""
    joined = np.frombuffer("".join(texts).encode("ascii", "replace"), np.uint8)
    return _times_ms(joined, np.fromiter(map(len, texts), np.int64, len(texts)), unit_ms, origin_ms)


@kernel
def _times_ms(joined: Bytes, lengths: Ints, unit_ms: int, origin_ms: int) -> Floats:
    times_ms, start = np.full(len(lengths), np.nan), 0
    for row, length in enumerate(lengths):
        text = joined[start : start + length]
        start += length
        if length >= 19:
            times_ms[row] = _rfc3339_ms(text)
        elif 0 < length <= 13:
            count = _digits(text, 0, length)
            if count < 0:
                continue
            if unit_ms and float(count) * unit_ms < 2.0**53:
                times_ms[row] = count * unit_ms + origin_ms
            elif not unit_ms and length in (10, 13):
                times_ms[row] = count * 1000 if length == 10 else count
    return times_ms


@kernel
def _rfc3339_ms(text: Bytes) -> float:
    if text[4] != _DASH or text[7] != _DASH or text[13] != _COLON or text[16] != _COLON:
        return np.nan
    year, month, day = _digits(text, 0, 4), _digits(text, 5, 2), _digits(text, 8, 2)
    hour, minute, second = _digits(text, 11, 2), _digits(text, 14, 2), _digits(text, 17, 2)
    is_clock = 0 <= hour < 24 and 0 <= minute < 60 and 0 <= second < 60
    if not (is_clock and text[10] in (_T, _SPACE) and 1900 <= year < 2200 and 1 <= month <= 12 and day >= 1):
        return np.nan
    months = (year - 1900) * 12 + month - 1
    days = _MONTH_STARTS[months] + day - 1
    if days >= _MONTH_STARTS[months + 1]:
        return np.nan
    time_ms, end = days * DAY_MS + ((hour * 60 + minute) * 60 + second) * 1000, 19
    if len(text) > 20 and text[19] == _POINT and _ZERO <= text[20] <= _ZERO + 9:
        end += 1
        while end < len(text) and _ZERO <= text[end] <= _ZERO + 9:
            end += 1
        places = min(3, end - 20)
        time_ms += _digits(text, 20, places) * 10 ** (3 - places)
    if end == len(text) or (end == len(text) - 1 and text[end] == _Z):
        return float(time_ms)
    if end == len(text) - 6 and text[end] in (_PLUS, _DASH) and text[end + 3] == _COLON:
        hours, minutes = _digits(text, end + 1, 2), _digits(text, end + 4, 2)
        if 0 <= hours < 24 and 0 <= minutes < 60:
            return float(time_ms + (hours * 60 + minutes) * (60_000 if text[end] == _DASH else -60_000))
    return np.nan


@kernel
def _digits(text: Bytes, start: int, count: int) -> int:
    """The number that they spell, or -1."""
    number = 0
    for place in range(start, start + count):
        digit = int(np.int64(text[place])) - _ZERO
        if not 0 <= digit <= 9:
            return -1
        number = number * 10 + digit
    return number
