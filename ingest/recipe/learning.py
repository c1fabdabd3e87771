"""Learn a recipe from a table."""

from __future__ import annotations

import zlib
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import NamedTuple

import numpy as np
import polars as pl

from ccrwatch.ingest.batch import DAY_MS
from ccrwatch.ingest.bounds import Range
from ccrwatch.ingest.ccr.layout import MAX_ID_BYTES, Layout
from ccrwatch.ingest.errors import InputError
from ccrwatch.ingest.jit import Floats
from ccrwatch.ingest.recipe import binning
from ccrwatch.ingest.recipe.features import (
    BOOLEAN,
    DATE,
    NOMINAL,
    NUMERIC,
    RELATIVE_DATE,
    UNSEEN_LEVEL,
    Feature,
)
from ccrwatch.ingest.recipe.kinds import has_id_name, infer_kind, is_id_like, plain_numbers
from ccrwatch.ingest.recipe.rows import times_ms_of
from ccrwatch.ingest.recipe.rules import Recipe
from ccrwatch.ingest.recipe.sampling import Sample, draw_sample
from ccrwatch.ingest.tables.cells import LABEL_NAMES, DateOrder, DecimalMark, as_text, column_key, level_key
from ccrwatch.ingest.tables.columns import ColumnReader, texts
from ccrwatch.ingest.tables.table import Table

_ID_WIDTHS = (Layout.id_bytes, 64, 128, MAX_ID_BYTES)


@dataclass(frozen=True)
class Choices:
    """What the user says about the table. The rest is inferred."""

    id_column: str | None = None
    time_column: str | None = None
    time_unit_ms: int | None = None
    label_column: str | None = None
    positive: str | None = None
    ignored: Sequence[str] = ()
    numeric: Sequence[str] = ()
    nominal: Sequence[str] = ()
    ordinal: Mapping[str, Sequence[str]] = field(default_factory=dict)
    bounds: Range = field(default_factory=Range)
    seed: int = 0
    decimal: DecimalMark | None = None
    date_order: DateOrder | None = None

    @property
    def named_columns(self) -> list[str]:
        roles = filter(None, (self.id_column, self.time_column, self.label_column))
        return [
            *roles,
            *dict.fromkeys(self.ignored),
            *dict.fromkeys(self.numeric),
            *dict.fromkeys(self.nominal),
            *self.ordinal,
        ]


class Learned(NamedTuple):
    recipe: Recipe
    sample: Sample
    notes: list[str]


class _LeftOutError(Exception):
    """Why a column is no feature."""


def learn_recipe(path: Path | str, choices: Choices) -> Learned:
    table = Table(path, choices.named_columns)
    choices = _as_in_table(choices, table)
    reader = ColumnReader(table, choices.decimal, choices.date_order)
    recipe = Recipe(
        features=(),
        id_column=choices.id_column,
        time_column=choices.time_column,
        time_unit_ms=choices.time_unit_ms,
        label_column=choices.label_column,
        positive=choices.positive,
        seed=choices.seed,
    )
    sample = draw_sample(reader, recipe, choices.bounds, _fractional_columns(reader, choices))
    if choices.label_column and not sample.cases:
        seen = ", ".join(map(repr, texts(sample.frame[choices.label_column]).unique(maintain_order=True)[:5]))
        raise InputError(
            f"{path}: no row has {choices.label_column} = {choices.positive or 1}; the column holds {seen}. "
            "Name the label of a case with --positive"
        )
    learner = _ColumnLearner(reader, sample, choices)
    recipe = replace(
        recipe,
        features=learner.features(),
        id_bytes=min(width for width in _ID_WIDTHS if width >= sample.longest_id_bytes),
        decimal=reader.decimal,
        date_order=reader.date_order,
    )
    row = {name: sample.frame[name][0] for name in recipe.feature_names}
    checksum = zlib.crc32(
        recipe.row_codes(row, 0 if learner.times_ms is None else int(learner.times_ms[0])).data
    )
    recipe = replace(recipe, own_table=(sample.table_rows, sample.first_row, checksum))
    return Learned(recipe, sample, table.notes + learner.notes)


def _fractional_columns(reader: ColumnReader, choices: Choices) -> list[str]:
    """Columns that the first rows show to be numbers, which are faster to parse as such."""
    head = reader.table.head()
    if head is None or reader.decimal != "point":
        return []
    fractional = (name for name, values in plain_numbers(head).items() if (values > np.floor(values)).any())
    return list(set(fractional).difference(choices.named_columns))


def _as_in_table(choices: Choices, table: Table) -> Choices:
    """The same choices, with each column spelled as in the header."""
    named = list(map(table.require, choices.named_columns))
    for name in named:
        if named.count(name) > 1:
            raise InputError(f"{table.path}: column {name!r} is given two roles")
    if choices.positive is not None and not choices.label_column:
        raise InputError("--positive needs --label")
    if choices.time_unit_ms is not None and not choices.time_column:
        raise InputError("--time-unit needs --time")
    return replace(
        choices,
        id_column=choices.id_column and table.require(choices.id_column),
        time_column=choices.time_column and table.require(choices.time_column),
        label_column=choices.label_column and table.require(choices.label_column),
        ignored=list(map(table.require, choices.ignored)),
        numeric=list(map(table.require, choices.numeric)),
        nominal=list(map(table.require, choices.nominal)),
        ordinal={table.require(name): order for name, order in choices.ordinal.items()},
    )


