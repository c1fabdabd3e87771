"""Turn a whole table into records in time order."""

from __future__ import annotations

import zlib
from collections.abc import Iterator
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from ccrwatch.ingest.batch import DAY_MS, Batch, id_keys
from ccrwatch.ingest.ccr.files import BATCH_BYTES, MAX_BATCH_RECORDS
from ccrwatch.ingest.errors import InputError
from ccrwatch.ingest.history import Events, History, Verdicts
from ccrwatch.ingest.jit import Flags, Ints, Keys
from ccrwatch.ingest.labels import Label, Labels
from ccrwatch.ingest.recipe.encoder import Encoder
from ccrwatch.ingest.recipe.misfits import Misfits
from ccrwatch.ingest.recipe.readers import TableReader
from ccrwatch.ingest.recipe.rows import cases_of, record_order
from ccrwatch.ingest.recipe.rules import Recipe
from ccrwatch.ingest.spool import Spool
from ccrwatch.ingest.tables.columns import ColumnReader
from ccrwatch.ingest.tables.delimited import PLACE
from ccrwatch.ingest.tables.moments import DateOrder
from ccrwatch.ingest.tables.numbers import DecimalMark
from ccrwatch.ingest.tables.table import Table
from ccrwatch.ingest.times import format_time
from ccrwatch.ingest.verdict import DEFAULT_LABEL_DELAY_MS, Finding

UNTIMED_START_MS = 1_735_689_600_000  # 2025-01-01
UNTIMED_DAYS = 30
NO_LABELS = "Warning: no labels were given, so the history knows of no confirmed case."


@dataclass(frozen=True)
class Settings:
    with_labels: bool = False  # read the label column, which must be there
    start_ms: int | None = None  # these two space the rows of a table without a time column
    days: int = UNTIMED_DAYS
    decimal: DecimalMark | None = None
    date_order: DateOrder | None = None
    labels: Labels | None = None  # for the history; without them, it takes any label column's
    label_delay_ms: int = DEFAULT_LABEL_DELAY_MS
    with_details: bool = False  # a recipe with entities gives them anyway


