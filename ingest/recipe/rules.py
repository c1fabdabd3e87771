"""A recipe: the rules that turn a table's row into a record. Importing this does not load polars."""

from __future__ import annotations

import hashlib
import json
import math
from collections.abc import Mapping
from dataclasses import dataclass, fields
from decimal import Decimal
from functools import cached_property
from numbers import Real
from pathlib import Path
from typing import Any

import msgpack
import numpy as np

from ccrwatch.ingest import codes
from ccrwatch.ingest.batch import DAY_MS, Batch
from ccrwatch.ingest.ccr.layout import Layout
from ccrwatch.ingest.ccr.records import encode
from ccrwatch.ingest.ccr.stamps import FIRST_MS, LAST_MS
from ccrwatch.ingest.errors import InputError
from ccrwatch.ingest.jit import Bytes, Floats
from ccrwatch.ingest.recipe.features import (
    BOOLEAN,
    DATE,
    NOMINAL,
    NUMERIC,
    ORDINAL,
    RELATIVE_DATE,
    Feature,
    Levels,
    Scale,
)
from ccrwatch.ingest.tables import cells
from ccrwatch.ingest.tables.cells import AmbiguousError, DateOrder, DecimalMark, as_text, column_key

FORMAT = "ccrwatch-recipe 1"
MAX_RECIPE_BYTES = 256 << 20

Row = Mapping[str, object]


@dataclass(frozen=True)
class Recipe:
    features: tuple[Feature, ...]
    id_column: str | None = None
    id_bytes: int = Layout.id_bytes
    time_column: str | None = None
    time_unit_ms: int | None = None  # what the time column counts, if it holds plain numbers
    label_column: str | None = None
    positive: str | None = None  # the label of a case; None stands for 1, true and yes
    seed: int = 0  # orders the rows of a table without a time column
    decimal: DecimalMark | None = None  # how the recipe's own table is spelled
    date_order: DateOrder | None = None
    own_table: tuple[int, ...] = ()  # tells that table from others: its rows, one row, that row's checksum

    @cached_property
    def name(self) -> str:
        """Changes with any rule that affects a code, and with nothing else."""
        rules = [(column_key(feature.column), feature.kind, feature.rule) for feature in self.features]
        return f"table-{hashlib.sha256(msgpack.packb(rules)).hexdigest()[:12]}"

    @property
    def feature_names(self) -> list[str]:
        return [feature.column for feature in self.features]

    @property
    def kinds(self) -> list[str]:
        """For each feature: numeric, date, relative date, nominal, ordinal or boolean."""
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
        record_id = as_text(_cell(row, self.id_column, "record_id") if record_id is None else record_id)
        if not (record_id and record_id.isascii() and record_id.isprintable()):
            raise InputError(f"the id {record_id!r} is empty or not printable ASCII")
        time_ms = self._time_ms(row, time)
        record = Batch(
            np.array([record_id], np.bytes_), np.array([time_ms]), self.row_codes(row, time_ms)[None]
        )
        return encode(record, self.layout).tobytes()

    def row_codes(self, row: Row, time_ms: int) -> Bytes:
        return np.array(
            [self._code(feature, _cell(row, feature.column), time_ms) for feature in self.features], np.uint8
        )

    def _time_ms(self, row: Row, time: object) -> int:
        text = as_text(_cell(row, self.time_column, "time") if time is None else time)
        try:
            time_ms = cells.parse_moment_ms(text, self.date_order, self.time_unit_ms)
        except ValueError:
            time_ms = math.nan
        if not FIRST_MS <= time_ms <= LAST_MS:
            raise InputError(f"{text!r} is not a time such as 2025-01-31T09:30:00Z")
        return int(time_ms)

    def _code(self, feature: Feature, value: object, time_ms: int) -> int:
        if isinstance(feature, Levels):
            return feature.code(as_text(value))
        try:
            if feature.kind != NUMERIC:
                origin_ms = time_ms if feature.kind == RELATIVE_DATE else 0
                return feature.code(
                    (cells.parse_moment_ms(as_text(value), self.date_order) - origin_ms) / DAY_MS
                )
            if isinstance(value, float | Real | Decimal):
                return feature.code(float(value))
            return feature.code(cells.parse_number(as_text(value), self.decimal, feature.unit))
        except AmbiguousError:
            raise InputError(
                f"{feature.column} {value!r} has two readings; pass a number or a date, not text"
            ) from None
        except ValueError:
            return codes.TECHNICAL_ERROR

    def to_json(self) -> str:
        settings = {"format": FORMAT, "name": self.name} | _as_dict(self)
        del settings["features"]
        features = ",\n".join(
            f"    {{\n{_json_lines(_as_dict(feature), 6)}\n    }}" for feature in self.features
        )
        return f'{{\n{_json_lines(settings, 2)},\n  "features": [\n{features}\n  ]\n}}\n'

    @staticmethod
    def from_json(text: str) -> Recipe:
        """The name is worked out afresh, so a recipe that was edited by hand gets a new one."""
        try:
            settings = json.loads(text)
            if not isinstance(settings, dict) or settings.pop("format", None) != FORMAT:
                raise ValueError(f'it lacks "format": "{FORMAT}"')
            settings.pop("name", None)
            settings["features"] = tuple(map(_feature_from, settings["features"]))
            settings["own_table"] = tuple(map(int, settings.get("own_table", ())))
            recipe = Recipe(**settings)
            recipe._check()
        except KeyError as error:
            raise InputError(f"not a recipe: it lacks {error}") from None
        except (ValueError, TypeError, AttributeError, OverflowError, RecursionError, InputError) as error:
            raise InputError(f"not a recipe: {error}") from None
        return recipe

    def _check(self) -> None:
        _ = self.layout  # checks id_bytes, the number of features and their names
        names = [self.id_column, self.time_column, self.label_column, self.positive]
        if not all(isinstance(name, str | None) for name in names):
            raise ValueError("a column's name or the positive label is not text")
        if not all(type(count) is int and count >= 0 for count in (self.seed, self.time_unit_ms or 0)):
            raise ValueError("seed and time_unit_ms must be whole numbers")
        if RELATIVE_DATE in self.kinds and self.time_column is None:
            raise ValueError("a relative date needs a time_column")


