"""A table's rows as records: their times, their order and which are cases."""

import re
from collections.abc import Sequence

import numpy as np
import polars as pl

from ccrwatch.ingest.batch import DAY_MS
from ccrwatch.ingest.ccr.stamps import FIRST_MS, LAST_MS
from ccrwatch.ingest.jit import Flags, Ints
from ccrwatch.ingest.tables.cells import MISSING, as_text
from ccrwatch.ingest.tables.columns import ColumnReader, texts
from ccrwatch.ingest.tables.moments import SERIAL_ORIGIN_MS, DateStyle
from ccrwatch.ingest.tables.numbers import label_key

_SERIALS = 29_221, 73_051  # 1980 to 2100 in a spreadsheet; as days from 1970, 2050 and later
_DAY_AND_HOUR = "(0[1-9]|1[0-2])(0[1-9]|[12][0-9]|3[01])([01][0-9]|2[0-3])"
_PACKED_OR_UNIX = f"^(20[0-9]{{2}}{_DAY_AND_HOUR}|2[0-9]{_DAY_AND_HOUR}([0-5][0-9]){{1,2}})$"
_PACKED_MINUTES = f"^20[0-9]{{2}}{_DAY_AND_HOUR}[0-5][0-9]$"


def time_origin_ms(reader: ColumnReader, column: str, unit_ms: int | None) -> int:
    """From when the time column's numbers count. Refuses digits that Unix time would misread."""
    if reader.head is None:
        return 0
    typed = texts(reader.head[column])
    if unit_ms is None:
        if typed.str.contains(_PACKED_OR_UNIX).all() and not typed.str.contains(_PACKED_MINUTES).all():
            cause = "could be a date's digits or Unix time; write it as 2025-01-31T09:30, or pass --time-unit"
            raise reader.cell_error(reader.head, column, 0, cause)
        return 0
    days = typed.str.replace(",", ".", literal=True).cast(pl.Float64, strict=False)
    return SERIAL_ORIGIN_MS if unit_ms == DAY_MS and days.is_between(*_SERIALS).fill_null(False).all() else 0


def times_ms_of(reader: ColumnReader, frame: pl.DataFrame, column: str, style: DateStyle) -> Ints:
    moments_ms = reader.moments_ms(frame, column, style).values
    is_sound = (moments_ms >= FIRST_MS) & (moments_ms <= LAST_MS)
    if not is_sound.all():
        row = int(is_sound.argmin())
        advice = ""
        if style.unit_ms is None and re.fullmatch(r"\d+([.,]\d+)?", texts(frame[column])[row]):
            advice = "; if it is a count, give `recipe` a --time-unit (d for a spreadsheet's serial numbers)"
        raise reader.cell_error(frame, column, row, f"is not a time such as 2025-01-31T09:30:00Z{advice}")
    return moments_ms.astype(np.int64)


def record_order(rows: int, times_ms: Ints | None, seed: int) -> Ints:
    """The row of each record: by time, or shuffled, since a table may be sorted by anything."""
    if times_ms is None:  # raw bits, because numpy keeps those the same from version to version
        return np.argsort(np.random.PCG64(seed).random_raw(rows), kind="stable")
    return np.argsort(times_ms, kind="stable")


def cases_of(reader: ColumnReader, frame: pl.DataFrame, column: str, positive: Sequence[str]) -> Flags:
    wanted = set(map(label_key, positive)) or {True}
    typed = frame[column] if frame[column].dtype == pl.String else texts(frame[column])
    typed, cases = typed.fill_null(""), []
    usual = typed[len(typed) // 2]  # most labels are alike, and comparing is faster than hashing
    is_other = (typed != usual).to_numpy(writable=True)
    is_other[is_other.argmin()] = True  # its first cell stands for them all
    rows = np.flatnonzero(is_other)
    others = typed.gather(rows)
    for text in others.unique(maintain_order=True).to_list():
        key = label_key(as_text(text))
        if not positive and not isinstance(key, bool) and key not in MISSING:
            cause = "is not 0 or 1, true or false, yes or no; name the label of a case with --positive"
            raise reader.cell_error(frame, column, (typed == text).arg_true()[0], cause)
        if key in wanted:
            cases.append(text)
    is_case = np.full(len(typed), usual in cases)
    is_case[rows] = others.is_in(cases).to_numpy() if cases else False
    return is_case
