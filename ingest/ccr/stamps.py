"""Fixed-width timestamps, read and written a batch at a time."""

from datetime import timedelta
from functools import lru_cache
from zoneinfo import ZoneInfo

import numpy as np

from ccrwatch.ingest.batch import DAY_MS, HOUR_MS
from ccrwatch.ingest.errors import InputError
from ccrwatch.ingest.jit import Bytes, Flags, Ints, inner_kernel, kernel
from ccrwatch.ingest.times import EPOCH, MILLISECOND

DEFAULT_FORMAT = "YYYYMMDDhhmmssSSS"
EPOCH_UNITS_MS = {"epoch_s": 1000, "epoch_ms": 1}
FIRST_MS, LAST_MS = -62_135_596_800_000, 253_402_300_799_999  # the years 1 to 9999

_LETTERS = "YMDhmsS"
_DIGITS = ((2, 4), (2,), (2,), (0, 2), (0, 2), (0, 2), range(10))  # how many of each letter
_YEAR, _MONTH, _DAY, _HOUR, _MINUTE, _SECOND, _FRACTION, _LITERAL = range(8)
_FIRST_BITS = (45, 38, 31, 24, 17, 10, 0)  # of each field, in one integer that a register can hold
_ZERO = ord("0")
_OFFSET_STEP_MS = 900_000  # zones change their offset on a quarter of an hour


def usual_format(time_bytes: int) -> str:
    """The default format, cut short or given a longer fraction."""
    return (DEFAULT_FORMAT + "S" * 6)[:time_bytes]


def check_format(time_format: str, time_bytes: int) -> None:
    if time_format in EPOCH_UNITS_MS:
        if time_bytes > 18:
            raise InputError(f"time_bytes is at most 18 with time_format {time_format}")
        return
    counts = [time_format.count(letter) for letter in _LETTERS]
    if not time_format.isascii() or any(n not in allowed for n, allowed in zip(counts, _DIGITS, strict=True)):
        raise InputError(
            f"time_format {time_format!r} is not a pattern such as {DEFAULT_FORMAT} "
            "or 'DD-MM-YYYY hh:mm:ss', nor epoch_s or epoch_ms"
        )
    if len(time_format) > time_bytes:
        raise InputError(f"time_format {time_format!r} does not fit in time_bytes = {time_bytes}")


def parse_stamps(stamps: Bytes, time_format: str, zone: str) -> tuple[Ints, Flags]:
    """UTC times, and which stamps were sound. The others get the time 0."""
    if time_format in EPOCH_UNITS_MS:
        return _parse_counts(stamps, EPOCH_UNITS_MS[time_format])
    times_ms, is_sound = _parse_calendar(stamps.copy(), *_reading_plan(time_format, stamps.shape[1]))
    if zone != "UTC":
        times_ms[is_sound] -= zone_offsets_ms(times_ms[is_sound], zone, are_local=True)
    return times_ms, is_sound


