"""Read a Parquet file a block of rows at a time, within limits checked before the memory is spent."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import polars as pl
import pyarrow as pa
from pyarrow.parquet import read_metadata

from ccrwatch.ingest.errors import InputError
from ccrwatch.ingest.tables.cells import CONTROL_CHARACTER
from ccrwatch.ingest.tables.delimited import PLACE

MAX_CELL_BYTES = 1 << 20
MAX_EXPANSION = 1000  # times the file's size: for the unpacked pages, the cells, and a column's text
FREE_BYTES = 128 << 20  # any file may unpack to this

_BLOCK_CELLS = 8_000_000
_BLOCK_ROWS = 500_000

# Polars' only switch for a zone such as +05:30. The stored times are UTC whatever the zone.
os.environ.setdefault("POLARS_IGNORE_TIMEZONE_PARSE_ERROR", "1")


class ParquetFile:
    """Frames name their columns by position. Bytes come as text, and durations as seconds."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self._limit_bytes = max(FREE_BYTES, MAX_EXPANSION * path.stat().st_size)
        with self._reading():
            footer = read_metadata(path)
            unpacked = sum(footer.row_group(group).total_byte_size for group in range(footer.num_row_groups))
            self._check_size(max(unpacked, footer.num_rows * footer.num_columns))
            self._scan = pl.scan_parquet(path, glob=False, hive_partitioning=False)
            self.header = self._scan.collect_schema().names()

    def frames(self) -> Iterator[pl.DataFrame]:
        start, step = 0, max(1, min(_BLOCK_ROWS, _BLOCK_CELLS // len(self.header)))
        while True:
            with self._reading():
                frame = self._scan.slice(start, step).collect()
                if not frame.height:
                    return
                columns = [self._plain(column, start).alias(str(place)) for place, column in enumerate(frame)]
            yield pl.DataFrame(columns).with_row_index(PLACE, start + 1)
            start += step

    def _plain(self, column: pl.Series, start: int) -> pl.Series:
        dtype = column.dtype
        if dtype in (pl.String, pl.Binary, pl.Categorical, pl.Enum):
            self._check_cells(column, start)
        if isinstance(dtype, pl.Datetime) and dtype.time_zone:
            return column.to_physical().cast(pl.Datetime(dtype.time_unit, "UTC"))
        if dtype == pl.Duration:
            return pl.Series(column.dt.total_microseconds().to_numpy() / 1e6, nan_to_null=True)
        return _bytes_as_text(column) if dtype == pl.Binary else column

    def _check_cells(self, column: pl.Series, start: int) -> None:
        """Polars holds a repeated value once, until something is done to it."""
        sizes = column.bin.size() if column.dtype == pl.Binary else column.cast(pl.String).str.len_bytes()
        if (is_long := sizes > MAX_CELL_BYTES).any():
            raise InputError(
                f"{self.path}: row {start + 1 + is_long.arg_true()[0]:,}: "
                f"a cell of {column.name} is over the limit of {MAX_CELL_BYTES >> 20} MiB"
            )
        self._check_size(int(sizes.cast(pl.Int64).sum()))

    def _check_size(self, size_bytes: int) -> None:
        if size_bytes > self._limit_bytes:
            raise InputError(
                f"{self.path}: unpacks to {size_bytes >> 20:,} MiB or more, "
                f"over the limit of {MAX_EXPANSION:,} times the file's size"
            )

    @contextmanager
    def _reading(self) -> Iterator[None]:
        try:
            yield
        except (pl.exceptions.PolarsError, pl.exceptions.PanicException, pa.ArrowException, OSError) as error:
            raise InputError(f"{self.path}: a damaged Parquet file: {str(error).splitlines()[0]}") from None


def _bytes_as_text(column: pl.Series) -> pl.Series:
    """Impala stores text as plain bytes. What is not text is a UUID, or else is shown in hexadecimal."""
    try:
        typed = column.cast(pl.String)
        if not typed.str.contains(CONTROL_CHARACTER).any():
            return typed
    except pl.exceptions.PolarsError:
        pass
    return column.bin.encode("hex").str.replace("^(.{8})(.{4})(.{4})(.{4})(.{12})$", "$1-$2-$3-$4-$5")
