"""A table as records, without a .ccr file of the user's own."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

import numpy as np

from ccrwatch.ingest.batch import Batch, Details
from ccrwatch.ingest.ccr.files import BATCH_BYTES, MAX_BATCH_RECORDS
from ccrwatch.ingest.errors import InputError
from ccrwatch.ingest.jit import Ints
from ccrwatch.ingest.labels import Labels
from ccrwatch.ingest.recipe.details import DetailColumns, Place
from ccrwatch.ingest.recipe.encoder import Encoder
from ccrwatch.ingest.recipe.encoding import EncodedTable, Settings
from ccrwatch.ingest.recipe.features import RELATIVE_DATE
from ccrwatch.ingest.recipe.misfits import Misfits
from ccrwatch.ingest.recipe.readers import TableReader
from ccrwatch.ingest.recipe.rules import Recipe
from ccrwatch.ingest.spool import Spool
from ccrwatch.ingest.tables.columns import ColumnReader
from ccrwatch.ingest.tables.table import Table


class TableRecords:
    """The records that `encode` would write, in time order, with each recipe's codes side by side.

    Each recipe reads the table once, and builds its history once, as far as records are asked for.
    The first recipe gives the ids and times. `labels` are the label column's, if `settings` ask
    for them and the table has that column.
    """

    def __init__(self, path: Path, recipes: Sequence[Recipe], settings: Settings) -> None:
        distinct: dict[str, Recipe] = {}
        for recipe in recipes:
            _check_same_rows(path, recipes[0], recipe)
            distinct.setdefault(recipe.variant, recipe)
        if len(amounts := {recipe.amount for recipe in recipes if recipe.amount}) > 1:
            raise InputError(f"{path}: the models' recipes differ in their amount: {sorted(amounts)}")
        self.path, self.labels = path, Labels()
        self.notes: list[str] = []
        labelled_first = sorted(distinct.values(), key=lambda recipe: not recipe.label_column)
        tables = {recipe.variant: self._read(recipe, settings) for recipe in labelled_first}
        self._recipes, self._first = list(distinct.values()), tables[recipes[0].variant]
        self.places: dict[str, Place] = {}  # by the recipe's variant
        slots = hashes = 0
        for variant, recipe in distinct.items():
            texts = len(DetailColumns(recipe).text_places)
            self.places[variant] = Place(
                slice(slots, slots + len(recipe.features)), slice(hashes, hashes + texts)
            )
            slots, hashes = slots + len(recipe.features), hashes + texts
        self.layout, self.records = replace(recipes[0].layout, slots=slots), self._first.records
        self.times_ms = self._first.times_ms
        self._step = max(1, min(BATCH_BYTES // self.layout.record_bytes, MAX_BATCH_RECORDS))
        self._coming = [tables[variant].batches(self._step) for variant in distinct]
        self._spool, self._with_details = Spool(), settings.with_details

    def batches(
        self, features: int | None = None, start: int = 0, stop: int | None = None
    ) -> Iterator[Batch]:
        """As a `CcrFile` gives them."""
        start, stop, _ = slice(start, stop).indices(self.records)
        for at in range(start, stop, self._step):
            records = slice(at, min(at + self._step, stop))
            if features == 0:
                yield self._first.without_codes(records)
                continue
            while len(self._spool) < records.stop:
                self._spool.append(self._side_by_side(list(map(next, self._coming))))
            batch = self._spool.read(records)
            yield replace(batch, codes=np.ascontiguousarray(batch.codes[:, :features]))

    def _read(self, recipe: Recipe, settings: Settings) -> EncodedTable:
        column = recipe.label_column if settings.with_labels and not self.labels.by_id else None
        with_labels = bool(column and Table(self.path, recipe.columns).find(column))
        labels = self.labels if self.labels.by_id else settings.labels
        table = EncodedTable(self.path, recipe, replace(settings, with_labels=with_labels, labels=labels))
        if with_labels:
            self.labels = Labels({label.id: [label] for label in table.labels()})
        self.notes += [note for note in table.notes if note not in self.notes]
        return table

    def _side_by_side(self, parts: list[Batch]) -> Batch:
        details = [part.details for part in parts if part.details and self._with_details]
        if len(parts) == 1:
            return parts[0] if details else replace(parts[0], details=None)
        joined = None
        if details:
            amounts = details[int(np.argmax([bool(recipe.amount) for recipe in self._recipes]))].amounts
            hashes, values = [each.hashes for each in details], [each.values for each in details]
            joined = Details(amounts, np.hstack(hashes), np.hstack(values))
        return replace(parts[0], codes=np.hstack([part.codes for part in parts]), details=joined)


def _check_same_rows(path: Path, first: Recipe, other: Recipe) -> None:
    """Codes can stand side by side only if the recipes put the rows in one order."""
    for what, ours, theirs in (
        ("id column", first.id_column, other.id_column),
        ("time column", first.time_column, other.time_column),
        ("seed", first.time_column or first.seed, other.time_column or other.seed),
    ):
        if ours != theirs:
            raise InputError(f"{path}: the models' recipes differ in their {what}: {ours!r} and {theirs!r}")


class Rows(NamedTuple):
    places: Ints  # in the table, from 0
    batch: Batch


def columns_for_codes(recipe: Recipe) -> list[str]:
    """The least that a table needs for `rows_of`. Carried columns change no code."""
    is_timed = recipe.history or RELATIVE_DATE in recipe.kinds
    return [*replace(recipe, carry=()).columns, *filter(None, [recipe.time_column if is_timed else None])]


def rows_of(path: Path, recipe: Recipe, settings: Settings, notes: list[str]) -> Iterator[Rows]:
    """Every row as a record. It needs an id only for labels to find it by."""
    recipe = replace(recipe, carry=())
    table = Table(path, columns_for_codes(recipe))
    if not recipe.history:
        yield from _by_themselves(table, recipe, notes)
    elif table.head() is not None:
        if not (settings.labels or table.find(recipe.id_column or "")):
            recipe = replace(recipe, id_column=None)
        encoded, start = EncodedTable(path, recipe, settings), 0
        notes += [note for note in encoded.notes if note not in encoded.arrangement]
        for batch in encoded.batches():
            records = np.arange(start, start := start + len(batch))
            yield Rows(records if encoded.order is None else encoded.order[records], batch)


def _by_themselves(table: Table, recipe: Recipe, notes: list[str]) -> Iterator[Rows]:
    cells = ColumnReader(table, None, None, recipe.spelling)
    reader = TableReader(cells, recipe, ids=False, times=RELATIVE_DATE in recipe.kinds)
    encoder, misfits, start = Encoder(recipe, reader), Misfits(table, recipe), 0
    for frame in table.frames():
        batch = encoder.read(frame, details=bool(recipe.context_columns))
        misfits.count(frame, batch.codes)
        yield Rows(np.arange(start, start := start + len(batch)), batch)
    notes += misfits.notes()
