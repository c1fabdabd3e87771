"""A table's rows as JSON events."""

from collections.abc import Mapping
from typing import Any

import msgspec
import numpy as np
import polars as pl

from ccrwatch.ingest.events.fields import Field, Number, Time
from ccrwatch.ingest.tables.columns import ColumnReader, levels, texts
from ccrwatch.ingest.tables.delimited import PLACE

_encode = msgspec.json.Encoder(decimal_format="number").encode


def event_values(reader: ColumnReader, frame: pl.DataFrame, fields: Mapping[str, Field]) -> list[bytes]:
    """A JSON object for each row of one of `reader.table.frames()`, with every column of the frame.

    Columns that `fields` names take the field's name, and lose the table's own spelling: numbers become JSON
    numbers, and times ISO 8601 in UTC. A cell that cannot be read so stays text. Empty cells are null.
    """
    names = {reader.table.find(name): name for name in fields}
    columns = {
        names.get(column, column): _values(reader, frame, column, fields.get(names.get(column, column)))
        for column in frame.columns
        if column != PLACE
    }
    return [_encode(dict(zip(columns, row, strict=True))) for row in zip(*columns.values(), strict=True)]


def _values(reader: ColumnReader, frame: pl.DataFrame, name: str, field: Field | None) -> list[Any]:
    column = frame[name]
    if isinstance(field, Number):
        numbers, unreadable = reader.numbers(frame, name, field.unit)
        values: list[Any] = numbers.tolist()  # NaN is written as null
        for row in np.flatnonzero(np.isinf(numbers)).tolist():
            values[row] = str(values[row])
    elif isinstance(field, Time):
        times_ms, unreadable = reader.moments_ms(frame, name, field.style)
        times = pl.Series(times_ms).cast(pl.Int64, strict=False).cast(pl.Datetime("ms"))
        values = times.dt.to_string("%Y-%m-%dT%H:%M:%S%.3fZ").to_list()
    else:
        if field and not (column.dtype.is_integer() or column.dtype == pl.Boolean):
            column = levels(column)
        return (column.replace("", None) if column.dtype == pl.String else column).to_list()
    for row, text in zip(unreadable.tolist(), texts(column.gather(unreadable)), strict=True):
        values[row] = text
    return values
