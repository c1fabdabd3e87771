"""A recipe: the rules that turn a table's row into a record. Importing this does not load polars."""

from __future__ import annotations

import hashlib
import json
import math
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from decimal import Decimal
from functools import cached_property
from numbers import Real
from pathlib import Path
from typing import get_args

import msgpack
import numpy as np

from ccrwatch.ingest.batch import DAY_MS, Batch
from ccrwatch.ingest.ccr.layout import Layout
from ccrwatch.ingest.ccr.records import encode
from ccrwatch.ingest.ccr.stamps import FIRST_MS, LAST_MS
from ccrwatch.ingest.errors import InputError
from ccrwatch.ingest.files import read_limited
from ccrwatch.ingest.history import spec
from ccrwatch.ingest.jit import Bytes, Floats
from ccrwatch.ingest.recipe import stored
from ccrwatch.ingest.recipe.features import (
    NUMERIC,
    RELATIVE_DATE,
    TIME_OF_DAY,
    Feature,
    Levels,
    Scale,
)
from ccrwatch.ingest.tables.cells import AmbiguousError, as_text, column_key
from ccrwatch.ingest.tables.floats import as_written
from ccrwatch.ingest.tables.moments import (
    DateOrder,
    DateStyle,
    parse_clock_s,
    parse_moment_ms,
)
from ccrwatch.ingest.tables.numbers import DecimalMark, parse_number
from ccrwatch.ingest.tables.spelling import Spelling

FORMAT_1, FORMAT = "ccrwatch-recipe 1", "ccrwatch-recipe 2"
MAX_RECIPE_BYTES = 256 << 20

Row = Mapping[str, object]


