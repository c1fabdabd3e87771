"""A table as records, without a .ccr file of the user's own."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import accumulate
from pathlib import Path

import numpy as np

from ccrwatch.ingest.batch import Batch
from ccrwatch.ingest.ccr.files import BATCH_BYTES, MAX_BATCH_RECORDS, CcrFile, CcrWriter
from ccrwatch.ingest.errors import InputError
from ccrwatch.ingest.jit import Bytes
from ccrwatch.ingest.labels import Labels
from ccrwatch.ingest.recipe.encoder import Encoder
from ccrwatch.ingest.recipe.encoding import EncodedTable, Settings
from ccrwatch.ingest.recipe.features import RELATIVE_DATE
from ccrwatch.ingest.recipe.misfits import Misfits
from ccrwatch.ingest.recipe.readers import TableReader
from ccrwatch.ingest.recipe.rules import Recipe
from ccrwatch.ingest.tables.columns import ColumnReader
from ccrwatch.ingest.tables.table import Table


class TableRecords:
    """The records that `encode` would write, in time order, with each recipe's codes side by side.

    The table is encoded once for each recipe into `scratch`, and every pass reads from there.
    The first recipe gives the ids and times. `labels` are the label column's, if `settings` ask
    for them and the table has that column.
    """

    def __init__(self, path: Path, recipes: Sequence[Recipe], settings: Settings, scratch: Path) -> None:
        distinct: dict[str, Recipe] = {}
        for recipe in recipes:
            _check_same_rows(path, recipes[0], recipe)
            distinct.setdefault(recipe.name, recipe)
        self.path, self.labels = path, Labels()
        self.notes: list[str] = []
        self._files = [
            self._encode(recipe, settings, scratch / f"{number}.ccr")
            for number, recipe in enumerate(distinct.values())
        ]
        *firsts, slots = accumulate((file.layout.slots for file in self._files), initial=0)
        self.first_slots = dict(zip(distinct, firsts, strict=True))  # by the recipe's name
        self.layout, self.records = replace(self._files[0].layout, slots=slots), self._files[0].records

    def batches(
        self, features: int | None = None, start: int = 0, stop: int | None = None
    ) -> Iterator[Batch]:
        """As a `CcrFile` gives them."""
        if features is not None and features <= self._files[0].layout.slots:
            yield from self._files[0].batches(features, start, stop)
            return
        step = max(1, min(BATCH_BYTES // self.layout.record_bytes, MAX_BATCH_RECORDS))
        start, stop, _ = slice(start, stop).indices(self.records)
        for at in range(start, stop, step):
            parts = [Batch.join(list(file.batches(None, at, min(at + step, stop)))) for file in self._files]
            codes = np.hstack([part.codes for part in parts])[:, :features]
            yield replace(parts[0], codes=np.ascontiguousarray(codes))

    def _encode(self, recipe: Recipe, settings: Settings, output: Path) -> CcrFile:
        column = recipe.label_column if settings.with_labels and not self.labels.by_id else None
        with_labels = bool(column and Table(self.path, recipe.columns).find(column))
        encoded = EncodedTable(self.path, recipe, replace(settings, with_labels=with_labels), output.parent)
        with output.open("wb") as stream:
            writer = CcrWriter(stream, recipe.layout)
            for batch in encoded.batches():
                writer.write(batch)
        if with_labels:
            self.labels = Labels({label.id: [label] for label in encoded.labels()})
        self.notes += [note for note in encoded.notes if note not in self.notes]
        return CcrFile(output)


def _check_same_rows(path: Path, first: Recipe, other: Recipe) -> None:
    """Codes can stand side by side only if the recipes put the rows in one order."""
    for what, ours, theirs in (
        ("id column", first.id_column, other.id_column),
        ("time column", first.time_column, other.time_column),
        ("seed", first.time_column or first.seed, other.time_column or other.seed),
    ):
        if ours != theirs:
            raise InputError(f"{path}: the models' recipes differ in their {what}: {ours!r} and {theirs!r}")


def columns_for_codes(recipe: Recipe) -> list[str]:
    if recipe.time_column and RELATIVE_DATE in recipe.kinds:
        return [*recipe.feature_names, recipe.time_column]
    return recipe.feature_names


def codes_by_row(path: Path, recipe: Recipe, notes: list[str]) -> Iterator[Bytes]:
    """Blocks of codes in the table's own order. It needs no id, and a time only for relative dates."""
    table = Table(path, columns_for_codes(recipe))
    reader = ColumnReader(table, None, None, recipe.spelling)
    cells = TableReader(reader, recipe, ids=False, times=RELATIVE_DATE in recipe.kinds)
    encoder, misfits = Encoder(recipe, cells), Misfits(table, recipe)
    for frame in table.frames():
        codes = encoder.read(frame, details=False).codes
        misfits.count(frame, codes)
        yield codes
    notes += misfits.notes()