def format_stamps(times_ms: Ints, time_format: str, zone: str, time_bytes: int) -> Bytes:
    if len(times_ms) and not FIRST_MS <= times_ms.min() <= times_ms.max() <= LAST_MS:
        raise InputError("a record's time is outside the years 1 to 9999")
    if time_format in EPOCH_UNITS_MS:
        counts = times_ms // EPOCH_UNITS_MS[time_format]
        return (counts[:, None] // _place_values(time_bytes) % 10 + _ZERO).astype(np.uint8)
    if zone != "UTC":
        times_ms = times_ms + zone_offsets_ms(times_ms, zone, are_local=False)
    stamps = np.empty((len(times_ms), time_bytes), np.uint8)
    _write_calendar(
        times_ms.copy(), *_writing_plan(time_format, time_bytes), np.zeros(_LITERAL + 1, np.int64), stamps
    )
    return stamps


@lru_cache(maxsize=64)
def _plan(time_format: str, time_bytes: int) -> Ints:
    """For each byte, its field and its digit's place value; or _LITERAL and the byte itself."""
    plan = []
    for position, letter in enumerate(time_format.ljust(time_bytes)):
        if letter == "S":  # in milliseconds; finer digits are worth 0
            plan.append((_FRACTION, 100 // 10 ** time_format[:position].count(letter)))
        elif letter in _LETTERS:
            plan.append((_LETTERS.index(letter), 10 ** time_format[position + 1 :].count(letter)))
        else:
            plan.append((_LITERAL, ord(letter)))
    return np.array(plan, np.int64)


@lru_cache(maxsize=64)
def _reading_plan(time_format: str, time_bytes: int) -> tuple[Ints, int]:
    """Each byte's least value, range, and worth in the packed fields. And the century, if it is left out."""
    plan = [
        (value, 0, 0) if field == _LITERAL else (_ZERO, 9, value << _FIRST_BITS[field])
        for field, value in _plan(time_format, time_bytes).tolist()
    ]
    return np.array(plan, np.int64), 0 if time_format.count("Y") == 4 else 2000 << _FIRST_BITS[_YEAR]


@kernel
def _parse_calendar(stamps: Bytes, plan: Ints, century: int) -> tuple[Ints, Flags]:
    times_ms = np.zeros(len(stamps), np.int64)
    is_sound = np.zeros(len(stamps), np.bool_)
    for row in range(len(stamps)):
        packed, misfit = century, 0
        for place in range(len(plan)):
            digit = stamps[row, place] - plan[place, 0]
            misfit |= digit | (plan[place, 1] - digit)  # negative if it is out of range
            packed += digit * plan[place, 2]
        year, month, day = packed >> _FIRST_BITS[_YEAR], _field(packed, _MONTH), _field(packed, _DAY)
        hour, minute, second = _field(packed, _HOUR), _field(packed, _MINUTE), _field(packed, _SECOND)
        if not (misfit >= 0 and year > 0 and 1 <= month <= 12 and hour < 24 and minute < 60 and second < 60):
            continue
        days = _days_to_month(year, month) + day - 1
        if day > 0 and (day <= 28 or days < _days_to_month(year, month + 1)):
            is_sound[row] = True
            clock_ms = ((hour * 60 + minute) * 60 + second) * 1000 + _field(packed, _FRACTION)
            times_ms[row] = days * DAY_MS + clock_ms
    return times_ms, is_sound


@inner_kernel
def _field(packed: int, field: int) -> int:
    return (packed & ((1 << _FIRST_BITS[field - 1]) - 1)) >> _FIRST_BITS[field]


@inner_kernel
def _days_to_month(year: int, month: int) -> int:
    """Days from 1970 to the first of a month (1 to 13). Counted from March, leap days come last."""
    if month < 3:
        year, month = year - 1, month + 12
    return 365 * year + year // 4 - year // 100 + year // 400 + (153 * (month - 3) + 2) // 5 - 719_468


@lru_cache(maxsize=8)
def _writing_plan(time_format: str, time_bytes: int) -> tuple[Bytes, Bytes]:
    """Each byte's field, and what the byte is for each value of that field."""
    plan, values = _plan(time_format, time_bytes), np.arange(10_001)  # in a zone, 9999 may have ended
    characters = np.full((time_bytes, len(values)), _ZERO, np.uint8)
    for place, (field, value) in enumerate(plan.tolist()):
        if field == _LITERAL:
            characters[place] = value
        elif value:
            characters[place] = _ZERO + values // value % 10
    return plan[:, 0].astype(np.uint8), characters


@inner_kernel
def _write_calendar(times_ms: Ints, field_at: Bytes, characters: Bytes, fields: Ints, stamps: Bytes) -> None:
    first_day = next_month = 0
    for row in range(len(times_ms)):
        day, clock_ms = times_ms[row] // DAY_MS, times_ms[row] % DAY_MS
        if not first_day <= day < next_month:
            months = 1970 * 12 + day * 4800 // 146_097 + 1  # by the mean month's length, and never too few
            while _days_to_month(months // 12, months % 12 + 1) > day:
                months -= 1
            fields[_YEAR], fields[_MONTH] = months // 12, months % 12 + 1
            first_day = _days_to_month(fields[_YEAR], fields[_MONTH])
            next_month = _days_to_month(fields[_YEAR], fields[_MONTH] + 1)
        fields[_DAY], fields[_HOUR] = day - first_day + 1, clock_ms // HOUR_MS
        fields[_MINUTE], fields[_SECOND] = clock_ms // 60_000 % 60, clock_ms // 1000 % 60
        fields[_FRACTION] = clock_ms % 1000
        for place in range(len(field_at)):
            stamps[row, place] = characters[place, np.uint64(fields[field_at[place]])]


def _place_values(digits: int) -> Ints:
    return 10 ** np.arange(digits - 1, -1, -1, dtype=np.int64)


def _parse_counts(stamps: Bytes, unit_ms: int) -> tuple[Ints, Flags]:
    digits = stamps - np.uint8(_ZERO)  # anything but a digit wraps past 9
    counts = digits.astype(np.int64) @ _place_values(stamps.shape[1])
    is_sound = (digits <= 9).all(axis=1) & (counts <= LAST_MS // unit_ms)
    return np.where(is_sound, counts, 0) * unit_ms, is_sound


def zone_offsets_ms(times_ms: Ints, zone: str, are_local: bool) -> Ints:
    inside = np.clip(times_ms, FIRST_MS + 2 * DAY_MS, LAST_MS - 2 * DAY_MS)
    steps, step_of_row = np.unique(inside // _OFFSET_STEP_MS, return_inverse=True)
    rules = ZoneInfo(zone)
    moments = (EPOCH + step * _OFFSET_STEP_MS * MILLISECOND for step in steps.tolist())
    local = (moment.replace(tzinfo=rules) if are_local else moment.astimezone(rules) for moment in moments)
    offsets_ms = [(moment.utcoffset() or timedelta()) // MILLISECOND for moment in local]
    return np.array(offsets_ms, np.int64)[step_of_row]
