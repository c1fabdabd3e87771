"""The kinds of field that an event has, and how a batch of one field's values becomes a column.

Each value is read by itself, as the same cell of a table would be. Whole columns take shortcuts to the same.
"""

import math
import re
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from functools import cache, partial
from types import NoneType
from typing import Any

import numpy as np
import polars as pl

from ccrwatch.ingest.events.timestamps import plain_times_ms
from ccrwatch.ingest.jit import Floats
from ccrwatch.ingest.recipe.features import NUMERIC, TIME_OF_DAY, Scale
from ccrwatch.ingest.recipe.rules import Recipe
from ccrwatch.ingest.tables.cells import as_text
from ccrwatch.ingest.tables.moments import DateOrder, DateStyle, parse_moment_ms
from ccrwatch.ingest.tables.numbers import DecimalMark, parse_number

Column = tuple[pl.Series, list[int]]  # and the rows of a wrong type, which are null in it
WordCode = Callable[[str], int]  # of text that stands for a number, as `Scale.word_code`

_LARGEST_TIME_MS = 2.0**53
_PLAIN_NUMBER = re.compile(r"-?[0-9]+(\.[0-9]+)?")


@dataclass(frozen=True)
class Text:
    """A String column. A number keeps its digits; only an object or an array is of a wrong type."""

    def column(self, values: list[Any]) -> Column:
        types = set(map(type, values))
        if types <= {str, NoneType}:
            return pl.Series(values, dtype=pl.String), []
        if types == {int}:
            return pl.Series(list(map(str, values)), dtype=pl.String), []
        texts = [value if type(value) is str else scalar_text(value) for value in values]
        is_nested = bool(types & {dict, list})
        wrong = [row for row, value in enumerate(values) if type(value) in (dict, list)] if is_nested else []
        return pl.Series(texts, dtype=pl.String), wrong


@dataclass(frozen=True)
class Number:
    """A Float64 column, from numbers or from text such as "12.50". `decimal` and `unit` concern text."""

    decimal: DecimalMark = "point"
    unit: str = ""
    word_code: WordCode | None = None

    def column(self, values: list[Any]) -> Column:
        numbers, left = _plain_numbers(values, self.decimal)
        wrong = _read_rest(values, numbers, left, lambda text: parse_number(text, self.decimal, self.unit))
        return pl.Series(numbers, nan_to_null=True), wrong


@dataclass(frozen=True)
class Time:
    """A Datetime column in UTC, from all that a table's time may be. A number counts the style's unit.

    Unless `order_of` the text says which comes first, 01/02/2025 is of a wrong type: no neighbour decides it.
    """

    style: DateStyle = DateStyle()  # noqa: RUF009
    order_of: Callable[[str], DateOrder | None] | None = None
    word_code: WordCode | None = None

    def column(self, values: list[Any]) -> Column:
        times_ms, wrong = self.times_ms(values)
        return time_column(times_ms), wrong

    def times_ms(self, values: list[Any]) -> tuple[Floats, list[int]]:
        texts = values
        if set(map(type, values)) != {str}:
            texts = [value if type(value) is str else scalar_text(value) or "" for value in values]
        times_ms = plain_times_ms(texts, self.style.unit_ms or 0, self.style.origin_ms)
        left = [row for row in np.flatnonzero(np.isnan(times_ms)).tolist() if values[row] is not None]
        return times_ms, _read_rest(values, times_ms, left, self._time_ms)

    def _time_ms(self, text: str) -> float:
        style = self.style._replace(order=self.order_of(text)) if self.order_of else self.style
        time_ms = parse_moment_ms(text, style)
        if abs(time_ms) > _LARGEST_TIME_MS:
            raise ValueError(text)
        return time_ms


Field = Text | Number | Time


def recipe_fields(recipe: Recipe) -> dict[str, Field]:
    """Every field that a recipe reads, in the spelling of the recipe's own table."""
    fields: dict[str, Field] = dict.fromkeys(recipe.columns, Text())
    spelling = recipe.spelling
    for feature in recipe.column_features:
        name = feature.column
        if not isinstance(feature, Scale) or feature.kind == TIME_OF_DAY:
            fields[name] = Text()
        elif feature.kind == NUMERIC:
            fields[name] = Number(spelling.decimal_of(name) or "point", feature.unit, feature.word_code)
        else:
            fields[name] = Time(feature.date_style, partial(spelling.date_order_of, name), feature.word_code)
    if recipe.id_column:
        fields[recipe.id_column] = Text()
    if name := recipe.time_column or "":
        fields[name] = Time(recipe.time_style, partial(spelling.date_order_of, name))
    return fields


def time_column(times_ms: Floats) -> pl.Series:
    return pl.Series(times_ms.astype("M8[ms]"))  # NaN becomes null


def scalar_text(value: Any) -> str | None:
    if type(value) is int:
        return str(value)
    if value is None or type(value) in (dict, list):
        return None
    return str(value).lower() if type(value) is bool else as_text(value)


def _plain_numbers(values: list[Any], decimal: DecimalMark) -> tuple[Floats, list[int]]:
    """The numbers that need no thought, and the rows that are left."""
    if set(map(type, values)) <= {float, int, NoneType}:
        with suppress(OverflowError):
            return np.array(values, np.float64), []
    numbers = np.array([each if type(each) is float else _plain_number(each, decimal) for each in values])
    return numbers, [row for row in np.flatnonzero(np.isnan(numbers)).tolist() if values[row] is not None]


def _plain_number(value: Any, decimal: DecimalMark) -> float:
    if type(value) is int:
        return float(str(value))  # one of over 308 digits is infinite, as in a table
    is_plain = type(value) is str and decimal == "point" and _PLAIN_NUMBER.fullmatch(value)
    return float(value) if is_plain else math.nan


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

    readings = [reading(scalar_text(values[row])) for row in rows]
    out[rows] = [math.nan if each is None else each for each in readings]
    return [row for row, each in zip(rows, readings, strict=True) if each is None]
