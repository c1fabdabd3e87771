"""Whole columns as text, numbers or times. Plain cells are converted by polars, the rest by `cells`."""

import re
from collections.abc import Callable
from functools import cached_property
from typing import NamedTuple

import numpy as np
import polars as pl

from ccrwatch.ingest.errors import InputError
from ccrwatch.ingest.jit import Floats, Ints
from ccrwatch.ingest.tables import cells
from ccrwatch.ingest.tables.cells import AmbiguousError, DateOrder, DecimalMark
from ccrwatch.ingest.tables.delimited import PLACE
from ccrwatch.ingest.tables.table import Table

_NO_ROWS = np.zeros(0, np.int64)
_CLOCK = r"\d\d:\d\d:[0-5]\d"
_ISO_FORMATS = {  # by a pattern that is stricter than polars' parser
    rf"^\d{{4}}-\d\d-\d\d{clock_pattern}$".replace(r"\d", "[0-9]"): f"%Y-%m-%d{clock_format}"
    for mark in "T "
    for clock_pattern, clock_format in (
        ("", ""),
        (f"{mark}{_CLOCK}", f"{mark}%H:%M:%S"),
        (f"{mark}{_CLOCK}Z", f"{mark}%H:%M:%SZ"),
        (rf"{mark}{_CLOCK}(\.\d+)?", f"{mark}%H:%M:%S%.f"),
        (rf"{mark}{_CLOCK}(\.\d+)?(Z|[+-]\d\d:\d\d)", f"{mark}%H:%M:%S%.f%#z"),
    )
}
_SHOWS_MARK: dict[DecimalMark, str] = {
    "point": r"^[-+]?([0-9]{1,3}(,[0-9]{3})+|[0-9]*)\.[0-9]+$|^[-+]?[0-9]{1,3}(,[0-9]{3}){2,}$",
    "comma": r"^[-+]?([0-9]{1,3}([.\s][0-9]{3})+|[0-9]+),[0-9]+$|^[-+]?[0-9]{1,3}(\.[0-9]{3}){2,}$",
}


class Parsed(NamedTuple):
    values: Floats  # NaN where a cell is missing or unreadable
    unreadable: Ints  # rows


def texts(column: pl.Series) -> pl.Series:
    """As `cells.as_text`: trimmed, and "" where there is no value."""
    if column.dtype.is_float():
        return column.cast(pl.Float64).fill_nan(None).cast(pl.String).str.strip_suffix(".0").fill_null("")
    return column.cast(pl.String).str.strip_chars(cells.PADDING).fill_null("")


