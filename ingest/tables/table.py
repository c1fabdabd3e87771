"""One reader for CSV and Parquet, shared by labels and recipes."""

import difflib
from collections import Counter
from collections.abc import Collection, Iterator
from pathlib import Path
from stat import S_ISREG

import polars as pl

from ingest.errors import InputError
from ingest.tables.cells import column_key
from ingest.tables.delimited import BLOCK_CHARACTERS, PLACE, DelimitedFile

MAX_COLUMNS = 20_000

_PARQUET_BLOCK_CELLS = 8_000_000
_HEAD_FRACTION = 32  # of a block


class Table:
    """`known_columns` are names that the caller expects; they help to find the header under a title."""

    def __init__(
        self, path: Path | str, known_columns: Collection[str] = (), skip_total: bool = True
    ) -> None:
        self.path = Path(path)
        self._skip_total = skip_total
        if not S_ISREG(self.path.stat().st_mode):
            raise InputError(f"{path}: not a regular file")
        with self.path.open("rb") as stream:
            magic = stream.read(4)
        if magic == b"PK\3\4":
            raise InputError(f"{path}: a workbook or zip archive; save the table as CSV or Parquet")
        self._csv = None if magic == b"PAR1" else DelimitedFile(self.path, known_columns)
        self._stored = self._csv.header if self._csv else self._parquet_rows(0, 0).columns
        if len(self._stored) > MAX_COLUMNS:
            raise InputError(f"{path}: {len(self._stored):,} columns; the limit is {MAX_COLUMNS:,}")
        self._names = {str(place): name.strip() for place, name in enumerate(self._stored) if name.strip()}
        self.columns = list(self._names.values())
        for name, count in Counter(self.columns).items():
            if count > 1:
                raise InputError(f"{path}: the header has {count} columns named {name!r}")
        keys = Counter(map(column_key, self.columns))
        self._by_name = {column_key(name): name for name in self.columns if keys[column_key(name)] == 1}
        self._by_name |= {name: name for name in self.columns}

    @property
    def separator(self) -> str | None:
        return self._csv.separator if self._csv else None

    @property
    def notes(self) -> list[str]:
        """What was skipped, so far."""
        unnamed = [str(place) for place, name in enumerate(self._stored, 1) if not name.strip()]
        notes = [f"Left out column {', '.join(unnamed)}: no name in the header."] if unnamed else []
        return notes + list(self._csv.notes if self._csv else ())

    def find(self, name: str) -> str | None:
        """The column of this name, whatever its letter case and spacing."""
        return self._by_name.get(name) or self._by_name.get(column_key(name))

    def require(self, name: str) -> str:
        if column := self.find(name):
            return column
        near = difflib.get_close_matches(name, self.columns, 1)
        shown = ", ".join(map(repr, self.columns[:8])) + (", …" if len(self.columns) > 8 else "")
        hint = f"did you mean {near[0]!r}?" if near else f"the header has {shown}"
        raise InputError(f"{self.path}: no column {name!r}; {hint}")

    def place(self, number: int) -> str:
        return f"{'line' if self._csv else 'row'} {number:,}"

    def error(self, number: int, cause: str) -> InputError:
        return InputError(f"{self.path}: {self.place(number)}: {cause}")

    def frames(self, numeric: Collection[str] = ()) -> Iterator[pl.DataFrame]:
        """Every row that is not blank, with a PLACE column. `numeric` columns may come already parsed."""
        return self._frames(set(numeric), 1)

    def head(self) -> pl.DataFrame | None:
        return next(self._frames(set(), _HEAD_FRACTION), None)

    def _frames(self, numeric: set[str], fraction: int) -> Iterator[pl.DataFrame]:
        if self._csv:
            places = [int(place) for place, name in self._names.items() if name in numeric]
            frames = self._csv.frames(places, BLOCK_CHARACTERS // fraction, self._skip_total)
        else:
            frames = self._parquet_frames(max(1, _PARQUET_BLOCK_CELLS // fraction // len(self._stored)))
        for frame in frames:
            named = pl.DataFrame(
                {name: frame[place] for place, name in (self._names | {PLACE: PLACE}).items()}
            )
            if self._csv:
                named = _without_blank_rows(named)
            if named.height:
                yield named

    def _parquet_frames(self, step: int) -> Iterator[pl.DataFrame]:
        start = 0
        while (frame := self._parquet_rows(start, step)).height:
            frame.columns = [str(place) for place in range(frame.width)]
            yield frame.with_row_index(PLACE, start + 1)
            start += step

    def _parquet_rows(self, start: int, count: int) -> pl.DataFrame:
        try:
            return (
                pl.scan_parquet(self.path, glob=False, hive_partitioning=False).slice(start, count).collect()
            )
        except (pl.exceptions.PolarsError, pl.exceptions.PanicException, OSError) as error:
            raise InputError(f"{self.path}: a damaged Parquet file: {str(error).splitlines()[0]}") from None


def _without_blank_rows(frame: pl.DataFrame) -> pl.DataFrame:
    suspects = pl.int_range(frame.height, eager=True)
    for column in frame.drop(PLACE):
        cells = column if len(suspects) == frame.height else column.gather(suspects)
        is_blank = (
            cells.str.strip_chars().fill_null("") == "" if cells.dtype == pl.String else cells.is_null()
        )
        suspects = suspects.filter(is_blank)
        if suspects.is_empty():
            return frame
    return frame.filter(~pl.int_range(frame.height, eager=True).is_in(suspects.to_list()))
