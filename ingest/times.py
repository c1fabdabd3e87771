"""Times and durations as people type them."""

import re
from datetime import UTC, datetime, timedelta

import numpy as np

from ccrwatch.ingest.batch import DAY_MS, HOUR_MS
from ccrwatch.ingest.errors import InputError

EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
MILLISECOND = timedelta(milliseconds=1)
MAX_DURATION_MS = 36_500 * DAY_MS

_UNITS_MS = {
    name: length_ms
    for names, length_ms in {
        "ms": 1,
        "s sec secs second seconds": 1000,
        "m min mins minute minutes": 60_000,
        "h hr hrs hour hours": HOUR_MS,
        "d day days": DAY_MS,
        "w week weeks": 7 * DAY_MS,
    }.items()
    for name in names.split()
}
_AMOUNT = re.compile(r"(\d+(?:\.\d+)?)\s*([a-z]+)\s*")


def parse_time_ms(text: str) -> int:
    """An ISO 8601 date or time. Without an offset it is UTC."""
    try:
        moment = datetime.fromisoformat(text.strip().upper().removesuffix(" UTC"))
    except ValueError:
        raise InputError(f"{text!r} is not a time such as 2025-01-31 or 2025-01-31T09:30:00Z") from None
    return ((moment if moment.tzinfo else moment.replace(tzinfo=UTC)) - EPOCH) // MILLISECOND


def format_time(time_ms: int) -> str:
    """ISO 8601 in UTC, with milliseconds only when there are any."""
    return f"{np.datetime64(int(time_ms), 'ms')}Z".replace(".000Z", "Z")


def parse_duration_ms(text: str) -> int:
    """A duration such as `5d`, `1.5 hours`, `1h30m` or `0`."""
    typed = text.strip().lower()
    amounts = _AMOUNT.findall(typed)
    is_whole = amounts and not _AMOUNT.sub("", typed) and all(unit in _UNITS_MS for _, unit in amounts)
    if not is_whole and typed != "0":
        raise InputError(f"{text!r} is not a duration such as 5d, 12h, 30m or 45s")
    duration_ms = sum(float(number) * _UNITS_MS[unit] for number, unit in amounts)
    if duration_ms > MAX_DURATION_MS:
        raise InputError(f"{text!r} is longer than the limit of 100 years")
    return round(duration_ms)
