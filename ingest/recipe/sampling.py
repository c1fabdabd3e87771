"""The rows that a recipe is learned from: those in range, or a seeded sample if they are too many."""

from collections.abc import Collection
from typing import NamedTuple

import numpy as np
import polars as pl

from ccrwatch.ingest.bounds import Range
from ccrwatch.ingest.ccr.layout import MAX_ID_BYTES
from ccrwatch.ingest.errors import InputError
from ccrwatch.ingest.jit import Ints
from ccrwatch.ingest.recipe.rows import cases_of, record_order, times_ms_of
from ccrwatch.ingest.recipe.rules import Recipe
from ccrwatch.ingest.tables.columns import ColumnReader, record_id_spans, texts
from ccrwatch.ingest.tables.delimited import PLACE

MAX_SAMPLE_ROWS = 200_000
MIN_SAMPLE_ROWS = 4_000
MAX_SAMPLE_CELLS = 20_000_000


class Sample(NamedTuple):
    frame: pl.DataFrame
    first_row: int  # of the frame, counted from 0 over the whole table
    table_rows: int
    rows_in_range: int
    longest_id_bytes: int
    case_labels: set[str]  # as typed, in the whole table


def draw_sample(reader: ColumnReader, roles: Recipe, bounds: Range, numeric: Collection[str]) -> Sample:
    """Skim the table for its rows, then parse only the chosen ones."""
    table = reader.table
    if bounds.is_timed and not roles.time_column:
        raise InputError("without --time, --from and --to must be percentages, such as 60%")
    time_column = roles.time_column if bounds != Range() else None
    places, times_ms = [], []
    longest_id_bytes = 0
    case_labels: set[str] = set()
    for frame in table.skim([name for name in (roles.id_column, time_column, roles.label_column) if name]):
        places.append(frame[PLACE].to_numpy())
        if time_column:
            times_ms.append(times_ms_of(reader, frame, time_column, roles.time_style))
        if roles.id_column:
            ids = record_id_spans(reader, frame, roles.id_column, MAX_ID_BYTES)
            longest_id_bytes = max(longest_id_bytes, int((ids.stops - ids.starts).max()))
        if roles.label_column:
            is_case = cases_of(reader, frame, roles.label_column, roles.positive)
            case_labels.update(texts(frame[roles.label_column].filter(is_case)).unique())
    table_rows = sum(map(len, places))
    rows = _rows_in_range(table_rows, np.concatenate(times_ms) if times_ms else None, roles.seed, bounds)
    if not len(rows):
        raise InputError(
            f"{table.path}: no rows {'between --from and --to' if places else 'below the header'}"
        )
    size = min(len(rows), MAX_SAMPLE_ROWS, max(MIN_SAMPLE_ROWS, MAX_SAMPLE_CELLS // len(table.columns)))
    chosen = np.sort(np.random.default_rng(0).choice(rows, size, replace=False))
    frame = table.rows_at(np.concatenate(places)[chosen], numeric)
    return Sample(frame, int(chosen[0]), table_rows, len(rows), longest_id_bytes, case_labels)


def _rows_in_range(table_rows: int, times_ms: Ints | None, seed: int, bounds: Range) -> Ints:
    """The rows that `encode` will write to this range of its file."""
    if bounds == Range():
        return np.arange(table_rows)
    rows = record_order(table_rows, times_ms, seed)[slice(*bounds.positions(table_rows))]
    return np.sort(rows if times_ms is None else rows[bounds.holds(times_ms[rows])])