@dataclass(frozen=True)
class Recipe:
    features: tuple[Feature, ...]  # those of the table's columns, and then the history's
    id_column: str | None = None
    id_bytes: int = Layout.id_bytes
    time_column: str | None = None
    time_unit_ms: int | None = None  # what the time column counts, if it holds plain numbers
    time_origin_ms: int = 0  # and from when
    label_column: str | None = None
    positive: tuple[str, ...] = ()  # the labels of a case; none stands for 1, true and yes
    seed: int = 0  # orders the rows of a table without a time column
    decimal: DecimalMark | None = None  # how the recipe's own table is spelled
    date_order: DateOrder | None = None
    decimal_by_column: dict[str, DecimalMark] = field(default_factory=dict)
    date_order_by_column: dict[str, DateOrder] = field(default_factory=dict)
    own_table: tuple[int, ...] = ()  # tells that table from others: its rows, one row, that row's checksum
    format: str = FORMAT
    entities: tuple[str, ...] = ()  # columns that have a history, and are no features themselves
    amount: str | None = None  # one of the numeric features
    carry: tuple[str, ...] = ()  # further columns for the context
    zone: str = "UTC"  # of the hour and the weekday
    salt: str = ""
    history_version: int = 0  # of the history's features when they were binned

    @cached_property
    def name(self) -> str:
        """Changes with any rule that affects a code, and with nothing else."""
        return f"table-{hashlib.sha256(self._packed_rules).hexdigest()[:12]}"

    @cached_property
    def variant(self) -> str:
        """Tells apart recipes of one name, whose records have the same codes but other details."""
        return repr((self.name, self.salt, self.context_columns))

    @cached_property
    def _packed_rules(self) -> bytes:
        rules: list[object] = [(column_key(each.column), each.kind, each.rule) for each in self.features]
        if self.entities:
            roles = list(map(column_key, (*self.entities, self.amount or "")))
            rules.append((roles, self.zone, self.history_version))
        return bytes(msgpack.packb(rules if self.format == FORMAT_1 else (self.format, rules)))

    @cached_property
    def history(self) -> spec.Specification | None:
        return (
            spec.Specification(self.entities, self.amount, self.zone, self.hash_salt)
            if self.entities
            else None
        )

    @cached_property
    def hash_salt(self) -> str:
        """Without a `salt`, a digest of the rules, which cannot be told from the recipe's name."""
        return self.salt or hashlib.sha256(b"salt" + self._packed_rules).hexdigest()[:32]

    def salted_as(self, live: Recipe | None) -> Recipe:
        """With the salt of the recipe that it replaces, so that their hashes agree. No code changes."""
        return replace(self, salt=live.salt) if live and live.salt else self

    @cached_property
    def column_features(self) -> tuple[Feature, ...]:
        return self.features[: len(self.features) - len(self.history.features if self.history else ())]

    @cached_property
    def history_features(self) -> tuple[Scale, ...]:
        """In the order of `history.features`, which says how to word each."""
        return tuple(each for each in self.features[len(self.column_features) :] if isinstance(each, Scale))

    @cached_property
    def amount_feature(self) -> Scale | None:
        scales = (each for each in self.column_features if isinstance(each, Scale) and each.kind == NUMERIC)
        return next((each for each in scales if each.column == self.amount), None)

    @property
    def context_columns(self) -> tuple[str, ...]:
        return (*self.entities, *filter(None, [self.amount]), *self.carry)

    @property
    def columns(self) -> list[str]:
        """What it reads of a row, beside the id and the time."""
        return list(dict.fromkeys([*(each.column for each in self.column_features), *self.context_columns]))

    @cached_property
    def spelling(self) -> Spelling:
        by_column = self.decimal_by_column, self.date_order_by_column
        return Spelling(self.decimal, self.date_order, *by_column, is_format_1=self.format == FORMAT_1)

    @property
    def time_style(self) -> DateStyle:
        return DateStyle(None, self.time_unit_ms, self.time_origin_ms)

    @property
    def feature_names(self) -> list[str]:
        return [feature.column for feature in self.features]

    @property
    def kinds(self) -> list[str]:
        """For each feature: numeric, date, relative date, time of day, nominal, ordinal or boolean."""
        return [feature.kind for feature in self.features]

    @cached_property
    def layout(self) -> Layout:
        return Layout(id_bytes=self.id_bytes, slots=len(self.features), recipe=self.name)

    def describe(self, feature: int, code: int) -> str:
        """What a code stands for, such as "950–1,200"."""
        return self.features[feature].describe(int(code))

    def values(self, feature: int) -> Floats:
        """A typical real value for each of the 256 codes; NaN where a code has none."""
        return self.features[feature].values()

    def encode_row(self, row: Row, record_id: str | None = None, time: object = None) -> bytes:
        """One record, ready to be a Kafka message's value: the bytes that `ccrwatch encode` writes.

        `row` maps column names to text or Python values. The id and time come from its columns
        unless they are given.
        """
        if self.entities:
            raise InputError("the recipe has entities, whose history one row cannot give; send raw events")
        record_id = as_text(_cell(row, self.id_column, "record_id") if record_id is None else record_id)
        if not (record_id and record_id.isascii() and record_id.isprintable()):
            raise InputError(f"the id {record_id!r} is empty or not printable ASCII")
        time_ms = self._time_ms(row, time)
        record = Batch(
            np.array([record_id], np.bytes_), np.array([time_ms]), self.row_codes(row, time_ms)[None]
        )
        return encode(record, self.layout).tobytes()

    def row_codes(self, row: Row, time_ms: int) -> Bytes:
        """Of the row's own columns."""
        return np.array(
            [self._code(each, _cell(row, each.column), time_ms) for each in self.column_features], np.uint8
        )

    def value(self, feature: Scale, cell: object, time_ms: int) -> float:
        """The number that a cell is binned by. Raises ValueError if it cannot be read."""
        if feature.kind == TIME_OF_DAY:
            return parse_clock_s(as_text(cell))
        if feature.kind != NUMERIC:
            origin_ms = time_ms if feature.kind == RELATIVE_DATE else 0
            return (self._moment_ms(feature.column, as_text(cell), feature.date_style) - origin_ms) / DAY_MS
        if isinstance(cell, float | np.floating):
            number = cell
        elif isinstance(cell, Real | Decimal | np.bool_) and not isinstance(cell, np.timedelta64):
            number = float(cell)
        else:
            number = parse_number(as_text(cell), self.spelling.decimal_of(feature.column), feature.unit)
        return float(number) if self.format == FORMAT_1 else as_written(number)

    def _time_ms(self, row: Row, time: object) -> int:
        text = as_text(_cell(row, self.time_column, "time") if time is None else time)
        try:
            time_ms = self._moment_ms(self.time_column or "", text, self.time_style)
        except ValueError:
            time_ms = math.nan
        if not FIRST_MS <= time_ms <= LAST_MS:
            raise InputError(f"{text!r} is not a time such as 2025-01-31T09:30:00Z")
        return int(time_ms)

    def _code(self, feature: Feature, value: object, time_ms: int) -> int:
        if isinstance(feature, Levels):
            return feature.code(as_text(value))
        try:
            return feature.code(self.value(feature, value, time_ms))
        except AmbiguousError:
            raise InputError(
                f"{feature.column} {value!r} has two readings; pass a number or a date, not text"
            ) from None
        except ValueError:
            return feature.word_code(as_text(value))

    def _moment_ms(self, column: str, text: str, style: DateStyle) -> float:
        return parse_moment_ms(text, style._replace(order=self.spelling.date_order_of(column, text)))

    def to_json(self) -> str:
        return stored.as_json({"format": self.format, "name": self.name} | stored.as_dict(self))

    @staticmethod
    def from_json(text: str) -> Recipe:
        """The name is worked out afresh, so a recipe that was edited by hand gets a new one."""
        try:
            settings = json.loads(text)
            if not isinstance(settings, dict) or settings.get("format") not in (FORMAT_1, FORMAT):
                raise ValueError(f'it lacks "format": "{FORMAT}"')
            settings.pop("name", None)
            settings["features"] = tuple(map(stored.feature_from, settings["features"]))
            settings["own_table"] = tuple(map(int, settings.get("own_table", ())))
            positive = settings.get("positive") or ()
            settings["positive"] = (positive,) if isinstance(positive, str) else tuple(positive)
            settings |= {name: tuple(settings.get(name, ())) for name in ("entities", "carry")}
            recipe = Recipe(**settings)
            recipe._check()
        except KeyError as error:
            raise InputError(f"not a recipe: it lacks {error}") from None
        except (ValueError, TypeError, AttributeError, OverflowError, RecursionError, InputError) as error:
            raise InputError(f"not a recipe: {error}") from None
        return recipe

    def _check(self) -> None:
        _ = self.layout  # checks id_bytes, the number of features and their names
        names = [
            self.id_column,
            self.time_column,
            self.label_column,
            *self.positive,
            *self.context_columns,
            self.zone,
            self.salt,
        ]
        if not all(isinstance(name, str | None) for name in names):
            raise ValueError("a column's name or the positive label is not text")
        if not all(type(count) is int and count >= 0 for count in (self.seed, self.time_unit_ms or 0)):
            raise ValueError("seed and time_unit_ms must be whole numbers")
        marks = {self.decimal, *self.decimal_by_column.values()} - {None, *get_args(DecimalMark)}
        orders = {self.date_order, *self.date_order_by_column.values()} - {None, *get_args(DateOrder)}
        if marks or orders or type(self.time_origin_ms) is not int:
            raise ValueError("a decimal mark, a date order or time_origin_ms is not one")
        if RELATIVE_DATE in self.kinds and self.time_column is None:
            raise ValueError("a relative date needs a time_column")
        if self.amount and not self.amount_feature:
            raise ValueError(f"the amount, {self.amount!r}, is not a numeric feature")
        if self.history and self.history_version != spec.VERSION:
            raise ValueError("its history features are another release's; learn it again")
        if self.history and not (
            self.time_column and len(self.history_features) == len(self.history.features)
        ):
            raise ValueError("entities need a time_column, and all their history features at the end")


def recipe_beside(ccr_path: Path | str) -> Path:
    """Where `encode` leaves its copy of the recipe: `history.recipe.json` for `history.ccr`."""
    return Path(ccr_path).with_suffix(".recipe.json")


def read_recipe(path: Path | str) -> Recipe:
    content = read_limited(path, MAX_RECIPE_BYTES, "a recipe")
    try:
        return Recipe.from_json(content.decode("utf-8-sig"))
    except UnicodeDecodeError:
        raise InputError(f"{path}: not a recipe: not UTF-8 text") from None
    except InputError as error:
        raise InputError(f"{path}: {error}") from None


def _cell(row: Row, column: str | None, argument: str = "") -> object:
    if column is None:
        raise InputError(f"the recipe has no column for it, so pass {argument}")
    if column in row:
        return row[column]
    for name, value in row.items():
        if column_key(name) == column_key(column):
            return value
    raise InputError(f"the row has no column {column!r}")
