"""Turn a whole table into records in time order."""

from __future__ import annotations

import tempfile
import zlib
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import IO

import numpy as np
import polars as pl
from numpy.typing import NDArray

from ccrwatch.ingest.batch import DAY_MS, Batch, id_keys
from ccrwatch.ingest.ccr.files import BATCH_BYTES
from ccrwatch.ingest.errors import InputError
from ccrwatch.ingest.jit import Bytes, Flags, Ints
from ccrwatch.ingest.labels import Label
from ccrwatch.ingest.recipe.coding import Coder
from ccrwatch.ingest.recipe.rows import cases_of, record_order, times_ms_of
from ccrwatch.ingest.recipe.rules import Recipe
from ccrwatch.ingest.tables.columns import ColumnReader, record_ids
from ccrwatch.ingest.tables.delimited import PLACE
from ccrwatch.ingest.tables.moments import DateOrder
from ccrwatch.ingest.tables.numbers import DecimalMark
from ccrwatch.ingest.tables.table import Table
from ccrwatch.ingest.times import format_time

UNTIMED_START_MS = 1_735_689_600_000  # 2025-01-01
UNTIMED_DAYS = 30


@dataclass(frozen=True)
class Settings:
    with_labels: bool = False
    start_ms: int | None = None  # these two space the rows of a table without a time column
    days: int = UNTIMED_DAYS
    decimal: DecimalMark | None = None
    date_order: DateOrder | None = None


class EncodedTable:
    """Reads the table once. Codes wait in a nameless file in `scratch`; only ids and times stay in memory."""

    def __init__(
        self, path: Path | str, recipe: Recipe, settings: Settings, scratch: Path | None = None
    ) -> None:
        if settings.with_labels and not recipe.label_column:
            raise InputError("the recipe has no label column; learn it again with --label")
        self._recipe, self._settings = recipe, settings
        self._table = Table(
            path, [*recipe.feature_names, *filter(None, (recipe.id_column, recipe.time_column))]
        )
        self._reader = ColumnReader(self._table, settings.decimal, settings.date_order, recipe.spelling)
        with tempfile.TemporaryFile(dir=scratch) as spool:
            rows = self._read(spool)
            self._codes: Bytes = np.memmap(spool, np.uint8, "r", shape=(rows.height, len(recipe.features)))
        self.records = rows.height
        self._ids = self._distinct_ids(rows) if recipe.id_column else self._numbered_ids()
        times_ms = rows["time_ms"].to_numpy() if recipe.time_column else None
        self._order = record_order(self.records, times_ms, recipe.seed)
        self.times_ms = self._spaced_times_ms() if times_ms is None else times_ms[self._order]
        if times_ms is not None and (self.times_ms != times_ms).any():
            self.notes.append(f"The rows were not in order of {recipe.time_column}; the records are.")
        self._is_case: Flags = (
            rows["is_case"].to_numpy() if settings.with_labels else np.zeros(self.records, np.bool_)
        )

    def batches(self) -> Iterator[Batch]:
        step = max(1, BATCH_BYTES // self._recipe.layout.record_bytes)
        for start in range(0, self.records, step):
            rows = self._order[start : start + step]
            yield Batch(self._ids[rows], self.times_ms[start : start + step], self._codes.take(rows, axis=0))

    def labels(self) -> list[Label]:
        """The cases, in time order. Other rows stay unknown: a 0 is rarely an analyst's verdict."""
        return list(map(Label, self._ids[self._order[self._is_case[self._order]]].astype(str).tolist()))

    def _read(self, spool: IO[bytes]) -> pl.DataFrame:
        """Write the codes to `spool`, and return the rest of what is known of each row."""
        recipe, reader, table = self._recipe, self._reader, self._table
        id_column = recipe.id_column and table.require(recipe.id_column)
        time_column = recipe.time_column and table.require(recipe.time_column)
        label_column = (
            self._settings.with_labels and recipe.label_column and table.require(recipe.label_column)
        )
        coder = Coder(reader, recipe)
        blocks = []
        for frame in table.frames(coder.numeric_columns):
            block: dict[str, object] = {"place": frame[PLACE]}
            times_ms = None
            if id_column:
                block["id"] = record_ids(reader, frame, id_column, recipe.id_bytes)
            if time_column:
                block["time_ms"] = times_ms = times_ms_of(reader, frame, time_column, recipe.time_style)
            if label_column:
                block["is_case"] = cases_of(reader, frame, label_column, recipe.positive)
            spool.write(coder.codes(frame, times_ms).data)
            blocks.append(pl.DataFrame(block))
        if not blocks:
            raise InputError(f"{table.path}: no rows below the header")
        spool.flush()
        self.notes = table.notes + coder.finish()
        return pl.concat(blocks)

    def _distinct_ids(self, rows: pl.DataFrame) -> NDArray[np.bytes_]:
        ids, packed = rows["id"], _as_bytes(rows["id"])
        keys = np.sort(id_keys(packed))
        if (keys[1:] == keys[:-1]).any() and ids.n_unique() < len(ids):
            repeated = ids.filter(~ids.is_first_distinct())[0]
            first, second = rows["place"].filter(ids == repeated)[:2]
            cause = f"the id {repeated!r} is also on {self._table.place(first)}; each row needs its own"
            raise self._table.error(second, cause)
        return packed

    def _is_own_table(self) -> bool:
        """Whether the recipe was learned from this table. Any other must not reuse its ids and times."""
        rows, row, checksum = (*self._recipe.own_table, 0, 0, 0)[:3]
        return 0 <= row < rows == self.records and zlib.crc32(self._codes[row].data) == checksum

    def _numbered_ids(self) -> NDArray[np.bytes_]:
        prefix = "" if self._is_own_table() else f"{zlib.crc32(self._codes.data):08x}-"
        self.notes.append(
            f"There is no id column, so the rows are numbered {prefix}1 to {prefix}{self.records}."
        )
        return _as_bytes(prefix + pl.int_range(1, self.records + 1, eager=True).cast(pl.String))

    def _spaced_times_ms(self) -> Ints:
        start_ms, days = self._settings.start_ms, self._settings.days
        if start_ms is None:
            start_ms = UNTIMED_START_MS + (0 if self._is_own_table() else days * DAY_MS)
        self.notes.append(
            f"There is no time column, so the rows are shuffled (seed {self._recipe.seed}) "
            f"and spaced evenly over {days} days from {format_time(start_ms)}."
        )
        return start_ms + (np.arange(self.records) * (days * DAY_MS / self.records)).astype(np.int64)


def _as_bytes(ids: pl.Series) -> NDArray[np.bytes_]:
    width = int(ids.str.len_bytes().to_numpy().max())
    return np.frombuffer(ids.str.pad_end(width, "\0").str.join("").cast(pl.Binary)[0], f"S{width}")