class _ColumnLearner:
    def __init__(self, reader: ColumnReader, sample: Sample, choices: Choices) -> None:
        self._reader, self._choices = reader, choices
        self._frame, self._table_rows = sample.frame, sample.table_rows
        self._plain = plain_numbers(sample.frame) if reader.decimal == "point" else {}
        self._unreadable_in_first_row: list[bool] = []
        self.notes: list[str] = []
        self.times_ms = None
        if choices.time_column:
            self.times_ms = times_ms_of(reader, sample.frame, choices.time_column, choices.time_unit_ms)

    def features(self) -> tuple[Feature, ...]:
        choices, table = self._choices, self._reader.table
        skipped = {choices.id_column, choices.time_column, choices.label_column, *choices.ignored}
        features = []
        for name in table.columns:
            try:
                if name not in skipped:
                    features.append(self._feature(name))
            except _LeftOutError as reason:
                self.notes.append(f"Left out {name}: {reason}.")
        if not features:
            raise InputError(" ".join([f"{table.path}: no column is left to be a feature.", *self.notes[:3]]))
        if sum(self._unreadable_in_first_row) > len(self._unreadable_in_first_row) / 2 > 0.5:
            raise self._reader.row_error(
                self._frame, 0, "text stands where numbers should; remove a row of units or headings"
            )
        return tuple(features)

    def _feature(self, name: str) -> Feature:
        choices, column = self._choices, self._frame[name]
        kind, unit = (NUMERIC, "") if name in self._plain else infer_kind(column)
        if kind is None:
            raise _LeftOutError(f"its type, {column.dtype}, cannot be binned")
        if name in choices.ordinal:
            return self._ordinal(name, choices.ordinal[name])
        if name in choices.nominal:
            return self._nominal(name)
        if name in choices.numeric:
            return self._scale(name, NUMERIC, self._numbers(name, unit), unit)
        if not choices.label_column and column_key(name) in LABEL_NAMES and column.n_unique() <= 3:
            raise _LeftOutError("it looks like the label. Name it with --label, or keep it with --nominal")
        if kind == NUMERIC:
            values = self._numbers(name, unit)
            self._check_numbers(name, values)
            return self._scale(name, NUMERIC, values, unit)
        if kind == DATE:
            return self._date(name)
        if kind == NOMINAL and is_id_like(texts(column), self._table_rows):
            raise _LeftOutError("it looks like an id. Name it with --id, or keep it with --nominal")
        return binning.boolean(name) if kind == BOOLEAN else self._nominal(name)

    def _numbers(self, name: str, unit: str) -> Floats:
        if name in self._plain:
            self._unreadable_in_first_row.append(False)
            return self._plain[name]
        values, unreadable = self._reader.numbers(self._frame, name, unit)
        self._unreadable_in_first_row.append(0 in unreadable[:1])
        return values

    def _check_numbers(self, name: str, values: Floats) -> None:
        if self.times_ms is not None and len(values) > 2 and values.min() > 1e8:  # as large as Unix time
            with np.errstate(all="ignore"):
                if np.corrcoef(values, self.times_ms)[0, 1] > 0.9999:
                    raise _LeftOutError("it is the time again. Keep it with --numeric")
        if is_id_like(pl.Series(name, values), self._table_rows):
            if has_id_name(name):
                raise _LeftOutError("it looks like an id. Name it with --id, or keep it with --numeric")
            self.notes.append(
                f"Warning: {name} looks like an id or a row number. If it is, pass --id or --ignore."
            )
        elif has_id_name(name) and column_key(name).endswith("id"):
            self.notes.append(
                f"Warning: {name} looks like an id but is binned as a number. See --nominal and --ignore."
            )

    def _date(self, name: str) -> Feature:
        moments_ms = self._reader.moments_ms(self._frame, name).values
        if self.times_ms is not None:  # a date itself would be past the maximum in all live traffic
            return self._scale(name, RELATIVE_DATE, (moments_ms - self.times_ms) / DAY_MS)
        self.notes.append(f"Warning: {name} holds dates. If it is the time of the record, pass --time.")
        return self._scale(name, DATE, moments_ms / DAY_MS)

    def _scale(self, name: str, kind: str, values: Floats, unit: str = "") -> Feature:
        if not np.isfinite(values).any():
            raise _LeftOutError("it has no numbers" if kind == NUMERIC else "it has no dates")
        return binning.learn_scale(name, kind, values, unit)

    def _counted(self, name: str) -> list[tuple[str, int]]:
        return [
            (as_text(value), count) for value, count in self._frame[name].alias("level").value_counts().rows()
        ]

    def _nominal(self, name: str) -> Feature:
        feature = binning.learn_nominal(name, self._counted(name))
        if not feature.levels:
            raise _LeftOutError("it is empty")
        return feature

    def _ordinal(self, name: str, order: Sequence[str]) -> Feature:
        if len(set(map(level_key, order))) < len(order) or not all(order):
            raise InputError(f"--ordinal {name}: a level is empty, or is listed twice")
        feature = binning.ordinal(name, order)
        unlisted = sorted(text for text, _ in self._counted(name) if feature.code(text) == UNSEEN_LEVEL)
        if unlisted:
            shown = ", ".join(map(repr, unlisted[:5]))
            raise InputError(
                f"{self._reader.table.path}: {name} also holds {shown}, which --ordinal does not list"
            )
        return feature
