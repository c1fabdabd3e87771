"""The rows that a recipe is learned from: those in range, or a seeded sample if they are too many."""

from typing import NamedTuple

import numpy as np
import polars as pl

from ingest.bounds import Range
from ingest.ccr.layout import MAX_ID_BYTES
from ingest.errors import InputError
from ingest.jit import Flags
from ingest.recipe.rows import cases_of, record_order, times_ms_of
from ingest.recipe.rules import Recipe
from ingest.tables.columns import ColumnReader, record_ids

ROW = "\0row"  # counted from 0 over the whole table
MAX_SAMPLE_ROWS = 200_000
MIN_SAMPLE_ROWS = 4_000
MAX_SAMPLE_CELLS = 20_000_000

_DRAW = "\0draw"


class Sample(NamedTuple):
    frame: pl.DataFrame
    table_rows: int
    rows_in_range: int
    longest_id_bytes: int
    cases: int  # in the whole table


def draw_sample(reader: ColumnReader, roles: Recipe, bounds: Range) -> Sample:
    """One pass in bounded memory, after one more to order the rows if there is a range."""
    table = reader.table
    size = min(MAX_SAMPLE_ROWS, max(MIN_SAMPLE_ROWS, MAX_SAMPLE_CELLS // len(table.columns)))
    is_wanted = None if bounds == Range() else _rows_in_range(reader, roles, bounds)
    rng = np.random.default_rng(0)
    kept: list[pl.DataFrame] = []
    rows = longest_id_bytes = cases = 0
    threshold = 1.0  # the sample is the rows with the lowest draws
    for frame in table.frames():
        if roles.id_column:
            ids = record_ids(reader, frame, roles.id_column, MAX_ID_BYTES)
            longest_id_bytes = max(longest_id_bytes, int(ids.str.len_bytes().to_numpy().max()))
        if roles.label_column:
            cases += int(cases_of(reader, frame, roles.label_column, roles.positive).sum())
        draws = rng.random(frame.height)
        is_kept = draws <= threshold
        if is_wanted is not None:
            is_kept &= is_wanted[rows : rows + frame.height]
        kept.append(_subset(frame.with_row_index(ROW, rows).hstack([pl.Series(_DRAW, draws)]), is_kept))
        rows += frame.height
        if sum(map(len, kept)) > 1.5 * size:
            kept, threshold = _lowest_draws(kept, size)
    if not sum(map(len, kept)):
        raise InputError(
            f"{table.path}: no rows{' between --from and --to' if rows else ' below the header'}"
        )
    frame = pl.concat(_lowest_draws(kept, size)[0]).drop(_DRAW)
    return Sample(frame, rows, rows if is_wanted is None else int(is_wanted.sum()), longest_id_bytes, cases)


def _subset(frame: pl.DataFrame, is_kept: Flags) -> pl.DataFrame:
    """A real copy: filtered text alone would keep the buffers of all its block's rows in memory."""
    if is_kept.all():
        return frame
    return pl.read_ipc(frame.filter(is_kept).write_ipc(None).getvalue())


def _lowest_draws(frames: list[pl.DataFrame], size: int) -> tuple[list[pl.DataFrame], float]:
    draws = [frame[_DRAW].to_numpy() for frame in frames]
    threshold = float(np.sort(np.concatenate(draws))[:size][-1])
    return [_subset(frame, drawn <= threshold) for frame, drawn in zip(frames, draws, strict=True)], threshold


def _rows_in_range(reader: ColumnReader, roles: Recipe, bounds: Range) -> Flags:
    """The rows that `encode` will write to this range of its file."""
    frames = reader.table.frames()
    if roles.time_column:
        blocks = [times_ms_of(reader, frame, roles.time_column, roles.time_unit_ms) for frame in frames]
        times_ms = np.concatenate([np.zeros(0, np.int64), *blocks])
        rows = len(times_ms)
    elif bounds.is_timed:
        raise InputError("without --time, --from and --to must be percentages, such as 60%")
    else:
        times_ms, rows = None, sum(frame.height for frame in frames)
    is_wanted = np.zeros(rows, np.bool_)
    is_wanted[record_order(rows, times_ms, roles.seed)[slice(*bounds.positions(rows))]] = True
    return is_wanted if times_ms is None else is_wanted & bounds.holds(times_ms)
