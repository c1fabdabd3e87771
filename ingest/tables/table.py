"""One reader for CSV and Parquet, shared by labels and recipes."""

import difflib
import re
from collections import Counter
from collections.abc import Collection, Iterator
from functools import cached_property
from pathlib import Path
from stat import S_ISREG
from typing import TYPE_CHECKING

import numpy as np
import polars as pl

from ccrwatch.ingest.errors import InputError
from ccrwatch.ingest.jit import Ints
from ccrwatch.ingest.tables.cells import column_key
from ccrwatch.ingest.tables.delimited import PLACE, DelimitedFile

if TYPE_CHECKING:
    from ccrwatch.ingest.tables.parquet import ParquetFile

MAX_COLUMNS = 20_000

_NOT_TABLES = {
    b"PK\3\4": "a workbook or zip archive",
    b"\xd0\xcf\x11\xe0": "a workbook",
    b"\x28\xb5\x2f\xfd": "compressed with Zstandard",
}


class Table:
    """`known_columns` are names that the caller expects; they help to find the header under a title."""

    def __init__(self, path: Path | str, known_columns: Collection[str] = ()) -> None:
        self.path = Path(path)
        if not S_ISREG(self.path.stat().st_mode):
            raise InputError(f"{path}: not a regular file")
        with self.path.open("rb") as stream:
            magic = stream.read(4)
        if magic in _NOT_TABLES:
            raise InputError(f"{path}: {_NOT_TABLES[magic]}; save the table as CSV or Parquet")
        self._csv = None if magic == b"PAR1" else DelimitedFile(self.path, known_columns)
        self._stored = (self._csv or self._parquet).header
        if len(self._stored) > MAX_COLUMNS:
            raise InputError(f"{path}: {len(self._stored):,} columns; the limit is {MAX_COLUMNS:,}")
        self._names = {str(place): _literal(name) for place, name in enumerate(self._stored) if name.strip()}
        self.columns = list(self._names.values())
        if not self.columns:
            raise InputError(f"{path}: no column has a name")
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
        near = difflib.get_close_matches(name, self.columns, 1, cutoff=0.7)
        shown = ", ".join(map(repr, self.columns[:8])) + (", …" if len(self.columns) > 8 else "")
        hint = f"did you mean {near[0]!r}?" if near else f"the header has {shown}"
        raise InputError(f"{self.path}: no column {name!r}; {hint}")

    def place(self, number: int) -> str:
        return f"{'line' if self._csv else 'row'} {number:,}"

    def error(self, number: int, cause: str) -> InputError:
        return InputError(f"{self.path}: {self.place(number)}: {cause}")

    def frames(self, numeric: Collection[str] = ()) -> Iterator[pl.DataFrame]:
        """Every row that is not blank, with a PLACE column. `numeric` columns may come already parsed."""
        return self._named(
            self._csv.frames(self._positions(numeric)) if self._csv else self._parquet.frames()
        )

    def head(self) -> pl.DataFrame | None:
        return next(self._named(self._csv.head() if self._csv else self._parquet.frames()), None)

    def skim(self, columns: Collection[str]) -> Iterator[pl.DataFrame]:
        """As `frames`, but faster, and only these columns are sure to be there."""
        positions = sorted(self._positions(columns or self.columns[:1]))
        return self._named(self._csv.skim(positions) if self._csv else self._parquet.frames())

    def rows_at(self, places: Ints, numeric: Collection[str] = ()) -> pl.DataFrame:
        """The rows with these rising values of PLACE."""
        if self._csv:
            return pl.concat(
                self._named(self._csv.rows_on(places, self._positions(numeric))), how="vertical_relaxed"
            )
        return pl.concat(frame.filter(np.isin(frame[PLACE], places)) for frame in self.frames())

    def _positions(self, columns: Collection[str]) -> set[int]:
        wanted = set(columns)
        return {int(position) for position, name in self._names.items() if name in wanted}

    def _named(self, frames: Iterator[pl.DataFrame]) -> Iterator[pl.DataFrame]:
        names = self._names | {PLACE: PLACE}
        for frame in frames:
            if unnamed := [position for position in frame.columns if position not in names]:
                frame = frame.drop(unnamed)
            frame.columns = [names[position] for position in frame.columns]
            if frame.height:
                yield frame

    @cached_property
    def _parquet(self) -> "ParquetFile":
        from ccrwatch.ingest.tables.parquet import ParquetFile  # a CSV file need not wait for pyarrow

        return ParquetFile(self.path)


def _literal(name: str) -> str:
    """Polars reads `*` and `^…$` as patterns. A space before them stops that, and `find` ignores it."""
    return re.sub(r"^(\*|\^.*\$)$", r" \1", name.strip())
