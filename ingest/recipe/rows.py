"""A table's rows as records: their times, their order and which are cases."""

import numpy as np
import polars as pl

from ccrwatch.ingest.ccr.stamps import FIRST_MS, LAST_MS
from ccrwatch.ingest.jit import Flags, Ints
from ccrwatch.ingest.tables.cells import FLAGS, MISSING, level_key
from ccrwatch.ingest.tables.columns import ColumnReader, texts


def times_ms_of(reader: ColumnReader, frame: pl.DataFrame, column: str, unit_ms: int | None) -> Ints:
    moments_ms = reader.moments_ms(frame, column, unit_ms).values
    is_sound = (moments_ms >= FIRST_MS) & (moments_ms <= LAST_MS)
    if not is_sound.all():
        row = int(is_sound.argmin())
        is_number = unit_ms is None and texts(frame[column])[row].replace(".", "", 1).isdigit()
        advice = "; if it counts seconds or days, give `recipe` a --time-unit" if is_number else ""
        raise reader.cell_error(frame, column, row, f"is not a time such as 2025-01-31T09:30:00Z{advice}")
    return moments_ms.astype(np.int64)


def record_order(rows: int, times_ms: Ints | None, seed: int) -> Ints:
    """The row of each record: by time, or shuffled, since a table may be sorted by anything."""
    if times_ms is None:  # raw bits, because numpy keeps those the same from version to version
        return np.argsort(np.random.PCG64(seed).random_raw(rows), kind="stable")
    return np.argsort(times_ms, kind="stable")


def cases_of(reader: ColumnReader, frame: pl.DataFrame, column: str, positive: str | None) -> Flags:
    typed = texts(frame[column])
    cases = []
    for text in typed.unique(maintain_order=True).to_list():
        key = level_key(text)
        if positive is None and key not in FLAGS and key not in MISSING:
            cause = "is not 0 or 1, true or false, yes or no; name the label of a case with --positive"
            raise reader.cell_error(frame, column, (typed == text).arg_true()[0], cause)
        wanted = level_key((positive or "1").strip())
        if FLAGS.get(key, key) == FLAGS.get(wanted, wanted):
            cases.append(text)
    return typed.is_in(pl.Series(cases, dtype=pl.String).to_list()).to_numpy()
