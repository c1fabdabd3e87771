"""A table as JSON events in time order."""

from collections.abc import Iterator
from pathlib import Path

import numpy as np
import polars as pl

from ccrwatch.ingest.bounds import Range
from ccrwatch.ingest.errors import InputError
from ccrwatch.ingest.events.fields import recipe_fields
from ccrwatch.ingest.events.writing import event_values
from ccrwatch.ingest.recipe.rows import times_ms_of
from ccrwatch.ingest.recipe.rules import Recipe
from ccrwatch.ingest.spool import Lines
from ccrwatch.ingest.tables.columns import ColumnReader, record_ids
from ccrwatch.ingest.tables.table import Table

_BATCH_EVENTS = 10_000


class TableEvents:
    """Reads the whole table first, since one that fails halfway could not be sent again without repeats.

    Without a recipe to name the id and the time, rows keep their order and spelling, and have no key.
    """

    def __init__(self, path: Path, recipe: Recipe | None, wanted: Range) -> None:
        if recipe and not (recipe.id_column and recipe.time_column):
            raise InputError("raw events need an id and a time: learn the recipe with --id and --time")
        if wanted.is_timed and not recipe:
            raise InputError("--from and --to need the time column: promote a model first, or give --recipe")
        fields = recipe_fields(recipe) if recipe else {}
        table = Table(path, fields)
        reader = ColumnReader(table, usual=recipe.spelling if recipe else None)
        self._keys, self._values, times = Lines(), Lines(), []
        for frame in (part for block in table.frames() for part in block.iter_slices(_BATCH_EVENTS)):
            if recipe:
                ids = record_ids(reader, frame, table.require(recipe.id_column or ""), recipe.id_bytes)
                self._keys.append(ids.cast(pl.Binary).to_list())
                times.append(
                    times_ms_of(reader, frame, table.require(recipe.time_column or ""), recipe.time_style)
                )
            else:
                times.append(np.zeros(frame.height, np.int64))
            self._values.append(event_values(reader, frame, fields))
        if not times:
            raise InputError(f"{path}: no rows below the header")
        times_ms = np.concatenate(times)
        order = np.argsort(times_ms, kind="stable")
        self._rows, self._is_keyed = order[slice(*wanted.positions_among(times_ms[order]))], bool(recipe)
        self.absent = [name for name in fields if not table.find(name)]  # of the recipe's columns

    def __len__(self) -> int:
        return len(self._rows)

    def batches(self) -> Iterator[tuple[list[bytes] | list[None], list[bytes]]]:
        """Keys and values."""
        for start in range(0, len(self), _BATCH_EVENTS):
            rows = self._rows[start : start + _BATCH_EVENTS]
            yield self._keys.take(rows) if self._is_keyed else [None] * len(rows), self._values.take(rows)
