"""Where an encoder's cells come from: a table, in its own spelling, or parsed events."""

from collections.abc import Iterator, Sequence
from typing import Protocol

import numpy as np
import polars as pl
from numpy.typing import NDArray

from ccrwatch.ingest.jit import Ints
from ccrwatch.ingest.recipe.features import NUMERIC, Scale
from ccrwatch.ingest.recipe.rows import times_ms_of
from ccrwatch.ingest.recipe.rules import Recipe
from ccrwatch.ingest.tables.columns import ColumnReader, Parsed, as_typed, record_id_spans, spans
from ccrwatch.ingest.texts import Texts

_NO_ROWS = np.zeros(0, np.int64)


class Reader(Protocol):
    def column(self, frame: pl.DataFrame, name: str) -> pl.Series: ...

    def texts(self, frame: pl.DataFrame, names: Sequence[str]) -> Iterator[Texts]: ...

    def ids(self, frame: pl.DataFrame) -> NDArray[np.bytes_]: ...

    def times_ms(self, frame: pl.DataFrame) -> Ints: ...

    def numbers(self, frame: pl.DataFrame, feature: Scale) -> Parsed: ...

    def moments_ms(self, frame: pl.DataFrame, feature: Scale) -> Parsed: ...


class EventReader:
    """For `EventParser`'s frames, whose types are settled and whose ids and times are sound."""

    def __init__(self, recipe: Recipe) -> None:
        self._recipe = recipe

    def column(self, frame: pl.DataFrame, name: str) -> pl.Series:
        return frame.get_column(name)

    def texts(self, frame: pl.DataFrame, names: Sequence[str]) -> Iterator[Texts]:
        """All at once, since each call to polars costs as much as a thousand cells."""
        joined, rows = pl.Series(dtype=pl.String), frame.height
        for name in names:
            joined.append(frame.get_column(name))
        cells = spans(joined)
        return (cells.part(place * rows, (place + 1) * rows) for place in range(len(names)))

    def ids(self, frame: pl.DataFrame) -> NDArray[np.bytes_]:
        return np.array(frame.get_column(self._recipe.id_column or "").to_list(), np.bytes_)

    def times_ms(self, frame: pl.DataFrame) -> Ints:
        return frame.get_column(self._recipe.time_column or "").to_numpy().astype(np.int64)

    def numbers(self, frame: pl.DataFrame, feature: Scale) -> Parsed:
        values = frame.get_column(feature.column).to_numpy()
        return Parsed(values if self._recipe.spelling.is_format_1 else as_typed(values), _NO_ROWS)

    def moments_ms(self, frame: pl.DataFrame, feature: Scale) -> Parsed:
        moments = frame.get_column(feature.column).to_numpy()
        return Parsed(np.where(np.isnat(moments), np.nan, moments.astype(np.int64)), _NO_ROWS)


class TableReader:
    """Without an id or a time column, or when told to skip one, ids are empty and times are 0."""

    def __init__(self, cells: ColumnReader, recipe: Recipe, ids: bool = True, times: bool = True) -> None:
        table, self._cells, self._recipe = cells.table, cells, recipe
        self._names = {name: table.require(name) for name in recipe.columns}
        self._id_column = ids and recipe.id_column and table.require(recipe.id_column)
        self._time_column = times and recipe.time_column and table.require(recipe.time_column)

    @property
    def numeric_columns(self) -> list[str]:
        """Those that the table may parse as it reads them."""
        return [
            self._names[feature.column]
            for feature in self._recipe.column_features
            if isinstance(feature, Scale)
            and feature.kind == NUMERIC
            and not feature.unit
            and not feature.words
            and self._cells.decimal_of(self._names[feature.column]) == "point"
        ]

    def column(self, frame: pl.DataFrame, name: str) -> pl.Series:
        return frame.get_column(self._names[name])

    def texts(self, frame: pl.DataFrame, names: Sequence[str]) -> Iterator[Texts]:
        return (spans(self.column(frame, name)) for name in names)

    def ids(self, frame: pl.DataFrame) -> NDArray[np.bytes_]:
        if not self._id_column:
            return np.zeros(frame.height, "S1")
        return record_id_spans(self._cells, frame, self._id_column, self._recipe.id_bytes).as_array()

    def times_ms(self, frame: pl.DataFrame) -> Ints:
        if not self._time_column:
            return np.zeros(frame.height, np.int64)
        return times_ms_of(self._cells, frame, self._time_column, self._recipe.time_style)

    def numbers(self, frame: pl.DataFrame, feature: Scale) -> Parsed:
        return self._cells.numbers(frame, self._names[feature.column], feature.unit)

    def moments_ms(self, frame: pl.DataFrame, feature: Scale) -> Parsed:
        return self._cells.moments_ms(frame, self._names[feature.column], feature.date_style)
