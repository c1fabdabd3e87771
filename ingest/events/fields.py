"""The kinds of field that an event has, and how a batch of one field's values becomes a column.

Each value is read by itself, as the same cell of a table would be. Whole columns take shortcuts to the same.
"""

import math
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from functools import cache
from types import NoneType
from typing import Any

import numpy as np
import polars as pl

from ccrwatch.ingest.ccr.stamps import FIRST_MS, LAST_MS
from ccrwatch.ingest.events.timestamps import plain_times_ms
from ccrwatch.ingest.jit import Floats
from ccrwatch.ingest.recipe.features import NUMERIC, TIME_OF_DAY, Scale
from ccrwatch.ingest.recipe.rules import Recipe
from ccrwatch.ingest.tables.cells import as_text
from ccrwatch.ingest.tables.moments import DateStyle, parse_moment_ms
from ccrwatch.ingest.tables.numbers import DecimalMark, parse_number

Column = tuple[pl.Series, list[int]]  # and the rows of a wrong type, which are null in it

_LARGEST_TIME_MS = 2.0**53


@dataclass(frozen=True)
class Text:
    """A String column. A number keeps its digits; only an object or an array is of a wrong type."""

    def column(self, values: list[Any]) -> Column:
        types = set(map(type, values))
        if types <= {str, NoneType}:
            return pl.Series(values, dtype=pl.String), []
        if types == {int}:
            return pl.Series(list(map(str, values)), dtype=pl.String), []
        texts = [value if type(value) is str else _scalar_text(value) for value in values]
        wrong = [row for row, value in enumerate(values) if type(value) in (dict, list)]
        return pl.Series(texts, dtype=pl.String), wrong


@dataclass(frozen=True)
class Number:
    """A Float64 column, from numbers or from text such as "12.50". `decimal` and `unit` concern text."""

    decimal: DecimalMark = "point"
    unit: str = ""

    def column(self, values: list[Any]) -> Column:
        numbers, left = _plain_numbers(values, self.decimal)
        wrong = _read_rest(values, numbers, left, lambda text: parse_number(text, self.decimal, self.unit))
        return pl.Series(numbers, nan_to_null=True), wrong


@dataclass(frozen=True)
class Time:
    """A Datetime column in UTC, from all that a table's time may be. A number counts the style's unit.

    Without the style's order, 01/02/2025 is of a wrong type: its neighbours never decide it.
    """

    style: DateStyle = DateStyle()  # noqa: RUF009

    def column(self, values: list[Any]) -> Column:
        texts = values if set(map(type, values)) == {str} else [_scalar_text(each) or "" for each in values]
        times_ms = plain_times_ms(texts, self.style.unit_ms or 0)
        if self.style.origin_ms:  # the shortcut counts from 1970
            times_ms[[text.isdigit() for text in texts]] += self.style.origin_ms
        left = [row for row in np.flatnonzero(np.isnan(times_ms)).tolist() if values[row] is not None]
        wrong = _read_rest(values, times_ms, left, self._time_ms)
        return pl.Series(times_ms, nan_to_null=True).cast(pl.Int64).cast(pl.Datetime("ms")), wrong

    def _time_ms(self, text: str) -> float:
        time_ms = parse_moment_ms(text, self.style)
        if abs(time_ms) > _LARGEST_TIME_MS:
            raise ValueError(text)
        return time_ms


Field = Text | Number | Time


def recipe_fields(recipe: Recipe, features: Iterable[Any] | None = None) -> dict[str, Field]:
    """The fields of a recipe's id, time and features, in the spelling of the recipe's own table.

    Pass `features` if only some are columns of the event. Add entities to the result as `Text()`.
    """
    fields: dict[str, Field] = {}
    for feature in recipe.features if features is None else features:
        if not isinstance(feature, Scale) or feature.words or feature.kind == TIME_OF_DAY:
            fields[feature.column] = Text()
        elif feature.kind == NUMERIC:
            fields[feature.column] = Number(
                recipe.spelling.decimal_of(feature.column) or "point", feature.unit
            )
        else:
            fields[feature.column] = _time(recipe, feature.column, feature.date_style)
    if recipe.id_column:
        fields[recipe.id_column] = Text()
    if recipe.time_column:
        fields[recipe.time_column] = _time(recipe, recipe.time_column, recipe.time_style)
    return fields


def is_record_time(column: pl.Series) -> Any:
    """For each row of a `Time` column, whether a .ccr record can hold it."""
    times_ms = column.to_physical().to_numpy()
    return (times_ms >= FIRST_MS) & (times_ms <= LAST_MS)


def _time(recipe: Recipe, column: str, style: DateStyle) -> Time:
    return Time(style._replace(order=recipe.date_order_by_column.get(column, recipe.date_order)))


def _scalar_text(value: Any) -> str | None:
    if type(value) is int:
        return str(value)
    if value is None or type(value) in (dict, list):
        return None
    return str(value).lower() if type(value) is bool else as_text(value)


def _plain_numbers(values: list[Any], decimal: DecimalMark) -> tuple[Floats, list[int]]:
    """The numbers that need no thought, and the rows that are left."""
    types = set(map(type, values))
    try:
        if types <= {float, int, NoneType}:
            return np.array(values, np.float64), []
        numbers = np.array([each if type(each) in (float, int) else None for each in values], np.float64)
    except OverflowError:  # an integer of over 308 digits, which is infinite in a table too
        return _plain_numbers([float(str(each)) if type(each) is int else each for each in values], decimal)
    if str in types and decimal == "point":
        texts = pl.Series([each if type(each) is str else None for each in values], dtype=pl.String)
        numbers = np.where(np.isnan(numbers), texts.cast(pl.Float64, strict=False).to_numpy(), numbers)
    return numbers, [row for row in np.flatnonzero(np.isnan(numbers)).tolist() if values[row] is not None]


def _read_rest(values: list[Any], out: Floats, rows: list[int], parse: Callable[[str], float]) -> list[int]:
    """Fill these rows of `out`, parsing each distinct text once. Returns those that cannot be read."""
    if not rows:
        return []

    @cache
    def reading(text: str | None) -> float | None:
        try:
            return None if text is None else parse(as_text(text))
        except (ValueError, OverflowError):
            return None

    readings = [reading(_scalar_text(values[row])) for row in rows]
    out[rows] = [math.nan if each is None else each for each in readings]
    return [row for row, each in zip(rows, readings, strict=True) if each is None]