def recipe_beside(ccr_path: Path | str) -> Path:
    """Where `encode` leaves its copy of the recipe: `history.recipe.json` for `history.ccr`."""
    return Path(ccr_path).with_suffix(".recipe.json")


def read_recipe(path: Path | str) -> Recipe:
    if Path(path).stat().st_size > MAX_RECIPE_BYTES:
        raise InputError(f"{path}: not a recipe: over the limit of {MAX_RECIPE_BYTES >> 20} MiB")
    try:
        return Recipe.from_json(Path(path).read_text(encoding="utf-8-sig"))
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


def _as_dict(rules: Feature | Recipe) -> dict[str, Any]:
    return {field.name: getattr(rules, field.name) for field in fields(rules)}


def _json_lines(settings: dict[str, Any], indent: int) -> str:
    """A line per setting: 200 bins on a line each would bury everything else."""
    return ",\n".join(
        f'{" " * indent}"{name}": {json.dumps(value, ensure_ascii=False)}' for name, value in settings.items()
    )


def _feature_from(rules: dict[str, Any]) -> Feature:
    if rules["kind"] in (NOMINAL, ORDINAL, BOOLEAN):
        rules["levels"] = {int(code): names for code, names in rules["levels"].items()}
        return Levels(**rules)
    if rules["kind"] not in (NUMERIC, DATE, RELATIVE_DATE):
        raise ValueError(f"{rules['kind']!r} is not a kind of feature")
    for name in ("top_values", "bins"):
        rules[name] = {int(code): float(value) for code, value in rules[name].items()}
    rules["maximum"] = float(rules["maximum"])
    return Scale(**rules)
