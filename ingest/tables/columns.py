"""Whole columns as text, numbers or times. Plain cells are converted by polars, the rest one by one."""

import re
from collections.abc import Callable
from functools import cached_property
from typing import NamedTuple

import numpy as np
import polars as pl

from ccrwatch.ingest.errors import InputError
from ccrwatch.ingest.jit import Floats, Ints
from ccrwatch.ingest.privacy import quoted
from ccrwatch.ingest.tables import evidence, floats
from ccrwatch.ingest.tables.cells import PADDING, AmbiguousError, as_text
from ccrwatch.ingest.tables.delimited import PLACE
from ccrwatch.ingest.tables.evidence import Marks
from ccrwatch.ingest.tables.moments import (
    DAY_AND_MONTH,
    AmbiguousZoneError,
    DateOrder,
    DateStyle,
    parse_clock_s,
    parse_moment_ms,
)
from ccrwatch.ingest.tables.numbers import EITHER_MARK, DecimalMark, parse_number
from ccrwatch.ingest.tables.spelling import Spelling
from ccrwatch.ingest.tables.table import Table
from ccrwatch.ingest.texts import Texts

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


class Parsed(NamedTuple):
    values: Floats  # NaN where a cell is missing or unreadable
    unreadable: Ints  # rows


def texts(column: pl.Series) -> pl.Series:
    """As `cells.as_text`: trimmed, and "" where there is no value."""
    if column.dtype.is_float():
        return column.fill_nan(None).cast(pl.String).str.strip_suffix(".0").fill_null("")
    return column.cast(pl.String).str.strip_chars(PADDING).fill_null("")


def levels(column: pl.Series) -> pl.Series:
    """A column of any type as the text that names its levels or entities. It is not trimmed."""
    if column.dtype == pl.String:
        return column
    if column.dtype.is_integer() or column.dtype in (pl.Boolean, pl.Categorical, pl.Enum, pl.Null):
        return column.cast(pl.String)
    if column.dtype.is_nested():
        return pl.repeat(None, len(column), dtype=pl.String, eager=True)
    distinct = column.unique()
    return column.replace_strict(distinct, pl.Series(list(map(as_text, distinct.to_list())), dtype=pl.String))


def spans(column: pl.Series) -> Texts:
    """`levels`, for kernels."""
    column = levels(column)
    lengths = column.str.len_bytes().to_numpy()
    joined = column.str.join("").cast(pl.Binary).item() or b""
    return Texts.packed(joined, (np.nan_to_num(lengths) if column.has_nulls() else lengths).astype(np.int64))


def as_typed(values: Floats) -> Floats:
    """Without the stray digits of 32-bit floats that were widened."""
    if len(rows := floats.widened_rows(values)):
        values = values.copy()
        values[rows] = _as_written(pl.Series(values[rows]).cast(pl.Float32))
    return values


def clock_s(column: pl.Series) -> Parsed:
    """Times of day, in seconds since midnight."""
    column = texts(column) if column.dtype != pl.Time else column.dt.to_string("%T%.6f")
    is_plain = column.str.contains("^([01][0-9]|2[0-3]):[0-5][0-9]:[0-5][0-9]$")
    hours, minutes, seconds = (column.str.slice(at, 2).cast(pl.Float64, strict=False) for at in (0, 3, 6))
    plain = ((hours * 60 + minutes) * 60 + seconds).set(~is_plain.fill_null(False), None)
    return _complete(column, plain, parse_clock_s)


