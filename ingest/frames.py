"""pandas and polars frames as tables. A frame is read as its Parquet file is, so both get the same codes."""

from __future__ import annotations

from collections.abc import Collection, Iterator
from contextlib import contextmanager
from os import sep
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np
import polars as pl

from ccrwatch.ingest.errors import InputError
from ccrwatch.ingest.tables.cells import as_text, column_key

Frame = Any  # of pandas or polars; pandas need not be installed


def is_pandas(value: object) -> bool:
    return any(
        each.__name__ == "DataFrame" and each.__module__.startswith("pandas") for each in type(value).__mro__
    )


def is_frame(value: object) -> bool:
    return isinstance(value, pl.DataFrame | pl.LazyFrame) or is_pandas(value)


@contextmanager
def as_table(
    frame: Frame, name: str, wanted: Collection[str] = (), optional: Collection[str] = ()
) -> Iterator[Path]:
    """A private scratch file with the frame's columns, or the `wanted` and `optional` ones.

    Errors call it `name`.
    """
    with TemporaryDirectory(prefix="ccrwatch-") as folder:
        path = Path(folder, name)
        try:
            _as_polars(frame, name, wanted, optional).write_parquet(
                path, compression="uncompressed", statistics=False
            )
            yield path
        except InputError as error:
            raise InputError(str(error).replace(folder + sep, "")) from None


def _as_polars(frame: Frame, name: str, wanted: Collection[str], optional: Collection[str]) -> pl.DataFrame:
    if is_pandas(frame):
        columns = [(str(label), column) for label, column in frame.items()]
        levels = [level for level in frame.index.names if level is not None and level not in frame.columns]
        columns += [(str(level), frame.index.get_level_values(level).to_series()) for level in levels]
    else:
        columns = list(frame.lazy().collect().to_dict().items())
    keys = set(map(column_key, wanted))
    if keys <= {column_key(label) for label, _ in columns}:  # otherwise the error lists what there is
        keys.update(map(column_key, optional))
        columns = [(label, column) for label, column in columns if not keys or column_key(label) in keys]
    series: dict[str, pl.Series] = {}
    for label, column in columns:
        if label in series:
            raise InputError(f"{name}: more than one column is named {label!r}")
        series[label] = _without_objects(column) if isinstance(column, pl.Series) else _from_pandas(column)
    if not series:
        raise InputError(f"{name}: it has no columns")
    return pl.DataFrame(series)


def _without_objects(column: pl.Series) -> pl.Series:
    return pl.Series(list(map(as_text, column)), dtype=pl.String) if column.dtype == pl.Object else column


def _from_pandas(column: Any) -> pl.Series:
    """polars' own conversion needs pyarrow, and refuses a column that mixes numbers and text."""
    dtype = column.dtype
    if dtype.kind == "f":
        return pl.Series(column.to_numpy(getattr(dtype, "numpy_dtype", dtype), na_value=np.nan))
    if isinstance(dtype, np.dtype) and dtype.kind in "biu":
        return pl.Series(column.to_numpy())
    if dtype.kind == "M":
        return pl.Series(column.to_numpy("datetime64[us]", na_value=np.datetime64("NaT", "us")))  # in UTC
    try:
        places, distinct = column.factorize()
    except TypeError:  # cells that are lists or dicts
        places, distinct = column.map(str).factorize()
    values = distinct.tolist()
    if len(set(map(type, values))) != 1:
        values = list(map(as_text, values))
    return _without_objects(pl.Series(values, strict=False)).extend_constant(None, 1).gather(places)