class EncodedTable:
    """Reads the table once, into nameless files in `scratch`.

    A record's time stays in memory, and its row too if the table is not in time order.
    """

    def __init__(
        self, path: Path | str, recipe: Recipe, settings: Settings, scratch: Path | None = None
    ) -> None:
        if settings.with_labels and not recipe.label_column:
            raise InputError("the recipe has no label column; learn it again with --label")
        self._recipe, self._settings = recipe, settings
        self._table = Table(path, [*recipe.columns, *filter(None, (recipe.id_column, recipe.time_column))])
        self._cells = ColumnReader(self._table, settings.decimal, settings.date_order, recipe.spelling)
        self._reader = TableReader(self._cells, recipe)
        self._encoder = Encoder(recipe, self._reader)
        self._spool = Spool(scratch)
        self._case_rows = self._read()
        self.records = len(self._spool)
        self._step = max(1, min(BATCH_BYTES // recipe.layout.record_bytes, MAX_BATCH_RECORDS))
        self.arrangement: list[str] = []  # the notes on how rows were numbered and ordered
        self._id_prefix = self._check_ids() if recipe.id_column else self._numbering()
        self.order, self.times_ms = self._in_order()  # each record's row, or None if the two are alike
        self.notes += self.arrangement
        if recipe.history and settings.labels is None and not len(self._case_rows):
            self.notes.append(NO_LABELS)

    def batches(self, step: int | None = None) -> Iterator[Batch]:
        """A new pass, which builds the history again."""
        history = History(self._recipe.history) if self._recipe.history else None
        for batch, verdicts, before in self._with_verdicts(step):
            yield self._encoder.add_history(batch, history, verdicts, before).batch

    def events(self) -> Iterator[tuple[Events, Verdicts | None, Ints | None]]:
        """Arguments for `History.update`. Verdicts later than the last row come after it."""
        for batch, verdicts, before in self._with_verdicts():
            yield self._encoder.columns.events(batch), verdicts, before

    def without_codes(self, records: slice) -> Batch:
        return self._records(records, codes=False)

    def labels(self) -> list[Label]:
        """The cases, in time order. Other rows stay unknown: a 0 is rarely an analyst's verdict."""
        rows = self._case_rows if self.order is None else self.order[np.isin(self.order, self._case_rows)]
        return list(map(Label, self._ids(rows).astype(str).tolist()))

    def contexts(self, ids: NDArray[np.bytes_]) -> dict[bytes, bytes]:
        """The `context` headers of these records, from another pass. Rows are found by their id column."""
        found: dict[bytes, bytes] = {}
        has_any = len(ids) and self._recipe.id_column and self._recipe.context_columns
        for frame in self._table.frames(self._reader.numeric_columns) if has_any else ():
            batch = self._encoder.read(frame, contexts=True)
            wanted = batch[np.isin(id_keys(batch.ids), id_keys(ids))]
            if wanted.details and wanted.details.contexts is not None:
                found |= zip(wanted.ids.tolist(), wanted.details.contexts.tolist(), strict=True)
        return found

    def _read(self) -> Ints:
        """Fill the spool, and return the rows that the label column marks."""
        recipe, settings, table = self._recipe, self._settings, self._table
        label_column = None
        if recipe.label_column and settings.with_labels:
            label_column = table.require(recipe.label_column)
        elif recipe.label_column and recipe.history and settings.labels is None:
            label_column = table.find(recipe.label_column)
        misfits, cases = Misfits(table, recipe), [np.zeros(0, np.int64)]
        for frame in table.frames(self._reader.numeric_columns):
            batch = self._encoder.read(frame, details=settings.with_details or bool(recipe.history))
            if label_column:
                is_case = cases_of(self._cells, frame, label_column, recipe.positive)
                cases.append(len(self._spool) + np.flatnonzero(is_case))
            misfits.count(frame, batch.codes)
            self._spool.append(batch)
        if not len(self._spool):
            raise InputError(f"{table.path}: no rows below the header")
        self.notes = table.notes + misfits.notes()
        return np.concatenate(cases)

    def _slices(self, step: int | None = None) -> Iterator[slice]:
        step = step or self._step
        return (slice(at, min(at + step, self.records)) for at in range(0, self.records, step))

    def _records(self, records: slice | Ints, codes: bool = True) -> Batch:
        rows = records if self.order is None else self.order[records]
        batch = replace(self._spool.read(rows, codes), times_ms=self.times_ms[records].copy())
        return batch if self._id_prefix is None else replace(batch, ids=self._ids(rows))

    def _ids(self, rows: slice | Ints) -> NDArray[np.bytes_]:
        if self._id_prefix is None:
            return self._spool.ids(rows)
        numbers = 1 + (np.arange(rows.start, rows.stop) if isinstance(rows, slice) else rows)
        return np.strings.add(self._id_prefix.encode(), numbers.astype(f"S{len(str(self.records))}"))

    def _with_verdicts(self, step: int | None = None) -> Iterator[tuple[Batch, Verdicts | None, Ints | None]]:
        if not self._recipe.history:
            yield from ((self._records(records), None, None) for records in self._slices(step))
            return
        verdicts, arrivals_ms = self._verdicts()
        before, first = np.searchsorted(self.times_ms, arrivals_ms, side="right"), 0
        for records in self._slices(step):
            last = int(np.searchsorted(before, records.stop + (records.stop == self.records)))
            yield self._records(records), verdicts[first:last], before[first:last] - records.start
            first = last

    def _verdicts(self) -> tuple[Verdicts, Ints]:
        """On the table's own rows, in the order of their arrival, with its time."""
        labels = self._settings.labels or Labels({label.id: [label] for label in self.labels()})
        found = [
            (verdict.labelled_at_ms, records.start + row, verdict.finding == Finding.CASE)
            for records in (self._slices() if labels.by_id else ())
            for row, verdict in labels.verdicts(self.without_codes(records), self._settings.label_delay_ms)
        ]
        columns = np.array(found, np.int64).reshape(-1, 3)
        arrivals_ms, places, is_case = columns[np.argsort(columns[:, 0], kind="stable")].T.copy()
        flags: Flags = is_case == 1
        return Verdicts(self._events_at(places), arrivals_ms, flags), arrivals_ms

    def _events_at(self, places: Ints) -> Events:
        distinct, which = np.unique(places, return_inverse=True)
        parts = [
            self._records(records)[inside - records.start]
            for records in self._slices()
            if len(inside := distinct[slice(*np.searchsorted(distinct, [records.start, records.stop]))])
        ]
        return self._encoder.columns.events(Batch.join(parts or [self._records(slice(0, 0))])[which])

    def _check_ids(self) -> str | None:
        keys: Keys = np.empty(self.records, np.uint64)
        for rows in self._slices():
            keys[rows] = id_keys(self._spool.ids(rows))
        keys.sort()
        repeated, seen = keys[1:][keys[1:] == keys[:-1]], dict[bytes, int]()
        for rows in self._slices() if len(repeated) else ():
            ids = self._spool.ids(rows)
            for at in np.flatnonzero(np.isin(id_keys(ids), repeated)).tolist():
                if (first := seen.setdefault(ids[at], rows.start + at)) != rows.start + at:
                    places = np.concatenate([frame[PLACE].to_numpy() for frame in self._table.skim(())])
                    cause = f"the id {ids[at].decode()!r} is also on {self._table.place(places[first])}"
                    raise self._table.error(places[rows.start + at], f"{cause}; each row needs its own")
        return None

    def _is_own_table(self) -> bool:
        """Whether the recipe was learned from this table. Any other must not reuse its ids and times."""
        rows, row, checksum = (*self._recipe.own_table, 0, 0, 0)[:3]
        return (
            0 <= row < rows == self.records and zlib.crc32(self._spool.codes[row : row + 1].data) == checksum
        )

    def _numbering(self) -> str:
        prefix = ""
        if not self._is_own_table():
            checksum = 0
            for rows in self._slices():
                checksum = zlib.crc32(self._spool.codes[rows].data, checksum)
            prefix = f"{checksum:08x}-"
        self.arrangement.append(
            f"There is no id column, so the rows are numbered {prefix}1 to {prefix}{self.records}."
        )
        return prefix

    def _in_order(self) -> tuple[Ints | None, Ints]:
        if not self._recipe.time_column:
            return record_order(self.records, None, self._recipe.seed), self._spaced_times_ms()
        times_ms = self._spool.times_ms[:]
        if (times_ms[1:] >= times_ms[:-1]).all():
            return None, times_ms
        self.arrangement.append(f"The rows were not in order of {self._recipe.time_column}; the records are.")
        order = record_order(self.records, times_ms, self._recipe.seed)
        return order, times_ms[order]

    def _spaced_times_ms(self) -> Ints:
        start_ms, days = self._settings.start_ms, self._settings.days
        if start_ms is None:
            start_ms = UNTIMED_START_MS + (0 if self._is_own_table() else days * DAY_MS)
        self.arrangement.append(
            f"There is no time column, so the rows are shuffled (seed {self._recipe.seed}) "
            f"and spaced evenly over {days} days from {format_time(start_ms)}."
        )
        return start_ms + (np.arange(self.records) * (days * DAY_MS / self.records)).astype(np.int64)