class ColumnReader:
    """Reads a table's columns in the table's own spelling.

    A spelling given here stands. Otherwise the column's cells decide, then the table's, then the `usual` one.
    """

    def __init__(
        self,
        table: Table,
        decimal: DecimalMark | None = None,
        date_order: DateOrder | None = None,
        usual: Spelling | None = None,
        date_advice: str = "pass --date-order",
    ) -> None:
        self.table = table
        self._given_decimal, self._given_date_order = decimal, date_order
        self._usual = usual = usual or Spelling()
        self._usual_decimals = {table.find(name): mark for name, mark in usual.decimal_by_column.items()}
        self._usual_orders = {table.find(name): order for name, order in usual.date_order_by_column.items()}
        self._latest_order = date_order or usual.date_order
        self._date_advice = date_advice
        self._decimals: dict[str, DecimalMark | None] = {}
        self._date_orders: dict[str, DateOrder | None] = {}

    @property
    def spelling(self) -> Spelling:
        """What the columns that were read have shown."""
        decimal = self._table_decimal
        implied = "point" if self.table.separator in (",", None) else decimal
        return Spelling(
            decimal,
            self._latest_order,
            {name: mark for name, mark in self._decimals.items() if mark and {decimal, implied} != {mark}},
            {name: order for name, order in self._date_orders.items() if order},
        )

    @cached_property
    def head(self) -> pl.DataFrame | None:
        return self.table.head()

    def decimal_of(self, name: str) -> DecimalMark | None:
        """How 1,234 and 1.234 are read in this column. Any other number speaks for itself."""
        if name not in self._decimals:
            shown = None if self._usual.is_format_1 else self._marks.get(name, Marks()).shown
            self._decimals[name] = (
                self._given_decimal or shown or self._usual_decimals.get(name) or self._table_decimal
            )
        return self._decimals[name]

    def numbers(self, frame: pl.DataFrame, name: str, unit: str = "") -> Parsed:
        values, unreadable = self._numbers(frame, name, unit)
        return Parsed(values if self._usual.is_format_1 else as_typed(values), unreadable)

    def moments_ms(self, frame: pl.DataFrame, name: str, style: DateStyle = DateStyle()) -> Parsed:  # noqa: B008
        column = frame[name]
        if column.dtype in (pl.Datetime, pl.Date):
            return Parsed(column.dt.epoch("ms").cast(pl.Float64).to_numpy(), _NO_ROWS)
        is_full = column.dtype == pl.String and not column.has_nulls()
        if is_full and not (plain := _plain_moments_ms(column, style)).has_nulls():
            return Parsed(plain.to_numpy(), _NO_ROWS)  # without trimming, which costs as much as parsing
        column = texts(column)
        plain = _plain_moments_ms(column, style)
        if plain.has_nulls() and len(dates := column.filter(column.str.contains(f"^{DAY_AND_MONTH}"))):
            style = style._replace(order=self._date_order(frame, name, dates[0]))
        try:
            return _complete(column, plain, lambda text: parse_moment_ms(text, style))
        except AmbiguousZoneError as error:
            advice = "has a zone name that several countries use; write an offset such as +05:30"
            raise self._error(frame, name, str(error), advice) from None
        except AmbiguousError as error:
            advice = f"could have the day or the month first; {self._date_advice}"
            raise self._error(frame, name, str(error), advice) from None

    def row_error(self, frame: pl.DataFrame, row: int, cause: str) -> InputError:
        return self.table.error(frame[PLACE][int(row)], cause)

    def cell_error(self, frame: pl.DataFrame, name: str, row: int, cause: str) -> InputError:
        return self.row_error(frame, row, f"{name} {quoted(texts(frame[name])[int(row)])} {cause}")

    def _error(self, frame: pl.DataFrame, name: str, text: str, cause: str) -> InputError:
        return self.cell_error(frame, name, (texts(frame[name]) == text).arg_max() or 0, cause)

    def _numbers(self, frame: pl.DataFrame, name: str, unit: str) -> Parsed:
        column = frame[name]
        if isinstance(column.dtype, pl.Float64):
            return Parsed(column.to_numpy(), _NO_ROWS)
        if column.dtype.is_float() and not self._usual.is_format_1:
            return Parsed(_as_written(column), _NO_ROWS)
        if column.dtype.is_numeric() or column.dtype == pl.Boolean:
            return Parsed(column.cast(pl.Float64).to_numpy(), _NO_ROWS)
        column, decimal = column.cast(pl.String), self.decimal_of(name)
        if decimal == "point":
            plain = column.cast(pl.Float64, strict=False)
        else:
            hard = r"\." if decimal == "comma" else f"^[-+]?{EITHER_MARK}$"
            plain = column.str.replace(",", ".", literal=True).cast(pl.Float64, strict=False)
            plain = plain.set(column.str.contains(hard).fill_null(False), None)
        try:
            return _complete(column, plain, lambda text: parse_number(text, decimal, unit))
        except AmbiguousError as error:
            advice = "could have a decimal mark or a thousands mark; pass --decimal point or --decimal comma"
            raise self._error(frame, name, str(error), advice) from None

    @cached_property
    def _marks(self) -> dict[str, Marks]:
        """From the first rows; and from the rest, while they hold a 1.234 and nothing to settle it."""
        if self.head is None or self._given_decimal:
            return {}
        only_bare = self._usual.is_format_1
        typed = [column.name for column in self.head if column.dtype == pl.String]
        marks = evidence.count_marks(self.head, typed, only_bare)
        open_columns = [name for name, count in marks.items() if count.either]
        if open_columns and not only_bare and not Marks.total(marks.values()).shown:
            for frame in self.table.skim(open_columns):
                marks |= evidence.count_marks(frame, open_columns, only_bare)
                if Marks.total(marks.values()).shown:
                    break
        return marks

    @cached_property
    def _table_decimal(self) -> DecimalMark | None:
        if self._given_decimal or self.table.separator is None:
            return self._given_decimal or "point"
        implied = "point" if self.table.separator == "," else self._usual.decimal
        return Marks.total(self._marks.values()).shown or implied

    def _date_order(self, frame: pl.DataFrame, name: str, cell: str) -> DateOrder | None:
        if name not in self._date_orders:
            has_dots = bool(re.match(r"\d+\.", cell))
            usual = self._usual_orders.get(name) or (None if has_dots else self._latest_order)
            shown = self._given_date_order or evidence.shown_date_order(
                texts(block[name]) for block in self.table.skim([name])
            )
            if shown == "year or day first":
                if not usual and not self._usual.is_format_1:
                    cause = f"could have the year first or last; {self._date_advice}"
                    raise self._error(frame, name, cell, cause)
                shown = None
            if usual == "year-first" and name in self._usual_orders and not self._given_date_order:
                shown = None  # a year over 12 looks like a day
            order = self._date_orders[name] = shown or usual
            if not has_dots:
                self._latest_order = order
        return self._date_orders[name]