class ColumnReader:
    """Reads a table's columns in the table's own spelling.

    A spelling given here stands. Otherwise the table's cells decide, and failing that the `usual` one.
    """

    def __init__(
        self,
        table: Table,
        decimal: DecimalMark | None = None,
        date_order: DateOrder | None = None,
        usual_decimal: DecimalMark | None = None,
        usual_date_order: DateOrder | None = None,
        date_advice: str = "pass --date-order",
    ) -> None:
        self.table = table
        self.date_order = date_order or usual_date_order  # the latest that was used
        self._given_decimal, self._given_date_order = decimal, date_order
        self._usual_decimal = usual_decimal
        self._date_advice = date_advice
        self._date_orders: dict[str, DateOrder | None] = {}

    @cached_property
    def decimal(self) -> DecimalMark | None:
        """How 1,234 and 1.234 are read. Any other number speaks for itself."""
        if self._given_decimal:
            return self._given_decimal
        if self.table.separator is None:
            return "point"
        if (head := self.table.head()) is not None:
            typed = texts(pl.concat(head.drop(PLACE).get_columns()))
            typed = typed.filter(~typed.str.contains(f"^[-+]?{cells.EITHER_MARK}$"))
            point, comma = (typed.str.contains(pattern).sum() for pattern in _SHOWS_MARK.values())
            if point != comma:
                return "point" if point > comma else "comma"
        return "point" if self.table.separator == "," else self._usual_decimal

    def numbers(self, frame: pl.DataFrame, name: str, unit: str = "") -> Parsed:
        column = frame[name]
        if column.dtype == pl.Float64:
            return Parsed(column.to_numpy(), _NO_ROWS)
        if column.dtype.is_numeric() or column.dtype == pl.Boolean:
            return Parsed(column.cast(pl.Float64).to_numpy(), _NO_ROWS)
        column = column.cast(pl.String)
        if self.decimal == "point":
            plain = column.cast(pl.Float64, strict=False)
        else:
            hard = r"\." if self.decimal == "comma" else f"^[-+]?{cells.EITHER_MARK}$"
            plain = column.str.replace(",", ".", literal=True).cast(pl.Float64, strict=False)
            plain = plain.set(column.str.contains(hard).fill_null(False), None)
        try:
            return _complete(column, plain, lambda text: cells.parse_number(text, self.decimal, unit))
        except AmbiguousError as error:
            advice = "could have a decimal mark or a thousands mark; pass --decimal point or --decimal comma"
            raise self._error(frame, name, str(error), advice) from None

    def moments_ms(self, frame: pl.DataFrame, name: str, unit_ms: int | None = None) -> Parsed:
        column = frame[name]
        if column.dtype in (pl.Datetime, pl.Date):
            return Parsed(column.dt.epoch("ms").cast(pl.Float64).to_numpy(), _NO_ROWS)
        column = texts(column)
        plain = _plain_moments_ms(column, unit_ms)
        has_order = plain.has_nulls() and column.str.contains(f"^{cells.DAY_AND_MONTH}").any()
        order = self._date_order(name) if has_order else None
        try:
            return _complete(column, plain, lambda text: cells.parse_moment_ms(text, order, unit_ms))
        except AmbiguousError as error:
            advice = f"could have the day or the month first; {self._date_advice}"
            raise self._error(frame, name, str(error), advice) from None

    def row_error(self, frame: pl.DataFrame, row: int, cause: str) -> InputError:
        return self.table.error(frame[PLACE][int(row)], cause)

    def cell_error(self, frame: pl.DataFrame, name: str, row: int, cause: str) -> InputError:
        return self.row_error(frame, row, f"{name} {texts(frame[name])[int(row)][:60]!r} {cause}")

    def _error(self, frame: pl.DataFrame, name: str, text: str, cause: str) -> InputError:
        return self.cell_error(frame, name, (texts(frame[name]) == text).arg_max() or 0, cause)

    def _date_order(self, name: str) -> DateOrder | None:
        if name not in self._date_orders:
            self.date_order = self._given_date_order or self._shown_date_order(name) or self.date_order
            self._date_orders[name] = self.date_order
        return self._date_orders[name]

    def _shown_date_order(self, name: str) -> DateOrder | None:
        """A table in time order may show its first day over 12 only far down."""
        for frame in self.table.frames():
            parts = texts(frame[name]).str.extract_groups(f"^{cells.DAY_AND_MONTH}").struct.unnest()
            first, second = ((part.cast(pl.Int8) > 12).sum() for part in parts)
            if first != second:
                return "day-first" if first > second else "month-first"
        return None


def _plain_moments_ms(column: pl.Series, unit_ms: int | None) -> pl.Series:
    if unit_ms is not None:
        return column.cast(pl.Int64, strict=False).cast(pl.Float64) * unit_ms
    first = column.filter(column != "").head(8).to_list()
    fits = {pattern: sum(bool(re.match(pattern, text)) for text in first) for pattern in _ISO_FORMATS}
    if fits[pattern := max(fits, key=fits.__getitem__)]:
        moments = column.str.to_datetime(_ISO_FORMATS[pattern], time_unit="ms", strict=False, cache=False)
        return moments.dt.epoch("ms").cast(pl.Float64).set(~column.str.contains(pattern), None)
    unix = column.set(~column.str.contains("^[0-9]{10}([0-9]{3})?$"), None).cast(pl.Float64)
    return unix * pl.Series(np.where(column.str.len_bytes() == 10, 1000, 1))


def _complete(column: pl.Series, plain: pl.Series, parse: Callable[[str], float]) -> Parsed:
    """Fill the gaps in `plain` by parsing each distinct cell that is left, once."""
    if plain.null_count() == column.null_count():
        return Parsed(plain.to_numpy(), _NO_ROWS)
    rows = (plain.is_null() & column.is_not_null()).arg_true()
    left = texts(column.gather(rows))
    distinct = left.unique(maintain_order=True)
    readings: list[float | None] = []
    for text in distinct.to_list():
        try:
            readings.append(float(parse(text)))
        except AmbiguousError:
            raise AmbiguousError(text) from None
        except ValueError:
            readings.append(None)
    parsed = left.replace_strict(distinct, pl.Series(readings, dtype=pl.Float64))
    values = plain.to_numpy(writable=True)
    values[rows.to_numpy()] = parsed.to_numpy()
    return Parsed(values, rows.filter(parsed.is_null()).to_numpy().astype(np.int64))


def record_ids(reader: ColumnReader, frame: pl.DataFrame, name: str, max_bytes: int) -> pl.Series:
    """A column of ids that a .ccr record can hold."""
    ids = texts(frame[name])
    for is_wrong, cause in (
        (ids == "", "is empty"),
        (ids.str.contains("[^ -~]"), "is not printable ASCII, as a record's id must be"),
        (ids.str.len_bytes() > max_bytes, f"is longer than {max_bytes} characters"),
    ):
        if is_wrong.any():
            raise reader.cell_error(frame, name, is_wrong.arg_true()[0], cause)
    return ids