def _as_written(narrow: pl.Series) -> Floats:
    """As `floats.as_written`."""
    return narrow.cast(pl.String).cast(pl.Float64).to_numpy()


def _plain_moments_ms(column: pl.Series, style: DateStyle) -> pl.Series:
    if style.unit_ms is not None:
        return column.cast(pl.Int64, strict=False).cast(pl.Float64) * style.unit_ms + style.origin_ms
    first = column.head(8).to_list()
    if not all(first):
        first = column.filter(column != "").head(8).to_list()
    fits = {pattern: sum(bool(re.match(pattern, text)) for text in first) for pattern in _ISO_FORMATS}
    if fits[pattern := max(fits, key=fits.__getitem__)]:
        moments = column.str.to_datetime(_ISO_FORMATS[pattern], time_unit="ms", strict=False, cache=False)
        moments_ms, is_plain = moments.dt.epoch("ms").cast(pl.Float64), column.str.contains(pattern)
        return moments_ms if is_plain.all() else moments_ms.set(~is_plain, None)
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
        except AmbiguousError as error:
            raise type(error)(text) from None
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
        (ids.str.contains(r"^[0-9][.,][0-9]+[eE]\+[0-9]+$"), "was rounded; save the ids as text"),
        (ids.str.len_bytes() > max_bytes, f"is longer than {max_bytes} characters"),
    ):
        if is_wrong.any():
            raise reader.cell_error(frame, name, is_wrong.arg_true()[0], cause)
    return ids


def record_id_spans(reader: ColumnReader, frame: pl.DataFrame, name: str, max_bytes: int) -> Texts:
    """`record_ids`, for kernels. Most ids show by their lengths and bytes that they need no closer look."""
    if frame[name].dtype == pl.String and frame.height:
        ids = spans(frame[name])
        lengths = ids.stops - ids.starts
        fit = 0 < lengths.min() <= lengths.max() <= max_bytes
        if fit and ids.data.min() > ord("+") and ids.data.max() <= ord("~"):
            return ids
    return spans(record_ids(reader, frame, name, max_bytes))
